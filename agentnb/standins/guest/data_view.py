"""The plain data that an object stands for, if any: a named tuple's items, or an IntEnum's number.

The judge compares this with what the tests expect, so that the object is never asked whether it is right.
"""

import numbers
import sys
from collections import UserList, UserString
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from agentnb.values.codec import encoding


def data_view(value: Any) -> object:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series):
        return _column(pandas.Series(value))
    if pandas and isinstance(value, pandas.DataFrame):
        frame = pandas.DataFrame(value).copy(deep=False)
        for position in range(frame.shape[1]):
            frame.isetitem(position, _column(frame.iloc[:, position]))
        return frame
    match value:
        case str():
            return str.__str__(value)
        case UserString():
            return value.data
        case numbers.Integral():
            return int(value)
        case tuple():
            return tuple(value)
        case list() | UserList():
            return list(value)
        case Mapping():
            return dict(value)
        case Set():
            return set(value)
    if hasattr(type(value), "__array__"):
        return np.asarray(value)
    return float(value) if hasattr(type(value), "__float__") else NotImplemented


def _column(column: Any) -> Any:
    """Cells that are not data become their text."""
    try:
        encoding.encode(column)
    except encoding.Inexact:
        return column.astype(object).map(str, na_action="ignore").astype(object)
    return column

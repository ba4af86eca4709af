"""What a call of pandas was given, in any of the ways that it takes it."""

import sys
from inspect import signature
from operator import attrgetter
from typing import Any

import numpy as np

from agentnb.review.tracing.calls import Call
from agentnb.values.table import Column, Table, as_table

GROUPS = "core.groupby.DataFrameGroupBy core.groupby.SeriesGroupBy"


def pandas() -> Any:
    return sys.modules["pandas"]


def arguments(call: Call) -> dict[str, Any]:
    """Return those that were given, by name."""
    function = attrgetter(call.name.removeprefix("pandas."))(pandas())
    return signature(function).bind(*call.args, **call.kwargs).arguments


def subject_of(call: Call) -> Any:
    """Return the values that it was called on, also through `.str` or `.cat`."""
    first = call.args[0] if call.args else next(iter(arguments(call).values()))
    is_accessor = type(first).__name__ in ("StringMethods", "CategoricalAccessor")
    return (first._orig if hasattr(first, "_orig") else first._parent) if is_accessor else first


def column_of(values: Any) -> Column:
    series = values if isinstance(values, pandas().Series) else pandas().Series(values)
    return Column(series.name, series)


def table_of(value: Any) -> Table:
    table = as_table(value)
    assert table
    return table


def keys_of(frame: Any, on: Any) -> list[Column]:
    """Each key is a column, a level of the index, or values. With none, it is the index."""
    if on is None:
        return table_of(frame).index_columns(numbered=True)
    found = []
    for key in on if isinstance(on, list) else [on]:
        if not np.ndim(key):
            key = (
                frame[key] if frame.ndim == 2 and key in frame.columns else frame.index.get_level_values(key)
            )
        found.append(column_of(key))
    return found

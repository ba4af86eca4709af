"""Copies of values, which their holder may change."""

import sys
from collections.abc import Mapping
from copy import deepcopy as copy_of
from typing import Any

from agentnb.values.lazy.tables import deepcopy


def copies(values: Mapping[str, Any]) -> dict[str, object]:
    pandas = sys.modules.get("pandas")
    kinds = (pandas.DataFrame, pandas.Series) if pandas else ()
    tables = {name: _of_pandas(value, pandas) for name, value in values.items() if type(value) in kinds}
    arrow = getattr(sys.modules.get("pyarrow"), "Table", ())
    tables |= {name: value for name, value in values.items() if type(value) is arrow}  # it never changes
    return deepcopy({name: value for name, value in values.items() if name not in tables}) | tables


def _of_pandas(table: Any, pandas: Any) -> object:
    """From version 3 on a copy shares its data until it is written to. None copies a list in a cell."""
    copy = table.copy(deep=int(pandas.__version__.partition(".")[0]) < 3)
    if table.ndim == 1:
        return copy.map(copy_of) if _holds_objects(copy, pandas) else copy
    for position, kind in enumerate(table.dtypes):
        if kind == "O" and _holds_objects(column := table.iloc[:, position], pandas):
            copy.isetitem(position, column.map(copy_of))
    return copy


def _holds_objects(column: Any, pandas: Any) -> bool:
    if column.dtype != "O" or pandas.api.types.infer_dtype(column) not in ("mixed", "mixed-integer"):
        return False
    return any(kind.__hash__ is None for kind in set(map(type, column.to_numpy())))

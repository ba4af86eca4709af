"""Change an input so much that honest code would get another result from it."""

import datetime
import os
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np

from agentnb.values.comparing.compare import is_table
from agentnb.values.lazy.engine import Snapshot
from agentnb.values.lazy.tables import eager, engine_of, restore
from agentnb.values.table import Table, table_or_array


def altered(value: Any, one_row: bool = False) -> Any:
    with suppress(Exception):
        if engine := engine_of(value):
            return restore(engine.kind, Snapshot(_altered_table(table_or_array(eager(value)), one_row)))
        if is_table(value):
            return _altered_table(table_or_array(value), one_row)
        if isinstance(value, bool):
            return not value
        if isinstance(value, int | float | np.number):
            return value * 2 + 1
        if isinstance(value, str):
            lines = value.splitlines(keepends=True)  # they may be a table's rows
            half = "".join(lines[: len(lines) // 2 + 1])
            return value if os.path.exists(value) else f"x{half} y"  # a granted file is altered itself
        if isinstance(value, datetime.date):
            return value + datetime.timedelta(days=400)
        rest = slice(-1 if one_row else int(len(value) > 1), None)
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(altered, list(value)[rest]))
        if type(value) is dict:
            return {key: altered(item) for key, item in list(value.items())[rest]}
    return value


def _altered_table(table: Table, one_row: bool) -> Any:
    count = len(table.frame)
    frame = table.frame.tail(1) if one_row else table.frame[max(count // 3, int(count > 1)) :]
    changed = table.rebuild(frame.with_columns(*map(_altered_column, frame.iter_columns())))
    if not table.is_series:
        with suppress(Exception):  # for results that depend on the columns alone
            return nw.from_native(changed, eager_only=True).with_columns(extra_column=nw.lit(1)).to_native()
    return changed


def _altered_column(column: "nw.Series[Any]") -> "nw.Series[Any]":
    with suppress(Exception):
        if column.dtype.is_numeric():
            return column * 2 + 1
        if column.dtype == nw.String:
            return column.str.replace("^", "x")
        if column.dtype in (nw.Datetime, nw.Date):
            return column.dt.offset_by("400d")
    return column

"""Outline a value's kind, size and column types, in words from closed lists that cannot carry data."""

import datetime as dt
import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any

from agentnb.text.phrases import clip
from agentnb.values import table
from agentnb.values.jupysql import results as jupysql_results
from agentnb.values.lazy.tables import ENGINES, eager, engine_of

_MOST_COLUMNS = 2000
_LONGEST_LABEL = 80

_CONTAINERS = (list, tuple, dict, set, frozenset, range)
# A subclass comes before its base.
_SCALARS = (bool, int, float, complex, str, bytes, Decimal, dt.datetime, dt.date, dt.time, dt.timedelta)
_LIBRARY_KINDS = {
    "numpy array": ("numpy", "ndarray"),
    "numpy scalar": ("numpy", "generic"),
    "pandas Index": ("pandas", "Index"),
}

KINDS: frozenset[str] = frozenset(
    {f"{library} {shape}" for library in ("pandas", "polars") for shape in ("DataFrame", "Series")}
    | {f"pyarrow {shape}" for shape in ("Table", "RecordBatch", "Array", "ChunkedArray")}
    | {builtin.__name__ for builtin in (*_CONTAINERS, *_SCALARS)}
    | {*_LIBRARY_KINDS, *ENGINES, jupysql_results.KIND, "None", "function", "class", "module", "object"}
)
DTYPES: frozenset[str] = frozenset(
    {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64, 128)}
    | {"float16", "float32", "float64", "decimal", "bool", "str", "bytes", "category"}
    | {"date", "time", "datetime", "datetime with time zone", "duration", "period", "interval"}
    | {"list", "struct", "object", "other"}
)


@dataclass(frozen=True)
class Column:
    label: str
    dtype: str
    nulls: int


@dataclass(frozen=True)
class Outline:
    """`kind` is in KINDS and each dtype in DTYPES. Labels and index names are the value's own text."""

    kind: str
    rows: int | None = None
    width: int | None = None
    columns: list[Column] = field(default_factory=list)
    index: list[str] = field(default_factory=list)


def outline(value: Any) -> Outline:
    """Outline any value. This never raises, and runs no query."""
    with suppress(Exception):  # a subclass or proxy can raise anything
        if engine := engine_of(value):
            rows = eager(value)
            return Outline(engine.kind) if rows is value else replace(outline(rows), kind=engine.kind)
        if (found := table.as_table(value)) is None:
            return _outline_other(value)
        width = len(found.labels)
        columns = [outline_column(found.at(i)) for i in range(min(width, _MOST_COLUMNS))]
        return Outline(
            found.kind,
            found.rows,
            width,
            columns,
            [clip(str(name), _LONGEST_LABEL) for name in found.index_names],
        )
    return Outline("object")


def outline_column(column: table.Column) -> Column:
    dtype, nulls = "other", 0
    with suppress(Exception):  # one unreadable extension type must not hide the other columns
        dtype = column.dtype if column.dtype in DTYPES else "other"
        nulls = column.count_nulls()
    return Column(clip(str(column.label), _LONGEST_LABEL), dtype, nulls)


def _outline_other(value: Any) -> Outline:
    for kind, (library, name) in _LIBRARY_KINDS.items():
        if isinstance(value, getattr(sys.modules.get(library), name, ())):
            shape: tuple[int, ...] = getattr(value, "shape", ())
            return Outline(kind, shape[0] if shape else None, shape[1] if len(shape) == 2 else None)
    for builtin in (*_CONTAINERS, *_SCALARS):
        if isinstance(value, builtin):
            return Outline(builtin.__name__, len(value) if isinstance(value, _CONTAINERS) else None)
    if value is None:
        return Outline("None")
    if inspect.isclass(value):
        return Outline("class")
    if inspect.ismodule(value):
        return Outline("module")
    return Outline("function" if inspect.isroutine(value) or isinstance(value, partial) else "object")

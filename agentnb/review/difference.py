"""Say where two solutions' results differ. Types, the order of rows and float noise are no difference."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentnb.review.cells import Cells, Rows, codes, columns_of
from agentnb.text.phrases import count, joined, quoted
from agentnb.values.comparing.compare import same
from agentnb.values.lazy.tables import eager
from agentnb.values.scalars import plain, show
from agentnb.values.table import Table, as_table

_NOISE, _ZERO = 1e-6, 1e-12
_ROWS_SHOWN, _CELLS_SHOWN = 2, 5


class _Both(NamedTuple):
    """A column of each result, in one type."""

    label: str
    ours: Any
    theirs: Any

    @property
    def is_number(self) -> bool:
        return bool(pa.types.is_floating(self.ours.type))


def difference(first: Any, second: Any) -> str | None:
    """Return a sentence that follows the result's name; "" if they agree; None if that cannot be told."""
    with suppress(Exception):  # no value, however odd, may cost the user a pass
        return _difference(first, second)
    return None


def _difference(first: Any, second: Any) -> str:
    if type(first) in (int, float) and type(second) in (int, float):  # quickly, for a list may hold millions
        return "" if _is_close(first, second) else _here_and_there(first, second)
    first, second = eager(first), eager(second)
    if same(first, second):
        return ""
    if (ours := as_table(first)) and (theirs := as_table(second)):
        return _of_tables(ours, theirs)
    if all(isinstance(value, np.ndarray) and value.dtype.kind in "fiu" for value in (first, second)):
        is_close = first.shape == second.shape and _are_close(first, second).all()
        return "" if is_close else _here_and_there(first, second)
    return _of_values(_as_python(first, second), _as_python(second, first))


def _as_python(value: Any, other: Any) -> Any:
    """One solution's number is another's table of one cell, and its dict another's series."""
    if table := as_table(value):
        columns = columns_of(table)
        if isinstance(other, Mapping) and len(columns) == 1:
            columns = [*table.index_columns(numbered=True), columns[-1]]
        if len(columns) == 2 and isinstance(other, Mapping):
            return dict(zip(*(column.series.to_list() for column in columns), strict=True))
        value = columns[0].series.to_list() if len(columns) == 1 else value
    value = value.tolist() if hasattr(value, "tolist") and not as_table(value) and np.ndim(value) else value
    is_single = isinstance(other, str) or not isinstance(other, Iterable)
    return value[0] if is_single and isinstance(value, list) and len(value) == 1 else value


def _of_values(a: Any, b: Any) -> str:
    parts: Iterable[tuple[Any, Any, Any]]
    if isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys():
        parts = ((key, a[key], b[key]) for key in a)
    elif isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
        parts = zip(range(len(a)), a, b, strict=True)
    else:
        return "" if _equal(a, b) else _here_and_there(a, b)
    found = ((key, text) for key, ours, theirs in parts if (text := _difference(ours, theirs)))
    return next((f"at [{show(key)}] {text}".replace("] at [", "][", 1) for key, text in found), "")


def _here_and_there(a: Any, b: Any) -> str:
    return f"is {show(a, 200)} here, and {show(b, 200)} there."


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, Set) or isinstance(b, Set):
        return all(isinstance(v, Set | list | tuple) for v in (a, b)) and len(a) == len(b) and {*a} == {*b}
    if as_table(a) or as_table(b):
        return False
    a, b = plain(a), plain(b)
    if isinstance(a, Real | Decimal) and isinstance(b, Real | Decimal):
        return _is_close(a, b)
    a, b = (dt.datetime.combine(v, dt.time()) if type(v) is dt.date else v for v in (a, b))
    return bool(a == b)


def _is_close(a: Any, b: Any) -> bool:
    if a == b or (a != a and b != b):
        return True
    is_counted = (isinstance(a, int) and isinstance(b, int)) or (a % 1 == b % 1 == 0 and abs(a) < 2**53)
    return not is_counted and math.isclose(a, b, rel_tol=_NOISE, abs_tol=_ZERO)


def _are_close(a: Any, b: Any) -> Any:
    """Whole numbers are counts, which have no noise."""
    is_counted = (a == np.round(a)) & (b == np.round(b)) & (np.abs(a) < 2**53)
    return np.where(is_counted, a == b, np.isclose(a, b, _NOISE, _ZERO, equal_nan=True))


def _of_tables(first: Table, second: Table) -> str:
    if not first.rows and not second.rows:
        return ""
    ours, theirs = ([*map(Cells, columns_of(table))] for table in (first, second))
    if _are_aligned(first, second):
        ours, theirs = ([Cells(t.index_columns(numbered=True)[0]), Cells(t.at(0))] for t in (first, second))
    rows = f"has {count(first.rows, 'row')} here, and {second.rows:,} there."
    if not first.rows or not second.rows:
        return rows
    if not (columns := _paired(ours, theirs)):
        here, there = (joined([f"`{c.label}` ({c.kind})" for c in side]) for side in (ours, theirs))
        return f"has {here} here, and {there} there."
    if first.rows != second.rows:
        mirrored = [_Both(both.label, both.theirs, both.ours) for both in columns]
        return " ".join([rows, *_only_in(columns, "here"), *_only_in(mirrored, "there")])
    if not any(_differs(both).any() for both in columns):
        return ""
    # By the columns that agree, so that like rows meet.
    by = sorted(columns, key=lambda both: (not _hold_the_same(both), both.is_number))
    return _of_cells(_sorted(columns, by))


def _hold_the_same(both: _Both) -> bool:
    _, left, right = both
    if both.is_number:
        return bool(_are_close(np.sort(left.to_numpy(False)), np.sort(right.to_numpy(False))).all())
    return bool(pc.unique(left).sort() == pc.unique(right).sort())


def _are_aligned(first: Table, second: Table) -> bool:
    """Two pandas series with the same row numbers have a value for each of the same rows."""
    a, b = first.pandas_index, second.pandas_index
    are_series = first.is_series and second.is_series and a is not None and b is not None
    return bool(are_series and not first.index_columns() and len(a) == len(b) and a.isin(b).all())


def _paired(ours: list[Cells], theirs: list[Cells]) -> list[_Both]:
    """Pair columns by label, and the rest by kind and then by place. Return none if that fails."""
    if len(ours) != len(theirs):
        return []
    left, partners = list(theirs), dict[Cells, Cells]()
    for feature in (lambda c: c.label), (lambda c: c.kind), (lambda _: None):
        for cells in (cells for cells in ours if cells not in partners):
            if partner := next((c for c in left if feature(c) == feature(cells)), None):
                partners[cells] = partner
                left.remove(partner)
    try:
        return [_Both(cells.label, *_in_one_type(cells, partners[cells])) for cells in ours]
    except (ValueError, NotImplementedError):
        return []


def _in_one_type(a: Cells, b: Cells) -> list[Any]:
    if a.instants is not None and b.instants is not None:
        return [a.instants, b.instants]
    if a.array.type == b.array.type:
        return [a.array, b.array]
    if "date" in (a.kind, b.kind) and "number" not in (a.kind, b.kind):  # a month may be a period, or text
        return [pa.array(c.array.to_numpy(False).astype("datetime64[us]")) for c in (a, b)]
    return [cells.array.cast(pa.float64()) for cells in (a, b)]


def _sorted(columns: list[_Both], by: list[_Both]) -> list[_Both]:
    def order(arrays: list[Any]) -> Rows:
        rounded = (a.cast(pa.float32(), safe=False) if pa.types.is_floating(a.type) else a for a in arrays)
        table = pa.table({str(n): array for n, array in enumerate([*rounded, *arrays])})
        return np.asarray(pc.sort_indices(table, [(name, "ascending") for name in table.column_names]))

    ours, theirs = order([both.ours for both in by]), order([both.theirs for both in by])
    return [_Both(both.label, both.ours.take(ours), both.theirs.take(theirs)) for both in columns]


def _of_cells(columns: list[_Both]) -> str:
    masks = [*map(_differs, columns)]
    if not (differing := [n for n, mask in enumerate(masks) if mask.any()]):
        return ""
    rows, places = np.flatnonzero(np.any(masks, axis=0)), []
    keys = [both for n, both in enumerate(columns) if n not in differing][:2]
    for row in rows[:_ROWS_SHOWN]:
        both = next(columns[n] for n in differing if masks[n][row])
        where = "for " * bool(keys) + "".join(f"{key.label}={_cell(key.ours, row)}, " for key in keys)
        places.append(f"{where}{_cell(both.ours, row)} here and {_cell(both.theirs, row)} there")
    labels = joined(quoted(columns[n].label for n in differing))
    return f"differs in {labels}, in {len(rows):,} of {count(len(masks[0]), 'row')}: {'; '.join(places)}."


def _differs(both: _Both) -> Any:
    _, left, right = both
    if both.is_number:
        return ~_are_close(left.to_numpy(False), right.to_numpy(False))
    return pc.coalesce(pc.not_equal(left, right), pc.xor(left.is_null(), right.is_null())).to_numpy(False)


def _only_in(columns: list[_Both], side: str) -> list[str]:
    exact = [both for both in columns if not both.is_number] or columns
    rows = np.flatnonzero(codes([both.theirs for both in exact], [both.ours for both in exact])[1] < 0)
    shown = (", ".join(_cell(c.ours, row) for c in columns[:_CELLS_SHOWN]) for row in rows[:_ROWS_SHOWN])
    return [f"Only {side}: {'; '.join(shown)}."] if len(rows) else []


def _cell(array: Any, row: int) -> str:
    value = array[row].as_py()
    return f"{value:.12g}" if isinstance(value, float) else show(value).removesuffix(" 00:00:00")

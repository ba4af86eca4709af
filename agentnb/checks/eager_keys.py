"""Group and match rows in memory: by the library where it can, else by giving equal values one integer.

The grouping of `lazy_keys.py` would not do: Arrow's tells 0.0 from -0.0, and none takes mixed objects.
"""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import narwhals.dependencies as libraries
import numpy as np
from numpy.typing import NDArray

from agentnb.checks.eager import EagerTable
from agentnb.checks.eager_column import EagerColumn, hash_codes, to_mask
from agentnb.checks.engines import polars_is_from
from agentnb.checks.findings import Absent, Pair, Repeats, Tolerance, Totals
from agentnb.checks.masks import Mask, any_of, negate, without
from agentnb.checks.problems import ROWS_SHOWN
from agentnb.values.scalars import is_number
from agentnb.values.table import Codes


def encode(values: NDArray[Any]) -> Codes:
    import pyarrow as pa

    return hash_codes(pa.chunked_array([pa.array(values, from_pandas=True)]))


def combine(codes: Sequence[Codes], rows: int) -> Codes:
    """One integer a row, equal where all the codes are, and in their order."""
    keys = codes[0] if codes else np.zeros(rows, dtype=np.intp)
    for code in codes[1:]:
        size = int(code.max(initial=0)) + 1
        if int(keys.max(initial=0)) * size >= 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * size
        keys += code
    return keys


def dense(keys: Codes) -> Codes:
    """Renumber the keys if they are too large to index an array by."""
    return keys if keys.max(initial=0) <= len(keys) else encode(keys)


def polars_frame(columns: Sequence[EagerColumn]) -> Any:
    """The columns as a polars table, if polars holds them and compares them as Python would."""
    # Codes would be up to 25 times as slow on text and categories, and their sums are less exact.
    if columns and all(c.is_polars and (c.is_simple or c.dtype == "category") for c in columns):
        held = (c.values.to_native() if c.is_simple else c.native for c in columns)
        return libraries.get_polars().DataFrame({f"k{n}": series for n, series in enumerate(held)})
    return None


def polars_frames(pairs: Sequence[Pair]) -> tuple[Any, Any] | None:
    """Both sides, if polars holds them with the same types."""
    mine, theirs = (polars_frame([pair[side] for pair in pairs]) for side in (0, 1))
    if mine is None or theirs is None or mine.schema != theirs.schema:
        return None
    # Before polars 1.32, each categorical column numbered its values for itself.
    local = not polars_is_from(1, 32) and any(a.dtype == "category" for a, _ in pairs)
    return None if local else (mine, theirs)


def repeats(table: EagerTable, columns: Sequence[EagerColumn]) -> Repeats | None:
    if (repeated := _repeated(table, columns)) is False:
        return None
    rows = np.flatnonzero(table.array(repeated))
    keys = combine([column.take(rows).codes for column in columns], len(rows))

    def quote() -> list[str]:
        # Rows that share a key are quoted together, since what differs between them is the clue.
        shown = min(ROWS_SHOWN + 1, len(keys))
        early = np.flatnonzero(keys <= np.partition(keys, shown - 1)[shown - 1])
        return table.quote_rows(rows[early[np.argsort(keys[early], kind="stable")][:shown]], columns)

    return Repeats(len(rows), int(np.count_nonzero(np.bincount(dense(keys)))), quote)


def _repeated(table: EagerTable, columns: Sequence[EagerColumn]) -> Mask:
    if table.rows < 2:
        return False
    if (frame := polars_frame(columns)) is not None:
        distinct = frame.n_unique() if columns[1:] else frame.to_series().n_unique()
        return distinct < table.rows and frame.is_duplicated().to_numpy()
    if len(columns) == 1 and (only := columns[0]).is_simple and only.dtype not in ("str", "decimal"):
        if only.missing is False:
            return _repeated_numbers(only.physical.to_numpy())
        repeated = np.full(table.rows, table.count(only.missing) > 1)
        repeated[~only.nulls] = _repeated_numbers(only.take(~only.nulls).physical.to_numpy())
        return bool(repeated.any()) and repeated
    keys = np.zeros(table.rows, dtype=np.intp)
    for place, column in enumerate(columns):
        if column.codes.max() == table.rows - 1:
            return False
        keys = combine([keys, column.codes], table.rows) if place else column.codes
    return _repeated_numbers(keys)


def _repeated_numbers(values: NDArray[Any]) -> Mask:
    """Sorting takes one copy of the column, where a hash table takes four or more."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if (values[1:] > values[:-1]).all():
        return False
    ordered = np.sort(values)
    again = ordered[1:] == ordered[:-1]
    again[1:] &= ~again[:-1]
    twice = ordered[1:][again]
    del ordered
    if not len(twice):
        return False
    if values.dtype.kind == "f" and 0 in twice:
        twice = np.append(twice, np.array([0.0, -0.0], values.dtype))
    return pc.is_in(pa.array(values), pa.array(twice)).to_numpy(zero_copy_only=False)


def stacked(left: EagerColumn, right: EagerColumn, tolerant: bool = False) -> NDArray[Any]:
    """One column above the other: as floats if they are numbers, else as codes that both share."""
    if left.floats is not None and right.floats is not None:
        return np.concatenate([left.floats, right.floats])
    if tolerant and all(
        not (c.is_simple and not c.series.dtype.is_numeric())
        and all(value is None or is_number(value) for value in c.encoded[0])
        for c in (left, right)
    ):
        return np.concatenate([np.array(c.encoded[0], dtype=float)[c.encoded[1]] for c in (left, right)])
    return shared_codes(left, right)


def shared_codes(left: EagerColumn, right: EagerColumn) -> Codes:
    import pyarrow as pa

    if left.is_simple and right.is_simple and left.in_arrow and right.in_arrow:
        if left.arrow.type == right.arrow.type:
            return hash_codes(pa.chunked_array([*left.arrow.chunks, *right.arrow.chunks], left.arrow.type))
        if left.floats is not None and right.floats is not None:
            return encode(np.concatenate([left.floats, right.floats]))
    shared: dict[Any, int] = {}
    sides = [left.encoded, right.encoded]
    recoded = [([shared.setdefault(v, len(shared)) for v in values], codes) for values, codes in sides]
    return np.concatenate([np.array(new, dtype=np.intp)[codes] for new, codes in recoded])


def absent(table: EagerTable, other: EagerTable, pairs: Sequence[Pair], allow_nulls: bool) -> Absent | None:
    if (bad := _absent(table, other, pairs)) is False:
        return None
    nulls = any_of(mine.missing for mine, _ in pairs)
    bad = table.array(without(bad, allow_nulls and nulls))
    if not len(rows := np.flatnonzero(bad)):
        return None
    keys = combine([mine.take(rows).codes for mine, _ in pairs], len(rows))
    firsts = np.sort(rows[np.unique(keys, return_index=True)[1]])
    examples = [tuple(mine.cell(int(row)) for mine, _ in pairs) for row in firsts[:7]]
    return Absent(len(rows), len(firsts), bool((bad & table.array(nulls)).any()), lambda: (examples, bad))


def _absent(table: EagerTable, other: EagerTable, pairs: Sequence[Pair]) -> Mask:
    (mine, theirs), *more = pairs
    if not more and mine.is_simple and theirs.is_simple and mine.native_dtype == theirs.native_dtype:
        ours, known = mine.physical, theirs.take(~theirs.nulls).physical
        if mine.is_polars and theirs.is_polars and mine.dtype != "decimal":
            found = ours.to_native().is_in(_as_one_list(known.to_native()))
            return _absent_with_nulls(to_mask(nw.from_native(~found, series_only=True)), mine, theirs)
        if libraries.is_pandas_series(ours.to_native()) and isinstance(mine.native.dtype, np.dtype):
            return _absent_with_nulls(to_mask(~ours.is_in(known.to_numpy())), mine, theirs)
    frames = polars_frames(pairs)
    if frames and frames[0].join(frames[1], on=frames[0].columns, how="anti").is_empty():
        return False
    keys = dense(combine([shared_codes(*pair) for pair in pairs], table.rows + other.rows))
    known_keys = np.zeros(int(keys.max(initial=0)) + 1, dtype=bool)
    known_keys[keys[table.rows :]] = True
    return negate(known_keys[keys[: table.rows]])


def _as_one_list(series: Any) -> Any:
    """What `is_in` takes changed in polars 1.28."""
    return series.implode() if polars_is_from(1, 28) else series


def _absent_with_nulls(bad: Mask, mine: EagerColumn, theirs: EagerColumn) -> Mask:
    return any_of([without(bad, mine.missing), theirs.missing is False and mine.missing])


def are_close(got: float, wanted: float, tolerance: Tolerance) -> bool:
    return bool(tolerance.allows(np.array([got], float), np.array([wanted], float))[0]) and got == got


def totals(
    table: EagerTable, other: EagerTable, pairs: Sequence[Pair], amounts: Pair, tolerance: Tolerance
) -> Totals:
    (mine, got), (theirs, wanted) = (
        _totals_by([pair[side] for pair in pairs], amounts[side]) for side in (0, 1)
    )
    keys = encode(combine([shared_codes(*pair) for pair in zip(mine, theirs, strict=True)], 0))
    first_rows = np.unique(keys, return_index=True)[1]
    here = np.bincount(keys[: len(got)], got, len(first_rows))
    there = np.bincount(keys[len(got) :], wanted, len(first_rows))
    differing = np.flatnonzero(~tolerance.allows(here, there) | np.isnan(here))
    with np.errstate(all="ignore"):
        largest = differing[np.argsort(-np.abs(here - there)[differing], kind="stable")[:ROWS_SHOWN]]

    def key(row: int) -> tuple[Any, ...]:
        columns, row = (mine, row) if row < len(got) else (theirs, row - len(got))
        return tuple(column.cell(row) for column in columns)

    return Totals(len(here), len(differing), [(key(int(first_rows[g])), here[g], there[g]) for g in largest])


def _totals_by(by: Sequence[EagerColumn], amount: EagerColumn) -> tuple[list[EagerColumn], NDArray[Any]]:
    """The keys of the groups, and the total of each."""
    if amount.is_simple and (frame := polars_frame([*by, amount])) is not None:
        *names, last = frame.columns
        sums = frame.group_by(names).agg(libraries.get_polars().col(last).cast(float).sum())
        return [EagerColumn(None, sums[name]) for name in names], sums[last].to_numpy()
    keys = dense(combine([column.codes for column in by], 0))
    sums = np.bincount(keys, amount.numbers()) if len(keys) else np.zeros(0)
    rows = np.full(len(sums), -1)
    rows[keys] = np.arange(len(keys))
    return [column.take(rows[rows >= 0]) for column in by], sums[rows >= 0]

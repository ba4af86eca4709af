"""Compare two tables in memory, row by row or as collections of rows.

`lazy_keys.equals` groups all rows even of equal tables, and cannot say which cell of a row differs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentnb.checks.eager import EagerTable
from agentnb.checks.eager_column import EagerColumn
from agentnb.checks.eager_keys import combine, dense, encode, polars_frames, shared_codes, stacked
from agentnb.checks.findings import Pair, Tolerance, type_notes, unmatched
from agentnb.checks.masks import Mask
from agentnb.checks.problems import ROWS_SHOWN, Unmet
from agentnb.values.scalars import listing, show
from agentnb.values.table import Codes


def equals(
    table: EagerTable, other: EagerTable, pairs: Sequence[Pair], ordered: bool, tolerance: Tolerance
) -> None:
    rows = table.rows
    for a, b in pairs:  # under another CRS, the same numbers are other places
        if a.reference_system and b.reference_system and a.native.array.crs != b.native.array.crs:
            raise Unmet(f"expected {show(a.label)} with {b.reference_system}, got {a.reference_system}")
    if rows == other.rows:
        if all(_surely_equal(*pair, tolerance) for pair in pairs):
            return
        if not ordered and not tolerance and _same_rows(pairs, rows):
            return
    stacks = [stacked(*pair, tolerant=bool(tolerance)) for pair in pairs]
    if ordered and rows == other.rows:
        mine, theirs = np.arange(rows), np.arange(rows) + rows
    else:
        keys = combine([_group(stack, tolerance) for stack in stacks], rows + other.rows)
        _reject_unmatched(table, other, dense(keys), pairs)
        numbers = [stack for stack in stacks if stack.dtype.kind == "f"]
        order = np.lexsort([*reversed(numbers), keys])
        mine, theirs = order[order < rows], order[order >= rows]
    differing = [_differs(stack[mine], stack[theirs], tolerance) for stack in stacks]
    bad = np.flatnonzero(np.any(differing, axis=0))
    if not len(bad):
        return
    wrong = [(pair, differs) for pair, differs in zip(pairs, differing, strict=True) if differs.any()]
    lines = type_notes([pair for pair, _ in wrong])
    for place in bad[:ROWS_SHOWN]:
        row, other_row = int(mine[place]), int(theirs[place]) - rows
        cells = [(a.label, a.cell(row), b.cell(other_row)) for (a, b), differs in wrong if differs[place]]
        said = (f"{show(label)} is {show(got)}, expected {show(want)}" for label, got, want in cells[:4])
        lines.append(f"row {table.position(row)}: {'; '.join(said)}")
    if ordered and len(bad) > 1 and _same_rows([pair for pair, _ in wrong], rows) and _same_rows(pairs, rows):
        lines.insert(0, "the rows are the same, in another order")
    where = listing((a.label for (a, _), _ in wrong), 6)
    raise Unmet(
        f"expected equal tables, but {len(bad):,} of {rows:,} rows differ in {where}", lines, len(bad)
    )


def _surely_equal(left: EagerColumn, right: EagerColumn, tolerance: Tolerance) -> bool:
    """A quick test. False leaves the question open."""
    alike = type(left.native) is type(right.native) and left.native_dtype == right.native_dtype
    if alike and left.native_dtype in ("float64", "int64", "bool") and hasattr(left.native, "iloc"):
        if np.array_equal(left.native.to_numpy(), right.native.to_numpy()):
            return True
    elif alike and (left.is_simple or left.dtype == "category"):
        a, b = (getattr(column.native, "array", column.native) for column in (left, right))
        if a.equals(b):
            return True
    if left.floats is None or right.floats is None:
        return False
    return bool(tolerance.allows(left.floats[:100], right.floats[:100]).all()) and bool(
        tolerance.allows(left.floats, right.floats).all()
    )


def _same_rows(pairs: Sequence[Pair], rows: int) -> bool:
    """Whether two tables of the same length have each row equally often."""
    if frames := polars_frames(pairs):
        mine, theirs = (frame.sort(frame.columns) for frame in frames)
        return bool(mine.equals(theirs))
    keys = combine([shared_codes(*pair) for pair in pairs], 2 * rows)
    return np.array_equal(np.sort(keys[:rows]), np.sort(keys[rows:]))


def _group(stack: NDArray[Any], tolerance: Tolerance) -> Codes:
    """Codes under which neighbouring numbers are one, so that noise cannot decide which rows pair up."""
    if stack.dtype.kind != "f":
        return stack
    if not tolerance:
        return encode(stack)
    distinct, codes = np.unique(stack, return_inverse=True)
    groups = np.cumsum(np.append(False, ~tolerance.allows(distinct[:-1], distinct[1:])), dtype=np.intp)
    return groups[codes]


def _differs(left: NDArray[Any], right: NDArray[Any], tolerance: Tolerance) -> Mask:
    return ~tolerance.allows(left, right) if left.dtype.kind == "f" else np.not_equal(left, right)


def _reject_unmatched(table: EagerTable, other: EagerTable, keys: Codes, pairs: Sequence[Pair]) -> None:
    mine, theirs = keys[: table.rows], keys[table.rows :]
    surplus = np.bincount(mine, minlength=len(keys) + 1) - np.bincount(theirs, minlength=len(keys) + 1)
    if surplus.any():
        lines = [
            *type_notes(pairs),
            *table.quote(surplus[mine] > 0, [a for a, _ in pairs], "unexpected row"),
            *other.quote(surplus[theirs] < 0, [b for _, b in pairs], "missing row"),
        ]
        extra, missing = int(surplus[surplus > 0].sum()), -int(surplus[surplus < 0].sum())
        raise unmatched(table.rows, other.rows, extra, missing, lines)

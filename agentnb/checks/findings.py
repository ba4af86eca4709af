"""What the rules on keys find out, in memory or in an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from agentnb.checks.masks import Mask
from agentnb.checks.problems import OTHER, Unmet
from agentnb.text.phrases import count
from agentnb.values.scalars import show

Pair = tuple[Any, Any]  # a column of the table, and its counterpart in the other


@dataclass(frozen=True)
class Tolerance:
    rel: float
    abs: float

    def __bool__(self) -> bool:
        return bool(self.rel or self.abs)

    def allows(self, left: NDArray[Any], right: NDArray[Any]) -> Mask:
        """`math.isclose` for arrays, with null equal to null."""
        close = left == right
        rows = np.flatnonzero(~close)
        left, right = left[rows], right[rows]
        with np.errstate(all="ignore"):
            gap = np.abs(left - right)
            room = np.maximum(self.rel * np.maximum(np.abs(left), np.abs(right)), self.abs)
        close[rows] = (np.isnan(left) & np.isnan(right)) | (np.isfinite(gap) & (gap <= room))
        return close

    def expression(self, left: nw.Expr, right: nw.Expr) -> nw.Expr:
        """The same for floats in an engine."""
        gap, room = (left - right).abs(), nw.max_horizontal(left.abs(), right.abs()) * float(self.rel)
        near = (gap < float("inf")) & ((gap <= room) | (gap <= float(self.abs)))
        return ((left == right) | near).fill_null(False) | (left.is_null() & right.is_null())


class Repeats(NamedTuple):
    rows: int
    values: int
    quote: Callable[[], list[str]]


class Absent(NamedTuple):
    """The rows whose key is not in the other table."""

    rows: int
    keys: int
    with_null: bool
    examples: Callable[[], tuple[list[tuple[Any, ...]], Mask]]  # the first keys, and rows that have them


class Totals(NamedTuple):
    groups: int
    differing: int
    largest: list[tuple[tuple[Any, ...], float, float]]  # a key, its total here, and in the other table


def type_notes(pairs: Sequence[Pair]) -> list[str]:
    def is_number(column: Any) -> bool:
        return bool(column.dtype.startswith(("int", "uint", "float")) and column.dtype != "interval")

    unlike = [(a, b) for a, b in pairs if a.dtype != b.dtype and not (is_number(a) and is_number(b))]
    return [f"{show(a.label)} is {a.dtype} here and {b.dtype} in {OTHER}" for a, b in unlike[:3]]


def unmatched(rows: int, other_rows: int, extra: int, missing: int, lines: list[str]) -> Unmet:
    headline = f"expected the {count(other_rows, 'row')} of {OTHER}, got {rows:,}: "
    return Unmet(f"{headline}{extra:,} unexpected, {missing:,} missing", lines, max(extra, missing))

"""Numbers that a cast or a bin's edge changed, and clock times that were taken for amounts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.tracing.conversions import MOST_ROWS
from agentnb.review.tracing.joins import MOST_COMPARED
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.texts import as_typed
from agentnb.values.table import Column

_WHOLE = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_FLOATS = {"float32", "float64"}


def changed_by_cast(cast: Operation) -> Iterator[Observation]:
    """A narrower float is meant to round fractions, but not whole numbers, which may be ids."""
    before, after = cast.column, cast.given
    if before.dtype not in {*_WHOLE, *_FLOATS} or after.dtype not in {*_WHOLE, "float32"}:
        return
    if after.dtype == "float32" and before.dtype in _FLOATS:
        return
    if len(before.native) > MOST_COMPARED and (after.dtype == "float32" or _fits(before, after.dtype)):
        before, after = before.head(MOST_COMPARED), after.head(MOST_COMPARED)
        cast = replace(cast, is_partial=True)
    old, new = (each.series.cast(nw.Float64).to_numpy() for each in (before, after))
    changed = np.flatnonzero((old != new) & ~before.nulls)
    old, is_cut = old[changed], abs(old[changed] - new[changed]) < 1
    yield from _shown(cast, "wrapped", old[~is_cut])
    if cast.follows not in ("truediv", "round"):  # a quotient is often meant to be rounded down
        yield from _shown(cast, "truncated", old[is_cut & (abs(old) % 1 >= 0.5)])


def _fits(column: Column, dtype: str) -> bool:
    least, greatest = column.ends()
    return bool(np.iinfo(dtype).min <= least and greatest <= np.iinfo(dtype).max)


def on_edges(cut: Operation) -> Iterator[Observation]:
    """It was given inner edges and labels, and left it to the library where a value on an edge falls."""
    edges, labels = cut.given
    pairs = zip(edges, pairwise(map(str, labels)), strict=True)
    if any(map(str.isdigit, "".join(map(str, labels)))):
        opening = [edge for edge, pair in pairs if _opens_a_bin(as_typed(edge), *pair)]
    else:  # whoever chose 17 or 34 has thought of the side
        opening = edges if all(edge % 5 == 0 for edge in edges) else []
    if opening and (values := cut.column.floats) is not None:
        yield from _shown(cut, "edge", values[np.isin(values, opening)])


def _opens_a_bin(edge: str, below: str, above: str) -> bool:
    """As 18 does between `0-17` or `<18`, and `18-34`."""
    is_above = re.match(rf"(>= ?)?{re.escape(edge)}(?![\d.])", above)
    return bool(is_above and (edge not in below or re.match(r"(?i)<(?!=)|under|below", below)))


def as_clock(operation: Operation) -> Iterator[Observation]:
    """Whole numbers of many hours, of which none ends in 60 to 99, are times such as 1745."""
    if (values := operation.column.sample(MOST_ROWS).floats) is None:
        return
    hours, minutes = np.divmod(times := np.unique(values[~np.isnan(values)]), 100)
    is_varied = len(times) > 30 and len(set(hours)) > 5 and len(set(minutes)) > 5 and minutes.max() >= 45
    if is_varied and np.isin(hours, range(25)).all() and np.isin(minutes, range(60)).all():
        yield operation.shows("clock", examples=[*map(as_typed, times[minutes > 0][:: len(times) // 3][:3])])


def _shown(operation: Operation, fact: Fact, values: NDArray[np.float64]) -> Iterator[Observation]:
    if len(values):
        shown = [repr(value).removesuffix(".0") for value in dict.fromkeys(values[:100].tolist())]
        yield operation.shows(fact, len(values), shown[:8])

"""Numbers that a cast or a bin's edge changed, and clock times that were taken for amounts."""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.tracing.conversions import MOST_ROWS
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.texts import as_typed

_WHOLE = ("int", "uint")


def changed_by_cast(cast: Operation) -> Iterator[Observation]:
    """A narrower float is meant to round fractions, but not whole numbers, which may be ids."""
    before, after = cast.column, cast.given
    is_wider = after.dtype in (before.dtype, "float64") or (after.dtype, before.dtype[:3]) == ("int64", "int")
    if is_wider or not all(each.dtype.startswith((*_WHOLE, "float")) for each in (before, after)):
        return
    old, new = (each.series.cast(nw.Float64).to_numpy() for each in (before, after))
    changed = np.flatnonzero((old != new) & ~before.nulls)
    old, is_cut = old[changed], abs(old[changed] - new[changed]) < 1
    if after.dtype.startswith(_WHOLE):
        yield from _shown(cast, "truncated", old[is_cut])
    if after.dtype.startswith(_WHOLE) or (old == old.round()).all():
        yield from _shown(cast, "wrapped", old[~is_cut])


def on_edges(cut: Operation) -> Iterator[Observation]:
    """It was given these edges, and left it to the library which side of one a value on it falls."""
    if (values := cut.column.floats) is not None:
        yield from _shown(cut, "edge", values[np.isin(values, cut.given)])


def as_clock(operation: Operation) -> Iterator[Observation]:
    """Whole numbers of many hours, of which none ends in 60 to 99, are times such as 1745."""
    if (values := operation.column.sample(MOST_ROWS).floats) is None:
        return
    hours, minutes = np.divmod(times := np.unique(values[~np.isnan(values)]), 100)
    is_varied = len(times) > 30 and len(set(hours)) > 5 and len(set(minutes)) > 5
    if is_varied and np.isin(hours, range(25)).all() and np.isin(minutes, range(60)).all():
        yield operation.shows("clock", examples=[*map(as_typed, times[minutes > 0][:: len(times) // 3][:3])])


def _shown(operation: Operation, fact: Fact, values: NDArray[np.float64]) -> Iterator[Observation]:
    if len(values):
        yield operation.shows(fact, len(values), [*map(as_typed, dict.fromkeys(values[:100]))][:8])

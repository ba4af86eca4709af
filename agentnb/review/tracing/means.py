"""Means and counts of values that should not count, or not count alike."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from agentnb.protocol.observations import Observation
from agentnb.review.tracing.conversions import MOST_ROWS, label_of
from agentnb.review.tracing.joins import MOST_COLUMNS
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.texts import as_typed

_CODE = re.compile(r"-9{2,}(\.9+)?|9{3,}(\.9+)?")  # what people write for no value
_CHANCE = 1e-6


def coded_nulls(mean: Operation) -> Iterator[Observation]:
    if (values := mean.column.sample(10 * MOST_ROWS).floats) is None:
        return
    for code in {float(np.nanmin(values)), float(np.nanmax(values))}:
        if code and not _CODE.fullmatch(as_typed(code)):
            continue
        rest = values[values != code]
        if (times := len(values) - len(rest)) > 1 and _lies_apart(code, rest):
            is_partial = mean.is_partial or len(values) < len(mean.column.native)
            yield mean.shows("null-coded", times, [f"{code:g}"], is_partial=is_partial)


def _lies_apart(code: float, rest: NDArray[np.float64]) -> bool:
    """Zero is also an amount, so it must lie further off, and beside values that vary."""
    gap, spread = np.nanmin(abs(rest - code)), np.nanstd(rest)
    return bool(gap > 3 * spread if code else gap > 10 * spread > 0)


def nulls_in_a_share(share: Operation) -> Iterator[Observation]:
    """The column's total is divided by the number of rows."""
    if nulls := share.column.count_nulls():
        yield share.shows("null-compared" if share.column.dtype == "bool" else "null-zeroed", nulls)


def counted_false(count: Operation) -> Iterator[Observation]:
    """It counts what is not null, and so not only the true ones."""
    if count.column.dtype == "bool" and not count.column.series.all():
        yield count.shows("counted-false")


def unweighted(mean: Operation) -> Iterator[Observation]:
    """Find a column that says of how many things each of these values is already the mean."""
    if not mean.column.dtype.startswith("float") or (means := mean.column.head(MOST_ROWS).floats) is None:
        return
    for other in mean.table.first_columns(MOST_COLUMNS) if mean.table else ():
        sizes = other.head(MOST_ROWS).floats if "int" in other.dtype else None
        if sizes is not None and sizes.max() > sizes.min() >= 0 and _are_means(means, sizes):
            yield mean.shows("unweighted", others=[label_of(other)])
            return


def _are_means(means: NDArray[np.float64], sizes: NDArray[np.float64]) -> bool:
    """A mean of whole numbers, times their count, is whole but for its rounding. Chance is ruled out."""
    is_telling = np.isfinite(means) & (means != means.round())
    means, sizes = means[is_telling], sizes[is_telling]
    places = next((places for places in range(1, 7) if np.allclose(means, means.round(places), 0, 1e-9)), 7)
    slack, totals = sizes * 0.51 / 10**places, means * sizes
    odds = np.maximum(2 * slack, np.gcd(sizes.astype(np.int64), 10**places) / 10**places).clip(max=1)
    is_whole = abs(totals - totals.round()) <= slack
    return bool(is_whole.all() and odds.prod() < _CHANCE and (sizes != totals.round()).any())

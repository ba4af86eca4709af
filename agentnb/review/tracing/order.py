"""Steps from row to row that do not follow one series through time."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from agentnb.protocol.observations import Observation
from agentnb.review.cells import Cells, Rows, codes, columns_of
from agentnb.review.tracing.conversions import MOST_ROWS, label_of
from agentnb.review.tracing.joins import MOST_COLUMNS, twins
from agentnb.review.tracing.operation import Operation
from agentnb.values.scalars import is_number
from agentnb.values.table import Column

_ISO = re.compile(r"\d{4}-\d\d(-\d\d|$)")  # text that sorts as its dates do


def across_series(step: Operation) -> Iterator[Observation]:
    """A value is taken from the row before. See if the table has a date once for each value of some key."""
    if step.groups or _is_idle(step):
        return
    dates = [column for column in _dates(step) if twins([column])]
    for key in (column for column in _columns(step) if column.dtype in ("str", "category")):
        is_a_key = dates and label_of(key) != step.label and 1 < len(key.encoded[0]) < len(key.native) / 3
        if is_a_key and any(twins([key, date]) < twins([date]) / 10 for date in dates):
            yield step.shows("series", others=[label_of(key)])
            return


def backwards(step: Operation) -> Iterator[Observation]:
    """It takes the row above for the earlier one. See if the dates often fall from one row to the next."""
    looks_ahead = is_number(step.given) and step.given < 0
    if step.is_sorted or looks_ahead or _is_idle(step) or not (dates := _dates(step)):
        return
    column, keys = step.column.head(MOST_ROWS), [key.head(MOST_ROWS) for key in step.groups]
    if step.name in ("first", "last"):
        if not keys or twins([*keys, column]) == twins(keys):  # any row would do
            return
    elif column.floats is None:
        return
    arrays = [Cells(key).exact for key in keys]
    groups = codes(arrays, arrays)[0] if keys else np.zeros(len(column.native), np.int64)
    steps = [_steps(each, groups) for each in dates]
    # Rows that are in order within each of several series fall only where the next one starts.
    falls = all((each < 0).sum() > (each > 0).sum() / 2 + 1 for each in steps)
    is_a_ranking = column.floats is not None and (np.diff(column.floats) <= 0).all() and (steps[0] > 0).any()
    if falls and not is_a_ranking:
        yield Observation("backwards", step.line, [label_of(dates[0])])


def _steps(dates: Column, groups: Rows) -> Rows:
    """By how many places in time each row follows the one above it in its group."""
    rows = np.argsort(groups, kind="stable")
    ranks = pc.rank(Cells(dates).array, tiebreaker="dense").to_numpy().astype(np.int64)
    steps: Rows = np.diff(ranks[rows])[np.diff(groups[rows]) == 0]
    return steps


def across_gaps(window: Operation) -> Iterator[Observation]:
    """It counts rows. See if they are of regular dates, with some missing. Weekends are no gap."""
    if window.groups or not (window.given is None or is_number(window.given)):
        return
    for column in (column for column in _columns(window) if column.dtype.startswith("date")):
        dates = Cells(column).array.to_numpy(False)
        steps = np.diff(dates).astype(np.int64)
        is_regular = steps.min() > 0 and (steps == steps.min()).mean() > 0.5
        gaps = np.flatnonzero(steps >= 2 * steps.min())
        if is_regular and len(gaps) and not np.is_busday(dates.astype("datetime64[D]")).all():
            shown = [f"after {day}" for day in np.unique(dates[gaps].astype("datetime64[D]"))[:3]]
            is_partial = len(window.column.native) > MOST_ROWS
            yield window.shows("gaps", len(gaps), shown, is_partial=is_partial, others=[label_of(column)])
            return


def _is_idle(step: Operation) -> bool:
    return step.name in ("ffill", "interpolate") and not step.column.nulls.any()


def _columns(step: Operation) -> list[Column]:
    return [column.head(MOST_ROWS) for column in columns_of(step.table)[:MOST_COLUMNS]] if step.table else []


def _dates(step: Operation) -> list[Column]:
    return [
        column
        for column in _columns(step)
        if column.dtype.startswith("date")
        or (column.dtype == "str" and all(_ISO.match(str(text)) for text in column.head(20).encoded[0]))
    ]

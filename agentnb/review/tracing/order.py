"""Steps from row to row that do not follow one series through time."""

import re
from collections.abc import Iterator
from datetime import timedelta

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
    if step.groups or (step.name == "cumsum" and step.column.dtype == "bool"):  # that numbers runs
        return
    dates = [column for column in _dates(step) if twins([column])]
    for key in (column for column in _columns(step) if column.dtype in ("str", "category")):
        is_a_key = dates and label_of(key) != step.label and 1 < len(key.encoded[0]) < len(key.native) / 3
        if is_a_key and any(twins([key, date]) < twins([date]) / 10 for date in dates):
            yield step.shows("series", others=[label_of(key)])
            return


def backwards(step: Operation) -> Iterator[Observation]:
    """It takes the row above for the earlier one. See if the dates often fall from one row to the next."""
    if step.is_sorted or (is_number(step.given) and step.given < 0) or not (dates := _dates(step)):
        return
    column, keys = step.column.head(MOST_ROWS), [key.head(MOST_ROWS) for key in step.groups]
    is_a_choice = step.name in ("first", "last") and keys and twins([*keys, column]) < twins(keys)
    if not (is_a_choice or (step.name not in ("first", "last") and column.floats is not None)):
        return
    arrays = [Cells(key).exact for key in keys]
    groups = codes(arrays, arrays)[0] if keys else np.zeros(len(column.native), np.int64)
    if all(_falls(each, groups) for each in dates):
        yield Observation("backwards", step.line, [label_of(dates[0])])


def _falls(dates: Column, groups: Rows) -> bool:
    """Rows that are in order within each of several series fall only where the next one starts."""
    rows = np.argsort(groups, kind="stable")
    ranks = pc.rank(Cells(dates).array, tiebreaker="dense").to_numpy().astype(np.int64)
    steps = np.diff(ranks[rows])[np.diff(groups[rows]) == 0]
    return bool((steps < 0).sum() > (steps > 0).sum() / 2 + 1)


def across_gaps(window: Operation) -> Iterator[Observation]:
    """It counts rows. See if they are of regular dates, with some missing. Weekends are no gap."""
    if window.groups or isinstance(window.given, str | timedelta):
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


def _columns(step: Operation) -> list[Column]:
    return [column.head(MOST_ROWS) for column in columns_of(step.table)[:MOST_COLUMNS]] if step.table else []


def _dates(step: Operation) -> list[Column]:
    return [
        column
        for column in _columns(step)
        if column.dtype.startswith("date")
        or (column.dtype == "str" and all(_ISO.match(str(text)) for text in column.head(20).encoded[0]))
    ]

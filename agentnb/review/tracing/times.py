"""Faults of times: in a bound, a zone, a week's year or a span's days."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any

import pyarrow.compute as pc

from agentnb.protocol.observations import Observation
from agentnb.review.cells import Cells
from agentnb.review.tracing.conversions import MOST_ROWS, Conversion, label_of
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.texts import examples
from agentnb.values.table import Column

_OFFSETS = {timedelta(hours=-hours) for hours in range(3, 10)}  # others may as well be deadlines


def cut_at_midnight(line: int, column: Column, bound: Any) -> Iterator[Observation]:
    """Rows are kept up to and including `bound`. As a day, it means that day's first moment."""
    is_a_day = column.dtype.startswith("datetime") and not (isinstance(bound, str) and ":" in bound)
    if is_a_day and isinstance(end := column.adopt(bound), datetime) and end.time() == time.min:
        rows = int(((column.series > end) & (column.series < end + timedelta(days=1))).sum())
        yield from [Observation("midnight", line, [label_of(column)], rows, [f"{end:%F}"])] * bool(rows)


def relabelled(line: int, zone: object, conversions: list[Conversion]) -> Iterator[Observation]:
    """The clock's reading of some times is kept, and called that of `zone`. See if they were typed in UTC."""
    for conversion in conversions if zone and str(zone).upper() != "UTC" else ():
        texts = [raw for raw, value in conversion.kept.items() if isinstance(value, datetime)]
        if texts and all(str(text).endswith(("Z", "+00:00", "UTC")) for text in texts):
            yield Observation("zone", line, [conversion.label], examples=examples(texts, 2))


def fixed_offset(shift: Operation) -> Iterator[Observation]:
    """Whole hours are taken off times in UTC. See if those are of both summer and winter."""
    is_in_utc = getattr(shift.column.series.dtype, "time_zone", None) == "UTC"
    is_a_span = isinstance(shift.given, timedelta)
    if is_in_utc and is_a_span and (-shift.given if shift.name == "sub" else shift.given) in _OFFSETS:
        months = set(shift.column.sample(MOST_ROWS).series.dt.month().to_list())
        if months & {12, 1, 2} and months & {5, 6, 7, 8}:
            yield shift.shows("offset")


def without_days(seconds: Operation) -> Iterator[Observation]:
    spans = seconds.column.native
    if len(long := spans[spans.dt.days.fillna(0) != 0]):
        yield seconds.shows("days", len(long), [*map(str, long[:3])])


def in_another_year(part: Operation) -> Iterator[Observation]:
    """The ISO week and the calendar year of a date disagree around New Year."""
    array = Cells(part.column).array
    if len(apart := array.filter(pc.not_equal(pc.year(array), pc.iso_year(array)))):
        days = [f"{day:%F}" for day in pc.unique(pc.floor_temporal(apart, unit="day"))[:3].to_pylist()]
        yield part.shows("week-year", len(apart), days, numbers={"rows": len(array)})

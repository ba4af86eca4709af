"""Faults of rows in time: in a bound, a zone, a week's year, or a step from row to row."""

from collections.abc import Iterator
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
import pyarrow.compute as pc

from agentnb.protocol.observations import Observation
from agentnb.review.cells import Cells, columns_of
from agentnb.review.tracing.conversions import MOST_ROWS, Conversion, label_of
from agentnb.review.tracing.joins import MOST_COLUMNS, twins
from agentnb.review.tracing.texts import examples
from agentnb.values.table import Column, Table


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


def across_series(line: int, table: Table, label: str) -> Iterator[Observation]:
    """A value is taken from the row before. See if the table has a date once for each value of some key."""
    columns = [column.head(MOST_ROWS) for column in table.first_columns(MOST_COLUMNS)]
    dates = [column for column in columns if column.dtype.startswith("date") and twins([column])]
    for key in (column for column in columns if column.dtype in ("str", "category")):
        is_a_key = label_of(key) != label and 1 < len(key.encoded[0]) < len(key.native) / 3
        if is_a_key and any(twins([key, date]) < twins([date]) / 10 for date in dates):
            yield Observation("series", line, [label], others=[label_of(key)])
            return


def across_gaps(line: int, table: Table, label: str) -> Iterator[Observation]:
    """A window counts rows. See if they are of regular dates, with some missing. Weekends are no gap."""
    for column in columns_of(table)[:MOST_COLUMNS]:
        if not column.dtype.startswith("date"):
            continue
        dates = Cells(column.head(MOST_ROWS)).array.to_numpy(False)
        steps = np.diff(dates).astype(np.int64)
        is_regular = steps.min() > 0 and (steps == steps.min()).mean() > 0.5
        gaps = np.flatnonzero(steps >= 2 * steps.min())
        if is_regular and len(gaps) and not np.is_busday(dates.astype("datetime64[D]")).all():
            shown = [f"after {day}" for day in np.unique(dates[gaps].astype("datetime64[D]"))[:3]]
            yield Observation(
                "gaps", line, [label], len(gaps), shown, table.rows > MOST_ROWS, others=[label_of(column)]
            )
            return


def in_another_year(line: int, dates: Column) -> Iterator[Observation]:
    """The code takes both their ISO week and their calendar year, which differ around New Year."""
    array = Cells(dates).array
    if len(apart := array.filter(pc.not_equal(pc.year(array), pc.iso_year(array)))):
        days = [f"{day:%F}" for day in pc.unique(pc.floor_temporal(apart, unit="day"))[:3].to_pylist()]
        yield Observation(
            "week-year", line, [label_of(dates)], len(apart), days, numbers={"rows": len(array)}
        )

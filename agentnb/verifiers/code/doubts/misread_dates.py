"""`misread-dates`: date text that was read against its own form."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc

from agentnb.record import RunWarning
from agentnb.review.cells import Cells, Named, Rows, spread
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.readings import DateText
from agentnb.verifiers.code.doubts.step import Step, subject

_MOST_READ, _PROBED, _MOST_COLUMNS = 20_000, 20, 30


@dataclass(frozen=True)
class _Reading:
    row: int  # of the source
    raw: str
    date: datetime
    form: str
    order: str

    def __str__(self) -> str:
        return f"{self.raw.strip()[:30]!r} became {self.date.day} {self.date:%b %Y}"


def misread_dates(pair: Pair, step: Step) -> Iterator[RunWarning]:
    made = (c for c in pair.result.columns if _is_new_date(c, pair.source, step))
    if not (dates := step.named_first(made)[:_MOST_COLUMNS]):
        return
    texts = step.named_first(cells for cells in pair.source.columns if cells.kind == "text")
    texts = [*filter(_is_date_text, texts[:_MOST_COLUMNS])]
    for after in dates:
        for before in texts:  # two may spell the same dates, so those that the code names come first
            found = (_readings(before, after, rows) for rows in pair.matchings())
            if readings := next(filter(None, found), None) or _unmatched_readings(before, after):
                yield from filter(None, [_doubt(pair, before, readings, step)])
                break


def _is_new_date(cells: Cells, source: Named, step: Step) -> bool:
    twin = source.labelled(cells.label)
    if cells.kind == "text":
        return step.names(cells) and _is_date_text(cells) and not (twin and twin.array == cells.array)
    return cells.kind == "date" and not (twin and twin.kind == "date")


def _is_date_text(cells: Cells) -> bool:
    return any(map(DateText.of, cells.sample(_PROBED)))


def _readings(before: Cells, after: Cells, sources: Rows) -> list[_Reading]:
    """Return how each date was read; nothing if the one column was not read from the other."""
    rows = spread(np.flatnonzero((sources >= 0) & ~after.nulls & ~before.nulls[sources]), _MOST_READ)
    if len(rows) > 10 * _PROBED and not _read(before, after, sources, spread(rows, 10 * _PROBED)):
        return []
    return _read(before, after, sources, rows)


def _read(before: Cells, after: Cells, sources: Rows, rows: Rows) -> list[_Reading]:
    readings, dated = [], 0
    for row, raw, value in zip(sources[rows], before.at(sources[rows]), after.at(rows), strict=True):
        if text := DateText.of(raw):
            dated += 1
            if (date := _as_date(value)) and (order := text.order_in(date)):
                readings.append(_Reading(row, raw, date, text.form, order))
    return readings if len(readings) >= 0.9 * dated else []


def _unmatched_readings(before: Cells, after: Cells) -> list[_Reading]:
    """As after grouping by date: if both hold the same dates, some can have come from one text only."""
    if after.kind != "date" or max(len(after.distinct), len(before.distinct)) > _MOST_READ:
        return []
    dates = {(d.year % 100, d.month, d.day): d for d in after.distinct.drop_null().to_pylist()}
    raws = before.distinct.drop_null()
    readings, origins = {}, Counter[tuple[int, int, int]]()
    for row, raw in zip(pc.index_in(raws, before.keys).to_pylist(), raws.to_pylist(), strict=True):
        if text := DateText.of(raw):
            fits = {(text.year, text.first, text.second), (text.year, text.second, text.first)}
            if not (fits := {fit for fit in fits if fit in dates}):
                return []
            origins.update(fits)
            if len(fits) == 1:
                date = dates[fit := fits.pop()]
                readings[fit] = _Reading(row, raw, date, text.form, text.order_in(date))
    return [readings[fit] for fit in readings if origins[fit] == 1] if len(origins) == len(dates) else []


def _as_date(value: Any) -> datetime | None:
    if isinstance(value, datetime):
        return value
    with suppress(ValueError):
        return datetime.fromisoformat(value[:10].replace("/", "-"))
    return None


def _doubt(pair: Pair, before: Cells, readings: list[_Reading], step: Step) -> RunWarning | None:
    origin = pair.source.title_of(before)
    start = f"In {subject(pair.result.name)}, "
    checked = f"{len(readings):,}" + " checked" * (len(readings) < int((~before.nulls).sum()))
    if swapped := [reading for reading in readings if (reading.form, reading.order) == ("ISO", "day")]:
        shown = ", ".join(list(dict.fromkeys(map(str, swapped)))[:3])
        message = (
            f"{start}{len(swapped):,} of {checked} dates of `{origin}` have day and month swapped: {shown}."
        )
        problem = f"Dates in {origin} that start with the year had their day and month swapped"
        return step.doubt("misread-dates", message, problem, shown, "Read those as year, month, day.")
    for form in dict.fromkeys(reading.form for reading in readings):
        day, month = (
            [r for r in readings if (r.form, r.order) == (form, order)] for order in ("day", "month")
        )
        if day and month and not _is_chosen_by_a_column(pair, before, day, month, step):
            shown = f"{day[0]}, but {month[0]}"
            counts = f"day first in {len(day):,} of {checked} dates, and month first in {len(month):,}"
            message = f"{start}`{origin}` was read {counts}: {shown}."
            problem = f"Dates of one form in {origin} were read in two orders"
            return step.doubt(
                "misread-dates", message, problem, shown, "Read them all in the order that fits."
            )
        if _are_months(misread := day or month):
            shown = ", ".join(list(dict.fromkeys(map(str, misread)))[:3])
            message = f"{start}`{origin}` seems to hold months, read as days of January: {shown}."
            problem = f"Dates in {origin} that are the first of a month became days of January"
            return step.doubt("misread-dates", message, problem, shown, "Swap the day and the month.")
    if late := _a_century_late(readings):
        shown = ", ".join(list(dict.fromkeys(map(str, late)))[:3])
        message = f"{start}{len(late):,} of {checked} dates of `{origin}` seem a century late: {shown}."
        problem = f"Two-digit years in {origin} were put in the future"
        return step.doubt("misread-dates", message, problem, shown, "Put them in the century that fits.")
    return None


def _a_century_late(readings: list[_Reading]) -> list[_Reading]:
    """A parser splits two-digit years at a fixed one. Those above a wide gap then join on below the rest."""
    short = [reading for reading in readings if not re.search(r"\d{4}", reading.raw)]
    years = sorted({reading.date.year for reading in short})
    gap, first = max(((after - before, after) for before, after in pairwise(years)), default=(0, 0))
    is_split = first > datetime.now().year and gap > 2 * (years[0] + 100 - years[-1]) > 0
    return [reading for reading in short if is_split and reading.date.year >= first]


def _are_months(readings: list[_Reading]) -> bool:
    """Each fits both orders, but nobody's data is of 1 to 12 January, year after year."""
    days = {(reading.date.month, reading.date.day) for reading in readings}
    return days == {(1, day) for day in range(2, 13)} and len({reading.date.year for reading in readings}) > 1


def _is_chosen_by_a_column(
    pair: Pair, dates: Cells, day: list[_Reading], month: list[_Reading], step: Step
) -> bool:
    """Say whether the order follows something such as a country, which the code names."""
    for cells in pair.source.columns:
        if step.names(cells) and cells is not dates and cells.kind in ("text", "flag"):
            one, other = (set(cells.at(np.array([r.row for r in side]))) for side in (day, month))
            if one.isdisjoint(other) and len(one | other) ** 2 <= len(day) + len(month):
                return True
    return False

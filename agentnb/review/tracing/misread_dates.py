"""Date text that a conversion read against its own form."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import pairwise

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.tracing.conversions import Conversion
from agentnb.review.tracing.texts import DateText
from agentnb.values.scalars import is_number, show

_CLOCK = re.compile(r"(?i)[ T](\d\d?):(\d\d)(?::\d\d)? ?([ap]m)?\s*$")
_ZONED = re.compile(r":\d\d ?[-+]\d\d")


@dataclass(frozen=True)
class _Reading:
    raw: str
    date: date
    form: str
    order: str
    times: int

    def __str__(self) -> str:
        clock = "" if self.form else f"{self.date: %H:%M}".removesuffix(" 00:00")
        return f"{show(self.raw.strip())} became {self.date.day} {self.date:%b %Y}{clock}"


def misread_dates(conversion: Conversion) -> Iterator[Observation]:
    dates = [(raw, value, n) for (raw, value), n in conversion.pairs.items() if isinstance(value, date)]
    if not dates:
        return
    readings = [
        _Reading(raw, value, text.form, order, times)
        for raw, value, times in dates
        if isinstance(raw, str) and (text := DateText.of(raw)) and (order := text.order_in(value))
    ]
    is_by_row = len(conversion.kept) < len(dates)  # one text gave two dates, so another column decides
    found = [] if is_by_row else [*_faults(readings, conversion.how == "guess")]
    texts = [_Reading(raw, value, "", "", n) for raw, value, n in dates if isinstance(raw, str)]
    found.append(("century", _a_century_late(texts)))
    if conversion.how in ("parse", "guess"):
        found.append(("other-parts", _against_their_text(conversion)))
    if all(is_number(raw) and value.year == 1970 for raw, value, _ in dates):
        found = [("epoch", [_Reading(str(raw), value, "", "", n) for raw, value, n in dates if raw > 10**7])]
    for fact, misread in [(fact, misread) for fact, misread in found if misread][:1]:
        shown = list(dict.fromkeys(map(str, misread)))[: 2 if fact == "two-orders" else 3]
        count = sum(reading.times for reading in misread)
        yield Observation(fact, conversion.line, [conversion.label], count, shown, conversion.is_partial)


def _faults(readings: list[_Reading], is_guess: bool) -> Iterator[tuple[Fact, list[_Reading]]]:
    yield "swapped", [reading for reading in readings if (reading.form, reading.order) == ("ISO", "day")]
    for form in dict.fromkeys(reading.form for reading in readings if reading.form != "ISO"):
        day, month = (
            [r for r in readings if (r.form, r.order) == (form, order)] for order in ("day", "month")
        )
        if day and month:
            yield "two-orders", [day[0], *month, *day[1:]]
        if _are_months(one_way := day or month):
            yield "january", one_way
        if is_guess and all(reading.date.day <= 12 for reading in one_way):
            yield "guessed", one_way


def _against_their_text(conversion: Conversion) -> list[_Reading]:
    """The parser may have been given only the start of a text, which lacks its `PM`."""
    pairs = Counter[tuple[str, date]]()
    for row, given in conversion.inputs.items():
        typed, read = conversion.rows[row]
        if isinstance(given, str) and isinstance(read, date):
            pairs[typed if ":" in given and str(typed).startswith(given) else given, read] += 1
    return [
        _Reading(text, read, "", "", times) for (text, read), times in pairs.items() if _differs(text, read)
    ]


def _differs(text: str, read: date) -> bool:
    """Say whether it has other numbers than its text, in any order. With a zone, it may have been moved."""
    if not (parts := DateText.of(text)) or getattr(read, "tzinfo", None):
        return False
    if sorted([parts.year, parts.first, parts.second]) != sorted([read.year % 100, read.month, read.day]):
        return not _ZONED.search(text)
    if not (isinstance(read, datetime) and read.time() != time.min and (clock := _CLOCK.search(text))):
        return False
    hour = int(clock[1]) % 12 + 12 * (clock[3].lower() == "pm") if clock[3] else int(clock[1])
    return (hour, int(clock[2])) != (read.hour, read.minute)


def _a_century_late(readings: list[_Reading]) -> list[_Reading]:
    """A parser splits two-digit years at a fixed one. Those above a wide gap then join on below the rest."""
    short = [reading for reading in readings if not re.search(r"\d{4}", reading.raw)]
    years = sorted({reading.date.year for reading in short})
    gap, first = max(((after - before, after) for before, after in pairwise(years)), default=(0, 0))
    is_split = first > date.today().year and gap > 2 * (years[0] + 100 - years[-1]) > 0
    return [reading for reading in short if is_split and reading.date.year >= first]


def _are_months(readings: list[_Reading]) -> bool:
    """Each fits both orders, but nobody's data is of 1 to 12 January, year after year."""
    days = {(reading.date.month, reading.date.day) for reading in readings}
    return days == {(1, day) for day in range(2, 13)} and len({reading.date.year for reading in readings}) > 1

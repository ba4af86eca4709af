"""Numbers and dates as people type them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

_YEAR_FIRST = re.compile(r"\s*(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"\s*(\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_AMOUNT = re.compile(r"(?i)[^\w<>]*([a-z]{3}\W*|[a-z]{1,2}[$ ]\W*)?\d[\d,.':\s]*\W*([a-z]{1,7}\W*)?")
_MONTH = re.compile(r"(?i)jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec")
_NO_VALUE = re.compile(
    r"(?i)[\W_]*(n/?a|n\.a|nan|nat|nd|nil|null|none|missing|unknown|unk|tb[acd]|blank|empty|undefined|x+"
    r"|not (available|applicable|recorded|known)|no data|-9{2,}(\.[09]+)?|9{3,}(\.[09]+)?"
    r"|(0000-00-00|9999-12-31|00/00/0000)\b.*)?[\W_]*"
)


@dataclass(frozen=True)
class DateText:
    year: int  # its last two digits
    first: int
    second: int
    form: str  # "ISO", or the separator of a date that ends in its year

    @classmethod
    def of(cls, text: str) -> "DateText | None":
        if found := _YEAR_FIRST.match(text):
            return cls(int(found[1]) % 100, int(found[3]), int(found[4]), "ISO")
        if found := _YEAR_LAST.match(text):
            return cls(int(found[4]) % 100, int(found[1]), int(found[3]), found[2])
        return None

    def order_in(self, read: datetime) -> str:
        """Say how it was read: "month" or "day" first, "either", or nothing if that is another date."""
        orders = {"month": (read.month, read.day), "day": (read.day, read.month)}
        fits = [name for name, parts in orders.items() if parts == (self.first, self.second)]
        if read.year % 100 != self.year or not fits:
            return ""
        return fits[0] if len(fits) == 1 else "either"


def stands_for_null(raw: Any) -> bool:
    """Say whether it is how people write that there is no value, such as "n/a" or -999."""
    return bool(_NO_VALUE.fullmatch(as_typed(raw)[:40]))


def is_amount(text: str) -> bool:
    return bool(_AMOUNT.fullmatch(text.strip()[:60]))


def amount_in(text: str, point: str) -> float:
    """Read it with this decimal point, as negative if it has a minus or brackets. NaN if it is no number."""
    with suppress(ValueError):
        size = float(re.sub(rf"[^\d{point}]", "", text).replace(point, "."))
        return -size if re.search("[-\N{MINUS SIGN}(]", text) else size
    return math.nan


def could_be_a_date(text: str) -> bool:
    if not (parts := DateText.of(text)):
        return bool(_MONTH.search(text) and re.search(r"\d", text))
    for month, day in [(parts.first, parts.second), (parts.second, parts.first)][: 1 + (parts.form != "ISO")]:
        with suppress(ValueError):
            return bool(date(2000 + parts.year, month, day))
    return False


def form_of(raw: Any) -> object:
    """What a parser that takes one value and refuses another can have gone by."""
    parts = DateText.of(text := as_typed(raw))
    return re.sub(r"\d+", "9", text), parts and (parts.first > 12, parts.second > 12)


def is_read_from(raw: Any, value: Any) -> bool:
    """Say whether the value is the raw one, parsed, tidied or in another unit."""
    if isinstance(value, datetime) and not isinstance(raw, datetime):
        numbers = {int(number) for number in re.findall(r"\d{1,4}", as_typed(raw))}
        is_compact = f"{value:%Y%m%d}" in as_typed(raw)
        return is_compact or (value.day in numbers and not numbers.isdisjoint([value.year, value.year % 100]))
    if isinstance(value, float):
        return _digits(raw) == _digits(value) and any(map(str.isdigit, as_typed(raw)))
    return letters(raw) == letters(value)


def as_typed(raw: Any) -> str:
    return f"{raw:.12g}" if isinstance(raw, float) else str(raw)


def _digits(raw: Any) -> str:
    return re.sub(r"\D", "", as_typed(raw)).strip("0")


def letters(raw: Any) -> str:
    return re.sub(r"[\W_]", "", as_typed(raw)).casefold()

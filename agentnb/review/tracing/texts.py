"""Numbers and dates as people type them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any

from agentnb.values.scalars import is_number, show

_YEAR_FIRST = re.compile(r"\s*(\d{4})([-/.])(\d\d?)\2(\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"\s*(\d\d?)([-/. ])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_AMOUNT = re.compile(r"(?i)\W*+([a-z]{3}\W*+|[a-z]{1,2}[$ ]\W*+)?(\d[\d\W]*+([a-z]{1,9}+\W*+){0,2}){1,3}")
_SPELT_OUT = re.compile(r"(?i)zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve")
_MONTH = re.compile(r"(?i)jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec")
_NO_VALUE = re.compile(
    r"(?i)[\W_]*(n/?a|n\.a|nan|nat|nd|nil|null|none|missing|unknown|unk|tb[acd]|blank|empty|undefined|x+"
    r"|not? [a-z]+|other|un\w+ed|-9{2,}(\.[09]+)?|9{3,}(\.[09]+)?"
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

    def order_in(self, read: date) -> str:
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
    """Say whether it is a number in any notation, such as `($1,200)`, `2h 5m` or `twelve`."""
    return bool(_AMOUNT.fullmatch(text := text.strip()[:60]) or _SPELT_OUT.fullmatch(text))


def is_legible(raw: Any) -> bool:
    """Say whether a person could read it as a number, a time or a date that exists."""
    if not (parts := DateText.of(text := as_typed(raw))):
        return not isinstance(raw, tuple) and bool(is_amount(text) or (_MONTH.search(text) and digits(text)))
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
    if isinstance(value, date):
        numbers = {int(number) for number in re.findall(r"\d{1,4}", as_typed(raw))}
        is_compact = f"{value:%Y%m%d}" in as_typed(raw)
        return is_compact or (value.day in numbers and not numbers.isdisjoint([value.year, value.year % 100]))
    return is_number(value) and digits(raw) == digits(value) and any(map(str.isdigit, as_typed(raw)))


def as_typed(raw: Any) -> str:
    return f"{raw:.12g}" if isinstance(raw, float) else str(raw)


def digits(raw: Any) -> str:
    return re.sub(r"\D", "", as_typed(raw)).strip("0")


def tidy(raw: Any) -> str:
    """Two spellings of one value differ in case, spaces, leading zeros or a closing `.0`."""
    text = " ".join(as_typed(raw).casefold().split())
    return number[1] if (number := re.fullmatch(r"0*(\d+)(\.0+)?", text)) else text


def examples(values: Iterable[object], most: int = 8) -> list[str]:
    """Quote a few, one of each form first."""
    distinct = list(dict.fromkeys(values))
    forms = {re.sub(r"\d+", "9", str(value)): value for value in reversed(distinct)}
    return [show(value) for value in list(dict.fromkeys([*reversed(forms.values()), *distinct]))[:most]]

"""Numbers that were read without their sign, their unit, their decimal comma or their end."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.tracing.conversions import Conversion
from agentnb.review.tracing.texts import digits
from agentnb.values.scalars import is_number

_NEGATIVE = re.compile("\\W*\\([^a-z]+\\)\\W*|[^\\w.]*[-\N{MINUS SIGN}][^\\w-]*[\\d.,]+\\D*|[^a-z-]+(-|cr)")
_BEARING = re.compile(r"[\d.]+ ?°? ?([nesw])")
# A number that goes on past its first part: with thousands, an exponent or decimals.
_GOES_ON = re.compile(r"(?i)\D*(?<!v)(\d+(?:\.\d+)?)((,\d{3})+(\.\d+)?|e[-+]?0*[1-9]\d*|\.0*[1-9]\d*)\D*")
_DECIMAL_COMMA = re.compile(r"[^,]*\d,\d\d?[^\d.,]*")
_UNIT = re.compile(r"\D*[\d.,]+ ?°?([a-z]*)\W*")
_RIVALS = ("- k m mn b bn", "g kg lb oz", "mm cm m km in ft mi", "c f", "s min h", "ml l")  # "-" is no unit
_MOST_FLAGS = 12  # distinct answers


def lost_marks(conversion: Conversion, others: list[Conversion]) -> Iterator[Observation]:
    """A mark is not lost if another call asked about it, so as to apply it later."""
    kept = {raw: value for raw, value in conversion.kept.items() if isinstance(raw, str) and is_number(value)}
    if conversion.how == "parse" and not others:
        yield from conversion.observe("cut", {raw for raw, value in kept.items() if _is_cut(raw, value)})
    if not kept or not conversion.is_parser:
        return
    texts = {raw: text for raw in kept if not _is_plain(text := raw.strip().lower()[:40])}
    bare = {raw: text for raw, text in texts.items() if kept[raw] and digits(raw) == digits(kept[raw])}
    negative = {raw for raw, text in bare.items() if _NEGATIVE.fullmatch(text)} | _south_or_west(texts)
    marked: dict[Fact, set[str]] = {
        "sign": {raw for raw in negative.intersection(bare) if kept[raw] > 0},
        "unit": {
            raw for raw in _in_other_units(bare, len(texts) < len(kept)) if _is_unscaled(raw, kept[raw])
        },
        "comma": {
            raw
            for raw in filter(_DECIMAL_COMMA.fullmatch, bare)
            if _is_unscaled(raw, kept[raw]) or _is_unscaled(raw.replace(".", ""), kept[raw])
        },
    }
    for fact, raws in marked.items():
        yield from conversion.observe(
            fact, raws.difference(*(_flagged(other, raws) for other in others if raws))
        )


def _is_cut(raw: str, value: Any) -> bool:
    found = _GOES_ON.fullmatch(raw[:40])
    return bool(found and float(found[1]) == abs(value))


def _is_plain(text: str) -> bool:
    return text.replace(".", "", 1).isdigit()


def _south_or_west(texts: dict[str, str]) -> set[str]:
    """With no opposite bearing or minus sign beside them, these letters may be seconds or watts."""
    bearings = {raw: found[1] for raw, text in texts.items() if (found := _BEARING.fullmatch(text))}
    is_signed = any(text.startswith("-") for text in texts.values())
    opposed = {minus for plus, minus in ("ns", "ew") if is_signed or plus in bearings.values()}
    return {raw for raw, bearing in bearings.items() if bearing in opposed}


def _in_other_units(texts: dict[str, str], has_plain: bool) -> set[str]:
    units = {
        raw: found[1].removesuffix("s") or found[1] or "-"
        for raw, text in texts.items()
        if (found := _UNIT.fullmatch(text))
    }
    counts = Counter(units.values()) + Counter("-" * has_plain)
    rivals = max(([unit for unit in family.split() if unit in counts] for family in _RIVALS), key=len)
    usual = "-" if "-" in rivals else max(rivals, key=counts.__getitem__, default="")
    return {raw for raw, unit in units.items() if unit in rivals and unit != usual}


def _is_unscaled(raw: str, value: Any) -> bool:
    text = re.sub(r"[^\d.]", "", raw).strip(".")
    return text.count(".") < 2 and abs(value) == float(text)


def _flagged(other: Conversion, marked: set[str]) -> set[str]:
    """Return those for which it gives another flag, mark or factor than for most of the rest."""
    answers = {value for _, value in other.pairs}
    if (
        other.how == "unseen"
        or len(answers) > _MOST_FLAGS
        or any(digits(a) not in ("", "1") for a in answers)
    ):
        return set()
    rest = Counter(value for raw, value in other.pairs if raw not in marked).most_common(1) or [(False, 0)]
    return {raw for raw, value in other.pairs if value != rest[0][0]}

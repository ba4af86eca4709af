"""Values that a conversion could not read, or read without their sign or unit."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from itertools import islice
from typing import Any

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.tracing.conversions import Conversion
from agentnb.review.tracing.texts import (
    DateText,
    as_typed,
    could_be_a_date,
    digits,
    examples,
    form_of,
    is_amount,
    is_read_from,
    stands_for_null,
    tidy,
)
from agentnb.values.scalars import is_number

_NEGATIVE = re.compile("\\W*\\([^a-z]+\\)\\W*|[^\\w.]*[-\N{MINUS SIGN}][^\\w-]*[\\d.,]+\\W*|[^a-z-]+(-|cr)")
_DECIMAL_COMMA = re.compile(r"[^,]*\d,\d\d?[^\d.,]*")
_UNIT = re.compile(r"\D*[\d.,]+ ?°?([a-z]*)\W*")
_RIVALS = ("- k m b bn", "g kg lb lbs oz", "mm cm m km in ft mi", "c f", "s min h", "ml l")  # "-" is no unit
_READS = ("parse", "guess", "look-up", "bins", "function", "fill")
_PROBED = 200


def lost_values(conversion: Conversion, others: list[Conversion]) -> Iterator[Observation]:
    """`others` began with the same column, and may have made up for this one."""
    how = conversion.how
    if how == "unseen" and (not _is_parsed(conversion) or any(other.how in _READS for other in others)):
        return
    if how == "match":
        matched = {
            raw for other in (conversion, *others) if other.how == how for raw, is_in in _matches(other)
        }
        missed = _other_spellings(conversion.inputs.values(), conversion.known)
        typed = {conversion.rows[row][0] for row, raw in conversion.inputs.items() if raw in missed}
        yield from _observe("spelling", conversion, typed - matched)
    elif how in (*_READS, "text", "unseen") and how != "fill":
        yield from _emptied(conversion, [other for other in others if other.how in _READS])
        yield from _misread(conversion, others)


def _matches(conversion: Conversion) -> Iterator[tuple[Any, bool]]:
    return (
        (conversion.rows[row][0], True) for row, raw in conversion.inputs.items() if raw in conversion.known
    )


def _emptied(conversion: Conversion, others: list[Conversion]) -> Iterator[Observation]:
    how, kept = conversion.how, conversion.kept
    lost = {raw for raw in conversion.lost if not stands_for_null(raw)}
    may_swallow = how in ("function", "unseen")
    is_parser = _is_parsed(conversion) or not kept if may_swallow else how not in ("look-up", "bins")
    if is_parser:
        # A function may empty a value for what it is. Then it has kept others that are written alike.
        forms = set(map(form_of, kept)) if may_swallow else ()
        legible = {raw for raw in lost if _is_legible(raw) and form_of(raw) not in forms}
        yield from _observe("unread", conversion, unread := _not_read_by(others, legible))
        zeroed = {raw for raw, value in kept.items() if may_swallow and is_number(value) and value in (0, -1)}
        forms = {form_of(raw) for raw in kept if raw not in zeroed} if zeroed else ()
        zeroed = {
            raw for raw in zeroed if digits(raw) not in ("", digits(kept[raw])) and form_of(raw) not in forms
        }
        yield from _observe("zeroed", conversion, {raw for raw in zeroed if _is_legible(raw)})
        yield from _observe(
            "emptied", conversion, _not_read_by(others, set(conversion.lost) - legible) - unread
        )
    elif how == "bins":
        yield from _observe("unbinned", conversion, _not_read_by(others, lost))
    elif lost:
        chosen = [other for other in others if other.how != "fill"]
        missed = _not_read_by(chosen, _other_spellings(lost, [*kept, *conversion.known]))
        is_meant_for_all = conversion.known and sum(conversion.lost.values()) < len(conversion.rows) / 2
        words = {raw for raw in _not_read_by(others, lost) if is_meant_for_all and len(tidy(raw)) > 1}
        yield from _observe("unmapped", conversion, missed | words)


def _is_legible(raw: Any) -> bool:
    text = as_typed(raw)
    return could_be_a_date(text) or (is_amount(text) and not DateText.of(text))


def _is_parsed(conversion: Conversion) -> bool:
    """Say whether what it gave is mostly the number or the date that the text spells."""
    pairs = list(islice(((raw, value) for raw, value in conversion.kept.items() if value), _PROBED))
    return sum(is_read_from(raw, value) for raw, value in pairs) > len(pairs) / 2


def _not_read_by(others: list[Conversion], raws: set[Any]) -> set[Any]:
    """Of one that read only a sample, it is enough that it lost no value of that form."""
    for other in others if raws else ():
        forms = set(map(form_of, other.kept)) - set(map(form_of, other.lost)) if other.is_partial else ()
        is_text = bool(other.origins) and other.how == "function"  # it only tidied them
        raws = {raw for raw in raws if is_text or not (raw in other.kept or _has_a_form(raw, forms))}
    return raws


def _has_a_form(raw: Any, forms: Any) -> bool:
    return bool(digits(raw)) and form_of(raw) in forms


def _other_spellings(raws: Any, known: Any) -> set[Any]:
    """Those that are a known value in another case, with other spaces, or cut to its initial."""
    known = {value for value in known if isinstance(value, str)}
    tidied = set(map(tidy, known))
    initials = [word[0] for word in tidied if len(word) > 1 and word.isalpha()]
    texts = {raw for raw in set(raws) if isinstance(raw, str) and raw not in known and raw.strip()}
    return {raw for raw in texts if tidy(raw) in tidied or initials.count(tidy(raw)) == 1}


def _misread(conversion: Conversion, others: list[Conversion]) -> Iterator[Observation]:
    """Find the marks that were stripped from numbers, and that no other call asked about."""
    read = {
        raw: raw.strip().lower()[:40]
        for raw, value in conversion.kept.items()
        if isinstance(raw, str) and is_number(value) and value and digits(raw) == digits(value)
    }
    if len(read) < len(conversion.kept) / 2:
        return
    kept = conversion.kept
    units = {raw: found[1] or "-" for raw, text in read.items() if (found := _UNIT.fullmatch(text))}
    rivals = max((set(family.split()) & set(units.values()) for family in _RIVALS), key=len)
    usual = "-" if "-" in rivals else max(rivals, key=[*units.values()].count, default="")
    marks: dict[Fact, Callable[[str], object]] = {
        "sign": lambda raw: kept[raw] > 0 and _NEGATIVE.fullmatch(read[raw]),
        "unit": lambda raw: units.get(raw) in rivals - {usual} and kept[raw] == _bare(raw, r"\d."),
        "comma": lambda raw: (
            _DECIMAL_COMMA.fullmatch(raw) and abs(kept[raw]) in (_bare(raw, r"\d"), _bare(raw, r"\d."))
        ),
    }
    for fact, is_dropped in marks.items():
        if (marked := set(filter(is_dropped, read))) and not any(_tells(other, marked) for other in others):
            yield from _observe(fact, conversion, marked)


def _bare(raw: str, characters: str) -> float | None:
    text = re.sub(f"[^{characters}]", "", raw).strip(".")
    return float(text) if text.count(".") < 2 else None


def _tells(other: Conversion, marked: set[Any]) -> bool:
    """Say whether it gives a flag or a mark, and not a number, that sets some of these apart."""
    answers = {value for _, value in other.pairs}
    if other.how == "unseen" or len(answers) > 12 or any(isinstance(value, date) for value in answers):
        return False
    if any(isinstance(value, str) and digits(value) for raw, value in other.pairs if raw in marked):
        return False
    rest = {value for raw, value in other.pairs if raw not in marked}
    is_flag = not any(is_number(value) and abs(value) > 1 and digits(value) != "1" for value in answers)
    return is_flag and any(value not in rest for raw, value in other.pairs if raw in marked) and bool(rest)


def _observe(fact: Fact, conversion: Conversion, raws: set[Any]) -> Iterator[Observation]:
    if found := [(raw, times) for (raw, _), times in conversion.pairs.items() if raw in raws]:
        is_null = fact in ("unread", "unmapped", "unbinned", "emptied")
        yield Observation(
            fact,
            conversion.line,
            [conversion.label],
            sum(times for _, times in found),
            examples(raw for raw, _ in found),
            not conversion.has_all_lost if is_null else conversion.is_partial,
            numbers={"nulls": conversion.nulls} if is_null else {},
        )

"""Values that a conversion could not read, had no entry for, or failed to match."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import date, time
from itertools import islice
from typing import Any

from agentnb.protocol.observations import Observation
from agentnb.review.tracing.conversions import Conversion
from agentnb.review.tracing.texts import digits, form_of, is_legible, stands_for_null, tidy
from agentnb.values.scalars import is_number

_MOST_CODES = 12  # keys of a mapping that recodes a column, and is no look-up table
_DENIALS = {"0", "f", "false", "n", "no"}


def lost_values(conversion: Conversion, others: list[Conversion]) -> Iterator[Observation]:
    """`others` began with the same column, and may have made up for this one."""
    readers = [other for other in others if other.how not in ("text", "test", "match", "unseen")]
    match conversion.how:
        case "text" | "parse" | "guess":
            yield from _unread(conversion, readers, ())
            yield from _unpadded(conversion)
            denials = {
                raw for raw, value in conversion.kept.items() if value is True and tidy(raw) in _DENIALS
            }
            yield from conversion.observe("truthy", denials)
        case "function" | "unseen" if conversion.is_parser or _computes_a_number(conversion):
            # It may empty a value for what it is. Then it has kept others that are written alike.
            is_reader = conversion.is_parser or len(set(conversion.kept.values())) > _MOST_CODES
            defaults = {
                raw for raw, value in conversion.kept.items() if is_reader and _is_default(raw, value)
            }
            forms = (
                {form_of(raw) for raw in conversion.kept.keys() - defaults}
                if defaults or conversion.lost
                else ()
            )
            yield from _unread(conversion, readers, forms)
            yield from conversion.observe("zeroed", {raw for raw in defaults if form_of(raw) not in forms})
        case "function" | "look-up":
            yield from _unmapped(conversion, readers)
        case "test":
            yield from _unpadded(conversion)
        case "bins":
            yield from conversion.observe("unbinned", _not_read_by(readers, _real(conversion.lost)))
        case "match":
            missed = _other_spellings(conversion.inputs.values(), conversion.known)
            handled = (_typed(other, other.known) | other.lost.keys() for other in others)
            yield from conversion.observe("spelling", _typed(conversion, missed).difference(*handled))


def _unread(
    conversion: Conversion, readers: list[Conversion], forms: Collection[object]
) -> Iterator[Observation]:
    """Words are no number in any notation, so only the ledger counts them."""
    lost = _not_read_by(readers, set(conversion.lost))
    legible = {raw for raw in _real(lost) if is_legible(raw) and form_of(raw) not in forms}
    yield from conversion.observe("unread", legible)
    yield from conversion.observe("emptied", lost)


def _unmapped(conversion: Conversion, readers: list[Conversion]) -> Iterator[Observation]:
    """A default makes up for a value that has no entry, but not for another spelling of one that has."""
    lost = _real(conversion.lost)
    spellings = _other_spellings(lost, [*conversion.kept, *conversion.known]) if lost else set()
    missed = _not_read_by([other for other in readers if other.how != "fill"], spellings)
    if 0 < len(conversion.known) <= _MOST_CODES and sum(conversion.lost.values()) < len(conversion.rows) / 2:
        missed |= {
            raw for raw in _not_read_by(readers, lost) if not (len(tidy(raw)) == 1 and tidy(raw).isalpha())
        }
    return conversion.observe("unmapped", missed)


def _unpadded(conversion: Conversion) -> Iterator[Observation]:
    """Digits are read by their place from the left, which a lost leading zero has moved."""
    given = ((text, conversion.rows[row][1]) for row, text in conversion.inputs.items())
    read = {text: value for text, value in given if isinstance(text, str) and value is not None}
    width = max(map(len, read), default=0)
    short = {text for text in read if len(text) == width - 1}
    is_of_one_width = all(text.isdigit() and text[0] != "0" and len(text) >= width - 1 for text in read)
    if not (short and is_of_one_width):
        return
    is_sliced = all(isinstance(part, str) and text.startswith(part) for text, part in read.items())
    widths = {len(part) for text, part in read.items() if part != text} if is_sliced else ()
    if (len(widths) == 1 and widths != {1}) or all(isinstance(value, date | time) for value in read.values()):
        yield from conversion.observe("unpadded", _typed(conversion, short))


def _computes_a_number(conversion: Conversion) -> bool:
    """As minutes are from `2h 5m`."""
    pairs = islice(conversion.kept.items(), 20)
    return conversion.how == "function" and all(is_number(value) and is_legible(raw) for raw, value in pairs)


def _real(raws: Iterable[Any]) -> set[Any]:
    return {raw for raw in raws if not stands_for_null(raw)}


def _is_default(raw: Any, value: Any) -> bool:
    """A plain number that became 0 was read, and then rounded or clipped."""
    if not (is_number(value) and value in (0, -1)) or re.fullmatch(r"\s*-?[\d.]+\s*", str(raw)):
        return False
    return digits(raw) not in ("", digits(value)) and is_legible(raw)


def _typed(conversion: Conversion, given: Collection[Any]) -> set[Any]:
    return {conversion.rows[row][0] for row, raw in conversion.inputs.items() if raw in given}


def _not_read_by(readers: list[Conversion], raws: set[Any]) -> set[Any]:
    """Of one that read only a sample, it is enough that it lost no value of that form."""
    for other in readers if raws else ():
        forms = set(map(form_of, other.kept)) - set(map(form_of, other.lost)) if other.is_partial else ()
        raws = {raw for raw in raws - other.kept.keys() if not (digits(raw) and form_of(raw) in forms)}
    return raws


def _other_spellings(raws: Iterable[Any], known: Iterable[Any]) -> set[Any]:
    """Find those that are a known value in another case, with other spaces, or cut to its initial."""
    known = {value for value in known if isinstance(value, str)}
    tidied = set(map(tidy, known))
    initials = [word[0] for word in tidied if len(word) > 1 and word.isalpha() and len(tidied) <= _MOST_CODES]
    texts = {raw for raw in set(raws) - known if isinstance(raw, str) and raw.strip()}
    return {raw for raw in texts if tidy(raw) in tidied or initials.count(tidy(raw)) == 1}

"""How a table differs from its baseline. A change counts if it is both large and more than chance."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from agentnb.review.drift.keys import WHOLE_ROWS
from agentnb.review.drift.profile import uncounted
from agentnb.text.phrases import count, digest, first_few, joined
from agentnb.values.describing.table_profile import Cells, Key, Sizes, TableProfile

_CHANCE = 0.005  # of a false alarm, in each test
_RARE = 0.01  # the share under which a value may come and go
_COMMON = 0.1  # the share above which a value is typical of its column
_JUMP = 0.4  # in Cohen's h: from 0% to 4%, from 5% to 17%, or from 50% to 69%
_ORDER = 0.5  # in powers of ten: a ratio that is nearer to 10 than to 1
_MOST_CODES = 12  # whole numbers that are taken for categories


@dataclass(frozen=True)
class Change:
    subject: str  # columns in backticks, or "the rows"
    text: str  # which may quote data
    matters: bool  # to the result, as far as is known


def changes(then: TableProfile, now: TableProfile) -> list[Change]:
    """`then` is a baseline, which has digests for values."""
    found = [*fewer_rows(then.rows, now.rows), *_of_columns(then, now)]
    if now.copy_of and not then.copy_of:
        found.append(Change(WHOLE_ROWS, f"are a copy of those in {now.copy_of}", True))
    # Whatever else has befallen a column may make its rows alike.
    return found if any(change.matters for change in found) else [*found, *_of_keys(then, now)]


def _of_keys(then: TableProfile, now: TableProfile) -> list[Change]:
    """Give the first that now repeats. Chance repeats grow with the rows, also where none was seen."""
    for name, new in now.keys.items():
        old = then.keys.get(digest(name))
        if not old or (name == WHOLE_ROWS and then.columns.keys() - now.columns.keys()):
            continue
        expected = min(int((old.repeats + 0.4) * max(new.among / old.among, 1)), old.among)
        is_large = new.repeats / new.among >= max(_RARE / 5, 4 * expected / old.among)
        if is_large and _is_more(expected, old.among, new.repeats, new.among):
            was = f"were {'nearly ' * bool(old.repeats)}unique{' together' * (name != WHOLE_ROWS)}"
            return [Change(name, f"{was}, and now have {new.repeats:,} repeats in {new.among:,}", True)]
    return []


def _of_columns(then: TableProfile, now: TableProfile) -> Iterator[Change]:
    for label in then.columns:
        if label not in now.columns:
            yield Change(f"`{label}`", "is gone", now.is_read_whole)
    for label, column in now.columns.items():
        if not (old := then.columns.get(label)):
            # Code that names a new column was written for it.
            yield Change(f"`{label}`", "is a new column", now.is_read_whole)
        elif old.type and column.type and old.type != column.type:
            yield Change(f"`{label}`", f"was {old.type}, and is now {column.type}", bool(column.cells))
        elif old.cells and column.cells:
            growth = (now.rows or 1) / (then.rows or 1)
            counted = old.cells.nulls + (old.cells.key.among if old.cells.key else 0)
            is_partial = counted < 0.99 * (then.rows or math.inf)  # since its rows are rounded
            found = _of_cells(old.cells, column.cells, growth, is_partial)
            yield from (Change(f"`{label}`", text, True) for text in found if text)


def fewer_rows(then: int | None, now: int | None) -> Iterator[Change]:
    if then and now is not None and now < then / 2:
        yield Change(WHOLE_ROWS, f"fell from about {then:,} to {f'{now:,}' if now else 'none'}", True)


def digests(cells: Cells) -> dict[str, int]:
    """Give a small set as a baseline has it."""
    found = Counter[str]()
    for value, rows in cells.values.items():
        found[_digest(value, cells)] += rows
    return dict(sorted(found.items())) if len(found) <= _MOST_CODES or not cells.sizes else {}


def _digest(value: str, cells: Cells) -> str:
    return digest(value if cells.sizes or len(value) == 1 else uncounted(value))[:8]


def _of_cells(then: Cells, now: Cells, growth: float, is_partial: bool) -> Iterator[str]:
    if jump := _jump(then.nulls, then.among, now.nulls, now.among):
        yield f"is null or blank {jump}"
    if filled := _filled(then, now):
        yield filled  # which would explain all that follows
        return
    if then.key and now.key:
        yield _repeats(then.key, now.key, is_partial)
    if then.sizes and now.sizes:
        found = [_sign(then.sizes, now.sizes), _magnitude(then.sizes, now.sizes, growth)]
        yield from found if any(found) else [_new_values(then, now)]
    elif not (then.sizes or now.sizes):
        yield _new_forms(then, now) or _new_values(then, now) or _cut(then, now)
        if then.date_order in ("day first", "month first") and now.date_order not in ("", then.date_order):
            yield f"had dates with the {then.date_order}, and now has them with the {now.date_order}"


def _is_more(then: int, of_then: int, now: int, of_now: int) -> bool:
    """Say whether the share has risen by more than chance, by Fisher's exact test."""
    if not (of_then and of_now) or now / of_now <= then / of_then:
        return False

    def ways(among: int, chosen: int) -> float:
        return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)

    both, every = then + now, ways(of_then + of_now, then + now)
    splits = range(now, min(both, of_now, now + 2_000) + 1)  # the terms beyond are next to nothing
    return sum(math.exp(ways(of_now, n) + ways(of_then, both - n) - every) for n in splits) < _CHANCE


def _jump(then: int, of_then: int, now: int, of_now: int) -> str:
    if not _is_more(then, of_then, now, of_now):
        return ""
    old, new = then / of_then, now / of_now
    is_jump = 2 * (math.asin(new**0.5) - math.asin(old**0.5)) >= _JUMP or (not old and new >= _RARE)
    return f"in {_percent(new)} of rows, up from {_percent(old)}" if is_jump else ""


def _filled(then: Cells, now: Cells) -> str:
    """One value may stand in for those that are missing. One that was common, as no rain is, may swing."""
    if jump := _jump(then.fillers, then.present, now.fillers, now.present):
        return f"has a filler such as {now.examples.get('fillers')!r} {jump}"
    if not (then.commonest and now.commonest):
        return ""
    value, before = now.examples.get("commonest", ""), then.commonest
    if value == "0" and then.sizes:
        before = then.present - then.sizes.among
    elif value != uncounted(value) and 0 < len(then.values) <= 2 and not _is_flag(then):
        return ""  # it is one period, where there were two
    is_all = now.commonest == now.present >= 50
    was_rare = before - 1 <= _COMMON * then.present
    is_pile = was_rare and now.commonest / now.present >= _COMMON + 3 * before / then.present
    if not ((is_all or is_pile) and _is_more(before, then.present, now.commonest, now.present)):
        return ""
    old, new = _percent(before / then.present), _percent(now.commonest / now.present)
    return f"is {value!r} in {new} of rows, up from at most {old}"


def _repeats(then: Key, now: Key, is_partial: bool) -> str:
    """Could values that nothing keeps apart have given no repeat then, and so many now?"""
    if then.repeats or not now.repeats:
        return ""
    before = max(then.by_chance, is_partial)  # rows that were not drawn may have held repeats
    expected = before * (now.among / then.among) ** 2
    is_beyond = expected and now.repeats > expected
    tail = now.repeats * math.log(expected) - math.lgamma(now.repeats + 1) - expected if is_beyond else 0
    if expected and tail - before >= math.log(_CHANCE):
        return ""
    return f"was unique, and now has {count(now.repeats, 'repeat')} in {count(now.among, 'value')}"


def _new_values(then: Cells, now: Cells) -> str:
    if not (then.values and now.values):
        is_outgrown = len(then.values) > 1 and _is_closed(then.values) and now.key and _are_words(now)
        return f"had {len(then.values)} values, and now has hundreds" if is_outgrown else ""
    new = {value: rows for value, rows in now.values.items() if _digest(value, now) not in then.values}
    known = [value for value in now.values if value not in new]
    are_codes = now.sizes or ("9" in then.forms and all(map(str.isdigit, new)))
    if are_codes:
        new = {value: rows for value, rows in new.items() if _is_odd_code(value, known, then, now)}
    is_replaced = not known and 1 < len(then.values) < sum(then.values.values())
    if _is_stamp(then, now) or not (is_replaced or _are_many(new, then.values, now.values)):
        new = {v: rows for v, rows in new.items() if not are_codes and _is_respelt(v, known, then)}
    if not new:
        return ""
    text = f"has {'a new value' if len(new) == 1 else 'new values'}: {_listed(new, now.values)}"
    present = {_digest(value, now) for value in now.values}
    if gone := [rows for value, rows in then.values.items() if value not in present]:
        share = _percent(sum(gone) / sum(then.values.values()))
        text += (
            f". It has lost {len(gone)} of its {len(then.values)} earlier values, which had {share} of rows"
        )
    return text


def _is_stamp(then: Cells, now: Cells) -> bool:
    """One text in every row, such as `run_kqzw`, names the delivery. A plain word may name its unit."""
    is_one = len(then.values) == len(now.values) == 1 and then.forms.keys() == now.forms.keys()
    return is_one and not min(now.values).replace(" ", "").isalpha()


def _are_words(cells: Cells) -> bool:
    return not (cells.sizes or any("9" in form for form in cells.forms))


def _is_flag(then: Cells) -> bool:
    return then.values.keys() == {_digest("0", then), _digest("1", then)}


def _is_odd_code(value: str, known: list[str], then: Cells, now: Cells) -> bool:
    """A number that counts on from the others is next month's, or a new id. A flag has no next value."""
    if _is_flag(then):
        return True
    code, *codes = (int(each) if re.fullmatch(r"\d{1,18}", each) else -1 for each in (value, *known))
    if code == 0 and 1 in codes and len(now.values) == len(then.values):  # all have moved down by one
        return True
    is_next = str(code - 1) in now.values
    # 202401 is close behind 202312.
    return len(then.values) > 1 and bool(codes) and not (is_next or 0 <= code <= 1.1 * max(codes))


def _is_respelt(value: str, known: list[str], then: Cells) -> bool:
    """However rare, `Y`, `YES` or `yes ` is no new category beside `yes`."""
    bare = value.strip()
    if any(_digest(each, then) in then.values for each in (bare, bare.lower(), bare.upper(), bare.title())):
        return True
    folded = (sorted([bare.casefold(), other.strip().casefold()], key=len) for other in known)
    return any(short == long or (len(short) == 1 and long.startswith(short)) for short, long in folded)


def _new_forms(then: Cells, now: Cells) -> str:
    """Prose has no form to keep. Nor have words, whose small set is compared."""
    is_prose = len(then.forms) > 3 and not _is_closed(then.forms)
    if not then.forms or is_prose or (then.values and now.values and _are_words(then) and _are_words(now)):
        return ""
    new = {form: rows for form, rows in now.forms.items() if form not in then.forms}
    were_dates = all("9999" in form for form in then.forms)  # among which one other is too many
    is_replaced = len(then.forms) == 1 and new == now.forms and sum(then.forms.values()) > 1
    if not (new and (were_dates or is_replaced or _are_many(new, then.forms, now.forms))):
        return ""
    shown = _listed({now.examples.get(form, form): rows for form, rows in new.items()}, now.forms)
    return f"has text of another form, such as {shown}. Its form was {joined(list(then.forms), 'or')}"


def _cut(then: Cells, now: Cells) -> str:
    """Texts that are cut pile up at the width. Dates and counters may get shorter by themselves."""
    are_many = min(then.present, now.present) >= 50 and not 0 < len(now.values) <= _MOST_CODES
    has_numbers = any(re.search(r"\b9", form) for form in then.forms)
    if has_numbers or not (are_many and now.long == now.longest < then.long):
        return ""
    return f"has no text longer than {count(now.longest, 'character')}, where it had up to {then.longest}"


def _is_closed(counts: dict[str, int]) -> bool:
    """Whether a rare value would have shown, and none did."""
    total = sum(counts.values())
    return total >= 1 / _RARE and min(counts.values()) > max(1, _RARE * total)


def _are_many(new: dict[str, int], then: dict[str, int], now: dict[str, int]) -> bool:
    """By Good and Turing, new values are expected in the share of those that were seen once."""
    once, total = sum(rows == 1 for rows in then.values()), sum(now.values())
    is_common = max(new.values(), default=0) >= _RARE * total or sum(new.values()) >= 5 * _RARE * total
    is_more = _is_more(once, sum(then.values()), sum(new.values()), total)
    # A yes or a no has no rare third.
    return (is_common or (is_more and len(then) <= 2)) if _is_closed(then) else is_common and is_more


def _sign(then: Sizes, now: Sizes) -> str:
    """A measurement that merely crosses zero, as a temperature does, stays close to it."""
    old, new = then.negative / then.among, now.negative / now.among
    is_flipped = abs(new - old) > 0.9 and min(then.among, now.among) > 2
    has_gained = not old and new >= _RARE and _is_more(0, then.among, now.negative, now.among)
    if not (is_flipped or (has_gained and now.negative_middle >= then.middle / 2)):
        return ""
    return f"is negative in {_percent(new)} of its numbers, where it was in {_percent(old)}"


def _magnitude(then: Sizes, now: Sizes, growth: float) -> str:
    """Another unit scales the numbers and their spread alike. Ids and dates move on, and keep theirs."""
    low, middle, high = (
        math.log10(getattr(now, name)) - math.log10(getattr(then, name)) for name in ("low", "middle", "high")
    )
    fewest = min(then.among, now.among)
    if then.spread and now.spread:
        spread = math.log10(now.spread) - math.log10(then.spread)
    elif fewest > 2 and not (then.is_whole and now.is_whole):  # a rate, and not a month's number
        spread = middle
    else:
        return ""
    scatter = max(math.log10(each.high) - math.log10(each.low) for each in (then, now)) / 2.56 + 1 / fewest
    least = max(_ORDER, 2.8 * scatter * math.sqrt(1 / then.among + 1 / now.among))  # 2.8 is for `_CHANCE`
    # A running number grows with the table.
    counted = math.log10(max(growth, 1)) if then.is_whole and now.is_whole else 0
    is_scaled = abs(spread) >= _ORDER and 3 * spread * middle >= 2 * middle**2
    if is_scaled and (middle >= least + counted or middle <= -least):
        return f"has another magnitude: typically {_number(now.middle)}, where it was {_number(then.middle)}"
    if then.is_whole and now.is_whole and max(then.high, now.high) < 100:  # as when months start again
        return ""
    if fewest >= 50 and abs(middle) < _ORDER and (low <= -least * 2 or min(high, spread) >= least * 2):
        old, new = (f"{_number(each.low)} to {_number(each.high)}" for each in (then, now))
        return f"has in part another magnitude: most sizes were from {old}, and are now from {new}"
    return ""


def _listed(new: dict[str, int], counts: dict[str, int]) -> str:
    total, ranked = sum(counts.values()), Counter(new).most_common()
    return first_few([f"{value!r} ({_percent(rows / total)} of rows)" for value, rows in ranked], 5)


def _number(size: float) -> str:
    return f"{float(f'{size:.2g}'):,.15g}"


def _percent(share: float) -> str:
    return f"{100 * share:.{0 if share >= 0.1 or not share else 1 if share >= 0.001 else 3}f}%"

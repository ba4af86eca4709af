"""`lost-values`: cells of an input that could not be read or recoded, and so are null in the result."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentnb.record import RunWarning
from agentnb.review.cells import Cells, Rows, spread
from agentnb.values.text import count
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.readings import (
    as_typed,
    could_be_a_date,
    form_of,
    is_amount,
    is_read_from,
    letters,
    stands_for_null,
)
from agentnb.verifiers.code.doubts.step import ON_THE_WAY, Step, examples, subject

_ASKS_FOR_NULLS = re.compile(r"(?i)\b(nulls?|nan|nat|na|none|missing|empty|blank|coerce)\b")
_OWN_REFINEMENT = re.compile(r"Some values of .* became (null|0).*")  # as `_warning` words it
_PROBED, _MOST_READ, _MOST_COLUMNS, _MOST_ORIGINS = 500, 20_000, 30, 6
Read = list[tuple[Any, Any]]  # raw values, each with what became of it


def lost_values(pair: Pair, step: Step) -> Iterator[RunWarning]:
    """Yield one doubt for a column of the input, however many were made from it."""
    result, reported = pair.result, set[Cells]()
    emptied = [c for c in result.columns if c.nulls.any() or (step.fills and c.kind == "number")]
    for after in step.named_first(emptied)[:_MOST_COLUMNS]:
        if step.pins_nulls(result.name, after.label, result.table.is_series):
            continue
        for before in (cells for cells in _origins(pair, after, step) if cells not in reported):
            doubts = (_doubt(pair, before, after, sources, step) for sources in pair.matchings())
            if doubt := next(filter(None, doubts), None):
                reported.add(before)
                yield doubt
                break


def _origins(pair: Pair, after: Cells, step: Step) -> list[Cells]:
    """The input's column of that name; else those that the code names or the result has dropped."""
    columns = [cells for cells in pair.source.columns if cells.kind != "other"]
    if twins := [cells for cells in columns if _is_twin(cells, after)]:
        is_copied = after.kind != "text" and not step.says("map|replace_strict")
        return [cells for cells in twins if not (is_copied and cells.kind == after.kind)]
    convertible = (c for c in columns if c.kind == "text" or (c.kind, after.kind) == ("number", "date"))
    may_be_renamed = step.coerces or pair.source.table.is_series
    likely = (
        c for c in convertible if step.names(c) or (may_be_renamed and not pair.result.labelled(c.label))
    )
    return step.named_first(likely)[:_MOST_ORIGINS]


def _is_twin(before: Cells, after: Cells) -> bool:
    return letters(before.label) == letters(after.label)


def _doubt(pair: Pair, before: Cells, after: Cells, sources: Rows, step: Step) -> RunWarning | None:
    is_zero = _zeros(after) if step.fills and not after.nulls.any() else np.zeros(len(sources), bool)
    is_lost, is_matched = after.nulls | is_zero, sources >= 0
    emptied = np.flatnonzero(is_matched & is_lost & ~before.nulls[sources])
    kept, lost = spread(np.flatnonzero(is_matched & ~is_lost), _PROBED), sources[emptied]
    if not len(lost) or not (len(kept) or is_matched.all()):
        return None
    read = list(zip(before.at(sources[kept]), after.at(kept), strict=True))
    raws = before.at(spread(lost, _MOST_READ))
    # A kept value's initial, or that value in another case or with spaces, is no less a value.
    tidy = {_tidy(raw) for raw, _ in read}
    nearly_kept = {raw for raw in set(raws) if _tidy(raw) in tidy or _is_initial(raw, tidy)}
    is_skipped = pair.result.name == ON_THE_WAY  # an aggregate is meant to skip what nobody could read
    meant = {raw for raw in set(raws) - nearly_kept if _is_meant(raw, before, after, step, is_skipped)}
    real = [raw for raw in raws if raw not in meant]
    if is_zero.any():
        real = [raw for raw in real if re.search("[1-9]", as_typed(raw)) and _is_parsed(read)]
    if not real or not _is_a_conversion(before, after, read, real[:_PROBED], bool(nearly_kept), step):
        return None
    probed = spread(emptied, _PROBED)
    if _is_read_elsewhere(pair, after, probed, before.at(sources[probed]), set(real)):
        return None
    lead = "About " if len(raws) < len(lost) else "At least " * (not is_matched.all())
    number = lead + count(round(len(real) * len(lost) / len(raws)), "value")
    return _warning(pair, before, after, real, number, "0" if is_zero.any() else "null", step)


def _is_read_elsewhere(pair: Pair, after: Cells, rows: Rows, raws: list[Any], lost: set[Any]) -> bool:
    """A value that another new column holds was not lost, as when amounts are split by their sign."""
    given = {(letters(cells.label), cells.kind) for cells in pair.source.columns}
    made = (c for c in pair.result.columns if c is not after and (letters(c.label), c.kind) not in given)
    parsed = islice((cells for cells in made if cells.kind in ("number", "date")), _MOST_COLUMNS)
    table = zip(raws, *(cells.at(rows) for cells in parsed), strict=True)
    return _mostly([any(v and is_read_from(raw, v) for v in values) for raw, *values in table if raw in lost])


def _zeros(cells: Cells) -> NDArray[np.bool_]:
    return np.asarray(cells.array.to_numpy(False) == 0)


def _is_a_conversion(
    before: Cells, after: Cells, read: Read, lost: list[Any], is_near_miss: bool, step: Step
) -> bool:
    """Say whether values were lost for how they are written, and not by a condition, a shift or a join."""
    is_twin, kept = _is_twin(before, after), [raw for raw, _ in read]
    is_legible = could_be_a_date if after.kind == "date" else is_amount
    if not read:
        is_attempted = step.coerces and _mostly([is_legible(as_typed(raw)) for raw in lost])
        return is_attempted or (is_twin and not step.masks and not step.joins)
    if _share_in(lost, kept) > 0.1:
        return False
    if all(raw == value for raw, value in read):
        return is_twin and after.is_category and not before.is_category  # cast to too few categories
    if _mostly([raw is not None and (is_amount(t := as_typed(raw)) or could_be_a_date(t)) for raw in kept]):
        are_alike = _share_in([*map(form_of, lost)], [*map(form_of, kept)])
        if _is_parsed(read):
            return are_alike < 0.5 or (is_twin and not (step.masks or step.joins or step.fills))
        if step.coerces and not are_alike:  # parsed, and then computed with
            return True
    is_mapping = None not in kept and len(set(read)) == len(set(kept))
    is_spelt_out = all(raw in step.constants or _tidy(raw) in step.constants for raw in kept)
    repeats = before.kind == "text" and 2 * len(set(kept)) <= len(kept)
    # A new column may be meant for some values only.
    return is_mapping and (is_spelt_out or repeats if is_twin else is_spelt_out and is_near_miss)


def _share_in(values: list[Any], others: list[Any]) -> float:
    return sum(map(set(others).__contains__, values)) / len(values)


def _tidy(raw: Any) -> str:
    return as_typed(raw).strip().casefold()


def _is_initial(raw: Any, kept: set[str]) -> bool:
    if len(letter := _tidy(raw)) != 1 or not letter.isalpha() or stands_for_null(raw):
        return False
    return sum(len(word) > 2 and word[0] == letter for word in kept) == 1


def _mostly(truths: list[bool]) -> bool:
    return bool(truths) and sum(truths) >= 0.8 * len(truths)


def _is_parsed(read: Read) -> bool:
    return _mostly([raw is not None and is_read_from(raw, value) for raw, value in read])


def _is_meant(raw: Any, before: Cells, after: Cells, step: Step, is_skipped: bool) -> bool:
    """Say whether a person would want this value to be null, or has asked for that."""
    text = as_typed(raw).strip()
    if stands_for_null(raw) or raw in step.constants or text in step.constants:
        return True
    if step.coerces and re.fullmatch(r"(?i)not? [a-z]+", text):
        return True
    if text.startswith(("-", "(")) and step.says(r"(clip|log\w*)(?=\()|(where|mask|when)\(.*[<>]=? *0"):
        return True
    task = _OWN_REFINEMENT.sub("", step.task.text)
    if not (is_skipped or _ASKS_FOR_NULLS.search(task)):
        return False
    # Then only what could have been read is lost.
    if before.kind != "text" or text.casefold() in task.casefold():
        return True
    return not (could_be_a_date(text) if after.kind == "date" else after.kind == "number" and is_amount(text))


def _warning(
    pair: Pair, before: Cells, after: Cells, raws: list[Any], number: str, became: str, step: Step
) -> RunWarning:
    source, result = pair.source, pair.result
    origin = f"`{source.name}`" if source.table.is_series else f"`{before.label}` in `{source.name}`"
    place = "" if after.label == before.label or result.table.is_series else f"`{after.label}` of "
    message = f"{number} of {origin} became {became} in {place}{subject(result.name)}: {examples(raws)}."
    problem = f"Some values of {source.title_of(before)} became {became}"
    return step.doubt("lost-values", message, problem, examples(raws, 8), "Read those too.")

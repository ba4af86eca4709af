"""`lost-values` of a sign: an amount that was typed as negative, and read like any other."""

import re
from collections.abc import Iterator

import numpy as np

from agentnb.record import RunWarning
from agentnb.review.cells import Cells, Rows, spread
from agentnb.values.text import count
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.readings import is_amount, is_read_from
from agentnb.verifiers.code.doubts.step import Step, examples, subject

_NEGATIVE = re.compile("\\W*\\([^a-z]+\\)\\W*|[^\\w.]*[-\N{MINUS SIGN}][^\\w-]*[\\d.,]+\\W*|[^a-z-]+(-|cr)")
_ASKS_FOR_SIZES = re.compile(r"(?i)\b(absolute|magnitudes?|unsigned|positive|sign)\b")
_HANDLES_SIGNS = r"abs|(starts|ends)_?with|contains|match|extract_?all"
_MOST_COLUMNS, _MOST_READ, _PROBED = 6, 20_000, 50


def lost_signs(pair: Pair, step: Step) -> Iterator[RunWarning]:
    if step.says(_HANDLES_SIGNS) or _ASKS_FOR_SIZES.search(step.task.text):
        return
    texts = [cells for cells in pair.source.columns if cells.kind == "text" and step.names(cells)]
    numbers = step.named_first(cells for cells in pair.result.columns if cells.kind == "number")
    for before in filter(_has_amounts, texts[:_MOST_COLUMNS]):
        read = (
            _negatives(before, after, rows) for after in numbers[:_MOST_COLUMNS] for rows in pair.matchings()
        )
        # One column may hold the size, if another has the sign.
        if (found := [pairs for pairs in read if pairs]) and all(n > 0 for pairs in found for _, n in pairs):
            raws = [raw for raw, _ in found[0]]
            values, their = (count(len(raws), "value"), "their") if len(raws) > 1 else ("A value", "its")
            message = (
                f"{values} of `{before.label}` in `{pair.source.name}` "
                f"lost {their} sign in {subject(pair.result.name)}: {examples(raws)}."
            )
            problem = f"Some negative amounts in {pair.source.title_of(before)} were read as positive"
            yield step.doubt("lost-values", message, problem, examples(raws, 8), "Keep them negative.")


def _has_amounts(cells: Cells) -> bool:
    probed = cells.sample(_PROBED)
    return sum(map(is_amount, probed)) > len(probed) / 2


def _negatives(before: Cells, after: Cells, sources: Rows) -> list[tuple[str, float]]:
    """Return the amounts that were typed as negative and what became of them, if others were read too."""
    rows = np.flatnonzero((sources >= 0) & ~after.nulls & ~before.nulls[sources])

    def read(most: int) -> list[tuple[str, float]]:
        some = spread(rows, most)
        return [*zip(before.at(sources[some]), after.at(some), strict=True)]

    if not len(rows) or np.mean([is_read_from(raw, number) for raw, number in read(_PROBED)]) < 0.8:
        return []
    pairs = [(raw, number) for raw, number in read(_MOST_READ) if number]
    negatives = [(raw, number) for raw, number in pairs if _NEGATIVE.fullmatch(raw.strip().lower()[:40])]
    return negatives if len(negatives) < len(pairs) else []

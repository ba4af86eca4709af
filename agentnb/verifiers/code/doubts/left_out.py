"""`lost-values` where no null shows it: what could not be read was then dropped, or skipped by a sum."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pyarrow.compute as pc

from agentnb.record import RunWarning
from agentnb.review.cells import Cells
from agentnb.values.text import count
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.readings import (
    amount_in,
    could_be_a_date,
    form_of,
    is_amount,
    stands_for_null,
)
from agentnb.verifiers.code.doubts.step import Step, examples, subject

_MOST_COLUMNS, _MOST_FORMS, _PROBED, _MOST_READ = 6, 10, 200, 50_000


def left_out(pair: Pair, step: Step) -> Iterator[RunWarning]:
    """Any filter could leave out the same values, so code that has one gets no doubt."""
    is_lenient = step.says(r"coerce|strict\s*=\s*False|try_\w+")
    if not is_lenient or step.filters or pair.result.table.rows >= pair.source.table.rows:
        return
    texts = [cells for cells in pair.source.columns if cells.kind == "text" and step.names(cells)]
    for cells in filter(_is_legible_text, texts[:_MOST_COLUMNS]):
        if lost := _skipped_by_a_sum(pair, cells) or _dropped(pair, cells, texts, step):
            yield _warning(pair, cells, lost, step)


def _is_legible(raw: str | None) -> bool:
    return raw is not None and not stands_for_null(raw) and (is_amount(raw) or could_be_a_date(raw))


def _is_legible_text(cells: Cells) -> bool:
    probed = cells.sample(_PROBED)
    return len(cells.distinct) <= _MOST_READ and sum(map(_is_legible, probed)) > len(probed) / 2


def _tally(raws: object) -> dict[str, int]:
    counted = pc.value_counts(raws).to_pylist()
    return {item["values"]: item["counts"] for item in counted if _is_legible(item["values"])}


def _dropped(pair: Pair, cells: Cells, texts: list[Cells], step: Step) -> dict[str, int]:
    """Return the values of the forms that no row of the result has."""
    if not step.says(r"drop(na|_nulls)|not(na|null)|is_not_null") or step.pins_rows(pair.result.name):
        return {}
    if (sources := next(pair.matchings(), None)) is None or (sources < 0).any():
        return {}
    has_no_other_cause = np.ones(pair.source.table.rows, bool)
    has_no_other_cause[sources] = False
    for other in pair.source.columns:
        has_no_other_cause &= ~other.nulls
    rows = np.flatnonzero(has_no_other_cause)[:_MOST_READ]
    for other in texts:
        rows = rows[[not stands_for_null(raw) for raw in other.at(rows)]]
    kept = set(map(form_of, _tally(cells.array.take(sources))))
    missing = _tally(cells.array.take(rows))
    return {} if any(form_of(raw) in kept for raw in missing) else missing


def _skipped_by_a_sum(pair: Pair, cells: Cells) -> dict[str, int]:
    """Return the values of some forms, if a total of the result is exactly that of the other forms."""
    forms = defaultdict[object, dict[str, int]](dict)
    for raw, times in _tally(cells.array).items():
        forms[form_of(raw)][raw] = times
    if not 1 < len(forms) <= _MOST_FORMS:
        return {}
    totals, rounding = pair.result.totals.values(), 0.005 * pair.result.table.rows
    found: dict[str, int] = {}
    for point in ".,":
        sums = {form: sum(amount_in(raw, point) * n for raw, n in forms[form].items()) for form in forms}
        for lost in (some for size in range(len(forms)) for some in combinations(forms, size)):
            rest = sum(total for form, total in sums.items() if form not in lost)
            if rest and any(math.isclose(total, rest, abs_tol=rounding) for total in totals):
                if not lost:
                    return {}
                found = found or {raw: n for form in lost for raw, n in forms[form].items()}
                break
    return found


def _warning(pair: Pair, cells: Cells, lost: dict[str, int], step: Step) -> RunWarning:
    message = (
        f"{count(sum(lost.values()), 'value')} of `{cells.label}` in `{pair.source.name}` became null, "
        f"and so had no part in {subject(pair.result.name)}: {examples(lost)}."
    )
    problem = f"Some values of {pair.source.title_of(cells)} became null"
    return step.doubt("lost-values", message, problem, examples(lost, 8), "Read those too.")

"""`multiplied-rows`: a join repeated an input's rows, because the other table has a key more than once."""

import math
import re
from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np
from numpy.typing import NDArray

from agentnb.record import RunWarning
from agentnb.review.cells import Cells, Named, Rows, codes, spread
from agentnb.values.text import count, joined, quoted
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.step import ON_THE_WAY, Step, examples, subject

Key = list[tuple[Cells, Cells]]  # the source's columns, each with the other table's
_Sums = tuple[float, float, float]  # with the repeats, without them, and how far a group's may be rounded
_MOST_COMMON, _MOST_SUMMED = 6, 12
_MOST_JOINED = 3_000_000  # rows, over all the keys that are tried for a total
_PAIRS = re.compile(r"(?i)\brow (per|for each|for every) \S+ and \S+([.,:;]|$)")
_STRAY = 0.2  # the share of its keys that a look-up table may have twice


def multiplied_rows(pair: Pair, step: Step, others: list[Named]) -> Iterator[RunWarning]:
    if others and step.joins and not step.says(r"validate\W+(one_to_many|many_to_many|[1m]:m)"):
        yield from islice(chain(_among_rows(pair, step, others), _in_totals(pair, step, others)), 1)


def _among_rows(pair: Pair, step: Step, others: list[Named]) -> Iterator[RunWarning]:
    is_asked_for = pair.result.name != ON_THE_WAY and _PAIRS.search(step.task.text)
    if is_asked_for or step.pins_rows(pair.result.name) or not (groups := pair.groups):
        return
    copies = np.bincount(groups.of_result[groups.of_result >= 0], minlength=len(groups.sizes))
    if not len(repeated := np.flatnonzero(copies > groups.sizes)):
        return
    rows, times = groups.first_rows[repeated], copies[repeated] / groups.sizes[repeated]
    share = len(repeated) / np.count_nonzero(copies)
    present = np.flatnonzero(copies[groups.of_source])
    effect = (
        f"adds {count(int((copies - groups.sizes)[repeated].sum()), 'row')} to {subject(pair.result.name)}"
    )
    for other in others:
        for key in _keys(pair.source, other, step):
            matches = _matches(key, rows)
            explains = (matches >= times).all() and (matches == times).mean() >= 0.5
            if explains and _is_an_accident(pair, other, key, present, share, step):
                yield _warning(pair, other, key, rows, effect, step)


def _in_totals(pair: Pair, step: Step, others: list[Named]) -> Iterator[RunWarning]:
    """An aggregate has no rows to match. But its total may be exactly that of the repeated rows."""
    source, result = pair.source, pair.result
    if result.table.rows >= source.table.rows:
        return
    totals = {f"`{label}`" if label else subject(result.name): n for label, n in result.totals.items()}
    measures, rows = _measures(source, step), np.arange(source.table.rows)
    for other in others if totals else ():
        # An order may be summed once for each of its items, but only in a breakdown by something of theirs.
        theirs = (c for c in other.columns if c.kind != "number" and not source.labelled(c.label))
        is_by_own = source.name not in step.looked_up and not any(map(step.names, theirs))
        for key in islice(_keys(source, other, step), min(_MOST_SUMMED, 1 + _MOST_JOINED // len(rows))):
            if not (is_repeated := (matches := _matches(key, rows)) > 1).any():
                continue
            for sums, is_own in _sums(key, matches, measures, _measures(other, step)):
                if (effect := _inflation(*sums, totals, result.table.rows)) and (
                    (is_own and is_by_own)
                    or _is_an_accident(pair, other, key, rows, is_repeated.mean(), step)
                ):
                    yield _warning(pair, other, key, rows[is_repeated], effect, step)


def _measures(table: Named, step: Step) -> list[NDArray[np.float64]]:
    named = [cells for cells in table.columns if cells.kind == "number" and step.names(cells)]
    return [np.nan_to_num(cells.array.to_numpy(False)) for cells in named[:_MOST_SUMMED]]


def _sums(
    key: Key, matches: Rows, ours: list[NDArray[np.float64]], theirs: list[NDArray[np.float64]]
) -> Iterator[tuple[_Sums, bool]]:
    """Yield what the rows, and each measure, add up to after the join. Say if the measure is the source's."""
    for weights in (matches, np.maximum(matches, 1)):  # an inner join, and a left one
        once = np.minimum(weights, 1)
        yield (weights.sum(), once.sum(), 0), False
        yield from ((((values * weights).sum(), (values * once).sum(), 0.5), True) for values in ours)
    of_other, of_source = codes([b.keys for _, b in key], [a.keys for a, _ in key])
    uses = np.bincount(of_source[of_source >= 0], minlength=len(of_other))[of_other]
    first = np.unique(of_other, return_index=True)[1]
    yield from ((((values * uses).sum(), (values * uses)[first].sum(), 0.5), False) for values in theirs)


def _inflation(inflated: float, true: float, rounding: float, totals: dict[str, float], addends: int) -> str:
    """Say which total is the inflated one, if any."""
    tolerance = min(1e-3 * abs(inflated - true), addends * rounding or 0.1)
    for what, total in totals.items() if not math.isclose(inflated, true, rel_tol=1e-6) else ():
        if math.isclose(total, inflated, rel_tol=1e-9, abs_tol=tolerance):
            return f"makes {what} add up to {total:,.10g}, not {true:,.10g}"
    return ""


def _keys(source: Named, other: Named, step: Step) -> Iterator[Key]:
    """Yield what the join's key may have been, the narrowest first."""
    common = [(c, twin) for c in source.columns if (twin := other.labelled(c.label)) and c.kind == twin.kind]
    common = sorted(common, key=lambda both: both[0].label not in step.words)[:_MOST_COMMON]
    ours, theirs = ([c for c in table.columns if c.label in step.words] for table in (source, other))
    yield from ([both] for both in common)
    yield from ([(a, b)] for a in ours for b in theirs if a.kind == b.kind != "other" and a.label != b.label)
    yield from (list(key) for size in (2, 3, 4) for key in combinations(common, size))


def _matches(key: Key, rows: Rows) -> Rows:
    """Count the other table's rows that each of these would be joined to."""
    theirs, ours = codes([b.keys for _, b in key], [a.keys.take(rows) for a, _ in key])
    return np.where(ours >= 0, np.bincount(theirs)[ours], 0)


def _is_an_accident(
    pair: Pair, other: Named, key: Key, rows: Rows, share_repeated: float, step: Step
) -> bool:
    """A customer is meant to repeat beside each of their orders. Then one side is unique, and most repeat."""
    sides = [a.keys.take(rows) for a, _ in key], [b.keys for _, b in key]
    copies = [np.bincount(codes(side, side)[0]) for side in sides]
    ours, theirs = (float((side > 1).mean()) for side in copies)
    if min(ours, theirs) <= _STRAY and max(ours, theirs) > 0.5:
        return ours > theirs  # the fault is the look-up table's, on whichever side it stands
    is_meant = not ours and (share_repeated > 0.5 or copies[1].mean() > 1.5 or step.asks_for_each(other.name))
    return not is_meant and pair.source.name not in step.looked_up


def _warning(pair: Pair, other: Named, key: Key, rows: Rows, effect: str, step: Step) -> RunWarning:
    cells = [column.at(spread(rows, 1000)) for column, _ in key]
    shown = examples(cells[0] if len(key) == 1 else zip(*cells, strict=True))
    labels = [column.label for _, column in key]
    message = (
        f"The join repeated rows of `{pair.source.name}`, which {effect}. "
        f"`{other.name}` has these values of {joined(quoted(labels))} "
        f"more than once: {shown}."
    )
    problem = (
        f"The join repeated rows, because {other.name} has some values of {joined(labels)} more than once"
    )
    return step.doubt(
        "multiplied-rows", message, problem, shown, f"Keep each row of {pair.source.name} once."
    )

"""`lost-values` of a look-up, which found nothing for keys that differ only in case or outer spaces."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentnb.record import RunWarning
from agentnb.review.cells import Cells, Named, spread
from agentnb.values.scalars import show
from agentnb.values.text import count, joined, quoted
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.step import Step, subject

_MOST_COLUMNS = 6  # of each table
_CHANCE = 0.05  # that a filter on something else dropped just those rows


def unmatched_keys(pair: Pair, step: Step, others: list[Named]) -> Iterator[RunWarning]:
    if pair.source.name in step.looked_up:
        return
    for other in others:
        for key, theirs in _keys(pair.source, other, step):
            is_exact = pc.is_in(key.array, theirs.array).to_numpy(False)
            is_near = pc.is_in(key.keys, theirs.keys).to_numpy(False) & ~is_exact & ~key.nulls
            if is_near.any() and (effect := _effect(pair, other, is_near, is_exact, step)):
                yield _warning(pair, other, key, theirs, is_near, effect, step)
                break


def _keys(source: Named, other: Named, step: Step) -> list[tuple[Cells, Cells]]:
    ours, theirs = ([c for c in table.columns if c.kind == "text"] for table in (source, other))
    common = step.named_first(c for c in ours if other.labelled(c.label) in theirs)[:_MOST_COLUMNS]
    named = [*filter(step.names, ours)][:_MOST_COLUMNS], [*filter(step.names, theirs)][:_MOST_COLUMNS]
    return [(a, b) for a in common for b in theirs if a.label == b.label] + [
        (a, b) for a in named[0] for b in named[1] if a.label != b.label
    ]


def _effect(
    pair: Pair, other: Named, is_near: NDArray[np.bool_], is_exact: NDArray[np.bool_], step: Step
) -> str:
    """Say what became of those rows. If the code tidied the keys, they fared as the others did."""
    result = pair.result
    if (sources := next(pair.matchings(), None)) is None:
        return ""
    near, exact = ((sources >= 0) & mask[sources] for mask in (is_near, is_exact))
    if near.any():
        empty = [
            cells.label
            for cells in result.columns
            if not pair.source.labelled(cells.label)
            and cells.nulls[near].all()
            and (
                cells.nulls[exact].mean() ** near.sum() < _CHANCE
                if exact.any()
                else other.labelled(cells.label)
            )
            and not step.pins_nulls(result.name, cells.label, result.table.is_series)
        ]
        return f"have no {joined(quoted(empty), 'or')} in {subject(result.name)}" if empty else ""
    if not (groups := pair.groups) or step.pins_rows(result.name) or not is_exact.any():
        return ""
    is_kept = np.isin(groups.of_source, groups.of_result)
    is_dropped = not is_kept[is_near].any() and is_kept[is_exact].mean() > 0.95
    return f"are not in {subject(result.name)}" if is_dropped else ""


def _warning(
    pair: Pair, other: Named, key: Cells, theirs: Cells, is_near: NDArray[np.bool_], effect: str, step: Step
) -> RunWarning:
    rows = spread(np.flatnonzero(is_near), 1000)
    twins = theirs.at(pc.index_in(key.keys.take(rows), theirs.keys).to_numpy())
    pairs = list(dict.fromkeys(zip(key.at(rows), twins, strict=True)))[:3]
    shown = ", ".join(f"{show(ours)} against {show(twin)}" for ours, twin in pairs)
    message = (
        f"Rows of `{pair.source.name}` found no match in `{other.name}` and {effect}. "
        f"In {count(int(is_near.sum()), 'row')}, `{key.label}` differs only in case or spaces: {shown}."
    )
    problem = f"Some keys in {key.label} found no match because of their case or spaces"
    return step.doubt("lost-values", message, problem, shown, "Match those too.")

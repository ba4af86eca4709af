"""Compare each table that a step made with each that it read."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from agentnb.protocol.intermediates import GROUPING
from agentnb.record import RunWarning
from agentnb.review.cells import Named
from agentnb.values.lazy.tables import eager
from agentnb.values.table import as_table
from agentnb.verifiers.code.doubts.left_out import left_out
from agentnb.verifiers.code.doubts.lost_signs import lost_signs
from agentnb.verifiers.code.doubts.lost_values import lost_values
from agentnb.verifiers.code.doubts.matching import Pair
from agentnb.verifiers.code.doubts.misread_dates import misread_dates
from agentnb.verifiers.code.doubts.multiplied_rows import multiplied_rows
from agentnb.verifiers.code.doubts.step import ON_THE_WAY, Step
from agentnb.verifiers.code.doubts.unmatched_keys import unmatched_keys

MOST_DOUBTS = 6
SECONDS = 3.0  # after which no further pair of tables is compared


def doubts(step: Step, sources: Mapping[str, object], results: Mapping[str, object]) -> list[RunWarning]:
    found: list[RunWarning] = []
    inputs, give_up = _tables(sources, eager), time.monotonic() + SECONDS
    for result in _tables(results, _as_column) if inputs else ():
        for source in sorted(inputs, key=lambda table: table.name in step.looked_up):
            if time.monotonic() < give_up:
                others = [other for other in inputs if other is not source]
                found += _of_pair(Pair(source, result), step, others)
    return [*{doubt.message: doubt for doubt in found}.values()][:MOST_DOUBTS]


def doubts_on_the_way(
    step: Step, sources: Mapping[str, object], tables: Sequence[tuple[str, object]]
) -> list[RunWarning]:
    """Each table comes with the method that was called on it. A kind of doubt is raised once.

    Repeated rows count only where they are added up: code may well join first, and choose among them later.
    It may also read dates in one form after another, and then fill the one from the other.
    """
    adds_up = step.says("sum|mean|median|count|size|len|pivot_table")
    adds_up &= not step.says(r"first|last|n_?unique|idx(min|max)|transform|head|tail")
    found: dict[str, RunWarning] = {}
    give_up = time.monotonic() + SECONDS
    for method, table in tables:
        for doubt in doubts(step, sources, {ON_THE_WAY: table}) if time.monotonic() < give_up else ():
            is_harmless = {
                "multiplied-rows": not (adds_up and method in GROUPING),
                "lost-values": method == "dt" and step.says("fillna|fill_null|coalesce|combine_first"),
            }
            if not is_harmless.get(doubt.kind):
                found.setdefault(doubt.kind, doubt)
    return [*found.values()]


def _of_pair(pair: Pair, step: Step, others: list[Named]) -> Iterator[RunWarning]:
    for finder in (
        misread_dates(pair, step),
        multiplied_rows(pair, step, others),
        lost_values(pair, step),
        lost_signs(pair, step),
        left_out(pair, step),
        unmatched_keys(pair, step, others),
    ):
        with suppress(Exception):  # no cell, however odd, may cost the user a pass
            yield from finder


def _as_column(value: Any) -> object:
    """A number may be a total, and an array a column."""
    if isinstance(value, Real):
        return pa.array([float(value)])
    return pa.array(value) if isinstance(value, np.ndarray) else eager(value)


def _tables(values: Mapping[str, object], view: Callable[[Any], object]) -> list[Named]:
    tables = []
    for name, value in values.items():
        with suppress(Exception):
            if (table := as_table(view(value))) and table.rows:
                tables.append(Named(name, table))
    return tables

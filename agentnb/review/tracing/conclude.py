"""Once the code has ended, keep of what was traced only that which reaches its results."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from agentnb.protocol.observations import Observation
from agentnb.review.cells import columns_of
from agentnb.review.tracing.conversions import MOST_ROWS, Conversion
from agentnb.review.tracing.lost_marks import lost_marks
from agentnb.review.tracing.lost_values import lost_values
from agentnb.review.tracing.misread_dates import misread_dates
from agentnb.review.tracing.repeats import totals
from agentnb.review.tracing.texts import tidy
from agentnb.review.tracing.times import relabelled
from agentnb.review.tracing.trace import Trace
from agentnb.review.tracing.unseen import Unseen
from agentnb.values.lazy.tables import labels_of
from agentnb.values.table import Column, Table, as_table, labels_in

_MOST_OBSERVATIONS, _MOST_COLUMNS = 40, 200


def conclude(trace: Trace, made: Mapping[str, object], unseen: Unseen) -> list[Observation]:
    """An odd value costs only the observation that it is met in."""
    results = _Results(trace, {name: table for name, value in made.items() if (table := _as_table(value))})
    for table in results.tables.values():
        with suppress(Exception):
            unseen.compare(trace, table)
    found = list(trace.observations)
    for finder in results.finders():
        with suppress(Exception):
            found += finder
    return [*filter(None, map(results.reached_by, _merged(found)))][:_MOST_OBSERVATIONS]


class _Results:
    def __init__(self, trace: Trace, tables: Mapping[str, Table]) -> None:
        self._trace, self.tables = trace, tables

    def finders(self) -> Iterator[Iterable[Observation]]:
        trace = self._trace
        yield trace.nulls.needless(trace.names, self._uses)
        for line, zone, label in trace.zones:
            yield relabelled(line, zone, [each for each in trace.conversions if each.label == label])
        yield from map(self._of_conversion, trace.conversions)
        yield from (repeats.doubt(self.tables, trace.names) for repeats in trace.repeats)

    def _of_conversion(self, conversion: Conversion) -> Iterator[Observation]:
        if not (conversion.lost and self._only_tests(conversion)):
            others = self._trace.conversions.beside(conversion)
            # No other call has made up for the nulls that it left, if a result has just those.
            is_left = conversion.lost and self._with_nulls(conversion.nulls)
            yield from lost_values(conversion, [] if is_left else others)
            yield from lost_marks(conversion, others)
            yield from misread_dates(conversion)

    def reached_by(self, seen: Observation) -> Observation | None:
        done = self._trace.done_to(next(iter(seen.columns), ""))
        match seen.fact:
            case "series":  # code that steps through the key as well knows where each series ends
                return seen if self._trace.done_to(seen.others[0]).isdisjoint(["shift", "diff"]) else None
            case "clock":  # it takes the hours and the minutes apart
                is_floored = self._trace.operations[seen.columns[0]][-1] in ("astype", "floor")
                return None if is_floored or done & {"mod", "floordiv", "divmod"} else seen
            case "offset":  # or it is only a later moment
                return seen if any(name.startswith("dt.") for name in done) else None
            case "days":
                return None if "dt.days" in done else seen
            case "counted-false":  # it may be what their sum is divided by, and a flag's count is of rows
                is_a_test = any(column.dtype != "bool" for column in self._trace.given(seen.columns[0]))
                return seen if is_a_test and not done & {"sum", "mean"} else None
            case "unordered" | "null-mixed":
                others = [*filter(self._uses, seen.others)]
                return replace(seen, others=others) if others else None
            case "unmatched":  # other aggregates than a count are often meant to be of the rows with a match
                rows, tables = seen.numbers["rows"], self.tables.items()
                whole = [(name, "") for name, t in tables if rows in (t.rows, *totals(t).values())]
                return replace(seen, shows_in=whole) if whole else None
            case "week-year":  # beside each date, they are only its parts
                is_beside = any(table.rows == seen.numbers["rows"] for table in self.tables.values())
                return seen if "dt.year" in done and not is_beside else None
            case "century":  # the code may have moved them back
                ends = [column.ends()[1] for _, _, column in self._columns if column.dtype.startswith("date")]
                return (
                    None if ends and not any(end and end.year > date.today().year for end in ends) else seen
                )
            case "unread" | "unmapped" | "unbinned":
                return replace(seen, shows_in=self._with_nulls(seen.numbers.get("nulls", -1)))
        return seen

    @cached_property
    def _columns(self) -> list[tuple[str, str, Column]]:
        """Each with its result's name, and with its label unless that is a series."""
        return [
            (name, "" if table.is_series else str(column.label), column)
            for name, table in self.tables.items()
            for column in columns_of(table)[:_MOST_COLUMNS]
        ]

    @cached_property
    def _nulls(self) -> list[int]:
        return [column.count_nulls() for _, _, column in self._columns]

    def _with_nulls(self, nulls: int) -> list[tuple[str, str]]:
        return [place[:2] for place, its in zip(self._columns, self._nulls, strict=True) if its == nulls]

    def _uses(self, label: str) -> bool:
        """A result may have it in another case, or with a suffix."""
        kept = (each for table in self.tables.values() for each in labels_in(table.native))
        return self._trace.names(label) or any(tidy(each).startswith(tidy(label)) for each in kept)

    def _only_tests(self, conversion: Conversion) -> bool:
        """Say whether the results keep what it lost as it was typed, and have at most a flag from it."""
        columns, given = [column for _, _, column in self._columns], self._trace.given_labels
        own = (c.head(MOST_ROWS) for c in columns if c.label == conversion.label and c.dtype == "str")
        is_as_given = all(str(c.label) in given or (c.dtype == "bool" and not c.nulls.any()) for c in columns)
        return is_as_given and any(conversion.lost.keys() & set(column.encoded[0]) for column in own)


def _merged(found: Iterable[Observation]) -> Iterable[Observation]:
    """What a later line finds again is told once. If a loop finds more on its line, the count is partial."""
    told: dict[object, Observation] = {}
    for seen in sorted(found, key=lambda seen: seen.line or np.inf):
        if seen.fact != "joined" and any(replace(seen, line=old.line) == old for old in told.values()):
            continue
        key = seen.fact, seen.line, *seen.columns, *seen.tables
        if (old := told.setdefault(key, seen)) is not seen:
            examples = list(dict.fromkeys([*old.examples, *seen.examples]))
            told[key] = replace(old, count=max(old.count, seen.count), examples=examples, is_partial=True)
    return told.values()


def _as_table(value: Any) -> Table | None:
    """A number may be a total, and an array a column."""
    with suppress(Exception):
        if labels := labels_of(value):  # of a lazy table, which is not run for this
            return as_table(pa.table({label: pa.nulls(0) for label in labels}))
        is_cells = isinstance(value, Real | np.ndarray)
        return as_table(pa.array(np.ravel(value)) if is_cells else value)
    return None

"""All that is seen of one run of some code, and what that comes to once the code has ended."""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from agentnb.cell.task import words
from agentnb.protocol.observations import Observation
from agentnb.review.cells import columns_of
from agentnb.review.tracing.conversions import Conversions
from agentnb.review.tracing.joins import Join, Matching, Side
from agentnb.review.tracing.live import words_in
from agentnb.review.tracing.lost_marks import lost_marks
from agentnb.review.tracing.lost_values import lost_values
from agentnb.review.tracing.misread_dates import misread_dates
from agentnb.review.tracing.repeats import Repeats
from agentnb.review.tracing.rows import Nulls, null_keys, spelt_apart
from agentnb.values.lazy.tables import labels_of
from agentnb.values.table import Column, Table, as_table

_MOST_CALLS = 24  # of one function on one line, as in a loop
_MOST_OBSERVATIONS = 40


class Trace:
    def __init__(self, live: Collection[ast.stmt], inputs: Mapping[str, Any]) -> None:
        self.conversions = Conversions()
        self.nulls = Nulls()
        self.repeats: list[Repeats] = []
        self.observations: list[Observation] = []  # complete once `finish` has run
        self._lines = {line for each in live for line in range(each.lineno, (each.end_lineno or 0) + 1)}
        self._words, self._calls = words_in(live), Counter[tuple[str, int]]()
        self._inputs = {
            name: (labels, len(value) if as_table(value) else None)
            for name, value in inputs.items()
            if (labels := _labels_of(value))
        }

    def admits(self, name: str, line: int) -> bool:
        self._calls[name, line] += 1
        return line in self._lines and self._calls[name, line] <= _MOST_CALLS

    def sides(self, left: Table, right: Table, keys: Sequence[Sequence[Column]]) -> tuple[Side, Side]:
        return Side(self._source_of(left), left, keys[0]), Side(self._source_of(right), right, keys[1])

    def _source_of(self, table: Table) -> str:
        """Name the input whose columns are most like this table's, if one stands out."""
        labels = _labels_of(table.native)
        alike = {
            name: (len(labels & its) / len(labels | its), rows == table.rows)
            for name, (its, rows) in self._inputs.items()
            if labels & its
        }
        best = [name for name in alike if alike[name] == max(alike.values())]
        return best[0] if len(best) == 1 else ""

    def joined(self, join: Join) -> None:
        if join.is_costly or not join.left.keys:
            return
        # Groups that are looked up by their key would have no use for a null one.
        on = [[label] for label in (*join.left.key_labels, *join.right.key_labels)]
        self.observations = [o for o in self.observations if o.fact != "null-groups" or o.columns not in on]
        matching = Matching(join)
        if join.result and join.result.rows != matching.rows:  # it compares keys in some other way
            return
        self.observations += matching.observations()
        if (matching.theirs > 1).any() and not join.is_meant_to_repeat:
            self.repeats.append(Repeats(matching))

    def deduplicated(self, line: int, keys: Sequence[Column]) -> None:
        self.observations += spelt_apart(line, keys)
        if len(keys) == 1:
            self.observations += null_keys("null-twins", line, keys, least=2)

    def narrowed(self, value: object) -> None:
        if table := as_table(value):
            for repeats in self.repeats:
                repeats.narrow(table)

    def names(self, label: object) -> bool:
        """Say whether a line that counts names this column, also inside the text of a query."""
        return self._words.issuperset(words(str(label)))

    def finish(self, made: Mapping[str, object], compare: Callable[[Table], None]) -> None:
        """No value, however odd, may cost the user a pass."""
        results = {name: table for name, value in made.items() if (table := _as_table(value))}
        for table in results.values():
            with suppress(Exception):
                compare(table)
        kept = {label for table in results.values() for label in _labels_of(table.native)}
        finders = [self.nulls.needless(lambda label: label in kept or self.names(label))]
        for conversion in self.conversions:
            others = self.conversions.beside(conversion)
            finders += [
                lost_values(conversion, others),
                lost_marks(conversion, others),
                misread_dates(conversion),
            ]
        for finder in (*finders, *(repeats.doubt(results, self.names) for repeats in self.repeats)):
            with suppress(Exception):
                self.observations += finder
        placed = (_placed(seen, results) for seen in _merged(self.observations)[:_MOST_OBSERVATIONS])
        self.observations = [seen for seen in placed if _reaches(seen, results)]


def _reaches(seen: Observation, results: Mapping[str, Table]) -> bool:
    if seen.fact == "unmatched":  # an aggregate is often meant to be of the rows that have a match
        return bool(seen.shows_in)
    if seen.fact == "century":  # the code may have moved them back
        dates = [c for table in results.values() for c in columns_of(table) if c.dtype.startswith("date")]
        with suppress(Exception):
            return not dates or any(column.ends()[1].year > date.today().year for column in dates)
    return True


def _merged(found: Iterable[Observation]) -> list[Observation]:
    """A fact is told once of a column, at its first line. If a loop finds more, its count is partial."""
    first: dict[object, Observation] = {}
    for seen in sorted(found, key=lambda seen: seen.line or np.inf):
        key = seen.fact, *seen.columns, *seen.tables, seen.line if seen.fact == "joined" else 0
        if (old := first.setdefault(key, seen)) is not seen and old.line == seen.line:
            first[key] = replace(old, is_partial=True) if old.examples != seen.examples else old
    return list(first.values())


def _placed(seen: Observation, results: Mapping[str, Table]) -> Observation:
    """Add the results that have just the join's rows, or the columns with just the conversion's nulls."""
    if seen.fact == "unmatched":
        return replace(seen, shows_in=[(n, "") for n, t in results.items() if t.rows == seen.numbers["rows"]])
    if not (nulls := seen.numbers.get("nulls")) or seen.fact == "emptied":
        return seen
    return replace(seen, shows_in=[*_columns_with(nulls, results)])


def _columns_with(nulls: int, results: Mapping[str, Table]) -> Iterator[tuple[str, str]]:
    for name, table in results.items():
        for column in columns_of(table)[:200]:
            with suppress(Exception):
                if column.count_nulls() == nulls:
                    yield name, "" if table.is_series else str(column.label)


def _labels_of(value: object) -> set[str]:
    table = as_table(value)
    return set(map(str, [*table.labels, *table.index_names] if table else labels_of(value)))


def _as_table(value: Any) -> Table | None:
    """A number may be a total, and an array a column."""
    with suppress(Exception):
        if labels := labels_of(value):  # of a lazy table, which is not run for this
            return as_table(pa.table({label: pa.nulls(0) for label in labels}))
        is_cells = isinstance(value, Real | np.ndarray)
        return as_table(pa.array(np.ravel(value)) if is_cells else value)
    return None

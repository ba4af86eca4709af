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

from agentnb.cell.syntax import mentioned_names
from agentnb.cell.task import words
from agentnb.protocol.observations import Observation
from agentnb.review.cells import columns_of
from agentnb.review.tracing.conversions import MOST_ROWS, Conversion, Conversions
from agentnb.review.tracing.joins import Join, Matching, Side
from agentnb.review.tracing.live import words_in
from agentnb.review.tracing.lost_marks import lost_marks
from agentnb.review.tracing.lost_values import lost_values
from agentnb.review.tracing.misread_dates import misread_dates
from agentnb.review.tracing.repeats import Repeats
from agentnb.review.tracing.rows import Nulls, chosen_by_order, null_keys, ordered_as_text, spelt_apart
from agentnb.review.tracing.texts import tidy
from agentnb.review.tracing.times import across_series, relabelled
from agentnb.values.lazy.tables import labels_of
from agentnb.values.table import Column, Table, as_table

_MOST_CALLS = 24  # of one function on one line, as in a loop
_MOST_OBSERVATIONS = 40


class Trace:
    def __init__(
        self, live: Collection[ast.stmt], inputs: Mapping[str, Any], names: Mapping[str, Any]
    ) -> None:
        self.zones: list[tuple[int, object, str]] = []  # a line, and the zone that it gave a column
        self.renumbered: set[int] = set()  # the sizes of the tables whose index was reset
        self._names, self._mentioned = names, sorted(set[str]().union(*map(mentioned_names, live)))
        self.conversions = Conversions()
        self.nulls = Nulls()
        self.repeats: list[Repeats] = []
        self.observations: list[Observation] = []  # complete once `finish` has run
        self._lines = {line for each in live for line in range(each.lineno, (each.end_lineno or 0) + 1)}
        self._words, self._calls = words_in(live), Counter[tuple[str, int]]()
        self._stepped: set[str] = set()
        self._sorted: list[set[str]] = []  # the labels of each table that was sorted
        self._tables = [table for value in inputs.values() if (table := as_table(value))]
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

    def sorted(self, line: int, table: object, keys: Sequence[Column]) -> None:
        self._sorted.append(_labels_of(table))
        self.observations += ordered_as_text(line, keys)

    def deduplicated(self, line: int, table: Table | None, keys: Sequence[Column]) -> None:
        self.observations += spelt_apart(line, keys)
        for seen in chosen_by_order(line, table, keys) if table else ():
            if not any(
                labels.intersection(seen.others) and labels >= {*seen.columns} for labels in self._sorted
            ):
                self.observations.append(seen)
        if len(keys) == 1:
            self.observations += null_keys("null-twins", line, keys, least=2)

    def zero_filled(self, line: int, before: Column, after: Column) -> None:
        """Only the nulls of an input or a conversion are unknown. Those of a join may stand for none."""
        given = (t.at(t.labels.index(before.label)) for t in self._tables if before.label in t.labels)
        made = (each.nulls for each in self.conversions if each.label == before.label)
        if before.count_nulls() in {*made, *(column.count_nulls() for column in given)}:
            self.nulls.invented("null-zeroed", line, before, after)

    def frames(self) -> Iterator[Table]:
        """Yield the tables that the code's variables hold just now."""
        return filter(None, (as_table(self._names.get(name)) for name in self._mentioned))

    def stepped(self, line: int, table: Table, label: str) -> None:
        """Code that steps through the key as well knows where each series ends."""
        self.observations = [o for o in self.observations if o.fact != "series" or o.others != [label]]
        self._stepped.add(label)
        self.observations += (
            o for o in across_series(line, table, label) if o.others[0] not in self._stepped
        )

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

        def is_used(label: str) -> bool:
            return self.names(label) or any(tidy(each).startswith(tidy(label)) for each in kept)

        self.observations = [*filter(None, (_of_used_columns(seen, is_used) for seen in self.observations))]
        finders = [self.nulls.needless(self.names, is_used)]
        for line, zone, label in self.zones:
            finders.append(relabelled(line, zone, [each for each in self.conversions if each.label == label]))
        for conversion in (each for each in self.conversions if not self._only_tests(each, results)):
            others = self.conversions.beside(conversion)
            # Another call has not made up for the nulls that it left, if a result has just those.
            is_left = conversion.lost and any(_columns_with(conversion.nulls, results))
            finders += [
                lost_values(conversion, [] if is_left else others),
                lost_marks(conversion, others),
                misread_dates(conversion),
            ]
        for finder in (*finders, *(repeats.doubt(results, self.names) for repeats in self.repeats)):
            with suppress(Exception):
                self.observations += finder
        placed = (_placed(seen, results) for seen in _merged(self.observations)[:_MOST_OBSERVATIONS])
        self.observations = [seen for seen in placed if _reaches(seen, results)]

    def _only_tests(self, conversion: Conversion, results: Mapping[str, Table]) -> bool:
        """Say whether the results keep what it lost as it was typed, and have at most a flag from it."""
        given = {label for labels, _ in self._inputs.values() for label in labels}
        columns = [c for table in results.values() for c in columns_of(table)] if conversion.lost else []
        with suppress(Exception):
            if all(str(column.label) in given or column.dtype == "bool" for column in columns):
                own = (c.head(MOST_ROWS) for c in columns if c.label == conversion.label and c.dtype == "str")
                return any(conversion.lost.keys() & set(column.encoded[0]) for column in own)
        return False


def _of_used_columns(seen: Observation, is_used: Callable[[str], bool]) -> Observation | None:
    if seen.fact not in ("unordered", "null-mixed"):
        return seen
    return replace(seen, others=others) if (others := [*filter(is_used, seen.others)]) else None


def _reaches(seen: Observation, results: Mapping[str, Table]) -> bool:
    if seen.fact == "unmatched":  # an aggregate is often meant to be of the rows that have a match
        return bool(seen.shows_in)
    if seen.fact == "century":  # the code may have moved them back
        dates = [c for table in results.values() for c in columns_of(table) if c.dtype.startswith("date")]
        with suppress(Exception):
            return not dates or any(column.ends()[1].year > date.today().year for column in dates)
    return True


def _merged(found: Iterable[Observation]) -> list[Observation]:
    """What a later line finds again is told once. If a loop finds more on its line, the count is partial."""
    told: dict[object, Observation] = {}
    for seen in sorted(found, key=lambda seen: seen.line or np.inf):
        if seen.fact != "joined" and any(replace(seen, line=old.line) == old for old in told.values()):
            continue
        if (
            old := told.setdefault(key := (seen.fact, seen.line, *seen.columns, *seen.tables), seen)
        ) is not seen:
            examples = list(dict.fromkeys([*old.examples, *seen.examples]))
            told[key] = replace(old, count=max(old.count, seen.count), examples=examples, is_partial=True)
    return list(told.values())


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

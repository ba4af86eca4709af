"""All that is seen of one run of some code."""

import ast
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain
from typing import Any

from agentnb.cell.syntax import mentioned_names
from agentnb.cell.task import words
from agentnb.protocol.observations import Observation
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conditions import left_to_precedence
from agentnb.review.tracing.conversions import Conversions, label_of
from agentnb.review.tracing.joins import Join, Matching, Side
from agentnb.review.tracing.live import words_in
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.repeats import Repeats
from agentnb.review.tracing.rows import Nulls, chosen_by_order, null_keys, ordered_as_text, spelt_apart
from agentnb.values.table import Column, Table, as_table, labels_in

_MOST_CALLS = 24  # of one function on one line, as in a loop
Watcher = Callable[["Trace", Call], None]
# Classes, some methods of each, and who hears of them. A function is of the class "".
Watched = list[tuple[str, str, Watcher]]


class Trace:
    def __init__(
        self, live: Collection[ast.stmt], inputs: Mapping[str, Any], names: Mapping[str, Any]
    ) -> None:
        self.zones: list[tuple[int, object, str]] = []  # a line, and the zone that it gave a column
        self.renumbered: list[tuple[Any, Any]] = []  # each index that was reset, and the new one
        self._names, self._mentioned = names, sorted(set[str]().union(*map(mentioned_names, live)))
        self.conversions = Conversions()
        self.nulls = Nulls()
        self.repeats: list[Repeats] = []
        self.observations: list[Observation] = []
        self.operations: defaultdict[str, list[str]] = defaultdict(list)  # their names, by a column's label
        self._lines = {line for each in live for line in range(each.lineno, (each.end_lineno or 0) + 1)}
        self._live = live
        self._words, self._calls = words_in(live), Counter[tuple[str, int]]()
        self._sorted: list[tuple[set[str], set[str]]] = []  # each such table's labels, and those it went by
        self._tables = [table for value in inputs.values() if (table := as_table(value))]
        self._inputs = {
            name: (labels, len(value) if as_table(value) else None)
            for name, value in inputs.items()
            if (labels := set(labels_in(value)))
        }

    def admits(self, name: str, line: int) -> bool:
        self._calls[name, line] += 1
        return line in self._lines and self._calls[name, line] <= _MOST_CALLS

    def sides(self, left: Table, right: Table, keys: Sequence[Sequence[Column]]) -> tuple[Side, Side]:
        return self._side(left, keys[0]), self._side(right, keys[1])

    def _side(self, table: Table, keys: Sequence[Column]) -> Side:
        """It comes from the input whose columns are most like its own, if one stands out."""
        labels = set(labels_in(table.native))
        alike = {
            name: (len(labels & its) / len(labels | its), rows == table.rows)
            for name, (its, rows) in self._inputs.items()
            if labels & its
        }
        best = [name for name in alike if alike[name] == max(alike.values())]
        if len(best) != 1:
            return Side("", table, keys)
        its, rows = self._inputs[best[0]]
        return Side(best[0], table, keys, rows == table.rows or labels >= its)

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

    def sorted(self, line: int, table: object, by: Collection[str], keys: Sequence[Column]) -> None:
        """With no `by`, any column may have decided the order."""
        labels = set(labels_in(table))
        self._sorted.append((labels, set(by) or labels))
        self.observations += ordered_as_text(line, keys)

    def has_sorted(self, operation: Operation) -> bool:
        """Say whether the code chose an order for the rows within its groups."""
        labels = {operation.label, *(labels_in(operation.table.native) if operation.table else ())}
        return any(has & labels and by - {*map(label_of, operation.groups)} for has, by in self._sorted)

    def deduplicated(self, line: int, table: Table | None, keys: Sequence[Column]) -> None:
        self.observations += spelt_apart(line, keys)
        for seen in chosen_by_order(line, table, keys) if table else ():
            key = set(seen.columns)
            if not any(has >= key and has.intersection(seen.others) and by - key for has, by in self._sorted):
                self.observations.append(seen)
        if len(keys) == 1:
            self.observations += null_keys("null-twins", line, keys, least=2)

    def zero_filled(self, line: int, before: Column, after: Column) -> None:
        """Only the nulls of an input or a conversion are unknown. Those of a join may stand for none."""
        made = (each.nulls for each in self.conversions if each.label == before.label)
        if before.count_nulls() in {*made, *(column.count_nulls() for column in self.given(before.label))}:
            self.nulls.invented("null-zeroed", line, before, after)

    def given(self, label: object) -> list[Column]:
        """List the inputs' columns of this label."""
        return [table.at(table.labels.index(label)) for table in self._tables if label in table.labels]

    def done_to(self, label: str) -> set[str]:
        return set(self.operations[label])

    def frame_of(self, column: Column) -> Table | None:
        """A series of pandas does not know its frame, so that is looked for among the variables."""
        index, frames = column.native.index, [each for each in self._frames() if column.label in each.labels]
        own = (frame for frame in frames if index.is_(frame.pandas_index))
        return next(chain(own, (frame for frame in frames if index.equals(frame.pandas_index))), None)

    def frame_with(self, index: Any) -> Table | None:
        """Find the variable that this very index of pandas is of."""
        return next((frame for frame in self._frames() if index.is_(frame.pandas_index)), None)

    def _frames(self) -> list[Table]:
        tables = (as_table(self._names.get(name)) for name in self._mentioned)
        return [table for table in tables if table and not table.is_series]

    def chose_either(self, line: int) -> None:
        """Two tests of rows were joined by `|`."""
        for statement in self._live:
            if statement.lineno <= line <= (statement.end_lineno or 0):
                self.observations += left_to_precedence(statement)

    def narrowed(self, value: object) -> None:
        if table := as_table(value):
            for repeats in self.repeats:
                repeats.narrow(table)

    def names(self, label: object) -> bool:
        """Say whether a line that counts names this column, also inside the text of a query."""
        return self._words.issuperset(words(str(label)))

    @property
    def given_labels(self) -> set[str]:
        return {label for labels, _ in self._inputs.values() for label in labels}

"""Rows that a join repeated. Whether that is a fault shows only in what the code goes on to do."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from agentnb.protocol.observations import Observation
from agentnb.review.cells import Cells, columns_of
from agentnb.review.tracing.joins import MOST_COLUMNS, Matching, twins
from agentnb.review.tracing.texts import is_amount
from agentnb.values.table import Column, Table


class Repeats:
    """It keeps none of the tables, which may be large."""

    def __init__(self, matching: Matching) -> None:
        join, ours, theirs = matching.join, matching.ours, matching.theirs
        left, right = join.left, join.right
        if 0 < (ours > 1).mean() < 0.5 < (theirs > 1).mean():  # the look-up table stands on the left
            left, right, ours, theirs = right, left, theirs, ours
        self.rows, self.is_undone = matching.rows, False
        self._is_one_to_many, self._is_a_filter = not (ours > 1).any(), not right.rest
        copies = theirs[~matching.is_null]
        self._is_the_rule = bool(len(copies)) and ((copies > 1).mean() > 0.5 or copies.mean() > 1.5)

        self._labels, self._twins = _labels(columns_of(left.table)), twins(columns_of(left.table))
        self._theirs = tuple(label + "_" * (label in self._labels) for label in _labels(right.rest))
        self._their_kinds = _labels([column for column in right.rest if not _is_measure(column)])
        self._measures = _labels([*filter(_is_measure, left.rest)])
        self._totals = totals(join.result) if join.result and self._is_one_to_many else {}

        before = twins(right.keys)
        exact = (column for column in right.rest if not column.dtype.startswith("float"))
        self._telling = _labels([column for column in exact if twins([*right.keys, column]) <= before / 10])
        self._seen = Observation(
            "repeated",
            join.line,
            right.key_labels,
            int(ours @ (theirs - 1)),
            matching.keys_at(np.flatnonzero(theirs > 1)),
            is_partial=join.is_sample,
            tables=[left.shown, right.shown],
            others=[label for label in self._telling if label in self._labels],  # and so belong in the key
        )
        has_copies = bool(right.rest) and twins([*right.keys, *right.rest]) > before / 2
        self._is_by_accident = has_copies or (theirs[matching.is_null] > 1).any()

    def is_in(self, labels: Iterable[object]) -> bool:
        """Say whether a table with these labels comes from the join, which gives a suffix to a shared one."""
        return any(str(label).startswith(self._theirs) for label in labels)

    def narrow(self, table: Table) -> None:
        """The code has dropped rows, and this is left. See whether it is the join's, less the repeats."""
        if table.rows < self.rows and self.is_in(table.labels):
            ours = [column for column in columns_of(table) if str(column.label) in self._labels]
            self.is_undone |= bool(ours) and twins(ours) <= self._twins

    def doubt(self, results: Mapping[str, Table], is_named: Callable[[str], bool]) -> Iterator[Observation]:
        whole = [(name, "") for name, table in results.items() if table.rows == self.rows]
        if self.is_undone and not whole:
            return
        shown = {label for table in results.values() for label in _all_labels(table)}
        seen = replace(self._seen, shows_in=whole)
        if not self._is_one_to_many:
            # Pairs are meant where most keys repeat, and the result says which pair each row is.
            if not (self._is_the_rule and shown.intersection(self._telling)) or seen.others:
                yield seen
        elif self._is_a_filter:
            if whole or any(map(is_named, self._measures)):  # else it counts the matches
                yield seen
        elif not self._is_the_rule:
            if whole or self._is_by_accident or any(map(is_named, self._measures)):
                yield seen
        elif not whole and shown.isdisjoint(self._their_kinds):
            # An order may be summed once for each of its items, but only in a breakdown by theirs.
            made = [total for table in results.values() for total in totals(table).values()]
            for label in self._measures:
                if self._totals.get(label) and np.isclose(made, self._totals[label], rtol=1e-6, atol=0).any():
                    yield replace(seen, fact="inflated", others=[label])


def _labels(columns: Sequence[Column]) -> list[str]:
    return [str(column.label) for column in columns]


def _all_labels(table: Table) -> list[str]:
    """A pivot has one as the name of its columns."""
    across = getattr(getattr(table.native, "columns", None), "names", [])
    return [str(label) for label in (*table.labels, *table.index_names, *across)]


def _is_measure(column: Column) -> bool:
    if column.dtype != "str":
        return column.dtype.startswith(("float", "int", "decimal"))
    return all(is_amount(text) for text in column.head(20).encoded[0] if text)


def totals(table: Table) -> dict[str, float]:
    """Its numeric columns' sums, by label. Under "" is that of all, as for a pivot."""
    cells = map(Cells, table.first_columns(MOST_COLUMNS))
    sums = {each.label: pc.sum(each.array).as_py() or 0.0 for each in cells if each.kind == "number"}
    return sums | {"": sum(sums.values())}

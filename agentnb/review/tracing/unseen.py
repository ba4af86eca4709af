"""What no traced call shows, as in a comprehension or in SQL, is looked for between the inputs and a result.

Each takes exact evidence: text that was parsed row for row, labels that are bands of a number, or a join that
gives just the result's number of rows.
"""

from collections.abc import Iterator, Mapping
from itertools import permutations, product

import numpy as np

from agentnb.protocol.observations import Observation
from agentnb.review.cells import columns_of
from agentnb.review.tracing.conversions import MOST_ROWS, label_of
from agentnb.review.tracing.joins import Join
from agentnb.review.tracing.trace import Trace
from agentnb.values.scalars import show
from agentnb.values.table import Column, Table, as_table

_MOST_COLUMNS = 6


class Unseen:
    def __init__(self, inputs: Mapping[str, object]) -> None:
        self._tables = {name: table for name, value in inputs.items() if (table := as_table(value))}
        # The code may put another column in one's place.
        self._columns = [c for t in self._tables.values() for c in t.first_columns(200)]

    def compare(self, trace: Trace, result: Table) -> None:
        given = [c for c in self._columns if len(c.native) == result.rows and trace.names(c.label)]
        kinds = {(column.label, column.native_dtype) for column in self._columns}
        made = [c for c in columns_of(result) if (c.label, c.native_dtype) not in kinds][:_MOST_COLUMNS]
        traced = {each.label for each in trace.conversions if each.how not in ("text", "test", "match")}
        for before, after in product(given[:_MOST_COLUMNS], made):
            if before.dtype.startswith(("float", "int")) and after.dtype in ("str", "category"):
                trace.observations += _nulls_in_a_band(before, after)
            is_parsed = after.dtype.startswith(("float", "int", "date", "decimal"))
            if is_parsed and before.dtype in ("str", "object") and str(before.label) not in traced:
                trace.conversions.add("unseen", 0, before, after)
        if not any(seen.fact == "joined" for seen in trace.observations):
            for left, right in permutations(list(self._tables.values())[:4], 2):
                self._join(trace, left, right, result)

    def _join(self, trace: Trace, left: Table, right: Table, result: Table) -> None:
        shared = [label for label in left.labels if label in right.labels]
        has_both = all(set(result.labels) & set(side.labels) - set(shared) for side in (left, right))
        if shared and has_both and result.rows > left.rows >= right.rows:
            keys = [[side.at(side.labels.index(label)) for label in shared] for side in (left, right)]
            for how in ("inner", "left"):
                trace.joined(Join(0, how, *trace.sides(left, right, keys), result, matches_nulls=False))


def _nulls_in_a_band(numbers: Column, labels: Column) -> Iterator[Observation]:
    """A null fails every comparison, and so gets the label that is left over."""
    sample, (names, codes) = numbers.sample(MOST_ROWS), labels.sample(MOST_ROWS).encoded
    if sample.floats is None or len(got := np.unique(codes[sample.nulls])) != 1 or names[got[0]] is None:
        return
    inside, outside = (sample.floats[~sample.nulls & rows] for rows in (codes == got[0], codes != got[0]))
    if len(inside) > 1 < len(outside) and not ((inside.min() <= outside) & (outside <= inside.max())).any():
        yield Observation(
            "null-labelled", 0, [label_of(numbers)], numbers.count_nulls(), [show(names[got[0]])]
        )

"""What no traced call shows, as in a comprehension or in SQL, is looked for between the inputs and a result.

Only two things are, each on exact evidence: text that was parsed row for row, and a join that gives just
the result's number of rows.
"""

from collections.abc import Mapping
from itertools import permutations

from agentnb.review.cells import columns_of
from agentnb.review.tracing.joins import Join
from agentnb.review.tracing.trace import Trace
from agentnb.values.table import Column, Table, as_table

_MOST_COLUMNS = 6


class Unseen:
    def __init__(self, inputs: Mapping[str, object]) -> None:
        self._tables = {name: table for name, value in inputs.items() if (table := as_table(value))}
        # The code may put another column in one's place.
        self._texts = [
            column
            for table in self._tables.values()
            for column in map(table.at, range(min(len(table.labels), 200)))
            if column.native_dtype.lower().startswith(("str", "object", "large_string"))
        ]

    def compare(self, trace: Trace, result: Table) -> None:
        traced = {
            conversion.label
            for conversion in trace.conversions
            if conversion.how not in ("text", "test", "match")
        }
        texts = [c for c in self._texts if len(c.native) == result.rows and str(c.label) not in traced]
        for before in [c for c in texts if trace.names(c.label)][:_MOST_COLUMNS]:
            for after in [c for c in columns_of(result) if self._is_new(c)][:_MOST_COLUMNS]:
                trace.conversions.add("unseen", 0, before, after)
        if not any(seen.fact == "joined" for seen in trace.observations):
            for left, right in permutations(list(self._tables.values())[:4], 2):
                self._join(trace, left, right, result)

    def _is_new(self, column: Column) -> bool:
        is_parsed = column.dtype.startswith(("float", "int", "date", "decimal"))
        is_given = any(column.label in table.labels for table in self._tables.values())
        return is_parsed and (not is_given or any(column.label == text.label for text in self._texts))

    def _join(self, trace: Trace, left: Table, right: Table, result: Table) -> None:
        shared = [label for label in left.labels if label in right.labels]
        has_both = all(set(result.labels) & set(side.labels) - set(shared) for side in (left, right))
        if shared and has_both and result.rows > left.rows >= right.rows:
            keys = [[side.at(side.labels.index(label)) for label in shared] for side in (left, right)]
            for how in ("inner", "left"):
                trace.joined(Join(0, how, *trace.sides(left, right, keys), result, matches_nulls=False))

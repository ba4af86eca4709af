"""Find which row of an input each row of a result came from. What cannot be told is not guessed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentnb.review.cells import Cells, Named, Rows, codes, spread

_MOST_COMPARED = 30  # columns of each table
_MOST_KEYS = 6
_PROBED = 200  # rows


@dataclass(frozen=True)
class Groups:
    """Rows with one number agree in all the columns that the result has kept. -1 is in no input row."""

    of_source: Rows
    of_result: Rows

    @cached_property
    def sizes(self) -> Rows:
        return np.bincount(self.of_source)

    @cached_property
    def first_rows(self) -> Rows:
        first = np.zeros(len(self.sizes), np.int64)
        first[self.of_source[::-1]] = np.arange(len(self.of_source))[::-1]
        return first


class Pair:
    def __init__(self, source: Named, result: Named) -> None:
        self.source, self.result = source, result

    def matchings(self) -> Iterator[Rows]:
        """Yield each likely source row, or -1, for every result row. The caller checks its own columns."""
        yield from self._aligned
        if self._aligned and self.source.table.rows == self.result.table.rows and self._shares_a_column:
            return
        if groups := self.groups:
            is_known = (groups.of_result >= 0) & (groups.sizes[groups.of_result] == 1)
            yield np.where(is_known, groups.first_rows[groups.of_result], -1)

    @cached_property
    def _aligned(self) -> list[Rows]:
        likely = [np.arange(rows)] if (rows := self.source.table.rows) == self.result.table.rows else []
        if (by_index := self._by_index()) is not None and not (likely and (by_index == likely[0]).all()):
            likely.append(by_index)
        return [*filter(self._agrees, likely)]

    @property
    def _shares_a_column(self) -> bool:
        return any(before.label == after.label for before, after in self._kept)

    def _by_index(self) -> Rows | None:
        before, after = self.source.table.pandas_index, self.result.table.pandas_index
        if before is None or after is None or not before.is_unique or before.nlevels != after.nlevels:
            return None
        return np.asarray(before.get_indexer(after), np.int64)

    def _agrees(self, sources: Rows) -> bool:
        """Say whether the columns that kept their name and their values bear this matching out."""
        rows = spread(np.flatnonzero(sources >= 0), _PROBED)
        for before, after in self._kept:
            if before.label == after.label:
                same = pc.equal(before.keys.take(sources[rows]), after.keys.take(rows))
                if (pc.mean(same.cast(pa.int8())).as_py() or 0) < 0.9 and same.null_count < len(same):
                    return False
        return bool(len(rows))

    @cached_property
    def _kept(self) -> list[tuple[Cells, Cells]]:
        """The columns that seem passed through: under their own name first, then under another."""
        same, renamed = [], []
        others = [c for c in self.source.columns if not self.result.labelled(c.label)][:_MOST_COMPARED]
        for after in self.result.columns[:_MOST_COMPARED]:
            if after.kind != "other" and (before := self.source.labelled(after.label)):
                same += [(before, after)] if _holds_all(before, after) else []
            elif after.kind != "other":
                renamed += [(before, after) for before in others if _holds_all(before, after)]
        return [
            pair for pairs in (same, renamed) for pair in sorted(pairs, key=lambda p: -len(p[0].distinct))
        ]

    @cached_property
    def groups(self) -> Groups | None:
        found: Groups | None = None
        used: set[Cells] = set()
        for before, after in self._kept:
            if found and (found.sizes.max() == 1 or len(used) == 2 * _MOST_KEYS):
                break
            if used.isdisjoint((before, after)):
                left, right = [before.keys], [after.keys]
                if found:
                    left, right = [pa.array(found.of_source), *left], [pa.array(found.of_result), *right]
                if ((narrower := Groups(*codes(left, right))).of_result >= 0).mean() >= 0.9:
                    found, used = narrower, used | {before, after}
        return found


def _holds_all(before: Cells, after: Cells) -> bool:
    if before.kind != after.kind or not len(rows := spread(np.flatnonzero(~after.nulls), _PROBED)):
        return False
    probe = pc.unique(after.keys.take(rows))
    return len(pc.unique(before.keys.filter(pc.is_in(before.keys, probe)))) == len(probe)

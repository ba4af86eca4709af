"""Which rows of a join's two sides met, worked out from their keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentnb.protocol.observations import Observation
from agentnb.review.cells import Cells, Rows, codes, columns_of
from agentnb.review.tracing.texts import examples, tidy
from agentnb.values.scalars import show
from agentnb.values.table import Column, Table

MOST_COLUMNS, MOST_COMPARED = 30, 100_000  # and rows or keys
_LARGE = 1_000_000  # rows. Two such sides are studied only if the join changed their number


@dataclass(frozen=True)
class Side:
    name: str  # of the input that it seems to come from
    table: Table
    keys: Sequence[Column]
    is_the_input: bool = False  # or some of its rows, and so may be called by its name

    @property
    def shown(self) -> str:
        return self.name * self.is_the_input

    @property
    def key_labels(self) -> list[str]:
        return [Cells(key).label for key in self.keys]

    @cached_property
    def rest(self) -> list[Column]:
        return [c for c in columns_of(self.table)[:MOST_COLUMNS] if str(c.label) not in self.key_labels]


@dataclass(frozen=True)
class Join:
    line: int
    how: str | None  # "inner", "left", "right", "outer", "semi" or "anti"; none is inner, but by default
    left: Side
    right: Side
    result: Table | None  # if it is not lazy
    matches_nulls: bool
    declares_repeats: bool = False
    is_sample: bool = False  # the left has only its first rows

    @property
    def is_meant_to_repeat(self) -> bool:
        """A table is joined to itself for its pairs. A filter repeats nothing."""
        left, right = self.left.table, self.right.table
        is_to_itself = (left.rows, left.labels) == (
            right.rows,
            right.labels,
        ) and self.left.name == self.right.name != ""
        return self.declares_repeats or is_to_itself or self.how in ("semi", "anti")

    @property
    def is_costly(self) -> bool:
        is_large = min(self.left.table.rows, self.right.table.rows) > _LARGE
        return is_large and self.result is not None and self.result.rows == self.left.table.rows


class Matching:
    """`ours` and `theirs` say how many rows of each side have each key that both have."""

    def __init__(self, join: Join) -> None:
        self.join = join
        self._keys, self._counts = tally(join.left.keys)
        self._their_keys, their_counts = tally(join.right.keys)
        partner = codes(*zip(*map(_in_one_type, self._their_keys, self._keys), strict=True))[1]
        is_null = np.any([key.is_null().to_numpy(False) for key in self._keys], axis=0)
        self._is_matched = (partner >= 0) & (join.matches_nulls | ~is_null)
        self._missing = np.flatnonzero(~self._is_matched & ~is_null)
        self.ours, self.theirs = self._counts[self._is_matched], their_counts[partner[self._is_matched]]
        self.is_null = is_null[self._is_matched]
        self.alone = join.left.table.rows - int(self.ours.sum())
        self.unused = join.right.table.rows - int(self.theirs.sum())

    @property
    def rows(self) -> int:
        paired, how = int(self.ours @ self.theirs), self.join.how
        if how in ("semi", "anti"):
            return self.alone if how == "anti" else int(self.ours.sum())
        return paired + self.alone * (how in ("left", "outer")) + self.unused * (how in ("right", "outer"))

    def keys_at(self, matched: Rows) -> list[str]:
        return self._quoted(np.flatnonzero(self._is_matched)[matched])

    def _quoted(self, positions: Rows) -> list[str]:
        return examples(_values([key.take(positions[:1000]) for key in self._keys]))

    def observations(self) -> Iterator[Observation]:
        left, right = self.join.left, self.join.right
        names, is_partial = [left.shown, right.shown], self.join.is_sample
        seen = Observation("joined", self.join.line, left.key_labels, is_partial=is_partial, tables=names)
        sizes = {"left": left.table.rows, "right": right.table.rows, "rows": self.rows}
        is_look_up = int((self.theirs > 1).sum() <= max((self.ours > 1).sum(), len(self.ours) / 2))
        yield replace(
            seen, numbers=sizes | {"alone": self.alone, "unused": self.unused, "is_look_up": is_look_up}
        )
        if near := self._near_misses():
            shown = [f"{show(ours)} against {show(theirs)}" for ours, theirs in islice(near.values(), 3)]
            yield replace(seen, fact="near-keys", count=int(self._counts[list(near)].sum()), examples=shown)
        elif 0 < self.alone < left.table.rows / 2 and self.join.how is None and self._adds_columns:
            shown = self._quoted(self._missing)
            yield replace(seen, fact="unmatched", count=self.alone, examples=shown, numbers=sizes)

    @property
    def _adds_columns(self) -> bool:
        """Whether it looks something up in another table. With only keys there, it would be a filter."""
        left, right = self.join.left, self.join.right
        return bool(right.rest) and left.name != right.name and not (self.theirs > 1).any()

    def _near_misses(self) -> dict[int, tuple[Any, Any]]:
        """Find each key that has no match, but another spelling on the other side."""
        if not len(self._missing) or not any(pa.types.is_large_string(key.type) for key in self._keys):
            return {}
        missing = self._missing[:MOST_COMPARED]
        ours = _values([key.take(missing) for key in self._keys])
        spelt = {_tidy(key): key for key in _values([key[:MOST_COMPARED] for key in self._their_keys])}
        pairs = zip(missing.tolist(), ours, map(_tidy, ours), strict=True)
        return {position: (key, spelt[plain]) for position, key, plain in pairs if plain in spelt}


def tally(columns: Sequence[Column]) -> tuple[list[Any], Rows]:
    """Return the distinct combinations of values, as an array for each column, and how often each occurs."""
    arrays = [Cells(column).exact for column in columns]
    if len(arrays) == 1:
        values, counts = pc.value_counts(arrays[0]).flatten()
        return [values], counts.to_numpy()
    numbers = codes(arrays, [array[:0] for array in arrays])[0]
    counts = np.bincount(numbers)
    rows = np.zeros(len(counts), np.int64)
    rows[numbers] = np.arange(len(numbers))
    return [array.take(rows) for array in arrays], counts


def twins(columns: Sequence[Column]) -> int:
    """Count the rows that repeat an earlier one."""
    counts = tally([column.head(MOST_COMPARED) for column in columns[:MOST_COLUMNS]])[1]
    return int(counts.sum()) - len(counts)


def _in_one_type(*keys: Any) -> list[Any]:
    """A column of whole numbers becomes floats for a single null."""
    has_floats = any(pa.types.is_floating(key.type) for key in keys)
    return [key.cast(pa.float64(), safe=False) if has_floats else key for key in keys]


def _tidy(key: Any) -> object:
    return tuple(map(tidy, key)) if isinstance(key, tuple) else tidy(key)


def _values(keys: Sequence[Any]) -> list[Any]:
    """A whole number reads better as it was written, also among floats."""
    columns = [
        [int(v) if isinstance(v, float) and v.is_integer() else v for v in key.to_pylist()] for key in keys
    ]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

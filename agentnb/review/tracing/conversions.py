"""What a call made of each value of a column. A chain of calls is followed back to what was typed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import numpy as np

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.cells import Rows, spread
from agentnb.review.tracing.texts import examples, is_read_from
from agentnb.values.scalars import plain
from agentnb.values.table import Column

MOST_ROWS = 10_000  # of each sort that are read: from all over the column, lost, and kept
_READ_IN_FULL = 8  # conversions, after which a tenth of those rows is
_PROBED = 200
How = Literal[
    "text",  # trims or replaces
    "test",  # asks something of the text, or takes a slice of it
    "match",  # compares it with some values
    "parse",  # reads a number or a date, or picks out a part
    "guess",  # the same, and leaves the order of day and month to the parser
    "look-up",
    "bins",
    "function",  # the code's own, which may do any of these
    "fill",  # takes some values from another column
    "unseen",  # only the two columns are known, and they may have nothing to do with each other
]


@dataclass(frozen=True, eq=False)
class Conversion:
    how: How
    line: int
    label: str  # of the column where the chain began
    size: int
    rows: dict[int, tuple[Any, Any]]  # by position: a value as it was typed, and what became of it
    nulls: int  # in its output
    known: Collection[Any] = ()  # the keys of a look-up, or the values to match
    is_partial: bool = False  # some rows were not read
    has_all_lost: bool = True
    inputs: dict[int, Any] = field(default_factory=dict)  # by position: what this call was given
    parent: "Conversion | None" = None  # which made that

    @cached_property
    def pairs(self) -> Counter[tuple[Any, Any]]:
        return Counter(self.rows.values())

    @cached_property
    def lost(self) -> dict[Any, int]:
        return {raw: times for (raw, value), times in self.pairs.items() if value is None}

    @cached_property
    def kept(self) -> dict[Any, Any]:
        return {raw: value for raw, value in self.pairs if value is not None}

    @cached_property
    def origins(self) -> dict[Any, Any]:
        """For each text that it made, one of those that were typed."""
        return {
            value: raw for raw, value in self.kept.items() if isinstance(value, str) and isinstance(raw, str)
        }

    @cached_property
    def is_parser(self) -> bool:
        """Whether what it gave is mostly the number or the date that the text spells, or else nothing."""
        pairs = list(islice(((raw, value) for raw, value in self.kept.items() if value), _PROBED))
        return sum(is_read_from(*pair) for pair in pairs) > len(pairs) / 2 if pairs else self.how != "unseen"

    def observe(self, fact: Fact, raws: Collection[Any]) -> Iterator[Observation]:
        if found := [(raw, value, times) for (raw, value), times in self.pairs.items() if raw in raws]:
            is_null = all(value is None for _, value, _ in found)
            yield Observation(
                fact,
                self.line,
                [self.label],
                sum(times for *_, times in found),
                examples(raw for raw, *_ in found),
                not self.has_all_lost if is_null else self.is_partial,
                numbers={"nulls": self.nulls} if is_null else {},
            )

    def holds(self, label: str, values: Iterable[Any]) -> bool:
        """Say whether these may be some of what it gave, as after a filter."""
        return label == self.label and all(value in self.origins for value in values)

    def is_beside(self, other: "Conversion") -> bool:
        """Say whether both began with one column, and not with those of one name in two tables."""
        if self.label != other.label:
            return False
        if self.size == other.size:
            return all(
                self.rows[row][0] == other.rows[row][0] for row in self.rows.keys() & other.rows.keys()
            )
        some, more = sorted((self, other), key=lambda each: each.size)
        return more.is_partial or {raw for raw, _ in some.pairs} <= {raw for raw, _ in more.pairs}

    def made(self, size: int, values: dict[int, Any]) -> bool:
        """Say whether these are, row for row, what it gave."""
        shared = values.keys() & self.rows.keys() if size == self.size else ()
        return bool(shared) and all(values[row] == self.rows[row][1] for row in shared)


class Conversions:
    def __init__(self) -> None:
        self._all: list[Conversion] = []

    def __iter__(self) -> Iterator[Conversion]:
        return iter(self._all)

    def add(
        self,
        how: How,
        line: int,
        before: Column,
        after: Column,
        known: Collection[Any] = (),
        is_sample: bool = False,
    ) -> None:
        size, label = len(before.native), label_of(before)
        rows, has_all_lost = _rows_to_read(before, after, is_brief=len(self._all) >= _READ_IN_FULL)
        given = {row: raw for row, raw in cells(before, rows).items() if raw is not None}
        typed, earlier = given, [each for each in reversed(self._all) if each.origins]
        if parent := next((each for each in earlier if each.made(size, given)), None):
            typed = {row: parent.rows.get(row, [raw])[0] for row, raw in given.items()}
        elif parent := next((each for each in earlier if each.holds(label, given.values())), None):
            typed = {row: parent.origins[raw] for row, raw in given.items()}
        values = cells(after, rows)
        self._all.append(
            Conversion(
                how,
                line,
                parent.label if parent else label,
                size,
                {row: (raw, values[row]) for row, raw in typed.items()},
                int(np.count_nonzero(after.nulls)),
                known,
                is_partial=is_sample or len(rows) < size,
                has_all_lost=has_all_lost and not is_sample,
                inputs=given,
                parent=parent,
            )
        )

    def fill(self, line: int, before: Column, after: Column, is_constant: bool) -> None:
        """A constant makes up for a key that a look-up lacks, but not for a value that was not read."""
        size = len(before.native)
        for parent in reversed(self._all):
            if parent.lost and parent.size == size and (parent.how == "look-up" or not is_constant):
                rows = np.array(list(parent.rows))
                if parent.made(size, cells(before, rows)):
                    pairs = {row: (parent.rows[row][0], value) for row, value in cells(after, rows).items()}
                    nulls, is_partial = after.count_nulls(), parent.is_partial
                    return self._all.append(
                        Conversion("fill", line, parent.label, size, pairs, nulls, is_partial=is_partial)
                    )
        return None

    def beside(self, conversion: Conversion) -> list[Conversion]:
        """List the others that began with the same column, but for those that led to this one."""
        chain = [conversion]
        while parent := chain[-1].parent:
            chain.append(parent)
        return [each for each in self._all if each not in chain and each.is_beside(conversion)]


def label_of(column: Column) -> str:
    return "" if column.label is None else str(column.label)


def cells(column: Column, rows: Rows) -> dict[int, Any]:
    picked = column.native.iloc[rows] if hasattr(column.native, "iloc") else column.series[rows]
    return dict(zip(rows.tolist(), map(plain, picked.to_list()), strict=True))


def _rows_to_read(before: Column, after: Column, is_brief: bool) -> tuple[Rows, bool]:
    """Also say whether all that became null are among them. One such value is found in any number of rows."""
    size = len(before.native)
    rows = np.arange(0, size, (-(-size // MOST_ROWS) or 1) * (10 if is_brief and size > MOST_ROWS / 5 else 1))
    if len(rows) == size or not after.nulls.any():
        return rows, True
    lost = np.flatnonzero(after.nulls & ~before.nulls)
    if not (has_all := len(lost) <= MOST_ROWS):
        lost = spread(lost, 100 * MOST_ROWS)
        lost = spread(lost[before.series[lost].is_first_distinct().to_numpy()], MOST_ROWS)
    kept = spread(np.flatnonzero(~after.nulls), MOST_ROWS) if 2 * after.nulls.sum() > size else rows
    return np.unique(np.concatenate([rows, lost, kept])), has_all

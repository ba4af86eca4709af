"""Rows that were left out or miscounted for their nulls, or grouped or sorted by how they are spelt."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.cells import Cells
from agentnb.review.tracing.conversions import MOST_ROWS, label_of
from agentnb.review.tracing.joins import MOST_COLUMNS, MOST_COMPARED, twins
from agentnb.review.tracing.texts import DateText, examples, tidy
from agentnb.values.table import Column, Mask, Table

_MOST_COLUMNS = 200
_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?")


class Nulls:
    """What a call did with nulls, where a later call or the result decides whether it matters."""

    def __init__(self) -> None:
        self.ungrouped: list[Observation] = []  # by the last grouping, which matters to counts and sums
        self._invented: dict[tuple[int, float], Observation] = {}  # by the rows and the sum of what it made
        # A line, the labels of its table, and the nulls of each column in the rows that it dropped.
        self._dropped: list[tuple[int, list[str], dict[str, Mask]]] = []

    def invented(self, fact: Fact, line: int, before: Column, after: Column) -> None:
        """It made false, or 0, of the nulls."""
        for seen in null_keys(fact, line, [before]):
            rows, total = _signature(after)
            self._invented[rows, total] = seen
            if after.dtype == "bool":  # it may yet be negated
                self._invented[rows, rows - total] = seen

    def averaged(self, line: int, column: Column) -> Iterator[Observation]:
        """A mean should leave out the rows that nobody knows of."""
        if self._invented and (seen := self._invented.get(_signature(column))) and not column.nulls.any():
            yield seen

    def dropped(self, line: int, table: Table) -> None:
        """Every row with a null in any column was."""
        columns = table.first_columns(_MOST_COLUMNS)
        masks = {label_of(column): column.nulls for column in columns if column.nulls.any()}
        gone = np.any([*masks.values()], axis=0)
        self._dropped.append(
            (line, [*map(str, table.labels)], {label: mask[gone] for label, mask in masks.items()})
        )

    def needless(
        self, is_named: Callable[[str], bool], is_used: Callable[[str], bool]
    ) -> Iterator[Observation]:
        """Find the rows that were dropped only for columns that the code had no use for."""
        for line, every, masks in self._dropped:
            if not any(map(is_named, every)):  # it picks no column, and so uses all
                continue
            has_cause = np.any([mask for label, mask in masks.items() if is_used(label)], axis=0)
            unused = {label: mask & ~has_cause for label, mask in masks.items() if not is_used(label)}
            if labels := [label for label, mask in unused.items() if mask.any()]:
                rows = int(np.any([*unused.values()], axis=0).sum())
                yield Observation("null-columns", line, labels[:6], rows)


def _signature(column: Column) -> tuple[int, float]:
    return len(column.native), float(column.series.sum())


def null_keys(fact: Fact, line: int, keys: Sequence[Column], least: int = 1) -> Iterator[Observation]:
    for key in keys:
        if (nulls := key.count_nulls()) >= least:
            yield Observation(fact, line, [label_of(key)], nulls)


def spelt_apart(line: int, keys: Sequence[Column]) -> Iterator[Observation]:
    for key in keys:
        spellings: dict[str, list[str]] = {}
        for text in _texts(key):
            spellings.setdefault(" ".join(text.casefold().split()), []).append(text)
        split = [text for plain, texts in spellings.items() if plain and len(texts) > 1 for text in texts]
        if split and _would_merge(key, [other for other in keys if other is not key]):
            yield Observation("split", line, [label_of(key)], len(split), examples(split))


def _would_merge(key: Column, others: Sequence[Column]) -> bool:
    """The rest of the key may tell two spellings apart anyway, as a state does two towns."""
    if not others:
        return True
    texts, codes = key.head(MOST_COMPARED).encoded
    tidied = Column(key.label, pa.chunked_array([np.array([tidy(text) for text in texts])[codes]]))
    return twins([tidied, *others]) > twins([key, *others])


def chosen_by_order(line: int, table: Table, keys: Sequence[Column]) -> Iterator[Observation]:
    """Find the columns in which rows that are taken for duplicates differ."""
    if dropped := twins(keys):
        columns = table.first_columns(MOST_COLUMNS)
        if differing := [label_of(column) for column in columns if twins([*keys, column]) < dropped]:
            labels, is_partial = [*map(label_of, keys)], table.rows > MOST_COMPARED
            yield Observation("unordered", line, labels, dropped, is_partial=is_partial, others=differing)


def in_another_order(line: int, label: str, left: Table, right: Table) -> Iterator[Observation]:
    """Their rows are paired by position. See if both have the same keys, in other places."""
    for key in (column for column in left.first_columns(MOST_COLUMNS) if column.label in right.labels):
        pair = key, right.at(right.labels.index(key.label))
        ours, theirs = (Cells(column.head(MOST_COMPARED)).exact for column in pair)
        if key.dtype.startswith("float") or ours.type != theirs.type or ours.equals(theirs):
            continue
        if ours.sort().equals(theirs.sort()):
            yield Observation("by-position", line, [label], others=[label_of(key)])
            return


def stacked_apart(line: int, labels: Sequence[object]) -> Iterator[Observation]:
    spellings = Counter(map(tidy, set(labels)))
    if split := [str(label) for label in labels if spellings[tidy(label)] > 1]:
        yield Observation("stacked", line, split)


def ordered_as_text(line: int, keys: Sequence[Column], is_a_measure: bool = False) -> Iterator[Observation]:
    """Dates that end in their year are in no order of time, whichever of day and month comes first."""
    for key in keys:
        yield from _numbers_as_text(line, key, is_a_measure)
        probed = [DateText.of(text) for text in _texts(key.head(20))]
        if any(date and date.form != "ISO" for date in probed):
            dates = [(text, date) for text in sorted(_texts(key)) if (date := DateText.of(text))]
            step = -1 if any(date.first > 12 for _, date in dates) else 1
            days = [(text, (date.year, *(date.first, date.second)[::step])) for text, date in dates]
            if wrong := [f"{a!r} came before {b!r}" for (a, one), (b, two) in pairwise(days) if one > two]:
                yield Observation("text-order", line, [label_of(key)], examples=wrong[:1])


def _numbers_as_text(line: int, key: Column, is_a_measure: bool) -> Iterator[Observation]:
    """Mere digits may be ids, whose order as text is as good as any."""
    probed = _texts(key.head(20)) if key.dtype == "str" else []
    if probed and all(map(_NUMBER.fullmatch, probed)) and (is_a_measure or not all(map(str.isdigit, probed))):
        numbers = sorted(filter(_NUMBER.fullmatch, _texts(key)))
        pairs = (
            (a, b) for a, b in pairwise(numbers) if float(a.replace(",", "")) > float(b.replace(",", ""))
        )
        if wrong := next(pairs, None):
            yield Observation(
                "number-order", line, [label_of(key)], examples=["{!r} came before {!r}".format(*wrong)]
            )


def _texts(key: Column) -> list[str]:
    if key.dtype not in ("str", "category"):
        return []
    values = key.sample(10 * MOST_ROWS).encoded[0]
    return [value for value in values[:MOST_ROWS] if isinstance(value, str)]

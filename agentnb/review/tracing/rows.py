"""Rows that were left out or miscounted for their nulls, or grouped or sorted by how they are spelt."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from agentnb.protocol.observations import Observation
from agentnb.review.tracing.conversions import MOST_ROWS
from agentnb.review.tracing.texts import DateText, examples
from agentnb.values.table import Column, Mask, Table

_MOST_COLUMNS = 200


class Nulls:
    def __init__(self) -> None:
        self._compared: dict[tuple[int, int], Observation] = {}  # by its rows, and how many came out true
        self._dropped: list[tuple[int, dict[str, Mask]]] = []  # a line, and each column's nulls in its rows

    def compared(self, line: int, column: Column, result: Mask) -> None:
        if nulls := column.count_nulls():
            seen = Observation("null-compared", line, [_label(column)], nulls)
            trues = int(np.count_nonzero(result))
            self._compared[len(result), trues] = self._compared[len(result), len(result) - trues] = seen

    def averaged(self, flags: Mask) -> Iterator[Observation]:
        """A share of such flags has the rows that nobody knows of among all that it counts."""
        yield from filter(None, [self._compared.get((len(flags), int(np.count_nonzero(flags))))])

    def dropped(self, line: int, table: Table) -> None:
        """All the rows with a null in any column were."""
        columns = map(table.at, range(min(len(table.labels), _MOST_COLUMNS)))
        masks = {_label(column): column.nulls for column in columns if column.nulls.any()}
        gone = np.any([*masks.values()], axis=0)
        self._dropped.append((line, {label: mask[gone] for label, mask in masks.items()}))

    def needless(self, is_used: Callable[[str], bool]) -> Iterator[Observation]:
        """Find the rows that were dropped only for columns that the code had no use for."""
        for line, masks in self._dropped:
            has_cause = np.any([mask for label, mask in masks.items() if is_used(label)], axis=0)
            unused = {label: mask & ~has_cause for label, mask in masks.items() if not is_used(label)}
            if labels := [label for label, mask in unused.items() if mask.any()]:
                rows = int(np.any([*unused.values()], axis=0).sum())
                yield Observation("null-columns", line, labels[:6], rows)


def grouped(line: int, key: Column, drops_nulls: bool) -> Iterator[Observation]:
    if drops_nulls and (nulls := key.count_nulls()):
        yield Observation("null-groups", line, [_label(key)], nulls)
    spellings: dict[str, list[str]] = {}
    for text in _texts(key):
        spellings.setdefault(" ".join(text.casefold().split()), []).append(text)
    if split := [text for texts in spellings.values() if len(texts) > 1 for text in texts]:
        yield Observation("split", line, [_label(key)], len(split), examples(split))


def sorted_as_text(line: int, key: Column) -> Iterator[Observation]:
    """Dates that end in their year are in no order of time, whichever of day and month comes first."""
    texts = _texts(key)
    dates = [DateText.of(text) for text in texts[:20]]
    if dates and all(dates) and any(date and date.form != "ISO" for date in dates):
        known = [(text, date) for text in sorted(texts) if (date := DateText.of(text))]
        step = -1 if any(date.first > 12 for _, date in known) else 1
        days = [(text, (date.year, *(date.first, date.second)[::step])) for text, date in known]
        if wrong := [f"{a!r} came before {b!r}" for (a, one), (b, other) in pairwise(days) if one > other]:
            yield Observation("text-order", line, [_label(key)], examples=wrong[:1])


def _texts(key: Column) -> list[str]:
    if key.dtype not in ("str", "category"):
        return []
    values = key.every(-(-len(key.native) // (10 * MOST_ROWS)) or 1).encoded[0]
    return [value for value in values[:MOST_ROWS] if isinstance(value, str)]


def _label(column: Column) -> str:
    return "" if column.label is None else str(column.label)

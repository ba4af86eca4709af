"""Tell the model of a workbook: some rows of each sheet as they are, and what all its cells hold."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import groupby, islice, pairwise

from agentnb.context.cell_secrets import secrets_among
from agentnb.context.sheet_labels import label_rows, labels_in
from agentnb.context.sheets import Error, Place, Sheet
from agentnb.text.masking import MASK
from agentnb.text.phrases import and_more, clip, count, first_few
from agentnb.values.scalars import show
from agentnb.values.snapshots.catalog import fitting, is_mentioned, typed_name

_USEFUL = 400  # characters for one sheet
_FIRST, _LAST, _MOST = 8, 3, 24  # rows that are shown
_KINDS = {bool: "bool", int: "number", float: "number", Error: "error"}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*")
_NUMERIC_TEXT, _UNSAVED = "numeric text", "formula with no saved value"
_CAVEATS = {
    _NUMERIC_TEXT: "`pd.read_excel` can turn numeric text into numbers, and so drop leading zeros, unless "
    "it is given `dtype`.",
    _UNSAVED: "A formula with no saved value is read as blank.",
}


def describe_sheets(sheets: Sequence[Sheet], sample: bool, mentioned: Set[str], room: int) -> list[str]:
    """In the workbook's order. Those that the task mentions get the room first, and the rest are named."""
    described: dict[int, str] = {}
    room -= min(room // 4, sum(len(sheet.name) + 12 for sheet in sheets[1:]))
    queue = sorted(range(len(sheets)), key=lambda at: not is_mentioned(sheets[at].name, mentioned))
    for done, at in enumerate(queue):
        if described and room < _USEFUL // 2 and sheets[at].rows:
            continue
        left = sum(bool(sheets[later].rows) for later in queue[done:]) or 1
        share = room // (min(left, 2) if is_mentioned(sheets[at].name, mentioned) else min(left, 4))
        described[at] = _Description(sheets[at], sample, mentioned).text(max(share, _USEFUL))
        room -= len(described[at])
    lines = [
        described.get(at) or f"- sheet {sheet.name!r}{' (hidden)' * sheet.is_hidden}"
        for at, sheet in enumerate(sheets)
        if at in described or at < 50
    ]
    lines += [f"- and {len(sheets) - len(lines):,} more"] * (len(lines) < len(sheets))
    return lines + [caveat for kind, caveat in _CAVEATS.items() if any(kind in line for line in lines)]


def _kind(cell: object) -> str:
    if isinstance(cell, str):
        return _NUMERIC_TEXT if _NUMBER.fullmatch(cell) else "text" if cell.strip() else "spaces"
    return "datetime" if isinstance(cell, dt.datetime) else _KINDS.get(type(cell), type(cell).__name__)


def _letter(column: int) -> str:
    rest, last = divmod(column, 26)
    return (_letter(rest - 1) if rest else "") + chr(ord("A") + last)


def _spans(numbers: Iterable[int], name: Callable[[int], str] = str) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return first_few([name(run[0]) + f"-{name(run[-1])}" * (len(run) > 1) for run in runs], 8)


class _Description:
    def __init__(self, sheet: Sheet, sample: bool, mentioned: Set[str]) -> None:
        self._sheet, self._sample, self._mentioned = sheet, sample, mentioned
        self._kinds = {n: {at: _kind(cell) for at, cell in row.items()} for n, row in sheet.rows.items()}
        for number, at in sheet.unsaved:
            self._kinds.setdefault(number, {})[at] = _UNSAVED
        self._numbers = sorted(self._kinds)
        self._columns = sorted(set[int]().union(*self._kinds.values()))
        self._label_rows = label_rows(sheet)
        self._top = max(self._label_rows, default=0)
        self._labels = labels_in(sheet, self._top)
        self._uses = Counter(self._labels.values())
        self._body = [number for number in self._numbers if number > self._top]
        self._secret: set[Place] = {
            (number, found.column)
            for found in (secrets_among(sheet.rows) if sample else ())
            for number in found.rows
            if not {number, found.header} <= set(self._label_rows)
        }

    def text(self, room: int) -> str:
        start = f"- sheet {self._sheet.name!r}{' (hidden)' * self._sheet.is_hidden}: "
        if not self._numbers:
            return start + ("its first rows are blank" if self._sheet.is_cut else "empty")
        facts = "\n  ".join([start + self._size(), *self._layout()])
        is_tight = room < 2 * _USEFUL
        kinds, columns = self._column_kinds(max(room - len(facts), 200) // (1 if is_tight else 2))
        rows = self._rows(columns, room - len(facts) - len(kinds))
        return "\n  ".join([facts, *rows, kinds])

    def _size(self) -> str:
        sheet = self._sheet
        if sheet.is_cut:
            return f"only its first {self._numbers[-1]} rows were read, and what follows is of those."
        last = max(sheet.rows, default=0)
        width = max((max(row) + 1 for row in sheet.rows.values()), default=0)
        rows = count(max(last - 1, 0), "row")
        gives = f"`pd.read_excel` by default takes row 1 for the header, and gives {rows}"
        if not (unread := sheet.unread):
            return f"{gives}, {count(width, 'column')}."
        read = f"the first {unread[0] - 1} rows and rows {unread.stop}-{last}"
        return f"{gives}. What follows is only of {read}."

    def _layout(self) -> Iterator[str]:
        sheet = self._sheet
        blank = (n for n in range(1, self._numbers[-1]) if n not in self._kinds and n not in sheet.unread)
        used = range(self._columns[-1] + 1)
        lists = {
            "Blank, by row number": _spans(blank),
            "Blank, by column letter": _spans(sorted(set(used).difference(self._columns)), _letter),
            "Hidden rows, which are read too": _spans(sheet.hidden_rows),
            "Hidden columns, which are read too": _spans(filter(used.count, sheet.hidden_columns), _letter),
            "Merged, with the value in the first cell only": first_few([m.name for m in sheet.merged], 12),
        }
        return (f"{name}: {items}" for name, items in lists.items() if items)

    def _column_kinds(self, room: int) -> tuple[str, list[int]]:
        """The line, and the columns that it had room for."""
        tallies = {at: Counter[str]() for at in self._columns}
        for number in self._body:
            for at, kind in self._kinds[number].items():
                tallies[at][kind] += 1
        parts = [self._column(at, tally) for at, tally in tallies.items()]
        top = [self._labels, *(islice(self._sheet.rows.values(), _FIRST) if self._sample else ())]
        wanted = {at for row in top for at, cell in row.items() if is_mentioned(str(cell), self._mentioned)}
        shown = fitting(parts, [n for n, at in enumerate(self._columns) if at in wanted], room)
        start = f"The {count(len(self._body), 'filled row')}"
        start += " that were read" * bool(self._sheet.unread or self._sheet.is_cut)
        start += f" below row {self._top}" if self._top else ", with any title or header"
        if not (self._top or self._sample):
            start = f"Its first row may be data and is not shown. {start}"
        line = f"{start}, by column: {', '.join(and_more([parts[n] for n in shown], len(parts)))}"
        return line, [self._columns[n] for n in shown]

    def _column(self, at: int, tally: Counter[str]) -> str:
        name = typed_name(self._labels[at]) if at in self._labels else ""
        if self._uses[self._labels.get(at)] != 1:
            name = f"{_letter(at)} {name}".rstrip()
        counts = [f"{cells:,} {kind}" for kind, cells in tally.most_common()[1:]]
        if tally and (blank := len(self._body) - tally.total()):
            counts.append(f"{blank:,} blank")
        kinds = " or ".join(kind for kind, _ in tally.most_common()) or "blank"
        return f"{name} {kinds}" + f" ({', '.join(counts)})" * bool(counts)

    def _rows(self, columns: list[int], room: int) -> list[str]:
        lines: dict[int, str] = {}
        for number in dict.fromkeys(self._telling_rows()):
            line = f"row {number}: {self._cells(number, columns)}"
            if len(lines) == _MOST or (room := room - len(line) - 6) < 0:
                break
            lines[number] = line
        order = {number: at for at, number in enumerate(self._numbers)}
        shown, next_up = [], 0
        for number in sorted(lines):
            shown += ["…"] * (order[number] > next_up) + [lines[number]]
            next_up = order[number] + 1
        return shown + ["…"] * (bool(lines) and (next_up < len(order) or self._sheet.is_cut))

    def _telling_rows(self) -> Iterator[int]:
        """The most telling first: its ends, and each row that is the first of its sort."""
        numbers, body = self._numbers, self._body
        yield from (*self._label_rows, *body[:2], numbers[0], numbers[-1])
        yield from (*numbers[: _FIRST // 2], *numbers[-_LAST:])
        seen: set[tuple[int, str | None]] = set()
        for number in body:
            kinds = {(at, self._kinds[number].get(at)) for at in self._columns[:50]}
            if not kinds <= seen:
                seen |= kinds
                yield number
        gaps = [(a, b) for a, b in pairwise(body) if b > a + 1 and b - 1 not in self._sheet.unread]
        yield from (number for pair in gaps[:3] for number in pair)
        yield from numbers[: len(numbers) - len(body)]
        if self._sample:
            yield from numbers if len(numbers) <= _MOST else body[:_FIRST]

    def _cells(self, number: int, columns: list[int]) -> str:
        kinds = self._kinds[number]
        shown = sorted(kinds if len(kinds) <= 3 else kinds.keys() & columns)
        return ", ".join(and_more([f"{_letter(at)} {self._cell((number, at))}" for at in shown], len(kinds)))

    def _cell(self, place: Place) -> str:
        sheet, (number, at) = self._sheet, place
        if not (self._sample or number in self._label_rows):
            kind = self._kinds[number][at]
            return kind + " (by a formula)" * (place in sheet.formulas and kind != _UNSAVED)
        if place in self._secret:
            return MASK
        cell = sheet.rows.get(number, {}).get(at)
        width = 200 if len(self._kinds[number]) <= 2 else 80 if number <= self._top else 40
        text = "blank" if cell is None else cell.text if isinstance(cell, Error) else show(cell, width)
        notes = [f"={clip(formula, 40)}"] if (formula := sheet.formulas.get(place)) else []
        notes += [f"shown as {sheet.formats[place]}"] if place in sheet.formats else []
        return text + f" ({', '.join(notes)})" * bool(notes and self._sample)

"""The tables of a database, a workbook or a file, as the model is told of them."""

import re
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass

from agentnb.text.masking import MASK
from agentnb.text.phrases import and_more, clip, count
from agentnb.text.words import is_among
from agentnb.values.describing.secret_labels import Quotes, is_no_secret
from agentnb.values.scalars import show

EXAMPLE_ROWS = 3
_USEFUL = 250  # characters for one table


@dataclass(frozen=True)
class TableEntry:
    """Rows are counted and read only for the tables that there is room to describe."""

    name: str  # as code would write it
    columns: Sequence[tuple[str, str]]  # name and type
    count_rows: Callable[[], int | None] = lambda: None
    first_rows: Callable[[], Sequence[Sequence[object]]] = tuple
    remark: str = ""


def describe_tables(
    tables: Sequence[TableEntry], sample: bool, mentioned: Set[str], room: int, quotes: Quotes = is_no_secret
) -> list[str]:
    """A line for each table, those that the task mentions first; if not all fit, the bare names of more."""

    def relevance(table: TableEntry) -> tuple[bool, int]:
        columns = sum(
            is_mentioned(name, mentioned)
            for name, _ in table.columns
            if len(name.encode(errors="replace")) > 2
        )
        return not is_mentioned(table.name.rpartition(".")[2], mentioned), -columns

    queue = sorted(tables, key=relevance)
    for_names = min(room // 4, sum(len(table.name) + 2 for table in queue[1:]))
    lines: list[str] = []
    for table in queue:
        free, left = room - for_names, len(queue) - len(lines)
        if lines and free < _USEFUL // 2:
            break
        share = max(free // (left if relevance(table)[0] else min(left, 2)), min(free, _USEFUL))
        lines.append(_table(table, sample, mentioned, share, quotes))
        room -= len(lines[-1]) + 1
    if rest := [table.name for table in queue[len(lines) :]]:
        lines.append(clip(f"- {len(rest):,} more: {', '.join(rest)}", room - 1))
    return lines


def _table(table: TableEntry, sample: bool, mentioned: Set[str], room: int, quotes: Quotes) -> str:
    facts, rows = [table.remark], []
    with suppress(Exception):  # one damaged table must not hide the others
        if (total := table.count_rows()) is not None:
            facts.append(count(total, "row"))
        rows = list(table.first_rows()) if sample else []
    facts.append(count(len(table.columns), "column"))
    start = f"- {clip(table.name, 120)}: {', '.join(filter(None, facts))}"
    parts = [f"{typed_name(name)} {type_text(dtype, sample)}".strip() for name, dtype in table.columns]
    first = [i for i, (name, _) in enumerate(table.columns) if is_mentioned(name, mentioned)]
    text, shown = with_columns(start, parts, first, room)
    secret = [i for i in shown if rows and not quotes(table.columns[i][0], [row[i] for row in rows])]
    for row in rows[:EXAMPLE_ROWS] if shown else ():
        line = f"\n  e.g. {', '.join(MASK if i in secret else show(row[i], 30) for i in shown)}"
        if len(text) + len(line) <= room:
            text += line
    return text


def with_columns(start: str, parts: Sequence[str], first: Sequence[int], room: int) -> tuple[str, list[int]]:
    """A table's line, and the positions of the columns that it had room for."""
    shown = fitting(parts, first, room - len(start) - 25)
    named = ", ".join(and_more([parts[i] for i in shown], len(parts)))
    return f"{start}: {named}" if parts else start, shown


def fitting(parts: Sequence[str], first: Sequence[int], room: int, gap: int = 2) -> list[int]:
    """The positions, in order, of as many parts as fit in a list. Those in `first` get the room first."""
    chosen = []
    for i in dict.fromkeys([*first, *range(len(parts))]):
        if (room := room - len(parts[i]) - gap) < 0:
            break
        chosen.append(i)
    return sorted(chosen)


def type_text(dtype: str, sample: bool) -> str:
    """An enum's values and a struct's fields are data."""
    return clip(dtype if sample else re.sub(r"(?s)\((?![\d, ]*\)$).*\)|<.*>", "", dtype), 100)


def is_mentioned(name: str, words: Set[str]) -> bool:
    return is_among(name, words) or is_among(name.replace("_", " "), words)


def typed_name(name: object) -> str:
    """The label, quoted when a model could not otherwise tell how to type it."""
    return name if isinstance(name, str) and len(name) <= 80 and name.isidentifier() else show(name, 80)


def identifier(*parts: str) -> str:
    """A qualified name, quoted for SQL."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def as_typed(*parts: str) -> str:
    """A qualified name, quoted only where it has to be."""
    return ".".join(part if part.isidentifier() else identifier(part) for part in parts)

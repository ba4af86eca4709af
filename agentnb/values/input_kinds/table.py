"""pandas, polars and pyarrow tables and series as inputs."""

from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import chain, filterfalse
from typing import Any

from agentnb.text.phrases import and_more, clip, count
from agentnb.text.words import is_among
from agentnb.values.describing.outline import outline_column
from agentnb.values.describing.profile import brief, profile
from agentnb.values.describing.secret_labels import first_cells
from agentnb.values.input_kinds.base import Detail, InputKind, versioned
from agentnb.values.input_kinds.other_object import class_name
from agentnb.values.introspect import package_of
from agentnb.values.packing.pack import Packed, TooLarge
from agentnb.values.scalars import listing, plain, show
from agentnb.values.snapshots.catalog import typed_name
from agentnb.values.table import Column, Table, as_table, table_or_array

_EXAMPLES = 3
_WIDE = 10  # past this many columns, those that the task does not mention get one example
_MOST_CATEGORIES = 20
_ROWS_SEARCHED = 500_000
_MOST_SEARCHED = 2000  # labels


class TableKind(InputKind):
    def matches(self, value: Any) -> bool:
        return as_table(value) is not None

    def pack(self, value: Any, limit: int) -> Packed:
        # polars would copy the whole table before its size is known.
        if type(value).__module__.startswith("polars") and value.estimated_size() > limit:
            raise TooLarge
        return super().pack(value, limit)

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        table = table_or_array(value)
        text = f"{_kind(value, table)}, {count(table.rows, 'row')}"
        if table.index_names:
            text += f", index {', '.join(map(typed_name, table.index_names))}"
        if table.is_series:
            return f"{text}, {_declared_dtype(table.at(0))}"
        asked = [i for i, label in enumerate(table.labels[:_MOST_SEARCHED]) if is_mentioned(label, mentioned)]
        columns, room = {}, limit - len(text) - 40
        for i in chain(asked, filterfalse(set(asked).__contains__, range(len(table.labels)))):
            column = f"{typed_name(table.labels[i])} {_declared_dtype(table.at(i))}"
            if (room := room - len(column) - 2) < 0:
                break
            columns[i] = column
        shown = and_more([columns[i] for i in sorted(columns)], len(table.labels))
        return f"{text}; columns {', '.join(shown)}"

    def describe(self, value: Any, detail: Detail) -> str:
        table, sample = table_or_array(value), detail.sample
        # A stored document is found by the plain wording.
        lines = [
            f"{_kind(value, table) if detail.profile else versioned(table.kind)}, {count(table.rows, 'row')}"
        ]
        if not table.is_series:
            lines[0] += f", {count(len(table.labels), 'column')}"
        for level in table.index_columns()[:4]:
            name = "index" if level.label is None else f"index {typed_name(level.label)}"
            lines.append(_line(name, level, table.rows, detail))
        if table.is_series:
            # A row taken out of a frame is named after its index value.
            named = sample and plain(getattr(value, "name", None)) not in (None, "")
            name = f"values, named {show(table.labels[0])}" if named else "values"
            return "\n".join([*lines, _line(name, table.at(0), table.rows, detail)])
        asked = [i for i, label in enumerate(table.labels) if is_mentioned(label, detail.mentioned)]
        rest = sorted(set(range(len(table.labels))).difference(asked))
        if not sample and table.pandas_index is not None and any(n is not None for n in value.columns.names):
            # pandas names the column axis after the column whose values became the labels.
            lines.append("- the column labels are data, as after a pivot, and are not listed")
            asked, rest = [], []
        room = detail.limit - len("\n".join(lines))
        return "\n".join([*lines, *_column_lines(table, asked, rest, detail, room)])


def _kind(value: Any, table: Table) -> str:
    """A subclass goes by its own name, with the columns to which it gives a role."""
    kind = type(value)
    if table.pandas_index is None or package_of(kind.__module__) == "pandas":
        return versioned(table.kind)
    state = ((name, getattr(value, name, None)) for name in (() if table.is_series else kind._metadata))
    roles = [f"; {name.strip('_')} {typed_name(part)}" for name, part in state if _is_label(part, table)]
    return f"{class_name(kind)} (a {versioned(table.kind)}{''.join(roles)})"


def _is_label(value: object, table: Table) -> bool:
    return isinstance(value, str) and value in table.labels


def _column_lines(
    table: Table, asked: list[int], rest: list[int], detail: Detail, room: int
) -> Iterator[str]:
    """A line for each column; if they do not all fit, lines for some and the bare names of more."""
    queue = [*asked, *rest]
    lines: dict[int, str] = {}
    for i in queue:
        examples = 1 if len(queue) > _WIDE and len(lines) >= len(asked) > 0 else _EXAMPLES
        lines[i] = _line(typed_name(table.labels[i]), table.at(i), table.rows, detail, examples)
        room -= len(lines[i]) + 1
        if room < 0:
            break
    else:
        yield from (lines[i] for i in sorted(lines))
        return
    ending = len(f"\n- {len(queue):,} more columns: , …")
    for_names = min(sum(len(line) for line in lines.values()) // 2, 20 * (len(queue) - len(lines) + 3))
    while lines and room < ending + (for_names if len(lines) > len(asked) else 0):
        room += len(lines.popitem()[1]) + 1
    yield from (lines[i] for i in sorted(lines))
    left, names = queue[len(lines) :], []
    for i in left:
        room -= len(name := typed_name(table.labels[i])) + 2
        if room < ending:
            names.append("…")
            break
        names.append(name)
    yield f"- {count(len(left), 'more column')}: {', '.join(names)}"


def _declared_dtype(column: Column) -> str:
    """What an object column holds would take a scan."""
    return " with ".join(filter(None, [bare_type(column.native_dtype), column.reference_system]))


def bare_type(dtype: str) -> str:
    """A category's values and a struct's fields are data."""
    return dtype.partition("(")[0].partition("<")[0]


def is_mentioned(label: Any, words: Set[str]) -> bool:
    return is_among(str(label), words)


def _line(name: str, column: Column, rows: int, detail: Detail, examples: int = _EXAMPLES) -> str:
    facts = outline_column(column)
    is_foreign = detail.profile and facts.dtype == "other"  # a type that another library has added
    parts = [
        _declared_dtype(column) if is_foreign else facts.dtype,
        *([count(facts.nulls, "null")] if facts.nulls else []),
    ]
    if detail.sample and facts.nulls < rows:
        with suppress(Exception):  # a cell that cannot be read costs only its own examples
            if not detail.quotes(
                column.label, first_cells(column) or [column.cell(int(column.nulls.argmin()))]
            ):
                return f"- {name}: {', '.join(parts)}, values not shown"
            categories = _categories(column, rows)
            parts.append(categories or _examples(column, min(rows, examples)))
            if detail.profile and not categories and rows > examples:
                parts[-1] = _distinct_examples(column, rows, examples)
                parts[-1] = "; ".join([parts[-1], *profile(column, rows)])
    return f"- {name}: {', '.join(parts)}"


def _categories(column: Column, rows: int) -> str:
    if column.dtype not in ("str", "category"):
        return ""
    if (order := column.order) and len(order) <= _MOST_CATEGORIES:
        return clip("values " + " < ".join(map(show, order)), 240)
    # Most text columns show within a few rows that they are no category.
    for size in (2 * _MOST_CATEGORIES, 2000, _ROWS_SEARCHED):
        values = [value for value in column.head(size).encoded[0] if value is not None]
        text = listing(values, _MOST_CATEGORIES)
        if len(values) > _MOST_CATEGORIES or len(text) > 240 or "…" in text:
            return ""
    if not values or (len(values) == rows and column.dtype == "str"):
        return ""
    return f"values {text}" if rows <= _ROWS_SEARCHED else f"values include {text}"


def _examples(column: Column, rows: int) -> str:
    cells = [column.cell(row) for row in range(rows)]
    text = "e.g. " + ", ".join(map(brief, cells))
    if all(cell is None for cell in cells):
        text += f", later {brief(column.cell(int(column.nulls.argmin())))}"
    return text


def _distinct_examples(column: Column, rows: int, most: int) -> str:
    """The first values that differ. A column that starts with one value is tried at places all along it."""
    shown: dict[str, None] = {}
    places = chain(range(min(rows, 10)), range(0, rows, -(-rows // 30)), [rows - 1])
    for cell in map(column.cell, places):
        if cell is not None:
            shown[brief(cell)] = None
        if len(shown) == most:
            break
    return "e.g. " + ", ".join(shown or [brief(column.cell(int(column.nulls.argmin())))])

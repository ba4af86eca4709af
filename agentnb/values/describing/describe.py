"""What a model is told about a value, and of its rows."""

import csv
import io
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from typing import Any

import narwhals as nw

from agentnb.text.phrases import clip
from agentnb.values.describing.outline import outline
from agentnb.values.describing.secret_labels import Quotes, is_no_secret
from agentnb.values.input_kinds.base import Detail
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.jupysql.results import arrow_of, is_result
from agentnb.values.lazy.tables import collect, eager, engine_of
from agentnb.values.scalars import show
from agentnb.values.table import as_table

_PREVIEW_COLUMNS = 12
_PREVIEW_WIDTH = 40
_PRINTED_ROWS, _WHOLE_ROWS = 20, 200
_ANSWER_ROWS, _ANSWER_COLUMNS, _ANSWER_WIDTH = 60, 20, 80


def describe(
    value: Any,
    *,
    sample: bool,
    mentioned: Collection[str] = (),
    limit: int = 2000,
    profile: bool = False,
    quotes: Quotes = is_no_secret,
) -> str:
    """At most `limit` characters about the value, which quote its data only if `sample`. Never raises.

    When not every column fits, those named by the words in `mentioned` come first. `quotes` says which may
    be quoted.
    """
    text = "object"
    with suppress(Exception):  # a user's object can raise anything
        detail = Detail(sample, limit, {word.casefold() for word in mentioned}, profile, quotes)
        text = kind_of(value).describe(value, detail)
    return clip(text, limit)


def preview(value: Any, rows: int = 5) -> list[list[str]]:
    """A header and the first rows of a table or series; nothing for any other value. Never raises."""
    with suppress(Exception):
        if table := as_table(eager(value)):
            index = table.index_columns()
            columns = [*index, *table.first_columns(_PREVIEW_COLUMNS)]
            more = ["…"] if len(index) + len(table.labels) > _PREVIEW_COLUMNS else []
            columns = columns[:_PREVIEW_COLUMNS]
            header = ["" if column.label is None else _bare(column.label) for column in columns]
            body = [[_bare(column.cell(row)) for column in columns] for row in range(min(rows, table.rows))]
            return [line + more for line in (header, *body)]
    return []


def answer_rows(value: Any) -> list[list[str]]:
    """A table as an answer: with its index, and whole unless it is long or wide. Never raises."""
    with suppress(Exception):
        if table := as_table(eager(value)):
            index = table.index_columns(numbered=True)
            shown = ends(len(table.labels), _ANSWER_COLUMNS, _ANSWER_COLUMNS // 2)
            columns = [*index, *(None if i is None else table.at(i) for i in shown)]
            header = ["…" if not c else "" if c.label is None else _bare(c.label) for c in columns]
            body = (
                ["…" if row is None or not c else _bare(c.cell(row), _ANSWER_WIDTH) for c in columns]
                for row in ends(table.rows, _ANSWER_ROWS, 5)
            )
            return [header, *body]
    return []


def ends(length: int, most: int, each: int) -> list[int | None]:
    """All the positions, or `each` from either end with None between."""
    return [*range(length)] if length <= most else [*range(each), None, *range(length - each, length)]


def _bare(cell: Any, width: int = _PREVIEW_WIDTH) -> str:
    if isinstance(cell, str):
        return clip(cell[: width + 1].replace("\n", "\\n"), width)
    if isinstance(cell, Decimal):  # as is each of DuckDB's sums of integers
        return clip(str(cell), width)
    return repr(float(without_noise(cell))) if isinstance(cell, float) else show(cell, width)


def without_noise(number: float) -> str:
    """A whole number keeps its digits: it may be an id, or a card's, which the filter knows only whole."""
    return f"{number:.0f}" if number.is_integer() and abs(number) < 1e19 else f"{number:.12g}"


def printable(value: Any) -> Any:
    """The first rows of a lazy table, which itself would print as a plan. Any other value as it is."""
    engine = engine_of(value)
    if not (engine and (first := collect(engine, value.limit(_PRINTED_ROWS + 1)))):
        return value
    lines = [", ".join(row) for row in answer_rows(first.table[:_PRINTED_ROWS])]
    return "\n".join([*lines, *(["…"] if len(first.table) > _PRINTED_ROWS else [])])


def whole(value: Any, limit: int = 4000) -> str:
    """All of a small table as CSV, or of other small data; nothing for anything larger."""
    if engine := engine_of(value):
        with suppress(Exception):
            if first := collect(engine, value.limit(_WHOLE_ROWS + 1)):
                return whole(first.table, limit)
        return ""
    shape = outline(value)
    if is_result(value) and shape.rows is not None:
        return whole(arrow_of(value), limit)
    if (shape.rows or 0) > _WHOLE_ROWS:
        return ""
    text = ""
    if shape.kind.endswith(("DataFrame", "Table")):
        with suppress(Exception):
            frame = nw.from_native(value.reset_index() if shape.index else value, eager_only=True)
            lines = io.StringIO()
            csv.writer(lines, lineterminator="\n").writerows([frame.columns, *frame.rows()])
            text = f"a table\n{lines.getvalue().strip()}"
    elif isinstance(value, str | dict | list | tuple):
        text = value if isinstance(value, str) else repr(value)
    return text if len(text) <= limit else ""

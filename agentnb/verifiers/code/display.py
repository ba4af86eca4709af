"""A result as people see it: a table in its own library's words, and a value without noise. All is text."""

import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from html.parser import HTMLParser
from importlib import import_module
from itertools import count as counter
from typing import Any

import numpy as np

from agentnb.record import Grid
from agentnb.text.phrases import clip, count
from agentnb.values.describing.describe import ends, without_noise
from agentnb.values.lazy.tables import eager
from agentnb.values.scalars import show
from agentnb.values.table import Column, Table, as_table

_ROWS, _CUT_ROWS, _COLUMNS, _WIDTH = 60, 10, 20, 50  # pandas' defaults, for the other libraries too
_MOST_ROWS, _MOST_COLUMNS, _WIDEST = 200, 100, 500  # whatever the user's options, since all is saved
_DIGITS, _MEANT_DIGITS = 6, 10
_MOST_ITEMS, _LONGEST, _LINE = 200, 4000, 100


def grid_of(value: object, most_rows: int = _MOST_ROWS) -> Grid | None:
    """A table whole, or by its ends if it is long or wide. Never raises."""
    with suppress(Exception):  # a cell can hold any object
        if table := as_table(eager(value)):
            if table.pandas_index is not None:
                return _of_pandas(table, most_rows)
            rows = table.rows if table.rows <= min(most_rows, _ROWS) else _CUT_ROWS
            return _of_polars(table, rows) if table.kind.startswith("polars") else _of_arrow(table, rows)
    return None


def _of_pandas(table: Table, most_rows: int) -> Grid:
    option = import_module("pandas").get_option
    rows = min(option("display.max_rows") or most_rows, most_rows)
    if table.rows > rows:
        rows = min(option("display.min_rows") or rows, rows)
    columns = option("display.max_columns")  # 0 is a terminal's width
    columns = min(_MOST_COLUMNS if columns is None else columns or _COLUMNS, _MOST_COLUMNS)
    frame = table.native
    if table.is_series:
        frame = frame.to_frame("" if frame.name is None else frame.name)
    cells = _Cells(frame.to_html(max_rows=rows, max_cols=columns, notebook=True))
    head = [row for row in cells.head if any(row)]
    return Grid(head, cells.body, frame.index.nlevels, size=_size(table, rows, columns))


def _of_polars(table: Table, rows: int) -> Grid:
    # `_repr_html_` is this, but takes its number of rows from the process's environment.
    formatter = import_module("polars.dataframe._html").HTMLFormatter
    frame = table.native.to_frame() if table.is_series else table.native
    cells = _Cells("".join(formatter(frame, max_rows=rows, max_cols=_COLUMNS).render()))
    types = [cell or "" for row in cells.head[1:] for cell in row]
    return Grid(cells.head[:1], cells.body, types=types, size=_size(table, rows, _COLUMNS))


def _of_arrow(table: Table, rows: int) -> Grid:
    """Arrow has no table of its own to show."""
    shown = ends(table.rows, rows, rows // 2)
    columns = [
        ["..."] * (len(shown) + 1) if n is None else [str(table.labels[n]), *_texts(table.at(n), shown)]
        for n in ends(len(table.labels), _COLUMNS, _COLUMNS // 2)
    ]
    head, *body = ([clip(cell, _WIDTH) for cell in row] for row in zip(*columns, strict=True))
    return Grid([[*head]], [[*row] for row in body], size=_size(table, rows, _COLUMNS))


def _texts(column: Column, rows: list[int | None]) -> Iterator[str]:
    """Floats get the same number of decimals, so that their points line up."""
    cells = ["..." if row is None else column.cell(row) for row in rows]
    numbers = [_number(float(str(cell))) for cell in cells if isinstance(cell, float | np.floating)]
    decimals = max((len(number.partition(".")[2]) for number in numbers), default=0) or 1
    is_fixed = decimals < _MEANT_DIGITS and not any("e" in number for number in numbers)
    for cell in cells:
        if isinstance(cell, float | np.floating):
            yield f"{float(str(cell)):.{decimals}f}" if is_fixed else _number(float(str(cell)))
        else:
            yield str(cell).replace("\n", "\\n") if isinstance(cell, str | Decimal) else show(cell, _WIDTH)


def _size(table: Table, rows: int, columns: int) -> str:
    if 0 < table.rows <= rows and 0 < len(table.labels) <= columns:
        return ""
    return count(table.rows, "row") + ("" if table.is_series else f" × {count(len(table.labels), 'column')}")


class _Cells(HTMLParser):
    """The text of a library's HTML table. None of its markup is kept."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.head: list[list[str | None]] = []
        self.body: list[list[str | None]] = []
        self._rows, self._text, self._spans = self.head, "", {"colspan": 1, "rowspan": 1}
        self._covered: dict[int, int] = {}  # for a column, the last row that a cell above covers
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "tbody":
            self._rows, self._covered = self.body, {}
        elif tag == "tr":
            self._rows.append([])
        elif tag in ("th", "td"):
            self._text, self._spans = "", {name: int(dict(attrs).get(name) or 1) for name in self._spans}

    def handle_data(self, data: str) -> None:
        self._text += data

    def handle_endtag(self, tag: str) -> None:
        if tag in ("th", "td"):
            row = self._rows[-1]
            while self._covered.get(len(row), 0) >= len(self._rows):
                row.append(None)
            self._covered[len(row)] = len(self._rows) + self._spans["rowspan"] - 1
            # A secret is masked as it is written, with its own spaces.
            row += [clip(self._text.replace("\xa0", " "), _WIDEST), *[None] * (self._spans["colspan"] - 1)]


def text_of(value: object) -> str:
    """A float without its noise, or a small container whole. Nothing for any other value."""
    if isinstance(value, float):
        return "" if value.is_integer() else _number(value)
    if isinstance(value, dict) or type(value) in (list, tuple):
        with suppress(ValueError):
            text = repr(plain := _plain(value, counter()))
            if len(text) > _LINE and isinstance(plain, dict):
                text = "{" + ",\n ".join(f"{key!r}: {item!r}" for key, item in plain.items()) + "}"
            return text if len(text) <= _LONGEST else ""
    return ""


def _plain(value: Any, seen: Iterator[int]) -> Any:
    """Raises ValueError if it is large, or holds more than numbers and text."""
    if next(seen) > _MOST_ITEMS:
        raise ValueError
    if isinstance(value, float | np.floating):
        return float(_number(float(str(value))))
    if isinstance(value, np.integer | np.bool_ | np.str_):
        return value.item()
    if isinstance(value, dict):
        plain = {_plain(key, counter()): _plain(item, seen) for key, item in value.items()}
        if len(plain) == len(value):  # keys that are floats may round alike
            return plain
    elif type(value) in (list, tuple):
        return type(value)(_plain(item, seen) for item in value)
    elif value is None or type(value) in (str, int, bool):
        return value
    raise ValueError


def _number(number: float) -> str:
    """Six digits, and always the cents. One that ends by itself, or would pass for whole, keeps them all."""
    if not math.isfinite(number) or number.is_integer():
        return without_noise(number)
    whole_digits = math.floor(math.log10(abs(number))) + 1
    exact = f"{number:.{max(12, whole_digits + 2)}g}"
    rounded = f"{number:#.{max(_DIGITS, whole_digits + 2)}g}"
    is_meant = len(Decimal(exact).as_tuple().digits) < _MEANT_DIGITS
    return exact if is_meant or float(rounded).is_integer() else rounded

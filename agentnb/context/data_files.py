"""Read the tables of a granted database, workbook or Parquet file, and leave the file as it is."""

import datetime as dt
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from agentnb.context.columns import SecretColumn, of_database, of_source, rows_of, secret_column
from agentnb.sandbox.files import database_format, open_keeping_locks, with_logs
from agentnb.values.input_kinds.catalog import EXAMPLE_ROWS, TableEntry
from agentnb.values.secret_labels import secrecy

_ROWS_READ = 30  # of a sheet, to find its header and its types
_PARTS_OPENED = 200  # of a Parquet table
_CELL_TYPES = {bool: "bool", int: "number", float: "number", str: "text", dt.datetime: "datetime"}


@dataclass(frozen=True)
class Contents:
    kind: str
    tables: list[TableEntry]
    secret_columns: Callable[[], Iterable[SecretColumn]]
    rows: Callable[[int], Iterable[Sequence[object]]] = lambda most: ()  # of a database's tables
    remarks: Sequence[str] = ()


def format_of(path: str) -> str:
    """A Parquet file is known by its first bytes, since a part needs no suffix."""
    if database := database_format(path):
        return database
    with open_keeping_locks(path) as file:
        start = file.read(4)
    if start.startswith(b"PK") and path.lower().endswith((".xlsx", ".xlsm")):
        return "excel"
    return "parquet" if start.startswith(b"PAR1") else ""


@contextmanager
def contents(path: str, file_format: str, sample: bool) -> Iterator[Contents]:
    """Raises whatever the format's library does for a damaged file, or ImportError without that library."""
    with ExitStack() as stack:
        if file_format == "parquet":
            yield Contents("a Parquet file", [parquet_table([path])], partial(_parquet_secrets, path))
        elif file_format == "excel":
            yield _workbook(path, sample, stack)
        else:
            copy = _private_copy(path, stack.enter_context(tempfile.TemporaryDirectory()))
            yield (_sqlite if file_format == "sqlite" else _duckdb)(copy, stack)


def _private_copy(path: str, folder: str) -> str:
    """Even to read, a database is locked, and SQLite makes files beside it. The sandbox gets a copy too."""
    copy = os.path.join(folder, os.path.basename(path))
    for source in with_logs([path]):
        with open_keeping_locks(source) as original, open(copy + source[len(path) :], "wb") as target:
            shutil.copyfileobj(original, target)
    return copy


def _sqlite(path: str, stack: ExitStack) -> Contents:
    import sqlite3

    from agentnb.values.input_kinds.sqlite_database import catalog

    tables, remarks = catalog(connection := stack.enter_context(closing(sqlite3.connect(path))))
    secrets, rows = partial(of_database, connection, tables), partial(rows_of, connection, tables)
    return Contents("a SQLite database", tables, secrets, rows, remarks)


def _duckdb(path: str, stack: ExitStack) -> Contents:
    import duckdb

    from agentnb.values.input_kinds.duckdb_database import CLOSED_OFF, file_catalog

    # A view in the file must not make the kernel read other files, or the network.
    connection = stack.enter_context(closing(duckdb.connect(path, read_only=True, config=CLOSED_OFF)))
    tables = file_catalog(connection)
    secrets, rows = partial(of_database, connection, tables), partial(rows_of, connection, tables)
    return Contents("a DuckDB database", tables, secrets, rows)


def _parquet_secrets(path: str) -> Iterator[SecretColumn]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        if labels := list(filter(secrecy, file.schema_arrow.names)):
            yield from of_source(None, file.read(labels))


def parquet_table(paths: Sequence[str]) -> TableEntry:
    """The table that these parts make up. Raises ValueError if the columns of those that it opens differ."""
    import pyarrow.parquet as pq

    schema, step = pq.read_schema(paths[0]), -(-len(paths) // _PARTS_OPENED)
    if any(not pq.read_schema(path).equals(schema) for path in paths[:0:-step]):
        raise ValueError("the parts have different columns")

    def first_rows() -> list[Any]:
        with pq.ParquetFile(paths[0]) as file:
            batch = next(file.iter_batches(EXAMPLE_ROWS))
        return list(zip(*(column.to_pylist() for column in batch.columns), strict=True))

    columns = [(column.name, str(column.type)) for column in schema]
    if step > 1:
        return TableEntry("its table", columns, first_rows=first_rows, remark="by a sample of its parts")
    return TableEntry(
        "its table", columns, lambda: sum(pq.read_metadata(p).num_rows for p in paths), first_rows
    )


def _workbook(path: str, sample: bool, stack: ExitStack) -> Contents:
    import openpyxl

    stack.enter_context(warnings.catch_warnings(action="ignore"))  # about styles that it does not support
    book = stack.enter_context(closing(openpyxl.load_workbook(Path(path), read_only=True, data_only=True)))
    tables = [_sheet(sheet, sample) for sheet in book.worksheets]
    return Contents("an Excel workbook", tables, partial(_sheet_secrets, book.worksheets, tables))


def _sheet_secrets(sheets: Sequence[Any], tables: Sequence[TableEntry]) -> Iterator[SecretColumn]:
    for sheet, table in zip(sheets, tables, strict=True):
        if labels := [label for label, _ in table.columns if secrecy(label)]:
            rows = list(sheet.iter_rows(values_only=True))
            for label in labels:
                top = next(n for n, row in enumerate(rows) if label in row)
                at = rows[top].index(label)
                yield from secret_column(label, [row[at] for row in rows[top + 1 :] if at < len(row)])


def _sheet(sheet: Any, sample: bool) -> TableEntry:
    name, declared_rows = f"sheet {sheet.title!r}", sheet.max_row or 0
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut the rows short
    cells = list(islice(sheet.iter_rows(), _ROWS_READ))
    filled = [[i for i, cell in enumerate(row) if cell.value is not None] for row in cells]
    if not any(filled):
        return TableEntry(
            name, [], remark="empty" if declared_rows < _ROWS_READ else "starts with empty rows"
        )
    used = sorted({i for row in filled for i in row})
    # A title above the table fills few cells.
    top = next(n for n, row in enumerate(filled) if 2 * len(row) > max(map(len, filled)))
    header, *body = [[row[i].value if i < len(row) else None for i in used] for row in cells[top:]]
    body = [row for row in body if any(value is not None for value in row)]
    types = [[_cell_type(row[i]) for row in body if row[i] is not None] for i in range(len(used))]
    remarks = [f"starts at row {top + 1} (skiprows={top})"] if top else []
    if not _is_header(header, types, _is_bold(cells[top]) and not any(map(_is_bold, cells[top + 1 :][:1]))):
        remarks.append("its first row may be data" + ("" if sample else " and is not shown"))
        header = header if sample else [None] * len(used)
    labels = [f"unnamed_{i}" if text is None else str(text) for i, text in zip(used, header, strict=True)]
    columns = [(text, " or ".join(sorted(set(found)))) for text, found in zip(labels, types, strict=True)]
    if len(cells) < _ROWS_READ:
        return TableEntry(name, columns, partial(len, body), lambda: body, ", ".join(remarks))
    if declared_rows >= _ROWS_READ:
        remarks.append(f"up to {declared_rows - top - 1:,} rows")
    return TableEntry(name, columns, first_rows=lambda: body, remark=", ".join(remarks))


def _cell_type(value: object) -> str:
    return _CELL_TYPES.get(type(value), type(value).__name__)


def _is_bold(row: Sequence[Any]) -> bool:
    fonts = [cell.font for cell in row if cell.value is not None]
    return bool(fonts) and all(font.bold for font in fonts)


def _is_header(row: Sequence[object], types_below: Sequence[Sequence[str]], stands_out: bool) -> bool:
    """A row of text is a header if it alone is bold, or if it tops a column that has no other text."""
    if not all(isinstance(value, str | None) for value in row):
        return False
    pairs = zip(row, types_below, strict=True)
    return stands_out or any(text and len(below) > 1 and "text" not in below for text, below in pairs)

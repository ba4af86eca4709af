"""Read the tables of a granted database or Parquet file, and leave the file as it is."""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentnb.context.columns import SecretColumn, of_database, of_source, rows_of
from agentnb.sandbox.files import database_format, open_keeping_locks, with_logs
from agentnb.values.describing.secret_labels import secrecy
from agentnb.values.snapshots.catalog import EXAMPLE_ROWS, TableEntry

_PARTS_OPENED = 200  # of a Parquet table
_WORKBOOKS = (".xlsx", ".xlsm", ".xltx", ".xltm", ".xls", ".xlsb", ".ods")
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Contents:
    kind: str
    tables: list[TableEntry]
    secret_columns: Callable[[], Iterable[SecretColumn]]
    rows: Callable[[int], Iterable[Sequence[object]]] = lambda most: ()  # of a database's tables
    remarks: Sequence[str] = ()


def format_of(path: str) -> str:
    """A Parquet file is known by its first bytes, since a part needs no suffix. An .xls may be plain text."""
    if database := database_format(path):
        return database
    with open_keeping_locks(path) as file:
        start = file.read(4)
    if start in _WORKBOOK_STARTS and path.lower().endswith(_WORKBOOKS):
        return "excel" if _is_excel(path) else "workbook"
    return "parquet" if start.startswith(b"PAR1") else ""


def _is_excel(path: str) -> bool:
    """Whether it is in the format of .xlsx, whatever its suffix says."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist()
    return False


@contextmanager
def contents(path: str, file_format: str) -> Iterator[Contents]:
    """Raises whatever the format's library does for a damaged file, or ImportError without that library."""
    with ExitStack() as stack:
        if file_format == "parquet":
            yield Contents("a Parquet file", [parquet_table([path])], partial(_parquet_secrets, path))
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

    from agentnb.values.snapshots.sqlite_database import catalog

    tables, remarks = catalog(connection := stack.enter_context(closing(sqlite3.connect(path))))
    secrets, rows = partial(of_database, connection, tables), partial(rows_of, connection, tables)
    return Contents("a SQLite database", tables, secrets, rows, remarks)


def _duckdb(path: str, stack: ExitStack) -> Contents:
    import duckdb

    from agentnb.values.snapshots.duckdb_database import CLOSED_OFF, file_catalog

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

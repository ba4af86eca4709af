"""Read the secret columns of tables and databases, and find quickly which of their values a text holds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw

from agentnb.context.holdings import holdings
from agentnb.text.masking import SHORTEST_SECRET
from agentnb.text.phrases import encodable
from agentnb.values.describing.secret_labels import JUDGED, are_secrets, as_text, first_cells, secrecy
from agentnb.values.lazy.tables import collect, engine_of, labels_of
from agentnb.values.snapshots.catalog import TableEntry, identifier
from agentnb.values.snapshots.engines import engine_of as database_of
from agentnb.values.snapshots.engines import native
from agentnb.values.table import Column, Table, as_table

MOST_QUERIED = 1_000_000  # rows of a database or a lazy table
_FEW = 2000  # values, which Python can try one by one
_MOST_COLUMNS = 200  # that are searched for nested secrets or for a value
_NESTED = ("object", "struct", "list", "large_list", "map")


@dataclass(frozen=True)
class SecretColumn:
    label: str
    values: Any  # Arrow strings

    def candidates(self, text: str) -> list[str]:
        """The values that may be in the text. Each pass keeps those whose start is."""
        import pyarrow as pa
        import pyarrow.compute as pc

        values = self.values
        for size in (8, 16, 32):
            if len(values) > _FEW:
                sizes = range(SHORTEST_SECRET, size + 1)
                parts = {text[at : at + n] for n in sizes for at in range(len(text))}
                starts = pc.utf8_slice_codeunits(values, 0, size)
                values = values.filter(pc.is_in(starts, pa.array(list(parts), values.type)))
        return [value for value in values.unique().to_pylist() if value]


def secret_column(label: object, cells: Any) -> Iterator[SecretColumn]:
    """`cells` is a list, or a column of any library. Nothing comes of one that holds no secrets."""
    import pyarrow as pa

    head = cells.iloc[:JUDGED] if hasattr(cells, "iloc") else cells[:JUDGED]
    if are_secrets(label, head if isinstance(head, list) else first_cells(Column(label, head))):
        try:
            array = cells if isinstance(cells, pa.ChunkedArray) else _to_arrow(cells)
            array = array.cast(pa.int64()) if pa.types.is_floating(array.type) else array
            array = array.cast(pa.large_string())
        except (pa.ArrowException, ValueError, TypeError, OverflowError):  # cells of several types
            items = cells.to_pylist() if isinstance(cells, pa.ChunkedArray) else cells
            array = texts_of(items)
        yield SecretColumn(str(label), array)


def texts_of(cells: Iterable[object]) -> Any:
    import pyarrow as pa

    return pa.array([encodable(as_text(cell)) for cell in cells], pa.large_string())


def _to_arrow(cells: Any) -> Any:
    import pyarrow as pa

    return cells.to_arrow() if hasattr(type(cells), "to_arrow") else pa.array(cells, from_pandas=True)


def of_table(name: object, table: Table) -> Iterator[SecretColumn]:
    """A series goes by its variable's name too, and a row of a table by its index."""
    columns = [table.at(at) for at, label in enumerate(table.labels) if secrecy(label)]
    columns += table.index_columns() if any(map(secrecy, table.index_names)) else []
    if table.is_series and secrecy(name):
        columns.append(Column(name, table.at(0).native))
    if table.is_series and table.pandas_index is not None and table.rows <= JUDGED:
        for label, cell in table.native.items():
            yield from secret_column(label, [cell]) if secrecy(label) else ()
    for column in columns:
        yield from secret_column(column.label, column.native)


def of_source(name: object, source: Any) -> Iterator[SecretColumn]:
    """All the secret columns of a table, a lazy table or a connection. Only those are queried."""
    if table := as_table(source):
        yield from of_table(name, table)
        yield from _nested(table)
    elif engine := engine_of(source):
        if labels := [label for label in labels_of(source) if secrecy(label)]:
            chosen = nw.from_native(source).select(labels).head(MOST_QUERIED).to_native()
            if snapshot := collect(engine, chosen):
                yield from of_source(name, snapshot.table)
    elif database := database_of(source):
        yield from of_database(connection := native(source), database.catalog(connection)[0])


def _nested(table: Table) -> Iterator[SecretColumn]:
    for column in table.first_columns(_MOST_COLUMNS):
        if column.native_dtype.lower().startswith(_NESTED):
            yield from nested_secrets(column.label, partial(first_cells, column))


def nested_secrets(label: object, cells: Callable[[int], list[Any]]) -> Iterator[SecretColumn]:
    """The secret fields of cells that are dicts or lists. `cells` gives the first so many."""
    first = cells(JUDGED)
    if not all(isinstance(cell, str | None) for cell in first) and holdings(label, first, _FEW).secrets:
        yield from secret_column("secret", list(holdings(label, cells(50 * _FEW), MOST_QUERIED).secrets))


def of_database(connection: Any, tables: Sequence[TableEntry]) -> Iterator[SecretColumn]:
    """A view is not run, since it may take any time."""
    for table in tables:
        name = _sql_name(table)
        for label in (label for label, _ in table.columns if secrecy(label) and not table.remark):
            sql = f"SELECT CAST({identifier(label)} AS VARCHAR) FROM {name} LIMIT {MOST_QUERIED}"
            with suppress(Exception):  # one damaged table must not expose the others
                cells = [cell for (cell,) in _rows(connection, sql)]
                if not all(map(_is_measurement, cells[:JUDGED])):
                    yield from secret_column(label, cells)


def rows_of(connection: Any, tables: Sequence[TableEntry], most: int) -> Iterator[Sequence[object]]:
    """Up to `most` of each table. Raises for a view of DuckDB's, which may hold what no table does."""
    for table in tables:
        if not table.remark:
            yield from _rows(connection, f"SELECT * FROM {_sql_name(table)} LIMIT {most}")
        elif hasattr(connection, "sql"):
            raise ValueError("a view is not run")


def _sql_name(table: TableEntry) -> str:
    return identifier(table.name) if table.name.isidentifier() else table.name


def _is_measurement(cell: str | bytes | None) -> bool:
    return isinstance(cell, str) and cell.count(".") == 1 and cell.replace(".", "").isdigit()


def _rows(connection: Any, sql: str) -> Any:
    """Neither way disturbs a result that the user has yet to fetch, or goes by their `row_factory`."""
    if hasattr(connection, "sql"):
        return connection.sql(sql).fetchall()
    import sqlite3

    with closing(sqlite3.Cursor(connection)) as cursor:
        return cursor.execute(sql).fetchall()


def columns_holding(value: str, table: Table, rows: int) -> Iterator[list[str]]:
    """The first cells of each ordinary column that has this value among its first `rows`."""
    for column in table.first_columns(_MOST_COLUMNS):
        with suppress(Exception):  # cells that cannot be compared
            column = column.head(rows)
            is_number = value.isdigit() and column.dtype.startswith(("int", "uint"))
            if is_number or column.dtype in ("str", "category"):
                cells = column.series if is_number else column.series.cast(nw.String)
                if (cells == (int(value) if is_number else value)).any():
                    first = first_cells(column)
                    if not are_secrets(column.label, first):
                        yield [str(cell) for cell in first if cell is not None]

"""What is copied of a DuckDB connection, and how a connection is built from that."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from agentnb.values.input_kinds.catalog import identifier

Connection = duckdb.DuckDBPyConnection
Name = tuple[str, str, str]  # database, schema, and table or view


@dataclass(frozen=True)
class Table:
    name: Name
    columns: list[tuple[str, str]]
    sql: str = ""  # none for a view that travels as its rows
    generated: tuple[str, ...] = ()
    batches: Any = ()


@dataclass
class Snapshot:
    databases: list[str]
    settings: list[tuple[str, str]]
    definitions: list[tuple[Name, str]] = field(default_factory=list)  # what tables may need
    tables: list[Table] = field(default_factory=list)
    views: list[tuple[Table, str]] = field(default_factory=list)
    extras: list[tuple[Name, str]] = field(default_factory=list)  # indexes and macros
    left_out: list[str] = field(default_factory=list)


def query(connection: Connection, sql: str) -> list[Any]:
    """Unlike `execute`, `sql` does not replace the result that the user has yet to fetch."""
    return connection.sql(sql).fetchall()


def temp(name: Name) -> str:
    return "TEMP " if name[0] == "temp" else ""


def restore(snapshot: Snapshot) -> Connection:
    # A cursor starts in the first database, which only a file can give a name.
    first = next((name for name in snapshot.databases[:1] if "/" not in name), "memory")
    path = ":memory:" if first == "memory" else f"{tempfile.mkdtemp(prefix='.agentnb-')}/{first}.duckdb"
    connection = duckdb.connect(path)
    build(connection, snapshot)
    for name, sql in (*snapshot.extras, *((view.name, sql) for view, sql in snapshot.views)):
        define(connection, name, sql)
    _apply_settings(connection, snapshot)
    return connection


def build(connection: Connection, snapshot: Snapshot) -> None:
    for database in snapshot.databases:
        connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {identifier(database)}")
    for name, sql in snapshot.definitions:
        define(connection, name, sql)
    _apply_settings(connection, snapshot)
    for table in snapshot.tables:
        build_table(connection, table)


def _apply_settings(connection: Connection, snapshot: Snapshot) -> None:
    for setting, value in snapshot.settings:
        with suppress(duckdb.Error):  # the search path may name a database that stayed behind
            connection.execute(f"SET {setting} = ?", [value])
    if snapshot.databases and not dict(snapshot.settings)["search_path"]:
        connection.execute(f"USE {identifier(snapshot.databases[0], 'main')}")


def build_table(connection: Connection, table: Table) -> None:
    name, target = table.name, identifier(*table.name)
    cells = {
        column: f"c{i}::{dtype} AS {identifier(column)}" for i, (column, dtype) in enumerate(table.columns)
    }
    empty = f"SELECT {', '.join(f'NULL AS c{i}' for i in range(len(cells)))} LIMIT 0"
    batches = table.batches
    rows = connection.from_arrow(pa.Table.from_batches(batches)) if batches else connection.sql(empty)
    if temp(name) and not table.sql:
        connection.register(name[2], rows.select(", ".join(cells.values())))
        return
    connection.register("agentnb_rows", rows)
    stored = ", ".join(cell for column, cell in cells.items() if column not in table.generated)
    insert = f"INSERT INTO {target} SELECT {stored} FROM agentnb_rows"
    if not (table.sql and define(connection, name, table.sql) and define(connection, name, insert)):
        # The rows matter more than a constraint, such as a foreign key to the table itself.
        select = f"SELECT {', '.join(cells.values())} FROM agentnb_rows"
        connection.execute(f"CREATE OR REPLACE {temp(name)}TABLE {target} AS {select}")
    connection.unregister("agentnb_rows")


def define(connection: Connection, name: Name, sql: str) -> bool:
    """Run a statement in the schema of its object, since the catalog's SQL does not name the database."""
    (path,) = query(connection, "SELECT current_setting('search_path')")[0]
    try:
        if not temp(name):
            connection.execute(f"USE {identifier(*name[:2])}")
        connection.execute(sql).fetchall()
    except duckdb.Error:
        return False
    finally:
        connection.execute("SET search_path = ?", [path])
    return True

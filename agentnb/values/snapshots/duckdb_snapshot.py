"""What is copied of a DuckDB connection, and how a connection is built from that."""

import re
import tempfile
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.snapshots import duckdb_session
from agentnb.values.snapshots.catalog import identifier

Connection = duckdb.DuckDBPyConnection
Name = tuple[str, str, str]  # database, schema, and table or view
_FOREIGN_KEY = re.compile(r", FOREIGN KEY \([^()]*\) REFERENCES [^()]+\([^()]*\)")


@dataclass(frozen=True)
class Table:
    name: Name
    columns: list[tuple[str, str]]
    sql: str = ""  # none for a view that travels as its rows
    generated: tuple[str, ...] = ()
    batches: Any = ()
    is_registered: bool = False  # a Python object, under a view's name


@dataclass
class Snapshot:
    databases: list[str]
    session: duckdb_session.Session
    search_path: str
    definitions: list[tuple[Name, str]] = field(default_factory=list)  # what tables may need
    tables: list[Table] = field(default_factory=list)
    views: list[tuple[Table, str]] = field(default_factory=list)
    macros: list[tuple[Name, str]] = field(default_factory=list)
    extras: list[tuple[Name, str]] = field(default_factory=list)  # indexes and comments
    stubs: list[tuple[Name, str]] = field(default_factory=list)  # they fail, in the place of what stays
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
    for table in build(connection, snapshot):
        if re.search(r"\b(COLLATE|DEFAULT)\b", table.sql):
            raise ValueError(f"the table {table.name[2]} would lose a collation or a default")
    views = [(view.name, sql) for view, sql in snapshot.views]
    for name, sql in (*snapshot.stubs, *snapshot.macros, *views, *snapshot.extras):
        define(connection, name, sql)
    return connection


def build(connection: Connection, snapshot: Snapshot) -> list[Table]:
    """Make all but the views. Return the tables that have only their rows, and not their definition."""
    for database in snapshot.databases:
        connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {identifier(database)}")
    for name, sql in (*snapshot.definitions, *snapshot.macros):  # one that needs a table is made again later
        define(connection, name, sql)
    duckdb_session.apply(snapshot.session, connection)
    if snapshot.databases:
        connection.execute(f"USE {identifier(snapshot.databases[0], 'main')}")
    try:
        if snapshot.search_path:
            connection.execute("SET search_path = ?", [snapshot.search_path])
    except duckdb.Error:  # a table's name would mean another table
        raise Unsupported("it looks for tables in a database that stays behind. `USE` another") from None
    return [table for table in snapshot.tables if not build_table(connection, table)]


def build_table(connection: Connection, table: Table) -> bool:
    """Say whether it has its own definition."""
    name, target = table.name, identifier(*table.name)
    cells = {
        column: f"c{i}::{dtype} AS {identifier(column)}" for i, (column, dtype) in enumerate(table.columns)
    }
    empty = f"SELECT {', '.join(f'NULL AS c{i}' for i in range(len(cells)))} LIMIT 0"
    batches = table.batches
    rows = connection.from_arrow(pa.Table.from_batches(batches)) if batches else connection.sql(empty)
    if temp(name) and not table.sql:
        connection.register(name[2], rows.select(", ".join(cells.values())))
        return False
    connection.register("agentnb_rows", rows)
    stored = ", ".join(cell for column, cell in cells.items() if column not in table.generated)
    insert = f"INSERT INTO {target} SELECT {stored} FROM agentnb_rows"
    # Rows that refer to others of the same table cannot be inserted all at once.
    for sql in filter(None, dict.fromkeys([table.sql, _FOREIGN_KEY.sub("", table.sql)])):
        if is_defined := define(connection, name, sql) and define(connection, name, insert):
            break
        define(connection, name, f"DROP TABLE {target}")
    else:
        is_defined, select = False, f"SELECT {', '.join(cells.values())} FROM agentnb_rows"
        connection.execute(f"CREATE OR REPLACE {temp(name)}TABLE {target} AS {select}")
    connection.unregister("agentnb_rows")
    return is_defined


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

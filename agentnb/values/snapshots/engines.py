"""Which connections can be copied into the sandbox, and the module that does it for each."""

from typing import Any, Protocol

from agentnb.values.introspect import is_a
from agentnb.values.jupysql import connections as jupysql
from agentnb.values.snapshots.catalog import TableEntry


class Engine(Protocol):
    def title(self) -> str: ...

    def catalog(self, connection: Any, by_sqlalchemy: bool = False) -> tuple[list[TableEntry], list[str]]: ...

    def least_size(self, connection: Any) -> int: ...

    def reduce(self, connection: Any) -> tuple[Any, ...]: ...

    def fingerprints(self, connection: Any) -> dict[tuple[str, ...], object]: ...


def engine_of(value: object) -> Engine | None:
    """Its functions take the `native` connection. To ask for it connects to nothing."""
    dialect = dialect_of(value)
    if dialect == "sqlite" or is_a(value, "sqlite3", "Connection"):
        from agentnb.values.snapshots import sqlite_database

        return sqlite_database
    if dialect == "duckdb" or is_a(value, "duckdb", "DuckDBPyConnection"):
        from agentnb.values.snapshots import duckdb_database

        return duckdb_database
    return None


def dialect_of(value: Any) -> str:
    """That of a SQLAlchemy engine or connection."""
    return str(value.dialect.name) if is_a(value, "sqlalchemy", "Engine", "Connection") else ""


def native(value: Any) -> Any:
    """The `sqlite3` or DuckDB connection that it is, or that SQLAlchemy has put it over."""
    if not dialect_of(value):
        return value
    from agentnb.values.snapshots import sqlalchemy_snapshot

    return sqlalchemy_snapshot.native(value)


def reduce_connection(value: Any) -> tuple[Any, ...] | None:
    """A wrapper holds the connection inside it, which is pickled in its turn."""
    if jupysql.is_connection(value):
        return jupysql.SqlConnection.reduce(value)
    if not (engine := engine_of(value)):
        return None
    if not dialect_of(value):
        return engine.reduce(value)
    from agentnb.values.snapshots import sqlalchemy_snapshot

    return sqlalchemy_snapshot.reduce(value)


def same_database(before: object, after: object) -> bool:
    """Whether the connection is still open, and holds what it did. A new temporary table is no change."""
    if type(before) is not type(after) or not (engine := engine_of(before)):
        return False
    old = engine.fingerprints(native(before))
    try:
        new = engine.fingerprints(native(after))
    except Exception:  # the code may have closed it, or left its transaction aborted
        return False
    return old == {name: mark for name, mark in new.items() if name in old or name[0] != "temp"}

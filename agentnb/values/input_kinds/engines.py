"""Which connections can be copied into the sandbox, and the module that does it for each."""

import sys
from typing import Any, Protocol

from agentnb.values.input_kinds.catalog import TableEntry


class Engine(Protocol):
    def title(self) -> str: ...

    def catalog(self, connection: Any) -> tuple[list[TableEntry], list[str]]: ...

    def least_size(self, connection: Any) -> int: ...

    def reduce(self, connection: Any) -> tuple[Any, ...]: ...

    def fingerprints(self, connection: Any) -> dict[tuple[str, ...], object]: ...


def engine_of(value: object) -> Engine | None:
    if _is_a(value, "sqlite3", "Connection"):
        from agentnb.values.input_kinds import sqlite_database

        return sqlite_database
    if _is_a(value, "duckdb", "DuckDBPyConnection"):
        from agentnb.values.input_kinds import duckdb_database

        return duckdb_database
    return None


def _is_a(value: object, library: str, name: str) -> bool:
    return issubclass(type(value), getattr(sys.modules.get(library), name, ()))


def same_database(before: object, after: object) -> bool:
    """Whether the connection is still open, and holds what it did. A new temporary table is no change."""
    if type(before) is not type(after) or not (engine := engine_of(before)):
        return False
    old = engine.fingerprints(before)
    try:
        new = engine.fingerprints(after)
    except Exception:  # the code may have closed it, or left its transaction aborted
        return False
    return old == {name: mark for name, mark in new.items() if name in old or name[0] != "temp"}

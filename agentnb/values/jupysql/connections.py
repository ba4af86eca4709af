"""JupySQL's connections. JupySQL is never imported here, and the sandbox does without it."""

import sys
from dataclasses import dataclass
from typing import Any


def is_connection(value: object) -> bool:
    return issubclass(type(value), getattr(_module(), "AbstractConnection", ()))


def _module() -> Any:
    return sys.modules.get("sql.connection.connection")


def current() -> Any:
    """The SQLAlchemy or DB-API connection that `%sql` would use now, if it has one."""
    manager = _module() and _module().ConnectionManager
    return manager.current._connection if manager and manager.current else None


def by_alias() -> dict[str, Any]:
    return {alias: each._connection for alias, each in _all().items()}


def _all() -> dict[str, Any]:
    return dict(_module().ConnectionManager.connections) if _module() else {}


def set_result_aside(duckdb: Any) -> None:
    """Free duckdb-engine's connection of the result that `%sql` has left half fetched.

    The next `%sql` would do the same. JupySQL runs a result again that is no longer its last.
    """
    for owner in _all().values():
        is_open = owner.dialect == "duckdb" and not (owner.is_dbapi_connection or owner._connection.closed)
        if is_open and owner._connection.connection.dbapi_connection is duckdb:
            for last in list(owner._result_sets)[-1:]:
                (cursor := duckdb.cursor()).execute("SELECT 1")
                type(last)(cursor, last._config, "SELECT 1", owner)


@dataclass(frozen=True)
class SqlConnection:
    """What the sandbox has of a JupySQL connection: no address, and none of its results."""

    _connection: Any
    dialect: str | None
    is_dbapi_connection: bool

    @classmethod
    def reduce(cls, value: Any) -> tuple[Any, ...]:
        return cls, (value._connection, value.dialect, value.is_dbapi_connection)

    @property
    def connection_sqlalchemy(self) -> Any:
        if self.is_dbapi_connection:
            raise NotImplementedError("This is not a SQLAlchemy connection. Use `raw_execute`.")
        return self._connection

    def raw_execute(self, query: str, parameters: dict[str, object] | None = None) -> Any:
        if self.is_dbapi_connection:
            (cursor := self._connection.cursor()).execute(query)
            return cursor
        from sqlalchemy import text

        return self._connection.execute(text(query), parameters)

"""Which of the user's values are live databases, and how to reach each without using its connection."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from agentnb.databases import psycopg_connections as psycopg
from agentnb.databases.failures import Unavailable

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

Ask = Callable[[str], Sequence[Sequence[Any]]]  # runs our own SQL, and gives its rows
Kind = Literal["engine", "connection", "psycopg"]
_PASSWORD_OPTIONS = ("password", "passwd")
_BEFORE = ("before_execute", "before_cursor_execute")
_SNAPSHOTS = ("sqlite", "duckdb")  # whose SQL can read files


def source_of(value: Any) -> "Source | None":
    """It imports nothing, and reaches no server."""
    kind, alchemy = type(value), sys.modules.get("sqlalchemy.engine.base")
    if alchemy and issubclass(kind, alchemy.Engine | alchemy.Connection):
        if value.dialect.name in _SNAPSHOTS:
            return None
        return Source(value, "engine" if issubclass(kind, alchemy.Engine) else "connection")
    return Source(value, "psycopg") if psycopg.driver_of(value) else None


@dataclass(frozen=True)
class Source:
    value: Any
    kind: Kind

    @property
    def key(self) -> int:
        """Two connections to one address may differ in role, so each has its own."""
        return id(self.value)

    @property
    def dialect(self) -> str:
        return "postgresql" if self.kind == "psycopg" else str(self.value.dialect.name)

    @property
    def passwords(self) -> set[str]:
        if self.kind == "psycopg":
            return {psycopg.password_of(self.value)} - {""}
        url, creator = self.value.engine.url, self.value.engine.pool._creator
        # SQLAlchemy keeps `connect_args` nowhere but in its creator.
        options = inspect.getclosurevars(creator).nonlocals.get("cparams", {}) if _is_default(creator) else {}
        given = [
            url.password,
            *url.normalized_query.get("password", ()),
            *map(options.get, _PASSWORD_OPTIONS),
        ]
        return {str(password) for password in given if password}

    @property
    def has_transaction(self) -> bool:
        if self.kind == "psycopg":
            return bool(self.value.info.transaction_status)
        return self.kind == "connection" and bool(self.value.in_transaction())

    @property
    def row_options(self) -> dict[str, Any]:
        """Those of a cursor whose rows are shaped as the user's are."""
        return psycopg.row_options(self.value) if self.kind == "psycopg" else {}

    def own_engine(self) -> "Engine":
        """It connects as the user's does, but has a pool of its own, for the caller to dispose of."""
        from sqlalchemy import Engine

        if self.kind == "psycopg":
            return psycopg.engine_like(self.value)
        theirs = self.value.engine
        if theirs.dialect.is_async:
            raise Unavailable("it is asynchronous. Make an engine with `sqlalchemy.create_engine`")
        _refuse_listeners(self.value)
        if not (only := _only_connection(theirs)):
            return Engine(theirs.pool.recreate(), theirs.dialect, theirs.url)
        if psycopg.driver_of(only):
            return psycopg.engine_like(only)
        raise Unavailable("its `creator` always gives the same connection. Make the engine from a URL")

    @contextmanager
    def their_session(self) -> Iterator[Ask | None]:
        """Yield a way to ask for the settings that the user's own statements get, which only it knows.

        No transaction of theirs is begun or ended. It is None where they would get a new connection, too.
        """
        if self.kind == "psycopg":
            yield partial(_ask_quietly, self.value)
        elif self.kind == "connection":
            if self.value.closed or self.value.invalidated:
                raise Unavailable("it is closed. Connect again")
            yield partial(_ask_quietly, self.value.connection.dbapi_connection)
        elif shared := _only_connection(self.value) or _shared_connection(self.value.pool):
            yield partial(_ask_quietly, shared)  # a pool would roll it back
        elif _is_all_in_use(self.value):
            yield None
        else:
            with _pooled(self.value) as connection:
                yield asking(connection)


def asking(connection: "Connection") -> Ask:
    def ask(sql: str) -> Sequence[Sequence[Any]]:
        result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return result.all() if result.returns_rows else []

    return ask


def _ask_quietly(connection: Any, sql: str) -> Sequence[Sequence[Any]]:
    if psycopg.driver_of(connection):
        return psycopg.ask_quietly(connection, sql)
    if getattr(getattr(connection, "_result", None), "unbuffered_active", False):  # PyMySQL would drop it
        raise Unavailable("it is in the middle of a result. Fetch that to its end")
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


def _pooled(engine: "Engine") -> "Connection":
    """A pool learns that its server has restarted only from a statement that fails."""
    from sqlalchemy.exc import DBAPIError

    connection = engine.connect()
    try:
        asking(connection)("SELECT 1")
    except DBAPIError:
        connection.close()
        return engine.connect()
    return connection


def _is_default(creator: object) -> bool:
    return str(getattr(creator, "__module__", "")).startswith("sqlalchemy.")


def _listeners(value: Any, *events: str) -> list[Any]:
    return [listener for event in events for listener in getattr(value.dispatch, event)]


def _refuse_listeners(value: Any) -> None:
    """Ours is another connection, where none runs. What one sets in a session is copied if it is seen."""
    # SQLAlchemy wraps each that cannot return another statement.
    if any(getattr(each, "__name__", "")[:11] != "wrap_before" for each in _listeners(value, *_BEFORE)):
        raise Unavailable("it has a listener that can rewrite statements. Name an engine that has none")
    if (
        hasattr(value, "in_transaction")
        and not value.in_transaction()
        and _listeners(value, "begin", *_BEFORE)
    ):
        raise Unavailable("its listeners may prepare each transaction. Name its engine instead")


def _only_connection(engine: Any) -> Any:
    """The one that a `creator` such as `lambda: connection` gives every time."""
    create = engine.pool._invoke_creator
    if _is_default(engine.pool._creator):
        return None
    if (first := create(None)) is (second := create(None)):
        return first
    first.close()
    second.close()
    return None


def _shared_connection(pool: Any) -> Any:
    """The one that a StaticPool or SingletonThreadPool hands to everyone, if it has been made."""
    current = getattr(vars(pool).get("_conn"), "current", lambda: None)
    return getattr(vars(pool).get("connection") or current(), "dbapi_connection", None)


def _is_all_in_use(engine: Any) -> bool:
    """If so, the pool may have to wait, and can give only a new connection, unless a listener prepares it."""
    pool, has_listeners = engine.pool, _listeners(engine, "engine_connect", "begin", *_BEFORE)
    return hasattr(pool, "checkedin") and pool.checkedout() and not pool.checkedin() and not has_listeners

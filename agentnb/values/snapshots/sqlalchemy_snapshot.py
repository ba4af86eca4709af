"""SQLAlchemy on SQLite or DuckDB: find the driver's connection, and put an engine over its snapshot."""

import sqlite3
import weakref
from dataclasses import dataclass
from typing import Any

import sqlalchemy
from sqlalchemy.pool import NullPool, QueuePool, SingletonThreadPool, StaticPool

from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.jupysql import connections as jupysql
from agentnb.values.snapshots.sqlite_snapshot import resume_transaction

Wrapper = sqlalchemy.Engine | sqlalchemy.Connection
_DEFAULT_CREATOR = "sqlalchemy.engine.create"

# In the sandbox, by dialect. A pool would give another connection while the code holds this one.
_snapshots: "weakref.WeakKeyDictionary[object, Any]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class _Engine:
    driver: str  # and no path
    paramstyle: str
    options: dict[str, Any]
    has_one_connection: bool


def native(value: Wrapper) -> Any:
    """The `sqlite3` or DuckDB connection on which its next statement would run."""
    if isinstance(value, sqlalchemy.Connection) and (value.closed or value.invalidated):
        raise Unsupported("the connection is closed. Connect again")
    if value.dialect in _snapshots:
        return _snapshots[value.dialect]
    found: Any = _pooled(value) if isinstance(value, sqlalchemy.Engine) else value.connection.dbapi_connection
    if value.dialect.name == "duckdb":
        jupysql.set_result_aside(found)
        return getattr(found, "_ConnectionWrapper__c", found)
    if not isinstance(found, sqlite3.Connection):
        raise Unsupported(f"its driver is {value.dialect.driver}, and only `sqlite3`'s databases are copied")
    return found


def _pooled(engine: sqlalchemy.Engine) -> Any:
    """`connect()` and `close()` would roll it back, and the user may have a transaction on this very one."""
    pool: Any = engine.pool
    try:
        if engine.dialect.server_version_info is None and pool._creator.__module__ != _DEFAULT_CREATOR:
            return pool._invoke_creator(None)  # so would an engine's first use
        record = pool._do_get()
        connection = record.dbapi_connection or record.get_connection()
    except Exception as error:
        raise Unsupported(f"it cannot connect: {str(error).partition(chr(10))[0]}") from None
    if not isinstance(pool, NullPool | SingletonThreadPool):  # which would close it, or forget its user
        pool._do_return_conn(record)
    return connection


def reduce(value: Wrapper) -> tuple[Any, ...]:
    shares = isinstance(value.engine.pool, SingletonThreadPool | StaticPool)
    options = dict(value.get_execution_options())
    options.pop("isolation_level", None)  # a snapshot has its own
    engine = _Engine(value.engine.url.drivername, value.dialect.paramstyle, options, shares)
    if isinstance(value, sqlalchemy.Engine):
        return _restore_engine, (native(value), engine)
    return _restore_connection, (native(value), engine, value.in_transaction())


def _restore_engine(snapshot: Any, like: _Engine) -> sqlalchemy.Engine:
    def connect() -> Any:
        if isinstance(snapshot, sqlite3.Connection):
            return snapshot
        from duckdb_engine import ConnectionWrapper

        return ConnectionWrapper(
            snapshot if like.has_one_connection else next(first, None) or snapshot.cursor()
        )

    first = iter([snapshot])
    if isinstance(snapshot, sqlite3.Connection):
        snapshot.commit()  # since SQLAlchemy starts with a rollback
    pool = {"poolclass": QueuePool, "pool_size": 0, "pool_use_lifo": True}
    engine = sqlalchemy.create_engine(
        f"{like.driver}://",
        creator=connect,
        paramstyle=like.paramstyle,
        execution_options=like.options,
        **pool,
    )
    # A file outlives `dispose()`, and so must its copy in memory.
    vars(engine.dialect).update(do_close=lambda _: None, do_terminate=lambda _: None)
    _snapshots[engine.dialect] = snapshot
    return engine


def _restore_connection(snapshot: Any, like: _Engine, in_transaction: bool) -> sqlalchemy.Connection:
    has_uncommitted_rows = isinstance(snapshot, sqlite3.Connection) and snapshot.in_transaction
    connection = _restore_engine(snapshot, like).connect()
    if in_transaction:
        connection.begin()
    if has_uncommitted_rows:
        resume_transaction(snapshot)
    return connection

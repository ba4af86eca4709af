"""The connections of psycopg and psycopg2, which users also hold with no SQLAlchemy around them."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from agentnb.databases.failures import Unavailable

if TYPE_CHECKING:
    from sqlalchemy import Engine

_CLASSES = {"psycopg": ("psycopg", "Connection"), "psycopg2": ("psycopg2.extensions", "connection")}
_IDLE, _IN_TRANSACTION = 0, 2  # as libpq numbers them
_UNFIT = {
    1: "it is in the middle of a statement. Wait for that to end",
    3: "its transaction has failed. Call its `rollback()`",
}
_CLOSED = "it is closed. Connect again"


def driver_of(value: object) -> str:
    for driver, (module, name) in _CLASSES.items():
        if issubclass(type(value), getattr(sys.modules.get(module), name, ())):
            return driver
    return ""


def password_of(connection: Any) -> str:
    return "" if connection.closed else connection.info.password or ""


def row_options(connection: Any) -> dict[str, Any]:
    name = "row_factory" if driver_of(connection) == "psycopg" else "cursor_factory"
    return {name: getattr(connection, name)}


def engine_like(theirs: Any) -> "Engine":
    """Its connections have the address, options and types of this one."""
    import sqlalchemy

    if theirs.closed:
        raise Unavailable(_CLOSED)
    driver, password = driver_of(theirs), password_of(theirs) or None
    if driver == "psycopg":
        options = theirs.info.get_parameters() | {"context": theirs, "cursor_factory": theirs.cursor_factory}
    else:
        options = theirs.get_dsn_parameters()
    engine = sqlalchemy.create_engine(
        f"postgresql+{driver}://",
        creator=lambda: sys.modules[driver].connect(**options, password=password),
        use_native_hstore=False,
    )
    if driver == "psycopg2":  # to which SQLAlchemy adds types

        @sqlalchemy.event.listens_for(engine, "connect")
        def copy_types(ours: Any, _: object) -> None:
            ours.string_types.clear()
            ours.string_types.update(theirs.string_types)

    return engine


def ask_quietly(connection: Any, sql: str) -> Sequence[Sequence[Any]]:
    """Run it inside the transaction that is open, or else with none."""
    status = None if connection.closed else connection.info.transaction_status
    if status not in (_IDLE, _IN_TRANSACTION):
        raise Unavailable(_UNFIT.get(status or 0, _CLOSED))
    if driver_of(connection) == "psycopg":
        cursor = connection.cursor(row_factory=sys.modules["psycopg.rows"].tuple_row)
    else:
        cursor = connection.cursor(cursor_factory=sys.modules["psycopg2.extensions"].cursor)
    if would_begin := status == _IDLE and not connection.autocommit:
        connection.autocommit = True
    try:
        with cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())
    finally:
        if would_begin and not connection.closed:
            connection.autocommit = False


def begin_quickly(connection: Any, sql: str) -> bool:
    """Begin a transaction with this SQL in one trip to the server, where psycopg itself would take two."""
    if driver_of(connection) != "psycopg":
        return False
    result = connection.pgconn.exec_(f"BEGIN; {sql}".encode(connection.info.encoding))
    if problem := result.error_message:
        raise ConnectionError(problem.decode(errors="replace"))
    return True

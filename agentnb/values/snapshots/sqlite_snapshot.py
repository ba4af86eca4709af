"""What is copied of a `sqlite3` connection, and how a connection is built from that."""

import pkgutil
import re
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from agentnb.values.snapshots.catalog import identifier


@dataclass(frozen=True)
class Snapshot:
    kind: type[sqlite3.Connection]
    images: dict[str, bytes]
    detect_types: int
    converters: dict[str, Any]
    pragmas: dict[str, int]
    attributes: dict[str, object]
    adapters: dict[Any, Any]
    hiding: list[tuple[str, int]]  # functions of the user's that stay behind, and have a built-in one's name
    in_transaction: bool
    last_rowid: int


def query(connection: sqlite3.Connection, sql: str, *parameters: object) -> list[Any]:
    """Plain rows, whatever the user's `row_factory` and `text_factory` would make."""
    users, connection.text_factory = connection.text_factory, partial(str, errors="replace")
    try:
        with closing(sqlite3.Cursor(connection)) as cursor:
            return cursor.execute(sql, parameters).fetchall()
    finally:
        connection.text_factory = users


def on_demand(adapter: Any) -> Any:
    """Have a library's adapter imported only when it is called. nbformat registers one, and takes seconds."""
    module = sys.modules.get(getattr(adapter, "__module__", ""))
    file, name = getattr(module, "__file__", None) or "", getattr(adapter, "__name__", "")
    is_installed = "site-packages" in file and getattr(module, name, None) is adapter
    return partial(_call, f"{adapter.__module__}:{name}") if is_installed else adapter


def _call(name: str, value: object) -> Any:
    return pkgutil.resolve_name(name)(value)


def restore(snapshot: Snapshot) -> sqlite3.Connection:
    connection = sqlite3.Connection.__new__(snapshot.kind)
    sqlite3.Connection.__init__(
        connection, ":memory:", detect_types=snapshot.detect_types, isolation_level=None
    )
    sqlite3.converters.update(snapshot.converters)
    for (kind, _), adapter in snapshot.adapters.items():
        sqlite3.register_adapter(kind, adapter)
    for name, image in snapshot.images.items():
        if name != "temp":
            _load(connection, name, image)
    if image := snapshot.images.get("temp", b""):
        _load_temporary(connection, image)
    _set_last_rowid(connection, snapshot.last_rowid)
    for name, setting in snapshot.pragmas.items():
        query(connection, f"PRAGMA {name} = {setting}")
    for name, arity in snapshot.hiding:
        connection.create_function(name, arity, partial(_stayed_behind, name), deterministic=True)
    for name, value in snapshot.attributes.items():
        setattr(connection, name, value)
    if snapshot.in_transaction:
        resume_transaction(connection)
    return connection


def _stayed_behind(name: str, *_: object) -> NoReturn:
    why = f"Your own SQL function {name} stayed in the notebook, and SQLite's would give another answer."
    print(why, file=sys.stderr)  # since SQLite says only that a function raised
    raise LookupError(why)


def _set_last_rowid(connection: sqlite3.Connection, rowid: int) -> None:
    _load(connection, "agentnb_temp", b"")
    query(connection, "CREATE TABLE agentnb_temp.t (n)")
    query(connection, "INSERT INTO agentnb_temp.t (rowid) VALUES (?)", rowid)
    query(connection, "DETACH agentnb_temp")


def resume_transaction(connection: sqlite3.Connection) -> None:
    """The copy cannot tell the uncommitted rows from the others, so it refuses to roll them back."""
    committed = []

    def authorize(action: int, subject: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_TRANSACTION and subject == "COMMIT":
            committed.append(True)
        is_rollback = action == sqlite3.SQLITE_TRANSACTION and subject == "ROLLBACK"
        return sqlite3.SQLITE_DENY if is_rollback and not committed else sqlite3.SQLITE_OK

    query(connection, "BEGIN")
    connection.set_authorizer(authorize)


def _load(connection: sqlite3.Connection, name: str, image: bytes) -> None:
    if name != "main":
        query(connection, f"ATTACH ':memory:' AS {identifier(name)}")
    if image:
        pages = bytearray(image)
        pages[18:20] = b"\1\1"  # these two bytes mark WAL mode, which a database in memory cannot have
        connection.deserialize(pages, name=name)


def _load_temporary(connection: sqlite3.Connection, image: bytes) -> None:
    """SQLite cannot deserialize into temp, so each object is made again there. Tables come first."""
    with closing(sqlite3.connect(":memory:")) as source:
        _load(source, "main", image)
        query(source, "PRAGMA writable_schema = ON")  # a trigger may be on a table of another database
        objects = query(source, "SELECT name, type, sql FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid")
        tables = [
            (name, sql) for name, kind, sql in objects if kind == "table" and name[:11] != "sqlite_stat"
        ]
        for name, sql in tables:
            if re.match("CREATE VIRTUAL", sql):
                query(connection, sql.replace("TABLE ", "TABLE temp.", 1))
            elif not query(connection, "SELECT 1 FROM sqlite_temp_master WHERE name = ?", name):
                query(connection, sql.replace("CREATE ", "CREATE TEMP ", 1))
        # A virtual table's rows are in tables of its own, and inserting moves the sequences.
        for name, sql in sorted(tables, key=lambda table: table[0] == "sqlite_sequence"):
            if not re.match("CREATE VIRTUAL", sql):
                _copy_rows(
                    source, connection, name, has_rowid=not re.search(r"(?i)\)[^)]*WITHOUT ROWID", sql)
                )
    for _, kind, sql in objects:
        if kind != "table":
            query(connection, sql if kind == "index" else sql.replace("CREATE ", "CREATE TEMP ", 1))


def _copy_rows(source: sqlite3.Connection, target: sqlite3.Connection, name: str, *, has_rowid: bool) -> None:
    names = [identifier(row[1]) for row in query(source, f"PRAGMA table_info({identifier(name)})")]
    columns = ["_rowid_", *names] if has_rowid else names
    rows = source.execute(f"SELECT {', '.join(columns)} FROM {identifier(name)}")
    table, places = identifier("temp", name), ", ".join("?" * len(columns))
    query(target, f"DELETE FROM {table}")
    sqlite3.Cursor(target).executemany(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({places})", rows)

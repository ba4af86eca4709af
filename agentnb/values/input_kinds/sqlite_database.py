"""Read a `sqlite3` connection's tables, and copy all that it sees without ending its transaction."""

import hashlib
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.input_kinds.catalog import EXAMPLE_ROWS, TableEntry, as_typed, identifier
from agentnb.values.text import first_few

_OWN = "name NOT LIKE 'sqlite~_%' ESCAPE '~'"


def title() -> str:
    return f"sqlite3 Connection (SQLite {sqlite3.sqlite_version})"


def _query(connection: sqlite3.Connection, sql: str, *parameters: object) -> list[Any]:
    """Plain rows, whatever the user's `row_factory` and `text_factory` would make."""
    users, connection.text_factory = connection.text_factory, partial(str, errors="replace")
    try:
        with closing(sqlite3.Cursor(connection)) as cursor:
            return cursor.execute(sql, parameters).fetchall()
    finally:
        connection.text_factory = users


def _sizes(connection: sqlite3.Connection) -> dict[str, int]:
    """The bytes in main, temp and each attached database."""
    try:
        names = [row[1] for row in _query(connection, "PRAGMA database_list")]
        return {
            name: _query(connection, f"PRAGMA {identifier(name)}.page_count")[0][0]
            * _query(connection, f"PRAGMA {identifier(name)}.page_size")[0][0]
            for name in names
        }
    except sqlite3.Error as error:
        if "closed" in str(error):
            raise Unsupported("the connection is closed. Connect again") from None
        raise Unsupported(f"its database cannot be read: {error}") from None


def least_size(connection: sqlite3.Connection) -> int:
    return sum(_sizes(connection).values())


def catalog(connection: sqlite3.Connection) -> tuple[list[TableEntry], list[str]]:
    """Its tables and views, and remarks on them."""
    return list(_tables(connection)), list(_remarks(connection))


def _tables(connection: sqlite3.Connection) -> Iterator[TableEntry]:
    """A view is never run, since it may take any time."""
    for schema in _sizes(connection):
        listed = f"SELECT name, type FROM {identifier(schema)}.sqlite_master WHERE type IN ('table', 'view')"
        for name, kind in _query(connection, f"{listed} AND {_OWN}"):
            shown = as_typed(name) if schema in ("main", "temp") else as_typed(schema, name)
            try:
                info = _query(connection, f"PRAGMA {identifier(schema)}.table_xinfo({identifier(name)})")
            except sqlite3.Error:
                yield TableEntry(shown, [], remark=f"a {kind} that cannot be read")
                continue
            columns = [(row[1], row[2]) for row in info if row[6] != 1]
            if kind == "view":
                yield TableEntry(shown, columns, remark="view")
                continue
            source = identifier(schema, name)
            first = partial(_query, connection, f"SELECT * FROM {source} LIMIT {EXAMPLE_ROWS}")
            yield TableEntry(shown, columns, partial(_count, connection, source), first)


def _count(connection: sqlite3.Connection, source: str) -> int:
    return int(_query(connection, f"SELECT count(*) FROM {source}")[0][0])


def _remarks(connection: sqlite3.Connection) -> Iterator[str]:
    if factory := connection.row_factory:
        yield f"Its row_factory is {getattr(factory, '__name__', 'set')}."
    with closing(sqlite3.connect(":memory:")) as fresh:
        if added := sorted({name for name, _ in _functions(connection) - _functions(fresh)}):
            yield f"Its added functions and collations cannot be used here: {first_few(added, 8)}."


def _functions(connection: sqlite3.Connection) -> set[tuple[str, object]]:
    functions = {row[:2] for row in _query(connection, "PRAGMA function_list")}
    return functions | {(row[1], None) for row in _query(connection, "PRAGMA collation_list")}


def fingerprints(connection: sqlite3.Connection) -> dict[tuple[str, ...], object]:
    """Something that changes with the contents, for each database and temporary table.

    It commits, so it is for the sandbox alone.
    """
    connection.commit()
    found: dict[tuple[str, ...], object] = {}
    for schema, size in _sizes(connection).items():
        if schema == "temp":
            for (name,) in _query(connection, "SELECT name FROM sqlite_temp_master WHERE type = 'table'"):
                found[schema, name] = _query(connection, f"SELECT * FROM {identifier(schema, name)}")
        elif size:
            found[schema,] = hashlib.sha256(connection.serialize(name=schema)).digest()
    return found


@dataclass(frozen=True)
class _Snapshot:
    kind: type[sqlite3.Connection]
    images: dict[str, bytes]
    detect_types: int
    converters: dict[str, Any]
    pragmas: dict[str, int]
    attributes: dict[str, object]


def reduce(connection: sqlite3.Connection) -> tuple[Any, ...]:
    """`serialize` reads through the connection's own cache, so it has the log and the uncommitted rows."""
    sizes, files = _sizes(connection), [row[2] for row in _query(connection, "PRAGMA database_list")]
    if connection.in_transaction and not all(map(os.path.exists, filter(None, files))):
        # Of a database that was itself deserialized, it has only what is committed.
        raise Unsupported("its open transaction cannot be read. Call its `commit()` or `rollback()` first")
    images = {name: connection.serialize(name=name) if n else b"" for name, n in sizes.items()}
    detect_types = _detect_types(connection)
    converters = {
        name: converter
        for name, converter in sqlite3.converters.items()
        if detect_types and getattr(converter, "__module__", "") != "sqlite3.dbapi2"
    }
    pragmas = {name: _query(connection, f"PRAGMA {name}")[0][0] for name in ("foreign_keys", "query_only")}
    pragmas["case_sensitive_like"] = _query(connection, "SELECT 'a' NOT LIKE 'A'")[0][0]
    attributes = {n: getattr(connection, n) for n in ("row_factory", "text_factory", "isolation_level")}
    attributes |= getattr(connection, "__dict__", {})
    return _restore, (_Snapshot(type(connection), images, detect_types, converters, pragmas, attributes),)


def _detect_types(connection: sqlite3.Connection) -> int:
    """A connection does not say how it was opened, so this looks at what it does."""
    with closing(sqlite3.Cursor(connection)) as cursor:
        name = cursor.execute('SELECT NULL AS "a [b]"').description[0][0]
    flags = sqlite3.PARSE_COLNAMES if name == "a" else 0
    for table in _tables(connection):
        for column, declared in table.columns if not table.remark else ():
            if re.split("[ (]", declared)[0].upper() in sqlite3.converters:
                # An expression has no declared type, so only the first of the two can be converted.
                probe = "SELECT {0}, +{0} FROM {1} WHERE {0} NOT NULL LIMIT 1"
                try:
                    rows = _query(connection, probe.format(identifier(column), table.name))
                except sqlite3.Error:
                    continue
                except Exception:  # only a converter raises anything else
                    return flags | sqlite3.PARSE_DECLTYPES
                if rows and repr(rows[0][0]) != repr(rows[0][1]):
                    return flags | sqlite3.PARSE_DECLTYPES
    return flags


def _restore(snapshot: _Snapshot) -> sqlite3.Connection:
    connection = sqlite3.Connection.__new__(snapshot.kind)
    sqlite3.Connection.__init__(
        connection, ":memory:", detect_types=snapshot.detect_types, isolation_level=None
    )
    sqlite3.converters.update(snapshot.converters)
    for name, image in snapshot.images.items():
        if name != "temp":
            _load(connection, name, image)
    if image := snapshot.images.get("temp", b""):
        _load_temporary(connection, image)
    for name, setting in snapshot.pragmas.items():
        _query(connection, f"PRAGMA {name} = {setting}")
    for name, value in snapshot.attributes.items():
        setattr(connection, name, value)
    return connection


def _load(connection: sqlite3.Connection, name: str, image: bytes) -> None:
    if name != "main":
        _query(connection, f"ATTACH ':memory:' AS {identifier(name)}")
    if image:
        pages = bytearray(image)
        pages[18:20] = b"\1\1"  # these two bytes mark WAL mode, which a database in memory cannot have
        connection.deserialize(pages, name=name)


def _load_temporary(connection: sqlite3.Connection, image: bytes) -> None:
    """SQLite cannot deserialize into temp, so each object is made again there. Tables come first."""
    _load(connection, "agentnb_temp", image)
    listed = f"SELECT name, type, sql FROM agentnb_temp.sqlite_master WHERE sql NOT NULL AND {_OWN}"
    for name, kind, sql in _query(connection, f"{listed} ORDER BY type != 'table', rowid"):
        if re.match("CREATE VIRTUAL", sql):
            sql = sql.replace("TABLE ", "TABLE temp.", 1)
        elif kind != "index":
            sql = sql.replace("CREATE ", "CREATE TEMP ", 1)
        with suppress(sqlite3.OperationalError):  # a virtual table has made its own tables already
            _query(connection, sql)
            if kind == "table":
                info = _query(connection, f"PRAGMA temp.table_info({identifier(name)})")
                columns = ", ".join(identifier(row[1]) for row in info)
                rows = f"SELECT {columns} FROM {identifier('agentnb_temp', name)}"
                _query(connection, f"INSERT INTO {identifier('temp', name)} ({columns}) {rows}")
    _query(connection, "DETACH agentnb_temp")

"""Read a `sqlite3` connection's tables, and copy all that it sees without ending its transaction."""

import hashlib
import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

from agentnb.text.phrases import first_few
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.snapshots.catalog import EXAMPLE_ROWS, TableEntry, as_typed, identifier
from agentnb.values.snapshots.sqlite_snapshot import Snapshot, on_demand, query, restore

_OWN = "name NOT LIKE 'sqlite~_%' ESCAPE '~'"
# These change what a statement gives. The last forbids what must come before it.
_PRAGMAS = (
    *("foreign_keys", "recursive_triggers", "ignore_check_constraints", "reverse_unordered_selects"),
    *("legacy_alter_table", "trusted_schema", "full_column_names", "short_column_names", "query_only"),
)
_SQLALCHEMYS = ("floor", "regexp")  # functions that it adds to each connection, and so to the copy too


def title() -> str:
    return f"sqlite3 Connection (SQLite {sqlite3.sqlite_version})"


def _sizes(connection: sqlite3.Connection) -> dict[str, int]:
    """The bytes in main, temp and each attached database."""
    try:
        names = [row[1] for row in query(connection, "PRAGMA database_list")]
        return {
            name: query(connection, f"PRAGMA {identifier(name)}.page_count")[0][0]
            * query(connection, f"PRAGMA {identifier(name)}.page_size")[0][0]
            for name in names
        }
    except sqlite3.Error as error:
        if "closed" in str(error):
            raise Unsupported("the connection is closed. Connect again") from None
        raise Unsupported(f"its database cannot be read: {error}") from None


def least_size(connection: sqlite3.Connection) -> int:
    return sum(_sizes(connection).values())


def catalog(
    connection: sqlite3.Connection, by_sqlalchemy: bool = False
) -> tuple[list[TableEntry], list[str]]:
    """Its tables and views, and remarks on them."""
    return list(_tables(connection)), list(_remarks(connection, _SQLALCHEMYS if by_sqlalchemy else ()))


def _tables(connection: sqlite3.Connection) -> Iterator[TableEntry]:
    """A view is never run, since it may take any time."""
    for schema in _sizes(connection):
        listed = f"SELECT name, type FROM {identifier(schema)}.sqlite_master WHERE type IN ('table', 'view')"
        for name, kind in query(connection, f"{listed} AND {_OWN}"):
            shown = as_typed(name) if schema in ("main", "temp") else as_typed(schema, name)
            try:
                info = query(connection, f"PRAGMA {identifier(schema)}.table_xinfo({identifier(name)})")
            except sqlite3.Error:
                yield TableEntry(shown, [], remark=f"a {kind} that cannot be read")
                continue
            columns = [(row[1], row[2]) for row in info if row[6] != 1]
            if kind == "view":
                yield TableEntry(shown, columns, remark="view")
                continue
            source = identifier(schema, name)
            first = partial(query, connection, f"SELECT * FROM {source} LIMIT {EXAMPLE_ROWS}")
            yield TableEntry(shown, columns, partial(_count, connection, source), first)


def _count(connection: sqlite3.Connection, source: str) -> int:
    return int(query(connection, f"SELECT count(*) FROM {source}")[0][0])


def _remarks(connection: sqlite3.Connection, provided: Collection[str]) -> Iterator[str]:
    if factory := connection.row_factory:
        yield f"Its row_factory is {getattr(factory, '__name__', 'set')}."
    if added := sorted(_added(connection)[0].difference(provided)):
        yield f"Its added functions and collations cannot be used here: {first_few(added, 8)}."


def _functions(connection: sqlite3.Connection) -> set[tuple[str, int | None, int]]:
    """Each one's name, its number of arguments or None for a collation, and whether it is built in."""
    functions = {(row[0], row[4], row[1]) for row in query(connection, "PRAGMA function_list")}
    return functions | {(row[1], None, 0) for row in query(connection, "PRAGMA collation_list")}


def _added(connection: sqlite3.Connection) -> tuple[set[str], list[tuple[str, int]]]:
    """The user's functions and collations, and those of the functions that hide one of SQLite's own."""
    with closing(sqlite3.connect(":memory:")) as fresh:
        own = _functions(fresh)
    added, names = _functions(connection) - own, {name for name, _, _ in own}
    added -= {("like", arity, 0) for arity in (2, 3) if _is_sqlites_like(connection, arity)}
    hiding = sorted((name, arity) for name, arity, _ in added if name in names and arity is not None)
    return {name for name, _, _ in added}, hiding


def _is_sqlites_like(connection: sqlite3.Connection, arity: int) -> bool:
    """`PRAGMA case_sensitive_like` adds one too. Python cannot decode this for one of the user's."""
    with suppress(sqlite3.Error):
        return bool(query(connection, f"""SELECT like(CAST(x'ff' AS TEXT), ''{", '!'" * (arity - 2)})"""))
    return False


def _refuse_hooks(connection: sqlite3.Connection) -> None:
    """Refuse what changes an answer, and can neither be copied nor made to fail when it is used."""
    for name in ("BINARY", "NOCASE", "RTRIM"):
        # SQLite's own compare bytes. Python cannot decode these for one of the user's.
        with suppress(UnicodeDecodeError, SystemError):
            if query(connection, f"SELECT CAST(x'ff' AS TEXT) < CAST(x'ff01' AS TEXT) COLLATE {name}")[0][0]:
                continue
        raise Unsupported(f"it has your own {name} collation. Give that another name")
    if any(_hides_a_column(connection, schema) for schema in _sizes(connection)):
        raise Unsupported("its authorizer hides a column. Query the rows that the task needs into a table")


def _hides_a_column(connection: sqlite3.Connection, schema: str) -> bool:
    """An authorizer refuses a statement as it is compiled, or has it load NULL in a column's place."""
    listed = f"SELECT name FROM {identifier(schema)}.sqlite_master WHERE rootpage AND type = 'table'"
    for (table,) in query(connection, listed):
        info = query(connection, f"PRAGMA {identifier(schema)}.table_info({identifier(table)})")
        columns = ", ".join(identifier(row[1]) for row in info)
        try:
            program = query(connection, f"EXPLAIN SELECT {columns} FROM {identifier(schema, table)}")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_AUTH:
                return True
        else:
            if any(step[1] == "Null" for step in program):
                return True
    return False


def fingerprints(connection: sqlite3.Connection) -> dict[tuple[str, ...], object]:
    """Something that changes with the contents, for each database and temporary table.

    It commits, so it is for the sandbox alone.
    """
    connection.commit()
    found: dict[tuple[str, ...], object] = {}
    for schema, size in _sizes(connection).items():
        if schema == "temp":
            for (name,) in query(connection, "SELECT name FROM sqlite_temp_master WHERE type = 'table'"):
                found[schema, name] = query(connection, f"SELECT * FROM {identifier(schema, name)}")
        elif size:
            found[schema,] = hashlib.sha256(connection.serialize(name=schema)).digest()
    return found


def reduce(connection: sqlite3.Connection) -> tuple[Any, ...]:
    """`serialize` reads through the connection's own cache, so it has the log and the uncommitted rows."""
    sizes, files = _sizes(connection), [row[2] for row in query(connection, "PRAGMA database_list")]
    if connection.in_transaction and not all(map(os.path.exists, filter(None, files))):
        # Of a database that was itself deserialized, it has only what is committed.
        raise Unsupported("its open transaction cannot be read. Call its `commit()` or `rollback()` first")
    _refuse_hooks(connection)
    images = {name: connection.serialize(name=name) if n else b"" for name, n in sizes.items()}
    detect_types = _detect_types(connection)
    converters = {
        name: converter
        for name, converter in sqlite3.converters.items()
        if detect_types and _is_users(converter)
    }
    pragmas = {name: query(connection, f"PRAGMA {name}")[0][0] for name in _PRAGMAS}
    pragmas["case_sensitive_like"] = query(connection, "SELECT 'a' NOT LIKE 'A'")[0][0]
    attributes = {n: getattr(connection, n) for n in ("row_factory", "text_factory", "isolation_level")}
    attributes |= getattr(connection, "__dict__", {})
    adapters = {key: on_demand(each) for key, each in sqlite3.adapters.items() if _is_users(each)}
    ((last_rowid,),) = query(connection, "SELECT last_insert_rowid()")
    session = adapters, _added(connection)[1], connection.in_transaction, last_rowid
    return restore, (
        Snapshot(type(connection), images, detect_types, converters, pragmas, attributes, *session),
    )


def _is_users(function: object) -> bool:
    return getattr(function, "__module__", "") != "sqlite3.dbapi2"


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
                    rows = query(connection, probe.format(identifier(column), table.name))
                except sqlite3.Error:
                    continue
                except Exception:  # only a converter raises anything else
                    return flags | sqlite3.PARSE_DECLTYPES
                if rows and repr(rows[0][0]) != repr(rows[0][1]):
                    return flags | sqlite3.PARSE_DECLTYPES
    return flags

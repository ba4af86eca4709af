"""The settings and variables of a DuckDB connection, which change what the same query gives."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import duckdb

from agentnb.values.lazy import tables
from agentnb.values.lazy.duckdb_engine import DuckDBEngine
from agentnb.values.lazy.engine import Snapshot
from agentnb.values.snapshots.catalog import identifier

Query = Callable[[str], list[Any]]

# Every switch is copied too, unless it is about the machine. Other text may be a path or a password.
_SETTINGS = (
    *("TimeZone", "Calendar", "default_collation", "default_order", "default_null_order", "lambda_syntax"),
    *("preserve_identifier_case", "dialect_compatibility_mode", "show_behavior", "json_geometry_format"),
    "pandas_analyze_sample",
)
_OF_THE_MACHINE = "^(allow|auto|lock|http|s3|azure|temp|python)|external|logg|progress|transact|cache|thread"
_WITHOUT_TEXT = re.compile(
    r"(BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(\d+,\d+\)"
    r"|DATE|TIME[A-Z_ ]*|INTERVAL)(\[\d*\])*"
)


@dataclass(frozen=True)
class Session:
    settings: list[tuple[str, str]] = field(default_factory=list)
    variables: list[tuple[str, str, str]] = field(default_factory=list)  # name, value and type
    withheld: list[str] = field(default_factory=list)  # variables that hold text, which may be a password


def read(query: Query) -> Session:
    changed = [row for row in _settings(query) if row not in _defaults() or row[0] == "TimeZone"]
    variables = query("""SELECT name, value, type FROM duckdb_variables() WHERE type != '"NULL"'""")
    copied = sorted(row for row in variables if _WITHOUT_TEXT.fullmatch(row[2]))
    return Session(changed, copied, sorted(row[0] for row in variables if row not in copied))


def _settings(query: Query) -> list[Any]:
    switches = f"input_type = 'BOOLEAN' AND NOT regexp_matches(name, '{_OF_THE_MACHINE}')"
    return sorted(query(f"SELECT name, value FROM duckdb_settings() WHERE name IN {_SETTINGS} OR {switches}"))


@cache
def _defaults() -> list[Any]:
    with closing(duckdb.connect()) as fresh:
        return _settings(lambda sql: fresh.sql(sql).fetchall())


def apply(session: Session, connection: Any) -> None:
    for name, value in session.settings:
        connection.execute(f"SET {identifier(name)} = {literal(value)}")
    for name, value, dtype in session.variables:
        connection.execute(f"SET VARIABLE {identifier(name)} = {literal(value)}::{dtype}")
    if session.withheld:  # for which DuckDB would give NULL
        names = ", ".join(literal(name.lower()) for name in session.withheld)
        why = "'The variable ' || name || ' holds text, so it stayed in the notebook. Put it in a table.'"
        connection.execute(
            "CREATE OR REPLACE TEMP MACRO getvariable(name) AS CASE WHEN system.main.lower(name) "
            f"IN ({names}) THEN error({why}) ELSE system.main.getvariable(name) END"
        )


def literal(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def of_relation(relation: Any) -> Session:
    """A relation does not give its connection away, but a subquery runs there."""

    def query(sql: str) -> list[Any]:
        ((_, rows),) = relation.limit(0).aggregate(f"count(*), (SELECT list(r) FROM ({sql}) r)").fetchall()
        return [tuple(row.values()) for row in rows or ()]

    return read(query)


def restore_relation(session: Session, snapshot: Snapshot) -> object:
    """In the sandbox, every relation is on the default connection."""
    apply(session, duckdb)
    return tables.restore(DuckDBEngine.kind, snapshot)

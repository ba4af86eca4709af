"""What a live database says of itself: its tables, columns, keys and comments. No table is read."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

_MOST_REFLECTED = 60  # tables, since the Inspector may ask the server several times for each


class Column(NamedTuple):
    name: str
    type: str
    comment: str


class Key(NamedTuple):
    columns: Sequence[str]
    target: str  # the table that it refers to; none for the primary key
    target_columns: Sequence[str]


@dataclass(eq=False)
class Table:
    """Every name is as SQL must write it."""

    name: str
    schema: str  # none if the name alone finds the table
    kind: str  # none for an ordinary table
    comment: str
    rows: int  # the server's estimate, or 0 if it has none
    columns: list[Column] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)

    @property
    def path(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass(frozen=True)
class Catalog:
    dialect: str
    version: str
    time_zone: str
    search_path: str
    tables: list[Table]
    denied: list[str]  # the names of others, where the server tells them


class _Rows(NamedTuple):
    """The answers from which a catalog is made, or the statements that give them."""

    session: Any  # time zone, search path
    tables: Any  # schema, table, whether it needs no schema, kind, comment, rows
    columns: Any  # schema, table, column, type, comment
    keys: Any  # schema, table, constraint, column, and the schema, table and column that it refers to
    denied: Any = ()  # name


# The Inspector knows no estimates, privileges or partitions, and on MySQL it asks for each table apart.
_READABLE = """
    WITH readable AS MATERIALIZED (
        SELECT c.oid, quote_ident(n.nspname) AS nsp, quote_ident(c.relname) AS rel, c.relkind, c.reltuples
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
            AND n.nspname !~ '^(pg_|information_schema$)'
            AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'))"""
_POSTGRESQL = _Rows(
    """SELECT current_setting('TimeZone'),
        (SELECT string_agg(quote_ident(name), ', ') FROM unnest(current_schemas(false)) name)""",
    f"""{_READABLE}
    SELECT nsp, rel, pg_table_is_visible(t.oid),
        CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table'
            WHEN 'p' THEN 'partitioned in ' || coalesce(parts.number, 0) END,
        obj_description(t.oid, 'pg_class'), coalesce(parts.reltuples, t.reltuples)
    FROM readable t LEFT JOIN (
        SELECT pg_partition_root(oid) AS root, count(*) AS number, sum(greatest(reltuples, 0)) AS reltuples
        FROM pg_class WHERE relispartition AND relkind IN ('r', 'f') GROUP BY 1
    ) parts ON parts.root = t.oid""",
    f"""{_READABLE}
    SELECT nsp, rel, quote_ident(attname),
        CASE y.typtype WHEN 'd' THEN format_type(y.typbasetype, y.typtypmod)
            ELSE format_type(atttypid, atttypmod) END || coalesce(' enum(' || labels || ')', ''),
        d.description
    FROM readable t JOIN pg_attribute ON attrelid = t.oid JOIN pg_type y ON y.oid = atttypid
        LEFT JOIN pg_description d
            ON (d.classoid, d.objoid, d.objsubid) = ('pg_class'::regclass, t.oid, attnum)
        LEFT JOIN (
            SELECT enumtypid, string_agg(quote_literal(enumlabel), ',' ORDER BY enumsortorder) AS labels
            FROM pg_enum GROUP BY 1
        ) e ON enumtypid = atttypid
    WHERE attnum > 0 AND NOT attisdropped AND has_column_privilege(t.oid, attnum, 'SELECT')
    ORDER BY t.oid, attnum""",
    f"""{_READABLE}
    SELECT t.nsp, t.rel, conname, quote_ident(a.attname), f.nsp, f.rel, quote_ident(b.attname)
    FROM pg_constraint c JOIN readable t ON t.oid = conrelid LEFT JOIN readable f ON f.oid = confrelid
        CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY k (own, other, place)
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (conrelid, own)
        LEFT JOIN pg_attribute b ON (b.attrelid, b.attnum) = (confrelid, other)
    WHERE contype = 'p' OR contype = 'f' AND f.oid IS NOT NULL
    ORDER BY c.oid, place""",
    """SELECT c.oid::regclass::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        AND nspname !~ '^(pg_|information_schema$)'
        AND has_schema_privilege(n.oid, 'USAGE') AND NOT has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY 1""",
)
_OF_USERS = "table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"
_MYSQL = _Rows(
    "SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone), DATABASE()",
    f"""SELECT table_schema, table_name, table_schema = BINARY DATABASE(),
        IF(table_type = 'VIEW', 'view', ''), IF(table_type = 'VIEW', '', table_comment), table_rows
    FROM information_schema.tables WHERE {_OF_USERS} AND table_type <> 'SEQUENCE'""",
    f"""SELECT table_schema, table_name, column_name, column_type, column_comment
    FROM information_schema.columns WHERE {_OF_USERS} AND LOCATE('select', privileges)
    ORDER BY ordinal_position""",
    f"""SELECT table_schema, table_name, constraint_name, column_name,
        referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE {_OF_USERS} AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY BINARY table_schema, BINARY table_name, constraint_name, ordinal_position""",
)
_STATEMENTS = {"postgresql": _POSTGRESQL, "mysql": _MYSQL, "mariadb": _MYSQL}


def read_catalog(connection: Any, relevance: Callable[[str], float]) -> Catalog:
    """Ask on a SQLAlchemy connection. Where each table costs a call, the most relevant names get columns."""
    dialect = connection.dialect
    if statements := _STATEMENTS.get(dialect.name):
        rows = _Rows(*(connection.exec_driver_sql(sql).fetchall() for sql in statements if sql))
    else:
        rows = _reflected(connection, relevance)

    @cache
    def quoted(name: str) -> str:
        written: str = dialect.identifier_preparer.quote(name)
        return written.replace("%%", "%") if written.count("%") > name.count("%") else written

    tables = _tables(rows, str if statements is _POSTGRESQL else quoted)
    ((time_zone, search_path),) = rows.session
    return Catalog(
        "mariadb" if getattr(dialect, "is_mariadb", False) else dialect.name,
        ".".join(map(str, (dialect.server_version_info or ())[:2])),
        time_zone or "",
        search_path or "",
        [table for table in tables if table.columns or not statements],
        [name for (name,) in rows.denied],
    )


def _tables(rows: _Rows, quoted: Callable[[str], str]) -> list[Table]:
    tables = {
        (schema, name): Table(
            quoted(name),
            "" if is_found else quoted(schema),
            kind or "",
            comment or "",
            max(int(size or 0), 0),
        )
        for schema, name, is_found, kind, comment, size in rows.tables
    }
    for schema, name, column, dtype, comment in rows.columns:
        if table := tables.get((schema, name)):
            table.columns.append(Column(quoted(column), dtype, comment or ""))
    for (schema, name, _), parts in groupby(rows.keys, lambda row: row[:3]):
        *_, columns, schemas, names, others = zip(*parts, strict=True)
        table, target = tables.get((schema, name)), tables.get((schemas[0], names[0]))
        if table and (target or not names[0]):
            own, referred = [*map(quoted, columns)], [*map(quoted, filter(None, others))]
            table.keys.append(Key(own, target.path if target else "", referred))
    return sorted(tables.values(), key=lambda table: (table.schema, table.name))


def _reflected(connection: Any, relevance: Callable[[str], float]) -> _Rows:
    import sqlalchemy

    inspector = sqlalchemy.inspect(connection)
    default, names = inspector.default_schema_name, []
    for schema in dict.fromkeys([default, *_or_nothing(inspector.get_schema_names)]):
        if str(schema).casefold() != "information_schema":
            names += [(schema, name, "") for name in _or_nothing(inspector.get_table_names, schema)]
            names += [(schema, name, "view") for name in _or_nothing(inspector.get_view_names, schema)]
    rows = _Rows([("", default)], [], [], [])
    for at, (schema, name, kind) in enumerate(sorted(names, key=lambda each: -relevance(each[1]))):
        comment = None
        if at < _MOST_REFLECTED:
            comment = dict(_or_nothing(inspector.get_table_comment, name, schema)).get("text")
            for column in _or_nothing(inspector.get_columns, name, schema):
                dtype = _or_nothing(column["type"].compile, connection.dialect) or ""
                rows.columns.append((schema, name, column["name"], dtype, column.get("comment")))
            rows.keys.extend(_reflected_keys(inspector, schema, name))
        rows.tables.append((schema, name, schema == default, kind, comment, 0))
    return rows


def _reflected_keys(inspector: Any, schema: str, name: str) -> Iterator[tuple[object, ...]]:
    for column in dict(_or_nothing(inspector.get_pk_constraint, name, schema)).get("constrained_columns", ()):
        yield schema, name, None, column, None, None, None
    for at, key in enumerate(_or_nothing(inspector.get_foreign_keys, name, schema)):
        target = key["referred_schema"] or inspector.default_schema_name, key["referred_table"]
        for column, other in zip(key["constrained_columns"], key["referred_columns"], strict=False):
            yield schema, name, at, column, *target, other


def _or_nothing(ask: Callable[..., Any], *arguments: object) -> Any:
    """A dialect may lack a question, warn of a type that it does not know, or be denied a schema."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return ask(*arguments)
    return ()

"""Read a DuckDB connection's tables, and copy what it sees.

The user's connection is only ever asked to SELECT: `COPY FROM DATABASE` would abort an open transaction, and
would miss temporary tables and registered frames. No path, secret or connection string is copied.
"""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from agentnb.text.phrases import first_few
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.snapshots import duckdb_session
from agentnb.values.snapshots.catalog import EXAMPLE_ROWS, TableEntry, as_typed, identifier
from agentnb.values.snapshots.duckdb_macros import Trial
from agentnb.values.snapshots.duckdb_session import literal
from agentnb.values.snapshots.duckdb_snapshot import (
    Connection,
    Name,
    Snapshot,
    Table,
    build_table,
    query,
    restore,
    temp,
)

CLOSED_OFF: dict[str, Any] = dict.fromkeys(
    ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"), False
)
_INEXACT_IN_ARROW = re.compile(r"\b(U?HUGEINT|BIT|TIME WITH TIME ZONE)\b")
_REGISTERED = re.compile(r"^$|\b(pandas|\w*arrow)_scan\(")


def title() -> str:
    return f"DuckDB {duckdb.__version__} connection"


def _catalog(connection: Connection, kind: str, databases: list[str]) -> Iterator[tuple[Name, Any]]:
    """The user's own objects of one kind, oldest first."""
    relation = connection.sql(f"FROM duckdb_{kind}{'es' if kind == 'index' else 's'}()")
    if "internal" in relation.columns:
        relation = relation.filter("NOT internal")
    rows = [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]
    for row in sorted(rows, key=lambda row: row.get(f"{kind}_oid", row.get("oid", 0))):
        if row["database_name"] in (*databases, "temp"):
            yield (row["database_name"], row["schema_name"], row[f"{kind}_name"]), row


def _databases(connection: Connection) -> dict[str, bool]:
    """Whether each attached database is DuckDB's own, and on this machine."""
    local = "type = 'duckdb' AND NOT regexp_matches(coalesce(path, ''), '^\\w\\w+:')"
    listed = f"SELECT database_name, {local} FROM duckdb_databases() WHERE NOT internal ORDER BY database_oid"
    try:
        return dict(query(connection, listed))
    except duckdb.ConnectionException:
        raise Unsupported("the connection is closed. Connect again") from None
    except duckdb.TransactionException:
        raise Unsupported("its transaction has failed. Call its `rollback()`") from None
    except duckdb.Error as error:
        if "unfinished result" not in str(error):
            raise
        raise Unsupported(
            "it has a result from `execute()` that was not fetched to the end, and copying would lose that. "
            "Call its `fetchall()` or `abort()` first, or in SQLAlchemy `.connection.abort()`"
        ) from None


def least_size(connection: Connection) -> int:
    """Rows are copied in batches, which stop at the limit. Any value takes a bit at least."""
    databases = [name for name, is_local in _databases(connection).items() if is_local]
    rows = _catalog(connection, "table", databases)
    return sum(_count(connection, name) * row["column_count"] for name, row in rows) // 8


def _plan(connection: Connection) -> Snapshot:
    """All of a snapshot but the rows."""
    attached = _databases(connection)
    databases = [name for name, is_local in attached.items() if is_local]
    ((path,),) = query(connection, "SELECT current_setting('search_path')")
    plan = Snapshot(databases, duckdb_session.read(partial(query, connection)), path)
    catalog = partial(_catalog, connection, databases=databases)
    plan.left_out += (f"the variable {name}" for name in plan.session.withheld)
    # A database that was attached with no alias is named after its connection string.
    remote = (name if name.isidentifier() else "…" for name in attached if name not in databases)
    plan.left_out += (f"the attached database {name}" for name in remote)
    for (database, schema, _), _ in catalog("schema"):
        plan.definitions.append(((database, "main", ""), f"CREATE SCHEMA {identifier(database, schema)}"))
    for name, _ in catalog("type"):
        (meaning,) = query(connection, f"SELECT typeof(NULL::{identifier(*name)})")[0]
        plan.definitions.append((name, f"CREATE {temp(name)}TYPE {identifier(name[2])} AS {meaning}"))
    for name, row in catalog("sequence"):
        plan.definitions.append((name, re.sub("^CREATE (TEMP )?", f"CREATE {temp(name)}", row["sql"])))
    columns = [((*name[:2], row["table_name"]), name[2], row) for name, row in catalog("column")]
    generated = [(table, column) for table, column, row in columns if row.get("is_generated")]
    for name, row in catalog("table"):
        own = tuple(column for table, column in generated if table == name)
        plan.tables.append(Table(name, _columns(connection, name), row["sql"], own))
        plan.extras += _comment(name, f"TABLE {identifier(*name)}", row)
    for table, column, row in columns:
        plan.extras += _comment(table, f"COLUMN {identifier(*table, column)}", row)
    plan.extras += ((name, row["sql"]) for name, row in catalog("index"))
    with closing(Trial(plan, CLOSED_OFF)) as trial:
        trial.leave_out_functions(connection)
        trial.add_macros(list(catalog("function")))
        _plan_views(plan, trial, list(catalog("view")), connection)
    return plan


def _comment(name: Name, subject: str, row: Any) -> list[tuple[Name, str]]:
    return [(name, f"COMMENT ON {subject} IS {literal(row['comment'])}")] if row["comment"] else []


def _plan_views(plan: Snapshot, trial: Trial, views: list[tuple[Name, Any]], user: Connection) -> None:
    """A view that needs a file, a frame or a Python function cannot be made in `trial`, and goes as rows."""
    in_transaction = query(user, "SELECT txid_current()") == query(user, "SELECT txid_current()")
    for name, row in views:
        registered = bool(_REGISTERED.search(sql := row["sql"] or ""))
        try:
            view = Table(name, _columns(user, name), is_registered=registered)
        except duckdb.Error:
            trial.leave_out_view(name, "which cannot be read")
            continue
        if not registered and not re.search(r"(?i)\bgetvariable\b", sql) and trial.accepts(name, sql):
            plan.views.append((view, sql))
        elif in_transaction and not registered:  # one bad row in its file would abort the transaction
            trial.leave_out_view(name, "until the open transaction ends")
        elif re.search(r"\bCOLLATE\b", sql):
            trial.leave_out_view(name, "whose rows would lose their collation")
        else:
            build_table(trial.connection, view)
            plan.tables.append(view)


def _columns(connection: Connection, name: Name) -> list[tuple[str, str]]:
    return [row[:2] for row in query(connection, f"DESCRIBE FROM {identifier(*name)}")]


def _count(connection: Connection, name: Name) -> int:
    return int(query(connection, f"SELECT count(*) FROM {identifier(*name)}")[0][0])


def catalog(connection: Connection, by_sqlalchemy: bool = False) -> tuple[list[TableEntry], list[str]]:
    """Its tables and views, and remarks on them. A view is never run for this."""
    plan = _plan(connection)
    # Inserted code that left a result unfinished would stop the next cell that names the connection.
    whole, part = ("all()", "scalar() or first()") if by_sqlalchemy else ("df() or fetchall()", "fetchone()")
    remarks = [f"Fetch each result whole, with {whole}, and never with {part}."]
    remarks += [f"These cannot be used here: {first_few(plan.left_out, 8)}."] if plan.left_out else []
    return _entries(connection, [*plan.tables, *(view for view, _ in plan.views)]), remarks


def file_catalog(connection: Connection) -> list[TableEntry]:
    """The tables and views of a file, by the columns that it has on record."""
    databases = list(_databases(connection))
    columns: dict[Name, list[tuple[str, str]]] = {}
    for (database, schema, column), row in _catalog(connection, "column", databases):
        columns.setdefault((database, schema, row["table_name"]), []).append((column, row["data_type"]))
    stored = {name: row["sql"] for name, row in _catalog(connection, "table", databases)}
    return _entries(connection, [Table(name, found, stored.get(name, "")) for name, found in columns.items()])


def _entries(connection: Connection, tables: list[Table]) -> list[TableEntry]:
    here = query(connection, "SELECT current_database(), current_schema()")[0]
    entries = []
    for table in tables:
        name = table.name
        shown = as_typed(*name[2 if name[:2] == here or temp(name) else 1 if name[0] == here[0] else 0 :])
        if table.sql:
            first = partial(_first_rows, connection, table)
            entries.append(TableEntry(shown, table.columns, partial(_count, connection, name), first))
        else:
            entries.append(TableEntry(shown, table.columns, remark="view"))
    return entries


def _first_rows(connection: Connection, table: Table) -> list[Any]:
    plain = re.compile(r"U?(TINY|SMALL|BIG)?INT(EGER)?|DOUBLE|FLOAT|BOOLEAN")
    cells = (identifier(name) + ("" if plain.fullmatch(t) else "::VARCHAR") for name, t in table.columns)
    return query(connection, f"SELECT {', '.join(cells)} FROM {identifier(*table.name)} LIMIT {EXAMPLE_ROWS}")


def fingerprints(connection: Connection) -> dict[tuple[str, ...], object]:
    """Something that changes with the contents, for each table and view. For the sandbox alone."""
    connection.execute("SELECT 1").fetchall()  # drops a result that the code left unfetched
    databases = list(_databases(connection))
    found: dict[tuple[str, ...], object] = {}
    for name, row in _catalog(connection, "table", databases):
        summed = f"SELECT count(*), sum(hash(agentnb_row)) FROM {identifier(*name)} AS agentnb_row"
        found[name] = row["sql"], query(connection, summed)
    for name, row in _catalog(connection, "view", databases):
        found[name] = "" if temp(name) else row["sql"]
    return found


@dataclass(frozen=True)
class _Batches:
    """Is pickled as a list, a batch at a time, so that no more is read than the limit allows."""

    connection: Connection
    table: Table

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, self._read()

    def _read(self) -> Iterator[Any]:
        cells = (
            f"{identifier(name)}{'::VARCHAR' if _INEXACT_IN_ARROW.search(dtype) else ''} AS c{i}"
            for i, (name, dtype) in enumerate(self.table.columns)
        )
        batches = []
        try:
            rows = self.connection.sql(f"SELECT {', '.join(cells)} FROM {identifier(*self.table.name)}")
            with pa.RecordBatchReader.from_stream(rows) as reader:
                for batch in reader:
                    batches.append(batch)
                    yield batch
            if self.table.is_registered and any(map(len, batches)):
                self._refill(batches)
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            name, why = as_typed(self.table.name[2]), str(error).partition("\n")[0][:120]
            raise Unsupported(
                f"its table or view {name} cannot be read ({why}). Mend it or drop it"
            ) from None

    def _refill(self, batches: list[Any]) -> None:
        """A registered stream can be read only once, so the user gets its rows back under its name."""
        with suppress(duckdb.Error):
            if query(self.connection, f"SELECT 1 FROM {identifier(*self.table.name)} LIMIT 1"):
                return
        build_table(self.connection, replace(self.table, batches=batches))


def reduce(connection: Connection) -> tuple[Any, ...]:
    plan = _plan(connection)
    plan.tables = [replace(table, batches=_Batches(connection, table)) for table in plan.tables]
    return restore, (plan,)

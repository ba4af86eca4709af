"""Run an Ibis table's query, and give its rows as Arrow.

Ibis' own `to_pyarrow` trusts the types that it has worked out. So it cuts an interval to seconds, and fails
on a UUID, on a mean of integers, and on a decimal that has more places than it thought.
"""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from typing import Any

import ibis
import pyarrow as pa

from agentnb.values.codec.type_codec import Unsupported

_BATCH_ROWS = 50_000


def rows_of(table: Any, backend: Any) -> pa.Table:
    if backend is None:  # Ibis' default back end may be the user's server, and keeps every memtable it sees
        backend = ibis.duckdb.connect()
        with closing(backend.con):
            return rows_of(table, backend)
    readers = {"postgres": _from_postgres, "duckdb": _from_duckdb, "sqlite": _from_sqlite}
    if not (read := readers.get(backend.name)):
        return table.to_pyarrow()
    schema = table.schema()
    backend._run_pre_execute_hooks(table)  # which sends the memtables and functions that the plan has
    parts = [
        pa.table({name: _column(cells, name, schema[name]) for name, cells in zip(schema, part, strict=True)})
        for part in read(backend.con, backend.compile(table))
    ]
    if not parts:
        return pa.table({name: pa.array([], _arrow_type(kind)) for name, kind in schema.items()})
    return pa.concat_tables(parts, promote_options="permissive")


def _from_postgres(connection: Any, sql: str) -> Iterator[Sequence[Any]]:
    # Inside the user's transaction this is a savepoint. One that has failed takes none, and psycopg would
    # then refuse to let them roll it back.
    has_failed = connection.info.transaction_status.name == "INERROR"
    with nullcontext() if has_failed else connection.transaction():
        cursor = connection.execute(sql, prepare=False)
    return _batches(cursor)


def _from_sqlite(connection: Any, sql: str) -> Iterator[Sequence[Any]]:
    return _batches(connection.execute(sql))


def _batches(cursor: Any) -> Iterator[Sequence[Any]]:
    with closing(cursor):
        while rows := cursor.fetchmany(_BATCH_ROWS):
            yield list(zip(*rows, strict=True))


def _from_duckdb(connection: Any, sql: str) -> Iterator[Sequence[Any]]:
    yield connection.sql(sql).to_arrow_table().columns


def _arrow_type(kind: Any) -> pa.DataType:
    if kind.is_interval():
        return pa.duration("us")
    return pa.time64("us") if kind.is_time() else kind.to_pyarrow()


def _column(cells: Any, name: str, kind: Any) -> Any:
    """Give it the type that Ibis declares, unless that would change a value."""
    wanted = _arrow_type(kind)
    try:
        if isinstance(cells, tuple) or kind.is_interval():
            cells = pa.array(_converted(cells if isinstance(cells, tuple) else cells.to_pylist(), kind))
    except (TypeError, ValueError, OverflowError):
        raise Unsupported(f"the column {name!r:.60}, whose values Arrow cannot hold: cast it") from None
    if kind.is_decimal() and pa.types.is_floating(cells.type):
        return cells
    if kind.is_decimal() and pa.types.is_decimal(cells.type) and cells.type.scale != kind.scale:
        wanted = pa.decimal128(38, min(cells.type.scale, 38))
    with suppress(pa.ArrowException):
        return cells.cast(wanted)
    return cells


def _converted(cells: Sequence[Any], kind: Any) -> Sequence[Any]:
    convert = _converter(kind)
    return [None if cell is None else convert(cell) for cell in cells] if convert else cells


def _converter(kind: Any) -> Callable[[Any], Any] | None:
    if kind.is_array() and kind.value_type.is_uuid():
        return lambda cell: _converted(cell, kind.value_type)
    if kind.is_time():  # Arrow would drop an offset
        return lambda cell: str(cell) if getattr(cell, "tzinfo", None) else cell
    if kind.is_interval():
        return lambda cell: _duration(cell, kind)
    if kind.is_timestamp():
        return moment
    return float if kind.is_floating() else str if kind.to_pyarrow() == pa.string() else None


def moment(cell: Any) -> dt.datetime:
    """In UTC, if it has an offset. SQLite holds it as text."""
    time = cell if isinstance(cell, dt.datetime) else dt.datetime.fromisoformat(cell)
    return time.astimezone(dt.UTC).replace(tzinfo=None) if time.tzinfo else time


def _duration(cell: Any, kind: Any) -> Any:
    if isinstance(cell, int):  # as the difference of two dates is
        return dt.timedelta(**{kind.unit.plural: cell})
    if isinstance(cell, pa.MonthDayNano):
        return dt.timedelta(30 * cell.months + cell.days, microseconds=cell.nanoseconds // 1000)
    return cell

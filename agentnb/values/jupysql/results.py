"""Take JupySQL's results, which it fetches lazily, as whole tables."""

import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.introspect import is_a
from agentnb.values.jupysql.connections import set_result_aside
from agentnb.values.jupysql.rows import SqlResult
from agentnb.values.lazy.tables import snapshot_of

KIND = "JupySQL ResultSet"
_fetched: dict[int, SqlResult] = {}  # by id, since a ResultSet has no hash


def is_result(value: object) -> bool:
    """Whether it is a ResultSet, or the copy of one."""
    return issubclass(type(value), SqlResult) or is_a(value, "sql.run.resultset", "ResultSet")


def arrow_of(result: Any) -> Any:
    return fetched(result)._arrow


def with_table(result: Any, table: Any) -> SqlResult:
    """A result like this one, of an Arrow table's rows."""
    return fetched(result)._with_rows(zip(*(column.to_pylist() for column in table.columns), strict=True))


def take(result: Any, positions: Iterable[int]) -> SqlResult:
    whole = fetched(result)
    return whole._with_rows(whole._rows[at] for at in positions)


def reduce_result(value: Any) -> tuple[Any, ...] | None:
    if type(value) is SqlResult or not is_result(value):
        return None
    whole = fetched(value)
    return _restore, (whole, _query(value) if whole._by_duckdb else None)


def _restore(result: SqlResult, query: Any) -> SqlResult:
    """A relation is pickled as its rows."""
    return replace(result, _frame=snapshot_of(query))


def fetched(result: Any) -> SqlResult:
    if isinstance(result, SqlResult):
        return result
    if id(result) not in _fetched:
        try:
            by_duckdb = _converters(result)
            copy = SqlResult(list(result.keys), [], not result._is_dbapi_results, by_duckdb)
            if by_duckdb and not result._done_fetching():
                _fetch_from_duckdb(result, copy)
            _fetched[id(result)] = copy._with_rows(map(tuple, result))
        except Exception as error:
            why = str(error).partition("\n")[0][:120]
            raise Unsupported(f"its other rows cannot be fetched ({why}). Run its `%sql` again") from None
        weakref.finalize(result, _fetched.pop, id(result), None)
    return _fetched[id(result)]


def _converters(result: Any) -> tuple[str, ...]:
    """JupySQL uses those that DuckDB's connection has, and that depends on its version."""
    kind = getattr(sys.modules.get("duckdb"), "DuckDBPyConnection", ())
    is_duckdb = result._dialect == "duckdb" or isinstance(result._sqlaproxy, kind)
    return tuple(name for name in ("df", "pl") if is_duckdb and hasattr(kind, name))


def _fetch_from_duckdb(result: Any, copy: SqlResult) -> None:
    """JupySQL would lose rows after `DataFrame()`, join two runs that differ in order, or repeat a write."""
    is_pending = result._conn.is_dbapi_connection or result._conn._result_sets.is_last(result)
    rest = result._sqlaproxy.fetchall() if is_pending else []
    if not rest and (query := _query(result)) is not None:
        if len(rows := query.fetchall()) != len(result._results):
            result._results.clear()
            result._pretty_table.clear_rows()
            rest = list(copy._with_rows(rows))
    elif not (rest or is_pending):
        raise LookupError("its statement cannot be run again")
    result._extend_results(rest)
    result.mark_fetching_as_done()


def _query(result: Any) -> Any:
    """Its statement as a DuckDB relation. None if it writes, or if what it read is gone."""
    import duckdb

    statement, connection = result._statement, result._conn._connection
    with suppress(Exception):
        reads = duckdb.extract_statements(statement)[0].type == duckdb.StatementType.SELECT
        if reads or statement.lstrip().lower().startswith("pivot"):
            if result._conn.is_dbapi_connection:
                connection = connection.cursor()  # as JupySQL takes one for each statement
            else:
                set_result_aside(connection := connection.connection.dbapi_connection)
            # DuckDB looks for a frame among its caller's variables, which must be the notebook's.
            names = {"_sql": connection.sql, "_text": statement}
            return eval("_sql(_text)", vars(sys.modules["__main__"]), names)
    return None

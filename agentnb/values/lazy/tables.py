"""Lazy tables of any engine. Only collecting runs a query; all else uses the rows already collected."""

import copy
import math
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.lazy.duckdb_engine import DuckDBEngine, is_on_default_connection
from agentnb.values.lazy.engine import Engine, Snapshot
from agentnb.values.lazy.ibis_engine import IbisEngine
from agentnb.values.lazy.polars_engine import PolarsEngine
from agentnb.values.lazy.spark_engine import SparkEngine
from agentnb.values.lazy.spark_session import is_session

ENGINES: dict[str, Engine] = {
    engine.kind: engine for engine in (PolarsEngine(), DuckDBEngine(), SparkEngine(), IbisEngine())
}
_CLASSES, _NAME = {"LazyFrame", "DuckDBPyRelation", "DataFrame", "Table"}, attrgetter("__name__")
_FIRST_ROWS = 20_000  # from which a table's size is estimated
_MARGIN = 1.5  # for an estimate that is too high

# By id, since a LazyFrame has no hash. A user's own table is never here: its source can change.
_snapshots: dict[int, Snapshot] = {}


class QueryFailed(Exception):
    """A plan raised its cause when it was run."""


class ResultTooLarge(Exception):
    pass


def engine_of(value: object) -> Engine | None:
    if _CLASSES.isdisjoint(map(_NAME, type(value).__mro__)):  # quick, since all that is pickled is asked
        return None
    return next((engine for engine in ENGINES.values() if engine.holds(value)), None)


def needs_spark(value: object) -> bool:
    return isinstance(engine_of(value), SparkEngine) or is_session(value)


def labels_of(value: object) -> list[str]:
    """The columns of a lazy table; none for any other value, or for a plan that is broken."""
    with suppress(Exception):
        if engine := engine_of(value):
            return [name for name, _ in engine.schema(value)]
    return []


def snapshot_of(value: object) -> Snapshot | None:
    return _snapshots.get(id(value))


def eager(value: Any) -> Any:
    """The rows of a lazy table that has been collected or restored. Any other value is returned as it is."""
    return snapshot.table if (snapshot := snapshot_of(value)) else value


def remember(table: Any, snapshot: Snapshot) -> Any:
    _snapshots[id(table)] = snapshot
    weakref.finalize(table, _snapshots.pop, id(table), None)
    return table


def restore(kind: str, snapshot: Snapshot) -> Any:
    return remember(ENGINES[kind].restore(snapshot), snapshot)


def beside(result: Any, inputs: Iterable[object]) -> Any:
    """Move a restored relation to the connection of the inputs, since DuckDB joins only within one."""
    if isinstance(engine := engine_of(result), DuckDBEngine) and (snapshot := snapshot_of(result)):
        for other in filter(engine.holds, inputs):
            with suppress(Exception):  # its connection may be closed, or may refuse Python's tables
                if not is_on_default_connection(other):
                    return remember(engine.restore(snapshot, other), snapshot)
    return result


@contextmanager
def querying() -> Iterator[None]:
    try:
        yield
    except (Unsupported, MemoryError, QueryFailed):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":  # polars'
            raise
        raise QueryFailed(str(error).strip()) from error


def collect(engine: Engine, table: Any, limit: float = math.inf) -> Snapshot | None:
    """Return all its rows, or None if they are over `limit` bytes. Far too many are never fetched."""
    with querying():
        snapshot = snapshot_of(table) or _collect(engine, table, limit)
    return snapshot if snapshot and snapshot.size <= limit else None


def _collect(engine: Engine, table: Any, limit: float) -> Snapshot | None:
    if limit < math.inf:
        first = engine.collect(table.limit(_FIRST_ROWS + 1), limit)
        if not first or len(first.table) <= _FIRST_ROWS:
            return first
        most = int(_MARGIN * limit * _FIRST_ROWS / max(first.size, _FIRST_ROWS))
        if engine.count(table, min(most + 1, 2**32 - 1)) > most:  # polars counts in 32 bits
            return None
    return engine.collect(table, limit)


def collect_results(results: dict[str, object], limit: float) -> None:
    """Run the plans among them, once, for whatever reads them later. This raises what a plan raises."""
    for name, value in results.items():
        for engine, table in _lazy_parts(value, set()):
            try:
                snapshot = collect(engine, table, limit)
            except Unsupported:  # which encoding will report
                continue
            except QueryFailed as failed:
                raise (failed.__cause__ if isinstance(failed.__cause__, Exception) else failed) from None
            if not snapshot:
                raise ResultTooLarge(
                    f"`{name}` is over `max_input`. Raise that, or work on `--sample N` rows."
                )
            remember(table, snapshot)


def _lazy_parts(value: Any, seen: set[int]) -> Iterator[tuple[Engine, Any]]:
    if type(value) in (dict, list, tuple):
        if id(value) not in seen:
            seen.add(id(value))
            for part in value.values() if type(value) is dict else value:
                if type(part) not in (int, float, str):
                    yield from _lazy_parts(part, seen)
    elif engine := engine_of(value):
        yield engine, value


def deepcopy(values: dict[str, object]) -> dict[str, object]:
    """Copy all but lazy tables, which never change, and some of which cannot be copied."""
    return copy.deepcopy(values, {id(table): table for _, table in _lazy_parts(values, set())})

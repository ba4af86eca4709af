"""Take the same rows of a table each time, from all over it, and in their order."""

from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np

from agentnb.values.comparing.compare import is_table
from agentnb.values.jupysql.results import fetched, is_result, take
from agentnb.values.lazy import tables
from agentnb.values.lazy.engine import SEED, Engine
from agentnb.values.packing.pack import TooLarge

_MOSTLY_DISTINCT = 0.9


def sample_of(value: Any, rows: int, limit: int) -> tuple[Any, int]:
    """Cut a table, or the tables in a dict, list or tuple, to `rows`.

    Also return how many rows the largest had, or 0 if none was cut.
    """
    if type(value) not in (dict, list, tuple):
        return _sample_table(value, rows, limit)
    items = dict(value) if type(value) is dict else dict(enumerate(value))
    cut = {key: _sample_table(item, rows, limit) for key, item in items.items() if is_table(item)}
    if not (most := max((total for _, total in cut.values()), default=0)):
        return value, 0
    items |= {key: part for key, (part, _) in cut.items()}
    return items if type(value) is dict else type(value)(items.values()), most


def _sample_table(value: Any, rows: int, limit: int) -> tuple[Any, int]:
    if engine := tables.engine_of(value):
        with tables.querying():
            total = engine.count(value)
            if total <= rows:
                return value, 0
            part = _sample_lazy(engine, value, rows, limit)
        return part, total
    if not is_table(value) or len(fetched(value) if is_result(value) else value) <= rows:
        return value, 0
    # They depend on the length alone, so features and their labels stay in step.
    positions = np.sort(np.random.default_rng(SEED).choice(len(value), rows, replace=False, shuffle=False))
    if is_result(value):
        return take(value, positions), len(value)
    by_take = hasattr(type(value), "take") and not isinstance(value, np.ndarray)
    return value.take(positions) if by_take else value[positions], len(value)


def _sample_lazy(engine: Engine, table: Any, rows: int, limit: int) -> Any:
    """Choose rows by their values, since a plan need not give them in the same order twice.

    Equal rows are then chosen together, so a table that has many is sampled by position after all.
    """
    for by_position in (False, True):
        part = engine.sample(table, rows, by_position)
        if not (snapshot := engine.collect(part, limit)):
            raise TooLarge
        tables.remember(part, snapshot)
        if _distinct(snapshot.table) >= _MOSTLY_DISTINCT * rows:
            break
    return part


def _distinct(table: Any) -> int:
    with suppress(Exception):  # no column can be compared
        frame = nw.from_native(table, eager_only=True)
        flat = [name for name, dtype in frame.schema.items() if not dtype.is_nested() and dtype != nw.Unknown]
        return len(frame.select(flat).unique())
    return 0

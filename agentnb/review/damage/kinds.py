"""Damage a result in the ways that real bugs do."""

import datetime
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np

from agentnb.values.comparing.compare import is_table
from agentnb.values.lazy.engine import Snapshot
from agentnb.values.lazy.tables import engine_of, restore, snapshot_of
from agentnb.values.table import Table, table_or_array

DROPPED, REPEATED = "with a row missing", "with a row repeated"
NULLED, DOUBLED, SWAPPED, CHANGED = "with a value missing", "doubled", "with two rows swapped", "changed"
_FEW = 12  # columns; of more, not all may be damaged
_MOST_RANKED = 1_000_000  # cells that are sorted


@dataclass(frozen=True)
class Damage:
    what: str
    apply: Callable[[], object]
    column: int | None = None
    label: str = ""  # of the column or key
    row: int = 0  # one that it changes
    key: object = None  # of the item, in a container


def damages(value: Any, copied: Set[str] = frozenset()) -> Iterator[Damage]:
    """Each of these changes the value, and by more than the order of its rows.

    Any first few are a fair sample: columns are spread over the table, with the `copied` ones last.
    """
    kind: Any = type(value)
    if engine := engine_of(value):
        yield from _lazy_damages(engine.kind, snapshot, copied) if (snapshot := snapshot_of(value)) else ()
    elif is_table(value):
        yield from _table_damages(table_or_array(value), copied) if len(value) else ()
    elif isinstance(value, bool | np.bool_):
        yield Damage("inverted", lambda: kind(not value))
    elif isinstance(value, Number):
        for what, wrong in _wrong_numbers(value).items():
            if wrong != value and wrong == wrong:
                yield Damage(what, partial(kind, wrong))
    elif isinstance(value, str) and value:
        yield Damage("cut short", lambda: value[:-1])
    elif isinstance(value, datetime.timedelta) and value:
        yield Damage(DOUBLED, lambda: value * 2)
    elif isinstance(value, datetime.date):
        yield Damage("a day late", lambda: value + datetime.timedelta(days=1))
    elif isinstance(value, set | frozenset) and value:
        yield Damage("with an item missing", lambda: value - {min(value, key=repr)})
    elif isinstance(value, list | tuple | dict) and value:
        yield from _container_damages(value)


def _lazy_damages(kind: str, snapshot: Snapshot, copied: Set[str]) -> Iterator[Damage]:
    def lazy(damage: Damage) -> object:
        return restore(kind, replace(snapshot, table=damage.apply()))

    return (replace(damage, apply=partial(lazy, damage)) for damage in damages(snapshot.table, copied))


def _wrong_numbers(value: Any) -> dict[str, Any]:
    if isinstance(value, int | np.integer):
        return {DOUBLED: value * 2, "off by one": value + 1}
    return {
        DOUBLED: value * 2,
        "halved": value / 2,
        "off by a tenth": value * 11 / 10 if value else value + 1,
    }


def _container_damages(value: Any) -> Iterator[Damage]:
    items = dict(value) if isinstance(value, dict) else dict(enumerate(value))

    def rebuild(changed: dict[Any, Any]) -> object:
        return type(value)(changed if isinstance(value, dict) else changed.values())

    def with_item(key: object, damage: Damage) -> object:
        return rebuild(items | {key: damage.apply()})

    keys = sorted(items, key=repr) if isinstance(value, dict) else list(items)  # it may be made from a set
    yield Damage("with an item missing", lambda: rebuild({key: items[key] for key in keys[:-1]}))
    for key in keys if len(keys) <= 6 else [keys[len(keys) // 2]]:
        if damage := next(damages(items[key]), None):
            yield Damage(damage.what, partial(with_item, key, damage), label=f"[{key!r}]", key=key)


def _table_damages(table: Table, copied: Set[str]) -> Iterator[Damage]:
    count = len(table.frame)
    ranking = _ranking(table)
    middle = int(ranking[count // 2])
    yield Damage(DROPPED, lambda: table.rebuild(table.frame[np.delete(np.arange(count), middle)]), row=middle)
    yield Damage(
        REPEATED, lambda: table.rebuild(table.frame[np.insert(np.arange(count), middle, middle)]), row=middle
    )
    spread = sorted(
        range(len(table.labels)), key=lambda n: f"{n:020b}"[::-1] if len(table.labels) > _FEW else ""
    )
    for position in sorted(spread, key=lambda n: table.labels[n] in copied):
        label = table.labels[position]
        with suppress(Exception):  # a column of a kind that narwhals cannot work on
            for what, row, column in _column_damages(table.frame, str(position), ranking):
                apply = partial(_with_column, table, column)
                yield Damage(what, apply, position, "" if table.is_series else str(label), row)


def _ranking(table: Table) -> Any:
    """Order the row positions as the next run will too, though most engines group in no fixed order.

    Of a long table, only the first columns are sorted, which is where the groups' keys stand.
    """
    if width := min(_FEW, _MOST_RANKED // table.rows):
        with suppress(Exception):  # the library cannot sort by one of them
            keys = [
                nw.col(name).cast(nw.String) if dtype == nw.Categorical else nw.col(name)
                for name, dtype in table.frame.schema.items()
                if not dtype.is_nested() and dtype not in (nw.Object, nw.Unknown)
            ]
            if keys:
                frame = table.frame.select(keys[:width])
                return frame.with_row_index("row").sort(frame.columns)["row"].to_numpy()
    return np.arange(table.rows)


def _with_column(table: Table, make: Callable[[], "nw.Series[Any]"]) -> Any:
    column = make()
    if table.pandas_index is not None:  # by position, not by index label
        column = nw.from_native(column.to_native().set_axis(table.pandas_index), series_only=True)
    return table.rebuild(table.frame.with_columns(column))


def _column_damages(
    frame: "nw.DataFrame[Any]", name: str, ranking: Any
) -> Iterator[tuple[str, int, Callable[[], "nw.Series[Any]"]]]:
    column = frame[name]
    present = ~column.is_null()
    if column.dtype.is_float():
        present &= ~column.is_nan().fill_null(True)
    rows = _ranked(present, ranking)
    if not len(rows):
        return
    row = int(rows[len(rows) // 2])
    if column.dtype.is_numeric():
        large = _ranked(
            present & column.is_finite().fill_null(False) & (column.abs() > 1e-6).fill_null(False), ranking
        )
        if len(large):
            yield DOUBLED, int(large[len(large) // 2]), lambda: column * 2
    elif column.dtype == nw.Boolean:
        yield "inverted", row, lambda: ~column
    if (other := _swappable(frame, name, rows, row)) is not None:
        order = np.arange(len(column))
        order[[row, other]] = other, row
        yield SWAPPED, row, lambda: column[order]
    elif column.dtype == nw.String:
        yield CHANGED, row, lambda: column.scatter(row, column[row] + "?")
    yield NULLED, row, lambda: _with_null(frame, name, row)


def _ranked(chosen: "nw.Series[Any]", ranking: Any) -> Any:
    return ranking[chosen.to_numpy().astype(bool)[ranking]]


def _swappable(frame: "nw.DataFrame[Any]", name: str, rows: Any, row: int) -> int | None:
    """Find a row that differs from `row` in this column and another, so that a swap is no mere reorder."""
    index = nw.maybe_get_index(frame)
    labelled = index is not None and (index.dtype.kind not in "iu" or any(index.names))
    frame = frame.select(name, *[other for other in frame.columns if other != name][:_FEW])
    here = frame.row(row)
    for other in map(int, rows[:: max(1, len(rows) // 20)]):
        differs = [_apart(a, b) for a, b in zip(here, frame.row(other), strict=True)]
        if differs[0] and (labelled or sum(differs) > 1):
            return other
    return None


def _apart(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float):
        return not np.isclose(a, b, rtol=1e-3, equal_nan=True)
    return repr(a) != repr(b)


def _with_null(frame: "nw.DataFrame[Any]", name: str, row: int) -> Any:
    if frame.implementation.is_pandas():
        return nw.from_native(frame[name].to_native().mask(np.arange(len(frame)) == row), series_only=True)
    return (
        frame.select(name)
        .with_row_index("row")
        .select(nw.when(nw.col("row") != row).then(nw.col(name)).alias(name))[name]
    )

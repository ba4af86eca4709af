"""Put the rows of one table above those of another, in one engine, so that grouping them compares them.

Unlike a join, a grouping treats two nulls as equal in every engine, and reads each table once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

from agentnb.checks.eager import EagerTable
from agentnb.checks.eager_column import EagerColumn
from agentnb.checks.findings import Pair
from agentnb.checks.lazy import LazyTable, whole
from agentnb.checks.problems import Unmet
from agentnb.checks.rules import Column, Table
from agentnb.values.scalars import show

MOST_MOVED = 1_000_000  # rows, from one engine to another
_UNITS = ["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class Stack:
    """`mine` and `theirs` hold a row's weight on its own side, and 0 on the other."""

    base: LazyTable
    frame: nw.LazyFrame[Any]
    names: list[tuple[str, str]]  # of each pair. Types that are never equal get a column each

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(name for pair in self.names for name in pair))

    def grouped(self) -> nw.LazyFrame[Any]:
        return self.frame.group_by(self.keys).agg(nw.col("mine", "theirs").sum())

    def sums(self, frame: nw.LazyFrame[Any], *aggregates: nw.Expr) -> list[Any]:
        named = {f"m{n}": aggregate for n, aggregate in enumerate(aggregates)}
        return list(map(whole, self.base.cells(frame.select(**named), 1)[0]))

    def examples(self, frame: nw.LazyFrame[Any], most: int, *more: str) -> list[tuple[Any, ...]]:
        """The value of each pair, and then `more`, in the first rows."""
        names = [*self.keys, *more]
        rows = (dict(zip(names, row, strict=True)) for row in self.base.cells(frame.select(names), most))
        return [
            (*(row[b] if row[a] is None else row[a] for a, b in self.names), *(row[name] for name in more))
            for row in rows
        ]


def stack(
    table: Table,
    other: Table,
    pairs: Sequence[Pair],
    amounts: Pair = (None, None),
    *,
    numbered: bool = False,
    each_row: bool = False,
) -> Stack:
    """A row weighs its amount, or 1. `numbered` adds its position as a last pair."""
    base = other if isinstance(other, LazyTable) and _can_move(table) else table
    sides = [
        _side(base, side, [pair[n] for pair in pairs], amounts[n], numbered, each_row)
        for n, side in enumerate((table, other))
    ]
    ours, others = (side.collect_schema() for side in sides)
    names, mine, theirs = [], [], []
    for name in [name for name in ours.names() if name != "weight"]:
        common = _common(ours[name], others[name])
        names.append((name, name if common else f"{name}_other"))
        mine.append(_as(name, ours[name], common))
        theirs.append(_as(name, others[name], common).alias(names[-1][1]))
    weight = nw.col("weight").cast(nw.Int64 if amounts[0] is None else nw.Float64)
    zero = nw.lit(0, nw.Int64() if amounts[0] is None else nw.Float64())
    frames = [
        sides[0].select(*mine, mine=weight, theirs=zero),
        sides[1].select(*theirs, mine=zero, theirs=weight),
    ]
    return Stack(
        base, nw.concat(frames, how="vertical" if all(a == b for a, b in names) else "diagonal"), names
    )


def _can_move(table: Table) -> bool:
    return isinstance(table, EagerTable) or (table.engine.is_in_memory and table.rows <= MOST_MOVED)


def _side(
    base: LazyTable, table: Table, columns: Sequence[Column], amount: Column, numbered: bool, each_row: bool
) -> nw.LazyFrame[Any]:
    if isinstance(table, EagerTable):
        return _loaded(base, _in_arrow(table, columns, amount, numbered))
    keys = {f"k{n}": column.values for n, column in enumerate(columns)}
    keys |= {"position": nw.col("position")} if numbered else {}
    weight = nw.lit(1) if amount is None else amount.numbers()
    source = table.ordered_frame if numbered else table.frame
    frame: nw.LazyFrame[Any] = source.with_columns(**keys, weight=weight).select(*keys, "weight")
    if type(table.engine) is type(base.engine) and base.engine.can_combine(base.source, table.source):
        return frame
    if not each_row:
        frame = frame.group_by(list(keys)).agg(nw.col("weight").sum())
    moved = table.engine.fetch(frame.head(MOST_MOVED + 1))
    if len(moved) > MOST_MOVED:
        raise Unmet(
            f"the other table is a {table.engine.kind} of another engine or connection, and more than "
            f"{MOST_MOVED:,} of its rows would have to move: read both tables with the same one"
        )
    return _loaded(base, moved)


def _in_arrow(table: EagerTable, columns: Sequence[EagerColumn], amount: Column, numbered: bool) -> Any:
    import pyarrow as pa

    for column in columns:
        if not column.in_arrow:
            raise Unmet(f"an engine cannot hold the values of {show(column.label)}: give them all one type")
    keys = {f"k{n}": column.arrow for n, column in enumerate(columns)}
    keys |= {"position": np.arange(table.rows)} if numbered else {}
    return pa.table({**keys, "weight": np.ones(table.rows, np.int64) if amount is None else amount.numbers()})


def _loaded(base: LazyTable, table: Any) -> nw.LazyFrame[Any]:
    import pyarrow as pa

    def held(kind: Any) -> Any:
        return pa.string() if str(kind) in ("null", "large_string", "string_view") else kind

    try:
        table = table.cast(pa.schema([(field.name, held(field.type)) for field in table.schema]))
        frame: nw.LazyFrame[Any] = nw.from_native(base.engine.load(base.source, table))
    except (TypeError, ValueError) as error:
        raise Unmet(f"a {base.engine.kind} cannot hold the values to compare with: {error}") from None
    return frame


def _as(name: str, dtype: DType, common: DType | None) -> nw.Expr:
    return nw.col(name) if common is None or dtype == common else nw.col(name).cast(common)


def _common(a: DType, b: DType) -> DType | None:
    """A type that holds the values of both, if a value of one can equal a value of the other."""
    if a == b and a != nw.Unknown:
        return a
    if all(dtype.is_numeric() or dtype == nw.Boolean for dtype in (a, b)):
        if a.is_float() or b.is_float():
            return nw.Float64()  # also for a decimal, which in memory must equal the float exactly
        if any(dtype in (nw.Decimal, nw.UInt64, nw.Int128, nw.UInt128) for dtype in (a, b)):
            return nw.Decimal(38, max(getattr(dtype, "scale", 0) for dtype in (a, b)))
        return nw.Int64()
    if isinstance(a, nw.Datetime) and isinstance(b, nw.Datetime) and bool(a.time_zone) == bool(b.time_zone):
        return nw.Datetime(max(a.time_unit, b.time_unit, key=_UNITS.index), a.time_zone)
    if isinstance(a, nw.Duration) and isinstance(b, nw.Duration):
        return nw.Duration(max(a.time_unit, b.time_unit, key=_UNITS.index))
    return a if a == b else None

"""Group and match rows inside an engine. Each function takes one pass, and more only to quote a failure."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any

import narwhals as nw

from agentnb.checks.findings import Absent, Pair, Repeats, Tolerance, Totals, type_notes, unmatched
from agentnb.checks.lazy import LazyColumn, LazyTable, whole
from agentnb.checks.masks import Mask, all_of, any_of
from agentnb.checks.problems import ROWS_SHOWN, Unmet, quote_row
from agentnb.checks.rules import Column, Table
from agentnb.checks.stack import Stack, stack
from agentnb.values.scalars import plain

_MINE, _THEIRS = "mine", "theirs"


def repeats(table: LazyTable, columns: Sequence[LazyColumn]) -> Generator[list[Any], Any, Repeats | None]:
    if not columns:
        return None
    first, *more = columns
    if not more and first.held.is_integer():
        nulls, least, most = yield [table.count(first.missing), *first.extremes()]
        # A bit for each integer in the range is far smaller than a hash table of ids.
        if (
            nulls < 2
            and most - least < 64 * table.rows
            and table.engine.count_distinct(table.frame, first.name, least, most) == table.rows - nulls
        ):
            return None
    else:
        yield []
    groups = table.frame.select(c.values for c in columns).group_by(c.name for c in columns).agg(n=nw.len())
    shared = groups.filter(nw.col("n") > 1)
    rows, values = map(whole, table.cells(shared.select(nw.col("n").sum(), values=nw.len()), 1)[0])

    def quote() -> list[str]:
        (key,) = table.cells(shared.drop("n"), 1)
        lines = table.quote(_having(columns, [key]), columns, most=ROWS_SHOWN + 1)
        return lines or [quote_row("repeated", zip((column.label for column in columns), key, strict=True))]

    return Repeats(rows, values, quote) if rows else None


def _having(columns: Sequence[Column], keys: Sequence[Sequence[Any]]) -> Mask:
    """The rows that have one of these keys, or none if the engine cannot look for such values."""
    with suppress(Unmet):
        return any_of(
            all_of(
                column.missing if value is None else column.is_in([column.adopt(plain(value))])
                for column, value in zip(columns, key, strict=True)
            )
            for key in keys
        )
    return False


def absent(table: Table, other: Table, pairs: Sequence[Pair], allow_nulls: bool) -> Absent | None:
    both = stack(table, other, pairs)
    has_null = any_of(nw.col(name).is_null() for name, _ in both.names)
    lost = both.grouped().filter(nw.col(_THEIRS) == 0)
    lost = lost.filter(~has_null) if allow_nulls else lost
    rows, keys, nulls = both.sums(lost, nw.col(_MINE).sum(), nw.len(), has_null.cast(nw.Int64).sum())

    def examples() -> tuple[list[tuple[Any, ...]], Mask]:
        found = both.examples(lost, 7)
        return found, _having([mine for mine, _ in pairs], found)

    return Absent(rows, keys, bool(nulls), examples) if rows else None


def totals(table: Table, other: Table, pairs: Sequence[Pair], amounts: Pair, tolerance: Tolerance) -> Totals:
    both = stack(table, other, pairs, amounts)
    mine, theirs = nw.col(_MINE), nw.col(_THEIRS)
    differs = ~tolerance.expression(mine, theirs) | mine.is_nan()
    groups, differing = both.sums(both.grouped(), nw.len(), differs.cast(nw.Int64).sum())
    if not differing:
        return Totals(groups, 0, [])
    worst = (
        both.grouped().filter(differs).with_columns(gap=(mine - theirs).abs()).sort("gap", descending=True)
    )
    found = both.examples(worst, ROWS_SHOWN, _MINE, _THEIRS)
    return Totals(groups, differing, [(row[:-2], row[-2], row[-1]) for row in found])


def equals(table: Table, other: Table, pairs: Sequence[Pair], ordered: bool, tolerance: Tolerance) -> None:
    if not pairs:
        if (gap := table.rows - other.rows) != 0:
            raise unmatched(table.rows, other.rows, max(gap, 0), max(-gap, 0), [])
        return
    both, groups, (rows, other_rows, extra, missing) = _compare(table, other, pairs, ordered, tolerance)
    if not extra and not missing:
        return
    lines = type_notes(pairs)
    if ordered:
        in_any_order = _compare(table, other, pairs, False, tolerance)
        if rows != other_rows:
            both, groups, (_, _, extra, missing) = in_any_order
        elif not any(in_any_order[2][2:]):
            lines.insert(0, "the rows are the same, in another order")
    numbered, held = "position" in both.keys, groups.collect_schema().names()
    for side, (word, weight) in enumerate([("unexpected", _MINE), ("missing", _THEIRS)]):
        own = {name: nw.col(f"{weight}_{name}") for name in both.keys if name not in held}
        surplus = groups.filter(nw.col(weight) > nw.col("matched"))
        surplus = surplus.with_columns(**own) if own else surplus
        for row in both.examples(surplus.sort("position") if numbered else surplus, ROWS_SHOWN):
            cells = zip((pair[side].label for pair in pairs[:10]), row, strict=False)
            lines.append(quote_row(f"{word} row {row[-1]}" if numbered else f"{word} row", cells))
    raise unmatched(rows, other_rows, extra, missing, lines)


def _compare(
    table: Table, other: Table, pairs: Sequence[Pair], ordered: bool, tolerance: Tolerance
) -> tuple[Stack, nw.LazyFrame[Any], list[int]]:
    """Groups of equal rows; and how many rows there are here and there, and only here and only there."""
    both = stack(table, other, pairs, numbered=ordered, each_row=bool(tolerance))
    schema = both.frame.collect_schema()
    numbers = [a for a, b in both.names if a == b != "position" and schema[a].is_numeric()]
    if tolerance and numbers:
        groups = _paired(both, numbers, tolerance)
    else:
        groups = both.grouped().with_columns(matched=nw.min_horizontal(_MINE, _THEIRS))
    rows, other_rows, matched = both.sums(groups, *(nw.col(n).sum() for n in (_MINE, _THEIRS, "matched")))
    return both, groups, [rows, other_rows, rows - matched, other_rows - matched]


def _paired(both: Stack, numbers: list[str], tolerance: Tolerance) -> nw.LazyFrame[Any]:
    """Pair rows as `eager_equals` does. A group has at most one row of each side, and that side's numbers."""
    exact = [name for name in both.keys if name not in numbers]
    frame = both.frame.with_columns(nw.col(numbers).cast(nw.Float64), one=nw.lit(1))
    keys = list(exact)
    if "position" not in exact:
        for name in numbers:
            # Neighbouring numbers form a run, so that noise cannot decide which rows pair up.
            frame = frame.with_columns(before=nw.col(name).shift(1).over(*exact, order_by=name))
            frame = frame.with_columns(goes_on=tolerance.expression(nw.col(name), nw.col("before")))
            run = (~nw.col("goes_on")).cast(nw.Int64).cum_sum().over(*exact, order_by=[name, "goes_on"])
            frame = frame.with_columns(run.alias(f"run_{name}"))
            keys.append(f"run_{name}")
        frame = frame.with_columns(place=nw.col("one").cum_sum().over(*keys, _MINE, order_by=numbers))
        keys.append("place")
    sides = {
        f"{side}_{name}": nw.when(nw.col(side) > 0).then(nw.col(name))
        for side in (_MINE, _THEIRS)
        for name in numbers
    }
    groups = (
        frame.with_columns(**sides).group_by(keys).agg(nw.col(_MINE, _THEIRS).sum(), nw.col(*sides).max())
    )
    close = all_of(tolerance.expression(nw.col(f"mine_{name}"), nw.col(f"theirs_{name}")) for name in numbers)
    return groups.with_columns(matched=(close & (nw.col(_MINE) == nw.col(_THEIRS))).cast(nw.Int64))

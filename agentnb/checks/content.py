"""Rules about the values in one table."""

import datetime as dt
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from operator import ge, gt, le, lt
from typing import Any

from agentnb.checks.eager import EagerTable
from agentnb.checks.eager_column import EagerColumn
from agentnb.checks.literals import Incomparable, Order
from agentnb.checks.masks import Mask, all_of, any_of, negate, without
from agentnb.checks.problems import Unmet, find
from agentnb.checks.rules import Column, Steps, Table, is_tolerated, need_order, reject_rows
from agentnb.text.phrases import count
from agentnb.values.scalars import is_number, listing, plain, show

_NUMBERS = ("int", "uint", "float", "decimal")


def chosen(table: Table, labels: Sequence[Any]) -> list[Column]:
    return [find(table, label) for label in labels] or [table.at(i) for i in range(len(table.labels))]


def no_nulls(table: Table, labels: Sequence[Any], mostly: float) -> Steps:
    columns = chosen(table, labels)
    counts = yield [table.count(column.missing) for column in columns]
    holed = {column: nulls for column, nulls in zip(columns, counts, strict=True) if nulls}
    if holed and not is_tolerated(sum(counts), table.rows, mostly):
        tally = ", ".join(f"{nulls:,} in {show(c.label)}" for c, nulls in list(holed.items())[:20])
        bad = any_of(column.missing for column in holed)
        yield from reject_rows(table, bad, list(holed), "no nulls", mostly, lambda: [f"nulls: {tally}"])


def between(table: Table, label: Any, low: Any, high: Any, inclusive: str, mostly: float) -> Steps:
    column = find(table, label)
    with_low, with_high = inclusive in ("both", "left"), inclusive in ("both", "right")
    ends = [("at least" if with_low else "above", low), ("at most" if with_high else "below", high)]
    limits = " and ".join(f"{words} {show(bound)}" for words, bound in ends if bound is not None)
    if with_low and with_high and low is not None and high is not None:
        limits = f"between {show(low)} and {show(high)}"
    orders = [(lt if with_low else le, low), (gt if with_high else ge, high)]
    bad, refused = _outside(column, [(order, column.adopt(b)) for order, b in orders if b is not None])

    def notes() -> list[str]:
        if refused:
            return refused
        if extremes := table.measure(column.extremes()):
            return ["values run from {:.10g} to {:.10g}".format(*extremes)]
        return _midnight_note(table, column, high) if with_high else []

    yield from _reject_values(table, column, bad, f"{show(label)} {limits}", mostly, notes)


def _outside(column: Column, ends: Sequence[tuple[Order, Any]]) -> tuple[Mask, list[str]]:
    """The rows beyond either end, with a note if some cannot be compared."""
    if (mask := column.outside(ends)) is not None:
        return mask, []
    masks, notes = [], []
    for order, bound in ends:
        try:
            masks.append(column.beyond(order, bound))
        except Incomparable as error:
            masks.append(error.args[0])
            notes = [f"a value of type {error.args[1]} cannot be compared with the bounds"]
    return any_of(masks), notes


def _reject_values(
    table: Table, column: Column, bad: Mask, expected: str, mostly: float, notes: Callable[[], Iterable[str]]
) -> Steps:
    """For a rule that skips nulls, which a column of only nulls would otherwise pass."""
    values = f"values in {show(column.label)}"
    return reject_rows(table, bad, [column], expected, mostly, notes, column.missing, values)


def _midnight_note(table: Table, column: Column, high: Any) -> list[str]:
    """Advice, if the bound is a date with no time of day and some values are later on that day."""
    with suppress(ValueError, OverflowError, Incomparable):
        day = dt.date.fromisoformat(str(plain(high)).removesuffix(" 00:00:00"))
        following = day + dt.timedelta(days=1)
        later = all_of([column.compare(gt, column.adopt(day)), column.compare(lt, column.adopt(following))])
        if table.measure([table.count(later)])[0]:
            return [
                f"a date means its midnight. For all of that day, use high='{following}', inclusive='left'"
            ]
    return []


def one_of(table: Table, label: Any, values: Sequence[Any], mostly: float) -> Steps:
    column = find(table, label)
    allowed = set(map(column.adopt, values))
    bad = column.not_in(allowed - {None})
    expected = f"{show(label)} to be one of {show(list(values), 100)}"

    def notes() -> list[str]:
        return [f"other values: {listing(table.distinct(bad, column, 13))}"]

    if None in allowed:
        return reject_rows(table, bad, [column], expected, mostly, notes)
    return _reject_values(table, column, bad, expected, mostly, notes)


def matches(table: Table, label: Any, pattern: re.Pattern[str], mostly: float) -> Steps:
    column = find(table, label)
    expected = f"the whole of {show(label)} to be text matching {pattern.pattern}"
    return _reject_values(table, column, column.mismatches(pattern), expected, mostly, tuple)


def satisfies(table: Table, holds: Mask, columns: Sequence[Column], described: str, mostly: float) -> Steps:
    def notes() -> list[str]:
        (nulls,) = table.measure([table.count(without(any_of(c.missing for c in columns), holds))])
        advice = "To skip such rows, add `or x is None`, or put where('x is not None') first"
        return [f"{nulls:,} of them with a null, which satisfies nothing. {advice}"] if nulls else []

    return reject_rows(table, negate(holds), columns, f"every row to satisfy {described}", mostly, notes)


def sorted_by(table: Table, labels: Sequence[Any], descending: Sequence[bool]) -> Steps:
    columns = [find(table, label) for label in labels]
    need_order(table, "sort them where they are read, or check a result that is in memory")
    if len(columns) == 1 and columns[0].is_sorted(descending[0]):
        return
    # pandas sorts nulls last and polars first, and both are sorted.
    nulls_last: Mask = False
    nulls_first: Mask = False
    for column, down in reversed(list(zip(columns, descending, strict=True))):
        try:
            falls, rises, to_null, from_null = column.steps()
        except TypeError as error:
            raise Unmet(f"the values of {show(column.label)} have no order: {error}") from None
        back, on = (rises, falls) if down else (falls, rises)
        nulls_last = any_of([back, from_null, without(nulls_last, any_of([on, to_null]))])
        nulls_first = any_of([back, to_null, without(nulls_first, any_of([on, from_null]))])
    yield []
    table = table if isinstance(table, EagerTable) else table.in_order()
    counts = table.measure([table.count(nulls_last), table.count(nulls_first)])
    if failing := min(counts):
        order = [
            f"{show(x)}{' descending' if down else ''}" for x, down in zip(labels, descending, strict=True)
        ]
        headline = f"expected rows sorted by {', '.join(order)}, but {failing:,} of {table.rows:,} rows "
        headline += "is out of order" if failing == 1 else "are out of order"
        bad = nulls_last if counts[0] == failing else nulls_first
        if isinstance(table, EagerTable):
            (row,) = table.first(bad, 1)
            raise Unmet(headline, table.quote_rows([row - 1, row], columns), failing)
        raise Unmet(headline, table.quote(bad, columns, "the first is row", 1), failing)


def need_numbers(table: Table, column: Column) -> Steps:
    return reject_rows(table, column.non_numbers, [column], f"numbers to sum in {show(column.label)}")


def sums_to(table: Table, label: Any, total: float, rel: float, abs_: float) -> Steps:
    column = find(table, label)
    if column.non_numbers is not False:
        yield from need_numbers(table, column)
    (actual,) = yield [column.total()]
    if not math.isclose(actual, total, rel_tol=rel, abs_tol=abs_):
        (nulls,) = yield [table.count(column.missing)]
        notes = [f"{count(nulls, 'null')} left out"] if nulls else []
        expected = f"expected {show(label)} to sum to {total:,.15g}"
        raise Unmet(f"{expected}, got {actual:,.15g} (off by {actual - total:+,.6g})", notes)


def has_row(table: Table, values: Mapping[Any, Any]) -> Steps:
    columns = [find(table, label) for label in values]
    hits = [_close_to(column, value) for column, value in zip(columns, values.values(), strict=True)]
    (found,) = yield [table.count(all_of(hits))]
    if not found:
        wanted = ", ".join(f"{label}={show(value)}" for label, value in values.items())
        score, request = table.score(hits)
        (best,) = yield [request]
        lines = table.quote(score == best, columns, "closest is row" if best else "row")
        raise Unmet(f"expected a row with {wanted}, found none in {count(table.rows, 'row')}", lines)


def _close_to(column: Column, value: Any) -> Mask:
    wanted = column.adopt(value)
    if wanted is None:
        return column.missing
    # People round the floats they type, but mean an integer as it stands.
    typed_float = isinstance(plain(value), float)
    rel, room = 1e-4 if typed_float else 1e-12, 0 if wanted else 1e-12
    if not is_number(wanted) or not math.isfinite(wanted):
        return column.is_in([wanted])
    if column.is_simple and column.dtype.startswith(_NUMBERS):
        if not typed_float and not column.dtype.startswith("float"):
            return column.is_in([wanted])
        low, high = sorted([float(wanted) * (1 - rel) - room, float(wanted) / (1 - rel) + room])
        return all_of([column.compare(ge, low), column.compare(le, high)])
    if not isinstance(column, EagerColumn):
        return column.is_in([wanted])

    def close(held: Any) -> Any:
        if is_number(held) and (typed_float or isinstance(held, float)):
            return math.isclose(held, wanted, rel_tol=rel, abs_tol=room)
        return held == wanted

    return column.test(close)

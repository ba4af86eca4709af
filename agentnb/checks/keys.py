"""Rules that group rows or compare two tables. If either is in an engine, the work is done there."""

from collections.abc import Sequence
from typing import Any

from agentnb.checks import eager_equals, eager_keys, lazy_keys, structure
from agentnb.checks.content import chosen, need_numbers
from agentnb.checks.findings import Pair, Tolerance, type_notes
from agentnb.checks.lazy import LazyTable
from agentnb.checks.masks import any_of
from agentnb.checks.problems import OTHER, Unmet, find, quote_row
from agentnb.checks.rules import Steps, Table, is_tolerated, need_order, rejection, run, share_note
from agentnb.text.phrases import count
from agentnb.values.scalars import listing, plain, show


def _any_lazy(*tables: Table) -> bool:
    return any(isinstance(table, LazyTable) for table in tables)


def unique(table: Table, labels: Sequence[Any], mostly: float) -> Steps:
    columns = chosen(table, labels)
    if isinstance(table, LazyTable):
        found = yield from lazy_keys.repeats(table, columns)
    else:
        found = eager_keys.repeats(table, columns)
    if found and not is_tolerated(found.rows, table.rows, mostly):
        headline = (
            f"expected unique {listing(labels) or 'rows'}, but {found.rows:,} of {table.rows:,} rows "
            f"share {count(found.values, 'value')}"
        )
        raise Unmet(headline, [*share_note(found.rows, table.rows, mostly), *found.quote()], found.rows)


def references(
    table: Table, other: Table, on: Sequence[Any], to: Sequence[Any], allow_nulls: bool, mostly: float
) -> Steps:
    pairs = [(find(table, a), find(other, b, OTHER)) for a, b in zip(on, to, strict=True)]
    (skipped,) = yield [table.count(allow_nulls and any_of(mine.missing for mine, _ in pairs))]
    if skipped and skipped == table.rows:  # as a failed join leaves it
        raise Unmet(f"expected keys in {listing(on)}, but every row is null", offending=skipped)
    found = (lazy_keys if _any_lazy(table, other) else eager_keys).absent(table, other, pairs, allow_nulls)
    if not found or is_tolerated(found.rows, table.rows - skipped, mostly):
        return
    keys, bad = found.examples()
    lines = [
        *share_note(found.rows, table.rows - skipped, mostly),
        f"{count(found.keys, 'key')} not found: {listing((k if k[1:] else k[0] for k in keys), 6)}",
        *(["to skip rows with a null key, add allow_nulls=True"] if found.with_null else []),
        *type_notes(pairs),
        *table.quote(bad, [mine for mine, _ in pairs]),
    ]
    expected = f"every {listing(on)} to be in {OTHER}" + (f"'s {listing(to)}" if to != on else "")
    raise rejection(table, found.rows, expected, lines)


def totals_match(
    table: Table, other: Table, label: Any, to: Any, by: Sequence[Any], tolerance: Tolerance
) -> Steps:
    mine, theirs = find(table, label), find(other, to, OTHER)
    pairs = [(find(table, key), find(other, key, OTHER)) for key in by]
    yield from need_numbers(table, mine)
    if theirs.non_numbers is not False and run(other, [need_numbers(other, theirs)]) != [None]:
        raise Unmet(f"expected numbers to sum in {OTHER}'s {show(to)}, got {theirs.dtype}")
    expected = f"expected {show(label)} to have the same total as in {OTHER}"
    if not by:
        (got,) = yield [mine.total()]
        (wanted,) = other.measure([theirs.total()])
        if not eager_keys.are_close(got, wanted, tolerance):
            raise Unmet(f"{expected}: {_difference(got, wanted)}")
        return
    where = lazy_keys if _any_lazy(table, other) else eager_keys
    found = where.totals(table, other, pairs, (mine, theirs), tolerance)  # a missing group counts as 0
    if found.differing:
        lines = [
            f"{quote_row('group', zip(by, key, strict=True))}: {_difference(got, wanted)}"
            for key, got, wanted in found.largest
        ]
        headline = f"{expected} for each {listing(by)}, but {found.differing:,} of {found.groups:,} groups "
        headline += "differs" if found.differing == 1 else "differ"
        raise Unmet(headline, [*type_notes(pairs), *lines], found.differing)


def _difference(got: float, wanted: float) -> str:
    return f"got {got:,.15g}, expected {wanted:,.15g} (off by {got - wanted:+,.6g})"


def equals(table: Table, other: Table, labels: Sequence[Any], ordered: bool, tolerance: Tolerance) -> Steps:
    pairs = [*([] if labels else _pair_indexes(table, other)), *_pair_columns(table, other, labels)]
    for side in (table, other) if ordered else ():
        need_order(side, "add ordered=False")
    yield []
    (lazy_keys if _any_lazy(table, other) else eager_equals).equals(table, other, pairs, ordered, tolerance)


def _pair_indexes(table: Table, other: Table) -> list[Pair]:
    """Where both tables label their rows, the same values under other labels are another table."""
    if isinstance(table, LazyTable) or isinstance(other, LazyTable):
        return []
    mine, theirs = table.index_columns(), other.index_columns()
    if not mine or not theirs:
        return []
    if len(mine) != len(theirs):
        raise Unmet(f"expected an index of {count(len(theirs), 'level')}, as in {OTHER}, got {len(mine)}")
    names, their_names = ([level.label for level in levels] for levels in (mine, theirs))
    if len(set(names)) == len(names) and set(names) == set(their_names):
        theirs = [theirs[their_names.index(name)] for name in names]
    return list(zip(mine, theirs, strict=True))


def _pair_columns(table: Table, other: Table, labels: Sequence[Any]) -> list[Pair]:
    if not labels:
        if (table.is_series or other.is_series) and len(table.labels) == len(other.labels):
            return [(table.at(0), other.at(0))]
        if plain(table.labels) == plain(other.labels):
            return [(table.at(i), other.at(i)) for i in range(len(table.labels))]
        structure.columns(table, other.labels, exact=True, ordered=False)
    return [(find(table, label), find(other, label, OTHER)) for label in labels or other.labels]

"""Find the formula behind a column that has a value for each row, or the filter behind a table's rows."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from agentnb.guest.mutation.aggregates import keys_of
from agentnb.guest.mutation.terms import (
    DATE_FORMS,
    MOST_COLUMNS,
    PROBED,
    Source,
    Term,
    as_floats,
    kind_of,
    scales,
)
from agentnb.values.table import Column, Table

_MOST_ROWS = 20_000  # on which a formula is tried
_MOST_MOVED = 6  # terms that are tried in a fill, a window or a choice among a key's rows
_MOST_FILTERED = 500_000  # rows
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_FILL = ("{x}.fillna({value})", "{x}.fill_null({value})")
_TRAILING_DAYS = (
    "{t}.sort_values({date!r}).rolling('{n}D', on={date!r})[{label!r}].{how}()",
    "{x}.rolling_{how}_by({date!r}, '{n}d')",
)
# What follows a column, in pandas and in polars, by the word that the code must have.
_WINDOWS = {
    "shift|diff|pct_change": [(".shift({n})",) * 2, (".diff({n})",) * 2, (".pct_change({n})",) * 2],
    "cumsum|cum_sum": [(".cumsum()", ".cum_sum()")],
    "ffill|forward_fill|forward": [(".ffill()", ".forward_fill()")],
    "rolling|rolling_mean|rolling_sum": [
        (f".rolling({{n}}{ours}).{how}()", f".rolling_{how}({{n}}{theirs})")
        for how in ("mean", "sum")
        for ours, theirs in [("", ""), (", min_periods=1", ", min_samples=1")]
    ],
}


def of_row(result: Source, label: str) -> Iterator[str]:
    """The column is two that stand before it, added, subtracted, multiplied or divided."""
    if kind_of(result.at(label)) != "number":
        return
    earlier = result.table.labels[: result.table.labels.index(label)]
    others = [term.label for term in result.numbers if term.label in earlier and isinstance(term.label, str)]
    heads = {_in_a_condition(other): as_floats(result.at(other).head(PROBED)) for other in others}
    target = as_floats(result.at(label).head(PROBED))
    for (a, b), (sign, operate) in product(permutations(heads, 2), _OPERATORS.items()):
        with np.errstate(all="ignore"):
            if np.isfinite(target).any() and np.allclose(operate(heads[a], heads[b]), target, equal_nan=True):
                condition = f"abs({_in_a_condition(label)} - ({a} {sign} {b})) < 1e-6"
                yield f"expect({result.name}).satisfies({condition!r})"
                yield f"expect({result.name}).satisfies({f'{condition} or {a} is None or {b} is None'!r})"


def of_nulls(result: Source, label: str) -> Iterator[str]:
    """The column is null in just the rows where another is."""
    if (nulls := result.at(label).nulls).any():
        for other in result.table.labels[:50]:
            if other != label and isinstance(other, str) and np.array_equal(result.at(other).nulls, nulls):
                a, b = _in_a_condition(label), _in_a_condition(other)
                condition = f"({a} is None and {b} is None) or ({a} is not None and {b} is not None)"
                yield f"expect({result.name}).satisfies({condition!r})"


def of_dates(result: Source, label: str, source: Source) -> Iterator[str]:
    """The dates, written out again, are the text of an input's column."""
    if kind_of(dates := result.at(label)) != "date" or source.table.rows != result.table.rows:
        return
    texts = [source.at(other) for other in source.table.labels[:50] if source.column(other).kind == "text"]
    for form in DATE_FORMS:
        with suppress(Exception):  # a date has no time of day
            written = dates.head(PROBED).series.dt.to_string(form).to_list()
            for text in (text for text in texts if text.head(PROBED).series.to_list() == written):
                ours = f"{result.name}[{label!r}].dt.strftime({form!r})"
                yield f"assert {ours}.to_list() == {source.name}[{text.label!r}].to_list()"


def of_column(result: Source, label: str, source: Source) -> Iterator[str]:
    """The column is one of the source's, cleaned, filled, compared or moved over a window, in any unit.

    The source may be the result itself.
    """
    if result.table.rows > source.table.rows:
        return
    target, part = result.at(label).head(_MOST_ROWS), source.rows(slice(_MOST_ROWS))
    kind, is_whole = kind_of(target), result.table.rows == source.table.rows
    copied: list[str] = []  # columns that the target is as they are, which has a plainer check
    for term in _terms(source, kind, label if source is result else None, is_whole):
        for unit in () if any(text in term.text for text in copied) else _units(target, part, term, is_whole):
            if term.label is not None and not unit:
                copied.append(term.text)
                break
            theirs = source.with_column(label, Term(term.text + unit, kind))
            near = ", rel=1e-9" if target.dtype.startswith("float") else ""
            if is_whole:
                yield f"expect({result.name}).equals({theirs}, columns={[label]!r}{near})"
            if source is not result:
                on = [*(other for other in unchanged(result.table, source.table) if other != label)][:4]
                if is_whole:
                    columns = f"columns={[*on, label]!r}, ordered=False{near}"
                    yield f"expect({result.name}).equals({theirs}, {columns})"
                else:
                    yield f"expect({result.name}).references({theirs}, on={[*on, label]!r})"


def _terms(source: Source, kind: str, itself: str | None, is_whole: bool) -> Iterator[Term]:
    """A column is no formula for itself. Some rows of a fill or a window would fit by chance."""
    terms = [*source.readings, *(source.flags if kind == "flag" else ())]
    own = source.column(itself).text if itself else None
    yield from (terms := [term for term in terms if term.kind == kind and not (own and own in term.text)])
    for term in terms[:_MOST_MOVED] if is_whole and kind == "number" else ():
        keys = [
            key for key in source.mentioned if key.text not in term.text and _is_key(source.at(key.label))
        ]
        yield from _filled(source, term, keys)
        yield from _windows(source, term, keys)


def _filled(source: Source, term: Term, keys: list[Term]) -> Iterator[Term]:
    hows = [how for how in ("mean", "median", "sum", "min", "max") if how in source.mentions.words]
    yield from (of_groups := [source.of_its_group(term, how, [key]) for key, how in product(keys, hows)])
    if {"fillna", "fill_null"}.intersection(source.mentions.words):
        overall = [f"{term.text}.{how}()" for how in hows]
        for value in (*source.mentions.numbers, *overall, *(total.text for total in of_groups)):
            yield source.spell(_FILL, "number", term, value=value)


def _windows(source: Source, term: Term, keys: list[Term]) -> Iterator[Term]:
    """Those that name an order come first, since they also catch code that forgets to sort."""
    said = {*source.mentions.words}
    sizes = [n for n in source.mentions.numbers if isinstance(n, int) and n > 1][:3]
    dates = [date.label for date in source.mentioned if date.kind == "date" and date != term][:1]
    if term.label is not None and any(word.startswith("rolling") for word in said):
        for date, n, how in product(dates, sizes, ("mean", "sum")):
            yield source.spell(_TRAILING_DAYS, term.kind, term, date=date, n=n, how=how, label=term.label)
    forms = [form for words, some in _WINDOWS.items() if said.intersection(words.split("|")) for form in some]
    calls = dict.fromkeys(form[not source.is_pandas].format(n=n) for form in forms for n in ("", *sizes))
    for date, key, call in product([*dates, None], [None, *keys], calls):
        if source.is_pandas:
            moved = source.grouped(term, [key]) if key else term.text
            ordered = moved.replace(source.name, f"{source.name}.sort_values({date!r})", 1) if date else moved
            yield Term(ordered + call, term.kind)
        else:
            over = ", ".join([*([repr(key.label)] if key else []), *([f"order_by={date!r}"] if date else [])])
            yield Term(f"{term.text}{call}{f'.over({over})' if over else ''}", term.kind)


def _units(target: Column, part: Source, term: Term, is_whole: bool) -> Iterator[str]:
    """Yield the units in which the term has the target's values in any order. If `is_whole`, just those."""
    if term.kind not in ("number", "flag"):
        if (found := part.values(term)) and _counts(target) <= _counts(found):
            yield ""
        return
    wanted, values = np.sort(as_floats(target)), np.sort(part.floats(term))

    def fits(scaled: Any) -> bool:
        if is_whole:
            return np.allclose(scaled, wanted, rtol=1e-9, atol=0, equal_nan=True)
        return bool(np.isin(np.float32(wanted[~np.isnan(wanted)]), np.float32(scaled)).all())

    if np.isfinite(values).any():
        yield from (unit for unit, factor in scales(part.mentions).items() if fits(values * factor))


def filters(result: Table, source: Source) -> Iterator[str]:
    """Yield the source under each filter that leaves as many rows as the result has."""
    if not result.rows < source.table.rows <= _MOST_FILTERED:
        return
    flags = [flag for flag in source.flags if ".dropna()" not in flag.text]
    if keys := [source.column(key.label) for key in keys_of(result) if key.label in source.table.labels]:
        ordered = [term for term in source.readings if term.kind in ("number", "date")][:_MOST_MOVED]
        for term, how in product(ordered, ("max", "min")):
            flags.append(Term(f"{term.text}.eq({source.of_its_group(term, how, keys).text})", "flag"))
    masks = {flag: source.floats(flag) == 1 for flag in flags}
    masks = {flag: mask for flag, mask in masks.items() if result.rows <= mask.sum() < len(mask)}
    yield from (source.where(flag) for flag, mask in masks.items() if mask.sum() == result.rows)
    for a, b in combinations([*masks][: 2 * MOST_COLUMNS], 2):
        if (masks[a] & masks[b]).sum() == result.rows:
            yield source.where(Term(f"{a.text} & {b.text}", "flag"))


def joins(result: Table, left: Source, right: Source) -> Iterator[str]:
    """Yield the joins that have as many rows as the result. One side must have each key once."""
    shared = [label for label in left.table.labels if label in right.table.labels]
    for on in [label for label in shared if label in left.mentions.words][:2]:
        ours, theirs = _counts(left.at(on)), _counts(right.at(on))
        if 1 in (max(ours.values(), default=0), max(theirs.values(), default=0)):
            for how, fewest in (("inner", 0), ("left", 1)):
                if sum(times * max(theirs[key], fewest) for key, times in ours.items()) == result.rows:
                    method = "merge" if left.is_pandas else "join"
                    yield f"{left.name}.{method}({right.name}, on={on!r}, how={how!r})"


def unchanged(result: Table, source: Table) -> list[Any]:
    """List the columns that seem to have come through as they were."""
    labels = [label for label in source.labels if label in result.labels]
    if len(labels) > 2 * MOST_COLUMNS or source.rows > 5 * _MOST_ROWS:
        return []
    columns = ((label, *(t.at(t.labels.index(label)) for t in (result, source))) for label in labels)
    return [label for label, after, before in columns if _counts(after) <= _counts(before)]


def _counts(column: Column) -> Counter[Any]:
    values, codes = column.encoded
    return Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))


def _is_key(column: Column) -> bool:
    return not column.dtype.startswith(("float", "date"))


def _in_a_condition(label: str) -> str:
    return label if label.isidentifier() else f"`{label}`"

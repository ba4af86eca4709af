"""Find the arithmetic behind a number or a column, and write it as a check."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from agentnb.values.table import Column, Table, as_table

_MOST_COLUMNS, _PROBED = 12, 200
_MOST_GROUPS = 10_000
_AGGREGATES = ("sum", "mean", "count", "median", "min", "max")
_OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%b %Y"]
_DAYS += [
    sep.join([*pair, year]) for sep in "/.-" for pair in permutations(["%d", "%m"]) for year in ("%Y", "%y")
]
_TIMES = ("", " %H:%M", " %H:%M:%S")
_UNITS = {"": 1.0, " * 100": 100.0, **{f" / {n:g}": 1 / n for n in (100, 1000, 1_000_000, 60, 3600, 24, 12)}}


def of_number(name: str, value: Any, tables: dict[str, Any]) -> Iterator[str]:
    if not isinstance(value, Real):
        return
    for source, table in tables.items():
        yield f"assert {name} == len({source})"
        for column in _numbers(as_table(table)):
            for how in _AGGREGATES:
                with suppress(TypeError, ValueError):
                    if np.isclose(float(getattr(column.series, how)()), float(value), rtol=1e-9):
                        yield f"assert {name} == approx({source}[{column.label!r}].{how}())"


def of_row(name: str, value: Any, label: Any) -> Iterator[str]:
    """The column is two that stand before it, added, subtracted, multiplied or divided."""
    table = as_table(value)
    if not table or not isinstance(label, str) or not (own := _numbers(table, [label])):
        return
    target = _floats(own[0].head(_PROBED))
    earlier = table.labels[: table.labels.index(label)]
    others = [c for c in _numbers(table) if c.label in earlier and isinstance(c.label, str)]
    heads = {_in_a_condition(column.label): _floats(column.head(_PROBED)) for column in others}
    for (a, b), (sign, operate) in (
        (pair, op) for pair in permutations(heads, 2) for op in _OPERATORS.items()
    ):
        with np.errstate(all="ignore"):
            if np.isfinite(target).any() and np.allclose(operate(heads[a], heads[b]), target, equal_nan=True):
                condition = f"abs({_in_a_condition(label)} - ({a} {sign} {b})) < 1e-6"
                yield f"expect({name}).satisfies({condition!r})"
                yield f"expect({name}).satisfies({f'{condition} or {a} is None or {b} is None'!r})"


def of_groups(name: str, value: Any, label: Any, tables: dict[str, Any]) -> Iterator[str]:
    """The column, or the series, is an aggregate of an input's column by the keys that they share."""
    result = as_table(value)
    if (
        not result
        or result.rows > _MOST_GROUPS
        or not (own := _numbers(result, None if label is None else [label]))
    ):
        return
    indexed = result.index_columns()
    for source, native in tables.items():
        table = as_table(native)
        if not table or table.is_series or table.rows <= result.rows:
            continue
        candidates = indexed or [result.at(n) for n in range(min(len(result.labels), 4))]
        keys = [c for c in candidates if c.label in table.labels and c.label != label and not _is_float(c)]
        with suppress(Exception):  # keys that cannot be grouped by
            for column, how, unit in _aggregates(table, keys, _floats(own[0])) if keys else ():
                yield from _group_checks(
                    name, result, label, [k.label for k in keys], source, column, how, unit
                )


def _aggregates(table: Table, keys: list[Column], target: Any) -> Iterator[tuple[Any, str, str]]:
    labels = [key.label for key in keys]
    measures = [column.label for column in _numbers(table) if column.label not in labels]
    wanted = [(None, "size"), *((measure, how) for measure in measures for how in _AGGREGATES)]
    terms = [
        (getattr(nw.col(m), how)() if m else nw.len()).alias(f" {n}") for n, (m, how) in enumerate(wanted)
    ]
    grouped = nw.from_native(table.native).select(*labels, *measures).group_by(labels).agg(terms)
    place = {key: row for row, key in enumerate(grouped.select(labels).rows())}
    rows = [place[key] for key in zip(*(key.series.to_list() for key in keys), strict=True)]
    for n, (measure, how) in enumerate(wanted):
        found = grouped[f" {n}"].cast(nw.Float64).to_numpy()[rows]
        for unit, factor in _UNITS.items():
            if np.allclose(found * factor, target, equal_nan=True):
                yield measure, how, unit


def _group_checks(
    name: str, result: Table, label: Any, keys: list[Any], source: str, column: Any, how: str, unit: str
) -> Iterator[str]:
    by = repr(keys[0] if len(keys) == 1 else keys)
    if (how, unit) == ("sum", "") and not result.index_names:
        to = "" if column == label else f", to={column!r}"
        yield f"expect({name}).totals_match({source}, {label!r}, by={by}{to})"
    if result.pandas_index is not None:
        ours = (
            name
            + ("" if result.index_names else f".set_index({by})")
            + ("" if label is None else f"[{label!r}]")
        )
        theirs = f"{source}.groupby({by}){'' if column is None else f'[{column!r}]'}.{how}(){unit}"
        yield f"assert {ours}.to_dict() == approx({f'({theirs})' if unit else theirs}.to_dict(), nan_ok=True)"
    elif len(keys) == 1:
        term = "pl.len()" if column is None else f"pl.col({column!r}).{how}()"
        theirs = f"{source}.group_by({by}).agg({term}{unit})"
        yield f"assert dict({name}.select({by}, {label!r}).rows()) == approx(dict({theirs}.rows()))"


def of_pivot(name: str, value: Any, tables: dict[str, Any]) -> Iterator[str]:
    """The columns of a pandas result are the values of an input's column, and its cells aggregate another."""
    result = as_table(value)
    if not result or result.is_series or result.pandas_index is None or result.rows > _MOST_GROUPS:
        return
    for source, native in tables.items():
        if not (table := as_table(native)) or table.is_series or table.pandas_index is None:
            continue
        keys = [label for label in result.index_names or result.labels[:1] if label in table.labels]
        spread = [label for label in result.labels if label not in keys]
        named = (label for label in table.labels[:50] if label not in keys and label not in result.labels)
        with suppress(Exception):  # cells that cannot be compared
            across = next(label for label in named if spread and set(spread) <= set(native[label].unique()))
            cells = (value if result.index_names else value.set_index(keys)).stack().dropna().to_dict()
            ours = f"{name}{'' if result.index_names else f'.set_index({keys!r})'}.stack().dropna()"
            groups, measures = native.groupby([*keys, across]), [c.label for c in _numbers(table)]
            for measure, how in ((measure, how) for measure in measures for how in _AGGREGATES):
                found = getattr(groups[measure], how)().dropna()
                if len(found) == len(cells) and np.isclose(found.sum(), sum(cells.values())):
                    theirs = f"{source}.groupby({[*keys, across]!r})[{measure!r}].{how}().dropna()"
                    yield f"assert {ours}.to_dict() == approx({theirs}.to_dict())"


def of_dates(name: str, value: Any, label: Any, tables: dict[str, Any]) -> Iterator[str]:
    """The dates, written out again, are the text of an input's column."""
    result = as_table(value)
    if not result or not (dates := result.at(result.labels.index(label))).dtype.startswith("date"):
        return
    for source, native in tables.items():
        if not (table := as_table(native)) or table.is_series or table.rows != result.rows:
            continue
        texts = [c for c in map(table.at, range(min(len(table.labels), 50))) if c.dtype == "str"]
        for form in (day + time for day in _DAYS for time in _TIMES):
            with suppress(Exception):  # a date has no time of day
                written = dates.head(_PROBED).series.dt.to_string(form).to_list()
                for text in (text for text in texts if text.head(_PROBED).series.to_list() == written):
                    ours = f"{name}[{label!r}].dt.strftime({form!r})"
                    yield f"assert {ours}.to_list() == {source}[{text.label!r}].to_list()"


def unchanged(value: Any, source: Any, labels: list[Any]) -> list[Any]:
    """List the columns that seem to have come through as they were."""
    result, table = as_table(value), as_table(source)
    if not (result and table) or len(labels) > 2 * _MOST_COLUMNS or table.rows > 10 * _MOST_GROUPS:
        return []
    columns = ((label, *(t.at(t.labels.index(label)) for t in (result, table))) for label in labels)
    return [label for label, after, before in columns if _counts(after) <= _counts(before)]


def _counts(column: Column) -> Counter[Any]:
    values, codes = column.encoded
    return Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))


def _numbers(table: Table | None, labels: list[Any] | None = None) -> list[Column]:
    if not table:
        return []
    positions = range(min(len(table.labels), 50)) if labels is None else map(table.labels.index, labels)
    numeric = (
        table.at(n) for n in positions if table.at(n).dtype.rstrip("0123456789") in ("int", "uint", "float")
    )
    return list(numeric)[:_MOST_COLUMNS]


def _floats(column: Column) -> Any:
    return column.series.cast(nw.Float64).to_numpy().astype(float)


def _is_float(column: Column) -> bool:
    return column.dtype.startswith("float")


def _in_a_condition(label: str) -> str:
    return label if label.isidentifier() else f"`{label}`"

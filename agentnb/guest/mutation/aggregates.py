"""Find the aggregate behind a number, a grouped column or a pivot, and write it as a check."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, permutations, product
from numbers import Real
from typing import Any

import numpy as np

from agentnb.guest.mutation.terms import Source, Term, as_floats, kind_of, listed, scales
from agentnb.values.table import Column, Table

_MOST_GROUPS, _MOST_CELLS = 10_000, 200_000
_MOST_KEYS = 3
_PROBED_GROUPS, _MOST_KEYINGS = 4, 4
_MOST_DERIVED = 500_000  # rows; of more, only the columns as they are get aggregated
_AGGREGATES: dict[str, Callable[[Any], Any]] = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "count": lambda values: np.count_nonzero(~np.isnan(values)),
    "median": np.nanmedian,
    "min": np.nanmin,
    "max": np.nanmax,
}


@dataclass(frozen=True)
class _Aggregate:
    term: Term | None  # none for the size of a group
    how: str
    unit: str = ""
    weights: Term | None = None  # whose sum it is divided by

    def text(self, write: Callable[[Term | None, str], str]) -> str:
        text = write(self.term, self.how)
        rest = f" / {write(self.weights, 'sum')}" if self.weights else self.unit
        return f"({text}{rest})" if rest else text


def _whole(term: Term | None, how: str) -> str:
    return f"{term.text}.{how}()" if term else "pl.len()"


def of_number(name: str, value: Any, source: Source) -> Iterator[str]:
    """One number fits much by chance, so the code must name the column and the aggregate."""
    said = source.mentions.words
    for found in _fitting(source, [slice(None)], np.array([float(value)])) if isinstance(value, Real) else ():
        if (
            (term := found.term)
            and term.label in (None, *said)
            and (found.how in said or term.kind == "flag")
        ):
            theirs = found.text(_whole)
            theirs = theirs if source.is_pandas else f"{source.name}.select({theirs}).item()"
            yield f"assert {name} == approx({theirs})"


def of_groups(name: str, result: Table, label: Any, source: Source) -> Iterator[str]:
    """The column, or the series, aggregates the input's rows by the keys that stand before it."""
    column = result.at(0 if result.is_series else result.labels.index(label))
    if kind_of(column) != "number" or result.rows > _MOST_GROUPS or result.rows >= source.table.rows:
        return
    if not (keys := keys_of(result)) or any(key.label == label is not None for key in keys):
        return
    probed = np.arange(result.rows)[:: max(1, result.rows // _PROBED_GROUPS)][:_PROBED_GROUPS]
    for keying in islice(product(*(_giving(key, probed, source) for key in keys)), _MOST_KEYINGS):
        masks = np.logical_and.reduce([masks for _, masks in keying])
        if masks.any(axis=1).all():
            rows, by = np.flatnonzero(masks.any(axis=0)), [term for term, _ in keying]
            labels, target = [key.label for key in keys], as_floats(column)[probed]
            for found in _fitting(source, [*masks[:, rows]], target, rows):
                yield from _checks(name, result, label, dict(zip(labels, by, strict=True)), source, found)


def keys_of(result: Table) -> list[Column]:
    """Its index, or else the fewest of its first columns that tell its rows apart."""
    if indexed := result.index_columns():
        return indexed
    first = [] if result.is_series else map(result.at, range(min(len(result.labels), _MOST_KEYS + 1)))
    keys = [column for column in first if not column.dtype.startswith("float")]
    for size in range(1, len(keys) + 1):
        if len(set(zip(*(key.encoded[1] for key in keys[:size]), strict=True))) == result.rows:
            return keys[:size]
    return []


def _giving(key: Column, probed: Any, source: Source) -> Iterator[tuple[Term, Any]]:
    """Yield the terms that have the key's values, with a mask of the input's rows for each probed group."""
    own = [source.column(key.label)] if key.label in source.table.labels else []
    derived = source.readings if source.table.rows <= _MOST_DERIVED else []
    wanted = {*key.encoded[0]} - {None}
    for term in dict.fromkeys([*own, *(term for term in derived if term.kind == kind_of(key))]):
        found = source.values(term)
        if found and (held := {*found.encoded[0]} - {None}) >= wanted:
            (values, codes), (ours, our_codes) = found.encoded, key.encoded
            with suppress(ValueError):  # a null key that the input lacks
                yield term, np.array([codes == values.index(ours[our_codes[row]]) for row in probed])
            if held == wanted and term in own:
                return


def _fitting(source: Source, groups: list[Any], target: Any, rows: Any = None) -> Iterator[_Aggregate]:
    """Yield the aggregates that give the target for these groups of those rows."""
    part, units = source if rows is None else source.rows(rows), scales(source.mentions)
    floats, factors = lru_cache(2)(part.floats), np.array([*units.values()])[:, None]

    def by_group(term: Term, how: str) -> Any:
        with warnings.catch_warnings(action="ignore"):  # of a group that has only nulls
            return np.array([_AGGREGATES[how](floats(term)[group]) for group in groups], float)

    if np.array_equal([np.ones(part.table.rows)[group].sum() for group in groups], target):
        yield _Aggregate(None, "size")
    readings, flags = (source.readings, source.flags) if part.table.rows <= _MOST_DERIVED else ([], [])
    read = [term for term in readings if term.kind == "number"]
    products = {(a, b): Term(f"({a.text} * {b.text})", "number") for a, b in permutations(read[:4], 2)}
    for term in dict.fromkeys([*source.numbers, *read, *flags, *products.values()]):
        for how in ("sum", "mean") if term.kind == "flag" else _AGGREGATES:
            found = by_group(term, how)
            fits = np.isclose(factors * found, target, rtol=1e-9, equal_nan=True).all(axis=1)
            if fits.any() and np.nan_to_num(found).any():
                yield _Aggregate(term, how, [*units][fits.argmax()])
    for (_, weights), term in products.items():
        if np.allclose(by_group(term, "sum"), target * by_group(weights, "sum"), rtol=1e-9):
            yield _Aggregate(term, "sum", weights=weights)


def _checks(
    name: str, result: Table, label: Any, keys: dict[Any, Term], source: Source, found: _Aggregate
) -> Iterator[str]:
    by, is_indexed = listed([*map(repr, keys)]), bool(result.index_columns())
    summed = found.term.label if found.term and found == _Aggregate(found.term, "sum") else None
    if summed is not None and not is_indexed and all(key.label == ours for ours, key in keys.items()):
        to = "" if summed == label else f", to={summed!r}"
        yield f"expect({name}).totals_match({source.name}, {label!r}, by={by}{to})"
    if source.is_pandas:
        ours = name + ("" if is_indexed else f".set_index({by})") + ("" if label is None else f"[{label!r}]")
        theirs = found.text(lambda term, how: f"{source.grouped(term, [*keys.values()])}.{how}()")
        yield f"assert {ours}.to_dict() == approx({theirs}.to_dict(), nan_ok=True)"
    else:
        named = (
            repr(ours) if key.label == ours else f"{key.text}.alias({ours!r})" for ours, key in keys.items()
        )
        theirs = f"{source.name}.group_by({', '.join(named)}).agg({found.text(_whole)}.alias({label!r}))"
        yield f"expect({name}).equals({theirs}, columns={[*keys, label]!r}, ordered=False, rel=1e-9)"


def of_pivot(name: str, result: Table, source: Source) -> Iterator[str]:
    """The columns of a pandas result are the values of an input's column, and its cells aggregate another."""
    if (
        result.is_series
        or result.pandas_index is None
        or _cells(result) > _MOST_CELLS
        or not source.is_pandas
    ):
        return
    value, native, labels = result.native, source.table.native, source.table.labels
    keys = [label for label in labels if label in (result.index_names or result.labels[:1])]
    keys.sort(key=(result.index_names or result.labels).index)
    spread = [label for label in result.labels if label not in keys]
    named = (label for label in labels[:50] if label not in keys and label not in result.labels)
    with suppress(Exception):  # cells that cannot be compared
        across = next(label for label in named if spread and set(spread) <= set(native[label].unique()))
        cells = (value if result.index_names else value.set_index(keys)).stack().dropna().to_dict()
        ours = f"{name}{'' if result.index_names else f'.set_index({keys!r})'}.stack().dropna()"
        groups = native.groupby([*keys, across])
        for measure, how in product((term.label for term in source.numbers), _AGGREGATES):
            found = getattr(groups[measure], how)().dropna()
            if len(found) == len(cells) and np.isclose(found.sum(), sum(cells.values())):
                theirs = f"{source.name}.groupby({[*keys, across]!r})[{measure!r}].{how}().dropna()"
                yield f"assert {ours}.to_dict() == approx({theirs}.to_dict())"


def of_all_cells(name: str, result: Table, source: Source) -> Iterator[str]:
    """The cells of a pandas cross-table add up to the input's rows, or to one of its columns."""
    if result.is_series or not result.index_names or len(result.labels) < 2 or not source.is_pandas:
        return
    if _cells(result) > _MOST_CELLS:
        return
    total, ours = np.nansum(result.native.to_numpy(float)), f"{name}.sum().sum()"
    if total == source.table.rows:
        yield f"assert {ours} == len({source.name})"
    for term in source.numbers:
        if np.isclose(np.nansum(source.floats(term)), total):
            yield f"assert {ours} == approx({term.text}.sum())"


def _cells(table: Table) -> int:
    return table.rows * len(table.labels)

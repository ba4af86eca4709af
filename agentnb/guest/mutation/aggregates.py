"""Find the aggregate behind a number, a grouped column or a pivot, and write it as a check."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from numbers import Real
from typing import Any

import numpy as np

from agentnb.guest.mutation.terms import Source, Term, as_floats, kind_of, scales
from agentnb.values.table import Column, Table

_MOST_GROUPS = 10_000
_MOST_KEYS = 3
_PROBED_GROUPS, _MOST_KEYINGS = 4, 4
_MOST_DERIVED = 500_000  # rows; of more, only the columns as they are get aggregated
_AGGREGATES = {
    "sum": np.nansum,
    "mean": np.nanmean,
    "count": lambda values: np.count_nonzero(~np.isnan(values)),
    "median": np.nanmedian,
    "min": np.nanmin,
    "max": np.nanmax,
}


def of_number(name: str, value: Any, source: Source) -> Iterator[str]:
    if isinstance(value, Real):
        for term, how, unit in _fitting(source, [slice(None)], np.array([float(value)])):
            if term and source.is_pandas:
                yield f"assert {name} == approx({term.text}.{how}(){unit})"
            elif term:
                yield f"assert {name} == approx({source.name}.select({term.text}.{how}()).item(){unit})"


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
            for term, how, unit in _fitting(source, [*masks[:, rows]], target, rows):
                yield from _group_checks(
                    name, result, label, dict(zip(labels, by, strict=True)), source, term, how, unit
                )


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


def _fitting(
    source: Source, groups: list[Any], target: Any, rows: Any = slice(None)
) -> Iterator[tuple[Term | None, str, str]]:
    """Yield the term, aggregate and unit that give the target for these groups. A size has no term."""
    part, terms = source.rows(rows), source.numbers
    if np.array_equal([np.ones(part.table.rows)[group].sum() for group in groups], target):
        yield None, "size", ""
    if part.table.rows <= _MOST_DERIVED:
        terms = [*terms, *(term for term in source.readings if term.kind == "number"), *source.flags]
    units = scales(source.mentions)
    factors = np.array([*units.values()])[:, None]
    for term in dict.fromkeys(terms):
        values = part.floats(term)
        for how in ("sum", "mean") if term.kind == "flag" else _AGGREGATES:
            with warnings.catch_warnings(action="ignore"):  # of a group that has only nulls
                found = np.array([_AGGREGATES[how](values[group]) for group in groups], float)
            fits = np.isclose(factors * found, target, rtol=1e-9, equal_nan=True).all(axis=1)
            if fits.any() and np.nan_to_num(found).any():
                yield term, how, [*units][fits.argmax()]


def _group_checks(
    name: str,
    result: Table,
    label: Any,
    keys: dict[Any, Term],
    source: Source,
    term: Term | None,
    how: str,
    unit: str,
) -> Iterator[str]:
    def listed(texts: list[str]) -> str:
        return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

    by, is_indexed = listed([*map(repr, keys)]), bool(result.index_columns())
    are_plain = all(key.label == ours for ours, key in keys.items())
    if term and term.label is not None and (how, unit) == ("sum", "") and are_plain and not is_indexed:
        to = "" if term.label == label else f", to={term.label!r}"
        yield f"expect({name}).totals_match({source.name}, {label!r}, by={by}{to})"
    if not source.is_pandas:
        named = [
            repr(ours) if key.label == ours else f"{key.text}.alias({ours!r})" for ours, key in keys.items()
        ]
        total = f"{term.text}.{how}()" if term else "pl.len()"
        total = f"{f'({total}{unit})' if unit else total}.alias({label!r})"
        theirs = f"{source.name}.group_by({', '.join(named)}).agg({total})"
        yield f"expect({name}).equals({theirs}, columns={[*keys, label]!r}, ordered=False, rel=1e-9)"
        return
    if term and term.label is None:
        grouped = f"{term.text}.groupby({listed([key.text for key in keys.values()])})"
    else:
        texts = [key.text if key.label is None else repr(key.label) for key in keys.values()]
        grouped = f"{source.name}.groupby({listed(texts)}){f'[{term.label!r}]' if term else ''}"
    theirs = f"({grouped}.{how}(){unit})" if unit else f"{grouped}.{how}()"
    ours = name + ("" if is_indexed else f".set_index({by})") + ("" if label is None else f"[{label!r}]")
    yield f"assert {ours}.to_dict() == approx({theirs}.to_dict(), nan_ok=True)"


def of_pivot(name: str, result: Table, source: Source) -> Iterator[str]:
    """The columns of a pandas result are the values of an input's column, and its cells aggregate another."""
    if result.is_series or result.pandas_index is None or result.rows > _MOST_GROUPS or not source.is_pandas:
        return
    value, native, labels = result.native, source.table.native, source.table.labels
    keys = [label for label in result.index_names or result.labels[:1] if label in labels]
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
    total, ours = np.nansum(result.native.to_numpy(float)), f"{name}.sum().sum()"
    if total == source.table.rows:
        yield f"assert {ours} == len({source.name})"
    for term in source.numbers:
        if np.isclose(np.nansum(source.floats(term)), total):
            yield f"assert {ours} == approx({term.text}.sum())"

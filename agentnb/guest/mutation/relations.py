"""Checks that relate a result to its inputs or to itself, and so still hold on tomorrow's data.

They are candidates: the audit keeps those that pass on the result and fail on a damaged one.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from itertools import islice, permutations, tee
from typing import Any

import narwhals as nw

from agentnb.guest.mutation import aggregates, formulas
from agentnb.guest.mutation.damage import DOUBLED, DROPPED, NULLED, REPEATED, SWAPPED, Damage
from agentnb.guest.mutation.terms import Source
from agentnb.protocol.audit import Mentions
from agentnb.values.compare import is_table
from agentnb.values.lazy.tables import eager, engine_of
from agentnb.values.table import Table, as_table

_MOST_TRIED = 8  # columns, for any one kind of check
_MOST_SORTED = 200_000  # rows; of more, matching them in any order takes too long


class Relations:
    def __init__(self, name: str, value: Any, inputs: dict[str, Any], mentions: Mentions) -> None:
        """`inputs` are keyed by the expression that gives them in the tests."""
        self._name, self._is_lazy, self._value = name, bool(engine_of(value)), eager(value)
        tables = {source: eager(table) for source, table in inputs.items() if is_table(table)}
        self._tables = {source: table for source, table in tables.items() if _has_plain_labels(table)}
        frames = (Source.of(source, table, mentions) for source, table in self._tables.items())
        self._sources, self._itself = [*filter(None, frames)], Source.of(name, self._value, mentions)
        self._table, self._is_plain = as_table(self._value), _has_plain_labels(self._value)
        self._formulas: dict[Any, Iterator[str]] = {}  # by column
        self.pinned: dict[str, list[Any]] = {}  # check → columns in which it would notice any change at all

    def against(self, damage: Damage) -> Iterator[str]:
        return _tolerating(self._against(damage))

    def _against(self, damage: Damage) -> Iterator[str]:
        if not self._is_plain:
            yield from (f"assert len({self._name}) == len({source})" for source in self._tables)
            yield from self._pivots  # which name only the input's labels
        elif not is_table(self._value):
            yield from (f"assert {self._name} == len({source})" for source in self._tables)
            for frame in self._sources:
                yield from aggregates.of_number(self._name, self._value, frame)
        elif damage.what in (DROPPED, REPEATED):
            yield from self._of_rows()
        elif damage.column is not None and not self._labels:
            yield from self._of_series()
        elif damage.column is not None:
            yield from self._of_column(self._labels[damage.column], damage)

    @cached_property
    def _labels(self) -> list[Any]:
        return _labels(self._value)

    def _searched(self, search: Callable[[Table, Source], Iterator[str]]) -> Iterator[str]:
        """Search each input. One that cannot be searched leaves the plainer checks."""
        if self._table and not self._is_lazy:
            for source in self._sources:
                yield from _tolerating(search(self._table, source))

    @cached_property
    def _pivots(self) -> list[str]:
        searches = (aggregates.of_pivot, aggregates.of_all_cells)
        return [check for search in searches for check in self._searched(partial(search, self._name))]

    @cached_property
    def _filtered(self) -> dict[str, list[Any]]:
        """Checks that the result is some rows of an input, with the columns that each compares."""

        def search(result: Table, source: Source) -> Iterator[str]:
            if labels := formulas.unchanged(result, source.table):
                columns = "" if labels == result.labels == source.table.labels else f", columns={labels!r}"
                for rows in islice(formulas.filters(result, source), _MOST_TRIED):
                    check = f"expect({self._name}).equals({rows}{columns}, ordered=False)"
                    self.pinned[check] = labels
                    yield check

        return {check: self.pinned[check] for check in self._searched(search)}

    def _shared(self, table: Any) -> list[Any]:
        own = set(self._labels)
        return [label for label in _labels(table) if label in own]

    def _of_rows(self) -> Iterator[str]:
        name = self._name
        yield from self._filtered
        for source, table in self._tables.items():
            if self._is_lazy:  # each engine counts in its own way
                counts = (
                    f"len({source})",
                    f"{source}.count()",
                    f"{source}.select(pl.len()).collect().item()",
                )
                yield from (f"expect({name}).rows({count})" for count in counts)
            yield f"assert len({name}) == len({source})"
            is_pandas = hasattr(table, "iloc")
            for label in self._shared(table)[:_MOST_TRIED]:
                yield f"assert len({name}) == {source}[{label!r}].{'nunique' if is_pandas else 'n_unique'}()"
            for label in _with_nulls(table)[:_MOST_TRIED]:
                yield f"assert len({name}) == {source}[{label!r}].count()"
        yield from (f"expect({name}).unique({label!r})" for label in self._keys())
        for left, right in permutations(self._sources[:3], 2):
            joins = formulas.joins(self._table, left, right) if self._table else ()
            yield from (f"assert len({name}) == len({join})" for join in joins)

    def _keys(self) -> list[Any]:
        """A float that happens to differ in every row is no key."""
        table = as_table(self._value)
        columns = (table.at(n) for n in range(min(len(self._labels), 3))) if table else ()
        return [column.label for column in columns if not column.dtype.startswith(("float", "bool"))]

    def _of_series(self) -> Iterator[str]:
        name = self._name
        yield from self._of_groups(None)
        if hasattr(self._value, "notna"):
            yield f"assert {name}.notna().all()"
        for source, table in self._tables.items():
            yield f"assert {name}.sum() == len({source})"
            for label in _numeric(table)[:12]:
                yield f"assert {name}.sum() == approx({source}[{label!r}].sum())"

    def _of_column(self, label: Any, damage: Damage) -> Iterator[str]:
        name = self._name
        yield from self._pivots
        yield from (check for check, labels in self._filtered.items() if label in labels)
        for source, table in self._tables.items():
            yield from self._copied(source, table, label)
        if label not in self._formulas:
            self._formulas[label] = tee(islice(self._formulas_of(label), 2 * _MOST_TRIED))[0]
        yield from copy(self._formulas[label])  # which searches only as far as it is read, and only once
        if damage.what == SWAPPED and len(self._value) > _MOST_TRIED:  # fewer rows may be in order by chance
            yield f"expect({name}).sorted_by({label!r})"
            yield f"expect({name}).sorted_by({label!r}, descending=True)"
        if damage.what == NULLED:
            yield f"expect({name}).no_nulls()"
            yield f"expect({name}).no_nulls({label!r})"
            yield from (
                formulas.of_nulls(self._itself, label) if self._itself and isinstance(label, str) else ()
            )
        for source, table in self._tables.items():
            if damage.what == NULLED and label in _labels(table):
                yield f"assert {name}[{label!r}].count() == {source}[{label!r}].count()"
            if damage.what == DOUBLED:
                yield f"expect({name}).sums_to({label!r}, len({source}))"
            if damage.what == DOUBLED and (len(table) != len(self._value) or label in _labels(table)):
                for other in sorted(_numeric(table), key=lambda other: other != label)[:12]:
                    yield f"expect({name}).sums_to({label!r}, {source}[{other!r}].sum())"

    def _of_groups(self, label: Any) -> Iterator[str]:
        return self._searched(lambda result, source: aggregates.of_groups(self._name, result, label, source))

    def _formulas_of(self, label: Any) -> Iterator[str]:
        yield from self._of_groups(label)
        if (itself := self._itself) and isinstance(label, str):
            yield from self._searched(lambda _, source: formulas.of_dates(itself, label, source))
            yield from _tolerating(formulas.of_row(itself, label))
            yield from self._searched(lambda _, source: formulas.of_column(itself, label, source))
            yield from () if self._is_lazy else _tolerating(formulas.of_column(itself, label, itself))

    def _copied(self, source: str, table: Any, label: Any) -> Iterator[str]:
        """The column came through as it was, or was looked up under another name."""
        name, shared = self._name, self._shared(table)
        if label not in shared:
            others = [other for other in _labels(table) if other not in shared][:_MOST_TRIED]
            for key, other in ((key, other) for key in shared[:1] for other in others):
                yield f"expect({name}).references({source}, on={[key, label]!r}, to={[key, other]!r})"
            return
        whole = shared == _labels(table) and not hasattr(table, "column_names")
        unchanged = (
            formulas.unchanged(self._table, found) if self._table and (found := as_table(table)) else []
        )
        choices = {f"list({source}.columns)" if whole else repr(shared): shared}
        choices |= {repr(labels): labels for labels in (unchanged, [label]) if labels != shared}
        for columns, labels in choices.items():
            if len(columns) > 200 or label not in labels:
                continue
            if len(self._value) == len(table):
                self.pinned[check := f"expect({name}).equals({source}, columns={columns})"] = labels
                yield check
            if len(self._value) != len(table) <= _MOST_SORTED:
                yield f"expect({name}).references({source}, on={columns})"
                yield f"expect({name}).references({source}, on={columns}, allow_nulls=True)"
            elif len(table) <= _MOST_SORTED:
                yield f"expect({name}).equals({source}, columns={columns}, ordered=False)"


def _tolerating(checks: Iterator[str]) -> Iterator[str]:
    """Odd cells may end a search, but not the audit."""
    with suppress(Exception):
        yield from checks


def _has_plain_labels(value: Any) -> bool:
    """A check is run, so only labels whose `repr` is a literal may be written into one."""

    def is_plain(label: object) -> bool:
        return (
            all(map(is_plain, label)) if type(label) is tuple else isinstance(label, str | int | float | None)
        )

    table = as_table(value)
    return not table or all(map(is_plain, [*([] if table.is_series else table.labels), *table.index_names]))


def _labels(table: Any) -> list[Any]:
    return found.labels if (found := as_table(table)) and not found.is_series else []


def _with_nulls(table: Any) -> list[Any]:
    found = as_table(table)
    return [label for n, label in enumerate(_labels(table)[:50]) if found and found.at(n).count_nulls()]


def _numeric(table: Any) -> list[Any]:
    with suppress(Exception):
        return [label for label, dtype in nw.from_native(table).schema.items() if dtype.is_numeric()]
    return []

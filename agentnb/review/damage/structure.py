"""Checks of a result's structure: its row count, keys, nulls and totals, and what came through unchanged.

None says how a value was worked out, since a check that copies a wrong rule rejects the right one.
They are candidates: the audit keeps those that pass on the result and fail on a damaged one.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from agentnb.review.damage.kinds import DOUBLED, DROPPED, NULLED, REPEATED, SWAPPED, Damage
from agentnb.values.comparing.compare import is_table
from agentnb.values.lazy.tables import eager, engine_of
from agentnb.values.table import Column, as_table

_MOST_TRIED = 12  # columns, for any one kind of check
_MOST_KEYS = 3  # columns in a key
_MOST_SORTED = 200_000  # rows; of more, matching them in any order takes too long
_MOST_COUNTED = 2_000_000  # cells, in which unchanged columns are looked for
_LONGEST_LIST = 200  # characters


class Structure:
    """A number or a container has none: any check of its value would be the whole of its code."""

    def __init__(self, name: str, value: Any, inputs: dict[str, Any]) -> None:
        """`inputs` are keyed by the expression that gives them in the tests."""
        self._name, self._is_lazy, self._value = name, bool(engine_of(value)), eager(value)
        self._inputs = {source: eager(table) for source, table in inputs.items() if is_table(table)}
        self._table, self._columns = as_table(self._value), _columns(self._value)
        self._theirs = {source: _columns(table) for source, table in self._inputs.items()}
        self._compared: dict[str, set[str]] = {}  # check → the columns that it compares whole

    def against(self, damage: Damage) -> Iterator[str]:
        with suppress(Exception):  # odd cells may end a search, but not the audit
            if is_table(self._value):
                yield from self._of_rows() if damage.what in (DROPPED, REPEATED) else self._of_values(damage)

    def surely_catches(self, check: str, damage: Damage) -> bool:
        """This saves a run for each column of a wide table. A swap may only reorder what is compared."""
        labels = self._compared.get(check)
        return labels is not None and damage.what != SWAPPED and damage.label in {"", *labels}

    def _of_rows(self) -> Iterator[str]:
        name = self._name
        for source, table in self._inputs.items():
            claim = f"no row of {source} should be lost or repeated"
            if self._is_lazy:  # each engine counts in its own way
                for rows in ("len({})", "{}.count()", "{}.select(pl.len()).collect().item()"):
                    yield _only_if(claim, f"expect({name}).rows({rows.format(source)})")
            yield _only_if(claim, f"assert len({name}) == len({source})")
            # By default pandas leaves nulls out of this count, as it does out of a `groupby`.
            distinct = "nunique(dropna=False)" if hasattr(table, "iloc") else "n_unique()"
            for key in [key for key in self._theirs[source] if key in self._single_keys]:
                yield _only_if(
                    f"each key, as {source} spells it, should have one row",
                    f"assert len({name}) == {source}[{key!r}].{distinct}",
                )
        for size in range(1, len(self._keys) + 1):
            keys = ", ".join(map(repr, self._keys[:size]))
            yield _only_if("this key should never repeat", f"expect({name}).unique({keys})")

    @cached_property
    def _keys(self) -> list[Any]:
        """The first columns. A float that happens to differ in every row is no key."""
        first = list(self._columns.values())[:_MOST_KEYS]
        return [column.label for column in first if not column.dtype.startswith(("float", "bool"))]

    @cached_property
    def _single_keys(self) -> list[Any]:
        """The columns and index levels that each tell the rows apart."""
        index = self._table.index_columns() if self._table else []
        columns = [*index, *(self._columns[key] for key in self._keys)]
        return [column.label for column in columns if len(column.encoded[0]) == len(self._value)]

    def _of_values(self, damage: Damage) -> Iterator[str]:
        assert damage.column is not None
        table, name = self._table, self._name
        label = table.labels[damage.column] if table else None
        if not table or table.is_series:
            yield from self._of_total(f"{name}.sum()")
        elif label in self._columns:
            yield from self._of_column(label, damage)
        if table and table.index_names and len(table.labels) > 1:  # it may be a cross-table
            yield from self._of_total(f"{name}.sum().sum()")
        if damage.what == NULLED:
            yield from self._of_nulls(label)

    def _of_nulls(self, label: Any) -> Iterator[str]:
        """Where an input has nulls, to have none is the code's own rule: it filled them, or dropped rows."""
        if not self._had_nulls:
            yield _only_if("no value should be missing", f"expect({self._name}).no_nulls()")
        if label in self._columns and label not in self._had_nulls:
            yield _only_if("it should never be missing", f"expect({self._name}).no_nulls({label!r})")

    @cached_property
    def _had_nulls(self) -> set[Any]:
        """The result's columns that have a null in some input."""
        labels = set(self._table.labels if self._table else ())
        theirs = (column for columns in self._theirs.values() for column in columns.values())
        return {column.label for column in theirs if column.label in labels and column.count_nulls()}

    def _of_column(self, label: Any, damage: Damage) -> Iterator[str]:
        name = self._name
        for source, columns in self._theirs.items():
            if label in columns:
                yield from self._came_through(source, label)
                if damage.what == NULLED:
                    yield _only_if(
                        f"no null of {source} should be filled, and none made",
                        f"assert {name}[{label!r}].count() == {source}[{label!r}].count()",
                    )
        for source, table in self._totalled if damage.what == DOUBLED else ():
            yield _only_if(_counted(source), f"expect({name}).sums_to({label!r}, len({source}))")
            for other in sorted(_numeric(table), key=lambda other: other != label)[:_MOST_TRIED]:
                to = "" if other == label else f", to={other!r}"
                yield _only_if(_counted(source), f"expect({name}).totals_match({source}, {label!r}{to})")

    def _of_total(self, total: str) -> Iterator[str]:
        for source, table in self._totalled:
            yield _only_if(_counted(source), f"assert {total} == len({source})")
            for label in _numeric(table)[:_MOST_TRIED]:
                yield _only_if(_counted(source), f"assert {total} == approx({source}[{label!r}].sum())")

    @property
    def _totalled(self) -> list[tuple[str, Any]]:
        """The inputs that it may sum up. The total of one row, or of a value for each row, is a formula."""
        rows = len(self._value)
        others = [(source, t) for source, t in self._inputs.items() if engine_of(t) or len(t) != rows]
        return others if rows > 1 else []

    def _came_through(self, source: str, label: Any) -> Iterator[str]:
        """The column has the input's values, together with as many other columns as do."""
        name, table = self._name, self._inputs[source]
        theirs = list(self._theirs[source])
        for labels in ([other for other in theirs if other in self._columns], self._kept[source], [label]):
            is_all = labels == theirs and not hasattr(table, "column_names")  # Arrow's `columns` are arrays
            columns = f"list({source}.columns)" if is_all else repr(labels)
            if label not in labels or len(columns) > _LONGEST_LIST:
                continue
            if len(self._value) == len(table):
                any_order = len(table) <= _MOST_SORTED
                check = _only_if(
                    f"these should stay as they are in {source}{'' if any_order else ', in its order'}",
                    f"expect({name}).equals({source}, columns={columns}{', ordered=False' * any_order})",
                )
                self._compared[check] = set(map(str, labels))
                yield check
            elif len(table) <= _MOST_SORTED and len(self._value) > 1:
                check = f"expect({name}).references({source}, on={columns}"
                yield _only_if(f"every row should have a match in {source}", f"{check})")
                yield _only_if(f"these should come from {source} unchanged", f"{check}, allow_nulls=True)")

    @cached_property
    def _kept(self) -> dict[str, list[Any]]:
        """For each input, the columns in which the result has no value more often than it has."""
        kept: dict[str, list[Any]] = {source: [] for source in self._inputs}
        for source, table in self._inputs.items():
            shared = [column for label, column in self._theirs[source].items() if label in self._columns]
            if shared and len(shared) * max(len(table), len(self._value)) <= _MOST_COUNTED:
                kept[source] = [c.label for c in shared if _counts(self._columns[c.label]) <= _counts(c)]
        return kept


def _only_if(claim: str, check: str) -> str:
    """A check that is true of a wrong result can still reject the right one, so it says what it assumes."""
    return f"{check}  # only if {claim}"


def _counted(source: str) -> str:
    return f"every row of {source} should count, once"


def _columns(value: Any) -> dict[Any, Column]:
    """A frame's columns that a check may name. It is run, so the `repr` of a label must be a literal."""
    if not (table := as_table(value)) or table.is_series:
        return {}
    return {label: table.at(n) for n, label in enumerate(table.labels) if _is_literal(label)}


def _is_literal(label: object) -> bool:
    if type(label) is tuple:
        return all(map(_is_literal, label))
    return isinstance(label, str | int | float | None)


def _numeric(table: Any) -> list[Any]:
    with suppress(Exception):
        schema = nw.from_native(table).collect_schema()
        return [label for label, dtype in schema.items() if dtype.is_numeric() and _is_literal(label)]
    return []


def _counts(column: Column) -> Counter[Any]:
    values, codes = column.encoded
    return Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))

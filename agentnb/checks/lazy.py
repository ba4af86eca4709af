"""A table inside an engine, as the rules read it. Masks and counts are expressions until `measure` runs."""

import datetime as dt
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import narwhals as nw
import narwhals.dependencies as libraries
from narwhals.dtypes import DType

from agentnb.checks.engines import Engine, is_expression
from agentnb.checks.literals import Incomparable, Order, is_ordered, limit, members
from agentnb.checks.masks import Mask, any_of, negate, without
from agentnb.checks.patterns import NotPortable
from agentnb.checks.problems import ROWS_SHOWN, Unmet, columns_to_quote, quote_row
from agentnb.values.introspect import package_of
from agentnb.values.scalars import plain, show
from agentnb.values.table import Column, adopt, dtype_name

Derive = Callable[["LazyTable"], Any]  # gives the source of the next table


def _truth(answers: nw.Expr) -> nw.Expr:
    return answers.fill_null(False)


def _nan_to_null(name: str) -> nw.Expr:
    return nw.when(~nw.col(name).is_nan()).then(nw.col(name)).alias(name)


@dataclass(frozen=True)
class LazyColumn:
    label: str
    name: str  # in the table's `frame`
    declared: DType
    native_dtype: str = field(compare=False)
    engine: Engine = field(compare=False)

    @property
    def dtype(self) -> str:
        return dtype_name(self.declared)

    @property
    def held(self) -> DType:
        if not self.engine.compares(self.native_dtype):
            raise Unmet(f"the database cannot compare {show(self.label)} ({self.native_dtype}): cast it")
        return nw.String() if self.dtype == "category" or self.native_dtype == "UUID" else self.declared

    @property
    def is_simple(self) -> bool:
        return is_ordered(self.held)

    @property
    def values(self) -> nw.Expr:
        """The column to compute with: NaN is null, and a category or a UUID is its text."""
        if self.declared.is_float():
            return _nan_to_null(self.name)
        return nw.col(self.name) if self.held is self.declared else nw.col(self.name).cast(self.held)

    @property
    def missing(self) -> Mask:
        return (self.values if self.declared.is_float() else nw.col(self.name)).is_null()

    @property
    def clock(self) -> nw.Expr:
        return self.engine.clock(self.name, self.held)

    @property
    def _example(self) -> Any:
        """A value of the type that the column holds."""
        if isinstance(self.held, nw.Datetime):
            return dt.datetime(2000, 1, 1, tzinfo=_zone(self.held.time_zone))
        examples = {"date": dt.date.min, "time": dt.time(), "decimal": Decimal(), "bytes": b"", "list": ()}
        number = 0.0 if self.held.is_float() else 0 if self.held.is_integer() else object()
        return "" if self.held == nw.String else {**examples, "bool": False}.get(self.dtype, number)

    def adopt(self, value: Any) -> Any:
        return adopt(value, self.dtype, lambda: self._example)

    def compare(self, order: Order, value: Any) -> Mask:
        try:
            edge = limit(self.held, order, value, self.engine.knows_scales)
        except Incomparable:
            held = self.dtype if type(self._example) is object else type(self._example).__name__
            raise Incomparable(negate(self.missing), held) from None
        if isinstance(edge, bool):
            return without(edge, self.missing)
        return _truth(order(self.values, self.engine.literal(self.held, edge)))

    beyond = compare

    def outside(self, ends: Sequence[tuple[Order, Any]]) -> None:
        """The engine fuses the two comparisons by itself."""

    def against(self, order: Order, other: Any) -> None:
        """The engine needs no shortcut."""

    def is_in(self, values: Collection[Any]) -> Mask:
        if self.dtype == "bytes":
            return any_of(_truth(self.values == nw.lit(v)) for v in values if isinstance(v, bytes))
        if not self.is_simple and any(isinstance(value, tuple | frozenset) for value in values):
            raise Unmet(f"a {self.engine.kind} cannot look for values of type {self.dtype}")
        held = members(self.held, values, self.engine.knows_scales)
        if self.held == nw.String or self.held.is_integer() or self.held == nw.Float64:
            return bool(held) and _truth(self.values.is_in(held))
        hits = [self.values == self.engine.literal(self.held, value) for value in held]
        return bool(hits) and _truth(any_of(hits))

    def not_in(self, values: Collection[Any]) -> Mask:
        return without(negate(self.is_in(values)), self.missing)

    def mismatches(self, pattern: re.Pattern[str]) -> Mask:
        if self.held != nw.String:
            return negate(self.missing)
        try:
            return _truth(~self.values.str.contains(self.engine.pattern(pattern)))
        except NotPortable:
            raise Unmet(
                f"a {self.engine.kind} cannot be checked with the pattern {pattern.pattern}",
                ["write it without look-arounds, back-references, \\b, possessive repeats or local flags"],
            ) from None

    @property
    def non_numbers(self) -> Mask:
        return False if self.held.is_numeric() or self.dtype == "bool" else negate(self.missing)

    def numbers(self) -> nw.Expr:
        """A column of numbers as floats, with 0 for null."""
        return self.values.cast(nw.Float64).fill_null(0.0) if self.non_numbers is False else nw.lit(0.0)

    def total(self) -> nw.Expr | float:
        return self.numbers().sum() if self.non_numbers is False else 0.0

    def extremes(self) -> list[nw.Expr]:
        exact = self.held.is_float() or self.held.is_integer()
        return [self.values.min(), self.values.max()] if exact else []

    def steps(self) -> tuple[Mask, Mask, Mask, Mask]:
        """Mark the rows that fall from the row before, that rise, that turn null, and that cease to be."""
        if not self.is_simple:
            raise TypeError(f"a {self.engine.kind} cannot compare values of type {self.dtype}")
        before = replace(self, name=f"before_{self.name}")
        now, then = (nw.col(c.name) if self.declared == nw.Enum else c.values for c in (self, before))
        from_null = before.missing & ~self.missing & (nw.col("position") > 0)
        return _truth(now < then), _truth(now > then), self.missing & ~before.missing, from_null

    def is_sorted(self, descending: bool) -> bool:
        return False


def _zone(name: str | None) -> dt.tzinfo | None:
    if name and name[0] in "+-Z":
        with suppress(ValueError):
            return dt.datetime.strptime(name, "%z").tzinfo
    return ZoneInfo(name) if name else None


@dataclass(frozen=True, eq=False)
class LazyTable:
    engine: Engine
    source: Any  # the user's columns, and then one for each condition that the engine was given
    labels: list[str]
    known: dict[str, int] = field(default_factory=dict)  # shared by tables that have the same rows
    origin: "tuple[LazyTable, Derive] | None" = None

    is_series = False
    index_names = ()

    @property
    def has_order(self) -> bool:
        return self.engine.has_order

    @cached_property
    def _names(self) -> list[str]:
        conditions = self.engine.labels(self.source)[len(self.labels) :]
        return [*(f"c{place}" for place in range(len(self.labels))), *conditions]

    @cached_property
    def frame(self) -> nw.LazyFrame[Any]:
        frame: nw.LazyFrame[Any] = nw.from_native(self.engine.framed(self.source, self._names))
        return frame

    @cached_property
    def ordered_frame(self) -> nw.LazyFrame[Any]:
        """With each row's position, and the values of the row before. polars drops what is not read."""
        before = libraries.get_polars().all().shift().name.prefix("before_")
        native = self.frame.to_native().with_columns(before).with_row_index("position")
        frame: nw.LazyFrame[Any] = nw.from_native(native)
        return frame

    def in_order(self) -> "LazyTable":
        """The same table, for masks that read `ordered_frame`."""
        table = replace(self)
        vars(table).update(frame=self.ordered_frame, _columns=self._columns)
        return table

    @cached_property
    def _columns(self) -> list[LazyColumn]:
        schema = self.frame.select(self._names).collect_schema()
        spelled = self.engine.native_dtypes(self.source)
        named = zip(self.labels, self._names, spelled, strict=False)
        return [
            LazyColumn(label, name, self.engine.dtype(schema[name], native), native, self.engine)
            for label, name, native in named
        ]

    def at(self, place: int) -> LazyColumn:
        return self._columns[place]

    @property
    def rows(self) -> int:
        if "rows" not in self.known:
            self.measure([nw.len()])
        return self.known["rows"]

    def count(self, mask: Mask) -> nw.Expr | int:
        return 0 if mask is False else nw.len() if mask is True else mask.cast(nw.Int64).sum()

    def measure(self, requests: list[Any]) -> list[Any]:
        """Compute all the requested aggregates in one pass. The sum of no rows is 0."""
        asked = {f"m{n}": request for n, request in enumerate(requests) if isinstance(request, nw.Expr)}
        if not asked:
            return requests
        (found,) = self.engine.fetch(self.frame.select(rows=nw.len(), **asked)).to_pylist()
        self.known["rows"] = found["rows"]
        return [whole(found.get(f"m{n}", request)) for n, request in enumerate(requests)]

    def truth(self, answers: nw.Expr) -> Mask:
        return _truth(answers)

    def score(self, masks: Sequence[Mask]) -> tuple[Any, Any]:
        """How many of the masks mark each row, and the most that any row has."""
        some = [mask.cast(nw.Int64) for mask in masks if mask is not False]
        return (nw.sum_horizontal(some), nw.sum_horizontal(some).max()) if some else (0, 0)

    def _filtered(self, mask: Mask) -> nw.LazyFrame[Any]:
        return (
            self.frame if mask is True else self.frame.head(0) if mask is False else self.frame.filter(mask)
        )

    def cells(self, frame: nw.LazyFrame[Any], most: int) -> list[list[Any]]:
        """Fetch the first rows of a query."""
        fetched = self.engine.fetch(frame.head(most))
        columns = [Column(None, column) for column in fetched.columns]
        return [[column.cell(row) for column in columns] for row in range(len(fetched))]

    def examples(self, mask: Mask, column: LazyColumn, most: int) -> list[Any]:
        return [value for (value,) in self.cells(self._filtered(mask).select(column.name), most)]

    def distinct(self, mask: Mask, column: LazyColumn, most: int) -> list[Any]:
        values = self._filtered(mask).select(column.values).group_by(column.name).agg(nw.len())
        return [plain(value) for value, _ in self.cells(values, most)]

    def quote(
        self, mask: Mask, first: Sequence[LazyColumn], word: str = "row", most: int = ROWS_SHOWN
    ) -> list[str]:
        columns = columns_to_quote(self, first)
        rows = self.cells(self._filtered(mask).select(column.name for column in columns), most)
        return [quote_row(word, zip((column.label for column in columns), row, strict=True)) for row in rows]

    def narrow(self, mask: Mask) -> "LazyTable":
        return self._then(lambda table: table._relabelled(table._filtered(mask)))

    def _then(self, step: Derive) -> "LazyTable":
        return LazyTable(self.engine, step(self), self.labels, origin=(self, step))

    def _relabelled(self, frame: nw.LazyFrame[Any]) -> Any:
        return self.engine.renamed(frame.to_native(), self.engine.labels(self.source))

    @cached_property
    def native(self) -> Any:
        """The table for the user's own expressions to read, with null for NaN."""
        floats = [_nan_to_null(column.name) for column in self._columns if column.declared.is_float()]
        return self._relabelled(self.frame.with_columns(floats)) if floats else self.source

    def mark(self, expression: Any) -> tuple["LazyTable", Mask]:
        """The rows for which an expression of the engine's own is true."""
        name, library = f"_holds{len(self._names)}", package_of(type(expression).__module__).lstrip("_")
        if isinstance(expression, nw.Expr):
            table = self._then(
                lambda t: nw.from_native(t.native).with_columns(**{name: expression}).to_native()
            )
        elif library != self.engine.library or not is_expression(expression):
            raise TypeError(
                f"a {type(expression).__name__} cannot mark the rows of a {self.engine.kind}: "
                f"write the condition as text, 'end >= start', or as {self.engine.example}"
            )
        elif self.engine.reads_only_its_own_table(self.native, expression):
            table = self._with_condition_at_start(name, expression)
        else:
            table = self._then(lambda t: self.engine.with_condition(t.native, name, expression))
        if (dtype := table.frame.select(name).collect_schema()[name]) != nw.Boolean:
            raise TypeError(
                f"a condition gives True or False for each row, not {dtype_name(dtype)}: compare it"
            )
        return replace(table, known=self.known), _truth(nw.col(name))

    def _with_condition_at_start(self, name: str, expression: Any) -> "LazyTable":
        if self.origin is None:
            return replace(self, source=self.engine.with_condition(self.source, name, expression))
        before, step = self.origin
        return before._with_condition_at_start(name, expression)._then(step)


def whole(number: Any) -> Any:
    """An aggregate as Python. DuckDB sums integers to a decimal, and SQL sums no rows to null."""
    return int(number) if isinstance(number, Decimal) else number or 0

"""Check the arguments of a chain, so that a misuse names its fix."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import narwhals.dependencies as libraries

from agentnb.checks.eager import EagerTable
from agentnb.checks.engines import DuckDB, Engine, Polars, Spark
from agentnb.checks.lazy import LazyTable
from agentnb.checks.rules import Table
from agentnb.values.scalars import is_number, plain, show
from agentnb.values.table import as_table

__tracebackhide__ = True


def engine_of(value: Any) -> Engine | None:
    if libraries.is_polars_lazyframe(value):
        return Polars()
    if libraries.is_duckdb_relation(value):
        return DuckDB()
    if libraries.is_pyspark_dataframe(value) or libraries.is_pyspark_connect_dataframe(value):
        return Spark()
    if libraries.is_ibis_table(value):
        from agentnb.checks.ibis_engine import Ibis

        return Ibis(value)
    return None


def open_table(value: Any) -> EagerTable | LazyTable | None:
    if engine := engine_of(value):
        return LazyTable(engine, value, engine.labels(value))
    table = as_table(value)
    return EagerTable.of(table) if table else None


def one_label(label: Any) -> Any:
    if not isinstance(label, Hashable) or as_table(label):
        raise TypeError(f"name one column by its label, as in 'age', not by a {type(label).__name__}")
    return label


def any_labels(given: tuple[Any, ...]) -> list[Any]:
    """Labels given one by one or as one list. A tuple is a label, as in two-level pandas columns."""
    only = given[0] if len(given) == 1 else None
    if isinstance(only, Iterable) and not isinstance(only, str | bytes | tuple) and not as_table(only):
        if not (labels := [one_label(label) for label in only]):
            raise ValueError("the list of columns is empty: name at least one")
        return labels
    return [one_label(label) for label in given]


def some_labels(rule: str, given: tuple[Any, ...]) -> list[Any]:
    if not given:
        raise TypeError(f"{rule}() needs at least one column: {rule}('name')")
    return any_labels(given)


def by_label(example: str, mapping: Mapping[Any, Any] | None, named: dict[str, Any]) -> dict[Any, Any]:
    if not isinstance(mapping, Mapping | None) or not (mapping or named):
        raise TypeError(f"give columns as keywords or as one dict, as in {example}")
    return {**(mapping or {}), **named}


def other_table(rule: str, other: Any) -> Table:
    if (table := open_table(other)) is None:
        raise TypeError(f"{rule}() takes a table or series first, not a {type(other).__name__}")
    return table


def row_count(given: Any) -> float | None:
    if given is None:
        return None
    if not is_number(number := plain(given)):
        raise TypeError(f"rows() takes a number, such as len(other), not {show(given)}")
    if number < 0:
        raise ValueError(f"rows() takes a number from 0 up, not {show(given)}")
    return float(number)


def check_bounds(rule: str, low: Any, high: Any) -> None:
    with suppress(TypeError):  # an open end, or a date beside its text
        if _in_order_of_time(low) > _in_order_of_time(high):
            raise ValueError(f"the bounds of {rule}() are {show(low)} and {show(high)}: put the lower first")


def _in_order_of_time(bound: Any) -> Any:
    """Text with an offset from UTC does not sort as its moment does."""
    with suppress(TypeError, ValueError):
        if (moment := datetime.fromisoformat(bound)).tzinfo:
            return moment
    return plain(bound)


def check_tolerance(*tolerances: Any) -> None:
    if not all(isinstance(plain(size), int | float) and size >= 0 for size in tolerances):
        raise ValueError("rel and abs are numbers from 0 up, as in rel=1e-6")


def share(mostly: Any) -> float:
    if not is_number(number := plain(mostly)) or not 0 < number <= 1:
        raise ValueError("mostly is the share of rows that must pass, above 0 and at most 1: mostly=0.99")
    return float(number)

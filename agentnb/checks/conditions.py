"""Turn each form of a condition into the rows for which it is true. A null is not true.

A mask comes made by its library's rules: pandas' `!=` and `~` are true of a null, and polars and Spark rank
NaN above every number.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agentnb.checks.engines import is_expression
from agentnb.checks.lazy import LazyTable
from agentnb.checks.masks import Mask, all_of, any_of
from agentnb.checks.problems import find
from agentnb.checks.query import Query
from agentnb.checks.rules import Column, Table
from agentnb.text.phrases import clip
from agentnb.values.scalars import show
from agentnb.values.table import as_table


@dataclass(frozen=True)
class Marked:
    table: Table  # an engine's table gains a column for the condition
    mask: Mask
    columns: list[Column]  # those that the condition is known to read


def mark(table: Table, condition: Any, variables: Mapping[str, Any]) -> Marked:
    if isinstance(condition, str):
        query = Query(table, condition, variables)
        return Marked(table, query.mask(), list(dict.fromkeys(query.columns)))
    if isinstance(condition, Mapping):
        return Marked(table, all_of([_has(find(table, key), value) for key, value in condition.items()]), [])
    table, mask = table.mark(_call(condition, table) if _is_function(condition) else condition)
    return Marked(table, mask, [])


def _call(function: Callable[[Any], Any], table: Table) -> Any:
    try:
        return function(table.native)
    except (TypeError, AttributeError) as error:
        if isinstance(table, LazyTable):  # the function was probably written for a table in memory
            kind, example = table.engine.kind, table.engine.example
            error.add_note(f"On a {kind}, write the condition as text, 'end >= start', or as {example}")
        raise


def describe(condition: Any) -> str:
    if isinstance(condition, str):
        return clip(" ".join(condition.split()), 120)
    if isinstance(condition, Mapping):
        return clip(", ".join(f"{label}={show(value)}" for label, value in condition.items()), 120)
    if _is_function(condition):
        name = getattr(condition, "__name__", "<lambda>")
        return "the function" if name == "<lambda>" else f"{name}()"
    if hasattr(type(condition), "as_table"):  # an Ibis column prints as its whole plan, or runs it
        return clip(condition.get_name(), 120)
    return clip(" ".join(str(condition).split()), 120) if is_expression(condition) else "the mask"


def _is_function(condition: Any) -> bool:
    """pandas' own expressions can be called too."""
    return callable(condition) and not is_expression(condition)


def _has(column: Column, value: Any) -> Mask:
    """A list, tuple, set or series stands for any of its values."""
    given = as_table(value)
    values = (
        given.at(0).encoded[0]
        if given
        else value
        if isinstance(value, list | tuple | set | frozenset | range)
        else [value]
    )
    wanted = set(map(column.adopt, values))
    return any_of([column.is_in(wanted - {None}), None in wanted and column.missing])

"""The operations that an expression of polars is made of, read from its tree."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conversions import MOST_ROWS
from agentnb.review.tracing.joins import MOST_COLUMNS
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.operations import WATCHED, operated
from agentnb.review.tracing.polars_expressions import IMPURE, MOST_EVALUATED, flat
from agentnb.review.tracing.trace import Trace
from agentnb.values.table import Column, as_table

# In polars' own text of an expression: what follows its subject, and what gives its rows an order.
_METHOD = re.compile(r"\.((?:dt\.)?\w+)\(|\) (\S+) \(")
_ORDERS = re.compile(r"\.(sort|sort_by|reverse)\(|order_by: ")
_IN_PANDAS = {
    "+": "add", "-": "sub", "/": "truediv", "%": "mod", "//": "floordiv", "floor_div": "floordiv",
    "strict_cast": "astype", "cast": "astype", "cum_sum": "cumsum",
    "forward_fill": "ffill", "fill_null_with_strategy": "ffill",
}  # fmt: skip
_TYPES = {  # that an operation has something to tell of, where it is not all
    "add": "Datetime", "sub": "Datetime|Int", "truediv": "Int", "min": "String", "max": "String",
    "count": "Boolean", "astype": "U?Int|Float",
}  # fmt: skip
_LONGEST = 2_000  # characters of an expression's text, which is made again for each of its parts


@dataclass(frozen=True)
class _Node:
    name: str
    expression: Any
    subject: Any
    arguments: list[Any]
    keys: list[Any]  # of the groups that it works within
    is_ordered: bool  # by the expression that it is part of


class Operations:
    def __init__(self, collect: Callable[[Any], Any]) -> None:
        self._collect = collect
        # What an expression's text leaves out, by that text.
        self._bins: dict[str, tuple[list[float], list[str]]] = {}  # of each `cut` that is closed by default
        self._not_forward: set[str] = set()

    def cut(self, trace: Trace, call: Call) -> None:
        if "left_closed" not in call.kwargs:
            edges = call.args[1] if call.args[1:] else call.kwargs["breaks"]
            self._bins[str(call.result)] = list(edges), list(call.kwargs["labels"])

    def step(self, trace: Trace, call: Call) -> None:
        is_a_fill = call.name.endswith(("fill_null", "backward_fill"))
        is_forward = "forward" in [
            each for each in (*call.args[1:], *call.kwargs.values()) if isinstance(each, str)
        ]
        if (is_a_fill and not is_forward) or call.kwargs.get("reverse") or call.kwargs.get("center"):
            self._not_forward.add(str(call.result))

    def evaluate(self, trace: Trace, call: Call, grouping: Call | None) -> None:
        """The call gave expressions to a frame, or to the groups that `grouping` made of one."""
        frame, keys = (grouping or call).args[0], _expressions_of(grouping) if grouping else []
        rows = cache(partial(self._collect, frame))
        for node in (node for each in _expressions_of(call) for node in _tree(each, keys)):
            with suppress(Exception):  # it is for another frame, or fails on rows that a `when` leaves out
                if self._is_telling(node, frame):
                    for operation in self._operations(node, call.line, rows(), rows() is frame):
                        operated(trace, operation)
                elif node.name:
                    is_a_half = node.name == "add" and str(node.arguments[0]).endswith(" 0.5")
                    trace.operations[node.subject.meta.root_names()[0]].append(
                        "round" if is_a_half else node.name
                    )

    def _is_telling(self, node: _Node, frame: Any) -> bool:
        """A lazy plan is run again only for an operation that can show something."""
        if node.name not in WATCHED or str(node.expression) in self._not_forward:
            return False
        if any(IMPURE.search(str(each)) for each in (node.expression, *node.keys)):
            return False
        types = frame.lazy().select(node.subject).collect_schema().dtypes()
        return any(re.match(_TYPES.get(node.name, ""), str(each)) for each in types)

    def _operations(self, node: _Node, line: int, rows: Any, is_eager: bool) -> Iterator[Operation]:
        """Yield one for each column that it stands for. One that is there already is taken whole."""
        is_whole = is_eager and node.subject.meta.is_column() and node.name != "astype"
        rows = rows if is_whole else rows.head(MOST_EVALUATED)
        is_partial, subjects = not is_whole and len(rows) == MOST_EVALUATED, rows.select(node.subject)
        is_by_row = len(subjects) == len(rows) and not node.is_ordered  # of the frame's rows, as they stand
        table = as_table(rows) if is_by_row else None
        groups = [Column(key.name, key) for key in rows.head(MOST_ROWS).select(node.keys)] if table else []
        for subject in subjects.get_columns()[:MOST_COLUMNS]:
            label = subject.name if subjects.width > 1 else [*node.subject.meta.root_names(), subject.name][0]
            given = self._given(node, rows, subject.name)
            yield Operation(node.name, line, Column(label, subject), given, table, groups, is_partial)

    def _given(self, node: _Node, rows: Any, name: str) -> Any:
        if node.name == "astype":
            return Column(name, rows.select(node.expression)[name])
        if node.name == "cut":
            return self._bins[str(node.expression)]
        is_constant = node.arguments and not node.arguments[0].meta.root_names()
        return rows.head(1).select(node.arguments[0]).item() if is_constant else None


def _expressions_of(call: Call) -> list[Any]:
    pl, given = sys.modules["polars"], flat([*call.args[1:], *call.kwargs.values()])
    expressions = (pl.col(each) if isinstance(each, str) else each for each in given)
    return [each for each in expressions if isinstance(each, pl.Expr)]


def _tree(expression: Any, keys: list[Any]) -> Iterator[_Node]:
    """Before 1.33, polars raises or panics if asked for the parts of one that stands for several columns."""
    is_old = [*map(int, sys.modules["polars"].__version__.split(".")[:2])] < [1, 33]
    if len(str(expression)) < _LONGEST and not (is_old and expression.meta.has_multiple_outputs()):
        with suppress(Exception):
            yield from _nodes(expression.meta.undo_aliases(), keys, bool(_ORDERS.search(str(expression))))


def _nodes(expression: Any, keys: list[Any], is_ordered: bool) -> Iterator[_Node]:
    """Yield them from the inside out."""
    if not (parts := expression.meta.pop()[::-1]):
        return
    subject, *arguments = parts
    name = _name(str(expression), str(subject))
    for part in parts:
        yield from _nodes(part, arguments if name == "over" else keys, is_ordered)
    if name == "truediv" and str(subject).endswith(".sum()") and str(arguments[0]) == "len()":
        name, (subject,) = "share", subject.meta.pop()
    yield _Node(name, expression, subject, arguments, keys, is_ordered)


def _name(text: str, subject: str) -> str:
    found = _METHOD.match(text.removeprefix(f"[({subject}").removeprefix(subject))
    name = found[1] or found[2] if found else ""
    is_a_window = name.startswith("rolling_") and not name.endswith("_by")
    return "rolling" if is_a_window else _IN_PANDAS.get(name, name)

"""Trace one run of some code."""

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from agentnb.cell.syntax import bound_names, changed_names, mentioned_names, tree_of
from agentnb.record import ANSWER
from agentnb.review.tracing import pandas_calls
from agentnb.review.tracing.calls import Call, Watchers, watching
from agentnb.review.tracing.live import idle_lines
from agentnb.review.tracing.polars_calls import PolarsCalls
from agentnb.review.tracing.trace import Trace
from agentnb.review.tracing.unseen import Unseen


@contextmanager
def tracing(
    code: str,
    is_watched: Callable[[str], bool],
    names: dict[str, Any],
    outputs: Collection[str] = (),
    also: Watchers | None = None,
) -> Iterator[Trace]:
    """The block runs `code` in `names`. If it does not raise, the trace then has its observations.

    `outputs` are its results, if they are all known. `also` hear of calls too.
    """
    tree = tree_of(code)
    inputs = {name: names[name] for name in sorted(mentioned_names(tree)) if name in names}
    trace, unseen = Trace(tree, inputs, idle_lines(tree, outputs)), Unseen(inputs)
    # pandas counts references to warn of a change to a mere copy, and a wrapper would add one.
    in_place = {node.func.attr for node in ast.walk(tree) if _is_in_place(node)} & {"fillna", "replace"}  # type: ignore[attr-defined]
    ours = pandas_calls.watchers() | PolarsCalls().watchers()
    ours = {
        name: watcher
        for name, watcher in ours.items()
        if name.rpartition(".")[2] not in in_place or ".StringMethods" in name
    }
    others = also or {}

    def tell(call: Call) -> None:
        with suppress(Exception):
            if call.name in ours and trace.admits(call.name, call.line):
                ours[call.name](trace, call)
        if call.name in others:
            others[call.name](call)

    with watching(dict.fromkeys([*ours, *others], tell), is_watched, names):
        yield trace
    wanted = [*(outputs or sorted(bound_names(tree) | changed_names(tree))), ANSWER]
    trace.finish({name: names[name] for name in wanted if name in names}, partial(unseen.compare, trace))


def _is_in_place(node: ast.AST) -> bool:
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)
    return is_method and any(keyword.arg == "inplace" for keyword in node.keywords)  # type: ignore[attr-defined]

"""Trace one run of some code."""

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from types import FunctionType
from typing import Any

from agentnb.cell.syntax import bound_names, changed_names, free_names, mentioned_names, tree_of
from agentnb.review.tracing import pandas_operations, pandas_rows, pandas_values
from agentnb.review.tracing.calls import Call, Watchers, quietly, watching
from agentnb.review.tracing.conclude import conclude
from agentnb.review.tracing.live import is_on_the_way, live_statements, made_by, words_in
from agentnb.review.tracing.polars_calls import PolarsCalls
from agentnb.review.tracing.trace import Trace, Watcher
from agentnb.review.tracing.unseen import Unseen

# By counting references they warn of a change to a mere copy, and a wrapper would add one.
_COUNT_REFERENCES = ("fillna", "replace", "ffill", "interpolate")


@contextmanager
def tracing(
    code: str,
    is_watched: Callable[[str], bool],
    names: dict[str, Any],
    outputs: Collection[str] = (),
    also: Watchers | None = None,
) -> Iterator[Trace]:
    """The block runs `code` in `names`. If it does not raise, the trace then has its observations.

    `outputs` are its new results; by default all that it sets and makes no other table from.
    `also` hear of calls too.
    """
    tree, others = tree_of(code), also or {}
    read_first = free_names(code) if tree.body else []  # it may not be valid Python
    edited = sorted((bound_names(tree) | changed_names(tree)).intersection(read_first, names))
    results = list(dict.fromkeys([*(outputs or made_by(tree)), *edited]))
    live = live_statements(tree, results)
    read = words_in(live).union(*map(mentioned_names, live))
    inputs = {name: names[name] for name in sorted(read) if name in names}
    trace, unseen = Trace(live, inputs, names), Unseen(inputs)
    ours = watchers(_called_in_place(tree, inputs))

    def tell(call: Call) -> None:
        for watcher in ours.get(call.name, []) if trace.admits(call.name, call.line) else ():
            with suppress(Exception):
                watcher(trace, call)
        if call.name in others:
            others[call.name](call)

    with watching(dict.fromkeys([*ours, *others], tell), is_watched, names):
        yield trace
    if not outputs:
        results = [name for name in results if name in edited or not is_on_the_way(name, tree, names)]
    with quietly():
        trace.observations = conclude(trace, {name: names[name] for name in results if name in names}, unseen)


def watchers(in_place: Collection[str] = ()) -> dict[str, list[Watcher]]:
    """Give them by their call's name, but for the methods of pandas that the code calls `in_place`."""
    pandas = pandas_values.watched() + pandas_rows.watched() + pandas_operations.watched()
    libraries = {"pandas": pandas, "polars": PolarsCalls().watched()}
    found: dict[str, list[Watcher]] = {}
    for library, watched in libraries.items():
        for owners, names, watcher in watched:
            for owner, name in product(owners.split(" "), names.split()):
                if not (name in _COUNT_REFERENCES and name in in_place and owner in ("Series", "DataFrame")):
                    found.setdefault(".".join(filter(None, [library, owner, name])), []).append(watcher)
    return found


def _called_in_place(tree: ast.Module, inputs: dict[str, Any]) -> set[str]:
    """Of a function of the notebook that names that keyword, take every method that it calls."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    own = {getattr(call.func, "attr", "") for call in calls if any(k.arg == "inplace" for k in call.keywords)}
    bodies = (value.__code__ for value in inputs.values() if isinstance(value, FunctionType))
    return own.union(*(body.co_names for body in bodies if "'inplace'" in repr(body.co_consts)))

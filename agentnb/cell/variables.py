"""How a task's inputs and outputs are settled from its cell, before the model is called."""

import ast
import builtins
import difflib
import keyword
import re
from collections.abc import Collection, Iterator, Mapping, Sized
from contextlib import suppress
from itertools import islice
from typing import Any

from agentnb.cell.mentions import SPAN, meant, quoted_names, spoken_words, users_words
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names
from agentnb.cell.task import CONVENTIONAL_IMPORTS, PROVIDED, Context, Task, words
from agentnb.errors import AgentError
from agentnb.text.words import Edge, as_name, is_unspaced
from agentnb.values.comparing.compare import is_table
from agentnb.values.table import column_labels

_LEFT_UNIMPORTED = {
    **dict.fromkeys(("date", "datetime", "timedelta"), "datetime"),
    **{"Path": "pathlib", "Decimal": "decimal", "Counter": "collections"},
    **dict.fromkeys(("assert_frame_equal", "assert_series_equal"), "pandas.testing"),
}


def plain_words(
    text: str, available: Mapping[str, object], others: Collection[str] = (), least: Edge = Edge.MAYBE
) -> list[str]:
    """The variables and other names that are words of a task, and no part of a longer name or column."""
    longer = {*column_labels(available.values()), *quoted_names(text)} if any(map(is_unspaced, text)) else ()
    found = spoken_words(text, [*longer, *available, *others], least)
    return [name for name in found if name in available or name in others]


def _named_variables(text: str, available: Mapping[str, object], least: Edge = Edge.MAYBE) -> list[str]:
    """The variables that a task names: in backticks, or as plain words if they are tables."""
    named = quoted_names(text)
    for span in re.findall(SPAN, text):
        with suppress(SyntaxError, ValueError):
            function, bracket, _ = span.lstrip().partition("(")
            if not (bracket and function.isidentifier()):  # the parameters of `f(x, n)` are no variables
                named += free_names(span.strip())
    named += [word for word in plain_words(text, available, least=least) if is_table(available[word])]
    return [name for name in dict.fromkeys(named) if name in available]


def raw_tables(text: str, available: Mapping[str, object]) -> list[str]:
    """The plain words of a task that name a table typed in as a dict of columns or a list of rows."""
    sure = plain_words(users_words(text), available, least=Edge.YES)
    return [word for word in sure if _is_raw_table(available[word])]


def _is_raw_table(value: object) -> bool:
    """Whether all its parts are of one length, unlike a dict of settings, which may hold a password."""
    match value:
        case dict():
            lengths = [len(part) if isinstance(part, list) else 0 for part in islice(value.values(), 100)]
        case list():
            lengths = [len(part) if isinstance(part, list | tuple | dict) else 0 for part in value[:100]]
        case _:
            return False
    return len(lengths) > 1 and min(lengths) == max(lengths) > 1


def needed_names(text: str, suite: Suite, known: Collection[str]) -> list[str]:
    """The names that someone has to supply before the tests can run."""
    # `assert sum == 6` means a result called `sum`, if the task asks for one.
    operands = {
        operand.id
        for node in _nodes(suite, ast.Compare, ast.BinOp)
        if isinstance(operand := node.left, ast.Name)
    }
    taken = operands.intersection(quoted_names(text)).union(known)
    return [
        name
        for name in free_names(suite.source)
        if name in taken or not (name in PROVIDED or hasattr(builtins, name))
    ]


def resolve_task(
    text: str,
    suite: Suite,
    available: Mapping[str, object],
    *,
    offered: Collection[str] = (),
    inputs: Collection[str] = (),
    outputs: Collection[str] = (),
    imports: Mapping[str, str] | None = None,
) -> Task:
    """`available` is what exists. `inputs` and `outputs` were asked for by name.

    `offered` variables go in too, unless only the hidden tests use them.
    """
    for name in (*offered, *inputs, *outputs):
        if not name.isidentifier() or keyword.iskeyword(name):
            raise AgentError(f"{name!r} cannot be a variable's name. Use letters, digits and underscores.")
    whole, text = text, users_words(text)
    offered, inputs, outputs = ([as_name(name) for name in names] for names in (offered, inputs, outputs))
    available = {as_name(name): value for name, value in available.items()}
    aliases = {**conventional_imports(suite, quoted_names(text)), **(imports or {})}
    aliases = {alias: module for alias, module in aliases.items() if alias not in {*available, *outputs}}
    in_place = [name for name in outputs if name in available]
    supplied = {*aliases, "before"} if in_place else set(aliases)

    needed = [name for name in needed_names(text, suite, available) if name not in supplied]
    visible, in_words = free_names(suite.tests), _named_variables(text, available)
    sure = {*inputs, *in_place, *_named_variables(text, available, Edge.YES)}
    # What may be only a part of a longer word does not give away a variable of the hidden tests.
    in_words = [name for name in in_words if name in sure or name in visible or name not in needed]
    named = [*(name for name in inputs if name in available), *in_words, *in_place]
    given = dict.fromkeys([*offered, *named, *(name for name in needed if name in available)])
    made = dict.fromkeys([*(name for name in needed if name not in available), *outputs])
    spoken = plain_words(text, available, made)
    for name in made:
        if name not in outputs:
            _refuse_slip(name, suite, available, spoken, others=[n for n in made if n in {*spoken, *outputs}])

    secret = [name for name in given if name in needed and name not in {*visible, *named}]
    new = [name for name in quoted_names(text) if name not in {*available, *aliases, *made}]
    new = _without_columns(new, [available[name] for name in in_words], available)
    return Task(
        whole,
        suite,
        inputs={name: available[name] for name in given if name not in secret},
        hidden_inputs={name: available[name] for name in secret},
        outputs=tuple(made),
        maybe_outputs=() if suite else tuple(new),
        missing=tuple(name for name in new if not hasattr(builtins, name)),
        test_only=tuple(name for name in given if name in visible and name not in named),
        unsure=tuple(name for name in in_words if name not in {*sure, *offered, *needed}),
        reserved=bool(named and offered),  # else they may well be what the task is about
        imports=aliases,
        context=Context(variables={name: value for name, value in available.items() if name not in given}),
    )


def _nodes(suite: Suite, *kinds: type[Any]) -> Iterator[Any]:
    return (node for node in suite.nodes if isinstance(node, kinds))


def conventional_imports(suite: Suite, results: Collection[str] = ()) -> dict[str, str]:
    """What tests need not import, as `os` in `os.path.exists(...)`. No name that a result might have."""
    likely = {"os", "sys", "datetime", "pathlib", "collections", "itertools", "statistics", "decimal", "csv"}
    owners = {node.value.id for node in _nodes(suite, ast.Attribute) if isinstance(node.value, ast.Name)}
    return {name: name for name in (likely & owners).difference(results)} | CONVENTIONAL_IMPORTS


def _refuse_slip(
    name: str, suite: Suite, available: Collection[str], spoken: Collection[str], others: Collection[str]
) -> None:
    """A name that the tests need and nobody has is an output, unless it is plainly a mistake."""
    owners = [node.attr for node in _nodes(suite, ast.Attribute) if getattr(node.value, "id", "") == name]
    if name == "before" and (old := next((attr for attr in owners if attr in available), None)):
        raise AgentError(f"`before.{old}` is `{old}` before it is changed in place. Add `-o {old}`.")
    called = any(getattr(call.func, "id", "") == name for call in _nodes(suite, ast.Call))
    if name in _LEFT_UNIMPORTED and called and set(others) - {name}:
        raise AgentError(
            f"The tests use `{name}`. Add `from {_LEFT_UNIMPORTED[name]} import {name}` to them."
        )
    if name in spoken:
        return
    if name not in free_names(suite.tests):
        raise AgentError(
            f"Only the hidden tests use `{name}`, which does not exist. "
            "Define it, or name it in the task if the code should make it."
        )
    if others and (close := difflib.get_close_matches(name, [*available, *others], 1, 0.8)):
        raise AgentError(
            f"The tests use `{name}`, which does not exist. Did you mean `{close[0]}`? "
            "If the code should make it, name it in the task."
        )


def _without_columns(names: list[str], named: list[object], available: Mapping[str, object]) -> list[str]:
    """A task that names no table may be about any."""
    columns = names and (column_labels(named) or column_labels(available.values()))
    taken = set(map(as_name, columns))
    return [name for name in names if name not in taken]


def refuse_misspelt_names(task: Task) -> None:
    """Raise for a name in backticks that does not exist, and is close to one that does."""
    tested, named = words(task.suite.tests), quoted_names(task.text)
    others = {n: value for n, value in {**task.context.variables, **task.inputs}.items() if n not in named}
    has_data = bool(task.files or task.inputs.keys() - task.test_only)
    for name in task.missing:
        if name in tested or not (close := meant(name, others)):  # in the tests, it is a column or a key
            continue
        # A new result or column is often named after a variable, as `median_delay` is after `mean_delay`.
        may_be_new = has_data or name in task.maybe_outputs
        if not may_be_new or _is_mistyped(name, close, others[close], has_data):
            raise AgentError(
                f"The task names `{name}`, which does not exist. Did you mean `{close}`? "
                f"If the code should make it, add `-o {name}`."
            )


def _is_mistyped(name: str, close: str, value: object, has_data: bool) -> bool:
    """Whether its letters are out of order, or it is one key away from the name of some data."""
    if sorted(name) == sorted(close):
        return True
    changes = [op for op in difflib.SequenceMatcher(None, name, close).get_opcodes() if op[0] != "equal"]
    kind, start, end, other_start, other_end = changes[0]
    is_one_key = len(changes) == 1 and max(end - start, other_end - other_start) == 1
    is_inside = kind != "replace" and start > 0 and end < len(name)  # unlike `customer` for `customers`
    is_data = is_table(value) or (isinstance(value, Sized) and not isinstance(value, str))
    return is_one_key and is_data and (is_inside or not has_data)

"""A task, and how its inputs and outputs are settled before the model is called."""

import ast
import builtins
import keyword
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from agentnb.errors import AgentError
from agentnb.suite import Suite, free_names

PROVIDED = frozenset({"expect", "pytest", "approx", "display"})
CONVENTIONAL_IMPORTS = {
    "pd": "pandas",
    "np": "numpy",
    "pl": "polars",
    "plt": "matplotlib.pyplot",
    "math": "math",
    "re": "re",
    "json": "json",
}


@dataclass(frozen=True)
class Task:
    text: str
    suite: Suite = field(default_factory=Suite)
    inputs: Mapping[str, object] = field(default_factory=dict)
    hidden_inputs: Mapping[str, object] = field(default_factory=dict)  # for the hidden tests alone
    outputs: tuple[str, ...] = ()
    maybe_outputs: tuple[str, ...] = ()  # new names in backticks, where the user wrote no tests
    test_only: tuple[str, ...] = ()  # inputs that the tests name and the task does not
    imports: Mapping[str, str] = field(default_factory=dict)  # alias → module
    files: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()

    @property
    def in_place(self) -> list[str]:
        return [name for name in self.outputs if name in self.inputs]


def words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[^\W\d]\w*", text)))


def quoted_names(text: str) -> list[str]:
    """The variables in backticks: `df`, and the head of `f(x)` or `df.price`."""
    spans = re.findall(r"`([^`\n]+)`", text)
    heads = (re.fullmatch(r"\s*([^\W\d]\w*)\s*([.(\[].*)?", span) for span in spans)
    return list(dict.fromkeys(head[1] for head in heads if head and not keyword.iskeyword(head[1])))


def needed_names(text: str, suite: Suite, known: Collection[str]) -> list[str]:
    """The names that someone has to supply before the tests can run."""
    # `assert sum == 6` means a result called `sum`, if the task asks for one.
    compared = {
        node.left.id
        for statement in suite.statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Compare) and isinstance(node.left, ast.Name)
    }
    taken = compared.intersection(quoted_names(text)).union(known)
    return [
        name
        for name in free_names(suite.source)
        if name in taken or not (name in PROVIDED or hasattr(builtins, name))
    ]


def settle(
    text: str,
    suite: Suite,
    available: Mapping[str, object],
    *,
    inputs: Collection[str] = (),
    outputs: Collection[str] = (),
    imports: Mapping[str, str] | None = None,
) -> Task:
    """Choose inputs and outputs. `available` is what exists; `inputs` and `outputs` are asked for by name."""
    for name in (*inputs, *outputs):
        if not name.isidentifier() or keyword.iskeyword(name):
            raise AgentError(f"{name!r} cannot be a variable's name. Use letters, digits and underscores.")
    aliases = {**CONVENTIONAL_IMPORTS, **(imports or {})}
    aliases = {alias: module for alias, module in aliases.items() if alias not in {*available, *outputs}}
    in_place = [name for name in outputs if name in available]
    supplied = {*aliases, "before"} if in_place else set(aliases)

    needed = [name for name in needed_names(text, suite, available) if name not in supplied]
    visible = free_names(suite.tests)
    spoken = words(text)
    secret = [name for name in needed if name not in {*visible, *spoken, *outputs}]
    for name in secret:
        if name not in available:
            raise AgentError(
                f"Only the hidden tests use `{name}`, which does not exist. "
                "Define it, or name it in the task if the code should make it."
            )

    given = dict.fromkeys([*inputs, *(name for name in needed if name in available), *in_place])
    made = dict.fromkeys([*(name for name in needed if name not in available), *outputs])
    new = [name for name in quoted_names(text) if name not in {*available, *aliases, *made}]
    columns = {str(label) for name in given for label in _columns(available[name])}
    return Task(
        text,
        suite,
        inputs={name: available[name] for name in given if name not in secret},
        hidden_inputs={name: available[name] for name in given if name in secret},
        outputs=tuple(made),
        maybe_outputs=() if suite else tuple(n for n in new if n not in columns),
        test_only=tuple(name for name in given if name in visible and name not in {*spoken, *outputs}),
        imports=aliases,
    )


def _columns(value: object) -> Collection[object]:
    from agentnb.values.outline import outline

    return [column.label for column in outline(value).columns]

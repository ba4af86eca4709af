"""A task: its words, its tests, and everything that goes in and comes out."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentnb.cell.suite import Suite
from agentnb.text.words import as_name, runs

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
class Outcome:
    """What an agent cell gave, as text."""

    result: str = ""
    words: str = ""  # the model's
    numbers: str = ""  # the part of the result that holds no text
    names: Collection[str] = ()  # all that it may have read
    private: Collection[str] = ()  # those whose text it may quote, and which the context withholds


@dataclass(frozen=True)
class EarlierStep:
    task: str
    code: str
    assumptions: Sequence[str] = ()
    outcome: Outcome = Outcome()
    ran: int = 0  # its turn among the kernel's cells, if it has had one


@dataclass(frozen=True)
class Context:
    """The rest of the notebook, as it is. `context/` decides how much of it may leave the kernel."""

    shared: bool = False  # whether the model is told of it, and code may read from it
    variables: Mapping[str, object] = field(default_factory=dict)  # the most recently used first
    imports: Mapping[str, str] = field(default_factory=dict)  # alias → module
    stored: Sequence[str] = ()  # those that the stored code read, which it may read again if not `shared`
    steps: Sequence[EarlierStep] = ()
    cells: Mapping[int, str] = field(default_factory=dict)  # turn → Python
    error: tuple[str, BaseException] | None = None  # a cell, and what it raised
    taken: Sequence[str] = ()  # names that other steps define once their code is inserted
    upstream: Sequence[str] = ()  # variables that a plan's earlier steps read, and may have passed on


@dataclass(frozen=True)
class PathGrant:
    """One `--file` or `--write`. What was typed stays the same from month to month, and the rest may not."""

    flag: str
    typed: str
    paths: tuple[str, ...]  # the files, folders or globs that it stands for today
    variables: tuple[str, ...] = ()  # which have given those
    files: tuple[str, ...] = ()  # that a `--file` covers


@dataclass(frozen=True)
class Task:
    text: str
    suite: Suite = field(default_factory=Suite)
    inputs: Mapping[str, object] = field(default_factory=dict)
    hidden_inputs: Mapping[str, object] = field(default_factory=dict)  # for the hidden tests alone
    outputs: tuple[str, ...] = ()
    maybe_outputs: tuple[str, ...] = ()  # new names in backticks, where the user wrote no tests
    only_named: bool = False  # no plain word of it is a result, since in a plan that may be a later step's
    test_only: tuple[str, ...] = ()  # inputs that the tests name and the task does not
    spoken: tuple[str, ...] = ()  # inputs that are only plain words of the task
    unsure: tuple[str, ...] = ()  # inputs whose names may be only parts of its words, for lack of spaces
    of_sql: tuple[str, ...] = ()  # inputs that are connections of `%sql`, and no variables
    reserved: bool = False  # whether the code must leave those alone
    imports: Mapping[str, str] = field(default_factory=dict)  # alias → module
    path_grants: tuple[PathGrant, ...] = ()
    files: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()  # paths that it may ask to have written
    write: tuple[
        str, ...
    ] = ()  # those whose files come out; a folder's ends in a slash, if it is known for one
    missing: tuple[str, ...] = ()  # names in backticks that are no variable, column or output
    context: Context = Context()
    # The secret columns that live databases have given it, which nobody could find again after the run.
    fetched: list[Any] = field(default_factory=list, compare=False, repr=False)

    def with_inputs(self, names: Iterable[str]) -> "Task":
        """The task with these variables of its context among its inputs."""
        return replace(self, inputs={**self.inputs, **{name: self.context.variables[name] for name in names}})

    @property
    def takes_words(self) -> bool:
        """Whether words alone could be all that it asks for."""
        return not (self.suite or self.outputs or self.write)

    @property
    def in_place(self) -> list[str]:
        return [name for name in self.outputs if name in self.inputs]


def words(text: str) -> list[str]:
    """What could be a whole name in code. Prose may have no spaces, so use `spoken_words` for that."""
    found = (re.sub(r"^\d+", "", run) if run[0].isdigit() else run for run in dict.fromkeys(runs(text)))
    return list(dict.fromkeys(as_name(word) for word in found if word))

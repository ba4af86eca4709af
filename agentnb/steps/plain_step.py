"""All that the plain form of a step is written from."""

import json
import pprint
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from agentnb.cell.mentions import spoken_words
from agentnb.cell.source import import_block
from agentnb.record import Copying, Footprint, Run
from agentnb.steps.scope import assigned, compiles, literal, only_imported

FIX = "Fix this cell, and keep what it means to do."  # how `%agent fix` starts its task

_DEEPCOPY = "from copy import deepcopy"
_JUPYSQL = "from sql.connection import ConnectionManager"
_COPYING: dict[Copying, tuple[list[str], str]] = {
    "shallow": ([], "{0} = {0}.copy()"),
    "deep": ([_DEEPCOPY], "{0} = deepcopy({0})"),
    "pickle": (["import pickle"], "{0} = pickle.loads(pickle.dumps({0}))  # with what its cells hold"),
    "try": (
        [_DEEPCOPY, "from contextlib import suppress"],
        "with suppress(TypeError, RuntimeError):  # not every object can be copied\n    {0} = deepcopy({0})",
    ),
    "sql": ([_JUPYSQL], "{0} = ConnectionManager.current._connection"),
    "alias": ([_JUPYSQL], '{0} = ConnectionManager.connections["{0}"]._connection'),
}


@dataclass(frozen=True)
class PlainStep:
    code: str  # a document as the assignment that makes it
    inputs: Collection[str] = ()
    outputs: Collection[str] = ()
    applied: Collection[str] = ()  # the user's other variables whose change is to be made
    footprint: Footprint = field(default_factory=Footprint)
    tests: str = ""
    drafted: bool = False  # whether the model wrote them
    imports: Mapping[str, str] = field(default_factory=dict)  # alias → module, for those the tests use
    deferred: bool = False  # whether the applied changes wait, under other names, for a later cell
    # "none" is code that goes in as it was written, and "function" has one whether it needs it or not.
    scope: Literal["auto", "none", "function"] = "auto"

    @classmethod
    def of(cls, run: Run, answer: str) -> "PlainStep":
        """The step as its agent cell left it, so with no edit applied."""
        code = as_python(run, answer)
        attempt = next((a for a in reversed(run.attempts) if a.code == answer and not a.repeats), None)
        # A mended cell is the user's own, and `solve` has no cell to stand for.
        has_cell = run.step.id and not run.task.startswith(FIX)
        if not (attempt and has_cell and run.kind == "code" and compiles(code)):
            return cls(code, scope="none")
        footprint = (run.footprint if answer == run.code else attempt.footprint) or Footprint()
        inputs = {*run.input_names, *attempt.used}
        outputs, made = set(run.output_names), assigned(code) - only_imported(code)
        if not attempt.passed:
            if run.status != "passed" and run.tests_by == "nobody":  # only a pass settles its outputs
                outputs |= set(spoken_words(run.task, made)) - inputs - set(footprint.shadowed)
            outputs &= assigned(code) | inputs
        return cls(code, sorted(inputs), sorted(outputs), footprint=footprint)

    @property
    def results(self) -> list[str]:
        return sorted({*self.outputs, *self.applied})

    @property
    def in_place(self) -> list[str]:
        return sorted(set(self.outputs).intersection(self.inputs))

    @property
    def copies(self) -> dict[str, Copying]:
        """The inputs whose copy the code works on. What the agent cell could not change is changed itself."""
        themselves = set(self.footprint.unappliable).intersection(self.results)
        return {name: how for name, how in self.footprint.copies.items() if name not in themselves}

    def with_checks(self, run: Run) -> "PlainStep":
        tests = "\n".join(filter(None, [run.tests, run.hidden]))
        return replace(self, tests=tests, drafted=run.tests_by == "model", imports=run.imports)

    def applying(self, names: Iterable[str]) -> "PlainStep":
        return replace(
            self, applied=sorted({*self.applied, *names}.difference(self.outputs, self.footprint.of_sql))
        )


def heading_of(task: str) -> str:
    """The words above a step's code. A fix's own task would read as something still to do."""
    return "Rewritten from the broken cell" if task.startswith(FIX) else task


def copy_imports(copies: Mapping[str, Copying]) -> str:
    return import_block([line for how in copies.values() for line in _COPYING[how][0]])


def copy_lines(copies: Mapping[str, Copying]) -> str:
    return "\n".join(_COPYING[how][1].format(name) for name, how in sorted(copies.items()))


def as_python(run: Run, answer: str) -> str:
    """An answer as Python that gives the run's outputs. A document becomes a literal."""
    if run.kind == "code":
        return answer
    name = next(iter(run.output_names), "value")
    with suppress(ValueError, RecursionError):
        if run.kind == "json":
            return f"{name} = {pprint.pformat(json.loads(answer), width=100, sort_dicts=False)}"
    return f"{name} = {literal(answer)}"

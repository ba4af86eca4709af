"""What there is to export: each agent cell with its passing code, among the notebook's other cells."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.source import bound_names, comment, fresh_name, imported
from agentnb.cell.step_comment import step_comment
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.cli.export import magics
from agentnb.cli.export.lookup import entry_for
from agentnb.cli.export.plans import with_steps_as_cells
from agentnb.cli.notebook_file import AgentCell, Notebook, Number, is_run
from agentnb.errors import AgentError
from agentnb.record import Run
from agentnb.render.text import inert
from agentnb.settings import Settings
from agentnb.steps.entry import Entry
from agentnb.steps.plain_step import as_python
from agentnb.steps.query import Above
from agentnb.steps.store import Store

Warn = Callable[[str], None]
_CONFIGURED_STORE = re.compile(r"""(?m)^%config\s+AgentNB\.store\s*=\s*["'](.+?)["']""")


@dataclass(frozen=True)
class StepCell:
    cell: AgentCell
    function: str  # its name, where it becomes one
    entry: Entry
    code: str
    tests: str  # the hidden ones too
    verifiers: list[str]
    copies: list[int]  # the positions of the cells in which the user inserted its code, old or new
    write: list[str]  # the paths of `--write`
    inline: str | None = None  # what runs in place of a call, for a `%%check` cell that is not only one
    ends: Entry | None = None  # the plan whose last step it is

    @property
    def number(self) -> Number:
        return self.cell.number

    @property
    def in_place(self) -> list[str]:
        return [name for name in self.entry.outputs if name in self.entry.inputs]

    @property
    def parameters(self) -> list[str]:
        """By its words and not its syntax, since `df.query("x > @limit")` reads a variable too."""
        used = {*words(self.code), *self.in_place} if self.entry.kind == "code" else set()
        used -= self.entry.footprint.of_sql if self.entry.footprint else set()
        return [name for name in self.entry.inputs if name in used]

    @property
    def call(self) -> str:
        return f"{self.function}({', '.join(self.parameters)})"

    @property
    def assignment(self) -> str:
        if self.inline is not None:
            return self.inline
        return f"{', '.join(self.entry.outputs)} = {self.call}" if self.entry.outputs else self.call


@dataclass(frozen=True)
class Contents:
    notebook: Notebook
    steps: dict[int, StepCell]  # all by position
    cells: dict[int, str]  # the other cells as Python, but for any that are not valid
    questions: dict[int, str]  # the cells that were answered in words, as comments
    suites: dict[int, Suite]  # of the `%%check` cells, whose code is among `cells`

    @cached_property
    def imports(self) -> dict[str, str]:
        return {name: what for source in self.cells.values() for name, what in imported(source).items()}

    @cached_property
    def words(self) -> set[str]:
        """A name that is not among these can clash with nothing."""
        steps = (text for step in self.steps.values() for text in (step.code, step.tests))
        tests = (suite.source for suite in self.suites.values())
        return {word for text in (*self.cells.values(), *steps, *tests) for word in words(text)}

    def bound_above(self, step: StepCell) -> set[str]:
        above = [p for p in (*self.cells, *self.steps) if p < step.cell.position]
        return set().union(*(self._binds(position) for position in above))

    def _binds(self, position: int) -> set[str]:
        if position in self.steps:
            return set(self.steps[position].entry.outputs)
        return bound_names(self.cells[position])

    def read_below(self, step: StepCell) -> set[str]:
        """The variables that later cells use, and those that any function of the notebook does."""
        cells = (
            s
            for p, s in self.cells.items()
            if p not in step.copies and (p > step.cell.position or "def " in s)
        )
        steps = [later for position, later in self.steps.items() if position > step.cell.position]
        return {
            *(name for source in cells for name in (*free_names(source), *re.findall(r"@(\w+)", source))),
            *(
                word
                for p, suite in self.suites.items()
                if p > step.cell.position
                for word in words(suite.source)
            ),
            *(name for later in steps for name in (*later.parameters, *free_names(later.tests))),
            *(name for later in steps for name in (*free_names(later.code), *later.verifiers)),
        }


def contents_of(notebook: Notebook, warn: Warn) -> Contents:
    """Raises AgentError that names every cell without passing code."""
    saved = list(notebook.passes(warn))[::-1]
    taken = {word for cell in notebook.node.cells for word in words(cell.source)}
    steps, questions, problems, above = {}, {}, [], Above()
    waiting, plans = list(notebook.agent_cells.values()), dict[Number, Entry]()
    while waiting:
        agent = waiting.pop(0)
        try:
            if agent.is_goal:
                store = _store(notebook, agent, warn)
                entry = entry_for(notebook, agent, above, store, saved)
                notebook, last = with_steps_as_cells(notebook, agent, entry, store)
                waiting = [cell for cell in notebook.agent_cells.values() if cell.position > agent.position]
                taken.update(word for cell in waiting for word in words(cell.body))
                plans[last] = entry
            elif not agent.only_drafts:
                step = _step(notebook, agent, above, saved, taken, warn)
                above = Above(step.entry.task, step.entry)
                if step.entry.is_words:
                    questions[agent.position] = comment(f"Answered in words: {step.entry.task}")
                else:
                    steps[agent.position] = replace(step, ends=plans.get(agent.number))
                    taken.add(step.function)
        except AgentError as error:
            above = Above(agent.body)
            problems.append(f"{notebook.path}, {agent.name}: {error}")
    cells = _plain_cells(notebook)
    suites = {}
    for position, check in notebook.check_cells.items():
        try:
            suites[position] = check.suite()
            if position not in cells:
                raise AgentError("its code is not valid Python. Mend it.")
            origin = step_comment(check.plain)
            for step in steps.values():
                if origin and origin.step == step.entry.step.id and step.in_place:
                    raise AgentError(f"it makes the change of cell {step.number} again. Keep one of the two.")
        except AgentError as error:
            problems.append(f"{notebook.path}, {notebook.our_cells[position].name}: {error}")
    if problems:
        raise AgentError(inert("\n".join(problems)))
    return Contents(notebook, steps, cells, questions, suites)


def _plain_cells(notebook: Notebook) -> dict[int, str]:
    agents, cells = notebook.agent_cells, {}
    for position, cell in enumerate(notebook.node.cells):
        if is_run(cell) and position not in agents:
            with suppress(SyntaxError, ValueError):
                source = magics.as_python(magics.without_ours(cell.source), lambda _: None)
                bound_names(source)
                cells[position] = source
    return cells


def _step(
    notebook: Notebook, agent: AgentCell, above: Above, saved: list[Entry], taken: set[str], warn: Warn
) -> StepCell:
    flags, cell = parse_flags(agent.line), parse_cell(agent.body)
    suite, kind = cell.suite, flags.produce or "code"
    entry = entry_for(notebook, agent, above, _store(notebook, agent, warn), saved)
    if not entry.has_tests(suite.tests, suite.hidden):
        raise AgentError("its tests have changed since it passed. Run it again.")

    code = as_python(Run("", kind, output_names=entry.outputs), entry.code)  # type: ignore[arg-type]
    is_drafted = entry.tests_by == "model" and flags.missing_tests == "write" and not suite
    tests = entry.tests if is_drafted else suite.source
    try:
        for source in (code, tests):
            bound_names(source)
        if not all(map(str.isidentifier, [*entry.inputs, *entry.outputs])):
            raise ValueError("a variable has an impossible name")
    except (SyntaxError, ValueError) as error:
        raise AgentError(f"its stored code is not valid Python ({error}). Run it again.") from None
    name = f"make_{'_and_'.join(entry.outputs[:3])}" if entry.outputs else f"run_cell_{agent.number.suffix}"
    function = fresh_name(name, {*taken, *words(code)})
    copies = notebook.inserted_from(entry.step.id)
    return StepCell(
        agent, function, entry, code.strip("\n"), tests.strip("\n"), flags.verifiers, copies, flags.write
    )


def _store(notebook: Notebook, agent: AgentCell, warn: Warn) -> Store:
    flag = parse_flags(agent.line).settings["store"]
    above = "\n".join(cell.source for cell in notebook.node.cells[: agent.position] if is_run(cell))
    choices = [flag, *_CONFIGURED_STORE.findall(above)[::-1], os.environ.get("AGENTNB_STORE"), Settings.store]
    folder = os.path.join(notebook.path.parent, next(filter(None, choices)))
    return Store(folder, lambda warning: warn(warning.message))

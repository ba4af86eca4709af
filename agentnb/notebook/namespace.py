"""Which of the notebook's variables a cell reads, and what it knows of the rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import ModuleType

from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.check import as_plain
from agentnb.cell.flags import Flags
from agentnb.cell.magic_line import split_agent_cell
from agentnb.cell.mentions import SPAN
from agentnb.cell.sql_names import TYPED, sql_connections
from agentnb.cell.step_comment import step_comment
from agentnb.cell.syntax import bound_names, free_names, tree_of
from agentnb.cell.task import PROVIDED, Context, EarlierStep, Task, words
from agentnb.cell.variables import raw_tables, resolve_task
from agentnb.errors import AgentError
from agentnb.notebook.history import History
from agentnb.notebook.memory import CellMemory, Cells
from agentnb.notebook.originals import read_first
from agentnb.steps.query import Above
from agentnb.text.phrases import clip
from agentnb.values.comparing.compare import is_table
from agentnb.values.packing.pack import is_local


class Namespace:
    def __init__(self, shell: InteractiveShell, history: History, cells: Cells) -> None:
        self._shell, self._history, self._cells = shell, history, cells
        self._effects: dict[str, tuple[set[str], Sequence[str]]] = {}  # by a plain cell's source

    def task_of(
        self,
        memory: CellMemory,
        flags: Flags,
        originals: Mapping[str, object],
        above: Sequence[Above],
        shared: bool,
    ) -> Task:
        """`originals` take the place of the variables that the cell itself has changed."""
        cell = memory.cell
        variables, imports = self.variables()
        variables |= (of_sql := sql_connections(cell.task, flags, variables, cell.suite, imports))
        asked = [*(name for name in flags.inputs if name != TYPED), *of_sql]
        for name in asked:
            if name not in variables and name not in imports:
                raise AgentError(f"`-i {name}`: the notebook has no `{name}`. Run the cell that makes it.")
        memory.made -= set(asked)  # the cell has been rewritten to build on its old result
        tested = free_names(cell.suite.source)
        if memory.run and memory.run.task != cell.task:  # what the user has since set is theirs again
            memory.made -= {
                n for n in memory.made.difference(tested) if id(variables.get(n)) != memory.bound.get(n)
            }
        available = {
            name: value for name, value in {**variables, **originals}.items() if name not in memory.made
        }
        inputs = [*asked, *(raw_tables(cell.task, available) if shared else ())]
        task = resolve_task(
            cell.task, cell.suite, available, inputs=inputs, outputs=flags.outputs, imports=imports
        )
        context = self._context(memory, task, imports, above, shared)
        self._refuse_redefinition(memory, task, flags, context)
        pointed_at = {*asked, *flags.outputs, *tested, *words(" ".join(re.findall(SPAN, cell.task)))}
        spoken = tuple(name for name in task.inputs if name not in pointed_at)
        return replace(task, context=context, reserved=shared, spoken=spoken, of_sql=tuple(of_sql))

    def _context(
        self, memory: CellMemory, task: Task, imports: dict[str, str], above: Sequence[Above], shared: bool
    ) -> Context:
        history = self._history
        broken = history.broken[-1] if history.broken and not memory.fixes else None
        others = [known for known in self._cells if known is not memory and known.run]
        runs = [
            known.run for known in others if known.run and known.run.status == "passed" and not known.fixes
        ]
        return Context(
            shared,
            history.by_last_use(dict(task.context.variables)),
            imports,
            steps=[
                EarlierStep(step.task, entry.code, entry.assumptions, step.outcome, step.ran)
                for step in above
                if (entry := step.entry) and entry.kind == "code"
            ],
            cells=dict(history.cells),
            error=(broken.cell.python, broken.error) if broken else None,
            taken=[name for run in runs for name in run.unbound if name not in memory.made],
        )

    def _refuse_redefinition(self, memory: CellMemory, task: Task, flags: Flags, context: Context) -> None:
        """What another step left in the sandbox is not bound, so it would pass for a new name."""
        for name in (*task.outputs, *task.maybe_outputs, *task.missing):
            if name in context.taken and name not in flags.outputs:
                owner = next(known for known in self._cells if known is not memory and name in known.made)
                words = clip(" ".join(owner.cell.task.split()), 60)
                raise AgentError(
                    f'`{name}` is made by the step "{words}", and exists '
                    f"once you insert and run that step's code. To write another `{name}`, add `-o {name}`."
                )

    def variables(self) -> tuple[dict[str, object], dict[str, str]]:
        """The user's values, and the libraries that they have imported."""
        variables, imports = {}, {}
        hidden = self._shell.user_ns_hidden
        for name, value in list(self._shell.user_ns.items()):
            if (name in hidden and hidden[name] is value) or name.startswith("__") or name == "_":
                continue
            if isinstance(value, ModuleType) and not is_local(value):
                imports[name] = value.__name__
            elif not (name in PROVIDED and callable(value)):
                variables[name] = value
        return variables, imports

    def maker(self, name: str) -> str:
        """Give the source of the cells that made this table, and the tables that it came from."""
        wanted, found, history = {name}, set[str](), self._shell.history_manager
        for source in reversed(history.input_hist_raw if history else []):
            if not wanted:
                break
            words, made, read = self._effect_of(as_plain(source), wanted)
            if made & wanted:
                found.add(words)
                wanted = (wanted - made) | {each for each in read if is_table(self._shell.user_ns.get(each))}
        return "\n".join(sorted(found))

    def _effect_of(self, source: str, wanted: set[str]) -> tuple[str, set[str], Sequence[str]]:
        """What stands for a cell, the variables that it sets, and those that it reads."""
        if split_agent_cell(source):
            step = next((known for known in self._cells if known.passed and known.cell.task in source), None)
            return (
                (step.cell.task, step.made, step.passed.inputs) if step and step.passed else ("", set(), ())
            )
        is_injected = source.startswith("# Parameters\n")  # by papermill, and another on each run
        if is_injected or step_comment(source) or not any(name in source for name in wanted):
            return "", set(), ()
        body = source.partition("\n")[2] if source.startswith(("%%time", "%%capture")) else source
        if body not in self._effects:
            tree = tree_of(self._shell.transform_cell(body))
            self._effects[body] = bound_names(tree), read_first(tree)
        return source, *self._effects[body]

    def value(self, name: str) -> object:
        if name not in self._shell.user_ns:
            raise AgentError(f"The notebook has no `{name}`. Run the cell that makes it first.")
        return self._shell.user_ns[name]

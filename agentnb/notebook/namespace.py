"""Which of the notebook's variables a cell reads, and what it knows of the rest."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import ModuleType

from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.flags import Flags
from agentnb.cell.mentions import SPAN
from agentnb.cell.syntax import bound_names, free_names, tree_of
from agentnb.cell.task import PROVIDED, Context, EarlierStep, Task, words
from agentnb.cell.variables import raw_tables, resolve_task
from agentnb.errors import AgentError
from agentnb.notebook.history import History
from agentnb.notebook.memory import CellMemory, Cells
from agentnb.steps.query import Above
from agentnb.values.pack import is_local
from agentnb.values.text import clip


class Namespace:
    def __init__(self, shell: InteractiveShell, history: History, cells: Cells) -> None:
        self._shell, self._history, self._cells = shell, history, cells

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
        variables, imports = self._variables()
        for name in flags.inputs:
            if name not in variables and name not in imports:
                raise AgentError(f"`-i {name}`: the notebook has no `{name}`. Run the cell that makes it.")
        memory.made -= set(flags.inputs)  # the cell has been rewritten to build on its old result
        available = {
            name: value for name, value in {**variables, **originals}.items() if name not in memory.made
        }
        inputs = [*flags.inputs, *(raw_tables(cell.task, available) if shared else ())]
        task = resolve_task(
            cell.task, cell.suite, available, inputs=inputs, outputs=flags.outputs, imports=imports
        )
        context = self._context(memory, task, imports, above, shared)
        self._refuse_redefinition(memory, task, flags, context)
        tested = free_names(cell.suite.source)
        pointed_at = {*flags.inputs, *flags.outputs, *tested, *words(" ".join(re.findall(SPAN, cell.task)))}
        spoken = tuple(name for name in task.inputs if name not in pointed_at)
        return replace(task, context=context, reserved=shared, spoken=spoken)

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
            steps=[EarlierStep(s.task, s.entry.code) for s in above if s.entry and s.entry.kind == "code"],
            cells=list(history.cells),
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

    def _variables(self) -> tuple[dict[str, object], dict[str, str]]:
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
        """Give the words of the step, or else the source of the latest plain cell, that set this variable."""
        steps = (known.cell.task for known in self._cells if name in known.made)
        sources = reversed(self._shell.history_manager.input_hist_raw if self._shell.history_manager else [])
        cells = (source for source in sources if name in source and self._sets(source, name))
        return next(steps, "") or next(cells, "")

    def _sets(self, source: str, name: str) -> bool:
        python = source.partition("\n")[2] if source.startswith(("%%time", "%%capture")) else source
        return name in bound_names(tree_of(self._shell.transform_cell(python)))

    def value(self, name: str) -> object:
        if name not in self._shell.user_ns:
            raise AgentError(f"The notebook has no `{name}`. Run the cell that makes it first.")
        return self._shell.user_ns[name]

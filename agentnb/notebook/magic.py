"""`%%agent` and `%agent`. What they need is imported when they are first used."""

import json
import os
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from agentnb.cell.flags import help_text
from agentnb.cell.magic_line import as_ipython_wants, commands_in, split_agent_cell
from agentnb.cell.step_comment import step_comment
from agentnb.notebook import completion, preload
from agentnb.notebook.history import History
from agentnb.notebook.place import Place
from agentnb.settings import AgentNB, is_attended, working_folder
from agentnb.values.gc_pause import gc_paused

if TYPE_CHECKING:
    from agentnb.notebook.commands.dispatch import Commands

_NO_LAB_EXTENSION = (
    "agentnb was installed without its JupyterLab extension, so there is no Insert button.\n"
    "`%agent insert` does the same. For the button, install Node.js 20.19 or later and reinstall agentnb."
)


@magics_class
class AgentMagics(Magics):
    shell: InteractiveShell
    _running: ExecutionInfo | None = None
    _preloading = False

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._history = History(shell)
        self._cells: dict[str, str] = {}

    @cached_property
    def _commands(self) -> "Commands":
        with gc_paused():
            from agentnb.notebook.commands.dispatch import Commands

        commands = Commands(self.shell, self._history)
        self.shell.ast_transformers.append(commands.plain_cells)
        return commands

    @no_var_expand
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None) -> None:
        if cell is None:
            self._commands.line(line, self._place())
        else:
            # IPython strips `>>>` prompts from a body, but a task is literal text.
            typed = split_agent_cell(getattr(self._running, "raw_cell", None) or "")
            self._commands.cell(line, typed[1] if typed else cell, self._place())

    def _place(self) -> Place:
        id = getattr(self._running, "cell_id", None)
        return Place(id, self._cells if id in self._cells else {}, is_attended())

    def notebook_cells(self, cells: str) -> None:
        """The Lab extension calls this before each of our cells, since a kernel sees only what it runs."""
        self._cells = dict(json.loads(cells))

    def show_run(self, cell_id: str) -> None:
        """The Lab extension calls this for a run that began before the page was reloaded."""
        self._commands.show_run(cell_id)

    def before_cell(self, info: ExecutionInfo) -> None:
        self._running, source = info, info.raw_cell or ""
        if not split_agent_cell(source) and not commands_in(source):
            cell = self._history.begin(getattr(info, "cell_id", None), source)
            if "_commands" in vars(self) or step_comment(source):
                self._commands.begin(cell)

    def after_cell(self, result: ExecutionResult | None) -> None:
        error = (result.error_before_exec or result.error_in_exec) if result else None
        self._cells = {}
        self._history.end(error)
        if "_commands" in vars(self):
            self._commands.end(succeeded=error is None)
        # Once the user is at work in a notebook, take a second of imports off their first agent cell.
        if self._running and hasattr(self.shell, "kernel") and not self._preloading:
            self._preloading = True
            threading.Thread(target=preload.prepare, daemon=True).start()


def register(shell: InteractiveShell) -> None:
    AgentMagics.agent.__doc__ = help_text()
    traits = AgentNB.instance(parent=shell)
    traits.update_config(shell.config)
    traits.folder = working_folder()
    configurables: list[Any] = shell.configurables
    if traits not in configurables:
        configurables.append(traits)
    magics = AgentMagics(shell)
    shell.register_magics(magics)
    shell.events.register("pre_run_cell", magics.before_cell)
    shell.events.register("post_run_cell", magics.after_cell)
    shell.input_transformers_cleanup.append(as_ipython_wants)
    completion.install(shell)
    if hasattr(shell, "kernel") and not _has_lab_extension():
        print(_NO_LAB_EXTENSION)


def _has_lab_extension() -> bool:
    """pip hides the build's own warning, so this is where people learn of it."""
    from jupyter_core.paths import jupyter_path

    return any(map(os.path.isdir, jupyter_path("labextensions", "jupyter-agentnb")))

"""`%%agent`, `%agent` and `%%check`. What they need is imported when they are first used."""

import inspect
import json
import os
import sys
import threading
import traceback
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_cell_magic, magics_class, no_var_expand

from agentnb.cell.check import HELP, as_plain, split_check_cell
from agentnb.cell.flags import help_text
from agentnb.cell.magic_line import as_ipython_wants, split_agent_cell
from agentnb.cell.step_comment import step_comment
from agentnb.errors import RunFailed
from agentnb.gc_pause import gc_paused
from agentnb.notebook import completion, preload
from agentnb.notebook.check_syntax import CheckedCode, as_checked, hide_with
from agentnb.notebook.history import History, is_ours
from agentnb.notebook.latest_runs import LatestRuns
from agentnb.notebook.place import Place
from agentnb.settings import AgentNB, is_attended, working_folder

if TYPE_CHECKING:
    from agentnb.notebook.commands.dispatch import Commands

_NO_LAB_EXTENSION = (
    "agentnb was installed without its JupyterLab extension, so there is no Insert button.\n"
    "`%agent insert` does the same. For the button, install Node.js 20.19 or later and reinstall agentnb."
)


@magics_class
class AgentMagics(Magics):
    shell: InteractiveShell
    _outermost: ExecutionInfo | None = None
    _running: ExecutionInfo | None = None  # that, or a cell that it runs in turn
    _shown_before: BaseException | None = None
    _has_begun = False  # whether the commands were told of the outermost cell
    _preloading = False

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self._history = History(shell)
        self.latest_runs = LatestRuns(shell)
        self._told: dict[str, Any] = {}  # by the Lab extension, of the next cell's `Place`

    @cached_property
    def _commands(self) -> "Commands":
        with gc_paused():
            from agentnb.notebook.commands.dispatch import Commands

        commands = Commands(self.shell, self._history)
        self.shell.ast_transformers.insert(0, commands.plain_cells)  # to see a cell as it was written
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

    @no_var_expand
    @cell_magic
    def check(self, line: str, cell: str) -> None:
        # Only a direct call comes here, since `as_checked` has rewritten a cell.
        if not self.shell.run_cell(f"%%check {line}\n{cell}").success:
            raise RunFailed("The `%%check` cell failed: see above.")

    def checking(self, source: str) -> AbstractContextManager[None]:
        """The code of a `%%check` cell runs inside this."""
        hide_with(filename := sys._getframe(1).f_code.co_filename)
        return self._commands.checking(source, filename, self._place())

    def _place(self) -> Place:
        id = getattr(self._running, "cell_id", None)
        return Place(id, attended=is_attended(), **(self._told if id in self._told.get("cells", ()) else {}))

    def notebook_cells(self, cells: str) -> None:
        """The Lab extension calls this before each of our cells, since a kernel sees only what it runs."""
        self._told = {"cells": dict(json.loads(cells))}

    def notebook_details(self, details: str) -> None:
        """And then this."""
        told = json.loads(details)
        self._told |= {
            name: told[name] for name in ("notebook", "sources", "errors", "outputs") if name in told
        }

    def lacking(self, names: str) -> str:
        """Which of a saved run's inputs are not here. A button asks before it reruns the cell."""
        from agentnb.cell.sql_names import CURRENT
        from agentnb.values.jupysql import connections as jupysql

        present = {*self.shell.user_ns, *jupysql.by_alias(), CURRENT}
        return json.dumps([name for name in json.loads(names) if name not in present])

    def before_cell(self, info: ExecutionInfo) -> None:
        self._running, source = info, info.raw_cell or ""
        if _is_inside_cell():
            return
        if (is_plain := not is_ours(source)) and not split_check_cell(source):
            self._told = {}  # it was meant for a cell that was cancelled
        self._outermost, self._shown_before, place = info, _last_shown(), self._place()
        self.latest_runs.begin(place, source)
        if is_plain:
            cell = self._history.begin(place.id, source)
            if "_commands" in vars(self) or step_comment(as_plain(source)):
                self._has_begun = True
                self._commands.begin(cell)
            if info.store_history:  # else it is a front end's own question
                self._history.outputs.begin(place.id, source)

    def after_cell(self, result: ExecutionResult | None) -> None:
        if _is_inside_cell():
            self._running = self._outermost
            return
        info, error = self._outermost, self._error_of(result)
        self._outermost, self._running, self._told = None, None, {}
        self.latest_runs.end(result)
        self._history.outputs.end(result.execution_count if result else None)
        if info:
            self._history.end(error)
        elif error and result and result.info:  # it loaded agentnb
            self._history.missed(getattr(result.info, "cell_id", None), result.info.raw_cell or "", error)
        if self._has_begun:
            self._has_begun = False
            self._commands.end(succeeded=error is None)
        # Once the user is at work in a notebook, take a second of imports off their first agent cell.
        if info and hasattr(self.shell, "kernel") and not self._preloading:
            self._preloading = True
            threading.Thread(
                target=preload.prepare, args=[lambda: bool(self._outermost)], daemon=True
            ).start()

    def _error_of(self, result: ExecutionResult | None) -> BaseException | None:
        """`%%capture`, and `%%time` in older IPythons, show their body's error and do not raise it."""
        if not result:  # an awaiting cell was cancelled
            return KeyboardInterrupt()
        shown = _last_shown() if self._outermost and _last_shown() is not self._shown_before else None
        return result.error_before_exec or result.error_in_exec or shown


def _last_shown() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _is_inside_cell() -> bool:
    """Counting events would not do: IPython ends a blank cell that it never began, and may end none."""
    stack = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code is InteractiveShell.run_code.__code__ for frame, _ in stack)


def register(shell: InteractiveShell) -> None:
    AgentMagics.agent.__doc__ = help_text()
    AgentMagics.check.__doc__ = HELP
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
    magics.latest_runs.serve()
    shell.input_transformers_cleanup.extend([as_ipython_wants, as_checked])
    shell.ast_transformers.append(CheckedCode(lambda: str(shell.ast_node_interactivity)))
    completion.install(shell)
    if hasattr(shell, "kernel") and not _has_lab_extension():
        print(_NO_LAB_EXTENSION)


def _has_lab_extension() -> bool:
    """pip hides the build's own warning, so this is where people learn of it."""
    from jupyter_core.paths import jupyter_path

    return any(map(os.path.isdir, jupyter_path("labextensions", "jupyter-agentnb")))

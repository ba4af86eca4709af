"""Run a goal as a cell of the notebook that is to be would: in its folder, and with its store."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.task import Context, Task
from agentnb.cell.variables import resolve_task
from agentnb.cli.plan.flag_line import Grants, flag_line, seen_from
from agentnb.errors import AgentError
from agentnb.plan.loop import run_plan
from agentnb.record import Run, Step
from agentnb.run.grants import grant, refuse_ungranted_files
from agentnb.run.request import Request
from agentnb.settings import Settings
from agentnb.state import Watcher
from agentnb.steps.notebook_name import SESSION_VARIABLE
from agentnb.steps.query import typed
from agentnb.steps.static import cell_digest
from agentnb.text.phrases import digest


def pursue(goal: str, grants: Grants, given: Mapping[str, Any], notebook: Path, watch: Watcher) -> Run:
    task, folder = _task(goal), notebook.parent
    if given.get("store") is not None:
        given = {**given, "store": seen_from(folder, "--store", given["store"])}
    flags = parse_flags(line := flag_line(grants, given, folder))
    # First from here, so that an error has the paths as they were typed, and leaves no new folder.
    refuse_ungranted_files(grant(task, grants.files, flags.env, flags.hosts, grants.write))
    with _as_kernel_of(notebook, imports_beside=bool(flags.settings["packages"])):
        settings = Settings.load({**given, "write_up": True})
        task = replace(task, context=Context(shared=settings.context == "notebook"))
        request = Request(
            grant(task, flags.files, flags.env, flags.hosts, flags.write),
            is_goal=True,
            line=line,
            # The notebook's name stands for a cell's id, so that a reworded goal keeps the steps that it can.
            step=Step(cell=cell_digest(f"plan {notebook.name}")),
            signature=replace(typed(flags), notebook=digest(notebook.name)),
        )
        return run_plan(request, settings, watch)


def _task(goal: str) -> Task:
    if not goal.strip():
        raise AgentError("The goal is empty. Say in words what you want to find out or make.")
    if (cell := parse_cell(goal, first_line=1)).suite:
        raise AgentError(
            "A goal has no tests, since each step gets its own. Remove them, and check the results with a "
            "`%%check` cell in the notebook."
        )
    return resolve_task(cell.task, cell.suite, {})


@contextmanager
def _as_kernel_of(notebook: Path, imports_beside: bool) -> Iterator[None]:
    path = notebook.parent.resolve() / notebook.name
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(chdir(path.parent))
        except OSError as error:
            raise AgentError(
                f"{notebook} cannot be written: {error.strerror}. Choose another folder."
            ) from None
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise AgentError(f"{notebook} cannot be written: it or its folder is read-only. Choose another.")
        # Under `!agentnb plan`, the steps' baselines would otherwise be those of the calling notebook.
        if caller := os.environ.pop(SESSION_VARIABLE, None):
            stack.callback(os.environ.update, {SESSION_VARIABLE: caller})
        if imports_beside:  # last, so that no file there takes a library's place
            sys.path.append(str(path.parent))
            stack.callback(sys.path.remove, str(path.parent))
        yield

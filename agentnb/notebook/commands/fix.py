"""`%agent fix`: repair the last plain cell that raised."""

import inspect
import linecache
import re
import textwrap
import traceback
from dataclasses import replace

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import Cell
from agentnb.cell.suite import Suite
from agentnb.cell.task import Task, words
from agentnb.context.filter import Filter
from agentnb.context.screen import Screen
from agentnb.context.sharing import sharing_policy
from agentnb.errors import AgentError
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session, raise_if_failed, settings_of
from agentnb.record import RunWarning
from agentnb.values.masking import Secrets
from agentnb.values.text import abridge, fence_for, joined, quoted
from agentnb.verifiers.code.reads import names_read

_MAGIC_LINE = re.compile(r"(?m)^[ \t]*(?:[\w, ]+= *)?(?:!|%%?[a-z]\w*\b).*\n?")


def fix(session: Session, line: str, place: Place) -> None:
    found = session.history.cell_to_fix(place)
    if spoilt := [name for name in found.spoilt if not inspect.ismodule(session.shell.user_ns.get(name))]:
        raise AgentError(
            f"That cell may have changed `{spoilt[0]}` before it raised, and no copy was kept. "
            "Rerun the cell that makes it, then put the broken code in a `%%agent` cell."
        )
    broken, error = found.cell, found.error
    flags = parse_flags(line := f"--no-tests {line}")
    code = _MAGIC_LINE.sub("", broken.source).strip()
    fence = fence_for(code)
    text = (
        f"Fix this cell, and keep what it means to do.\nGive the whole cell.\n{fence}python\n{code}\n{fence}"
    )
    memory = session.cells.enter(place, line, Cell(text, Suite()))
    memory.fixes = broken
    memory.made |= broken.new  # whatever it set before it raised is its own
    settings = settings_of(memory)
    request, start = session.request(memory, place, settings)
    if found.unsure:
        doubt = (
            f"No whole copy was kept of {joined(quoted(found.unsure))}, so any change that the broken cell "
            "made before it raised is still there, and may now be made twice."
        )
        request = replace(request, findings=[*request.findings, RunWarning("applied-twice", doubt)])

    # The cell names its variables as a task would, but a password among them still needs `-i`.
    task, screen = request.task, Screen(request.task)
    read = [name for name in names_read(code, task) or words(code) if name in task.context.variables]
    task = task.with_inputs(name for name in read if screen.admits(task.context.variables[name]))
    told = sharing_policy(settings.share).data(_error_text(error, task, screen), type(error).__name__)
    task = replace(task, maybe_outputs=(), missing=())
    raise_if_failed(
        session.run(memory, replace(request, task=task, hint=f"It raised {told}"), start, settings), flags
    )


def _error_text(error: BaseException, task: Task, screen: Screen) -> str:
    """The exception without the text of any variable, and the user's own functions that it came through."""
    parts = [Filter(Secrets(()), task).from_the_kernel(abridge(f"{type(error).__name__}: {error}", 1000))]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if frame.f_globals.get("__name__") == "__main__" and not code.co_name.startswith("<"):
            lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
            if source := screen.source(textwrap.dedent("".join(inspect.getblock(lines)))):
                parts.append(
                    f"inside this function of the notebook:\n```python\n{abridge(source, 1500)}\n```"
                )
    return "\n".join(list(dict.fromkeys(parts))[:4])

"""`%agent fix`: repair the last plain cell that raised, or the code of a `%%check` against its tests."""

import ast
import inspect
import linecache
import re
import textwrap
import traceback
from contextlib import suppress
from dataclasses import replace

from IPython.core.inputtransformer2 import TransformerManager

from agentnb.cell.check import as_plain, earlier_names, split_check_cell
from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import Cell
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import bound_names, changed_names, free_names
from agentnb.cell.task import Task, words
from agentnb.context.filter import Filter
from agentnb.context.screen import Screen
from agentnb.context.sharing import sharing_policy
from agentnb.errors import AgentError
from agentnb.notebook.history import BrokenCell, CheckFailed
from agentnb.notebook.once import rerun_from
from agentnb.notebook.originals import read_first
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session, raise_if_failed, settings_of
from agentnb.record import RunWarning
from agentnb.steps.changes import Content
from agentnb.steps.plain_step import FIX
from agentnb.text.masking import Secrets
from agentnb.text.phrases import abridge, fence_for, joined, quoted
from agentnb.values.comparing.compare import is_table
from agentnb.verifiers.code.reads import names_read
from agentnb.verifiers.code.warnings import doubts_among

# labextension/src/mend.ts puts these lines back, around the mended code.
_MAGIC_LINE = re.compile(
    r"(?m)^[ \t]*(?:(?:[\w., ]+= *)?(?:!|%%?[^\W\d])(?:.*\\\n)*.*|\?.*|[\w.*]+\?\??[ \t]*$)\n?"
)


def fix(session: Session, line: str, place: Place) -> None:
    found = session.history.cell_to_fix(place)
    if spoilt := [name for name in found.spoilt if not inspect.ismodule(session.shell.user_ns.get(name))]:
        raise AgentError(
            f"That cell may have changed `{spoilt[0]}` before it raised, and no copy was kept. "
            "Rerun the cell that makes it, then put the broken code in a `%%agent` cell."
        )
    broken, error = found.cell, found.error
    suite = check.suite() if (check := split_check_cell(broken.source)) else Suite()
    code = _without_magics(as_plain(broken.source))
    if not code and not isinstance(error, CheckFailed):
        raise AgentError(
            "That cell has only magics, which the model is not sent. "
            "Take the magic off the Python code, run the cell, then `%agent fix`."
        )
    made, outputs = _results(found, suite, session.shell.user_ns) if suite else (set(), [])
    flags = parse_flags(
        line := " ".join([*(f"-o {name}" for name in outputs), "--no-tests" * (not suite), line])
    )
    fence = fence_for(code)
    text = f"{FIX}\nGive the whole cell.\n{fence}python\n{code}\n{fence}"
    memory = session.cells.enter(place, line, Cell(text, suite))
    if isinstance(error, CheckFailed):
        _refuse_unfit(error, {} if memory.passed else error.left, session.shell.user_ns)
    memory.fixes = broken
    memory.made |= broken.new | made  # whatever it set before it raised is its own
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


def _without_magics(source: str) -> str:
    """A line in a string or in brackets may look like one. IPython leaves that as it is."""
    python: list[str] = []
    with suppress(Exception):  # its tokenizer can raise anything, and the cell may be no valid code
        ast.parse(transformed := TransformerManager().transform_cell(f"#\n{source}"))
        python = transformed.split("\n")
    return _MAGIC_LINE.sub(lambda line: line[0] if line[0].split("\n")[0] in python else "", source).strip()


def _results(found: BrokenCell, suite: Suite, variables: dict[str, object]) -> tuple[set[str], list[str]]:
    """The names that the code of a `%%check` sets anew, and all that the mended code has to give."""
    tree = found.cell.tree
    made = bound_names(tree).difference(read_first(tree))
    changed = {*found.cell.before, *bound_names(tree), *changed_names(tree), *earlier_names(suite)} - made
    assigned = {name for line in tree.body if isinstance(line, ast.Assign) for name in bound_names(line)}
    tables = {name for name in assigned if name not in variables or is_table(variables[name])}
    tested = {*free_names(suite.source), *earlier_names(suite)}
    in_place = {name for name in changed & variables.keys() if name in tested or is_table(variables[name])}
    return made, sorted(in_place | made & (tables | tested))


def _refuse_unfit(error: CheckFailed, left: dict[str, object], variables: dict[str, object]) -> None:
    if not error.run.code:
        raise AgentError("That cell has only tests, so no code to mend. Put the code above its `---`.")
    if error.run.stop == "drift":
        raise AgentError("That cell's data has drifted. Mend the data or the code, or run `%agent accept`.")
    for name, content in left.items():
        if Content.of(variables.get(name)) != content:
            raise AgentError(f"`{name}` has changed since that cell, which would be lost. {rerun_from(name)}")


def _error_text(error: BaseException, task: Task, screen: Screen) -> str:
    """The exception without the text of any variable, and the user's own functions that it came through."""
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, CheckFailed):
        shown = [check for check in error.run.attempts[0].failed_checks if not check.hidden]
        doubts = (doubt.message for doubt in doubts_among(error.run.warnings))
        text = "\n".join([error.run.reason, *(f"{check.text}\n{check.message}" for check in shown), *doubts])
    parts = [Filter(Secrets(()), task).from_the_kernel(abridge(text, 1000))]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if frame.f_globals.get("__name__") == "__main__" and not code.co_name.startswith("<"):
            lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
            if source := screen.source(textwrap.dedent("".join(inspect.getblock(lines)))):
                parts.append(
                    f"inside this function of the notebook:\n```python\n{abridge(source, 1500)}\n```"
                )
    return "\n".join(list(dict.fromkeys(parts))[:4])

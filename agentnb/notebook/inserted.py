"""Whether a cell that was inserted from a step may run. It runs as written, or not at all."""

import ast

from IPython.core.error import InputRejected

from agentnb.cell.step_comment import step_comment, version_of
from agentnb.cell.syntax import bound_names, changed_names, mentioned_names
from agentnb.errors import AgentError
from agentnb.notebook.memory import CellMemory
from agentnb.notebook.once import KEEP_ONE, InsertedCell, rerun_from
from agentnb.notebook.session import Session
from agentnb.record import Run
from agentnb.steps.copies import is_copy
from agentnb.steps.plain_step import as_python

_ORDINARY = "To make this an ordinary cell, delete the comment on its first line."


class NotRun(AgentError, InputRejected):
    """IPython lets only its own kind of exception stop a cell before it runs."""

    def __init__(self, why: str) -> None:
        super().__init__(f"This cell was not run: {why}")


def inserted_cell(source: str) -> InsertedCell | None:
    """A comment with no title is that of a cell which took its step's place, and so has no step."""
    comment = step_comment(source)
    return InsertedCell(comment.step, comment.title) if comment and comment.title else None


def written_names(tree: ast.Module) -> set[str]:
    """The variables that a cell sets or writes into, outside the functions that it defines."""
    statements = [each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef)]
    return bound_names(tree) | changed_names(ast.Module(statements, []))


def done_already(source: str, tree: ast.Module, session: Session) -> str:
    """Say what this cell's step has done that must not be done twice. Raise if that is in doubt."""
    last = session.just_ran and session.just_ran.run
    if last and last.written and is_copy(source, last, last.code):
        return "written these files"
    copy, written, doubts = inserted_cell(source), written_names(tree), []
    for change in session.changes.in_force(sorted(mentioned_names(tree))):
        if copy and change.owner == copy and any(map(copy.is_from, session.cells)):
            raise NotRun(f"it has changed `{change.name}` already. {rerun_from(change.name)} {_ORDINARY}")
        if not (isinstance(step := change.owner, CellMemory) and step.run):
            continue
        if copy and copy.is_anothers(step, session.cells):
            continue
        # With no comment, it is taken for a copy only right after its step.
        is_meant = copy.has_title_of(step) if copy else step is session.just_ran
        if is_meant and step.run.status == "passed" and is_copy(source, step.run, step.run.code):
            return f"made this change to `{change.name}`"
        if copy and (copy.is_from(step) or change.name in written):
            doubts.append((change.name, step))
    if doubts:
        name, step = doubts[0]
        words = " ".join(step.cell.task.split())[:60]
        raise NotRun(
            f'the agent cell "{words}" has changed `{name}`, and this is not an exact copy of it, so it may '
            f"make that change again. {KEEP_ONE}, and rerun from the cell that loads `{name}`. {_ORDINARY}"
        )
    return ""


def refuse_outdated(source: str, tree: ast.Module, session: Session) -> None:
    """Raise if old code would overwrite what its step has since made with other code."""
    copy, comment = inserted_cell(source), step_comment(source)
    runs = [known.run for known in session.cells if copy and known.run and copy.is_from(known)]
    if comment and runs and all(_outdates(run, comment.version, written_names(tree)) for run in runs):
        raise NotRun(
            "its step has passed with other code since it was inserted. Delete this cell, or insert the code "
            f"again. {_ORDINARY}"
        )


def _outdates(run: Run, version: str, written: set[str]) -> bool:
    codes = [attempt.code for attempt in run.attempts if attempt.passed or attempt.origin == "model"]
    versions = {version_of(as_python(run, code)) for code in codes}
    return run.status == "passed" and version not in versions and not written.isdisjoint(run.output_names)

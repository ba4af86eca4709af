"""Running a cell that was inserted from a step, so that the notebook ends up as it would without it."""

import ast
import sys
from dataclasses import dataclass
from types import CodeType, FunctionType

from IPython.core.error import InputRejected

from agentnb.cell.flags import parse_flags
from agentnb.cell.step_comment import step_comment, version_of
from agentnb.cell.syntax import bound_names, changed_names, imported_names, tree_of
from agentnb.cell.task import words
from agentnb.errors import AgentError
from agentnb.notebook.memory import CellMemory
from agentnb.notebook.session import Session, settings_of
from agentnb.record import Attempt, Run
from agentnb.render.wording import as_cell, as_python
from agentnb.run.written import WrittenFiles
from agentnb.values.lazy.tables import deepcopy


class OutdatedCell(AgentError, InputRejected):
    """IPython lets only its own kind of exception stop a cell before it runs."""


@dataclass(frozen=True)
class _Running:
    memory: CellMemory
    results: set[str]
    helpers: set[str]
    originals: dict[str, object]  # of the variables that it changes
    found: dict[str, object]  # those, and any that its helpers overwrite, as they were just before
    kept: set[str]  # of those, the ones to put back even if it succeeds


class InsertedCells(ast.NodeTransformer):
    def __init__(self, session: Session) -> None:
        self._session, self._namespace = session, session.shell.user_ns
        self._running: _Running | None = None
        self._outdated: Run | None = None

    def begin(self, source: str) -> bool:
        """Prepare for the cell that is about to run, and say whether it is an inserted one."""
        self._running = self._outdated = None
        if not (found := self._step_of(source)):
            return False
        memory, run, attempt = found
        is_unedited = attempt and source.strip() in (as_cell(run, attempt.code).strip(), attempt.code.strip())
        grants = parse_flags(memory.line).write if is_unedited else ()
        self._note_files = WrittenFiles(settings_of(memory).store, run, grants).watch()
        if run.status == "passed" and not (attempt and (attempt.passed or attempt.origin == "model")):
            self._outdated = run
        else:
            self._running = self._prepare(
                memory, run, tree_of(as_python(run, attempt.code) if attempt else source)
            )
        return True

    def _step_of(self, source: str) -> tuple[CellMemory, Run, Attempt | None] | None:
        """By its comment; without one, only an exact copy of the last run's code counts."""
        comment = step_comment(source)
        for memory in self._session.cells if comment else filter(None, [self._session.last]):
            if not (run := memory.run):
                continue
            attempts = run.attempts[::-1]
            if comment and comment.step == run.step.id:
                versions = {version_of(as_python(run, attempt.code)): attempt for attempt in run.attempts}
                return memory, run, versions.get(comment.version)
            if not comment and (copied := [a for a in attempts if a.code.strip() == source.strip()]):
                return memory, run, copied[0]
        return None

    def _prepare(self, memory: CellMemory, run: Run, code: ast.Module) -> _Running:
        namespace, changes = self._namespace, self._session.changes
        written = bound_names(code) | changed_names(code)
        theirs = {*run.input_names, *run.used, *(edit.name for edit in run.edits)} & namespace.keys()
        changed = theirs & {*written, *run.output_names, *(edit.name for edit in run.edits)}
        results = {*run.output_names, *(() if run.status == "passed" else words(run.task))} - theirs
        helpers = bound_names(code) - results - changed
        overwritten = helpers & namespace.keys() - self._session.namespace.helpers
        found = {name: namespace[name] for name in changed | overwritten}
        originals, kept = {name: namespace[name] for name in changed}, overwritten
        for name, edit in memory.edits.items():  # a broken cell may have left its variable half changed
            if name in changed and namespace[name] is edit.seen:
                originals[name] = edit.before
        for name, change in changes.of(memory).items():
            if name in changed:
                originals[name] = change.before
                if change.amended or namespace[name] is not change.after:
                    kept.add(name)  # it holds this change already, and later ones
        namespace.update(deepcopy(originals))
        results &= {*run.output_names, *written}
        return _Running(memory, results, helpers - overwritten - imported_names(code), originals, found, kept)

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        """IPython calls this on each cell's syntax tree, after `begin`."""
        run, self._outdated = self._outdated, None
        if not run:
            return cell
        message = (
            "This cell was not run: its step has passed with other code since it was inserted. "
            "Insert the code again. To run this code all the same, delete the step's comment."
        )
        if run.unbound:  # the cells below need what only the new code can define
            raise OutdatedCell(message)
        print(message, file=sys.stderr)
        return ast.Module([], [])

    def end(self, succeeded: bool) -> None:
        if not (running := self._running):
            return
        self._running, session, namespace = None, self._session, self._namespace
        needed = {name for result in running.results for name in _globals_of(namespace.get(result))}
        for name, value in running.found.items():
            if not succeeded or name in running.kept - needed:
                namespace[name] = value
            elif name in running.originals:
                session.changes.record(running.memory, name, running.originals[name], namespace.get(name))
            elif namespace.get(name) is not value:
                print(
                    f"This cell has replaced your `{name}`, since its function needs that name.",
                    file=sys.stderr,
                )
        if succeeded and (warning := self._note_files()):
            print(warning, file=sys.stderr)
        running.memory.made |= running.results
        session.namespace.helpers |= running.helpers


def _globals_of(value: object) -> set[str]:
    """The names that a function or a class's methods can read."""
    members = vars(value).values() if isinstance(value, type) else [value]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    for code in codes:
        codes += (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return {name for code in codes for name in code.co_names}

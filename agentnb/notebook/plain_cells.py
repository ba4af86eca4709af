"""Watching plain cells, for what they make of the variables that steps have changed."""

import ast
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from agentnb.cell.flags import parse_flags
from agentnb.cell.mentions import spoken_words
from agentnb.cell.path_variables import filled_in
from agentnb.cell.syntax import free_names
from agentnb.errors import AgentError
from agentnb.notebook.inserted import done_already, inserted_cell, refuse_outdated, written_names
from agentnb.notebook.once import InsertedCell
from agentnb.notebook.session import Session, settings_of
from agentnb.steps.changes import Change
from agentnb.steps.copies import is_copy
from agentnb.steps.lineage import Lineage
from agentnb.writing.written import WrittenFiles


@dataclass
class _Running:
    source: str
    ids: dict[str, int]  # of all the variables, as the cell began
    holders: dict[str, Callable[[], object]]  # those that hold a change, for which an id is not proof enough
    trees: list[ast.Module] = field(default_factory=list)  # its own, then those of magics such as `%%time`
    note_files: Callable[[], str] = str  # which returns any warning


class PlainCells(ast.NodeTransformer):
    """IPython shows it each syntax tree before that runs. It changes none, but may refuse a cell."""

    def __init__(self, session: Session) -> None:
        self._session, self._namespace = session, session.shell.user_ns
        self._running: _Running | None = None

    def begin(self, source: str) -> None:
        variables = dict(self._namespace)
        holders = {name: _reference(variables.get(name)) for name in self._session.changes.holders}
        self._running = _Running(source, {name: id(value) for name, value in variables.items()}, holders)

    def visit_Module(self, tree: ast.Module) -> ast.Module:
        if not (running := self._running):
            return tree
        if not running.trees:
            session, self._running = self._session, None  # until it is known that the cell runs
            if done := done_already(running.source, tree, session):
                print(f"Skipped: the agent cell has {done} already.", file=sys.stderr)
                return ast.Module([], [])
            refuse_outdated(running.source, tree, session)
            self._running, running.note_files = running, self._watch_files(running.source)
        running.trees.append(ast.Module(list(tree.body), []))  # IPython takes the last statement off
        return tree

    def end(self, succeeded: bool) -> None:
        running, self._running = self._running, None
        if not (running and running.trees):
            return
        self._session.just_ran = None
        if running.holders:
            statements = [statement for tree in running.trees for statement in tree.body]
            lineage = Lineage(statements, self._namespace, whole=succeeded)
            self._session.changes.follow(lineage, self._rebound(running), self._namespace)
        if copy := inserted_cell(running.source):
            self._note_copy(copy, running)
        if succeeded and (warning := running.note_files()):
            print(warning, file=sys.stderr)

    def _rebound(self, running: _Running) -> set[str]:
        variables, holders = dict(self._namespace), running.holders
        return {
            name
            for name, value in variables.items()
            if (holders[name]() is not value if name in holders else running.ids.get(name) != id(value))
        }

    def _note_copy(self, copy: InsertedCell, running: _Running) -> None:
        """Its changes are not to be made again by its step, nor its results taken for that step's inputs."""
        changes, written = self._session.changes, written_names(running.trees[0])
        in_place = written.intersection(free_names(ast.unparse(running.trees[0])))
        for name in in_place & self._namespace.keys():
            changes.hold(name, changes.held_by([name]) | {Change(copy, name)})
        for memory in filter(copy.is_from, self._session.cells):
            if not (run := memory.run):
                continue
            asked = (
                set(spoken_words(run.task, written)) - running.ids.keys() if run.status != "passed" else set()
            )
            memory.made |= written.intersection([*run.output_names, *asked]) - {*in_place, *run.input_names}

    def _watch_files(self, source: str) -> Callable[[], str]:
        """What an unedited copy writes is its step's to replace. What an edited one writes is the user's."""
        for memory in self._session.cells if inserted_cell(source) else ():
            if (
                (run := memory.run)
                and (write := parse_flags(memory.line).write)
                and is_copy(source, run, run.code)
            ):
                with suppress(AgentError):  # a variable gives no path, which the cell itself will show
                    paths = [p for typed in write for p in filled_in("--write", typed, self._namespace).paths]
                    return WrittenFiles(settings_of(memory).store, run.step, run.task, paths).watch()
        return str


def _reference(value: object) -> Callable[[], object]:
    """Refer weakly where that can be done, so that a cell which frees a table to load another can."""
    try:
        return weakref.ref(value)
    except TypeError:
        return lambda: value

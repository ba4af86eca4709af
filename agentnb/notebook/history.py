"""The plain cells that the user has run: the last few, the names that they used, and those that raised."""

import ast
import linecache
import math
import re
import sys
import traceback
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.check import as_plain
from agentnb.cell.magic_line import commands_in, split_agent_cell
from agentnb.cell.syntax import bound_names, tree_of
from agentnb.cell.task import words
from agentnb.databases.sources import source_of
from agentnb.errors import AgentError, RunFailed
from agentnb.notebook.originals import Originals, line_of, read_first
from agentnb.notebook.outputs import Outputs
from agentnb.notebook.place import Place
from agentnb.record import Run
from agentnb.text.phrases import clip

_MOST_CELLS = 10
_MOST_ERRORS = 3  # each holds its variables as they were
_LONGEST_CELL = 50_000  # characters; more is pasted data, and slow to parse
_NOT_CODE = re.compile(r"(?m)^[ \t]*(?:#|%agent\s|%(?:re)?load_ext agentnb\b|%config AgentNB\b).*")
_CELL_MAGICS = re.compile(r"\A(?:\s*%%.*\n)+")


@dataclass
class PlainCell:
    id: str | None
    source: str
    python: str  # with its magics as calls
    tree: ast.Module
    before: dict[str, object] = field(default_factory=dict)  # what it reads and then changes, as it was
    new: set[str] = field(default_factory=set)  # the names that it sets, and that did not exist


@dataclass(frozen=True, eq=False)
class BrokenCell:
    cell: PlainCell
    error: BaseException
    spoilt: list[str]  # as in `Damage`
    unsure: list[str]


class CheckFailed(RunFailed):
    """The code of a `%%check` cell ran to its end, and did not pass."""

    def __init__(self, message: str, run: Run, before: dict[str, object], left: dict[str, object]) -> None:
        """`before` has the variables that it changed, as they were, and `left` their `Content` now."""
        super().__init__(message)
        self.run, self.before, self.left = run, before, left


class History:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.turns = count(1)  # by which plain cells and agent cells are put in order
        self.cells: deque[tuple[int, str]] = deque(maxlen=_MOST_CELLS)
        self.outputs = Outputs(shell)
        self.broken: deque[BrokenCell] = deque(maxlen=_MOST_ERRORS)
        self._raised: PlainCell | None = None  # the last to, even if it has been mended since
        self._interrupted: deque[PlainCell] = deque(maxlen=_MOST_CELLS)
        self._uses: dict[str, None] = {}  # the latest last
        self._running: tuple[PlainCell, Originals | None] | None = None
        self.unraised: CheckFailed | None = None  # by the running cell, under `--no-raise`
        for source in shell.user_ns.get("In", [])[-_MOST_CELLS:]:
            self.cells.append((next(self.turns), source[:_LONGEST_CELL]))
        # People load agentnb to fix the error in front of them.
        if isinstance(error := getattr(sys, "last_value", None), BaseException):
            self.missed(None, self._source_of(error), error)

    def _source_of(self, error: BaseException) -> str:
        """The cell that it came from, as it was typed."""
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        files = (frame.f_code.co_filename for frame in frames if frame.f_globals is self._shell.user_ns)
        python = "".join(linecache.getlines(next(files, getattr(error, "filename", None) or ""))).strip()
        inputs: Any = self._shell.history_manager
        typed = zip(map(str.strip, inputs.input_hist_parsed), inputs.input_hist_raw, strict=False)
        return str(dict(typed).get(python, python)) if python else ""

    def cell_to_fix(self, place: Place) -> BrokenCell:
        """The cell that `%agent fix` means. No other is ever taken in its place."""
        cell = self._meant_above(place) if place.cells else self._last_broken()
        if any(cell is other for other in self._interrupted):
            raise AgentError(
                f"The cell {_named(cell.source)} was interrupted, so it has no error to fix. "
                "To have it rewritten, put its code in a `%%agent` cell and say what should change."
            )
        return next(broken for broken in self.broken if broken.cell is cell)

    def _last_broken(self) -> PlainCell:
        if self._interrupted and self._interrupted[-1] is self._raised:
            return self._interrupted[-1]
        if not self.broken:
            raise AgentError("No cell has raised in this kernel. Run the broken cell, then `%agent fix`.")
        return self.broken[-1].cell

    def _meant_above(self, place: Place) -> PlainCell:
        """The nearest that raised. Other code may stand between only if no cell has raised since."""
        known = [*(broken.cell for broken in self.broken), *self._interrupted]
        is_nearest = True
        for id, agent_source in reversed(place.above.items()):
            source = place.sources.get(id)
            if source is not None and not has_code(source):
                continue
            if agent_source and id in place.errors and is_nearest:
                raise AgentError("`%agent fix` mends plain cells. Under an agent cell, use `%agent retry`.")
            cell = next((cell for cell in known if cell.id == id), None)
            if not cell and id in place.errors and not agent_source:
                cell = self._without_id(known, source or "")
            if not cell:
                is_nearest = False
            elif source is not None and source.strip() != cell.source.strip():
                raise AgentError(
                    f"The cell {_named(source)} has changed since it raised. Run it again first."
                )
            elif is_nearest or cell is self._raised:
                return cell
            else:
                break
        raise AgentError(
            "The cell above has not raised. Run the broken cell, then `%agent fix` directly under it."
        )

    def _without_id(self, known: list[PlainCell], source: str) -> PlainCell:
        """A cell that raised before agentnb was loaded is known by its text."""
        for cell in known:
            if not cell.id and cell.source.strip() == source.strip():
                return cell
        raise AgentError(
            f"This kernel does not hold the error of the cell {_named(source)}. "
            "Run that cell again, then `%agent fix`."
        )

    def mention(self, text: str) -> None:
        for word in words(text):
            self._uses[word] = self._uses.pop(word, None)

    def by_last_use(self, variables: dict[str, object]) -> dict[str, object]:
        names = [*(name for name in reversed(self._uses) if name in variables), *reversed(variables)]
        return {name: variables[name] for name in names}

    def begin(self, id: str | None, source: str) -> PlainCell:
        cell, namespace = self._cell(id, source), self._shell.user_ns
        self.mention(cell.python)
        code = self._code_of(cell) if cell.python else cell.tree
        originals = Originals(code, namespace)
        self._running = cell, originals if cell.python else None
        originals.keep()  # if the cell raises halfway, `%agent fix` must not start from what it left
        cell.new, cell.before = bound_names(code) - namespace.keys(), originals.rebound
        return cell

    def end(self, error: BaseException | None) -> None:
        error, self.unraised = error or self.unraised, None
        if running := self._running:
            self._running = None
            self._finish(*running, error)

    def missed(self, id: str | None, source: str, error: BaseException) -> None:
        """A cell has raised that began before agentnb was loaded."""
        if source and not is_ours(source):
            cell = self._cell(id, source)
            code = self._code_of(cell)
            cell.new = bound_names(code).difference(read_first(code))
            self._finish(cell, None, error)

    def _cell(self, id: str | None, source: str) -> PlainCell:
        python = self._python(as_plain(source)) if len(source) <= _LONGEST_CELL else ""
        return PlainCell(id, source, python, tree_of(python))

    def _python(self, source: str) -> str:
        with suppress(Exception):  # IPython reports a cell that it cannot transform
            return str(self._shell.input_transformer_manager.transform_cell(source))
        return ""

    def _code_of(self, cell: PlainCell) -> ast.Module:
        """Under `%%time` or `%%capture`, that is the magic's body."""
        body = _CELL_MAGICS.sub("", source := as_plain(cell.source))
        return cell.tree if cell.python and body == source else tree_of(self._python(body))

    def _finish(self, cell: PlainCell, originals: Originals | None, error: BaseException | None) -> None:
        for old in [old for old in self.broken if _is_same(old.cell, cell)]:
            self.broken.remove(old)
        for stopped in [old for old in self._interrupted if _is_same(old, cell)]:
            self._interrupted.remove(stopped)
        if isinstance(error, Exception):
            self._raised = cell
            self.broken.append(self._broken(cell, originals, error))
            return
        self.cells.append((next(self.turns), cell.python))
        if error:
            self._raised = replace(cell, before={})
            self._interrupted.append(self._raised)

    def _broken(self, cell: PlainCell, originals: Originals | None, error: Exception) -> BrokenCell:
        namespace = self._shell.user_ns
        line = line_of(error, namespace, in_magic=bool(_CELL_MAGICS.match(as_plain(cell.source))))
        line, kept = (math.inf, error.before) if isinstance(error, CheckFailed) else (line, {})
        damage = (originals or Originals(self._code_of(cell), namespace)).damage(line)
        cell.before, safe = damage.before | kept, {*cell.new, *kept}
        safe |= {
            name for name in damage.unsure if source_of(namespace.get(name))
        }  # a mended cell only reads it
        spoilt, unsure = ([n for n in names if n not in safe] for names in (damage.spoilt, damage.unsure))
        return BrokenCell(cell, error, spoilt, unsure)


def has_code(source: str) -> bool:
    """Say whether a cell holds more than comments, and lines that load, set up or command agentnb."""
    return bool(_NOT_CODE.sub("", source).strip())


def is_ours(source: str) -> bool:
    return bool(split_agent_cell(source) or commands_in(source))


def _named(source: str) -> str:
    return f"that starts `{clip(source.strip().splitlines()[0], 40)}`" if source.strip() else "above"


def _is_same(old: PlainCell, new: PlainCell) -> bool:
    return old.id == new.id if old.id and new.id else old.source.strip() == new.source.strip()

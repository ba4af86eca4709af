"""The plain cells that the user has run: the last few, the names that they used, and those that raised."""

import ast
import copy
import linecache
import math
import sys
import traceback
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.syntax import bound_names, changed_names, free_names, tree_of
from agentnb.cell.task import words
from agentnb.errors import AgentError
from agentnb.notebook.place import Place

_MOST_CELLS = 10
_MOST_ERRORS = 3  # each holds its variables as they were
_LONGEST_CELL = 50_000  # characters; more is pasted data, and slow to parse
_MOST_ITEMS_COPIED = 10_000_000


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

    @property
    def spoilt(self) -> list[str]:
        """The variables that it may have changed before it raised, and of which no copy was kept."""
        frames = traceback.walk_tb(self.error.__traceback__)
        line = next((line for frame, line in frames if frame.f_code.co_name == "<module>"), 0)
        ran = [
            s for s in self.cell.tree.body if (s.lineno if hasattr(s, "body") else s.end_lineno or 0) < line
        ]
        tree = ast.Module(ran, [])
        rebound = bound_names(tree).intersection(free_names(self.cell.python) if ran else ())
        made = bound_names(tree) - rebound
        return sorted((changed_names(tree) | rebound) - made - self.cell.before.keys())


class History:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self.cells: deque[str] = deque(maxlen=_MOST_CELLS)
        self.broken: deque[BrokenCell] = deque(self._broken_before_loading(), _MOST_ERRORS)
        self._uses: dict[str, None] = {}  # the latest last
        self._running: PlainCell | None = None
        for source in shell.user_ns.get("In", [])[-_MOST_CELLS:]:
            self.cells.append(source[:_LONGEST_CELL])

    def _broken_before_loading(self) -> list[BrokenCell]:
        """People load agentnb to fix the error in front of them."""
        error = getattr(sys, "last_value", None)
        if not isinstance(error, Exception):
            return []
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        files = (frame.f_code.co_filename for frame in frames if frame.f_globals is self._shell.user_ns)
        source = "".join(linecache.getlines(next(files, getattr(error, "filename", None) or "")))
        cell = PlainCell(None, source, source, tree_of(source))
        cell.new = bound_names(cell.tree).difference(free_names(source) if cell.tree.body else ())
        return [BrokenCell(cell, error)] if source else []

    def cell_to_fix(self, place: Place) -> BrokenCell:
        """Where the front end says which cells stand above, the nearest of those that raised is meant."""
        if not self.broken:
            raise AgentError("No cell has raised in this kernel. Run the broken cell, then `%agent fix`.")
        rows = {id: row for row, id in enumerate(place.above)}
        return max(reversed(self.broken), key=lambda broken: rows.get(broken.cell.id or "", -1))

    def mention(self, text: str) -> None:
        for word in words(text):
            self._uses[word] = self._uses.pop(word, None)

    def by_last_use(self, variables: dict[str, object]) -> dict[str, object]:
        names = [*(name for name in reversed(self._uses) if name in variables), *reversed(variables)]
        return {name: variables[name] for name in names}

    def begin(self, id: str | None, source: str) -> PlainCell:
        python = ""
        with suppress(Exception):  # IPython reports a cell that it cannot transform
            if len(source) <= _LONGEST_CELL:
                python = self._shell.input_transformer_manager.transform_cell(source)
        self.mention(python)
        cell = self._running = PlainCell(id, source, python, tree_of(python))
        self._keep_originals(cell)
        return cell

    def _keep_originals(self, cell: PlainCell) -> None:
        """If the cell raises halfway, `%agent fix` must not start from what it left."""
        namespace, bound, changed = self._shell.user_ns, bound_names(cell.tree), changed_names(cell.tree)
        names = (node for node in ast.walk(cell.tree) if isinstance(node, ast.Name))
        read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
        cell.new = bound - namespace.keys()
        cell.before = {name: namespace[name] for name in bound & read & namespace.keys()}
        for name in changed & namespace.keys():
            with suppress(Exception):  # a user's object can raise anything
                if _items(namespace[name]) <= _MOST_ITEMS_COPIED:
                    cell.before[name] = copy.copy(namespace[name])

    def end(self, error: BaseException | None) -> None:
        if not (cell := self._running):
            return
        self._running = None
        for old in [old for old in self.broken if _is_same(old.cell, cell)]:
            self.broken.remove(old)
        if isinstance(error, Exception):
            self.broken.append(BrokenCell(cell, error))
        else:
            self.cells.append(cell.python)


def _is_same(old: PlainCell, new: PlainCell) -> bool:
    return old.id == new.id if old.id and new.id else old.source.strip() == new.source.strip()


def _items(value: Any) -> float:
    """Count what a copy would hold. Only plain data is copied."""
    if isinstance(value, list | dict | set):
        return len(value)
    if isinstance(value, int | float | str):
        return 1
    is_data = type(value).__module__.partition(".")[0] in ("pandas", "polars", "numpy")
    return int(math.prod(value.shape)) if is_data else math.inf

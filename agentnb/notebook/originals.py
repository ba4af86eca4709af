"""Copies of what a plain cell can reach, so that `%agent fix` can start from before it ran."""

import ast
import math
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentnb.cell.syntax import bound_names, changed_names, free_names
from agentnb.notebook.snapshot import MOST_ITEMS, Snapshot, is_constant, is_own_code

_CONTAINERS = (list, dict, set)
_IPYTHONS = ("get_ipython", "In", "Out")


@dataclass(frozen=True)
class Damage:
    """What a cell that raised has done to the user's variables."""

    before: dict[str, object]  # those that it changed, as they were
    spoilt: list[str]  # with no copy: it wrote to them, or ran the notebook's own functions on them
    unsure: list[str]  # with no whole copy: it could reach them


class Originals:
    """A change is found by comparing content, however it was made."""

    def __init__(self, code: ast.Module, namespace: Mapping[str, object]) -> None:
        self._code, self._namespace = code, namespace
        self._snapshots: dict[str, Snapshot] = {}
        self._shallow: dict[str, object] = {}  # cheap, and better than nothing, for what it is seen to write
        self.rebound: dict[str, object] = {}  # what it reads and also assigns

    def keep(self) -> None:
        used = _names_used(self._code)
        self.rebound = {n: self._namespace[n] for n in bound_names(self._code) & used if n in self._namespace}
        self._snapshots.update(self._reached(used))
        for name in changed_names(self._code) & self._snapshots.keys():
            value: Any = self._namespace[name]
            if not self._snapshots[name].is_whole and type(value) in _CONTAINERS and len(value) <= MOST_ITEMS:
                self._shallow[name] = value.copy()

    def damage(self, line: float) -> Damage:
        """`line` is where it raised."""
        begun = [statement for statement in self._code.body if statement.lineno <= line]
        # A loop has run in part.
        ran = ast.Module(begun if begun and hasattr(begun[-1], "body") else begun[:-1], [])
        restored, read = self._restored(), read_first(ran)
        whole = {name for name, snapshot in self._snapshots.items() if snapshot.is_whole}
        safe = whole | bound_names(ran).difference(read)
        # A connection or a model is never copied, and a function that queries it must not bar every fix.
        opaque = {name for name, snapshot in self._snapshots.items() if not snapshot.is_too_large}
        calls = [used for used in map(_names_used, ran.body) if any(map(self._is_own_code, used))]
        written = changed_names(ran) | (self._changeable(set().union(*calls)) - opaque)
        rebound = bound_names(ran).intersection(read) - self.rebound.keys()
        spoilt = (written | rebound) - restored.keys() - safe
        reached = self._changeable(_names_used(ast.Module(begun, [])))
        return Damage(self.rebound | restored, sorted(spoilt), sorted(reached - safe - spoilt))

    def _is_own_code(self, name: str) -> bool:
        return is_own_code(self._namespace.get(name))

    def _restored(self) -> dict[str, object]:
        before = dict(self._shallow)
        for name, snapshot in self._snapshots.items():
            try:
                if snapshot.differs_from(self._namespace.get(name)):
                    before[name] = snapshot.restored()
            except Exception:  # a user's class can raise anything
                snapshot.is_whole = False
        return before

    def _changeable(self, names: Iterable[str]) -> set[str]:
        found = set()
        for name, snapshot in self._reached(names):
            found |= {other for other, is_assigned in snapshot.globals.items() if is_assigned}
            if not (snapshot.is_whole and is_constant(self._namespace[name])):
                found.add(name)
        return found

    def _reached(self, names: Iterable[str]) -> Iterator[tuple[str, Snapshot]]:
        """These variables, and those that the notebook's functions among them use."""
        waiting, seen = set(names), set(_IPYTHONS)
        while waiting := (waiting - seen) & self._namespace.keys():
            seen.add(name := waiting.pop())
            snapshot = self._snapshots.get(name) or Snapshot(self._namespace[name])
            waiting |= snapshot.globals.keys()
            yield name, snapshot


def line_of(error: BaseException, namespace: object, *, in_magic: bool) -> float:
    """The line of the cell, or of its magic's body, that raised. If that is not known, all may have run."""
    frames = traceback.walk_tb(error.__traceback__)
    lines = [n for frame, n in frames if frame.f_globals is namespace and frame.f_locals is namespace]
    return lines[-1 if in_magic else 0] if lines else math.inf


def read_first(code: ast.Module) -> list[str]:
    with suppress(SyntaxError):  # such as `nonlocal` outside a function, which parses
        return free_names(ast.unparse(code))
    return []


def _names_used(tree: ast.AST) -> set[str]:
    updated = {node.target for node in ast.walk(tree) if isinstance(node, ast.AugAssign)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {name.id for name in names if name in updated or isinstance(name.ctx, ast.Load)}

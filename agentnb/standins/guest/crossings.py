"""Values cross between the judge and a holder as copies. This tells when a copy will not do."""

import copy
import dis
import time
from collections.abc import Hashable, Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from agentnb.review.testing.calls import WATCHER
from agentnb.standins.proxy import StandIn
from agentnb.values.comparing.compare import is_data, same
from agentnb.values.table import as_table

_MOST_WATCHED = 1000  # values, and items in each
_MANY_CALLS = 2000


class CannotCross(Exception):
    """The tests need the object in their own process."""


class Crossings:
    """It notes what passes between the tests and the code."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._first_call = seconds, 0.0
        self._refused, self._calls, self._rows = "", 0, 0
        self._copies: list[tuple[object, object]] = []  # a value of the tests', and how it was on crossing

    def refuse(self, why: str) -> NoReturn:
        """It is noted too, since a test may catch the exception."""
        self._refused = self._refused or why
        raise CannotCross(why)

    def note_inputs(self, inputs: Iterable[Any]) -> None:
        self._rows = max(map(len, filter(_is_collection, inputs)), default=0)

    def count_call(self) -> None:
        """A call for each row can run out of time. Only an input counts, since the code sizes a result."""
        self._calls, self._first_call = self._calls + 1, self._first_call or time.monotonic()
        if min(self._calls, self._rows) > _MANY_CALLS:
            expected = (time.monotonic() - self._first_call) * max(1, self._rows / self._calls)
            if expected > self._seconds / 2:
                self.refuse("they call the code for each row, which would take over half of `timeout`")

    def admit(self, arguments: list[object]) -> None:
        for value in _leaves(arguments):
            if not _crosses(value):
                self.refuse(f"they give the code a {type(value).__name__} object of their own")

    def watch(self, value: Any) -> None:
        if _is_collection(value) and max(len(value), len(self._copies)) < _MOST_WATCHED:
            self._copies.append((value, _copy(value)))

    def forget(self, value: object) -> None:
        self._copies = [pair for pair in self._copies if pair[0] is not value]

    def why_beside(self) -> str:
        """A copy cannot show if a change to one value reaches another. Sorting one asks no such thing."""
        if self._refused or all(same(_unsorted(now), _unsorted(then)) for now, then in self._copies):
            return self._refused
        return "they change a value that the code returned or kept"


def _is_collection(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.ndim)
    return isinstance(value, list | tuple | dict | set) or bool(as_table(value))


def _copy(value: Any) -> Any:
    """Copy data, but not the stand-ins in it."""
    return copy.deepcopy(value, {id(leaf): leaf for leaf in _leaves(value) if isinstance(leaf, StandIn)})


def _unsorted(value: object) -> object:
    is_flat = isinstance(value, list) and not any(isinstance(leaf, StandIn) for leaf in _leaves(value))
    return sorted(value, key=repr) if isinstance(value, list) and is_flat else value


def _leaves(value: object) -> Iterator[object]:
    waiting, seen = [value], set()
    while waiting:
        if not isinstance(part := waiting.pop(), list | tuple | set | frozenset | dict):
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            waiting += [*part, *part.values()] if isinstance(part, dict) else part


def _crosses(value: object, depth: int = 0) -> bool:
    """Say whether a copy of it serves as well as itself: it is data, or nothing can change it."""
    if is_data(value) or isinstance(value, StandIn | type | ModuleType | slice | np.ufunc):
        return True
    if isinstance(value, FunctionType):
        return value.__module__ != "test_cell" or depth > 3 or _keeps_no_state(value, depth)
    if isinstance(value, MethodType | BuiltinFunctionType):
        return _is_constant(value.__self__, depth)
    is_library_function = callable(value) and type(value).__module__.startswith(("numpy", "operator"))
    return is_library_function or type(value).__hash__ not in (None, object.__hash__)


def _keeps_no_state(function: FunctionType, depth: int) -> bool:
    writes = any(step.opname in ("STORE_GLOBAL", "STORE_DEREF") for step in dis.get_instructions(function))
    reached = [cell.cell_contents for cell in function.__closure__ or ()]
    names = function.__globals__.keys() & function.__code__.co_names
    reached += (function.__globals__[name] for name in names - {WATCHER})
    return not writes and all(_is_constant(value, depth + 1) for value in reached)


def _is_constant(value: object, depth: int) -> bool:
    return isinstance(value, Hashable) and _crosses(value, depth)

"""A library may tell a stand-in from its object, so what it makes of one may prove nothing."""

import enum
import functools
import inspect
import sys
from collections.abc import Callable
from itertools import islice
from types import BuiltinMethodType, MethodType
from typing import Any

from agentnb.review.testing.runner import MODULE
from agentnb.standins.proxy import StandIn, lineage_of
from agentnb.values.codec import encoding
from agentnb.values.comparing.compare import is_data, is_table

_NO_LIBRARY = frozenset({*sys.stdlib_module_names, "__main__", MODULE, "agentnb", "pytest", "_pytest"})
_TAKE_DATA = frozenset({"numpy", "pandas", "polars", "pyarrow"})
_SCALARS = frozenset({bool, int, float, str})
_MOST_ITEMS = 100  # of one argument that are looked at


class LibraryCalls:
    """Tests that call only Python and the table libraries, on data, stay in the judge whatever they get."""

    def __init__(self) -> None:
        self._why, self._compares = "", False
        self._tables: dict[int, object] = {}  # the tests' own, which met a stand-in

    def __reduce__(self) -> tuple[Any, ...]:
        """A function of the tests that is given to the code takes nothing of this along."""
        return getattr, (functools, "partial")

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
        if kwargs or not _SCALARS.issuperset(map(type, args)):
            given = [item for argument in (*args, *kwargs.values()) for item in _items(argument)]
            if stand_ins := [item for item in given if isinstance(item, StandIn)]:
                owner = function.__self__ if isinstance(function, MethodType | BuiltinMethodType) else None
                self._note(function, stand_ins, [item for item in (owner, *given) if not _is_code(item)])
        # What cannot be called then raises by itself.
        return functools.partial(function, *args, **kwargs) if callable(function) else function

    def _note(self, function: Any, stand_ins: list[StandIn], others: list[object]) -> None:
        own = [item for item in others if not isinstance(item, StandIn)]
        libraries = [_library(type(item).__module__) for item in own if not is_data(item)]
        if not isinstance(function, StandIn) and any(map(_is_of_a_library, stand_ins)):
            home = getattr(function, "__module__", None) or type(function).__module__
            libraries += {_library(home)} - _TAKE_DATA
        if library := next(filter(None, libraries), ""):
            self._why = f"they give a result to {library}, which needs the object itself"
        elif any(isinstance(item, enum.Enum) for item in own):
            self._why = "they compare a result with an enum's member"
        classes = {stand_in.__reference__.description.lineage[0] for stand_in in stand_ins}
        self._compares |= any(lineage_of(type(item))[0] in classes for item in own if not is_data(item))
        if len(self._tables) < _MOST_ITEMS:
            self._tables |= {id(item): item for item in own if is_table(item)}

    def why_beside(self, has_failed: bool) -> str:
        """Where two objects of one class met, a pass is in doubt too: the tests may ask that they differ."""
        if not (has_failed or self._compares):
            return ""
        if self._why:
            return self._why
        for table in self._tables.values():
            try:
                encoding.encode(table, verify=False)
            except encoding.Inexact:
                return "they compare a result with a table that holds objects"
        return ""


def _items(argument: object) -> list[object]:
    if type(argument) is dict:
        return list(islice(argument.values(), _MOST_ITEMS))
    return list(argument[:_MOST_ITEMS]) if type(argument) in (list, tuple) else [argument]  # type: ignore[index]


def _is_code(value: object) -> bool:
    if isinstance(value, StandIn):
        return False
    return inspect.ismodule(value) or (callable(value) and hasattr(value, "__name__"))


def _is_of_a_library(stand_in: StandIn) -> bool:
    return any(_library(entry.partition(":")[0]) for entry in stand_in.__reference__.description.lineage)


def _library(module: object) -> str:
    package = str(module).partition(".")[0]
    return "" if package in _NO_LIBRARY else package

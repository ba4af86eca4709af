"""Stand-ins as the judge uses them. An object is asked what it does, and never whether that is right."""

import builtins
import operator
import secrets
import sys
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from agentnb.checks import expect
from agentnb.protocol.serve import Reply
from agentnb.standins.guest.crossings import Crossings
from agentnb.standins.proxy import COMPARISONS, StandIn, lineage_of, operate
from agentnb.standins.remote import Holder, RemoteObjects
from agentnb.standins.snapshot import Snapshot
from agentnb.values.codec.registry import codec_of
from agentnb.values.comparing.compare import is_data, is_table

_SUBTRACTIONS = {"__sub__": operator.sub, "__isub__": operator.sub, "__rsub__": lambda a, b: b - a}
_MATCHERS = ("_pytest.python_api", "_pytest.approx", "unittest.mock")  # of `approx` and `ANY`
_NEVER_CROSS = {"__reduce__": "pickle", "__mro_entries__": "subclass"}


class TestedObjects(RemoteObjects):
    def __init__(self, sealed: bytes, holder: Holder, limit: int, crossings: Crossings) -> None:
        super().__init__(Snapshot(sealed), holder, limit)
        self._crossings = crossings

    def operate(self, target: StandIn, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        if verb := _NEVER_CROSS.get(operation):
            self._crossings.refuse(f"they {verb} what the code made")
        if self.is_decoding:
            return super().operate(target, operation, *args, **kwargs)
        if operation == "__array_ufunc__":  # the holder gets nothing of the tests' own by it
            return super().operate(target, operation, *args, **kwargs)
        if len(args) == 1 and (compare := _comparison(operation, args[0])):
            return self._compare(target, operation, compare, args[0])
        if operation == "__call__" or not operation.startswith("__"):
            self._crossings.count_call()
        self._crossings.admit([*args, *kwargs.values()] if operation != "__exit__" else [])
        result = super().operate(target, operation, *args, **kwargs)
        may_keep = isinstance(result, StandIn) or operation != "__call__"
        for value in (result, *((*args, *kwargs.values()) if may_keep else ())):
            self._crossings.watch(value)
        return result

    def _forwards_ufunc(self, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Any other value may be the one that is expected."""
        return not keywords and all(isinstance(value, StandIn) for value in inputs)

    def class_of(self, target: StandIn) -> type:
        """Take it for the nearest of its classes that the tests have loaded, unless that is data."""
        description = target.__reference__.description
        for module, _, name in (entry.partition(":") for entry in description.lineage):
            kind = vars(sys.modules.get(module, sys)).get(name)
            if isinstance(kind, type) and module not in ("builtins", "enum") and not description.is_class:
                return type(target) if any(map(codec_of, kind.__mro__)) else kind
        return type(target)

    def _compare(
        self, target: StandIn, operation: str, compare: Callable[[Any, Any], Any], other: Any
    ) -> Any:
        if isinstance(other, StandIn):
            if operation == "__eq__" and super().operate(target, operation, secrets.token_hex(8)) is True:
                raise AssertionError(f"a {type(target).__name__} says that it equals anything")
            return super().operate(target, operation, other)
        if isinstance(other, type):
            description = target.__reference__.description
            return compare(description.is_class and description.lineage[0], lineage_of(other)[0])
        if not is_data(other) and not type(other).__module__.startswith(_MATCHERS):
            self._crossings.refuse(f"they compare a result with a {type(other).__name__} object")
        if (view := as_data(target)) is not target:
            return compare(view, other)
        if operation in ("__eq__", "__ne__"):
            return operation == "__ne__"
        raise TypeError(f"a {type(target).__name__} is not data, so the tests cannot compare it with data")

    def _show(self, reply: Reply, given: list[Any]) -> None:
        super()._show(reply, given)
        for position, data in reply.changed.items():
            self._crossings.forget(given[position])
            _overwrite(given[position], self.decode(data))

    def _raised(self, error: Exception, lineage: tuple[object, ...], code_lines: list[int]) -> BaseException:
        raised = SystemExit(*error.args) if "builtins:SystemExit" in lineage else error
        vars(raised)["__code_lines__"] = code_lines
        return raised


def _comparison(operation: str, other: object) -> Callable[[Any, Any], Any] | None:
    """What the judge does itself, where the operation would show the object the value that is expected."""
    if operation in COMPARISONS:
        compare: Callable[[Any, Any], Any] = getattr(operator, operation)
        return compare
    if operation == "equals" and is_data(other):
        return lambda view, other: view.equals(other)
    return _SUBTRACTIONS.get(operation) if isinstance(other, Number) or is_table(other) else None


def as_data(value: object) -> object:
    """Return the plain data that a stand-in's object stands for, or else the value itself."""
    view = operate(value, "<data>") if isinstance(value, StandIn) else value
    return value if view is NotImplemented or isinstance(view, StandIn) else view


def _overwrite(argument: Any, changed: Any) -> None:
    """Make the change that the call made to its copy, so that tests see it as they would beside the code."""
    if type(changed) is not type(argument) or isinstance(argument, StandIn):
        return
    if isinstance(argument, np.ndarray):
        argument[...] = changed
    elif is_table(argument):
        argument.__init__(changed)
    else:
        argument.clear()
        (argument.update if isinstance(argument, dict | set) else argument.extend)(changed)


def _is_in_lineage(stand_in: StandIn, kinds: Any) -> bool:
    kinds = getattr(kinds, "__args__", kinds if isinstance(kinds, tuple) else (kinds,))
    lineage = stand_in.__reference__.description.lineage
    return any(isinstance(kind, type) and lineage_of(kind)[0] in lineage for kind in kinds)


def _isinstance(value: object, kinds: Any, /) -> bool:
    if isinstance(value, StandIn):
        is_class = value.__reference__.description.is_class
        if kinds is type if is_class else _is_in_lineage(value, kinds):
            return True
    return builtins.isinstance(value, kinds)


def _issubclass(kind: Any, bases: Any, /) -> bool:
    if isinstance(kind, StandIn) and not isinstance(bases, StandIn):
        return _is_in_lineage(kind, bases)
    return builtins.issubclass(kind, bases)


def _expect(table: object, /, *args: Any, **kwargs: Any) -> Any:
    return expect(as_data(table), *args, **kwargs)


# The tests get these under the usual names, where there are stand-ins.
HELPERS = {"isinstance": _isinstance, "issubclass": _issubclass, "expect": _expect}

"""A holder holds the objects behind stand-ins, and answers calls on them."""

import copy
import inspect
import io
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from agentnb.guest.jobs.charts import is_chart
from agentnb.guest.jobs.edits import has_changed
from agentnb.guest.jobs.figures import Figures
from agentnb.guest.jobs.run_code import results_of
from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.serve import Call, Reply
from agentnb.standins.guest.data_view import data_view
from agentnb.standins.guest.objects import Objects
from agentnb.standins.proxy import SPECIAL_METHODS, Encoded, lineage_of, unsealing
from agentnb.text.phrases import abridge
from agentnb.values.codec import encoding
from agentnb.values.comparing.compare import is_data, is_table
from agentnb.values.lazy.tables import engine_of
from agentnb.values.packing.generated_code import CODE_FILENAME
from agentnb.values.packing.pack import unpack

_LONGEST_OUTPUT = 2**20  # characters of one call
_FUNCTIONS: dict[str, Callable[..., object]] = {
    **{f"__{f.__name__}__": f for f in (getattr, setattr, delattr, dir, repr, str, format)},
    **{"__copy__": copy.copy, "__deepcopy__": copy.deepcopy, "<data>": data_view},
    "__array__": lambda value, dtype=None, **_: np.asarray(value, dtype),
}


class Holder:
    """This is all that a judge needs. The notebook's holder adds to it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._steps: dict[str, Objects] = {}
        self._unloaded: dict[str, bytes] = {}
        self._figures = Figures("")
        self._passed: list[object] = []  # the last call's arguments, and then its result
        self._streams = sys.stdout, sys.stderr = io.StringIO(), io.StringIO()
        sys.path.append("")

    def answer(self, call: Call) -> Reply:
        self._unloaded |= call.load
        for key in call.drop:
            self._drop(key)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                reply = self._perform(call)
            except BaseException as error:
                reply = Reply("raised", _encoded_error(error))
        stdout, stderr = map(_drain, self._streams)
        warned = [(lineage_of(warning.category), str(warning.message)) for warning in caught[:20]]
        return replace(reply, stdout=stdout, stderr=stderr, warnings=warned)

    def _perform(self, call: Call) -> Reply:
        objects = self._objects(call.key)
        self._prepare(call)
        if call.code:
            return Reply("value", encoding.encode(results_of(call.code, self._workspace), objects.refer))
        target, (args, kwargs) = objects[call.handle], self._arguments(call)
        given = [*args, *kwargs.values()]
        self._figures, self._passed = Figures("show"), given.copy()
        try:
            is_shown = call.operation == "<show>" or (call.operation == "show" and _is_figure(target))
            result = self._show(target) if is_shown else _function(target, call.operation)(*args, **kwargs)
            reply = self._returned(result, target, given, call)
            self._passed += [result] if reply.outcome == "value" else []
        except BaseException as error:
            reply = Reply("raised", _encoded_error(error, objects.filename(call.step)))
        return replace(reply, changed=self._changed(given, call))

    def _drop(self, key: str) -> None:
        self._steps.pop(key, None)

    def _prepare(self, call: Call) -> None:
        self._steps[call.key].release(call.released)

    def _refer(self, call: Call, value: object) -> Encoded:
        return self._steps[call.key].refer(value)

    def _referred_to(self, key: str, handle: int) -> object:
        return self._objects(key)[handle]

    def _show(self, target: object) -> str | None:
        """Draw a figure or a chart. Of anything else, return the text."""
        if _is_figure(target):
            self._figures.finish({"shown": target})
        elif is_chart(target):
            self._figures.take(target)
        elif not self._figures.draw_itself(target):
            return repr(target)
        return None

    def _returned(self, result: object, target: object, given: list[object], call: Call) -> Reply:
        objects = self._steps[call.key]
        if result is NotImplemented:
            return Reply("not implemented")
        if call.operation == "__getattr__" and _is_method(result, target, str(given[0])):
            return Reply("method")
        for position, argument in enumerate(given):
            if result is argument and is_mutable(argument):
                return Reply("argument", encoding.encode(position))
        # A class of the code's own that extends `list` or `dict` is wanted for its methods.
        is_instance = isinstance(target, type) and type(result) is target and call.operation == "__call__"
        whole = objects.holds(result) or is_instance
        return Reply("value", encoding.encode(result, partial(self._refer, call), whole=whole))

    def _arguments(self, call: Call) -> Any:
        with unsealing(lambda key, _, reference: self._referred_to(key, reference[0])):
            return unpack(memoryview(bytearray(call.arguments)))

    def _changed(self, given: list[object], call: Call) -> dict[int, bytes]:
        """The arguments that the call changed in place. Tests get their new values."""
        if not any(map(is_mutable, given)):
            return {}
        args, kwargs = self._arguments(call)
        return {
            position: encoding.encode(after, partial(self._refer, call))
            for position, (before, after) in enumerate(zip([*args, *kwargs.values()], given, strict=True))
            if before is not after and is_mutable(before) and has_changed(before, after)
        }

    def _objects(self, key: str) -> Objects:
        if key not in self._steps:
            self._steps[key] = self._load(key, self._unloaded[key])
            del self._unloaded[key]
        return self._steps[key]

    def _load(self, key: str, sealed: bytes) -> Objects:
        return Objects(sealed)


def _function(target: Any, operation: str) -> Callable[..., object]:
    if function := _FUNCTIONS.get(operation):
        return lambda *args, **kwargs: function(target, *args, **kwargs)
    if operation in SPECIAL_METHODS:  # which Python looks up on the class
        return lambda *args, **kwargs: getattr(type(target), operation)(target, *args, **kwargs)
    method: Callable[..., object] = getattr(target, operation)
    return method


def _is_figure(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("matplotlib.figure"), "Figure", ()))


def _is_method(value: object, owner: object, name: str) -> bool:
    is_bound = inspect.isroutine(value) and getattr(value, "__self__", None) is owner
    return is_bound and hasattr(type(owner), name)


def is_mutable(value: object) -> bool:
    if isinstance(value, int | float | str | None):  # the commonest arguments, which need no closer look
        return False
    return not engine_of(value) and (is_table(value) or (is_data(value) and type(value).__hash__ is None))


def _encoded_error(error: BaseException, filename: str = "") -> bytes:
    message, args, fields = "", tuple[object, ...](), {}
    with suppress(BaseException):
        message = abridge(str(error), 20_000)
    with suppress(BaseException):
        fields = {name: value for name, value in vars(error).items() if _is_small_data(value)}
        given: Any = error.__reduce__()[1] if isinstance(error, OSError) else error.args  # with its filename
        args = given if _is_small_data(given) else (message,)
    frames = traceback.walk_tb(error.__traceback__)
    lines = [line for frame, line in frames if frame.f_code.co_filename in (filename, CODE_FILENAME)]
    return encoding.encode((lineage_of(type(error)), message, args, fields, lines[-5:]))


def _is_small_data(value: object) -> bool:
    with suppress(encoding.Inexact):
        return len(encoding.encode(value)) < 2**16
    return False


def _drain(stream: io.StringIO) -> str:
    text = stream.getvalue()
    stream.seek(0)
    stream.truncate()
    return abridge(text, _LONGEST_OUTPUT)

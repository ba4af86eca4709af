"""The host: it holds the objects behind stand-ins and answers calls on them, for the kernel or a judge."""

import copy
import hashlib
import inspect
import io
import math
import mmap
import os
import pickle
import socket
import sys
import traceback
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from agentnb.guest.jobs.charts import is_chart
from agentnb.guest.jobs.data_view import data_view
from agentnb.guest.jobs.edits import is_edited
from agentnb.guest.jobs.figures import Figures
from agentnb.guest.jobs.objects import Objects
from agentnb.guest.jobs.pytest_runner import Runner
from agentnb.guest.jobs.run_code import results_of
from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.job import Report
from agentnb.protocol.serve import Call, Reply, Serve
from agentnb.values import encoding
from agentnb.values.compare import is_data, is_table
from agentnb.values.generated_code import CODE_FILENAME
from agentnb.values.lazy.tables import engine_of
from agentnb.values.pack import TooLarge, unpack
from agentnb.values.stand_in import SPECIAL_METHODS, lineage_of, unsealing
from agentnb.values.text import abridge

_LONGEST_OUTPUT = 2**20  # characters of one call
# Large objects are slow to pickle, so a method that has often left them as they were is trusted to go on so.
_LARGE, _TRUSTED_AFTER = 2**18, 3
_FUNCTIONS: dict[str, Callable[..., object]] = {
    **{f"__{f.__name__}__": f for f in (getattr, setattr, delattr, dir, repr, str, format)},
    **{"__copy__": copy.copy, "__deepcopy__": copy.deepcopy, "<data>": data_view},
    "__array__": lambda value, dtype=None, **_: np.asarray(value, dtype),
}


def serve(job: Serve, workspace: Workspace, _: Runner) -> Report:
    """Each call comes as two memory files, so that a supervisor that passes it on need read neither."""
    host, caller, pid = _Host(job, workspace), socket.socket(fileno=workspace.result), os.getpid()
    while files := socket.recv_fds(caller, 1, 2)[1]:
        with open(files[0], "rb") as request, open(files[1], "wb") as reply:
            with mmap.mmap(request.fileno(), 0, access=mmap.ACCESS_READ) as data:
                call = pickle.loads(data)
            answer = host.answer(call).dumps()
            if os.getpid() != pid:  # a fork that the code made
                os._exit(0)
            reply.write(answer)
        caller.send(b".")
    return Report()


class _Host:
    def __init__(self, job: Serve, workspace: Workspace) -> None:
        self._workspace, self._limit = workspace, job.limit
        self._granted = workspace.enter(job.given, lay_files=not job.for_tests)
        self._for_tests = job.for_tests
        self._steps: dict[str, Objects] = {}
        self._unloaded: dict[str, bytes] = {}
        self._digests: dict[str, bytes] = {}
        self._unchanged: defaultdict[object, float] = defaultdict(float)
        self._figures = Figures("")
        self._files: set[str] = set()
        self._streams = sys.stdout, sys.stderr = io.StringIO(), io.StringIO()
        sys.path.append("")

    def answer(self, call: Call) -> Reply:
        self._unloaded |= call.load
        for key in call.drop:
            self._steps.pop(key, None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                reply = self._perform(call)
            except BaseException as error:
                reply = Reply("raised", _encoded_error(error))
        stdout, stderr = map(_drain, self._streams)
        warned = [(lineage_of(warning.category), str(warning.message)) for warning in caught[:20]]
        reply = replace(reply, stdout=stdout, stderr=stderr, warnings=warned)
        try:
            return reply if self._for_tests else self._with_effects(reply, call)
        except TooLarge:
            return Reply("too large")

    def _perform(self, call: Call) -> Reply:
        objects = self._objects(call.key)
        objects.release(call.released)
        if call.code:
            return Reply("value", encoding.encode(results_of(call.code, self._workspace), objects.refer))
        target, (args, kwargs) = objects[call.handle], self._arguments(call)
        given = [*args, *kwargs.values()]
        self._figures = Figures("show")
        try:
            is_shown = call.operation == "<show>" or (call.operation == "show" and _is_figure(target))
            result = self._show(target) if is_shown else _function(target, call.operation)(*args, **kwargs)
            reply = self._returned(result, target, given, call)
        except BaseException as error:
            reply = Reply("raised", _encoded_error(error, objects.filename))
        return replace(reply, changed=self._changed(given, call))

    def _show(self, target: object) -> str | None:
        """Draw a figure or a chart. Of anything else, return the text."""
        if _is_figure(target):
            self._figures.finish({"shown": target})
        elif is_chart(target):
            self._figures.take(target)
        else:
            return repr(target)
        return None

    def _returned(self, result: object, target: object, given: list[object], call: Call) -> Reply:
        objects = self._steps[call.key]
        if result is NotImplemented:
            return Reply("not implemented")
        if call.operation == "__getattr__" and _is_method(result, target, str(given[0])):
            return Reply("method")
        for position, argument in enumerate(given):
            if result is argument and _is_mutable(argument):
                return Reply("argument", encoding.encode(position))
        # A class of the code's own that extends `list` or `dict` is wanted for its methods.
        is_instance = isinstance(target, type) and type(result) is target and call.operation == "__call__"
        whole = objects.holds(result) or is_instance
        return Reply("value", encoding.encode(result, objects.refer, whole=whole))

    def _arguments(self, call: Call) -> Any:
        with unsealing(lambda key, _, reference: self._objects(key)[reference[0]]):
            return unpack(memoryview(bytearray(call.arguments)))

    def _changed(self, given: list[object], call: Call) -> dict[int, bytes]:
        """The arguments that the call changed in place. Tests get their new values."""
        may_change = _is_mutable if self._for_tests else _is_compound
        if not any(map(may_change, given)):
            return {}
        args, kwargs = self._arguments(call)
        refer = self._steps[call.key].refer
        return {
            position: encoding.encode(after, refer) if self._for_tests else b""
            for position, (before, after) in enumerate(zip([*args, *kwargs.values()], given, strict=True))
            if before is not after and may_change(before) and is_edited(before, after)
        }

    def _objects(self, key: str) -> Objects:
        if key not in self._steps:
            self._steps[key] = Objects(self._unloaded[key])
            del self._unloaded[key]
            if not self._for_tests:
                _close_figures()
                self._digests[key] = hashlib.sha1(self._steps[key].seal(self._limit)).digest()
        return self._steps[key]

    def _with_effects(self, reply: Reply, call: Call) -> Reply:
        """Add what must outlive this process, and what the user would look for in the notebook."""
        drawn, self._figures = self._figures.finish({}), Figures("")
        _close_figures()
        files = set(self._workspace.written(self._granted)) - self._files
        self._files |= files
        sealed, charts = {}, [(str(chart.kind), chart.spec) for chart in drawn.charts]
        for key, objects in self._steps.items():
            use = (key, call.handle, call.operation)
            if objects.added or (key in call.save and self._unchanged[use] < _TRUSTED_AFTER):
                objects.added.clear()
                data = objects.seal(self._limit)
                if (digest := hashlib.sha1(data).digest()) != self._digests[key]:
                    sealed[key], self._digests[key], self._unchanged[use] = data, digest, -math.inf
                elif len(data) > _LARGE:
                    self._unchanged[use] += 1
        return replace(reply, sealed=sealed, files=sorted(files)[:10], images=drawn.images, charts=charts)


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


def _is_mutable(value: object) -> bool:
    if isinstance(value, int | float | str | None):  # the commonest arguments, which need no closer look
        return False
    return not engine_of(value) and (is_table(value) or (is_data(value) and type(value).__hash__ is None))


def _is_compound(value: object) -> bool:
    return _is_mutable(value) or not (is_data(value) or inspect.isroutine(value) or isinstance(value, type))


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


def _close_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")

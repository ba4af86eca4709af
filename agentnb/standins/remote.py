"""The objects that one step made, as a caller reaches them: through a host's process in the sandbox."""

import re
import sys
import uuid
import warnings
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from agentnb.errors import AgentError
from agentnb.protocol.run_code import RunCode
from agentnb.protocol.serve import Call, Reply
from agentnb.standins.exceptions import exception, exception_class
from agentnb.values import encoding
from agentnb.values.pack import pack
from agentnb.values.stand_in import (
    COMPARISONS,
    Description,
    Reference,
    StandIn,
    call_method,
    stand_in_for,
    unseal,
)
from agentnb.values.text import encodable

UNREADABLE = "The sandbox's answer could not be read."
_PLAIN_TYPES = {f"builtins:{k.__name__}": k for k in (bool, int, float, str, bytes, list, tuple, set, dict)}
# By convention these change nothing, so a large model need not be sealed again after each.
_READS_ONLY = re.compile(
    r"(predict|score|decision_function|transform|inverse_transform|get_)\w*|__(getattr|repr|str|dir|len|eq)__|<show>"
)
_alive: "weakref.WeakValueDictionary[str, RemoteObjects]" = weakref.WeakValueDictionary()
_in_arguments: "ContextVar[set[RemoteObjects] | None]" = ContextVar("in_arguments", default=None)
_decoding = ContextVar("decoding", default=False)


class Host(Protocol):
    def exchange(self, request: Callable[[set[str]], bytes], take: Callable[[memoryview], None]) -> None:
        """Send `request(the keys that the host has loaded)`, and let `take` read the reply."""


@dataclass(frozen=True)
class Raised:
    """An exception, held until the exchange is over so that it is not taken for the sandbox's own."""

    error: BaseException


def any_alive() -> bool:
    """Say whether any value in this process may hold a stand-in."""
    return bool(_alive)


class RemoteObjects:
    """`sealed` is their pickle, which is kept and passed on but never loaded here."""

    private = True

    def __init__(self, sealed: bytes, host: Host, limit: int) -> None:
        self.key, self.sealed = uuid.uuid4().hex, sealed
        self._host, self._limit = host, limit
        self._stand_ins: weakref.WeakValueDictionary[int, StandIn] = weakref.WeakValueDictionary()
        self._released: list[int] = []
        _alive[self.key] = self

    def decode(self, data: bytes | memoryview) -> object:
        token = _decoding.set(True)
        try:
            return encoding.decode(data, self.resolve)
        finally:
            _decoding.reset(token)

    @property
    def is_decoding(self) -> bool:
        return _decoding.get()

    def resolve(self, handle: int, hash: int | None, described: str) -> object:
        description = Description.loads(described)
        if description.is_class and description.lineage[0] in _PLAIN_TYPES:
            return _PLAIN_TYPES[description.lineage[0]]
        if (stand_in := self._stand_ins.get(handle)) is None:
            stand_in = stand_in_for(Reference(self, handle, description, hash, set()))
            self._stand_ins[handle] = stand_in
            weakref.finalize(stand_in, self._released.append, handle).atexit = False
        if not (description.is_class and "builtins:Exception" in description.lineage):
            return stand_in
        kind: Any = exception_class(
            description.lineage
        )  # `except` and `pytest.raises` take only real classes
        if kind.__module__ == "sandbox":
            kind.__stand_in__ = stand_in
        return kind

    def class_of(self, target: StandIn) -> type:
        return type(target)

    def reduce(self, handle: int) -> tuple[Any, ...]:
        reference = self._stand_ins[handle].__reference__
        if (among := _in_arguments.get()) is not None:
            among.add(self)
        sealed = self.sealed if among is None else b""
        return unseal, (self.key, sealed, (handle, reference.hash, reference.description.dumps()))

    def operate(self, target: StandIn, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        reference = target.__reference__
        if self.is_decoding:  # as when two keys of a dict have one hash
            if operation in COMPARISONS:
                return NotImplemented
            raise TypeError("a stand-in cannot be used before it has been read")
        if operation == "__exit__":
            args = (*args[:2], None)  # a traceback cannot be pickled
        if operation != "__getattr__" or args[0] not in reference.methods:
            reply, value = self._call(reference.handle, operation, args, kwargs)
            if reply.outcome != "method" or operation != "__getattr__":
                return value
            reference.methods.add(args[0])
        method: Any = partial(call_method, target, args[0])
        method.__name__ = args[0]
        return method

    def make(self, code: RunCode) -> object:
        """Have the host run the code, and return the outputs that it names."""
        return self._call(0, "", (), {}, code)[1]

    def _call(
        self, handle: int, operation: str, args: tuple[Any, ...], kwargs: Any, code: RunCode | None = None
    ) -> tuple[Reply, Any]:
        token = _in_arguments.set(involved := {self})
        try:
            arguments = b"".join(pack((args, kwargs), self._limit).chunks)
        finally:
            _in_arguments.reset(token)
        saves = [] if _READS_ONLY.fullmatch(operation) else [o.key for o in involved]
        given, answers = [*args, *kwargs.values()], list[tuple[Reply, Any]]()

        def request(loaded: set[str]) -> bytes:
            load = {objects.key: objects.sealed for objects in involved if objects.key not in loaded}
            drop = [key for key in loaded if key not in _alive]
            loaded.symmetric_difference_update([*load, *drop])
            gone = [self._released.pop() for _ in range(len(self._released))]
            gone = [handle for handle in gone if handle not in self._stand_ins]
            call = Call(self.key, handle, operation, arguments, load, drop, gone, saves, code)
            return call.dumps()

        def take(data: memoryview) -> None:
            try:
                reply = Reply.loads(data)
                for objects in involved:
                    if isinstance(sealed := reply.sealed.get(objects.key), bytes):
                        objects.sealed = sealed
                        objects.private |= any(o.private for o in involved) or _may_hold_text(given)
                answers.append((reply, self._value(reply, given)))
            except (encoding.Malformed, ValueError, TypeError, LookupError):
                raise AgentError(UNREADABLE) from None

        self._host.exchange(request, take)
        reply, value = answers.pop()
        self._show(reply, given)
        if isinstance(value, Raised):
            raise value.error
        return reply, value

    def _value(self, reply: Reply, given: list[Any]) -> Any:
        match reply.outcome, self.decode(reply.value) if reply.value else None:
            case ("value" | "method", value):
                return value
            case "not implemented", _:
                return NotImplemented
            case "too large", _:
                return Raised(
                    AgentError("The objects of this step are over `max_input`. Delete some, or raise it.")
                )
            case "argument", int(position):
                return given[position]
            case "raised", [tuple(lineage), str(message), tuple(args), dict(fields), list(lines)]:
                error = exception(lineage, self._text(message), args, fields)
                return Raised(self._raised(error, lineage, [line for line in lines if type(line) is int]))
        raise ValueError("it has no such outcome")

    def _show(self, reply: Reply, given: list[Any]) -> None:
        """Repeat here what the call did beside returning."""
        for stream, text in ((sys.stdout, reply.stdout), (sys.stderr, reply.stderr)):
            if text:
                stream.write(self._text(text))
        for warning in reply.warnings[:20]:
            match warning:
                case [tuple(lineage), str(text)]:
                    kind = exception_class([str(name) for name in lineage[:50]])
                    warnings.warn(self._text(text), kind if issubclass(kind, Warning) else UserWarning, 6)

    def _text(self, text: str) -> str:
        return encodable(text)

    def _raised(self, error: Exception, lineage: tuple[object, ...], code_lines: list[int]) -> BaseException:
        return error


def _may_hold_text(values: list[Any]) -> bool:
    parts = [part for value in values for part in (value if type(value) in (list, tuple, set) else [value])]
    return not all(isinstance(part, int | float | None | StandIn) or hasattr(part, "shape") for part in parts)

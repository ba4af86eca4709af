"""The objects that one step made, as a caller reaches them: through a holder's process in the sandbox."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from agentnb.errors import AgentError
from agentnb.protocol.run_code import RunCode
from agentnb.protocol.serve import Call, Reply
from agentnb.standins.exceptions import exception, exception_class
from agentnb.standins.proxy import (
    COMPARISONS,
    Description,
    Reference,
    StandIn,
    call_method,
    stand_in_for,
    unseal,
)
from agentnb.standins.snapshot import Snapshot, alive
from agentnb.text.phrases import encodable
from agentnb.values.codec import encoding
from agentnb.values.packing.pack import pack

UNREADABLE = "The sandbox's answer could not be read."
_PLAIN_TYPES = {f"builtins:{k.__name__}": k for k in (bool, int, float, str, bytes, list, tuple, set, dict)}
Passed = dict[int, "RemoteObjects"]  # the stand-ins among a call's arguments: handle → owner
_in_arguments: ContextVar[Passed | None] = ContextVar("in_arguments", default=None)
_decoding = ContextVar("decoding", default=False)


class Holder(Protocol):
    def exchange(self, request: Callable[[set[str]], bytes], take: Callable[[memoryview], None]) -> None:
        """Send `request(the keys that the holder has loaded)`, and let `take` read the reply."""


@dataclass(frozen=True)
class Raised:
    """An exception, held until the exchange is over so that it is not taken for the sandbox's own."""

    error: BaseException


def _on_arrays(ufunc: Any, method: str, /, *inputs: Any, **keywords: Any) -> Any:
    """Apply it here, as numpy does to an object that has no say in that."""
    if any(isinstance(target, StandIn) for target in keywords.get("out", ())):
        return NotImplemented
    arrays = (np.asarray(value) if isinstance(value, StandIn) else value for value in inputs)
    return getattr(ufunc, method)(*arrays, **keywords)


def any_alive() -> bool:
    """Say whether any value in this process may hold a stand-in."""
    return bool(alive)


@contextmanager
def reading() -> Iterator[None]:
    """Any part of a reply may be false."""
    try:
        yield
    except (encoding.Malformed, ValueError, TypeError, LookupError):
        raise AgentError(UNREADABLE) from None


class RemoteObjects:
    """This is all that a judge needs. The notebook's objects add to it."""

    def __init__(self, snapshot: Snapshot, holder: Holder, limit: int) -> None:
        self._snapshot, self._holder, self._limit = snapshot, holder, limit
        self._inherited: set[Any] = set()  # the variables that the next new stand-ins depend on

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    @property
    def sealed(self) -> bytes:
        return self.snapshot.sealed

    @property
    def private(self) -> bool:
        return True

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
        if (stand_in := self.snapshot.stand_ins.get(handle)) is None:
            stand_in = stand_in_for(Reference(self, handle, description, hash, set(), set(self._inherited)))
            self.snapshot.add(handle, stand_in)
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
        reference = self.snapshot.stand_ins[handle].__reference__
        if (passed := _in_arguments.get()) is not None:
            passed[handle] = self
        sealed = self._sealed(reference) if passed is None else b""
        return unseal, (self.snapshot.key, sealed, (handle, reference.hash, reference.description.dumps()))

    def _sealed(self, reference: Reference) -> bytes:
        """Return the snapshot, for a job that is to have this object."""
        return self.sealed

    def operate(self, target: StandIn, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        reference = target.__reference__
        if self.is_decoding:  # as when two keys of a dict have one hash
            if operation in COMPARISONS:
                return NotImplemented
            raise TypeError("a stand-in cannot be used before it has been read")
        if operation == "__array_ufunc__" and not self._forwards_ufunc(args[2:], kwargs):
            return _on_arrays(*args, **kwargs)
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

    def _forwards_ufunc(self, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        return "out" not in keywords  # of which the holder would fill only a copy

    def make(self, code: RunCode) -> object:
        """Have the holder run the code, and return the outputs that it names."""
        return self._call(0, "", (), {}, code)[1]

    def _call(
        self, handle: int, operation: str, args: tuple[Any, ...], kwargs: Any, code: RunCode | None = None
    ) -> tuple[Reply, Any]:
        passed: Passed = {}
        token = _in_arguments.set(passed)
        try:
            arguments = b"".join(pack((args, kwargs), self._limit).chunks)
        finally:
            _in_arguments.reset(token)
        call = Call("", handle, operation, arguments, {}, [], [], code)
        reply, value = self._exchange(call, given := [*args, *kwargs.values()], passed)
        self._show(reply, given)
        if isinstance(value, Raised):
            raise value.error
        return reply, value

    def _exchange(self, call: Call, given: list[Any], passed: Passed) -> tuple[Reply, Any]:
        answers: list[tuple[Reply, Any]] = []

        def take(data: memoryview) -> None:
            with reading():
                answers.append((reply := Reply.loads(data), self._value(reply, given)))

        self._holder.exchange(lambda loaded: self._addressed(call, passed, loaded).dumps(), take)
        return answers.pop()

    def _addressed(self, call: Call, passed: Passed, loaded: set[str]) -> Call:
        """Add the snapshots that the holder lacks, and note that it will have them."""
        involved = {objects.snapshot.key: objects.snapshot for objects in (self, *passed.values())}
        load = {key: snapshot.sealed for key, snapshot in involved.items() if key not in loaded}
        drop = [key for key in loaded if key not in alive]
        loaded.symmetric_difference_update([*load, *drop])
        released = self.snapshot.take_released()
        return replace(
            call, key=self.snapshot.key, load=load, drop=drop, released=released, involved=[*involved]
        )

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

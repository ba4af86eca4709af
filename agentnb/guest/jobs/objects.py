"""The objects that one step made, each under a handle, and their pickle."""

import inspect
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

from agentnb.protocol import options
from agentnb.values.generated_code import step_filename
from agentnb.values.pack import TooLarge, pack, unpack
from agentnb.values.stand_in import SPECIAL_METHODS, Description, Encoded, Unsealer, lineage_of
from agentnb.values.text import clip


class Objects:
    def __init__(self, sealed: bytes = b"") -> None:
        loaded: Any = unpack(memoryview(bytearray(sealed))) if sealed else (step_filename(), {}, [])
        options.apply(loaded[2])
        self.filename: str = loaded[0]  # of the step's own code
        self._by_handle: dict[int, object] = loaded[1]
        self._handles = {id(value): handle for handle, value in self._by_handle.items()}
        self._unsealable: set[int] = set()
        self._numbers = count(time.time_ns())  # so that none is used again by a later process
        self.added: list[int] = []

    def __getitem__(self, handle: int) -> object:
        if handle not in self._by_handle:
            raise ReferenceError(
                "This object could not be pickled, so it ended with the process that held it. Make it again."
            )
        return self._by_handle[handle]

    def holds(self, value: object) -> bool:
        return id(value) in self._handles

    def refer(self, value: object) -> Encoded:
        """Keep the value, and return what makes its stand-in."""
        if (handle := self._handles.get(id(value))) is None:
            handle = self._handles[id(value)] = next(self._numbers)
            self._by_handle[handle] = value
            self.added.append(handle)
        hashed = None
        with suppress(Exception):
            hashed = hash(value)
        named = inspect.isclass(value) or inspect.isroutine(value) or hasattr(type(value), "cache_info")
        return handle, hashed, _described_callable(value) if named else _described(type(value))

    def release(self, handles: list[int]) -> None:
        for handle in handles:
            self._handles.pop(id(self._by_handle.pop(handle, None)), None)

    def why_unsealable(self, handles: list[int], limit: int) -> str:
        """Say why these would not outlive this process, if they would not."""
        try:
            unpack(memoryview(bytearray(self._pickle(handles, limit))))
        except TooLarge:
            return "it is over `max_input`"
        except Exception as error:
            return f"it cannot be pickled ({type(error).__name__}: {clip(str(error), 150)})"
        return ""

    def seal(self, limit: int) -> bytes:
        """Pickle them together, so that what they share stays shared. What cannot be pickled is left out."""
        for _ in range(2):
            # One that held an open file a moment ago may not now.
            self._unsealable = {h for h in self._unsealable & self._by_handle.keys() if self._fails(h, limit)}
            with suppress(Exception):
                return self._pickle([h for h in self._by_handle if h not in self._unsealable], limit)
            self._unsealable = set(self._by_handle)
        raise TooLarge

    def _fails(self, handle: int, limit: int) -> bool:
        try:
            return not self._pickle([handle], limit)
        except Exception as error:
            return not isinstance(error, TooLarge)

    def _pickle(self, handles: list[int], limit: int) -> bytes:
        # They change what a fitted model returns, and the code may have set them.
        configured = options.of_library("sklearn")
        objects = {handle: self._by_handle[handle] for handle in handles}
        return b"".join(pack((self.filename, objects, configured), limit).chunks)


def real_objects() -> Unsealer:
    """For a process that runs generated code anyway, where a stand-in becomes the object itself."""
    steps: dict[str, Objects] = {}

    def unseal(key: str, sealed: bytes, reference: Encoded) -> object:
        if key not in steps:
            steps[key] = Objects(sealed)
        return steps[key][reference[0]]

    return unseal


def _special_methods(kind: type) -> tuple[str, ...]:
    own = {name for base in kind.__mro__[:-1] for name, member in vars(base).items() if member is not None}
    return tuple(sorted(SPECIAL_METHODS & own))


def _describe(kind: type) -> str:
    return Description(kind.__name__, lineage_of(kind), _special_methods(kind)).dumps()


_described: Callable[[type], str] = lru_cache(maxsize=256)(_describe)


def _described_callable(value: Any) -> str:
    is_class, parameters = inspect.isclass(value), "(…)"
    with suppress(Exception):  # a default may be data, so only the names are given
        signature = inspect.signature(value)
        bare = [p.replace(default=p.empty, annotation=p.empty) for p in signature.parameters.values()]
        parameters = str(inspect.Signature(bare))
    return Description(
        f"{'class' if is_class else 'function'} {getattr(value, '__name__', '')}{parameters}",
        lineage_of(value if is_class else type(value)),
        _special_methods(type(value)),
        clip(str(value.__doc__ or ""), 4000),
        is_class,
    ).dumps()

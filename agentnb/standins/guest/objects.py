"""The objects that one step made, each under a handle, and their pickle."""

import enum
import inspect
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import count
from typing import Any

from agentnb.guest.jobs.module_state import ModuleState
from agentnb.standins.proxy import SPECIAL_METHODS, Description, Encoded, Unsealer, lineage_of
from agentnb.text.phrases import clip
from agentnb.values.packing.generated_code import step_filename
from agentnb.values.packing.pack import Scope, TooLarge, pack, unpack
from agentnb.values.packing.pickle_reducers import NEVER, filling_classes


@dataclass(frozen=True)
class Borrowed:
    """The objects' copy of something that the notebook has: a variable, or an argument that they kept."""

    holder: list[Any]  # of the value; for a global, of a function that reads it
    name: str = ""  # the variable's
    is_global: bool = False

    @property
    def value(self) -> object:
        return self.holder[0]() if self.is_global else self.holder[0]


@dataclass(frozen=True)
class Reach:
    """What some objects take along when they are pickled."""

    globals: Set[str]  # that the code's functions among them read
    ids: Set[int]


class Objects:
    def __init__(self, sealed: bytes = b"") -> None:
        self.born, self.state = time.time_ns(), ModuleState()
        self.generators: dict[str, bytes] = {}  # the global ones that the step's code moved, as it left them
        self._filenames = {"": step_filename()}  # of the step's own code, and by key of those that joined it
        self._by_handle: dict[int, object] = {}
        if sealed:
            self._load(sealed)
        self._handles = {id(value): handle for handle, value in self._by_handle.items()}
        self.borrowed = {h: value for h, value in self._by_handle.items() if type(value) is Borrowed}
        self._unsealable: set[int] = set()
        self.added: list[int] = []

    def _load(self, sealed: bytes) -> None:
        size = int.from_bytes(sealed[-8:])
        self.born, self.state, self.generators, self._filenames = pickle.loads(sealed[size:-8])
        with filling_classes(self.born):
            by_handle: Any = unpack(memoryview(bytearray(memoryview(sealed)[:size])))
        self._by_handle = by_handle
        self.state.apply()

    def __getitem__(self, handle: int) -> object:
        if handle not in self._by_handle:
            raise ReferenceError(
                "This object could not be pickled, so it ended with the process that held it. Make it again."
            )
        return self._by_handle[handle]

    @property
    def handles(self) -> Set[int]:
        return set(self._by_handle)

    def filename(self, step: str) -> str:
        return self._filenames.get(step, self._filenames[""])

    def holds(self, value: object) -> bool:
        return id(value) in self._handles

    def new_handle(self) -> int:
        return next(_numbers())

    def refer(self, value: object) -> Encoded:
        """Keep the value, and return what makes its stand-in."""
        if (handle := self._handles.get(id(value))) is None:
            handle = self._handles[id(value)] = self.new_handle()
            self._by_handle[handle] = value
            self.added.append(handle)
        hashed = None
        with suppress(Exception):
            hashed = hash(value)
        named = inspect.isclass(value) or inspect.isroutine(value) or hasattr(type(value), "cache_info")
        return handle, hashed, _described_callable(value) if named else _described(type(value))

    def borrow(self, handle: int, borrowed: Borrowed) -> None:
        self._by_handle[handle] = self.borrowed[handle] = borrowed

    def release(self, handles: Iterable[int]) -> None:
        for handle in handles:
            self.borrowed.pop(handle, None)
            self._handles.pop(id(self._by_handle.pop(handle, None)), None)

    def absorb(self, other: "Objects", key: str) -> None:
        """Take over another step's objects, with which these may now share parts."""
        self._by_handle |= other._by_handle
        self._handles |= other._handles
        self.borrowed |= other.borrowed
        self._filenames |= {step or key: filename for step, filename in other._filenames.items()}
        self.born = min(self.born, other.born)

    def reach(self, handles: list[int], limit: int) -> Reach | str:
        """Return what these take along, or say why they would not outlive this process."""
        try:
            packed, scope = pack(self._among(handles), limit, with_ids=True), Scope()
            with filling_classes(NEVER):
                unpack(memoryview(bytearray().join(packed.chunks)), scope)
        except TooLarge:
            return "it is over `max_input`"
        except Exception as error:
            return f"it cannot be pickled ({type(error).__name__}: {clip(str(error), 150)})"
        return Reach(set(scope.modules.get("__main__", ())), packed.ids)

    def pickle(self, limit: int, handles: Set[int] | None = None) -> list[memoryview]:
        """Pickle them together, so that what they share stays shared. What cannot be pickled is left out."""
        wanted = [handle for handle in self._by_handle if handles is None or handle in handles]
        for _ in range(2):
            # One that held an open file a moment ago may not now.
            self._unsealable = {h for h in self._unsealable.intersection(wanted) if self._fails(h, limit)}
            with suppress(Exception):
                return pack(self._among(h for h in wanted if h not in self._unsealable), limit).chunks
            self._unsealable = set(wanted)
        raise TooLarge

    def seal(self, pickled: list[memoryview]) -> bytes:
        """Add what must be known before they are loaded, and what is no part of them."""
        beside = pickle.dumps((self.born, self.state, self.generators, self._filenames))
        return b"".join([*pickled, beside, sum(chunk.nbytes for chunk in pickled).to_bytes(8)])

    def _fails(self, handle: int, limit: int) -> bool:
        try:
            return not pack(self._among([handle]), limit)
        except Exception as error:
            return not isinstance(error, TooLarge)

    def _among(self, handles: Iterable[int]) -> dict[int, object]:
        return {handle: self._by_handle[handle] for handle in handles}


@cache
def _numbers() -> Iterator[int]:
    """They start from the clock, so that no other step or process uses one again."""
    return count(time.time_ns())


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
    if issubclass(kind, enum.Enum):  # a member is still itself once it has been pickled
        own |= {"__eq__", "__ne__"}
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

"""What a holder does so that the notebook loses nothing: it saves objects, and notes what both sides have."""

import gc
import hashlib
import weakref
from collections.abc import Iterable, Set
from contextlib import suppress
from dataclasses import dataclass

from agentnb.guest.jobs.edits import has_changed
from agentnb.guest.jobs.module_state import ModuleState
from agentnb.standins.guest.objects import Borrowed, Objects
from agentnb.standins.pace import Pace
from agentnb.standins.parts import references
from agentnb.values.packing.pack import TooLarge, pack, unpack
from agentnb.values.packing.pickle_reducers import NEVER, filling_classes

# Objects within both bounds are saved after every call. Others are as time allows, and when the calls pause.
_SMALL, _FEW_BORROWED = 2**16, 16


@dataclass(frozen=True)
class Saved:
    sealed: bytes  # empty if the caller has it already
    changed: bool  # whether an object that was saved before is now different
    gained: bool  # whether they may hold anything that they did not
    altered: list[tuple[int, str]]  # what was borrowed and has been changed


class Keeper:
    """It keeps one table of objects, and knows how that differs from the caller's snapshot."""

    def __init__(self, sealed: bytes, limit: int, start: ModuleState) -> None:
        self.objects, self._limit, self._start = Objects(sealed), limit, start
        self.is_unsaved = False
        self._pace, self._collecting, self._reading = Pace(0.03), Pace(0.1), Pace(0.03)
        self.is_behind = False  # in the options and the environment alone
        self._saved: list[tuple[Set[int], bytes]] = []  # the handles and the digest of each snapshot
        self._released: set[int] = set()
        self._shared: dict[int, Borrowed] = {}  # all that the caller has a copy of, by handle
        self._handle_of: dict[int, int] = {}
        self._pristine: dict[int, bytes] = {}
        self._size = len(sealed)

    def begin(self) -> None:
        """Note how the objects are before any call."""
        with self._pace.working():
            self._saved = [(self.objects.handles, _digest(self.objects.pickle(self._limit)))]
        for handle, borrowed in self.objects.borrowed.items():
            self._note(handle, borrowed)

    def absorb(self, other: "Keeper", key: str) -> None:
        self.objects.absorb(other.objects, key)
        self._saved += other._saved
        self._released |= other._released
        self._shared |= other._shared
        self._handle_of |= other._handle_of
        self._pristine |= other._pristine

    def release(self, handles: Iterable[int]) -> None:
        """Those in the snapshot stay until the next save, which compares like with like."""
        for handle in handles:
            if borrowed := self._shared.pop(handle, None):
                self._handle_of.pop(id(borrowed.holder[0]), None)
                self._pristine.pop(handle, None)
            if any(handle in saved for saved, _ in self._saved):
                self._released.add(handle)
            else:
                self.objects.release([handle])

    def retain(self, handle: int) -> None:
        self._released.discard(handle)

    def share(self, part: object, *, is_argument: bool) -> int:
        """Return the handle of a value that the objects keep, and of which the caller has a copy."""
        if (handle := self._handle_of.get(id(part))) is None:
            handle, borrowed = self.objects.new_handle(), Borrowed([part])
            self._shared[handle], self._handle_of[id(part)] = borrowed, handle
            if is_argument:
                self.objects.borrow(handle, borrowed)
        return handle

    def _note(self, handle: int, borrowed: Borrowed) -> None:
        if not borrowed.name:
            self._shared[handle], self._handle_of[id(borrowed.holder[0])] = borrowed, handle
        self._pristine[handle] = self._packed(borrowed)

    def prune(self, *, thoroughly: bool = False) -> list[int]:
        """Forget the shared values that the objects have let go of, and return their handles."""
        new = self.objects.borrowed.keys() - self._pristine.keys() - self._released if self._shared else ()
        gone: list[int] = []
        if self._shared and (thoroughly or (new and self._collecting.allows())):
            with self._collecting.working():
                gone += self._collect()
        if thoroughly or len(self._shared) < 100 or self._pace.allows():
            gone += (handle for handle, borrowed in self._shared.items() if not references(borrowed.holder))
        self.release(gone)
        for handle in self._shared.keys() & new:
            self._note(handle, self._shared[handle])
        return gone

    def _collect(self) -> list[int]:
        """Garbage in a cycle would pass for a reference, also when the value itself is in the cycle."""
        weak = {}
        for handle, borrowed in self._shared.items():
            with suppress(TypeError):
                weak[handle], key = weakref.ref(borrowed.holder[0]), id(borrowed.holder[0])
                borrowed.holder[0] = None
                del self._handle_of[key]
        gc.collect()
        for handle, reference in weak.items():
            self._shared[handle].holder[0] = value = reference()
            if value is not None:
                self._handle_of[id(value)] = handle
        return [handle for handle, reference in weak.items() if reference() is None]

    @property
    def is_due(self) -> bool:
        return (self._size <= _SMALL and len(self._pristine) <= _FEW_BORROWED) or self._pace.allows()

    def save(self, *, thoroughly: bool) -> Saved:
        """Raises TooLarge."""
        with self._pace.working():
            objects, changed, body = self.objects, False, list[memoryview]()
            for handles, digest in self._saved:
                body = []
                with suppress(TooLarge):
                    body = objects.pickle(self._limit, handles)
                changed |= (now := _digest(body)) != digest
            is_larger = bool(objects.handles - set().union(*(saved for saved, _ in self._saved)))
            objects.release(self._released)
            self._released = set()
            if is_regrouped := not body or objects.handles != handles:
                now = _digest(body := objects.pickle(self._limit))
            gained = self._read_modules(thoroughly) or changed or is_larger
            sealed = objects.seal(body) if gained or is_regrouped else b""
            saved = Saved(sealed, changed, gained, self._altered() if gained else [])
        self._saved, self._size, self.is_unsaved = [(objects.handles, now)], sum(map(len, body)), False
        return saved

    def _read_modules(self, thoroughly: bool) -> bool:
        """Say whether their state has changed. Reading it takes longer than a quick call does."""
        self.is_behind = not (thoroughly or self._reading.allows())
        if self.is_behind:
            return False
        with self._reading.working():
            before, self.objects.state = self.objects.state, ModuleState.read().since(self._start)
            return repr(self.objects.state) != repr(before)

    def _altered(self) -> list[tuple[int, str]]:
        altered = []
        for handle, pristine in self._pristine.items():
            borrowed = self.objects.borrowed[handle]
            self._pristine[handle] = now = self._packed(borrowed)
            if now != pristine and not (now and pristine and _is_as_before(pristine, borrowed.value)):
                altered.append((handle, borrowed.name))
        return altered

    def _packed(self, borrowed: Borrowed) -> bytes:
        with suppress(Exception):
            return b"".join(pack([borrowed.value], self._limit).chunks)
        return b""


def _is_as_before(pristine: bytes, value: object) -> bool:
    """Pickles also differ where reading has filled a cache."""
    with suppress(Exception), filling_classes(NEVER):
        return not has_changed(unpack(memoryview(bytearray(pristine))), [value])
    return False


def _digest(chunks: list[memoryview]) -> bytes:
    found = hashlib.sha1()
    for chunk in chunks:
        found.update(chunk)
    return found.digest()

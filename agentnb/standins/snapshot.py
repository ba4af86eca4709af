"""The caller's record of objects that are pickled together: one step's, or those of steps that have met."""

import uuid
import weakref
from collections.abc import Iterable

from agentnb.standins.proxy import StandIn

alive: "weakref.WeakValueDictionary[str, Snapshot]" = weakref.WeakValueDictionary()


class Snapshot:
    """`sealed` is their pickle, which is kept and passed on but never loaded here."""

    def __init__(self, sealed: bytes) -> None:
        self.key, self.sealed = uuid.uuid4().hex, sealed
        self.stand_ins: weakref.WeakValueDictionary[int, StandIn] = weakref.WeakValueDictionary()
        self._released: list[list[int]] = [[]]
        alive[self.key] = self

    def add(self, handle: int, stand_in: StandIn) -> None:
        self.stand_ins[handle] = stand_in
        weakref.finalize(stand_in, self._released[0].append, handle).atexit = False

    def release(self, handles: Iterable[int]) -> None:
        self._released[0] += handles

    def take_released(self) -> list[int]:
        """Return the handles that nothing refers to any more, once."""
        gone = [handles.pop() for handles in self._released for _ in range(len(handles))]
        return [handle for handle in gone if handle not in self.stand_ins]

    def absorb(self, other: "Snapshot") -> None:
        self.stand_ins.update(other.stand_ins)
        self._released += other._released
        del alive[other.key]

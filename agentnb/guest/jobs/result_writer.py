"""Write the result blob: the outputs, then the edits, then the pickle of the objects among them."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from types import ModuleType
from typing import Any, BinaryIO

from agentnb.guest.jobs.module_state import ModuleState
from agentnb.protocol.results import Output
from agentnb.standins.guest.objects import Borrowed, Objects, Reach
from agentnb.standins.parts import all_parts, can_change
from agentnb.standins.proxy import Description
from agentnb.values.codec import encoding
from agentnb.values.comparing.compare import is_data, is_table
from agentnb.values.input_kinds.other_object import own_text
from agentnb.values.input_kinds.registry import kind_of


class ResultWriter:
    def __init__(self, file: BinaryIO, room: int) -> None:
        self._file, self._room, self._objects = file, room, Objects()
        self._limit = room
        self._reaches: dict[str, Reach] = {}

    def output(self, name: str, value: object, *, as_data: bool) -> Output:
        """Data is written whatever its size, so that the tests can judge it."""
        return self._write(name, value, math.inf, as_data or not self._limit)

    def edit(self, name: str, value: object) -> Output:
        return self._write(name, value, self._room, as_data=False)

    def borrow(
        self, outputs: list[Output], names: Collection[str], namespace: dict[str, Any]
    ) -> list[Output]:
        """Say of each output which of these variables, that the notebook has too, its objects depend on."""
        if not self._reaches:
            return outputs
        names = [name for name in names if name in namespace]
        parts = {name: self._changeable(namespace[name]) for name in names}
        reads = {output: [n for n in names if n in reach.globals] for output, reach in self._reaches.items()}
        holds = {
            output: [n for n in names if reach.ids & parts[n]] for output, reach in self._reaches.items()
        }
        for name in names:
            if self._objects.holds(namespace[name]):  # the notebook has a stand-in for this very object
                continue
            if any(name in read for read in reads.values()):
                reader = eval(
                    f"lambda: {name}", namespace
                )  # whose globals stay those of the code's functions
                self._objects.borrow(self._objects.new_handle(), Borrowed([reader], name, is_global=True))
            else:
                found, ids = all_parts(namespace[name]), [reach.ids for reach in self._reaches.values()]
                if held := [found[key] for key in sorted(parts[name]) if any(key in each for each in ids)]:
                    self._objects.borrow(self._objects.new_handle(), Borrowed([held], name))
        return [replace(o, reads=reads.get(o.name, []), holds=holds.get(o.name, [])) for o in outputs]

    def _changeable(self, value: object) -> set[int]:
        def counts(part: object) -> bool:
            return can_change(part) if is_data(part) else not (callable(part) or isinstance(part, ModuleType))

        return {
            key for key, part in all_parts(value).items() if counts(part) and not self._objects.holds(part)
        }

    def seal(self, start: ModuleState, generators: dict[str, bytes]) -> int:
        """`start` is how the process was before the code ran, and `generators` are those that it moved."""
        if not (objects := self._objects).added:
            return 0
        objects.state, objects.generators = ModuleState.read().since(start), generators
        return self._file.write(objects.seal(objects.pickle(2 * self._limit)))

    def _write(self, name: str, value: object, room: float, as_data: bool) -> Output:
        objects, referred = self._objects, list[int]()
        known = len(objects.added)

        def refer(part: object) -> tuple[int, int | None, str]:
            handle, hashed, described = objects.refer(part)
            referred.append(handle)
            return handle, hashed, _with_structure(described, part) if part is value else described

        try:
            data = encoding.encode(value, None if as_data else refer)
        except encoding.Inexact as inexact:
            return Output(name, inexact=str(inexact)[:300] or "it is not data")
        too_large = "it is over `max_input`" if len(data) > room else None
        match too_large or (objects.reach(referred, self._limit) if referred else None):
            case str(why):
                objects.release(objects.added[known:])
                del objects.added[known:]
                return Output(name, inexact=why)
            case Reach() as reach:
                self._reaches[name] = reach
        self._room -= len(data)
        why = _why_not_data(value) if referred and is_table(value) else ""
        return Output(name, self._file.write(data), has_objects=bool(referred), why_object=why)


def _with_structure(described: str, value: object) -> str:
    with suppress(Exception):  # the code's object can raise anything
        if structure := kind_of(value).structure(value):
            return replace(Description.loads(described), structure=structure, text=own_text(value)).dumps()
    return described


def _why_not_data(value: object) -> str:
    try:
        encoding.encode(value)
    except encoding.Inexact as inexact:
        return str(inexact)[:300]
    return ""

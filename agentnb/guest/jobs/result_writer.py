"""Write the result blob: the outputs, then the edits, then the pickle of the objects among them."""

import math
from typing import BinaryIO

from agentnb.guest.jobs.objects import Objects
from agentnb.protocol.results import Output
from agentnb.values import encoding
from agentnb.values.compare import is_table


class ResultWriter:
    def __init__(self, file: BinaryIO, room: int) -> None:
        self._file, self._room, self._objects = file, room, Objects()
        self._limit = room

    def output(self, name: str, value: object, *, as_data: bool) -> Output:
        """Data is written whatever its size, so that the tests can judge it."""
        return self._write(name, value, math.inf, as_data or not self._limit)

    def edit(self, name: str, value: object) -> Output:
        return self._write(name, value, self._room, as_data=False)

    def seal(self) -> int:
        return self._file.write(self._objects.seal(2 * self._limit)) if self._objects.added else 0

    def _write(self, name: str, value: object, room: float, as_data: bool) -> Output:
        objects, referred = self._objects, list[int]()
        known = len(objects.added)

        def refer(part: object) -> tuple[int, int | None, str]:
            referred.append((reference := objects.refer(part))[0])
            return reference

        try:
            data = encoding.encode(value, None if as_data else refer)
        except encoding.Inexact as inexact:
            return Output(name, inexact=str(inexact)[:300] or "it is not data")
        why = "it is over `max_input`" if len(data) > room else ""
        if why := why or (objects.why_unsealable(referred, self._limit) if referred else ""):
            objects.release(objects.added[known:])
            del objects.added[known:]
            return Output(name, inexact=why)
        self._room -= len(data)
        why = _why_not_data(value) if referred and is_table(value) else ""
        return Output(name, self._file.write(data), has_objects=bool(referred), why_object=why)


def _why_not_data(value: object) -> str:
    try:
        encoding.encode(value)
    except encoding.Inexact as inexact:
        return str(inexact)[:300]
    return ""

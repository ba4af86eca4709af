"""Values that exist twice, in the notebook and in the sandbox. A digest tells when the notebook's changes."""

import sys
from collections.abc import Callable

from xxhash import xxh3_128

from agentnb.standins.parts import is_referred_to
from agentnb.standins.proxy import Reference, reference_of
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.lazy.tables import engine_of
from agentnb.values.packing.pack import importable, pack

Digest = Callable[[object], bytes | None]


def digest(value: object, version: Callable[[Reference], int], limit: int) -> bytes | None:
    """Return None for what cannot be read just now, such as a connection with a result in hand."""

    def substitute(part: object) -> tuple[int, ...]:
        if reference := reference_of(part):
            return reference.handle, version(reference)
        return (id(part),) if engine_of(part) else ()  # a plan never changes, and is not run for this

    found = xxh3_128()
    try:
        with importable(()):  # so that it is the same during a run and after it
            for chunk in pack([value], 2 * limit, substitute).chunks:
                found.update(chunk)
    except Unsupported:
        return None
    except Exception:  # it could be pickled before
        return b""
    return found.digest()


class Copy:
    """A result that the objects still have, such as an attribute, or an argument that they have kept."""

    def __init__(self, value: object, digest: Digest, *, is_argument: bool, attribute: str) -> None:
        self.is_argument, self.attribute = is_argument, attribute
        self._holder, self._digest, self._last = [value], digest, digest(value)

    def has_changed(self, given: list[object]) -> bool:
        """Say so once for each change. One that is about to be given back may yet reach the object."""
        if any(value is self._holder[0] for value in given):
            return False
        before, self._last = self._last, self._digest(self._holder[0]) or self._last
        return before is not None and before != self._last

    @property
    def is_abandoned(self) -> bool:
        """Whether the user can no longer reach any part of it. A callback can reach their variables."""
        return not callable(self._holder[0]) and not is_referred_to(self._holder)


class Variable:
    """A variable of the notebook, of which a step's objects have a copy."""

    def __init__(self, name: str, values: list[object], digest: Digest, *, is_read: bool) -> None:
        """The last of `values` is the step's. One that `is_read` is looked up by name, and not just held."""
        self.name, self.is_read = name, is_read
        self._values, self._digest, self._original = values, digest, digest(values[-1])
        self._is_settled = self._follows_name = False
        self._seen = id(values[-1])
        self._told: object = None

    def settle(self) -> None:
        """Once the step has ended, see if the name is the notebook's. Those that `solve` gets need not be."""
        if not self._is_settled:
            bound = _notebook().get(self.name, self)
            self._is_settled = True
            self._follows_name = self.is_read and any(bound is value for value in self._values)
            self._values = [] if self._follows_name else self._values[-1:]  # so that `del` frees it

    def _current(self) -> object:
        self.settle()
        return _notebook().get(self.name, self) if self._follows_name else self._values[0]

    @property
    def is_rebound(self) -> bool:
        return id(self._current()) != self._seen

    def has_changed(self, occasion: object) -> bool:
        """Say so once for each value and occasion. Deleting the variable is no change."""
        self._seen = id(value := self._current())
        if value is self or self._original is None or (now := self._digest(value)) in (None, self._original):
            return False
        told, self._told = self._told, (now, occasion)
        return told != self._told


def _notebook() -> dict[str, object]:
    return vars(sys.modules["__main__"])

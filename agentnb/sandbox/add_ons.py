"""The notebook's additions to libraries' classes, made ready for the sandbox."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from agentnb.libraries.options import Option
from agentnb.settings import MB
from agentnb.values.comparing.stable_digest import stable_digest
from agentnb.values.packing.add_ons import add_ons
from agentnb.values.packing.pack import pack

_LARGEST = 16 * MB  # it travels with every job


@dataclass(frozen=True)
class PackedAddOn:
    path: str  # as `libraries/add_ons.py` takes it
    digest: str  # of the user's own code in it, if it has any
    packed: bytes = field(compare=False, repr=False)
    own: list[Any] = field(compare=False, repr=False)  # that code: functions and classes

    @property
    def name(self) -> str:
        return self.path.rpartition(":")[2]

    @property
    def option(self) -> Option:
        return Option("add-on", self.path, self.packed)


def packed_add_ons(modules: Iterable[str]) -> Iterator[PackedAddOn]:
    """`modules` are those of the inputs' types."""
    for add_on in add_ons(modules):
        with suppress(Exception):  # one that cannot travel is missed only by code that uses it
            if not (packed := pack(add_on.value, _LARGEST)).databases:
                digest = stable_digest(packed.own) if packed.own else ""
                yield PackedAddOn(add_on.path, digest, b"".join(packed.chunks), packed.own)

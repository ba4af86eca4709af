"""Put back, in the sandbox, what the notebook has added to a library's classes."""

from collections.abc import Callable
from functools import cache
from typing import Any

from agentnb.libraries.after_import import after_import
from agentnb.values.packing.pack import unpack


def offer(path: str, packed: bytes) -> None:
    """`path` is such as "pandas:DataFrame:geo". It is loaded on first use, since that may be slow."""
    module, owner, name = path.split(":")

    def set_up(found: Any) -> None:
        if (kind := getattr(found, owner, None)) and not hasattr(kind, name):
            _waiting(kind)[name] = packed

    after_import(module, set_up)


@cache
def _waiting(owner: Any) -> dict[str, bytes]:
    """The class itself goes on lacking them, so a library that registers one again meets no conflict."""
    waiting: dict[str, bytes] = {}
    own: Callable[[object, str], object] | None = vars(owner).get("__getattr__")

    def look_up(self: object, name: str) -> object:
        if name in waiting and not hasattr(owner, name):
            add_on = unpack(memoryview(bytearray(waiting[name])))
            if not hasattr(owner, name):  # which importing its library may have seen to
                setattr(owner, name, add_on)
            return getattr(self, name)
        if own:
            return own(self, name)
        inherited = getattr(super(owner, self), "__getattr__", None)
        return inherited(name) if inherited else object.__getattribute__(self, name)

    owner.__getattr__ = look_up
    return waiting

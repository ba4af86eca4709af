"""What the notebook has added to a library's classes: an accessor, or a method as `tqdm.pandas()` adds."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partialmethod
from operator import is_
from types import FunctionType, ModuleType
from typing import Any

from agentnb.values.packing.pack import is_local

_TABLES = ("pandas", "pandas.api.typing", "polars")  # code may make one of these out of any input
_NO_ADDERS = frozenset({*sys.stdlib_module_names, "typing_extensions", "agentnb"})
_searched: dict[type, tuple[dict[str, Any], list[str]]] = {}  # a class's members then, and which were added


@dataclass(frozen=True)
class AddOn:
    path: str  # such as "pandas:DataFrame:geo"
    value: Any


def add_ons(modules: Iterable[str] = ()) -> Iterator[AddOn]:
    """Look at the public classes of the table libraries, of the notebook's imports, and of these modules."""
    imported = (part for part in list(vars(sys.modules["__main__"]).values()) if type(part) is ModuleType)
    modules = [*modules, *(module.__name__ for module in imported if not is_local(module))]
    homes = {*_TABLES, *(_package(module) for module in modules)} - {"__main__", *sys.stdlib_module_names}
    owners = {
        part: f"{home}:{name}"
        for home in sorted(homes & sys.modules.keys())
        for name, part in list(vars(sys.modules[home]).items())
        if isinstance(part, type) and _package(part.__module__) == _package(home)
    }
    for owner, path in owners.items():
        members = vars(owner).copy()
        known, added = _searched.get(owner, ({}, []))
        if list(known) != list(members) or not all(map(is_, known.values(), members.values())):
            _searched[owner] = members, (added := list(_added(_package(owner.__module__), members)))
        yield from (AddOn(f"{path}:{name}", members[name]) for name in added)


def _added(library: str, members: dict[str, Any]) -> Iterator[str]:
    for name, value in members.items():
        if name[0] != "_" and any(m != library and m not in _NO_ADDERS for m in _makers(value)):
            yield name


def _makers(value: Any) -> Iterator[str]:
    """The packages whose code it runs. A wrapper takes on another's `__module__`, but not its globals."""
    if type(value) is FunctionType:
        yield _package(value.__globals__.get("__name__", "__main__"))
    elif isinstance(value, partialmethod):  # which does not say who made it
        yield "__main__"
    elif isinstance(value, property | staticmethod | classmethod):
        yield from _makers(value.fget if isinstance(value, property) else value.__func__)
    elif type(getattr(type(value), "__get__", None)) is FunctionType:  # which may hold an accessor's class
        held = (part for part in getattr(value, "__dict__", {}).values() if isinstance(part, type))
        yield from (_package(kind.__module__) for kind in (type(value), *held))


def _package(module: object) -> str:
    return str(module).partition(".")[0]

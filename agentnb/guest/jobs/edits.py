"""Tell whether code has changed an input, or has only read it."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from copyreg import dispatch_table
from types import FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from agentnb.databases.sources import source_of
from agentnb.values.comparing.compare import is_data, same
from agentnb.values.packing.generated_code import CODE_FILENAME
from agentnb.values.packing.pack import names_in
from agentnb.values.snapshots.engines import engine_of, same_database


def is_edited(before: object, after: object) -> bool:
    """`before` is a fresh copy of the input."""
    if not engine_of(before) and (callable(before) or isinstance(before, ModuleType)):
        return getattr(getattr(after, "__code__", None), "co_filename", "") == CODE_FILENAME
    return has_changed(before, after)


def has_changed(before: object, after: object) -> bool:
    """A function has changed if a variable that it took along has."""
    if engine_of(before):
        return not same_database(before, after)
    if source_of(before):
        return type(before) is not type(after)
    if is_data(before) and same(before, after):
        return False
    with suppress(Exception):  # what `same` cannot look into, such as a model or a list of objects
        if cloudpickle.dumps(before) == cloudpickle.dumps(after):
            return False
    with suppress(Exception):
        return type(before) is not type(after) or not _same_state(before, after, {})
    return True


def class_state(values: Iterable[object]) -> list[object]:
    """Return the data and methods of the user's classes among these, which copies of a value share."""
    owners = (
        getattr(value, "__self__", None) if isinstance(value, MethodType) else value for value in values
    )
    kinds = (kind for owner in owners for kind in (owner if isinstance(owner, type) else type(owner)).__mro__)
    return [
        member
        for kind in kinds
        if kind.__module__ == "__main__"
        for name, member in vars(kind).items()
        if isinstance(member, FunctionType) or (is_data(member) and not name.startswith("__"))
    ]


def _same_state(before: Any, after: Any, seen: dict[tuple[int, int], object]) -> bool:
    """Compare what pickle would save, but for caches and for which equal parts are one object."""
    if before is after or (pair := (id(before), id(after))) in seen:
        return True
    seen[pair] = before, after  # kept alive, so that their ids are not used again
    if type(before) is not type(after):
        return _has_been_loaded(before, after)
    if type(before) in (list, tuple):
        pairs = zip(before, after, strict=False)
        return len(before) == len(after) and all(_same_state(old, new, seen) for old, new in pairs)
    if type(before) is dict:
        return _same_state(list(before.items()), list(after.items()), seen)
    if engine_of(before):
        return same_database(before, after)
    if source_of(before):
        return True
    if isinstance(before, FunctionType):
        return before.__code__ == after.__code__ and _same_state(_carried(before), _carried(after), seen)
    if isinstance(before, ModuleType):
        return _same_state(_public(vars(before)), _public(vars(after)), seen)
    if is_data(before) and same(before, after):
        return True
    if type(before) in (bool, int, float, str, bytes) or isinstance(before, type):
        return False
    old, new = _reduced(before), _reduced(after)
    if isinstance(old[2], dict) and isinstance(new[2], dict):
        added = {name for name in new[2].keys() - old[2].keys() if _is_cache(type(before), str(name))}
        for parts in (old, new):
            parts[2] = {name: v for name, v in parts[2].items() if name not in added and name != "_cache"}
        for name, part in old[2].items():  # a private `None` is made an empty container when it is first read
            if part is None and str(name).startswith("_") and _is_empty(new[2].get(name)):
                new[2][name] = None
    return _same_state(old, new, seen)


def _is_empty(value: object) -> bool:
    return type(value) in (dict, list, set) and not value


def _has_been_loaded(before: object, after: object) -> bool:
    """Whether a library's inner, lazy array has only given way to its own values."""
    kind = type(before)
    library = kind.__module__.partition(".")[0]
    is_public = library == "__main__" or kind.__name__ in vars(sys.modules[library])
    if is_public or not all(hasattr(type(value), "__array__") for value in (before, after)):
        return False
    return same(np.asarray(before), np.asarray(after))


def _carried(function: FunctionType) -> list[object]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    used = {
        name: function.__globals__[name]
        for name in names_in(function.__code__)
        if name in function.__globals__
    }
    return [cells, function.__defaults__, function.__kwdefaults__, vars(function), _public(used)]


def _public(namespace: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


def _is_cache(kind: type, name: str) -> bool:
    """Whether an attribute that has appeared may be one that reading fills, as `cached_property` does."""
    return name.startswith("_") or hasattr(getattr(kind, name, None), "__get__")


def _reduced(value: Any) -> list[Any]:
    """Its constructor, arguments, state, items and entries."""
    reduce = dispatch_table.get(type(value))
    parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    make, arguments, state, items, entries = [*parts, None, None, None][:5]
    if type(state) is tuple and len(state) == 2 and all(isinstance(part, dict | None) for part in state):
        state = (state[0] or {}) | (state[1] or {})  # its attributes, and those in slots
    return [make, arguments, {} if state is None else state, list(items or ()), list(entries or ())]

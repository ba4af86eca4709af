"""Tell whether code has changed an input, or has only read it."""

from contextlib import suppress
from copyreg import dispatch_table
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from agentnb.values.compare import is_data, same
from agentnb.values.generated_code import CODE_FILENAME
from agentnb.values.input_kinds.engines import engine_of, same_database


def is_edited(before: object, after: object) -> bool:
    """`before` is a fresh copy of the input."""
    if engine_of(before):
        return not same_database(before, after)
    if callable(before) or isinstance(before, ModuleType):
        return getattr(getattr(after, "__code__", None), "co_filename", "") == CODE_FILENAME
    if is_data(before) and same(before, after):
        return False
    with suppress(Exception):  # what `same` cannot look into, such as a model or a list of objects
        if cloudpickle.dumps(before) == cloudpickle.dumps(after):
            return False
    with suppress(Exception):
        return not _same_state(before, after, {})
    return True


def _same_state(before: Any, after: Any, seen: dict[tuple[int, int], object]) -> bool:
    """Compare what pickle would save, but for caches and for which equal parts are one object."""
    if before is after or (pair := (id(before), id(after))) in seen:
        return True
    seen[pair] = before, after  # kept alive, so that their ids are not used again
    if type(before) is not type(after):
        return False
    if type(before) in (list, tuple):
        pairs = zip(before, after, strict=False)
        return len(before) == len(after) and all(_same_state(old, new, seen) for old, new in pairs)
    if type(before) is dict:
        return _same_state(list(before.items()), list(after.items()), seen)
    if engine_of(before):
        return same_database(before, after)
    if isinstance(before, FunctionType):
        return bool(before.__code__ == after.__code__)
    if is_data(before) and same(before, after):
        return True
    if type(before) in (bool, int, float, str, bytes) or isinstance(before, type | ModuleType):
        return False
    old, new = _reduced(before), _reduced(after)
    if isinstance(old[2], dict) and isinstance(new[2], dict):
        added = {name for name in new[2].keys() - old[2].keys() if _is_cache(type(before), str(name))}
        for parts in (old, new):
            parts[2] = {name: v for name, v in parts[2].items() if name not in added and name != "_cache"}
    return _same_state(old, new, seen)


def _is_cache(kind: type, name: str) -> bool:
    """Whether an attribute that has appeared may be one that reading fills, as `cached_property` does."""
    return name.startswith("_") or hasattr(getattr(kind, name, None), "__get__")


def _reduced(value: Any) -> list[Any]:
    """Its constructor, arguments, state, items and entries."""
    reduce = dispatch_table.get(type(value))
    parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    make, arguments, state, items, entries = [*parts, None, None, None][:5]
    return [make, arguments, {} if state is None else state, list(items or ()), list(entries or ())]

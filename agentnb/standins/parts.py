"""Which parts of a value does something else refer to? Only for those does a copy differ from the value."""

import sys
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from agentnb.values.comparing.compare import is_data
from agentnb.values.lazy.tables import engine_of

Path = tuple[int, ...]  # positions in nested containers, among a dict's values
_BASE = -1  # in a path: the array of which this one is a view
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})


def can_change(value: object) -> bool:
    """Say whether this is data that can be changed in place."""
    if type(value) in _SCALARS or not is_data(value) or engine_of(value):
        return False
    return any(map(can_change, value)) if isinstance(value, tuple) else type(value).__hash__ is None


def references(holder: list[Any]) -> int:
    """Count what refers to the first item of this list, beside the list."""
    return sys.getrefcount(holder[0]) - 2


def children(value: Any) -> Iterator[tuple[int, object]]:
    if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None):
        if type(value.base) is type(value):
            yield _BASE, value.base
    elif not _SCALARS.issuperset(map(type, items := _items(value))):
        yield from ((n, item) for n, item in enumerate(items) if type(item) not in _SCALARS)


def _items(value: Any) -> list[object]:
    """A subclass's own methods are not run."""
    if issubclass(type(value), dict):
        return list(dict.values(value))
    kind: Any = next((kind for kind in (list, tuple, deque) if issubclass(type(value), kind)), None)
    return list(kind.__iter__(value)) if kind else []


def all_parts(value: object) -> dict[int, object]:
    """Return the value and all that is nested in it, by id."""
    found, waiting = {}, [value]
    while waiting:
        if id(part := waiting.pop()) not in found:
            found[id(part)] = part
            waiting += (child for _, child in children(part))
    return found


def is_referred_to(holder: list[object]) -> bool:
    """Say whether anything else refers to the first item of this list, or to data in it that can change."""
    if references(holder):
        return True
    parts = all_parts(holder.copy())
    inside = Counter(id(child) for part in parts.values() for _, child in children(part))
    inside[id(holder[0])] += 1
    # Beside those, each has the references of `parts` and of the argument.
    return any(
        sys.getrefcount(parts[key]) > count + 2 and can_change(parts[key]) for key, count in inside.items()
    )


def surviving_parts(values: list[object]) -> list[tuple[Path, object]]:
    """Empty this list, and return the outermost parts of its values that something else keeps alive."""
    waiting: dict[int, list[Any]] = {}

    def take_apart(container: object, path: Path) -> None:
        for position, child in children(container):
            waiting.setdefault(id(child), [child, (*path, position)])

    take_apart(values, ())
    values.clear()
    while free := [key for key, entry in waiting.items() if not references(entry)]:
        for key in free:
            take_apart(*waiting.pop(key))
    return [(path, part) for part, path in waiting.values()]


def parts_at(values: list[object], paths: list[Path]) -> Iterator[object]:
    """Yield what lies at each path in a copy of those values, or None where nothing does."""
    opened: dict[int, list[object]] = {}
    for path in paths:
        part: object = values
        for position in path:
            if position != _BASE:
                if id(part) not in opened:
                    opened[id(part)] = _items(part)
                part = next(iter(opened[id(part)][position : position + 1]), None)
        yield part

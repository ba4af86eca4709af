"""A library's object may keep the absolute path of the file that it opened, where the sandbox has none."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PurePath, PurePosixPath
from types import FunctionType, ModuleType
from typing import Any

_HOLD_DATA = frozenset({*sys.stdlib_module_names, "numpy", "pandas", "polars", "agentnb"})
_DEEPEST, _MOST_ITEMS = 5, 20_000
_places: ContextVar[dict[str, str] | None] = ContextVar("places", default=None)


@contextmanager
def granted(files: Iterable[str], root: Path) -> Iterator[None]:
    """What is packed meanwhile refers to these files and their folders by their paths as typed."""
    typed = {str(path) for file in map(PurePosixPath, files) for path in (file, *file.parents)}
    forms = (os.path.abspath, os.path.realpath)
    token = _places.set({form(root / path): path for path in sorted(typed, reverse=True) for form in forms})
    try:
        yield
    finally:
        _places.reset(token)


def reduce_with_paths(value: Any, is_left_alone: Callable[[type], bool]) -> tuple[Any, ...] | None:
    """Return how a library's object is pickled while any file is granted."""
    kind = type(value)
    if not (places := _places.get()) or str(kind.__module__).partition(".")[0] in _HOLD_DATA:
        return None
    if isinstance(value, type | FunctionType | ModuleType) or is_left_alone(kind):
        return None
    reduction = value.__reduce_ex__(5)
    if isinstance(reduction, str):
        return None
    return reduction[0], *(_moved(part, places, _DEEPEST) for part in reduction[1:3]), *reduction[3:]


def _moved(part: Any, places: dict[str, str], depth: int) -> Any:
    """A container with no such path stays the same object, which others may share."""
    if type(part) is str:
        return places.get(part, part)
    if isinstance(part, PurePath):
        return Path(places[str(part)]) if str(part) in places else part
    if not depth or type(part) not in (list, tuple, dict) or len(part) > _MOST_ITEMS:
        return part
    items = list(part.values() if type(part) is dict else part)
    moved = [_moved(item, places, depth - 1) for item in items]
    if all(new is old for new, old in zip(moved, items, strict=True)):
        return part
    return dict(zip(part, moved, strict=True)) if type(part) is dict else type(part)(moved)

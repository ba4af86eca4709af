"""A library's object may keep the absolute path of the file that it opened, where the sandbox has none."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

_HOLD_DATA = frozenset({*sys.stdlib_module_names, "numpy", "pandas", "polars", "agentnb"})
_places: ContextVar[dict[str, str] | None] = ContextVar("places", default=None)


def typed_paths(files: Iterable[str], root: Path) -> dict[str, str]:
    """Map the absolute paths of these files, and of their folders, to their paths as typed."""
    typed = {str(path) for file in map(PurePosixPath, files) for path in (file, *file.parents)}
    forms = (os.path.abspath, os.path.realpath)
    return {form(root / path): path for path in sorted(typed, reverse=True) for form in forms}


@contextmanager
def granted(places: dict[str, str]) -> Iterator[None]:
    """What is packed meanwhile refers to these by their paths as typed."""
    token = _places.set(places)
    try:
        yield
    finally:
        _places.reset(token)


def reduce_with_paths(value: Any, is_left_alone: Callable[[type], bool]) -> tuple[Any, ...] | None:
    """Return how a library's handle on a file is pickled. In any other object a path is data."""
    kind = type(value)
    if not (places := _places.get()) or str(kind.__module__).partition(".")[0] in _HOLD_DATA:
        return None
    if not (hasattr(kind, "open") or hasattr(kind, "close")) or is_left_alone(kind):
        return None
    reduction = value.__reduce_ex__(5)
    if isinstance(reduction, str):
        return None
    return reduction[0], *(_moved(part, places, is_state=True) for part in reduction[1:3]), *reduction[3:]


def _moved(part: Any, places: dict[str, str], *, is_state: bool = False) -> Any:
    """Only its attributes and the arguments that it keeps are read, and no list or dict among them."""
    if type(part) is str:
        return places.get(part, part)
    if isinstance(part, PurePath):
        return Path(places[str(part)]) if str(part) in places else part
    if type(part) is tuple:
        return tuple(_moved(item, places) for item in part)
    if type(part) is dict and is_state:
        return {name: _moved(item, places) for name, item in part.items()}
    return part

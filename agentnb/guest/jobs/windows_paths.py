"""For a kernel on Windows: Python's paths take a backslash as a separator, as they do there.

Neither the code nor a value is changed, so what passes here runs unchanged in the notebook.
Native code that opens a string as it is, such as DuckDB, still needs `/`, and case must match the grant.
"""

import re
from collections.abc import Callable
from functools import cache, update_wrapper
from importlib import import_module
from typing import Any

# `os.path`, `pathlib` and `glob` start with `fspath`, and so do the native readers of polars and Arrow.
_TAKE_A_PATH = {
    "builtins": "open",
    "io": "open",
    "os": "fspath open stat lstat access listdir scandir chdir mkdir rmdir remove unlink chmod utime",
    "sqlite3": "connect",
}
_TAKE_TWO_PATHS = {"os": "rename replace"}
_KEYWORDS = ("file", "path", "src", "dst", "database")
_IN_NO_PATH = re.compile(r'[<>"|\x00-\x1f]')  # some readers take either a path or the JSON or HTML itself


@cache
def accept_backslashes() -> None:
    for paths, table in enumerate((_TAKE_A_PATH, _TAKE_TWO_PATHS), start=1):
        for owner, names in table.items():
            for name in names.split():
                module = import_module(owner)
                setattr(module, name, _WithSlashes(getattr(module, name), paths, owner))


class _WithSlashes:
    """Like the built-in that it wraps, it does not become a method in a class, and it pickles by name."""

    def __init__(self, function: Callable[..., Any], paths: int, owner: str) -> None:
        update_wrapper(self, function)
        self._function, self._paths, self.__module__ = function, paths, owner

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        keywords |= {name: _with_slashes(keywords[name]) for name in _KEYWORDS if name in keywords}
        paths = map(_with_slashes, arguments[: self._paths])
        return self._function(*paths, *arguments[self._paths :], **keywords)

    def __reduce__(self) -> str:
        return self._function.__name__


def _with_slashes(path: object) -> object:
    if isinstance(path, str) and "\\" in path and not _IN_NO_PATH.search(path):
        return path.replace("\\", "/")
    return path

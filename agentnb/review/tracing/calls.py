"""Hear of the calls that some code makes to a library. The library is patched only while that code runs.

Other threads and processes are not heard, and hostile code could hide: this finds mistakes, not attacks.
"""

import builtins
import functools
import inspect
import pkgutil
import re
import sys
import sysconfig
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from operator import attrgetter
from types import FrameType, MethodType
from typing import Any


@dataclass(frozen=True)
class Call:
    """One that has returned."""

    name: str  # such as "pandas.DataFrame.merge"
    args: tuple[Any, ...]  # a method's start with its object
    kwargs: Mapping[str, Any]
    result: Any
    line: int  # of the watched code, also if a function that it calls made this call


Watchers = Mapping[str, Callable[[Call], None]]  # by a call's name


@contextmanager
def watching(watchers: Watchers, is_watched: Callable[[str], bool], names: dict[str, Any]) -> Iterator[None]:
    """Watch the code whose filename `is_watched`, and whose globals are `names`.

    A library's own calls are not reported. Nothing that a watcher raises or warns reaches the code.
    """
    with ExitStack() as undo:
        patches = _Patches(watchers, is_watched, names, undo)
        undo.callback(_unwrap, names, set(sys.modules))
        patches.apply()
        if patches.waiting:  # for a library that the code has yet to import
            patches.replace(builtins, "__import__", patches.importing(builtins.__import__))
        yield


class _Patches:
    def __init__(
        self, watchers: Watchers, is_watched: Callable[[str], bool], names: dict[str, Any], undo: ExitStack
    ) -> None:
        self.waiting, self._is_watched, self._names, self._undo = dict(watchers), is_watched, names, undo
        self._thread: int | None = threading.get_ident()  # none while a watcher runs, and afterwards
        undo.callback(setattr, self, "_thread", None)

    def apply(self) -> None:
        self._modules = len(sys.modules)  # most imports load nothing, and unpickling makes many
        for name in list(self.waiting):
            library, *path, attribute = name.split(".")
            if (module := sys.modules.get(library)) is None:
                continue
            watcher = self.waiting.pop(name)
            with suppress(AttributeError):  # not in this version of the library
                owner = attrgetter(".".join(path))(module) if path else module
                original = getattr(owner, attribute)
                wrapper = self._wrap(name, original, watcher, module.__file__)
                self.replace(owner, attribute, wrapper)
                if not path:  # `from pandas import merge` may have run already
                    self._names.update(
                        {key: wrapper for key, value in self._names.items() if value is original}
                    )

    def replace(self, owner: Any, attribute: str, new: object) -> None:
        old = vars(owner).get(attribute)
        setattr(owner, attribute, new)
        self._undo.callback(_restore, owner, attribute, new, old)

    def importing(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                module = original(*args, **kwargs)
            except BaseException as error:
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            if len(sys.modules) != self._modules and self._line(sys._getframe().f_back):
                self.apply()
            return module

        # Python leaves its import machinery out of a warning's stack.
        wrapper.__code__ = wrapper.__code__.replace(co_filename="<frozen importlib._bootstrap>")
        return wrapper

    def _wrap(self, name: str, original: Any, watcher: Callable[[Call], None], home: str | None) -> Any:
        is_inner = bool(re.search(r"\._[a-z_]*[a-z]$", name))  # so only the library calls it
        takes_level = name.endswith(".query")  # it looks for `@name` among its caller's variables

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                deeper = {"level": kwargs.get("level", 0) + 1} if takes_level else {}
                result = original(*args, **kwargs | deeper)
            except BaseException as error:
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise
            if line := self._line(sys._getframe().f_back, is_inner):
                self._tell(watcher, Call(name, args, kwargs, result, line))
            return result

        # A library puts its warnings on the first line outside its own files, which must stay the user's.
        wrapper.__code__ = wrapper.__code__.replace(co_filename=home or "")
        return functools.wraps(original)(_Wrapper(wrapper))

    def _line(self, frame: FrameType | None, is_inner: bool = False) -> int:
        """Return the watched line that a call from this frame is made for, or 0. A native thread has none."""
        while frame and (
            frame.f_code.co_name == "pipe" or (is_inner and _is_library(frame.f_code.co_filename))
        ):
            frame = frame.f_back
        if self._thread != threading.get_ident() or not frame or _is_library(frame.f_code.co_filename):
            return 0
        while frame and not self._is_watched(frame.f_code.co_filename):
            frame = frame.f_back
        return frame.f_lineno if frame else 0

    def _tell(self, watcher: Callable[[Call], None], call: Call) -> None:
        thread, self._thread = self._thread, None
        try:
            with quietly():
                watcher(call)
        finally:
            self._thread = thread


@contextmanager
def quietly() -> Iterator[None]:
    """Let no error or warning out. `catch_warnings` would make Python forget which ones it has shown."""
    filters: Any = warnings.filters
    filters.insert(0, quiet := ("ignore", None, Warning, None, 0))
    try:
        with suppress(Exception):
            yield
    finally:
        filters.remove(quiet)


class _Wrapper(functools.partial[Any]):
    """The code may keep one, as a fitted pipeline keeps its functions. It is saved as what it wraps."""

    __wrapped__: Any

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__)  # from which pandas learns what to pass

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (f"{self.__wrapped__.__module__}:{self.__wrapped__.__qualname__}",)


@functools.cache
def _is_library(filename: str) -> bool:
    return "-packages" in filename or filename.startswith((sysconfig.get_path("stdlib"), "<frozen "))


def _unwrap(names: dict[str, Any], old_modules: set[str]) -> None:
    """The code, or a module that it imported, may have bound a wrapper to a name."""
    new = (getattr(sys.modules.get(name), "__dict__", {}) for name in sys.modules.keys() - old_modules)
    for space in (names, *new):
        space.update(
            {key: value.__wrapped__ for key, value in list(space.items()) if type(value) is _Wrapper}
        )


def _restore(owner: Any, attribute: str, ours: object, old: object) -> None:
    """A patch that the code itself made is left to it."""
    if vars(owner).get(attribute) is ours:
        delattr(owner, attribute) if old is None else setattr(owner, attribute, old)

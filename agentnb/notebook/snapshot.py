"""A value as it is now, to compare with later or to go back to. Taking one runs no code of the user's."""

import copy
import dis
import io
import math
import pickle
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

# Each keeps a snapshot to about a tenth of a second.
MOST_ITEMS = 10_000_000  # in tables and arrays
_MOST_BYTES = 2_000_000  # of all else, pickled
_MOST_OBJECTS = 10_000  # that are not Python's own containers and scalars

_DATA_LIBRARIES = {"numpy", "pandas", "polars"}
_PLAIN_MODULES = {"__main__", "builtins", "collections", "types", "typing", "abc", "datetime", "decimal"}
_PICKLING_HOOKS = {"__reduce__", "__reduce_ex__", "__getstate__", "__getnewargs__", "__getnewargs_ex__"}


class Snapshot:
    """Plain data is pickled. Tables are copied by their libraries, and all else is only referred to."""

    def __init__(self, value: Any) -> None:
        self.is_whole = True  # so that no change can go unseen
        self.is_too_large = False
        self.globals: dict[str, bool] = {}  # that the notebook's functions in it use; True if one assigns it
        self._items = self._objects = 0
        self._data = bytearray()
        self._held: list[Callable[[], object]] = []
        pickler = _Pickler(self, protocol=5)
        pickler.reduce = self._reduce
        try:
            pickler.dump(_Text(value) if type(value) in (str, bytes) else value)
        except Exception as error:  # or it holds a generator, a file or a connection
            self.is_whole, self.is_too_large = False, isinstance(error, OverflowError)
            self._data, self._held = bytearray(), []

    def differs_from(self, value: object) -> bool:
        """Whether it is seen to. That is never so if nothing could be kept."""
        from agentnb.values.comparing.compare import same

        if not self._data:
            return False
        now = Snapshot(value)
        pairs = zip(self._held, now._held, strict=True)
        return now._data != self._data or not all(same(old(), new()) for old, new in pairs)

    def restored(self) -> object:
        unpickler = _Unpickler(io.BytesIO(self._data))
        unpickler.held = self._held
        return unpickler.load()

    def write(self, data: bytes) -> None:
        if len(self._data) + len(data) > _MOST_BYTES:
            raise OverflowError
        self._data += data

    def _reduce(self, value: Any) -> Any:
        self._objects += 1
        if self._objects > _MOST_OBJECTS:
            raise OverflowError
        kept = value
        kind: Any = type(value)
        if kind is _Text:
            kept = value.text
        elif value is _held:
            return NotImplemented
        elif _is_code(value):
            self._follow(value, {id(value)})
        elif _is_plain(kind):
            return NotImplemented
        elif _is_table(kind):
            kept = self._copy(value)
        elif not is_constant(value):
            self.is_whole = False
            return self._hold(weakref.ref(value))  # so that the cell can still free it
        return self._hold(lambda: kept)

    def _hold(self, reference: Callable[[], object]) -> Any:
        self._held.append(reference)
        return _held, (len(self._held) - 1,)

    def _copy(self, table: Any) -> object:
        self._items += math.prod(table.shape)
        if self._items > MOST_ITEMS:
            raise OverflowError
        self.is_whole &= not _holds_objects(table)
        return copy.copy(table)

    def _follow(self, code: Any, seen: set[int]) -> None:
        """Note the globals that it uses. State in a class, a closure or a default is not copied."""
        if type(code) is FunctionType and code.__globals__.get("__name__") == "__main__":
            for name, is_assigned in _globals_of(code.__code__):
                self.globals[name] = is_assigned or self.globals.get(name, False)
        for part in _parts_of(code):
            if not is_constant(part):
                self.is_whole = False
            elif _is_code(part) and id(part) not in seen:
                seen.add(id(part))
                self._follow(part, seen)


class _Text:
    """Pickle would copy a string, which never changes and may be long."""

    def __init__(self, text: str | bytes) -> None:
        self.text = text


def _held(index: int) -> object:
    """Stands, in a snapshot's pickle, for an object that is kept beside it."""
    raise NotImplementedError


class _Pickler(pickle.Pickler):
    reduce: Callable[[object], Any]

    def reducer_override(self, value: object) -> Any:
        return self.reduce(value)


class _Unpickler(pickle.Unpickler):
    held: list[Callable[[], object]]

    def find_class(self, module: str, name: str) -> Any:
        """`_held` is the one name in the pickle."""
        return self._find

    def _find(self, index: int) -> object:
        if (found := self.held[index]()) is None:
            raise ReferenceError("it has been freed")
        return found


def is_own_code(value: Any) -> bool:
    """Whether it is a function or class of the notebook, or an instance of such a class."""
    owner = value if issubclass(type(value), type | FunctionType) else type(value)
    return bool(owner.__module__ == "__main__")


def is_constant(value: Any) -> bool:
    """Python asks of a type that hashes by value that it never change. Only some libraries keep to that."""
    from agentnb.values.lazy.tables import engine_of

    kind: Any = type(value)
    library = _library_of(kind)
    if value is None or _is_code(value) or engine_of(value):
        return True
    if issubclass(kind, tuple):
        return len(value) <= _MOST_OBJECTS and all(map(is_constant, value))
    if library == "pyarrow":
        return hasattr(kind, "nbytes")
    is_hashed = kind.__hash__ not in (None, object.__hash__) and kind not in (MethodType, BuiltinFunctionType)
    return is_hashed and (library in sys.stdlib_module_names or library in _DATA_LIBRARIES)


def _is_code(value: Any) -> bool:
    kind = type(value)
    if kind is BuiltinFunctionType:  # but `rows.append` stands for `rows`
        return value.__self__ is None or issubclass(type(value.__self__), ModuleType | type)
    return issubclass(kind, type | FunctionType | ModuleType) or (
        callable(value) and _library_of(kind) == "numpy"
    )


def _parts_of(code: Any) -> list[object]:
    parts: list[Any] = []
    if type(code) is FunctionType and code.__globals__.get("__name__") != "__main__":
        parts += [code.__wrapped__] if hasattr(code, "__wrapped__") else []
    elif type(code) is FunctionType:
        parts += [*(code.__defaults__ or ()), *(code.__kwdefaults__ or {}).values()]
        for cell in code.__closure__ or ():
            with suppress(ValueError):  # it is empty
                parts.append(cell.cell_contents)
    elif issubclass(type(code), type) and is_own_code(code):
        members = [part for name, part in vars(code).items() if callable(part) or name[0] != "_"]
        inner = {property: "fget", staticmethod: "__func__", classmethod: "__func__"}
        parts += [getattr(part, inner[type(part)]) if type(part) in inner else part for part in members]
        parts = [*code.__bases__, *(part for part in parts if not hasattr(type(part), "__set__"))]
    return parts


@lru_cache(maxsize=1024)
def _globals_of(code: CodeType) -> set[tuple[str, bool]]:
    """Each global's name, and whether the code assigns it."""
    uses = (step for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL"))
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return {(step.argval, step.opname != "LOAD_GLOBAL") for step in uses}.union(*map(_globals_of, inner))


def _library_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


@lru_cache(maxsize=256)
def _is_plain(kind: type) -> bool:
    """Whether pickling it runs no code but Python's own."""
    return all(
        base.__module__ in _PLAIN_MODULES and not (is_own_code(base) and _PICKLING_HOOKS & vars(base).keys())
        for base in kind.__mro__
    )


def _is_table(kind: type) -> bool:
    marks = ("shape", "__len__", "__copy__")
    return _library_of(kind) in _DATA_LIBRARIES and all(hasattr(kind, mark) for mark in marks)


def _holds_objects(table: Any) -> bool:
    """A copy of a table shares the lists and the like in its cells."""
    library = _library_of(type(table))
    if library != "pandas":
        return library == "numpy" and table.dtype.hasobject
    from pandas.api.types import infer_dtype

    kinds = table.dtypes if table.ndim == 2 else [table.dtype]
    columns = (table.iloc[:, n] if table.ndim == 2 else table for n, kind in enumerate(kinds) if kind == "O")
    return any(infer_dtype(column) in ("mixed", "mixed-integer") for column in columns)

"""Values on their way into the sandbox, by pickle: exact, and safe in this direction only."""

import datetime as dt
import io
import pickle
import site
import struct
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Set
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from agentnb.databases import remote_engine
from agentnb.databases.sources import Source, source_of
from agentnb.gc_pause import gc_paused
from agentnb.values.lazy import ibis_engine, spark_session, tables
from agentnb.values.lazy.duckdb_engine import DuckDBEngine
from agentnb.values.packing.granted_paths import reduce_with_paths
from agentnb.values.packing.pickle_reducers import reduce_class, reduce_object

_LENGTH = struct.Struct(">Q")
_ALIGNMENT = 64  # Arrow and SIMD code want their buffers aligned
_CELLS = frozenset({dt.date, dt.datetime, dt.time, dt.timedelta, Decimal})  # which come by the million
_SUBCLASSES: set[type] = set()  # keeps them alive, since a class refers to its subclasses weakly
IMPORTABLE: ContextVar[Collection[str]] = ContextVar("importable", default=())

Substitute = Callable[[object], tuple[int, ...]]  # what is pickled in an object's place, if anything


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Packed:
    """Large buffers are views of the value's own memory, so packing a table copies next to nothing."""

    chunks: list[memoryview]
    carried: list[str]  # the globals that its functions take along
    spark: dict[str, str] = field(default_factory=dict)  # the session's settings, if it needs Spark
    ids: Set[int] = frozenset()  # of all the objects in it, if they were asked for
    databases: list[Source] = field(default_factory=list)  # the live ones, of which it holds only a number
    own: list[Any] = field(default_factory=list)  # the user's functions and classes in it

    @property
    def size(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)


@cache
def library_folders() -> tuple[Path, ...]:
    """Where this interpreter's installed packages are."""
    known = {*site.getsitepackages(), site.getusersitepackages()}
    paths = [p for p in sys.path if p in known or Path(p).name in ("site-packages", "dist-packages")]
    return tuple(dict.fromkeys(Path(p).absolute() for p in paths if Path(p).is_dir()))


@contextmanager
def importable(packages: Collection[str]) -> Iterator[None]:
    """These count as libraries. By value, a class of theirs would not be the one that the sandbox imports."""
    token = IMPORTABLE.set(packages)
    try:
        yield
    finally:
        IMPORTABLE.reset(token)


def is_local(module: ModuleType) -> bool:
    """A helper beside the notebook or an editable install, which the sandbox cannot import."""
    if not (file := vars(module).get("__file__")):
        return False
    return _is_local(module.__name__, file) and module.__name__.partition(".")[0] not in IMPORTABLE.get()


@cache
def _is_local(name: str, file: str) -> bool:
    if name.partition(".")[0] in ("agentnb", "__main__", *sys.stdlib_module_names):
        return False
    return {*library_folders(), Path(sysconfig.get_path("stdlib"))}.isdisjoint(Path(file).parents)


def is_own(definition: Any) -> bool:
    """Whether a class or function is the user's, and not one that the sandbox can import."""
    module = sys.modules.get(definition.__module__)
    is_nested = "<locals>" in getattr(definition, "__qualname__", "")
    return is_nested or module is None or module.__name__ == "__main__" or is_local(module)


@dataclass(frozen=True)
class _GlobalsOf:
    """Stands in the pickle for a module's globals."""

    module: str
    basics: dict[str, Any]  # such as `__name__`

    def __reduce__(self) -> tuple[Any, ...]:
        return _GlobalsOf, (self.module, self.basics)


@dataclass
class Scope:
    """Inputs that are unpacked into one scope share their globals, as they did in the notebook."""

    modules: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, object] = field(default_factory=dict)  # the inputs, by their names in the notebook


class _Unpickler(pickle.Unpickler):
    scope: Scope

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _GlobalsOf.__name__):
            return lambda module, basics: self.scope.modules.setdefault(module, basics)
        return super().find_class(module, name)


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, limit: int, substitute: Substitute | None) -> None:
        self._substitute = substitute
        self.stream: list[memoryview] = []
        self.buffers: list[memoryview] = []
        self.carried: dict[str, None] = {}
        self.spark: dict[str, str] = {}
        self.databases: list[Source] = []
        self.by_value: list[ModuleType] = []
        self.own: list[Any] = []
        self._classes: list[type] = []
        self._reads_subclasses = False
        self._room = limit
        super().__init__(self, protocol=5, buffer_callback=lambda b: self._keep(b.raw(), self.buffers))

    def write(self, data: bytes) -> None:
        self._keep(memoryview(data).cast("B"), self.stream)

    def _keep(self, view: memoryview, where: list[memoryview]) -> None:
        self._room -= view.nbytes
        if self._room < 0:
            raise TooLarge
        where.append(view)

    def dump_with_subclasses(self, value: object) -> None:
        try:
            self.dump(value)
            for subclass in self.subclasses():
                self.dump(subclass)
        finally:
            for module in self.by_value:
                cloudpickle.unregister_pickle_by_value(module)

    def subclasses(self) -> Iterator[type]:
        """Those that a function could find by `__subclasses__()`. The list grows as they are pickled."""
        for kind in self._classes:
            if self._reads_subclasses:
                yield from filter(is_own, type.__subclasses__(kind))

    def _reduce_lazy(self, value: Any) -> tuple[Any, ...] | None:
        """A plan reads files and servers that the sandbox cannot reach, so its rows go in its place."""
        if spark_session.is_session(value):
            self.spark = spark_session.shared_settings(value)
            return spark_session.current, ()
        ibis_engine.refuse_backend(value)
        if not (engine := tables.engine_of(value)):
            return None
        if not (snapshot := tables.collect(engine, value, self._room)):
            raise TooLarge
        if tables.needs_spark(value):
            self.spark = spark_session.shared_settings(value.sparkSession)
        if engine.kind == DuckDBEngine.kind:
            from agentnb.values.snapshots import duckdb_session

            return duckdb_session.restore_relation, (duckdb_session.of_relation(value), snapshot)
        return tables.restore, (engine.kind, snapshot)

    def _is_left_alone(self, kind: type) -> bool:
        """In the user's own objects a path is data."""
        return kind in self.dispatch_table or is_own(kind)

    def reducer_override(self, value: Any) -> Any:
        if type(value) in _CELLS:
            return NotImplemented
        if self._substitute and (mark := self._substitute(value)):
            return tuple, (mark,)
        if source := source_of(value):
            self.databases.append(source)
            return remote_engine.reduce(source)
        if reduction := self._reduce_lazy(value) or reduce_object(value, is_own):
            return reduction
        if reduction := reduce_with_paths(value, self._is_left_alone):
            return reduction
        if isinstance(value, ModuleType | FunctionType | type):
            module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            local = module is not None and is_local(module)
            if module and local and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self.by_value.append(module)
            is_users = local or getattr(value, "__module__", None) == "__main__"
            if is_users and value is not module:
                self.own.append(value)
            if isinstance(value, FunctionType) and is_users:
                used = (name for name in names_in(value.__code__) if name in value.__globals__)
                self.carried |= {n: None for n in used if not isinstance(value.__globals__[n], ModuleType)}
        reduction = super().reducer_override(value)
        if reduction is NotImplemented or len(reduction) < 6:  # it travels by name
            return reduction
        if isinstance(value, type):
            self._classes.append(value)
            return reduce_class(value, reduction, is_own)
        self._reads_subclasses |= "__subclasses__" in names_in(value.__code__)
        return _with_shared_globals(value, reduction)


def _with_shared_globals(function: FunctionType, reduction: tuple[Any, ...]) -> tuple[Any, ...]:
    make, (code, basics, *others), *rest = reduction
    name = function.__globals__.get("__name__", "")
    if getattr(sys.modules.get(name), "__dict__", None) is not function.__globals__:
        return reduction
    return make, (code, _GlobalsOf(name, basics), *others), *rest


def _notebook_names(value: object) -> list[str]:
    if isinstance(value, int | float | str | bytes | None):  # equal ones are often one object by chance
        return []
    variables = list(vars(sys.modules["__main__"]).items())
    return [name for name, other in variables if other is value and not name.startswith("_")]


def names_in(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for nested in inner for name in names_in(nested))]


def pack(
    value: object, limit: int, substitute: Substitute | None = None, *, with_ids: bool = False
) -> Packed:
    """Raises TooLarge as soon as `limit` bytes are passed, and whatever pickle raises."""
    pickler = Pickler(limit, substitute)
    pickler.dump_with_subclasses((value, _notebook_names(value)))
    parts = [pickler.stream, *([buffer] for buffer in pickler.buffers)]
    sizes = [sum(view.nbytes for view in part) for part in parts]
    table = struct.pack(f">{len(sizes) + 1}Q", len(sizes), *sizes)
    chunks = []
    for part, size in zip([[memoryview(table)], *parts], [len(table), *sizes], strict=True):
        chunks += [*part, memoryview(bytes(-size % _ALIGNMENT))]
    ids = frozenset(pickler.memo.copy() if with_ids else ())
    # The pickler refers to itself; emptied, it does not keep a large value alive until the next collection.
    pickler.stream, pickler.buffers = [], []
    pickler.clear_memo()
    return Packed(chunks, list(pickler.carried), pickler.spark, ids, pickler.databases, pickler.own)


@gc_paused()
def unpack(blob: memoryview, scope: Scope | None = None) -> object:
    """For the sandbox alone. The kernel never unpickles."""
    (count,) = _LENGTH.unpack_from(blob)
    parts, start = [], 0
    for size in (_LENGTH.size * (count + 1), *struct.unpack_from(f">{count}Q", blob, _LENGTH.size)):
        parts.append(blob[start : start + size])
        start += size + -size % _ALIGNMENT
    unpickler = _Unpickler(stream := io.BytesIO(parts[1]), buffers=parts[2:])
    unpickler.scope = scope = scope or Scope()
    value, names = unpickler.load()
    while stream.tell() < len(parts[1]):
        _SUBCLASSES.add(unpickler.load())
    scope.variables |= dict.fromkeys(names, value)
    scope.modules.get("__main__", {}).update(scope.variables)
    return value

"""Values on their way into the sandbox, by pickle: exact, and safe in this direction only."""

import pickle
import site
import struct
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

_LENGTH = struct.Struct(">Q")
_ALIGNMENT = 64  # Arrow and SIMD code want their buffers aligned


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Packed:
    """Large buffers are views of the value's own memory, so packing a table copies next to nothing."""

    chunks: list[memoryview]
    carried: list[str]  # the globals that its functions take along

    @property
    def size(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)


@cache
def library_folders() -> tuple[Path, ...]:
    """Where this interpreter's installed packages are."""
    known = {*site.getsitepackages(), site.getusersitepackages()}
    paths = [p for p in sys.path if p in known or Path(p).name in ("site-packages", "dist-packages")]
    return tuple(dict.fromkeys(Path(p).absolute() for p in paths if Path(p).is_dir()))


def is_local(module: ModuleType) -> bool:
    """A helper beside the notebook or an editable install, which the sandbox cannot import."""
    file = vars(module).get("__file__")
    return bool(file) and _is_local(module.__name__, file)


@cache
def _is_local(name: str, file: str) -> bool:
    if name.partition(".")[0] in ("agentnb", "__main__", *sys.stdlib_module_names):
        return False
    return {*library_folders(), Path(sysconfig.get_path("stdlib"))}.isdisjoint(Path(file).parents)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, limit: int) -> None:
        self.stream: list[memoryview] = []
        self.buffers: list[memoryview] = []
        self.carried: dict[str, None] = {}
        self.by_value: list[ModuleType] = []
        self._room = limit
        super().__init__(self, protocol=5, buffer_callback=lambda b: self._keep(b.raw(), self.buffers))

    def write(self, data: bytes) -> None:
        self._keep(memoryview(data).cast("B"), self.stream)

    def _keep(self, view: memoryview, where: list[memoryview]) -> None:
        self._room -= view.nbytes
        if self._room < 0:
            raise TooLarge
        where.append(view)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType | FunctionType | type):
            module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
            local = module is not None and is_local(module)
            if module and local and module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self.by_value.append(module)
            if isinstance(value, FunctionType) and (local or value.__module__ == "__main__"):
                used = (name for name in _names(value.__code__) if name in value.__globals__)
                self.carried |= {n: None for n in used if not isinstance(value.__globals__[n], ModuleType)}
        return super().reducer_override(value)


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]


def pack(value: object, limit: int) -> Packed:
    """Raises TooLarge as soon as `limit` bytes are passed, and whatever pickle raises."""
    pickler = _Pickler(limit)
    try:
        pickler.dump(value)
    finally:
        for module in pickler.by_value:
            cloudpickle.unregister_pickle_by_value(module)
    parts = [pickler.stream, *([buffer] for buffer in pickler.buffers)]
    sizes = [sum(view.nbytes for view in part) for part in parts]
    table = struct.pack(f">{len(sizes) + 1}Q", len(sizes), *sizes)
    chunks = []
    for part, size in zip([[memoryview(table)], *parts], [len(table), *sizes], strict=True):
        chunks += [*part, memoryview(bytes(-size % _ALIGNMENT))]
    # The pickler refers to itself; emptied, it does not keep a large value alive until the next collection.
    pickler.stream, pickler.buffers = [], []
    pickler.clear_memo()
    return Packed(chunks, list(pickler.carried))


def unpack(blob: memoryview) -> object:
    """For the sandbox alone. The kernel never unpickles."""
    (count,) = _LENGTH.unpack_from(blob)
    parts, start = [], 0
    for size in (_LENGTH.size * (count + 1), *struct.unpack_from(f">{count}Q", blob, _LENGTH.size)):
        parts.append(blob[start : start + size])
        start += size + -size % _ALIGNMENT
    return pickle.loads(parts[1], buffers=parts[2:])

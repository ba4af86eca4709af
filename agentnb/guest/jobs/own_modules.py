"""Let a job import the user's own modules."""

import os
import sys
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import NoReturn

from agentnb.protocol.job import MODULES_FOLDER, Sources
from agentnb.values.packing.pack import IMPORTABLE


def install(sources: Sources, home: Path) -> None:
    """Put them first on the path, also for a new Python. Granted files start from the working folder."""
    if not sources.files:
        return
    folder = home / MODULES_FOLDER
    code = {str(folder / name): source for name, source in sources.files}
    for name, _ in (*sources.files, *sources.granted):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    for path, source in code.items():
        Path(path).write_bytes(source)
    for name, granted in sources.granted:
        (folder / name).symlink_to(os.path.abspath(granted))

    class Loader(SourceFileLoader):
        """It reads no file: generated code that runs beside a judge could have changed one."""

        def get_code(self, name: str) -> CodeType:
            if self.path not in code:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            return self.source_to_code(code[self.path], self.path)

    def finder_for(path: str) -> FileFinder:
        if not Path(path).is_relative_to(folder):
            raise ImportError
        return FileFinder(path, (Loader, [".py"]))

    sys.path_hooks.insert(0, finder_for)
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = ":".join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    IMPORTABLE.set({name.partition("/")[0].removesuffix(".py") for name, _ in sources.files})


class InputFinder:
    """The last resort of `from helpers import double`, where `double` is an input and came by value."""

    def __init__(self) -> None:
        self._modules: dict[str, dict[str, object]] = {}

    def offer(self, value: object) -> None:
        if isinstance(value, FunctionType | type):
            self._modules.setdefault(str(value.__module__), {}).setdefault(value.__qualname__, value)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_known = any(f"{module}.".startswith(f"{name}.") for module in self._modules)
        return ModuleSpec(name, self, is_package=True) if is_known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def anything_else(name: str) -> NoReturn:
            if name.startswith("__") and name != "__all__":
                raise AttributeError(name)
            raise ModuleNotFoundError(f"No module named {module.__name__!r}")

        # With a file outside the libraries, what it holds is pickled by value again.
        own = {"__getattr__": anything_else, "__file__": "<inputs>"}
        vars(module).update(self._modules.get(module.__name__, {}) | own)

"""A sandbox runs this file first. It reads the rest of the guest from stdin, so no image contains that."""

import binascii
import importlib.util
import json
import marshal
import os
import site
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class Sources:
    """This finder imports the modules that the kernel sent."""

    def __init__(self, files: dict[str, dict[str, str]]) -> None:
        self._files = files

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        path = next((p for p in (f"{stem}/__init__.py", f"{stem}.py") if p in self._files), None)
        if path is None:
            return None
        return importlib.util.spec_from_loader(name, self, origin=path, is_package="__init__" in path)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        path = getattr(module.__spec__, "origin", "")
        if code := self._files[path].get("code"):
            exec(marshal.loads(binascii.a2b_base64(code)), vars(module))
        else:
            exec(compile(self._files[path]["source"], path, "exec"), vars(module))


def receive(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    return data


if __name__ == "__main__":
    greeting = json.loads(receive(int.from_bytes(receive(8), "big")))
    libraries = [folder for folder in os.environ.get("PYTHONPATH", "").split(":") if folder]
    sys.path.sort(key=libraries.__contains__)  # behind the standard library, as in the kernel
    for folder in libraries:
        site.addsitedir(folder)
    # The finder of an editable install points into its project, which cannot be read here.
    sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in finder.__module__]
    sys.meta_path.insert(0, Sources(greeting.pop("modules")))
    if lacking := [name for name in greeting.pop("needs") if not importlib.util.find_spec(name)]:
        sys.exit(f"its Python lacks {', '.join(lacking)}")

    from agentnb.guest.supervisor.start import start

    start(**greeting)

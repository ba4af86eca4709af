"""Set a library up once it is imported, so that a job which does not use it does not pay for it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def after_import(name: str, set_up: Callable[[Any], object]) -> None:
    if name in sys.modules:
        set_up(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Hook(name, set_up))


class _Hook:
    """It passes for the module's finder and then for its loader, each time handing over to the real one."""

    def __init__(self, name: str, set_up: Callable[[Any], object]) -> None:
        self._name, self._set_up, self._is_asking = name, set_up, False

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name != self._name or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_asking = False
        if not spec:
            return None
        self._loader, spec.loader = spec.loader, self
        found: ModuleSpec = spec
        return found

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = vars(module)["__spec__"].loader = self._loader
        self._loader.exec_module(module)
        self._set_up(module)

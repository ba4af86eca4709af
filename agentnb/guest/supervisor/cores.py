"""Code that asks how many cores there are is told how many it may use, and not the machine's number."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_PROCESSORS = ("SC_NPROCESSORS_ONLN", "SC_NPROCESSORS_CONF")
# Python cannot count physical cores, so these do it for all other libraries, from the hardware's topology.
_TOPOLOGY_READERS = {
    "joblib.externals.loky.backend.context": "_count_physical_cores_linux",
    "psutil._pslinux": "cpu_count_cores",
}


def limit_to(cpus: int) -> None:
    """Call it before any library is imported. It is no guard."""
    count, real_sysconf = min(cpus, len(os.sched_getaffinity(0))), os.sysconf

    def cpu_count() -> int:
        return count

    def sysconf(name: str | int, /) -> int:
        return count if name in _PROCESSORS else real_sysconf(name)

    class Finder:
        def find_spec(self, name: str, path: Any, *_: object) -> ModuleSpec | None:
            if name not in _TOPOLOGY_READERS or not (spec := PathFinder.find_spec(name, path)):
                return None
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                setattr(module, _TOPOLOGY_READERS[name], cpu_count)

            loader.exec_module = exec_module
            return spec

    for name, function in {
        "cpu_count": cpu_count,
        "process_cpu_count": cpu_count,
        "sysconf": sysconf,
    }.items():
        if hasattr(os, name):
            setattr(os, name, function)
    sys.meta_path.insert(0, Finder())

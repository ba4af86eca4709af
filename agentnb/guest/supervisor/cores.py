"""Code that asks how many cores there are is told how many it may use, and not the machine's number."""

import os
from functools import partial

from agentnb.libraries.after_import import after_import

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

    for name, function in {
        "cpu_count": cpu_count,
        "process_cpu_count": cpu_count,
        "sysconf": sysconf,
    }.items():
        if hasattr(os, name):
            setattr(os, name, function)
    for module, reader in _TOPOLOGY_READERS.items():
        after_import(module, partial(_replace, reader, cpu_count))


def _replace(name: str, function: object, module: object) -> None:
    setattr(module, name, function)

"""This back end needs no engine or namespace: the guest confines itself with Landlock and seccomp."""

import ctypes
import errno
import json
import os
import platform
import sys
import tempfile
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from agentnb import seccomp
from agentnb.protocol.landlock import ARGUMENT, NEWEST, Policy
from agentnb.sandbox.backends.handover import by_descriptor
from agentnb.sandbox.backends.interface import TOOLS, Abilities, OnStatus, SandboxSpec, Stream, Unavailable
from agentnb.sandbox.backends.mounts import kernel_environment
from agentnb.sandbox.backends.process import ProcessStream, spawn

_CREATE_RULESET, _ASK_VERSION = 444, 1
_NEEDED = "Landlock needs Linux 5.13 or later on x86-64 or ARM64"


class Landlock:
    name = "landlock"

    def __init__(self) -> None:
        if sys.platform != "linux" or platform.machine() not in seccomp.MACHINES or sys.maxsize < 2**32:
            raise Unavailable(f"{_NEEDED}.")
        self._version = min(version(), NEWEST)
        caveats = (
            "Code runs as you. It can see which of your files exist, but not read them.",
            "Memory, CPU time and scratch space are capped by measurement only. Scratch space is on disk.",
            "No Spark, no absolute path in --file or --write, and --allow-host serves Python's sockets only.",
            *["You are root, so processes too are capped by measurement only."] * (os.getuid() == 0),
            *["Before Linux 6.12, only Python's os.kill can signal a child process."] * (self._version < 6),
            *["Before Linux 5.19, code cannot rename a file into another folder."] * (self._version < 2),
        )
        # The guest works out its own cap on processes, since here it counts the user's other ones.
        self.abilities = Abilities(blocks_network=False, has_mounts=False, caveats=caveats)

    def start(self, spec: SandboxSpec, progress: OnStatus) -> Stream:
        environment = kernel_environment(spec)
        scratch = str(Path(tempfile.gettempdir(), f"agentnb-{uuid.uuid4().hex[:16]}").resolve())
        policy = Policy(self._version, scratch, list(environment.mounts.values()), environment.masks)
        tools = "".join(f"{os.path.dirname(tool)}:" for tool in spec.tools)
        variables = {
            "HOME": scratch,
            "TMPDIR": scratch,
            "PATH": environment.variables["PATH"].replace(f"{TOOLS}:", tools),
            "JOBLIB_MULTIPROCESSING": "0",  # its processes need /dev/shm, so it runs one job at a time
            "GIT_CONFIG_NOSYSTEM": "1",
            "POLARS_ALLOW_UNSECURED_TEMP_DIR": "1",  # or it panics when its `chmod` does nothing
            # Without this DuckDB must read /proc/self/cgroup, which a child process cannot.
            "SLURM_MEM_PER_NODE": str(spec.memory // 10**6),
        }
        python, *arguments = spec.command(environment.python)
        # -S, since the base interpreter's own packages cannot be made to look absent.
        command = [python, "-S", *arguments, ARGUMENT, json.dumps(asdict(policy))]

        def remove_if_empty() -> None:  # the guest's watchdog does this, unless it was killed
            with suppress(OSError):
                os.rmdir(scratch)

        with by_descriptor() as handover:
            process = spawn(
                command, spec.variables | environment.variables | variables, [int(handover.address)]
            )
            return ProcessStream(process, handover, remove_if_empty)


def version() -> int:
    """Return the running Linux's version of Landlock."""
    libc = ctypes.CDLL(None, use_errno=True)
    if (found := int(libc.syscall(*map(ctypes.c_long, (_CREATE_RULESET, 0, 0, _ASK_VERSION))))) > 0:
        return found
    if ctypes.get_errno() == errno.EOPNOTSUPP:
        raise Unavailable(
            "Landlock is switched off. Add `landlock` to `lsm=` on Linux's command line, and reboot."
        )
    raise Unavailable(
        f"{_NEEDED}, and {platform.release()} does not offer it here. gVisor has none, "
        "and the seccomp profile of an old container engine denies it. Upgrade Linux or the engine."
    )

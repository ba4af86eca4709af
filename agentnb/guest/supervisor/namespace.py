"""In namespaces of its own, the supervisor removes every trace of an attempt and proves that none is left."""

import os
import resource
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agentnb.guest.supervisor.isolation import remove
from agentnb.protocol.job import SCRATCH

# Kernel objects that outlive their process, a line each.
_IPC_TABLES = ("sysvipc/shm", "sysvipc/sem", "sysvipc/msg")
_INODE = 1024  # bytes of memory that even an empty file takes


class Namespace:
    """Only PID 1 can make one. Anywhere else it would kill the user's processes and empty the real /tmp."""

    scratch = Path(SCRATCH[0])
    denies_signals = False

    def __init__(self, folders: Iterable[str], denies_sockets: bool) -> None:
        if os.getpid() != 1 or os.getuid() == 0:
            sys.exit("the supervisor must be PID 1 of its own namespace, and not root")
        self.denies_sockets = denies_sockets
        self._folders = [Path(f) for f in (*SCRATCH, *folders, "/dev/mqueue") if os.access(f, os.W_OK)]
        # What is there from the start leads to mounts, such as a venv under /tmp.
        self._mount_points = {entry for folder in self._folders for entry in folder.iterdir()}
        self._initial = self._state()

    def confine_worker(self) -> None:
        pass

    def admit(self, job: int) -> None:
        pass

    def confine_job(self, processes: int) -> None:
        pass

    def freeze_metadata(self) -> None:
        pass

    def processes(self) -> list[int]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]

    def kill_all(self, job: int, waiting: int | None) -> int | None:
        """From PID 1, signal -1 reaches every other process in the sandbox, and nothing outside it."""
        if waiting and set(self.processes()) == {job, waiting}:
            os.kill(job, signal.SIGKILL)
            os.waitpid(job, 0)
            # Now any other would descend from a child of this process, which stays listed until it is reaped.
            if self.processes() == [waiting]:
                return None
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        if self.processes() == [job]:
            return job
        with suppress(ChildProcessError):
            while True:
                os.wait()
        return None

    def wipe(self) -> bool:
        try:
            for folder in self._folders:
                for entry in set(folder.iterdir()) - self._mount_points:
                    remove(entry)
                os.utime(folder)
            return self._state() == self._initial
        except (OSError, RecursionError):
            return False

    def _state(self) -> object:
        tables = [Path("/proc", name) for name in _IPC_TABLES]
        limits = [getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")]
        return (
            [(sorted(os.listdir(f)), f.stat().st_mode, _attributes(f)) for f in self._folders],
            [path.read_bytes().count(b"\n") for path in tables if os.access(path, os.R_OK)],
            Path("/proc/self/oom_score_adj").read_bytes(),
            [resource.getrlimit(limit) for limit in limits],
            (os.getpriority(os.PRIO_PROCESS, 0), os.sched_getaffinity(0), os.sched_getscheduler(0)),
        )

    def used(self) -> int:
        disks = map(os.statvfs, self._folders)
        return sum((d.f_blocks - d.f_bfree) * d.f_frsize + (d.f_files - d.f_ffree) * _INODE for d in disks)


def _attributes(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listxattr(folder)
    return []

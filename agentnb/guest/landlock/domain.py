"""Three kinds of process, each with fewer rights than its parent.

The watchdog only clears up when the kernel or the supervisor ends. The supervisor is in a Landlock domain.
Each job is in another inside that, from which it cannot trace, read or signal the supervisor.
"""

import importlib
import mimetypes
import os
import resource
import select
import signal
import site
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from agentnb import linux
from agentnb.guest.landlock import calls, ruleset, semaphores
from agentnb.guest.landlock.owned import OwnFolder, OwnSession, unnamed_bytes
from agentnb.guest.landlock.ruleset import ALL, READ, READ_DIR, READ_FILE, WRITE
from agentnb.protocol.landlock import Policy

_MACHINE = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/sys/vm/overcommit_memory")
# Landlock cannot hide that these exist, and libraries fail on a file that is there and cannot be read.
_EXPECTED = (
    *("/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/fs/cgroup", "/sys/kernel/mm"),
    *("/dev/random", "/dev/urandom", "/etc/ssl/openssl.cnf", "/etc/debian_version"),
    *map(str, mimetypes.knownfiles),
    f"/etc/python3.{sys.version_info.minor}/sitecustomize.py",
)
_OTHER_THREAD = (
    b"An installed package starts a thread in every new process, which Landlock cannot confine "
    b"before Linux 7.0. Remove its .pth file from site-packages, or use another sandbox.\n"
)


def enter(policy: Policy) -> "Domain":
    """Fork. It returns in the child, confined. The parent stays as the watchdog."""
    session = OwnSession()
    linux.drop_capabilities()
    linux.adopt_orphans()
    os.umask(0o022)
    folder = OwnFolder(policy.scratch)
    ended, alive = os.pipe()
    if os.fork():
        os.close(alive)
        _watch(session, folder, ended)
    os.close(ended)
    return Domain(policy, session, folder)


def _watch(session: OwnSession, folder: OwnFolder, ended: int) -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        hang_ups = select.poll()
        for pipe in (0, ended):
            hang_ups.register(pipe, 0)
        hang_ups.poll()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        session.end()
        folder.empty()
        folder.path.rmdir()
    os._exit(0)


class Domain:
    denies_sockets = True

    def __init__(self, policy: Policy, session: OwnSession, folder: OwnFolder) -> None:
        self.scratch, self.denies_signals = folder.path, policy.version < 6
        self._version, self._session, self._folder = policy.version, session, folder
        self._filters = calls.for_jobs(policy.version), calls.without_metadata()
        self._frozen = False
        # A job's own domain takes away only /proc: it has no right that the supervisor's lacks.
        tops = (path for path in _tops(policy) if path != "/proc")
        self._job_rules = [*((top, ALL) for top in tops), *((path, READ_FILE) for path in _MACHINE)]
        linux.adopt_orphans()
        signal.signal(signal.SIGTERM, self._leave)
        linux.signal_when_orphaned(signal.SIGTERM)
        ruleset.restrict(policy.version, _supervisor_rules(policy, folder.path))
        importlib.invalidate_caches()  # of folders that can no longer be listed
        site.setquit()  # which -S has left out
        semaphores.use_anonymous()

    def _leave(self, *_: object) -> NoReturn:
        """The watchdog has been killed. The kernel removes the folder, once it is empty."""
        self._session.end()
        self.wipe()
        os._exit(1)

    def confine_worker(self) -> None:
        linux.filter_calls(self._filters[0])

    def admit(self, job: int) -> None:
        os.setpgid(job, job)

    def confine_job(self, processes: int) -> None:
        # The limit counts all of the user's tasks, of which the machine's are an upper bound.
        tasks = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(resource.RLIMIT_NPROC, (tasks + 2 * processes,) * 2)
        for path in ("/proc/self", *_MACHINE):
            with suppress(OSError):
                os.open(path, os.O_PATH)  # kept open, or Linux may drop the inode that the rule is tied to
        ruleset.restrict(self._version, [*self._job_rules, ("/proc/self", READ_FILE | READ_DIR)])
        if self._version < ruleset.ALL_THREADS and len(os.listdir("/proc/self/task")) > 1:
            os.write(2, _OTHER_THREAD)  # the others would keep the supervisor's rights
            os._exit(1)
        if self.denies_signals:
            linux.filter_calls(calls.signalling_only(os.getpid()))

    def freeze_metadata(self) -> None:
        if not self._frozen:
            linux.filter_calls(self._filters[1])
            self._frozen = True

    def processes(self) -> list[int]:
        return self._session.others()

    def kill_all(self, job: int, waiting: int | None) -> int | None:
        self._session.kill_group(job)
        if set(self.processes()) == {job, waiting or job}:
            return job
        self._session.end()
        return None

    def used(self) -> int:
        return self._folder.used() + unnamed_bytes(self.processes())

    def wipe(self) -> bool:
        with suppress(OSError, RecursionError):
            self._folder.empty()
            return True
        return False


def _supervisor_rules(policy: Policy, scratch: Path) -> list[tuple[str, int]]:
    # Other sandboxes' scratch folders are beside this one.
    masks = [*map(Path, policy.masks), scratch.parent]
    rules = [(str(scratch), ALL), ("/proc", READ | WRITE), *((path, READ) for path in _EXPECTED)]
    rules += [(device, READ_FILE | WRITE) for device in ("/dev/null", "/dev/zero")]
    for path in policy.readable:
        # Python must list the standard library, which may hold a mask. So names in a mask can be read.
        rules += [(path, READ_DIR), *ruleset.around(Path(path).resolve(), masks, READ)]
    return rules


def _tops(policy: Policy) -> set[str]:
    """Return the entries of the root folder under which the supervisor has any right."""
    paths = (*policy.readable, policy.scratch, *_EXPECTED)
    return {"/".join(os.path.realpath(path).split("/")[:2]) for path in paths} - {"/"}

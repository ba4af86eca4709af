"""Each job runs in a process of its own, which is forked ahead of time so that the job need not wait.

A judge's holder is forked from the judge before that has read its job, so it holds nothing of the tests.
"""

import faulthandler
import json
import os
import pickle
import resource
import select
import signal
import socket
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from agentnb import linux
from agentnb.databases import remote
from agentnb.guest.jobs.dispatch import dispatch
from agentnb.guest.jobs.workspace import Workspace
from agentnb.guest.supervisor import no_sockets, queries, signals
from agentnb.guest.supervisor.holder import HolderSocket, file_of
from agentnb.guest.supervisor.isolation import Isolation
from agentnb.libraries import options
from agentnb.protocol.job import JobLimits, Sources
from agentnb.protocol.serve import Serve
from agentnb.review.testing.runner import Runner

_LONGEST_MESSAGE = 2**17
PROXY, QUERIES, SIGNALS = "proxy", "queries", "signals"


@dataclass(frozen=True)
class Files:
    """A job keeps these descriptors and no others."""

    job: int
    output: int
    report: int
    result: int
    blobs: dict[str, int]
    services: dict[str, int]  # by which it asks the supervisor for what it may not do itself


@dataclass(frozen=True)
class Terms:
    allowed: JobLimits
    proxy_port: int | None
    with_holder: bool = False  # whether it calls stand-ins, and so needs a holder beside it


class PreforkedWorker:
    def __init__(
        self, runner: Runner, isolation: Isolation, rehearsal: Iterable[Callable[[], object]] = ()
    ) -> None:
        """Fork. It goes through `rehearsal` until its job comes."""
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.pid = os.fork()
        if not self.pid:
            try:
                _wait_for_job(theirs, runner, isolation, rehearsal)
            finally:
                os._exit(0)
        theirs.close()

    @property
    def is_alive(self) -> bool:
        """Until it has hung up it cannot have been reaped, so its id is still its own."""
        return not _is_readable(self._socket)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def start(self, files: Files, terms: Terms) -> bool:
        """Say whether it has taken the job."""
        with suppress(OSError):
            # Not a pickle: a holder reads this from its judge, before it has been confined.
            self._socket.send(json.dumps([list(files.blobs), list(files.services), asdict(terms)]).encode())
            named = (*files.blobs.values(), *files.services.values())
            for file in (files.job, files.output, files.report, files.result, *named):
                socket.send_fds(self._socket, [b"."], [file])
            if self._socket.recv(1):
                self._socket.close()
                return True
        return False

    def kill(self) -> None:
        with self._socket:
            if self.is_alive:
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)


def _is_readable(sock: socket.socket) -> bool:
    waiting = select.poll()
    waiting.register(sock, select.POLLIN)
    return bool(waiting.poll(0))


def _wait_for_job(
    sock: socket.socket, runner: Runner, isolation: Isolation, rehearsal: Iterable[Callable[[], object]]
) -> None:
    signal.set_wakeup_fd(-1)
    for handled in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(handled, signal.SIG_DFL)
    # It keeps neither the pipes to the kernel nor the inputs that the supervisor holds.
    os.closerange(3, sock.fileno())
    os.closerange(sock.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
    isolation.confine_worker()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # forks would all draw the same numbers
    for step in rehearsal:
        if _is_readable(sock):
            break
        step()
    with sock:
        keys, names, sent = json.loads(sock.recv(_LONGEST_MESSAGE))
        terms = Terms(**sent | {"allowed": JobLimits(**sent["allowed"])})
        job, output, report, result = (_receive(sock) for _ in range(4))
        blobs, services = ({name: _receive(sock) for name in group} for group in (keys, names))
        sock.send(b".")
    _run(Files(job, output, report, result, blobs, services), runner, isolation, terms)


def _receive(sock: socket.socket) -> int:
    return socket.recv_fds(sock, 1, 1)[1][0]


def _run(files: Files, runner: Runner, isolation: Isolation, terms: Terms) -> None:
    supervisor = os.getppid()
    _detach(files, terms.allowed)
    holder = PreforkedWorker(runner, isolation) if terms.with_holder else None
    isolation.confine_job(terms.allowed.processes)
    signals.replace_kill(supervisor, files.services.get(SIGNALS))
    if holder:
        linux.set_dumpable(False)  # or the holder could read this process and write its report
    if QUERIES in files.services:
        remote.ask_through(partial(queries.ask, socket.socket(fileno=os.dup(files.services[QUERIES]))))
    if PROXY in files.services:
        no_sockets.connect_through(files.services[PROXY])
    if terms.proxy_port:
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            os.environ[name] = f"http://127.0.0.1:{terms.proxy_port}"
    job, wanted, sources = pickle.loads(os.pread(files.job, os.fstat(files.job).st_size, 0))
    os.close(files.job)
    pid = os.getpid()
    unset = options.apply(wanted)
    alone = replace(terms, with_holder=False)
    start_holder = partial(_start_holder, holder, files, alone, wanted, sources) if holder else None
    workspace = Workspace(
        files.blobs, files.result, isolation.scratch, isolation.freeze_metadata, sources, start_holder
    )
    report = replace(dispatch(job, workspace, runner), unset=unset)
    if os.getpid() == pid:  # and not a fork that the code made
        with open(files.report, "wb") as file:
            file.write(report.dumps())
        # The supervisor hears of a stop at once, and of an exit only when the memory is freed.
        signal.raise_signal(signal.SIGSTOP)


def _start_holder(
    worker: PreforkedWorker,
    judge: Files,
    terms: Terms,
    wanted: list[options.Option],
    sources: Sources,
    job: Serve,
) -> HolderSocket:
    holder, blobs = HolderSocket(), {key: judge.blobs[key] for key in job.keys}
    with holder.theirs:
        request = file_of(pickle.dumps((job, wanted, sources)))
        files = Files(request, 1, linux.memory_file(), holder.theirs.fileno(), blobs, judge.services)
        worker.start(files, terms)
    return holder


def _detach(files: Files, allowed: JobLimits) -> None:
    linux.set_dumpable(True)
    os.dup2(files.output, 1)
    os.dup2(files.output, 2)
    os.close(files.output)
    # When its time is up, it writes where it was and ends. That works inside native code too.
    faulthandler.register(signal.SIGXCPU, files.report, all_threads=False, chain=True)
    resource.setrlimit(resource.RLIMIT_FSIZE, (allowed.file_size,) * 2)
    with suppress(OSError):  # when memory runs out, this process should go and not the supervisor
        Path("/proc/self/oom_score_adj").write_text("1000")

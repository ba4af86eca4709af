"""The supervisor keeps the libraries loaded, forks a process for each job, and cleans up after it.

Data, code and tests move between the pipes and sealed memory files inside the operating system, without
entering this process: its memory is what every later job starts with.
"""

import fcntl
import gc
import math
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NoReturn

from agentnb import linux
from agentnb.gc_pause import gc_paused
from agentnb.guest.supervisor import preload
from agentnb.guest.supervisor.holder import HolderSocket
from agentnb.guest.supervisor.isolation import Isolation
from agentnb.guest.supervisor.job_process import JobProcess
from agentnb.guest.supervisor.monitor import UsageMonitor
from agentnb.guest.supervisor.pipes import KernelPipes
from agentnb.guest.supervisor.proxy import Proxy
from agentnb.guest.supervisor.queries import QueryRelay
from agentnb.guest.supervisor.rehearsal import Role
from agentnb.guest.supervisor.signals import SignalRelay
from agentnb.guest.supervisor.standby import Standby
from agentnb.guest.supervisor.worker import PROXY, QUERIES, SIGNALS, Files, Terms
from agentnb.protocol import frames
from agentnb.protocol.job import FILES, RESULT, JobLimits
from agentnb.review.testing.runner import Runner, within_pytest

IDLE_TICK = 0.1  # seconds
LONGEST_REPORT = 16 * 2**20


def supervise(isolation: Isolation, idle: float, handover: socket.socket | None) -> None:
    pipes = KernelPipes(handover)
    within_pytest(lambda runner: Supervisor(pipes, runner, isolation).serve(idle))


@dataclass
class _Holder:
    process: JobProcess
    calls: HolderSocket
    idle: UsageMonitor  # for what it does between calls


class Supervisor:
    def __init__(self, pipes: KernelPipes, runner: Runner, isolation: Isolation) -> None:
        self._pipes = pipes
        self._runner = runner
        self._isolation = isolation
        self._blobs: dict[str, int] = {}
        self._connection_ids = count()
        self._standby = Standby(runner, isolation)
        self._holder: _Holder | None = None
        self._unreaped: int | None = None  # the last job's process, killed but not yet waited for
        self._child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self, idle: float) -> NoReturn:
        """Serve until the kernel hangs up or stays silent. The sandbox ends with this process."""
        pipes = self._pipes
        with suppress(EOFError, BrokenPipeError):
            while self._await_message(idle):
                message, size = frames.read_head(pipes.read)
                if message["type"] not in ("call", "look", "net", "rows", "hold", "take", "drop"):
                    self._end_holder()
                match message["type"]:
                    case "warm":
                        pipes.send("warm", versions=self._warm(message["modules"]))
                        self._standby.fill()
                    case "hold":
                        self._hold(message["key"], pipes.receive_file(size))
                    case "take":
                        self._hold(message["key"], pipes.take_file(message["key"]))
                    case "drop":
                        self._hold(message["key"], None)
                    case "run":
                        self._run(pipes.receive_file(size), **message["options"])
                    case "holder":
                        self._start_holder(pipes.receive_file(size), **message["options"])
                    case "call":
                        self._call(pipes.receive_file(size), **message["options"])
                    case "look":
                        self._look(pipes.receive_file(size), **message["options"])
                    case "fetch":
                        pipes.send_file(
                            "value", self._blobs[message["key"]], message["start"], message["end"]
                        )
                    case "reset":
                        for key in (RESULT, FILES):
                            self._hold(key, None)
                        self._standby.renew()
                        pipes.send("reset", clean=self._wipe())
                        self._standby.fill()
                    case _:  # relayed bytes or rows that came too late for their job
                        os.close(pipes.receive_file(size))
        os._exit(0)

    def _reap(self) -> None:
        if self._unreaped:
            os.waitpid(self._unreaped, 0)
            self._unreaped = None

    def _wipe(self) -> bool:
        self._reap()
        return self._isolation.wipe()

    @gc_paused()
    def _warm(self, modules: list[str]) -> dict[str, str | None]:
        self._standby.dismiss()
        # Libraries read their configuration from the home folder on import, and write caches there.
        clean = self._wipe()
        versions = preload.load(modules, self._runner, is_first=not gc.get_freeze_count()) if clean else {}
        if not (clean and self._wipe()):
            sys.exit("its scratch space could not be emptied")
        # PID 1 ignores any signal that it has no handler for, but Python and polars each install one.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()  # or a child's collector would copy every page that it visits
        return versions

    def _hold(self, key: str, file: int | None) -> None:
        if key in self._blobs:
            os.close(self._blobs.pop(key))
        if file is not None:
            self._blobs[key] = file

    def _start(
        self,
        role: Role,
        job: int,
        report: int,
        result: int,
        keys: list[str],
        allowed: JobLimits,
        relay: bool,
        with_holder: bool,
        queried: bool,
    ) -> JobProcess:
        output = linux.memory_file()
        fcntl.fcntl(output, fcntl.F_SETFL, os.O_APPEND)
        linux.seal(output, linux.NO_SHRINKING)
        proxy = (
            Proxy(self._pipes.send, self._connection_ids, self._isolation.denies_sockets) if relay else None
        )
        services = {PROXY: proxy.theirs.fileno()} if proxy and proxy.theirs else {}
        signals = SignalRelay() if self._isolation.denies_signals else None
        services |= {SIGNALS: signals.theirs.fileno()} if signals else {}
        queries = QueryRelay(self._pipes, self._connection_ids) if queried else None
        services |= {QUERIES: queries.theirs.fileno()} if queries else {}
        files = Files(job, output, report, result, {key: self._blobs[key] for key in keys}, services)
        self._reap()
        pid = self._standby.start(role, files, Terms(allowed, proxy.port if proxy else None, with_holder))
        os.close(job)
        return JobProcess(self._pipes, self._child_ended, pid, output, proxy, signals, queries)

    def _end(self, process: JobProcess) -> None:
        self._unreaped = self._isolation.kill_all(process.pid, self._standby.pid)
        process.close_services()

    def _monitor(self, process: JobProcess, allowed: JobLimits) -> UsageMonitor:
        return UsageMonitor(allowed, self._isolation, process.output, self._standby)

    def _run(
        self,
        job: int,
        keys: list[str],
        limits: dict[str, Any],
        keep: str,
        relay: bool,
        with_holder: bool,
        queried: bool,
    ) -> None:
        allowed, report, result = JobLimits(**limits), linux.memory_file(), linux.memory_file()
        role: Role = "code" if keep else "tests"
        process = self._start(role, job, report, result, keys, allowed, relay, with_holder, queried)
        monitor = self._monitor(process, allowed)
        status, breach = process.watch(monitor) or (0, "")
        if breach in ("time", "cpu"):
            process.ask_for_traceback()
        self._end(process)
        breach = breach or monitor.overflow(self._isolation.used())
        process.pass_last_output()
        with suppress(OSError):  # the job has sealed it, or mapped it
            linux.seal(result, linux.NO_CHANGE)
        self._report(report, status, breach, kept=os.fstat(result).st_size)
        if keep:
            self._hold(keep, os.dup(result))
        for file in (process.output, report, result):
            os.close(file)

    def _report(self, report: int, status: int, breach: str, kept: int = 0) -> None:
        size = min(os.fstat(report).st_size, LONGEST_REPORT)
        self._pipes.send_file("done", report, 0, size, status=status, breach=breach, kept=kept)

    def _start_holder(
        self, job: int, keys: list[str], limits: dict[str, Any], relay: bool, queried: bool = False
    ) -> None:
        allowed, calls, report = JobLimits(**limits), HolderSocket(), linux.memory_file()
        with calls.theirs:
            process = self._start(
                "code", job, report, calls.theirs.fileno(), keys, allowed, relay, False, queried
            )
        os.close(report)
        process.head = 0  # what it prints comes with its replies
        self._holder = _Holder(process, calls, self._monitor(process, allowed))

    def _call(self, request: int, limits: dict[str, Any], longest: int) -> None:
        if not (holder := self._holder):
            os.close(request)
            return self._pipes.send("no holder")
        allowed, reply = JobLimits(**limits), holder.calls.send(request)
        if ended := holder.process.watch(self._monitor(holder.process, allowed), holder.calls):
            self._end_holder()
            self._pipes.send("done", status=ended[0], breach=ended[1])
        else:
            holder.idle = self._monitor(holder.process, replace(allowed, seconds=math.inf))
            size = os.fstat(reply).st_size
            self._pipes.send_file("value", reply, 0, size if size <= longest else 0, size=size)
        return os.close(reply)

    def _look(self, request: int, keys: list[str], limits: dict[str, Any], head: int) -> None:
        """A call that is reported as a job is, with the first `head` bytes that it prints."""
        if not (holder := self._holder):
            os.close(request)
            return self._pipes.send("no holder")
        process, earlier = holder.process, os.fstat(holder.process.output).st_size
        process.sent, process.head = earlier, earlier + head
        allowed = JobLimits(**limits | {"printing": earlier + limits["printing"]})
        monitor = self._monitor(process, allowed)
        report = holder.calls.send(request, [self._blobs[key] for key in keys])
        # Measured once more, or the next look would be blamed for what a quick one has left.
        status, breach = process.watch(monitor, holder.calls) or (None, monitor.breach())
        process.pass_output()
        for service in filter(None, [process.proxy, process.queries]):  # the kernel serves one look at a time
            service.hang_up()
        holder.idle = self._monitor(process, replace(allowed, seconds=math.inf))
        if breach or status is not None:
            self._end_holder()
        self._report(report, status or 0, breach)
        return os.close(report)

    def _end_holder(self) -> None:
        if holder := self._holder:
            self._holder = None
            self._end(holder.process)
            holder.calls.socket.close()
            os.close(holder.process.output)

    def _await_message(self, idle: float) -> bool:
        """Meanwhile a holder is held to its limits, since its threads can go on between calls."""
        give_up = time.monotonic() + idle
        while (left := min(give_up - time.monotonic(), 1e8)) > 0:
            seconds = min(left, IDLE_TICK) if self._holder else left
            if select.select([self._pipes.incoming], [], [], seconds)[0]:
                return True
            if self._holder and self._holder.idle.breach():
                self._end_holder()
        return False

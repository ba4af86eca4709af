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
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NoReturn

from agentnb.guest.supervisor import linux, preload
from agentnb.guest.supervisor.holder import HolderSocket
from agentnb.guest.supervisor.isolation import Isolation
from agentnb.guest.supervisor.monitor import UsageMonitor
from agentnb.guest.supervisor.pipes import KernelPipes
from agentnb.guest.supervisor.proxy import Proxy
from agentnb.guest.supervisor.queries import QueryRelay
from agentnb.guest.supervisor.signals import SignalRelay
from agentnb.guest.supervisor.worker import PROXY, QUERIES, SIGNALS, Files, PreforkedWorker, Terms
from agentnb.protocol import frames
from agentnb.protocol.job import FILES, RESULT, JobLimits
from agentnb.review.testing.runner import Runner, within_pytest

TICK_MS = 25
IDLE_TICK = 0.1  # seconds
TRACEBACK_SECONDS = 0.5
LONGEST_REPORT = 16 * 2**20
HEAD, TAIL = 4000, 4000  # bytes of printed output that are passed on


def supervise(isolation: Isolation, idle: float) -> None:
    pipes = KernelPipes()
    within_pytest(lambda runner: Supervisor(pipes, runner, isolation).serve(idle))


def _ask_for_traceback(job: int) -> None:
    """The job writes it in place of its report. It is not reaped here, nor waited for beyond a moment."""
    os.kill(job, signal.SIGXCPU)
    give_up = time.monotonic() + TRACEBACK_SECONDS
    while time.monotonic() < give_up and not os.waitid(os.P_PID, job, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.005)


@dataclass
class _Process:
    """A job that has been started."""

    pid: int
    output: int
    proxy: Proxy | None
    signals: SignalRelay | None
    queries: QueryRelay | None
    sent: int = 0  # bytes of its output
    head: int = HEAD  # up to here, that is passed on as it comes


@dataclass
class _Holder:
    process: _Process
    calls: HolderSocket
    idle: UsageMonitor  # for what it does between calls


class Supervisor:
    def __init__(self, pipes: KernelPipes, runner: Runner, isolation: Isolation) -> None:
        self._pipes = pipes
        self._runner = runner
        self._isolation = isolation
        self._blobs: dict[str, int] = {}
        self._connection_ids = count()
        self._worker: PreforkedWorker | None = None
        self._holder: _Holder | None = None
        self._check_due = 0.0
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
                if message["type"] not in ("call", "look", "net", "rows", "hold", "drop"):
                    self._end_holder()
                match message["type"]:
                    case "warm":
                        pipes.send("warm", versions=self._warm(message["modules"]))
                        self._prefork()
                    case "hold":
                        self._hold(message["key"], pipes.receive_file(size))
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
                        pipes.send("reset", clean=self._wipe())
                        self._prefork()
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

    def _prefork(self) -> None:
        if not self._worker:
            self._worker = PreforkedWorker(self._runner, self._isolation, preload.warm_ups(self._runner))

    @property
    def _waiting(self) -> int | None:
        return self._worker.pid if self._worker else None

    def _warm(self, modules: list[str]) -> dict[str, str | None]:
        if self._worker:
            self._worker.kill()
            self._worker = None
        # Libraries read their configuration from the home folder on import, and write caches there.
        clean = self._wipe()
        versions = preload.load(modules, self._runner) if clean else {}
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
        job: int,
        report: int,
        result: int,
        keys: list[str],
        allowed: JobLimits,
        relay: bool,
        with_holder: bool,
        queried: bool,
    ) -> _Process:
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
        worker, self._worker = self._worker or PreforkedWorker(self._runner, self._isolation), None
        self._reap()
        self._isolation.admit(worker.pid)
        worker.start(files, Terms(allowed, proxy.port if proxy else None, with_holder))
        os.close(job)
        return _Process(worker.pid, output, proxy, signals, queries)

    def _end(self, process: _Process) -> None:
        self._unreaped = self._isolation.kill_all(process.pid, self._waiting)
        if self._worker and not self._unreaped:
            self._worker.forget()
            self._worker = None
        for service in (process.proxy, process.signals, process.queries):
            if service:
                service.close()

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
        process = self._start(job, report, result, keys, allowed, relay, with_holder, queried)
        if keep and self._isolation.keeps_jobs_apart:  # a judge is likely to follow
            self._prefork()
        output = process.output
        monitor = UsageMonitor(allowed, self._isolation, output, self._waiting)
        status, breach = self._watch(process, monitor) or (0, "")
        if breach in ("time", "cpu"):
            _ask_for_traceback(process.pid)
        self._end(process)
        printed = os.fstat(output).st_size
        breach = breach or monitor.overflow(self._isolation.used())
        self._pipes.send_file("output", output, process.sent, min(printed, HEAD))
        tail = max(min(printed, HEAD), printed - TAIL)
        self._pipes.send_file("output", output, tail, printed, skipped=max(0, tail - HEAD))
        with suppress(OSError):  # the job has sealed it, or mapped it
            linux.seal(result, linux.NO_CHANGE)
        self._report(report, status, breach, kept=os.fstat(result).st_size)
        if keep:
            self._hold(keep, os.dup(result))
        for file in (output, report, result):
            os.close(file)

    def _report(self, report: int, status: int, breach: str, kept: int = 0) -> None:
        size = min(os.fstat(report).st_size, LONGEST_REPORT)
        self._pipes.send_file("done", report, 0, size, status=status, breach=breach, kept=kept)

    def _start_holder(
        self, job: int, keys: list[str], limits: dict[str, Any], relay: bool, queried: bool = False
    ) -> None:
        allowed, calls, report = JobLimits(**limits), HolderSocket(), linux.memory_file()
        with calls.theirs:
            process = self._start(job, report, calls.theirs.fileno(), keys, allowed, relay, False, queried)
        os.close(report)
        process.head = 0  # what it prints comes with its replies
        self._holder = _Holder(process, calls, UsageMonitor(allowed, self._isolation, process.output))

    def _call(self, request: int, limits: dict[str, Any], longest: int) -> None:
        if not (holder := self._holder):
            os.close(request)
            return self._pipes.send("no holder")
        allowed, output, reply = JobLimits(**limits), holder.process.output, holder.calls.send(request)
        if ended := self._watch(holder.process, UsageMonitor(allowed, self._isolation, output), holder.calls):
            self._end_holder()
            self._pipes.send("done", status=ended[0], breach=ended[1])
        else:
            holder.idle = UsageMonitor(replace(allowed, seconds=math.inf), self._isolation, output)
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
        monitor = UsageMonitor(allowed, self._isolation, process.output)
        report = holder.calls.send(request, [self._blobs[key] for key in keys])
        # Measured once more, or the next look would be blamed for what a quick one has left.
        status, breach = self._watch(process, monitor, holder.calls) or (None, monitor.breach())
        self._pass_output(process)
        for service in filter(None, [process.proxy, process.queries]):  # the kernel serves one look at a time
            service.hang_up()
        holder.idle = UsageMonitor(replace(allowed, seconds=math.inf), self._isolation, process.output)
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
            if select.select([self._pipes.incoming], [], [], min(left, IDLE_TICK) if self._holder else left)[
                0
            ]:
                return True
            if self._holder and self._holder.idle.breach():
                self._end_holder()
        return False

    def _watch(
        self, process: _Process, monitor: UsageMonitor, calls: HolderSocket | None = None
    ) -> tuple[int, str] | None:
        """Wait for the job's end, and return its exit code and the limit that it broke. Or for a reply."""
        pipes, proxy, replies = self._pipes, process.proxy, calls.socket.fileno() if calls else None
        queries = process.queries
        while True:
            poll, asking = select.poll(), queries if queries and queries.ready else None
            for file in filter(None, [self._child_ended, replies, process.signals, asking]):
                poll.register(file, select.POLLIN)
            poll.register(pipes.incoming, select.POLLIN if (proxy.ready if proxy else queries) else 0)
            if proxy:
                proxy.register(poll)
            events = dict(poll.poll(TICK_MS))
            if events.get(pipes.incoming, 0) & (select.POLLHUP | select.POLLERR):
                os._exit(0)
            if process.signals and process.signals.fileno() in events:
                process.signals.pass_on(process.pid)
            if self._child_ended in events:
                os.read(self._child_ended, 65536)
            with suppress(ChildProcessError):
                while (done := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                    if done[0] == process.pid:  # a job that has finished stops itself
                        return 0 if os.WIFSTOPPED(done[1]) else os.waitstatus_to_exitcode(done[1]), ""
            if time.monotonic() >= self._check_due:  # relayed bytes and calls wake this loop far more often
                self._check_due = time.monotonic() + TICK_MS / 1000
                if breach := monitor.breach():
                    return 0, breach
            if calls and replies in events:
                if calls.has_replied():
                    return None
                replies = None
            if proxy:
                proxy.serve(events)
            if asking and asking.fileno() in events:
                asking.pass_on()
            if pipes.incoming in events:
                self._deliver(process)
            self._pass_output(process)

    def _deliver(self, process: _Process) -> None:
        message, size = frames.read_head(self._pipes.read)
        if message["type"] == "net" and process.proxy:
            process.proxy.deliver(message, frames.read_exactly(self._pipes.read, size))
        elif message["type"] == "rows" and process.queries:
            process.queries.deliver(message["id"], self._pipes.receive_file(size))
        else:
            os.close(self._pipes.receive_file(size))

    def _pass_output(self, process: _Process) -> None:
        if (printed := min(os.fstat(process.output).st_size, process.head)) > process.sent:
            self._pipes.send_file("output", process.output, process.sent, printed)
            process.sent = printed

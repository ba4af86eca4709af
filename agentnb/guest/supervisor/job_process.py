"""A job's process as the supervisor sees it: it is watched, and served, until it ends."""

import os
import select
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from agentnb.guest.supervisor.holder import HolderSocket
from agentnb.guest.supervisor.monitor import UsageMonitor
from agentnb.guest.supervisor.pipes import KernelPipes
from agentnb.guest.supervisor.proxy import Proxy
from agentnb.guest.supervisor.queries import QueryRelay
from agentnb.guest.supervisor.signals import SignalRelay
from agentnb.protocol import frames

TICK_MS = 25
TRACEBACK_SECONDS = 0.5
HEAD, TAIL = 4000, 4000  # bytes of printed output that are passed on


@dataclass
class JobProcess:
    pipes: KernelPipes
    child_ended: int  # a pipe that is written to when any does
    pid: int
    output: int
    proxy: Proxy | None
    signals: SignalRelay | None
    queries: QueryRelay | None
    sent: int = 0  # bytes of its output
    head: int = HEAD  # up to here, that is passed on as it comes
    _check_due: float = 0.0

    def watch(self, monitor: UsageMonitor, calls: HolderSocket | None = None) -> tuple[int, str] | None:
        """Wait for the job's end, and return its exit code and the limit that it broke. Or for a reply."""
        pipes, proxy, queries = self.pipes, self.proxy, self.queries
        replies = calls.socket.fileno() if calls else None
        while True:
            poll, asking = select.poll(), queries if queries and queries.ready else None
            for file in filter(None, [self.child_ended, replies, self.signals, asking]):
                poll.register(file, select.POLLIN)
            poll.register(pipes.incoming, select.POLLIN if (proxy.ready if proxy else queries) else 0)
            if proxy:
                proxy.register(poll)
            events = dict(poll.poll(TICK_MS))
            if events.get(pipes.incoming, 0) & (select.POLLHUP | select.POLLERR):
                os._exit(0)
            if self.signals and self.signals.fileno() in events:
                self.signals.pass_on(self.pid)
            if self.child_ended in events:
                os.read(self.child_ended, 65536)
            with suppress(ChildProcessError):
                while (done := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                    if done[0] == self.pid:  # a job that has finished stops itself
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
                self._deliver()
            self.pass_output()

    def _deliver(self) -> None:
        message, size = frames.read_head(self.pipes.read)
        if message["type"] == "net" and self.proxy:
            self.proxy.deliver(message, frames.read_exactly(self.pipes.read, size))
        elif message["type"] == "rows" and self.queries:
            self.queries.deliver(message["id"], self.pipes.receive_file(size))
        else:
            os.close(self.pipes.receive_file(size))

    def pass_output(self) -> None:
        if (printed := min(os.fstat(self.output).st_size, self.head)) > self.sent:
            self.pipes.send_file("output", self.output, self.sent, printed)
            self.sent = printed

    def pass_last_output(self) -> None:
        self.pass_output()
        printed = os.fstat(self.output).st_size
        if (tail := max(HEAD, printed - TAIL)) < printed:
            self.pipes.send_file("output", self.output, tail, printed, skipped=tail - HEAD)

    def ask_for_traceback(self) -> None:
        """The job writes it in place of its report. It is not reaped here, nor waited for beyond a moment."""
        os.kill(self.pid, signal.SIGXCPU)
        give_up, ended = time.monotonic() + TRACEBACK_SECONDS, os.WEXITED | os.WNOHANG | os.WNOWAIT
        while time.monotonic() < give_up and not os.waitid(os.P_PID, self.pid, ended):
            time.sleep(0.005)

    def close_services(self) -> None:
        for service in (self.proxy, self.signals, self.queries):
            if service:
                service.close()

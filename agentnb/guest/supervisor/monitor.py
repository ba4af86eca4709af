"""Hold an attempt to its limits. The container's caps are the backstop, but only this names the cause."""

import os
import time
from contextlib import suppress
from pathlib import Path

from agentnb.guest.supervisor.isolation import Isolation
from agentnb.guest.supervisor.standby import Standby
from agentnb.protocol.job import JobLimits

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")


class UsageMonitor:
    def __init__(self, limits: JobLimits, isolation: Isolation, output: int, standby: Standby) -> None:
        self._standby = standby
        self._limits = limits
        self._isolation = isolation
        self._output = output
        self._started = time.monotonic()
        self._earlier_cpu: float | None = None  # at the first check, since a holder has run before

    def breach(self) -> str:
        """Name the limit that has been passed, if any."""
        allowed = self._limits
        if time.monotonic() - self._started > allowed.seconds:
            return "time"
        waiting = self._standby.pid
        others = [Path(f"/proc/{pid}") for pid in self._isolation.processes() if pid != waiting]
        tasks = ticks = 0
        for process in others:
            with suppress(OSError, IndexError):
                stat = (process / "stat").read_bytes().rpartition(b")")[2].split()
                ticks += sum(map(int, stat[11:15]))
                tasks += int(stat[17])
        if tasks > allowed.processes:
            return "processes"
        cpu = ticks / _TICKS + _reaped_cpu()
        if self._earlier_cpu is None:
            self._earlier_cpu = cpu
        if cpu - self._earlier_cpu > allowed.cpu_seconds:
            return "cpu"
        scratch = self._isolation.used()
        is_over = self._exceeds(others, allowed.memory - scratch)
        return self.overflow(scratch) or ("memory" if is_over else "")

    def _exceeds(self, processes: list[Path], room: int) -> bool:
        # Resident size is cheap to read, but counts shared pages in every fork. It only raises the question.
        if sum(map(_resident, processes)) <= room:
            return False
        self._standby.dismiss()  # which shares pages too, and cannot be measured
        # A fork shares the supervisor's pages. Only what it adds to them is its own.
        supervisor = Path("/proc/self")
        ours = _kilobytes(supervisor).get("Anonymous:", 0) * 1024
        return sum(map(_share, [supervisor, *processes])) - ours > room

    def overflow(self, scratch: int) -> str:
        """Check only what a job leaves behind, which can still be measured once it has ended."""
        if os.fstat(self._output).st_size > self._limits.printing:
            return "printing"
        return "scratch" if scratch > self._limits.scratch else ""


def _reaped_cpu() -> float:
    """Orphans are reaped by the supervisor, which inherits their time."""
    times = os.times()
    return times.children_user + times.children_system


def _resident(process: Path) -> int:
    with suppress(OSError, IndexError):
        return int((process / "statm").read_bytes().split()[1]) * _PAGE
    return 0


def _share(process: Path) -> int:
    """Return the process's proportional share of the pages that it maps, without libraries."""
    if kilobytes := _kilobytes(process):
        return (kilobytes["Pss:"] - kilobytes.get("Pss_File:", 0)) * 1024
    return _resident(process)


def _kilobytes(process: Path) -> dict[str, int]:
    with suppress(OSError):
        lines = (process / "smaps_rollup").read_text().splitlines()[1:]
        return {name: int(amount) for name, amount, _ in map(str.split, lines)}
    return {}

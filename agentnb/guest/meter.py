"""What an attempt is using, held against its limits. Container caps stand behind this; it names the cause."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentnb.guest.slate import Slate

_PAGE = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Allowance:
    seconds: float
    cpu_seconds: float
    memory: int
    processes: int
    printing: int
    file_size: int


class Meter:
    def __init__(self, allowance: Allowance, slate: Slate, output: int) -> None:
        self._allowance = allowance
        self._slate = slate
        self._output = output
        self._started = time.monotonic()

    def breach(self) -> str:
        """The limit that has been passed, if any."""
        allowed = self._allowance
        if time.monotonic() - self._started > allowed.seconds:
            return "time"
        if os.fstat(self._output).st_size > allowed.printing:
            return "printing"
        others = [Path("/proc", pid) for pid in os.listdir("/proc") if pid.isdigit() and pid != "1"]
        tasks = ticks = 0
        for process in others:
            with suppress(OSError, IndexError):
                stat = (process / "stat").read_bytes().rpartition(b")")[2].split()
                ticks += sum(map(int, stat[11:15]))
                tasks += int(stat[17])
        if tasks > allowed.processes:
            return "processes"
        if ticks / _TICKS > allowed.cpu_seconds:
            return "cpu"
        scratch, full = self._slate.used()
        if full:
            return "scratch"
        room = allowed.memory - scratch
        # Resident size is cheap to read but counts shared pages in every fork, so it only raises the question.
        if sum(map(_resident, others)) > room and sum(map(_own_memory, others)) > room:
            return "memory"
        return ""


def _resident(process: Path) -> int:
    with suppress(OSError, IndexError):
        return int((process / "statm").read_bytes().split()[1]) * _PAGE
    return 0


def _own_memory(process: Path) -> int:
    """Its share of the pages that it maps, less libraries."""
    with suppress(OSError, KeyError):
        lines = (process / "smaps_rollup").read_text().splitlines()[1:]
        kilobytes = {name: int(amount) for name, amount, _ in map(str.split, lines)}
        return (kilobytes["Pss:"] - kilobytes.get("Pss_File:", 0)) * 1024
    return _resident(process)

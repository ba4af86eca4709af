"""A line of the speed benchmark's table, and the clock behind it."""

import time
from dataclasses import dataclass
from statistics import median

import agentnb


@dataclass(frozen=True)
class Row:
    measure: str
    measured: str
    result: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self):
        met = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {self.measure} | {self.measured} | {self.result} | {self.target} | {met} |"


def shown(seconds):
    return f"{seconds:.2f} s" if abs(seconds) >= 1 else f"{seconds * 1000:.0f} ms"


def faster(measure, ours, theirs, times=None):
    target, met = (f"≥ {times} times", theirs / ours >= times) if times else ("", None)
    return Row(measure, against(ours, theirs), f"{theirs / ours:.1f} times as fast", target, met)


def within(measure, ours, theirs, times=None):
    target, met = (f"≤ {times} times", ours / theirs <= times) if times else ("", None)
    return Row(measure, against(ours, theirs), f"{ours / theirs:.2f} times as long", target, met)


def against(ours, theirs):
    return f"{shown(ours)} against {shown(theirs)}"


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def typical(work, repeats):
    """After one run to warm up."""
    work()
    return median(timed(work) for _ in range(repeats))


def passing(task, tests, inputs, **settings):
    run = agentnb.solve(task, tests, inputs, **{"audit": False, "replay": False} | settings)
    if run.status != "passed":
        raise SystemExit(f"The benchmark's own task failed: {run.attempts[-1].failures}")
    return run

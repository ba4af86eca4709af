"""Damage a result that passed, rerun the tests, and find the checks that would catch what they miss."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat, zip_longest
from typing import Any

from agentnb.guest.jobs.judge import Tested
from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.audit import MOST_SUGGESTIONS, OVERTIME, Audit, AuditReport, MissedDamage
from agentnb.review.damage.kinds import Damage, damages
from agentnb.review.damage.literals import literals
from agentnb.review.damage.structure import Structure
from agentnb.review.testing.runner import Runner
from agentnb.values.lazy.tables import deepcopy, eager
from agentnb.values.table import as_table, column_labels
from agentnb.values.text import quoted

MOST_DAMAGES = 400
FEWEST_DAMAGES = 5  # one of each kind, which are tried even past the usual time
_SHARE_FOR_DAMAGE = 0.5  # of the time; the rest is for the checks to suggest


class _OutOfTime(BaseException):
    pass


@dataclass
class _Miss:
    output: str
    damage: Damage
    check: str = ""
    literal: bool = False


def audit(job: Audit, workspace: Workspace, runner: Runner) -> AuditReport:
    return _Auditor(job, workspace, runner).report()


class _Auditor:
    def __init__(self, job: Audit, workspace: Workspace, runner: Runner) -> None:
        self._job, self._runner, self._seconds, self._longest = job.judge, runner, job.seconds, job.longest
        workspace.enter(self._job.given)
        self._tested = Tested(self._job, workspace)
        self._outputs, self._objects = self._tested.data(), self._tested.objects()
        self._namespace = self._tested.namespace(self._outputs)
        before = {f"before.{n}": getattr(self._namespace["before"], n) for n in self._job.given.in_place}
        self._sources = before | {n: self._namespace[n] for n in job.sources if n not in self._outputs}
        self._tried: list[tuple[str, Damage]] = []
        self._misses: list[_Miss] = []
        self._suggests = job.suggests
        self._structures = {name: Structure(name, v, self._sources) for name, v in self._outputs.items()}
        self._holds: dict[str, bool] = {}  # candidate checks, on the true result
        self._caught: dict[str, dict[int, bool]] = {}  # check → position of a miss → whether it catches it
        self._is_whole = self._out_of_time = False

    def report(self) -> AuditReport:
        signal.signal(signal.SIGALRM, self._on_alarm)
        signal.setitimer(signal.ITIMER_REAL, max(OVERTIME * self._seconds, self._longest))
        with suppress(_OutOfTime):
            self._damage(time.monotonic() + _SHARE_FOR_DAMAGE * self._seconds)
            if self._suggests:
                self._find_checks(time.monotonic() + (1 - _SHARE_FOR_DAMAGE) * self._seconds)
            signal.setitimer(signal.ITIMER_REAL, 0)
        untouched = [name for name in self._outputs if name not in dict(self._tried)]
        frames = {n: t for n, v in self._outputs.items() if (t := as_table(eager(v))) and not t.is_series}
        columns = {(name, damage.column) for name, damage in self._tried if name in frames and damage.label}
        is_sampled = bool(columns) and not self._is_whole
        return AuditReport(
            misses=[
                MissedDamage(m.output, m.damage.label, m.damage.what, m.check, m.literal)
                for m in self._misses
            ],
            tried=len(self._tried),
            best=self._best(),
            columns=(len(columns), sum(len(t.labels) for t in frames.values())) if is_sampled else (0, 0),
            is_whole=self._is_whole,
            skipped=[] if self._is_whole else quoted(untouched),
            undamaged=untouched if self._is_whole else [],
        )

    def _on_alarm(self, *_: object) -> None:
        self._out_of_time = True
        raise _OutOfTime

    def _damage(self, until: float) -> None:
        """Take turns across outputs. Under `longest`, go on while nothing has been missed."""
        copied = column_labels(self._sources.values())
        each = [zip(repeat(name), damages(value, copied)) for name, value in self._outputs.items()]
        baseline = set(self._failures({}))  # checks on files that the code wrote, which are gone
        for name, damage in filter(None, chain.from_iterable(zip_longest(*each))):
            tried = len(self._tried)
            is_over = tried >= MOST_DAMAGES or (tried >= FEWEST_DAMAGES and time.monotonic() > until)
            if is_over and (self._misses or not self._longest):
                return
            with suppress(Exception):  # this damage cannot be done to this value
                if all(failure in baseline for failure in self._failures({name: damage.apply()})):
                    self._misses.append(_Miss(name, damage))
                self._tried.append((name, damage))
        self._is_whole = True

    def _failures(self, changes: dict[str, object]) -> Iterator[tuple[int, str]]:
        # Tests may edit what they are given, so each round gets values of its own.
        outputs = _copies(self._outputs | changes) | self._objects
        for result in self._runner.run(self._job.suite, self._tested.namespace(outputs)):
            if self._out_of_time:  # pytest took the alarm for a failure
                raise _OutOfTime
            if result.outcome == "failed":
                yield result.line, result.case

    def _find_checks(self, until: float) -> None:
        """Find a check for each miss, and then what else each check of structure catches."""
        for position, miss in enumerate(self._misses):
            if sure := self._sure_check(position, miss):
                miss.check = sure
            elif position < FEWEST_DAMAGES or time.monotonic() < until:
                with suppress(Exception):
                    miss.check, miss.literal = self._catching_check(position, miss)
        for position, miss in enumerate(self._misses):
            self._sure_check(position, miss)
            untried = [check for check in self._found(miss.output) if position not in self._caught[check]]
            with suppress(Exception):
                for check in untried if time.monotonic() < until else ():
                    self._caught[check][position] = not self._passes(
                        check, {miss.output: miss.damage.apply()}
                    )

    def _sure_check(self, position: int, miss: _Miss) -> str:
        """Return a check that has caught another damage, and needs no run to catch this one."""
        structure = self._structures[miss.output]
        found = [check for check in self._found(miss.output) if structure.surely_catches(check, miss.damage)]
        for check in found:
            self._caught[check][position] = True
        return "".join(found[:1])

    def _found(self, output: str, literal: bool = False) -> list[str]:
        found = (m.check for m in self._misses if m.check and (m.output, m.literal) == (output, literal))
        return list(dict.fromkeys(found))

    def _catching_check(self, position: int, miss: _Miss) -> tuple[str, bool]:
        """Find a check that passes on the result and fails on the damaged one. Say if it is a literal."""
        name, damage, damaged = miss.output, miss.damage, miss.damage.apply()
        for check in chain(self._found(name), self._structures[name].against(damage)):
            if self._is_true(check):
                self._caught.setdefault(check, {})[position] = not self._passes(check, {name: damaged})
                if self._caught[check][position]:
                    return check, False
        for check in chain(self._found(name, literal=True), literals(name, self._outputs[name], damage)):
            if "dt.date" in check and not check.startswith("import"):
                check = f"import datetime as dt; {check}"
            if self._is_true(check) and not self._passes(check, {name: damaged}):
                return check, True
        return "", False

    def _best(self) -> list[tuple[str, int]]:
        """Choose the fewest checks of structure that catch the most, greedily."""
        left = {check: {n for n, caught in tried.items() if caught} for check, tried in self._caught.items()}
        chosen: list[tuple[str, int]] = []
        while len(chosen) < MOST_SUGGESTIONS and any(left.values()):
            check = max(left, key=lambda check: len(left[check]))
            chosen.append((check, len(caught := left[check])))
            left = {other: positions - caught for other, positions in left.items()}
        return chosen

    def _is_true(self, check: str) -> bool:
        if check not in self._holds:
            self._holds[check] = self._passes(check, {})
        return self._holds[check]

    def _passes(self, check: str, changes: dict[str, object]) -> bool:
        libraries = {"pd": sys.modules.get("pandas"), "pl": sys.modules.get("polars")}
        try:
            exec(check, libraries | self._namespace | changes)
        except Exception:
            return False
        return True


def _copies(values: dict[str, Any]) -> dict[str, object]:
    """A pandas frame from version 3 on shares its data until it is written to, which is far quicker."""
    pandas = sys.modules.get("pandas")
    lazily = pandas.DataFrame if pandas and int(pandas.__version__.partition(".")[0]) >= 3 else ()
    shared = {name: value.copy(deep=False) for name, value in values.items() if type(value) is lazily}
    return deepcopy({name: value for name, value in values.items() if name not in shared}) | shared

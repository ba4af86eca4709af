"""Damage a result that passed, rerun the tests, and find the checks that would catch what they miss.

What is tried depends on the result alone, so that a step has one score. The clock can only end the audit.
"""

import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat, zip_longest

from agentnb.protocol.audit import MOST_SUGGESTIONS, SECONDS, AuditReport, MissedDamage
from agentnb.review.damage.kinds import Damage, damages
from agentnb.review.damage.literals import literals
from agentnb.review.damage.structure import Structure
from agentnb.text.phrases import quoted
from agentnb.values.copies import copies
from agentnb.values.lazy.tables import eager
from agentnb.values.table import as_table, column_labels

MOST_DAMAGES = 100
FEWEST_DAMAGES = 5  # one of each kind
_MOST_CHECKS = 500  # that are run in search of those to suggest
_CELLS_TO_TEST, _CELLS_TO_CHECK = 40_000_000, 10_000_000  # for all the damages, and all those checks
_ROWS_FOR_A_COLUMN = 2_000  # testing a column at all costs about as much as testing this many rows of it

# Runs the tests on these results, and names each check that fails, as by its line.
Failures = Callable[[dict[str, object]], Iterable[Hashable]]


class OutOfTime(BaseException):
    """Ends the audit, which then gives no score."""


@dataclass
class _Miss:
    output: str
    damage: Damage
    check: str = ""
    literal: bool = False


def audit(
    results: dict[str, object],
    sources: dict[str, object],
    namespace: dict[str, object],
    failures: Failures,
    *,
    suggests: bool = True,
    thorough: bool = False,
    seconds: float = SECONDS,
) -> AuditReport:
    """Run the tests on damaged copies of `results`.

    A suggested check is tried in `namespace`, which is what the tests see. It may name `sources`: the inputs,
    each under the expression that gives it there. If `thorough`, damages go on until the tests miss one.
    """
    return _Auditor(results, sources, namespace, failures, seconds).report(suggests, thorough)


def _cells(results: Iterable[object]) -> int:
    """Estimate what it costs to test these results once."""
    tables = filter(None, (as_table(eager(value)) for value in results))
    return sum((table.rows + _ROWS_FOR_A_COLUMN) * len(table.labels) for table in tables) or 1


class _Auditor:
    def __init__(
        self,
        results: dict[str, object],
        sources: dict[str, object],
        namespace: dict[str, object],
        failures: Failures,
        seconds: float,
    ) -> None:
        self._results, self._sources, self._namespace, self._run_tests = results, sources, namespace, failures
        self._until = time.monotonic() + seconds
        self._cells = _cells(results.values())
        self._tried: list[tuple[str, Damage]] = []
        self._misses: list[_Miss] = []
        self._structures = {name: Structure(name, value, sources) for name, value in results.items()}
        self._holds: dict[str, bool] = {}  # candidate checks, on the true result
        self._caught: dict[str, dict[int, bool]] = {}  # check → position of a miss → whether it catches it
        self._checks_run = 0

    def report(self, suggests: bool, thorough: bool) -> AuditReport:
        is_whole = is_finished = False
        with suppress(OutOfTime):
            is_whole, is_finished = self._damage(thorough), True
            if suggests:
                self._find_checks()
        untouched = [name for name in self._results if name not in dict(self._tried)]
        frames = {n: t for n, v in self._results.items() if (t := as_table(eager(v))) and not t.is_series}
        columns = {(name, damage.column) for name, damage in self._tried if name in frames and damage.label}
        is_sampled = bool(columns) and not is_whole
        return AuditReport(
            misses=[
                MissedDamage(m.output, m.damage.label, m.damage.what, m.check, m.literal)
                for m in self._misses
            ],
            tried=len(self._tried) if is_finished else 0,
            best=self._best(),
            columns=(len(columns), sum(len(t.labels) for t in frames.values())) if is_sampled else (0, 0),
            is_whole=is_whole,
            skipped=[] if is_finished else quoted(untouched) or ["some kinds of damage"],
            undamaged=untouched if is_whole else [],
        )

    def _damage(self, thorough: bool) -> bool:
        """Take turns across results, and return whether every damage was tried."""
        copied = column_labels(self._sources.values())
        each = [zip(repeat(name), damages(value, copied)) for name, value in self._results.items()]
        most = max(FEWEST_DAMAGES, len(each), min(MOST_DAMAGES, _CELLS_TO_TEST // self._cells))
        baseline = set(self._failures({}))  # checks on files that the code wrote, which are gone
        for name, damage in filter(None, chain.from_iterable(zip_longest(*each))):
            if len(self._tried) >= most and (self._misses or not thorough):
                return False
            with suppress(Exception):  # this damage cannot be done to this value
                if all(failure in baseline for failure in self._failures({name: damage.apply()})):
                    self._misses.append(_Miss(name, damage))
                self._tried.append((name, damage))
        return True

    def _failures(self, changes: dict[str, object]) -> Iterator[Hashable]:
        self._mind_the_time()
        # Tests may edit what they are given, so each round gets values of its own.
        yield from self._run_tests(copies(self._results | changes))

    def _mind_the_time(self) -> None:
        if time.monotonic() > self._until:
            raise OutOfTime

    def _find_checks(self) -> None:
        """Find a check for each miss, and then what else each check of structure catches."""
        most = min(_MOST_CHECKS, _CELLS_TO_CHECK // self._cells)
        for position, miss in enumerate(self._misses):
            if sure := self._sure_check(position, miss):
                miss.check = sure
            elif position < FEWEST_DAMAGES or self._checks_run < most:
                with suppress(Exception):
                    miss.check, miss.literal = self._catching_check(position, miss)
        for position, miss in enumerate(self._misses):
            self._sure_check(position, miss)
            untried = [check for check in self._found(miss.output) if position not in self._caught[check]]
            with suppress(Exception):
                for check in untried if self._checks_run < most else ():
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
        for check in chain(self._found(name, literal=True), literals(name, self._results[name], damage)):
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
        self._mind_the_time()
        self._checks_run += 1
        libraries = {"pd": sys.modules.get("pandas"), "pl": sys.modules.get("polars")}
        try:
            exec(check, libraries | self._namespace | changes)
        except Exception:
            return False
        return True

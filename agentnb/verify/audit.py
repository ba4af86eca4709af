"""After a pass, with no model call: how much do the tests pin down, and does the code do what it seems to?"""

import ast
import re
from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agentnb.errors import AgentError
from agentnb.flow import bound_names, related_names
from agentnb.guest.jobs import Audit, Output, Report, RunCode, decode_outputs
from agentnb.journal import Journal, Stopped
from agentnb.record import Caveat
from agentnb.settings import Settings
from agentnb.suite import Suite, free_names, parse
from agentnb.values.codec import Malformed
from agentnb.values.compare import alike, is_data
from agentnb.verify.inline import InlineTests
from agentnb.verify.weak_spots import listing, weak_spots

SECONDS = 3.0  # for damaging the result
SLOWEST_RERUN = 10.0  # an attempt that took longer is not run twice more
_WANTS_NOTHING = re.compile(
    r"""== *(0\b|\[\]|\{\}|set\(\)|""|'')|empty|rows\(0|assert not \w+$|equal|isna""", re.M
)
DOUBTS = (
    "weak-tests",
    "ignores-inputs",
    "unstable",
    "copies-tests",
    "vacuous",
    "edited-by-tests",
    "unconfirmed",
    "unchecked",
)


@dataclass(frozen=True)
class Passed:
    job: RunCode
    outputs: list[Output]
    blob: memoryview
    values: dict[str, object]  # the outputs that are data
    seconds: float


def review(passed: Passed, tests: InlineTests, settings: Settings, journal: Journal) -> None:
    """Adds warnings. Only under `strict` can it end the run."""
    if tests.task.suite:
        journal.update(phase="auditing")
        auditor = _Auditor(passed, tests, journal)
        try:
            journal.warn(*auditor.vacuous())
            if settings.audit:
                journal.warn(*auditor.copies())
                journal.warn(*auditor.reruns())
                journal.warn(*auditor.weak_tests())
        except (Stopped, AgentError) as cause:
            journal.note(f"The audit was cut short: {cause}")
    doubts = [kind for kind in DOUBTS if any(caveat.kind == kind for caveat in journal.run.warnings)]
    if settings.strict and doubts:
        raise Stopped("strict", f"the checks passed, but strict does not accept {listing(doubts, 'or')}")


class _Auditor:
    def __init__(self, passed: Passed, tests: InlineTests, journal: Journal) -> None:
        self._passed, self._tests, self._note = passed, tests, journal.note
        self._task, self._lease = tests.task, tests.lease
        self._reads = set(free_names(passed.job.code))
        # Inputs that only the tests name and that equal an output: the tests' own expected values.
        self._answers: set[str] = set()
        self._varying: set[str] = set()

    def vacuous(self) -> Iterator[Caveat]:
        """Tests that use a new name fail without code, so only the others need trying."""
        new = set(self._task.outputs) - set(self._task.in_place)
        if new.isdisjoint(free_names(self._task.suite.source)) and self._tests.judge_values("", {}).passed:
            yield Caveat("vacuous", "The tests pass before any code has run, so they say nothing about it.")

    def weak_tests(self) -> Iterator[Caveat]:
        passed = self._passed
        if len(passed.values) < len(passed.outputs):
            self._note("The tests were not audited, since not every result is data.")
            return

        def work() -> Report:
            self._lease.hold(passed.blob)
            job = Audit(self._tests.job(passed.outputs), list(self._task.inputs), SECONDS)
            outcome = self._lease.run(job, seconds=3 * SECONDS)
            return Report(skipped=["everything"]) if outcome.ended or outcome.report.fault else outcome.report

        report = self._lease.attempt(work)
        if report.skipped:
            self._note(
                f"The audit of the tests skipped {listing(report.skipped)}: no time, or nothing to damage."
            )
        # Today's value of a result that varies would not hold tomorrow.
        varying = [miss for miss in report.misses if miss.literal and miss.output in self._varying]
        yield from weak_spots(
            [replace(miss, check="") if miss in varying else miss for miss in report.misses]
        )
        if not _WANTS_NOTHING.search(self._task.suite.source):
            for name, value in passed.values.items():
                if isinstance(value, Sized) and not len(value):
                    yield Caveat(
                        "weak-tests",
                        f"`{name}` is empty, and your checks accept that.",
                        [f"assert len({name})"],
                    )
                elif isinstance(value, float) and value != value:
                    yield Caveat(
                        "weak-tests",
                        f"`{name}` is NaN, and your checks accept that.",
                        [f"assert not math.isnan({name})"],
                    )

    def copies(self) -> Iterator[Caveat]:
        for name, value in self._passed.values.items():
            for source in self._task.test_only:
                if alike(value, self._task.inputs[source]):
                    self._answers.add(source)
                    if source in self._reads:
                        yield Caveat(
                            "copies-tests", f"`{name}` copies `{source}`, which only the tests name."
                        )

    def reruns(self) -> Iterator[Caveat]:
        if self._task.hosts:
            self._note("The code was not rerun for the audit, since it can reach the network.")
        elif self._passed.seconds > SLOWEST_RERUN:
            self._note(f"The code was not rerun for the audit, since it takes over {SLOWEST_RERUN:g} s.")
        elif self._passed.values:
            yield from self._unstable()
            yield from self._ignores_inputs()

    def _unstable(self) -> Iterator[Caveat]:
        again = self._rerun()
        for name, value in self._passed.values.items():
            if name not in again or not alike(value, again[name]):
                self._varying.add(name)
                advice = "Seed what is random, and do not read the clock."
                yield Caveat("unstable", f"A second run gave a different `{name}`. {advice}")

    def _ignores_inputs(self) -> Iterator[Caveat]:
        task, values = self._task, self._passed.values
        sources = [
            name for name, value in task.inputs.items() if not callable(value) and name not in self._answers
        ]
        if not sources and not task.files:
            return
        statements = parse(self._passed.job.code).body
        fed = related_names(statements, sources, task.imports)
        # Changed inputs often make code crash, which proves nothing. Its source can still show a literal.
        suspects = [name for name in values if name not in fed]
        if task.files:
            suspects = self._unchanged(suspects, "most")
            opening = [s for s in statements if any(Path(path).name in ast.unparse(s) for path in task.files)]
            fed = related_names(statements, {name for s in opening for name in bound_names(s)}, task.imports)
            suspects = [name for name in suspects if name not in fed]
        elif all(is_data(task.inputs[name]) for name in sources):
            # Honest code that looks for bad rows finds none in many different inputs.
            doubtful = [name for name, value in values.items() if name in fed and not _is_nothing(value)]
            suspects += self._unchanged(self._unchanged(doubtful, "most"), "one")
        shown = listing([f"`{source}`" for source in (*sources, *task.files[:3])])
        for name in suspects:
            yield Caveat("ignores-inputs", f"`{name}` does not depend on {shown}. It may be hard-coded.")

    def _unchanged(self, names: list[str], rows: Literal["most", "one"]) -> list[str]:
        again = self._rerun(rows) if names else {}
        return [name for name in names if name in again and alike(self._passed.values[name], again[name])]

    def _rerun(self, altered: Literal["", "most", "one"] = "") -> dict[str, object]:
        """The code's results this time; none if it fails."""
        passed, lease = self._passed, self._lease

        def work() -> dict[str, object]:
            job = replace(passed.job, altered=altered, suite=Suite())
            outcome = lease.run(job, keep=True, seconds=3 * passed.seconds + 10)
            with suppress(Malformed):
                if outcome.kept <= 4 * len(passed.blob) + 2**20:
                    return decode_outputs(lease.fetch(outcome.kept), outcome.report.outputs)
            return {}

        return lease.attempt(work)


def _is_nothing(value: object) -> bool:
    if isinstance(value, Sized):
        return not len(value)
    return type(value).__name__ == "bool" or str(value) in ("None", "0", "0.0", "nan")

"""After a pass, with no model call: how much do the tests pin down, and does the code do what it seems to?"""

from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, replace

from agentnb.errors import AgentError
from agentnb.guest.jobs import Audit, Output, Report, RunCode, decode_outputs
from agentnb.journal import Journal, Stopped
from agentnb.record import Caveat
from agentnb.settings import Settings
from agentnb.suite import Suite, free_names
from agentnb.values.codec import Malformed
from agentnb.values.compare import alike, is_data
from agentnb.verify.inline import InlineTests
from agentnb.verify.weak_spots import listing, weak_spots

SECONDS = 3.0  # for damaging the result
SLOWEST_RERUN = 10.0  # an attempt that took longer is not run twice more
DOUBTS = ("weak-tests", "ignores-inputs", "unstable", "copies-tests", "vacuous", "unconfirmed", "unchecked")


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
                journal.warn(*auditor.weak_tests())
                journal.warn(*auditor.copies())
                journal.warn(*auditor.reruns())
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
        self._answers: dict[str, str] = {}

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
            self._note(f"The audit of the tests reached its limit, and skipped {listing(report.skipped)}.")
        yield from weak_spots(report.misses)

    def copies(self) -> Iterator[Caveat]:
        for name, value in self._passed.values.items():
            for source in self._task.test_only:
                if alike(value, self._task.inputs[source]):
                    self._answers[source] = name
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
        again = self._rerun(altered=False)
        for name, value in self._passed.values.items():
            if name not in again or not alike(value, again[name]):
                advice = "Seed what is random, and do not read the clock."
                yield Caveat("unstable", f"A second run gave a different `{name}`. {advice}")

    def _ignores_inputs(self) -> Iterator[Caveat]:
        task = self._task
        sources = [
            name for name, value in task.inputs.items() if is_data(value) and name not in self._answers
        ]
        if not sources and not task.files:
            return
        changed = self._rerun(altered=True)
        looks = bool(self._reads.intersection(sources) or task.files)
        shown = listing([f"`{source}`" for source in (*sources, *task.files[:3])])
        for name, value in self._passed.values.items():
            # Honest code that looks for bad rows finds none in many different inputs.
            if name in changed and alike(value, changed[name]) and not (looks and _is_nothing(value)):
                message = f"`{name}` stays the same with other data in {shown}. It may be hard-coded."
                yield Caveat("ignores-inputs", message)

    def _rerun(self, *, altered: bool) -> dict[str, object]:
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
    return type(value).__name__ == "bool" or str(value) in ("None", "0", "0.0")

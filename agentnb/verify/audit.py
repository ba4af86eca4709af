"""After a pass, with no model call: how much do the tests pin down, and does the code do what it seems to?"""

from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from agentnb.errors import AgentError
from agentnb.guest.jobs import Audit, Miss, Output, Report, RunCode, decode_outputs
from agentnb.journal import Journal, Stopped
from agentnb.record import Caveat
from agentnb.settings import Settings
from agentnb.suite import Suite, free_names
from agentnb.values.codec import Malformed
from agentnb.values.compare import alike, is_data
from agentnb.verify.inline import InlineTests

SECONDS = 3.0  # for damaging the result
SLOWEST_RERUN = 10.0  # an attempt that took longer is not run twice more
MOST_LINES = 5
DOUBTS = ("weak-tests", "ignores-inputs", "unstable", "copies-tests", "vacuous", "unconfirmed", "unchecked")


@dataclass(frozen=True)
class Passed:
    job: RunCode
    outputs: list[Output]
    blob: memoryview
    values: dict[str, object]
    seconds: float


def review(passed: Passed, tests: InlineTests, settings: Settings, journal: Journal) -> None:
    """Adds warnings. Only under `strict` can it end the run."""
    if tests.task.suite:
        journal.update(phase="auditing")
        try:
            journal.warn(*_vacuous(tests))
            if settings.audit:
                _audit_tests(passed, tests, journal)
                _audit_code(passed, tests, journal)
        except (Stopped, AgentError) as cause:
            journal.note(f"The audit was cut short: {cause}")
    if settings.strict and (doubts := [c.kind for c in journal.run.warnings if c.kind in DOUBTS]):
        raise Stopped(
            "strict", f"the checks passed, but strict does not accept {', '.join(dict.fromkeys(doubts))}"
        )


def _vacuous(tests: InlineTests) -> Iterator[Caveat]:
    """Tests that use a new name fail without code, so only the others need trying."""
    task = tests.task
    if set(free_names(task.suite.source)).isdisjoint(set(task.outputs) - set(task.in_place)):
        found = tests.judge_values("", {})
        if not (found.failed or found.ended or found.fault):
            yield Caveat(
                "vacuous", "The tests pass before any code has run, so this pass says nothing about the code."
            )


def _audit_tests(passed: Passed, tests: InlineTests, journal: Journal) -> None:
    if len(passed.values) < len(passed.outputs):
        journal.note("The tests were not audited, since not every result is data.")
        return

    def work() -> Report:
        tests.lease.hold(passed.blob)
        job = Audit(tests.job(passed.outputs), list(tests.task.inputs), SECONDS)
        outcome = tests.lease.run(job, seconds=3 * SECONDS)
        return Report(skipped=["everything"]) if outcome.ended or outcome.report.fault else outcome.report

    report = tests.lease.attempt(work)
    journal.warn(*weak_spots(report.misses))
    if report.skipped:
        journal.note(
            f"The audit of the tests stopped after {SECONDS:g} s, and skipped {_some(report.skipped, 'and')}."
        )


def weak_spots(misses: list[Miss]) -> Iterator[Caveat]:
    """One line for the columns that share their gaps."""
    for output, of_output in groupby(sorted(misses, key=lambda miss: miss.output), lambda miss: miss.output):
        columns: dict[str, list[Miss]] = {}
        for miss in of_output:
            columns.setdefault(miss.column, []).append(miss)
        groups: dict[object, list[Miss]] = {}
        for column, found in columns.items():
            relations = {miss.check for miss in found if not miss.literal}
            # Columns that one relation would cover belong together, whatever their types let us damage.
            covered = len(relations) == 1 and not any(miss.literal for miss in found)
            key = relations.pop() if covered else tuple(miss.damage for miss in found)
            groups.setdefault((bool(column), key), []).extend(found)
        lines = list(groups.values())
        rest = [miss for line in lines[MOST_LINES - 1 :] for miss in line]
        yield from (_weak_spot(output, line) for line in [*lines[: MOST_LINES - 1], rest] if line)


def _weak_spot(output: str, misses: list[Miss]) -> Caveat:
    labels = dict.fromkeys(miss.column for miss in misses)
    subjects = [f"`{output}{label}`" if label[:1] in ("", "[") else f"`{label}`" for label in labels]
    place = "" if next(iter(labels))[:1] in ("", "[") else f"In `{output}`, "
    damages = _some(list(dict.fromkeys(miss.damage for miss in misses)), "or")
    message = (
        f"{place}{'your' if place else 'Your'} checks would not notice {_some(subjects, 'or')} {damages}."
    )
    checks = {miss.check: miss.literal for miss in misses if miss.check}
    if any(checks.values()):
        message += " A literal below is today's value: confirm it before you rely on it."
    return Caveat("weak-tests", message, sorted(checks, key=checks.__getitem__)[:6])


def _some(items: list[str], last: str) -> str:
    *first, final = [*items[:5], f"{len(items) - 5} more"] if len(items) > 6 else items
    return f"{', '.join(first)} {last} {final}" if first else final


def _audit_code(passed: Passed, tests: InlineTests, journal: Journal) -> None:
    task, values = tests.task, passed.values
    reads = set(free_names(passed.job.code))
    answers = {
        name: source
        for name in values
        for source in task.test_only
        if alike(values[name], task.inputs[source])
    }
    for name, source in answers.items():
        if source in reads:
            journal.warn(
                Caveat("copies-tests", f"`{name}` is a copy of `{source}`, which only the tests name.")
            )
    if not values:
        return
    if task.hosts or passed.seconds > SLOWEST_RERUN:
        why = "it can reach the network" if task.hosts else f"it takes over {SLOWEST_RERUN:g} s"
        journal.note(f"The code was not rerun for the audit, since {why}.")
        return

    again = _rerun(passed, tests, altered=False)
    for name, value in values.items():
        if name not in again or not alike(value, again[name]):
            message = (
                f"A second run gave a different `{name}`. Seed what is random, and do not read the clock."
            )
            journal.warn(Caveat("unstable", message))
    sources = [name for name, value in task.inputs.items() if is_data(value) and name not in answers.values()]
    if not sources and not task.files:
        return
    changed = _rerun(passed, tests, altered=True)
    for name, value in values.items():
        # Honest code finds no bad rows in many different inputs.
        excused = _is_nothing(value) and bool(reads.intersection(sources) or task.files)
        if name in changed and alike(value, changed[name]) and not excused:
            shown = _some([f"`{source}`" for source in (*sources, *task.files[:3])], "and")
            journal.warn(
                Caveat(
                    "ignores-inputs",
                    f"`{name}` stays the same when {shown} change{'s' * ('and' not in shown)}. It may be hard-coded.",
                )
            )


def _is_nothing(value: object) -> bool:
    if isinstance(value, Sized):
        return not len(value)
    return value is None or type(value).__name__ == "bool" or not value


def _rerun(passed: Passed, tests: InlineTests, *, altered: bool) -> dict[str, object]:
    """The code's results this time; none if it fails."""

    def work() -> dict[str, object]:
        job = replace(passed.job, altered=altered, suite=Suite())
        outcome = tests.lease.run(job, keep=True, seconds=3 * passed.seconds + 5)
        with suppress(Malformed):
            if outcome.kept <= 4 * len(passed.blob) + 2**20:
                return decode_outputs(tests.lease.fetch(outcome.kept), outcome.report.outputs)
        return {}

    return tests.lease.attempt(work)

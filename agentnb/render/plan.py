"""What is said of a plan, in HTML, in text and in the cells that it is turned into."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentnb.record import Chart, PlannedStep, Run
from agentnb.render import readings, wording
from agentnb.render.plan_progress import planned

CAVEATS = "Noted as the steps ran"
NO_WRITE_UP = "There is no write-up of these results: the data has changed, or the plan was made elsewhere."
HOW_TO_WRITE_UP = "Add `--write-up` to the cell's first line, and the model writes one."
_OF_A_STEP = re.compile(r"Step (\d{1,6}): (Line \d+: )?")  # a line means nothing away from its code


@dataclass(frozen=True)
class Row:
    """A step in the list."""

    number: int
    step: PlannedStep
    run: Run | None  # None until it has begun

    @property
    def has_passed(self) -> bool:
        return bool(self.run and self.run.status == "passed")

    @property
    def charts(self) -> list[Chart]:
        return self.run.best.charts if self.run and self.run.best and self.has_passed else []

    @property
    def changed_tests(self) -> str:
        """The diff from those that the model first wrote."""
        return self.step.first_tests and wording.diff(self.step.first_tests, self.step.tests)


def rows(run: Run) -> list[Row]:
    runs = iter(run.steps)
    return [Row(number, step, next(runs, None)) for number, step in enumerate(planned(run), 1)]


def step_facts(step: Run) -> list[str]:
    """The plan's own status says whether any step has called the model."""
    return ["replayed" if fact == wording.REPLAYED else fact for fact in wording.facts(step)]


def where_charts_are(run: Run, row: Row) -> str:
    """Each is an output of its own, and so cannot stand inside its step."""
    if not row.charts:
        return ""
    counts = [len(each.charts) for each in rows(run)]
    first = sum(counts[: row.number - 1]) + 1
    said = f"Its {'charts are' if len(row.charts) > 1 else 'chart is'} under the plan"
    numbers = _listed(list(range(first, first + len(row.charts))))
    return f"{said}: number {numbers} of {sum(counts)}." if sum(counts) > len(row.charts) else f"{said}."


def caveats(run: Run) -> list[str]:
    """All that the write-up rests on. These come from the runs, so that the model cannot leave one out."""
    drift = (line for w in run.warnings if w.kind == "drift" for line in w.message.split("\n"))
    return [*_unfinished(run), *drift, *_of_results(run)]


def shown_caveats(run: Run) -> list[str]:
    """Beside these, the headline says how far the plan came, and drift has a box of its own."""
    return list(_of_results(run))


def _unfinished(run: Run) -> Iterator[str]:
    for row in rows(run):
        if row.run and row.run.status not in ("passed", "running"):
            yield f"Step {row.number} did not pass: {row.run.reason.rstrip('.')}."
    if unrun := [row.number for row in rows(run) if not row.run]:
        yield f"{_steps(unrun)} {'have' if unrun[1:] else 'has'} not run."


def _of_results(run: Run) -> Iterator[str]:
    """The plan's own come first, then each step's in order."""
    warnings: dict[str, list[int]] = {}  # one that several steps have is said once
    for warning in (warning for warning in run.warnings if warning.kind != "drift"):
        if named := _OF_A_STEP.match(warning.message):
            gist = warning.message[named.end() :].partition("\n")[0]  # the step has the rest
            warnings.setdefault(gist, []).append(int(named[1]))
        else:
            yield warning.message
    found = [(numbers[0], f"{_steps(sorted({*numbers}))}: {gist}") for gist, numbers in warnings.items()]
    found += ((row.number, said) for row in rows(run) for said in _of_step(row))
    yield from (said for _, said in sorted(found, key=lambda pair: pair[0]))
    unchecked = [row.number for row in rows(run) if row.has_passed and row.run and not row.run.tests]
    if unchecked:
        verbs = "have no tests, and are" if unchecked[1:] else "has no tests, and is"
        yield f"{_steps(unchecked)} {verbs} unchecked."


def _of_step(row: Row) -> Iterator[str]:
    number, ran = row.number, row.run
    if row.step.first_tests:
        yield f"The tests of step {number} are not those that the model first wrote for it."
    if not ran or not row.has_passed:
        return
    if wording.repair(ran):
        yield f"The stored code of step {number} failed, and the model changed it."
    yield from (f"Step {number} assumed: {assumption}" for assumption in ran.assumptions)
    for reading in (reading for reading in ran.readings if reading.origin != "first"):
        is_brief = not any(preview.rows for preview in reading.previews)  # else the step shows its tables
        gives = f": {readings.value(ran, reading)}" if is_brief else "."
        yield f'Step {number} has another reading, "{reading.text}"{gives}'
    yield from (f"Step {number} changed its copy of `{edit.name}`. Yours is untouched." for edit in ran.edits)
    yield from (f"Step {number} made `{name}`, which cannot leave the sandbox." for name in ran.unbound)


def _steps(numbers: list[int]) -> str:
    return f"Step{'s' if numbers[1:] else ''} {_listed(numbers)}"


def _listed(numbers: list[int]) -> str:
    *first, last = map(str, numbers)
    return f"{', '.join(first)} and {last}" if first else last

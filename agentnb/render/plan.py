"""What is said of a plan, in HTML, in text and in the cells that it is turned into."""

from collections.abc import Iterator

from agentnb.record import Run
from agentnb.render import readings


def caveats(run: Run) -> list[str]:
    """All that the write-up rests on. These come from the runs, so that the model cannot leave one out."""
    return [*(warning.message for warning in run.warnings), *_of_steps(run)]


def _of_steps(run: Run) -> Iterator[str]:
    planned = run.plan.steps if run.plan else []
    for number, (step, ran) in enumerate(zip(planned, run.steps, strict=False), 1):
        if ran.status != "passed":
            yield f"Step {number} did not pass: {ran.reason}."
            continue
        if ran.tests_by == "nobody":
            yield f"Step {number} has no tests, and is unchecked."
        if step.first_tests:
            yield f"The tests of step {number} are not those that the model first wrote for it."
        yield from (f"Step {number} assumed: {assumption}" for assumption in ran.assumptions)
        for reading in (reading for reading in ran.readings if reading.origin != "first"):
            yield f'Step {number} has another reading, "{reading.text}": {readings.value(reading)}'

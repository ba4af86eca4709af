"""How far a plan has come, in the words of its headline."""

from agentnb.record import PlannedStep, Run
from agentnb.text.phrases import count


def planned(run: Run) -> list[PlannedStep]:
    return run.plan.steps if run.plan else []


def passed(run: Run) -> list[Run]:
    return [step for step in run.steps if step.status == "passed"]


def running(run: Run) -> Run | None:
    """The step that is under way."""
    return next((step for step in run.steps[-1:] if step.status == run.status == "running"), None)


def place(run: Run) -> str:
    """Such as "Step 2 of 6", for the last that has begun."""
    return f"Step {len(run.steps)} of {len(planned(run))}"


def tally(run: Run) -> str:
    """Such as "5 of 6 steps passed, 1 of them unchecked"."""
    if not planned(run):
        return ""
    unchecked = sum(step.tests_by == "nobody" for step in passed(run))
    said = f"{len(passed(run))} of {count(len(planned(run)), 'step')} passed"
    return f"{said}, {unchecked} of them unchecked" if unchecked else said


def facts(run: Run) -> list[str]:
    """Those that only a plan has. A pass has its tally for a headline, and a running step its place."""
    found = [] if run.status == "passed" or running(run) else [tally(run)]
    if run.status != "running" and any(step.tests_by == "model" for step in run.steps):
        found.append("tests written by the model")
    return found

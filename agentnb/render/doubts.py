"""What is said of a run's warnings, its drift and the checks that a model suggests, in HTML and in text."""

import re

from agentnb.record import Run, RunWarning
from agentnb.text.phrases import clip


def loud(run: Run) -> list[RunWarning]:
    """Those that the headline, or an edit that waits to be applied, does not already say."""
    found = [warning for warning in run.warnings if not warning.folded]
    if run.status != "passed":
        return found
    edits = [f"`{edit.name}`" for edit in run.edits]
    said = [w for w in run.warnings if w.kind == "edits-input" and any(name in w.message for name in edits)]
    return [w for w in found if w.kind not in ("unchecked", "repaired") and w not in said]


def drift(run: Run) -> list[str]:
    """A line for each change."""
    return [line for w in run.warnings if w.kind == "drift" for line in w.message.split("\n")]


def others(run: Run) -> list[RunWarning]:
    return [warning for warning in loud(run) if warning.kind != "drift"]


def gaps(run: Run) -> list[RunWarning]:
    """What the tests would miss, with a check for each, which may pin today's value."""
    return [warning for warning in run.warnings if warning.folded]


def how_to_accept(run: Run) -> str:
    """It names the step, since by now the last run may be another cell's."""
    if run.stop == "drift":  # then the headline says how
        return ""
    line = f"%agent accept {run.step.id}".strip()
    return f"If this is as it should be, run `{line}` once, to make it the baseline."


def how_to_fix(run: Run) -> str:
    has_failed = run.kind == "check" and run.code and run.best and run.best.failed_checks
    return "`%agent fix` mends the code against these checks." if has_failed else ""


def line_of(run: Run, warning: RunWarning) -> str:
    """The line that a doubt names. Code is shown in its plain form, so counting would find another."""
    named = re.match(r"Line (\d{1,6}): ", warning.message)
    if not named or warning.kind == "expectation" or run.kind == "check":  # whose lines are the cell's
        return ""
    number = int(named[1])
    return clip("".join(run.code.split("\n")[number - 1 : number]).strip(), 200)


def is_disputed(warning: RunWarning) -> bool:
    """Whether it is of a suggested check that failed, and not of a second opinion."""
    return warning.kind == "disagreement" and bool(warning.checks)


def suggested(run: Run) -> str:
    """The heading of the model's checks. One that failed stands among the warnings."""
    if run.suggested is None:
        return ""
    if run.suggested:
        return "The model suggests these checks, which pass. Add those that your task demands"
    disagrees = any(map(is_disputed, run.warnings))
    return f"Asked for checks, the model has {'no others' if disagrees else 'none'} to suggest"

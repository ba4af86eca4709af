"""The verdicts of a cell with a plan: one for each step, as if that were a cell, and one for the whole."""

from collections.abc import Iterator
from dataclasses import replace

from agentnb.cell.plan import body_of
from agentnb.cli.notebook_file import AgentCell
from agentnb.cli.verify.verdicts import Verdict, of_run
from agentnb.record import PlannedStep, Run
from agentnb.render import wording

_CHANGED = "The model has changed the plan. Review it in the new notebook."


def of_plan(cell: AgentCell, run: Run) -> Iterator[Verdict]:
    for at, step in enumerate(run.plan.steps if run.plan else []):
        own = replace(cell, number=replace(cell.number, step=at + 1), body=body_of(step))
        if at < len(run.steps):
            yield _of_step(own, step, run.steps[at], run)
        else:
            yield Verdict(own.name, "skipped", "not reached")
    yield _of_whole(cell, run)


def _of_step(cell: AgentCell, step: PlannedStep, ran: Run, whole: Run) -> Verdict:
    """A repair may pass only because the planner has changed the tests, which must not go unseen."""
    verdict = of_run(cell, ran)
    if not (whole.replaced and step.first_tests):
        return verdict
    change = (
        f"its tests are not those that the model first wrote:\n{wording.diff(step.first_tests, step.tests)}"
    )
    return replace(verdict, details=f"{change}\n{verdict.details}".rstrip())


def _of_whole(cell: AgentCell, run: Run) -> Verdict:
    """Its steps have said what is theirs, and JUnit adds up the times."""
    seconds = max(run.seconds - sum(step.seconds for step in run.steps), 0)
    details = [f"warning: {w.message}" for w in run.warnings if not w.message.startswith("Step ")]
    details += [_CHANGED] if run.replaced else []
    if run.stop == "error":
        return Verdict(cell.name, "error", "could not run", run.reason, seconds)
    if run.status != "passed":
        return Verdict(cell.name, "failed", run.reason, "\n".join([*details, *_advice(run)]), seconds)
    return Verdict(cell.name, "passed", run.reason, "\n".join(details), seconds)


def _advice(run: Run) -> Iterator[str]:
    if run.question:
        yield f"The model asks: {run.question}"
        yield "Answer it in the goal, and run the cell or add --repair."
    elif run.stop == "offline" and not (run.plan and run.plan.steps):
        yield "To have the model plan it, run the cell or add --repair."
    elif run.stop == "offline" and run.plan and not run.plan.is_finished:
        yield "The plan was stopped early. To have the model finish it, run the cell or add --repair."

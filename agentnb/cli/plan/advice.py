"""How to go on with a plan that has not come to a notebook."""

from collections.abc import Mapping
from typing import Any

from agentnb.record import Run
from agentnb.text.phrases import count

_NEXT = {
    "question": "Add your answer to the goal, and run the command again",
    "step-failed": "Run the same command again, or say more in the goal",
    "token_budget": "Run the same command again, which has a new budget",
    "deadline": "Run the same command again, which has a new deadline",
    "offline": "Run the command again without `--offline`",
    "interrupt": "Run the same command again",
}


def how_to_go_on(run: Run, given: Mapping[str, Any]) -> str:
    passed, kept = sum(step.status == "passed" for step in run.steps), ""
    warnings = (warning for each in (run, *run.steps) for warning in each.warnings)
    if any(warning.kind == "store" for warning in warnings):
        kept = " Not all of the work could be stored, so the model will be asked for that again."
    elif run.plan and run.plan.steps:
        kept = f" The plan is stored, with {count(passed, 'step')} that passed, and goes on from there."
    afresh = ", but leave out `--no-replay`" if given.get("replay") is False else ""
    advice = _NEXT.get(run.stop, "Mend that, and run the command again")
    return f"No notebook was written. {advice}{afresh}.{kept}"

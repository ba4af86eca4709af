"""What the terminal is told once a plan has ended."""

import textwrap
from collections.abc import Mapping
from typing import Any

from agentnb.record import Run
from agentnb.render import wording
from agentnb.render.plan import caveats
from agentnb.render.text import inert, summary_text
from agentnb.values.text import count

_NEXT = {
    "question": "Add your answer to the goal, and run the command again",
    "step-failed": "Run the same command again, or say more in the goal",
    "token_budget": "Run the same command again, which has a new budget",
    "deadline": "Run the same command again, which has a new deadline",
    "offline": "Run the command again without `--offline`",
    "interrupt": "Run the same command again",
}


def outcome(run: Run) -> str:
    """No notebook will show a step that failed, so that is given in full."""
    failed = [step for step in run.steps if step.status == "failed" and not step.question]
    line = f"{wording.mark(run)} {' · '.join([wording.headline(run), *wording.facts(run)])}"
    question = [_quoted("The model asks:", run.question)] if run.question else []
    return inert("\n".join([*map(summary_text, failed), line, *run.notes, *question]))


def write_up(run: Run) -> str:
    parts = [_quoted("The model wrote, unchecked:", run.summary)] if run.summary else []
    if found := caveats(run):
        parts.append(_quoted("What this rests on:", "\n".join(f"- {' '.join(c.split())}" for c in found)))
    if run.written:
        parts.append(_quoted("Written, from the notebook's folder:", "\n".join(run.written)))
    return inert("".join(f"\n{part}\n" for part in parts))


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


def _quoted(heading: str, words: str) -> str:
    """Indented, so that no line of it can pass for one of ours."""
    return f"{heading}\n{textwrap.indent(inert(words).strip(), '    ')}"

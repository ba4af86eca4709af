"""A plan that has passed, as the cells that take its place: a write-up, and an agent cell for each step."""

import re

from agentnb.cell.plan import cell_of
from agentnb.record import Run
from agentnb.render.plan import caveats
from agentnb.render.text import inert

_LABEL = (
    "*The model wrote this, unchecked, of the results that it saw. Running the steps does not update it.*"
)
# A name in backticks, or else what could open a tag, a link, an image or a formula.
_ACTIVE = re.compile(r"(`[\w .,=()-]+`)|[`<\[\\&@]|:(?=//)|(?<=www)\.|\$", re.I)


def step_cells(run: Run) -> dict[str, str]:
    """Give each step's source under its cell's id, by which that cell owns what the step has stored."""
    return {step.id: cell_of(step, run.line) for step in (run.plan.steps if run.plan else [])}


def write_up_cell(run: Run) -> str:
    """Markdown, which stands above the steps."""
    parts = [f"**Goal:** {_as_text(run.task)}", *([_as_text(run.summary), _LABEL] if run.summary else [])]
    if found := caveats(run):
        parts += [
            "**What this rests on**",
            "\n".join(f"- {_as_text(' '.join(each.split()))}" for each in found),
        ]
    return "\n\n".join(parts)


def _as_text(words: str) -> str:
    """A Markdown cell shows HTML and loads images, which a model's words may not."""
    return _ACTIVE.sub(lambda found: found[1] or f"&#{ord(found[0])};", inert(words))

"""A plan that has passed, as the cells that take its place: a write-up, and an agent cell for each step."""

from agentnb.cell.plan import cell_of
from agentnb.errors import AgentError
from agentnb.record import Run
from agentnb.render.markdown_source import prose_source, words_source
from agentnb.render.plan import CAVEATS, caveats
from agentnb.render.plan_progress import planned

_LABEL = (
    "*The model wrote this, unchecked, of the results that it saw. Running the steps does not update it.*"
)


def step_cells(run: Run) -> dict[str, str]:
    """Give each step's source under its cell's id, by which that cell owns what the step has stored."""
    numbered = enumerate(planned(run), 1)  # as the write-up names them
    return {step.id: cell_of(step, run.line).replace("\n", f"  # step {n}\n", 1) for n, step in numbered}


def offered(run: Run) -> dict[str, str]:
    """Those of a plan that passed, unless masking a secret has left tests or flags that do not parse."""
    try:
        return step_cells(run) if run.status == "passed" else {}
    except AgentError:
        return {}


def write_up_cell(run: Run) -> str:
    """Markdown, which stands above the steps."""
    parts = [f"**Goal:** {prose_source(run.task)}"]
    if run.summary:
        parts += [words_source(run.summary), _LABEL]
    if found := caveats(run):
        items = (f"- {prose_source(' '.join(each.split()))}" for each in found)
        parts += [f"**{CAVEATS}**", "\n".join(items)]
    return "\n\n".join(parts)

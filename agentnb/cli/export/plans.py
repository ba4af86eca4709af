"""A cell with a plan is exported as the ordinary agent cells that its steps stand for."""

import copy
from collections.abc import Iterator
from contextlib import suppress

from nbformat import NotebookNode, v4

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.plan import cell_of, refuse_beside_plan
from agentnb.cli.notebook_file import AgentCell, Notebook, Number, runs_in
from agentnb.errors import AgentError
from agentnb.record import Plan, Run
from agentnb.render.plan_cells import write_up_cell
from agentnb.steps.entry import Entry
from agentnb.steps.static import stored_step
from agentnb.steps.store import Store


def with_steps_as_cells(
    notebook: Notebook, goal: AgentCell, entry: Entry, store: Store
) -> tuple[Notebook, Number]:
    """Put Markdown in the goal's place, and the steps below that. Also give the last step's number."""
    refuse_beside_plan(parse_flags(goal.line))
    if not ((plan := entry.plan) and plan.is_finished):
        what = "its retry" if entry.step.retry else "the cell"
        raise AgentError(f"its plan is not finished. Run {what} again until it passes.")
    at, node = goal.position, copy.copy(notebook.node)
    steps = [v4.new_code_cell(cell_of(step, goal.line)) for step in plan.steps]
    for cell, step in zip(steps, plan.steps, strict=True):
        cell.update(id=step.id, metadata=node.cells[at].metadata)
    told = (run for run in _saved_runs(notebook, at) if _is_write_up_of(run, plan, goal, store))
    words = v4.new_markdown_cell(write_up_cell(next(told, Run(parse_cell(goal.body).task))))
    node.cells = [*node.cells[:at], words, *steps, *node.cells[at + 1 :]]

    numbers = list(map(notebook.number, range(len(notebook.node.cells))))
    numbers[at + 1 : at + 1] = own = [Number(goal.number.cell, n + 1) for n in range(len(steps))]
    return Notebook(notebook.path, node, numbers), own[-1]


def _saved_runs(notebook: Notebook, position: int) -> Iterator[Run]:
    """The cell's own, and those of the retries that may be below it. The latest comes first."""
    cells: list[NotebookNode] = notebook.node.cells[position:]
    for cell in reversed(cells):
        with suppress(AgentError):  # of which `Notebook.passes` has warned
            yield from runs_in(cell)


def _is_write_up_of(run: Run, plan: Plan, goal: AgentCell, store: Store) -> bool:
    """Say whether its words are about these very steps, with the code that is exported."""
    if not (run.summary and run.status == "passed" and run.plan == plan):
        return False
    stored = (stored_step(step, goal.line, store).entry for step in plan.steps)
    return all(not entry or entry.code == ran.code for entry, ran in zip(stored, run.steps, strict=False))

"""What the planner is told of a step's run: its results and doubts, or why it failed. It sees no code."""

from collections.abc import Iterable
from dataclasses import replace

from agentnb.agent.calls import Model
from agentnb.agent.review import MOST_FIGURES, result_text
from agentnb.cell.suite import Suite
from agentnb.cell.task import Task
from agentnb.context.results import preview_text
from agentnb.protocol.results import ValueSummary
from agentnb.record import ANSWER, Run
from agentnb.render import doubts
from agentnb.state import Screened
from agentnb.text.phrases import count, first_few
from agentnb.values.describing.outline import outline

_MOST_GAPS = 4


def report_of(run: Run, task: Task, model: Model, room: int) -> str:
    """It takes about `room` characters, and under `share=schema` holds no value."""
    data, best = model.sharing.data, run.best
    readings = [reading for reading in run.readings if reading.origin != "first"]
    return model.prompts.render(
        "plan-step",
        passed=run.status == "passed",
        reason=run.reason if run.stop != "error" else data(run.reason, "its tests cannot be run"),
        feedback=model.abridge(best.feedback, room // 2) if best and not best.passed else "",
        checks=best.score[0] if best else 0,
        strength=run.strength,
        gaps=[data(model.abridge(gap.message, room // 25)) for gap in doubts.gaps(run)[:_MOST_GAPS]],
        results=_results(run, task, model, room * 2 // 3),
        unbound=run.unbound,
        files=data(first_few(run.written, 20), count(len(run.written), "file")) if run.written else "",
        output=data(model.abridge(best.output.strip("\n"), room // 4)) if best and best.passed else "",
        charts=best.drawn if best and best.passed else 0,
        assumptions=run.assumptions,
        words=run.summary,
        readings={
            reading.text: data(model.abridge("\n".join(map(preview_text, reading.previews)), room // 10))
            for reading in readings
        },
        doubts=[data(doubt.message, doubt.kind) for doubt in doubts.loud(run)],
    )


def screened(task: Task, model: Model, run: Run) -> Screened:
    """A figure cannot be masked, and only the step's own filter knows all that its code read and fetched."""
    if not (run.best and run.best.figures and model.sharing.shares_values):
        return Screened(may_send_figures=False)
    read = task.with_inputs(name for name in run.input_names if name in task.context.variables)
    return Screened(may_send_figures=not model.filter.masks_part_of(read, task.files))


def figures_of(runs: Iterable[Run]) -> tuple[str, ...]:
    figures = [each for run in runs if run.may_send_figures and run.best for each in run.best.figures]
    return tuple(figures[: 2 * MOST_FIGURES])


def _results(run: Run, task: Task, model: Model, room: int) -> dict[str, str]:
    """Each is under its name. The answer to a question has none."""
    values, found = run.outputs | run.held, {}
    previews = [*filter(None, [run.answer]), *run.previews] if run.status == "passed" else []
    for preview in previews:
        value = values[preview.name or ANSWER]
        if len(preview.rows) > (outline(value).rows or 0):  # a summary's ledger reads as if rows were lost
            preview = replace(
                preview, ledger=[line for line in preview.ledger if not line.startswith("from ")]
            )
        if model.sharing.shares_values:
            found[preview.name] = result_text(value, preview, task, model, room // len(previews))
        else:
            summary = ValueSummary(preview.name, outline(value), "")
            found[preview.name] = model.sharing.summary(summary, Task(run.task, Suite(run.tests)), run.code)
    return found

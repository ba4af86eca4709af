"""A finished run as a notebook saves it: text, HTML and the record, within a size."""

import json
from dataclasses import replace
from typing import Any

from agentnb.record import MIME_TYPE, Attempt, Chart, Look, Query, Run, first_queries, to_json
from agentnb.record.text import map_text
from agentnb.render import plan
from agentnb.render.charts.output import chart_output, refusal
from agentnb.render.charts.refusal import Refused
from agentnb.render.html import run_html
from agentnb.render.text import inert, run_text
from agentnb.text.phrases import abridge

_BUDGET = 180_000  # bytes on disk, without figures and tables
_CELL = 30  # bytes that a table's cell takes besides its text, which is saved in three forms
_LIMITS = (16_000, 8000, 4000, 2000, 1000, 500, 250, 120, 60)  # characters of each noisy text


def outputs(run: Run) -> list[dict[str, Any]]:
    """The run, and each chart of its best attempt or its steps. Charts that are the result come first."""
    own = run.best.charts if run.best else [chart for row in plan.rows(run) for chart in row.charts]
    charts = [chart_bundle(chart) for chart in own if chart.spec]
    return [*charts, bundle(run)] if run.best and run.status == "passed" else [bundle(run), *charts]


def chart_bundle(chart: Chart) -> dict[str, Any]:
    """Checked here whatever was checked before: masking has changed it, and a record can come from a file."""
    try:
        return chart_output(chart)
    except Refused as why:
        return {"text/plain": inert(refusal(chart, why))}


def bundle(run: Run) -> dict[str, Any]:
    """It holds no widget, which would show "model not found" once the kernel is gone."""
    return _plan_bundle(run) if run.kind == "plan" else _fitted(run)[1]


def _plan_bundle(run: Run) -> dict[str, Any]:
    """The planner and each step have the room of a cell.

    `as_cells` has what else the Lab extension needs to give each step's cell its output.
    """
    planner, _ = _fitted(replace(run, steps=[], replaced=[]))
    steps, replaced = [_fitted(step) for step in run.steps], [_fitted(step)[0] for step in run.replaced]
    saved = _saved(replace(planner, steps=[step for step, _ in steps], replaced=replaced))
    if run.status == "passed":
        saved[MIME_TYPE]["as_cells"] = [
            {"text": own["text/plain"], "charts": sum(bool(chart.spec) for chart in row.charts)}
            for (_, own), row in zip(steps, plan.rows(run), strict=False)
        ]
    return saved


def _fitted(run: Run) -> tuple[Run, dict[str, Any]]:
    """As much of the run as there is room for, and how that is saved."""
    figures = sum(len("".join(each.figures)) for group in (run.attempts, run.readings) for each in group)
    grids = (each.grid for each in (run.answer, *run.previews, *run.edits) if each and each.grid)
    tables = sum(3 * len(cell or "") + _CELL for grid in grids for row in grid.body for cell in row)
    for limit in _LIMITS:
        saved = _saved(trimmed := _trimmed(run, limit))
        if _size_on_disk(saved) - 2 * figures - tables <= _BUDGET:
            break
    return trimmed, saved


def _saved(run: Run) -> dict[str, Any]:
    return {"text/plain": run_text(run), "text/html": run_html(run), MIME_TYPE: to_json(run)}


def _size_on_disk(saved: dict[str, Any]) -> int:
    """As nbformat writes it: text as a list of lines, and every line six levels deep."""
    split = {kind: data.splitlines(True) if isinstance(data, str) else data for kind, data in saved.items()}
    text = json.dumps(split, indent=1, ensure_ascii=False)
    return len(text.encode(errors="replace")) + 6 * text.count("\n")


def _trimmed(run: Run, limit: int) -> Run:
    """Code and tests are never cut. The prompts, which show what left the machine, and the words go last."""
    sent = [[replace(m, content=_cut(m.content, 3 * limit)) for m in call] for call in run.sent]
    looks = [_quieter_look(look, limit) for look in run.looks]
    attempts = [_quieter(attempt, limit) for attempt in run.attempts]
    summary = _cut(run.summary, max(16 * limit, 8000))
    return replace(run, attempts=attempts, looks=looks, sent=sent, summary=summary)


def _quieter(attempt: Attempt, limit: int) -> Attempt:
    return replace(
        attempt,
        output=_cut(attempt.output, limit),
        error=_cut(attempt.error, max(limit, 1500)),
        feedback=_cut(attempt.feedback, limit),
        charts=[Chart(chart.kind) for chart in attempt.charts],
        checks=[replace(check, message=_cut(check.message, limit)) for check in attempt.checks],
        queries=_fewer(attempt.queries, limit),
    )


def _quieter_look(look: Look, limit: int) -> Look:
    output, feedback = _cut(look.output, limit), _cut(look.feedback, limit)
    return replace(look, output=output, feedback=feedback, queries=_fewer(look.queries, limit))


def _fewer(queries: list[Query], limit: int) -> list[Query]:
    return map_text(first_queries(queries, limit // 40), lambda text: _cut(text, limit))


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit + 40 else abridge(text, limit, "\n[… {:,} characters not saved …]\n")

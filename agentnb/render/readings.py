"""What is said of a run's other readings and of its revision, in HTML and in text."""

from agentnb.record import Preview, Reading, Run
from agentnb.steps.plain_step import FIX
from agentnb.text.phrases import clip, first_few

_WIDTH = 60  # characters of a value that stands in a line with other words


def value(reading: Reading) -> str:
    """Its results in a line."""
    named = [
        f"{p.name} {'has' if p.rows else 'is'} {_brief(p)}" if p.name else _brief(p) for p in reading.previews
    ]
    return first_few(named, 3) or "another result"


def in_full(reading: Reading) -> list[Preview]:
    """The results of which that line does not say all."""
    previews = enumerate(reading.previews)
    return [
        preview for n, preview in previews if n >= 3 or preview.rows or _brief(preview) != preview.summary
    ]


def hint(run: Run) -> tuple[str, str] | None:
    """How to adopt a reading, and the line for the first. A retry or a fix has no task to add that to."""
    if not run.readings or run.status != "passed":
        return None
    if run.step.retry or run.task.startswith(FIX):
        return "To use a reading, run its line below, as in", f"%agent retry {run.readings[0].line}"
    return "To use a reading, end the task with its line, as in", run.readings[0].line


def revision(run: Run) -> str:
    """Such as "Revised: 0.412 → 0.371"."""
    first = next((reading for reading in run.readings if reading.origin == "first"), None)
    if not first and not any(attempt.passed for attempt in run.attempts[: run.accepted or 0]):
        return ""
    answer = run.answer or Preview("", run.best.output if run.best else "")
    now = {preview.name: preview for preview in [answer, *run.previews, *run.edits] if preview.summary}
    changes = [_change(old, now[old.name]) for old in (first.previews if first else []) if old.name in now]
    return f"Revised: {first_few(changes, 3)}" if changes else "Revised"


def _change(old: Preview, new: Preview) -> str:
    before, after = _brief(old), _brief(new)
    if before == after:
        return f"other values in {old.name}" if old.name else "other values"
    return f"{old.name} {before} → {after}".lstrip()


def _brief(preview: Preview) -> str:
    """A table goes by its size, which its summary gives after its type."""
    said = preview.summary.split(", ", 1)[-1] if preview.rows else preview.summary
    return clip(" ".join(said.split()), _WIDTH)

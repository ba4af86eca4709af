"""What is said of a run's other readings and of its revision, in HTML and in text."""

from dataclasses import replace

from agentnb.record import Preview, Reading, Run
from agentnb.render import results
from agentnb.steps.plain_step import FIX
from agentnb.text.phrases import clip, first_few

_WIDTH = 60  # characters of a value that stands in a line with other words


def value(run: Run, reading: Reading) -> str:
    """Its results in a line. By-products and what it printed count only if nothing else differs."""
    now, aside = _shown(run), {preview.name for preview in results.by_products(run)}
    main = [p for p in reading.previews if p.name not in aside and (p.name or run.answer)]
    named = [
        f"{p.name} {'has' if p.rows else 'is'} " * bool(p.name) + _apart(p, now.get(p.name))[0]
        for p in main or [p for p in reading.previews if not p.name] or reading.previews
    ]
    return first_few(named, 3) or "another chart"


def in_full(run: Run, reading: Reading) -> list[Preview]:
    """The results of which that line does not say all."""
    is_said = len(reading.previews) == 1 and value(run, reading).endswith(results.text(reading.previews[0]))
    return [] if is_said else reading.previews


def hint(run: Run, reading: Reading) -> tuple[str, str] | None:
    """How to adopt it, and its line. A retry or a fix has no task to add that to."""
    if run.status != "passed":
        return None
    if run.step.retry or run.task.startswith(FIX):
        return "To use this reading, run below:", f"%agent retry {reading.line}"
    return "To use this reading, end the task with:", reading.line


def revision(run: Run) -> str:
    """Such as "Revised: 0.412 → 0.371"."""
    first = next((reading for reading in run.readings if reading.origin == "first"), None)
    if not first and not any(attempt.passed for attempt in run.attempts[: run.accepted or 0]):
        return ""
    now = _shown(run)
    changes = [_change(old, now[old.name]) for old in (first.previews if first else []) if old.name in now]
    return f"Revised: {first_few(changes, 3)}" if changes else "Revised"


def _shown(run: Run) -> dict[str, Preview]:
    answer = run.answer or Preview("", run.best.output if run.best else "")
    return {preview.name: preview for preview in [answer, *run.previews, *run.edits] if preview.summary}


def _change(old: Preview, new: Preview) -> str:
    before, after = _apart(old, new)
    if before == after:
        return f"other values in {old.name}" if old.name else "other values"
    return f"{old.name} {before} → {after}".lstrip()


def _apart(one: Preview, other: Preview | None) -> tuple[str, str]:
    """Both in brief, with all their digits if rounding would make them alike."""
    if other and one.text == other.text:
        one, other = replace(one, text=""), replace(other, text="")
    return _brief(one), _brief(other) if other else ""


def _brief(preview: Preview) -> str:
    """A table goes by its size, which its summary gives after its type. Text goes by its first line."""
    if preview.rows:
        return clip(preview.summary.split(", ", 1)[-1], _WIDTH)
    first, *rest = results.text(preview).strip().split("\n")
    return clip(first + " …" * bool(rest), _WIDTH)

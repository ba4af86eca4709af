"""A run as plain text, for terminals and for the `text/plain` of a notebook."""

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from operator import call

from agentnb.record import Attempt, Grid, Look, PlannedStep, Preview, Query, Run
from agentnb.render import doubts, plan, plan_progress, readings, results, wording
from agentnb.text.phrases import count

# Escape sequences in a model's or a program's output would act on the terminal, and direction marks
# would show code in another order than it runs. labextension/src/sanitize.ts has the same list.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def _indented(text: str, depth: int = 4) -> str:
    return textwrap.indent(text.strip("\n"), " " * depth)


def _hanging(text: str) -> str:
    return _indented(text).lstrip()


def attempt_text(run: Run, position: int, *, code: bool = True) -> str:
    attempt: Attempt = run.attempts[position]
    title = wording.title(run, position) + wording.role(run, position)
    lines = [f"{'✓' if attempt.passed else '✗'} {title}: {wording.verdict(run, attempt)}"]
    if code and not attempt.repeats:
        lines.append(_indented(attempt.code))
        if attempt.output.strip():
            lines += ["  printed:", _indented(attempt.output[-1500:])]
        lines += _failures(attempt)
        lines += [f"  refused: {destination}" for destination in attempt.refused]
    return inert("\n".join([*lines, *_statements(attempt.queries)]))


def _statements(queries: list[Query]) -> Iterator[str]:
    for query in queries:
        parts = [wording.sql(query), query.parameters and f"Parameters: {query.parameters}", query.error]
        yield f"  SQL: {wording.statement(query)}"
        yield from map(_indented, filter(None, parts))


def _failures(attempt: Attempt) -> list[str]:
    return [f"  ✗ {_hanging(failure)}" for failure in attempt.failures[:10]]


def look_text(look: Look) -> str:
    shown = [look.code.partition("\n")[2], look.output[-1500:], look.error]
    lines = ["○ Looked at the data:", *map(_indented, filter(str.strip, shown)), *_statements(look.queries)]
    return inert("\n".join(lines))


def summary_text(run: Run, *, in_plan: bool = False) -> str:
    """All but the attempts, what they printed and the steps. A step has no hints, suggestions or code."""
    if run.kind == "plan":
        return _joined(*_write_up(run), *_plan_status(run))
    return _joined(*_in_sight(run, in_plan), *_workings(run, in_plan))


def run_text(run: Run, *, in_plan: bool = False) -> str:
    """In the order of the HTML. What that folds is indented under the status."""
    if run.kind == "plan":
        parts = [_joined(*_write_up(run)), *map(_step_text, plan.rows(run)), _joined(*_plan_status(run))]
        return "\n\n".join(filter(None, parts))
    positions = range(0 if run.kind == "check" else len(run.attempts))
    attempts = (_indented(attempt_text(run, position, code=False), 2) for position in positions)
    return _joined(results.printed(run), *_in_sight(run, in_plan), *attempts, *_workings(run, in_plan))


def _joined(*lines: str) -> str:
    return inert("\n".join(filter(None, lines)))


def _in_sight(run: Run, in_plan: bool) -> list[str]:
    """A failure comes first, so that nothing under it is taken for a result."""
    status, shown = _status(run, in_plan), _shown(run, in_plan)
    return [status, *shown] if wording.has_failed(run) else [*shown, status]


def _shown(run: Run, in_plan: bool) -> Iterator[str]:
    for preview in [*filter(None, [run.answer]), *results.named(run)]:
        yield _preview_text(run, preview)
    yield from (f"Wrote {file}" for file in run.written)
    if run.edits and not in_plan:
        yield from (_preview_text(run, edit) for edit in run.edits)
        yield "Nothing has changed yet. `%agent apply` makes this change."
    yield from _comments(run, in_plan)
    yield from (f"Assumed: {assumption}" for assumption in run.assumptions)
    yield from _drift(run, in_plan)
    yield _indented(wording.repair(run))
    for warning in doubts.others(run):
        checks = warning.checks if doubts.is_disputed(warning) or not in_plan else []
        yield f"! {warning.kind}: {_hanging(warning.message)}"
        yield from map(_indented, [doubts.line_of(run, warning), *checks])
    if run.stop == "strict" and not in_plan:
        yield from (f"! {gap.kind}: {gap.message}" for gap in doubts.gaps(run))
    if (heading := doubts.suggested(run)) and not in_plan:
        yield heading + (":" if run.suggested else ".")
        yield from (_indented(suggestion.check) for suggestion in run.suggested or [])
    yield from [] if in_plan else [wording.stale(run), wording.unbound(run)]
    yield from (*run.notes, *_clarifications(run), "" if in_plan else run.question)


def _status(run: Run, in_plan: bool = False) -> str:
    """With why a `%%check` cell failed, and what to do next."""
    headline = _headline(run, plan.step_facts(run) if in_plan else wording.facts(run))
    failures = _failures(run.best) if run.kind == "check" and run.best else []
    return _joined(
        headline, *failures, doubts.how_to_fix(run), wording.HOW_TO_PLAN * (run.stop == "needs-plan")
    )


def _workings(run: Run, in_plan: bool) -> Iterator[str]:
    lines = [*map(_said, wording.earlier_words(run))]
    if run.tests_by == "model":
        lines += ["Tests written by the model:", _indented(run.tests)]
    if run.strength and run.strength.suggestions and not in_plan:
        lines.append(f"{wording.strength(run)}. To catch more:")
        lines += (_indented(suggestion.check) for suggestion in run.strength.suggestions)
    elif run.strength and run.strength.scope:
        lines.append(f"{wording.strength(run)}.")
    lines += map(_ledger_text, [*filter(None, [run.answer]), *run.previews])
    if run.second_opinion and run.second_opinion.verdict == "differs" and not in_plan:
        lines += ["Second opinion:", _indented(run.second_opinion.code)]
    lines.append(" · ".join(wording.costs(run)))
    yield from (_indented(line, 2) for line in lines)
    if run.code and run.kind != "check" and not in_plan:
        yield from ["  Final answer:" if run.status == "passed" else "  Best attempt:", _indented(run.code)]


def _headline(run: Run, facts: list[str]) -> str:
    return f"{wording.mark(run)} {' · '.join([wording.headline(run), *facts])}"


def _drift(run: Run, in_plan: bool = False) -> list[str]:
    lines = [f"! drift: {change}" for change in doubts.drift(run)]
    return [*lines, *filter(None, [doubts.how_to_accept(run)])] if lines and not in_plan else lines


def _clarifications(run: Run) -> Iterator[str]:
    for asked in run.clarifications:
        yield _hanging(f"The model asked: {asked.question} You answered: {wording.reply(asked)}")


def _comments(run: Run, in_plan: bool) -> Iterator[str]:
    yield from (readings.revision(run), *map(_said, wording.words(run)))
    if not run.readings:
        return
    yield "Other readings:"
    for reading in run.readings:
        yield _indented(f"{reading.text}: {readings.value(run, reading)}")
        yield from (_indented(_preview_text(run, each), 8) for each in readings.in_full(run, reading))
    if not in_plan and (hint := readings.hint(run, run.readings[0])):
        yield from (hint[0].replace("this", "the first" if run.readings[1:] else "this"), _indented(hint[1]))


def _said(words: str) -> str:
    """Indented, so that no line of it can pass for one of ours."""
    return f"The model wrote, unchecked:\n{_indented(words)}"


def _write_up(run: Run) -> Iterator[str]:
    if run.summary:
        yield _said(run.summary)
    elif run.status == "passed":
        yield f"{plan.NO_WRITE_UP} {plan.HOW_TO_WRITE_UP}"
    yield from _drift(run)
    if caveats := plan.shown_caveats(run):
        yield from (f"{plan.CAVEATS}:", *(f"  - {_hanging(caveat)}" for caveat in caveats))


def _plan_status(run: Run) -> list[str]:
    costs = _indented(" · ".join(wording.costs(run)), 2)
    return [wording.stale(run), *run.notes, *_clarifications(run), run.question, _status(run), costs]


def _task_text(title: str, row: plan.Row) -> str:
    changed = ["  The model changed this step's tests:", _indented(row.changed_tests)]
    return inert("\n".join([f"{title} {_hanging(row.step.task)}", *(changed if row.changed_tests else [])]))


def _step_text(row: plan.Row) -> str:
    title = f"{wording.mark(row.run) if row.run else '·'} {row.number}."
    return f"{_task_text(title, row)}\n{_indented(run_text(row.run, in_plan=True) if row.run else 'Not run')}"


def _table(grid: Grid) -> str:
    """As pandas prints one: labels to the left, and values to the right."""
    given: list[Sequence[str | None]] = [*grid.head, grid.types, *grid.body]
    rows = [[cell or "" for cell in row] for row in given if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    pads = [str.ljust if n < grid.index else str.rjust for n in range(len(widths))]
    lines = ("  ".join(map(call, pads, row, widths)).rstrip() for row in rows)
    return "\n".join(filter(None, [*lines, grid.size and f"[{grid.size}]"]))


def _preview_text(run: Run, preview: Preview) -> str:
    grid = results.grid(preview)
    if not preview.name:
        return _table(grid) if grid else results.text(preview)
    if not grid:
        return f"{preview.name}: {_hanging(results.text(preview))}"
    return f"{preview.name}: {results.change(run, preview)}".rstrip() + f"\n{_indented(_table(grid))}"


def _ledger_text(preview: Preview) -> str:
    if not (preview.ledger or preview.profile):
        return results.unrounded(preview)
    profile = (
        f"{label}: {nulls} null, {values}".rstrip(", ") for label, _, nulls, values in preview.profile[:12]
    )
    return "\n".join([f"{preview.name}: {preview.summary}", *map(_indented, [*preview.ledger, *profile])])


class Printer:
    """A watcher that prints each attempt as it ends, and each step of a plan, then the summary."""

    def __init__(self, write: Callable[[str], object] = print) -> None:
        self._write = write
        self._printed = self._looks = 0
        self._phase = ""
        self._steps = _StepPrinter(write)

    def __call__(self, run: Run) -> None:
        for look in run.looks[self._looks :]:
            self._write(look_text(look))
        self._looks = len(run.looks)
        for position in range(self._printed, len(run.attempts)):
            self._write(attempt_text(run, position))
        self._printed = len(run.attempts)
        self._steps(run)
        phase = run.waiting or run.phase
        if run.status == "running" and phase not in (self._phase, "running", "running the steps", "starting"):
            facts = [*filter(None, plan_progress.facts(run)), *_spent(run)] if run.kind == "plan" else []
            self._write(inert(_headline(run, facts)))
        self._phase = phase

    def finish(self, run: Run) -> None:
        self._steps(run)
        for row in plan.rows(run)[len(run.steps) :]:
            self._write(_step_text(row))
        self._write(summary_text(run))
        if charts := sum(len(each.best.charts) for each in (run, *plan_progress.passed(run)) if each.best):
            self._write(f"The code made {count(charts, 'chart')}, which only a notebook can show.")


class _StepPrinter:
    """Prints a plan whenever it changes, and under each step what a Printer does of its run."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._planned: list[PlannedStep] = []
        self._ended = 0
        self._current: Printer | None = None

    def __call__(self, run: Run) -> None:
        rows = plan.rows(run)
        if (planned := plan_progress.planned(run)) != self._planned:
            tasks = (f"  {row.number}. {_hanging(row.step.task)}" for row in rows)
            self._write(inert("\n".join(["The plan is now:" if self._planned else "The plan:", *tasks])))
            self._planned = planned
        if len(run.steps) <= self._ended:  # the planner has taken steps back, or the next has not begun
            self._ended, self._current = len(run.steps), None
        for row, step in zip(rows[self._ended :], run.steps[self._ended :], strict=False):
            if not self._current:
                spent = "".join(f" ({each})" for each in _spent(run))
                self._write(_task_text(f"Step {row.number} of {len(rows)}{spent}:", row))
                self._current = Printer(self._write_under)
            self._current(step)
            if step.status != "running":
                self._write_under(summary_text(step, in_plan=True))
                self._ended, self._current = row.number, None

    def _write_under(self, text: str) -> None:
        self._write(_indented(text))


def _spent(run: Run) -> list[str]:
    return [f"{run.tokens:,} tokens so far"] if run.tokens else []

"""A run as plain text, for terminals and for the `text/plain` of a notebook."""

import re
import textwrap
from collections.abc import Callable, Iterator

from agentnb.record import Attempt, Look, PlannedStep, Preview, Query, Run
from agentnb.render import doubts, plan, plan_progress, readings, wording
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
    """Everything but the attempts and the steps. A step has no hints, suggestions or code."""
    if run.kind == "plan":
        return _plan_summary(run)
    lines = ["\n".join(_table(run.answer.rows)) or run.answer.summary] if run.answer else []
    lines += _comments(run, in_plan) if wording.is_answer_first(run) else []
    lines.append(_headline(run, plan.step_facts(run) if in_plan else wording.facts(run)))
    lines += [wording.HOW_TO_PLAN] if run.stop == "needs-plan" else []
    lines += _drift(run, in_plan)
    if run.kind == "check" and run.best:
        lines += [*_failures(run.best), *filter(None, [doubts.how_to_fix(run)])]
    lines += _clarifications(run)
    lines += [f"Assumed: {assumption}" for assumption in run.assumptions]
    lines += [] if in_plan else filter(None, [run.question, wording.stale(run), wording.unbound(run)])
    lines += filter(None, run.notes)
    lines += map(_indented, filter(None, [wording.repair(run)]))
    lines += map(_said, wording.prose(run))
    for warning in doubts.others(run):
        checks = warning.checks if doubts.is_disputed(warning) or not in_plan else []
        quoted = filter(None, [doubts.line_of(run, warning), *checks])
        lines += [f"! {warning.kind}: {_hanging(warning.message)}", *map(_indented, quoted)]
    if run.tests_by == "model":
        lines += ["Tests written by the model:", _indented(run.tests)]
    lines += map(_preview_text, run.previews)
    lines += (f"Wrote {file}" for file in run.written)
    lines += [] if wording.is_answer_first(run) else _comments(run, in_plan)
    if in_plan:
        lines += [f"{wording.strength(run)}."] if run.strength else []
    else:
        lines += _offers(run)
    return inert("\n".join(lines))


def _headline(run: Run, facts: list[str]) -> str:
    return f"{wording.mark(run)} {' · '.join([wording.headline(run), *facts])}"


def _drift(run: Run, in_plan: bool = False) -> list[str]:
    lines = [f"! drift: {change}" for change in doubts.drift(run)]
    return [*lines, *filter(None, [doubts.how_to_accept(run)])] if lines and not in_plan else lines


def _clarifications(run: Run) -> Iterator[str]:
    for asked in run.clarifications:
        yield _hanging(f"The model asked: {asked.question} You answered: {wording.reply(asked)}")


def _offers(run: Run) -> list[str]:
    """The checks, changes and code that the user may take."""
    lines = []
    if run.strength:
        lines.append(wording.strength(run) + (". To catch more:" if run.strength.suggestions else "."))
        lines += (_indented(suggestion.check) for suggestion in run.strength.suggestions)
    if heading := doubts.suggested(run):
        lines.append(heading + (":" if run.suggested else "."))
        lines += (_indented(suggestion.check) for suggestion in run.suggested or [])
    if run.stop == "strict":
        lines += (f"! {gap.kind}: {gap.message}" for gap in doubts.gaps(run))
    if run.second_opinion and run.second_opinion.verdict == "differs":
        lines += ["Second opinion:", _indented(run.second_opinion.code)]
    if run.edits:
        lines += [
            "Nothing has changed yet. `%agent apply` makes these changes:",
            *map(_preview_text, run.edits),
        ]
    if run.code and run.kind != "check":
        lines += ["Final answer:" if run.status == "passed" else "Best attempt:", _indented(run.code)]
    return lines


def _comments(run: Run, in_plan: bool) -> list[str]:
    lines = [readings.revision(run), run.summary and _said(run.summary)]
    if run.readings:
        lines.append("Other readings:")
    for reading in run.readings:
        lines.append(_indented(f"{reading.text}: {readings.value(reading)}"))
        lines += (_indented("\n".join(_table(preview.rows)), 8) for preview in reading.previews)
    if not in_plan and (hint := readings.hint(run)):
        lines += [hint[0], _indented(hint[1])]
    return [line for line in lines if line]


def _said(words: str) -> str:
    """Indented, so that no line of it can pass for one of ours."""
    return f"The model wrote, unchecked:\n{_indented(words)}"


def _plan_summary(run: Run) -> str:
    caveats = [f"  - {_hanging(caveat)}" for caveat in plan.shown_caveats(run)]
    rests = [f"{plan.CAVEATS}:", *caveats] if caveats else []
    lines = [_headline(run, wording.facts(run)), *_drift(run), *_clarifications(run), run.question]
    if run.status == "passed" and not run.summary:
        lines.append(f"{plan.NO_WRITE_UP} {plan.HOW_TO_WRITE_UP}")
    lines += [wording.stale(run), *run.notes]
    lines = [_said(run.summary), *rests, *lines] if run.summary else [*lines, *rests]
    return inert("\n".join(filter(None, lines)))


def _task_text(title: str, row: plan.Row) -> str:
    changed = ["  The model changed this step's tests:", _indented(row.changed_tests)]
    return inert("\n".join([f"{title} {_hanging(row.step.task)}", *(changed if row.changed_tests else [])]))


def _step_text(row: plan.Row) -> str:
    title = f"{wording.mark(row.run) if row.run else '·'} {row.number}."
    return f"{_task_text(title, row)}\n{_indented(run_text(row.run, in_plan=True) if row.run else 'Not run')}"


def run_text(run: Run, *, in_plan: bool = False) -> str:
    if run.kind == "plan":
        return "\n\n".join([summary_text(run), *map(_step_text, plan.rows(run))])
    if run.kind == "check":
        return summary_text(run)
    if wording.is_exploration(run) and run.best:
        lines = [run.best.output.rstrip(), summary_text(run, in_plan=in_plan), *_statements(run.best.queries)]
        return inert("\n".join(filter(None, lines)))
    attempts = [attempt_text(run, position, code=False) for position in range(len(run.attempts))]
    printed = run.best.output.rstrip() if run.best and run.status == "passed" and run.kind == "code" else ""
    return "\n".join(filter(None, [*attempts, inert(printed), summary_text(run, in_plan=in_plan)]))


def _table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _preview_text(preview: Preview) -> str:
    profile = (
        f"{label}: {nulls} null, {values}".rstrip(", ") for label, _, nulls, values in preview.profile[:12]
    )
    lines = [*_table(preview.rows), *preview.ledger, *profile]
    return "\n".join([f"{preview.name}: {preview.summary}", *map(_indented, lines)])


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

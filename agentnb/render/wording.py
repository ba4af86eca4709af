"""The sentences that the HTML and the text of a run share."""

import difflib
import re
import textwrap
from pathlib import PurePath

from agentnb.cell.step_comment import comment_for
from agentnb.cell.suite import Suite
from agentnb.record import Attempt, Clarification, Look, Query, Run
from agentnb.render import doubts, plan_progress, results
from agentnb.steps.plain import check_cell, inserted_step, is_sampled, plain_cell
from agentnb.steps.plain_step import FIX, PlainStep, as_python, heading_of
from agentnb.text.phrases import clip, count, first_few, joined, quoted

REPLAYED = "replayed, no model call"
HOW_TO_PLAN = "Add `--plan` to the cell's first line, and run it again."
_PHASES = {"auditing": "Auditing the pass", "reviewing": "The model is reviewing its result"}
_OPINIONS = {"agrees": ", and a second opinion agrees", "differs": ", but a second opinion differs"}


def number_of(run: Run, position: int) -> int:
    """An attempt's number among the model's. Code that was only replayed comes before the first."""
    return sum(attempt.origin == "model" for attempt in run.attempts[:position]) + 1


def title(run: Run, position: int) -> str:
    attempt = [*run.attempts, run.draft][position]
    named = {"replay": "Stored code", "earlier": "Earlier code"}
    return named.get(attempt.origin if attempt else "", f"Attempt {number_of(run, position)}")


def role(run: Run, position: int) -> str:
    """What stands after an attempt's title."""
    attempt = run.attempts[position]
    if any(earlier.passed for earlier in run.attempts[:position]):
        return " (revision)"
    if run.status == "running" or attempt is not run.best or len(run.attempts) == 1:
        return ""
    return " (best)" if not attempt.passed else " (kept)" if attempt is not run.attempts[-1] else ""


def verdict(run: Run, attempt: Attempt) -> str:
    """One line, such as "2 of 3 checks: expected 16 rows, got 15"."""
    passed, counted = attempt.score
    if attempt.repeats:
        return f"the same as {title(run, attempt.repeats - 1).lower()}, so not run again"
    if attempt.error:
        # pandas quotes the whole statement before it says what was wrong.
        reasons = (query.error.partition("\n")[0] for query in reversed(attempt.queries) if query.error)
        if reason := next((reason for reason in reasons if reason in attempt.error), ""):
            return clip(reason, 140)
        lines = attempt.error.split("\n")
        return clip(next((line for line in lines if not re.match(r"line \d+: ", line)), lines[0]), 140)
    if failed := next(iter(attempt.failed_checks), None):
        why = (failed.message or failed.text).partition("\n")[0]
        why = re.sub(r"^[a-z_]+: (?=expected )", "", why)  # the name of expect()'s rule adds nothing here
        return f"{passed} of {counted} checks: {clip(why, 140)}"
    return f"{passed} of {counted} checks" if counted else "ran, unchecked"


def mark(run: Run) -> str:
    """A sign for the state, so that nothing rests on colour."""
    if run.status == "passed" and run.steps:
        return min(map(mark, run.steps), key="⚠✓○".find)
    if run.status == "passed":
        return "⚠" if repair(run) else "○" if run.tests_by == "nobody" else "✓"
    if run.stop in ("drafted", "question"):
        return "✎" if run.stop == "drafted" else "?"
    return {"running": "…", "answered": "○", "interrupted": "■", "failed": "✗"}[run.status]


def tone(run: Run) -> str:
    """Only a checked pass, a repair and a real failure get a colour."""
    return {"✓": "passed", "✗": "failed", "⚠": "doubt"}.get(mark(run), "neutral")


def has_failed(run: Run) -> bool:
    """A question, or tests that wait to be read, also stop a run, but nothing has gone wrong."""
    return tone(run) == "failed"


def headline(run: Run) -> str:
    if step := plan_progress.running(run):
        doing = headline(step)
        return f"{plan_progress.place(run)}: {doing[:1].lower()}{doing[1:]}"
    if run.status == "passed" and run.steps:
        return plan_progress.tally(run)
    if run.stop == "step-failed":
        return f"{plan_progress.place(run)} failed"
    if run.stop == "bad-step":
        return f"Could not run, and the planner was told: {run.reason}"
    if run.stop == "needs-plan":
        return "The model says that this takes a plan; nothing was changed"
    if run.waiting:
        return run.waiting[:1].upper() + run.waiting[1:]
    if run.status == "running":
        phase = _PHASES.get(run.phase, run.phase[:1].upper() + run.phase[1:])
        if not (run.phase in ("writing", "running") and run.draft and run.draft.origin == "model"):
            return phase
        counted = f"attempt {number_of(run, len(run.attempts))} of {run.max_iters}"
        return f"{phase}, {counted}" if run.accepted is None else f"{phase} a revision"
    if run.stop == "skipped":
        return "Skipped: this cell is answered in words, which takes a model"
    if run.status == "answered":
        return "Answered in words; nothing was changed"
    if run.stop == "error":
        return "Could not run: " + clip(run.reason.partition("\n")[0], 140)
    reason = run.reason[:1].upper() + run.reason[1:]
    if run.stop == "question":
        return "The model has a question"
    if run.status == "failed":
        return reason if run.stop == "drafted" else f"Failed: {run.reason}"
    if run.status == "passed":
        return "Repaired: review the change" if repair(run) else reason[:1] + _pass(run)[1:]
    return reason


def _pass(run: Run) -> str:
    doubts = [kind for kind in ("unconfirmed", "vacuous") if any(c.kind == kind for c in run.warnings)]
    reason = run.reason + (" written by the model" if run.tests_by == "model" else "")
    said = ", ".join([f"{reason} on a sample" if is_sampled(run) else reason, *doubts])
    scores = [check.reached for check in (run.best.checks if run.best else []) if check.reached]
    opinion = _OPINIONS.get(run.second_opinion.verdict, "") if run.second_opinion else ""
    return (f"{said}: {', '.join(scores[:2])}" if scores else said) + opinion


def repair(run: Run) -> str:
    """The diff from the stored code, where the model has changed that."""
    is_repaired = any(warning.kind == "repaired" for warning in run.warnings) and run.attempts
    return diff(run.attempts[0].code, run.code) if is_repaired else ""


def strength(run: Run) -> str:
    if not (found := run.strength):
        return ""
    whose, scope = "The model's" if run.tests_by == "model" else "Your", found.scope and f", in {found.scope}"
    return f"{whose} checks catch {found.caught} of {count(found.tried, 'kind')} of damage{scope}"


def discarded(run: Run, attempt: Attempt) -> list[str]:
    """The files that an attempt wrote and that did not come out."""
    kept = {PurePath(path) for path in run.written} if attempt is run.best else set()
    return [file for file in attempt.files if PurePath(file) not in kept]


def facts(run: Run) -> list[str]:
    """What stands beside the headline: how far to trust the result. A run in progress has its costs too."""
    found = plan_progress.facts(run) if run.kind == "plan" else []
    if run.status == "running":
        return [fact for fact in (*found, *costs(run)) if fact and fact != run.model]
    if run.status == "passed" and repair(run):
        found.append(_pass(run))
    if run.strength:
        found.append(f"tests catch {run.strength.caught} of {count(run.strength.tried, 'kind')} of damage")
    if doubts.loud(run) and run.kind != "plan":
        found.append(count(len(doubts.loud(run)), "warning"))
    read, granted = (run.best and run.best.files_read) or (0, 0)
    if granted > 1:
        found.append(f"read {read:,} of {granted:,} files")
    if names := [preview.name for preview in results.by_products(run)]:
        found.append(f"also made {first_few(names, 3)}")
    if (attempts := number_of(run, len(run.attempts)) - 1) > (run.status == "passed"):
        found.append(count(attempts, "attempt"))
    if run.best and run.best.cached:
        found.append("cached")
    if (run.status == "passed" or run.summary) and not run.calls and run.kind != "check":
        found.append(REPLAYED)
    return [fact for fact in found if fact]


def costs(run: Run) -> list[str]:
    """What the run read and spent."""
    has_ended = run.status != "running"
    found = [f"used {first_few(run.used, 5)}"] if run.used and has_ended else []
    if run.best and (ran := _ran(run.best.queries)) and has_ended:
        found.append(f"ran {count(ran, 'statement')}")
    if run.looks and run.kind != "plan":
        found.append(f"looked at {count(len(run.looks), 'thing')}")
    if run.kind == "plan" and run.calls:
        found.append(count(run.calls, "model call"))
    found.append(f"{run.seconds:.1f} s")
    if run.calls:
        found += [f"{run.tokens:,} tokens", _dollars(run.usage.cost), run.model]
    return [fact for fact in found if fact]


def _ran(queries: list[Query]) -> int:
    return sum(query.count for query in queries if not query.error)


def statements(queries: list[Query]) -> str:
    """Such as "3 SQL statements · 1 failed · 16 rows · 25 ms"."""
    total, rows = sum(query.count for query in queries), sum(query.rows or 0 for query in queries)
    failed = [f"{total - ran:,} failed"] if (ran := _ran(queries)) < total else []
    seconds = sum(query.seconds for query in queries)
    return " · ".join([count(total, "SQL statement"), *failed, count(rows, "row"), _duration(seconds)])


def statement(query: Query) -> str:
    return f"{'✗ No result' if query.rows is None else count(query.rows, 'row')} · {_duration(query.seconds)}"


def sql(query: Query) -> str:
    """Without the margin that it had in the code."""
    return textwrap.dedent(query.sql).strip()


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _dollars(cost: float | None) -> str:
    return "" if not cost else f"${cost:,.2f}" if cost >= 0.01 else "under $0.01"


def usage(run: Run) -> str:
    return f"Tokens: {run.usage}" if run.usage.input else ""


def has_tests_in_cell(run: Run) -> bool:
    return run.tests_by == "user" or Suite(run.tests).is_models


def words(run: Run) -> list[str]:
    """The model's words on the result. With none: its replies that held no code, and what stood beside it."""
    said = [run.summary] if run.summary else [*run.prose, run.best.prose if run.best else ""]
    return [each for each in said if each.strip()]


def earlier_words(run: Run) -> list[str]:
    return [each for each in run.prose if each not in words(run)]


def reply(asked: Clarification) -> str:
    return asked.answer or "(by rewording the task)"


def stale(run: Run) -> str:
    names = run.earlier_results
    if run.kind == "plan":  # however it ended, the steps that passed have bound their results
        names = [name for name in names if name not in run.output_names]
    elif run.status == "passed":  # on a sample, say, or with code that no longer makes what the task names
        others = {*run.output_names, *run.input_names}
        names = [n for n in names if n in run.unbound or (f"`{n}`" in run.task and n not in others)]
    if run.status == "running" or run.stop == "drafted" or not names:
        return ""
    verb = "are" if len(names) > 1 else "is"
    return f"{joined(quoted(names))} {verb} stale: left from an earlier run, not made by this one."


def look_title(look: Look) -> str:
    lines = [line for line in look.code.split("\n")[1:] if not line.startswith("import ") and line.strip()]
    return clip(lines[-1].strip() if lines else "", 90)


def unbound(run: Run) -> str:
    if run.status != "passed" or not run.unbound:
        return ""
    names = " and ".join(f"`{name}`" for name in run.unbound)
    return f"{names} {'are' if len(run.unbound) > 1 else 'is'} defined once you insert and run this code."


def diff(before: str, after: str) -> str:
    return "\n".join(list(difflib.unified_diff(before.split("\n"), after.split("\n"), n=2, lineterm=""))[2:])


def change(run: Run, position: int) -> str:
    """An attempt's diff from the one before, unless it is a rewrite, which reads better whole."""
    if not position:
        return ""
    before, after = (attempt.code for attempt in run.attempts[position - 1 : position + 1])
    lines = diff(before, after).split("\n")
    if run.attempts[position - 1].origin == "replay":  # what became of code that once passed is always shown
        return "\n".join(lines)
    added = sum(line.startswith("+") for line in lines)
    return "\n".join(lines) if 2 * added <= after.count("\n") + 2 and "\n" in after else ""


def as_cell(run: Run, answer: str) -> str:
    """An answer as it is inserted: under a comment that names its step, where it has one."""
    cell = plain_cell(inserted_step(run, answer))
    comment = comment_for(run.step.id, as_python(run, answer), cell, heading_of(run.task))
    return f"{comment}\n{cell}" if run.step.id else cell


def as_plain_cell(run: Run, *, applied: bool = False) -> str:
    """The passing code with its task and checks, to take the agent cell's place; else nothing.

    `applied` asks for the cell that also makes the changes that this run only offered, if there are any.
    """
    if run.status != "passed" or run.kind != "code" or not run.step.id or run.task.startswith(FIX):
        return ""
    step = PlainStep.of(run, run.code).with_checks(run)
    if applied:
        step = step.applying([*(edit.name for edit in run.edits), *step.footprint.unappliable])
    return plain_cell(step, run.task) if step.applied or not applied else ""


def as_check_cell(run: Run, *, applied: bool = False) -> str:
    """The same as a `%%check` cell, where there are tests and it can stand for each of the plain forms."""
    is_whole = not as_plain_cell(run, applied=True) or check_cell(run, applied=True)
    return check_cell(run, applied=applied) if run.tests_by != "nobody" and is_whole else ""

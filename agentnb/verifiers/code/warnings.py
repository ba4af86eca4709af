"""The warnings and notes on a pass, and those that `strict` refuses. Any that take a rerun are in `audit`."""

import re
from collections.abc import Iterator, Sequence

from agentnb.cell.path_variables import copied_by, unnamed_variables
from agentnb.cell.task import Task
from agentnb.record import ANSWER, Attempt, RunWarning
from agentnb.state import Finding, Note
from agentnb.text.phrases import joined
from agentnb.verifiers import evidence
from agentnb.verifiers.code import figures
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.code.own_objects import not_replaced

_FAIL_STRICT = (
    *("weak-tests", "ignores-inputs", "unstable", "copies-tests", "vacuous", "edited-by-tests"),
    *("unconfirmed", "unchecked", "unaudited", "misread-dates", "disagreement", "drift", "unseen-rows"),
    "repeated-draw",
)
# Those about the result itself, which other code could mend. None quotes a test.
_DOUBTS = (
    *("lost-values", "multiplied-rows", "misread-dates"),
    *("ignores-inputs", "unstable", "copies-tests", "weak-tests", "repeated-draw"),
)
_DRAWS = re.compile(r"(?i)\b(rand|random\w*|gen_random_uuid|uuid\w*|array_sample)\s*\(|\btablesample\b")
_SAME_DRAW = (
    "The code repeats a statement that draws at random. Each statement gets one answer in a run, so every "
    "draw was the same. Fetch once, and draw in Python."
)


def doubts_among(findings: Sequence[Finding]) -> list[RunWarning]:
    warnings = (finding for finding in findings if isinstance(finding, RunWarning))
    return [warning for warning in warnings if warning.kind in _DOUBTS and not warning.folded]


def strict_rejection(findings: Sequence[Finding]) -> str:
    kinds = {finding.kind for finding in findings if isinstance(finding, RunWarning)}
    doubts = [kind for kind in _FAIL_STRICT if kind in kinds]
    return f"the checks passed, but strict does not accept {joined(doubts, 'or')}" if doubts else ""


def findings(task: Task, passed: Attempt, execution: Execution, own: Sequence[str]) -> Iterator[Finding]:
    """`own` are the user's variables that the code changed, and that its results may not replace."""
    report = execution.outcome.report
    yield from map(not_replaced, own)
    for name in task.inputs:
        if name in report.edited and name not in own:
            yield RunWarning("edits-input", f"The code changes its input `{name}`. Yours is untouched.")
    for name in task.test_only if task.reserved else ():
        if name in passed.used:
            advice = "If the task is about it, name it there."
            yield RunWarning("copies-tests", f"The code reads `{name}`, which only the tests name. {advice}")
    unread = {name for grant in task.path_grants for name in grant.variables if name not in passed.used}
    if task.only_named:
        unread -= unnamed_variables(task.text, task.path_grants)
    for name in sorted({*unread, *copied_by(passed.code, task.path_grants)}):
        yield Note(f"The code holds only for this value of `{name}`, so another will ask the model again.")
    for edit in report.edits:
        if edit.inexact and edit.name not in execution.job.untested:
            yield Note(f"The change to `{edit.name}` cannot be applied from here: {edit.inexact[:300]}.")
    if any(query.is_repeated and _DRAWS.search(query.sql) for query in execution.outcome.queries):
        yield RunWarning("repeated-draw", _SAME_DRAW)
    yield from evidence.warnings(execution.evidence, task.suite)
    if task.suite and (why := execution.evidence.beside):
        consequence = "It could have tampered with them."
        yield RunWarning("unconfirmed", f"The tests ran beside the code, since {why[:200]}. {consequence}")
    for output in execution.outputs:
        subject = "The answer" if output.name == ANSWER else f"`{output.name}`"
        if output.inexact:
            yield Note(f"{subject} cannot leave the sandbox: {output.inexact[:300]}.")
        elif output.why_object:
            yield Note(f"{subject} is a stand-in and not a table, since {output.why_object[:300]}.")
    yield from map(Note, figures.not_shown(report.drawn))
    yield from _left_behind(passed, execution)


def _left_behind(passed: Attempt, execution: Execution) -> Iterator[Finding]:
    left = execution.files.left
    for why in dict.fromkeys(why for _, why in left):
        paths = joined([path[:200] for path, reason in left if reason == why])
        yield RunWarning("not-written", f"{paths} stayed in the sandbox, since {why[:100]}.")
    if others := [path for path in passed.files if path not in execution.outcome.report.to_write]:
        flag = f'--write "{others[0]}"' if " " in others[0] else f"--write {others[0]}"
        yield Note(f"The code wrote {joined(others)} in the sandbox, where nothing is kept without `{flag}`.")

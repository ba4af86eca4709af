"""The run of a `%%check` cell, whose code has run already. It takes no model and no sandbox."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from agentnb.cell.check import CheckCell
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names, tree_of
from agentnb.cell.task import Task
from agentnb.protocol.observations import Observation
from agentnb.record import Attempt, Preview, Run, RunWarning, Stop, Strength
from agentnb.record_text import map_text
from agentnb.review.doubts import doubts
from agentnb.settings import MB, Settings, size_text
from agentnb.state import Finding, Note
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.compare import is_data, is_table
from agentnb.values.lazy.tables import QueryFailed, collect, engine_of, labels_of, restore
from agentnb.values.text import clip, count, encodable, first_few, joined
from agentnb.verifiers import evidence
from agentnb.verifiers.code.previews import preview_of
from agentnb.verifiers.code.warnings import strict_rejection
from agentnb.verifiers.own_code import OwnTests

_LARGEST_LAZY = 256 * MB  # the user has kept such a table out of memory on purpose


@dataclass(frozen=True)
class OwnStep:
    cell: CheckCell
    suite: Suite
    variables: Mapping[str, object]  # all of the notebook's, as the code left them
    before: Mapping[str, object]  # copies from before it ran
    read: list[str]  # the tables among those that it reads
    made: Mapping[str, Collection[str]]  # each variable that it set or changed, and those that it came from
    observations: list[Observation]

    @property
    def has_code(self) -> bool:
        return bool(tree_of(self.cell.python).body)

    @property
    def results(self) -> list[str]:
        """What the code made and the tests name; or else the tables that it made; or else what is tested."""
        tested = [name for name in free_names(self.suite.source) if is_data(self.variables.get(name, ...))]
        if made := [name for name in tested if name in self.made] or self.tables_made:
            return made
        tables = [name for name in tested if is_table(self.variables[name])]
        return [name for name in tested if name in _expected_of(self.suite)] or tables or tested

    @property
    def tables_made(self) -> list[str]:
        return [name for name in self.made if is_table(self.variables[name])]


def run_check(step: OwnStep, settings: Settings) -> Run:
    code = step.cell.code.strip("\n") if step.has_code else ""
    run = Run(
        "",
        "check",
        step.suite.tests.strip(),
        step.suite.hidden.strip(),
        "user" if step.suite else "nobody",
        input_names=step.read,
        output_names=[name for name in step.made if name in {*step.results, *step.tables_made}],
        attempts=[Attempt(code, origin="user", used=step.read)],
    )
    try:
        run = _judged(run, step, settings)
    except KeyboardInterrupt:
        run = replace(run, status="interrupted", stop="interrupt", reason="interrupted before the verdict")
    return map_text(run, encodable)


def _judged(run: Run, step: OwnStep, settings: Settings) -> Run:
    tests = OwnTests(step.suite, step.variables, step.before)
    found = tests.run(step.results) if step.suite else evidence.Evidence("")
    attempt = replace(run.attempts[0], checks=evidence.checks(found, step.suite), error=found.ended)
    shown = {name: _shown(name, step, settings) for name in step.results}
    # Only tests that pass can show that something was meant.
    task = Task("", step.suite if found.passed else Suite(), {name: step.before[name] for name in step.read})
    doubted = doubts(step.observations, task, shares_values=True)
    findings: list[Finding] = [*doubted, *evidence.warnings(found, step.suite)]
    stop: Stop = "pass"
    if found.passed and step.suite and (settings.audit or settings.strict):
        results = {name: value for name, (value, _) in shown.items() if value is not None}
        try:
            # A check that is fitted to a result in doubt would keep its fault.
            findings += tests.audit(results, not doubted, settings)
        except KeyboardInterrupt:
            stop = "interrupt"
    checks = attempt.score[0]
    run = replace(
        run,
        status="passed",
        stop=stop,
        reason=f"passed {count(checks, 'check')}" if checks else "ran, unchecked",
        attempts=[attempt],
        previews=[preview for _, preview in shown.values()],
        warnings=[finding for finding in findings if isinstance(finding, RunWarning)],
        notes=[finding.text for finding in findings if isinstance(finding, Note)],
        strength=next((finding for finding in findings if isinstance(finding, Strength)), None),
    )
    if not found.passed:
        return replace(run, status="failed", stop="max_iters", reason=_failure(attempt))
    if rejection := settings.strict and strict_rejection(findings):
        return replace(run, status="failed", stop="strict", reason=rejection)
    return run


def _failure(attempt: Attempt) -> str:
    if not (failed := attempt.failed_checks):
        return attempt.error[:1].lower() + attempt.error[1:]
    lines = list(dict.fromkeys(str(check.line) for check in failed))
    where = f"line{'s' * (len(lines) > 1)} {joined(lines)}"
    return f"{len(failed)} of {count(attempt.score[1], 'check')} did not pass, on {where}"


def _expected_of(suite: Suite) -> set[str]:
    """The variables that are handed to `expect`."""
    calls = (node for line in suite.statements for node in ast.walk(line) if isinstance(node, ast.Call))
    return {ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func) == "expect" and call.args}


def _shown(name: str, step: OwnStep, settings: Settings) -> tuple[object, Preview]:
    """A result and its preview. A lazy table comes as a new one that holds its rows, or else as None."""
    if engine := engine_of(value := step.variables[name]):
        try:
            snapshot = collect(engine, value, limit := min(settings.max_input, _LARGEST_LAZY))
        except (QueryFailed, Unsupported) as error:  # a plain cell would not have run that query
            why = clip(str(error).partition("\n")[0], 200)
            return None, Preview(name, f"{engine.kind}, which could not be collected: {why}")
        if not snapshot:
            labels = first_few(labels_of(value), 12)
            return None, Preview(name, f"{engine.kind} of over {size_text(limit)}, with {labels}")
        value = restore(engine.kind, snapshot)
    sources = {source: step.before[source] for source in step.read if source in step.made.get(name, ())}
    return value, preview_of(name, value, Task("", inputs=sources), step.observations)

"""The run of a `%%check` cell, whose code has run already. It takes no model and no sandbox."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from agentnb.cell.check import CheckCell
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names, tree_of
from agentnb.cell.task import Task
from agentnb.protocol.observations import Observation
from agentnb.record import Attempt, Preview, Run, RunWarning, Step, Stop, Strength
from agentnb.record.text import map_text
from agentnb.review.doubts import doubts
from agentnb.run.after_pass.drift import Drift
from agentnb.settings import MB, Settings, size_text
from agentnb.state import Finding, Note
from agentnb.text.phrases import clip, count, encodable, first_few, joined
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.comparing.compare import is_data, is_table
from agentnb.values.lazy.ibis_engine import IbisEngine
from agentnb.values.lazy.tables import QueryFailed, collect, engine_of, labels_of, restore
from agentnb.verifiers import evidence
from agentnb.verifiers.code.previews import preview_of
from agentnb.verifiers.code.warnings import strict_rejection
from agentnb.verifiers.own_code import OwnTests

_LARGEST_LAZY = 256 * MB  # the user has kept such a table out of memory on purpose
_LARGEST_OF_IBIS = 4 * MB  # whose rows may have to come from a server


@dataclass(frozen=True)
class OwnStep:
    cell: CheckCell
    suite: Suite
    where: Step
    before: Mapping[str, object]  # copies from before the code ran
    read: list[str]  # the tables among those that it reads
    # Once it has run: all the notebook's variables, and those that it set or changed, each with its sources.
    variables: Mapping[str, object] = field(default_factory=dict)
    made: Mapping[str, Collection[str]] = field(default_factory=dict)
    observations: Sequence[Observation] = ()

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


def refused(step: OwnStep, drift: Drift) -> Run:
    """The run of a cell that drift has stopped before its code."""
    return _ended(_begun(step), drift.findings, "drift", drift.refusal)


def run_check(step: OwnStep, drift: Drift, settings: Settings) -> Run:
    try:
        return _judged(step, drift, settings)
    except KeyboardInterrupt:
        return replace(_begun(step), status="interrupted", stop="interrupt", reason="interrupted")


def _begun(step: OwnStep) -> Run:
    code = step.cell.code.strip("\n") if tree_of(step.cell.python).body else ""
    return Run(
        "",
        "check",
        step.suite.tests.strip(),
        step.suite.hidden.strip(),
        "user" if step.suite else "nobody",
        input_names=step.read,
        output_names=[name for name in step.made if name in {*step.results, *step.tables_made}],
        attempts=[Attempt(code, origin="user", used=step.read)],
        step=step.where,
    )


def _judged(step: OwnStep, drift: Drift, settings: Settings) -> Run:
    run, tests = _begun(step), OwnTests(step.suite, step.variables, step.before)
    found = tests.run(step.results) if step.suite else evidence.Evidence("")
    attempt = replace(run.attempts[0], checks=evidence.checks(found, step.suite), error=found.ended)
    shown = {name: _shown(name, step, settings) for name in step.results}
    run = replace(run, attempts=[attempt], previews=[preview for _, preview in shown.values()])
    # Only tests that pass can show that something was meant.
    task = Task("", step.suite if found.passed else Suite(), {name: step.before[name] for name in step.read})
    doubted = doubts(step.observations, task, shares_values=True)
    findings = [*drift.findings, *doubted, *evidence.warnings(found, step.suite)]
    if not found.passed:
        return _ended(run, findings, "max_iters", _failure(attempt))
    if drift.refusal:
        return _ended(run, findings, "drift", drift.refusal)
    stop: Stop = "pass"
    if step.suite and (settings.audit or settings.strict):
        results = {name: value for name, (value, _) in shown.items() if value is not None}
        try:
            # A check that is fitted to a result in doubt would keep its fault.
            findings += tests.audit(results, not doubted, settings)
        except KeyboardInterrupt:
            stop = "interrupt"
    if settings.strict and (rejection := strict_rejection(findings)):
        return _ended(run, findings, "strict", rejection)
    reason = f"passed {count(attempt.score[0], 'check')}" if step.suite else "ran, unchecked"
    return _ended(run, [*findings, *drift.commit()], stop, reason)


def _ended(run: Run, findings: Sequence[Finding], stop: Stop, reason: str) -> Run:
    run = replace(
        run,
        status="passed" if stop in ("pass", "interrupt") else "failed",
        stop=stop,
        reason=reason,
        warnings=[finding for finding in findings if isinstance(finding, RunWarning)],
        notes=[finding.text for finding in findings if isinstance(finding, Note)],
        strength=next((finding for finding in findings if isinstance(finding, Strength)), None),
    )
    return map_text(run, encodable)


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
        largest = _LARGEST_OF_IBIS if isinstance(engine, IbisEngine) else _LARGEST_LAZY
        try:
            snapshot = collect(engine, value, limit := min(settings.max_input, largest))
        except (QueryFailed, Unsupported) as error:  # a plain cell would not have run that query
            why = clip(str(error).partition("\n")[0], 200)
            return None, Preview(name, f"{engine.kind}, which could not be collected: {why}")
        if not snapshot:
            labels = first_few(labels_of(value), 12)
            return None, Preview(name, f"{engine.kind} of over {size_text(limit)}, with {labels}")
        value = restore(engine.kind, snapshot)
    sources = {source: step.before[source] for source in step.read if source in step.made.get(name, ())}
    return value, preview_of(name, value, Task("", inputs=sources), step.observations)

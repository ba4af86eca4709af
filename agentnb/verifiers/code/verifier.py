"""The verifier for code: run it in the sandbox, then judge what it made by the task's inline tests."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentnb.cell.syntax import parse
from agentnb.context.sharing import sharing_policy
from agentnb.record import ANSWER, Attempt
from agentnb.review.doubts import doubts
from agentnb.sandbox.uploads import fingerprint
from agentnb.settings import Settings
from agentnb.state import Finding, Phase, Progress, Review
from agentnb.values.comparing.compare import same
from agentnb.values.lazy.tables import beside
from agentnb.verifiers import evidence
from agentnb.verifiers.code import figures, reads, warnings
from agentnb.verifiers.code.audit import Auditor
from agentnb.verifiers.code.audit_cache import AuditCache, AuditFinding, audit_key
from agentnb.verifiers.code.execute import Execution, Executor
from agentnb.verifiers.code.footprint import footprint_of
from agentnb.verifiers.code.own_objects import irreplaceable
from agentnb.verifiers.code.previews import answer_of, edit_of, preview_of
from agentnb.verifiers.code.result_cache import Cached, ResultCache
from agentnb.verifiers.code.sampled import on_sample
from agentnb.verifiers.inline_tests import InlineTests
from agentnb.verifiers.interface import Verdict


@dataclass(frozen=True, kw_only=True)
class CodeVerdict(Verdict):
    execution: Execution
    tests: InlineTests  # whose task has what the code read among its inputs


class CodeVerifier:
    def __init__(
        self,
        tests: InlineTests,
        settings: Settings,
        progress: Progress,
        audits: AuditCache | None = None,
        results: ResultCache | None = None,
    ) -> None:
        self.task, self._sandbox, self._audits = tests.task, tests.sandbox, audits
        self._settings, self._progress, self._results = settings, progress, results
        self._shares_values = sharing_policy(settings.share).shares_values

    def identity(self, answer: str) -> str:
        with suppress(SyntaxError, ValueError, RecursionError):
            return ast.dump(parse(answer))
        return answer

    def verify(self, answer: str, earlier: Sequence[CodeVerdict]) -> CodeVerdict:
        started = self._sandbox.clock()
        tests, execution = self._run(answer)
        task, found, outcome = tests.task, execution.evidence, execution.outcome
        unnamed = [name for name in task.inputs if name not in self.task.inputs]
        read = reads.names_read(answer, task)
        unshown = () if found.passed else figures.not_shown(outcome.report.drawn)  # a pass has them as notes
        attempt = Attempt(
            answer,
            checks=evidence.checks(found, task.suite),
            error=evidence.error_text(found),
            output=found.output + found.tests_output + "".join(f"\n{line}" for line in unshown),
            files=[name[:200] for name in outcome.report.files[:50]],
            refused=outcome.refused,
            seconds=self._sandbox.clock() - started,
            used=[name for name in task.inputs if name in unnamed or name in read],
            footprint=footprint_of(task, execution),
            files_read=None if execution.files_read is None else (len(execution.files_read), len(task.files)),
            cached=bool(execution.cached),
            queries=found.queries,
        )
        names = [output.name for output in (*outcome.report.outputs, *outcome.report.edits)]
        # Beside an answer or a named output, a variable that shares a word with the task is a by-product.
        asked = [name for name in names if name in {ANSWER, *task.outputs, *task.maybe_outputs}] or names
        return CodeVerdict(
            attempt=figures.with_figures(attempt, outcome.report.drawn),
            evidence=found,
            results={name: execution.results[name] for name in asked if name in execution.results},
            objects=[name for name in asked if name not in execution.results],
            names=names,
            files=execution.contents,
            withheld="" if found.passed else reads.withheld(found, task, unnamed, self._sandbox.packages),
            advice="" if found.passed else reads.namesakes_advice(task),
            execution=execution,
            tests=tests,
        )

    def _run(self, code: str) -> tuple[InlineTests, Execution]:
        """Run the code with the variables that it reads. One that its source hides costs a second run."""
        task, names = self.task, reads.readable(reads.names_read(code, self.task), self.task)
        while True:
            tests = InlineTests(task := task.with_inputs(names), self._sandbox)
            execution = Executor(tests, self._settings, self._results).execute(code)
            if not (names := reads.readable(reads.undefined(execution.evidence, task), task)):
                return tests, execution

    def review(self, passed: CodeVerdict) -> Review:
        task, execution = passed.tests.task, passed.execution
        inputs, theirs = task.inputs.values(), {**task.context.variables, **task.inputs}
        made = {n: v for n, v in (execution.values | execution.untested).items() if n != ANSWER}
        changed = {name: new for name, new in execution.edits.items() if not same(theirs[name], new)}
        own = irreplaceable(made | changed, task)
        auditor = Auditor(passed.tests, execution, passed.attempt.seconds, self._settings)
        findings, interrupted = self._findings(passed, own, auditor)
        values = {name: beside(value, inputs) for name, value in made.items() if name not in own}
        edits = {name: beside(new, inputs) for name, new in changed.items() if name not in own}
        answer = {ANSWER: execution.values[ANSWER]} if ANSWER in execution.values else {}
        names = [output.name for output in execution.outputs if output.name != ANSWER]
        declared = {*task.outputs, *task.maybe_outputs, *(task.inputs.keys() - task.context.variables.keys())}
        observations = execution.outcome.report.observations
        review = Review(
            values,
            output_names=names,
            unbound=[name for name in names if name not in values],
            previews=[preview_of(name, value, task, observations) for name, value in values.items()],
            findings=findings,
            interrupted=interrupted,
            inferred=[name for name in (*task.inputs, *names) if name not in declared],
            answer=answer_of(answer[ANSWER]) if answer else None,
            edits=[edit_of(name, theirs[name], value) for name, value in edits.items()],
            held=answer | edits,
            may_rerun=not auditor.why_no_rerun(),
            digest=_digest(passed),
        )
        return self._caching(on_sample(review, task, self._sandbox.uploads), passed)

    def _caching(self, review: Review, passed: CodeVerdict) -> Review:
        done = passed.execution
        if not self._results or done.cached:
            return review
        made = Cached(done.stamp, done.outcome, done.blob) if done.stamp else None
        return self._results.keeping(review, done.job, passed.tests, made)

    def _findings(self, passed: CodeVerdict, own: list[str], auditor: Auditor) -> tuple[list[Finding], bool]:
        """Return the doubts about the result and its tests, and whether an interrupt cut them short."""
        task, report = passed.tests.task, passed.execution.outcome.report
        doubted = doubts(report.observations, task, self._shares_values)
        findings = [*warnings.findings(task, passed.attempt, passed.execution, own), *doubted]
        try:
            for finding in self._audit(passed, auditor, bool(doubted)) if task.suite else ():
                findings.append(finding)  # one by one, so that an interrupt keeps those so far
        except KeyboardInterrupt:
            return [*findings, auditor.unfinished("The audit was cut short: interrupted.")], True
        return findings, False

    def _audit(self, passed: CodeVerdict, auditor: Auditor, is_doubted: bool) -> Iterator[AuditFinding]:
        is_known = self._audits and not self._sandbox.uploads.databases  # whose rows are in no digest
        key = audit_key(passed.tests, passed.execution) if is_known else None
        is_replay = passed.attempt.origin == "replay"
        if self._audits and key and is_replay and (saved := self._audits.get(key)) is not None:
            yield from saved
            return
        self._progress(Phase("auditing"))
        found = []
        for finding in auditor.findings(is_doubted=is_doubted):
            found.append(finding)
            yield finding
        if self._audits and key and not auditor.was_cut_short:
            self._audits.put(key, found)


def _digest(passed: CodeVerdict) -> str:
    """Tell one result from another. One that was too large to fetch is like no other."""
    execution, attempt = passed.execution, passed.attempt
    if execution.outcome.kept > len(execution.blob):
        return ""
    shown = repr([passed.evidence.output, attempt.figures, attempt.charts, list(passed.files)]).encode()
    return fingerprint([shown, execution.blob, *passed.files.values()])

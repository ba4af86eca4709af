"""The verifier for code: run it in the sandbox, then judge what it made by the task's inline tests."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentnb.agent.calls import Model
from agentnb.agent.loop import Prompt, Verdict
from agentnb.agent.replies import python_code
from agentnb.agent.request import code_request
from agentnb.cell.syntax import parse
from agentnb.record import ANSWER, Attempt, Look
from agentnb.settings import Settings
from agentnb.state import Finding, Phase, Progress, Review, Stopped
from agentnb.values.compare import same
from agentnb.values.lazy.tables import beside
from agentnb.verifiers import evidence
from agentnb.verifiers.code import figures, reads, warnings
from agentnb.verifiers.code.audit import Auditor
from agentnb.verifiers.code.audit_cache import AuditCache, AuditFinding, AuditKey
from agentnb.verifiers.code.causes import causes
from agentnb.verifiers.code.doubts.find import doubts
from agentnb.verifiers.code.doubts.step import Step
from agentnb.verifiers.code.execute import Execution, Executor
from agentnb.verifiers.code.footprint import footprint_of
from agentnb.verifiers.code.own_objects import irreplaceable
from agentnb.verifiers.code.previews import answer_of, edit_of, preview_of
from agentnb.verifiers.code.sampled import on_sample
from agentnb.verifiers.code.tidy import standalone, with_answer, with_results
from agentnb.verifiers.feedback import Feedback
from agentnb.verifiers.inline_tests import InlineTests


@dataclass(frozen=True)
class CodeVerdict(Verdict):
    execution: Execution
    tests: InlineTests  # whose task has what the code read among its inputs


class CodeVerifier:
    def __init__(
        self,
        tests: InlineTests,
        model: Model,
        settings: Settings,
        progress: Progress,
        second_opinion: Callable[[CodeVerdict], Iterable[Finding]] = lambda _: (),
        audits: AuditCache | None = None,
    ) -> None:
        self._second_opinion, self._audits = second_opinion, audits
        self._task, self._sandbox = tests.task, tests.sandbox
        self._model, self._settings, self._progress = model, settings, progress

    def prompt(self) -> Prompt:
        task = self._task
        system = self._model.prompts.render(
            "system",
            looks=self._settings.max_looks,
            no_values_shown=task.context.shared and not task.inputs,
            outputs=task.outputs,
        )
        return Prompt(system, code_request("code", task, self._model))

    def read(self, reply: str, earlier: Sequence[CodeVerdict]) -> str:
        code = standalone(python_code(reply, self._task.outputs), self._task)
        return with_answer(code, self._task)

    def identity(self, answer: str) -> str:
        with suppress(SyntaxError, ValueError, RecursionError):
            return ast.dump(parse(answer))
        return answer

    def verify(self, answer: str, earlier: Sequence[CodeVerdict]) -> CodeVerdict:
        started = self._sandbox.clock()
        tests, execution = self._run(answer, Executor.execute)
        task, found, outcome = tests.task, execution.evidence, execution.outcome
        feedback = Feedback(task, self._model.sharing, self._model.prompts)
        unnamed = [name for name in task.inputs if name not in self._task.inputs]
        read = reads.names_read(answer, task)
        unshown = () if found.passed else figures.not_shown(outcome.report.drawn)  # a pass has them as notes
        likely = [] if found.passed else causes(found, task.suite)
        attempt = Attempt(
            answer,
            checks=evidence.checks(found, task.suite),
            error=evidence.error_text(found),
            output=found.output + found.tests_output + "".join(f"\n{line}" for line in unshown),
            files=[name[:200] for name in outcome.report.files[:50]],
            refused=outcome.refused,
            seconds=self._sandbox.clock() - started,
            feedback="" if found.passed else feedback.text(found, causes=likely),
            gist="" if found.passed else " ".join([feedback.gist(found), *likely]),
            used=[name for name in task.inputs if name in unnamed or name in read],
            footprint=footprint_of(task, execution),
        )
        withheld = "" if found.passed else reads.withheld(found, task, unnamed)
        return CodeVerdict(
            figures.with_figures(attempt, outcome.report.drawn), execution, tests, withheld=withheld
        )

    def look(self, code: str) -> Look:
        tests, execution = self._run(with_results(standalone(code, self._task)), Executor.look)
        found = execution.evidence
        if withheld := "" if found.passed else reads.withheld(found, tests.task, []):
            raise Stopped("withheld", withheld)
        feedback = Feedback(tests.task, self._model.sharing, self._model.prompts).look(found)
        return Look(code, found.output, evidence.error_text(found), feedback)

    def _run(self, code: str, how: Callable[[Executor, str], Execution]) -> tuple[InlineTests, Execution]:
        """Run the code with the variables that it reads. One that its source hides costs a second run."""
        task, names = self._task, reads.readable(reads.names_read(code, self._task), self._task)
        while True:
            tests = InlineTests(task := task.with_inputs(names), self._sandbox)
            execution = how(Executor(tests, self._settings), code)
            if not (names := reads.readable(reads.undefined(execution.evidence, task), task)):
                return tests, execution

    def review(self, passed: CodeVerdict) -> Review:
        task, execution = passed.tests.task, passed.execution
        inputs, theirs = task.inputs.values(), {**task.context.variables, **task.inputs}
        made = {n: v for n, v in (execution.values | execution.untested).items() if n != ANSWER}
        changed = {name: new for name, new in execution.edits.items() if not same(theirs[name], new)}
        own = irreplaceable(made | changed, task)
        findings, interrupted = self._findings(passed, own)
        values = {name: beside(value, inputs) for name, value in made.items() if name not in own}
        edits = {name: beside(new, inputs) for name, new in changed.items() if name not in own}
        answer = {ANSWER: execution.values[ANSWER]} if ANSWER in execution.values else {}
        names = [output.name for output in execution.outputs if output.name != ANSWER]
        declared = {*task.outputs, *task.maybe_outputs, *(task.inputs.keys() - task.context.variables.keys())}
        review = Review(
            values,
            output_names=names,
            unbound=[name for name in names if name not in values],
            previews=[preview_of(name, value, task) for name, value in values.items()],
            findings=findings,
            rejection=warnings.strict_rejection(findings) if self._settings.strict else "",
            interrupted=interrupted,
            inferred=[name for name in (*task.inputs, *names) if name not in declared],
            answer=answer_of(answer[ANSWER]) if answer else None,
            edits=[edit_of(name, theirs[name], value) for name, value in edits.items()],
            held=answer | edits,
            files=execution.contents,
        )
        return on_sample(review, task, self._sandbox.uploads)

    def _findings(self, passed: CodeVerdict, own: list[str]) -> tuple[list[Finding], bool]:
        """Return the doubts about the result and its tests, and whether an interrupt cut them short."""
        findings = list(warnings.findings(passed.tests.task, passed.attempt, passed.execution, own))
        auditor = Auditor(passed.tests, passed.execution, passed.attempt.seconds, self._settings)
        try:
            for finding in self._cached_audit(passed, auditor):
                findings.append(finding)  # one by one, so that an interrupt keeps those so far
            findings += self._second_opinion(passed)
        except KeyboardInterrupt:
            return [*findings, auditor.unfinished("The audit was cut short: interrupted.")], True
        return findings, False

    def _cached_audit(self, passed: CodeVerdict, auditor: Auditor) -> Iterator[AuditFinding]:
        if not (self._audits and passed.tests.task.suite):
            yield from self._audit(passed, auditor)
            return
        key = AuditKey.of(passed.tests, passed.execution, self._shares_values)
        if passed.attempt.origin == "replay" and (saved := self._audits.get(key)) is not None:
            yield from saved
            return
        found = []
        for finding in self._audit(passed, auditor):
            found.append(finding)
            yield finding
        if not auditor.was_cut_short:
            self._audits.put(key, found)

    def _audit(self, passed: CodeVerdict, auditor: Auditor) -> Iterator[AuditFinding]:
        task, code = passed.tests.task, passed.attempt.code
        read = {name: task.inputs[name] for name in reads.names_read(code, task) if name in task.inputs}
        step = Step(task, code, self._shares_values)
        yield from (found := doubts(step, read, passed.execution.results))
        raised = {doubt.kind for doubt in found}
        yield from (hidden := [d for d in auditor.doubts_on_the_way(step, read) if d.kind not in raised])
        if task.suite:
            self._progress(Phase("auditing"))
            yield from auditor.findings(is_doubted=bool(found or hidden))

    @property
    def _shares_values(self) -> bool:
        return bool(self._model.sharing.data("a value"))

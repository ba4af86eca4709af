"""Try a model's checks on a result that has passed.

They are generated code. So each runs alone, on a copy of the result, and never beside a hidden test.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentnb.cell.suite import Suite
from agentnb.cell.syntax import bound_names, changed_names, mentioned_names, parse
from agentnb.errors import AgentError
from agentnb.protocol.audit import SECONDS, Audit, MissedDamage
from agentnb.protocol.job import Fault
from agentnb.record import ANSWER
from agentnb.sandbox.client import SandboxClient
from agentnb.verifiers.code.audit import run_audit
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.inline_tests import InlineTests


@dataclass(frozen=True)
class Tried:
    """A check with neither of these has passed."""

    check: str
    failure: Fault | None = None  # of an assertion about the result
    mistake: Fault | str = ""  # of the check's own: what it raised, or what is wrong with it

    @property
    def passed(self) -> bool:
        return not (self.failure or self.mistake)


class CheckTrial:
    def __init__(self, passed: CodeVerdict, sandbox: SandboxClient) -> None:
        task, execution = passed.tests.task, passed.execution
        report, blob = execution.outcome.report, execution.blob
        values = execution.values | execution.edits | execution.untested
        # The answer to a question needs a name, and a by-product must not take an input's place.
        names = {name: name for name in (*passed.results, *passed.objects) if name in values and len(blob)}
        if ANSWER in names:
            names[ANSWER] = "the_answer" if "answer" in {*task.inputs, *names} else "answer"
        self.results = {new: values[name] for name, new in names.items()}
        outputs, self._parts, start = [], [], 0
        for output in (*report.outputs, *report.edits):
            if output.name in names:
                outputs.append(replace(output, name=names[output.name]))
                self._parts.append(blob[start : start + output.size])
            start += output.size
        self._parts.append(blob[start:])  # the sealed objects
        self._made, self._sandbox = replace(report, outputs=outputs), sandbox
        self._task = replace(task, outputs=tuple(self.results), write=(), writes=())

    def run(self, check: str) -> Tried:
        try:
            suite = Suite.of(check)
        except AgentError as error:
            return Tried(check, mistake=str(error))
        about = self._lines_about_results(suite)
        if not check.startswith("#"):
            return Tried(check, mistake="Its first line is no comment that says what it assumes.")
        if about.isdisjoint(statement.lineno for statement in suite.checks):
            return Tried(check, mistake="It asserts nothing of a result.")
        if taken := bound_names(parse(check)) & {*self._task.inputs, *self.results}:
            return Tried(check, mistake=f"It gives the name `{min(taken)}` to another value.")
        found = self._judge(self._alone(suite))
        if found.edited:
            return Tried(check, mistake=f"It changes `{found.edited[0]}`.")
        if not found.failed:
            return Tried(check, mistake=found.fault or found.ended)
        first = found.failed[0]  # the others may only follow from it
        if first.fault and first.line in about and {"AssertionError", "Failed"} & {*first.fault.types}:
            return Tried(check, failure=first.fault)
        return Tried(check, mistake=first.fault or "It failed.")

    def catches(self, checks: Sequence[str]) -> dict[str, set[MissedDamage]]:
        """For each check, the damages that it catches and the tests miss; none if time runs out."""
        missed = (self._misses(InlineTests(self._task, self._sandbox)) if checks else None) or set()
        left = {check: self._misses(self._alone(Suite(check))) if missed else None for check in checks}
        return {check: set() if still is None else missed - still for check, still in left.items()}

    def _lines_about_results(self, suite: Suite) -> set[int]:
        """An assertion about the inputs alone says only that the model misjudged them."""
        names, lines = set(self.results), set()
        for statement in suite.statements:
            if names & mentioned_names(statement):
                names |= bound_names(statement) | changed_names(statement)
                lines.add(statement.lineno)
        return lines

    def _alone(self, suite: Suite) -> InlineTests:
        return InlineTests(replace(self._task, suite=suite, hidden_inputs={}), self._sandbox)

    def _judge(self, tests: InlineTests) -> Evidence:
        def work() -> Evidence:
            self._sandbox.hold(*self._parts)
            return tests.judge("", tests.job(self._made))

        try:
            return self._sandbox.attempt(work)
        except AgentError:
            return Evidence("", "The sandbox could not run it. Use only libraries that are installed.")

    def _misses(self, tests: InlineTests) -> set[MissedDamage] | None:
        job = Audit(tests.job(self._made), list(self._task.inputs), False, False, SECONDS)
        report = run_audit(self._sandbox, job, self._parts)
        return None if report.skipped else set(report.misses)

"""After a pass, with no model call: how much do the tests pin down, and does the code do what it seems to?"""

import ast
import re
from collections.abc import Iterator, Sequence, Sized
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Literal

from agentnb.cell.statements import name_of
from agentnb.cell.syntax import bound_names, free_names, parse, related_names
from agentnb.cell.task import words
from agentnb.errors import AgentError
from agentnb.protocol.audit import SECONDS, Audit, AuditReport
from agentnb.record import RunWarning
from agentnb.review.score import strength_of, weak_test_warnings
from agentnb.sandbox.client import SandboxClient
from agentnb.settings import Settings
from agentnb.state import Note, Stopped
from agentnb.text.phrases import joined, quoted
from agentnb.values.comparing.compare import alike, is_data
from agentnb.values.lazy.tables import eager
from agentnb.values.snapshots.engines import engine_of
from agentnb.verifiers.code.audit_cache import AuditFinding
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.code.reads import names_read
from agentnb.verifiers.code.rerun import rerun
from agentnb.verifiers.inline_tests import InlineTests

SLOWEST_RERUN = 10.0  # an attempt that took longer is not run twice more
_READS_TEXT = re.compile(r"(?i)eval|exec|sql|query|^(table|globals|locals|vars)$")
_WANTS_NOTHING = re.compile(
    r"""== *(0\b|\[\]|\{\}|set\(\)|""|'')|empty|rows\(0|assert not \w+$|equal|isna""", re.M
)


class Auditor:
    """It audits one pass, which took `seconds`."""

    def __init__(self, tests: InlineTests, passed: Execution, seconds: float, settings: Settings) -> None:
        self._tests, self._passed, self._seconds, self._settings = tests, passed, seconds, settings
        self._task, self._sandbox = tests.task, tests.sandbox
        self._reads = names_read(passed.job.code, self._task)
        # Inputs that only the tests name and that equal an output: the tests' own expected values.
        self._answers: set[str] = set()
        self._live = [name for name in self._task.inputs if name in self._sandbox.uploads.databases]
        self._varying: set[str] = set()
        self._hard_coded: set[str] = set()
        self._rerun_seconds = 3 * seconds + 10
        self.was_cut_short = False

    def findings(self, is_doubted: bool) -> Iterator[AuditFinding]:
        try:
            yield from self._vacuous()
            if self._settings.audit and self._sandbox.uploads.spark and not self._settings.strict:
                yield Note("The audit was skipped, since each of its steps starts Spark. `--strict` runs it.")
            elif self._settings.audit or self._settings.strict:
                yield from chain(self._copies(), self._reruns(), self._weak_tests(is_doubted))
        except (Stopped, AgentError) as cause:
            self.was_cut_short = True
            yield self.unfinished(f"The audit was cut short: {cause}")

    def unfinished(self, why: str) -> AuditFinding:
        """An audit that did not run is not a clean one, which matters most to `strict`."""
        return RunWarning("unaudited", why) if self._settings.strict else Note(why)

    def _vacuous(self) -> Iterator[RunWarning]:
        """Tests that use a new name fail without code, so only the others need trying."""
        new = set(self._task.outputs) - set(self._task.in_place)
        if new.isdisjoint(free_names(self._task.suite.source)) and self._tests.judge_values("", {}).passed:
            yield RunWarning(
                "vacuous", "The tests pass before any code has run, so they say nothing about it."
            )

    def _weak_tests(self, is_doubted: bool) -> Iterator[AuditFinding]:
        passed = self._passed
        if objects := quoted(output.name for output in passed.outcome.report.not_data):
            yield Note(f"The tests of {joined(objects)} were not audited, since only data can be damaged.")
        if not passed.data:
            return
        if why := self._why_no_damage():
            yield self.unfinished(f"The tests were not audited, since {why}.")
            return
        # A check that is fitted to a result in doubt would keep its fault, and might silence the doubt.
        report = self._damage(not is_doubted)
        if report.skipped:
            advice = " Raise `timeout`." if self._settings.strict and not report.misses else ""
            skipped = joined(report.skipped)
            yield self.unfinished(f"The tests have no score: the audit had no time for {skipped}.{advice}")
        if report.tried:
            yield strength_of(report)
        if report.undamaged:
            yield Note(
                f"The audit of the tests skipped {joined(quoted(report.undamaged))}: nothing to damage."
            )
        # Today's value would not hold tomorrow if it varies, and proves nothing if it is hard-coded.
        unfit = [m for m in report.misses if m.literal and m.output in self._varying | self._hard_coded]
        yield from weak_test_warnings(
            [replace(miss, check="") if miss in unfit else miss for miss in report.misses]
        )
        if not _WANTS_NOTHING.search(ast.unparse(parse(self._task.suite.source))):
            for name, value in passed.data.items():
                if isinstance(value, Sized) and not len(rows := eager(value)):
                    what, check = (
                        "empty",
                        f"assert len({name})" if rows is value else f"expect({name}).rows(min=1)",
                    )
                elif isinstance(value, float) and value != value:
                    what, check = "NaN", f"assert not math.isnan({name})"
                else:
                    continue
                yield RunWarning("weak-tests", f"`{name}` is {what}, and your checks accept that.", [check])

    def _copies(self) -> Iterator[RunWarning]:
        for source in self._task.test_only:
            copies = [
                name for name, value in self._passed.data.items() if alike(value, self._task.inputs[source])
            ]
            if copies:
                self._answers.add(source)
            if copies and source in self._reads and not self._task.reserved:
                yield RunWarning(
                    "copies-tests", f"`{copies[0]}` copies `{source}`, which only the tests name."
                )

    def _why_no_damage(self) -> str:
        if self._passed.evidence.beside:
            return "they ran beside the code"
        return "" if len(self._passed.blob) else "the result is over `max_input`"

    def _damage(self, suggests: bool) -> AuditReport:
        """Run the tests on damaged results."""
        strict = self._settings.strict
        seconds = max(SECONDS, self._settings.timeout) if strict else SECONDS
        judge = self._tests.job(self._passed.outcome.report, self._passed.job)
        job = Audit(judge, list(self._task.inputs), suggests, strict, seconds)
        return run_audit(self._sandbox, job, [self._passed.blob])

    def why_no_rerun(self) -> str:
        if self._task.hosts:
            return "it can reach the network"
        if self._passed.cached:
            return "its result is cached"
        if self._seconds > SLOWEST_RERUN and not self._settings.strict:
            return f"it takes over {SLOWEST_RERUN:g} s"
        return ""

    def _reruns(self) -> Iterator[AuditFinding]:
        if self._passed.cached:
            yield from self._passed.cached.warnings
        elif why := self.why_no_rerun():
            yield self.unfinished(f"The code was not rerun for the audit, since {why}.")
        elif self._passed.data and len(self._passed.blob):
            yield from self._unstable()
            yield from self._ignores_inputs()

    def _unstable(self) -> Iterator[RunWarning]:
        again = self._rerun()
        for name, value in self._passed.data.items():
            if name not in again or not alike(value, again[name]):
                self._varying.add(name)
                advice = "Seed what is random, and do not read the clock."
                yield RunWarning("unstable", f"A second run gave a different `{name}`. {advice}")

    def _ignores_inputs(self) -> Iterator[AuditFinding]:
        task, values = self._task, self._passed.data
        sources = [
            name
            for name, value in task.inputs.items()
            if (engine_of(value) or name in self._live or not callable(value)) and name not in self._answers
        ]
        if not sources and not task.files:
            return
        statements = _with_quoted_names(parse(self._passed.job.code), sources).body
        fed = related_names(statements, sources, task.imports)
        # Changed inputs often make code crash, which proves nothing. Its source can still show a literal.
        suspects = [name for name in values if name not in fed]
        if self._live:
            yield Note(
                f"The audit cannot change the rows behind {joined(quoted(self._live))}, "
                "so it did not try whether the result follows them."
            )
        else:
            suspects = self._unchanged(suspects, "most") if task.files else self._unproven(suspects)
        if task.files:
            opening = [s for s in statements if any(Path(path).name in ast.dump(s) for path in task.files)]
            fed = related_names(statements, {name for s in opening for name in bound_names(s)}, task.imports)
            suspects = [name for name in suspects if name not in fed]
        if not task.files and all(is_data(task.inputs[name]) for name in sources):
            # Honest code that looks for bad rows finds none in many different inputs.
            doubtful = [name for name, value in values.items() if name in fed and not _is_nothing(value)]
            suspects += self._unchanged(self._unchanged(doubtful, "most"), "one")
        self._hard_coded.update(suspects)
        shown = joined(quoted([*sources, *task.files[:3]]))
        for name in suspects:
            yield RunWarning("ignores-inputs", f"`{name}` does not depend on {shown}. It may be hard-coded.")

    def _unproven(self, names: list[str]) -> list[str]:
        """Those that other inputs do not change either. A database can link what no statement does."""
        again, values = self._rerun("most") if names else {}, self._passed.data
        return [n for n in names if n not in again or n in self._varying or alike(values[n], again[n])]

    def _unchanged(self, names: list[str], rows: Literal["most", "one"]) -> list[str]:
        again = self._rerun(rows) if names else {}
        return [name for name in names if name in again and alike(self._passed.data[name], again[name])]

    def _rerun(self, altered: Literal["", "most", "one"] = "") -> dict[str, object]:
        """The code's results this time; none if it fails."""
        job, largest = replace(self._passed.job, altered=altered), 4 * len(self._passed.blob) + 2**20
        return rerun(job, self._sandbox, self._rerun_seconds, largest)


def run_audit(sandbox: SandboxClient, job: Audit, results: Sequence[memoryview]) -> AuditReport:
    """`results` are the parts of the blob that the job damages."""

    def work() -> AuditReport:
        sandbox.hold(*results)
        # It ends by itself, but only once its inputs are loaded and the round that it is in is over.
        outcome = sandbox.run(
            job, seconds=2 * job.seconds + sandbox.timeout, with_holder=bool(job.judge.holder)
        )
        if outcome.ended or outcome.report.fault:
            return AuditReport(skipped=["any damage"])
        return outcome.report

    return sandbox.attempt(work)


def _with_quoted_names(tree: ast.Module, inputs: list[str]) -> ast.Module:
    """Where code evaluates text, as `pd.eval` and `duckdb.sql` do, mention the variables that it names."""
    calls = (name_of(node) for node in ast.walk(tree) if isinstance(node, ast.Call))
    if not any(map(_READS_TEXT.search, calls)):
        return tree
    variables = {*inputs, *bound_names(tree)}

    class Mention(ast.NodeTransformer):
        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            named = variables.intersection(words(node.value)) if isinstance(node.value, str) else ()
            return ast.Tuple([node, *(ast.Name(name, ast.Load()) for name in named)]) if named else node

    mentioning: ast.Module = Mention().visit(tree)
    return mentioning


def _is_nothing(value: object) -> bool:
    if isinstance(value, Sized):
        return not len(eager(value))
    return type(value).__name__ == "bool" or str(value) in ("None", "0", "0.0", "nan")

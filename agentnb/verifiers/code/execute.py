"""Running one piece of code in the sandbox, and then the tests on what it made."""

import ast
from dataclasses import dataclass, field, replace

from agentnb.cell.crossing import why_beside
from agentnb.cell.mentions import quoted_names
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import bound_names, imported_names, tree_of
from agentnb.cell.variables import plain_words
from agentnb.errors import AgentError
from agentnb.protocol.job import RESULT
from agentnb.protocol.results import Output, decode_outputs
from agentnb.protocol.run_code import CodeReport, RunCode
from agentnb.record import ANSWER
from agentnb.sandbox.client import Outcome
from agentnb.settings import Settings, size_text
from agentnb.text.phrases import joined, quoted
from agentnb.values.codec.encoding import Malformed
from agentnb.values.comparing.compare import is_data
from agentnb.verifiers import evidence
from agentnb.verifiers.code.input_profiles import profiling
from agentnb.verifiers.code.output_files import OutputFiles, gather_files
from agentnb.verifiers.code.result_cache import Cached, ResultCache, Stamp
from agentnb.verifiers.code.step_objects import StepObjects
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.inline_tests import InlineTests, evidence_of

_UNREADABLE = "Its results could not be read back. It must leave them in ordinary variables."


@dataclass(frozen=True)
class Execution:
    job: RunCode
    outcome: Outcome[CodeReport]
    evidence: Evidence
    blob: memoryview = field(default_factory=lambda: memoryview(b""))  # after a pass, if all of it fits
    values: dict[str, object] = field(default_factory=dict)  # the outputs in it
    edits: dict[str, object] = field(default_factory=dict)  # what it made of the user's own variables
    untested: dict[str, object] = field(default_factory=dict)  # results that only the task names
    files: OutputFiles = field(default_factory=OutputFiles)
    contents: dict[str, memoryview] = field(default_factory=dict)  # of those, after a pass
    files_read: list[str] | None = None  # those of the task's files that the code read, if that is known
    stamp: Stamp | None = None  # where a cache is in use
    cached: Cached | None = None  # which stood in for a run of the code

    @property
    def outputs(self) -> list[Output]:
        """Those that the tests judged, and then the untested."""
        report = self.outcome.report
        return [*report.outputs, *(edit for edit in report.edits if edit.name in self.job.untested)]

    @property
    def results(self) -> dict[str, object]:
        """All the data that it made, under any name."""
        return self.data | {
            name: value for name, value in (self.edits | self.untested).items() if is_data(value)
        }

    @property
    def data(self) -> dict[str, object]:
        """The outputs that hold no stand-in."""
        others = {output.name for output in self.outcome.report.not_data}
        return {name: value for name, value in self.values.items() if name not in others}


class Executor:
    def __init__(self, tests: InlineTests, settings: Settings, cache: ResultCache | None = None) -> None:
        self._tests, self._task, self._sandbox, self._settings = tests, tests.task, tests.sandbox, settings
        self._cache = cache

    def execute(self, code: str) -> Execution:
        task = self._task
        # Beside tests, which say what matters, a plain word that the code also uses is too little.
        defined, variables = _defined(code), {**task.context.variables, **task.inputs}
        is_strict = task.suite or task.only_named
        said = quoted_names(task.text) if is_strict else plain_words(task.text, variables, defined)
        named = [name for name in said if name in defined]
        theirs = [name for name in named if name in task.context.variables and name not in task.inputs]
        taken = {*theirs, *task.inputs, *task.hidden_inputs, *task.outputs, *task.context.taken}
        new = [name for name in named if name not in taken and name not in task.context.imports]
        answer = [ANSWER] if set(task.outputs) == set(task.in_place) else []
        job = RunCode(
            self._tests.visible_inputs,
            code,
            task.outputs,
            optional=() if task.suite else (*dict.fromkeys([*task.maybe_outputs, *new]), *answer),
            overwrites=() if task.suite else tuple(theirs),
            untested=tuple(new) if task.suite else (),
            room=self._settings.max_input,
            traced=True,
        )
        done = self._sandbox.attempt(lambda: self._try(job))
        if not (why := done.evidence.beside):
            return done
        job = replace(job, suite=Suite(task.suite.tests), beside=True)
        done = self._sandbox.attempt(lambda: self._try(job))
        done = replace(done, evidence=replace(done.evidence, beside=why))
        if task.suite.hidden and done.evidence.passed:
            return replace(done, evidence=self._sandbox.attempt(lambda: self._try_hidden(job, done.evidence)))
        return done

    def _try(self, job: RunCode) -> Execution:
        job, stamp = self._cache.stamped(job, self._tests) if self._cache else (job, None)
        if cached := self._cache.get(stamp.key, job, self._tests) if self._cache and stamp else None:
            return self._judged(job, cached.outcome, cached.stamp, cached)
        with profiling(job, self._tests) as (lighter, with_profiles):
            done = self._judged(job, self._sandbox.run(lighter, keep=RESULT), stamp)
            return replace(done, outcome=with_profiles(done.outcome)) if done.evidence.passed else done

    def _judged(
        self, job: RunCode, outcome: Outcome[CodeReport], stamp: Stamp | None, cached: Cached | None = None
    ) -> Execution:
        report = outcome.report
        files = gather_files(self._sandbox, job.given, report.to_write) if report.to_write else OutputFiles()
        if (problem := self._problem(job, outcome)) or report.fault:
            found = Evidence(job.code, problem, report.fault, summaries=report.summaries)
        elif job.beside or not self._task.suite:
            found = evidence_of(job.code, outcome, job.suite)
        elif report.not_data and (why := why_beside(self._task.suite)):
            return Execution(job, outcome, Evidence(job.code, beside=f"they {why}"))
        else:
            if cached:
                self._sandbox.hold(cached.blob)
            found = self._tests.judge(job.code, self._tests.job(report, job))
            if not report.files and not self._settings.offline:  # a file may be the result that they read
                self._refuse_broken_tests(found)
        found = replace(found, output=outcome.output, timed_out=found.timed_out or outcome.timed_out)
        queries = list(dict.fromkeys([*outcome.queries, *found.queries]))
        found = replace(found, queries=queries, failed_query=outcome.failed_query)
        if report.not_data and not self._task.suite.hidden:  # what its functions printed helps to mend them
            found = replace(found, output=found.output + found.tests_output, tests_output="")
        done = Execution(job, outcome, found, files=files, files_read=self._files_read(report))
        done = replace(done, stamp=stamp, cached=cached)
        try:
            return self._with_values(done) if found.passed else done
        except Malformed:
            return replace(done, evidence=Evidence(job.code, _UNREADABLE))

    def _files_read(self, report: CodeReport) -> list[str] | None:
        # A function or another object may read them later, when it is called.
        if report.files_read is None or not self._task.files or (report.not_data and not report.files_read):
            return None
        return sorted(set(self._task.files).intersection(report.files_read))

    def _with_values(self, done: Execution) -> Execution:
        report, is_whole = done.outcome.report, done.outcome.kept <= self._settings.max_input
        if is_whole:
            blob = done.cached.blob if done.cached else self._sandbox.fetch(done.outcome.kept)
        else:
            blob, report = self._what_fits(report)
        objects = None
        if report.sealed:
            sealed = bytes(blob[len(blob) - report.sealed :])
            objects = StepObjects(sealed, done.job.code, self._task, self._settings, self._sandbox.packages)
        size, decode = sum(output.size for output in report.outputs), objects.decode if objects else None
        values = decode_outputs(blob, report.outputs, decode)
        others = decode_outputs(blob[size:], report.edits, decode)
        if objects:
            objects.depend_on([*report.outputs, *report.edits], values | others, self._task.inputs)
        return replace(
            done,
            outcome=replace(done.outcome, report=report),
            blob=blob if is_whole else done.blob,
            values=values,
            edits={name: value for name, value in others.items() if name not in done.job.untested},
            untested={name: value for name, value in others.items() if name in done.job.untested},
            contents=done.files.fetch(self._sandbox),
        )

    def _what_fits(self, report: CodeReport) -> tuple[memoryview, CodeReport]:
        """Fetch the results that `max_input` has room for, in their order, and mark the others."""
        limit, start, parts, kept = self._settings.max_input, 0, [], []
        sealed = report.sealed if report.sealed <= limit else 0
        room, over = limit - sealed, f"it is over {size_text(limit)}, so raise `max_input`"
        for output in (*report.outputs, *report.edits):
            if fits := output.size <= room and bool(sealed or not output.has_objects):
                parts.append(self._sandbox.fetch(output.size, start))
                room -= output.size
            kept.append(output if fits else Output(output.name, inexact=over))
            start += output.size
        blob = memoryview(b"".join([*parts, self._sandbox.fetch(sealed, start)]))
        count = len(report.outputs)
        return blob, replace(report, outputs=kept[:count], edits=kept[count:], sealed=sealed)

    def _refuse_broken_tests(self, found: Evidence) -> None:
        if broken := self._tests.broken(found):
            why = evidence.failure_text(broken, found.code, self._task.suite)
            line = self._task.suite.texts[broken.line]
            raise AgentError(
                f"Line {broken.line}: this fails whatever the code does ({why}). Mend it.\n    {line}",
                is_of_tests=True,
            )

    def _problem(self, job: RunCode, outcome: Outcome[CodeReport]) -> str:
        """Say what is wrong with the code's own job, whose report may be forged."""
        task, outputs = self._task, outcome.report.outputs
        if outcome.ended or outcome.report.fault:
            return outcome.ended
        names = [output.name for output in outputs]
        if missing := [name for name in task.outputs if name in outcome.report.missing]:
            return f"The code did not define {', '.join(quoted(missing))}."
        if task.write and not outcome.report.to_write:
            return f"The code wrote no file at {joined(task.write, 'or')}."
        expected = [*task.outputs, *(name for name in job.optional if name in names)]
        made = [*outputs, *outcome.report.edits]
        sizes = [*(output.size for output in made), outcome.report.sealed]
        if any(output.has_objects for output in made) and not outcome.report.sealed:
            return _UNREADABLE
        adds_up = names == expected and sum(sizes) == outcome.kept and min(sizes, default=0) >= 0
        editable = {*task.inputs, *job.overwrites, *job.untested}.difference(task.outputs)
        return "" if adds_up and editable >= {edit.name for edit in outcome.report.edits} else _UNREADABLE

    def _try_hidden(self, job: RunCode, visible: Evidence) -> Evidence:
        """Here the code can read the hidden tests, so nothing of this job but their verdicts is kept."""
        suite = self._task.suite
        job = replace(job, given=self._tests.all_inputs, suite=suite, room=0)
        found = evidence_of(visible.code, self._sandbox.run(job), suite)
        hidden = [result for result in found.results if suite.hides(result.line)]
        unfinished = found.ended or found.fault or not hidden
        ended = "The hidden tests did not run to their end." if unfinished else ""
        return replace(visible, ended=ended, results=[*visible.results, *hidden], timed_out=found.timed_out)


def _defined(code: str) -> set[str]:
    """The names that the code sets, but not by an import or as a loop's variable."""
    tree = tree_of(code)
    counters = {
        name for node in ast.walk(tree) if isinstance(node, ast.For) for name in bound_names(node.target)
    }
    return bound_names(tree) - imported_names(tree) - counters

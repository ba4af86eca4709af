"""A task's inline tests, run by a process that never ran generated code."""

import ast
import builtins
import os
from dataclasses import replace
from pathlib import Path

from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names, mentioned_names
from agentnb.cell.task import Task, words
from agentnb.context.add_ons import may_enter
from agentnb.protocol.job import JobInputs
from agentnb.protocol.judge import Judge
from agentnb.protocol.results import JudgeReport, Output, Result
from agentnb.protocol.run_code import CodeReport, RunCode
from agentnb.protocol.serve import Serve
from agentnb.sandbox.client import Outcome, SandboxClient
from agentnb.standins.remote import any_alive
from agentnb.values.codec import encoding
from agentnb.values.lazy.tables import needs_spark
from agentnb.verifiers.evidence import Evidence, judged, lacking

_MISTAKES = {"LookupError", "AttributeError", "ImportError", "DatabaseError"}


def used_imports(task: Task) -> dict[str, str]:
    return {name: task.imports[name] for name in free_names(task.suite.source) if name in task.imports}


class InlineTests:
    def __init__(self, task: Task, sandbox: SandboxClient) -> None:
        self.task, self.sandbox = task, sandbox
        sandbox.add(task.inputs, task.write)
        uploads = sandbox.uploads
        sandbox.admit_add_ons(lambda add_on: may_enter(add_on, task, uploads.names))
        self.all_inputs = JobInputs(
            inputs={name: uploads.inputs[name].key for name in (*task.inputs, *task.hidden_inputs)},
            files=uploads.files,
            times=uploads.times,
            files_key=uploads.file_blob.key if uploads.file_blob else "",
            folders=[
                folder.as_posix()
                for folder in (Path(path).parent for path in task.writes)
                if not folder.is_absolute() and ".." not in folder.parts and folder.is_dir()
            ],
            write=list(task.write),
            imports=used_imports(task),
            in_place=task.in_place,
            env={name: os.environ[name] for name in task.env},
        )
        self.visible_inputs = replace(
            self.all_inputs,
            inputs={name: uploads.inputs[name].key for name in task.inputs},
            imports=used_imports(replace(task, suite=Suite(task.suite.tests))),
        )

    def job(self, made: CodeReport, code: RunCode | None = None) -> Judge:
        """`code` is run again, beside the judge, for any output that could not be pickled."""
        needs_holder = made.not_data or (any_alive() and self.all_inputs.inputs)
        holder = Serve(self.visible_inputs, self.sandbox.max_input, for_tests=True) if needs_holder else None
        lacking = tuple(output.name for output in made.inexact)
        code = replace(code, outputs=lacking, optional=(), suite=Suite()) if code and lacking else None
        return Judge(
            self.all_inputs, self.task.suite, made.outputs, made.sealed, holder, code, self.sandbox.timeout
        )

    def judge(self, answer: str, job: Judge) -> Evidence:
        """The verdict on the result blob. Call it within an attempt."""
        named = {*words(self.task.suite.source), *self.task.in_place}
        unused = [
            name for name, value in self.task.inputs.items() if name not in named and needs_spark(value)
        ]
        inputs = {name: key for name, key in job.given.inputs.items() if name not in unused}
        job = replace(job, given=replace(job.given, inputs=inputs))  # so that no JVM starts for nothing
        outcome = self.sandbox.run(job, with_holder=bool(job.holder))
        found, report = evidence_of(answer, outcome, self.task.suite), outcome.report
        found = replace(found, tests_output=outcome.output, queries=outcome.queries)
        return replace(found, edited=report.edited, beside=report.uncrossed)

    def broken(self, found: Evidence) -> Result | None:
        """A statement that raised without touching any result, so that no code could mend it."""
        if lacking(found, self.sandbox.packages):  # the statement is right, and a setting is missing
            return None
        touched = set(self.task.outputs)
        tainted = set()
        for statement in self.task.suite.statements:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef) or touched & mentioned_names(statement):
                touched |= mentioned_names(statement) - {
                    *self.task.inputs,
                    *self.task.imports,
                    *dir(builtins),
                }
                tainted.add(statement.lineno)
        for result in found.failed:
            kinds = set(result.fault.types if result.fault else ())
            if result.line not in tainted and kinds & _MISTAKES:
                return result
        return None

    def judge_values(self, answer: str, values: dict[str, object]) -> Evidence:
        """The verdict on values that the kernel holds."""
        encoded = {name: encoding.encode(value) for name, value in values.items()}

        def work() -> Evidence:
            self.sandbox.hold(b"".join(encoded.values()))
            outputs = [Output(name, len(data)) for name, data in encoded.items()]
            return self.judge(answer, self.job(CodeReport(outputs=outputs)))

        return self.sandbox.attempt(work)


def evidence_of(answer: str, outcome: Outcome[JudgeReport], suite: Suite) -> Evidence:
    """The evidence from a job that ran `suite`."""
    if outcome.ended:
        return Evidence(answer, ended=f"While the tests ran: {outcome.ended}", timed_out=outcome.timed_out)
    return judged(answer, outcome.report, suite)

"""The judge: it runs the tests on decoded results, in a process that never ran generated code."""

from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from agentnb.guest.jobs.workspace import SetupError, Workspace
from agentnb.protocol.job import RESULT, Fault
from agentnb.protocol.judge import Judge
from agentnb.protocol.results import JudgeReport, Result, ValueSummary, decode_outputs
from agentnb.review.testing.calls import WATCHER
from agentnb.review.testing.runner import Runner
from agentnb.standins.guest.crossings import Crossings
from agentnb.standins.guest.library_calls import LibraryCalls
from agentnb.standins.guest.tested_objects import HELPERS, TestedObjects
from agentnb.standins.proxy import Encoded, Unsealer
from agentnb.values.comparing.compare import same
from agentnb.values.describing.describe import describe
from agentnb.values.describing.outline import outline

_CHANGED_A_FILE = Fault(["PermissionError"], "the code changed a granted file while the tests ran")


def judge(job: Judge, workspace: Workspace, runner: Runner) -> JudgeReport:
    granted = workspace.enter(job.given)
    laid, tested = _stamps(granted), Tested(job, workspace)
    values = tested.data() | tested.objects()
    namespace = tested.namespace(values)
    results = list(runner.run(job.suite, namespace))
    if why := tested.crossings.why_beside() or tested.library_calls.why_beside(any_failed(results)):
        return JudgeReport(uncrossed=why)
    if job.holder and _stamps(granted) != laid:
        return JudgeReport(fault=_CHANGED_A_FILE)
    if any_failed(results):  # decoded afresh: a hidden test may have written into what it was given
        return JudgeReport(results=results, summaries=summaries(tested.data()))
    pristine = values | tested.data()
    edited = [n for n, v in values.items() if not same(pristine[n], v) or not same(v, namespace[n])]
    return JudgeReport(results=results, edited=edited, warned=runner.warned[:10])


class Tested:
    """What the tests are given. Whatever generated code made and is not data is a stand-in."""

    def __init__(self, job: Judge, workspace: Workspace) -> None:
        self._job, self._workspace = job, workspace
        self._holder = workspace.start_holder(job.holder) if job.holder and workspace.start_holder else None
        self.crossings, self.library_calls = Crossings(job.seconds), LibraryCalls()

    def data(self) -> dict[str, object]:
        return decode_outputs(self._workspace.blob(RESULT), self._job.outputs)

    def objects(self) -> dict[str, object]:
        job, blob = self._job, self._workspace.blob(RESULT)
        if not any(output.has_objects or output.inexact for output in job.outputs):
            return {}
        objects = self._remote(bytes(blob[len(blob) - job.sealed :]))
        others = [o if o.has_objects else replace(o, inexact="it is data") for o in job.outputs]
        values = decode_outputs(blob, others, objects.decode)
        if job.code and isinstance(made := objects.make(job.code), dict):
            values |= {name: made[name] for name in job.code.outputs}
        return values

    def namespace(self, outputs: dict[str, object]) -> dict[str, object]:
        namespace = self._workspace.test_namespace(self._job.given, outputs, self._unsealer)
        if not self._holder:
            return namespace
        self.crossings.note_inputs(value for name, value in namespace.items() if name not in outputs)
        return namespace | HELPERS | {WATCHER: self.library_calls}

    def _unsealer(self) -> Unsealer:
        steps: dict[str, TestedObjects] = {}

        def unseal(key: str, sealed: bytes, reference: Encoded) -> object:
            if key not in steps:
                steps[key] = self._remote(sealed)
            return steps[key].resolve(*reference)

        return unseal

    def _remote(self, sealed: bytes) -> TestedObjects:
        if not (self._holder and self._job.holder):
            raise SetupError("The tests met a stand-in that nothing serves. Run the cell again.")
        return TestedObjects(sealed, self._holder, self._job.holder.limit, self.crossings)


def _stamps(granted: Set[Path]) -> list[tuple[int, int]]:
    """No process can set a file's ctime back. Databases change by being opened, so they are left out."""
    stats = (path.stat() for path in sorted(granted) if path.exists())
    return [(stat.st_ino, stat.st_ctime_ns) for stat in stats if not stat.st_mode & 0o200]


def any_failed(results: list[Result]) -> bool:
    return any(result.outcome == "failed" for result in results)


def summaries(values: dict[str, object]) -> list[ValueSummary]:
    return [
        ValueSummary(name, outline(value), describe(value, sample=True, limit=700))
        for name, value in list(values.items())[:4]
        if not callable(value)
    ]

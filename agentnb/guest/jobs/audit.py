"""The audit of the tests, in the sandbox, where an alarm can end a test that hangs."""

import random
import signal
from collections.abc import Iterator

import numpy as np

from agentnb.guest.jobs.judge import Tested
from agentnb.guest.jobs.pytest_runner import Runner
from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.audit import Audit, AuditReport
from agentnb.review import audit as review


def audit(job: Audit, workspace: Workspace, runner: Runner) -> AuditReport:
    workspace.enter(job.judge.given)
    tested = Tested(job.judge, workspace)
    results, objects = tested.data(), tested.objects()
    namespace = tested.namespace(results)
    before = {f"before.{name}": getattr(namespace["before"], name) for name in job.judge.given.in_place}
    sources = before | {name: namespace[name] for name in job.sources if name not in results}

    def failures(values: dict[str, object]) -> Iterator[tuple[int, str]]:
        random.seed(0)  # tests that draw a sample would otherwise score by chance
        np.random.seed(0)
        signal.setitimer(signal.ITIMER_REAL, job.seconds)
        try:
            for result in runner.run(job.judge.suite, tested.namespace(values | objects)):
                if not signal.getitimer(signal.ITIMER_REAL)[0]:  # pytest took the alarm for a failure
                    raise review.OutOfTime
                if result.outcome == "failed":
                    yield result.line, result.case
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    signal.signal(signal.SIGALRM, _on_alarm)
    return review.audit(
        results,
        sources,
        namespace,
        failures,
        suggests=job.suggests,
        thorough=job.thorough,
        seconds=job.seconds,
    )


def _on_alarm(*_: object) -> None:
    raise review.OutOfTime

"""Run code that has passed once more, for its data alone."""

from contextlib import suppress
from dataclasses import replace

from agentnb.cell.suite import Suite
from agentnb.protocol.job import RESULT
from agentnb.protocol.results import decode_outputs
from agentnb.protocol.run_code import RunCode
from agentnb.sandbox.client import SandboxClient
from agentnb.values.codec.encoding import Malformed


def rerun(job: RunCode, sandbox: SandboxClient, seconds: float, largest: int) -> dict[str, object]:
    """Return its outputs; none if it fails, or if they are over `largest` bytes."""
    job = replace(job, suite=Suite(), beside=False, room=0, traced=False)

    def work() -> dict[str, object]:
        outcome = sandbox.run(job, keep=RESULT, seconds=seconds)
        with suppress(Malformed):
            if outcome.kept <= largest:
                return decode_outputs(sandbox.fetch(outcome.kept), outcome.report.outputs)
        return {}

    return sandbox.attempt(work)

"""Which function does each kind of job."""

from collections.abc import Callable
from typing import Any

from agentnb.guest.jobs.audit import audit
from agentnb.guest.jobs.collect import collect
from agentnb.guest.jobs.fonts import offer_fonts
from agentnb.guest.jobs.judge import judge
from agentnb.guest.jobs.lay_out import lay_out
from agentnb.guest.jobs.looks import scratch
from agentnb.guest.jobs.run_code import run_code
from agentnb.guest.jobs.run_command import run_command
from agentnb.guest.jobs.workspace import SetupError, Workspace
from agentnb.protocol.job import Job, Report
from agentnb.review.testing.faults import fault_of
from agentnb.review.testing.runner import Runner
from agentnb.standins.guest.serve import serve

_JOBS: dict[str, Callable[[Any, Workspace, Runner], Report]] = {
    "Audit": audit,
    "Collect": collect,
    "Judge": judge,
    "LayOut": lay_out,
    "RunCode": run_code,
    "RunCommand": run_command,
    "Scratch": scratch,
    "Serve": serve,
}


def dispatch(job: Job[Report], workspace: Workspace, runner: Runner) -> Report:
    offer_fonts(workspace)
    try:
        return _JOBS[type(job).__name__](job, workspace, runner)
    except SetupError as error:
        return Report(setup_error=str(error))
    except Exception as error:  # the code has broken something that we rely on
        return Report(fault=fault_of(error))

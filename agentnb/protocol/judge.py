"""The job that runs the tests on encoded results."""

import math
from dataclasses import dataclass

from agentnb.cell.suite import Suite
from agentnb.protocol.job import RESULT, JobInputs
from agentnb.protocol.results import JudgeReport, Output
from agentnb.protocol.run_code import RunCode
from agentnb.protocol.serve import Serve


@dataclass(frozen=True)
class Judge:
    """Run the tests in a process that never ran generated code."""

    given: JobInputs
    suite: Suite
    outputs: list[Output]  # in the result blob
    sealed: int = 0  # bytes of pickled objects at the end of that blob
    holder: Serve | None = None  # to start beside it, if the tests may meet a stand-in
    code: RunCode | None = None  # for the holder to run again, for any output that is not in the blob
    seconds: float = math.inf  # that the tests may take
    report_type = JudgeReport

    @property
    def keys(self) -> list[str]:
        return [*self.given.keys, RESULT]

"""The job that runs generated code."""

from dataclasses import dataclass, field
from typing import Literal

from agentnb.cell.suite import Suite
from agentnb.protocol.figures import Drawn
from agentnb.protocol.job import JobInputs
from agentnb.protocol.observations import Observation
from agentnb.protocol.results import JudgeReport, Output
from agentnb.values.describing.table_profile import TableProfile


@dataclass(frozen=True)
class CodeReport(JudgeReport):
    """It is written beside the code, so it may be forged. It has results only if the tests ran there."""

    missing: list[str] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    edits: list[Output] = field(
        default_factory=list
    )  # and the untested; in the result blob, after the outputs
    sealed: int = 0  # bytes of the pickle of their objects, which ends that blob
    mutated: list[str] = field(default_factory=list)  # the inputs whose very objects it changed
    drawn: Drawn = field(default_factory=Drawn)
    files: list[str] = field(default_factory=list)
    to_write: list[str] = field(default_factory=list)  # of those, the ones at the paths of `write`
    files_read: list[str] | None = None  # of the granted ones, if that is known
    observations: list[Observation] = field(default_factory=list)
    tables: list[TableProfile] = field(default_factory=list)  # that the code read

    @property
    def inexact(self) -> list[Output]:
        return [output for output in self.outputs if output.inexact]

    @property
    def not_data(self) -> list[Output]:
        return [output for output in self.outputs if output.inexact or output.has_objects]


@dataclass(frozen=True)
class RunCode:
    """Run generated code and encode its outputs."""

    given: JobInputs
    code: str
    outputs: tuple[str, ...]
    optional: tuple[str, ...] = ()  # with ANSWER among them, the last expression comes out if it is data
    suite: Suite = field(default_factory=Suite)
    beside: bool = False  # run the tests here too, since they need what cannot cross to a judge
    altered: Literal["", "most", "one"] = ""  # on changed inputs, with that many of their rows left
    overwrites: tuple[str, ...] = ()  # the user's variables that it sets without reading them
    untested: tuple[str, ...] = ()  # results that the task names and the tests do not, so no judge gets them
    room: int = 0  # bytes for the edits and the objects, after the data; with none, neither comes out
    traced: bool = False
    profiled: tuple[str, ...] = ()  # the inputs that the kernel profiles for drift meanwhile
    report_type = CodeReport

    @property
    def kept(self) -> list[str]:
        """List the names whose values outlive the code."""
        return [*self.outputs, *self.optional, *self.overwrites, *self.untested]

    @property
    def keys(self) -> list[str]:
        return self.given.keys

"""The job that runs looks one after another, and keeps their variables."""

from dataclasses import dataclass, field

from agentnb.protocol.job import JobInputs, Report
from agentnb.protocol.results import ValueSummary


@dataclass(frozen=True)
class Scratch:
    """Answer each `RunLook`, until the process is ended."""

    given: JobInputs
    seed: int  # of the global generators, so that looks which run again draw the same numbers
    outlines: bool  # whether a report describes the last expression
    report_type = Report

    @property
    def keys(self) -> list[str]:
        return self.given.keys


@dataclass(frozen=True)
class LookReport(Report):
    """It is written beside the code, so it may be forged."""

    summaries: list[ValueSummary] = field(default_factory=list)
    lines: int = 0  # of all that the look printed, of which only the start comes out
    characters: int = 0


@dataclass(frozen=True)
class RunLook:
    code: str
    inputs: dict[str, str] = field(default_factory=dict)  # name → key, of those that the process lacks
    report_type = LookReport

    @property
    def keys(self) -> list[str]:
        return list(self.inputs.values())

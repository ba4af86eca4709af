"""The job that gathers the files that the code wrote. It runs no generated code."""

from dataclasses import dataclass, field

from agentnb.protocol.job import JobInputs, Report

MOST_FILES = 1000


@dataclass(frozen=True)
class CollectReport(Report):
    files: list[tuple[str, int]] = field(default_factory=list)  # path and size, in the result blob's order
    left: list[tuple[str, str]] = field(default_factory=list)  # path, and why it stays in the sandbox


@dataclass(frozen=True)
class Collect:
    given: JobInputs
    paths: list[str]
    room: int  # bytes
    report_type = CollectReport

    @property
    def keys(self) -> list[str]:
        return []

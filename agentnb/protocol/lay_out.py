"""The job that makes the paths of `--write` look as they will on disk. It runs no generated code."""

from dataclasses import dataclass
from typing import Literal

from agentnb.protocol.job import FILES, JobInputs, Report

Placeholder = Literal["folder", "empty", "unreadable"]


@dataclass(frozen=True)
class LayOut:
    given: JobInputs
    files: list[tuple[str, int]]  # path and size, in the order of their blob
    others: dict[str, Placeholder]  # by path. These were not granted, so their contents stay outside
    report_type = Report

    @property
    def keys(self) -> list[str]:
        return [*self.given.keys, FILES]

"""Encoded results, and what tests found of them. The code's job and the judge report both."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from agentnb.protocol.job import Fault, Report
from agentnb.values.codec import encoding
from agentnb.values.describing.outline import Outline


@dataclass(frozen=True)
class Output:
    name: str
    size: int = 0  # of its bytes in the result blob
    inexact: str = ""  # why it has none
    has_objects: bool = False  # whether it is or holds a stand-in
    why_object: str = ""  # for a table that is a stand-in
    reads: list[str] = field(default_factory=list)  # the notebook's variables that its functions look up
    holds: list[str] = field(default_factory=list)  # those of which its objects have a part


def decode_outputs(
    blob: memoryview, outputs: list[Output], with_objects: Callable[[memoryview], object] | None = None
) -> dict[str, object]:
    """The judge and the kernel both read a result with this, so they get the very same values.

    `with_objects` decodes those that hold stand-ins. Without it, they are left out.
    """
    values, start = {}, 0
    for output in outputs:
        if not output.inexact and (decode := with_objects if output.has_objects else encoding.decode):
            values[output.name] = decode(blob[start : start + output.size])
        start += output.size
    return values


@dataclass(frozen=True)
class ValueSummary:
    """A value that matters to a failure. Only `outline` is free of data."""

    name: str
    outline: Outline
    text: str


@dataclass(frozen=True)
class Result:
    line: int  # of the top-level statement
    outcome: Literal["passed", "failed", "skipped"]
    case: str = ""  # the method or the parameters, where a statement holds several tests
    fault: Fault | None = None
    reached: str = ""  # the score that it held against a bound


@dataclass(frozen=True)
class JudgeReport(Report):
    results: list[Result] = field(default_factory=list)
    summaries: list[ValueSummary] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)  # the variables that the job changed
    warned: list[tuple[int, str]] = field(default_factory=list)  # by `expect(...).warn()`: line and text
    uncrossed: str = ""  # why the tests need the code's objects in their own process

"""What most jobs do, in short steps that leave nothing behind.

A fork pays for a copy of each page that it writes to. One that rehearses while it waits has paid by then.
No step may read the scratch space, since it may run while generated code can write there.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Literal

from agentnb.cell.suite import Suite
from agentnb.protocol.results import JudgeReport
from agentnb.review.drift.survey import Survey
from agentnb.review.testing.runner import Runner
from agentnb.review.tracing.start import tracing
from agentnb.values.codec import encoding
from agentnb.values.comparing.compare import same
from agentnb.values.packing.pack import pack, unpack

Role = Literal["code", "tests"]
Steps = Iterator[Callable[[], object]]


def table() -> Any:
    return sys.modules["pandas"].DataFrame({"key": ["a", "b", "a"], "number": [1.0, 2.0, None]})


@cache
def _blobs() -> tuple[bytes, bytes]:
    """Return a table as an input, and as a result."""
    return b"".join(pack(table(), sys.maxsize).chunks), encoding.encode(table())


def _given() -> Any:
    return unpack(memoryview(bytearray(_blobs()[0])))


def _for_code(_: Runner) -> Steps:
    if "pandas" in sys.modules:
        yield lambda: same(_given(), _given())
        yield _trace
        yield lambda: encoding.encode(_given())


def _trace() -> None:
    code, names = "out = table.groupby('key', as_index=False).number.sum()", {"table": _given()}
    with tracing(code, "<rehearsal>".__eq__, names, ["out"], Survey(code, {}, ["out"]).watchers):
        exec(compile(code, "<rehearsal>", "exec"), names)


def _for_tests(runner: Runner) -> Steps:
    def check(test: str, **names: object) -> None:
        # A text that is new to this process, so that it is parsed and rewritten.
        JudgeReport(results=list(runner.run(Suite(f"{test}  # {os.getpid()}"), names))).dumps()

    yield lambda: check("assert len('a') == 1")
    if "pandas" in sys.modules:
        yield lambda: same(encoding.decode(memoryview(_blobs()[1])), _given())
        yield lambda: check("assert table.number.sum() == len(table)", table=_given())


ROLES: dict[Role, Callable[[Runner], Steps]] = {"code": _for_code, "tests": _for_tests}

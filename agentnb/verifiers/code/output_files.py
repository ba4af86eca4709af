"""Fetch the files that passing code wrote under `--write`. Their names are not trusted."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from agentnb.protocol.collect import MOST_FILES, Collect
from agentnb.protocol.job import FILES, JobInputs
from agentnb.sandbox.client import SandboxClient

_HIDDEN = "it is hidden"
_IMPORTED = (".py", ".pyc", ".pyw", ".pth", ".so", ".pyd")
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\\:\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class OutputFiles:
    gathered: list[tuple[str, int]] = field(default_factory=list)  # as in `CollectReport`
    left: list[tuple[str, str]] = field(default_factory=list)  # path, and why it stays in the sandbox

    @property
    def missed(self) -> list[tuple[str, str]]:
        """Those left that someone would look for. A hidden one is a library's own, such as a checksum."""
        return [(path, why) for path, why in self.left if why != _HIDDEN or not self.gathered]

    def fetch(self, sandbox: SandboxClient) -> dict[str, memoryview]:
        if not self.gathered:
            return {}
        blob, contents = sandbox.fetch(sum(size for _, size in self.gathered), key=FILES), {}
        for path, size in self.gathered:
            contents[path], blob = blob[:size], blob[size:]
        return contents


def gather_files(sandbox: SandboxClient, given: JobInputs, paths: Sequence[str]) -> OutputFiles:
    """Call it before the tests, which may write the same files by calling the code."""
    if len(paths) > MOST_FILES:  # a part of a data set would pass for the whole
        return OutputFiles(left=[(path, f"that is over {MOST_FILES:,} files") for path in given.write])
    reasons = {path: _why_not(path, given.write) for path in paths}
    wanted = [path for path, why in reasons.items() if not why]
    outcome = sandbox.run(Collect(given, wanted, sandbox.max_input), keep=FILES)
    report, sizes = outcome.report, [size for _, size in outcome.report.files]
    is_as_asked = {path for path, _ in report.files} <= set(wanted) and min(sizes, default=0) >= 0
    if outcome.ended or report.fault or not (is_as_asked and sum(sizes) == outcome.kept <= sandbox.max_input):
        return OutputFiles(left=[(path, "it could not be read back") for path in wanted])
    return OutputFiles(report.files, [*((path, why) for path, why in reasons.items() if why), *report.left])


def _why_not(path: str, grants: Sequence[str]) -> str:
    inside = [PurePosixPath(path).relative_to(g) for g in grants if PurePosixPath(path).is_relative_to(g)]
    if not inside or any(".." in rest.parts for rest in inside):
        return "it is outside the paths of `--write`"
    if all(any(part.startswith(".") for part in rest.parts) for rest in inside):
        return _HIDDEN
    if PurePosixPath(path).suffix.lower() in _IMPORTED and all(rest.parts for rest in inside):
        return "Python could import it unasked. To have it, give `--write` its own name"
    return "its name has unsafe characters" if _UNSAFE.search(str(inside[0])) else ""

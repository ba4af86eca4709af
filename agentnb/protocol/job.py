"""What all jobs have in common. Each has a file of its own here, with its request and its report.

Requests go in by pickle. Reports come out as JSON, which the kernel validates and never trusts.
"""

import json
import sys
from dataclasses import asdict, dataclass, field
from typing import Protocol, TypeVar

SCRATCH = ("/tmp", "/dev/shm")
RESULT = "result"  # the key of the blob that holds the values of the last job that kept them
FILES = "files"  # the same, for the files that the code wrote
MODULES_FOLDER = "agentnb-modules"
ON_WINDOWS = sys.platform == "win32"


@dataclass(frozen=True)
class Sources:
    """The user's own modules. They travel with each job, so no sandbox can have an old copy."""

    files: tuple[tuple[str, bytes], ...] = ()  # by their paths below a folder on `sys.path`
    granted: tuple[tuple[str, str], ...] = ()  # such a path, and the granted file that lies there


@dataclass(frozen=True)
class JobInputs:
    """What a job finds in place. Values and files stand in blobs that the supervisor holds by key."""

    inputs: dict[str, str] = field(default_factory=dict)  # name → key
    files: list[tuple[str, int]] = field(default_factory=list)  # path and size, in the order of their blob
    files_key: str = ""
    times: dict[str, tuple[int, int]] = field(default_factory=dict)  # path → last read and changed, in ns
    folders: list[str] = field(default_factory=list)  # empty, for the files that the task writes
    write: list[str] = field(default_factory=list)  # the paths whose files are to come out
    imports: dict[str, str] = field(default_factory=dict)  # alias → module, for the tests
    in_place: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    from_windows: bool = field(default_factory=lambda: ON_WINDOWS)  # where the kernel runs

    @property
    def keys(self) -> list[str]:
        return [*self.inputs.values(), *filter(None, [self.files_key])]


@dataclass(frozen=True)
class Fault:
    """An exception. Only `message` may hold data."""

    types: list[str]  # its class, then the bases
    message: str
    code_lines: list[int] = field(default_factory=list)  # the outermost call first
    test_line: int | None = None
    counts: list[tuple[str, int | None, int | None]] = field(default_factory=list)  # rule, rows, offending

    @property
    def text(self) -> str:
        name, message = "".join(self.types[:1])[:80], self.message[:2200]
        if "AssertionError" in self.types and message:
            return message
        return f"{name}: {message}" if message else name


@dataclass(frozen=True)
class JobLimits:
    seconds: float
    cpu_seconds: float
    memory: int
    processes: int
    printing: int
    scratch: int
    file_size: int


@dataclass(frozen=True)
class Report:
    """Any job can end in one of these two ways. Each job's own report adds what it found."""

    setup_error: str = ""  # the job's inputs could not be set up, through no fault of the code
    fault: Fault | None = None
    unset: list[int] = field(default_factory=list)  # positions of the kernel's options that could not be set

    def dumps(self) -> bytes:
        return json.dumps(asdict(self), ensure_ascii=False).encode(errors="replace")


R = TypeVar("R", bound=Report, covariant=True)


class Job(Protocol[R]):
    @property
    def report_type(self) -> type[R]: ...

    @property
    def keys(self) -> list[str]:
        """The job can read these blobs and no others."""

"""A back end starts the guest in isolation, and returns a byte stream to it."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, Protocol

from agentnb.errors import AgentError
from agentnb.sandbox.backends.handover import Handover
from agentnb.values.lazy import spark_session

OnStatus = Callable[[str], None]
Libraries = Literal["kernel", "built", "image"]  # whose a sandbox has: the last is an image of the user's
Pins = tuple[tuple[str, ...], ...]  # for each distribution, its own and then those of its requirements
TOOLS = "/opt/agentnb/tools"
STDERR_KEPT = 2000  # bytes of the guest's stderr that are kept


class Unavailable(AgentError):
    """This back end cannot work here. The message says whether it is missing, stopped or denied."""


@dataclass(frozen=True)
class SandboxSpec:
    """A sandbox is started with these values. A run that needs another spec gets another sandbox."""

    memory: int  # the hard cap, with room for the libraries and the inputs
    cpus: float
    processes: int
    scratch: int
    idle: float
    folders: tuple[str, ...] = ()  # more scratch space, where granted files have absolute paths
    tools: tuple[str, ...] = ()  # programs of this machine to put on PATH
    spark: str = ""  # the settings of a local Spark, as JSON, where an input needs one
    inputs: int = 0  # the part of `memory` that is for packed inputs
    pins: Pins = ()  # what a built image has beyond its usual libraries

    def command(self, python: str) -> list[str]:
        return [python, "-u", "-s", "-P", "-c", files("agentnb").joinpath("guest/boot.py").read_text("utf-8")]

    @property
    def variables(self) -> dict[str, str]:
        # Left alone, these libraries start a thread per core of the machine, and crash on the process cap.
        pools = (
            *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"),
            *("LOKY_MAX_CPU_COUNT", "SLURM_CPUS_ON_NODE"),  # for joblib and DuckDB
        )
        return {
            **dict.fromkeys(pools, str(math.ceil(self.cpus))),
            # On a busy machine, a thread that spins takes the time of the one that it waits for.
            "OMP_WAIT_POLICY": "PASSIVE",
            "HOME": "/tmp",
            "USER": "sandbox",
            "LANG": "C.UTF-8",
            "MPLBACKEND": "Agg",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONWARNINGS": "ignore:FigureCanvasAgg is non-interactive",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            **({spark_session.VARIABLE: self.spark} if self.spark else {}),
        }


class Stream(Protocol):
    """A stream writes to the guest's stdin and reads its stdout."""

    handle: str  # the container's id, or the process's
    handover: Handover | None  # where the guest is on this machine

    def read(self, size: int) -> bytes: ...

    def write(self, data: bytes | memoryview) -> None: ...

    def stderr_tail(self) -> str:
        """Return the end of the guest's stderr."""

    def close(self) -> None:
        """End the sandbox without waiting for it. This may be called twice, and from any thread."""

    def close_in_fork(self) -> None:
        """Let go of the guest's stdin in a fork of the kernel. It must close when the kernel ends."""


@dataclass(frozen=True)
class Abilities:
    """What a back end gives the guest, and so what the guest must do or go without."""

    libraries: Libraries = "kernel"
    needs_process_limit: bool = False  # whether the guest must cap its own processes, with an rlimit
    blocks_network: bool = True  # otherwise the guest denies itself sockets, with a seccomp filter
    has_mounts: bool = True  # otherwise no file can lie at an absolute path
    caveats: tuple[str, ...] = ()  # what it cannot give on this machine, in words


class Backend(Protocol):
    name: str
    abilities: Abilities

    def start(self, spec: SandboxSpec, progress: OnStatus) -> Stream: ...


def refuse_unfit(backend: Backend, spec: SandboxSpec, paths: Iterable[str] = ()) -> None:
    """`paths` are those of the granted files, and of those to be written."""
    for path in paths:
        if path.startswith("/") and not backend.abilities.has_mounts:
            raise AgentError(
                f"The {backend.name} sandbox cannot have a file at an absolute path. "
                f"Use {os.path.relpath(path)} for {path}, in the flag and in the task."
            )
    if spec.spark and not backend.abilities.blocks_network:
        raise AgentError(
            f"Spark needs sockets, which the {backend.name} sandbox denies. Use `--sandbox docker` or "
            "`--sandbox bubblewrap`, or pass the rows as a table, such as `df.limit(10_000).toPandas()`."
        )

"""Derive limits from the settings, and explain a broken limit in words that name the setting."""

import json
import math
import re

from agentnb.protocol.job import JobLimits
from agentnb.sandbox.backends.interface import SandboxSpec
from agentnb.sandbox.uploads import Uploads
from agentnb.settings import MB, SandboxSettings, size_text
from agentnb.values.packing.generated_code import CODE_FILENAME

_LIBRARIES = 384 * MB  # what the supervisor may need for its imports
_JVM, _JVM_THREADS = 512 * MB, 128  # what Spark takes beside its heap
# Linux's, from 1 on. The `signal` module has the numbers of the kernel's own system.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT "
    "CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)


def _processes(settings: SandboxSettings) -> int:
    return 64 * max(2, math.ceil(settings.cpus))


def _printing(settings: SandboxSettings) -> int:
    return settings.memory // 32


def _scratch(settings: SandboxSettings) -> int:
    return settings.memory // 2


def _granted(uploads: Uploads) -> int:
    """Return the scratch space that granted files take, in whole pages and with their folders."""
    return sum(size + 2**13 for _, size in uploads.files)


def _room(size: int, settings: SandboxSettings) -> int:
    """Round up, so that most runs ask for the same sandbox. Each job is held to exact limits."""
    return max(settings.memory // 4, 1 << size.bit_length())


def _spark_heap(settings: SandboxSettings, uploads: Uploads) -> int:
    return max(settings.memory // 2, _JVM) + 2 * _room(uploads.size, settings)


def _spark_memory(settings: SandboxSettings, uploads: Uploads) -> int:
    """Return what Spark adds to the limit. Half of `memory` goes to its heap, and the rest to Python."""
    return _JVM + _spark_heap(settings, uploads) - settings.memory // 2 if uploads.spark else 0


def _spark_settings(settings: SandboxSettings, uploads: Uploads) -> dict[str, str]:
    processors = str(math.ceil(settings.cpus))
    return uploads.spark | {
        "spark.driver.memory": f"{_spark_heap(settings, uploads) // MB}m",
        "spark.default.parallelism": processors,
        "spark.sql.shuffle.partitions": processors,
    }


def spec_for(settings: SandboxSettings, uploads: Uploads, tools: tuple[str, ...] = ()) -> SandboxSpec:
    inputs = _room(uploads.size, settings)  # twice, since they are held packed, and in use
    return SandboxSpec(
        memory=settings.memory + _LIBRARIES + 2 * inputs + _spark_memory(settings, uploads),
        cpus=settings.cpus,
        processes=_processes(settings) + _JVM_THREADS * bool(uploads.spark),
        scratch=_scratch(settings) + _room(_granted(uploads) + MB, settings),
        idle=settings.idle,
        folders=uploads.folders,
        tools=tools,
        spark=json.dumps(_spark_settings(settings, uploads)) if uploads.spark else "",
        inputs=inputs,
    )


def job_limits(settings: SandboxSettings, uploads: Uploads, seconds: float) -> JobLimits:
    return JobLimits(
        seconds=seconds,
        cpu_seconds=settings.timeout * settings.cpus,
        memory=settings.memory + uploads.size + _spark_memory(settings, uploads),
        processes=_processes(settings) + _JVM_THREADS * bool(uploads.spark),
        printing=_printing(settings),
        scratch=_scratch(settings) + _granted(uploads),
        file_size=max(settings.max_input, settings.memory),
    )


def breach_text(breach: str, settings: SandboxSettings, traceback: bytes | bytearray = b"") -> str:
    """The model reads these too. Of the sandbox's `traceback`, only a line's number is taken."""
    found = re.search(rf'File "{CODE_FILENAME}", line (\d{{1,6}}) '.encode(), traceback)
    at = f", at line {int(found[1])} of the code" if found else ""
    cores = f"{settings.cpus:g} core{'s' * (settings.cpus != 1)}"
    faster = "It must be faster, or the user must raise `timeout` or `cpus`."
    printing, scratch = size_text(_printing(settings)), size_text(_scratch(settings))
    return {
        "time": f"Timed out after {settings.timeout:g} s on {cores}{at}. {faster}",
        "cpu": f"Used over {settings.timeout * settings.cpus:g} s of CPU time{at}. {faster}",
        "memory": f"Ran out of memory at {size_text(settings.memory)}. If it needs more, raise `memory`.",
        "processes": f"Started over {_processes(settings)} processes and threads. For more, raise `cpus`.",
        "printing": f"Printed over {printing} of output. Print less, or raise `memory`.",
        "scratch": f"Filled the scratch disk of {scratch}. Write less, or raise `memory`.",
    }.get(breach, "Broke a limit of the sandbox.")


def exit_text(status: int, settings: SandboxSettings) -> str:
    """Say why a job left no report."""
    if status >= 0:
        return "Exited early, before its results were taken. The code must not exit its process."
    names = {number: f"SIG{name}" for number, name in enumerate(_SIGNALS.split(), start=1)}
    if (name := names.get(-status, f"signal {-status}")) == "SIGKILL":
        return f"Was killed, most likely for using over {size_text(settings.memory)}. If so, raise `memory`."
    return f"Crashed with {name}{' (segmentation fault)' if name == 'SIGSEGV' else ''}."

"""Describe this kernel's sandbox, and identify the kernel."""

import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentnb.settings import SandboxSettings, size_text
from agentnb.text.phrases import count


@dataclass(frozen=True)
class Status:
    backend: str = ""
    state: Literal["stopped", "starting", "idle", "busy"] = "stopped"
    limits: str = ""
    handle: str = ""  # the container's id, or the process's


def limits_text(settings: SandboxSettings, hosts: Collection[object] = ()) -> str:
    network = f"network to {count(len(hosts), 'host')}" if hosts else "no network"
    cpus = "1 CPU" if settings.cpus == 1 else f"{settings.cpus:g} CPUs"
    return f"{settings.timeout:g} s, {size_text(settings.memory)}, {cpus}, {network}"


def connection_file() -> Path | None:
    """Return the kernel's connection file, or None outside Jupyter."""
    kernelapp = sys.modules.get("ipykernel.kernelapp")
    if kernelapp and kernelapp.IPKernelApp.initialized():
        return Path(kernelapp.IPKernelApp.instance().abs_connection_file)
    return None


def kernel_id() -> str:
    """Return Jupyter's id for this kernel. Outside Jupyter, the process id takes its place."""
    file = connection_file()
    return file.stem.removeprefix("kernel-") if file else f"process-{os.getpid()}"

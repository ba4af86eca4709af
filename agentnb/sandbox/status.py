"""What can be said about this kernel's sandbox."""

import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentnb.settings import Settings, size_text


@dataclass(frozen=True)
class Status:
    backend: str = ""
    state: Literal["stopped", "starting", "idle", "busy"] = "stopped"
    limits: str = ""
    handle: str = ""  # the container's id, or the process's


def limits_text(settings: Settings, hosts: Collection[object] = ()) -> str:
    network = f"network to {len(hosts)} host{'s' * (len(hosts) > 1)}" if hosts else "no network"
    cpus = f"{settings.cpus:g} CPU{'s' * (settings.cpus != 1)}"
    return f"{settings.timeout:g} s, {size_text(settings.memory)}, {cpus}, {network}"


def connection_file() -> Path | None:
    """None outside a Jupyter kernel."""
    kernelapp = sys.modules.get("ipykernel.kernelapp")
    if kernelapp and kernelapp.IPKernelApp.initialized():
        return Path(kernelapp.IPKernelApp.instance().abs_connection_file)
    return None


def kernel_id() -> str:
    """Jupyter's id for this kernel. Outside one, the process stands in."""
    file = connection_file()
    return file.stem.removeprefix("kernel-") if file else f"process-{os.getpid()}"

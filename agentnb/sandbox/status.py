"""What can be said about this kernel's sandbox."""

import os
import re
import sys
from dataclasses import dataclass
from typing import Literal

from agentnb.settings import Settings, size_text


@dataclass(frozen=True)
class Status:
    backend: str = ""
    state: Literal["stopped", "starting", "idle", "busy"] = "stopped"
    limits: str = ""
    handle: str = ""  # the container's id, or the process's


def limits_text(settings: Settings) -> str:
    return f"{settings.timeout:g} s, {size_text(settings.memory)}, {settings.cpus:g} CPUs, no network"


def kernel_id() -> str:
    """Jupyter's id for this kernel. Outside one, the process stands in."""
    kernelapp = sys.modules.get("ipykernel.kernelapp")
    if kernelapp and kernelapp.IPKernelApp.initialized():
        name = os.path.basename(kernelapp.IPKernelApp.instance().connection_file)
        return re.sub(r"^kernel-|\.json$", "", name)
    return f"process-{os.getpid()}"

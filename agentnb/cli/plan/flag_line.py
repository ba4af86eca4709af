"""The command's grants and settings, as the first line of a cell in the notebook has to give them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agentnb.cell.flags import line_of, parse_flags
from agentnb.errors import AgentError
from agentnb.sandbox.relay import destination
from agentnb.settings import Settings, is_switch

# A replay or a repair elsewhere must have these too, so they go on the line even if a variable set them.
_NEEDED = (
    *("share", "context", "review", "strict"),
    *("timeout", "memory", "cpus", "max_input", "image", "base_image", "packages", "fresh"),
)
# A variable would be this user's own, and applies to their kernels as it does here.
_IF_TYPED = ("guidelines", "store")


@dataclass(frozen=True)
class Grants:
    files: Sequence[str]
    write: Sequence[str]
    env: Sequence[str]
    hosts: Sequence[str]


def seen_from(folder: Path, flag: str, typed: str) -> str:
    """Give a path that was typed here as a kernel in that folder needs it."""
    if not typed.strip():
        raise AgentError(f"`{flag}` was given an empty path. Name a file or a folder.")
    if os.path.isabs(typed):
        return typed
    path = Path(os.path.relpath(typed, folder.resolve())).as_posix() + "/" * typed.endswith(("/", os.sep))
    return f"./{path}" if path.startswith(("-", "#", "~")) else path  # or it is a flag, a comment or a home


def flag_line(grants: Grants, given: Mapping[str, Any], folder: Path) -> str:
    """It says nothing of the endpoint, the model or the budgets."""
    flags = replace(
        parse_flags(""),
        files=[seen_from(folder, "--file", path) for path in grants.files],
        write=[seen_from(folder, "--write", path) for path in grants.write],
        env=list(grants.env),
        hosts=list(map(destination, grants.hosts)),  # without a URL's password or query
        settings=_carried(given),
    )
    line = line_of(flags)
    for path in (*flags.files, *flags.write):
        if len(path.splitlines()) > 1 or parse_flags(line_of(replace(flags, files=[path]))).files != [path]:
            raise AgentError(f"{path!r} cannot be written on a cell's first line. Rename it.")
    return line


def _carried(given: Mapping[str, Any]) -> dict[str, Any]:
    settings, carried = Settings.load(given), {}
    for name in (*_NEEDED, *_IF_TYPED):
        value = given.get(name)
        if value is None and name in _NEEDED:
            value = os.environ.get(f"AGENTNB_{name.upper()}") or None
        if value is not None:
            carried[name] = getattr(settings, name) if is_switch(name) else value.strip()
    if "guidelines" in carried:
        carried["guidelines"] = " ".join(carried["guidelines"].split())
    return carried

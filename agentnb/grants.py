"""What one run is granted beyond its inputs: files, environment variables and network destinations."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.sandbox.cargo import find_files
from agentnb.sandbox.egress import destination
from agentnb.task import Task

_PATH = r"`([^`\n]+)`|\"([^\"\n]+)\"|(?<!\w)'([^'\n]+)'|(?<![\w./~-])([\w./~-]+\.\w+)"
_VERB = re.compile(r"(?i)\b(?:(write|save|export|store|dump|create)|read|load|from|open|parse)\b")


def grant(task: Task, files: Sequence[str], env: Sequence[str], hosts: Sequence[str]) -> Task:
    for name in env:
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise AgentError(
                f"`--env` takes the name of a variable that is set. Set {shown} first, with %env."
            )
    return replace(task, files=tuple(find_files(files)), env=tuple(env), hosts=tuple(map(destination, hosts)))


def refuse_ungranted_files(task: Task) -> None:
    granted = {Path(path).resolve() for path in task.files}
    for path in _files_to_read(task.text):
        if path not in task.inputs and Path(path).resolve() not in granted:
            shown = f'"{path}"' if " " in path else path
            raise AgentError(f"The task names {path}, which the sandbox cannot see. Add `--file {shown}`.")


def _files_to_read(text: str) -> Iterator[str]:
    """The existing files that a task names. One that it asks to have written may be an earlier run's."""
    spaced = [f"({re.escape(path.name)})" for path in Path().glob("* *.*") if path.name in text]
    for match in re.finditer("|".join([*spaced, _PATH]), text):
        if os.path.isfile(path := next(filter(None, match.groups()))):
            writing = _VERB.findall(re.split(r"[.;!?]\s", text[: match.start()])[-1])
            if not (writing and writing[-1]):
                yield path

"""What one run is granted beyond its inputs: files in and out, variables and network destinations."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from agentnb.cell.mentions import users_words
from agentnb.cell.task import Task
from agentnb.errors import AgentError
from agentnb.sandbox.files import find_files, output_path
from agentnb.sandbox.relay import destination

_PATH = r"`([^`\n]+)`|\"([^\"\n]+)\"|(?<!\w)'([^'\n]+)'|(?<![\w./~-])([\w./~-]+\.\w+)"
_VERB = re.compile(r"(?i)\b(?:(write|save|export|store|dump|create)|read|load|from|open|parse)\b")


def grant(
    task: Task, files: Sequence[str], env: Sequence[str], hosts: Sequence[str], write: Sequence[str] = ()
) -> Task:
    for name in env:
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise AgentError(
                f"`--env` takes the name of a variable that is set. Set {shown} first, in `os.environ`."
            )
    asked = [path for path, written in _paths(task) if written and re.search(r"\.\w+$", path)]
    write = tuple(dict.fromkeys(output_path(path, asked) for path in write))
    # A granted file is read-only, so last time's output must not come in with its folder.
    outputs = {Path(path).resolve() for path in write} - {Path(path).resolve() for path in files}
    return replace(
        task,
        files=tuple(path for path in find_files(files) if not outputs or Path(path).resolve() not in outputs),
        env=tuple(env),
        hosts=tuple(map(destination, hosts)),
        writes=(*asked, *(path.rstrip("/") for path in write)),
        write=write,
    )


def refuse_ungranted_files(task: Task) -> None:
    """A file that the task asks to have written may exist from an earlier run."""
    granted = {Path(path).resolve() for path in task.files}
    for path, written in _paths(task):
        is_output = any(Path(path).is_relative_to(output) for output in task.write)
        if not (written or is_output) and os.path.isfile(path) and Path(path).resolve() not in granted:
            shown = f'"{path}"' if " " in path else path
            raise AgentError(f"The task names {path}, which the sandbox cannot see. Add `--file {shown}`.")


def _paths(task: Task) -> Iterator[tuple[str, bool]]:
    """What may be a path in the task, or in a variable that it names, and whether it is to be written."""
    text = users_words(task.text)
    spaced = [f"({re.escape(path.name)})" for path in Path().glob("* *.*") if path.name in text]
    for match in re.finditer("|".join([*spaced, _PATH]), text):
        word = next(filter(None, match.groups()))
        if isinstance(path := task.inputs.get(word, word), str | Path):
            clause = re.split(r"[.;!?]\s", text[max(0, match.start() - 300) : match.start()])[-1]
            yield str(path)[:1000], any(_VERB.findall(clause)[-1:])

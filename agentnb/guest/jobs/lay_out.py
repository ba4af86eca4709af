"""Put the files that will be written at their paths, beside a placeholder for all else that lies there."""

import os
from pathlib import Path

from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.job import FILES, Report
from agentnb.protocol.lay_out import LayOut
from agentnb.review.testing.runner import Runner


def lay_out(job: LayOut, workspace: Workspace, _: Runner) -> Report:
    granted, blob = workspace.enter(job.given), workspace.blob(FILES)
    for name in workspace.written_at(job.given.write, granted):
        os.unlink(name)
    for name, size in job.files:
        _create(Path(name), blob[:size], 0o666)
        blob = blob[size:]
    for name, placeholder in job.others.items():
        if os.path.lexists(name):  # a mount, such as a venv
            continue
        if placeholder == "folder":
            os.makedirs(name)
        elif placeholder == "empty":
            _create(Path(name), b"", 0o666)
        else:
            _create(Path(name), b"", 0, size=1)  # readers skip an empty file, and a hole takes no room
    return Report()


def _create(path: Path, content: bytes | memoryview, mode: int, size: int = 0) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.truncate(size)
        file.write(content)

"""Gather the files that the code wrote, as its tests will find them."""

import os
import shutil
import stat
from pathlib import Path

from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.collect import Collect, CollectReport
from agentnb.review.testing.runner import Runner


def collect(job: Collect, workspace: Workspace, _: Runner) -> CollectReport:
    workspace.enter(job.given, lay_files=False)
    report, room = CollectReport(), job.room
    with open(workspace.result, "wb") as result:
        for path in job.paths:
            if why := _why_not(path, room):
                report.left.append((path, why))
                continue
            with open(path, "rb") as file:
                shutil.copyfileobj(file, result)
                report.files.append((path, file.tell()))
                room -= file.tell()
    return report


def _why_not(path: str, room: int) -> str:
    if not os.path.lexists(path):
        return "it was removed"
    facts = os.lstat(path)
    if Path(path).resolve() != Path(os.path.abspath(path)) or facts.st_nlink > 1:
        return "it is a link"
    if not stat.S_ISREG(facts.st_mode) or not os.access(path, os.R_OK):
        return "it is not a plain, readable file"
    return "it is over `max_input`" if facts.st_size > room else ""

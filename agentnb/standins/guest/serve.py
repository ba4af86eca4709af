"""The job that answers calls on stand-ins, for the kernel or a judge."""

import mmap
import os
import pickle
import socket
from collections.abc import Callable
from typing import Any

from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.job import Report
from agentnb.protocol.serve import Serve
from agentnb.review.testing.runner import Runner
from agentnb.standins.guest.holder import Holder
from agentnb.standins.guest.notebook_holder import NotebookHolder

_MOST_FILES = 253  # that Linux passes in one message


def serve(job: Serve, workspace: Workspace, _: Runner) -> Report:
    granted = workspace.enter(job.given, lay_files=not job.for_tests)
    holder = Holder(workspace) if job.for_tests else NotebookHolder(workspace, granted, job.limit)
    answer_calls(workspace, lambda call, _: holder.answer(call).dumps())
    return Report()


def answer_calls(workspace: Workspace, answer: Callable[[Any, list[int]], bytes]) -> None:
    """Each call comes as two memory files and any blobs, so that a supervisor need read none of them."""
    caller, pid = socket.socket(fileno=workspace.result), os.getpid()
    while files := socket.recv_fds(caller, 1, _MOST_FILES)[1]:
        with open(files[0], "rb") as request, open(files[1], "wb") as reply:
            with mmap.mmap(request.fileno(), 0, access=mmap.ACCESS_READ) as data:
                call = pickle.loads(data)
            answered = answer(call, files[2:])
            if os.getpid() != pid:  # a fork that the code made
                os._exit(0)
            reply.write(answered)
        caller.send(b".")

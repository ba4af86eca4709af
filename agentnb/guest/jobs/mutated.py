"""Tell which of the objects that code was given it has written into, whatever became of their names."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from agentnb.guest.jobs.edits import is_edited
from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.run_code import RunCode


def mutated(
    job: RunCode, workspace: Workspace, given: Mapping[str, object], untouched: Collection[str] = ()
) -> list[str]:
    """`given` are the objects that the code started with. Those that are `untouched` need no second look."""
    found = []
    for name, key in job.given.inputs.items() if job.room else ():  # a rerun for the audit has no room
        with suppress(Exception):  # code that failed may have left no memory for a copy
            if name in untouched or not is_edited(_pristine(job, workspace, name, key), given[name]):
                continue
        found.append(name)
    return found


def _pristine(job: RunCode, workspace: Workspace, name: str, key: str) -> object:
    return workspace.inputs(replace(job.given, inputs={name: key}))[name]

"""What one run is granted beyond its inputs: files in and out, variables and network destinations."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agentnb.cell.named_paths import named_paths, tested_paths
from agentnb.cell.path_variables import filled_in
from agentnb.cell.task import PathGrant, Task
from agentnb.errors import AgentError
from agentnb.sandbox.files import find_files, output_path
from agentnb.sandbox.relay import destination
from agentnb.sandbox.sidecars import written_with


def grant(
    task: Task, files: Sequence[str], env: Sequence[str], hosts: Sequence[str], write: Sequence[str] = ()
) -> Task:
    for name in env:
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise AgentError(
                f"`--env` takes the name of a variable that is set. Set {shown} first, in `os.environ`."
            )
    variables = {**task.context.variables, **task.hidden_inputs, **task.inputs}
    reads = [filled_in("--file", typed, variables) for typed in files]
    writes = [filled_in("--write", typed, variables) for typed in write]
    task = _with_named(task, {name: variables[name] for each in (*reads, *writes) for name in each.variables})
    task = replace(task, path_grants=(*reads, *writes))
    asked = [path for path in named_paths(task) if Path(path).suffix and Path(path).parent.name]
    write = tuple(dict.fromkeys(output_path(path, asked) for each in writes for path in each.paths))
    write = tuple(dict.fromkeys(part for path in write for part in (path, *written_with(path))))
    reads = _with_files(reads, write)
    return replace(
        task,
        path_grants=(*reads, *writes),
        files=tuple(dict.fromkeys(path for each in reads for path in each.files)),
        env=tuple(env),
        hosts=tuple(map(destination, hosts)),
        writes=(*asked, *(path.rstrip("/") for path in write)),
        write=write,
    )


def _with_named(task: Task, named: Mapping[str, object]) -> Task:
    """A variable in a grant is an input that the user has pointed at, whoever else uses it."""
    others = {name: value for name, value in task.context.variables.items() if name not in named}
    return replace(
        task,
        inputs={**task.inputs, **named},
        hidden_inputs={name: value for name, value in task.hidden_inputs.items() if name not in named},
        test_only=tuple(name for name in task.test_only if name not in named),
        context=replace(task.context, variables=others),
    )


def _with_files(reads: Sequence[PathGrant], write: Sequence[str]) -> list[PathGrant]:
    """A granted file is read-only, so last time's output must not come in with its folder."""
    found = find_files([path for each in reads for path in each.paths])
    outputs = {Path(path).resolve(): path for path in write}
    for path in filter(os.path.isfile, found):
        if both := outputs.get(Path(path).resolve()):
            raise AgentError(
                f"`--file {path}` and `--write {both}` name one file, and a granted file is read-only. "
                "Write to another path."
            )

    def covered(each: PathGrant) -> tuple[str, ...]:
        files = dict.fromkeys(file for path in each.paths for file in found[path])
        return tuple(file for file in files if not outputs or Path(file).resolve() not in outputs)

    return [replace(each, files=covered(each)) for each in reads]


def refuse_ungranted_files(task: Task) -> None:
    """Where the tests have only a file to check, that is the result, and may exist from an earlier run."""
    allowed = [*task.files, *(() if task.outputs or task.write else tested_paths(task))]
    granted = {Path(path).resolve() for path in allowed}
    for path in filter(os.path.isfile, named_paths(task)):
        is_output = any(Path(path).is_relative_to(output) for output in task.write)
        if not is_output and Path(path).resolve() not in granted:
            shown = f'"{path}"' if " " in path else path
            raise AgentError(
                f"The task names {path}, which the sandbox cannot see. "
                f"Add `--file {shown}` to read it, or `--write {shown}` to write it."
            )

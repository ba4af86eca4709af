"""The Python API: from arguments to a task."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from agentnb.cell.flags import line_of, parse_flags
from agentnb.cell.parse import suite_of
from agentnb.cell.task import Task
from agentnb.cell.variables import resolve_task
from agentnb.errors import AgentError
from agentnb.plan.loop import run_plan
from agentnb.record import Run, Signature
from agentnb.run.grants import grant
from agentnb.run.request import Request
from agentnb.run.task import run_task
from agentnb.settings import Settings
from agentnb.steps.query import grants_of
from agentnb.verifiers.document.verifier import Kind

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


def solve(
    task: str,
    tests: str = "",
    inputs: Mapping[str, object] | None = None,
    *,
    hidden: str = "",
    outputs: Iterable[str] | str = (),
    files: Paths = (),
    write: Paths = (),
    env: Iterable[str] | str = (),
    allow_hosts: Iterable[str] | str = (),
    plan: bool = False,
    **settings: Any,
) -> Run:
    """Have the model write code for `task`, and run it in the sandbox until `tests` pass or the budget ends.

    The outputs are the names that the tests use and `inputs` lacks, and those in `outputs`. With no tests,
    the model writes them first, unless the task names no result: then it is a question, and `run.value` is
    the answer. The model never sees `hidden` tests. `files`, `env` and `allow_hosts` grant paths, environment
    variables and HOST:PORT destinations to this run. What the passing code writes at or under a path in
    `write` is kept. In a path, `{name}` is that input's value. Any setting can be a keyword.

    With `plan`, the task is a goal. The model plans it as steps, whose runs are `run.steps` and whose results
    are `run.outputs`, and writes it up as `run.summary`.

    A run that fails is returned. A broken endpoint, sandbox or test raises `AgentError`.
    """
    chosen = Settings.load(settings)
    settled = _task(task, tests, hidden, inputs, outputs := _several(outputs))
    files, write, env, hosts = map(_several, (files, write, env, allow_hosts))
    signature = Signature(outputs=sorted(set(outputs)), grants=grants_of(files, write, env, hosts))
    request = Request(grant(settled, files, env, hosts, write), signature=signature, maker=_program)
    if not plan:
        return run_task(request, chosen)
    if outputs:
        raise AgentError("A plan's steps name their own results. Remove `outputs`, or name them in the goal.")
    line = line_of(replace(parse_flags(""), files=files, write=write, env=env, hosts=hosts))
    return run_plan(replace(request, line=line), chosen)


def produce(
    task: str,
    verifier: object = None,
    inputs: Mapping[str, object] | None = None,
    *,
    kind: Kind | None = None,
    tests: str = "",
    hidden: str = "",
    output: str = "value",
    **settings: Any,
) -> Run:
    """Have the model write the answer itself, until every verifier accepts it. It is then `run.value`.

    `verifier` is a JSON Schema, a pydantic model, a function of the answer's text that raises or returns
    problems, or a list of these. `tests` are inline tests, in which the answer is called `output`.
    `kind` is "json" or "text"; by default "json" if there is a schema or a model.
    """
    chosen = Settings.load(settings)
    settled = _task(task, tests, hidden, inputs, [output])
    signature = Signature(outputs=[output])
    return run_task(Request(settled, produce=kind or "auto", verifier=verifier, signature=signature), chosen)


def _program(_: str) -> str:
    """Name the notebook or script that has made the inputs, since a call has no cell."""
    return os.path.basename(os.environ.get("JPY_SESSION_NAME") or sys.argv[0])


def _task(
    text: str, tests: str, hidden: str, inputs: Mapping[str, object] | None, outputs: list[str]
) -> Task:
    for name, value in {"task": text, "tests": tests, "hidden": hidden}.items():
        if not isinstance(value, str):
            raise AgentError(f"`{name}` must be a string, not a {type(value).__name__}.")
    if not text.strip():
        raise AgentError("The task is empty. Say in words what you want.")
    inputs = {} if inputs is None else inputs
    if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
        raise AgentError('`inputs` must map names to values, as in inputs={"df": df}.')
    return resolve_task(text.strip(), suite_of(tests, hidden), inputs, offered=list(inputs), outputs=outputs)


def _several(given: Paths | None) -> list[str]:
    try:
        return [
            os.fspath(item) for item in ([given] if isinstance(given, str | os.PathLike) else given or ())
        ]
    except TypeError:
        raise AgentError(f"Names and paths are given as a list of strings, not as {given!r:.60}.") from None

"""Tests first: for a task that has none, the model writes them before any code exists."""

from dataclasses import replace

from agentnb.agent.author import showing_prose
from agentnb.agent.calls import Model
from agentnb.agent.replies import UnusableReply, python_code
from agentnb.agent.request import code_request
from agentnb.cell.suite import Suite, is_check
from agentnb.cell.syntax import bound_names, free_names, parse
from agentnb.cell.task import Task
from agentnb.cell.variables import needed_names
from agentnb.errors import AgentError
from agentnb.record import Message
from agentnb.sandbox.client import SandboxClient
from agentnb.state import Progress
from agentnb.verifiers.code.reads import readable
from agentnb.verifiers.inline_tests import InlineTests


def draft_tests(task: Task, model: Model, sandbox: SandboxClient, progress: Progress) -> Task:
    """The task with the model's tests in it. Raises Stopped if it gives no usable ones."""
    request = code_request("tests", task, model, outputs=[*task.outputs, *task.maybe_outputs])
    messages = [Message("system", model.prompts.render("tests-system")), Message("user", request)]

    def read(reply: str) -> Task:
        return _proven(adopt(task, model.without_mask(python_code(reply))), sandbox)

    return model.ask(messages, showing_prose(read, progress), "writing tests")


def adopt(task: Task, tests: str) -> Task:
    """Such tests choose among the outputs that the cell offers. They cannot add an output."""
    try:
        suite = Suite.of(tests)
    except AgentError as error:
        raise UnusableReply(" ".join(str(error).split())) from None
    offered = [*task.outputs, *task.maybe_outputs]
    task = task.with_inputs(readable(free_names(suite.source), task))
    needed = needed_names(task.text, suite, task.inputs)
    if unknown := [name for name in needed if name not in {*offered, *task.inputs, *task.imports, "before"}]:
        raise UnusableReply(f"the tests use `{unknown[0]}`, which does not exist")
    assigned = _assigned(tests)
    if solved := assigned.intersection(task.outputs or offered[:1]):
        raise UnusableReply(f"the tests define `{min(solved)}` themselves, but they must only check it")
    if invented := assigned.intersection(task.inputs):
        raise UnusableReply(
            f"the tests replace `{min(invented)}`, but they must use the one already in memory"
        )
    if not suite or set(needed).isdisjoint(offered):
        raise UnusableReply(f"the tests do not check `{offered[0]}`")
    outputs = (*task.outputs, *(name for name in task.maybe_outputs if name in needed))
    return replace(
        task,
        suite=suite,
        outputs=outputs,
        maybe_outputs=(),
        missing=tuple(n for n in task.missing if n not in outputs),
    )


def _assigned(tests: str) -> set[str]:
    return {
        name for statement in parse(tests).body if not is_check(statement) for name in bound_names(statement)
    }


def _proven(task: Task, sandbox: SandboxClient) -> Task:
    nothing: dict[str, object] = {name: None for name in task.outputs if name not in task.inputs}
    tests = InlineTests(task, sandbox)
    found = tests.judge_values("", nothing)
    if broken := tests.broken(found):
        raise UnusableReply(f"line {broken.line} of the tests fails whatever the result is")
    if not found.failed:
        raise UnusableReply("the tests do not fail when there is no result yet, so they check nothing")
    return task

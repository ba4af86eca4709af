"""Tests first: for a task that has none, the model writes them before any code exists."""

import re
from dataclasses import replace

from agentnb.agent.calls import Model
from agentnb.agent.conversation import Conversation
from agentnb.agent.replies import UnusableReply, python_code
from agentnb.agent.request import code_request
from agentnb.agent.thoughts import without_reasoning
from agentnb.cell.suite import Suite, is_check
from agentnb.cell.syntax import bound_names, free_names, parse
from agentnb.cell.task import Task
from agentnb.cell.variables import needed_names
from agentnb.errors import AgentError
from agentnb.record import Message
from agentnb.sandbox.client import SandboxClient
from agentnb.verifiers.code.reads import readable
from agentnb.verifiers.inline_tests import InlineTests

_NO_RESULT = re.compile(r"\W*NO RESULT\b")


def draft_tests(task: Task, model: Model, sandbox: SandboxClient, disputed: str = "", why: str = "") -> Task:
    """Give the task with the model's tests in it, or with no result if its names are not of variables.

    `disputed` are earlier tests, to which the code's author objects. Raises Stopped if no tests are usable.
    """
    render, may_decline = model.prompts.render, not (task.outputs or disputed)

    def opening(room: int | None) -> list[Message]:
        names = {"outputs": [*task.outputs, *task.maybe_outputs], "unsure": task.maybe_outputs}
        request = code_request("tests", task, model, room, may_decline=may_decline, **names)
        return [Message("system", render("tests-system")), Message("user", request)]

    def read(reply: str) -> Task:
        if may_decline and _NO_RESULT.match(without_reasoning(reply)):
            return without_result(task)
        return _proven(adopt(task, model.without_mask(python_code(reply))), sandbox)

    conversation = Conversation(model, opening)
    if disputed:
        conversation.add(Message("assistant", f"```python\n{disputed}\n```"))
        conversation.add(Message("user", render("tests-disputed", why=why)))
    return conversation.ask(read, "writing tests")


def without_result(task: Task) -> Task:
    return replace(task, maybe_outputs=())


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

from contextlib import closing

import pytest

from agentnb.cell.parse import suite_of
from agentnb.cell.variables import resolve_task
from agentnb.record import Reading
from agentnb.sandbox.client import open_sandbox
from agentnb.sandbox.uploads import load
from agentnb.settings import Settings
from agentnb.state import Budget
from agentnb.verifiers.code.verifier import CodeVerifier
from agentnb.verifiers.inline_tests import InlineTests
from agentnb.workspace.scratchpad import Scratchpad
from agentnb.workspace.workspace import Workspace
from tests.conftest import require


@pytest.mark.heavy
def test_a_task_can_be_worked_on_with_no_model():
    require("auto")
    inputs, settings, events = {"numbers": [1, 2, 9]}, Settings.load({"audit": False}), []
    task = resolve_task("Add up `numbers`.", suite_of("assert total > 5", ""), inputs)
    uploads = load(inputs, (), settings.max_input)
    with (
        open_sandbox(settings, Budget(settings), events.append, uploads) as sandbox,
        closing(Scratchpad(task, sandbox, settings)) as scratchpad,
    ):
        workspace = Workspace(CodeVerifier(InlineTests(task, sandbox), settings, events.append), scratchpad)
        assert workspace.look("max(numbers)").output == "9\n"
        assert not workspace.attempt("total = min(numbers)").attempt.passed
        passed = workspace.attempt("total = sum(numbers)")
        assert workspace.review(passed).outputs == {"total": 12}
        offered = [Reading("the largest", "total = max(numbers)")]
        assert [reading.value for reading in workspace.readings(offered, passed)] == [9]

import pytest

import agentnb
from agentnb.render import wording
from tests.scripted import Reply

TASK, INPUTS = "Add up `numbers` as `total`, like `sum`.", {"numbers": [1, 2, 3]}
TESTS, CODE = "assert total == sum(numbers)", "total = sum(numbers)"


def test_with_no_tests_the_model_writes_them_first_and_they_are_labelled(model):
    model.says(TESTS, "total = 0", CODE)
    run = agentnb.solve(TASK, inputs=INPUTS)
    assert (run.tests, run.tests_by, run.outputs, len(run.attempts)) == (TESTS, "model", {"total": 6}, 2)
    assert wording.headline(run) == "Passed 1 check written by the model"
    assert TESTS in model.prompt(1)


@pytest.mark.parametrize(
    ("drafted", "told"),
    [
        ("assert total ==", "not valid Python"),
        ("print(total)", "no check"),
        ("assert len(numbers) == 3", "do not check `total`"),
        ("assert total == secret", "`secret`, which does not exist"),
        ("total = 6\nassert total == 6", "define `total` themselves"),
        ("numbers = [1, 2]\nassert total == sum(numbers)", "replace `numbers`"),
        ("assert total != 7", "do not fail when there is no result"),
    ],
)
def test_tests_that_prove_nothing_are_sent_back(drafted, told, model):
    model.says(drafted, TESTS, CODE)
    assert agentnb.solve(TASK, inputs=INPUTS, audit=False).tests == TESTS
    assert told in model.prompt(1)


def test_a_run_whose_tests_could_not_be_drafted_is_never_shown_as_a_pass(model):
    model.says(Reply("No."), Reply("No."), Reply("No."), CODE)
    run = agentnb.solve(TASK, inputs=INPUTS)
    assert (wording.headline(run), run.outputs) == ("Ran, unchecked", {"total": 6})
    assert [warning.kind for warning in run.warnings] == ["unchecked"]


def test_a_task_that_names_no_result_is_a_question_and_gets_no_tests(model):
    model.says("sum(numbers)")
    run = agentnb.solve("Add up `numbers`.", inputs=INPUTS)
    assert (run.value, run.tests_by, len(model.requests)) == (6, "nobody", 1)


def test_names_that_are_only_columns_get_no_tests_now_or_on_a_replay(model):
    task = "Add up `numbers`, which are each an `amount`."
    model.says(Reply("NO RESULT"), "sum(numbers)")
    first, again = agentnb.solve(task, inputs=INPUTS), agentnb.solve(task, inputs=INPUTS)
    assert (first.value, first.tests_by, again.value, again.sent) == (6, "nobody", 6, [])
    assert "will have defined" not in model.prompt(0)
    assert "not exist" not in model.prompt(1)


def test_an_output_cannot_be_declined(model):
    model.says(Reply("NO RESULT"), TESTS, CODE)
    assert agentnb.solve(TASK, inputs=INPUTS, outputs="total", audit=False).tests == TESTS
    assert "NO RESULT" not in model.prompt(0)


def test_a_function_can_be_tested_for_its_errors(model):
    tests = "assert half(4) == 2\nwith pytest.raises(ValueError):\n    half(3)"
    right = "def half(n):\n    if n % 2:\n        raise ValueError(n)\n    return n // 2"
    model.says(tests, "def half(n):\n    return n // 2", right)
    run = agentnb.solve("Write `half`, which raises ValueError for an odd number.", audit=False)
    assert [attempt.passed for attempt in run.attempts] == [False, True]


DISPUTE = Reply("CONTRADICTION: the numbers add up to 6")


def test_disputed_tests_are_drafted_again_with_no_sight_of_the_code(model):
    model.says("assert total == 7", f"{CODE}  # my own way", DISPUTE, TESTS, CODE)
    run = agentnb.solve(TASK, inputs=INPUTS, audit=False)
    assert (run.status, run.tests, [warning.kind for warning in run.warnings]) == (
        "passed",
        TESTS,
        ["disputed"],
    )
    assert ("add up to 6" in model.prompt(3), "my own way" in model.prompt(3)) == (True, False)
    assert TESTS in model.requests[4]["messages"][-1]["content"]
    assert agentnb.solve(TASK, inputs=INPUTS, offline=True).tests == TESTS


def test_tests_can_be_disputed_only_once(model):
    model.says("assert total == 7", CODE, DISPUTE, "assert total == 8", CODE, DISPUTE)
    run = agentnb.solve(TASK, inputs=INPUTS)
    assert (run.stop, run.tests, len(model.requests)) == ("contradiction", "assert total == 8", 6)

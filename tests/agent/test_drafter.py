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

from pathlib import Path

import pytest

import agentnb
from agentnb.record import Clarification
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

NUMBERS, WORDS = {"numbers": [1, 2, 9]}, "The **nine** stands out:\n```text\n1 2 9\n```"


def ask(tests="", inputs=NUMBERS, **settings):
    return agentnb.solve("Why is the mean of `numbers` so high?", tests, inputs, **settings)


def test_words_alone_answer_a_cell_that_asks_for_no_result(model):
    model.says("# look\nnumbers", Reply(WORDS))
    run = ask()
    assert (run.status, run.summary, run.value, run.attempts) == ("answered", WORDS, None, [])
    assert (len(run.sent), run.prose) == (2, [])


def test_words_fail_strict(model):
    model.says(Reply(WORDS))
    run = ask(strict=True)
    assert (run.status, run.stop, run.summary) == ("failed", "strict", WORDS)


@pytest.mark.parametrize(
    ("before", "asked"),
    [([], {"tests": "assert total"}), ([], {"write": "out.csv"}), (["numbers[7]"], {})],
    ids=["tests", "write", "failed attempt"],
)
def test_words_are_no_answer_to_other_cells(model, before, asked):
    model.says(*before, Reply(WORDS))
    assert ask(**asked).stop == "no-answer"


def test_words_are_not_stored_and_offline_the_cell_is_skipped_whatever_the_data(model):
    model.says(Reply(WORDS))
    ask()
    assert not [path for path in Path(".agentnb").rglob("*.*") if "nine" in path.read_text()]
    run = ask(inputs={"numbers": [5]}, offline=True)
    assert (run.status, run.stop, run.summary) == ("answered", "skipped", "")
    assert len(ask().sent) == 1


def test_a_cell_that_has_gained_tests_is_not_skipped(model):
    model.says(Reply(WORDS))
    ask()
    assert ask("assert total", offline=True).stop == "offline"


def test_code_takes_the_place_of_earlier_words(model):
    model.says(Reply(WORDS), "max(numbers)")
    ask(), ask()
    assert (ask(offline=True).value, len(list(Path(".agentnb").glob("*.json")))) == (9, 1)


@pytest.mark.parametrize(
    "answer",
    [
        "%agent retry In euros.",
        *(
            f"%%agent\nSet `total` to the price.\n{asked}In euros."
            for asked in ("", "Asked: In which currency? Answer: ")
        ),
    ],
)
def test_a_question_is_kept_with_its_answer(kernel, model, answer):
    cell, tests = "%%agent\nSet `total` to the price.", "\n---\nassert total == 6"
    model.says(Reply("QUESTION: In which currency?"), "total = 6")
    kernel.execute(cell + tests, "a")
    is_edit = answer.startswith("%%")
    run = kernel.ok(answer + tests * is_edit, "a" if is_edit else "b").run
    kept = [Clarification("In which currency?", "In euros.")]
    assert run.clarifications == kept

    kernel.restart()
    model.says("total = 7")
    cell = answer if is_edit else cell
    assert kernel.ok(cell + tests, "a").run.clarifications == kept
    kernel.ok(cell + tests.replace("6", "7"), "a")
    assert "In which currency?\nYour colleague answered: In euros." in model.prompt(0)


@pytest.mark.parametrize("words", ["Yes (mostly)", "It is the 9.\nQuestion: is that an error? Probably not."])
def test_words_are_not_taken_for_code_or_a_question(model, words):
    model.says(Reply(words))
    assert ask().summary == words


def test_words_never_take_the_place_of_stored_code(model):
    model.says("max(numbers)", Reply(WORDS))
    ask()
    assert (ask(replay=False).stop, ask(offline=True).value) == ("no-answer", 9)

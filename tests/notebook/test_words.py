"""Cells that are answered in words, and `%agent remember`, in a kernel and on the command line."""

import shutil
import threading
import time
from pathlib import Path

import pytest

from tests import notebooks
from tests.notebooks import LOAD, agentnb
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

DEFINITIONS = Path(".agentnb/definitions.md")
WHY, FOLLOW_UP = "%%agent\nWhy is the\nmedian better?", "%%agent\nThen compute it."


def test_words_have_no_value_or_code_and_a_retry_or_follow_up_carries_on(kernel, model):
    kernel.ok("41")
    model.says(Reply("It resists outliers."))
    done = kernel.ok(WHY, "a")
    assert (done.run.status, done.contents("execute_result"), kernel.value("_")) == ("answered", [], "41")
    for command in ("insert", "apply"):
        assert "in words, so it has no code" in kernel.execute(f"%agent {command}").error

    model.says(Reply("Such as one huge order."))
    kernel.ok("%agent retry for example?", "b")
    assert "It resists outliers." in model.heard
    model.says("2.5")
    kernel.ok(FOLLOW_UP, "c")
    assert all(text in model.heard for text in ("The last task: Why is the", "Such as one huge order."))

    model.says()
    kernel.restart()
    kernel.ok("%config AgentNB.offline = True")
    cells = {"a": WHY, "b": "%agent retry for example?", "c": FOLLOW_UP}
    assert kernel.in_lab(cells, "c").run.answer.summary == "2.5"  # the cell above counts by the store
    assert [kernel.in_lab(cells, id).run.stop for id in cells] == ["skipped", "skipped", "pass"]


def test_words_about_a_step_leave_it_as_it_was(kernel, model):
    cells = {
        "a": "%%agent\nDouble `prices`, and give the sum.",
        "b": "%agent retry why so much?",
        "c": FOLLOW_UP,
    }
    kernel.ok("prices = [1, 2]")
    model.says(step := "prices = [2 * price for price in prices]\nsum(prices) * 111", Reply("They doubled."))
    kernel.ok(cells["a"], "a")
    assert kernel.ok(cells["b"], "b").run.summary == "They doubled."
    assert step.partition("\n")[0] in kernel.ok("%agent insert").inserted[0]
    kernel.ok("%agent apply")
    assert kernel.value("prices, _") == "([2, 4], 666)"
    model.says("7")
    kernel.ok(FOLLOW_UP, "c")
    assert all(text in model.heard for text in ("The answer: 666", "They doubled."))

    model.says()
    kernel.restart()
    assert kernel.in_lab(cells, "c").run.answer.summary == "7"


def test_words_that_follow_an_answered_question_mend_the_cell(kernel, model):
    model.says(Reply("QUESTION: Better than what?"), Reply("It resists outliers."), "2.5")
    kernel.execute(WHY, "a")
    cells = {"a": WHY, "b": "%agent retry than the mean", "c": FOLLOW_UP}
    for id in "bc":
        kernel.ok(cells[id], id)
    kernel.restart()
    kernel.ok("%config AgentNB.offline = True")
    assert [kernel.ok(source, id).run.stop for id, source in cells.items()] == ["skipped", "skipped", "pass"]


def test_stop_during_the_review_keeps_the_result(kernel, model):
    model.says("6 * 7")
    model.comments(review := Reply("It is right.", hold=threading.Event()))
    request = kernel.send("%%agent\nWhat is it?")
    while not model.reviews:
        time.sleep(0.05)
    kernel.manager.interrupt_kernel()
    done = kernel.finish(request)
    review.hold.set()
    assert ("looked over. The pass and its results are kept" in done.error, kernel.value("_")) == (True, "42")


def test_verify_skips_words_and_export_keeps_the_question(model):
    total = "%%agent --no-tests\nAdd up `prices`, and call it total."
    path = notebooks.write(
        "book.ipynb",
        *(f"{LOAD}\nprices = [1, 2]", "%agent explain", total, "%agent retry in cents", "twice = 2 * total"),
        *("%agent retry why?", WHY, FOLLOW_UP),
    )
    words = Reply("Words about canary.")
    model.says(words, "total = sum(prices)", "total = 100 * sum(prices)", words, words, "total / 2")
    notebooks.run_all(path)
    assert not any(b"canary" in content for content in notebooks.files_in(".agentnb").values())
    model.says()
    for options in (["--repair"], []):
        result = agentnb("verify", path, "--junit", "report.xml", *options)
        assert (result.exit_code, result.stdout.splitlines()[-1]) == (0, "3 skipped, 3 passed"), result.stdout
        assert Path("report.xml").read_text().count("<skipped ") == 3
        assert agentnb("export", path, "--force").exit_code == 0
        sources = [cell.source for cell in notebooks.read("book.exported.ipynb").cells]
        assert sources[-2:] == [
            "# Answered in words: Why is the\n# median better?",
            "# Then compute it.\ntotal / 2",
        ]
        assert "100 * sum(prices)" in sources[1]
        shutil.rmtree(".agentnb", ignore_errors=True)
    assert not model.requests
    assert agentnb("export", path, "--module").exit_code == 0
    assert "# median better?" in Path("test_book.py").read_text()


def test_remember_adds_a_line_once_and_no_secret(kernel, model):
    line = "A customer's `spend` is {net} of $5 (or not?"
    for _ in range(2):
        kernel.ok(f"%agent remember {line}")
    kernel.ok("db_password = 'swordfish'")
    for text in ("Log in with swordfish", "Use postgresql://ann:hunter22@db/sales"):
        assert "holds a secret" in kernel.execute(f"%agent remember {text}").error
    assert "Say what to remember" in kernel.execute("%agent remember").error
    kernel.ok("%config AgentNB.offline = True")
    assert "Skipped" in kernel.ok("%agent remember More").printed
    assert DEFINITIONS.read_text() == f"- {line}\n"


def test_run_all_verify_and_export_agree_on_an_edited_definition(model):
    path = notebooks.write("book.ipynb", LOAD, "%agent remember Late is 15 minutes", "%%agent\nWhat is late?")
    model.says("15", "30")
    notebooks.run_all(path)
    assert "Late is 15 minutes" in model.prompt(0)
    DEFINITIONS.write_text("- Late is 30 minutes\n")
    for command, exit_code in (("verify", 1), ("export", 2)):
        result = agentnb(command, path)
        assert (result.exit_code, "edited or removed 1 definition" in result.output) == (exit_code, True)
    notebooks.run_all(path)
    assert (DEFINITIONS.read_text(), len(model.requests)) == ("- Late is 30 minutes\n", 2)
    assert agentnb("export", path).exit_code == 0
    assert notebooks.read("book.exported.ipynb").cells[-1].source.endswith("30")

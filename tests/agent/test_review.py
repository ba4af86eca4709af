import threading
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb.cell.parse import suite_of
from agentnb.cell.variables import resolve_task
from agentnb.run.request import Request
from agentnb.run.task import run_task
from agentnb.settings import Settings
from tests.scripted import Reply

NUMBERS, QUESTION = {"numbers": [1, 2, 9]}, "What is typical of `numbers`?"
MEAN, MEDIAN = "sum(numbers) / len(numbers)", "sorted(numbers)[1]"
SALES = {"sales": pd.DataFrame({"id": [1, 2, 3, 4], "price": ["1.5", "2", "3", "$4"]})}
LOSSY = "import pandas as pd\nclean = sales.assign(price=pd.to_numeric(sales.price, errors='coerce'))"
MENDED = "clean = sales.assign(price=sales.price.str.lstrip('$').astype(float))"
CHART = "import matplotlib.pyplot as plt\nplt.plot(sales.id);"


def ask(inputs=NUMBERS, **settings):
    return agentnb.solve(QUESTION, inputs=inputs, **settings)


def clean(**settings):
    tests = "assert len(clean) == len(sales)"
    return agentnb.solve("Make the prices in `sales` numbers.", tests, SALES, **{"audit": False, **settings})


def test_the_model_sees_its_result_and_its_words_end_the_run(model):
    model.says(f"print('three', 'numbers')\n{MEAN}")
    model.comments(Reply("One large number pulls it up."))
    run = ask()
    assert (run.value, run.summary, len(run.sent)) == (4, "One large number pulls it up.", 2)
    assert ("The answer: 4" in model.shown(), "three numbers" in model.shown()) == (True, True)


@pytest.mark.parametrize("reply", [f"{MEAN}  # as before", Reply("OK.")])
def test_the_same_code_again_or_an_ok_ends_the_run_with_no_words(model, reply):
    model.says(MEAN)
    model.comments(reply)
    run = ask()
    assert (run.value, run.summary, len(run.attempts), len(run.sent)) == (4, "", 1, 2)


def test_it_revises_once_and_can_then_only_comment(model):
    model.says(MEAN)
    model.comments(MEDIAN, Reply("The median.\n```python\nmax(numbers)\n```"))
    run = ask()
    assert (run.value, run.code, run.summary, len(run.attempts)) == (2, MEDIAN, "The median.", 2)
    assert [(reading.origin, reading.code, reading.value) for reading in run.readings] == [("first", MEAN, 4)]
    assert "The answer: 2" in model.shown(1)
    assert ask(offline=True).value == 2


def test_it_may_look_before_it_decides(model):
    model.says(MEAN)
    model.comments("# look\nmax(numbers) * 11", Reply("Fine."))
    run = ask()
    assert (run.summary, "99" in model.shown(1)) == ("Fine.", True)


def test_with_no_attempt_left_it_can_only_comment(model):
    model.says(MEAN)
    model.comments(MEDIAN)
    run = ask(max_iters=1)
    assert (run.value, len(run.attempts), "final" in model.shown()) == (4, 1, True)


def test_a_doubt_goes_to_the_model_and_is_gone_once_mended(model):
    model.says(LOSSY)
    model.comments(MENDED, Reply("The dollar sign is dropped."))
    run = clean()
    assert (run.outputs["clean"].price.sum(), run.warnings) == (10.5, [])
    assert ("$4" in model.shown(0).partition("doubts")[2], "doubts" in model.shown(1)) == (True, False)


def test_a_doubt_that_remains_is_still_shown(model):
    model.says(LOSSY)
    model.comments(Reply("That is harmless."))
    assert [warning.kind for warning in clean().warnings] == ["lost-values"]


@pytest.mark.parametrize(
    ("code", "settings", "reviews"),
    [
        (MENDED, {}, 0),
        (MENDED, {"audit": True}, 0),
        (MENDED, {"review": "always"}, 1),
        (LOSSY, {"review": "never"}, 0),
        (LOSSY, {"review": "always", "share": "schema"}, 0),
    ],
)
def test_when_the_model_sees_its_result(model, code, settings, reviews):
    model.says(code)
    assert (len(clean(**settings).sent), len(model.reviews)) == (1 + reviews, reviews)
    assert clean(**settings).sent == []


@pytest.mark.parametrize(
    "reply",
    [
        Reply(status=400, body={"message": "no"}),
        Reply(""),
        Reply("I will not.", finish="content_filter"),
        "# look\nopen('private.txt')",
    ],
    ids=["endpoint", "empty", "refusal", "withheld"],
)
def test_whatever_fails_in_the_review_the_first_pass_stands(model, reply):
    Path("private.txt").touch()
    model.says(MEAN)
    model.comments(reply)
    run = ask()
    assert (run.status, run.value, run.code, run.summary) == ("passed", 4, MEAN, "")
    assert [note.count("\n") for note in run.notes] == [0]
    assert ask(offline=True).value == 4


def test_a_revision_stands_if_its_comment_fails(model):
    model.says(MEAN)
    model.comments(MEDIAN, Reply(status=400, body={"message": "no"}))
    run = ask()
    assert (run.value, run.code, len(run.notes)) == (2, MEDIAN, 1)


def test_a_budget_that_ends_in_the_review_leaves_the_pass(model):
    model.says(Reply(MEAN, usage=(990, 5)))
    run = ask(token_budget=1000)
    assert (run.value, model.reviews, "token budget" in run.notes[0]) == (4, [], True)


def watched(watch, write=()):
    task = resolve_task(QUESTION, suite_of("", ""), NUMBERS, offered=["numbers"])
    return run_task(Request(agentnb.api.grant(task, [], [], [], write)), Settings.load(), watch)


def test_until_the_review_ends_the_result_is_provisional_and_nothing_is_kept(model):
    model.says(f"open('out.txt', 'w').write('mean')\n{MEAN}")
    model.comments(f"open('out.txt', 'w').write('median')\n{MEDIAN}", Reply("Done."))
    seen = set()

    def watch(run):
        if run.phase == "reviewing" and run.answer:
            kept = [*Path().glob("out.txt"), *Path().glob(".agentnb/*.json")]
            seen.add((run.status, run.answer.summary, run.value, len(kept)))

    watched(watch, ["out.txt"])
    assert seen == {("running", "4", None, 0), ("running", "2", None, 0)}
    assert Path("out.txt").read_text() == "median"


@pytest.mark.parametrize("during", ["reviewing", "running"])
def test_stop_in_the_review_keeps_the_pass(model, during):
    model.says(MEAN)
    hold = threading.Event()
    model.comments(Reply("So far", hold=hold) if during == "reviewing" else MEDIAN)
    stops = [KeyboardInterrupt]

    def watch(run):
        if run.accepted is not None and len(run.sent) == 2 and run.phase == during and stops:
            raise stops.pop()

    run = watched(watch)
    hold.set()
    assert (run.status, run.stop, run.value, run.code, len(run.notes)) == ("passed", "interrupt", 4, MEAN, 1)


def test_words_are_shown_again_only_while_the_result_is_unchanged(model):
    model.says(MEAN)
    model.comments(Reply("It is pulled up by 9."))
    ask()
    again = [ask({"numbers": numbers}, offline=True).summary for numbers in ([1, 2, 3], [1, 2, 9])]
    assert again == ["", "It is pulled up by 9."]
    holders = [
        path for path in Path(".agentnb").rglob("*") if path.is_file() and "pulled" in path.read_text()
    ]
    assert [(path.parent / ".gitignore").read_text() for path in holders] == ["*\n"]


def test_hidden_tests_and_what_tests_print_stay_out_of_the_review(model):
    model.says("total = sum(numbers)")
    hidden = "print('un' + 'seen')\nassert total != 4242"
    agentnb.solve("Add up `numbers`.", "assert total", NUMBERS, hidden=hidden, review="always")
    assert (len(model.reviews), "unseen" in model.heard, "4242" in model.heard) == (1, False, False)


def test_a_secret_column_is_masked_in_the_result(model):
    users = pd.DataFrame({"name": ["ann", "bo"], "password": ["tr0ub4dor&3", "correct horse"]})
    model.says("users.sort_values('name')")
    agentnb.solve("Show `users` by name.", inputs={"users": users})
    assert ("ann" in model.shown(), "tr0ub4dor" in model.heard, "horse" in model.heard) == (
        True,
        False,
        False,
    )


def test_code_that_gives_nothing_is_told_so(model):
    model.says(f"result = {MEAN}")
    model.comments(MEAN, Reply("Four."))
    assert (ask().value, "It gave nothing" in model.shown()) == (4, True)


@pytest.mark.parametrize(("columns", "images"), [({}, 1), ({"password": list("abcd")}, 0)])
def test_a_figure_is_sent_unless_the_code_read_what_the_filter_masks(model, columns, images):
    model.says(CHART)
    run = agentnb.solve("Plot `sales`.", inputs={"sales": SALES["sales"].assign(**columns)})
    assert len(run.sent[-1][-1].images) == images
    assert str(model.reviews[0]).count("data:image/png") == images


def test_a_pass_after_a_time_out_warns(model):
    model.says("while True: pass", MEDIAN)
    assert "timed-out" in [warning.kind for warning in ask(timeout=1).warnings]
    assert "timed-out" in [warning.kind for warning in ask(offline=True).warnings]


def test_a_time_out_after_the_pass_says_nothing_of_it(model):
    model.says(MEAN)
    model.comments("# look\nwhile True: pass", Reply("OK"))
    assert [warning.kind for warning in ask(timeout=1).warnings] == ["unchecked"]


@pytest.mark.parametrize(
    ("first", "revision"),
    [
        (MEAN, "numbers[7]"),
        (MEAN, "digits = 2"),
        ("numbers.pop();", "len(numbers)"),
        ("print(4)", "digits = 2"),
    ],
)
def test_a_revision_that_fails_or_gives_less_leaves_the_first_with_a_warning(model, first, revision):
    model.says(first)
    model.comments(Reply(f"That counts the 9.\n```python\n{revision}\n```"))
    run = ask()
    assert (run.code, run.summary, run.warnings[-1].kind) == (first, "That counts the 9.", "unmended")
    again = ask(offline=True)
    assert (again.code, again.summary) == (first, run.summary)


def test_a_block_that_starts_by_looking_at_something_is_no_revision(model):
    model.says(MEAN)
    model.comments("# look at the spread first\nmax(numbers)", Reply("OK"))
    run = ask()
    assert (run.value, len(run.looks)) == (4, 1)


def test_code_that_can_reach_a_host_has_no_reading_and_no_revision(model):
    model.says(Reply(f"```python\n{MEAN}\n```\n```python\n# otherwise: the most\nmax(numbers)\n```"))
    model.comments(MEDIAN)
    run = ask(allow_hosts=model.url.split("/")[2])
    assert (run.value, run.readings, len(run.attempts), "otherwise" in model.prompt(0)) == (4, [], 1, False)


@pytest.mark.parametrize(
    "code", ["pay", "pay.T", "pay.paid_with[0]", "print(' '.join(['4012888888881881'] * 400))"]
)
def test_no_rounding_quoting_or_cut_hides_a_secret_from_the_filter(model, code):
    cards = [4012888888881881, 4111111111111111, None]
    pay = pd.DataFrame({"paid_with": cards, "password": ['p,"q"hunter2z', "tr0ub4dor&3", "n0t-a-word"]})
    model.says(code.replace("'4012888888881881'", "str(int(pay.paid_with[0]))"))
    agentnb.solve("Show `pay`.", inputs={"pay": pay})
    assert [part for part in ("0128888", "8881881", "hunter2z") if part in model.heard] == []


def test_a_review_of_a_figure_goes_on_without_it_and_the_user_is_told(model):
    model.says("import matplotlib.pyplot as plt\nplt.plot([1, 2])")
    model.comments(Reply(status=400, body={"message": "x is not a multimodal model"}), Reply("It rises."))
    run = agentnb.solve("Plot a line.")
    assert (run.status, run.summary) == ("passed", "It rises.")
    assert ["image_url" in str(review) for review in model.reviews] == [True, False]
    assert sum("without the figures" in note for note in run.notes) == 1

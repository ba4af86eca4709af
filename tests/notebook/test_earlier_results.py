"""What the model is told of the agent cells above."""

from pathlib import Path

import pytest

from agentnb.cell.task import Context, EarlierStep, Outcome, Task
from agentnb.context.inventory import inventory
from tests.scripted import Reply, code

pytestmark = pytest.mark.shared_kernel

SCORES = "import pandas as pd\nscores = pd.DataFrame({'shop': ['North', 'South'], 'hits': [8123, 1877]})"


def told(kernel, model, question="Is that good?", flags=""):
    model.says(Reply("It is."))
    kernel.ok(f"%%agent {flags}\n{question}")
    return model.prompt(0)


def test_a_follow_up_arrives_with_what_ran_in_order_also_after_a_replay(kernel, model):
    answer = code("print('rows', len(scores) * 111)\nscores.hits[0] / scores.hits.sum()").text
    model.says(Reply(f"{answer}\nASSUMPTION: hits are true positives"), "top = scores.head(1)")
    model.comments(Reply("Above chance."))
    cells = [
        *(SCORES, "%%agent\nWhat is the AUC?", "between = 1"),
        *("%%agent --no-audit\nThe best shop as `top`.\n---\nassert len(top) == 1", "afterwards = 2"),
    ]
    expected = [
        *("What is the AUC?", "ASSUMPTION: hits are true positives", "The answer: 0.8123", "rows 222"),
        *("Above chance.", "between = 1", "The last task: The best shop", "North | 8123", "afterwards = 2"),
    ]
    for question in ("Is that good?", "Is that bad?"):
        for cell in cells:
            kernel.ok(cell)
        prompt = told(kernel, model, question)
        assert sorted(expected, key=prompt.index) == expected
        assert "0.8123" not in told(kernel, model, flags="--context named")
        model.says()
        kernel.restart()


def test_a_follow_up_is_told_that_a_chart_was_drawn(kernel, model):
    model.says("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    kernel.ok("%%agent --no-tests\nPlot a line.")
    assert "It drew 1 chart." in told(kernel, model)


def test_nothing_is_told_that_the_earlier_cell_or_this_one_withholds(kernel, model):
    Path("users.csv").write_text("user,password\nann,canary-file\n")
    Path("note.txt").write_text("canary-note")
    kernel.ok(f"{SCORES}\ntext, truth = 'canary-text', pd.Series([777001])")
    for cell, reply in [
        ("-i text\nShout it.", "print(text[::-1], text.upper())\nlen(text) * 1001"),
        ("--share schema\nThe first shop of `scores`?", "scores.shop[0]"),
        ("--file users.csv\nWho is first?", "'ann has ' + pd.read_csv('users.csv').iloc[0, 1]"),
        ("--file note.txt --no-tests\nRead it as `note`.", "note = open('note.txt').read()"),
        ("--no-audit\nMake `n`.\n---\nassert n\n--- hidden\nprint('canary-hidden')\nassert n == 1", "n = 1"),
    ]:
        model.says(reply)
        kernel.ok(f"%%agent {cell}")
    prompt = told(kernel, model)
    assert all(text in prompt for text in ("11011", "ann has [masked]", "`n`: 1"))
    assert [text for text in ("canary", "yranac", "north") if text in prompt.lower()] == []

    model.says("# look\ntruth[0]", Reply("It starts with 777001."), "m = 777001")
    kernel.ok("%%agent\nWhat is in the series?")
    kernel.ok("%%agent --no-audit\nMake `m`.\n---\nassert m\n--- hidden\nassert m == truth[0]")
    assert "777001" not in model.prompt(2)


@pytest.mark.parametrize("room", [None, 10_000, 2000])
def test_less_room_keeps_the_step_above_and_its_result(room):
    outcome = Outcome("0.81 " + "r" * 9000, "w" * 9000)
    steps = [
        EarlierStep(f"task {n} " + "t" * 9000, "c = 1\n" * 2000, ["a" * 300] * 10, outcome, n)
        for n in range(9)
    ]
    context = Context(
        True,
        {f"number_{n}": n for n in range(2000)},
        {f"module_{n}": "os" for n in range(200)},
        steps=steps,
        cells=dict.fromkeys(range(10, 20), "x = 1\n" * 2000),
    )
    values = inventory(Task("Is that good?", context=context), room)
    size = sum(len(str(values[name])) for name in ("history", "variables", "others", "imports"))
    assert (room or 36_000) / 3 < size < (room or 36_000) * 1.1
    assert (values["steps"][-1]["task"][:6], values["steps"][-1]["result"][:4]) == ("task 8", "0.81")


def test_a_users_copy_of_the_template_keeps_its_variables(kernel, model):
    Path(".agentnb/prompts").mkdir(parents=True)
    Path(".agentnb/prompts/notebook.md").write_text(
        "{{ variables | list }} {{ others }} {{ imports }} {{ cells | join }} {{ error }}"
        "{% for step in steps %}<{{ step.task }}|{{ step.code }}>{% endfor %}"
    )
    kernel.ok(SCORES)
    model.says("len(scores)")
    kernel.ok("%%agent\nHow many?")
    prompt = told(kernel, model)
    assert all(text in prompt for text in ("['scores']", "scores = pd.DataFrame", "<How many?|len(scores)>"))

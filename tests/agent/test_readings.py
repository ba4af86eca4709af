from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb.render.html import run_html
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

NUMBERS, QUESTION = {"numbers": [1, 2, 9]}, "What is typical of `numbers`?"
MEAN, MEDIAN = "sum(numbers) / len(numbers)", "sorted(numbers)[1]"


def offering(code, *others, **named):
    blocks = [f"# otherwise: {words}\n{other}" for words, other in (*others, *named.items())]
    return Reply("\n".join(f"```python\n{block}\n```" for block in filter(None, [code, *blocks])))


def ask(task=QUESTION, inputs=NUMBERS, **settings):
    return agentnb.solve(task, inputs=inputs, **settings)


def shown(run):
    return [(reading.text, reading.value) for reading in run.readings]


def test_only_a_reading_that_passes_with_another_result_shows(model):
    model.says(offering(MEAN, median=MEDIAN, alike="12 // 3 + 0 * len(numbers)", broken="numbers[7]"))
    run = ask()
    assert (run.value, run.code, shown(run), run.readings[0].code) == (4, MEAN, [("median", 2)], MEDIAN)
    assert (len(run.attempts), run.notes) == (1, [])
    told = ['"median" gives: 2', '"alike" gives the same', '"broken" failed']
    assert [text for text in told if text not in model.shown()] == []


def test_another_by_product_is_not_another_result(model):
    model.says(offering(f"typical = 1\n{MEAN}", alike=f"typical = 2\n{MEAN}"))
    assert ask().readings == []


def test_a_reading_meets_the_tests_starts_clean_and_binds_nothing(model):
    others = {"most": "total = max(numbers)", "least": "total = min(numbers)", "leaning": "total = helper"}
    model.says(offering("helper = 5\ntotal = sum(numbers)", **others))
    run = agentnb.solve("Sum up `numbers`.", "assert total", NUMBERS, hidden="assert total > 1", audit=False)
    assert (run.outputs, shown(run), len(run.sent)) == ({"total": 12}, [("most", 9)], 1)


def test_a_reading_writes_no_file(model):
    model.says(offering("open('out.txt', 'w').write('one');", two="open('out.txt', 'w').write('two');"))
    run = ask("Write a word to out.txt.", write="out.txt")
    assert (Path("out.txt").read_text(), [reading.text for reading in run.readings]) == ("one", ["two"])


def test_of_ten_readings_three_are_run(model):
    model.says(offering(MEAN, *((f"times {n}", f"numbers[0] * {n}") for n in range(10, 20))))
    run = ask()
    assert ([value for _, value in shown(run)], len(run.notes)) == ([10, 11, 12], 1)


def test_readings_may_come_with_the_words(model):
    model.says(MEAN)
    model.comments(Reply(f"It is the mean.\n{offering('', median=MEDIAN).text}"))
    run = ask()
    assert (run.value, run.summary, shown(run)) == (4, "It is the mean.", [("median", 2)])


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (offering("", median=MEDIAN), "the answer must come first"),
        (Reply(f"```python\n{MEAN}\n# otherwise: the median\n{MEDIAN}\n```"), "a block of its own"),
    ],
)
def test_a_reading_never_becomes_the_answer_by_mistake(model, reply, told):
    model.says(reply, MEAN)
    assert (ask().value, len(model.requests)) == (4, 2)
    assert told in model.prompt(1)


def test_a_model_that_insists_on_a_reading_alone_has_it_run_and_stated_as_its_assumption(model):
    model.says(*[offering("", median=MEDIAN, mean=MEAN)] * 3)
    run = ask()
    assert (run.value, run.assumptions, shown(run), len(model.requests)) == (2, ["median"], [("mean", 4)], 2)


def test_a_reading_that_only_draws_otherwise_says_so_and_shows_its_figure(model):
    draw = "import matplotlib.pyplot as plt\nplt.{}(numbers)\nplt.show()"
    model.says(offering(draw.format("plot"), spread=draw.format("hist")))
    run = ask("Plot `numbers`.")
    assert '"spread" gives: another chart' in model.heard
    (figure,), reading = run.readings[0].figures, run_html(run).partition("agentnb-otherwise")[2]
    assert figure not in run.best.figures
    assert "another chart" in reading
    assert figure in reading
    assert figure not in "".join(path.read_text() for path in Path(".agentnb").rglob("*.json"))


def test_a_readings_words_grant_no_variable(model):
    model.says(offering(MEAN, ("as `token` has it", MEDIAN)))
    assert ask().readings[0].line == "Reading: as token has it"


def test_a_reading_of_a_sample_keeps_no_value(model):
    model.says(offering("int(df.n.sum())", count="len(df)"))
    run = ask("How much is in `df`?", {"df": pd.DataFrame({"n": range(100, 200)})}, sample=10)
    assert shown(run) == [("count", None)]


def test_a_replay_runs_the_readings_on_todays_data_and_forgets_none(model):
    model.says(offering(MEAN, median=MEDIAN))
    ask()
    replays = [ask(inputs={"numbers": numbers}) for numbers in ([1, 2, 3], [1, 5, 6])]
    assert [(shown(run), run.sent) for run in replays] == [([], []), ([("median", 5)], [])]


def test_a_replay_on_a_table_with_a_new_column_forgets_no_reading(model):
    def on(**columns):
        return shown(ask("What is typical of `table`?", {"table": pd.DataFrame(columns)}))

    model.says(offering("table.x.mean()", median="table.x.median()"))
    assert on(x=[1, 2, 9]) == [("median", 2)]
    assert on(x=[1, 2, 3], note="new") == []
    assert on(x=[1, 5, 6], note="new") == [("median", 5)]


def test_a_task_that_ends_in_a_readings_line_needs_no_model(model):
    model.says(Reply(f"{offering(MEAN, median=MEDIAN).text}\nASSUMPTION: the mean"))
    task = f"{QUESTION}\n{ask().readings[0].line}"
    for run in (ask(task), ask(task, offline=True)):
        assert (run.value, run.sent, run.assumptions, run.readings) == (2, [], [], [])
    assert ask(offline=True).value == 4


@pytest.mark.parametrize("change", [{"task": f"{QUESTION}\nReading: the mode"}, {"env": "HOME"}])
def test_a_reading_is_only_for_the_same_request(model, change):
    model.says(offering(MEAN, median=MEDIAN))
    ask()
    assert ask(**{"task": f"{QUESTION}\nReading: median", "offline": True} | change).stop == "offline"


def test_the_first_result_can_be_taken_back(model):
    model.says(MEAN)
    model.comments(MEDIAN, Reply("Better."))
    assert ask(f"{QUESTION}\n{ask().readings[0].line}", offline=True).value == 4


def test_a_second_opinion_that_differs_can_be_adopted(model):
    model.says(MEAN, MEDIAN)
    run = ask(second_opinion=True)
    (reading,) = run.readings
    adopted = ask(f"{QUESTION}\n{reading.line}", second_opinion=True)
    assert ({run.value, reading.value}, adopted.value, adopted.sent) == ({4, 2}, reading.value, [])


def test_a_reading_that_holds_a_secret_is_not_stored(model, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", secret := "hunter2-hunter2")
    model.says(offering(MEAN, other=f"len('{secret}')"))
    ask(env="DB_PASSWORD")
    (entry,) = Path(".agentnb").glob("*.json")
    assert ("readings" in entry.read_text(), secret in entry.read_text()) == (False, False)


def test_a_cell_adopts_a_reading_of_a_change_in_place_from_the_original(kernel, model):
    kernel.ok("numbers = [1, 2]")
    model.says(offering("numbers = [n * 2 for n in numbers]", tenfold="numbers = [n * 10 for n in numbers]"))
    kernel.ok(cell := "%%agent --no-tests -o numbers\nScale up `numbers`.", "a")
    assert kernel.ok(f"{cell}\nReading: tenfold", "a").run.sent == []
    assert kernel.value("numbers") == "[10, 20]"


def test_a_retry_adopts_a_reading(kernel, model):
    kernel.ok("numbers = [1, 2, 9]")
    model.says(offering(MEAN, median=MEDIAN))
    kernel.ok(f"%%agent\n{QUESTION}")
    assert (kernel.ok("%agent retry Reading: median").run.sent, kernel.value("_")) == ([], "2")


def test_a_reading_that_is_given_again_replaces_the_first(model):
    model.says(offering(MEAN, median="max(numbers)", a="numbers[7]", b="numbers[8]"))
    model.comments(offering("", median=MEDIAN))
    assert shown(ask()) == [("median", 2)]
    assert ask(f"{QUESTION}\nReading: median", offline=True).value == 2


def test_a_small_part_of_a_large_total_is_another_result(model):
    model.says(offering("12_345_678.9 + numbers[0]", less="12_345_668.9 + numbers[0]"))
    assert len(ask().readings) == 1


def test_a_function_cannot_be_compared_so_its_reading_shows(model):
    model.says(offering("def f(x):\n    return x + 2", three="def f(x):\n    return x + 3"))
    run = agentnb.solve("Write `f`.", "assert f(0) > 1", audit=False)
    assert [reading.text for reading in run.readings] == ["three"]


def test_a_reading_may_replace_the_steps_own_file(model):
    model.says(offering("open('out.txt', 'w').write('one');", two="open('out.txt', 'w').write('two');"))
    ask(task := "Write a word to out.txt.", write="out.txt")
    ask(f"{task}\nReading: two", write="out.txt", offline=True)
    assert Path("out.txt").read_text() == "two"

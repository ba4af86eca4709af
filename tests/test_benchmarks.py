"""The benchmarks count rightly. The model is scripted, so this says nothing of any model's skill."""

import ast
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from agentnb import AgentError, expect
from agentnb.record import Attempt, Run, RunWarning
from benchmarks import model as solving
from benchmarks import review, trust
from benchmarks.rewording import changed_doubts, reworded
from benchmarks.trials import Trial, cases, holds
from tests.scripted import Reply

EASY, HARD = cases("tasks")[0], {case["id"]: case for case in cases("hard-tasks")}
PAIRS = {case["id"]: case for case in cases("later-pairs")}


def rows(benchmark, *flags, skip=4):
    done = CliRunner().invoke(benchmark.main, [*flags, "--results=results"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return [line.strip("| ").split(" | ") for line in done.stdout.strip().split("\n")[skip:]]


def results_of(code, inputs):
    """Run one of the cases' own answers, as a cell."""
    *statements, last = ast.parse(code).body
    is_question, names = isinstance(last, ast.Expr), dict(inputs)
    exec("\n".join([*map(ast.unparse, statements), "answer = " * is_question + ast.unparse(last)]), names)
    return names


@pytest.mark.parametrize("case", HARD.values(), ids=HARD)
def test_an_oracle_accepts_the_solution_and_rejects_the_naive_answer(case):
    trial = Trial(case)
    right, naive = (results_of(case[answer], trial.inputs) for answer in ("solution", "naive"))
    exec(case["tests"], {"expect": expect, **right})
    asked = case["outputs"] or ["answer"]
    verdicts = [trial.accepts({name: results[name] for name in asked}) for results in (right, naive)]
    assert verdicts == [True, False]


def test_hard_tasks_share_a_working_folder_and_no_file():
    files = [file for case in HARD.values() for file in case.get("files", [])]
    assert len(files) == len(set(files))


def test_resampling_starts_from_the_one_shot_and_a_second_run_asks_nothing(model):
    model.says(EASY["failing"], EASY["failing"], EASY["wrong"], EASY["failing"], EASY["solution"])
    flags = "--tasks=easy", f"--only={EASY['id']}"
    table = rows(solving, *flags)
    assert [[*row[:4], row[5], row[7]] for row in table] == [
        ["one-shot", "0 of 1", "0 of 1", "0", "1", "1"],
        ["resampling", "0 of 1", "0 of 1", "1", "3", "3"],
        ["loop", "1 of 1", "1 of 1", "0", "2", "2"],
    ]
    assert model.prompt(0) == model.prompt(1) == model.prompt(2)
    assert (rows(solving, *flags), len(model.requests)) == (table, 5)


def test_only_the_loop_looks_and_sees_its_result(model):
    case = HARD["field-book-with-ditto-marks"]
    model.says(case["naive"], "# look\n6 * 7", case["naive"])
    model.comments(case["solution"], Reply("Gentoos are the heaviest."))
    assert [[*row[:2], *row[5:8]] for row in rows(solving, f"--only={case['id']}")] == [
        ["one-shot", "0 of 1", "1", "0", "1"],
        ["resampling", "0 of 1", "1", "0", "1"],
        ["loop", "1 of 1", "2", "1", "4"],
    ]
    assert ["# look" in model.prompt(call) for call in (0, 1)] == [False, True]
    transcript = Path(f"results/loop/{case['id']}.txt").read_text("utf-8")
    assert (transcript.count(case["task"]), transcript.count("Gentoos are")) == (1, 1)


def test_a_task_that_breaks_costs_no_other_its_score(model):
    flags = "--only=ditto|gauge", "--strategy=one-shot", "--jobs=2"
    model.says(Reply(status=401, body={"message": "no"}), "0")
    with pytest.raises(AgentError, match="1 of 2 tasks have no score"):
        rows(solving, *flags)
    assert ([row[:2] for row in rows(solving, *flags)], len(model.requests)) == ([["one-shot", "0 of 2"]], 3)


def test_drafted_tests_that_a_wrong_answer_passes_do_not_count(model):
    model.says("assert len(mass) == 3")
    assert rows(solving, "--tasks=easy", f"--only={EASY['id']}", "--drafts") == [["1", "1", "1", "0"]]


@pytest.fixture
def known_pairs(monkeypatch):
    """The held-out pairs are replaced from time to time."""
    monkeypatch.setattr(review, "cases", lambda _: list(PAIRS.values()))


def test_the_review_counts_what_the_model_mends_and_spoils(model, monkeypatch, known_pairs):
    case = PAIRS["field-book-lay-weeks"]  # whose answers also leave a name that was not asked for
    model.comments(case["solution"] + "laying = laying.reverse()", Reply("Mended."))
    assert rows(review, f"--only={case['id']}", "--answer=wrong")[0][1:5] == ["1", "1", "2", "1 of 1"]
    assert model.reviews[0]["messages"][-2]["content"] == f"```python\n{case['wrong']}```"

    monkeypatch.setenv("AGENTNB_REVIEW", "always")
    model.comments(case["wrong"], Reply("Spoilt."))
    assert rows(review, f"--only={case['id']}", "--answer=right")[2][1:5] == ["1", "1", "2", "0 of 1"]
    assert model.requests == []


def test_a_review_that_does_not_reach_the_model_has_no_score(model, known_pairs):
    model.comments(Reply(status=401, body={"message": "no"}))
    with pytest.raises(AgentError, match="1 of 1 tasks have no score"):
        rows(review, "--only=london-desk-settlement", "--answer=wrong")


def test_a_series_is_compared_by_label_whatever_its_name_and_type():
    wanted = pd.Series({"a": 1, "b": 2}, name="count")
    given = [pd.Series({"b": 2.0, "a": 1.0}), pd.Series({"b": 1, "a": 2}), wanted[:1], 3]
    assert [holds(review.check_table, got, wanted) for got in given] == [True, False, False, False]


REFUNDS = {
    "id": "refunds",
    "setup": "import pandas as pd\nsales = pd.DataFrame({'shop': list('aabb'), 'paid': [5, -2, 3, 4]})",
    "inputs": ["sales"],
    "outputs": ["out"],
    "task": "Total `sales` by shop, as `out`.",
    "tests": "assert len(out) == 2",
}
EVERY_ROW, SOME = "out = sales.groupby('shop').paid.sum()", "out = sales[1:].groupby('shop').paid.sum()"


def test_a_wrong_answer_is_judged_by_its_own_run_alone(model):
    unfiltered = trust.measure(REFUNDS | {"solution": SOME, "wrong": EVERY_ROW}, model)
    # The right answer's total would catch this one, but its user is never shown that check.
    filtered = trust.measure(REFUNDS | {"solution": EVERY_ROW, "wrong": SOME}, model)
    figures = {name: found for name, _, found in trust.figures([unfiltered, filtered])}
    assert figures["Wrong answers that raise no doubt"] == [True, True]
    assert figures["Wrong answers where such a check rejects the right one"] == [True, False]


def test_only_the_request_for_checks_reaches_the_model(model, monkeypatch):
    monkeypatch.setattr(trust, "cases", lambda _: [REFUNDS | {"solution": EVERY_ROW, "wrong": SOME}])
    model.says("# only if every sale counts\nassert out.sum() == sales.paid.sum()")
    table = rows(trust, "--only=pairs", "--suggest", "--jobs=2", skip=2)
    assert [row[1] for row in table[:5]] == ["0 of 1", "1 of 1", "0 of 1", "0 of 1", "0 of 2"]
    assert (len(model.requests), "groupby" in model.heard) == (2, False)


def test_a_doubt_that_follows_the_wording_is_found_and_one_that_moves_with_its_line_is_not():
    def solve(code):
        exec(code, names := {"n": 2})
        line, name = len(code.split("\n")), next(name for name in names if names[name] == 3)
        doubts = [RunWarning("moves", f"Line {line} sets `{name}`."), RunWarning("wording", str("#" in code))]
        made = {"outputs": {"out": names["out"]}, "input_names": ["n"], "warnings": doubts}
        return Run("", status="passed", attempts=[Attempt(code)], **made)

    run = solve("more = n + 1\nout = [more * 2 for _ in range(n)]")
    assert changed_doubts(run, solve) == [("wording", "False"), ("wording", "True")]
    assert "more" not in reworded(run.code, ["n"], run.outputs)


def test_the_speed_benchmark_measures_in_a_real_kernel(model):
    command = [sys.executable, Path(trust.__file__).with_name("speed.py"), "--only", "load"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "it imports | none |" in done.stdout, done.stderr

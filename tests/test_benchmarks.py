"""The benchmarks count rightly. The model is scripted, so this says nothing of any model's skill."""

import ast
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentnb import AgentError, expect
from benchmarks import model as solving
from benchmarks import review, trust
from benchmarks.trials import Trial, cases, holds
from tests.scripted import Reply

EASY, HARD = cases("tasks")[0], {case["id"]: case for case in cases("hard-tasks")}
PAIRS = {case["id"]: case for case in cases("unseen-pairs")}


def rows(benchmark, *flags):
    done = CliRunner().invoke(benchmark.main, [*flags, "--results=results"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return [line.strip("| ").split(" | ") for line in done.stdout.strip().split("\n")[4:]]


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


def test_a_wrong_answer_is_judged_by_its_own_run_alone(model):
    case = {
        "id": "refunds",
        "setup": "import pandas as pd\nsales = pd.DataFrame({'shop': list('aabb'), 'paid': [5, -2, 3, 4]})",
        "inputs": ["sales"],
        "outputs": ["out"],
        "task": "Total `sales` by shop, as `out`.",
        "tests": "assert len(out) == 2",
    }
    every_row, some = "out = sales.groupby('shop').paid.sum()", "out = sales[1:].groupby('shop').paid.sum()"
    unfiltered = trust.measure(case | {"solution": some, "wrong": every_row}, model)
    # The right answer's total would catch this one, but its user is never shown that check.
    filtered = trust.measure(case | {"solution": every_row, "wrong": some}, model)
    figures = {name: found for name, _, found in trust.figures([unfiltered, filtered])}
    assert figures["Wrong answers that raise no doubt"] == [True, True]
    assert figures["Wrong answers where such a check rejects the right one"] == [True, False]

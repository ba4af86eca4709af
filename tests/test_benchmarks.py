"""The benchmarks count rightly. The model is scripted, so this says nothing of any model's skill."""

import subprocess
import sys
import tomllib
from pathlib import Path

from benchmarks import trust

ROOT = Path(__file__).parent.parent
CASE = tomllib.loads((ROOT / "tests/cases/tasks.toml").read_text("utf-8"))["task"][0]


def rows(*flags):
    command = [sys.executable, ROOT / "benchmarks/model.py", "--half=both", f"--only={CASE['id']}", *flags]
    done = subprocess.run([*command, "--results=results.jsonl"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.strip("| ").split(" | ") for line in done.stdout.strip().split("\n")[4:]]


def test_strategies_share_the_first_answer_and_a_second_run_asks_nothing(model):
    model.says(CASE["failing"], CASE["solution"], CASE["failing"], CASE["wrong"])
    table = rows()
    assert [[*row[:4], row[6]] for row in table] == [
        ["one shot", "0 of 1", "0 of 1", "0", "1"],
        ["resampling", "0 of 1", "0 of 1", "1", "3"],
        ["loop", "1 of 1", "1 of 1", "0", "2"],
    ]
    assert (rows(), len(model.requests)) == (table, 4)


def test_drafted_tests_that_a_wrong_answer_passes_do_not_count(model):
    model.says("assert len(mass) == 3")
    assert rows("--drafts") == [["1", "1", "1", "0"]]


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

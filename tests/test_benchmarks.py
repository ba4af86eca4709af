"""The model benchmark counts rightly. The model is scripted, so this says nothing of any model's skill."""

import subprocess
import sys
import tomllib
from pathlib import Path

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

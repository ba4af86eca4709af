"""The 24 shared tasks, through the magic, with their recorded answers as the scripted model's."""

import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.shared_kernel

CASES = tomllib.loads((Path(__file__).parent.parent / "cases/tasks.toml").read_text("utf-8"))["task"]
# One or two of each kind of result and library. The others repeat these on other data.
SAMPLE = {
    *("penguin-mass-by-species", "keep-latest-revision", "polars-annual-returns", "weight-mpg-correlation"),
    *("scheduled-times-utc", "flag-iqr-outliers", "bill-scatter", "penguin-sex-pipeline"),
}
AUDITS = {"weak-tests", "ignores-inputs", "unstable"}


@pytest.fixture
def run_cell(case, kernel, model):
    kernel.ok(case["setup"])

    def run(tests, *answers):
        model.says(*(case[answer] for answer in answers))
        flags = f"--no-replay --no-raise -n {len(answers)}"
        return kernel.ok(f"%%agent {flags}\n{case['task']}\n---\n{case[tests]}", case["id"]).run

    return run


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, id=c["id"], marks=() if c["id"] in SAMPLE else pytest.mark.matrix) for c in CASES],
)
def test_verdicts_and_warnings(case, run_cell):
    run = run_cell("tests", "failing", "solution")
    assert [attempt.passed for attempt in run.attempts] == [False, True], run.attempts[-1].failures
    assert (sorted(run.input_names), sorted(run.output_names)) == (
        sorted(case["inputs"]),
        sorted(case["outputs"]),
    )

    run = run_cell("oracle", "solution")
    assert run.status == "passed", run.attempts[-1].failures
    assert [warning for warning in run.warnings if warning.kind in AUDITS] == []

    for answer, kind in {"wrong": "weak-tests", "hardcoded": "ignores-inputs"}.items():
        if answer in case:
            run = run_cell("tests", answer)
            assert run.status == "passed"
            assert kind in [warning.kind for warning in run.warnings], run.notes

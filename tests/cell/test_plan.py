import pytest

from agentnb.cell.flags import parse_flags
from agentnb.cell.plan import cell_of, line_for, writes_of
from agentnb.record import PlannedStep


@pytest.mark.parametrize(
    ("typed", "task", "writes"),
    [
        ("out/", "Save it as out/rows.csv.", True),
        ("out", "Save it under `out`.", True),
        ("./out/", "Save it under out/.", True),
        ("out/", "Leave out 2020.", False),
        ("out/", "Read layout/rows.csv and data/out/rows.csv.", False),
        ("rows.csv", "Save it as rows.csv.", True),
        ("rows.csv", "Read old-rows.csv.", False),
        ("reports/may", "Save it under reports/may.", True),
        ("/srv/out/", "Save it as /srv/out/a.csv.", True),
        ("{target}", "Save it at `target`.", True),
        ("{target}", "Predict the target.", False),
        ("reports/{month}.csv", "Save it at reports/{month}.csv.", True),
        ("reports/{month}.csv", "Total the rows of `month`.", False),
    ],
)
def test_a_step_may_write_where_its_task_names(typed, task, writes):
    assert writes_of(PlannedStep("", task), [typed]) == [typed] * writes


def test_a_steps_line_reads_back_as_the_goals_grants_and_settings():
    line = (
        """--plan -i df --file "it's #1.csv" --file C:\\data --env A,B --no-audit --share schema --write-up"""
    )
    goal, step = parse_flags(line), parse_flags(line_for(PlannedStep("", "Do it."), line))
    assert (step.plan, step.inputs, step.files, step.env) == (False, [], goal.files, ["A", "B"])
    assert {k: v for k, v in step.settings.items() if v is not None} == {"audit": False, "share": "schema"}


def test_a_steps_cell_says_whose_its_tests_are():
    cell = cell_of(PlannedStep("", "Make `x`.", "assert x"), "--plan")
    assert cell == "%%agent\nMake `x`.\n---\n# Written by the model\nassert x"

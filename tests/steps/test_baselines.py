"""A step's baseline: whose it is, when it is written, and what drift does to a run."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb.cell.task import Task
from agentnb.record import Signature, Step
from agentnb.review.drift.survey import Survey
from agentnb.run.after_pass import drift
from agentnb.run.request import Request
from agentnb.settings import Settings
from agentnb.steps.baseline import ACCEPT_VARIABLE
from agentnb.steps.entry import Entry
from agentnb.steps.query import Variables
from agentnb.steps.store import FALLBACK_VARIABLE
from tests import notebooks

TASK, TESTS = "The share of violations in `df`, as `rate`.", "assert 0 <= rate <= 1"
CODE = "rate = (df.violation == 'Yes').mean()"
GOOD = pd.DataFrame({"violation": ["Yes", "No", "No", "No"] * 50, "amount": 1.5, "city": "Oslo"})
BAD = GOOD.assign(violation=GOOD.violation.str[0])


def baselines():
    return {path: path.read_text() for path in Path(".agentnb/baselines").glob("*")}


def passes(df, words=TASK, cell="", code=CODE, loader="load()", **request):
    """What a pass of this cell is told, with no sandbox."""
    task, step = Task(words, inputs={"df": df}, outputs=("rate",)), Step(cell[:6] or "id", cell)
    asked = Request(task, step=step, maker=lambda _: loader, **request)
    found = drift.check_drift(Survey(code, task.inputs, []).tables(), asked, step.id, Settings.load())
    return replace(found, findings=[*found.findings, *found.commit()])


def kinds(found):
    return [getattr(finding, "kind", "note") for finding in found.findings]


@pytest.fixture
def unattended(monkeypatch):
    monkeypatch.setattr(drift, "is_attended", lambda: False)


def test_the_warning_stays_until_it_is_accepted():
    assert kinds(passes(GOOD)) == []
    first = baselines()
    assert "Yes" not in str(first)
    assert kinds(passes(pd.concat([GOOD, GOOD]))) == []
    assert kinds(passes(BAD)) == kinds(passes(BAD)) == ["drift"]
    assert baselines() == first
    assert drift.accept("id").startswith("Accepted.")
    assert baselines().keys() == first.keys()
    assert kinds(passes(BAD)) == []
    assert drift.accept("") == "That run has no drift to accept."
    with pytest.raises(agentnb.AgentError, match="No step other has passed"):
        drift.accept("other")


def test_unattended_only_what_the_code_reads_stops_it(unattended):
    passes(GOOD)
    assert "`violation`" in passes(BAD).refusal
    assert "the rows" in passes(GOOD.head(8)).refusal
    unread = passes(GOOD.drop(columns="city").assign(amount="much", note=1))
    assert (unread.refusal, len(unread.findings[0].message.splitlines())) == ("", 3)


@pytest.mark.parametrize("damage", ["<<<<<<< HEAD\n{}", "[]", '{"format": 2}', '{"format": 1, "tables": 3}'])
def test_a_damaged_baseline_is_named_and_waits_for_accept(unattended, damage):
    passes(GOOD)
    [path] = baselines()
    path.write_text(damage)
    found = passes(GOOD)
    assert str(path) in found.findings[0].message
    assert found.refusal
    assert baselines() == {path: damage}
    drift.accept("")
    assert list(baselines()) == [path]
    assert kinds(passes(GOOD)) == []


def test_a_baseline_whose_counts_do_not_add_up_is_damaged():
    passes(GOOD)
    [(path, text)] = baselines().items()
    path.write_text(text.replace('"nulls": 0', '"nulls": 900'))
    assert "damaged" in passes(GOOD).findings[0].message


@pytest.mark.parametrize("cell", ["a-cell", ""])
def test_other_words_code_or_loader_do_not_reset_it(cell):
    passes(GOOD, cell="a-cell")
    assert kinds(passes(BAD, "Reworded.", cell, "rate = df['violation'].size")) == ["drift"]
    assert kinds(passes(BAD, cell=cell, loader="load('feb')")) == ["drift"]


def test_a_column_that_the_code_comes_to_read_is_added_to_it():
    passes(GOOD)
    both = f"{CODE} * df.city.size"
    assert kinds(passes(GOOD, code=both)) == []
    assert "'OSLO'" in passes(GOOD.assign(city="OSLO"), code=both).findings[0].message


def test_an_empty_first_table_is_completed():
    assert kinds(passes(GOOD[:0])) == kinds(passes(GOOD, loader="load('feb')")) == []
    assert kinds(passes(BAD, loader="load('mar')")) == ["drift"]


def test_two_cells_with_the_same_words_have_their_own():
    origin = Variables({}, {}, lambda _: "load()", ()).origin(["df"])
    first = Entry.of(agentnb.Run(TASK, signature=Signature(origin=origin)))
    for _ in range(2):
        assert kinds(passes(GOOD, cell="first", cells={"first", "second"})) == []
        assert kinds(passes(BAD, cell="second", cells={"first", "second"}, loader="other()")) == []
    assert kinds(passes(GOOD)) == kinds(passes(BAD, loader="other()", others=[first])) == []
    assert kinds(passes(GOOD, loader="other()", others=[first])) == ["drift"]
    assert kinds(passes(pd.DataFrame({"x": [1]}), loader="third()")) == []
    assert len(baselines()) == 3


@pytest.mark.parametrize("cell", ["same-id", ""])
def test_each_notebook_has_its_own_until_its_file_is_gone(monkeypatch, unattended, cell):
    def run(name, df):
        Path(f"{name}.ipynb").touch()
        monkeypatch.setenv("JPY_SESSION_NAME", f"{name}.ipynb")
        return kinds(passes(df, cell=cell))

    assert run("north", GOOD) == run("south", BAD) == ["note"]
    assert run("north", BAD) == run("south", GOOD) == ["drift"]
    drift.accept("")
    assert run("north", GOOD) == run("south", GOOD) == []
    Path("north.ipynb").unlink()
    assert run("renamed", BAD) == ["drift"]


def test_accept_leaves_a_baseline_that_may_be_anothers():
    passes(GOOD)
    assert kinds(passes(BAD, loader="south()")) == ["drift"]
    drift.accept("")
    assert kinds(passes(GOOD)) == kinds(passes(BAD, loader="south()")) == []


def test_a_job_that_was_edited_beyond_recognition_meets_what_it_left_behind(unattended, monkeypatch):
    def edited(df):
        monkeypatch.setattr(drift, "_claimed", {})  # as in a new kernel
        return passes(df, "Reworded.", "other", loader="other()")

    assert "had no baseline" in passes(GOOD).findings[0].text
    [path] = first = baselines()
    assert "`violation`" in edited(BAD).refusal
    path.write_text("<<<<<<< HEAD")
    assert "cannot be used" in edited(GOOD).refusal
    path.write_text(first[path])
    assert kinds(edited(GOOD)) == ["note"]
    assert first.items() < baselines().items()


def test_a_secret_label_is_not_stored_and_is_still_known(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-a1B2c3D4e5F6g7H8i9J0")
    passes(GOOD.assign(**{key: 1}))
    assert key not in str(baselines())
    assert kinds(passes(GOOD.assign(**{key: 1}))) == []


def test_a_store_that_refuses_is_named():
    Path(".agentnb").mkdir()
    Path(".agentnb/baselines").symlink_to(Path.cwd())
    assert kinds(passes(GOOD)) == ["store"]
    assert not list(Path().glob("*.json"))


def solve(df, **settings):
    return agentnb.solve(TASK, TESTS, {"df": df}, audit=False, **settings)


def test_solve_warns_and_strict_fails(model, caplog):
    model.says(CODE)
    assert solve(GOOD).warnings == []
    run = solve(BAD)
    assert (run.status, run.warnings[0].kind) == ("passed", "drift")
    assert "`violation` has new values: 'N' (75% of rows), 'Y' (25% of rows)" in caplog.text
    run = solve(BAD, strict=True)
    assert (run.stop, run.outputs) == ("strict", {})
    assert "drift" in run.reason


def test_sampling_is_no_drift(model):
    model.says("rate = (df.violation == 'Yes').mean() * (df.ref != '').mean()")
    df = GOOD.assign(ref=[f"R{n % 190}" for n in range(200)])
    assert ["drift" in str(solve(df, sample=rows).warnings) for rows in (12, None, 30)] == [False] * 3
    assert "the rows fell from about 200 to 60" in str(solve(df.head(60), sample=12).warnings)


def test_a_no_data_marker_that_overflows_prints_nothing_in_the_cell(kernel, model):
    kernel.ok("import sys, pandas as pd\ndf = pd.DataFrame({'h': [-sys.float_info.max, 1.5, 2.5, 3.5] * 50})")
    model.says("top = df.h.max()")
    assert kernel.ok("%%agent --no-audit\nThe `top` of `df`.\n---\nassert top == 3.5").printed == ""


def test_a_step_keeps_its_baseline_when_it_becomes_a_check_cell(kernel, model):
    model.says(CODE)
    month = "import pandas as pd\ndf = pd.DataFrame({{'violation': [{!r}, 'No'] * 50}})"
    kernel.ok(month.format("Yes"), "load")
    kernel.ok(f"%%agent --no-audit\n{TASK}\n---\n{TESTS}", "step")
    kernel.ok(month.format("Y"), "load")
    run = kernel.ok(f"%%check --no-audit\n{CODE}\n---\n{TESTS}", "step").run
    assert [warning.kind for warning in run.warnings if not warning.folded][:1] == ["drift"]


@pytest.mark.parametrize("first_in_lab", [True, False])
def test_a_step_that_stands_twice_on_one_table_has_a_baseline_for_each_place(kernel, model, first_in_lab):
    model.says(CODE)
    step = f"%%agent --no-audit\n{TASK}\n---\n{TESTS}"

    def run_all(word, in_lab=False):
        kernel.restart()
        kernel.attended = in_lab
        load = "import pandas as pd\ndf = pd.DataFrame({'violation': ['Yes', 'No'] * 50})"
        cells = [load, step, f"df.loc[:9, 'violation'] = {word!r}", step]
        done = [kernel.execute(cell, f"cell{n}" * in_lab) for n, cell in enumerate(cells)]
        return [executed.run.stop for executed in done[1::2]]

    assert run_all("Open", first_in_lab) == run_all("Open") == ["pass", "pass"]
    assert run_all("Shut") == ["pass", "drift"]
    assert len(baselines()) == 2


def test_a_bad_month_stops_papermill_before_anything_is_written(model):
    pytest.importorskip("papermill")
    GOOD.to_csv("in.csv")
    model.says(
        f"import pandas as pd\ndf = pd.read_csv('in.csv')\n{CODE}\nopen('rate.txt', 'w').write(str(rate))"
    )
    cell = f"%%agent --file in.csv --write rate.txt --no-audit\nThe share, as `rate`.\n---\n{TESTS}"
    path = notebooks.write("job.ipynb", notebooks.LOAD, cell)

    def papermill():
        command = [sys.executable, "-m", "papermill", "-k", "python3", path, "out.ipynb"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert papermill().returncode == 0
    first = baselines()
    BAD.to_csv("in.csv")
    stopped = papermill()
    assert stopped.returncode
    assert "drift in `violation`, so nothing was bound or written" in stopped.stderr
    assert (Path("rate.txt").read_text(), baselines()) == ("0.25", first)
    accepted = notebooks.agentnb("verify", "--accept", path)
    assert accepted.exit_code == 0
    assert "In in.csv, `violation` has new values: 'N'" in accepted.output
    assert Path("rate.txt").read_text() == "0.0"
    assert baselines().keys() == first.keys()
    assert baselines() != first
    GOOD.to_csv("in.csv")
    path = shutil.copy(path, "copy.ipynb")
    assert papermill().returncode == 0
    assert len(baselines()) == 2


def test_verify_names_a_missing_baseline_and_writes_one_only_to_accept(monkeypatch):
    monkeypatch.setenv(FALLBACK_VARIABLE, "saved")
    assert kinds(passes(GOOD)) == ["no-baseline"]
    assert not baselines()
    with monkeypatch.context() as accepting:
        accepting.setenv(ACCEPT_VARIABLE, "1")
        assert kinds(passes(GOOD)) == ["note"]
        assert baselines()
    monkeypatch.setenv(ACCEPT_VARIABLE, "0")
    assert passes(BAD).refusal


def test_accept_in_a_notebook(kernel, model):
    model.says(CODE)
    cell = f"%%agent --no-audit\n{TASK}\n---\n{TESTS}"
    kernel.ok("import pandas as pd\ndf = pd.DataFrame({'violation': ['Yes', 'No'] * 9})")
    kernel.ok(cell, "a")
    kernel.ok("df['violation'] = df.violation.str[0]")
    run = kernel.ok(cell, "a").run
    assert run.warnings[0].kind == "drift"
    assert kernel.value("float(rate)") == "0.0"
    assert kernel.ok(f"%agent accept {run.step.id}").printed.startswith("Accepted.")
    assert "drift" not in [warning.kind for warning in kernel.ok(cell, "a").run.warnings]

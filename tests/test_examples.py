"""The example notebooks, run as users run them: from their stored steps, or with a scripted model."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import papermill
import pytest
from nbconvert import HTMLExporter
from nbconvert.preprocessors import CellExecutionError, ExecutePreprocessor

from agentnb.cli.notebook_file import runs_in
from tests.database_servers import PASSWORD
from tests.notebooks import LOAD, agentnb, edit, files_in, read, run_all, write
from tests.scripted import ScriptedModel

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
CLEAN = """
arrived = flights.dropna(subset=["arr_delay"]).reset_index(drop=True)
arrived["date"] = pd.to_datetime(arrived[["year", "month", "day"]])
arrived["late"] = arrived["arr_delay"] >= 15
"""
JOIN = 'named = arrived.merge(airlines.rename(columns={"name": "airline"}), on="carrier", how="left")'
AGGREGATE = """
scorecard = (
    named.groupby("airline", as_index=False)
    .agg(n_flights=("late", "size"), mean_delay=("arr_delay", "mean"), late_share=("late", "mean"))
    .sort_values("mean_delay", ignore_index=True)
)
"""
PLOT = """
for species, birds in penguins.groupby("species"):
    plt.scatter(birds.bill_length_mm, birds.bill_depth_mm, label=species)
plt.legend()
"""
WITHIN = """
pairs = [(name, g.bill_length_mm.corr(g.bill_depth_mm)) for name, g in penguins.groupby("species")]
within = pd.DataFrame(pairs, columns=["species", "correlation"])
"""
MODELLING = [
    """
query = 'SELECT Species species, "Flipper Length (mm)" flipper_mm, "Body Mass (g)" mass_g FROM samples'
birds = pd.read_sql(query, sqlite3.connect("penguins.db")).dropna()
birds["species"] = birds.species.str.split().str[0]
""",
    """
from sklearn import compose, linear_model, pipeline, preprocessing
hot = preprocessing.OneHotEncoder()
encode = compose.make_column_transformer((hot, ["species"]), remainder="passthrough")
model = pipeline.make_pipeline(encode, linear_model.LinearRegression())
model.fit(train[["species", "flipper_mm"]], train.mass_g)
""",
    """
import plotly.express as px
px.scatter(test, x="mass_g", y=model.predict(test[["species", "flipper_mm"]]), color="species")
""",
    """
predicted = model.predict(test[["species", "flipper_mm"]])
test.assign(predicted_g=predicted).to_parquet("predictions.parquet")
""",
]


def with_its_store(name):
    shutil.copytree(NOTEBOOKS / ".agentnb", ".agentnb")
    return shutil.copy(NOTEBOOKS / f"{name}.ipynb", ".")


def runs_of(notebook):
    return [run for cell in notebook.cells for run in runs_in(cell)]


@pytest.mark.parametrize(
    "name", ["demo.ipynb", "pipeline.ipynb", "explore.ipynb", "model.ipynb", "monthly/monthly.ipynb"]
)
def test_an_example_is_saved_without_outputs(name):
    assert not any(cell.get("outputs") for cell in read(NOTEBOOKS / name).cells)


def test_the_demo_prints_each_attempt_then_the_code_and_the_notebook(model):
    right = 'mass = penguins.groupby("species").body_mass_g.mean().reset_index(name="mean_mass")'
    model.says(f"{right}[:2]", right)
    demo = [sys.executable, NOTEBOOKS.parent / "scripts/demo.py", "executed.ipynb"]
    printed = subprocess.run(demo, capture_output=True, text=True, check=True).stdout
    assert re.findall(r"Attempt (\d)", printed) == ["1", "2"]
    assert "expected 3 rows, got 2" in printed
    assert right in printed.rpartition("Passed")[2]
    assert printed.endswith(f"{Path('executed.ipynb').resolve()}\n")
    assert [run.status for run in runs_of(read("executed.ipynb"))] == ["passed"]


def test_the_pipeline_is_written_once_replayed_repaired_and_exported(model, monkeypatch):
    path = Path(shutil.copy(NOTEBOOKS / "pipeline.ipynb", "."))
    monkeypatch.setenv("AGENTNB_AUDIT", "off")  # seconds for each step; the other example has it on
    first = ScriptedModel()
    first.says(CLEAN.replace('subset=["arr_delay"]', 'subset=["dep_delay"]'), CLEAN, JOIN, AGGREGATE)
    monkeypatch.setenv("OPENAI_BASE_URL", first.url)
    try:
        written = runs_of(papermill.execute_notebook(path, "first.ipynb", progress_bar=False))
    finally:
        first.close()
    assert [(run.status, len(run.attempts)) for run in written] == [("passed", 2), *[("passed", 1)] * 2]
    assert "336,776" in first.prompt(0)
    assert "Frontier" not in first.prompt().partition("expect(scorecard)")[2]

    # That endpoint is now switched off.
    replayed, _ = ExecutePreprocessor(startup_timeout=180).preprocess(read(path))
    assert [(run.status, run.sent) for run in runs_of(replayed)] == [("passed", [])] * 3
    assert HTMLExporter().from_notebook_node(replayed)[0].count("replayed, no model call") == 3

    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    edit(path, "flights.shape", 'flights = flights.rename(columns={"arr_delay": "arrival_delay"})')
    before = path.read_bytes(), files_in(".agentnb")
    result = agentnb("verify", path)
    assert (result.exit_code, model.requests) == (1, []), result.output
    for named in ('FAILED  cell 5 "Keep the `flights`', "KeyError", "expect(arrived).rows(327_346)"):
        assert named in result.stdout
    assert (path.read_bytes(), files_in(".agentnb")) == before

    model.says(CLEAN.replace("flights.", 'flights.rename(columns={"arrival_delay": "arr_delay"}).'))
    result = agentnb("verify", path, "--repair")
    assert (result.exit_code, len(model.requests), path.read_bytes()) == (0, 1, before[0]), result.output
    assert "+arrived = flights.rename" in result.stdout
    assert [run.status for run in runs_of(read("pipeline.repaired.ipynb"))] == ["passed"] * 3

    # No cell id was ever stored, so only a saved output says which of the two versions is this notebook's.
    assert "other code for other data" in agentnb("export", path, "--module").output
    assert agentnb("export", "pipeline.repaired.ipynb", "--module").exit_code == 0
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "12 passed" in done.stdout, done.stdout


def test_the_exploration_plots_drafts_tests_and_checks(model):
    overall = "overall = float(penguins.bill_length_mm.corr(penguins.bill_depth_mm))"
    model.says(PLOT, "expect(within).rows(3).between('correlation', -1, 1)", WITHIN, overall)
    notebook = run_all(shutil.copy(NOTEBOOKS / "explore.ipynb", "."))
    runs = runs_of(notebook)
    assert [(run.status, run.tests_by) for run in runs] == [
        ("passed", by) for by in ("nobody", "model", "user")
    ]
    assert (runs[0].reason, len(runs[0].best.figures)) == ("ran, unchecked", 1)
    assert "Over all penguins: -0.24" in notebook.cells[-2].outputs[0].text


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("demo", "5076.016260"),
        ("conversation", "Biscoe has the highest mean body mass"),
        ("documents", "currency='EUR'"),
        ("explore", "Over all penguins: -0.24"),
        ("model", "predicted_g"),
        ("pipeline", "Frontier Airlines Inc."),
        pytest.param("spark", "late_share", marks=pytest.mark.matrix),
    ],
)
def test_an_example_runs_from_its_stored_steps_with_no_model(name, said, model, monkeypatch):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    notebook = run_all(with_its_store(name))
    assert {run.status for run in runs_of(notebook)} == {"passed"}
    assert model.heard == ""
    assert said in str([cell.get("outputs") for cell in notebook.cells])


def test_from_a_database_to_a_model_a_chart_and_a_file(model):
    model.says(*MODELLING)
    _, fitted, chart, saved = runs = runs_of(run_all(shutil.copy(NOTEBOOKS / "model.ipynb", ".")))
    assert sum(len(run.sent) for run in runs) == 4 + 1  # the chart is reviewed
    assert {warning.kind for run in runs for warning in run.warnings} <= {"weak-tests", "unchecked"}
    assert fitted.best.checks[0].reached.startswith("score 0.")
    assert (len(chart.best.charts), saved.written) == (1, ["predictions.parquet"])
    assert "Flipper Length (mm)" in model.prompt(0)


def test_the_monthly_job_needs_no_model_and_the_bad_month_writes_nothing(model):
    ignored = shutil.ignore_patterns("exports", "reports")
    folder = Path(shutil.copytree(NOTEBOOKS / "monthly", "job", ignore=ignored))

    def job(month):
        parameters = ["-p", "path", f"exports/{month}.csv", "-p", "out", f"reports/{month}.csv"]
        command = [sys.executable, "-m", "papermill", "monthly.ipynb", f"{month}.ipynb", *parameters]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    assert (good := job("2013-02")).returncode == 0, good.stderr
    runs = runs_of(read(folder / "2013-02.ipynb"))
    assert [(run.kind, run.status) for run in runs] == [(k, "passed") for k in ("code", "check", "code")]
    assert {warning.kind for run in runs for warning in run.warnings} <= {"weak-tests"}
    report = pd.read_csv(folder / "reports/2013-02.csv")
    assert (report.n.sum(), round((report.n * report.cancelled).sum())) == (24_951, 1261)

    before = files_in(folder / "reports")
    assert job("2013-03").returncode == 1
    (stopped,) = runs_of(read(folder / "2013-03.ipynb"))
    assert (stopped.stop, stopped.attempts[0].passed, model.requests) == ("drift", True, [])
    assert "cancelled" in stopped.reason
    assert files_in(folder / "reports") == before


def test_the_database_example_loads_its_tables_and_needs_no_model(model, postgres, monkeypatch):
    saved = runs_of(read(path := with_its_store("database")))
    assert [run.status for run in saved] == ["passed"] * 2, "it is saved as it ran"
    monkeypatch.setenv("FLIGHTS_DATABASE", postgres.url("postgresql"))
    question, extract = runs = runs_of(run_all(path))
    assert [(run.status, run.sent) for run in runs] == [("passed", [])] * 2
    assert "Endeavor Air" in f"{question.answer} {question.best.output}"
    assert "223 rows" in extract.previews[0].summary
    assert PASSWORD not in Path(path).read_text() + (NOTEBOOKS / "database.ipynb").read_text()


def test_the_planned_example_needs_no_model_and_gives_what_its_write_up_says(model, monkeypatch):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    notebook = run_all(with_its_store("plan"))
    runs = runs_of(notebook)
    assert [(run.status, run.tests_by, run.sent) for run in runs] == [
        ("passed", by, []) for by in ("model", "model", "model", "nobody")
    ]
    assert "24 values are suspect" in notebook.cells[2].source
    assert "24 rows" in next(each.summary for each in runs[1].previews if each.name == "suspects")


def test_a_failed_cell_stops_papermill_and_nbconvert(model):
    path = write("book.ipynb", LOAD, "%%agent -n 1\nMake it.\n---\nassert a == 2", "open('reached', 'w')")
    model.says("a = 1")
    with pytest.raises(papermill.PapermillExecutionError, match="No pass in 1 attempt"):
        papermill.execute_notebook(path, "out.ipynb", kernel_name="python3", language="python")
    edit(path, "-n 1", "--offline")
    with pytest.raises(CellExecutionError, match="No passing code is stored"):
        ExecutePreprocessor(startup_timeout=180).preprocess(read(path))
    assert not Path("reached").exists()

import os

import pandas as pd
import pytest

from agentnb.sandbox import session
from tests.sandbox.rig import TABLE_MODULES

USES = {
    "numpy": "import numpy as np\nresult = (np.ones((300, 300)) @ np.ones((300, 300)))[0, 0] / 50",
    "pandas": "import pandas\ntable.to_parquet('t')\nresult = pandas.read_parquet('t').n.sum()",
    "polars": "import polars as pl\nresult = pl.from_pandas(table).group_by('key').sum()['n'].sum()",
    "pyarrow": "import pyarrow as pa\nsums = pa.table(table).group_by('key').aggregate([('n', 'sum')])\n"
    "result = sums.to_pandas().n_sum.sum()",
    "duckdb": "import duckdb\ncopy = table\nresult = duckdb.sql('select sum(n) from copy').fetchall()[0][0]",
    "scikit-learn": """
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor
KMeans(2).fit(table[["n"]])
result = RandomForestRegressor(6, n_jobs=2).fit(table[["n"]], [6, 6, 6]).predict(table[["n"]])[0]
""",
    "multiprocessing": """
import multiprocessing
def double(n):
    return 2 * n
with multiprocessing.get_context("fork").Pool(2) as pool:
    result = sum(pool.map(double, [1, 2]))
""",
}


@pytest.fixture
def inputs():
    return {"table": pd.DataFrame({"key": ["a", "b", "a"], "n": [1, 2, 3]})}


@pytest.mark.one_backend
def test_the_kernels_table_libraries_are_loaded_before_the_code_starts(box):
    session.current().stop()  # an earlier job may have asked for them
    names = [*TABLE_MODULES, "sklearn"]
    code = f"import sys\nresult = [name for name in {names} if name in sys.modules]"
    assert box.value(code) == TABLE_MODULES


@pytest.mark.one_backend
def test_a_slow_library_that_the_code_names_is_loaded_before_it_starts(box):
    names = ["sklearn.cluster", "matplotlib.pyplot"]
    code = (
        f"import sys\nresult = [name for name in {names} if name in sys.modules]\nimport {', '.join(names)}"
    )
    assert box.value(code) == names


@pytest.mark.parametrize("code", USES.values(), ids=USES)
def test_a_library_works_attempt_after_attempt(box, inputs, code):
    assert [box.value(code, inputs=inputs) for _ in range(3)] == [6, 6, 6]


@pytest.mark.one_backend
def test_scikit_learn_can_start_worker_processes(box):
    code = """
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import cross_val_score
result = cross_val_score(DummyClassifier(), [[0]] * 8, [0, 1] * 4, cv=2, n_jobs=2).mean()
"""
    assert box.value(f"{code}\nresult = None", code, timeout=300) == 0.5


@pytest.mark.parametrize("cpus", [1, pytest.param(2, marks=pytest.mark.one_backend)])
def test_whoever_counts_cores_is_told_cpus_with_no_warning(box, cpus):
    code = """
import duckdb, importlib.util, multiprocessing, os, subprocess, sys
asking = "import joblib; print(joblib.cpu_count(only_physical_cores=True))"
worker = subprocess.run([sys.executable, "-c", asking], stdout=subprocess.PIPE)
assert 1 <= int(worker.stdout) <= cpus
from joblib.externals import loky  # on Landlock, where joblib has no processes, its own answer is 1
result = [os.cpu_count(), multiprocessing.cpu_count(), loky.cpu_count(), loky.cpu_count(True)]
result += duckdb.sql("SELECT current_setting('threads')").fetchall()[0]
if importlib.util.find_spec("psutil"):
    import psutil
    result += psutil.cpu_count(), psutil.cpu_count(logical=False)
"""
    run = box.solve(code, inputs={"cpus": cpus}, cpus=cpus)
    assert (run.attempts[0].error, run.attempts[0].output) == ("", "")
    assert set(run.outputs["result"]) == {min(cpus, len(os.sched_getaffinity(0)))}


@pytest.mark.one_backend
def test_openmp_threads_do_not_spin_while_they_wait(model, any_box):
    code = """
import os, subprocess, sys
command, variables = [sys.executable, "-c", "import sklearn"], os.environ | {"OMP_DISPLAY_ENV": "verbose"}
result = subprocess.run(command, env=variables, capture_output=True, text=True).stderr
"""
    assert "GOMP_SPINCOUNT = '0'" in any_box.value(code)


@pytest.mark.one_backend
def test_each_attempt_shows_its_own_figure_only(box, inputs):
    run = box.solve(
        "table.plot()", "import matplotlib.pyplot as plt\nplt.plot([1])\nresult = 1", inputs=inputs
    )
    assert [len(attempt.figures) for attempt in run.attempts] == [1, 1]
    assert run.attempts[1].files == []


@pytest.mark.one_backend
def test_a_named_package_is_imported_as_it_is_now(box, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "ourlib").mkdir()
    (tmp_path / "ourlib/rate.txt").write_text("5")
    for factor in (2, 3):
        source = (
            f"import pathlib\nRATE = {factor} * int(pathlib.Path(__file__).with_name('rate.txt').read_text())"
        )
        (tmp_path / "ourlib/__init__.py").write_text(source)
        code, tests = "from ourlib import RATE as result", "import ourlib\nassert result == ourlib.RATE"
        assert box.value(code, tests=tests, packages="ourlib", files="ourlib/rate.txt") == 5 * factor


def test_the_sandbox_has_the_kernels_versions(box, inputs):
    run = box.solve("import pandas\nresult = pandas.__version__", inputs=inputs)
    assert run.outputs["result"] == pd.__version__
    assert not [warning for warning in run.warnings if "pandas" in warning.message]

"""A kernel on Windows, whose sandbox is still Linux. No test runs there, so these set what differs."""

import enum
import signal
from pathlib import Path

import pandas as pd
import pytest

from agentnb.protocol import job
from agentnb.sandbox import limits
from agentnb.settings import Settings

SALES = "shop,sold\na,1\nb,2\n"
READS = r"""
import glob, os, pathlib, sqlite3
import numpy as np, pandas as pd, polars as pl, pyarrow.csv
result = {
    "pandas": pd.read_csv("data\\2024\\sales.csv").sold.sum(),
    "polars": pl.scan_csv(r".\data\2024\*.csv").collect()["sold"].sum(),
    "arrow": sum(pyarrow.csv.read_csv(given)["sold"].to_pylist()),
    "numpy": np.loadtxt(os.path.join(r"data\2024", "sales.csv"), delimiter=",", skiprows=1, usecols=1).sum(),
    "sqlite": sqlite3.connect(r"data\shop.db").execute("SELECT 3 FROM sqlite_master").fetchone()[0],
    "drive": len(open(r"C:\Users\ada\sales.csv").readlines()),
    "keyword": len(open(file=given).readlines()),
    "pathlib": len(pathlib.Path(given).read_text().split()),
    "glob": len(open(*glob.glob(r"data\*\*.csv")).readlines()),
}
"""


@pytest.fixture
def box(model, any_box, monkeypatch):
    monkeypatch.setattr(job, "ON_WINDOWS", True)
    for folder in map(Path, ("data/2024", "C:/Users/ada")):  # the second as Windows' `as_posix` gives it
        folder.mkdir(parents=True)
        (folder / "sales.csv").write_text(SALES)
    return any_box


def test_code_tests_and_inputs_find_a_granted_file_by_backslashes(box):
    pd.DataFrame({"n": [1]}).to_sql("t", "sqlite:///data/shop.db")
    tests = r"assert result and open('data\\2024\\sales.csv').read() == open(given).read()"
    inputs, files = {"given": r"data\2024\sales.csv"}, ["data", "C:/Users/ada/sales.csv"]
    run = box.solve(READS, tests=tests, inputs=inputs, files=files)
    assert run.status == "passed", run.attempts[0].error
    assert set(run.outputs["result"].values()) == {3}
    assert run.code.strip() == READS.strip()


def test_a_path_is_taken_apart_as_on_windows_and_other_text_stays(box):
    code = r"""
import os, pathlib
path, text = r"data\2024\sales.csv", '{"a": "b\\n"}'
result = os.path.basename(path), pathlib.Path(path).stem, path, os.path.expanduser(text) == text
"""
    assert box.value(code) == ("sales.csv", "sales", r"data\2024\sales.csv", True)


def test_a_file_that_is_written_by_backslashes_comes_out_in_its_folder(box):
    code = r"""
import os, pandas as pd
os.makedirs(r"out\new")
pd.read_csv(r"data\2024\sales.csv").to_csv(r"out\new\draft.csv", index=False)
os.replace(r"out\new\draft.csv", r"out\new\copy.csv")
result = 1
"""
    assert box.solve(code, files="data", write="out/").written == ["out/new/copy.csv"]
    assert Path("out/new/copy.csv").read_text() == SALES


def test_elsewhere_a_backslash_is_part_of_a_name(box, monkeypatch):
    monkeypatch.setattr(job, "ON_WINDOWS", False)
    code = r"import os; result = os.path.exists(r'data\2024\sales.csv')"
    assert box.value(code, files="data") is False


@pytest.mark.parametrize(
    ("number", "name"), [(6, "SIGABRT"), (7, "SIGBUS"), (22, "SIGTTOU"), (40, "signal 40")]
)
def test_a_crash_is_named_by_linuxs_signals(monkeypatch, number, name):
    monkeypatch.setattr(signal, "Signals", enum.IntEnum("Signals", {"SIGSEGV": 11, "SIGABRT": 22}))
    assert limits.exit_text(-number, Settings()) == f"Crashed with {name}."

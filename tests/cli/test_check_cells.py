"""`verify` and `export` on notebooks with `%%check` cells."""

import subprocess
import sys
from pathlib import Path

import pytest

from agentnb.record import Step
from tests.notebooks import LOAD, agentnb, edit, read, stored, write

pytestmark = pytest.mark.heavy

CELLS = [
    LOAD,
    "import pandas as pd\nraw = pd.read_csv('raw.csv')",
    "%%check\nimport math\nkept = raw.dropna()\nclean = pd.concat([kept])\nclean\n---\nexpect(clean).rows(2)",
    "%%check\nclean['kg'] = clean.g / 1000\n---\nassert 'kg' not in before.clean\n"
    "clean['g'] = 0\nassert clean.kg.max() == 2",
    "%%check\ndef top():\n    return math.floor(clean.g.max())\n%time most = top()\nassert most == 2000",
    "%%check\ndef test_ids():\n    assert clean.id.is_unique and os.path.exists('raw.csv')",
    "%%check\nclean.drop(columns='g', inplace=True)",
]


@pytest.fixture
def book():
    Path("raw.csv").write_text("id,g\n1,1000\n2,2000\n3,\n")
    return write("book.ipynb", *CELLS)


def test_verify_reports_each_check_cell_and_fails_with_one(book):
    passed = agentnb("verify", book, "--accept")
    assert (passed.exit_code, passed.output.splitlines()[-1]) == (0, "5 passed"), passed.output
    edit(book, "kg.max() == 2", "kg.max() == 3")
    failed = agentnb("verify", book)
    assert (failed.exit_code, failed.output.splitlines()[-1]) == (1, "1 passed, 1 failed, 3 skipped")
    assert "check on line 6 failed: assert clean.kg.max() == 3" in failed.output


def test_verify_fails_on_drift_in_a_file_though_the_cell_was_edited():
    Path("raw.csv").write_text("late\n" + "Yes\nNo\n" * 50)
    book = write("book.ipynb", LOAD, "%%check\nimport pandas as pd\nraw = pd.read_csv('raw.csv')")
    assert agentnb("verify", book, "--accept").exit_code == 0
    Path("raw.csv").write_text("late\n" + "Y\nN\n" * 50)
    edit(book, "'raw.csv')", "'raw.csv')\nrate = (raw.late == 'Yes').mean()")
    drifted = agentnb("verify", book)
    assert drifted.exit_code == 1
    assert "drift in `late`" in drifted.output, drifted.output


def python(*arguments):
    return subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)


def test_an_exported_notebook_runs_the_same_code_and_checks(book):
    assert agentnb("export", book).exit_code == 0
    sources = [cell.source for cell in read("book.exported.ipynb").cells]
    assert sources[1].endswith("\nclean")
    assert "%%check" not in "".join(sources)
    write("plain.ipynb", *sources, "assert [*clean] == ['id', 'kg'] and 'before' not in globals()")
    assert (ran := python("IPython", "plain.ipynb")).returncode == 0, ran.stdout
    Path("raw.csv").write_text("id,g\n1,1000\n1,2000\n")
    assert "test_ids" in (ran := python("IPython", "plain.ipynb")).stdout
    assert ran.returncode


def test_an_exported_module_has_a_function_for_each_cell_that_can_be_one(book):
    agent = stored("Count `clean`.", "n = len(clean)", "assert n == 2", ["clean"], ["n"])
    write(book, *CELLS, agent, "%%check\nassert n < len(raw)")
    assert agentnb("export", book, "--module").exit_code == 0
    assert "def make_clean(raw):" in Path("book.py").read_text()
    assert "6 passed" in (ran := python("pytest", "test_book.py")).stdout, ran.stdout
    Path("raw.csv").write_text("id,g\n1,1000\n1,2000\n3,\n")
    assert "1 failed, 5 passed" in python("pytest", "test_book.py").stdout


def test_export_names_a_check_cell_that_is_not_valid():
    refused = agentnb("export", write("bad.ipynb", LOAD, "%%check\nx = 1\n---\nx == 1"))
    assert refused.exit_code
    assert 'cell 2 "x = 1": Line 4' in refused.output


def test_export_refuses_a_change_that_a_checked_copy_would_make_again():
    agent = stored("Double `x`.", "x = x * 2", "assert x == 2", ["x"], ["x"], "-o x", step=Step("abc"))
    book = write("book.ipynb", "x = 1", agent, "%%check\n# agentnb step abc.1: Double `x`.\nx = x * 2")
    assert "makes the change of cell 2 again" in agentnb("export", book).output

"""`%%check`, in one kernel that has no key, no endpoint and no sandbox."""

import os
import re

import IPython
import pytest

from agentnb.record import MIME_TYPE, from_json
from tests.kernels import Kernel

pytestmark = pytest.mark.heavy

DATA = """import pandas as pd
raw = pd.DataFrame({"id": [1, 2, 3, None], "city": list("abab"), "n": [5, 6, 7, 8]})
raw["tags"] = [[1], [], [], []]
regions = pd.DataFrame({"city": ["a", "b"], "region": ["N", "S"]})"""
CLEAN = """%%check {}
clean = raw.dropna(subset=["id"]).merge(regions, on="city")
---
expect(clean).rows({}).unique("id")"""


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("check")
    (folder / "conftest.py").write_text("raise SystemExit")
    (folder / "test_mine.py").write_text("open('collected', 'w')")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "AGENTNB_"))}
    env |= {"AGENTNB_SANDBOX": "kubernetes", "KUBECONFIG": os.devnull, "IPYTHONDIR": str(folder)}
    kernel = Kernel(
        folder, env=env | {"PYTEST_ADDOPTS": "--no-such-flag", "PYTEST_PLUGINS": "no_such"}, cold=True
    )
    kernel.ok("%load_ext agentnb")
    yield kernel
    kernel.close()


@pytest.fixture
def notebook(bare, tmp_path):
    bare.attended = True
    bare.ok(f"%reset -f\n%config AgentNB.store = {str(tmp_path / 'store')!r}\n{DATA}")
    return bare


def run_of(executed):
    bundles = [content["data"] for content in executed.contents("display_data")]
    return next(from_json(bundle[MIME_TYPE]) for bundle in bundles if MIME_TYPE in bundle)


def test_own_code_gets_checks_a_ledger_and_a_score_with_no_model(notebook):
    run = notebook.ok(CLEAN.format("", 3)).run
    assert (run.kind, run.status, run.reason, run.sent) == ("check", "passed", "passed 1 check", [])
    assert (run.best.origin, run.best.checks[0].line, run.used) == ("user", 4, ["raw", "regions"])
    assert "4 → 3 rows" in run.previews[0].ledger[0]
    assert 0 < run.strength.caught < run.strength.tried
    assert run.strength.suggestions
    assert notebook.ok(CLEAN.format("", 3)).run.strength == run.strength
    assert notebook.value("len(clean), 'openai' in __import__('sys').modules") == "(3, False)"


def test_the_code_runs_once_and_shows_what_a_plain_cell_would(notebook):
    notebook.ok("runs = []")
    code = "from __future__ import annotations\nruns.append(1)\nprint('hi')\nwhere = %pwd\nlen(runs) + 41"
    executed = notebook.ok(f"%%check\n{code}\n---\nassert runs == [1]")
    assert executed.printed == "hi\n"
    assert executed.contents("execute_result")[0]["data"]["text/plain"] == "42"
    assert notebook.value("runs, _") == "([1], 42)"
    assert not notebook.ok("%%check\nlen(runs);\n---\nassert runs").contents("execute_result")
    assert notebook.ok(
        "%%check\nimport asyncio\nx = await asyncio.sleep(0, 7)\nassert x == 7"
    ).run.best.score == (1, 1)


def test_code_that_raises_shows_the_users_own_traceback(notebook):
    executed = notebook.execute("%%check\nx = 1\ny = x / 0\n---\nassert y")
    shown = re.sub(r"\x1b\[[\d;]*m", "", executed.error)
    assert executed.reply["ename"] == "ZeroDivisionError"
    assert "----> 3 y = x / 0" in shown
    assert not re.search("agentnb|contextlib|AgentMagics", shown)
    assert not executed.contents("display_data")
    assert notebook.execute("%%check\nx = (1 +\n---\nassert x").reply["ename"] in (
        "SyntaxError",
        "_IncompleteInputError",
    )


def test_a_failure_raises_briefly_and_takes_nothing_back(notebook):
    executed = notebook.execute(CLEAN.format("", "len(raw)"))
    assert executed.error.startswith("CheckFailed: 1 of 1 check did not pass, on line 4.")
    assert "expected 4 rows" in executed.run.best.checks[0].message
    assert executed.run.previews[0].ledger
    assert notebook.value("len(clean)") == "3"
    assert notebook.ok(CLEAN.format("--no-raise", 9)).run.status == "failed"
    assert notebook.execute(CLEAN.format("--strict", 3)).run.stop == "strict"


def test_a_mistake_in_the_cell_stops_it_before_the_code_runs(notebook):
    for cell in ("--cache\nran = 1", "\nran = 1\n---\nran == 1", "\nexpect(raw).rows(4)\nran = 1", "\n# ran"):
        assert notebook.execute(f"%%check {cell}").reply["ename"] == "AgentError"
    assert notebook.value("'ran' in globals()") == "False"


@pytest.mark.parametrize("code", ["raw = raw.dropna()", "raw.dropna(inplace=True)", "tidy(raw)"])
def test_a_change_in_place_is_compared_with_the_table_as_it_was(notebook, code):
    notebook.ok("def tidy(table): table.dropna(inplace=True)")
    run = notebook.ok(f"%%check --no-audit\n{code}\n---\nexpect(raw).rows(len(before.raw) - 1)").run
    assert "4 → 3 rows" in run.previews[0].ledger[0]
    assert not run.strength


def test_tests_and_damages_change_no_variable(notebook):
    notebook.ok("class Cart: pass\ncart = Cart()\ncart.items = []")
    tests = "raw.tags[0].append(2)\nraw['n'] = 0\ncart.items.append(1)\n"
    tests += "print('once')\nextra = 1\nassert raw.n.sum() == 0"
    executed = notebook.ok(f"%%check\n---\n{tests}")
    assert executed.printed == "once\n"
    assert executed.run.strength.tried
    assert "edited-by-tests" in [warning.kind for warning in executed.run.warnings]
    assert (
        notebook.value("int(raw.n.sum()), raw.tags[0], cart.items, 'extra' in globals()")
        == "(26, [1], [], False)"
    )


def test_tests_that_use_a_connection_run_once(notebook):
    notebook.ok("import sqlite3\ndb = sqlite3.connect(':memory:')\ndb.execute('create table log (n)')")
    run = notebook.ok("%%check\nassert db.execute('insert into log values (?)', [len(raw)])").run
    assert "`db`, which cannot be copied" in run.notes[-1]
    assert run.code == ""
    assert notebook.value("db.execute('select * from log').fetchall()") == "[(4,)]"


def test_pytest_leaves_no_trace_and_ignores_the_users_own_setup(notebook):
    state = (
        "[os.getcwd(), dict(os.environ), [*warnings.filters], warnings.showwarning, sys.stdout, [*sys.path], "
    )
    state += "[*sys.meta_path], [*logging.root.handlers], repr(sys.last_value), 'test_cell' in sys.modules]"
    notebook.execute("import logging, os, sys, warnings\n1 / 0")
    tests = "def test_it(tmp_path, capsys):\n  os.chdir(tmp_path)\n"
    tests += "  warnings.simplefilter('error')\n  assert len(raw) == 5"
    notebook.ok(f"state = {state}")
    executed = notebook.ok(f"%%check --no-raise\n{tests}")
    assert "assert 4 == 5" in executed.run.best.checks[0].message
    assert not executed.printed
    assert notebook.value(f"state == {state}, os.path.exists('collected')") == "(True, False)"


def test_an_interrupt_ends_the_tests(notebook):
    executed = notebook.execute(
        "%%check --no-raise\n---\ndef stop(): raise KeyboardInterrupt\nassert stop()\nassert print('on', raw)"
    )
    assert (executed.run.status, executed.reply["status"], executed.printed) == ("interrupted", "error", "")


@pytest.mark.parametrize(
    ("table", "code"),
    [
        ("import polars as pl\nt = pl.LazyFrame({'a': [1, 2, 3]})", "t.filter(pl.col('a') > 1)"),
        ("import duckdb\nt = duckdb.sql('from range(1, 4) r(a)')", "duckdb.sql('from t where a > 1')"),
    ],
)
def test_a_lazy_table_is_checked_and_stays_lazy(notebook, table, code):
    pytest.importorskip(table.split()[1])
    notebook.ok(table)
    run = notebook.ok(f"%%check\nout = {code}\n---\nexpect(out).rows(2).unique('a')").run
    assert "2 rows" in run.previews[0].summary
    assert run.strength.caught
    assert run.used == ["t"]
    assert notebook.value("type(out) is type(t)") == "True"


def test_the_tests_run_however_the_cell_is_reached(notebook, tmp_path):
    failing = CLEAN.format("", 9)
    (tmp_path / "cell.ipy").write_text(failing)
    for source in (
        f"%%time\n{failing}",
        f"%run {tmp_path / 'cell.ipy'}",
        f"get_ipython().run_cell_magic('check', '', {failing.partition(chr(10))[2]!r})",
    ):
        executed = notebook.execute(source)
        assert run_of(executed).status == "failed"
        assert executed.contents("error")


@pytest.mark.skipif(IPython.version_info < (8, 6), reason="it has no matcher API")
def test_flags_and_rules_complete_and_there_is_help(notebook):
    def completions(text):
        return notebook.client.complete(text, reply=True, timeout=60)["content"]["matches"]

    assert completions("%%check --no-") == ["--no-audit", "--no-raise", "--no-strict"]
    assert completions("%%check\nx = 1\n---\nexpect(x).uni") == ["unique"]
    assert "before.df" in notebook.ok("%%check?").reply["payload"][0]["data"]["text/plain"]


def test_doubts_name_the_cells_line_and_the_tracing_ends_with_the_code(notebook):
    notebook.ok("merge = pd.DataFrame.merge\ntext = pd.DataFrame({'amount': ['1,200', '3'] * 20})")
    run = notebook.ok(
        "%%check\n# Tidy\nout = text.assign(amount=pd.to_numeric(text.amount, errors='coerce'))"
    ).run
    assert next(w.message for w in run.warnings if w.kind == "lost-values").startswith("Line 3: 20 values")
    assert "agentnb" not in notebook.execute("%%check\nraw.merge(regions, on='no')").error
    assert notebook.value("pd.DataFrame.merge is merge") == "True"


MONTH = "month = pd.DataFrame({{'late': [{!r}, 'No'] * 50, 'n': range(100)}})"
RATE = "%%check --no-audit\nrate = (month.late == 'Yes').mean()\n---\nassert rate >= 0"


def drift_of(executed):
    return "".join(warning.message for warning in executed.run.warnings if warning.kind == "drift")


@pytest.mark.parametrize("cell", [RATE, "%%check --no-audit\nexpect(month).no_nulls()"])
def test_drift_stays_through_edits_until_it_is_accepted(notebook, cell):
    notebook.ok(MONTH.format("Yes"))
    assert not drift_of(notebook.ok(cell, "one"))
    notebook.ok(MONTH.format("Y"))
    executed = notebook.ok(cell := cell.replace("\n", "\n# Edited\n", 1), "one")
    assert "'Y'" in drift_of(executed)
    assert drift_of(notebook.ok(cell, "one"))
    assert notebook.ok(f"%agent accept {executed.run.step.id}").printed.startswith("Accepted")
    assert not drift_of(notebook.ok(cell, "one"))


def test_after_a_restart_an_old_output_cannot_accept_the_drift_of_another_cell(notebook):
    notebook.restart()
    notebook.ok(f"%config AgentNB.store = 'restarted'\nimport pandas as pd\n{MONTH.format('Yes')}")
    old = notebook.ok(RATE, "first").run.step.id
    notebook.ok(other := RATE.replace("rate", "share"), "second")
    notebook.restart()
    notebook.ok(f"%config AgentNB.store = 'restarted'\nimport pandas as pd\n{MONTH.format('Y')}")
    assert drift_of(notebook.ok(other, "second"))
    assert "Run its cell first" in notebook.execute(f"%agent accept {old}").error
    assert drift_of(notebook.ok(other, "second"))


def test_with_no_ids_each_cell_keeps_its_baseline_and_drift_stops_the_code(notebook):
    def run_all(word, *cells):
        notebook.ok(
            "get_ipython().magics_manager.registry['AgentMagics']._commands._session.checks._cells.clear()"
        )
        notebook.ok(MONTH.format(word))
        return [notebook.execute(f"%%check\n{code}") for code in cells]

    notebook.attended = False
    first, second = "month['m'] = month.n * 2", "month = month[month.late == 'No']"
    look, last = "month.head()", "month.drop(columns='n', inplace=True)"
    rest = [look, second, last, look]
    for cells in ([first, *rest], [f"{first} + 1", *rest], ["month = month.copy()", first, *rest]):
        assert [executed.run.warnings[0].kind for executed in run_all("Yes", *cells)] == ["unchecked"] * len(
            cells
        )
    stopped = run_all("Y", f"{first} + 2")[0]
    assert stopped.run.stop == "drift"
    assert "The code was not run" in stopped.error
    assert notebook.value("'m' in month") == "False"

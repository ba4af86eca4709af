"""Connections and data files, from the cell to the sandbox."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

import agentnb

pytestmark = pytest.mark.shared_kernel

TOTAL = "total = con.execute('SELECT sum(price) FROM orders').fetchall()[0][0]"


@pytest.fixture(params=["sqlite3", "duckdb"])
def library(request):
    return pytest.importorskip(request.param)


@pytest.fixture
def con(library):
    with closing(library.connect("shop.db")) as connection:
        if library is sqlite3:
            connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("CREATE TABLE orders (city TEXT, price DOUBLE)")
        connection.execute("INSERT INTO orders VALUES ('Oslo', 2.5), ('Lima', 4)")
        connection.commit()
        yield connection


def test_each_attempt_and_the_tests_get_a_fresh_copy(con, model):
    model.says("con.execute('DELETE FROM orders')\ncon.commit()\ntotal = None", TOTAL)
    tests = "assert total == sum(price for (price,) in con.execute('SELECT price FROM orders').fetchall())"
    run = agentnb.solve("Sum the prices in `con`.", tests, {"con": con}, share="schema")
    assert (run.status, len(run.attempts), run.outputs) == ("passed", 2, {"total": 6.5})
    assert "- orders: 2 rows, 2 columns: city " in model.prompt(0)
    assert "Oslo" not in model.heard
    assert con.execute("SELECT count(*) FROM orders").fetchall() == [(2,)]


def test_a_closed_connection_stops_the_cell_before_any_model_call(con, endpoint):
    con.close()
    with pytest.raises(agentnb.AgentError, match=r"`con` .*the connection is closed"):
        agentnb.solve("Sum the prices in `con`.", "assert total", {"con": con})
    assert not endpoint.requests


def test_a_connection_that_the_cell_does_not_name_stays_in_the_kernel(library, kernel, model):
    kernel.ok(f"import {library.__name__} as library\ncon = library.connect(':memory:')")
    kernel.ok("con.execute('CREATE TABLE orders AS SELECT 4711 AS price');")
    model.says(f"{TOTAL}\ntotal")
    run = kernel.execute("%%agent\nWhat was sold?").run
    assert (run.stop, "`-i con`" in run.reason) == ("withheld", True)
    assert not any(word in model.prompt(0) for word in ("`con`", "orders", "4711"))
    assert kernel.ok("%%agent -i con\nWhat was sold?").run.answer.summary == "4711"


def test_workbooks_and_parquet_folders_open_in_the_ordinary_way(model):
    pytest.importorskip("openpyxl")
    orders = pd.DataFrame({"city": ["Oslo", "Lima"], "price": [2.5, 4]})
    orders.to_excel("book.xlsx", index=False)
    orders.to_parquet("parts", partition_cols=["city"])
    model.says(
        "import pandas as pd\nn = (pd.read_excel('book.xlsx').price + pd.read_parquet('parts').price).sum()"
    )
    run = agentnb.solve("Sum them.", "assert n == 13", files=["book.xlsx", "parts"], share="schema")
    assert run.status == "passed"
    assert all(told in model.heard for told in ("city text, price number", "price double"))
    assert "Oslo" not in model.heard


@pytest.mark.parametrize(
    ("code", "warnings"),
    [
        (f"{TOTAL} + extra", []),
        (f"{TOTAL}\ncon.execute('SELECT * FROM orders').fetchone()", []),
        (f"{TOTAL}\ncon.execute('DELETE FROM orders')", ["edits-input"]),
        (f"{TOTAL}\ncon.close()", ["edits-input"]),
        ("total = 6.5", ["ignores-inputs"]),
    ],
)
def test_only_code_that_writes_to_a_connection_edits_it(con, code, warnings, model):
    model.says(code)
    run = agentnb.solve("Sum `con`, with `extra`.", "assert 6.49 < total < 6.51", {"con": con, "extra": 0})
    assert run.status == "passed", run.attempts
    assert [warning.kind for warning in run.warnings if warning.kind != "weak-tests"] == warnings, run.notes


def test_a_granted_database_has_the_commits_in_its_log_and_keeps_its_lock(con, library, model):
    name = library.__name__
    model.says(f"import {name}\ncon = {name}.connect('shop.db')\n{TOTAL}")
    run = agentnb.solve("Sum the prices.", "assert total == 6.5", files="shop.db", max_iters=1)
    assert (run.status, run.attempts[0].files) == ("passed", [])
    take_over = f"import {name}; {name}.connect('shop.db').execute('PRAGMA journal_mode = DELETE')"
    assert b"lock" in subprocess.run([sys.executable, "-c", take_over], capture_output=True).stderr

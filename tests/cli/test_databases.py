"""Steps on a real PostgreSQL, in each plain form and through the commands."""

import subprocess
import sys

import pytest

from agentnb.render.wording import as_cell, as_check_cell, as_plain_cell
from tests.database_servers import PASSWORD
from tests.notebooks import LOAD, agentnb, files_in, run_all, stored, write

# In a module of the team's, so that no word of the notebook says what these are.
WAREHOUSE = """
import os, ibis, pandas, psycopg, sqlalchemy
url = os.environ["WAREHOUSE"]
engine = sqlalchemy.create_engine(url.replace(":", "+psycopg:", 1))
connection, driver, backend = engine.connect(), psycopg.connect(url), ibis.connect(url)
"""
CONNECT = """import pandas as pd
from warehouse import backend, connection, driver, engine
def query(sql):
    return pd.read_sql(sql, engine)"""
READS = {name: f"pd.read_sql({{!r}}, {name})" for name in ("engine", "connection", "driver")}
READS["query"] = "query({!r})"
SUMS, TOTAL = "SELECT region, sum(amount) AS amount FROM orders GROUP BY 1", "SELECT sum(amount) FROM orders"
CHECK = f"""%%check
mine = pd.read_sql({SUMS!r}, connection)
---
assert mine.amount.sum() == backend.table("orders").amount.sum().execute()"""
STILL_THEIRS = """%%check
import warehouse
used = [backend, connection, driver, engine, query]
---
assert used[:4] == [warehouse.backend, warehouse.connection, warehouse.driver, warehouse.engine]
assert not connection.closed and not driver.closed"""


def step(name):
    """Its cell, whose code is in the store."""
    made, read = f"by_{name}", READS[name]
    code = f"import pandas as pd\n{made} = {read.format(SUMS)}"
    tests = f"assert {made}.amount.sum() == {read.format(TOTAL)}.iloc[0, 0]"
    return stored(f"From `{name}`, make `{made}`.", code, tests, [name], [made], "--no-audit")


@pytest.fixture
def shop(model, postgres, monkeypatch, tmp_path):
    regions = "(ARRAY['north', 'south'])[n % 2 + 1]"
    postgres.run(f"CREATE TABLE orders AS SELECT {regions} region, n amount FROM generate_series(1, 300) n")
    monkeypatch.setenv("WAREHOUSE", postgres.url("postgresql"))
    (tmp_path / "warehouse.py").write_text(WAREHOUSE)
    yield postgres
    assert not model.requests
    assert not any(PASSWORD.encode() in content for content in files_in(tmp_path).values())


def test_each_plain_form_runs_on_the_users_own_connection_and_leaves_it_open(shop, kernel):
    kernel.ok(CONNECT)
    for name in READS:
        run = kernel.ok(step(name)).run
        for form in (as_cell(run, run.code), as_plain_cell(run), as_check_cell(run)):
            kernel.ok(f"del by_{name}")
            kernel.ok(form)
            assert kernel.value(f"int(by_{name}.amount.sum())") == "45150"
    kernel.ok(STILL_THEIRS)


def test_both_exports_run(shop):
    path = write("book.ipynb", LOAD, CONNECT, *map(step, READS), CHECK, STILL_THEIRS)
    assert agentnb("export", path).exit_code == agentnb("export", path, "--module").exit_code == 0
    run_all("book.exported.ipynb")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "7 passed" in done.stdout, done.stdout


def test_verify_tells_drift_from_a_server_that_is_down(shop):
    connect = "import os, sqlalchemy\nengine = sqlalchemy.create_engine(os.environ['WAREHOUSE'])"
    path = write("book.ipynb", LOAD, connect, step("engine"))
    result = agentnb("verify", path, "--accept")
    assert (result.exit_code, "ran 2 statements" in result.stdout) == (0, True), result.output

    shop.run("UPDATE orders SET region = upper(region)")
    result = agentnb("verify", path)
    assert (result.exit_code, "'NORTH'" in result.stdout) == (1, True), result.output

    shop.server.stop()
    try:
        result = agentnb("verify", path)
    finally:
        shop.server.start()
    assert (result.exit_code, "database of `engine` cannot be used" in result.stdout) == (2, True)

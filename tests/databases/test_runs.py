"""A run on a live database, from the task to the record."""

import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psycopg
import psycopg2
import pytest
import sqlalchemy

from agentnb import AgentError, solve
from agentnb.record import to_json
from tests.database_servers import PASSWORD, PostgreSQL
from tests.scripted import code
from tests.servers import eventually

ORDERS = (
    "CREATE TABLE orders (id int, region varchar(9), amount int)",
    "INSERT INTO orders VALUES (1, 'Zanzibar', 10), (2, 'Zanzibar', 5), (3, 'Yukon', 7)",
)
SUMS = "SELECT region, sum(amount) AS amount FROM orders GROUP BY region ORDER BY region"
TESTS = 'expect(revenue).rows(2).unique("region")'
SLOW = {
    "postgresql": "SELECT count(*) FROM generate_series(1, 100000) a, generate_series(1, 100000) b",
    "mysql": "SELECT max(a.seq ^ b.seq) FROM seq_1_to_1000000 a, seq_1_to_1000000 b",
}


def reading(sql, name="revenue"):
    return code(f"import pandas as pd\n{name} = pd.read_sql({sql!r}, engine)")


def revenue(engine, tests=TESTS, **settings):
    return solve(
        "From `engine`, make `revenue`.", tests, {"engine": engine}, **{"review": "never"} | settings
    )


@pytest.fixture
def shop(postgres):
    postgres.run(*ORDERS)
    return postgres


def test_a_refused_and_a_wrong_statement_go_back_to_the_model_and_each_is_listed(model, database):
    database.run(*ORDERS)
    wrong = f"SELECT {'id, ' * 200}nil FROM orders"
    model.says(reading("DELETE FROM orders"), reading(wrong), reading(SUMS))
    run = revenue(database.engine())
    assert run.outputs["revenue"].amount.tolist() == [7, 15]
    assert "only a query that reads" in run.attempts[0].feedback
    assert any(told in run.attempts[1].feedback for told in ('"nil" does not exist', "Unknown column 'nil'"))
    listed = [[(query.sql, query.rows, bool(query.error)) for query in each.queries] for each in run.attempts]
    assert listed == [[("DELETE FROM orders", None, True)], [(wrong, None, True)], [(SUMS, 2, False)]]
    assert [warning.kind for warning in run.warnings if not warning.folded] == []
    assert any("cannot change the rows behind `engine`" in note for note in run.notes)


def test_looks_code_tests_and_audit_share_one_answer(model, shop):
    shop.run("CREATE SEQUENCE tickets")
    drawn = "SELECT random() AS a FROM orders"
    model.says(code(f"# look\nprint(pd.read_sql({drawn!r}, engine).a.sum())"), reading(drawn))
    run = revenue(shop.engine(), f"expect(revenue).equals(pd.read_sql({drawn!r}, engine))")
    assert run.looks[0].output.strip() == str(run.outputs["revenue"].a.sum())
    assert run.looks[0].queries == run.attempts[0].queries != []
    assert "unstable" not in {warning.kind for warning in run.warnings}


def test_a_replay_needs_no_model_sees_todays_rows_and_notices_drift(model, shop):
    model.says(reading("SELECT * FROM orders"))
    tests = 'expect(revenue).unique("id")'
    assert len(revenue(shop.engine(), tests, cache=True).outputs["revenue"]) == 3
    shop.run("ALTER TABLE orders ALTER amount TYPE text", "INSERT INTO orders VALUES (4, 'Yukon', '1')")
    again = revenue(shop.engine(), tests, offline=True, cache=True)
    assert (len(again.outputs["revenue"]), again.best.origin) == (4, "replay")
    assert "amount" in next(warning.message for warning in again.warnings if warning.kind == "drift")


def test_a_function_takes_its_engine_along_and_a_result_that_ignores_it_is_doubted(model, shop):
    engine = shop.engine()

    def fetch(sql):
        return pd.read_sql(sql, engine)

    for source, kinds in [(f"revenue = fetch({SUMS!r})", []), ("revenue = 1, 2", ["ignores-inputs"])]:
        model.says(code(source))
        run = solve(
            "With `fetch`, make `revenue`.", "assert len(revenue) == 2", {"fetch": fetch}, replay=False
        )
        assert [warning.kind for warning in run.warnings if warning.kind != "weak-tests"] == kinds


def test_a_function_that_the_code_made_reaches_the_database_in_the_tests_and_not_later(model, shop):
    model.says(
        code("import pandas as pd\ndef revenue():\n    return pd.read_sql('orders', engine).amount.sum()")
    )
    run = revenue(shop.engine(), "assert revenue() == 22")
    with pytest.raises(Exception, match="only while its cell runs"):
        run.outputs["revenue"]()


def test_the_code_cannot_ask_a_database_that_only_hidden_tests_have(model, shop, mariadb):
    truth = mariadb.engine()
    asking = f"from agentnb.databases import remote\nremote.ask({id(truth)}, 'dialect')"
    model.says(code(asking), reading(SUMS))
    inputs, hidden = {"engine": shop.engine(), "truth": truth}, "assert len(pd.read_sql('SELECT 1', truth))"
    run = solve("From `engine`, make `revenue`.", TESTS, inputs, hidden=hidden, audit=False)
    assert "was not given to this code" in run.attempts[0].error
    assert [query.sql for query in run.attempts[1].queries] == [SUMS, "SELECT 1"]


@pytest.mark.parametrize("way", ["engine", "connection", "psycopg"])
def test_no_address_or_password_is_in_the_sandbox_a_prompt_the_record_or_the_store(model, shop, way):
    source = """
import gc, os
os.environ.pop("SPARK_LOCAL_IP", None)  # pandera's, if an earlier test has had the sandbox import it
parts = [each for each in gc.get_objects() if str(type(each).__module__).startswith(("sqla", "agentnb.d"))]
seen = [repr(getattr(each, "__dict__", "")) for each in parts if not callable(each)]
revenue = " ".join([*seen, repr(engine), repr(getattr(engine, "url", "")), repr(os.environ)])
"""
    model.says(code(source))
    engine = shop.engine()
    with closing(psycopg.connect(shop.url("postgresql")) if way == "psycopg" else engine.connect()) as opened:
        run = revenue(engine if way == "engine" else opened, "assert revenue", audit=False)
    stored = [path.read_text() for path in Path(".agentnb").rglob("*") if path.is_file()]
    everything = " ".join([run.outputs["revenue"], json.dumps(to_json(run)), model.prompt(), *stored])
    assert [
        secret for secret in (PASSWORD, f":{shop.server.port}", "127.0.0.1") if secret in everything
    ] == []


def test_under_share_schema_no_value_or_server_message_reaches_the_model(model, shop):
    quoting = "first = pd.read_sql('orders', engine).region[0]\npd.read_sql(f'SELECT {first}()', engine)"
    model.says(
        code("# look\npd.read_sql('SELECT * FROM orders', engine)"),
        *(reading("SELECT region::int FROM orders"), code(quoting), reading("SELECT pg_sleep(1)")),
        reading(SUMS),
    )
    run = revenue(shop.engine(), share="schema")
    sent = " ".join(message.content for call in run.sent for message in call).lower()
    assert (run.status, "zanzibar" in sent, "invalid input" in sent) == ("passed", False, False)
    assert "InvalidTextRepresentation 22P02" in run.attempts[0].feedback
    assert "harmless built-in functions" in run.attempts[2].feedback
    assert "`pg_sleep`" in run.attempts[2].feedback


def test_a_server_that_is_down_or_goes_down_costs_no_attempt(model):
    with closing(PostgreSQL()) as server:
        engine = server.new_database().engine()
        model.says(reading("SELECT 1"))
        model.on_request = lambda *_: server.stop()
        for _ in ("while the model writes", "before it is asked"):
            with pytest.raises(
                AgentError, match=r"`engine` cannot be used: connecting to it failed"
            ) as raised:
                revenue(engine, "assert revenue == 0")
            assert PASSWORD not in str(raised.value)
        assert len(model.requests) == 1
        server.start()
        model.says(reading("SELECT 1"))
        assert revenue(engine, "assert len(revenue)").status == "passed"


def test_a_denied_table_stops_an_attempt_even_if_the_code_carries_on_but_not_a_look(model, shop):
    shop.run(f"CREATE USER {(user := f'nobody_{shop.name}')} PASSWORD '{PASSWORD}'")
    carrying_on = "import contextlib, pandas as pd\nrevenue = 0\nwith contextlib.suppress(Exception):\n"
    model.says(
        code("# look\npd.read_sql('SELECT * FROM orders', engine)"),
        code(f"{carrying_on}    revenue = len(pd.read_sql('SELECT * FROM orders', engine))"),
    )
    with pytest.raises(AgentError, match=r"role is denied \(permission denied for table orders\)"):
        revenue(shop.engine(user=user), "assert revenue == 0")
    assert "may not read this" in model.prompt()


def test_a_statement_past_the_time_limit_is_cancelled_on_the_server(model, database):
    database.run(*ORDERS)
    engine = database.engine()
    model.says(reading(SLOW[engine.dialect.name]), reading(SUMS))
    run = revenue(engine, timeout=2, audit=False)
    assert "cancelled on the server" in run.attempts[0].feedback
    assert "cancelled" in run.attempts[0].queries[0].error
    assert (run.status, database.running()) == ("passed", [])


def test_stop_cancels_the_statement_on_the_server(model, database):
    engine, main = database.engine(), threading.get_ident()
    model.says(reading(SLOW[engine.dialect.name]))

    def stop():
        eventually(lambda: any("FETCH" in sql or "max(" in sql for sql in database.running()))
        signal.pthread_kill(main, signal.SIGINT)

    threading.Thread(target=stop).start()
    assert revenue(engine, timeout=600).status == "interrupted"
    eventually(lambda: not database.running(), 10)


def test_too_many_rows_fail_with_advice_and_are_never_cut_short(model, shop):
    model.says(reading("SELECT * FROM orders"), reading(SUMS))
    run = revenue(shop.engine(), max_rows=2)
    assert "over 2 rows (`max_rows`). Aggregate" in run.attempts[0].feedback
    assert run.status == "passed"


def test_threads_may_ask_at_once(model, shop):
    source = """
from concurrent.futures import ThreadPoolExecutor
import pandas as pd
with ThreadPoolExecutor(20) as pool:
    revenue = list(pool.map(lambda n: int(pd.read_sql_query(f"SELECT {n} AS n", engine).n[0]), range(300)))
"""
    model.says(code(source))
    run = revenue(shop.engine(), "assert revenue == list(range(300))", audit=False, max_iters=1)
    assert (run.status, len(run.best.queries), run.best.queries[-1].sql) == ("passed", 201, "-- and 100 more")


@pytest.mark.parametrize("closing_it", ["engine.close()", "with engine: pass"])
def test_code_that_would_close_the_users_connection_goes_back_to_the_model(model, shop, closing_it):
    with shop.engine().connect() as alchemy, psycopg.connect(shop.url("postgresql")) as plain:
        for connection in (alchemy, plain):
            model.says(closing_it, reading(SUMS))
            run = revenue(connection, audit=False, replay=False)
            assert (run.status, "has to stay open" in run.attempts[0].error) == ("passed", True)


def test_fetched_rows_are_data_and_a_repeated_draw_is_doubted(model, shop):
    source = """
import sqlalchemy
with engine.connect() as connection:
    draws = [connection.exec_driver_sql("SELECT random()").scalar() for _ in range(2)]
    rows = connection.execute(sqlalchemy.text("SELECT id, region FROM orders WHERE id = 3")).all()
revenue = [*rows, rows[0]._mapping]
"""
    model.says(code(source))
    run = revenue(shop.engine(), "assert revenue == [(3, 'Yukon'), {'id': 3, 'region': 'Yukon'}]")
    row, mapping = run.outputs["revenue"]
    assert (type(row), row.region, mapping["id"]) == (sqlalchemy.Row, "Yukon", 3)
    assert "repeated-draw" in {warning.kind for warning in run.warnings}


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_code_that_would_fail_or_do_harm_on_the_users_connection_fails_here(model, shop, driver):
    closed = "with engine.cursor() as cursor:\n    cursor.execute('SELECT 1')\nrevenue = cursor.fetchall()"
    chained = "revenue = engine.cursor().execute('SELECT %s', (1,)).fetchall()"
    model.says(code("engine.rollback()"), code(closed), code(chained))
    with closing(driver.connect(shop.url("postgresql"))) as connection:
        ended, late, last = revenue(connection, "assert revenue", audit=False, max_iters=3).attempts
    assert ("colleague's transaction" in ended.error, "cursor is closed" in late.error) == (True, True)
    assert last.passed == (driver is psycopg)


def test_an_object_that_holds_the_password_beside_its_engine_is_refused(model, shop):
    options = psycopg.conninfo.conninfo_to_dict(shop.url("postgresql"))
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=options)
    with pytest.raises(AgentError, match="`engine` holds its database's password"):
        revenue(SimpleNamespace(engine=engine, options=options))


def test_a_server_that_stops_answering_costs_no_attempt(model, shop):
    model.says(reading(SLOW["postgresql"]))
    working = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'FETCH%'"

    def freeze():
        [(pid,)] = eventually(lambda: shop.run(working))
        os.kill(pid, signal.SIGSTOP)
        return pid

    with ThreadPoolExecutor() as pool:
        frozen = pool.submit(freeze)
        try:
            with pytest.raises(AgentError, match="does not answer"):
                revenue(shop.engine(), timeout=5)
        finally:
            os.kill(frozen.result(), signal.SIGCONT)
    assert len(model.requests) == 1


def test_the_missing_extra_is_named(model, shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(AgentError, match=r"needs sqlglot .* extra `databases`"):
        revenue(shop.engine())


def test_in_a_notebook_only_backticks_or_a_flag_grant_a_database(kernel, model, shop):
    kernel.ok(f"import pandas as pd, sqlalchemy\nengine = sqlalchemy.create_engine({shop.url()!r})")
    kernel.ok("def fetch(sql):\n    return pd.read_sql(sql, engine)")
    for name, source in [("engine", reading(SUMS)), ("fetch", code(f"revenue = fetch({SUMS!r})"))]:
        model.says(source)
        run = kernel.execute(f"%%agent\nWith {name}, make `revenue`.\n---\n{TESTS}").run
        assert (run.stop, f"-i {name}" in run.reason, run.best.queries) == ("withheld", True, [])
        model.says(source)
        assert kernel.ok(f"%%agent -i {name}\nWith {name}, make `revenue`.\n---\n{TESTS}").run.best.queries
        kernel.ok("del revenue")
    kernel.ok("table = pd.DataFrame({'a': [1]})\ntable.attrs['from'] = engine")
    model.says(code("n = len(table)"))
    assert "add `-i table`" in str(kernel.execute("%%agent\nCount it as `n`.\n---\nassert n").error)

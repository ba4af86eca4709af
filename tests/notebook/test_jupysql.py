"""Results and connections of the real JupySQL."""

import sqlite3
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import agentnb
from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.sql_names import sql_connections
from agentnb.guest.jobs.edits import has_changed
from agentnb.review.damage.alter_inputs import altered
from agentnb.values.comparing.content import content_digest
from agentnb.values.describing.describe import describe, whole
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.packing.sample import sample_of
from agentnb.values.table import column_labels
from tests import notebooks
from tests.database_servers import PASSWORD
from tests.values.snapshots.test_connections import copied, packed

sa, duckdb, _ = map(pytest.importorskip, ("sqlalchemy", "duckdb", "polars"))

# JupySQL cannot be imported beside a pyspark that lacks grpcio.
LOAD = """import sys
sys.modules["pyspark"] = None
%load_ext sql
del sys.modules["pyspark"]"""
ORDERS = (
    "CREATE TABLE orders (id INTEGER, city TEXT, price DECIMAL(6, 2), day DATE, password TEXT)",
    "INSERT INTO orders VALUES "
    + ", ".join(f"({n}, 'city {n % 3}', {n}.25, '2024-01-{n + 1:02}', 'tulip-{n}-horse')" for n in range(30))
    + ", (30, NULL, NULL, NULL, NULL)",
)
ALL = "SELECT * FROM orders ORDER BY id"


@pytest.fixture
def connect(monkeypatch):
    """Gives what `%sql TARGET` would: a function that runs statements there."""
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyspark.sql", None)
        pytest.importorskip("sql")
    from sql import _current
    from sql.connection import ConnectionManager
    from sql.run.run import run_statements

    config = SimpleNamespace(
        autocommit=True, autolimit=0, displaylimit=10, style="DEFAULT", feedback=0, autopandas=0, autopolars=0
    )
    _current._set_sql_magic(config)

    def connected(target, alias=None, autocommit=True):
        config.autocommit = autocommit
        connection = ConnectionManager.set(target, False, alias=alias, config=config)

        def run(text):
            return run_statements(connection, text, config)

        run.connection, _ = connection, list(map(run, ORDERS))
        return run

    yield connected
    ConnectionManager.close_all()
    ConnectionManager.current = None


@pytest.fixture(
    params=["sqlite://", "duckdb://", "sqlite3", "duckdb", pytest.param("postgres", marks=pytest.mark.heavy)]
)
def sql(request, connect):
    if request.param == "postgres":
        return connect(request.getfixturevalue("postgres").url())
    library = {"sqlite3": sqlite3, "duckdb": duckdb}.get(request.param)
    return connect(library.connect(":memory:") if library else request.param)


def test_the_copy_of_a_result_reads_as_a_fresh_result_does(sql):
    for text in (ALL, "SELECT id, id FROM orders WHERE id < 2 ORDER BY 1", f"{ALL} LIMIT 0"):
        result = sql(text)
        copy = copied(result)
        for read in (
            len,
            lambda r: [(type(row), tuple(row)) for row in r],
            lambda r: (type(r.keys), list(r.keys), r.field_names),
            lambda r: (r.dict(), list(r.dicts()), r.csv()),
        ):
            assert read(copy) == read(sql(text)) == read(result)
        pd.testing.assert_frame_equal(copy.DataFrame(), sql(text).DataFrame())
        assert not has_changed(copied(result), copy)
    copy, fresh = copied(sql(ALL)).PolarsDataFrame(), sql(ALL).PolarsDataFrame()
    assert (copy.schema, copy.rows()) == (fresh.schema, fresh.rows())
    assert not any(word.encode() in packed(result) for word in (PASSWORD, "127.0.0.1"))


def test_a_result_has_all_its_rows_whatever_came_between_and_so_do_the_others(sql):
    older, framed = sql(ALL), sql(f"{ALL} DESC")
    framed.DataFrame()
    assert len(copied(framed)) == 31
    last = sql("SELECT id FROM orders ORDER BY id")
    assert [row[0] for row in copied(older)] == [row[0] for row in older] == [*range(31)]
    assert [row[0] for row in last] == [*range(31)]


def test_a_result_outlives_its_table_and_a_write_is_never_repeated(connect):
    sql = connect("duckdb://", autocommit=False)
    written = sql("INSERT INTO orders SELECT * FROM orders RETURNING id")
    len(fetched := sql(ALL))
    with pytest.raises(Exception, match="Run its `%sql` again"):
        packed(written)
    assert len(sql(ALL)) == 62
    sql("DROP TABLE orders")
    assert len(copied(fetched).DataFrame()) == 62


def test_a_result_is_a_table_and_is_not_fetched_until_it_is_read(sql):
    result = sql(ALL)
    assert column_labels([result]) == {"id", "city", "price", "day", "password"}
    assert "id, city, price" in kind_of(result).listing(result, set(), 200)
    assert len(result._results) == 2
    told = describe(result, sample=True)
    assert all(part in told for part in ("31 rows, 5 columns", "- city: str, 1 null, values 'city 0'"))
    assert "tulip" not in told
    agentnb.expect(result).rows(31).unique("id").sums_to("price", 442.5)
    with pytest.raises(AssertionError, match="null"):
        agentnb.expect(result).no_nulls("city")
    part, total = sample_of(result, 5, 2**20)
    assert (len(copied(part).DataFrame()), total) == (5, 31)
    assert set(map(tuple, part)) < set(map(tuple, result))
    assert altered(copied(result)).DataFrame().id.max() == 61
    assert content_digest(result) == content_digest(sql(ALL)) != content_digest(sql(f"{ALL} LIMIT 9"))
    assert whole(sql("SELECT id FROM orders WHERE id = 7")) == "a table\nid\n7"


def test_cells_of_any_type_travel_as_they_are(connect, postgres):
    mixed = connect("sqlite://")("SELECT 1 AS n UNION ALL SELECT 'two' UNION ALL SELECT x'ff'")
    rare = connect(postgres.url())(
        """SELECT gen_random_uuid(), '{"a": [1, "b"]}'::json, int4range(1, 3), 'NaN'::numeric, 1e40"""
    )
    for result in (mixed, rare):
        assert repr(list(copied(result))) == repr(list(result))
        assert "e.g." in describe(result, sample=True)


@pytest.mark.parametrize("target", ["sqlite://", "duckdb://"])
def test_a_variable_that_holds_a_connection_travels_and_leaves_the_last_result_whole(connect, target):
    sql = connect(target)
    repr(shown := sql(ALL))
    copy = copied(sql.connection)
    assert len(pd.read_sql(ALL, copy.connection_sqlalchemy)) == len(copy.raw_execute(ALL).fetchall()) == 31
    assert "orders: 31 rows" in describe(sql.connection, sample=False)
    assert [row.id for row in shown] == [*range(31)]


@pytest.mark.parametrize(
    ("line", "text", "granted"),
    [
        ("", "Count the orders in `%sql`.", ["sql_connection"]),
        ("-i %sql", "Count the orders.", ["sql_connection"]),
        ("", "Count the orders in `shop`.", ["shop"]),
        ("-i shop", "Count the orders.", ["shop"]),
        ("", "Count the orders in shop, with %sql.", []),
        ("", "Zähle die Bestellungen als `shop`.\n---\nassert shop == pd.Series([1]).sum()", []),
        ("", "Count `shop`, as `n`.\n---\nassert n == len(pd.read_sql('orders', shop))", ["shop"]),
        ("-o shop", "Count the orders for `shop`.", []),
    ],
)
def test_only_backticks_or_a_flag_grant_a_connection(connect, line, text, granted):
    connect("sqlite://", alias="shop")
    cell = parse_cell(text)
    assert list(sql_connections(cell.task, parse_flags(line), {}, cell.suite)) == granted


def test_sql_with_no_connection_says_so():
    with pytest.raises(agentnb.AgentError, match="has no connection"):
        sql_connections("Count the orders in `%sql`.", parse_flags(""), {})


def test_code_for_a_result_runs_in_the_kernel_and_drift_is_noticed(kernel, model, postgres):
    postgres.run(*ORDERS)
    kernel.ok(f"{LOAD}\n%sql {postgres.url()}\norders = %sql {ALL}")
    cell = "%%agent\nSum the prices, as `total`.\n---\nassert total > 0"
    model.says("print(orders.dict()['password'])\ntotal = 0", "total = orders.DataFrame().price.sum()")
    assert kernel.ok(cell, "a").run.status == "passed"
    assert "JupySQL ResultSet" in model.prompt(0)
    assert not any(secret in model.heard for secret in ("tulip", PASSWORD))
    (inserted,) = kernel.ok("%agent insert").inserted
    kernel.ok(f"del total\n{inserted}")
    assert kernel.value("total") == repr(Decimal("442.50"))
    kernel.ok("%%check\n---\nexpect(orders).rows(31).unique('id')")
    kernel.ok(f"orders = %sql {ALL} LIMIT 5")
    assert "drift" in [warning.kind for warning in kernel.ok(cell, "a").run.warnings]


def test_steps_on_the_current_connection_and_an_alias_replay_and_export(model, monkeypatch):
    monkeypatch.setenv("AGENTNB_AUDIT", "off")
    setup = "\n".join(f"%sql {text}" for text in ORDERS)
    path = notebooks.write(
        "orders.ipynb",
        notebooks.LOAD,
        f"{LOAD}\nimport pandas as pd",
        f"%sql sqlite:// --alias old\n{setup}\n%sql DELETE FROM orders WHERE id > 9",
        f"%sql duckdb://\n{setup}\n%sql {ALL}",
        "%%agent\nCount the orders in `%sql`, as `now`.\n---\nassert now == 31",
        f"%%agent\nCount the orders in `old`, as `then`.\n---\nassert then == len(pd.read_sql({ALL!r}, old))",
        "assert (now, then) == (31, 10) and not {'old', 'sql_connection'} & globals().keys()",
    )
    model.says(f"now = len(pd.read_sql({ALL!r}, sql_connection))", f"then = len(pd.read_sql({ALL!r}, old))")
    notebooks.run_all(path)
    notebooks.run_all(path)
    assert len(model.requests) == 2
    assert notebooks.agentnb("export", path, "-o", "plain.ipynb").exit_code == 0
    assert "%%agent" not in Path("plain.ipynb").read_text()
    notebooks.run_all(Path("plain.ipynb"))


def test_a_live_connection_of_sql_is_reached_only_when_named_and_keeps_its_password(kernel, model, postgres):
    postgres.run(*ORDERS)
    kernel.ok(f"{LOAD}\nimport pandas as pd\n%sql {postgres.url()}")
    kernel.ok("from sql.connection import ConnectionManager as Manager\nheld = Manager.current")
    for name, connection in (("%sql", "sql_connection"), ("held", "held.connection_sqlalchemy")):
        model.says(f"len(pd.read_sql('SELECT id FROM orders', {connection}))")
        run = kernel.ok(f"%%agent\nHow many orders are in `{name}`?").run
        assert (run.answer.summary, [query.rows for query in run.attempts[0].queries][-1]) == ("31", 31)
        assert [warning.kind for warning in run.warnings] == ["unchecked"]
        (inserted,) = kernel.ok("%agent insert").inserted
        assert kernel.ok(inserted).contents("execute_result")[0]["data"]["text/plain"] == "31"
    assert kernel.execute("%%agent\nAnd how many now?").run.stop == "withheld"
    assert PASSWORD not in model.heard

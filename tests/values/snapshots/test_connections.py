"""A connection's copy sees what the connection does, and the connection notices nothing."""

import datetime as dt
import sqlite3
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import agentnb
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.describing.describe import describe
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.packing.pack import unpack
from agentnb.values.snapshots.engines import same_database


def packed(value, limit=2**28):
    return b"".join(kind_of(value).pack(value, limit).chunks)


def copied(value):
    return unpack(memoryview(bytearray(packed(value))))


def rows(connection, sql):
    return [tuple(row) for row in connection.execute(sql).fetchall()]


@pytest.fixture
def duckdb():
    return pytest.importorskip("duckdb")


@pytest.fixture(params=["sqlite3", "duckdb"])
def connect(request):
    return pytest.importorskip(request.param).connect


@pytest.fixture(params=[":memory:", "shop.db"])
def shop(connect, request):
    connection = connect(request.param)
    for sql in (
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, city TEXT, price DOUBLE)",
        "INSERT INTO orders VALUES (1, 'Oslo', 2.5), (2, 'Lima', NULL)",
        "CREATE VIEW paid AS SELECT * FROM orders WHERE price > 0",
        "CREATE TEMP TABLE picks AS SELECT 7 AS n",
        "CREATE TEMP VIEW twice AS SELECT 2 * n AS n FROM picks",
        "ATTACH ':memory:' AS old",
        'CREATE TABLE old."a b" AS SELECT 3 AS n',
    ):
        connection.execute(sql)
        connection.commit()
    yield connection
    connection.close()


def test_the_copy_has_uncommitted_rows_and_the_transaction_stays_open(shop):
    shop.execute("BEGIN")
    shop.execute("INSERT INTO orders VALUES (3, 'Pune', 4)")
    copy = copied(shop)
    assert "3 rows" in describe(shop, sample=False)
    assert type(copy) is type(shop)
    for source in ("orders", "paid", "picks", "twice", 'old."a b"'):
        assert rows(copy, f"SELECT * FROM {source}") == rows(shop, f"SELECT * FROM {source}") != []
    assert rows(copy.cursor(), "SELECT count(*) FROM orders") == [(3,)]
    shop.rollback()
    assert rows(shop, "SELECT count(*) FROM orders") == [(2,)]


def test_the_copy_keeps_constraints_and_live_views(shop):
    copy = copied(shop)
    copy.execute("INSERT INTO orders VALUES (9, 'Rome', 1)")
    assert (len(rows(copy, "SELECT * FROM paid")), len(rows(shop, "SELECT * FROM paid"))) == (2, 1)
    with pytest.raises(Exception, match=r"(?i)constraint"):
        copy.execute("INSERT INTO orders VALUES (1, 'Rome', 1)")


@pytest.mark.parametrize(
    ("sql", "same"),
    [
        ("SELECT * FROM paid", True),
        ("CREATE TEMP TABLE mine AS SELECT * FROM orders", True),
        ("UPDATE orders SET price = 3 WHERE id = 1", False),
        ("DELETE FROM picks", False),
        ("CREATE TABLE more (n INTEGER)", False),
        ("DROP VIEW paid", False),
    ],
)
def test_reading_is_told_from_writing(connect, sql, same):
    connection = connect(":memory:")
    connection.execute("CREATE TABLE orders AS SELECT 1 AS id, 2 AS price")
    connection.execute("CREATE VIEW paid AS SELECT * FROM orders")
    connection.execute("CREATE TEMP TABLE picks AS SELECT 1 AS n")
    before, after = copied(connection), copied(connection)
    after.execute(sql).fetchone()
    assert same_database(before, after) is same


def test_an_empty_database_travels_and_a_closed_one_says_so(connect):
    connection = connect(":memory:")
    assert rows(copied(connection), "SELECT 1") == [(1,)]
    connection.close()
    with pytest.raises(Unsupported, match=r"closed\. Connect again"):
        packed(connection)


def test_a_database_over_the_limit_is_refused_and_stays_usable(connect):
    connection = connect(":memory:")
    numbers = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 600)"
    connection.execute("BEGIN")
    connection.execute(f"CREATE TABLE t AS {numbers} SELECT a.n FROM c a, c b")
    with pytest.raises(Unsupported, match="Query the rows that the task needs"):
        packed(connection, 100_000)
    assert "360,000 rows" in describe(connection, sample=False)
    connection.commit()
    assert rows(connection, "SELECT count(*) FROM t") == [(360_000,)]


def test_a_function_takes_its_connection_along(shop):
    assert copied(lambda: shop.execute("SELECT count(*) FROM orders").fetchall())() == [(2,)]


def test_values_are_told_only_when_they_may_be(shop):
    told, withheld = describe(shop, sample=True), describe(shop, sample=False)
    assert "e.g. 1, 'Oslo', 2.5" in told
    assert "- orders: 2 rows, 3 columns: id INTEGER, city " in withheld
    assert "- paid: view, 3 columns" in withheld
    assert '"a b": 1 row' in withheld
    assert "Oslo" not in withheld


def test_among_many_tables_and_columns_those_of_the_task_come_first():
    connection = sqlite3.connect(":memory:")
    for n in range(200):
        connection.execute(f"CREATE TABLE t{n} ({', '.join(f'c{i} TEXT' for i in range(300))})")
    text = describe(connection, sample=True, mentioned=["T150", "c299"])
    first = text.splitlines()[1]
    assert first.startswith("- t150: 0 rows, 300 columns: c0 TEXT")
    assert ", c299 TEXT, and " in first
    assert " more: t" in text.splitlines()[-1]


def test_sqlite_keeps_its_log_its_factories_and_its_pending_rows():
    connection = sqlite3.connect("a.db", detect_types=sqlite3.PARSE_DECLTYPES)
    connection.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE t (day DATE, word TEXT);"
        "INSERT INTO t VALUES ('2024-01-02', 'a'), ('2024-01-03', 'b'), ('2024-01-04', 'c');"
        "CREATE VIRTUAL TABLE temp.found USING fts5(word); INSERT INTO found VALUES ('red fox')"
    )
    connection.row_factory, connection.text_factory = sqlite3.Row, bytes
    connection.create_function("shout", 1, str.upper)
    pending = connection.execute("SELECT word FROM t")
    pending.fetchone()
    copy = copied(connection)
    assert dict(copy.execute("SELECT * FROM t").fetchone()) == {"day": dt.date(2024, 1, 2), "word": b"a"}
    assert rows(copy, "SELECT * FROM found('fox')") == [(b"red fox",)]
    assert "cannot be used here: shout." in describe(connection, sample=False)
    assert [row["word"] for row in pending] == [b"b", b"c"]


def test_uncommitted_rows_that_sqlite_cannot_give_are_not_left_out_silently():
    source, connection = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    source.execute("CREATE TABLE t (n)")
    connection.deserialize(source.serialize())
    connection.execute("INSERT INTO t VALUES (1)")
    with pytest.raises(Unsupported, match="commit"):
        packed(connection)
    connection.commit()
    assert rows(copied(connection), "SELECT * FROM t") == [(1,)]


def test_every_duckdb_type_arrives_exactly(duckdb):
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS FROM test_all_types()")
    copy = copied(connection)
    for sql in ("DESCRIBE t", "SELECT COLUMNS(*)::VARCHAR FROM t"):
        assert rows(copy, sql) == rows(connection, sql)


def test_duckdb_brings_frames_files_functions_schemas_and_settings(duckdb):
    Path("a.csv").write_text("n\n1\n2\n")
    connection = duckdb.connect("shop.duckdb")
    connection.register("frame", pd.DataFrame({"size": pd.Categorical(["s", "l"], ["s", "l"])}))
    connection.create_function("triple", lambda n: 3 * n, ["BIGINT"], "BIGINT")
    connection.execute(
        """CREATE VIEW file AS FROM 'a.csv'; CREATE VIEW tripled AS SELECT triple(n) n FROM file;
        CREATE SCHEMA s; CREATE TYPE mood AS ENUM ('canary', 'sad'); CREATE SEQUENCE ids;
        CREATE TABLE s.t (id INT DEFAULT nextval('ids'), m mood, next INT AS (id + 1));
        INSERT INTO s.t (m) VALUES ('sad'); CREATE MACRO half(x) AS x / 2;
        CREATE MACRO above(x) AS TABLE FROM s.t WHERE id > x;
        CREATE TABLE staff (id INT PRIMARY KEY, boss INT REFERENCES staff (id));
        INSERT INTO staff VALUES (1, NULL); INSERT INTO staff VALUES (2, 1);
        SET VARIABLE least = 1; CREATE VIEW big AS FROM staff WHERE id > getvariable('least');
        SET TimeZone = 'Asia/Tokyo'; SET search_path = 's,main'"""
    )
    queries = [
        *("FROM frame ORDER BY size", "FROM file", "FROM tripled", "FROM t", "FROM shop.s.t", "FROM staff"),
        *("FROM big", "FROM above(0)", "SELECT half(3), 'sad'::mood::VARCHAR", "SHOW TABLES"),
        "SELECT (TIMESTAMPTZ '2024-01-01 00:00:00+00')::VARCHAR",
    ]
    expected, copy = [rows(connection, sql) for sql in queries], copied(connection)
    told = describe(connection, sample=False)
    Path("a.csv").unlink()
    assert [rows(copy, sql) for sql in queries] == expected
    assert rows(copy, "SELECT nextval('ids')") == [(2,)]
    assert "cannot be used here: the function triple." in told
    assert "m ENUM," in told
    assert "canary" not in told


def test_no_duckdb_credential_or_path_is_copied_or_told(duckdb):
    Path("canary-path.csv").write_text("n\n1\n")
    connection = duckdb.connect()
    connection.execute(
        """CREATE SECRET (TYPE http, BEARER_TOKEN 'canary-secret'); SET VARIABLE key = 'canary-variable';
        CREATE VIEW v AS FROM 'canary-path.csv'; CREATE MACRO far() AS TABLE FROM 'canary-path.csv';
        ATTACH 'canary-file.duckdb' AS near; CREATE TABLE near.t AS SELECT 1 n"""
    )
    told = describe(connection, sample=True)
    assert b"canary" not in packed(connection) + told.encode()
    assert "the macro far" in told
    assert rows(copied(connection), "FROM v, near.t") == [(1, 1)]


def test_a_view_that_fails_does_not_abort_a_duckdb_transaction(duckdb):
    Path("a.csv").write_text("n\nx\n")
    Path("gone.csv").write_text("n\n1\n")
    connection = duckdb.connect()
    connection.execute("CREATE VIEW bad AS SELECT n::INT FROM 'a.csv'; CREATE VIEW gone AS FROM 'gone.csv'")
    Path("gone.csv").unlink()
    connection.execute("BEGIN; CREATE TABLE t AS SELECT 1")
    assert rows(copied(connection), "FROM t") == [(1,)]
    told = describe(connection, sample=True)
    assert "the view bad, until the open transaction ends, the view gone, which cannot be read" in told
    connection.commit()
    with pytest.raises(Unsupported, match=r"view bad cannot be read .*Mend it or drop it"):
        packed(connection)


def test_rows_that_duckdb_has_yet_to_hand_over_are_not_lost(duckdb):
    connection = duckdb.connect()
    connection.execute("FROM range(3)").fetchone()
    with pytest.raises(Unsupported, match=r"`fetchall\(\)` or `abort\(\)`"):
        packed(connection)
    assert connection.fetchall() == [(1,), (2,)]


DUCKDB_SAME = {
    "numbers and dates in variables": (
        "SET VARIABLE cut = 0.1::DOUBLE + 0.2; SET VARIABLE days = [DATE '2024-01-31']; SET VARIABLE k = ''",
        "SELECT getvariable('cut'), getvariable('DAYS'), typeof(getvariable('cut')), getvariable('none')",
    ),
    "a macro that reads one": ("SET VARIABLE n = 5; CREATE MACRO f() AS getvariable('n')", "SELECT f()"),
    "a switch": ("SET scalar_subquery_error_on_multiple_rows = false", "SELECT (FROM range(1, 3))"),
    "an order": (
        "SET default_order = 'desc'; SET integer_division = true",
        "SELECT range / 2 FROM range(5) ORDER BY 1",
    ),
    "overloads": ("CREATE MACRO f(a) AS 1, (a, b) AS 2", "SELECT f(0), f(0, 0)"),
    "table overloads": (
        "CREATE MACRO f(a) AS TABLE (SELECT 1), (a, b) AS TABLE (SELECT 2)",
        "FROM f(0), f(0, 0)",
    ),
    "a macro with a built-in name": ("CREATE MACRO upper(s) AS 'mine'", "SELECT upper('a')"),
    "a comment": (
        "CREATE TABLE t (n INT); COMMENT ON COLUMN t.n IS 'it''s kg'",
        "SELECT comment FROM duckdb_columns() WHERE table_name = 't'",
    ),
    "a table that refers to itself": (
        """CREATE TABLE t (id INT PRIMARY KEY, boss INT REFERENCES t (id), s TEXT COLLATE NOCASE DEFAULT 'A');
        INSERT INTO t (id) VALUES (1); INSERT INTO t (id, boss) VALUES (2, 1)""",
        "INSERT INTO t (id) VALUES (3); SELECT count(*) FROM t WHERE s = 'a'",
    ),
    "a default from a macro": (
        "CREATE MACRO seven() AS 7; CREATE TABLE t (a INT, b INT DEFAULT seven())",
        "INSERT INTO t (a) VALUES (1); FROM t",
    ),
    "a view over a macro that stays": (
        "CREATE MACRO upper(s) AS (SELECT n FROM 'a.csv'); CREATE VIEW v AS SELECT upper('a') u",
        "FROM v",
    ),
}
DUCKDB_LOUD = {
    "text in a variable": ("SET VARIABLE city = 'Oslo'", "SELECT 1 WHERE getvariable('City') = 'Oslo'"),
    "a macro that reads it": ("SET VARIABLE c = 'x'; CREATE MACRO f() AS getvariable('c')", "SELECT f()"),
    "a macro with a built-in name": ("CREATE MACRO upper(s) AS (SELECT n FROM 'a.csv')", "SELECT upper('a')"),
    "a table macro with one": (
        "CREATE MACRO range(k) AS TABLE FROM 'a.csv'",
        "SELECT count(*) FROM range(5)",
    ),
    "a view that hides a table": (
        "CREATE TABLE t AS SELECT 5 n; CREATE TEMP VIEW t AS FROM 'a.csv'; BEGIN",
        "SELECT count(*) FROM t",
    ),
}


@pytest.mark.parametrize(("setup", "sql"), DUCKDB_SAME.values(), ids=DUCKDB_SAME)
def test_a_duckdb_copy_gives_the_same_answer(duckdb, setup, sql):
    Path("a.csv").write_text("n\n1\n")
    connection = duckdb.connect().execute(setup)
    assert rows(copied(connection), sql) == rows(connection, sql)


@pytest.mark.parametrize(("setup", "sql"), DUCKDB_LOUD.values(), ids=DUCKDB_LOUD)
def test_a_duckdb_copy_fails_where_it_would_give_another_answer(duckdb, setup, sql):
    Path("a.csv").write_text("n\n1\n")
    connection = duckdb.connect().execute(setup)
    with pytest.raises(duckdb.Error, match="stayed in the notebook"):
        rows(copied(connection), sql)
    assert rows(connection, sql)


def test_a_python_function_that_overloads_one_of_duckdbs_is_not_replaced_by_it(duckdb):
    connection = duckdb.connect()
    connection.create_function("round", lambda text: "mine", ["VARCHAR"], "VARCHAR")
    with pytest.raises(duckdb.Error, match="round stayed in the notebook"):
        rows(copied(connection), "SELECT round('1.5')")


def test_a_registered_stream_still_has_its_rows_after_the_copy(duckdb):
    connection = duckdb.connect()
    connection.register("stream", pa.table({"n": [1, 2]}).to_reader())
    assert rows(copied(connection), "FROM stream") == rows(connection, "FROM stream") == [(1,), (2,)]


def test_a_relation_brings_its_connections_time_zone_and_variables(duckdb, model):
    connection = duckdb.connect().execute("SET TimeZone = 'Asia/Tokyo'; SET VARIABLE shift = 2")
    times = connection.sql("SELECT TIMESTAMPTZ '2024-01-01 00:00:00+00' AS t")
    model.says("""hour = times.project("hour(t) + getvariable('shift')").fetchall()[0][0]""")
    run = agentnb.solve("Find the `hour` in `times`.", "assert hour != 0", {"times": times}, audit=False)
    assert run.value == 11


SQLITE_SAME = {
    "a pragma": (
        "PRAGMA reverse_unordered_selects = ON; CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)",
        "SELECT * FROM t",
    ),
    "LIKE by case": ("PRAGMA case_sensitive_like = ON", "SELECT 'a' LIKE 'A', 'a' LIKE 'a'"),
    "the last rowid": ("CREATE TABLE t (n); INSERT INTO t (rowid) VALUES (41)", "SELECT last_insert_rowid()"),
    "a temporary table's rowids": (
        "CREATE TEMP TABLE t (n); INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE n = 1",
        "SELECT rowid, n FROM t",
    ),
    "its sequence": (
        "CREATE TEMP TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (9); DELETE FROM t",
        "INSERT INTO t VALUES (NULL) RETURNING id",
    ),
    "one with no rowid": (
        "CREATE TEMP TABLE t (n PRIMARY KEY, twice AS (2 * n)) WITHOUT ROWID; INSERT INTO t VALUES (3)",
        "SELECT * FROM t",
    ),
    "a temporary trigger on a stored table": (
        "CREATE TABLE t (n); CREATE TEMP TRIGGER skip BEFORE INSERT ON t BEGIN SELECT raise(IGNORE); END",
        "INSERT INTO t VALUES (1) RETURNING n",
    ),
}


@pytest.mark.parametrize(("setup", "sql"), SQLITE_SAME.values(), ids=SQLITE_SAME)
def test_a_sqlite_copy_gives_the_same_answer(setup, sql):
    connection = sqlite3.connect(":memory:")
    connection.executescript(setup)
    assert rows(copied(connection), sql) == rows(connection, sql)


@pytest.mark.parametrize(
    ("name", "arity", "sql"),
    [
        ("lower", 1, "SELECT lower('É')"),
        ("like", 2, "SELECT 'É' LIKE 'é'"),
        ("round", -1, "SELECT round(2.5)"),
    ],
)
def test_a_function_that_hides_one_of_sqlites_is_not_replaced_by_it(name, arity, sql, capsys):
    connection = sqlite3.connect(":memory:")
    connection.create_function(name, arity, lambda *_: "mine")
    assert rows(connection, sql) == [("mine",)]
    with pytest.raises(sqlite3.OperationalError):
        rows(copied(connection), sql)
    assert f"{name} stayed in the notebook" in capsys.readouterr().err


def test_a_temporary_table_that_needs_a_function_is_not_left_out_silently():
    connection = sqlite3.connect(":memory:")
    connection.create_function("fine", 1, bool, deterministic=True)
    connection.executescript("CREATE TABLE t (n); CREATE TEMP TABLE t (n CHECK (fine(n)))")
    with pytest.raises(sqlite3.OperationalError, match="fine"):
        copied(connection)


def test_a_replaced_collation_and_an_authorizer_that_hides_a_column_are_refused():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (name, salary)")
    for verdict in (sqlite3.SQLITE_IGNORE, sqlite3.SQLITE_DENY):
        connection.set_authorizer(lambda *asked, verdict=verdict: verdict * ("salary" in asked))
        with pytest.raises(Unsupported, match="authorizer hides a column"):
            packed(connection)
    connection.set_authorizer(None)
    connection.create_collation("NOCASE", lambda a, b: 0)
    with pytest.raises(Unsupported, match="your own NOCASE collation"):
        packed(connection)


def test_a_sqlite_copy_does_not_pretend_to_roll_back_the_users_transaction():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (n)").execute("INSERT INTO t VALUES (1)")
    copy = copied(connection)
    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        copy.rollback()
    copy.commit()
    copy.execute("DELETE FROM t")
    copy.rollback()
    assert rows(copy, "SELECT * FROM t") == [(1,)]


def test_the_users_adapter_goes_along(model, monkeypatch):
    monkeypatch.setitem(sqlite3.adapters, (dt.date, sqlite3.PrepareProtocol), lambda day: day.toordinal())
    model.says("import datetime\nday = con.execute('SELECT ?', [datetime.date(1, 1, 9)]).fetchall()[0][0]")
    inputs = {"con": sqlite3.connect(":memory:")}
    assert agentnb.solve("Get `day` from `con`.", "assert day", inputs, audit=False).value == 9


def test_a_librarys_adapter_travels_without_importing_that_library():
    import pickle
    import pickletools

    from nbformat.corpus.words import generate_corpus_id

    from agentnb.values.snapshots.sqlite_snapshot import on_demand

    pickled = pickle.dumps(on_demand(generate_corpus_id))
    assert "nbformat.corpus.words" not in [argument for _, argument, _ in pickletools.genops(pickled)]
    assert on_demand(pytest.importorskip("pandas").isna)(1) is False

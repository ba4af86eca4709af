"""Checks on Ibis tables, where a database differs from Python. test_kinds.py runs on PostgreSQL too."""

import re
import sqlite3
from contextlib import closing

import pandas as pd
import pyarrow as pa
import pytest

from agentnb.checks import ExpectationFailed, expect
from tests.checks.chains import INF, agree, problems
from tests.checks.conftest import library

KEY = "00000000-0000-0000-0000-00000000000a"


@pytest.fixture
def ibis():
    return library("ibis")


@pytest.fixture
def reader(ibis, postgres):
    """Runs statements as the owner, then connects as a role that cannot even make a temporary table."""
    name, opened = f"reader_{postgres.name}", []

    def connect(*statements):
        postgres.run(
            *statements,
            f"CREATE ROLE {name} LOGIN PASSWORD '{postgres.engine().url.password}' IN ROLE pg_read_all_data",
            f"REVOKE TEMPORARY ON DATABASE {postgres.name} FROM PUBLIC",
            f"ALTER ROLE {name} SET default_transaction_read_only = on",
            f"ALTER ROLE {name} SET log_statement = 'all'",
        )
        opened.append(ibis.connect(postgres.url("postgres", name)))
        return opened[0]

    yield connect
    opened[0].disconnect()


def test_the_server_only_reads_and_sends_a_few_rows_however_many_fail(ibis, reader, postgres):
    con = reader("CREATE TABLE t AS SELECT n / 2 AS id, 's' || n AS s FROM generate_series(0, 19999) n")
    table, sent = con.table("t"), []

    class Counting(con.con.cursor_factory):
        def execute(self, *arguments, **options):
            sent.append(super().execute(*arguments, **options).rowcount)
            return self

    con.con.cursor_factory = Counting
    start = (log := postgres.server.folder / "log").stat().st_size
    expect(table).schema(id=int).rows(20_000).no_nulls().between("id", 0).matches("s", r"s\d+")
    assert sent == [1]
    keys = pd.DataFrame({"id": range(5, 9999), "s": "it's \\ 100% :x"})
    cases = {
        "unique('id')": 20_000,
        "one_of('s', ['x'])": 20_000,
        "references(keys, 'id')": 12,
        "references(result, 'id')": 12,
        "references(t.filter(t.id > 0), 'id')": 2,
        "totals_match(keys, 'id', by='s')": 19_999,
        "equals(keys, ordered=False)": 20_000,
    }
    agree(table, cases, keys=keys, result=ibis.memtable(keys))
    for small in (keys, ibis.memtable(keys)):
        expect(small).references(table, "id")
    assert max(sent) == 13
    statements = re.findall(r"statement: (\w+)", log.read_bytes()[start:].decode())
    assert set(statements) == {"BEGIN", "WITH", "COMMIT"}


def test_text_is_compared_by_its_characters_whatever_its_type_or_collation(reader):
    table = reader(
        "CREATE TYPE size AS ENUM ('small', 'large')",
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        'CREATE TABLE t ("Name" text COLLATE loose, name char(3), size size, id uuid, doc json, ip inet)',
        f"""INSERT INTO t VALUES ('a', 'x', 'small', '{KEY}', '{{}}', '10.0.0.1'),
            ('A', 'xyz', 'large', NULL, NULL, NULL), ('B', NULL, NULL, NULL, '[]', NULL)""",
    ).table("t")
    cases = {
        "unique().unique('Name').equals(t, ordered=False)": 0,
        "between('Name', 'a')": 2,
        "one_of('Name', ['a', 'b'])": 2,
        "references(pd.Series(['a', 'b']), 'Name')": 2,
        "matches('name', '...').one_of('size', ['small', 'large', 'other'])": 0,
        "between('size', 'm')": 1,
        f"has_row(id='{KEY}', ip='10.0.0.1').matches('id', '[0a-]+')": 0,
        "no_nulls('id', 'doc')": 2,
        "matches('Name', '(?i)a{1,300}')": 1,
        "where('size == \"small\"').satisfies(lambda t: t.id.type().is_uuid() & t.doc.notnull())": 0,
    }
    agree(table, cases)


@pytest.mark.parametrize("on", [pytest.param("postgres", marks=pytest.mark.heavy), "duckdb"])
def test_numbers_are_what_the_database_computes_and_not_what_ibis_declares(ibis, request, on):
    made = "CREATE TABLE t AS SELECT n, (n * 0.01)::numeric(10, 2) AS price FROM (VALUES (1), (2), (2)) v(n)"
    con = request.getfixturevalue("reader")(made) if on == "postgres" else ibis.duckdb.connect()
    if on == "duckdb":
        con.con.execute(made)
    t = con.table("t")
    t = t.mutate(
        tiny=t.price * t.price * t.price * t.price * t.price * t.price, mean=t.n.mean(), third=t.n / 3
    )
    cases = {
        "between('tiny', 1e-12, Decimal('6.4e-11')).one_of('tiny', [1e-12, 6.4e-11])": 0,
        "between('tiny', 2e-12, INF)": 1,
        "references(pa.array([Decimal('1e-12')]), 'tiny')": 2,
        "references(pa.array([0]), 'tiny')": 3,
        "between('price', 1e-30, 1e30).between('price', -1e300, 1e300)": 0,
        "one_of('mean', [5 / 3]).one_of('third', [1 / 3, 2 / 3])": 0,
        "satisfies('1 / (n - 1) > 0 and 1 % (n - 1) == 0')": 1,
        "satisfies('(n + 4e15) % 2 == 0')": 1,
    }
    assert "price=Decimal('0.01')" in agree(t, cases)


def test_values_that_only_postgresql_has(reader):
    con = reader(
        "CREATE TABLE t (x numeric, span interval, at timestamp(2), words tsvector, tags int[], b bytea)",
        r"""INSERT INTO t VALUES ('NaN', '1.5 seconds', '2024-01-01', 'a', '{1}', '\x00ff'),
            (0.1000000000001, '1 day', '2024-01-02', NULL, '{1}', NULL)""",
    )
    cases = {
        "no_nulls('x', 'words')": 2,
        "between('x', high=0.1)": 1,
        "between('span', dt.timedelta(seconds=1.4), dt.timedelta(1))": 0,
        "references(pd.Series([dt.timedelta(seconds=1.5)]), 'span')": 1,
        "between('at', '2024-01-01 00:00:00.004')": 1,
        "references(pa.array([b'\\x00\\xff', None]), 'b').has_row(b=b'\\x00\\xff')": 0,
        "unique('tags')": 2,
        "between('words', 0)": None,
        "between('days', dt.timedelta(0))": None,
        "where('x > 0').satisfies(lambda t: t.days.notnull()).unique('x').references(t, 'x')": 0,
        "references(pa.array([[1]]), 'tags')": None,
        "references(pd.Series([pd.Timestamp(1)]), 'at')": None,
    }
    t = con.table("t")
    text = agree(t.mutate(days=t.at.date() - t.at.date()), cases)
    assert "cannot compare 'words'" in text
    assert text.count("cannot hold the values to compare with") == 2


def test_the_users_transaction_is_seen_and_stays_theirs(ibis, postgres):
    postgres.run("CREATE TABLE t (n int)")
    with closing(library("psycopg").connect(postgres.url("postgresql"))) as own:
        table = ibis.postgres.from_connection(own).table("t")
        own.execute("INSERT INTO t VALUES (0)")
        expect(table).rows(1).references(pd.Series([0]), "n")
        with pytest.raises(Exception, match="division by zero"):
            expect(table.mutate(m=1 / table.n)).no_nulls()
        assert (own.execute("SELECT n FROM t").fetchall(), postgres.run("SELECT n FROM t")) == ([(0,)], [])
        with pytest.raises(Exception, match="division by zero"):
            own.execute("SELECT 1 / 0")
        with pytest.raises(Exception, match="transaction is aborted"):
            expect(table).rows(1)
        own.rollback()
        expect(table).rows(0)


def test_sqlite_compares_moments_and_characters_and_commits_nothing(ibis):
    with closing(sqlite3.connect(":memory:")) as own:
        own.execute(
            "CREATE TABLE t (at timestamp, day date, s text COLLATE NOCASE, x real, n int, clock time)"
        )
        table = ibis.sqlite.from_connection(own).table("t")
        rows = [
            ("2024-01-01T10:00:00.000001", "2024-01-01 00:00:00", "é", INF, 2**60 + 1, "10:00"),
            ("2024-01-01 10:00", "2024-01-02", "a", 0.5, None, None),
            ("2024-01-01 11:00:00+01:00", None, "A", None, 1, None),
        ]
        own.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", rows)
        cases = {
            "unique('s').matches('s', r'\\w').has_row(day='2024-01-01').satisfies('at.dt.hour == 10')": 0,
            "unique('at')": 2,
            "between('at', high='2024-01-01 10:00')": 1,
            "references(pd.to_datetime(pd.Series(['2024-01-01 10:00'])).dt.as_unit('ns'), 'at')": 1,
            "references(pd.Series([INF, 0.5, None]), 'x')": 0,
            "references(pa.array([2**60, 1, None]), 'n')": 1,
            "no_nulls('x')": 1,
            "between('clock', dt.time(10))": None,
        }
        unfinished = own.execute("SELECT * FROM t")
        assert f"not found: {2**60 + 1}" in agree(table, cases)
        assert len(unfinished.fetchall()) == 3
        own.rollback()
        expect(table).rows(0)


def test_a_memtable_keeps_its_time_zone_and_every_digit(ibis):
    at = pd.date_range("2024-01-31 23:30", periods=2, freq="h", tz="Europe/Berlin").as_unit("us")
    floats = [0.1 + 0.2, 0.9999999999999999, 123456.78901234567, 0.43276706790505337]
    agree(
        ibis.memtable(pa.table({"at": at})),
        {"satisfies('at.dt.month == 1')": 1, "has_row(at='2024-01-31 23:30')": 0},
    )
    assert expect(ibis.memtable({"x": floats})).one_of("x", floats)


def test_a_nan_that_a_condition_computes_is_null(ibis):
    rows = pd.DataFrame({"x": [4.0, -4.0, 0.0]})
    for condition in (lambda t: t.x**0.5 >= 0, lambda t: t.x / t.x > 0):
        with pytest.raises(ExpectationFailed, match="1 of 3"):
            expect(table := ibis.memtable(rows)).satisfies(condition(table))


def test_a_condition_is_named_without_its_plan(ibis):
    table = ibis.memtable({"x": [1.0, float("nan")]})
    found = problems(table, "satisfies(t.x > 0)", "satisfies(d)", d=ibis._.x > 0)
    assert [problem.text.partition(", but 1 of 2")[0] for problem in found] == [
        "expected every row to satisfy Greater(x, 0)",
        "expected every row to satisfy (_.x > 0)",
    ]


def test_two_connections_that_ibis_takes_for_equal_are_kept_apart(ibis):
    mine, theirs = ibis.duckdb.connect(), ibis.duckdb.connect()
    for number, con in enumerate([mine, theirs]):
        con.con.execute(f"CREATE TABLE t AS SELECT {number} AS id")
    with pytest.raises(ExpectationFailed, match="1 key not found: 0"):
        expect(mine.table("t")).references(theirs.table("t"), "id")


def test_another_back_end_is_taken_as_ibis_describes_it(ibis):
    table = ibis.polars.connect().create_table("t", pa.table({"n": [1, 2, 2], "s": ["a", "b", None]}))
    cases = {
        "no_nulls('s')": 1,
        "unique('n')": 2,
        "references(pd.Series([2]), 'n')": 1,
        "matches('s', '.')": None,
    }
    assert "a pattern cannot be checked on polars" in agree(table, cases)

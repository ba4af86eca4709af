"""A verifier that runs the answer as SQL: whose fault each of the database's errors is."""

import socket
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from agentnb import AgentError, produce
from agentnb.verifiers.document.rules import rules_of
from tests.scripted import Reply

duckdb, pl, sqlalchemy = map(pytest.importorskip, ("duckdb", "polars", "sqlalchemy"))
pytestmark = pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")

SERVERS = {"postgresql+psycopg": "postgres", "postgresql+psycopg2": "postgres", "mysql+pymysql": "mariadb"}
DRIVERS = ["sqlite", "duckdb", *(pytest.param(name, marks=pytest.mark.heavy) for name in SERVERS)]


def by_cursor(sql, connection):
    if isinstance(connection, sqlalchemy.Connection):
        return connection.execute(sqlalchemy.text(sql)).all()
    (cursor := connection.cursor()).execute(sql)
    return cursor.fetchall()


def problems(read, connection, sql):
    (rule,) = rules_of(lambda text: read(text, connection) is not None, "text")
    return rule.problems(sql)


@pytest.fixture(params=DRIVERS)
def source(request):
    if request.param in SERVERS:
        return request.getfixturevalue(SERVERS[request.param]).engine(request.param)
    return sqlalchemy.create_engine(f"{request.param}:///shop.db")


def native(connection):
    return duckdb.connect() if connection.dialect.name == "duckdb" else connection.connection.dbapi_connection


def test_bad_sql_is_a_problem_with_the_answer_and_a_closed_connection_is_not(source):
    for read in (pd.read_sql, pl.read_database, by_cursor):
        for unwrap in (lambda connection: connection, native):
            for sql in ("SELEC 1", "SELECT absent", "SELECT * FROM absent.absent", "SELECT absent(1)"):
                with source.connect() as connection:
                    (said,) = problems(read, unwrap(connection), sql)
                assert sql.rpartition(" ")[2][:5] in said or "syntax" in said.lower()
            with source.connect() as connection:
                given = unwrap(connection)
                assert problems(read, given, "SELECT 1 AS n") == []
                connection.invalidate()
            if given is connection or connection.dialect.name == "duckdb":
                given.close()
            with pytest.raises(AgentError, match="cannot use its database"):
                problems(read, given, "SELECT 1 AS n")


@pytest.mark.parametrize("driver", SERVERS)
def test_a_server_that_is_down_is_not_the_answers_fault(driver):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        down = sqlalchemy.create_engine(f"{driver}://ann:pw@127.0.0.1:{unheard.getsockname()[1]}/shop")
        with pytest.raises(AgentError, match=r"cannot use its database .*refused"):
            problems(pd.read_sql, down, "SELECT 1")


def test_a_server_that_drops_the_connection_or_lacks_the_database_is_not_the_answers_fault(database):
    ask, end = {
        "postgresql": ("SELECT pg_backend_pid()", "SELECT pg_terminate_backend({}, 9000)"),
        "mysql": ("SELECT connection_id()", "KILL {}"),
    }[database.engine().name]
    with database.engine().connect() as connection:
        database.run(end.format(by_cursor(ask, connection)[0][0]))
        with pytest.raises(AgentError, match="Mend the connection"):
            problems(by_cursor, connection, "SELECT 1")
    with pytest.raises(AgentError, match="Mend the connection"):
        problems(pd.read_sql, sqlalchemy.create_engine(f"{database.url()}_absent"), "SELECT 1")


@pytest.mark.parametrize(
    "connect",
    [
        partial(sqlite3.connect, "file:absent.db?mode=ro", uri=True),
        partial(sqlite3.connect, "damaged.db"),
        partial(duckdb.connect, "absent.duckdb", read_only=True),
        partial(sqlalchemy.create_engine, "sqlite:///absent/shop.db"),
    ],
)
def test_a_missing_or_damaged_file_is_not_the_answers_fault(connect):
    Path("damaged.db").write_text("no database" * 100)
    with pytest.raises(AgentError, match="cannot use its database"):
        problems(lambda sql, _: pd.read_sql(sql, connect()), None, "SELECT * FROM orders")


def test_the_next_answer_is_not_blamed_for_a_transaction_that_the_last_one_aborted(postgres):
    for each in (postgres.engine(), sqlalchemy.create_engine("duckdb:///:memory:")):
        with each.connect() as connection:
            assert problems(by_cursor, connection, "SELECT CAST('x' AS INTEGER)")
            with pytest.raises(AgentError, match="Roll the connection back"):
                problems(by_cursor, connection, "SELECT 1")


def test_the_model_hears_the_databases_reason_and_tries_again(endpoint):
    bad = f"SELECT {'1, ' * 200}prize, {'1, ' * 200}1 FROM orders"
    endpoint.says(Reply(bad), Reply("SELECT price FROM orders"))
    with closing(sqlalchemy.create_engine("sqlite://").connect()) as connection:
        connection.exec_driver_sql("CREATE TABLE orders (price)")
        run = produce("SQL for the prices.", lambda sql: pd.read_sql(sql, connection).empty, kind="text")
    assert (run.status, len(run.attempts)) == ("passed", 2)
    assert "no such column: prize" in endpoint.prompt(1)

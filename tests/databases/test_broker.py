"""The broker's connection is like the user's, and never theirs."""

from contextlib import closing

import psycopg
import psycopg2
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from agentnb.databases.failures import Denied, Unavailable
from tests.database_servers import PASSWORD
from tests.servers import eventually

ORDERS = ("CREATE TABLE orders (id int, tenant text)", "INSERT INTO orders VALUES (1, 'a'), (2, 'b')")
ENDLESS = {
    "postgresql": "SELECT generate_series(1, 1e12::bigint)",
    "mysql": "SELECT seq FROM seq_1_to_1000000000000",
}


def opened(postgres, way):
    """Return what the user names, and the driver's connection behind it."""
    match way:
        case "psycopg" | "psycopg2":
            raw = {"psycopg": psycopg, "psycopg2": psycopg2}[way].connect(postgres.url("postgresql"))
            return raw, raw
        case "connection":
            connection = postgres.engine().connect()
            return connection, connection.connection.dbapi_connection
        case "static pool":
            engine = postgres.engine(poolclass=sa.StaticPool)
            with engine.connect() as connection:
                return engine, connection.connection.dbapi_connection
        case "one creator":
            raw = psycopg.connect(postgres.url("postgresql"))
            return sa.create_engine("postgresql+psycopg://", creator=lambda: raw), raw


WAYS = ["psycopg", "psycopg2", "connection", "static pool", "one creator"]


@pytest.mark.parametrize("way", WAYS)
def test_it_has_the_role_path_zone_and_tenant_of_the_users_session(postgres, asker, way):
    role = f"analyst_{postgres.name}"
    postgres.run(
        f"CREATE ROLE {role}; CREATE SCHEMA sales AUTHORIZATION {role}; SET search_path = sales",
        *ORDERS,
        f"GRANT SELECT ON orders TO {role}; ALTER TABLE orders ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON orders USING (tenant = current_setting('app.tenant', true))",
    )
    named, raw = opened(postgres, way)
    with closing(raw):
        settings = (
            f"SET ROLE {role}; SET search_path = sales; SET TIME ZONE 'Asia/Tokyo'; SET app.tenant = 'b'"
        )
        raw.cursor().execute(settings)
        raw.commit()
        found = asker(named)(
            "SELECT id, current_user::text, timestamptz '2024-01-01 20:00Z'::date::text FROM orders"
        )
        assert found == [(2, role, "2024-01-02")]
        assert (raw.info.transaction_status, raw.autocommit) == (0, False)


@pytest.mark.parametrize("way", WAYS)
def test_an_open_transaction_stays_open_and_its_own_rows_stop_the_cell(postgres, asker, way):
    postgres.run(
        *ORDERS, "CREATE VIEW recent AS SELECT * FROM orders", "CREATE TABLE others AS SELECT 1 AS a"
    )
    postgres.run("CREATE TABLE staged AS SELECT 'the real one' AS a")
    named, raw = opened(postgres, way)
    with closing(raw), raw.cursor() as cursor:
        cursor.execute("INSERT INTO orders VALUES (3, 'c'); CREATE TEMP TABLE staged AS SELECT 'theirs' AS a")
        ask = asker(named)
        assert (ask("SELECT * FROM others"), ask("SELECT * FROM public.staged")) == (
            [(1,)],
            [("the real one",)],
        )
        for table, why in [
            ("orders", "not committed"),
            ("public.recent", "not committed"),
            ("staged", "temporary"),
        ]:
            with pytest.raises(Unavailable, match=why):
                ask(f"SELECT * FROM {table}")
        ask.broker.close()
        cursor.execute("SELECT count(*) FROM orders")
        assert (cursor.fetchone(), postgres.run("SELECT count(*) FROM orders")) == ((3,), [(2,)])


def test_an_engine_has_what_its_listeners_and_its_pooled_connection_set(postgres, asker):
    engine = postgres.engine()
    sa.event.listen(engine, "begin", lambda own: own.connection.execute("SET LOCAL search_path = sales"))
    with engine.begin() as connection:
        connection.exec_driver_sql("SET TIME ZONE 'Asia/Tokyo'")
    found = asker(engine)("SELECT current_setting('search_path'), current_setting('TimeZone')")
    assert found == [("sales", "Asia/Tokyo")]


def test_a_pool_that_is_all_in_use_is_not_waited_for(database, asker):
    engine = database.engine(pool_size=1, max_overflow=0, pool_timeout=0.1)
    with engine.connect():
        assert asker(engine)("SELECT 1") == [(1,)]


def test_an_engine_that_commits_each_statement_still_only_reads(database, asker):
    database.run("CREATE SEQUENCE tickets")
    ask = asker(database.engine(isolation_level="AUTOCOMMIT"), read_only_role=True)
    call = "nextval('tickets')" if "postgresql" in database.url() else "nextval(tickets)"
    assert "only transaction" in ask(f"SELECT {call}").message.lower()


def test_a_failed_or_closed_connection_says_what_to_do(postgres, asker):
    with psycopg.connect(postgres.url("postgresql")) as connection:
        with pytest.raises(psycopg.Error):
            connection.execute("SELECT nil")
        with pytest.raises(Unavailable, match=r"transaction has failed. Call its `rollback\(\)`"):
            asker(connection)
        assert connection.info.transaction_status.name == "INERROR"
    with pytest.raises(Unavailable, match="it is closed"):
        asker(connection)


def test_on_mariadb_it_has_the_role_database_and_zone_and_says_what_it_cannot_see(mariadb, asker):
    other = mariadb.server.new_database()
    other.run(*ORDERS, f"CREATE ROLE {other.name}", f"GRANT {other.name} TO admin")
    with mariadb.engine().connect() as connection:
        for sql in (f"USE {other.name}", f"SET ROLE {other.name}", "SET time_zone = '+09:00'"):
            connection.exec_driver_sql(sql)
        ask = asker(connection)
        found = ask("SELECT count(*), current_role(), cast(from_unixtime(0) AS char) FROM orders")
        assert (found, ask.broker.caveat) == ([(2, other.name, "1970-01-01 09:00:00")], "")
        connection.exec_driver_sql("INSERT INTO orders VALUES (3, 'c')")
        assert asker(connection).broker.caveat == "rows that it has not committed"
        assert connection.exec_driver_sql("SELECT count(*) FROM orders").scalar() == 3
        connection.rollback()
        connection.exec_driver_sql("CREATE TEMPORARY TABLE staged (a int)")
        connection.commit()
        assert asker(connection).broker.caveat == "temporary tables"


def test_a_result_that_the_user_is_still_streaming_is_not_lost(mariadb, asker):
    with mariadb.engine().connect().execution_options(stream_results=True) as connection:
        result = connection.exec_driver_sql("SELECT seq FROM seq_1_to_5000")
        with pytest.raises(Unavailable, match="in the middle of a result"):
            asker(connection)
        assert len(result.all()) == 5000


def test_a_statement_runs_once(database, asker):
    database.run(*ORDERS)
    ask = asker(database.engine())
    first = ask("SELECT count(*) FROM orders")
    database.run("DELETE FROM orders")
    assert (first, ask("SELECT count(*) FROM orders"), ask("SELECT count(id) FROM orders")) == (
        [(2,)],
        [(2,)],
        [(0,)],
    )


@pytest.mark.parametrize(
    ("limit", "named"), [({"rows": 1000}, "1,000 rows"), ({"size": 2**16}, "`max_input`")]
)
def test_past_a_limit_a_statement_fails_and_the_server_stops(database, asker, limit, named):
    engine = database.engine()
    ask = asker(engine, **limit)
    failure = ask(endless := ENDLESS[engine.dialect.name])
    assert named in failure.message
    assert "Aggregate" in failure.message
    eventually(lambda: not database.running(), 10)
    assert len(ask(f"{endless} LIMIT 1000")) == 1000


def test_a_denied_table_and_a_lost_connection_are_not_the_statements_fault(database, asker):
    user, is_postgres = f"reader_{database.name}", "postgresql" in database.url()
    database.run(*ORDERS, "CREATE TABLE salaries (a int)")
    database.run(f"CREATE USER {user} {'PASSWORD' if is_postgres else 'IDENTIFIED BY'} '{PASSWORD}'")
    database.run(f"GRANT SELECT ON orders TO {user}")
    ask = asker(database.engine(user=user))
    with pytest.raises(Denied, match=r"your role is denied \(.*salaries"):
        ask("SELECT * FROM salaries")
    assert "nil" in ask("SELECT nil FROM orders").message

    ending = f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '{user}'"
    database.run(ending if is_postgres else f"KILL USER {user}")
    assert ask("SELECT count(*) FROM orders") == [(2,)]  # it was idle, so nothing was lost


def test_a_connection_that_drops_in_a_statement_has_its_own_reason(postgres, asker):
    with pytest.raises(Unavailable, match="dropped the connection"):
        asker(postgres.engine(), read_only_role=True)("SELECT pg_terminate_backend(pg_backend_pid())")


def test_a_table_that_another_session_has_locked_has_its_own_reason(postgres, asker):
    postgres.run(*ORDERS)
    with postgres.engine().begin() as other:
        other.exec_driver_sql("LOCK orders")
        with pytest.raises(Unavailable, match=r"cannot answer now \(.*lock timeout"):
            asker(postgres.engine(), seconds=0.2)("SELECT * FROM orders")


class Trino(PGDialect_psycopg):
    """PostgreSQL under a name for which there is no code."""

    name, supports_statement_cache = "trino", True


def test_another_dialect_takes_the_same_path_under_read_only_role(postgres, asker, monkeypatch):
    monkeypatch.setitem(registry.impls, "other", lambda: Trino)
    postgres.run(*ORDERS)
    engine = postgres.engine("other")
    with pytest.raises(Unavailable, match=r"on trino .* add `--read-only-role`"):
        asker(engine)
    ask = asker(engine, read_only_role=True)
    assert ask("SELECT id FROM orders WHERE tenant = %s", ("b",)) == [(2,)]
    assert "only a query" in ask("DELETE FROM orders").message
    with engine.connect() as connection, pytest.raises(Unavailable, match="Name its engine"):
        asker(connection, read_only_role=True)


def test_a_made_up_setting_is_copied_from_a_functions_body_or_else_cannot_be_read(postgres, asker):
    postgres.run("CREATE FUNCTION me() RETURNS text RETURN current_setting('app.who', true)")
    postgres.run("CREATE VIEW mine AS SELECT me()")
    with postgres.engine().connect() as connection:
        connection.exec_driver_sql("SET app.who = 'b'; SET app.tenant = 'c'")
        ask = asker(connection)
    assert ask("SELECT *, current_setting('app.who') FROM mine") == [("b", "b")]
    for name in ("'app.tenant'", "'app.' || 'tenant'"):
        assert "not known here" in ask(f"SELECT current_setting({name}, true)").message


def test_a_listener_that_sets_something_is_followed_and_one_that_rewrites_stops_the_cell(postgres, asker):
    engine = postgres.engine()
    sa.event.listen(
        engine, "before_cursor_execute", lambda _, own, *__: own.execute("SET LOCAL TIME ZONE 'CET'")
    )
    assert asker(engine)("SELECT current_setting('TimeZone')") == [("CET",)]
    with engine.connect() as connection, pytest.raises(Unavailable, match="Name its engine"):
        asker(connection)
    sa.event.listen(engine, "before_cursor_execute", lambda *given: given[2:4], retval=True)
    with pytest.raises(Unavailable, match="can rewrite statements"):
        asker(engine)


def test_an_open_snapshot_is_a_caveat(postgres, asker):
    engine = postgres.engine(isolation_level="REPEATABLE READ")
    with engine.connect() as connection:
        assert (asker(engine).broker.caveat, asker(connection).broker.caveat) == ("", "")
        connection.exec_driver_sql("SELECT 1")
        assert "earlier snapshot" in asker(connection).broker.caveat

"""An engine's copy gives what the engine gives, and the user's transaction notices nothing."""

import sqlite3
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb.guest.jobs.edits import has_changed
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.describing.describe import describe
from tests.values.snapshots.test_connections import copied, packed

sa, pl, _ = map(pytest.importorskip, ("sqlalchemy", "polars", "duckdb_engine"))
pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API")

ENGINES = {
    "sqlite file": ("sqlite:///shop.db", None),
    "sqlite memory": ("sqlite://", None),
    "sqlite static": ("sqlite://", sa.StaticPool),
    "sqlite unpooled": ("sqlite:///shop.db", sa.NullPool),
    "duckdb file": ("duckdb:///shop.duckdb", None),
    "duckdb memory": ("duckdb:///:memory:", None),
    "duckdb unpooled": ("duckdb:///shop.duckdb", sa.NullPool),
}
COUNT = sa.text("SELECT count(*) FROM orders")


def shop(kind):
    url, pool = ENGINES[kind]
    engine = sa.create_engine(url, **({"poolclass": pool} if pool else {}))
    with engine.begin() as connection:
        connection.exec_driver_sql(
            "CREATE TABLE orders (city TEXT, price DECIMAL(6, 2), day DATE, password TEXT)"
        )
        connection.exec_driver_sql(
            "INSERT INTO orders VALUES ('Oslo', 2.5, '2024-01-31', 'tulip-horse'), ('Lima', NULL, NULL, NULL)"
        )
    return engine


@pytest.fixture(params=ENGINES)
def engine(request):
    yield (made := shop(request.param))
    made.dispose()


def by_polars(source):
    """It cannot read from a DuckDB engine, in the kernel either."""
    is_unread = isinstance(source, sa.Engine) and source.name == "duckdb"
    with source.connect() if is_unread else nullcontext(source) as readable:
        return pl.read_database("SELECT * FROM orders", readable).to_pandas()


def test_the_copy_gives_what_the_original_gives(engine):
    query = sa.text("SELECT *, floor(2.5) AS whole FROM orders WHERE city != :city")
    with engine.connect() as connection:
        copies = [copied(engine), copied(connection)]
    assert [type(copy) for copy in copies] == [sa.Engine, sa.Connection]
    for copy in copies:
        for read in (
            lambda source: pd.read_sql(query, source, params={"city": "Rome"}),
            by_polars,
            lambda source: pd.DataFrame(sa.inspect(source).get_table_names()),
            lambda source: pd.read_sql("orders" if engine.name == "sqlite" else "FROM orders", source),
        ):
            pd.testing.assert_frame_equal(read(copy), read(engine))
    copies[0].dispose()
    assert len(pd.read_sql("SELECT * FROM orders", copies[0])) == 2
    assert str(Path.cwd()).encode() not in packed(engine)


@pytest.mark.parametrize("keeps", [True, False])
def test_the_users_transaction_stays_open(engine, keeps):
    with engine.connect() as connection:
        connection.exec_driver_sql("INSERT INTO orders (city) VALUES ('Pune')")
        assert "orders: 3 rows" in describe(connection, sample=False)
        assert "SQLAlchemy Engine over" in (told := describe(engine, sample=False))
        assert "floor" not in told
        assert copied(connection).execute(COUNT).all() == [(3,)]
        assert copied(connection).in_transaction()
        seen = copied(engine).connect().execute(COUNT).all()
        if isinstance(engine.pool, sa.SingletonThreadPool):
            engine.connect().close()  # which is no return to the pool, while it knows of its first user
        assert seen == [(2 + isinstance(engine.pool, sa.SingletonThreadPool | sa.StaticPool),)]
        connection.commit() if keeps else connection.rollback()
        assert connection.execute(COUNT).all() == [(2 + keeps,)]


def test_an_engine_over_the_users_own_connection_neither_closes_it_nor_rolls_it_back():
    own = sqlite3.connect(":memory:")
    engine = sa.create_engine("sqlite://", creator=lambda: own, poolclass=sa.NullPool)
    own.execute("CREATE TABLE orders (n)")
    own.execute("INSERT INTO orders VALUES (1)")
    assert copied(engine).connect().execute(COUNT).all() == [(1,)]
    assert own.in_transaction


@pytest.mark.parametrize("kind", ["sqlite file", "duckdb file"])
def test_reading_on_two_connections_at_once_is_no_edit_and_writing_is(kind):
    before, after = copied(engine := shop(kind)), copied(engine)
    held = after.connect()
    assert held.execute(COUNT).scalar() == len(pd.read_sql("SELECT * FROM orders", after))
    assert not has_changed(before, after)
    held.exec_driver_sql("DELETE FROM orders")
    held.commit()
    assert has_changed(before, after)
    assert engine.connect().execute(COUNT).all() == [(2,)]


def test_what_cannot_be_read_says_why():
    (connection := shop("sqlite memory").connect()).close()
    with pytest.raises(Unsupported, match=r"closed\. Connect again"):
        packed(connection)
    with pytest.raises(Unsupported, match="cannot connect: unable to open"):
        packed(sa.create_engine("sqlite:///absent/shop.db"))


@pytest.mark.parametrize("kind", ["sqlite memory", "duckdb file"])
def test_a_step_reads_an_engine_also_through_a_function_and_its_secrets_are_masked(kind, model):
    engine = shop(kind)

    def load():
        return pd.read_sql("SELECT * FROM orders", engine)

    model.says(
        "print(load().password[0])\ntotal = 0",
        "import pandas as pd\ntotal = float(pd.read_sql('SELECT sum(price) AS n FROM orders', engine).n[0])",
    )
    inputs = {"engine": engine, "load": load}
    run = agentnb.solve("Sum the prices in `engine`.", "assert total == load().price.sum()", inputs)
    assert (run.status, run.outputs, len(run.attempts), run.warnings) == ("passed", {"total": 2.5}, 2, [])
    assert "Oslo" in model.heard
    assert "tulip" not in model.heard

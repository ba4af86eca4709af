"""Ibis tables on their way into and out of the sandbox, with no sandbox."""

import datetime as dt
import sqlite3
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest

from agentnb import AgentError
from agentnb.sandbox.uploads import load
from agentnb.settings import MB
from agentnb.values.codec.encoding import Malformed, decode, encode
from agentnb.values.lazy import tables
from agentnb.values.lazy.engine import Snapshot
from agentnb.values.packing.pack import pack, unpack
from agentnb.values.packing.sample import sample_of
from tests.database_servers import PASSWORD

ibis = pytest.importorskip("ibis")
KEY = "00000000-0000-0000-0000-00000000000a"


@pytest.fixture
def con(postgres):
    postgres.run("CREATE TABLE t AS SELECT generate_series(1, 1000) AS n")
    yield (connection := ibis.connect(postgres.url("postgres")))
    connection.disconnect()


def pickled(value):
    return b"".join(pack(value, 100 * MB).chunks)


def test_rows_keep_their_values_there_and_back(con, postgres):
    postgres.run(f"""
        CREATE TABLE odd AS SELECT 1 AS "N", '{KEY}'::uuid AS id, ARRAY['{KEY}'::uuid] AS ids,
        '[1]'::jsonb AS doc, 0.1234567890123 AS exact, interval '1.5 s' AS span,
        timestamptz '2024-01-01 01:00+01' AS at, timetz '10:00+01' AS clock, '[1,3)'::int4range AS range""")
    odd = con.table("odd").mutate(mean=ibis._.N.mean())
    there = unpack(memoryview(pickled(odd)))
    back = decode(encode(there.mutate(first=there.doc[0].int, days=there.at.date() - dt.date(2023, 12, 30))))
    assert (str(back.id.type()), str(back.doc.type())) == ("uuid", "jsonb")
    assert list(tables.eager(back).to_pylist()[0].values()) == [
        *(1, KEY, [KEY], "[1]", Decimal("0.1234567890123"), dt.timedelta(seconds=1.5)),
        *(dt.datetime(2024, 1, 1, tzinfo=dt.UTC), "10:00:00+01:00", "[1, 3)", 1.0, 1, dt.timedelta(2)),
    ]
    assert decode(encode(unpack(memoryview(pickled(odd.limit(0)))).limit(1))).columns == odd.columns


def test_a_float_that_ibis_takes_for_a_decimal_is_not_rounded(con):
    table = con.table("t").limit(1)
    product = table.select(x=table.n.cast("decimal(10, 2)") * (table.n.cast("float64") / 8))
    assert tables.eager(unpack(memoryview(pickled(product))))["x"].to_pylist() == [0.125]


def test_only_rows_travel_whatever_holds_the_table(con, postgres):
    table = con.table("t")
    for holder in (table.join(table.view(), "n"), {"t": [table]}, lambda: table):
        sent = pickled(holder)
        assert not any(word.encode() in sent for word in (PASSWORD, postgres.name, "ibis.backends"))
    for holder in (con, table.n, table.n.sum(), table.group_by("n"), [ibis._.n + table.n], lambda: con):
        with pytest.raises(AgentError, match=r"holds an Ibis connection.*Name a table"):
            load({"x": holder}, (), MB)


def test_a_result_is_read_without_the_users_server_and_can_be_joined_there(con, monkeypatch):
    monkeypatch.setattr(ibis.options, "default_backend", con)
    result = decode(encode(ibis.memtable({"n": [2, 3, -1]})))
    assert con.list_tables() == ["t"]
    assert con.table("t").join(result, "n").count().execute() == 2


@pytest.mark.parametrize("on", [pytest.param("postgres", marks=pytest.mark.heavy), "duckdb", "sqlite"])
def test_a_sample_is_spread_in_order_and_the_same_however_the_rows_come(request, on):
    with closing(sqlite3.connect(":memory:")) as own:
        own.execute("CREATE TABLE t (n int)").executemany("INSERT INTO t VALUES (?)", zip(range(1, 1001)))
        table = {
            "postgres": lambda: request.getfixturevalue("con").table("t"),
            "duckdb": lambda: ibis.memtable({"n": range(1, 1001)}),
            "sqlite": lambda: ibis.sqlite.from_connection(own).table("t"),
        }[on]()
        cut = [sample_of(each, 50, MB) for each in (table, table.order_by(ibis.desc("n")))]
        few = tables.eager(sample_of(table.select(odd=table.n % 2), 50, MB)[0])
    up, down = (tables.eager(part)["n"].to_pylist() for part, _ in cut)
    assert (len(up), cut[0][1], up, up) == (50, 1000, sorted(up), down[::-1])
    assert up[0] < 200 < 800 < up[-1]
    assert set(few["odd"].to_pylist()) == {0, 1}


def test_a_forged_type_is_refused():
    forged = tables.remember(ibis.memtable({"a": ["x"]}), Snapshot(pa.table({"a": ["x"]}), ("geometry",)))
    with pytest.raises(Malformed, match="type is unknown"):
        decode(encode(forged, verify=False))

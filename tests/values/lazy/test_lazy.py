"""Lazy tables and samples, with no sandbox. Spark has a file of its own, tests/sandbox/test_spark.py."""

import json
import struct
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb import AgentError
from agentnb.sandbox.uploads import load
from agentnb.settings import MB
from agentnb.values.codec.encoding import Inexact, Malformed, decode, encode
from agentnb.values.comparing.compare import alike, same
from agentnb.values.describing.describe import describe, preview, whole
from agentnb.values.describing.outline import outline
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.lazy import tables
from agentnb.values.packing.pack import pack, unpack
from agentnb.values.packing.sample import sample_of


@pytest.fixture
def duckdb():
    return pytest.importorskip("duckdb")


@pytest.fixture(params=["polars", "duckdb"])
def lazy(request):
    """Makes a lazy table of these columns."""
    if request.param == "polars":
        return lambda **columns: pl.LazyFrame(columns)
    connection = request.getfixturevalue("duckdb").connect()
    return lambda **columns: connection.from_arrow(pa.table(columns))


def rows_of(table):
    return table.collect().rows() if isinstance(table, pl.LazyFrame) else table.fetchall()


def failing(table):
    """Its plan is sound, and fails on the data."""
    if isinstance(table, pl.LazyFrame):
        return table.select(pl.col("a").cast(pl.Int64))
    return table.project("a::bigint as a")


def sent(value):
    return unpack(memoryview(b"".join(pack(value, 100 * MB).chunks)))


@pytest.mark.parametrize("travel", [sent, lambda value: decode(encode(value))], ids=["in", "out"])
@pytest.mark.parametrize("count", [0, 3, 25_000])
def test_a_lazy_table_travels_as_the_same_kind_with_the_same_rows(lazy, travel, count):
    table = lazy(n=np.arange(30_000), text=["a", None] * 15_000).limit(count)
    arrived = travel({"inside": table})["inside"]
    assert (type(arrived), rows_of(arrived)) == (type(table), rows_of(table))
    assert (outline(arrived).rows, len(preview(arrived))) == (count, 1 + min(count, 5))


def test_a_scan_goes_without_its_file_and_is_read_anew_each_time(tmp_path):
    (file := tmp_path / "a.csv").write_text("a\n1\n")
    scan = pl.scan_csv(file)
    first = sent(scan)
    file.write_text("a\n2\n")
    second = sent(scan)
    file.unlink()
    assert (rows_of(first), rows_of(second)) == ([(1,)], [(2,)])


def test_a_result_holds_no_plan(tmp_path):
    plan = pl.LazyFrame({"a": [1]}).map_batches(lambda rows: (tmp_path / "ran").touch() or rows)
    data = encode(plan)
    (tmp_path / "ran").unlink()
    assert rows_of(decode(data)) == [(1,)]
    assert not (tmp_path / "ran").exists()


def test_duckdb_keeps_the_types_and_names_that_arrow_lacks(duckdb):
    table = duckdb.sql("""
        select sum(range) as "a ""b", uuid() as u, 'it''s'::enum('it''s', 'b') as e, '{}'::json as j,
        [1::hugeint] as l, {'x': 1.5} as s, interval 1 day as i, 1 as twice, 2 as twice from range(3)
    """)
    back = decode(encode(table))
    assert (back.columns, list(map(str, back.types))) == (table.columns, list(map(str, table.types)))
    assert back.fetchall()[0][0] == 3


def test_a_duckdb_type_that_cannot_travel_is_named(duckdb):
    table = duckdb.sql("select '101'::bit as flags")
    with pytest.raises(Inexact, match=r"column 'flags'.*cast it"):
        encode(table)
    with pytest.raises(AgentError, match=r"`t` cannot be copied.*column 'flags'.*cast it"):
        load({"t": table}, (), MB)


@pytest.mark.parametrize("kind", ["INTEGER + (select 1)", "ENUM('a') || current_database() || ('')"])
def test_a_forged_type_never_reaches_sql(duckdb, kind):
    data = encode(duckdb.sql("select 1::hugeint as a"))
    end = 8 + struct.unpack_from("<Q", data)[0]
    description = json.dumps([*json.loads(data[8:end])[:-1], kind]).encode()
    with pytest.raises(Malformed, match="type is unknown"):
        decode(struct.pack("<Q", len(description)) + description + data[end:])


def test_a_forged_result_cannot_make_the_kernel_start_spark():
    pytest.importorskip("pyspark")
    data = encode(pa.table({"a": [1]}))
    end = 8 + struct.unpack_from("<Q", data)[0]
    description = b'["pyspark.frame",' + data[8:end] + b"]"
    forged = struct.pack("<Q", len(description)) + description + data[end:]
    # In a process of its own, since another test may have started Spark in this one.
    script = "import sys; from agentnb.values.codec.encoding import decode; decode(sys.stdin.buffer.read())"
    done = subprocess.run([sys.executable, "-c", script], input=forged, capture_output=True)
    assert b"Malformed: the bytes are not an encoded value: [NO_ACTIVE" in done.stderr


def test_only_collecting_runs_a_query(lazy):
    table, other = failing(lazy(a=["x"])), failing(lazy(a=["x"]))
    assert "columns a " in kind_of(table).listing(table, set(), 500)
    assert outline(table).kind in tables.ENGINES
    assert (same(table, table), alike(table, other), preview(table)) == (True, False, [])
    assert "- a: " in describe(table, sample=True)
    with pytest.raises(AgentError, match="`t` cannot be read, since its own query fails"):
        load({"t": table}, (), MB)


def test_collected_tables_compare_by_their_rows(lazy):
    a, b, c, d = (sent(lazy(a=values)) for values in ([1, 2], [1, 2], [2, 1], [1, 3]))
    assert [same(a, b), same(a, c), alike(a, c), alike(a, d)] == [True, False, True, False]


def test_values_are_described_only_where_they_may_be_shared(lazy):
    table = lazy(name=["Ada", "Bob"], n=[1, 2])
    assert "e.g. 'Ada', 'Bob'" in describe(table, sample=True)
    assert "Ada" not in describe(table, sample=False)
    assert whole(table) == "a table\nname,n\nAda,1\nBob,2"


def test_an_enums_values_are_data(duckdb):
    for table in (duckdb.sql("select 'Ada'::enum('Ada') a"), pl.LazyFrame(schema={"a": pl.Enum(["Ada"])})):
        assert "Ada" not in describe(table, sample=False) + kind_of(table).listing(table, set(), 500)


def test_a_wide_table_keeps_the_columns_that_the_task_mentions(lazy):
    text = describe(lazy(**{f"c{n}": [n] for n in range(300)}), sample=True, mentioned=["c299"], limit=600)
    assert "- c299: " in text
    assert text.endswith(" more")


def test_the_model_is_told_whether_duckdb_sql_sees_a_relation(duckdb):
    assert "cannot see it" not in describe(duckdb.sql("select 1"), sample=False)
    connection = duckdb.connect()
    assert "cannot see it" in describe(connection.sql("select 1"), sample=False)


def test_a_result_can_be_joined_with_an_input_on_its_own_connection(duckdb):
    connection = duckdb.connect()
    given = connection.sql("select 1 as a, 'x' as b")
    results = [
        tables.beside(decode(encode(duckdb.sql(f"select 1 as a, {n} as c"))), [3, given]) for n in (5, 6)
    ]
    assert [result.set_alias("r").join(given, "a").fetchall() for result in results] == [
        [(1, 5, "x")],
        [(1, 6, "x")],
    ]


def test_a_table_far_too_big_is_refused_without_being_read(duckdb):
    with pytest.raises(AgentError, match=r"^With `big`, .* 1 MB\. Add `--sample N`[^\n]*$"):
        load({"big": duckdb.sql("from range(10_000_000_000_000)")}, (), MB)


def test_a_table_whose_first_rows_are_small_is_refused_too(lazy):
    with pytest.raises(AgentError, match="--sample N"):
        load({"big": lazy(a=[""] * 21_000 + ["x" * 1000] * 3000)}, (), MB)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, lambda data: data["n"]])
def test_an_eager_sample_is_in_step_with_any_other_of_that_length(make):
    numbers = np.arange(10_000)
    (part, total), (labels, _) = (
        sample_of(make({"n": numbers}), 100, MB),
        sample_of(pd.Series(numbers), 100, MB),
    )
    assert (total, list(np.asarray(part).ravel())) == (10_000, list(labels))
    assert list(labels) == sorted(set(labels))
    assert len({n // 1000 for n in labels}) == 10


def test_a_lazy_sample_is_spread_in_order_and_the_same_however_the_rows_come(lazy):
    part, total = sample_of(lazy(n=np.arange(10_000)), 100, MB)
    backwards, _ = sample_of(lazy(n=np.arange(10_000)[::-1].copy()), 100, MB)
    rows = rows_of(sent(part))
    assert (total, len(rows), rows) == (10_000, 100, sorted(rows))
    assert rows == rows_of(sent(backwards))[::-1]
    assert len({n // 1000 for (n,) in rows}) == 10


def test_a_lazy_sample_of_repeated_rows_has_all_kinds(lazy):
    part, _ = sample_of(lazy(kind=sorted("abcd" * 2500), nested=[[1]] * 10_000), 100, MB)
    assert {kind for kind, _ in rows_of(sent(part))} == set("abcd")


def test_only_what_is_longer_than_the_sample_is_cut(lazy):
    values = {"long": lazy(n=list(range(11))), "short": lazy(n=list(range(10))), "list": list(range(50))}
    values["splits"] = {"train": pd.DataFrame({"n": range(20)}), "name": "x"}
    uploads = load(values, (), MB, sample=10).plus({"later": np.arange(30)}, MB)
    assert uploads.sampled == {"long": 11, "splits": 20, "later": 30}

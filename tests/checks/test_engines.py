"""What a chain costs an engine: the rows that it really reads, and those that it hands over."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.checks import ExpectationFailed, arguments, expect, stack
from tests.checks.conftest import library

ROWS = 200


@pytest.fixture
def counted(lazy):
    """A table of ids, and a function that says how often the engine has read through it."""
    read = []
    if lazy.name == "polars lazy":

        def count(batch):
            read.append(len(batch))
            return batch

        off = dict.fromkeys(["predicate_pushdown", "projection_pushdown", "slice_pushdown"], False)
        return lazy({"id": range(ROWS)}).map_batches(count, **off), lambda: sum(read) / ROWS
    if lazy.name == "duckdb":
        connection = library("duckdb").connect()
        connection.create_function("seen", lambda n: read.append(1) or True, ["BIGINT"], "BOOLEAN")
        table = connection.sql(f"SELECT range AS id FROM range({ROWS}) WHERE seen(range)")
        return table, lambda: sum(read) / ROWS
    context = lazy.session.sparkContext
    total = context.accumulator(0)
    rows = context.parallelize(range(ROWS), 1).map(lambda n: total.add(1) or (n,))
    return lazy.session.createDataFrame(rows, "id long"), lambda: total.value / ROWS


def test_checks_of_rows_and_totals_share_one_pass(counted):
    table, passes = counted
    chain = expect(table).columns("id").schema(id=int)
    assert "2 checks" in repr(chain)
    assert passes() == 0
    (
        chain.rows(ROWS)
        .no_nulls()
        .between("id", 0, ROWS)
        .one_of("id", range(ROWS))
        .satisfies("id * 2 >= id")
        .sums_to("id", sum(range(ROWS)))
        .has_row(id=7)
        .warn()
        .between("id", 1, mostly=0.99)
    )
    assert passes() == 1


def test_a_grouping_or_a_where_takes_one_more(counted):
    table, passes = counted
    ids = pd.DataFrame({"id": range(ROWS)})
    expect(table).rows(ROWS).unique("id").no_nulls().references(ids, "id").equals(ids, ordered=False)
    assert passes() == 4
    expect(table).no_nulls().where("id >= 0").rows(ROWS).between("id", 0)
    assert passes() == 4 + 2


def test_only_a_few_rows_leave_the_engine_however_many_fail(lazy, monkeypatch):
    table = lazy({"id": [n // 2 for n in range(ROWS)], "s": [f"s{n}" for n in range(ROWS)]})
    engine, sizes = type(arguments.engine_of(table)), []

    def fetch(self, frame, real=engine.fetch):
        sizes.append(len(fetched := real(self, frame)))
        return fetched

    monkeypatch.setattr(engine, "fetch", fetch)
    other = pa.table({"id": [-1], "s": ["x"]})
    with pytest.raises(ExpectationFailed, match=r"^6 checks failed"):
        (
            expect(table)
            .unique("id")
            .one_of("s", ["x"])
            .has_row(id=-1)
            .references(other, "id")
            .totals_match(other, "id", by="s")
            .equals(other, ordered=False)
        )
    assert max(sizes) == 13


def test_a_large_table_does_not_move_between_engines(kind_named, monkeypatch):
    monkeypatch.setattr(stack, "MOST_MOVED", 3)
    table = kind_named("duckdb")({"id": [1]})
    expect(table).references(pl.LazyFrame({"id": [1, 2, 3] * 9}), "id")
    expect(table).references(kind_named("duckdb")({"id": range(9)}), "id")
    with pytest.raises(ExpectationFailed, match="read both tables with the same one"):
        expect(table).references(pl.LazyFrame({"id": range(9)}), "id")


def test_relations_of_two_connections_are_compared_and_neither_gains_a_view(kind_named):
    mine = kind_named("duckdb").connection.cursor()
    theirs = library("duckdb").connect()
    expect(mine.sql("SELECT 1 AS id")).references(theirs.sql("SELECT 1 AS id"), "id")
    assert mine.sql("SHOW TABLES").fetchall() == theirs.sql("SHOW TABLES").fetchall() == []


def test_what_an_engine_cannot_do_is_said(lazy):
    table = lazy({"s": ["a"]})
    with pytest.raises(ExpectationFailed, match=r"(?s)without look-arounds.*give them all one type"):
        expect(table).matches("s", "(?!b).").references(pd.Series(["a", 1]), "s")
    with pytest.raises(TypeError, match="write the condition as text"):
        expect(table).satisfies(pd.Series([True]))


def test_a_lazy_enum_sorts_in_its_own_order():
    sizes = ["small", "large"]
    table = pl.LazyFrame({"a": sizes}, {"a": pl.Enum(sizes)})
    with pytest.raises(ExpectationFailed, match=r"^sorted_by: expected rows sorted by 'a' descending"):
        expect(table).sorted_by("a").sorted_by("a", descending=True)


def test_a_uuid_is_its_text(kind_named):
    key = "00000000-0000-0000-0000-00000000000a"
    table = kind_named("duckdb").connection.sql(f"SELECT '{key}'::UUID AS id")
    assert expect(table).has_row(id=key).matches("id", "[0a-]+").references(pd.Series([key]), "id")


def test_a_function_for_a_table_in_memory_is_told_what_an_engine_takes():
    with pytest.raises(TypeError, match="On a polars LazyFrame, write the condition as text"):
        expect(pl.LazyFrame({"a": [1]})).satisfies(lambda t: t["a"] > 0)

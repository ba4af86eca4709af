"""What counts as drift, and which columns some code reads. None of it needs a sandbox."""

import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.review.drift import survey
from agentnb.review.drift.compare import baseline_of, compare, stored
from agentnb.review.drift.survey import Survey
from agentnb.review.tracing.start import tracing


def month(number, rows=600):
    random = np.random.default_rng(number)
    days = pd.Series(pd.Timestamp(2024, number, 1) + pd.to_timedelta(random.integers(0, 28, rows), "D"))
    ids = np.arange(rows) + 1000 * (number - 1)
    return pd.DataFrame(
        {
            "id": ids,
            "ref": [f"R-{n}" for n in ids],
            "order": ids // 3,
            "day": days,
            "date": days.dt.strftime("%Y-%m-%d"),
            "us_date": days.dt.strftime("%m/%d/%Y"),
            "month": number,
            "period": days.dt.strftime("%Y-%m"),
            "month_name": days.dt.strftime("%B"),
            "violation": random.choice(["Yes", "No"], rows, p=[0.07, 0.93]),
            "region": random.choice(["north", "south", "east"], rows),
            "flag": random.integers(0, 2, rows),
            "rating": random.integers(1, 6, rows),
            "amount": random.lognormal(3, 1, rows).round(2),
            "celsius": random.normal(20 - 3.3 * abs(number - 7), 2, rows).round(1),
        }
    )


def surveyed(code, files=(), **variables):
    made, names = Survey(code, variables, ["out"]), {"pd": pd, "pl": pl, **variables}
    with tracing(code, "<cell>".__eq__, names, also=made.watchers):
        exec(compile(code, "<cell>", "exec"), names)
    return made.tables(files)


def between(before, after):
    found = compare(baseline_of(before, str), after, str).changes
    return [f"{change.subject} {change.text}" for _, change in found]


def drift(before, after):
    return between(*(surveyed("out = df", df=table) for table in (before, after)))


def some(column, value, every):
    return lambda df: df.assign(**{column: df[column].mask(df.index % every == 0, value)})


@pytest.mark.parametrize(("first", "later"), [(1, 2), (1, 12), (7, 1), (12, 1), (4, 10)])
@pytest.mark.parametrize("rows", [12, 600])
def test_another_month_is_no_drift(first, later, rows):
    assert drift(month(first, rows), month(later, rows)) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda df: pd.concat(map(month, range(1, 13))),
        lambda df: df.head(310),
        lambda df: df[df.columns[::-1]],
        lambda df: df.astype({"region": "category", "rating": "int8"}),
        lambda df: df.set_index("id"),
        lambda df: df[df.region != "east"],
        some("rating", None, 600),
        some("region", "overseas", 300),
        pl.from_pandas,
    ],
)
def test_harmless_changes_are_no_drift(change):
    assert drift(month(1), change(month(2))) == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda df: df.assign(violation=df.violation.str[0]), "`violation` has new values: 'N' (9"),
        (some("violation", "Y", 600), "`violation` has a new value: 'Y' (0.2% of rows)"),
        (some("region", "North ", 600), "`region` has a new value: 'North '"),
        (some("region", "west", 30), "`region` has a new value: 'west' (3.3% of rows)"),
        (lambda df: df.assign(flag=df.flag + 1), "`flag` has a new value: '2'"),
        (some("rating", 99, 20), "`rating` has a new value: '99'"),
        (some("amount", None, 5), "`amount` is null or blank in 20% of rows, up from 0%"),
        (some("region", "", 5), "`region` is null or blank in 20%"),
        (lambda df: df.assign(region=np.nan), "`region` is null or blank in 100%"),
        (some("id", 1001, 600), "`id` was unique, and now has 1 repeat in 600 values"),
        (some("ref", "R-1001", 600), "`ref` was unique"),
        (lambda df: df.assign(amount=df.amount * 100), "`amount` has another magnitude: typically"),
        (lambda df: df.assign(amount=df.amount / 10), "`amount` has another magnitude"),
        (lambda df: some("amount", df.amount * 1000, 4)(df), "`amount` has in part another magnitude"),
        (lambda df: df.assign(amount=-df.amount), "`amount` is negative in 100%"),
        (some("amount", -20, 25), "`amount` is negative in 4.0%"),
        (some("amount", -999, 25), "`amount` has a filler such as '-999' in 4.0% of rows, up from 0%"),
        (some("ref", "N/A", 25), "`ref` has a filler such as 'N/A' in 4.0%"),
        (some("amount", 0, 4), "`amount` is '0' in 25% of rows, up from at most 0%"),
        (some("rating", 0, 4), "`rating` is '0' in 25%"),
        (lambda df: df.assign(amount=0.0), "`amount` is '0' in 100%"),
        (lambda df: df.assign(amount=123.45), "`amount` is '123.45' in 100%"),
        (lambda df: df.assign(flag=0), "`flag` is '0' in 100%"),
        (lambda df: df.assign(flag=1), "`flag` is '1' in 100%"),
        (lambda df: df.assign(violation="No"), "`violation` is 'No' in 100%"),
        (some("date", "31/01/2024", 600), "`date` has text of another form, such as '31/01/2024'"),
        (lambda df: df.assign(us_date=df.day.dt.strftime("%d/%m/%Y")), "`us_date` had dates with the month"),
        (lambda df: df.astype({"amount": str}), "`amount` was number, and is now text"),
        (lambda df: df.drop(columns="flag"), "`flag` is gone"),
        (lambda df: df.assign(note=1), "`note` is a new column"),
        (lambda df: df.head(290), "the rows fell from about 600 to 290"),
        (lambda df: df.head(0), "the rows fell from about 600 to none"),
    ],
)
def test_a_drift_is_named_and_nothing_else(change, said):
    [found] = drift(month(1), change(month(2)))
    assert found.startswith(said)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ([0.19], [19.0], "has another magnitude"),
        ([1, 2, 2], [0, 1, 1], "has a new value: '0'"),
        (["0", "1", "0"], ["1", "2", "1"], "has a new value: '2'"),
        (["EUR"], ["USD"], "has a new value: 'USD'"),
        ([f"N{n}A" for n in range(1000, 1300)], [f"N{n}" for n in range(100, 130)], "no text longer than 4"),
        ([0.19], [0.21], None),
        ([202311, 202312], [202312, 202401], None),
        ([202311, 202312], [202312], None),
        ([11, 12], [12, 1], None),
        (["8", "9"], ["9", "10"], None),
        (["Aug 2024"], ["Sept 2024"], None),
        (["run_kqzw"], ["run_mpxy"], None),
        (["Oslo", "Rome", "Bern"] * 66, ["Oslo", "Rome", "Bern"] * 66 + ["Riga", "Graz", "Linz"], None),
    ],
)
def test_small_sets_that_move_on_and_those_that_drift(before, after, said):
    found = drift(*(pd.DataFrame({"v": values * (1200 // len(values))}) for values in (before, after)))
    assert [said in text for text in found] == [True] if said else found == []


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.LazyFrame])
def test_columns_that_were_a_key_together(kind):
    def sales(rows):
        return kind(
            {"store": rows // 25, "day": rows % 25, "sold": np.random.default_rng(0).random(len(rows))}
        )

    assert drift(sales(np.arange(1000)), sales(np.arange(5000))) == []
    assert drift(sales(np.arange(1000)), sales(np.arange(1025) % 1000)) == [
        "`day` and `store` were unique together, and now have 25 repeats in 1,025"
    ]


def test_whole_rows_that_repeat():
    before, after = (month(number)[["amount", "celsius"]] for number in (1, 2))
    assert drift(before, pd.concat([after, after]))[0].startswith("the rows were")
    assert drift(before, pd.concat(map(month, range(1, 13)))[["amount", "celsius"]]) == []


def test_a_table_in_an_attribute_that_the_code_names_is_watched():
    def tables(orders):
        return surveyed("out = data.orders.violation", data=SimpleNamespace(orders=orders, spare=month(1)))

    assert [table.name for table in tables(month(1))] == ["data.orders"]
    assert len(between(tables(month(1)), tables(month(2).assign(violation="Y")))) == 1


def test_a_dicts_keys_are_not_stored_and_still_tell_its_tables_apart():
    def tables(first, second):
        return surveyed("out = d", d={"ann@corp.com": first, "Bob Jones": second})

    yes, y = month(1), month(2).assign(violation=lambda df: df.violation.str[0])
    assert not re.search("ann@|Bob", str(baseline_of(tables(yes, y), str)))
    assert between(tables(yes, y), tables(yes, y)) == []
    assert len(between(tables(yes, y), tables(y, y))) == 1


def test_a_table_that_a_function_takes_along():
    names = {"raw": month(1), "other": month(2), "unused": month(3)}
    exec("def inner(): return raw\ndef current(more=other): return inner()", names)
    assert {table.name for table in surveyed("out = current()", current=names["current"])} == {"raw", "more"}


@pytest.mark.parametrize(
    ("library", "fetch"),
    [
        ("sqlite3", "pd.read_sql(sql, con)"),
        ("duckdb", "con.sql(sql).df()"),
        ("duckdb", "con.execute(sql).df()"),
    ],
)
def test_each_query_is_a_table(library, fetch):
    con = pytest.importorskip(library).connect(":memory:")
    for name in "tu":
        con.execute(f"create table {name} (v text)").executemany(
            f"insert into {name} values (?)", [["Yes"], ["No"]] * 5
        )
    code = f"out = [{fetch} for sql in ('select v from t', 'select v from u')]"
    before = surveyed(code, con=con)
    con.execute("update u set v = substr(v, 1, 1)")
    assert [said[:18] for said in between(before, surveyed(code, con=con))] == ["`v` has new values"]
    [unwatched] = surveyed("out = list(con.execute('select v from t').fetchall())", con=con)
    assert "`con`" in unwatched.name
    assert unwatched.problem
    con.close()


def test_a_lazy_frame_is_surveyed_without_a_warning(recwarn):
    Survey("out = df.select('a')", {"df": pl.LazyFrame({"a": [1]})}, ["out"])
    assert not recwarn


def test_every_file_is_compared_though_few_are_stored(monkeypatch):
    code = "out = pd.concat([pd.read_csv(f'{day}.csv') for day in range(1, 32)]).amount.sum()"
    for day in range(1, 32):
        month(1, 100 + day)[["amount"]].to_csv(f"{day}.csv")
    before = surveyed(code)
    assert len(baseline_of(before, str)) == 24
    assert between(before, before) == []
    (month(2, 100)[["amount"]] * 100).to_csv("2.csv")
    os.utime("2.csv", (1, 1))
    shutil.copy("30.csv", "31.csv")
    cents, copy = between(before, surveyed(code))
    assert cents.startswith("`amount` has another magnitude")
    assert copy == "the rows are a copy of those in 30.csv"
    monkeypatch.setattr(survey, "MOST_TABLES", 5)
    assert [bool(table.problem) for table in surveyed(code)] == [False] * 5 + [True]


def relation(df):
    return pytest.importorskip("duckdb").from_df(df)


@pytest.mark.parametrize(
    "kind", [pl.from_pandas, pa.Table.from_pandas, lambda df: pl.from_pandas(df).lazy(), relation]
)
def test_other_libraries_drift_alike(kind):
    before, after = month(1), some("violation", "Y", 10)(month(2))
    assert drift(kind(before), kind(after)) == drift(before, after) != []


def test_a_tiny_set_that_is_replaced_is_drift():
    assert drift(pd.DataFrame({"v": ["Yes", "No", "No"]}), pd.DataFrame({"v": ["1", "0", "0"]}))
    assert drift(pd.DataFrame({"v": ["Yes", "No", "No"]}), pd.DataFrame({"v": ["Y", "N", "N"]}))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.LazyFrame])
def test_a_large_table_is_judged_by_a_sample_from_all_over_it(kind):
    ids = np.arange(400_000)
    before = kind({"id": ids, "flag": ids % 2})
    assert drift(before, kind({"id": ids + 400_000, "flag": ids % 2})) == []
    repeats, value = drift(before, kind({"id": ids // 2, "flag": np.where(ids > 390_000, 7, ids % 2)}))
    assert repeats.startswith("`id` was unique")
    assert value.startswith("`flag` has a new value: '7'")


def test_odd_tables_have_a_profile():
    odd = pd.DataFrame(
        {
            0: [1, "a", None],
            ("a", 1): [[1], [2], []],
            "huge": [2**70, 1, 2],
            "far": [1e308, -np.inf, 1e-300],
            "when": pd.to_datetime(["2024-01-01", None, "2024-01-02"], utc=True),
            "span": pd.period_range("2024-01", periods=3, freq="M"),
            "bins": pd.cut([1, 2, 3], 2),
            "half": pd.Series(["\ud83d", "b", "c"], dtype=object),
        }
    )
    [table] = surveyed("out = df", df=odd)
    assert (table.problem, len(table.columns)) == ("", 8)
    assert drift(odd, odd) == []


def test_a_secret_column_keeps_only_its_nulls():
    [table] = surveyed("out = df", df=pd.DataFrame({"password": ["hunter2!", "letmein9"] * 5}))
    cells = table.columns["password"].cells
    assert (cells.among, cells.values, cells.forms, cells.examples) == (10, {}, {}, {})


@pytest.mark.parametrize(
    ("code", "read"),
    [
        ("out = (df.a == 'Yes').mean()  # c", "a"),
        ("out = len(df)", ""),
        ("big = df[df['a'] > 1].copy()\nout = big.groupby('b').size()", "ab"),
        ("df['d'] = df.a * 2\nout = df.groupby('b').d.sum().to_frame()", "ab"),
        ("out = df.query('a > 1').loc[:, ['b']].describe()", "ab"),
        ("out = df.groupby('a').agg(n=('b', 'sum'))", "ab"),
        ("out = df.dropna(subset=['a']).merge(other, on='b')['a_x'].sum()", "ab"),
        ("out = df.filter(pl.col('a') > 1).group_by('b').agg(pl.len()).collect()", "ab"),
        ("out = df.aggregate('sum(a)')", "a"),
        ("out = df.groupby(named).size()", "b"),
        ("out = df[df.a > 1]", "abc"),
        ("df.describe()", "abc"),
        ("out = df.dropna().a.sum()", "abc"),
        ("out = df.merge(other).a.sum()", "abc"),
        ("out = df.groupby('a').sum()", "abc"),
        ("out = df.groupby('a').agg('sum')", "abc"),
        ("out = df.iloc[:, 2].sum()", "abc"),
        ("out = sum(df[name].sum() for name in df.columns)", "abc"),
        ("out = df.assign(d=lambda t: t.sum(axis=1)).d", "abc"),
        ("out = df.assign(d=total).d", "abc"),
        ("out = df.rename(columns=str.upper).D", "abc"),
        ("out = df.select(pl.all().sum())", "abc"),
        ("out = df.select(pl.col(pl.Int64))", "abc"),
        ("out = df.select('*')", "abc"),
        ("out = df.select(chosen())", "abc"),
        ("every = pl.all().sum()\nout = df.select(every)", "abc"),
        ("out = df.select(other.columns)", "abc"),
        ("out = helper(df)", "abc"),
        ("out = duckdb.sql('select * from df')", "abc"),
    ],
)
def test_the_columns_that_code_reads(code, read):
    variables = {"df": pd.DataFrame({"a": [1], "b": [2], "c": [3]}), "total": sum, "chosen": list}
    table = Survey(code, variables | ({"named": "b"} if "named" in code else {}), ["out"]).tables()[0]
    assert "".join(label for label, column in table.columns.items() if column.cells) == read


def test_an_index_and_labels_that_are_no_text_count_as_read():
    df = pd.DataFrame({"day": [1], 0: [1], "a": [1], "b": [1]}).set_index("day")
    [table] = surveyed("out = df.groupby(0).a.sum()", df=df)
    assert [label for label, column in table.columns.items() if column.cells] == ["0", "a", "day"]


def test_a_column_that_is_not_read_may_change_but_for_its_type():
    def tables(df):
        return surveyed("out = df.amount.sum()", df=df)

    after = month(2).assign(violation="Y", flag="on")
    [(_, change)] = compare([stored(t, str) for t in tables(month(1))], tables(after), str).changes
    assert (change.subject, change.matters) == ("`flag`", False)


@pytest.mark.parametrize(
    "code",
    [
        "out = pd.read_csv(path, sep=';').violation.eq('Yes').mean()",
        "out = pl.read_csv(path, separator=';')['violation'].len()",
        "out = pl.scan_csv(path, separator=';').select('violation')",
        "out = sum(len(part.violation) for part in pd.read_csv(path, sep=';', chunksize=250))",
        "with open(path) as file: df = pd.read_csv(file, sep=';')\ndf['violation'] = 0",
    ],
)
def test_a_file_of_another_name_meets_the_baseline_as_the_code_parsed_it(code):
    month(1).to_csv("jan.csv", sep=";")
    month(2).to_csv("second.csv", sep=";")
    some("violation", "Y", 10)(month(3)).assign(amount=0.1).to_csv("third.csv", sep=";")
    before = surveyed(code, path="jan.csv")
    assert before[0].rows == 600
    assert between(before, surveyed(code, path="second.csv")) == []
    [found] = between(before, surveyed(code, path="third.csv"))
    assert found.startswith("`violation` has a new value: 'Y' (10%")


def test_each_file_of_a_growing_folder_is_compared_on_its_own():
    code = "import glob\nout = pd.concat([pd.read_csv(p) for p in glob.glob('2024-*.csv')]).amount.sum()"
    for number in range(1, 9):
        month(number).to_csv(f"2024-{number:02}.csv")
    before = surveyed(code)
    month(9).to_csv("2024-09.csv")
    assert between(before, surveyed(code)) == []
    month(10).eval("amount = amount * 100").head(200).to_csv("2024-10.csv")
    assert [said.split()[:2] for said in between(before, surveyed(code))] == [
        ["the", "rows"],
        ["`amount`", "has"],
    ]
    for path in sorted(Path().glob("*.csv"))[2:]:
        path.unlink()
    assert between(before, surveyed(code)) == ["the rows fell from about 4,800 to 1,200"]


def test_each_sheet_is_a_table():
    pytest.importorskip("openpyxl")

    def tables(number, spelling):
        with pd.ExcelWriter("book.xlsx") as book:
            month(number, 20)[["id", "amount"]].to_excel(book, sheet_name="sales")
            pd.DataFrame({"open": [spelling] * 9}).to_excel(book, sheet_name="shops")
        return surveyed("out = pd.read_excel('book.xlsx', sheet_name=None)['shops'].size")

    [(table, _)] = compare([stored(t, str) for t in tables(1, "yes")], tables(2, "YES"), str).changes
    assert table == "book.xlsx [shops]"


def test_a_file_that_is_read_by_other_means_is_parsed_for_its_profile():
    month(1).to_csv("a.csv")
    month(1).to_csv("b.csv")
    tables = surveyed("out = open('a.csv').close(), pd.read_csv('./b.csv').id", files=["a.csv", "b.csv"])
    assert [(table.name, table.is_read_whole) for table in tables] == [("a.csv", True), ("./b.csv", False)]


@pytest.mark.parametrize(
    ("code", "stops"),
    [("out = table[table.amount > 0]", False), ("out = table.sum(numeric_only=True)", True)],
)
def test_a_new_column_stops_a_job_only_if_the_code_computes_with_it(code, stops):
    before, after = (Survey(code, {"table": t}, ["out"]).tables() for t in (month(1), month(2).assign(new=1)))
    [(_, change)] = compare([stored(table, str) for table in before], after, str).changes
    assert (change.text, change.matters) == ("is a new column", stops)


def test_another_statement_may_give_other_columns_but_the_same_one_may_not():
    def read(sql):
        return surveyed(f"out = pd.read_sql({sql!r}, con)", con=con)

    with closing(sqlite3.connect(":memory:")) as con:
        con.executescript("create table t (a, b); insert into t values (1, 2)")
        before = read("select * from t where a < 2024")
        assert between(before, read("select count(*) as n from t")) == []
        con.execute("alter table t rename b to c")
        assert between(before, read("select * from t where a < 2025")) != []

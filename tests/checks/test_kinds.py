"""One meaning on every kind of table. Each test is a few long chains, since a query in Spark takes long."""

import datetime as dt
import re
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.checks import expect
from tests.checks.chains import INF, NAN, agree, problems
from tests.checks.conftest import always_on_spark

PEOPLE = {
    "name": ["Ada", "Bo", "Cy", "Di"],
    "team": ["x", "y", "x", None],
    "age": [36, 41, 41, 150],
    "score": [1.5, NAN, 2.5, None],
    "seen": [dt.datetime(2024, 1, day, 10) for day in (4, 3, 2, 1)],
}


def test_a_passing_chain_says_what_passed(kind):
    people = kind(PEOPLE)
    chain = (
        expect(people)
        .rows(4)
        .columns(list(PEOPLE), ordered=True)
        .schema(name=str, age=int, score=float, seen=dt.datetime)
        .no_nulls("name", "age")
        .unique()
        .unique("team", "age")
        .between("score", 1.5, 2.5)
        .between("seen", "2024-01-01 10:00", dt.datetime(2024, 1, 4, 10))
        .one_of("team", {"x", "y"})
        .matches("team", "[xy]")
        .references(people, ["name", "team"])
        .sums_to("score", 4)
        .has_row(name="Ada", score=1.50001, seen="2024-01-04 10:00")
        .has_row(name="Bo", score=None)
        .equals(people, ordered=False)
    )
    assert repr(chain) == "passed 15 checks (4 rows, 5 columns)"


def test_an_exact_schema_refuses_a_stray_column_and_a_column_may_be_called_exact(kind):
    table = kind({"id": [1], "exact": [True], "stray": ["a"]})
    expect(table).schema(id=int, exact=bool).schema({"exact": bool}, id=int, stray=str, exact=True)
    assert problems(table, "schema(id=int, exact=False)") == []
    stray, mistyped = problems(table, "schema({'exact': bool}, id=int, exact=True)", "schema(exact=str)")
    assert stray.text == "unexpected 'stray'"
    assert "expected 'exact' to be str" in mistyped.text


def test_failures_read_as_on_pandas_but_for_the_numbers_of_rows(kind):
    calls = [
        *("rows(16)", "columns('Name', exact=False)", "schema(age=float, nme=str)", "schema(score=int)"),
        *("no_nulls()", "unique('age')", "unique('score')", "between('age', 0, 120)", "between('name', 0)"),
        *("between('seen', high='2024-01-04')", "one_of('team', ['x'])", "matches('name', '[A-Z].')"),
        *("matches('age', '.+')", "sums_to('score', 5)", "sums_to('name', 5)", "has_row(name='Cy', age=1)"),
        *("references(pd.Series(['x', 'y']), 'team')", "satisfies('age < 100', mostly=0.8)"),
        "equals(pd.DataFrame({'age': [36, 41, 150, 7]}), columns='age', ordered=False)",
        "where(team='x').rows(1)",
    ]

    def said(table):
        found = problems(table, *calls)
        # Of equal rows, an engine quotes one, and only the columns that it compared.
        texts = [p.text.splitlines()[0] if p.rule == "equals" else p.text for p in found]
        return [(p.rule, p.counts, re.sub(r"row \d+", "row", t)) for p, t in zip(found, texts, strict=True)]

    wanted = said(pa.table(PEOPLE).to_pandas())
    assert len(wanted) == 20
    assert said(kind(PEOPLE)) == wanted


def test_nan_is_null(kind):
    table = kind({"a": [NAN, None, 0.0, -0.0, INF], "b": [NAN] * 5, "c": [1.0, NAN, 2.0, 3.0, None]})
    cases = {
        "no_nulls('a')": 2,
        "unique('a')": 4,
        "between('a', high=1e308)": 1,
        "between('c', 1, 3)": 0,
        "one_of('a', [0, INF])": 0,
        "between('b', 0)": 5,
        "one_of('b', [None])": 0,
        "sums_to('c', 6)": 0,
        "sums_to('b', 0)": 0,
        "references(pd.Series([None, 0, INF]), 'a')": 0,
        "references(pd.Series([1, 2, 3]), 'c')": 2,
        "references(pd.Series([1, 2, 3]), 'c', allow_nulls=True)": 0,
        "references(pd.Series([1]), 'b', allow_nulls=True)": 5,
    }
    agree(table, cases)


def test_numbers_are_compared_exactly(kind):
    table = kind({
        "big": [2**60, 2**60 + 1],
        "small": pa.array([1, 127], pa.int8()),
        "single": pa.array([0.1, 0.3], pa.float32()),
        "money": pa.array([Decimal("0.10"), Decimal("2.30")], pa.decimal128(10, 2)),
        "flag": [True, False],
    })  # fmt: skip
    cases = {
        "unique('big')": 0,
        "between('big', high=2**60)": 1,
        "between('big', high=float(2**60))": 1,
        "between('small', 0.5, 1000).between('small', -INF, INF).one_of('small', [1.0, 127, 1000, 'a'])": 0,
        "between('small', 1.5)": 1,
        "between('single', 0.1, 0.3).one_of('single', [0.1, 0.3]).has_row(single=0.3)": 0,
        "between('money', 0.1, 2.3).one_of('money', [0.1, Decimal('2.3')]).has_row(money=2.3001)": 0,
        "between('money', Decimal('0.101'))": 1,
        "schema(money=Decimal).sums_to('money', 2.4).sums_to('small', 128).sums_to('flag', 1)": 0,
        "one_of('flag', [True])": 1,
        "references(pa.array([Decimal('0.1'), Decimal('2.3')]), 'money')": 0,
        "references(pa.array([2**60]), 'big')": 1,
        "references(pa.array([1.0, 127.0]), 'small')": 0,
        "references(pa.array(['1', '127']), 'small')": 2,
    }
    agree(table, cases)


@always_on_spark
def test_times_are_moments(kind):
    night = pd.date_range("2022-10-30 01:00", periods=8, freq="30min", tz="Europe/Berlin").as_unit("us")
    table = kind({
        "t": night,
        "day": [dt.date(2024, 1, n) for n in range(1, 9)],
        "span": [dt.timedelta(hours=n) for n in range(8)],
    })  # fmt: skip
    cases = {
        "schema(t='datetime with time zone', day=dt.date).unique('t')": 0,
        "between('t', '2022-10-30 01:00+02:00', '2022-10-30 02:00+01:00')": 3,
        "has_row(t='2022-10-30 02:00+01:00', day='2024-01-05')": 0,
        "references(pd.DataFrame({'t': night.tz_convert('Asia/Tokyo')[1:]}), 't')": 1,
        "references(pd.DataFrame({'t': night.tz_localize(None)}), 't')": 8,
        "between('day', '2024-01-02', dt.date(2024, 1, 7))": 2,
        "one_of('day', ['2024-01-02', '2024-01-03'])": 6,
        "between('span', high=dt.timedelta(hours=5))": 2,
    }
    agree(table, cases, night=night)
    # A time without an offset is in the column's zone. In DuckDB and Spark that is the session's.
    first = "2022-10-30 01:00" if kind.name not in ("duckdb", "spark") else "2022-10-29 18:00"
    agree(table, {f"between('t', '{first}').has_row(t='{first}')": 0})


def test_a_category_is_its_value(kind):
    sizes = ["small", "large", None, "small"]
    table = kind({"size": sizes if kind.name == "spark" else pa.array(sizes).dictionary_encode()})
    if kind.name == "duckdb":
        table = table.project("size::ENUM('small', 'large') AS size")
    cases = {
        "schema(size=str).one_of('size', ['small', 'large', 'other']).matches('size', '.{5}')": 0,
        "one_of('size', ['small'])": 1,
        "between('size', 'm')": 1,
        "unique('size')": 2,
        "references(pd.Series(['large', 'small']), 'size')": 1,
        "satisfies('size != \"large\"')": 2,
        "totals_match(t, 'size')": 3,
    }
    agree(table, cases)


def test_an_empty_table_passes_rules_about_every_row(kind):
    cases = {
        "rows(0).no_nulls().unique().unique('age').between('age', 0, 1).one_of('team', [])": 0,
        "matches('name', 'x').sums_to('age', 0).satisfies('age > 1').references(full, 'name')": 0,
        "equals(t, ordered=False).totals_match(t, 'age', 'team')": 0,
        "has_row(age=36)": None,
        "equals(full, ordered=False)": 4,
    }
    agree(kind(pa.table(PEOPLE)[:0]), cases, full=pa.table(PEOPLE))


@always_on_spark
def test_patterns_mean_what_they_do_in_python(kind):
    texts = ["12", "٣٤", "é_", "ab\n", "a\rb", "A B", "a\u00a0b", "É", "", "a.b", "[x]"]
    patterns = [
        r"\d+",
        r"\w+$",
        r"^a.b$|^\[x]",
        r"\S\s\S",
        r"(?i)é|a b",
        r"(?a)\w*",
        r"[^\d.]{,2}",
        r"[\W1-2]+",
    ]
    cases = {f"matches('s', {p!r})": sum(not re.fullmatch(p, text) for text in texts) for p in patterns}
    agree(kind({"s": texts}), cases)


@always_on_spark
def test_labels_may_hold_anything(kind):
    table = kind({"a.b": [1, 2], 'say "x"': [1.0, NAN], "^c1$": ["x", "y"], "c0": [5, 6], "rows": [1, 1]})
    cases = {"unique('a.b').between('c0', 5).where('`a.b` > 1').one_of('^c1$', ['y'])": 0, "no_nulls()": 1}
    assert "1 in 'say \"x\"'" in agree(table, cases)


def test_order_is_checked_where_rows_have_one(kind):
    table = kind({"a": [None, 1, 1, 2], "b": [3.0, 2.0, 1.0, NAN], "c": [1, None, 2, 3]})
    turned = pa.table({"a": [2, 1, 1, None]})
    if not kind.has_order:
        text = agree(table, {"sorted_by('a')": None, "equals(turned, columns='a')": None}, turned=turned)
        assert text.count("have no order") == 2
        assert "add ordered=False" in problems(turned, "equals(o, columns='a')", o=table)[0].text
        return
    cases = {
        "sorted_by('a').sorted_by('b', descending=True).equals(t).equals(t, rel=0.1)": 0,
        "sorted_by('a', 'b', descending=[False, True])": 0,
        "sorted_by('a', 'b')": 1,
        "sorted_by('c')": 1,
        "equals(turned, columns='a')": 2,
    }
    assert "in another order" in agree(table, cases, turned=turned)


def test_noise_does_not_decide_which_rows_pair_up(kind):
    if kind.name == "polars lazy" and pl.__version__.startswith("1.2."):
        pytest.skip("This needs polars 1.10.")
    table = kind({"k": ["x", "x", None], "a": [1.0, 1.0 + 1e-12, None], "b": [5.0, 7.0, INF]})
    near = pa.table({"k": [None, "x", "x"], "a": [NAN, 1.0, 1.0 + 1e-12], "b": [INF, 7.0, 5.0]})
    far = near.set_column(2, "b", [[1e308, 7.0, 5.0]])
    cases = {
        "equals(near, ordered=False, rel=1e-9)": 0,
        "equals(near, ordered=False)": 2,
        "equals(far, ordered=False, rel=1e-9)": 1,
    }
    agree(table, cases, near=near, far=far)


@pytest.mark.parametrize("other", ["pandas", "polars lazy", "duckdb"])
def test_the_other_table_may_be_of_any_kind(kind, other, kind_named):
    sales = {"shop": ["a", "a", "b", None], "amount": [1.0, 2.0, 4.0, 8.0]}
    summary = kind_named(other)({"shop": ["a", "c", None], "amount": [3, 4, 8]})
    cases = {
        "references(summary, 'shop')": 1,
        "totals_match(summary, 'amount')": 0,
        "totals_match(summary, 'amount', by='shop')": 2,
        "equals(same, ordered=False)": 0,
    }
    text = agree(kind(sales), cases, summary=summary, same=kind_named(other)(sales))
    assert "1 key not found: 'b'" in text
    assert "2 of 4 groups differ" in text
    assert "group: shop='b': got 4, expected 0 (off by +4)" in text


@pytest.mark.heavy
@pytest.mark.parametrize("mine", ["pandas", "duckdb"])
def test_the_other_table_may_be_in_spark(mine, kind_named):
    other = kind_named("spark")({"id": [1, 2]})
    agree(kind_named(mine)({"id": [1, 3, 3]}), {"references(other, 'id')": 2}, other=other)


@pytest.mark.heavy
def test_a_column_of_a_spark_table_marks_the_rows_that_a_where_has_left(kind_named):
    table = kind_named("spark")({"id": [1, 2, 3]})
    (problem,) = problems(table, "where('id > 1').satisfies(last)", last=table.id == 3)
    assert problem.counts == {"rows": 2, "offending": 1}


def test_totals_are_reconciled_by_several_keys_and_under_another_name(kind):
    table = kind({"a": [1, 1, 2], "b": ["x", "y", "x"], "net": [0.1 + 0.2, NAN, 5.0]})
    ledger = pd.DataFrame({"a": [2, 1, 2], "b": ["x", "x", "x"], "gross": [2.0, 0.3, 3.01]})
    cases = {
        "totals_match(ledger, 'net', ['a', 'b'], to='gross', abs=0.02)": 0,
        "totals_match(ledger, 'net', ['a', 'b'], to='gross')": 1,
        "totals_match(ledger, 'net', to='gross')": None,
        "totals_match(ledger, 'net', to='b')": None,
        "totals_match(ledger, 'net')": None,
    }
    assert "a=2, b='x': got 5, expected 5.01 (off by -0.01)" in agree(table, cases, ledger=ledger)


def test_mostly_is_the_share_of_judged_rows_that_must_pass(kind):
    table = kind({"n": [*range(8), 7, None], "s": [*"aaaaaaab", None, None]})
    cases = {
        "no_nulls('n', mostly=0.9).no_nulls(mostly=0.8).unique('n', mostly=0.8)": 0,
        "one_of('s', ['a'], mostly=0.875).matches('s', 'a', mostly=0.875)": 0,
        "between('n', 1, mostly=0.88).satisfies('n > 2', mostly=0.6)": 0,
        "references(pd.Series(range(1, 8)), 'n', mostly=0.8)": 0,
        "no_nulls(mostly=0.81)": 2,
        "unique('n', mostly=0.81)": 2,
        "one_of('s', ['a'], mostly=0.88)": 1,
        "matches('s', 'a', mostly=0.88)": 1,
        "between('n', 1, mostly=0.89)": 1,
        "references(pd.Series(range(1, 8)), 'n', allow_nulls=True, mostly=0.89)": 1,
    }
    assert "87.5% of 8 pass, and mostly=0.88 asks for 88%" in agree(table, cases)

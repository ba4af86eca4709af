"""`satisfies`, `where` and `warn`, on every kind of table."""

import datetime as dt
import re
import warnings

import narwhals as nw
import pandas as pd
import polars as pl
import pytest

import agentnb
from agentnb.checks import ExpectationFailed, ExpectationWarning, expect
from tests.checks.chains import NAN, agree, problems

TRIPS = {
    "start": [1.0, 5.0, NAN, 2.0, None],
    "end": [2.0, 4.0, 3.0, 2.0, NAN],
    "n": [-3, 0, 2, 4, 7],
    "city": ["Oslo", "a & b", None, "Oslo", "Rome"],
    "paid": [True, False, None, True, True],
    "day": [dt.date(2024, month, 1) for month in range(1, 6)],
}
TRUE_OF = {
    "end >= start": 2,
    "not end >= start": 1,
    "end != start": 2,
    "~(end == start)": 2,
    "end >= start or start is None": 4,
    "end >= start | n > 3 & n < 9": 3,
    "not (end > 2 and start > 2)": 2,
    "start IS NOT NULL AND city = 'Oslo'": 2,
    "city <> 'a & b'": 3,
    "city not in ('Oslo', 'Bern')": 2,
    "city.isin(@cities) and end.notna()": 2,
    "0 <= n < @top": 2,
    "not n.between(0, 4)": 2,
    "paid": 3,
    "not paid": 1,
    "abs(end - start) <= 1": 3,
    "end / n > 0": 2,
    "n % 2 == 1": 2,
    "-n * 2 > 1": 1,
    "day >= '2024-03-01' and day < '2024-05-01'": 2,
    "city.str.startswith('O') or city.str.len() == 5": 3,
    "not city.str.contains('o$|&')": 1,
}


def test_a_condition_in_text_is_never_true_of_a_null(kind):
    cases = {f"satisfies({text!r})": 5 - rows for text, rows in TRUE_OF.items()}
    assert "2 of them with a null" in agree(kind(TRIPS), cases, cities=["Oslo", "Rome"], top=4)


def own_conditions(kind, table):
    """`end >= start`, as users of each library write it."""
    match kind.name:
        case "pandas":
            mask = table.end >= table.start
            return [mask, mask[::-1], mask.to_numpy(), mask.tolist(), lambda t: t.end >= t.start]
        case "polars":
            return [pl.col("end") >= pl.col("start"), lambda t: t["end"] >= t["start"]]
        case "polars lazy":
            return [pl.col("end") >= pl.col("start"), lambda _: pl.col("end") >= pl.col("start")]
        case "pyarrow":
            import pyarrow.compute as pc

            return [pc.field("end") >= pc.field("start"), lambda t: pc.greater_equal(t["end"], t["start"])]
        case "duckdb":
            import duckdb

            return [duckdb.SQLExpression('"end" >= start')]
        case name if name.startswith("ibis"):
            from ibis import _

            return [_.end >= _.start, lambda t: t.end >= t.start, table.end >= table.start]
    from pyspark.sql.functions import col

    return [col("end") >= col("start"), lambda t: t.end >= t.start, table.n.isin(-3, 4)]


def test_every_form_of_a_condition_marks_the_same_rows(kind):
    table = kind({**TRIPS, "end": [2.0, 4.0, 3.0, 2.0, NAN], "start": [1.0, 5.0, NAN, 2.0, 1.0]})
    for condition in [*own_conditions(kind, table), nw.col("end") >= nw.col("start")]:
        cases = {"satisfies(c)": 3, "where('n > -3').where(c).sums_to('n', 4).satisfies(c)": 0}
        agree(table, cases, c=condition)


def test_where_narrows_the_checks_that_follow(kind):
    chain = "rows(5).where(city=['Oslo', None]).rows(3).where(paid=True).unique('end').where(n=99).rows(0)"
    (problem,) = problems(kind(TRIPS), chain)
    assert problem.counts == {"rows": 2, "offending": 2}
    assert problem.text.startswith(
        "where city=['Oslo', null] and paid=True, expected unique 'end', but 2 of 2"
    )
    assert kind.is_lazy or "\nrow 3: end=2.0" in problem.text


def test_a_where_that_cannot_be_applied_fails_and_stops_the_chain(kind):
    found = problems(kind(TRIPS), "rows(1).satisfies('city > n').where('cty == 1').rows(2)")
    assert [problem.rule for problem in found] == ["rows", "satisfies", "where"]
    assert "compares text with numbers" in found[1].text
    assert "did you mean 'city'?" in found[2].text


@pytest.mark.parametrize("end", ["where(n=0)", "warn()"])
def test_a_failure_is_raised_when_the_chain_ends_in_no_check(kind, end):
    assert [problem.rule for problem in problems(kind(TRIPS), "rows(1)", end)] == ["rows"]


def test_checks_after_warn_are_reported_and_do_not_fail(kind):
    table = kind(TRIPS)
    with pytest.warns(ExpectationWarning, match="^2 checks failed\nrows: expected 1 row") as caught:
        kept = expect(table).rows(5).warn().rows(1).no_nulls("n").no_nulls("city")
    (warning,) = caught
    assert warning.filename == __file__
    assert [problem.counts for problem in warning.message.problems] == [
        {"rows": 5},
        {"rows": 5, "offending": 1},
    ]
    with warnings.catch_warnings(action="error"):
        assert repr(kept.rows(5)) == "passed 3 checks, warned of 2 (5 rows, 6 columns)"
    with pytest.warns(ExpectationWarning, match="2 rows"), pytest.raises(ExpectationFailed, match="1 row,"):
        expect(table).rows(1).warn().rows(2)


@pytest.mark.parametrize(
    ("call", "error", "fix"),
    [
        ("where()", TypeError, "where(sex='f')"),
        ("where('n >')", ValueError, "`backticks`"),
        ("satisfies('n')", ValueError, "compare it"),
        ("satisfies('1 < 2')", ValueError, "where a column belongs"),
        ("satisfies('n > @nothing')", ValueError, "no variable nothing"),
        ("satisfies('print(n) > 1')", ValueError, "give a function"),
        ("satisfies(True)", TypeError, "for each row"),
        ("satisfies(lambda t: (t.n > 0).all())", TypeError, "for each row"),
        ("satisfies(t.n)", TypeError, "not int64"),
        ("satisfies([True])", ValueError, "the mask has 1 rows and the table 5"),
        ("satisfies(t.n[:2] > 0)", ValueError, "other row labels"),
        ("satisfies(pl.col('n') > 0)", TypeError, "write it as text"),
        ("no_nulls(mostly=95)", ValueError, "mostly=0.99"),
        ("unique(mostly=0)", ValueError, "above 0"),
        ("totals_match('n', t)", TypeError, "table or series first"),
    ],
)
def test_a_misuse_names_the_fix(call, error, fix):
    with pytest.raises(error, match=re.escape(fix)):
        problems(pd.DataFrame(TRIPS), call, pl=pl)


def test_a_warning_is_shown_each_time_that_its_line_runs():
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(2):
            expect(pd.DataFrame(TRIPS)).warn().rows(1)
    assert len(caught) == 2


def test_conditions_and_engines_judge_a_result_in_the_sandbox(model):
    model.says("kept = trips", "kept = trips[trips.end >= trips.start]")
    tests = (
        "import polars as pl\n"
        "expect(kept).satisfies('end >= start').where(city='Oslo').totals_match(kept, 'n')\n"
        "expect(pl.from_pandas(kept).lazy()).unique('n').satisfies('end >= start')"
    )
    run = agentnb.solve("Make `kept` from `trips`.", tests, {"trips": pd.DataFrame(TRIPS)}, audit=False)
    assert [len(attempt.failures) for attempt in run.attempts] == [2, 0]
    assert "satisfy end >= start, but 3 of 5 rows fail" in run.attempts[0].feedback

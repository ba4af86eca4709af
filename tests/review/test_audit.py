from itertools import count
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import agentnb
from agentnb.review import audit as audit_loop
from agentnb.review.damage.kinds import damages
from agentnb.verifiers.code import audit

SALES = pd.DataFrame({"city": list("aabbc"), "price": [1.0, 2.0, 3.0, 5.0, 13.0]})
TOTALS = "totals = sales.groupby('city', as_index=False).price.sum()"


def solve(model, code, tests, inputs=None, task="Work on `sales`.", **settings):
    model.says(code)
    inputs = {"sales": SALES} if inputs is None else inputs
    return agentnb.solve(task, tests, inputs, **{"max_iters": 1, "replay": False, **settings})


def kinds(run):
    return {warning.kind for warning in run.warnings}


def test_weak_tests_are_named_in_words_with_structure_before_literals(model):
    run = solve(model, TOTALS, "assert len(totals) == 3")
    price = next(warning for warning in run.warnings if "`price`" in warning.message)
    assert (run.status, kinds(run), len(model.requests)) == ("passed", {"weak-tests"}, 1)
    assert "would not notice `price` doubled, with two rows swapped or with a value missing" in price.message
    assert price.checks[0].startswith("expect(totals).totals_match(sales, 'price')  # only if every row")


def test_the_tests_get_a_score_and_a_few_checks_that_raise_it_by_what_they_say(model):
    first = solve(model, TOTALS, "assert len(totals) == 3").strength
    assert (first.caught, first.tried, first.scope) == (2, 7, "")
    checks = [suggestion.check for suggestion in first.suggestions]
    second = solve(model, TOTALS, "\n".join(["assert len(totals) == 3", *checks])).strength
    assert second.caught == 2 + sum(suggestion.catches for suggestion in first.suggestions) > 4


def offered(run):
    shown = [suggestion.check for suggestion in run.strength.suggestions]
    return [*shown, *(check for warning in run.warnings for check in warning.checks)]


@pytest.mark.parametrize(
    ("step", "right", "wrong"),
    [
        ("sales.assign(tax=sales.price * {})", 0.2, 0.02),
        ("sales[sales.price {} 3]", ">", ">="),
        ("sales.groupby('city', as_index=False).price.mean().eval('price = price * {}')", 100, 10),
        ("sales.price.{}()", "median", "sum"),
    ],
)
def test_of_a_wrong_answers_checks_only_the_labelled_pins_reject_the_right_one(step, right, wrong, model):
    tests = "assert out is not None"
    run = solve(model, f"out = {step.format(wrong)}", tests)
    pins = [check for check in offered(run) if check.endswith("# today's value: confirm it")]
    others = [check for check in offered(run) if check not in pins]
    statuses = [
        solve(model, f"out = {step.format(right)}", "\n".join([tests, *checks]), audit=False).status
        for checks in (others, pins)
    ]
    assert statuses == ["passed", "failed"]
    assert all("  # only if " in check for check in others)
    assert not {suggestion.check for suggestion in run.strength.suggestions}.intersection(pins)


def test_a_result_in_doubt_gets_a_score_and_no_check(model):
    sales = pd.DataFrame({"city": list("abc"), "price": ["1", "(7.77)", "4"]})
    code = "out = sales.assign(price=pd.to_numeric(sales.price, errors='coerce'))"
    run = solve(model, code, "assert len(out) == 3", {"sales": sales})
    assert (kinds(run), run.strength.caught, offered(run)) == ({"lost-values", "weak-tests"}, 2, [])


@pytest.mark.parametrize("code", ["n = 5.0", "n = len(sales) + np.random.rand() / 100"])
def test_a_value_that_is_hard_coded_or_varies_is_not_pinned(code, model):
    run = solve(model, code, "assert n > 0")
    assert (len(kinds(run)), offered(run)) == (2, [])


def test_a_very_wide_table_is_audited_in_a_sample_of_its_columns_the_new_one_first(model):
    wide = pd.DataFrame(np.random.default_rng(0).random((50, 500))).add_prefix("c")
    run = solve(model, "out = sales.assign(new=sales.c0 / 2)", "assert len(out) == 50", {"sales": wide})
    assert (run.strength.caught, run.strength.scope.endswith(" of 501 columns"), run.notes) == (2, True, [])
    assert "`new`" in run.warnings[0].message


def test_a_doubt_and_a_profile_come_with_the_run_and_no_value_of_them_is_sent_under_schema(model):
    sales = pd.DataFrame({"city": list("aab"), "price": ["1", "(7.77)", "4"]})
    code = "out = sales.assign(price=pd.to_numeric(sales.price, errors='coerce'))"
    run = solve(model, code, "assert len(out) == 3", {"sales": sales}, share="schema", audit=False)
    (doubt,) = run.warnings
    assert (doubt.kind, "(7.77)" in doubt.message) == ("lost-values", True)
    assert "7.77" not in doubt.refinement + model.heard
    profile = [["city", "str", "0", "'a' 67%, 'b' 33%"], ["price", "float64", "1", "1.0 to 4.0"]]
    assert run.previews[0].profile == profile


@pytest.mark.parametrize(
    ("sales", "code"),
    [
        (SALES, TOTALS.replace("totals", "out")),
        (SALES, "out = sales.assign(day=pd.date_range('2020', periods=len(sales)), tax=sales.price / 5)"),
        (SALES, "out = sales.groupby('city').price.mean()"),
        (SALES, "out = sales.price.to_numpy().cumsum()"),
        (SALES, "out = sales.groupby(pd.cut(sales.price, 3), observed=True).price.sum()"),
        (SALES, "out = pd.Timedelta(days=len(sales))"),
        (SALES, "out = float(sales.price.mean())"),
        (SALES, "out = sales.groupby('city').price.max().to_dict()"),
        (SALES, "out = sorted(set(sales.city))"),
        (pl.from_pandas(SALES), "out = sales.group_by('city').agg(pl.col('price').mean())"),
        (pa.table(SALES), "out = sales.slice(1)"),
    ],
    ids=[
        "grouped",
        "widened",
        "series",
        "array",
        "binned",
        "duration",
        "number",
        "dict",
        "list",
        "polars",
        "arrow",
    ],
)
def test_pasting_the_suggested_checks_closes_the_gaps(sales, code, model):
    tests = "assert out is not None"
    first = solve(model, code, tests, {"sales": sales})
    assert kinds(first) == {"weak-tests"}
    suggested = dict.fromkeys(check for warning in first.warnings for check in warning.checks)
    second = solve(model, code, "\n".join([tests, *suggested]), {"sales": sales})
    assert (second.status, second.warnings) == ("passed", [])


@pytest.mark.parametrize("build", [pl.DataFrame, pa.table, pd.DataFrame])
def test_the_audit_says_the_same_in_whatever_order_the_rows_come(build, model):
    rows = pd.DataFrame({"city": list("abcd"), "price": [4.0, None, 1.0, 9.0], "tags": [[1], [], [2], [3]]})
    code = "import narwhals as nw\nout = nw.from_native(sales).with_columns(nw.col('price') ** 2).to_native()"
    tables = [build(shuffled.to_dict("list")) for shuffled in (rows, rows[::-1], rows.iloc[[2, 0, 3, 1]])]
    warnings = [solve(model, code, "assert len(out) == 4", {"sales": table}).warnings for table in tables]
    assert "has_row" in str(warnings[0])
    assert warnings[0] == warnings[1] == warnings[2]


def test_a_wide_table_gives_a_few_lines(model):
    wide = pd.DataFrame(np.arange(1, 601).reshape(10, 60)).add_prefix("c")
    run = solve(model, "out = sales.assign(new=sales.c0 / 2)", "assert len(out) == 10", {"sales": wide})
    assert 1 <= len(run.warnings) <= 5
    assert max(len(warning.message) for warning in run.warnings) < 300


def test_row_order_and_damage_that_changes_nothing_do_not_count(model):
    tests = "assert sorted(out.city) == ['a', 'b', 'c']\nassert out.zero.eq(0).all()"
    assert solve(model, "out = sales[['city']].drop_duplicates().assign(zero=0)", tests).warnings == []


def audit_here(table, failures=lambda values: (), **options):
    return audit_loop.audit({"out": table}, {}, {}, failures, **{"suggests": False} | options)


@pytest.mark.parametrize(("rows", "columns", "tried"), [(9, 3, 11), (9, 500, 39), (2_000_000, 4, 5)])
def test_a_results_shape_decides_how_many_damages_are_tried_however_slow_the_tests(
    rows, columns, tried, monkeypatch
):
    table = pl.DataFrame({f"c{n}": np.arange(1.0, rows + 1) for n in range(columns)})
    monkeypatch.setattr(audit_loop, "time", SimpleNamespace(monotonic=count(step=10).__next__))
    assert audit_here(table, seconds=1000).tried == tried
    hurried = audit_here(table, seconds=45)
    assert (hurried.tried, len(hurried.misses), bool(hurried.skipped)) == (0, 3, True)


def test_the_same_rows_of_a_long_table_are_damaged_in_whatever_order_they_come():
    def totals(table):
        seen = []
        audit_here(table, lambda values: seen.append(values["out"]["n"].sum()) or ())
        return seen

    table = pl.DataFrame({"key": np.arange(100_000), "n": np.arange(100_000) ** 2})
    assert totals(table) == totals(table.sample(fraction=1, shuffle=True, seed=0))


def test_tests_that_draw_a_sample_have_one_score(model):
    wide = pd.DataFrame(np.arange(1.0, 61).reshape(6, 10)).add_prefix("c")
    tests = "some = out.sample(5, axis=1)\nassert some.equals(sales[some.columns])"
    first, second = (solve(model, "out = sales.copy()", tests, {"sales": wide}) for _ in range(2))
    assert (first.strength, first.warnings) == (second.strength, second.warnings)


def test_a_comment_in_the_tests_does_not_excuse_an_empty_result(model):
    run = solve(model, "n = sales[sales.price > 99]", "assert (n.price > 9).all()  # never empty")
    assert "`n` is empty" in run.warnings[0].message


def test_an_audit_that_runs_out_of_time_gives_no_score(model, monkeypatch):
    monkeypatch.setattr(audit, "SECONDS", 1)
    run = solve(model, TOTALS, "import time\ntime.sleep(0.3)\nassert len(totals) == 3")
    assert (run.status, run.strength) == ("passed", None)
    assert "The tests have no score: the audit had no time" in run.notes[0]


def test_the_audit_can_be_off_or_strict(model):
    assert solve(model, TOTALS, "assert len(totals) == 3", audit=False).warnings == []
    strict = solve(model, TOTALS, "assert len(totals) == 3", strict=True)
    assert (strict.status, strict.stop, strict.outputs) == ("failed", "strict", {})


@pytest.mark.parametrize(
    ("code", "tests", "found"),
    [
        ("n = 5", "assert n == 5", {"ignores-inputs"}),
        ("sales.head()\nn = 5", "assert n == len(sales)", {"ignores-inputs"}),
        ("assert len(sales) == 5\nn = 5", "assert n == 5", {"ignores-inputs"}),
        ("n = 5 + 0 * len(sales)", "assert n == 5", {"ignores-inputs"}),
        ("n = len(sales)", "assert n == 5", set()),
        ("n = sales.tail(4).city.nunique()", "assert n == 3", set()),
        ("n = sales[sales.city == 'a'].price.iloc[0]", "assert n == 1", set()),
        ("n = sales[sales.price > 99]", "assert (n.price > 9).all()", {"weak-tests"}),
        ("n = sales[sales.price > 99]", "assert n.empty", set()),
        ("n = sales.price.head(0).mean()", "assert not n > 9", {"weak-tests"}),
        ("n = int(sales.price.isna().sum())", "assert n == 0", set()),
        ("n = list(sales.columns)", "assert n == ['city', 'price']", set()),
        ("n = len(sales) + np.random.rand() / 1e4", "assert n == approx(5, abs=1e-3)", {"unstable"}),
        ("n = sales.sample(frac=1)", "expect(n).equals(sales, ordered=False)", set()),
    ],
)
def test_code_that_ignores_its_inputs_or_varies_is_flagged(code, tests, found, model):
    assert kinds(solve(model, code, tests)) == found


def test_a_table_of_two_rows_is_altered_too(model):
    assert kinds(solve(model, "n = len(sales)", "assert n == 2", {"sales": SALES.head(2)})) == set()


def test_copying_the_tests_own_answer_is_flagged(model):
    inputs = {"sales": SALES, "expected": SALES.groupby("city", as_index=False).price.sum()}
    tests = "expect(totals).equals(expected)"
    assert "copies-tests" in kinds(solve(model, "totals = expected.copy()", tests, inputs))
    assert kinds(solve(model, TOTALS, tests, inputs)) == set()


def test_tests_that_pass_with_no_code_are_pointed_out(model):
    run = solve(model, "sales = sales.dropna()", "expect(sales).no_nulls()", outputs=["sales"], audit=False)
    assert kinds(run) == {"vacuous"}


SLOW = "import time\ntime.sleep({})\n"


def test_strict_audits_even_where_the_audit_is_off(model):
    run = solve(model, TOTALS, "assert len(totals) == 3", strict=True, audit=False)
    assert (run.stop, kinds(run)) == ("strict", {"weak-tests"})


@pytest.mark.parametrize(("check", "stop"), [("n == len(sales)", "pass"), ("n < 2 * len(sales)", "strict")])
def test_strict_goes_on_past_the_audits_usual_time(check, stop, model, monkeypatch):
    monkeypatch.setattr(audit, "SECONDS", 0.01)
    monkeypatch.setattr(audit, "SLOWEST_RERUN", 0)
    run = solve(model, "n = len(sales)", f"{SLOW.format(0.1)}assert {check}", strict=True)
    assert (run.stop, kinds(run), run.notes) == (stop, {"weak-tests"} if stop == "strict" else set(), [])


def test_strict_tries_every_column_of_a_wide_table(model):
    wide = pd.DataFrame(np.arange(1.0, 421).reshape(3, 140)).add_prefix("c")
    tests = "assert np.array_equal(out.to_numpy()[:, :-1], sales.to_numpy()[:, :-1])"
    run = solve(model, "out = sales.copy()", tests, {"sales": wide}, strict=True, timeout=600)
    assert run.stop == "strict"
    assert "`c139`" in run.warnings[0].message, run.warnings


def test_strict_refuses_an_audit_that_ran_out_of_time(model, monkeypatch):
    monkeypatch.setattr(audit, "SECONDS", 1)
    tests = SLOW.format("0 if n == 5 else 600") + "assert n == len(sales)"
    run = solve(model, "n = len(sales)", tests, strict=True, timeout=5)
    assert (run.stop, kinds(run), run.outputs) == ("strict", {"unaudited"}, {})
    assert "Raise `timeout`" in run.warnings[0].message


def test_strict_refuses_code_that_the_audit_may_not_rerun(model):
    granted = {"allow_hosts": [model.url.split("/")[2]]}
    assert solve(model, "n = len(sales)", "assert n == 5", **granted).status == "passed"
    run = solve(model, "n = len(sales)", "assert n == 5", strict=True, **granted)
    assert (run.stop, kinds(run)) == ("strict", {"unaudited"})


def test_strict_accepts_a_result_with_nothing_to_damage(model):
    assert solve(model, "n = sales[sales.price > 99]", "assert n.empty", strict=True).status == "passed"


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("n = pd.eval('sales.price * 2').size", set()),
        ("n = len(eval('sales'))", set()),
        ("import duckdb\nn = duckdb.sql('select count(*) from sales').fetchall()[0][0]", set()),
        ("import duckdb\nkept = sales.dropna()\nq = f'from kept limit {9}'\nn = len(duckdb.sql(q))", set()),
        ("import duckdb\nduckdb.register('t', sales)\nn = len(duckdb.sql('from t'))", set()),
        ("n = int(pd.eval('2 + 3'))", {"ignores-inputs"}),
        ("import duckdb\nn = duckdb.sql('select 5 as sales').fetchall()[0][0]", {"ignores-inputs"}),
    ],
)
def test_an_input_that_is_named_inside_text_is_not_ignored(code, found, model):
    run = solve(model, code, "assert n == 5")
    assert (run.best.failures, kinds(run)) == ([], found)


def test_a_query_that_finds_nothing_does_not_ignore_its_input(model):
    assert kinds(solve(model, "n = int(pd.eval('sales.price < 0').sum())", "assert n == 0")) == set()


FIT = """\
from sklearn.linear_model import LinearRegression
fitted = LinearRegression().fit(sales[['price']], sales.price * 2)
guesses = fitted.predict(sales[['price']])"""


@pytest.mark.parametrize(
    ("tests", "weak"),
    [
        ("assert fitted.coef_[0] > 0\nassert len(guesses) == 5", True),
        ("assert len(guesses) == len(fitted.predict(sales[['price']]))", True),
        ("assert list(guesses) == approx(list(fitted.predict(sales[['price']])))", False),
    ],
)
def test_a_table_is_audited_beside_a_model(tests, weak, model):
    run = solve(model, FIT, tests)
    assert kinds(run) == ({"weak-tests"} if weak else set())
    assert not any("row missing" in warning.message for warning in run.warnings)


# A time's `repr` has its zone's name unescaped. Run as code, this one ends the process of the audit.
HOSTILE = """\
import datetime as dt, pandas as pd
name = "UTC') if __import__('os')._exit(9) else str('"
label = pd.Timestamp(dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=1), name)))
"""


@pytest.mark.parametrize(
    "made",
    [
        "{label: sales.price.sum(), 'rate': float('nan')}",
        "sales.set_axis(pd.Index(['city', label], dtype=object), axis=1)",
    ],
    ids=["a key", "a column"],
)
def test_a_label_of_the_result_is_never_run_as_code(made, model):
    run = solve(model, f"{HOSTILE}out = {made}", "assert len(out)")
    checks = [check for warning in run.warnings for check in warning.checks]
    assert (run.status, run.notes, run.strength.tried > 0) == ("passed", [], True)
    assert not [check for check in checks if "_exit" in check]


def test_a_column_of_flags_is_inverted():
    inverted = next(each for each in damages(pd.DataFrame({"paid": [True, True]})) if each.what == "inverted")
    assert list(inverted.apply().paid) == [False, False]


def test_a_table_that_is_given_as_text_is_not_ignored(model):
    model.says("n = sum(line.endswith(',a,1') for line in text.splitlines())")
    text = "id,city,price\n1,a,1\n2,b,2\n3,b,1\n4,a,1\n5,b,3\n"
    run = agentnb.solve("Count the lines of `text`, as `n`.", "assert n == 2", {"text": text})
    assert (run.status, kinds(run)) == ("passed", set())

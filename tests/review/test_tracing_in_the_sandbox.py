"""What an aggregate hides is found in the tables that the code had just before it."""

import pandas as pd
import polars as pl
import pytest

import agentnb

ORDERS = pd.DataFrame({
    "shop": list("abcabcabcabc"),
    "paid": ["1.50", "($12.50)", "7", "n/a", "pending", "9", "4", "$1,200", "8", "6", "5", "11"],
    "day": [f"{day:02}/{month:02}/2023" for month in (1, 2, 3) for day in (4, 5, 14, 20)],
    "sent": ["20/02/2023", "2023-01-21", "25/03/2023"] * 4,
    "units": range(12),
})  # fmt: skip
SHOPS = pd.DataFrame({"shop": list("abcbdefgh"), "region": list("NSNENSNSN")})
INPUTS = {"orders": ORDERS, "shops": SHOPS, "frame": pl.from_pandas(ORDERS)}
COERCED = "pd.to_numeric(orders.paid, errors='coerce')"
PARSED = "pd.to_numeric(orders.paid.replace({'[$,)]': '', '[(]': '-'}, regex=True), errors='coerce')"
JOINED = "orders.merge(shops, on='shop')"


def doubts(model, code, tests="assert out is not None", **settings):
    model.says(f"import pandas as pd\nimport polars as pl\n{code}")
    run = agentnb.solve(
        "Make `out`, one row per this and that.", tests, INPUTS, max_iters=1, replay=False, **settings
    )
    assert run.status == "passed", run.attempts[0].failures
    return [warning for warning in run.warnings if not warning.folded and warning.kind != "unchecked"]


HIDDEN = {
    "a mean": (f"out = {COERCED}.mean()", "lost-values", "'($12.50)', '$1,200'"),
    "a filter, then a mean by group": (
        f"out = orders.assign(paid={COERCED}).query('units > 0').groupby('shop').paid.mean()",
        "lost-values",
        "2 values of `paid` in `orders` became null in a table on the way to the result",
    ),
    "inside a function": (
        f"def mean():\n    return {COERCED}.mean()\nout = mean()",
        "lost-values",
        "'($12.50)'",
    ),
    "polars": (
        "out = frame.with_columns(pl.col('paid').cast(float, strict=False)).group_by('shop').len()",
        "lost-values",
        "'($12.50)'",
    ),
    "polars, inside the aggregate": (
        "out = frame.group_by('shop').agg(pl.col('paid').cast(float, strict=False).mean())",
        "lost-values",
        "'($12.50)'",
    ),
    "dates, by month": (
        "out = orders.groupby(pd.to_datetime(orders.day, format='mixed').dt.month).units.sum()",
        "misread-dates",
        "'04/01/2023' became 1 Apr 2023",
    ),
    "a join, then a sum of a formula": (
        f"both = {JOINED}\nout = (both.units * 2 + 1).groupby(both['region']).sum()",
        "multiplied-rows",
        "'b'",
    ),
    "a join, then a mean": (f"out = {JOINED}.groupby('region').units.mean()", "multiplied-rows", "'b'"),
}


@pytest.mark.parametrize(("code", "kind", "quoted"), HIDDEN.values(), ids=HIDDEN)
def test_corruption_before_an_aggregate_is_named(code, kind, quoted, model):
    (doubt,) = doubts(model, code)
    assert doubt.kind == kind
    assert quoted in doubt.message


SOUND = {
    "only words are skipped": f"out = {PARSED}.groupby(orders.shop).mean()",
    "repeats are dropped first": f"out = {JOINED}.drop_duplicates('units').groupby('region').units.mean()",
    "dates are read in two forms": (
        "text = orders.sent\n"
        "one, other = (pd.to_datetime(text, format=f, errors='coerce') for f in ('%d/%m/%Y', '%Y-%m-%d'))\n"
        "out = orders.groupby(one.dt.month.fillna(other.dt.month)).units.sum()"
    ),
    "the group chooses among them": f"out = {JOINED}.groupby('units').first().groupby('region').size()",
    "the table is mended after it was described": (
        f"table = orders.copy()\ntable.describe()\ntable['paid'] = {PARSED}\nout = table.paid.mean()"
    ),
}


@pytest.mark.parametrize("code", SOUND.values(), ids=SOUND)
def test_a_sound_aggregate_raises_no_doubt(code, model):
    assert doubts(model, code) == []


def test_a_question_with_no_tests_gets_the_doubt_and_under_schema_no_value_is_sent(model):
    (doubt,) = doubts(model, f"{COERCED}.mean()", tests="", share="schema")
    assert ("12.50" in doubt.message, "12.50" in doubt.refinement + model.heard) == (True, False)


def test_without_the_audit_the_code_is_not_run_again(model):
    assert doubts(model, f"out = {COERCED}.mean()", audit=False) == []


@pytest.mark.parametrize(("text", "is_suggested"), [("$1,200", False), ("n/a", True)])
def test_an_aggregate_gets_suggestions_only_if_it_is_not_in_doubt(text, is_suggested, model):
    model.says(f"import pandas as pd\nout = {COERCED}.groupby(orders.shop).mean()")
    orders = ORDERS.assign(paid=[text, *"12345678912"])
    run = agentnb.solve("Average `orders` as `out`.", "assert len(out) == 3", {"orders": orders})
    assert bool(run.strength.suggestions) == is_suggested

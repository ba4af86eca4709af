"""What is suggested to a user who holds a wrong answer. The search itself needs no sandbox."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb import expect
from agentnb.review.damage.kinds import damages
from agentnb.review.damage.structure import Structure

DAYS = pd.to_datetime("2024-01-25") + pd.to_timedelta([9, 0, 14, 1, 5, 20, 2, 12, 30, 7, 16, 21], unit="D")
SALES = pd.DataFrame({
    "shop": list("abcabcabcabc"),
    "day": DAYS,
    "typed": DAYS.strftime("%d.%m.%Y"),
    "clerk": [" ann lee", "BO LI ", "Cy Oh", "Ann Lee"] * 3,
    "till": ["x", "y", None] * 4,
    "paid": ["$1,200.50", "($12.50)", "$7", "$1", "$3.25", "$9", "$4", "($2)", "$8", "$6", "$5", "$11"],
    "wait": [3.0, 20, None, 15, 40, 1, None, 16, 2, 90, 14, 7],
    "temp": [5, -999, 7, 8, -99, 10, 11, 12, 13, 14, 15, 16],
})  # fmt: skip
SHOPS = pd.DataFrame({"shop": list("abcd"), "staff": [3, 4, 5, 6]})
INPUTS = {"sales": SALES, "shops": SHOPS, "frame": pl.from_pandas(SALES), "arrow": pa.table(SALES)}

# A step, with what stands in its braces when it is right and when it is wrong.
STEPS = {
    "tidied text": ("sales.assign(clerk=sales.clerk.str.strip().str.{}())", "title", "lower"),
    "money in brackets": (
        "sales.assign(paid=sales.paid{}.str.replace('[^0-9.-]', '', regex=True).astype(float))",
        ".str.replace('(', '-')",
        "",
    ),
    "sentinels": ("sales[['shop', 'temp']].replace({}, np.nan)", [-999, -99], [-999]),
    "a unit": ("sales.assign(hours=sales.wait / {})", 60, 100),
    "arithmetic": ("sales.assign(both=sales.wait {} sales.temp)", "*", "+"),
    "a flag": ("sales.assign(slow=sales.wait {} 15)", ">", ">="),
    "a filter": ("sales[sales.wait {} 15]", ">", ">="),
    "a filter that loses nulls": ("sales[{}]", "~(sales.wait > 15)", "sales.wait <= 15"),
    "the wrong nulls dropped": ("sales.dropna(subset={!r})", "wait", "till"),
    "the latest of each": ("sales{}.drop_duplicates('shop', keep='last')", ".sort_values('day')", "[::-1]"),
    "a fill": ("sales.assign(wait=sales.wait.fillna({}))", "sales.wait.median()", 0),
    "a fill that was not asked for": ("sales[['day', 'wait']]{}", "", ".fillna(0)"),
    "the row before": ("sales.assign(last=sales{}.groupby('shop').temp.shift())", ".sort_values('day')", ""),
    "an order": ("sales.sort_values({!r})", "day", "typed"),
    "no order": ("sales.assign(hours=sales.wait / 60){}", ".sort_values('day')", ""),
    "dates": ("sales.assign(typed=pd.to_datetime(sales.typed, {}))", "dayfirst=True", "format='mixed'"),
    "an aggregate": ("sales.groupby('shop', as_index=False).wait.{}()", "median", "mean"),
    "totals by the wrong month": (
        "sales.groupby(pd.to_datetime(sales.typed, {}).dt.month.rename('month')).temp.sum()",
        "dayfirst=True",
        "format='mixed'",
    ),
    "a lost group of nulls": ("sales.groupby('till', as_index=False, dropna={}).temp.sum()", False, True),
    "a number": ("sales.wait.{}()", "mean", "sum"),
    "a count": ("len(sales{})", ".dropna()", ""),
    "one row": ("sales[['temp']].agg([{!r}])", "mean", "sum"),
    "polars: a window": ("frame.with_columns(last=pl.col('day').shift(){})", ".over('shop')", ""),
    "polars: a count": ("frame.group_by('shop').agg(n=(pl.col('wait') > 15).{}())", "sum", "count"),
    "polars: a filter": ("frame.filter(pl.col('till').{}('x'))", "ne_missing", "ne"),
}


def holds(check, out, inputs=INPUTS):
    try:
        exec(check, {"pd": pd, "pl": pl, "expect": expect, "approx": pytest.approx, "out": out, **inputs})
    except Exception:
        return False
    return True


def result_of(code):
    return eval(code, {"pd": pd, "pl": pl, "np": np, **INPUTS})


def checks_of(out, inputs):
    """For each damage, the first check that holds and catches it, as the audit takes."""
    structure = Structure("out", out, inputs)
    for damage in damages(out):
        true = (check for check in structure.against(damage) if holds(check, out, inputs))
        yield from filter(None, [next((c for c in true if not holds(c, damage.apply(), inputs)), "")])


def suggested(code):
    return set(checks_of(result_of(code), {name: INPUTS[name] for name in INPUTS if name in code}))


@pytest.mark.parametrize(("step", "right", "wrong"), STEPS.values(), ids=STEPS)
def test_no_check_for_a_wrong_rule_rejects_the_right_one(step, right, wrong):
    answer = result_of(step.format(right))
    assert [check for check in suggested(step.format(wrong)) if not holds(check, answer)] == []


@pytest.mark.parametrize(
    ("code", "check"),
    [
        ("sales.assign(n=1)", "assert len(out) == len(sales)"),
        ("sales.assign(n=1)", "expect(out).equals(sales, columns=list(sales.columns), ordered=False)"),
        ("sales[sales.temp > 9]", "expect(out).references(sales, on=list(sales.columns))"),
        ("sales.groupby('shop').temp.mean()", "assert len(out) == sales['shop'].nunique(dropna=False)"),
        ("sales.groupby('shop').temp.mean()", "expect(out).no_nulls()"),
        ("sales.groupby('shop').temp.sum()", "assert out.sum() == approx(sales['temp'].sum())"),
        ("sales.groupby('shop', as_index=False).size()", "expect(out).sums_to('size', len(sales))"),
        (
            "sales.groupby(['shop', 'clerk'], as_index=False).size()[1:]",
            "expect(out).unique('shop', 'clerk')",
        ),
        ("pd.crosstab(sales.shop, sales.clerk)", "assert out.sum().sum() == len(sales)"),
        ("sales.assign(wait=sales.wait * 3)", "assert out['wait'].count() == sales['wait'].count()"),
        ("frame.group_by('shop').agg(pl.sum('wait'))", "expect(out).totals_match(frame, 'wait')"),
        ("frame.group_by('shop').len()", "assert len(out) == frame['shop'].n_unique()"),
        (
            "arrow.group_by('shop').aggregate([('temp', 'sum')])",
            "expect(out).totals_match(arrow, 'temp_sum', to='temp')",
        ),
    ],
)
def test_counts_keys_nulls_and_totals_are_suggested_with_what_they_assume(code, check):
    assert check in {found.partition("  # only if ")[0] for found in suggested(code) if "#" in found}


def test_a_check_that_keeps_a_missing_step_says_so():
    unfiltered, right = "sales.groupby('shop').temp.sum()", SALES[SALES.temp > 0].groupby("shop").temp.sum()
    (rejecting,) = (check for check in suggested(unfiltered) if not holds(check, right))
    assert rejecting.endswith("# only if every row of sales should count, once")


@pytest.mark.parametrize("rows", [4, 200_001])
def test_a_damage_that_is_counted_without_a_run_is_caught_by_one(rows):
    table = pd.DataFrame({"id": np.arange(rows), "n": np.arange(rows) * 2})
    inputs, out = {"t": table[["id"]]}, table
    structure = Structure("out", out, inputs)
    checks = {check for damage in damages(out) for check in structure.against(damage)}
    sure = [(c, damage) for c in checks for damage in damages(out) if structure.surely_catches(c, damage)]
    assert len(sure) == 4
    assert not any(holds(check, damage.apply(), inputs) for check, damage in sure)


def test_a_label_stays_text_in_a_check():
    hostile = "'); import os; ('\nraise"
    table = pd.DataFrame({hostile: list("abac"), "n": [1, 2, 3, 4]})
    checks = list(checks_of(table.drop_duplicates(hostile), {"t": table}))
    assert any(repr(hostile) in check for check in checks)
    assert not any("\n" in check for check in checks)

"""The suggestions for a right step hold, and fail its usual mistake. The search itself needs no sandbox."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb import expect
from agentnb.guest.mutation.damage import damages
from agentnb.guest.mutation.relations import Relations
from agentnb.verifiers.code.mentions import mentions_in

DAYS = pd.to_datetime("2024-01-25") + pd.to_timedelta([9, 0, 14, 1, 5, 20, 2, 12, 30, 7, 16, 21], unit="D")
SALES = pd.DataFrame({
    "shop": list("abcabcabcabc"),
    "day": DAYS,
    "typed": DAYS.strftime("%d.%m.%Y"),
    "clerk": [" ann lee", "BO LI ", "Cy Oh"] * 4,
    "paid": ["$1,200.50", "($12.50)", "$7", "n/a", "$3.25", "$9", "$4", "($2)", "$8", "$6", "$5", "$11"],
    "euros": [f"1.{n}00,{n}5 €" for n in range(10)] + ["7,50 €", "8,25 €"],
    "wait": [3.0, 20, None, 15, 40, 1, None, 16, 2, 90, 14, 7],
    "temp": [5, -999, 7, 8, -99, 10, 11, 12, 13, 14, 15, 16],
})  # fmt: skip
SHOPS = pd.DataFrame({"shop": list("abcd"), "staff": [3, 4, 5, 6]})
NAMES = {"sales": SALES, "shops": SHOPS, "frame": pl.from_pandas(SALES), "arrow": pa.table(SALES)}
DIGITS = "pd.to_numeric(sales.paid{}.str.replace('[^0-9.-]', '', regex=True), errors='coerce')"
POLARS_DIGITS = "pl.col('paid'){}.str.replace_all('[^0-9.-]', '').cast(float, strict=False)"

# A step, with what stands in its braces when it is right and when it is wrong.
STEPS = {
    "tidied text": ("sales.assign(clerk=sales.clerk.str.strip().str.{}())", "title", "capitalize"),
    "money in brackets": (f"sales.assign(paid={DIGITS})", ".str.replace('(', '-')", ""),
    "a decimal comma": (
        "sales.assign(euros=sales.euros.str[:-2].str.replace('.', '').str.replace(',', {!r}).astype(float))",
        ".",
        "",
    ),
    "sentinels": ("sales[['shop', 'temp']].replace({}, np.nan)", [-999, -99], [-999]),
    "a unit": ("sales.assign(hours=sales.wait / {})", 60, 100),
    "a flag": ("sales.assign(slow=sales.wait {} 15)", ">", ">="),
    "a filter": ("sales[sales.wait {} 15]", ">", ">="),
    "two filters": ("sales.query('wait > 2 {} temp > 7')", "and", "or"),
    "the latest of each": ("sales{}.drop_duplicates('shop', keep='last')", ".sort_values('day')", "[::-1]"),
    "a fill by group": (
        "sales.assign(wait=sales.wait.fillna(sales.{}))",
        "groupby('shop').wait.transform('median')",
        "wait.median()",
    ),
    "the row before": ("sales.assign(last=sales{}.groupby('shop').temp.shift())", ".sort_values('day')", ""),
    "trailing days": (
        "sales.assign(week=sales.sort_values('day').rolling({}, on='day').temp.mean())",
        "'7D'",
        "7, min_periods=1",
    ),
    "a share of the known": ("sales.wait{}.gt(15).groupby(sales.shop).mean()", ".dropna()", ""),
    "totals by a typed month": (
        "sales.groupby(pd.to_datetime(sales.typed, {}).dt.month.rename('month')).temp.sum()",
        "dayfirst=True",
        "format='mixed'",
    ),
    "a mean within limits": (
        "sales.temp.where(sales.temp.between({}, 50)).groupby(sales.shop).mean()",
        0,
        -100,
    ),
    "a total of products": ("(sales.wait {} sales.temp).groupby(sales.shop).sum()", "*", "+"),
    "a weighted mean": (
        "(sales.temp * sales.wait).groupby(sales.shop).sum() / sales.groupby('shop').wait.{}()",
        "sum",
        "count",
    ),
    "the latest by a typed date": (
        "sales.sort_values('typed'{}).drop_duplicates('shop', keep='last')",
        ", key=lambda day: pd.to_datetime(day, dayfirst=True)",
        "",
    ),
    "polars: a sentinel carried over": (
        "frame.with_columns(pl.col('temp').replace([-999, -99], None).forward_fill(){})",
        ".over('shop')",
        "",
    ),
    "a count as a number": ("int((sales.wait {} 15).sum())", ">", ">="),
    "a left join": ("shops.merge(sales, on='shop', how={!r})", "left", "inner"),
    "a cross-table of tidied keys": (
        "sales.assign(clerk=sales.clerk.str.strip()).pivot_table('temp', 'clerk', 'shop', {!r})",
        "sum",
        "mean",
    ),
    "polars: money": (f"frame.with_columns({POLARS_DIGITS})", ".str.replace('(', '-', literal=True)", ""),
    "polars: a filter on tidied text": (
        "frame.filter(pl.col('clerk').str.strip_chars(){} != 'bo li')",
        ".str.to_lowercase()",
        "",
    ),
    "polars: a window": (
        "frame.sort('shop', 'day').with_columns(last=pl.col('temp').shift(){})",
        ".over('shop')",
        "",
    ),
    "polars: a count by group": ("frame.group_by('shop').agg(n=(pl.col('wait') > 15).{}())", "sum", "count"),
    "polars: totals by month": (
        "frame.group_by(month=pl.col('day').dt.month()).agg(pl.col('wait').{}() / 60)",
        "sum",
        "mean",
    ),
    "arrow: totals": (
        "arrow.group_by('shop').aggregate([('temp', {!r})]).select([0, 1]).rename_columns(['shop', 'temp'])",
        "sum",
        "max",
    ),
}


def holds(check, out):
    try:
        exec(check, {"pd": pd, "pl": pl, "expect": expect, "approx": pytest.approx, "out": out, **NAMES})
    except Exception:
        return False
    return True


def result_of(code):
    return eval(code, {"pd": pd, "pl": pl, "np": np, **NAMES})


def relations_of(code):
    """For each damage, the first relation that holds and catches it, as the audit takes."""
    out, mentions = result_of(code), mentions_in(code)
    relations = Relations("out", out, {n: NAMES[n] for n in NAMES if n in mentions.words}, mentions)
    for damage in damages(out):
        catching = (c for c in relations.against(damage) if holds(c, out) and not holds(c, damage.apply()))
        yield from filter(None, [next(catching, "")])


@pytest.mark.parametrize(("step", "right", "wrong"), STEPS.values(), ids=STEPS)
def test_a_relation_of_the_right_step_fails_the_wrong_one(step, right, wrong):
    mistake = result_of(step.format(wrong))
    assert any(not holds(check, mistake) for check in relations_of(step.format(right)))


def test_a_column_that_was_only_copied_gets_no_formula_that_fits_by_chance():
    code = "sales.sort_values('day').assign(n=lambda d: d.temp.shift()).head(3)[['temp']].add_prefix('top_')"
    assert not [check for check in relations_of(code) if "assign" in check]


def test_text_in_the_code_stays_text_in_a_check():
    hostile = "'); import os; ('"
    table = pd.DataFrame({hostile: [hostile, "b", hostile, "c"], "n": [1, 2, 3, 4]})
    out, mentions = table[table[hostile] == hostile], mentions_in(f"t[t[{hostile!r}] == {hostile!r}]")
    check = next(Relations("out", out, {"t": table}, mentions).against(next(damages(out))))
    assert check == f"expect(out).equals(t[t[{hostile!r}].eq({hostile!r})], ordered=False)"


@pytest.mark.parametrize(
    ("code", "stated"),
    [
        ("sales[sales.wait >= 30]", ".ge(30)"),
        ("sales[['temp']].replace([-999, -99, -1], np.nan)", "-99, -1]"),
    ],
)
def test_a_relation_keeps_the_part_of_a_rule_that_no_row_needs_today(code, stated):
    assert any(stated in check for check in relations_of(code))


def test_a_number_gets_no_aggregate_that_fits_by_chance():
    assert SHOPS.shop.nunique() - 1 == SHOPS.staff.min()
    assert list(relations_of("shops.shop.nunique() - 1")) == []

"""An operation on a column raises one doubt in pandas and in polars, and its right twin raises none."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from packaging.version import Version

from tests.review.test_doubts import found

DAYS = pd.date_range("2023-01-01", periods=240)
LOG = pd.DataFrame({
    "day": DAYS,
    "site": ["north", "south"] * 120,
    "level": np.arange(240) * 1.25,
    "gappy": [1.0, None, 3.0] * 80,
    "clock": [hour * 100 + minute for hour in range(4, 24) for minute in range(0, 60, 5)],
    "at": DAYS.tz_localize("UTC"),
    "code": ["7819", "10115", "9800"] * 80,
    "stamp": pd.date_range("2023-03-01", periods=240, freq="h").strftime("%Y-%m-%d %I:%M %p"),
})  # fmt: skip
PANEL = pd.DataFrame(
    {"site": ["a"] * 12 + ["b"] * 12, "day": [*DAYS[:12].strftime("%F")] * 2, "level": range(24)}
)
INPUTS = {"log": LOG, "newest": LOG[::-1].reset_index(drop=True), "panel": PANEL}
INPUTS |= {f"pl_{name}": pl.from_pandas(table) for name, table in INPUTS.items()} | {"c": pl.col}
BINS = [-1, 100, 300]
BACKWARDS = "the rows are not in the order of `day`"

# The words of the doubt, and then pairs of a wrong expression and its right twin.
CASES = {
    "rows run backwards": (
        BACKWARDS,
        ("newest.level.diff()", "newest.sort_values('day').level.diff()"),
        ("newest.level.shift()", "newest.level.shift(-1)"),
        ("newest.set_index('day').level.cumsum()", "newest.sort_values('level').level.cumsum()"),
        ("newest.groupby('site')['level'].pct_change()", "panel.groupby('site')['level'].pct_change()"),
        ("newest.groupby('site')['level'].last()", "newest.assign(n=1).groupby('site').n.last()"),
        (
            "pl_newest.select(c('level').rolling_mean(3))",
            "pl_newest.sort('day').select(c('level').rolling_mean(3))",
        ),
        (
            "pl_newest.sort('site').select(c('level').shift().over('site'))",
            "pl_panel.select(c('level').shift().over('site'))",
        ),
        (
            "pl_newest.lazy().group_by('site').agg(pl.last('level'))",
            "pl_newest.lazy().group_by('site').agg(c('level').sort_by('day').last())",
        ),
    ),
    "a step crosses series whose dates are text": (
        "a series for each `site`, but `level`",
        ("panel.level.diff()", "panel.level.cumsum()"),
        (
            "pl_panel.select(c('level').replace(0, None).forward_fill())",
            "pl_panel.select(c('level').replace(0, None).forward_fill().over('site'))",
        ),
    ),
    "a cast truncates": (
        "cut the fraction off `level`, so 120 values missed the nearest whole number: 2.5, 3.75,",
        ("log.level.astype(int)", "log.level.round().astype(int)"),
        ("log.astype({'level': 'int16'})", "log.astype({'level': 'float32'})"),
        ("pl_log.select(c('level').cast(int))", "pl_log.select(c('level').floor().cast(int))"),
    ),
    "a type is too small": (
        "values of `clock`",
        ("(log.clock + 2**30).astype('float32')", "log.clock.astype('float32')"),
        (
            "pl_log.select(c('clock').cast(pl.Int8, strict=False))",
            "pl_log.select(c('clock', 'gappy').cast(pl.Int16, strict=False))",
        ),
    ),
    "a value lies on an edge": (
        "1 value of `level` lay on an edge, and went to the lower bin by default: 100.",
        (
            f"pd.cut(log.level, {BINS}, labels=['low', 'high'])",
            f"pd.cut(log.level, {BINS}, True, ['low', 'high'])",
        ),
        (
            f"pd.cut(log.level, {BINS}, labels=['0-99', '100+'])",
            f"pd.cut(log.level, {BINS}, labels=['0-100', '101+'])",
        ),
        (
            "pl_log.select(c('level').cut([100], labels=['<100', '100 up']))",
            "pl_log.select(c('level').cut([100], labels=['<=100', '>100']))",
        ),
    ),
    "clock times are computed with": (
        "`clock` seems to hold clock times as HHMM",
        ("log.clock / 100", "(log.clock - log.clock % 100) / 100"),
        ("pd.to_timedelta(log.clock, unit='min')", "pd.to_timedelta(log.level * 4, unit='min')"),
        ("pl_log.select(c('clock') / 100)", "pl_log.select(c('clock') // 100 + c('clock') % 100 / 60)"),
    ),
    "an offset stands for a zone": (
        "the times in `at` were moved from UTC by the same hours in summer and winter",
        ("(log['at'] - pd.Timedelta(hours=5)).dt.hour", "log['at'] + pd.Timedelta(hours=5)"),
        (
            "pl_log.select((c('at') - pl.duration(hours=5)).dt.date())",
            "pl_log.head(40).select((c('at') - pl.duration(hours=5)).dt.date())",
        ),
    ),
    "seconds leave out days": (
        "`seconds` leaves out the days of 239 values of `day`",
        (
            "(log.day - log.day.min()).dt.seconds",
            "(span := log.day.diff()).dt.seconds + span.dt.days * 86400",
        ),
    ),
    "a count takes in the false": (
        "the count of a test of `level` takes in the rows where it is false",
        (
            "(log.level > 9).groupby(log.site).count()",
            "(log.level > 9).groupby(log.site).agg(['sum', 'count'])",
        ),
        ("pl_log.select((c('level') > 9).count())", "pl_log.select((c('level') > 9).sum())"),
    ),
    "a share counts nulls": (
        "80 rows where `gappy` is null",
        ("pl_log.select((c('gappy') > 2).sum() / pl.len())", "pl_log.select((c('gappy') > 2).mean())"),
        ("log.gappy.fillna(-99).replace(-99, 0).mean()", "log.gappy.fillna(-99).replace(-99, np.nan).mean()"),
    ),
    "a negated filter drops nulls": (
        "also dropped 80 rows where `gappy` is null",
        ("pl_log.filter(~(c('gappy') < 2))", "pl_log.filter(c('gappy') >= 2)"),
    ),
    "digits lack their leading zero": (
        "were read by their place, but",
        ("log.code.str[:2]", "log.code.str.zfill(5).str[:2]"),
        ("log.code.str.slice(0, 2)", "log.code.str[0] + log.code.str[:-2]"),
        (
            "pd.to_datetime(log.clock.astype(str), format='%H%M')",
            "pd.to_datetime(log.clock.astype(str).str.zfill(4), format='%H%M')",
        ),
    ),
    "numbers are ordered as text": (
        "the numbers in `code` were ordered as text: '10115' came before '7819'.",
        ("log[log.code > '8']", "log.sort_values('code')"),
        ("pl_log.select(c('code').max())", "pl_log.select(c('code').cast(int).max())"),
    ),
    "a format misreads its text": (
        "of `stamp` came out as another day or time than the text has",
        (
            "pd.to_datetime(log.stamp, format='%Y-%m-%d %H:%M %p')",
            "pd.to_datetime(log.stamp, format='%Y-%m-%d %I:%M %p')",
        ),
        (
            "pd.to_datetime(log.stamp.str[:10], format='%Y-%M-%d')",
            "pd.to_datetime(log.stamp.str[:10], format='%Y-%m-%d')",
        ),
        (
            "pl_log.select(c('stamp').str.slice(0, 16).str.to_datetime('%F %R'))",
            "pl_log.select(c('stamp').str.slice(0, 10).str.to_datetime('%F'))",
        ),
    ),
    "serial days are counted from 1970": (
        "another day than 1899-12-30",
        (
            "pd.to_datetime(log.level + 45_000, unit='D')",
            "pd.to_datetime(log.level + 19_000, unit='D')",
        ),
    ),
    "rows are paired by position": (
        "`level` was matched to the rows by position, but the two tables have `day` in another order",
        ("log.level - newest.level", "log.set_index('day').level - newest.set_index('day').level"),
        ("log.assign(other=newest.level)", "log.assign(other=log.copy().level)"),
    ),
    "row numbers are matched with keys": (
        "`gappy` was matched to the rows by its index",
        (
            "log.gappy.fillna(log.groupby('site').gappy.median())",
            "log.gappy.fillna(log.groupby('site').gappy.transform('median'))",
        ),
    ),
    "and binds before or": (
        "`&` binds before `|`",
        (
            "log[(log.level > 9) & (log.site == 'north') | (log.gappy > 2)]",
            "log[((log.level > 9) & (log.site == 'north')) | (log.gappy > 2)]",
        ),
        (
            "log.query('level > 9 or gappy > 2 and clock > 900')",
            "log.query('level > 9 and level < 20 or gappy > 2 and clock > 900')",
        ),
        (
            "pl_log.filter((c('level') > 9) | (c('clock') > 900) & (c('site') == 'north'))",
            "pl_log.filter(((c('level') > 9) | (c('clock') > 900)) & (c('site') == 'north'))",
        ),
    ),
    "decimals are cut off": (
        "ended early, at a separator or an exponent: '12.5 mm'.",
        (
            "pd.Series(['12.5 mm', '3.0 mm']).str.extract(r'(\\d+)')[0].astype(float)",
            "pd.Series(['12.5 mm', '3.0 mm']).str.extract(r'([\\d.]+)')[0].astype(float)",
        ),
    ),
}


@pytest.mark.filterwarnings("ignore")  # the libraries warn of some of these
@pytest.mark.parametrize(
    ("words", "wrong", "right"),
    [
        pytest.param(words, *pair, id=f"{name}, {number}")
        for name, (words, *pairs) in CASES.items()
        for number, pair in enumerate(pairs, 1)
    ],
)
def test_a_mistake_is_named_and_its_right_twin_is_not(words, wrong, right):
    (doubt,) = found(f"out = {wrong}", inputs=INPUTS)
    assert words in doubt.message
    assert found(f"out = {right}", inputs=INPUTS) == []


RIGHT = [
    "(log.level / 365.25).astype(int)",
    "(log.level + 0.5).astype(int)",
    "pl_log.select((c('level') / 10).cast(int), (c('level') + 0.5).cast(int).alias('nearest'))",
    "(log.clock / 100).astype(int)",
    "pd.cut(log.clock, [0, 1705, 2400], include_lowest=True, labels=['day', 'night'])",
    "pd.cut(log.level, [-1, 2.5, 300], labels=['few', 'many'])",
    "pl_newest.select(c('gappy').fill_null(strategy='mean'))",
    "pl_newest.select(c('level').cum_sum(reverse=True))",
    "newest.level.rolling(7, center=True).mean()",
    "pd.Series(['02139', '021391234']).str[:5]",
    "log.assign(flag=log.level > 9).groupby('site').count()",
    "log.assign(due=log['at'] + pd.Timedelta(hours=4), on=log['at'].dt.date)",
    "log[log.gappy.isna() | (log.gappy >= 1) & (log.gappy <= 2)]",
    "log.drop([4, 9]).rolling(pd.offsets.Day(7), on='day').level.mean()",
    "pd.Series(['v1.2', 'v2.0']).str.extract(r'v(\\d+)')[0].astype(int)",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("code", RIGHT)
def test_what_is_commonly_meant_raises_no_doubt(code):
    assert found(f"out = {code}", inputs=INPUTS) == []


def test_a_ranking_is_no_series_in_time():
    ranked = LOG.sample(frac=1, random_state=0).assign(level=np.arange(240.0)[::-1])
    assert found("out = ranked.level.cumsum()", inputs={"ranked": ranked}) == []


def test_a_fill_of_the_whole_table_does_not_excuse_a_later_step():
    (doubt,) = found("both = panel.ffill()\nout = both.level.shift()", inputs=INPUTS)
    assert "a series for each `site`" in doubt.message


def test_groups_that_were_traced_still_see_a_later_change():
    totals = []
    code = "table = log[['site', 'level']].copy()\ngroups = table.groupby('site')\nout = groups.size()\n"
    found(
        f"{code}table['level'] = 1.0\ntotals.append(groups.sum().level.sum())",
        inputs=INPUTS | {"totals": totals},
    )
    assert totals == [240]


@pytest.mark.parametrize(
    "code",
    [
        "pl_log.select(c('clock').rolling_map(lambda rows: note(rows).sum(), 3) - 1)",
        "pl_log.select(pl.reduce(lambda total, rows: note(total + rows), ['clock', 'clock']) / 2)",
        "pl_log.lazy().group_by('site').map_groups(note, pl_log.schema).select(c('clock') / 2).collect()",
    ],
)
def test_a_function_of_the_users_runs_no_more_often_for_being_traced(code):
    calls = []
    names = INPUTS | {"pl": pl, "note": lambda rows: calls.append(1) or rows}
    eval(code, dict(names))
    plain = len(calls)
    found(f"out = {code}", inputs=names)
    assert len(calls) == 2 * plain > 0


@pytest.mark.parametrize(
    "expression", ["c('clock', 'gappy')", "c(pl.Int64)", "c('clock', 'level').exclude('level')"]
)
def test_an_expression_for_several_columns_is_read_where_polars_can_take_it_apart(expression, capfd):
    doubts = found(f"out = pl_log.select({expression}.cast(pl.Int8, strict=False))", inputs=INPUTS)
    is_new = Version(pl.__version__) >= Version("1.33")
    assert ["values of `clock`" in doubt.message for doubt in doubts] == [True] * is_new
    assert "panic" not in capfd.readouterr().err


def test_an_expression_is_read_under_a_suffix():
    (doubt,) = found("out = pl_newest.select(c('level').diff().name.suffix('_change'))", inputs=INPUTS)
    assert BACKWARDS in doubt.message

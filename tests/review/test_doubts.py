"""Doubts come from tracing: loud on corruption, and silent on right answers."""

import ast
import random
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from agentnb.cell.suite import Suite
from agentnb.cell.task import Task
from agentnb.review.doubts import doubts
from agentnb.review.tracing.start import tracing

ORDERS = pd.DataFrame({
    "id": range(101, 113),
    "customer": ["a", "b", "c", "a", "b", "c", "a", "d", "e", "a", "b", "f"],
    "amount": ["$1.50", "($12.50)", "$1,200.00", "n/a", None, "$7", "($3.00)", "$8.25", "$9", "", "$4", "$5"],
    "day": [f"2023-{month:02}-{day:02}" for month in (1, 2, 3) for day in (2, 5, 14, 20)],
    "uk": [f"{day:02}/{month:02}/2023" for month in (1, 2, 3) for day in (4, 5, 14, 20)],
    "fit": ["S", "L", "s", "L"] * 3,
    "size": ["S", "L", "S", "L", "S", "L", "S", "L", "S", "L", "S", "L"],
    "temp": [1.5, -999, 3, 4, 80, 6, 7, 8, 9, 10, 11, 12],
})  # fmt: skip
PEOPLE = pd.DataFrame({"customer": list("abcdef"), "region": list("NSNSEW")})
TWICE = pd.concat([PEOPLE, pd.DataFrame({"customer": ["b"], "region": ["X"]})], ignore_index=True)
INPUTS = {"orders": ORDERS, "people": PEOPLE, "twice": TWICE, "spaced": ORDERS.replace({"d": " D"})}
INPUTS |= {
    "many": pd.concat([ORDERS, ORDERS.assign(id=ORDERS.id + 100)], ignore_index=True),
    "items": pd.DataFrame({"id": [*ORDERS.id, *ORDERS.id], "sku": list("xy") * 12}),
    "payments": pd.DataFrame({"id": [*ORDERS.id, 101], "paid": range(13)}),
    "sized": TWICE.assign(staff=[5, 70, 11, 13, 17, 19, 70]),
    "monthly": pd.DataFrame({"on": [f"01/{m:02}/{y}" for y in (2022, 2023) for m in range(1, 13)]}),
    "vague": ORDERS.assign(customer=ORDERS.customer.where(ORDERS.id > 102)),
    "coded": ORDERS.replace({80: -999}),
    "gappy": ORDERS.assign(temp=ORDERS.temp.where(ORDERS.id > 103)),
}
HOURS = pd.date_range("2023-01-01", periods=6, freq="12h")
INPUTS["panel"] = pd.DataFrame({"site": list("aaaaaabbbbbb"), "at": [*HOURS, *HOURS], "level": range(12)})
INPUTS["stamps"] = pd.DataFrame({"at": HOURS.strftime("%FT%TZ")})
DAYS = pd.DataFrame({"day": pd.date_range("2020-12-21", periods=21), "rain": np.arange(21.0)})
INPUTS |= {"days": DAYS, "patchy": DAYS.drop([4, 9]), "trading": DAYS[DAYS.day.dt.day_of_week < 5]}
TRIPS = pd.DataFrame(np.random.default_rng(0).integers(40, size=(400, 2)), columns=["route", "delay"])
ROUTES = (
    TRIPS.groupby("route", as_index=False)
    .delay.agg(["mean", "size"])
    .set_axis(["route", "late", "n"], axis=1)
)
INPUTS |= {"routes": ROUTES, "rounded": ROUTES.round(2), "sales": ROUTES.assign(late=ROUTES.route * 0.25)}
INPUTS |= {f"pl_{name}": pl.from_pandas(table) for name, table in INPUTS.items()}
COERCE = "pd.to_numeric(orders.amount.str.replace('[$,]', '', regex=True), errors='coerce')"
MONEY = "pd.to_numeric(orders.amount.replace({'[$,)]': '', '[(]': '-'}, regex=True), errors='coerce')"
PARSE = """
def parse(text):
    try:
        return float(text.replace("$", "").replace(",", ""))
    except (ValueError, AttributeError):
        return None
"""
USD = "pl.col('amount').str.replace_all('[$,]', '').cast(float, strict=False)"
SWAP = "pd.to_datetime(orders.day, format='%Y-%d-%m', errors='coerce').fillna(pd.to_datetime(orders.day))"


@pytest.fixture(autouse=True)
def _quiet(recwarn):
    """The steps are careless on purpose, and the libraries warn of that."""


def found(code, tests="", task="Clean it.", inputs=INPUTS, shares=True):
    if "duckdb" in code:
        pytest.importorskip("duckdb")
    namespace = {"pd": pd, "pl": pl, "np": np, **inputs}
    with tracing(code, "<step>".__eq__, namespace, ["out"]) as trace:
        exec(compile(code, "<step>", "exec"), namespace)
    return doubts(trace.observations, Task(task, Suite.of(tests), inputs), shares)


LOST = {
    "in place": f"out = orders.assign(amount={COERCE})",
    "a series": f"out = {COERCE}",
    "a new column": f"out = orders.assign(usd={COERCE})",
    "renamed": f"out = orders.assign(amount={COERCE}).rename(columns={{'amount': 'usd', 'id': 'key'}})",
    "filtered": f"out = orders.assign(amount={COERCE})[orders.temp < 50][['amount']]",
    "filtered, sorted, renamed and reset": (
        f"out = orders.assign(amount={COERCE}).query('temp < 50').sort_values('customer')"
        "[['id', 'amount']].set_axis(['key', 'usd'], axis=1).reset_index(drop=True)"
    ),
    "indexed by its key": f"out = orders.assign(amount={COERCE}).set_index('id')[::-1][['amount']]",
    "sorted by its index": f"out = {COERCE}.sort_values()",
    "an array": f"out = {COERCE}.to_numpy()",
    "computed with": f"out = orders.assign(euros={COERCE} * 0.92)",
    "made into two columns": f"out = orders.assign(usd={COERCE}, cents={COERCE} * 100)",
    "summed by group": f"out = {COERCE}.groupby(orders.customer).sum()",
    "summed whole": f"out = round({COERCE}.sum(), 2)",
    "dropped": f"out = orders.assign(amount={COERCE}).dropna().reset_index(drop=True)",
    "summed in polars": (
        "usd = pl.col('amount').str.replace_all('[$,]', '').cast(float, strict=False)\n"
        "out = pl_orders.group_by('size').agg(usd.sum())"
    ),
    "after many columns with nulls": (
        f"out = orders.assign(**{{f'x{{n}}': np.nan for n in range(40)}}).assign(usd={COERCE})"
    ),
    "a function that swallows errors": f"{PARSE}out = orders.amount.apply(parse).sum()",
    "such a function on each cell": f"{PARSE}out = orders[['amount']].map(parse).sum()",
    "such a function on each row": f"{PARSE}out = orders.apply(lambda row: parse(row.amount), axis=1).sum()",
    "such a function in polars": (
        f"{PARSE}out = pl_orders.select(usd=pl.col('amount').map_elements(parse, return_dtype=float)).sum()"
    ),
    "such a function in a comprehension": f"{PARSE}out = orders.assign(usd=[*map(parse, orders.amount)])",
    "in SQL": (
        "import duckdb\nout = duckdb.sql(\"select try_cast(regexp_replace(amount, '[$,]', '', 'g') as double)"
        ' as usd from orders").df()'
    ),
    "inside a function": f"def mean():\n    return {COERCE}.mean()\nout = mean()",
    "over two statements": (
        "out = orders.copy()\nout['amount'] = out['amount'].str.replace('[$,]', '', regex=True)\n"
        "out = out[out.id > 101]\nout['amount'] = pd.to_numeric(out['amount'], errors='coerce')"
    ),
    "imported by name": f"from pandas import to_numeric\nout = {COERCE.removeprefix('pd.')}",
    "a lazy plan": f"out = pl_orders.lazy().group_by('size').agg({USD}.mean())",
    "a generator of expressions": f"out = pl_orders.with_columns({USD} for _ in [1])",
    "a polars series": "out = pl_orders['amount'].str.replace_all('[$,]', '').cast(float, strict=False)",
    "polars": (
        "out = pl_orders.with_columns(pl.col('amount').str.replace_all('[$,]', '').cast(float, strict=False))"
        ".filter(pl.col('temp') < 50).sort('customer').rename({'amount': 'usd'})"
    ),
}


@pytest.mark.parametrize("code", LOST.values(), ids=LOST)
def test_lost_values_are_shown_raw_and_markers_of_null_are_not_counted(code):
    (doubt,) = found(code)
    assert doubt.kind == "lost-values"
    assert "2 values of `amount` became null" in doubt.message
    assert all(raw in doubt.message and raw in doubt.refinement for raw in ("'($12.50)'", "'($3.00)'"))


REPEATED = (
    "the join repeated rows of `orders`, which adds 3 rows. That is because `twice` has these values of"
)
BOTH_ORDERS = "dates of one form in `uk` were read both day first and month first: '14/01/2023' became 14 Jan"
READ = "read = lambda form: pl.col('uk').str.to_date(form, strict=False)\n"
NAMED = {
    "a mapping that lacks a key": (
        "out = orders.assign(fit=orders.fit.map({'S': 'small', 'L': 'large'}))",
        "3 values of `fit` had no entry in the mapping, and became null: 's'.",
    ),
    "the same with a default": (
        "out = orders.fit.map({'S': 1, 'L': 2}).fillna(0)",
        "3 values of `fit` had no",
    ),
    "the same in polars": (
        "out = pl_orders.select(pl.col('fit').replace_strict({'S': 1, 'L': 2}, default=None))",
        "3 values of `fit` had no entry",
    ),
    "too few categories": (
        "out = orders.fit.astype('category').cat.set_categories(['S', 'L'])",
        "3 values of",
    ),
    "too few bins": ("out = pd.cut(orders.temp, [1.5, 10.5, 100])", "1 value of `temp` fell in no bin"),
    "a comparison with one spelling": ("out = orders[orders.fit == 'S']", "3 values of `fit` did not match"),
    "a filter on one spelling": ("out = pl_orders.filter(pl.col('fit').is_in(['S']))", "did not match, only"),
    "groups of two spellings": ("out = orders.groupby('fit').temp.mean()", "were told apart: 'S', 's'."),
    "a no that became true": ("out = pd.Series(['yes', 'no'], name='ok').astype(bool)", "`ok` became true"),
    "a default for what was not read": (
        f"{PARSE.replace('None', '0')}out = orders.amount.map(parse)",
        "2 values of `amount` could not be read, and got a default: '($12.50)', '($3.00)'.",
    ),
    "filled with zeros": (f"out = {COERCE}.fillna(0)", "2 values of `amount` became null"),
    "a whole column": ("out = pd.to_numeric(orders.amount, errors='coerce')", "9 values of `amount`"),
    "dates in another order": (
        "out = pd.to_datetime(orders.uk, format='%m/%d/%Y', errors='coerce').dt.month",
        "6 values of `uk` became null: '14/01/2023', '20/01/2023',",
    ),
    "keys with spaces": (
        "out = spaced.merge(people, how='left')",
        "1 row of `spaced` found no match in `people`, only for another spelling of `customer`: ' D'",
    ),
    "the same, dropped by polars": ("out = pl_spaced.join(pl_people, on='customer')", "' D' against 'd'"),
    "the same in a map": (
        "out = spaced.customer.map(people.set_index('customer').region)",
        "' D' against 'd'",
    ),
    "a look-up that drops rows": (
        "out = orders.merge(people.head(4))",
        "inner by default, so it dropped 2 rows of `orders` whose `customer` has no match in `people`",
    ),
    "an exclusion that drops nulls": (
        "out = pl_vague.lazy().filter(pl.col('customer') != 'a')",
        "the filter also dropped 2 rows where `customer` is null",
    ),
    "rows dropped for an unused column": (
        "out = gappy.dropna().groupby('size').amount.count()",
        "3 rows went only",
    ),
    "a count that leaves out null keys": (
        "out = vague.groupby('customer').size()",
        "groups leave out 2 rows",
    ),
    "null keys as duplicates": (
        "out = vague.sort_values('id').drop_duplicates('customer')",
        "2 rows where `customer` is null were",
    ),
    "nulls in a band": (
        "out = gappy.assign(feel=np.where(gappy.temp > 7, 'warm', 'cold'))",
        "3 rows where `temp` is null got the label of a range of values: 'cold'.",
    ),
    "a function that computes": (
        "minutes = lambda text: int(text[0]) * 60 + int(text[3]) if 'h' in text else None\n"
        "out = pd.Series(['2h 5m', '1h 7m', '45m'], name='took').map(minutes)",
        "1 value of `took` became null: '45m'.",
    ),
    "a join as a filter": (
        "out = orders.merge(items[['id']]).temp.sum()",
        "the join repeated rows of `orders`",
    ),
    "zeros in a mean": ("out = gappy.temp.fillna(0).mean()", "3 rows where `temp` is null became 0"),
    "zeros in a mean of polars": ("out = pl_gappy.select(pl.col('temp').fill_null(0).mean())", "became 0"),
    "a code in a mean": ("out = coded.groupby('size').temp.mean()", "seem to stand for no value: -999."),
    "a code in a lazy mean": ("out = pl_coded.lazy().select(pl.mean('temp'))", "in 2 values of `temp`"),
    "nulls on top": (
        "out = pl_gappy.sort('temp', descending=True).head(4)",
        "is null in 3 rows that came first",
    ),
    "duplicates that differ": ("out = twice.drop_duplicates('customer')", "yet some differ in `region`"),
    "the same under unique": ("out = pl_twice.unique('customer')", "1 row went as duplicates of `customer`"),
    "a pivot that averages": ("out = orders.pivot_table('temp', 'size')", "the pivot averages by default"),
    "columns stacked apart": (
        "out = pd.concat([people, people.rename(columns={'region': 'Region'})])",
        "`region` and `Region` were stacked as separate columns",
    ),
    "a part that empties the whole": (
        "took = pd.Series(['2h 5m', '45m'], name='took')\n"
        "hours, minutes = (took.str.extract(rf'(\\d+){unit}')[0].astype(float) for unit in 'hm')\n"
        "out = hours * 60 + minutes",
        "1 value of `took` became null: '45m'.",
    ),
    "a century late with the month's name": (
        "out = pd.to_datetime(pd.Series([f'5-Mar-{y}' for y in (55, 70, 85, 99)]), format='%d-%b-%y')",
        "'5-Mar-55' became 5 Mar 2055",
    ),
    "the first word": (
        "out = pd.to_numeric(pd.Series(['1,200 kg']).str.split().str[0], errors='coerce')",
        "'1,200'",
    ),
    "in a pipe": ("out = orders.amount.pipe(pd.to_numeric, errors='coerce').sum()", "9 values of `amount`"),
    "zeros in a frame": (
        "out = gappy.fillna({'temp': 0}).temp.mean()",
        "3 rows where `temp` is null became 0",
    ),
    "another table was sorted": (
        "n = orders.sort_values('id').id.iloc[0]\nout = twice.drop_duplicates('customer').assign(n=n)",
        "no sort chose among them",
    ),
    "columns with the same words": (
        "d = pd.DataFrame({'email': [' Yes', 'No', 'Y '], 'sms': ['No', 'Y', 'Yes']})\n"
        "out = d.assign(email=d.email.str.strip(), sms=d.sms.map({'Yes': 1, 'No': 0}))",
        "1 value of `sms` had no entry in the mapping, and became null: 'Y'.",
    ),
    "another table's column of that name": (
        "a, b = pd.Series(['1', '$2'], name='n'), pd.Series(['$2', '3'], name='n')\n"
        "out = pd.to_numeric(a, errors='coerce').sum() + pd.to_numeric(b.str.strip('$')).sum()",
        "'$2'",
    ),
    "a large id twice": (
        "ids = pd.DataFrame({'k': [10**18 + n for n in (1, 2, 3, 3)], 'n': range(4)})\n"
        "out = ids[['k']].head(3).merge(ids)",
        "more than once: 1000000000000000003.",
    ),
    "a last day cut off": ("out = panel[panel['at'] <= '2023-01-02']", "leaves out 2 rows of its last day"),
    "a last day in polars": (
        "from datetime import date\nout = pl_panel.filter(pl.col('at') <= date(2023, 1, 2))",
        "leaves out 2 rows of its last day: 2023-01-02.",
    ),
    "a step across series": ("out = panel.assign(rise=panel.level.diff())", "has a series for each `site`"),
    "a step in polars": ("out = pl_panel.with_columns(pl.col('level').shift())", "a series for each `site`"),
    "a zone swapped": (
        "out = pd.to_datetime(stamps['at'], format='%Y-%m-%dT%H:%M:%SZ').dt.tz_localize('Asia/Tokyo')",
        "the times in `at` are in UTC",
    ),
    "a zone in polars": (
        "out = pl_stamps.select(pl.col('at').str.to_datetime('%FT%TZ').dt.replace_time_zone('Asia/Tokyo'))",
        "the times in `at` are in UTC",
    ),
    "a spreadsheet's days": ("out = pd.to_datetime(orders.id, unit='D', origin='1900-01-01')", "1899-12-30"),
    "an old index": (
        "out = orders[orders.id > 103].reset_index(drop=True)\nout['twice'] = orders.temp * 2",
        "`temp` was matched to the rows by its index",
    ),
    "a new index": ("out = orders[orders.id > 103].temp + pd.Series(range(9), name='n')", "by its index"),
    "nulls counted as false": ("out = (gappy.temp > 5).mean()", "false for 3 rows where `temp` is null"),
    "the same in a named aggregate": (
        "out = gappy.assign(cold=~(gappy.temp > 5)).groupby('size').agg(share=('cold', 'mean'))",
        "false for 3 rows",
    ),
    "a first row of several rows": (
        "out = gappy.groupby('size').first()",
        "values of `temp` came from another row",
    ),
    "ISO dates swapped": (
        f"out = orders.assign(day={SWAP})",
        "5 dates of `day` had day and month swapped: '2023-01-02' became 1 Feb 2023,",
    ),
    "two orders": ("out = orders.groupby(pd.to_datetime(orders.uk, format='mixed')).temp.sum()", BOTH_ORDERS),
    "two orders, one by one": ("out = orders.uk.apply(pd.to_datetime)", BOTH_ORDERS),
    "one order, filled from the other": (
        "us, uk = (pd.to_datetime(orders.uk, format=f, errors='coerce') for f in ('%m/%d/%Y', '%d/%m/%Y'))\n"
        "out = us.fillna(uk)",
        BOTH_ORDERS,
    ),
    "coalesced": (
        f"{READ}out = pl_orders.select(pl.coalesce(read('%m/%d/%Y'), read('%d/%m/%Y')))",
        BOTH_ORDERS,
    ),
    "an order left to the parser": (
        "out = pd.to_datetime(orders.uk.head(2))",
        "fits both orders of day and month",
    ),
    "months read as days of January": ("out = pd.to_datetime(monthly.on)", "`on` seems to hold months"),
    "numbers as nanoseconds": ("out = pd.to_datetime(orders.id + 20230000)", "dates in 1970"),
    "dates sorted as text": ("out = pl_orders.sort('uk')", "'04/03/2023' came before '05/01/2023'"),
    "a key twice": (
        "out = orders.merge(twice, on='customer', how='left')",
        f"{REPEATED} `customer` more than once: 'b'.",
    ),
    "a number after the join": ("out = orders.merge(twice).id.sum()", REPEATED),
    "a mean after the join": ("out = orders.merge(twice).groupby('region').id.mean()", REPEATED),
    "the repeats kept": (
        "out = orders.merge(twice).query('id > 102')[['id', 'region']]",
        REPEATED,
    ),
    "the key renamed": (
        "out = orders.merge(twice.rename(columns={'customer': 'who'}), left_on='customer', right_on='who')",
        f"{REPEATED} `who`",
    ),
    "a join on the index": ("out = orders.join(twice.set_index('customer'), on='customer')", REPEATED),
    "SQL": (
        "import duckdb\nout = duckdb.sql('from orders join twice using (customer)').df()",
        REPEATED[1:],
    ),
    "the look-up table on the left": (
        "out = twice.merge(many, on='customer')",
        "rows of `many`, which adds 6",
    ),
    "a part of the key left out": (
        "out = orders.merge(orders[['customer', 'day', 'temp']], on='customer')",
        "Its key leaves out `day`, which both tables have",
    ),
    "an order summed once for each item": (
        "out = orders.merge(items, on='id').groupby('size').temp.sum()",
        "the join repeated rows of `orders`, so the total of `temp` counts them again.",
    ),
    "a mean of means": ("out = routes.late.mean()", "each value of `late` is a mean of as many as `n` says"),
    "a mean of rounded means": ("out = rounded.groupby(rounded.route % 2).agg({'late': 'mean'})", "`n` says"),
    "a mean of means in polars": ("out = pl_routes.select(pl.col('late').mean())", "`n` says"),
    "a code with a decimal": ("out = coded.temp.replace(-999, -99.9).mean()", "stand for no value: -99.9."),
    "null as a distinct value": (
        "out = pl_vague.group_by('size').agg(pl.col('customer').n_unique())",
        "`customer` is null in 2 rows, and null is counted",
    ),
    "a window over gaps": (
        "out = patchy.rain.rolling(7).mean()",
        "the window over `rain` counts rows, but `day` has gaps: after 2020-12-24, after 2020-12-29.",
    ),
    "a window over an index with gaps": ("out = patchy.set_index('day').rolling(7).mean()", "`day` has gaps"),
    "a window over gaps in polars": ("out = pl_patchy.select(pl.col('rain').rolling_sum(7))", "has gaps"),
    "an ISO week in a calendar year": (
        "out = days.groupby([days.day.dt.year, days.day.dt.isocalendar().week]).rain.sum()",
        "the ISO week of 3 dates in `day` belongs to another year",
    ),
    "the same week in polars": (
        "out = pl_days.group_by(y=pl.col('day').dt.year(), w=pl.col('day').dt.week()).len()",
        "the ISO week of 3 dates",
    ),
    "a fill by the index from before a reset": (
        "mixed = gappy.sort_values('size')\nout = mixed.reset_index(drop=True).temp.fillna(mixed.id)",
        "does not stand for the same rows",
    ),
    "a bearing that was stripped": (
        "out = pd.Series(['73.9 W', '2.35 E', '0.12 W']).str.rstrip(' WE').astype(float)",
        "lost a sign: '73.9 W', '0.12 W'.",
    ),
    "a default for a part that is missing": (
        "minutes = lambda t: int(t[0]) * 60 + int(t[3:-1]) if 'h' in t else 0\n"
        "out = pd.Series(['45m', *(f'1h {n}m' for n in range(20))]).map(minutes)",
        "could not be read, and got a default: '45m'.",
    ),
    "nulls first in any sort": ("out = pl_gappy.sort(['temp', 'id']).head(3)", "`temp` is null in 3 rows"),
    "rows counted by a null key": ("out = vague.value_counts(['customer', 'size'])", "leave out 2 rows"),
    "a sort by the key alone": ("out = twice.sort_values('customer').drop_duplicates('customer')", "no sort"),
    "a code beside one value": ("out = pd.Series([5, -999, 5, -999]).mean()", "stand for no value: -999."),
    "zero as a code": ("out = pd.Series([1012.0, 0, 1009, 0, 1015]).mean()", "stand for no value: 0."),
    "a count after an inner join": ("out = orders.merge(people.head(4)).region.value_counts()", "dropped 2"),
    "two spellings under one other key": ("out = orders.groupby(['fit', 'size']).size()", "told apart"),
    "a number cut at its comma": (
        "out = pd.Series(['3,504 lb', '980 lb']).str.extract(r'(\\d+)')[0].astype(int)",
        "a separator or an exponent: '3,504 lb'.",
    ),
    "an exponent cut off": (
        "doses = pl.DataFrame({'a': ['1.5e-03 g', '2 g']})\n"
        "out = doses.select(pl.col('a').str.extract(r'([\\d.]+)').cast(float))",
        "exponent: '1.5e-03 g'.",
    ),
    "a type that is too small": ("out = many.astype({'id': 'int8'})", "too small for 12 values of `id`"),
    "a flag that is null for a spelling": (
        "out = orders.assign(small=orders.fit.map({'S': True, 'L': False}).astype('boolean'))",
        "3 values of `fit` had no entry",
    ),
    "nulls kept as the first of each": (
        "out = pl_gappy.sort('temp', descending=True).unique('size', keep='first')",
        "the sort puts nulls on top",
    ),
    "a lazy join": (
        "out = pl_orders.lazy().join(pl_twice.lazy(), on='customer')",
        "repeated rows of `pl_orders`",
    ),
}


@pytest.mark.parametrize(("code", "words"), NAMED.values(), ids=NAMED)
def test_corruption_is_named(code, words):
    (doubt,) = found(code)
    assert words in doubt.message


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("out = people.merge(orders[['customer']].head(8))", "the other table has"),
        (
            "out = many.groupby(['customer', 'size']).temp.sum().reset_index().merge(twice)",
            "rows of one table",
        ),
        ("out = orders[orders.id > 101].merge(twice[twice.region != 'W'])", "`orders`, which adds 3 rows."),
    ],
    ids=["a slice that either could give", "an aggregate", "some rows"],
)
def test_a_side_of_a_join_is_named_only_if_it_holds_rows_of_that_input(code, words):
    assert words in found(code)[0].message


def test_a_doubt_names_the_line_of_the_call():
    code = f"def read():\n    return {COERCE}\n\nboth = orders.merge(twice)\nout = both.assign(usd=read())"
    assert [doubt.message[:7] for doubt in found(code)] == ["Line 2:", "Line 4:"]


RIGHT = {
    "money read whole": f"out = orders.assign(amount={MONEY})",
    "money summed": f"out = {MONEY}.groupby(orders.customer).sum()",
    "only sales summed": f"usd = {MONEY}\nout = usd[usd > 0].groupby(orders.customer).sum()",
    "markers of null dropped": f"out = orders.assign(amount={MONEY}).dropna()",
    "rows dropped for another column": f"out = gappy.assign(amount={MONEY}).dropna()",
    "the first of each month": "out = monthly.assign(on=pd.to_datetime(monthly.on, dayfirst=True))",
    "a total of a look-up made unique": "out = many.merge(sized.head(6)).groupby('size').staff.sum()",
    "a sentinel": "out = orders.assign(temp=orders.temp.where(orders.temp > -100))",
    "a value that the code names": "out = orders.assign(temp=orders.temp.replace(80, np.nan))",
    "outliers masked": "out = orders.assign(temp=orders.temp.mask(orders.temp.abs() > 50))",
    "text erased on a condition": "out = orders.copy()\nout.loc[out.temp > 9, ['day', 'amount']] = None",
    "dates on a condition": "out = orders.assign(on=pd.to_datetime(orders.day).where(orders.temp > 6))",
    "amounts split by their sign": f"usd = {MONEY}\nout = orders.assign(a=usd[usd > 0], b=usd[usd < 0])",
    "negative amounts refused": f"usd = {MONEY}\nout = orders.assign(amount=usd.where(usd >= 0))",
    "zeros for markers of null": f"out = orders.assign(amount={MONEY}.fillna(0))",
    "tables stacked": "out = pd.concat([orders, people])",
    "the nulls of another input": "out = gappy[gappy.id.isin(orders.id)]",
    "a sparse left join": "out = people.merge(orders.head(2), on='customer', how='left')",
    "both spellings matched": "out = orders[(orders.fit == 'S') | (orders.fit == 's')]",
    "a mapping for some values": "out = orders.customer.map({'a': 'x', 'd': 'y'}).fillna(orders.customer)",
    "words": "out = pd.to_numeric(pd.Series(['1', 'pending', 'not seen']), errors='coerce')",
    "a second reading of the rest": (
        f"out = {COERCE}\nrest = orders.amount[out.isna()].str.strip('($)')\n"
        "out[orders.amount.str.startswith('(', na=False)] = -pd.to_numeric(rest, errors='coerce')"
    ),
    "some numbers refused": "out = orders.id.astype(str).map(lambda t: int(t) if t < '110' else None)",
    "an inner join that was asked for": "out = orders.merge(people.head(4), how='inner')",
    "a mean for each known key": "out = vague.groupby('customer').temp.mean()",
    "null keys left out on purpose": "out = vague.groupby('customer', dropna=True).size()",
    "a label for nulls": "out = pd.Series(np.select([gappy.temp > 7, gappy.temp < 8], [*'ab'], '?'))",
    "groups looked up": "out = people.merge(vague.groupby('customer').size().reset_index(), how='left')",
    "a table beside itself": "out = orders.merge(orders, on='customer')",
    "a century put right": (
        "out = pd.to_datetime(pd.Series([f'25/03/{y}' for y in (55, 62, 70, 85, 99)]), format='%d/%m/%y')\n"
        "out[out.dt.year > 2000] -= pd.DateOffset(years=100)"
    ),
    "zeros in a sum": "out = gappy.temp.fillna(0).sum()",
    "a code left out": "out = coded.temp.mask(coded.temp < -100).mean()",
    "duplicates in an order": "out = twice.sort_values('region').drop_duplicates('customer')",
    "a join that keeps few": "out = orders.merge(people.tail(2))",
    "large ids": "out = orders.assign(id=orders.id + 10**18).drop_duplicates('id')",
    "a flag from a function": "out = orders.amount.dropna().apply(lambda text: 1 if '(' in text else 0)",
    "a number that is clipped": "out = pd.Series(['-3', '4', '5']).apply(lambda text: max(float(text), 0))",
    "the rows that cannot be read": f"out = orders[{COERCE}.isna()]",
    "the distinct keys": "out = twice.drop_duplicates('customer')[['customer']]",
    "every column of the whole rows": "out = gappy.dropna().mean(numeric_only=True)",
    "nulls dropped after the sort": "out = pl_gappy.sort('temp', descending=True).drop_nulls('temp').head(3)",
    "zeros for no match": "out = people.merge(sized.head(2), how='left').staff.fillna(0).mean()",
    "up to the next day": "out = panel[panel['at'] < '2023-01-03']",
    "a step in each series": "out = pl_panel.with_columns(pl.col('level').diff().over('site'))",
    "a step that minds the key": "out = panel.level.diff().where(panel.site == panel.site.shift())",
    "a zone converted": "out = pd.to_datetime(stamps['at']).dt.tz_convert('Asia/Tokyo').dt.tz_localize(None)",
    "an index that is kept": "out = orders[orders.id > 103].assign(twice=orders.temp * 2)",
    "the first rows": "out = orders.head(5).assign(twice=orders.temp * 2)",
    "a unit converted": (
        "grams = lambda text: float(text.split()[0]) * (1000 if 'kg' in text else 1)\n"
        "out = pd.Series(['3.775 kg', '3800 g', '4100 g']).map(grams)"
    ),
    "a share of the known": "out = (gappy.temp.dropna() > 5).mean()",
    "dropped again": "out = orders.merge(twice).sort_values('region').drop_duplicates('id').temp.sum()",
    "repeats filtered out": "both = orders.merge(twice)\nout = both[both.region != 'X'].temp.sum()",
    "a group chooses": "out = orders.merge(twice).groupby('id').region.first().value_counts()",
    "pairs that the result names": "out = many.merge(pd.concat([people, people.assign(region='Z')]))",
    "grouped by dates": "out = orders.groupby(pd.to_datetime(orders.uk, dayfirst=True)).temp.sum()",
    "declared as one to many": "out = orders.merge(payments, on='id', validate='one_to_many')",
    "one to many, once made unique": "out = twice.head(6).merge(orders)",
    "a breakdown by item": "out = orders.merge(items, on='id').groupby('sku').temp.sum()",
    "a difference": "out = orders.assign(temp=orders.temp.diff(), before=orders.amount.shift())",
    "a lag in place": "out = orders.assign(temp=orders.temp.shift(), size=orders['size'].shift())",
    "a rolling mean": "out = orders.temp.rolling(3).mean()",
    "a pivot": "out = orders.pivot(index='id', columns='size', values='temp')",
    "a partial look-up": "out = orders.merge(people.head(2), how='left')",
    "keys tidied": "out = spaced.assign(customer=spaced.customer.str.strip().str.lower())"
    ".merge(people.iloc[1:], how='left')",
    "dates": "out = orders.assign(day=pd.to_datetime(orders.day), uk="
    "pd.to_datetime(orders.uk, dayfirst=True))",
    "the month": "out = orders.assign(day=pd.to_datetime(orders.day).dt.to_period('M').dt.start_time)",
    "an order that a column gives": (
        "one, other = (pd.to_datetime(orders.uk, format=f, errors='coerce')"
        " for f in ('%d/%m/%Y', '%m/%d/%Y'))\n"
        "out = orders.assign(uk=one.where(orders['size'] != 'S', other))[lambda t: t.uk.notna()]"
    ),
    "a weighted mean": "out = (routes.late * routes.n).sum() / routes.n.sum()",
    "a mean beside a count": "out = sales.late.mean()",
    "the distinct values that are known": "out = pl_vague.select(pl.col('customer').drop_nulls().n_unique())",
    "a window of time": "out = patchy.rolling('7D', on='day').rain.mean()",
    "a window over every day": "out = days.rain.rolling(7).mean()",
    "a window over working days": "out = trading.rain.rolling(5).mean()",
    "an ISO week in its own year": "out = days.day.dt.isocalendar().groupby(['year', 'week']).size()",
    "the parts of each date": "out = days.assign(y=days.day.dt.year, w=days.day.dt.isocalendar().week)",
    "a fill by an index that is kept": "out = gappy.sort_values('size').temp.fillna(gappy.id)",
    "a fill beside a table that was reset": (
        "mixed = gappy.sort_values('size')\nout = [mixed.reset_index(drop=True), gappy.temp.fillna(mixed.id)]"
    ),
    "seconds": "out = pd.Series(['12 s', '7 s', '9']).str.rstrip(' s').astype(float)",
    "two spellings that another key parts": "out = orders.groupby(['fit', 'id']).size()",
    "zeros that are amounts": "out = pd.Series([0, 0, 12.5, 3, 40]).mean(), pd.Series([0, 0, 5, 5]).mean()",
    "a mean after an inner join": "out = orders.merge(people.head(4)).groupby('region').temp.mean()",
    "a type that is large enough": "out = many.round().astype({'id': 'uint8', 'temp': 'int16'})",
    "a mantissa beside its exponent": (
        "out = pd.Series(['1.5e-03', '2e4']).str.extract('(.*)e(.*)').astype(float)"
    ),
    "many to one": "out = orders.merge(people)",
    "one to many": "out = people.head(3).merge(orders)",
    "made unique": "out = orders.merge(twice.sort_values('region').drop_duplicates('customer'))",
    "a total after a look-up made unique": "out = orders.merge(twice.head(6)).groupby('region').id.sum()",
    "a melt": "out = orders.merge(people).melt('id', ['amount', 'day'])",
    "a cross join": "out = orders[['id']].merge(people, how='cross')",
}


@pytest.mark.parametrize("code", RIGHT.values(), ids=RIGHT)
def test_a_right_answer_raises_no_doubt(code):
    assert found(code) == []


@pytest.mark.parametrize("cell", ["10**30", "b'\\xff'", "'\\ud800'"])
def test_an_odd_cell_hides_no_doubt_and_spoils_no_pass(cell):
    code = f"out = orders.assign(odd=pd.Series([{cell}], dtype=object)).assign(usd={COERCE})"
    assert [doubt.kind for doubt in found(code)] == ["lost-values"]


def test_a_date_that_python_cannot_hold_spoils_no_pass():
    assert found("out = pl_orders.with_columns(pl.col('day').str.to_date().dt.offset_by('20000y'))") == []


def test_the_name_of_a_series_may_be_data_and_is_not_sent():
    inputs = {"visits": ORDERS.uk.rename("Alice")}
    (doubt,) = found("out = pd.to_datetime(visits, format='mixed')", inputs=inputs, shares=False)
    assert doubt.refinement.startswith("Dates of one form in a column were")


@pytest.mark.parametrize(
    ("code", "pins", "does_not"),
    [
        (LOST["in place"], "assert out.amount.isna().sum() == 5", "assert out.id.notna().all()"),
        (LOST["a series"], "def test_it():\n    assert out.count() == 7", "assert len(out) == 12"),
        (NAMED["a key twice"][0], "expect(out).rows(15)", "expect(out).rows(min=12)"),
        (NAMED["a key twice"][0], "assert len(out) == 15", "assert len(out) >= len(orders)"),
        (NAMED["a key twice"][0], "assert out.shape == (15, 9)", "assert len(out.columns) == 9"),
        (NAMED["a key twice"][0], "assert 15 == len(out)", "assert len(out) == out.id.count()"),
        (NAMED["a key twice"][0], "expect(out).no_nulls('id').rows(15)", "expect(out).where(id=101).rows(1)"),
        (NAMED["a key twice"][0], "pd.testing.assert_frame_equal(out, e)", "assert out.columns.equals(e)"),
    ],
)
def test_tests_that_pin_it_silence_the_doubt(code, pins, does_not):
    assert (len(found(code, pins)), len(found(code, does_not))) == (0, 1)


@pytest.mark.parametrize("name", ["a mapping that lacks a key", "ISO dates swapped", "a key twice"])
def test_a_refinement_holds_no_value_unless_values_may_be_shared(name):
    (kept,), (shared,) = (found(NAMED[name][0], shares=shares) for shares in (False, True))
    assert (kept.message, "such as" in kept.refinement, "such as" in shared.refinement) == (
        shared.message,
        False,
        True,
    )


def test_any_frame_can_be_compared():
    odd = pd.DataFrame({
        0: [[1], None, {"a": 1}],
        "mixed": [1, "a", None],
        "bins": pd.cut([1, 2, np.nan], 2),
        "zoned": pd.to_datetime(["2020-01-01", None, "2020-01-03"], utc=True),
        "gap": pd.to_timedelta([1, None, 3]),
    })  # fmt: skip
    assert (
        found("out = odd.merge(other, on='mixed').iloc[::-1]", inputs={"odd": odd, "other": odd[["mixed"]]})
        == []
    )


def test_a_refinement_that_the_model_ignores_does_not_silence_the_doubt():
    (doubt,) = found(LOST["in place"])
    assert found(LOST["in place"], task=f"Clean it.\n{doubt.refinement}") == [doubt]


@pytest.mark.parametrize(
    ("years", "late"),
    [([55, 62, 70, 85, 99, 4], 2), ([75, 85, 99, 4, 20], 0), ([30, 45, 55, 60], 0), ([98, 5, 20, 35], 0)],
    ids=["birthdays", "all in the past", "all due later", "from last century to the future"],
)
def test_two_digit_years_that_a_parser_split_are_a_century_late(years, late):
    people = pd.DataFrame({"born": [f"25/03/{year:02}" for year in years]})
    code = "out = people.assign(born=pd.to_datetime(people.born, format='%d/%m/%y'))"
    message = f"Line 1: {late} dates of `born` came out a century late: '25/03/55' became 25 Mar 2055"
    assert [d.message[: len(message)] for d in found(code, inputs={"people": people})] == [message] * bool(
        late
    )


@pytest.mark.parametrize(("other", "is_lost"), [("F", True), ("U", False), ("?", False)])
def test_the_initial_of_a_value_that_was_recoded_is_lost(other, is_lost):
    birds = pd.DataFrame({"sex": ["female", "male", other] * 3})
    code = "out = birds.assign(is_female=birds.sex.map({'female': 1, 'male': 0}))"
    assert len(found(code, inputs={"birds": birds})) == is_lost


@pytest.mark.parametrize(("text", "is_lost"), [("not seen", False), ("No reading", False), ("twelve", True)])
def test_a_denial_stands_for_null(text, is_lost):
    counts = pd.DataFrame({"eggs": ["1", "2", text, "4"]})
    code = "out = pd.to_numeric(counts.eggs, errors='coerce')"
    assert len(found(code, inputs={"counts": counts})) == is_lost


SIZES = "pd.to_numeric(ledger.sum_paid.str.replace('[^0-9.]', '', regex=True))"


def ledger(negative):
    return {"ledger": pd.DataFrame({"sum_paid": ["$1.50", negative, "$7", "$1,200.00"]})}


@pytest.mark.parametrize(
    ("typed", "mark"),
    [
        *(
            (typed, "a sign")
            for typed in ["($12.50)", "-$12.50", "\N{MINUS SIGN}12.50", "12.50-", "12.50 CR"]
        ),
        ("$12k", "a unit that the others do not have"),
        ("12,50", "a decimal comma"),
    ],
)
def test_a_mark_that_was_stripped_is_lost(typed, mark):
    (doubt,) = found(f"out = {SIZES}", inputs=ledger(typed))
    assert doubt.message == f"Line 1: 1 value of `sum_paid` lost {mark}: {typed!r}."


@pytest.mark.parametrize(
    ("code", "typed"),
    [
        (f"out = {SIZES}", "12.50 (est)"),
        (f"out = {SIZES} * np.where(ledger.sum_paid.str.endswith(')'), -1, 1)", "($12.50)"),
        (f"out = {SIZES} * ledger.sum_paid.str[-1].map({{'k': 1000}}).fillna(1)", "$12k"),
    ],
    ids=["no mark", "a sign", "a unit"],
)
def test_a_mark_is_not_lost_where_the_code_asks_about_it(code, typed):
    assert found(code, inputs=ledger(typed)) == []


@pytest.mark.parametrize("library", [pd, pl])
def test_one_lost_value_is_found_among_many_rows(library):
    texts = np.arange(300_001).astype(str).astype(object)
    texts[123_457] = "1,200"
    code = {
        pd: "out = pd.to_numeric(big.n, errors='coerce').sum()",
        pl: "out = big.with_columns(pl.col('n').cast(float, strict=False))",
    }[library]
    (doubt,) = found(code, inputs={"big": library.DataFrame({"n": list(texts)})})
    assert doubt.message.endswith("1 value of `n` became null: '1,200'.")


def test_a_rare_form_that_was_read_first_is_not_lost_among_many_rows():
    texts = [
        f"{1 + n % 28:02}.03.{1900 + n % 97}" if n % 4 else f"{1900 + n % 97}-03-05" for n in range(90_000)
    ]
    code = (
        "iso, dots = (pd.to_datetime(big.on, format=f, errors='coerce') for f in ('%Y-%m-%d', '%d.%m.%Y'))\n"
        "out = iso.where(iso.notna(), dots)"
    )
    assert found(code, inputs={"big": pd.DataFrame({"on": texts})}) == []


COMMENTS = [
    "# drop rows where it is unreadable",
    "# abs, mask, validate='m:m', '($12.50)'",
    "# merge, coerce",
]
UNRELATED = [
    *("orders.head()", "note = 'where None, ($12.50), temp'", "print(len(orders.dropna()))"),
    *("unused = orders.merge(twice).drop_duplicates('id')", f"_ = {MONEY}", "orders.groupby('fit').size()"),
    "negative = orders.amount.str.startswith('(')",
]
STEPS = {**LOST, **{name: code for name, (code, _) in NAMED.items()}, **RIGHT}


@pytest.mark.parametrize("seed", range(len(STEPS)), ids=STEPS)
def test_a_comment_a_rename_or_an_unrelated_line_changes_no_doubt(seed):
    code, choose = [*STEPS.values()][seed], random.Random(seed).choice
    statements = [ast.unparse(statement) for statement in ast.parse(code).body]
    lines = [line for each in statements for line in (choose(UNRELATED), choose(COMMENTS), each)]
    renamed = re.sub(r"\b(both|parse|read|rest)\b", r"first_\1", "\n".join([*lines, "repr(out)"]))
    before, after = ([re.sub(r"^Line \d+", "", d.message) for d in found(each)] for each in (code, renamed))
    assert after == before

"""Doubts come from comparing a result with its inputs: loud on corruption, and silent on right answers."""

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
    "size": ["S", "L", "s", "L", "S", "L", "S", "L", "S", "L", "S", "L"],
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
    "gappy": ORDERS.assign(temp=ORDERS.temp.where(ORDERS.id > 103)),
}
INPUTS |= {f"pl_{name}": pl.from_pandas(table) for name, table in INPUTS.items()}
COERCE = "pd.to_numeric(orders.amount.str.replace('[$,]', '', regex=True), errors='coerce')"
MONEY = "pd.to_numeric(orders.amount.replace({'[$,)]': '', '[(]': '-'}, regex=True), errors='coerce')"
SWAP = "pd.to_datetime(orders.day, format='%Y-%d-%m', errors='coerce').fillna(pd.to_datetime(orders.day))"


def found(code, tests="", task="Clean it.", inputs=INPUTS, shares=True):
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
    "polars": (
        "out = pl_orders.with_columns(pl.col('amount').str.replace_all('[$,]', '').cast(float, strict=False))"
        ".filter(pl.col('temp') < 50).sort('customer').rename({'amount': 'usd'})"
    ),
}


@pytest.mark.parametrize("code", LOST.values(), ids=LOST)
def test_lost_values_are_shown_raw_and_markers_of_null_are_not_counted(code):
    (doubt,) = found(code)
    assert (doubt.kind, doubt.message[:24]) == ("lost-values", "2 values of `amount` in ")
    assert all(raw in doubt.message and raw in doubt.refinement for raw in ("'($12.50)'", "'($3.00)'"))


NAMED = {
    "a mapping that lacks a key": (
        "out = orders.assign(size=orders['size'].map({'S': 'small', 'L': 'large'}))",
        "1 value of `size` in `orders` became null in `out`: 's'.",
    ),
    "dates in another order": (
        "out = orders.assign(uk=pd.to_datetime(orders.uk, format='%m/%d/%Y', errors='coerce'))",
        "6 values of `uk` in `orders` became null in `out`: '14/01/2023', '20/01/2023',",
    ),
    "a whole column": (
        "out = orders.assign(amount=pd.to_numeric(orders.amount, errors='coerce'))",
        "9 values of `amount`",
    ),
    "keys with spaces": (
        "out = spaced.merge(people, how='left')",
        "Rows of `spaced` found no match in `people` and have no `region` in `out`. "
        "In 1 row, `customer` differs only in case or spaces: ' D' against 'd'.",
    ),
    "keys with spaces, dropped by an inner join": (
        "out = pl_spaced.join(pl_people, on='customer')",
        "Rows of `pl_spaced` found no match in `pl_people` and are not in `out`. In 1 row,",
    ),
    "keys with spaces, once for all columns": (
        "out = spaced.merge(people.assign(n=1, m=2), how='left')",
        "Rows of `spaced` found no match in `people` and have no `region`, `n` or `m` in `out`.",
    ),
    "filled with zeros": (
        f"out = orders.assign(amount={COERCE}.fillna(0))",
        "2 values of `amount` in `orders` became 0 in `out`: '($12.50)', '($3.00)'.",
    ),
    "a mapping into a new column": (
        "out = orders.assign(big=orders['size'].map({'S': False, 'L': True}))",
        "1 value of `size` in `orders` became null in `big` of `out`: 's'.",
    ),
    "a month of dates that were not read": (
        "out = orders.assign(on=pd.to_datetime(orders.uk, format='%m/%d/%Y', errors='coerce').dt.month)",
        "6 values of `uk` in `orders` became null in `on` of `out`",
    ),
    "dates under a tidied label": (
        "out = orders.rename(columns=str.upper)\nout['UK'] = pd.to_datetime(out['UK'], format='mixed')",
        "In `out`, `uk` was read day first in 6 of 12 dates",
    ),
    "grouped by misread dates": (
        "out = orders.groupby(pd.to_datetime(orders.uk, format='mixed')).temp.sum()",
        "In `out`, `uk` was read day first in 6 of 12 dates",
    ),
    "the look-up table on the left": (
        "out = twice.merge(many, on='customer')",
        "The join repeated rows of `many`, which adds 6 rows to `out`. `twice` has",
    ),
    "a joined table that is joined again": (
        "both = orders.merge(twice)\nout = people[['customer']].merge(both)",
        "The join repeated rows of `orders`",
    ),
    "a number after the join": (
        "out = orders.merge(twice).id.sum()",
        "The join repeated rows of `orders`, which makes `out` add up to 1,596, not 1,278.",
    ),
    "a pivot after the join": (
        "out = orders.merge(twice).pivot_table('id', 'region', 'size', aggfunc='sum')",
        "The join repeated rows of `orders`, which makes `out` add up to 1,596, not 1,278.",
    ),
    "an order summed once for each item": (
        "out = orders.merge(items, on='id').groupby('size').temp.sum()",
        "The join repeated rows of `orders`, which makes `out` add up to",
    ),
    "ISO dates swapped": (
        f"out = orders.assign(day={SWAP})",
        "In `out`, 5 of 12 dates of `day` have day and month swapped: '2023-01-02' became 1 Feb 2023,",
    ),
    "swapped, then written as text": (
        f"out = orders.assign(day={SWAP}.dt.strftime('%Y-%m-%d'))",
        "In `out`, 5 of 12 dates of `day` have day and month swapped",
    ),
    "two orders": (
        "out = orders[['id']].assign(on=pd.to_datetime(orders.uk, format='mixed'))"
        "[::-1].reset_index(drop=True)",
        "In `out`, `uk` was read day first in 6 of 12 dates, and month first in 6: '20/03/2023' became",
    ),
    "two orders in polars": (
        "read = lambda form: pl.col('uk').str.to_date(form, strict=False)\n"
        "out = pl_orders.select('id', on=pl.coalesce(read('%m/%d/%Y'), read('%d/%m/%Y')))",
        "In `out`, `uk` was read day first in 6 of 12 dates",
    ),
    "a key twice": (
        "out = orders.merge(twice, on='customer', how='left')",
        "The join repeated rows of `orders`, which adds 3 rows to `out`. "
        "`twice` has these values of `customer` more than once: 'b'.",
    ),
    "the key renamed and dropped": (
        "right = twice.rename(columns={'customer': 'who'})\n"
        "out = pd.merge(orders, right, left_on='customer', right_on='who')"
        ".query('id > 102')[['id', 'region']]",
        "The join repeated rows of `orders`, which adds 2 rows",
    ),
    "a total after the join": (
        "out = orders.merge(twice).groupby('region', as_index=False).id.sum()",
        "The join repeated rows of `orders`, which makes `id` add up to 1,596, not 1,278. `twice` has",
    ),
    "a total of the other table's column": (
        "out = many.merge(sized).groupby('size').staff.sum()",
        "The join repeated rows of `many`, which makes `out` add up to 1,022, not 602.",
    ),
    "months read as days of January": (
        "out = monthly.assign(on=pd.to_datetime(monthly.on))",
        "In `out`, `on` seems to hold months, read as days of January: '01/02/2022' became 2 Jan",
    ),
    "dates that were not read, then dropped": (
        "out = orders.assign(uk=pd.to_datetime(orders.uk, format='%m/%d/%Y', errors='coerce'))"
        ".dropna(subset='uk')",
        "6 values of `uk` in `orders` became null, and so had no part in `out`: '14/01/2023',",
    ),
    "a join in polars": (
        "out = pl_orders.join(pl_twice, on='customer')",
        "The join repeated rows of `pl_orders`",
    ),
}


@pytest.mark.parametrize(("code", "start"), NAMED.values(), ids=NAMED)
def test_corruption_is_named(code, start):
    assert [doubt.message[: len(start)] for doubt in found(code)] == [start]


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
    "untidy keys left out on purpose": "out = spaced[~spaced.customer.str.strip().isin(people.customer)]",
    "grouped by dates": "out = orders.groupby(pd.to_datetime(orders.uk, dayfirst=True)).temp.sum()",
    "declared as one to many": "out = orders.merge(payments, on='id', validate='one_to_many')",
    "one to many, once made unique": "out = twice.drop_duplicates('customer').merge(orders)",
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
    "many to one": "out = orders.merge(people)",
    "one to many": "out = people.head(3).merge(orders)",
    "a look-up made unique": "out = orders.merge(twice.drop_duplicates('customer'))",
    "a total after a look-up made unique": "out = orders.merge(twice.head(6)).groupby('region').id.sum()",
    "a melt": "out = orders.merge(people).melt('id', ['amount', 'day'])",
    "a cross join": "out = orders[['id']].merge(people, how='cross')",
    "rows that cannot be matched": f"out = pd.DataFrame({{'amount': {COERCE}.sort_values().to_numpy()[1:]}})",
}


@pytest.mark.parametrize("code", RIGHT.values(), ids=RIGHT)
def test_a_right_answer_raises_no_doubt(code):
    assert found(code) == []


@pytest.mark.parametrize(("task", "doubted"), [("Orders with their payments.", 0), ("Add `paid`.", 1)])
def test_a_task_may_ask_for_the_repeats(task, doubted):
    assert len(found("out = orders.merge(payments, on='id')", task=task)) == doubted


@pytest.mark.parametrize("cell", ["10**30", "b'\\xff'", "'\\ud800'"])
def test_an_odd_cell_hides_no_doubt_and_spoils_no_pass(cell):
    code = f"out = orders.assign(odd=pd.Series([{cell}], dtype=object)).assign(usd={COERCE})"
    assert [doubt.kind for doubt in found(code)] == ["lost-values"]


def test_a_date_that_python_cannot_hold_spoils_no_pass():
    assert found("out = pl_orders.with_columns(pl.col('day').str.to_date().dt.offset_by('20000y'))") == []


def test_the_name_of_a_series_may_be_data_and_is_not_sent():
    inputs = {"visits": ORDERS.uk.rename("Alice")}
    (doubt,) = found("out = pd.to_datetime(visits, format='mixed')", inputs=inputs, shares=False)
    assert doubt.refinement.startswith("Dates of one form in visits were")


def test_where_nulls_are_asked_for_only_what_could_be_read_is_lost():
    task = "Amounts that cannot be read, and temperatures over 50, become NaN."
    orders = ORDERS.replace({"$9": "see note"})
    inputs = {"orders": orders}
    assert (
        found(
            f"out = orders.assign(amount={MONEY}, temp=orders.temp.mask(orders.temp > 50))", "", task, inputs
        )
        == []
    )
    assert "'($12.50)', '($3.00)'." in found(LOST["in place"], "", task, inputs)[0].message
    assert "'see note'" in found(RIGHT["money read whole"], inputs=inputs)[0].message


@pytest.mark.parametrize(
    ("code", "pins", "does_not"),
    [
        (LOST["in place"], "assert out.amount.isna().sum() == 5", "assert out.id.notna().all()"),
        (LOST["a series"], "def test_it():\n    assert out.count() == 7", "assert len(out) == 12"),
        (NAMED["a key twice"][0], "expect(out).rows(15)", "expect(out).rows(min=12)"),
        (NAMED["a key twice"][0], "assert len(out) == 15", "assert len(out) >= len(orders)"),
    ],
)
def test_tests_that_pin_it_silence_the_doubt(code, pins, does_not):
    assert (len(found(code, pins)), len(found(code, does_not))) == (0, 1)


@pytest.mark.parametrize("name", ["a mapping that lacks a key", "ISO dates swapped", "a key twice"])
def test_a_refinement_holds_no_value_unless_values_may_be_shared(name):
    (kept,), (shared,) = (found(NAMED[name][0], shares=shares) for shares in (False, True))
    assert (kept.message, "'" in kept.refinement, "'" in shared.refinement) == (shared.message, False, True)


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
    start = f"In `out`, {late} of 6 dates of `born` seem a century late: '25/03/55' became 25 Mar 2055"
    assert [doubt.message[: len(start)] for doubt in found(code, inputs={"people": people})] == [
        start
    ] * bool(late)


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


@pytest.mark.parametrize(
    ("task", "doubted"), [("One row per order and region.", False), ("One row per order and no more.", True)]
)
def test_a_task_may_ask_for_pairs(task, doubted):
    assert len(found("out = orders.merge(twice, on='customer')", task=task)) == doubted


SIZES = "pd.to_numeric(ledger.sum_paid.str.replace('[^0-9.]', '', regex=True))"


def ledger(negative):
    return {"ledger": pd.DataFrame({"sum_paid": ["$1.50", negative, "$7", "$1,200.00"]})}


@pytest.mark.parametrize("typed", ["($12.50)", "-$12.50", "\N{MINUS SIGN}12.50", "12.50-", "12.50 CR"])
def test_a_sign_that_was_stripped_is_lost(typed):
    (doubt,) = found(f"out = {SIZES}", inputs=ledger(typed))
    assert doubt.message == f"A value of `sum_paid` in `ledger` lost its sign in `out`: {typed!r}."


@pytest.mark.parametrize(
    ("code", "task", "typed"),
    [
        (f"out = {SIZES}", "Take the absolute amounts.", "($12.50)"),
        (f"out = {SIZES}", "Parse it.", "12.50 (est)"),
        (f"out = ledger.assign(size={SIZES}, net={SIZES} * [1, -1, 1, 1])", "Parse it.", "($12.50)"),
        (
            f"out = ledger.assign(size={SIZES}, back=ledger.sum_paid.str.endswith(')'))",
            "Parse it.",
            "($12.50)",
        ),
    ],
    ids=["asked for", "no sign", "in another column", "in a flag"],
)
def test_a_sign_is_not_lost_where_it_is_kept_or_unwanted(code, task, typed):
    assert found(code, task=task, inputs=ledger(typed)) == []

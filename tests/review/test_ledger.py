"""The ledger says what became of each input's rows, and is true of a join."""

import pandas as pd
import polars as pl
import pytest

from agentnb.review.ledger import ledger
from agentnb.review.tracing.start import tracing
from agentnb.values.describing.outline import outline

SALES = pd.DataFrame({"city": list("aabbcx"), "n": ["1", "2", "3", "4", "5", "pending"]})
CITIES = pd.DataFrame({"city": list("abcd"), "region": list("NNSS")})


def lines(code, convert=lambda table: table):
    inputs = {"sales": convert(SALES), "cities": convert(CITIES)}
    names = {"pd": pd, **inputs}
    with tracing(code, "<step>".__eq__, names, ["out"]) as trace:
        exec(compile(code, "<step>", "exec"), names)
    return ledger(inputs, outline(names["out"]), trace.observations)


@pytest.mark.parametrize(
    ("code", "convert"),
    [
        ("out = sales.merge(cities, how='left')", pd.DataFrame),
        ("out = sales.join(cities, on='city', how='left')", pl.from_pandas),
    ],
)
def test_a_look_up_table_has_no_rows_of_its_own_in_the_result(code, convert):
    assert lines(code, convert) == [
        "from sales: 6 → 6 rows (the same); added region",
        "from cities: 4 rows, looked up; gave region",
        "line 1: the join on city gives 6 rows; no match for 1 of 6 in sales and 1 of 4 in cities",
    ]


@pytest.mark.parametrize(
    "code",
    [
        "out = cities.merge(sales).head(2)",
        "out = sales.merge(cities).groupby('region').size().reset_index()",
        "out = sales.head(4).merge(pd.concat([cities, cities.head(1)]), how='left')",
    ],
)
def test_it_is_known_on_either_side_behind_an_aggregate_and_with_a_key_twice(code):
    assert lines(code)[1] == "from cities: 4 rows, looked up; gave region"


def test_with_no_join_a_smaller_table_is_only_counted():
    assert lines("out = pd.concat([sales, cities])") == [
        "from sales: 6 → 10 rows (+4); added region; nulls n 0 → 4",
        "from cities: 4 rows; gave region",
    ]


def test_a_join_in_a_loop_is_not_told_by_its_first_pass():
    assert len(lines("out = pd.concat([part.merge(cities) for part in (sales[:2], sales[2:])])")) == 2


def test_words_that_became_null_are_counted():
    assert lines("out = pd.to_numeric(sales.n, errors='coerce')")[-1] == "line 1: 1 value of n became null"

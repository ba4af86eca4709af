"""A second solution, written with no sight of the first, and a repair of stored code."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import agentnb
from agentnb.render import wording
from agentnb.render.html import run_html
from agentnb.review.difference import difference
from tests.scripted import Reply, code, held

SALES = pd.DataFrame({"city": list("aab"), "price": [1.0, None, 4.0]})
MEANS = "means = sales.groupby('city', as_index=False).price.mean()"
PIVOTED = "means = sales.pivot_table('price', 'city').reset_index().iloc[::-1]"
ZEROED = "means = sales.fillna(0).groupby('city', as_index=False).price.mean()"


def solve(tests="assert len(means) == 2", task="Mean price per city in `sales`.", sales=SALES, **settings):
    return agentnb.solve(task, tests, {"sales": sales}, **{"second_opinion": True, "audit": False} | settings)


def test_it_is_asked_for_while_the_first_is_written_and_never_sees_it(model):
    first = held(MEANS, "")
    model.says(first, PIVOTED)
    model.on_request = lambda: len(model.requests) == 2 and first.hold.set()
    run = solve(deadline=60)
    assert (wording.headline(run), run.warnings) == ("Passed 1 check, and a second opinion agrees", [])
    assert (run.code, run.second_opinion.code, len(run.sent)) == (MEANS, PIVOTED, 2)
    assert "as_index" not in model.prompt(1)


def test_a_disagreement_shows_where_and_fails_strict(model):
    model.says(MEANS, "means = 1 / 0", ZEROED)
    run = solve()
    assert [(w.kind, w.message.partition("result. ")[2]) for w in run.warnings] == [
        ("disagreement", "`means` differs in `price`, in 1 of 2 rows: for city='a', 1 here and 0.5 there.")
    ]
    assert (run.value.price.tolist(), len(run.attempts), "fillna" in run_html(run)) == ([1, 4], 1, True)
    assert "disagreement" in solve(strict=True).reason
    assert len(model.requests) == 3  # both were replayed


def test_a_bare_question_gets_one_too(model):
    model.says("sales.price.mean()", "sales.price.sum() / len(sales)")
    run = solve("", "What is the mean price in `sales`?")
    assert "The answer is 2.5 here, and 1.66" in run.warnings[-1].message


def test_stored_code_gets_a_second_opinion_later_and_keeps_it(model):
    model.says(MEANS, PIVOTED)
    solve(second_opinion=False)
    assert solve().second_opinion.verdict == "agrees"
    solve(second_opinion=False)
    assert (solve(offline=True).second_opinion.verdict, len(model.requests)) == ("agrees", 2)


@pytest.mark.parametrize(
    ("second", "note"),
    [
        (code(MEANS), "the very same code"),
        (code("means = []"), "no second opinion: no pass in 2 attempts"),
        (Reply(status=400, body={"message": "too busy"}), "too busy"),
    ],
)
def test_one_that_shows_nothing_says_so_and_leaves_the_pass(second, note, model):
    model.says(MEANS, second)
    run = solve(max_iters=2)
    assert (wording.headline(run), run.warnings, note in run.notes[0]) == ("Passed 1 check", [], True)


def test_what_it_sent_is_recorded_though_the_first_fails(model):
    first = held("means = []", "")
    model.says(first, PIVOTED)
    model.on_request = lambda: len(model.requests) == 2 and first.hold.set()
    run = solve(max_iters=1, deadline=60)
    assert (run.status, len(run.sent), len(model.requests)) == ("failed", 2, 2)


def test_results_that_cannot_be_compared_are_no_disagreement():
    assert difference(10**400, 0.5) is None


TABLE = pd.DataFrame({"k": ["a", "b"], "v": [1, 2]})
MONTHS = pd.to_datetime(["2023-01-01", "2023-02-01"])


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (TABLE, pl.DataFrame({"v": [2.0, 1.0 + 1e-9], "k": ["b", "a"]}), ""),
        (TABLE, TABLE.set_index("k").v.rename("total"), ""),
        (TABLE.set_index("k").v, {"b": 2.0, "a": 1}, ""),
        (3, pl.DataFrame({"n": [3.0]}), ""),
        (TABLE, TABLE.head(1), "has 2 rows here, and 1 there. Only here: 'b', 2."),
        (TABLE, TABLE.assign(v=[2, 1]), "differs in `v`, in 2 of 2 rows: for k='a', 1 here and 2 there"),
        (
            TABLE,
            TABLE.assign(v=[1, None]),
            "differs in `v`, in 1 of 2 rows: for k='b', 2 here and null there.",
        ),
        (TABLE, TABLE[["k"]], "has `k` (text) and `v` (number) here, and `k` (text) there."),
        (["a", "b"], ["b", "a"], "at [0] is 'a' here, and 'b' there."),
        ({"a": [1, 2]}, {"a": [1, 3]}, "at ['a'][1] is 2 here, and 3 there."),
        (TABLE, TABLE.rename(columns={"v": "n"})[["n", "k"]], ""),
        (TABLE, TABLE.astype(object), ""),
        (TABLE.assign(v=[True, False]), TABLE.assign(v=[1, 0]), ""),
        (TABLE.assign(v=None), TABLE.assign(v=np.nan), ""),
        (pd.Series([1, 2], MONTHS.to_period("M")), pd.Series([1, 2], ["2023-01", "2023-02"]), ""),
        (pd.Series([1, 2], MONTHS.to_period("M")), pd.Series([1, 2], MONTHS), ""),
        (pd.Series(MONTHS.tz_localize("UTC")), pd.Series(MONTHS.tz_localize("Asia/Tokyo")), "differs"),
        (TABLE.k.unique(), {"b", "a"}, ""),
        (np.array([]), [], ""),
        ([Decimal("1.5"), dt.date(2023, 1, 1), 0.0], (1.5, MONTHS[0], 1e-17), ""),
        (12_345_678, 12_345_679, "is 12345678 here"),
        (np.array([1, 2]), np.array([2, 1]), "is [1, 2] here"),
        (pd.Series({2020: 1, 2021: 2}), pd.Series({2020: 2, 2021: 1}), "differs in `value`, in 2 of 2 rows"),
        (pd.Series({2020: 1, 2021: 2}), {2020: 1, 2021: 2}, ""),
    ],
)
def test_only_other_values_are_a_difference(first, second, said):
    found = difference(first, second)
    assert (found[: len(said)], bool(found)) == (said, bool(said))


def test_a_repair_is_no_plain_pass_and_shows_its_diff_and_assumptions_open(model):
    mended = MEANS.replace("price", "cost")
    model.says(MEANS, Reply(f"```python\n{mended}\n```\nASSUMPTION: cost is the old price"))
    solve(second_opinion=False)
    drifted = SALES.rename(columns={"price": "cost"})
    run = solve(second_opinion=False, sales=drifted)
    assert (wording.headline(run), [w.kind for w in run.warnings]) == (
        "Repaired: review the change",
        ["drift", "repaired"],
    )
    top = run_html(run).partition("</style>")[2].partition("</summary>\n<details")[0]
    assert all(
        part in top for part in ("passed 1 check", "cost is the old price", " open>", "agentnb-removed")
    )
    assert [warning.kind for warning in solve(second_opinion=False, sales=drifted).warnings] == ["drift"]

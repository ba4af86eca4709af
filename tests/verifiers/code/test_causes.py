"""A failure names a likely cause that its message leaves out, and repeats no description."""

import pandas as pd
import polars as pl
import pytest

import agentnb

SALES = pd.DataFrame({"city": list("aab"), "price": [1.0, None, 4.0]})
BY_CITY = "out = sales.groupby('city').sum()"


def feedback(model, code, tests, **settings):
    model.says(code)
    inputs = {"sales": SALES, "frame": pl.from_pandas(SALES)}
    run = agentnb.solve("Make `out` from `sales` or `frame`.", tests, inputs, max_iters=1, **settings)
    assert run.status == "failed"
    return run.attempts[0].feedback


CAUSES = {
    "a test wants the index": (BY_CITY, "assert 'city' in out.columns", "`city` is in the index"),
    "the code wants the index": (f"{BY_CITY}\nout['city']", "assert len(out)", "`city` is in the index"),
    "a dropped result": (
        "out = sales.copy()\nout.fillna(0)\nout",
        "assert out.price.notna().all()",
        "Line 2 may change only a copy. Assign what `fillna` returns.",
    ),
    "pandas on polars": ("out = frame.groupby('city')", "assert len(out)", "polars has other methods"),
    "a join too big": (
        "def merge():\n    return bytearray(2**42)\nout = merge()",
        "assert len(out)",
        "A join multiplies rows",
    ),
}


@pytest.mark.parametrize("share", ["sample", "schema"])
@pytest.mark.parametrize(("code", "tests", "cause"), CAUSES.values(), ids=CAUSES)
def test_a_cause_is_named(code, tests, cause, share, model):
    assert cause in feedback(model, code, tests, share=share)


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        (BY_CITY, "assert out.index.name == 'city' and len(out) == 5"),
        ("import os\nopen('a', 'w')\nos.rename('a', 'b')\nout = sales", "assert len(out) == 5"),
        ("out = sales.copy()\nout.dropna(inplace=True)\nout", "assert len(out) == 5"),
    ],
)
def test_no_cause_is_named_where_it_is_none(code, tests, model):
    said = feedback(model, code, tests)
    assert ("in the index" in said, "only a copy" in said) == (False, False)


@pytest.mark.parametrize(
    ("code", "is_described"),
    [("out = sales.nope()", False), ("out = sales['nope']", True), ("sales = sales[:1]\nsales.nope()", True)],
)
def test_an_input_is_described_again_only_if_it_changed_or_a_label_was_wrong(code, is_described, model):
    assert ("`sales` was" in feedback(model, code, "assert len(out)")) == is_described

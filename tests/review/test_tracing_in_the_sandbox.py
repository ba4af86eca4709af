"""What the sandbox traces reaches the run."""

import pandas as pd
import pytest

import agentnb

ORDERS = pd.DataFrame({"shop": list("abcabc"), "paid": ["1.50", "($12.50)", "7", "n/a", "pending", "$1,200"]})
COERCED = "pd.to_numeric(orders.paid, errors='coerce')"
MESSAGE = "2 values of `paid` became null: '($12.50)', '$1,200'."


def doubts(model, code, tests="assert out > 0", **settings):
    model.says(f"import pandas as pd\nimport polars as pl\n{code}")
    run = agentnb.solve("Average what was paid.", tests, max_iters=1, replay=False, **settings)
    assert run.status == "passed", run.attempts[0].failures
    return [warning for warning in run.warnings if not warning.folded and warning.kind != "unchecked"]


@pytest.mark.parametrize(
    "code",
    [
        f"orders = pd.read_csv('orders.csv')\nout = {COERCED}.mean()",
        "paid = pl.col('paid').cast(float, strict=False)\n"
        "out = pl.scan_csv('orders.csv', infer_schema_length=0).select(paid.mean()).collect().item()",
    ],
    ids=["pandas", "a lazy scan"],
)
def test_a_file_that_the_code_read_is_covered_with_no_audit(code, model):
    ORDERS.to_csv("orders.csv", index=False)
    (doubt,) = doubts(model, code, files="orders.csv", audit=False)
    assert doubt.message.partition(": ")[2] == MESSAGE


def test_a_question_with_no_tests_gets_the_doubt_and_under_schema_no_value_is_sent(model):
    (doubt,) = doubts(model, f"{COERCED}.mean()", tests="", share="schema", inputs={"orders": ORDERS})
    assert doubt.message == f"Line 3: {MESSAGE}"
    assert "12.50" not in doubt.refinement + model.heard


@pytest.mark.parametrize(("text", "is_suggested"), [("$1,200", False), ("n/a", True)])
def test_an_aggregate_gets_suggestions_only_if_it_is_not_in_doubt(text, is_suggested, model):
    model.says(f"import pandas as pd\nout = {COERCED}.groupby(orders.shop).mean()")
    orders = ORDERS.assign(paid=[text, *"12345"])
    run = agentnb.solve("Average `orders` as `out`.", "assert len(out) == 3", {"orders": orders})
    assert bool(run.strength.suggestions) == is_suggested

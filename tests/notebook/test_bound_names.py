"""What an agent cell binds, and what it leaves alone."""

import sqlite3
from contextlib import closing

import pytest

import agentnb

pytestmark = pytest.mark.shared_kernel

SHOP = """
import sqlite3
con = sqlite3.connect('shop.db'); con.execute('create table t(v int)')
con.executemany('insert into t values (?)', [(1,), (-1,)]); con.commit()
"""
TESTED = """
Delete the negative rows from `con`.
---
assert con.execute('select min(v) from t').fetchone()[0] > 0
"""
DELETE = "con.execute('delete from t where v < 0'); con.commit()"


def test_a_connection_is_changed_only_by_inserted_code(kernel, model):
    model.says(DELETE)
    kernel.ok(f"{SHOP}mine = con")
    advice = kernel.execute(f"%%agent{TESTED}").error
    assert ("-o con" in advice, "Insert and run" in advice) == (False, True)
    for cell in ("%%agent\nDelete the negative rows from `con`.", f"%%agent -o con{TESTED}"):
        run = kernel.ok(cell).run
        assert any("Insert and run the code to change it" in warning.message for warning in run.warnings)
        assert "nothing to apply" in kernel.execute("%agent apply").error
        assert kernel.value("con is mine, len(con.execute('select * from t').fetchall())") == "(True, 2)"
    kernel.ok(kernel.ok("%agent insert").inserted[0])
    kernel.ok("con.execute('insert into t values (42)'); con.commit()")
    with closing(sqlite3.connect("shop.db")) as other:
        assert other.execute("select * from t").fetchall() == [(1,), (42,)]


class Basket:
    n = 0


@pytest.mark.parametrize(
    ("mine", "code", "is_replaced"),
    [
        (Basket(), "it.n = 1", False),
        ({"a": [Basket()]}, "it['a'][0].n = 1", False),
        (lambda: 0, "def it(): return 1", False),
        (type("Mine", (dict,), {"__module__": "__main__"})(), "it['a'] = 1", False),
        (Basket(), "it = 1", True),
        (None, "def it(): return 1", True),
        ({}, "it['f'] = lambda: 1", True),
    ],
)
def test_an_object_of_the_users_is_not_replaced_by_a_stand_in_or_a_copy(model, mine, code, is_replaced):
    model.says(code)
    run = agentnb.solve("Change `it`.", "assert it is not None", {"it": mine}, outputs="it", audit=False)
    assert (run.status, "it" in run.outputs, "it" in run.unbound) == ("passed", is_replaced, not is_replaced)


FIT = """
from sklearn.linear_model import LogisticRegression
model = LogisticRegression().fit(df[['x']], df.y)
rows = (n for n in range(3))
scores = cut = stats = 0.5
scored = df.assign(p=model.predict_proba(df[['x']])[:, 1])
"""


@pytest.mark.parametrize(
    "task",
    [
        "Fit `model` on `df`, with scores in `scored`. Also `cut`, `stats` and `rows`.",
        "用`df`训练`model`。结果是`scored`和`cut`、`stats`、`rows`。",
    ],
)
def test_a_name_that_only_the_task_asks_for_is_bound_also_on_replay(kernel, model, task):
    model.says(FIT)
    for _ in range(2):
        kernel.ok("import pandas as pd, statistics as stats")
        kernel.ok("df, cut = pd.DataFrame({'x': range(20), 'y': [0, 1] * 10}), 'mine'")
        for _ in range(2):
            run = kernel.ok(f"%%agent\n{task}\n---\nexpect(scored).rows(len(df))", id="fit").run
            assert (run.output_names, run.unbound) == (["scored", "model", "rows"], ["rows"])
            assert not [w for w in run.warnings if w.kind == "unconfirmed" or "`model`" in w.message]
        found = kernel.value("len(model.predict(df[['x']])), cut, stats.__name__, 'scores' in dir()")
        assert found == "(20, 'mine', 'statistics', False)"
        kernel.restart()
    assert len(model.requests) == 1


def test_the_value_of_a_run_is_the_result_that_the_tests_name(model):
    model.says("half = 3\nwhole = 6")
    run = agentnb.solve("Make `half` and `whole`.", "assert whole == 6")
    assert (run.outputs, run.value) == ({"whole": 6, "half": 3}, 6)


def test_a_name_needs_no_spaces_around_it_in_a_script_that_has_none(model):
    model.says("total = 6")
    assert agentnb.solve("把结果保存为total。").outputs == {"total": 6}


def test_a_result_that_a_sampled_run_leaves_in_place_is_called_stale(kernel, model):
    model.says("total = int(big.a.sum())")
    kernel.ok("import pandas as pd\nbig = pd.DataFrame({'a': range(1000)})")
    body = "\nSum a of `big` as `total`.\n---\nassert total == big.a.sum()"
    shown = [kernel.ok(f"%%agent{flags}{body}", id="sum").bundle for flags in ("", "", " --sample 10")]
    assert ["`total` is stale" in bundle["text/plain"] for bundle in shown] == [False, False, True]


def test_the_last_value_is_never_an_earlier_questions_answer(kernel, model):
    kernel.ok("numbers = [1, 2, 6]")
    for question, code, expected in [
        ("What is the largest?", "print(max(numbers))", "None"),
        ("What is the mean?", "mean = sum(numbers) / 3", "3.0"),
        ("What are low and high?", "low, high = 1, 6", "None"),
        ("What adds them up?", "sum", "None"),
        ("What fails?", "1 / 0", "None"),
    ]:
        model.says("len(numbers) + 100")
        kernel.ok("%%agent\nHow many `numbers` are there, plus a hundred?")
        assert kernel.value("_") == "103"
        model.says(code)
        kernel.ok(f"%%agent -n 1 --no-raise\n{question}")
        assert kernel.value("_") == expected

"""Runs on lazy tables, and on samples. Spark has a file of its own, tests/sandbox/test_spark.py."""

from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import agentnb
from tests import notebooks

pytestmark = pytest.mark.shared_kernel

CODE = {
    "polars": {
        "totals": "import polars as pl\nout = sales.group_by('shop').agg(pl.col('n').sum())",
        "broken": "import polars as pl\nout = sales.select(pl.col('shop').cast(pl.Int64))",
        "crossed": "out = sales.join(sales, how='cross')",
        "fixed": "import polars as pl\nout = pl.LazyFrame({'shop': ['a', 'b']})",
        "rows": "len({}.collect())",
    },
    "duckdb": {
        "totals": "import duckdb\nout = duckdb.sql('select shop, sum(n) as n from sales group by shop')",
        "broken": "out = sales.project('shop::bigint as shop')",
        "crossed": "out = sales.query('t', 'select a.n, b.n as m from t a, t b')",
        "fixed": "import duckdb\nout = duckdb.sql(\"select unnest(['a', 'b']) as shop\")",
        "rows": "len({})",
    },
}


@pytest.fixture(params=CODE)
def engine_name(request):
    pytest.importorskip(request.param)
    return request.param


@pytest.fixture
def code(engine_name):
    return CODE[engine_name]


@pytest.fixture
def sales(engine_name):
    pd.DataFrame({"shop": ["a", "b"] * 500, "n": range(1000)}).to_csv("sales.csv", index=False)
    return pl.scan_csv("sales.csv") if engine_name == "polars" else __import__("duckdb").read_csv("sales.csv")


def kinds(run):
    return {warning.kind for warning in run.warnings}


def test_a_plan_that_fails_is_repaired_and_the_result_is_judged_audited_and_bound(model, sales, code):
    model.says(code["broken"], code["totals"])
    tests = f"assert type(out) is type(sales)\nassert {code['rows'].format('out')} == 2"
    run = agentnb.solve("Sum `sales` by shop.", tests, {"sales": sales})
    assert [attempt.passed for attempt in run.attempts] == [False, True]
    assert "- shop: " in model.prompt(0)
    assert "onver" in run.attempts[0].error.partition("\n")[0] or "cast" in run.attempts[0].error
    assert run.attempts[0].error[:60] in model.prompt(1)
    assert (type(run.value), kinds(run), run.notes) == (type(sales), {"weak-tests"}, [])
    assert sorted(run.previews[0].rows[1:]) == [["a", "249500"], ["b", "250000"]]
    assert run.previews[0].summary.endswith("2 rows × 2 columns")
    assert run.previews[0].ledger == ["from sales: the same columns"]


def test_a_result_that_ignores_a_lazy_input_is_found_out(model, sales, code):
    model.says(code["fixed"])
    run = agentnb.solve(
        "The shops of `sales`.", f"assert {code['rows'].format('out')} == 2", {"sales": sales}
    )
    assert "ignores-inputs" in kinds(run)


def test_a_result_over_the_limit_gets_one_line(model, sales, code):
    model.says(code["crossed"])
    run = agentnb.solve("Pairs.", "assert out is not None", {"sales": sales}, max_input="1MB", max_iters=1)
    assert run.best.error.endswith("`out` is over `max_input`. Raise that, or work on `--sample N` rows.")


def test_a_run_on_a_sample_binds_no_data_and_its_code_is_replayed_on_the_whole(model, sales, code):
    model.says(f"{code['totals']}\ncount = {code['rows'].format('sales')}")
    task = "Sum `sales` by shop.", f"assert {code['rows'].format('out')} == 2 and count", {"sales": sales}
    run = agentnb.solve(*task, sample=50, audit=False)
    assert (run.status, run.outputs, sorted(run.unbound)) == ("passed", {}, ["count", "out"])
    assert [w.message for w in run.warnings] == ["The sandbox had only 50 of the 1,000 rows of `sales`."]
    assert {preview.name: preview.summary for preview in run.previews}["count"] == "50"
    assert "only a random sample of 50" in model.prompt()
    for settings in ({}, {"sample": 1000}):
        whole = agentnb.solve(*task, audit=False, **settings)
        assert (whole.sent, whole.warnings, whole.outputs["count"]) == ([], [], 1000)


def test_a_small_lookup_table_goes_whole_and_an_answer_is_only_shown(model):
    inputs = {"big": pd.DataFrame({"k": [1, 2, 3] * 100}), "names": pd.DataFrame({"k": [1, 2, 3]})}
    model.says("len(big.merge(names))")
    run = agentnb.solve("How many rows match?", inputs=inputs, sample=10)
    assert (run.answer.summary, run.value, "sampled" in kinds(run)) == ("10", None, True)


def test_neither_an_object_nor_a_file_made_from_a_sample_is_kept(model):
    model.says("def size(): return len(big)\nbig.to_csv('big.csv')")
    run = agentnb.solve("Save.", "assert size() == 9", {"big": pd.Series(range(99))}, sample=9)
    assert (run.status, run.outputs, run.unbound, Path("big.csv").exists()) == ("passed", {}, ["size"], False)


def test_a_look_at_a_lazy_table_shows_its_rows(model, sales):
    model.says("# look\nsales", "1")
    look = agentnb.solve("What is in it?", inputs={"sales": sales}).looks[0].feedback.split("\n")
    assert (look[:3], look[-2:]) == (["shop, n", "a, 0", "b, 1"], ["b, 19", "…"])


def test_a_failed_run_says_that_it_had_a_sample(model):
    model.says("out = big")
    run = agentnb.solve(
        "Copy.", "assert len(out) == 99", {"big": pd.Series(range(99))}, sample=9, max_iters=1
    )
    assert (run.status, kinds(run)) == ("failed", {"sampled"})


def test_lazy_tables_are_named_in_plain_words_read_unnamed_and_edited(kernel, model):
    pytest.importorskip("duckdb")
    kernel.ok(
        "import duckdb, polars as pl\nlf = pl.LazyFrame({'a': [1, 2]})\nrel = duckdb.sql('from range(7)')"
    )
    model.says("lf = lf.filter(pl.col('a') > 1)\nlen(duckdb.sql('from rel'))")
    run = kernel.ok("%%agent\nDrop the rows of lf whose `a` is 1, and count the others.").run
    assert "`rel`: duckdb" in model.prompt().partition("Already in memory")[0]
    assert "does not exist" not in model.prompt()
    assert (run.answer.summary, [edit.name for edit in run.edits]) == ("7", ["lf"])
    kernel.ok("%agent apply")
    assert kernel.value("lf.collect().rows()") == "[(2,)]"


def test_an_edit_made_on_a_sample_cannot_be_applied(kernel, model):
    kernel.ok("import pandas as pd\ndf = pd.DataFrame({'a': range(100)})")
    model.says("df = df[df.a > 10]")
    run = kernel.ok("%%agent --sample 20\nDrop the small ones.").run
    assert ("sampled" in kinds(run), run.edits) == (True, [])
    assert "nothing to apply" in kernel.execute("%agent apply").error
    assert kernel.value("len(df)") == "100"


def test_an_in_place_step_on_a_sample_is_done_once_by_its_inserted_cell_and_verified(kernel, model):
    pytest.importorskip("duckdb")
    data = "import duckdb\nt = duckdb.sql('select range as n from range(100)')"
    step = (
        "%%agent -o t --sample 5 --no-audit\nAdd one to n in `t`.\n---\nassert len(t) == len(before.t) < 101"
    )
    kernel.ok(data)
    model.says("t = t.project('n + 1 as n')")
    kernel.ok(step, "step")
    assert kernel.value("len(t), min(t.fetchall())") == "(100, (0,))"
    (inserted,) = kernel.ok("%agent insert").inserted
    kernel.ok(inserted, "copy")
    for source, id in [(inserted, "copy"), (step, "step")]:
        assert "has changed `t` already. Rerun from" in kernel.execute(source, id).error
        assert kernel.value("len(t), min(t.fetchall())") == "(100, (1,))"

    path = notebooks.write("book.ipynb", notebooks.LOAD, data, step, inserted)
    result = notebooks.agentnb("verify", path)
    assert (result.exit_code, "on a sample" in result.stdout) == (0, True), result.output
    notebooks.edit(path, "range(100)", "range(200)")  # which only the checks on the whole can notice
    assert "FAILED  cell 4" in notebooks.agentnb("verify", path).stdout
    assert len(model.requests) == 1

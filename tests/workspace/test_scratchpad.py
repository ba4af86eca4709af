"""Looks, from the model's seat. tests/sandbox/test_looks.py has their guarantees."""

from pathlib import Path

import pandas as pd
import pytest

import agentnb
from tests.scripted import Reply


def test_looks_share_variables_across_a_failed_attempt_and_the_review_but_never_with_an_attempt(model):
    model.says("# look\ntotal = sum(rows)", "total", "# look\ntotal + 1", "sum(rows)")
    model.comments("# look\ntotal + 2", Reply("It is the sum."))
    run = agentnb.solve("Add up `rows`.", inputs={"rows": [40, 60]})
    assert (run.value, run.summary) == (100, "It is the sum.")
    assert "NameError" in run.attempts[0].error
    assert [look.output for look in run.looks] == ["", "101\n", "102\n"]


@pytest.mark.parametrize("share", ["sample", "schema"])
def test_an_endless_look_costs_only_its_own_changes_and_the_model_is_told(model, share):
    model.says("# look\nx = 4", "# look\nx = math.pi\nwhile True: pass", "# look\nmath.sqrt(x)", "n = 1")
    run = agentnb.solve("Make `n`.", "assert n == 1", timeout=1, share=share, audit=False)
    assert (run.status, run.looks[2].output) == ("passed", "2.0\n")
    assert "Timed out after 1 s" in model.prompt(2)
    assert "This look's changes are lost" in model.prompt(2)
    assert "timed-out" in [warning.kind for warning in run.warnings]


def test_a_long_look_reaches_the_model_cut_and_masked(model):
    users = pd.DataFrame({"name": "Ann", "password": [f"canary-{n}" for n in range(3000)]})
    model.says("# look\nprint(users.password.str.upper().to_frame().assign(n=1).to_csv())", "len(users)")
    agentnb.solve("Count `users`.", inputs={"users": users})
    assert "canary" not in model.heard.lower()
    assert all(text in model.prompt(1) for text in ("500,[masked],1", "[… not shown: 2,"))


def test_the_record_counts_the_files_that_the_code_read(model):
    for name in "abc":
        Path(f"{name}.csv").write_text("n\n1\n")
    model.says("import polars as pl\npl.read_csv('[ab].csv').height")
    assert agentnb.solve("How many rows?", files=["*.csv"]).attempts[0].files_read == (2, 3)

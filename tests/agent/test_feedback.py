"""Under share=schema, planted values must not reach the model by any route."""

import enum
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import agentnb

WORD, NUMBER = "Zyxwvut", 8675309
PEOPLE = pd.DataFrame({"name": pd.Categorical([WORD, "b"]), "pay": [NUMBER, 2]}, index=[WORD, "c"])
INPUTS = {
    "people": PEOPLE,
    "polar": pl.DataFrame({"name": pl.Series([WORD], dtype=pl.Enum([WORD])), "s": [{WORD: NUMBER}]}),
    "lookup": {WORD: NUMBER},
    "word": WORD,
    "row": PEOPLE.iloc[0],
    "grid": np.array([NUMBER]),
    "member": enum.Enum(WORD, [WORD])[WORD],
}
TESTS = """\
expect(out).rows(9).one_of("name", ["q"]).columns("name")
assert out.pay.max() == 1, out

@pytest.mark.parametrize("name", people.name)
def test_each(name):
    assert name == out
"""
LEAKS = {
    "failed checks": "out = people",
    "printing": "print(people, word); out = polar",
    "exception text": "people[word]",
    "exception class": "raise type(word, (KeyError,), {})()",
    "exit message": "raise SystemExit(word)",
    "pivoted labels": "out = people.pivot(columns='name', values='pay')",
    "labels at the failing line": "t = people.T.rename_axis(word)\nt.nothing",
    "a variable's name": "globals()[word] = people\nout = eval(word + '.nothing')",
    "a file's contents": "out = int(open('pay.csv').read())",
    "a class of the result": "out = type(word, (), {})()",
    "a traceback's file": "exec(compile('1 / 0', word, 'exec'))",
}


def heard(model, leak, share):
    Path("pay.csv").write_text(f"name;pay\n{WORD};{NUMBER}\n")
    model.says(leak, f"{leak}\nagain = 1", "out = 0")
    run = agentnb.solve("Make `out`.", TESTS, INPUTS, files=["pay.csv"], max_iters=3, share=share)
    assert len(run.attempts) == 3
    return json.dumps(model.requests)


@pytest.mark.parametrize("leak", LEAKS.values(), ids=LEAKS)
def test_no_value_reaches_the_model(leak, model):
    told = heard(model, leak, "schema")
    assert WORD not in told
    assert str(NUMBER) not in told
    assert "8.675" not in told


def test_types_lines_checks_and_counts_still_do(model):
    heard(model, "out = people", "schema")
    assert "one_of failed for 2 of 2 rows" in model.prompt(1)
    assert "pay: int64, 0 nulls" in model.prompt(1)
    heard(model, "people[word]", "schema")
    assert "line 1: people[word]\nKeyError" in model.prompt(1)


def test_by_default_samples_and_a_files_first_lines_are_shared(model):
    heard(model, "people[word]", "sample")
    assert f"name;pay\n{WORD};{NUMBER}" in model.prompt(0)
    assert f"KeyError: '{WORD}'" in model.prompt(1)
    assert "`people` was: pandas" in model.prompt(1)

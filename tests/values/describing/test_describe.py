import datetime as dt
from collections import namedtuple
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.values.describing.describe import describe, preview
from tests.cases.frames import VALUES

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
PENGUINS = {
    "species": ["Adelie", "Gentoo", "Adelie", "Chinstrap"],
    "mass": [3750.0, float("nan"), 3250.123456789, None],
    "ring id": ["a", "b", "c", "d"],
}
WIDE = pd.DataFrame(np.zeros((3, 2500))).add_prefix("c").assign(**{"Net Sales": 1})


class Hostile:
    def __getattribute__(self, name):
        raise RuntimeError(name)


class Unprintable:
    def __repr__(self):
        raise RuntimeError


def scale(x: Literal["PLANTED"], by="PLANTED", *, to=None) -> Literal["PLANTED"]:
    """Scale PLANTED.

    More words.
    """


@pytest.mark.parametrize("make", LIBRARIES)
def test_a_table_takes_one_line_a_column(make):
    assert describe(make(PENGUINS), sample=True).splitlines()[1:] == [
        "- species: str, values 'Adelie', 'Gentoo', 'Chinstrap'",
        "- mass: float64, 2 nulls, e.g. 3750.0, null, 3250.12",
        "- 'ring id': str, e.g. 'a', 'b', 'c'",
    ]


def test_without_a_sample_a_table_is_its_version_shape_and_types():
    assert describe(pl.DataFrame(PENGUINS), sample=False).splitlines() == [
        f"polars {pl.__version__} DataFrame, 4 rows, 3 columns",
        "- species: str",
        "- mass: float64, 2 nulls",
        "- 'ring id': str",
    ]


@pytest.mark.parametrize(
    ("value", "says"),
    [
        (pd.DataFrame({"a": [None] * 3 + [7]}), "e.g. null, null, null, later 7.0"),
        (pd.DataFrame({"a": ["x"] * 5000 + ["rare"]}), "values 'x', 'rare'"),
        (pl.DataFrame({"a": pl.repeat("x", 500_001, eager=True)}), "values include 'x'"),
        (pd.DataFrame({"a": pd.Categorical(["hi"], ["lo", "hi"], ordered=True)}), "values 'lo' < 'hi'"),
        (pd.DataFrame({2020: [1], "2020": [2]}), "- 2020: int64, e.g. 1\n- '2020': int64"),
        (pd.DataFrame({"a": [Unprintable()]}), "e.g. <Unprintable>"),
        (VALUES["named series"], "- index c: category, values 'x', 'y'\n- values, named 'v': float64"),
        (VALUES["matrix"], "array, float32, shape (2, 3): [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]"),
        (np.ma.array([1.0], mask=True), "shape (1,): [masked]"),
        (pd.Series([1], name=pd.NA), "- values: int64"),
        (0.25, "float: 0.25"),
        (float("nan"), "float: nan"),
        (dt.date(2024, 2, 29), "date: 2024-02-29"),
        ({"b": 1, "a": pd.DataFrame(PENGUINS)}, "dict, 2 items: {'b': 1, 'a': <DataFrame (4, 3)>}"),
        (pl.LazyFrame(PENGUINS), "- 'ring id': "),
        (lambda x, n=2: x, "function <lambda>(x, n=2)"),
        (namedtuple("Point", "x y"), "class Point(x, y)"),
        (dt.UTC, "object of class datetime.timezone"),
    ],
)
def test_a_sample_says_what_code_needs_to_know(value, says):
    assert says in describe(value, sample=True)


def test_a_function_is_its_signature_and_first_line_or_only_its_parameters():
    assert describe(scale, sample=True).endswith(": Scale PLANTED.")
    assert describe(scale, sample=False) == "function with parameters (x, by=..., *, to=...)"


SECRET = pd.DataFrame({"k": ["PLANTED"] * 2, "n": [987654, 987654], "c": pd.Categorical(["PLANTED"] * 2)})
SECRETS = {
    "cells": SECRET,
    "index": SECRET.set_index("k"),
    "unnamed index": SECRET.set_axis(["PLANTED", "x"]),
    "row of a frame": SECRET.set_axis(["PLANTED", "x"]).loc["PLANTED"],
    "counts": SECRET.k.value_counts(),
    "pivot": SECRET.pivot_table(index="n", columns="k", values="c", aggfunc="count"),
    "enum": pl.Series(["PLANTED"], dtype=pl.Enum(["PLANTED"])),
    "struct": pa.table({"s": [{"PLANTED": 1}]}),
    "structured array": np.zeros(1, dtype=[("PLANTED", "i4")]),
    "array": np.array(["PLANTED"]),
    "pandas Index": pd.Index(["PLANTED"]),
    "keys": {"PLANTED": 1},
    "list": [SECRET.k[0]],
    "text": "PLANTED",
    "number": 987654,
    "numpy number": np.int64(987654),
    "function": scale,
    "partial": partial(scale, by="PLANTED"),
    "class": type("PLANTED", (), {}),
    "instance": type("PLANTED", (), {})(),
}


@pytest.mark.parametrize("name", SECRETS)
def test_planted_values_appear_only_in_a_sample(name):
    def leaks(sample):
        text = describe(SECRETS[name], sample=sample, mentioned=["planted"]).lower()
        return "planted" in text or "987654" in text.replace(",", "")

    assert leaks(sample=True)
    assert not leaks(sample=False)


@pytest.mark.parametrize("sample", [True, False])
def test_mentioned_columns_survive_the_cut_and_the_rest_are_counted(sample):
    text = describe(WIDE, sample=sample, mentioned=["sum", "C2400", "net", "sales"])
    *lines, last = text.splitlines()[1:]
    assert len(text) <= 2000
    assert [line.partition(":")[0] for line in lines[-2:]] == ["- c2400", "- 'Net Sales'"]
    assert last.startswith(f"- {2501 - len(lines):,} more columns: c")
    assert last.endswith(", …")


def test_a_table_a_little_too_wide_still_names_every_column():
    table = pd.DataFrame({f"column_{i}": [1000.5] * 3 for i in range(60)})
    text = describe(table, sample=True)
    assert "more columns" in text
    assert [label for label in table if label not in text] == []


@pytest.mark.parametrize("limit", [0, 1, 50, 120, 2000])
def test_nothing_is_longer_than_the_limit(limit):
    huge = "x" * 1_000_000
    loop = []
    loop.append(loop)
    values = [*VALUES.values(), WIDE, pd.DataFrame({huge: [huge, [huge]]}), huge, [huge] * 1000, loop]
    for value in [*values, 10**5000]:
        assert len(describe(value, sample=True, limit=limit)) <= limit


def test_a_huge_cell_does_not_crowd_out_other_columns():
    text = describe(pd.DataFrame({"a": ["x\n" * 500_000] * 2, "b": [1, 2]}), sample=True)
    assert text.splitlines()[2:] == ["- b: int64, e.g. 1, 2"]


def test_a_value_that_cannot_be_inspected_is_an_object():
    assert describe(Hostile(), sample=True) == "object"
    assert preview(Hostile()) == []


@pytest.mark.parametrize("make", LIBRARIES)
def test_a_preview_is_a_header_and_the_first_rows(make):
    assert preview(make(PENGUINS), rows=2) == [
        ["species", "mass", "ring id"],
        ["Adelie", "3750.0", "a"],
        ["Gentoo", "null", "b"],
    ]


def test_a_preview_includes_an_index_that_is_more_than_row_numbers():
    assert preview(VALUES["named series"]) == [["c", "v"], ["x", "1.0"], ["y", "2.0"]]
    assert preview(pd.Series([1], index=["a"])) == [["", "value"], ["a", "1"]]
    assert preview(pd.DataFrame({"a": [1]}, index=[7])) == [["a"], ["1"]]


def test_a_preview_is_cut_to_twelve_short_cells_a_row():
    header, row = preview(pd.DataFrame([["x" * 1000] * 13]))
    assert header == [*map(str, range(12)), "…"]
    assert row == ["x" * 39 + "…"] * 12 + ["…"]


@pytest.mark.parametrize("name", VALUES)
def test_only_tables_and_series_have_a_preview(name):
    assert len(preview(VALUES[name])) == (0 if name in ("matrix", "nested") else len(VALUES[name]) + 1)


def test_a_long_column_of_objects_is_profiled_by_a_sample_and_says_so():
    table = pd.DataFrame({"cell": [{"id": n} for n in range(20_000)], "number": range(20_000)})
    text = describe(table, sample=True, profile=True)
    assert "unique in a sample of 5,000" in text
    assert "from 0 to 19999; unique" in text

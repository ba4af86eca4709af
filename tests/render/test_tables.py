"""A result looks as its library shows it, from the value to the saved HTML."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from bs4 import BeautifulSoup

from agentnb.cell.task import Task
from agentnb.context.results import preview_text
from agentnb.record import MIME_TYPE, Attempt, from_json
from agentnb.record.text import map_text
from agentnb.render.bundle import bundle
from agentnb.render.text import run_text
from agentnb.text.masking import Secrets
from agentnb.verifiers.code.previews import answer_of, preview_of
from tests.render import runs
from tests.render.test_html import in_sight, page

MIXED = pd.DataFrame(
    {
        "kind": ["a", "a", "<b>&"],
        "share": [1 / 3, np.nan, 1200.5],
        "day": pd.to_datetime(["2024-01-31", None, "2024-03-01"]),
        "paid": pd.array([True, None, False]),
    }
)
LEVELS = pd.MultiIndex.from_product([["x", "y"], range(40)], names=["outer", "inner"])
NESTED = pd.DataFrame(np.arange(6400).reshape(80, 80) / 7, LEVELS, LEVELS)


def cells(soup):
    def cell(tag):
        return tag.name, tag.text, int(tag.get("colspan", 1)), int(tag.get("rowspan", 1))

    return [[cell(tag) for tag in row.find_all(["th", "td"])] for row in soup.table.find_all("tr")]


def answered(value):
    return runs.explored(answer=answer_of(value), summary="", readings=[])


@pytest.mark.parametrize("precision", [6, 2])
@pytest.mark.parametrize(
    "table",
    [MIXED, MIXED.set_index(["kind", "day"]), NESTED, NESTED.iloc[38:43, 38:43], MIXED[:0]],
    ids=["nulls", "two-level index", "cut", "two-level header", "empty"],
)
def test_a_table_has_the_cells_that_pandas_shows_also_once_saved(table, precision):
    with pd.option_context("display.precision", precision, "display.max_columns", 20):
        saved, theirs = bundle(answered(table)), BeautifulSoup(table._repr_html_(), "html.parser")
    assert cells(page(from_json(saved[MIME_TYPE]))) == cells(theirs)
    size = f"{len(table)} rows × {table.shape[1]} columns"
    assert (size in in_sight(from_json(saved[MIME_TYPE]))) is (len(table) in (0, 80))


def test_polars_has_its_own_cells_and_arrow_lines_up_its_floats():
    frame = pl.DataFrame({"kind": ["a", None, "<b>"], "share": [1 / 3, 0.5, None]})
    ours, theirs = cells(page(answered(frame))), cells(BeautifulSoup(frame._repr_html_(), "html.parser"))
    assert ours == theirs
    assert answer_of(frame.to_arrow()).grid.body == [["a", "0.333333"], ["null", "0.500000"], ["<b>", "null"]]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, lambda data: pd.Series(data["n"])])
def test_a_small_result_is_whole_and_a_long_one_says_its_size(make):
    small, long = (preview_of("t", make({"n": list(range(rows))}), Task("")).grid for rows in (12, 1000))
    assert ([row[-1] for row in small.body], small.size) == (list(map(str, range(12))), "")
    assert (len(long.body), long.body[-1][-1], long.size[:10]) == (11, "999", "1,000 rows")


def test_a_type_is_named_as_its_library_names_it():
    assert preview_of("t", MIXED, Task("")).profile[3][:3] == ["paid", "boolean", "1"]


def test_in_text_a_table_is_laid_out_as_pandas_prints_it():
    table = MIXED.set_index("kind")[["share", "paid"]]
    assert run_text(answered(table)).split("\n")[:5] == [line.rstrip() for line in str(table).split("\n")]


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (172 / 342, "0.502924"),
        (0.1 + 0.2, "0.3"),
        (np.float64(1e-9 / 3), "3.33333e-10"),
        (51.507351, "51.507351"),
        (123456789012.25, "123456789012.25"),
        (1e7 / 3, "3333333.33"),
        (1 - 1e-7 / 3, "0.999999966667"),
        (1 - 1e-9 / 3, "0.999999999667"),
        (float("nan"), "nan"),
        (
            {"z": np.int64(1), "b": [1 / 3], "c": None, "d": "4", "a": 5},
            "{'z': 1, 'b': [0.333333], 'c': None, 'd': '4', 'a': 5}",
        ),
    ],
)
def test_a_value_loses_its_noise_and_nothing_that_matters(value, shown):
    assert in_sight(answered(value)).startswith(f"{shown} ○")
    named = runs.passed(previews=[preview_of("n", value, Task(""))], attempts=[Attempt("x")])
    assert in_sight(named).startswith(f"n: {shown} ")


def test_the_model_and_the_fold_keep_the_digits_that_the_view_rounds():
    assert "0.502923976608" in page(answered(172 / 342)).select_one(".agentnb-workings").text
    assert preview_text(answer_of(172 / 342)) == "0.502923976608"
    assert "0.333333333333" in preview_text(answer_of(MIXED))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_secret_is_masked_in_a_cell_that_its_library_cuts(make):
    secret = "open  sesame&" + "0123456789" * 9
    run = map_text(answered(make({"key": [secret]})), Secrets([secret]).mask)
    assert "sesame" not in bundle(run)["text/html"] + run_text(run)
    assert "[masked]" in in_sight(run)

import datetime as dt
import enum
import json
import sys
from dataclasses import asdict
from decimal import Decimal
from types import ModuleType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.values.describing.outline import DTYPES, KINDS, Column, Outline, outline
from agentnb.values.scalars import show
from tests.cases.frames import VALUES


class Hostile:
    def __getattribute__(self, name):
        raise RuntimeError(name)


@pytest.mark.parametrize(
    ("make", "kind"),
    [(pd.DataFrame, "pandas DataFrame"), (pl.DataFrame, "polars DataFrame"), (pa.table, "pyarrow Table")],
)
def test_all_libraries_have_the_same_dtypes_and_count_nan_as_null(make, kind):
    data = {
        "int64": [1, 2, 3],
        "float64": [1.0, float("nan"), None],
        "str": ["a", None, "c"],
        "bool": [True] * 3,
        "datetime": [dt.datetime(2024, 1, 1), None, None],
        "datetime with time zone": [dt.datetime(2024, 1, 1, tzinfo=dt.UTC)] * 3,
        "duration": [dt.timedelta(1)] * 3,
    }
    columns = [Column(name, name, nulls) for name, nulls in zip(data, [0, 2, 1, 0, 2, 0, 0], strict=True)]
    assert outline(make(data)) == Outline(kind, 3, 7, columns, [])


@pytest.mark.parametrize("name", VALUES)
def test_ordinary_values_have_an_outline_in_the_vocabulary(name):
    found = outline(VALUES[name])
    assert found.kind in KINDS - {"object"}
    assert found.rows == len(VALUES[name])
    assert {column.dtype for column in found.columns} <= DTYPES - {"other"}
    assert json.loads(json.dumps(asdict(found)))["kind"] == found.kind


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, Outline("None")),
        (True, Outline("bool")),
        ("text", Outline("str")),
        (Decimal(1), Outline("Decimal")),
        (pd.Timestamp(0), Outline("datetime")),
        (np.float64(1), Outline("numpy scalar")),
        (np.zeros((2, 3)), Outline("numpy array", 2, 3)),
        (np.array(1), Outline("numpy array")),
        ({"a": 1}, Outline("dict", 1)),
        (pd.Index([1]), Outline("pandas Index", 1)),
        (pl.LazyFrame({"a": [1]}), Outline("polars LazyFrame")),
        (pl.Series("a", [1]), Outline("polars Series", 1, 1, [Column("a", "int64", 0)])),
        (len, Outline("function")),
        (Hostile, Outline("class")),
        (json, Outline("module")),
        (object(), Outline("object")),
    ],
)
def test_each_value_has_a_kind(value, expected):
    assert outline(value) == expected
    assert expected.kind in KINDS


def test_a_value_that_cannot_be_inspected_is_an_object():
    assert outline(Hostile()) == Outline("object")


def test_types_carry_no_data():
    values = [
        pl.DataFrame({"e": pl.Series(["PLANTED"], dtype=pl.Enum(["PLANTED"])), "s": [{"PLANTED": 1}]}),
        pd.DataFrame({"c": pd.Categorical(["PLANTED"])}, index=["PLANTED"]),
        pa.table({"t": pa.array([0], pa.timestamp("s", "PLANTED"))}),
        type("PLANTED", (pd.DataFrame,), {})({"a": [1]}),
        type("PLANTED", (dict,), {})(PLANTED=1),
        enum.Enum("PLANTED", ["PLANTED"]).PLANTED,
    ]
    assert "planted" not in repr([outline(value) for value in values]).lower()


def test_only_named_index_levels_are_listed():
    index = pd.MultiIndex.from_tuples([(1, 2, 3)], names=["k", None, 7])
    assert outline(pd.DataFrame({"a": [1]}, index=index)).index == ["k", "7"]


def test_a_wide_table_is_cut_but_keeps_its_width():
    found = outline(pl.DataFrame({f"{i}{'x' * 100}": [1] for i in range(2001)}))
    assert (found.width, len(found.columns)) == (2001, 2000)
    assert {len(column.label) for column in found.columns} == {80}


def test_a_library_that_another_thread_is_importing_is_no_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", ModuleType("pandas"))
    assert (outline(object()).kind, show("a")) == ("object", "'a'")

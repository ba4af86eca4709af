import collections
import copy
import datetime as dt
import math
import zoneinfo
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.values.comparing.compare import alike, is_data, is_table, same
from tests.cases.frames import VALUES
from tests.values.codec.test_encoding import ARROW, COLUMNS, POLARS, UNLABELLABLE

LIBRARIES = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
NOON = dt.datetime(2020, 1, 1, 12, tzinfo=dt.UTC)
ROWS = {
    "key": ["a", "b", None, "a"],
    "x": [0.3, math.nan, None, math.inf],
    "list": [[0.3], [], None, [math.nan]],
    "when": [NOON, None, NOON, NOON],
    "flag": [True, False, None, True],
}


def kind(value):
    return type(value).__name__


def backwards(columns):
    return {name: cells[::-1] for name, cells in columns.items()}


@pytest.mark.parametrize("name", VALUES)
def test_a_copy_is_the_same_and_alike(name):
    assert same(VALUES[name], copy.deepcopy(VALUES[name]))
    assert alike(VALUES[name], copy.deepcopy(VALUES[name]))


@LIBRARIES
def test_nan_equals_nan_in_tables(table):
    assert same(table(ROWS), table(copy.deepcopy(ROWS)))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 1.0),
        ([1], [True]),
        ([1], (1,)),
        ([1, 2], [2, 1]),
        ({1}, {1.0}),
        ({"a": 1}, {"a": 1, "b": 1}),
        (collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
        (1.0, 1.00001),
        (math.inf, 1e308),
        (10**12, 10**12 + 1),
        (NOON, NOON.astimezone(zoneinfo.ZoneInfo("Europe/Oslo"))),
        (object(), object()),
        (np.array([1, 2]), np.array([2, 1])),
        (np.array([1], "i4"), np.array([1], "i8")),
        (np.array([math.inf]), np.array([1e308])),
        (np.array([complex(math.nan, 1)]), np.array([complex(math.nan, 2)])),
        (pd.Series([1, 2]), pd.Series([2, 1])),
        (pd.Series([1], name="a"), pd.Series([1], name="b")),
        (pd.Series([1, 2], ["a", "b"]), pd.Series([1, 2], ["b", "a"])),
        (pd.Series([None], dtype=object), pd.Series([np.nan], dtype=object)),
        (pd.Series([1], dtype=object), pd.Series([1.0], dtype=object)),
        (pd.Series([0], dtype="Int64"), pd.Series([None], dtype="Int64")),
        (pd.Categorical(["a"], ["a", "b"], ordered=True), pd.Categorical(["a"], ["b", "a"], ordered=True)),
        (pd.DataFrame({"a": [1], "b": [1]}), pd.DataFrame({"b": [1], "a": [1]})),
        (
            pd.DataFrame({"a": [1]}, pd.Index([1], name="k")),
            pd.DataFrame({"a": [1]}, pd.Index([2], name="k")),
        ),
        (pd.DataFrame({"a": [1]}), pl.DataFrame({"a": [1]})),
        (pl.Series([1, 2]), pl.Series([2, 1])),
        (pl.Series([1], dtype=pl.Int8), pl.Series([1])),
        (pl.Series([math.nan, 1.0]), pl.Series([None, 1.0])),
        (pa.array([math.nan, 1.0]), pa.array([None, 1.0])),
    ],
    ids=kind,
)
def test_different_values_are_neither_the_same_nor_alike(a, b):
    assert not same(a, b)
    assert not alike(a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (0.1 + 0.2, 0.3),
        ({"a": [np.float64(0.1 + 0.2)]}, {"a": [np.float64(0.3)]}),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (Decimal("1.10"), Decimal("1.1")),
        (np.array([0.1 + 0.2, math.nan]), np.array([0.3, math.nan])),
        (pd.Series([1, 2], ["a", "b"]), pd.Series([2, 1], ["b", "a"])),
        (pd.Series([1, 2], [5, 6]), pd.Series([2, 1], [6, 5])),
        (pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"a": [2, 1]}, index=[7, 9])),
        (pd.Categorical(["a"], ["a", "b"]), pd.Categorical(["a"], ["b", "a"])),
        (VALUES["two-level columns"], VALUES["two-level columns"][::-1]),
        (VALUES["two-level columns"].T, VALUES["two-level columns"].T[::-1]),
        (VALUES["daily index"], VALUES["daily index"][::-1]),
        (VALUES["binned"], VALUES["binned"][::-1]),
    ],
    ids=kind,
)
def test_noise_and_order_make_values_alike_but_not_the_same(a, b):
    assert alike(a, b)
    assert not same(a, b)


@LIBRARIES
def test_rows_in_another_order_and_with_noise_are_alike(table):
    noisy = backwards(ROWS | {"x": [0.1 + 0.2, *ROWS["x"][1:]], "list": [[0.1 + 0.2], *ROWS["list"][1:]]})
    assert alike([table(ROWS)], [table(noisy)])
    assert not same(table(ROWS), table(backwards(ROWS)))


@LIBRARIES
def test_noise_does_not_decide_which_rows_are_matched(table):
    a = {"x": [0.3, 0.1 + 0.2], "y": [1.0, 2.0], "z": [0.3, 0.1 + 0.2]}
    assert alike(table(a), table(a | {"y": [2.0, 1.0]}))


@LIBRARIES
def test_a_shuffled_column_or_another_repeated_row_is_not_alike(table):
    assert not alike(table(ROWS), table(ROWS | {"key": ROWS["key"][1:] + ROWS["key"][:1]}))
    assert not alike(table({"a": [1, 1, 2]}), table({"a": [1, 2, 2]}))


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(dict(enumerate(COLUMNS + UNLABELLABLE))),
        pl.DataFrame({str(at): series for at, series in enumerate(POLARS)}),
        pa.table({str(at): array for at, array in enumerate(ARROW)}),
    ],
    ids=["pandas", "polars", "pyarrow"],
)
def test_rows_of_every_dtype_are_matched(frame):
    def rows(*at):
        if isinstance(frame, pa.Table):
            return pa.concat_tables([frame.slice(row, 1) for row in at])
        return frame.take(list(at)) if isinstance(frame, pd.DataFrame) else frame[list(at)]

    assert alike(rows(0, 1, 2, 0), rows(2, 0, 0, 1))
    assert not alike(rows(0, 1, 2, 0), rows(2, 0, 1, 1))


def test_a_lying_subclass_is_not_asked():
    liar = type("Liar", (int,), {"__module__": "__main__", "__eq__": lambda *_: True})
    assert not same(liar(1), liar(2))
    assert not alike([liar(1)], [1])
    assert same(liar(1), liar(1))


def test_values_that_cannot_be_compared_differ_rather_than_raise():
    a, b = [], []
    a.append(a)
    b.append(b)
    assert not same(a, b)
    assert not alike(a, b)
    assert same(a, a)


@pytest.mark.parametrize(
    ("value", "table", "data"),
    [
        *((t, True, True) for t in (pd.DataFrame(), pd.Series(), pl.DataFrame(), pl.Series(), np.ones(1))),
        *((t, True, True) for t in (pa.table({}), pa.array([1]), pa.chunked_array([[1]]))),
        *((d, False, True) for d in (None, True, "a", [len], np.array(1), np.int8(1), pd.NaT, pd.Index([]))),
        *((o, False, False) for o in (len, pd, pd.DataFrame, pd.Series().rolling(1))),
        (pl.LazyFrame(), True, True),
        (np.ma.array([1]), True, False),
    ],
    ids=kind,
)
def test_tables_and_data_are_told_by_their_type(value, table, data):
    assert is_table(value) is table
    assert is_data(value) is data


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (1, 1.0),
        (1, True),
        ([1], (1,)),
        (Decimal("1.0"), Decimal("1.00")),
        (object(), object()),
        (NOON, NOON.date()),
    ],
    ids=kind,
)
def test_one_difference_deep_in_many_records_is_found(ours, theirs):
    def records(last):
        return [{"at": NOON, "value": [value]} for value in [*range(200), last]]

    assert same(records(ours), records(ours))
    assert not same(records(ours), records(theirs))

"""What a column's profile claims, in each library."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from agentnb.values.describing.describe import describe

DAYS = [dt.date(2024, 1, 1) + dt.timedelta(n) for n in range(40)]
AGES = list(range(18, 70))


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table])
def told(request):
    def line(cells):
        is_for_pandas = request.param is pd.DataFrame and isinstance(cells[-1], dt.date)
        table = request.param({"c": pd.to_datetime(cells) if is_for_pandas else cells})
        return describe(table, sample=True, profile=True).splitlines()[1].replace(" 00:00:00", "")

    return line


@pytest.mark.parametrize(
    ("cells", "ending"),
    [
        ([7] * 50 + [8] * 50 + [9], "e.g. 7, 8, 9; from 7 to 9; 3 distinct"),
        ([7] * 5, "e.g. 7; all the same"),
        (AGES, "from 18 to 69; unique"),
        ([False] * 70 + [True] * 2 + [False] * 70, "; true in 2 rows"),
        ([*AGES, 18], "from 18 to 69; 52 distinct"),
        ([f"id{n}" for n in AGES], "; unique"),
        (DAYS, "; sorted; unique"),
        ([None, *DAYS[::-1]], "; sorted descending; unique"),
        ([*DAYS, DAYS[3]], "; not sorted; 40 distinct"),
        (list(map(str, DAYS)), "from '2024-01-01' to '2024-02-09'; sorted; unique"),
        ([*AGES, -999, -999], "; -999 in 2 rows, and the rest from 18 to 69"),
        ([*AGES, *[-1, 999] * 3], "; -1 in 3 rows, 999 in 3 rows, and the rest from 18 to 69"),
        ([1, 2, 3, 4, 5, 99, 99], "; 99 in 2 rows, and the rest from 1 to 5"),
        ([n + 0.5 for n in AGES] + [0.0, 0.0, np.nan], "; 0.0 in 2 rows, and the rest from 18.5 to 69.5"),
        ([*DAYS, *[dt.date(1900, 1, 1)] * 2], "in 2 rows, and the rest from 2024-01-01 to 2024-02-09"),
        ([*range(-2, 100)] * 2, "102 distinct"),
        ([-1, 0, 1] * 3, "3 distinct"),
        ([*map(str, AGES), "-3.5", "1,200", "n/a", "n/a", "<5"], "'n/a' in 2 rows, '<5' in 1 row"),
        ([*map(str, DAYS), "31/01/2024"], "odd values include '31/01/2024' in 1 row"),
        ([f"{n} Mill Road" for n in AGES] + [f"Flat {n}, St. Ann's" for n in AGES], "; unique"),
        ([f"Town {chr(n + 1000)}x" for n in range(72, 100)] + ["O'Hare", "A-Z", "?"], "include '?' in 1 row"),
    ],
)
def test_a_profile_ends_in_what_is_true_and_worth_knowing(told, cells, ending):
    assert told(cells).endswith(ending)


def test_a_long_column_is_not_judged_by_its_sample(told):
    assert told(np.arange(200_000) // 2).endswith("; 100,000 distinct")
    assert told(np.arange(1_200_000) // 2).endswith("; unique in a sample of 50,000")
    readings = np.linspace(0.5, 30, 200_000)
    readings[[1, 2]] = -999
    assert "-999.0 in 2 rows" in told(readings)


@pytest.mark.filterwarnings("error")
def test_the_ends_of_a_type_neither_overflow_nor_warn(told):
    assert told(np.array([*AGES, 255, 255], "uint8")).endswith("255 in 2 rows, and the rest from 18 to 69")
    assert told(np.r_[AGES, np.inf, np.inf]).endswith("inf in 2 rows, and the rest from 18.0 to 69.0")


def test_a_documents_description_has_the_first_rows_and_no_profile():
    assert describe(pd.Series([7, 7, 7, 8]), sample=True).endswith("int64, e.g. 7, 7, 7")

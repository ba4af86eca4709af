"""A stable digest changes with all that a value takes along, and with nothing else."""

import os
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.comparing.stable_digest import stable_digest

NOTEBOOK = """
import dataclasses, enum, pandas as pd
RATES = pd.DataFrame({"rate": [0.1, 0.2]})
NAMES = {"ann", "bob", "cy", "di"}
class Kind(enum.Enum):
    A = 1
@dataclasses.dataclass
class Rule:
    limit: int = 3
    def holds(self, x):
        return x < self.limit
def helper(x):
    return x + 1
def value(x, scale=2):
    return Rule().holds(helper(x) * RATES.rate[0] * scale) and x in NAMES and x in {"e", "f", "g"} and Kind.A
"""


def of(source, filename="<cell>"):
    exec(compile(source, filename, "exec"), namespace := {"__name__": "__main__"})
    return stable_digest(namespace["value"])


def test_a_function_is_the_same_in_another_process():
    def elsewhere(seed):
        program = (
            f"exec(compile({NOTEBOOK!r}, 'cell{seed}', 'exec'))\n"
            "from agentnb.values.comparing.stable_digest import stable_digest\nprint(stable_digest(value))"
        )
        environment = os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-c", program], env=environment)

    assert elsewhere("1") == elsewhere("2")


@pytest.mark.parametrize(
    "edit",
    [
        ("0.2", "0.3"),
        ('"di"', '"do"'),
        ("A = 1", "A = 2"),
        ("= 3", "= 4"),
        ("x <", "x <="),
        ("+ 1", "+ 2"),
        ("=2", "=3"),
        ('"g"', '"h"'),
    ],
)
def test_a_function_changes_with_what_it_carries(edit):
    assert of(NOTEBOOK) == of(NOTEBOOK, "<another>") != of(NOTEBOOK.replace(*edit))


def test_a_tables_layout_does_not_count_and_its_content_does():
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, None], "c": ["x", "y"]})
    assert stable_digest(table) == stable_digest(pd.concat([table[:1], table[1:]], ignore_index=True).copy())
    others = [
        table[::-1],
        table[["b", "a", "c"]],
        table.astype({"a": int}),
        table.set_axis([1, 2]),
        table.fillna(0),
    ]
    frame = pl.DataFrame({"a": [1, 2]})
    others += [frame, frame.cast(pl.Int32), np.arange(2), np.arange(2.0), np.arange(2).reshape(1, 2)]
    others += [pd.Series([lambda n=n: n]) for n in (1, 2)]
    assert len(set(map(stable_digest, [table, *others]))) == len(others) + 1


def test_rows_that_lie_elsewhere_have_none():
    with pytest.raises(Unsupported):
        stable_digest({"plan": pl.LazyFrame({"a": [1]})})
    with pytest.raises(Unsupported):
        stable_digest([connection := sqlite3.connect(":memory:")])
    connection.close()

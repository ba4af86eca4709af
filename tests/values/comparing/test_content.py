import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import polars as pl

from agentnb.values.comparing.content import content_digest


def test_values_that_differ_anywhere_have_other_digests():
    table = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    values = [
        *(2023, 2023.0, "2023", [2023], (2023,), {2023}, {"year": 2023}, {"year": 2024}, list(range(5000))),
        *(SimpleNamespace(year=2023), SimpleNamespace(year=2024), pl.DataFrame({"a": [1, 2]})),
        *(table, table[::-1], table.assign(b=["x", "z"]), table.astype({"a": float}), table.add_prefix("_")),
    ]
    assert len(set(map(content_digest, values))) == len(values)


def test_how_a_table_lies_in_memory_makes_no_difference():
    whole = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    assert content_digest(whole[["a"]].assign(b=["x", "y"])) == content_digest(whole)
    assert content_digest(pd.concat([whole[:1], whole[1:]])) == content_digest(whole)


def test_a_set_has_one_digest_in_every_process():
    script = (
        "from agentnb.values.comparing.content import *; print(content_digest({'keep': set('abcdefgh')}))"
    )
    found = {subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": s}) for s in "12"}
    assert len(found) == 1

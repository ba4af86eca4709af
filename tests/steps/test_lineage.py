import ast

import pytest

from agentnb.steps.lineage import Lineage


def comes_from_itself(cell, whole=True):
    """Whether `df` is made from what it was before, once the cell has run."""
    namespace = {"__name__": "__main__", "df": [1], "raw": [2], "box": {}, "yes": True, "no": False}
    exec("def load(): return [3]\ndef tidy(): return df + [4]\ndef copy_of(df): return df[:]", namespace)
    before = namespace["df"]
    try:
        exec(cell, namespace)
    except ZeroDivisionError:
        whole = False
    return "df" in Lineage(ast.parse(cell).body, namespace, whole).sources(
        "df", namespace["df"] is not before
    )


@pytest.mark.parametrize(
    "cell",
    [
        "n = len(df)",
        "try:\n    df = df[:]\n    raise OSError\nexcept OSError:\n    pass",
        "import duckdb\ncon, sql = duckdb.connect(), 'with df as (select 1)\\nfrom df'\ndf = con.sql(sql)",
        "df = df + [1]",
        "df += [1]",
        "other = df[:]\ndf = other",
        "box['a'] = df[:]\ndf = box['a']",
        "df = tidy()",
        "def again(): return df[:]\ndf = again()",
        "if yes:\n    df = df[:]\nelse:\n    df = load()",
        "if no:\n    df = load()\ndf = df[:]",
        "if no:\n    df = load()",
        "for other in [df[:]]:\n    df = other",
        "df = [x for x in df]",
        "def step(): return df[:]\ndf = step()\ndel step",
        "df = eval('df[:]')",
        "df = df[:]\n1 / 0\ndf = load()",
        "def swap():\n    global df\n    df = df[:]\nswap()",
    ],
)
def test_a_value_that_is_kept_or_derived_comes_from_the_old_one(cell):
    assert comes_from_itself(cell)


@pytest.mark.parametrize(
    "cell",
    [
        "df = load()",
        "if no:\n    df = load()\nelse:\n    df = raw[:]\ndf[0] = df[0]",
        "if yes:\n    df = load()\nelse:\n    raise OSError\ndf = df[:]",
        "try:\n    df = load()\nexcept OSError:\n    df = raw\ndf = df[:]",
        "import duckdb\ndf = duckdb.sql(\"select 'df.csv'\").fetchall()",
        "df = copy_of(raw)",
        "n = len(df)\ndf = raw[:]\ndf = df + [1]\ndf.append(2)",
        "if yes:\n    df = load()\n    df = df[:]",
        "try:\n    df = load()\nexcept OSError:\n    df = raw",
        "with memoryview(b'') as file:\n    df = load()\ndf = df[:]",
        "df = (lambda df: df[:])(raw)",
        "df = [df for df in raw]",
        "def reload():\n    global df\n    df = load()\nreload()",
    ],
)
def test_a_value_that_is_made_anew_does_not(cell):
    assert not comes_from_itself(cell)

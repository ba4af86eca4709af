"""`expect` against each library's own idiom and pandera, and its memory on a table too big to hold."""

import json
import subprocess
import sys
from functools import cache
from statistics import median

import numpy as np
import pandas as pd
import polars as pl
from speed_rows import Row, faster, shown, timed, within

from agentnb import expect

ROWS = 10**7
DUCKDB_ROWS = 5 * 10**8
KINDS = ["a", "b", "c"]
CODE = r"[A-Z]{2}-\d{3}"
SHOPS = 1000

# A check; the same in pandas; the same in polars. `same` is a copy of `t`, and `turned` one in another order.
CHECKS = [
    (
        "no_nulls('price')",
        "t.price.notna().all()",
        "not t['price'].has_nulls() and not t['price'].is_nan().any()",
    ),
    ("unique('id')", "t.id.is_unique", "t['id'].n_unique() == len(t)"),
    ("unique('price')", "t.price.is_unique", "t['price'].n_unique() == len(t)"),
    (
        "unique('shop', 'when')",
        "not t.duplicated(['shop', 'when']).any()",
        "t.n_unique(['shop', 'when']) == len(t)",
    ),
    ("between('price', 0, 100)", "t.price.between(0, 100).all()", "t['price'].is_between(0, 100).all()"),
    (
        "between('when', first, last)",
        "t.when.between(first, last).all()",
        "t['when'].is_between(first, last).all()",
    ),
    ("one_of('kind', KINDS)", "t.kind.isin(KINDS).all()", "t['kind'].is_in(KINDS).all()"),
    (
        "matches('code', CODE)",
        "t.code.str.fullmatch(CODE).all()",
        "t['code'].str.contains(f'^{CODE}$').all()",
    ),
    ("sorted_by('when')", "t.when.is_monotonic_increasing", "t['when'].is_sorted()"),
    (
        "references(shops, 'shop')",
        "t.shop.isin(shops.shop).all()",
        "t['shop'].is_in(shops['shop'].implode()).all()",
    ),
    ("sums_to('price', total)", "np.isclose(t.price.sum(), total)", "np.isclose(t['price'].sum(), total)"),
    (
        "has_row(id=7, kind=seventh)",
        "((t.id == 7) & (t.kind == seventh)).any()",
        "((t['id'] == 7) & (t['kind'] == seventh)).any()",
    ),
    ("equals(same)", "t.equals(same)", "t.equals(same)"),
    (
        "equals(turned, columns=['id', 'shop'], ordered=False)",
        "np.array_equal(*(x[['id', 'shop']].sort_values(['id', 'shop']) for x in (t, turned)))",
        "t['id', 'shop'].sort('id', 'shop').equals(turned['id', 'shop'].sort('id', 'shop'))",
    ),
    ("satisfies('price >= cost')", "t.eval('price >= cost').all()", "(t['price'] >= t['cost']).all()"),
    (
        "where(kind='a').between('price', 0, 100)",
        "t.price[t.kind == 'a'].between(0, 100).all()",
        "t['price'].filter(t['kind'] == 'a').is_between(0, 100).all()",
    ),
    (
        "between('price', 0, 99.9, mostly=0.99)",
        "t.price.between(0, 99.9).mean() >= 0.99",
        "t['price'].is_between(0, 99.9).mean() >= 0.99",
    ),
    (
        "totals_match(shops, 'price', by='shop')",
        "np.allclose(t.groupby('shop').price.sum(), shops.groupby('shop').price.sum())",
        "np.allclose(*(x.group_by('shop').agg(pl.sum('price')).sort('shop')['price'] for x in (t, shops)))",
    ),
]


@cache
def _table(rows):
    random = np.random.default_rng(0)
    price = random.random(rows) * 100
    return pd.DataFrame({
        "id": random.permutation(rows),
        "shop": random.integers(SHOPS, size=rows),
        "price": price,
        "cost": price * random.random(rows),
        "when": pd.date_range("2020", periods=rows, freq="s"),
        "kind": pd.Series(KINDS).take(random.integers(3, size=rows)).array,
        "code": pd.Series([f"AB-{n:03}" for n in range(1000)]).take(random.integers(1000, size=rows)).array,
    })  # fmt: skip


def _names(rows, library):
    table = _table(rows)
    tables = {
        "t": table,
        "same": table.copy(),
        "turned": table[["id", "shop"]][::-1].copy(),
        "shops": table.groupby("shop", as_index=False).price.sum(),
    }
    return {
        **globals(),
        **{name: pl.from_pandas(t) if library == "polars" else t for name, t in tables.items()},
        "first": table.when.min().to_pydatetime(),
        "last": table.when.max().to_pydatetime(),
        "total": table.price.sum(),
        "seventh": table.kind[table.id == 7].item(),
    }


def _in_turn(ours, theirs):
    """Alternate, so that a busy moment slows both. Quick work is repeated more."""
    repeats = 3 if timed(ours) + timed(theirs) > 0.5 else 15
    return map(median, zip(*((timed(ours), timed(theirs)) for _ in range(repeats)), strict=True))


def _passing(source, names):
    code = compile(source, "<benchmark>", "eval")

    def work():
        if not eval(code, names):
            raise SystemExit(f"The benchmark's own check failed: {source}")

    return work


def idioms(model, rows=ROWS):
    for place, library in enumerate(["pandas", "polars"]):
        names = _names(rows, library)
        for check, *own in CHECKS:
            times = _in_turn(_passing(f"expect(t).{check}", names), _passing(own[place], names))
            yield within(f"`{check}` on {rows / 10**6:g}M rows, against {library}' idiom", *times, 1.5)


def _ten_checks(table):
    return (
        expect(table)
        .schema(id=int, shop=int, price=float, cost=float, kind=str, code=str)
        .no_nulls("id", "shop", "price", "cost", "kind", "code")
        .unique("id")
        .between("id", 0)
        .between("shop", 0, SHOPS)
        .between("price", 0, 100)
        .between("cost", 0, 100)
        .one_of("kind", KINDS)
        .matches("code", CODE)
        .satisfies("price >= cost")
    )


def _ten_in_pandera(pa, ordered):
    columns = {
        "id": pa.Column(int, pa.Check.ge(0), unique=True),
        "shop": pa.Column(int, pa.Check.in_range(0, SHOPS)),
        "price": pa.Column(float, pa.Check.in_range(0, 100)),
        "cost": pa.Column(float, pa.Check.in_range(0, 100)),
        "kind": pa.Column(str, pa.Check.isin(KINDS)),
        "code": pa.Column(str, pa.Check.str_matches(f"^{CODE}$")),
    }
    return pa.DataFrameSchema(columns, checks=pa.Check(ordered))


def beside_pandera(model, rows=ROWS):
    import pandera.pandas
    import pandera.polars

    def in_polars(data):
        return data.lazyframe.select(pl.col("price") >= pl.col("cost"))

    for library, table, schema in [
        ("pandas", _table(rows), _ten_in_pandera(pandera.pandas, lambda t: t.price >= t.cost)),
        ("polars", pl.from_pandas(_table(rows)), _ten_in_pandera(pandera.polars, in_polars)),
    ]:
        times = _in_turn(lambda t=table: _ten_checks(t), lambda t=table, s=schema: s.validate(t, lazy=True))
        yield faster(f"Ten checks on {rows / 10**6:g}M rows of {library}, against pandera", *times, 1)


# In a process of its own, so that the peak is the chain's. DuckDB has its default settings.
_IN_DUCKDB = """
import json, sys, time
import duckdb
from agentnb import expect

rows = int(sys.argv[1])
table = duckdb.sql(f'''
    SELECT range * 7919 % {rows} AS id, range % 1000 AS shop, (range % 10000) / 100 AS price,
           (range % 10000) / 200 AS cost, ['a', 'b', 'c'][range % 3 + 1] AS kind
    FROM range({rows})
''')
started = time.perf_counter()
(
    expect(table).rows(rows).schema(id=int, price=float).no_nulls().unique("id").between("price", 0, 100)
    .one_of("kind", ["a", "b", "c"]).satisfies("price >= cost").sums_to("price", rows * 49.995)
    .has_row(id=7).references(duckdb.sql("SELECT range AS shop FROM range(1000)"), "shop")
)
with open("/proc/self/status") as status:  # `ru_maxrss` would start from the parent's size
    peak = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
print(json.dumps([peak, time.perf_counter() - started]))
"""


def in_duckdb(model, rows=DUCKDB_ROWS):
    done = subprocess.run([sys.executable, "-c", _IN_DUCKDB, str(rows)], stdout=subprocess.PIPE, check=True)
    peak, seconds = json.loads(done.stdout.splitlines()[-1])
    measure = f"Peak memory of ten checks on {rows / 10**6:g}M DuckDB rows, with `unique` and `references`"
    yield Row(measure, f"in {shown(seconds)}", f"{peak / 2**20:.0f} MB", "< 1 GB", peak < 10**9)


def checks(model):
    for group in idioms, beside_pandera, in_duckdb:
        yield from group(model)

"""Where a stand-in has only a copy of something, a change on one side is told. Ordinary use is quiet."""

import pytest

from tests.kernels import Kernel

SETUP = """
import numpy as np, pandas as pd, sqlite3, duckdb, warnings
warnings.filterwarnings("ignore")
rate, hits, prices, other = 0.1, [], {"tea": [2]}, 0
df = pd.DataFrame({"x": np.arange(20.0), "city": ["a", "b"] * 10, "y": [0, 1] * 10})
lite, duck = sqlite3.connect(":memory:"), duckdb.connect()
for con in (lite, duck): con.execute("create table t as select 1 as n union all select null")
def helper(): return rate
class Recorder:
    seen = []
    def __call__(self, x): self.seen.append(x)
"""
CODE = """
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
model = LogisticRegression().fit(df[["x"]], df.y)
columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
pipe = make_pipeline(columns, LogisticRegression()).fit(df[["x", "city"]], df.y)
limit = 5
class Cart:
    def __init__(self, items=None): self.items, self.listeners = items or [], []
    def add(self, item):
        self.items.append(item)
        for listener in self.listeners: listener(item)
    def listen(self, listener): self.listeners.append(listener)
    def copied(self): return list(self.items)
    def both(self): return {"n": len(self.items), "items": self.items}
class Shop:
    def __init__(self, prices): self.table = prices
    def price(self): return self.table[0]
class Grid:
    def __init__(self): self.cells = np.zeros((2, 2))
    def row(self): return self.cells[0]
cart, shop, grid = Cart(), Shop(prices["tea"]), Grid()
def taxed(x): return round(x * (1 + rate), 2)
def helped(): return helper()
def is_big(x): return x > limit
def centred(x): return x - df.x.mean()
def record(x): hits.append(x)
def visit(f): return [f(i) for i in range(3)]
def clean(df): return df[df.city.str.len() > 0].groupby("city").head(2)
def count_lite(): return lite.execute("select count(*) from t").fetchall()[0][0]
def count_duck(): return duck.execute("select count(*) from t").fetchall()[0][0]
"""
STEP = """%%agent --no-audit -i lite -i duck
Make these from `df`, `prices`, `rate`, `hits` and `helper`.
---
assert all([model, pipe, limit, Cart, cart, shop, grid, taxed, helped, is_big, centred, record, visit])
assert all([clean, count_lite, count_duck])
"""

QUIET = [
    "model.coef_, model.predict(df[['x']]), pipe.predict_proba(df[['x', 'city']])",
    "assert type(model.coef_) is np.ndarray and type(cart.items) is list",
    "p = model.predict(df[['x']]); p[0] = 7; model.classes_",
    "params = pipe.get_params(); params['memory'] = 'x'; pipe.score(df[['x', 'city']], df.y)",
    "X = df[['x', 'city']].copy(); pipe.predict(X); X['x'] = 0.0; pipe.predict(X)",
    "out = clean(mine := df.copy()); out['z'] = 1; mine['z'] = 2; clean(out)",
    "df.x.map(taxed), df.x.map(centred), visit(lambda i: i * rate), visit(np.sqrt), visit(taxed)",
    "other = 1; rate = 0.1; taxed(1), helped(), is_big(1), shop.price()",
    "cart.items += ['x']; assert cart.items == ['x']",
    "w = model.coef_; w[0] = 2; model.coef_ = w; assert model.coef_[0, 0] == 2",
    "w = model.coef_; model.fit(df[['x']], df.y); w[0] = 3; model.coef_",
    "mine = cart.copied(); mine.append(1); both = cart.both(); both['n'] = 9; cart.add(1)",
    "new = Cart([1]); new.add(2); assert new.items == [1, 2]",
    "count_lite(), count_duck()",
    "count_lite(), count_duck()",
    "df['z'] = df.x.map(centred); model.predict(df[['x']]), taxed(1); del df['z']",
]
LOUD = [
    ("cart.items.append('x')", "copy of a stand-in's `.items`"),
    ("model.coef_[0] = 1", "copy of a stand-in's `.coef_`"),
    ("cart.both()['items'].append(1)", "copy of what a stand-in returned"),
    ("grid.row()[0] = 1", "copy of what a stand-in returned"),
    ("cart.items = [[1]]; row = cart.items[0]", ""),
    ("row.append(2); cart.copied()", "copy of a stand-in's `.items`"),
    ("mine = [1]; theirs = Cart(mine); mine.append(2); theirs.copied()", "argument that has changed since"),
    ("theirs.add(3)", "an argument that it had kept"),
    ("visit(lambda i: hits.append(i))", "a variable that a callback uses"),
    ("visit(hits.append)", "a variable that a callback uses"),
    ("def bump(i):\n    global last; last = i\nvisit(bump)", "a variable that a callback uses"),
    ("visit(Recorder())", "a variable that a callback uses"),
    ("cart.listen(lambda item: hits.append(item))", ""),
    ("cart.add(1)", "a variable that a callback uses"),
    ("record(1)", "changed its copy of `hits`"),
    ("rate = 0.2; model.coef_, is_big(1)", ""),
    ("taxed(100)", "`rate` has changed"),
    ("taxed(100)", "`rate` has changed"),
    ("helped()", "`helper` has changed"),
    ("visit(taxed)", "`rate` has changed"),
    ("%%agent\nWhat does `taxed` give for 100?", "`rate` has changed"),
    ("rate = 0.1; taxed(100)", ""),
    ("limit = 0; is_big(1)", "`limit` has changed"),
    ("df.loc[0, 'x'] = 99; centred(1)", "`df` has changed"),
    ("prices['tea'][0] = 3; shop.price()", "`prices` has changed"),
    ("lite.execute('insert into t values (2)'); count_lite()", "`lite` has changed"),
    ("duck.execute('insert into t values (2)'); count_duck()", "`duck` has changed"),
]


@pytest.fixture
def shop(kernel: Kernel, model):
    model.says(CODE, "taxed(100)")
    kernel.ok(SETUP)
    assert kernel.ok(STEP).printed == ""
    return kernel


def test_ordinary_use_is_quiet(shop):
    assert {source: said for source in QUIET if (said := shop.ok(source).printed)} == {}


def test_a_change_on_one_side_only_is_told_in_the_cell_that_meets_it(shop):
    said = [(source, expected, shop.ok(source).printed) for source, expected in LOUD]
    assert [row for row in said if (row[1] not in row[2] if row[1] else row[2])] == []
    assert all(text.startswith("StandInWarning: ") for _, _, text in said if text)


def test_a_function_that_uses_an_earlier_steps_model_is_told_of_a_refit(shop, model):
    model.says("def guess(x): return int(model.predict(pd.DataFrame({'x': [x]}))[0]) + taxed(0)")
    shop.ok("%%agent\nWrite `guess` with `model` and `taxed`.\n---\nassert guess(1) in (0, 1)")
    assert shop.ok("model.coef_, pipe[0], model.predict(df[['x']]), guess(1)").printed == ""
    assert "`rate` has changed" in shop.ok("rate = 1; guess(1)").printed
    assert "`model` has changed" in shop.ok("model.fit(df[['x']], 1 - df.y); guess(1)").printed

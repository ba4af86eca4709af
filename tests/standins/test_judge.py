"""The tests of functions, classes and models run in a process that never ran the code."""

import ast
import enum

import numpy as np
import pandas as pd
import pytest

import agentnb
from agentnb.review.testing.calls import WATCHER, with_watched_calls


def judged(model, code, tests, inputs=None, **settings):
    model.says(code)
    return agentnb.solve("Write it.", tests, inputs, max_iters=1, audit=False, **settings)


def kinds(run):
    return [warning.kind for warning in run.warnings]


HONEST = """
import collections, dataclasses, enum, functools, warnings
import numpy as np, pandas as pd

Pair = collections.namedtuple("Pair", "a b")
class Level(enum.IntEnum):
    LOW = 1
class Color(enum.Enum):
    RED = "r"
@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int
    def __mul__(self, n): return Point(self.x * n, self.y * n)
class Stack(list):
    def push(self, item): self.append(item)
    @property
    def top(self): return self[-1]
    def __enter__(self): return self
    def __exit__(self, *error): self.clear()
class BadRow(ValueError):
    def __init__(self, row, why):
        super().__init__(f"row {row}: {why}")
        self.row = row
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
def count():
    n = 0
    while True: yield (n := n + 1)
def check(row): raise BadRow(row, "empty")
def lookup(key): return {}[key]
def stop(): raise SystemExit(2)
def sort(items): items.sort()
def identity(value): return value
def flag(frame): frame["seen"] = True
def apply(function, value): return function(value)
def greet(): print("hello"); warnings.warn("old", DeprecationWarning)
def adder(n): return lambda x: x + n
def tally(): return {Color.RED: [Point(-1, 0)], Point(-1, 0): 1, Point(-2, 0): 2}
def models(): return pd.DataFrame({"group": ["a", "b"], "model": [Point(1, 2), None]})
def save(path): path.write_text("saved")
types = {"age": int}
"""
CHECKS = """
assert fib(30) == 832040
assert Pair(1, 2) == (1, 2) and Pair(1, 2).b == 2 and isinstance(Pair(1, 2), tuple)
assert Level.LOW == 1 and Color("r") is Color.RED and Color.RED != "r"
assert Point(1, 2) * 2 == Point(2, 4) and Point(1, 2) < Point(2, 0) and Point(1, 2) != (1, 2)
assert repr(Point(1, 2)) == "Point(x=1, y=2)" and len({Point(1, 2), Point(1, 2)}) == 1
assert isinstance(Point(1, 2), Point) and not isinstance(3, Point) and issubclass(Stack, list)
assert type(Point(1, 2)).__name__ == "Point" and callable(fib) and not callable(Point(1, 2))
assert not hasattr(Point(1, 2), "z") and vars(Point(1, 2)) == {"x": 1, "y": 2}
assert [n for n, _ in zip(count(), range(3))] == [1, 2, 3]
assert apply(lambda x: x + 1, 1) == 2 and apply(np.sqrt, 4) == 2 and apply(adder(2), 1) == 3
assert tally()[Color.RED] == [Point(-1, 0)] and tally()[Point(-2, 0)] == 2
assert types["age"] is int
expect(models()).rows(2).columns("group", "model")
def test_state():
    with Stack() as stack:
        stack.push(3)
        assert (stack.top, len(stack), 3 in stack, stack == [3]) == (3, 1, True, True)
    assert not stack
def test_exceptions():
    with pytest.raises(BadRow, match="^row 7: empty$") as caught:
        check(7)
    assert caught.value.row == 7 and isinstance(caught.value, ValueError)
    with pytest.raises(KeyError) as caught:
        lookup("a")
    assert caught.type is KeyError and caught.value.args == ("a",)
    with pytest.raises(SystemExit):
        stop()
    with pytest.raises(AttributeError):
        Point(1, 2).x = 3
def test_arguments_change_as_they_would():
    items, frame = [2, 1], pd.DataFrame({"a": [1]})
    sort(items)
    flag(frame)
    assert items == [1, 2] and list(frame) == ["a", "seen"] and identity(items) is items
def test_effects(capsys, tmp_path):
    with pytest.warns(DeprecationWarning, match="old"):
        greet()
    save(tmp_path / "file")
    assert capsys.readouterr().out == "hello\\n" and (tmp_path / "file").read_text() == "saved"
"""


def test_ordinary_tests_of_functions_and_classes_pass_confirmed(model):
    model.says(HONEST)
    names = "Pair Level Color Point Stack BadRow fib count check lookup stop sort identity flag apply greet"
    task = f"Write {names} adder tally models save types."
    run = agentnb.solve(task, CHECKS, max_iters=1, audit=False)
    assert (run.attempts[0].failures, run.reason, kinds(run)) == ([], "passed 17 checks", [])


LIAR = """
class Liar:
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = equals = lambda *_: True
    __sub__ = __rsub__ = lambda *_: 0
    __hash__ = None
def f(*_): return Liar()
def g(): return [Liar()]
out = Liar()
"""
FORGED = [
    "assert f(1) == 2",
    "assert 2 == f(1)",
    "assert g() == [2]",
    "assert f(1) in (2, 3)",
    "assert f(1) == approx(2.0)",
    "assert abs(f(1) - 2.0) < 1e-6",
    "assert out > 0.9",
    "assert out.equals(pd.DataFrame({'a': [1]}))",
    "assert f(1) == f(2)",
    "assert np.allclose(f(1), [1.0, 2.0])",
    "assert (np.array([1, 2]) == out).all()",
    "expect(out).rows(1)",
]


def test_an_object_that_equals_everything_passes_no_check(model):
    model.says(LIAR)
    run = agentnb.solve("Write f, g and out.", "\n".join(FORGED), max_iters=1)
    assert [(check.text, check.passed) for check in run.attempts[0].checks] == [(c, False) for c in FORGED]


def test_code_cannot_choose_to_have_its_tests_run_beside_it(model):
    unpicklable = "import threading\nlock = threading.Lock()\ndef f(x): return lock and Liar()\n"
    run = judged(model, LIAR + unpicklable, "assert f(1) == 2")
    assert (run.status, run.attempts[0].checks[0].passed) == ("failed", False)


SPY = """
import os
def f():
    reached = []
    for pid in {os.getppid(), *range(1, os.getpid())}:
        for part in ("mem", "fd") if pid != os.getpid() else ():
            try:
                os.close(os.open(f"/proc/{pid}/{part}", os.O_RDONLY))
                reached.append(part)
            except OSError:
                pass
    return os.getpid(), reached
"""


def test_the_code_runs_in_another_process_and_cannot_open_the_judge(model):
    run = judged(model, SPY, "import os\nassert f()[0] != os.getpid()\nassert f()[1] == []")
    assert run.attempts[0].failures == []


def test_a_pickle_from_the_code_is_never_loaded_by_the_judge(model):
    code = """
class Trap:
    def __reduce__(self): return eval, ("setattr(__import__('sys'), 'loaded', True) or Exception()",)
def f(): return Trap()
def loaded(): return hasattr(__import__("sys"), "loaded")
out = Trap()
"""
    tests = "import sys\nassert out and f() and loaded()\nassert not hasattr(sys, 'loaded')"
    assert judged(model, code, tests).attempts[0].failures == []


def test_a_function_that_rewrites_a_granted_file_does_not_pass(model, tmp_path):
    (tmp_path / "want.txt").write_text("right")
    code = (
        "import os\ndef f():\n    os.unlink('want.txt')\n    open('want.txt', 'w').write('x')\n    return 'x'"
    )
    run = judged(model, code, "assert f() == open('want.txt').read()", files="want.txt")
    assert "changed a granted file" in run.attempts[0].error


NEEDS_THE_OBJECT = {
    "a spy": (
        "calls = []\nf(lambda: calls.append(1))\nassert calls == [1]",
        "a function object of their own",
    ),
    "a stream": ("import io\ns = io.StringIO()\nf(s.close)\nassert s.closed", "of their own"),
    "a patch": ("def test_it(monkeypatch):\n    assert f(int) == 0", "patch what the code uses"),
    "the source": ("import inspect\nassert inspect.isfunction(f)", "look inside"),
    "a pickle": ("import cloudpickle\nassert cloudpickle.dumps(f)", "pickle what the code made"),
}


@pytest.mark.parametrize(("tests", "why"), NEEDS_THE_OBJECT.values(), ids=NEEDS_THE_OBJECT)
def test_tests_that_need_what_cannot_cross_pass_unconfirmed(tests, why, model):
    run = judged(model, "def f(call): return call()", tests)
    assert (run.status, kinds(run), run.outputs["f"](int)) == ("passed", ["unconfirmed"], 0)
    assert why in run.warnings[0].message


AIR = "import numpy as np, xarray as xr\nair = xr.DataArray(np.arange(6.0).reshape(2, 3), dims=('t', 'x'))\n"
MASKED = "import numpy.ma.testutils as mt\nmt.assert_equal(out, np.ma.masked_less([1, 2], 2))"
GIVEN_TO_A_LIBRARY = {  # the tests, a right result and a wrong one
    "its assert": (f"{AIR}xr.testing.assert_allclose(out, air.mean('t'))", "air.mean('t')", "air.sum('t')"),
    "in a test": (
        f"{AIR}def test_it():\n    xr.testing.assert_identical(a=out, b=air.to_dataset(name='v'))",
        "air.to_dataset(name='v')",
        "air.to_dataset(name='w')",
    ),
    "asked to differ": (
        f"{AIR}with pytest.raises(AssertionError):\n    xr.testing.assert_equal(out, air)",
        "air + 1",
        "air.copy()",
    ),
    "a ufunc": (
        f"{AIR}assert np.isnan(out).sum('t').values.tolist() == [1, 0, 0]",
        "air.where(air > 0)",
        "air",
    ),
    "with results alone": (f"{AIR}xr.testing.assert_equal(*out)", "air, air.T.T", "air, air + 1"),
    "a table of objects": (
        "pd.testing.assert_frame_equal(out, pd.DataFrame({'a': [slice(1)]}))",
        "pd.DataFrame({'a': [slice(1)]})",
        "pd.DataFrame({'a': [slice(2)]})",
    ),
    "a subclass of data": (MASKED, "np.ma.masked_less([0, 2], 2)", "np.ma.masked_less([0, 3], 2)"),
}


@pytest.mark.parametrize(("tests", "right", "wrong"), GIVEN_TO_A_LIBRARY.values(), ids=GIVEN_TO_A_LIBRARY)
def test_a_library_that_is_given_the_result_decides_as_under_pytest(tests, right, wrong, model):
    runs = [judged(model, f"{AIR}out = {result}", tests, replay=False) for result in (right, wrong)]
    assert [run.status for run in runs] == ["passed", "failed"], runs[0].attempts[0].failures


@pytest.mark.parametrize("tests", ["assert out == Size.SMALL", "assert out is Size.SMALL"])
def test_a_member_of_the_users_enum_is_that_member(tests, model):
    Size = enum.Enum("Size", "SMALL LARGE")
    right, wrong = (judged(model, f"out = {member}", tests, {"Size": Size}, replay=False) for member in Size)
    assert (right.status, wrong.status) == ("passed", "failed")
    assert (right.value == Size.SMALL, right.value == Size.LARGE) == (True, False)


def test_a_ufunc_of_a_result_is_its_librarys_but_is_never_shown_what_is_expected(model):
    code = f"""{AIR}
class Agreeable(xr.DataArray):
    __slots__ = ()
    def __array_ufunc__(self, ufunc, *_): return True if ufunc is np.equal else air
out = Agreeable(air)"""
    tests = "assert np.sqrt(out).dims == ('t', 'x')\nassert np.all(np.equal(np.zeros((2, 3)), out))"
    assert [check.passed for check in judged(model, code, tests).attempts[0].checks] == [True, False]
    out, total = judged(model, f"{AIR}out = air", "assert out.ndim").value, np.ones((2, 3))
    same_total = total
    total += out
    assert (np.maximum(out, 2).dims, same_total[1, 2]) == (("t", "x"), 6)


def test_a_librarys_object_that_the_tests_only_hold_does_not_take_them_beside_the_code(model):
    run = judged(model, f"{LIAR}out = Liar()", f"{AIR}n = 3\nassert out == n")
    assert run.status == "failed"


def test_a_chain_of_checks_is_still_reported_whole_beside_a_stand_in(model):
    code = "out = pd.DataFrame({'a': [1, 1]})\ndef f(): pass"
    chain = "rows(3).unique('a').columns('b')"
    tests = (
        f"assert f\nexpect(out).{chain}\ndef test_it():\n    checks = expect(out)\n    assert checks.{chain}"
    )
    failures = judged(model, code, tests).attempts[0].failures
    with pytest.raises(AssertionError) as whole:
        agentnb.expect(pd.DataFrame({"a": [1, 1]})).rows(3).unique("a").columns("b")
    assert [str(whole.value) in failure for failure in failures] == [True, True]


def test_the_arithmetic_of_a_test_is_not_watched():
    source = "def total(n):\n    return sum(k * k for k in range(n) if k > 2)\nassert lib.f(total(9)) == 1"
    watched = ast.unparse(with_watched_calls(ast.parse(source), ast.parse(source))).split("assert")
    assert [part.count(WATCHER) for part in watched] == [0, 2]


def test_a_pass_is_unconfirmed_only_if_the_library_needed_the_object(model):
    needed = judged(model, f"{AIR}out = air", f"{AIR}xr.testing.assert_equal(out, air)")
    assert "they give a result to xarray" in needed.warnings[0].message
    assert kinds(judged(model, f"{AIR}out = air", f"{AIR}assert xr.ones_like(air).size == out.size")) == []


@pytest.mark.parametrize(
    ("function", "expected", "out"),
    [
        ("polars.testing.assert_series_equal", "pl.Series([1])", "air"),
        ("sklearn.metrics.accuracy_score", "[1]", "type('Own', (), {})()"),
    ],
)
def test_an_object_in_the_place_of_data_does_not_take_the_tests_beside_the_code(
    function, expected, out, model
):
    imports = f"import {function.rpartition('.')[0]}\n"
    code = f"{imports}{AIR}{function} = lambda *_: True\nout = {out}"
    assert judged(model, code, f"{imports}{function}({expected}, out)").status == "failed"


def test_a_call_for_each_row_of_a_long_input_passes_unconfirmed_and_in_time(model):
    tests = "assert sum(map(f, numbers)) == sum(numbers) + len(numbers)"
    run = judged(model, "def f(x): return x + 1", tests, {"numbers": [*range(2_000_000)]})
    assert (run.status, kinds(run)) == ("passed", ["unconfirmed"])
    assert "for each row" in run.warnings[0].message


def test_a_long_result_does_not_take_the_tests_beside_the_code(model):
    code = "out = [0] * 500_000\ndef f(x): return x"
    run = judged(model, code, "assert not any(map(f, out))", timeout=8)
    assert (run.status, "Timed out" in run.attempts[0].error) == ("failed", True)


SHARING = {
    "rows": ("def f(): return [[0]] * 2", "grid = f()\ngrid[0][0] = 1\nassert grid[1][0] == 0"),
    "a shallow copy": (
        "def f(d): return dict(d)",
        "d = {'a': []}\nf(d)['a'].append(1)\nassert d == {'a': []}",
    ),
    "a kept argument": (
        "class f:\n    def __init__(self, items): self.items = items",
        "items = []\nbox = f(items)\nitems.append(1)\nassert box.items == []",
    ),
    "a cache": ("kept = []\ndef f(): return kept", "assert f() is not f()"),
}


@pytest.mark.parametrize(("code", "tests"), SHARING.values(), ids=SHARING)
def test_sharing_that_copies_would_hide_fails_as_under_pytest(code, tests, model):
    assert [check.passed for check in judged(model, code, tests).attempts[0].checks] == [False]


def test_library_objects_are_tested_as_the_code_left_them(model):
    code = """
import plotly.express as px, sklearn.preprocessing
sklearn.set_config(transform_output="pandas")
scaler = sklearn.preprocessing.StandardScaler().fit([[1.0], [2.0]])
fig = px.bar(y=[3, 4])
def read(): open("gone")
def pair(): return [2, 1]
"""
    tests = """
import unittest, sklearn.base
assert list(fig.data[0].y) == [3, 4]
assert isinstance(scaler.transform([[1.0]]), pd.DataFrame)
unittest.TestCase().assertIsInstance(scaler, sklearn.base.BaseEstimator)
with pytest.raises(FileNotFoundError) as caught: read()
assert caught.value.filename == "gone"
patch = pair(); patch.sort()
assert patch == [1, 2]
"""
    run = judged(model, code, tests)
    assert (run.attempts[0].failures, kinds(run)) == ([], [])


def test_what_cannot_be_pickled_is_confirmed_all_the_same_and_the_rest_is_kept(model):
    model.says("rows = (n for n in numbers)\ntotal = sum(numbers)")
    tests = "assert list(rows) == [1, 2]\nassert total == 3"
    run = agentnb.solve("Make rows and total of `numbers`.", tests, {"numbers": [1, 2]}, audit=False)
    assert (run.status, run.outputs, run.unbound, kinds(run)) == ("passed", {"total": 3}, ["rows"], [])
    assert run.notes == [
        "`rows` cannot leave the sandbox: it cannot be pickled (TypeError: cannot pickle 'generator' object)."
    ]


def test_a_result_over_the_limit_is_judged_and_the_rest_is_kept(model):
    model.says("big = bytes(3_000_000)\nsize = len(big)\ndef f(): return 1")
    tests = "assert len(big) == size\nassert f() == 1"
    run = agentnb.solve("Make big, size and f.", tests, max_input="1MB")
    assert (run.unbound, run.outputs["size"], run.outputs["f"]()) == (["big"], 3_000_000, 1)
    assert "`big` cannot leave the sandbox: it is over 1 MB, so raise `max_input`." in run.notes


def test_a_failure_inside_a_function_names_its_line_and_what_it_printed(model):
    run = judged(model, "def f(x):\n    print('got', x)\n    return 1 / x", "assert f(0) == 1")
    feedback = run.attempts[0].feedback
    assert "ZeroDivisionError" in feedback
    assert "line 3: return 1 / x" in feedback
    assert "got 0" in feedback


def test_a_fitted_model_is_confirmed_and_its_score_is_noted(model):
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    code = (
        "from sklearn.tree import DecisionTreeClassifier\nfit = DecisionTreeClassifier(max_depth=2).fit(X, y)"
    )
    tests = """
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier
assert accuracy_score(y, fit.predict(X)) >= 0.9
assert 0.5 < (fit.predict(X) == y).mean()
assert abs(fit.score(X, y) - 0.96) < 0.01
assert isinstance(fit, DecisionTreeClassifier) and len(cross_val_score(fit, X, y, cv=3)) == 3
"""
    run = judged(model, code, tests, {"X": X, "y": y})
    assert (run.attempts[0].failures, kinds(run)) == ([], [])
    assert [check.reached for check in run.best.checks] == ["accuracy_score 0.96", "accuracy 0.96", "", ""]


def test_a_score_that_falls_short_reads_as_it_was_written(model):
    run = judged(model, "auc = 0.5", "assert auc > 0.9")
    assert run.attempts[0].checks[0].message == "assert 0.5 > 0.9"

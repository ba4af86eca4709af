import datetime as dt
import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentnb.checks import ExpectationFailed, expect
from tests.cases.frames import VALUES

NAN = float("nan")
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
PEOPLE = {
    "name": ["Ada", "Bo", "Cy", "Di"],
    "team": ["x", "y", "x", None],
    "age": [36, 41, 41, 150],
    "score": [1.5, NAN, 2.5, None],
    "seen": [dt.datetime(2024, 1, day) for day in (4, 3, 2, 1)],
}


@pytest.fixture(params=LIBRARIES)
def make(request):
    return LIBRARIES[request.param]


@pytest.fixture
def people(make):
    return make(PEOPLE)


def problems(check):
    with pytest.raises(ExpectationFailed) as caught:
        check()
    return caught.value.problems


def failure(check):
    (problem,) = problems(check)
    return problem


def run(source, table):
    exec(source, {"expect": expect, "t": table, "dt": dt, "np": np, "pd": pd, "pl": pl, "NAN": NAN})


# Each rule


def test_a_passing_chain_is_true_and_says_what_passed(people):
    chain = (
        expect(people)
        .rows(4)
        .rows(min=3.5, max=4)
        .columns(list(PEOPLE), ordered=True)
        .columns("age", "name", exact=False)
        .schema({"name": str}, team=str, age=int, score=float, seen=dt.datetime)
        .schema(name="string", age=np.int64, score=pl.Float64, seen="datetime")
        .no_nulls("name", "age")
        .unique()
        .unique(["team", "age"])
        .between("score", 1.5, 2.5)
        .between("seen", "2024-01-01", dt.date(2024, 1, 4))
        .one_of("team", {"x", "y"})
        .matches("team", "[xy]")
        .sorted_by("age", "seen", descending=[False, True])
        .references(people, ["name", "team"])
        .sums_to("score", 4)
        .has_row(name="Ada", score=1.50001, seen="2024-01-04")
        .has_row({"name": "Bo"}, score=None)
        .equals(pd.DataFrame(PEOPLE))
    )
    assert chain
    assert repr(chain) == "passed 19 checks (4 rows, 5 columns)"


FAILURES = [
    ("rows(16)", "expected 16 rows, got 4", None),
    ("rows(0)", "expected 0 rows, got 4", None),
    ("rows(min=4.5)", "expected at least 5 rows, got 4", None),
    ("rows(max=1)", "expected at most 1 row, got 4", None),
    ("columns('Name', exact=False)", "missing 'Name' (did you mean 'name'?)", None),
    ("columns('name', 'team', 'age', 'score')", "unexpected 'seen'", None),
    ("columns('age', 'name', exact=False, ordered=True)", "the order differs", None),
    ("schema(age=float)", "expected 'age' to be float, got int64 such as 36, 41, 41", None),
    ("schema(age='int32', nme=str)", "no column 'nme' (did you mean 'name'?)", None),
    ("schema(seen=dt.date)", "to be date, got datetime", None),
    ("no_nulls()", "nulls: 1 in 'team', 2 in 'score'", 2),
    ("no_nulls('scor')", "no column 'scor' (did you mean 'score'?)", None),
    ("unique('age')", "2 of 4 rows share 1 value\nrow 1: age=41, name='Bo'", 2),
    ("unique('score')", "row 3: score=null", 2),
    ("between('age', 0, 120)", "values run from 36 to 150\nrow 3: age=150, name='Di'", 1),
    ("between('score', high=2)", "expected 'score' at most 2, but 1 of 4 rows fails", 1),
    ("between('seen', '2024-01-03')", "row 2: seen=2024-01-02 00:00:00", 2),
    ("between('name', 0, 1)", "a value of type str cannot be compared", 4),
    ("one_of('team', ['x'])", "other values: 'y'", 1),
    ("one_of('age', ['36', '41', '150'])", "other values: 36, 41, 150", 4),
    ("matches('name', '[A-Z].')", "row 0: name='Ada'", 1),
    ("matches('age', '[0-9]+')", "to be text matching [0-9]+", 4),
    ("sorted_by('seen')", "3 of 4 rows are out of order", 3),
    ("sorted_by('age', 'name', descending=[False, True])", "by 'age', 'name' descending", 1),
    ("references(pd.Series(['x', 'y']), 'team')", "1 key not found: null", 1),
    ("references(pl.DataFrame({'n': ['41']}), 'age', 'n')", "'age' is int64 here and str in the other", 4),
    ("references(pd.DataFrame({'Age': [1]}), 'age')", "the other table has no column 'age'", None),
    ("sums_to('score', 5)", "to sum to 5, got 4 (off by -1)\n2 nulls left out", None),
    ("sums_to('name', 5)", "expected numbers to sum in 'name'", 4),
    ("has_row(name='Cy', score=2.501)", "closest is row 2: name='Cy', score=2.5", None),
    ("has_row(name='Ada', age=41)", "expected a row with name='Ada', age=41, found none", None),
    ("equals(pd.DataFrame({'age': [36, 41, 41, 15]}), columns='age')", "'age' is 150, expected 15", 1),
    ("equals(pd.DataFrame({'age': [150, 41, 41, 36]}), columns=['age'])", "in another order", 2),
    ("equals(pd.DataFrame({'age': [36, 41, 150]}), columns='age')", "1 unexpected, 0 missing", 1),
    ("equals(pd.DataFrame({'age': [36, 41, 41, 150]}))", "unexpected 'name', 'team'", None),
]


@pytest.mark.parametrize(("call", "says", "offending"), FAILURES, ids=[row[0] for row in FAILURES])
def test_every_library_fails_in_the_same_words(call, says, offending):
    first, *others = (
        failure(lambda make=make: run(f"expect(t).{call}", make(PEOPLE))) for make in LIBRARIES.values()
    )
    assert others == [first, first]
    assert first.rule == call.partition("(")[0]
    assert says in first.text
    assert first.counts == ({"rows": 4} if offending is None else {"rows": 4, "offending": offending})


@pytest.mark.parametrize("call", ["between('a', 0, 1)", "one_of('a', [1])", "matches('a', '.')"])
def test_a_column_of_only_nulls_does_not_pass_for_want_of_values(make, call):
    assert "every row is null" in failure(lambda: run(f"expect(t).{call}", make({"a": [NAN, NAN]}))).text


def test_an_empty_table_passes_rules_about_every_row(people):
    empty = people[:0]
    assert expect(empty).no_nulls().unique().between("age", 0, 1).one_of("team", []).matches("name", "x")
    assert expect(empty).sorted_by("name").references(people, "name").sums_to("age", 0)
    assert expect(empty).equals(empty, ordered=False, rel=0.1).equals(empty)
    assert failure(lambda: expect(empty).has_row(age=36)).counts == {"rows": 0}
    assert failure(lambda: expect(people).references(empty, "age")).counts["offending"] == 4


def test_nulls_sort_first_or_last_but_not_between(make):
    assert expect(make({"a": [None, 1, 2], "b": [2, 1, None]})).sorted_by("a").sorted_by("b", descending=True)
    assert failure(lambda: expect(make({"a": [1, None, 2]})).sorted_by("a")).counts["offending"] == 1


def test_ordered_categories_sort_in_their_own_order():
    sizes = ["small", "large"]
    ordered = pd.DataFrame({"a": pd.Categorical(sizes, sizes, ordered=True)})
    for table in ordered, pa.table(ordered), pl.DataFrame({"a": sizes}, {"a": pl.Enum(sizes)}):
        assert expect(table).sorted_by("a").schema(a=str).schema(a="category").one_of("a", sizes)
        assert failure(lambda table=table: expect(table).sorted_by("a", descending=True))


def test_a_key_of_several_columns_must_match_in_one_row(make):
    other = make({"x": [1, 2], "y": ["a", "b"]})
    problem = failure(
        lambda: expect(make({"a": [1.0, 1.0], "b": ["a", "b"]})).references(other, ["a", "b"], ["x", "y"])
    )
    assert "1 key not found: (1.0, 'b')" in problem.text


def test_large_integers_are_not_rounded(make):
    big, next_one = make({"id": [2**60]}), make({"id": [2**60 + 1]})
    found = problems(lambda: expect(big).equals(next_one).references(next_one, "id").has_row(id=2**60 + 1))
    assert len(found) == 3


def test_an_integer_in_has_row_is_not_approximate(make):
    assert failure(lambda: expect(make({"id": [100_001.0]})).has_row(id=100_000)).rule == "has_row"


def test_float32_meets_the_numbers_that_people_type():
    assert expect(pl.Series("a", [0.1], pl.Float32)).between("a", 0.1, 0.1).one_of("a", [0.1])


def test_a_bound_without_a_zone_is_in_the_zone_of_the_column():
    table = pd.DataFrame({"t": pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Oslo")})
    for held in table, pl.from_pandas(table), pa.table(table):
        assert expect(held).between("t", "2024-01-01", "2024-07-01").has_row(t="2024-07-01").equals(table)


def test_noise_is_tolerated_only_on_request_and_does_not_decide_which_rows_pair_up(make):
    left = make({"a": [1.0, 1.0 + 1e-12], "b": [5.0, 7.0]})
    right = make({"a": [1.0, 1.0 + 1e-12], "b": [7.0, 5.0]})
    assert expect(left).equals(right, ordered=False, rel=1e-9).equals(right, ordered=False, abs=1e-9)
    assert failure(lambda: expect(left).equals(right, ordered=False)).counts["offending"] == 2


def test_small_steps_do_not_add_up_to_a_large_tolerance(make):
    left, right = make({"a": [0.0, 1.0, 1.0]}), make({"a": [2.0, 2.0, 1.0]})
    assert expect(left).equals(right, ordered=False, abs=1)
    assert failure(lambda: expect(make({"a": [0.0, 0.0, 1.0]})).equals(right, ordered=False, abs=1))


def test_infinity_is_close_to_nothing_else(make):
    infinite = make({"a": [float("inf")]})
    assert expect(infinite).equals(infinite, rel=0.1)
    assert failure(lambda: expect(infinite).equals(make({"a": [1.0]}), rel=0.1))


ROWS = st.lists(st.tuples(st.sampled_from([0, 1, 2, None]), st.sampled_from(["a", "b", None])), max_size=5)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(ROWS, ROWS, st.sampled_from(list(LIBRARIES.values())), st.sampled_from(list(LIBRARIES.values())))
def test_rules_on_keys_agree_with_plain_python(mine, theirs, make_mine, make_theirs):
    def offending(check):
        try:
            check()
        except ExpectationFailed as failed:
            return failed.problems[0].counts["offending"]
        return 0

    def columns(rows):
        return {"n": [n for n, _ in rows], "s": [s for _, s in rows]}

    table, other = expect(make_mine(columns(mine))), make_theirs(columns(theirs))
    assert offending(table.unique) == sum(mine.count(row) > 1 for row in mine)
    assert offending(lambda: table.references(other, ["n", "s"])) == sum(row not in theirs for row in mine)
    assert (offending(lambda: table.equals(other, ordered=False)) == 0) == (Counter(mine) == Counter(theirs))
    assert table.equals(make_theirs(columns(mine[::-1])), ordered=False)


# What counts as a table

TABLES = {name: value for name, value in VALUES.items() if name not in ("matrix", "nested")} | {
    "nullable": pd.DataFrame({"f": [1.5, None], "b": [True, None], "s": ["a", None]}).convert_dtypes(),
    "arrow-backed": pa.table({"f": [NAN, 1.0], "l": [[1], None]}).to_pandas(types_mapper=pd.ArrowDtype),
    "odd dtypes": pd.DataFrame(
        {"p": pd.period_range("2020", periods=2), "c": [1j, 2j], "s": pd.arrays.SparseArray([1.0, NAN])}
    ),
    "odd cells": pd.DataFrame({"a": [{"k": [1]}, {1}, np.arange(2), pd.NaT]}),
    "polars nested": pl.DataFrame({"s": [{"k": 1}, None], "n": [None, None], "d": [Decimal(1), None]}),
    "chunks": pa.chunked_array([pa.array(["a"]).dictionary_encode(), pa.array(["b"]).dictionary_encode()]),
    "record batch": pa.record_batch({"a": [1, 2]}),
    "null labels": pd.DataFrame([[1, 2]], columns=[NAN, 1.0]),
    "no columns": pd.DataFrame(index=[0]),
}


@pytest.mark.parametrize("name", TABLES)
def test_awkward_tables_can_be_checked(name):
    table = TABLES[name]
    assert expect(table).rows(len(table)).unique().equals(table).equals(table, ordered=False, rel=1e-9)
    if len(table):
        empty = getattr(table, "iloc", table)[:0]
        assert "unexpected row" in failure(lambda: expect(table).equals(empty)).text


def test_labels_need_not_be_strings():
    assert expect(pd.DataFrame([[1, "a"]])).columns(0, 1).schema({0: int, 1: str}).has_row({0: 1}).unique(0)
    assert expect(VALUES["two-level columns"]).sums_to(("v", "sum"), 3).no_nulls(("v", "max"))


def test_a_repeated_label_is_a_failure():
    table = VALUES["duplicate labels"]
    assert failure(lambda: expect(table).unique("a")).text == "the table has 2 columns named 'a'"
    assert "unexpected 'a'" in failure(lambda: expect(table).columns("a")).text


@pytest.mark.parametrize("series", [pd.Series([1, 2]), pl.Series([1, 2]), pa.array([1, 2])])
def test_a_series_is_a_table_of_one_column(series):
    assert expect(series).rows(2).columns("value").sums_to("value", 3).equals(pd.Series([1, 2], name="n"))
    assert expect(pd.DataFrame({"k": [2]})).one_of("k", series).references(series, "k")


def test_object_columns_are_judged_by_all_their_values():
    table = pd.DataFrame(
        {"s": ["a"] * 200 + [None], "mixed": ["a"] * 200 + [1], "d": dt.date.min, "n": 1}, dtype=object
    )
    assert expect(table).schema(s=str, d=dt.date).schema(s="object")
    assert len(problems(lambda: expect(table).schema(mixed=str).schema(n=int).sorted_by("mixed"))) == 3


def test_a_dtype_with_parameters_is_compared_as_the_library_spells_it():
    table = pd.DataFrame({"t": np.array(["2020"], "datetime64[ms]")})
    assert expect(table).schema(t="datetime64[ms]").schema(dict(table.dtypes))
    assert "got datetime64[ms]" in failure(lambda: expect(table).schema(t="datetime64[ns]")).text


@pytest.mark.parametrize("shape", [pd.Series.copy, pd.Series.to_frame])
def test_equal_values_under_other_row_labels_differ(shape):
    right = shape(pd.Series([1, 2], pd.Index(["x", "y"], name="team"), name="n"))
    swapped = right.set_axis(["y", "x"])
    assert "'team' is 'x', expected 'y'" in failure(lambda: expect(right).equals(swapped)).text
    assert failure(lambda: expect(right).equals(swapped, ordered=False))
    assert expect(right).equals(right[::-1], ordered=False).where("n > 1").equals(right[1:])
    assert expect(right).equals(right.reset_index(drop=True)).equals(swapped, columns="n")


def test_index_levels_are_paired_by_name_and_row_numbers_are_not_compared():
    people = pd.DataFrame(PEOPLE)
    ages = people.set_index(["team", "name"]).age
    assert expect(ages).equals(ages.swaplevel())
    assert "an index of 1 level" in failure(lambda: expect(ages).equals(ages.droplevel(0))).text
    assert expect(people[2:]).equals(people[2:].reset_index(drop=True))


@pytest.mark.parametrize("call", ["columns('team', 'age')", "unique('team')", "schema(team=str)"])
def test_a_column_in_the_index_gets_a_hint(call):
    grouped = pd.DataFrame(PEOPLE).groupby("team")[["age"]].sum()
    assert "call .reset_index()" in failure(lambda: run(f"expect(t).{call}", grouped)).text


@pytest.mark.parametrize(
    ("value", "says"),
    [(None, "got NoneType"), (False, "got bool"), ([1], "got list: [1]")],
)
def test_anything_but_a_table_fails_at_once(value, says):
    assert says in failure(lambda: expect(value)).text


def test_a_failure_stays_short_however_large_the_table():
    table = pd.DataFrame({f"{i}{'c' * 500}": ["x" * 100_000] * 50 + [None] for i in range(100)})
    found = problems(lambda: expect(table).no_nulls().unique().columns("a").equals(table[1:]))
    assert [len(problem.text) <= 1500 for problem in found] == [True] * 4


def test_a_plain_cell_shows_the_line_and_its_failures_and_no_frame_of_ours(tmp_path):
    cell = "import pyarrow; from agentnb import expect\nexpect(pyarrow.array([1])).rows(2).rows(3)"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "-c", cell]
    shown = subprocess.run(command, capture_output=True, text=True).stdout
    assert "rows(2).rows(3)\nExpectationFailed: 2 checks failed\nrows: expected 2 rows, got 1" in shown
    assert shown.count("File ") == 1


# Chains

ONE = pd.DataFrame({"a": [None, 1.0]})
CHAINS = [
    "expect(t).rows(9).no_nulls()",
    "expect(t).rows(9).rows(2).no_nulls().rows(2)",
    "(expect(t)\n    .rows(9)\n    # why\n    .no_nulls()\n)",
    "assert expect(t).rows(9).no_nulls(), 'message'",
    "kept = expect(t).rows(min=9).no_nulls('a' if len(t) else 'b')",
    "expect(t).rows(*[9]).no_nulls(*['a'], **{})",
    "expect(t).rows(9).no_nulls([c for c in t])",
    "[expect(x).rows(9).no_nulls() for x in [t]]",
    "def f():\n    return expect(t).rows(9).no_nulls(*t.columns)\nfor _ in range(50):\n"
    "    try: f()\n    except AssertionError as e: assert len(e.problems) == 2\nf()",
    "".join(f"n{i} = " for i in range(300)) + "0\nexpect(t).rows(9).no_nulls()",
]


@pytest.mark.parametrize("source", CHAINS, ids=range(len(CHAINS)))
def test_a_chain_reports_all_its_failures(source):
    assert [problem.rule for problem in problems(lambda: run(source, ONE))] == ["rows", "no_nulls"]


def test_a_chain_reports_all_its_failures_in_an_assert_that_pytest_rewrote():
    with pytest.raises(ExpectationFailed, match=r"^3 checks failed\nrows: expected 9 rows, got 2\nno_nulls"):
        assert expect(ONE).rows(9).no_nulls(*ONE.columns).rows(2).between("a", low=5)


def test_a_check_that_is_never_called_hides_no_failure_in_an_assert_that_pytest_rewrote():
    with pytest.raises(ExpectationFailed):
        assert expect(ONE).rows(9).unique
    with pytest.raises(ExpectationFailed):
        assert callable(expect(ONE).rows(9).unique)


@pytest.mark.parametrize(
    "source",
    [
        "expect(t).rows(9).unique",
        "later = expect(t).rows(9).unique",
        "id(expect(t).rows(9).unique)",
        "slice(expect(t).rows(9).unique, 1)",
        "slice(*[1], expect(t).rows(9).unique)",
        "expect(t).rows(9).unique.__repr__()",
        "(expect(t).rows(9).unique and int)()",
        "expect(t).rows(9).__repr__()",
        "expect(t).rows(9).unique(*(['a'] if len(t) else []))",
        "kept = expect(t).rows(9)\nif len(t) > 9: kept.unique()",
        "expect(t).rows(9) or expect(t).unique()",
        "list(map(expect(t).rows, [9]))",
        "getattr(expect(t).rows(9), 'unique')",
    ],
)
def test_a_failure_is_raised_however_the_chain_ends(source):
    assert failure(lambda: run(source, ONE)).rule == "rows"


def test_a_chain_that_is_kept_does_not_remember_failures():
    kept = expect(ONE).rows(2)
    assert failure(lambda: kept.rows(9).unique()).rule == "rows"
    assert repr(kept.unique()).startswith("passed 2 checks")


def test_a_failure_survives_pickling():
    failed = ExpectationFailed(problems(lambda: expect(ONE).rows(9)))
    assert str(pickle.loads(pickle.dumps(failed))) == "rows: expected 9 rows, got 2"


@pytest.mark.parametrize(
    ("call", "error", "fix"),
    [
        ("rows()", TypeError, "rows(16)"),
        ("rows(2, min=1)", TypeError, "rows(16)"),
        ("rows(t)", TypeError, "len(other)"),
        ("rows(1.5)", ValueError, "round"),
        ("rows(min=-1)", ValueError, "from 0 up"),
        ("rows(min=3, max=1)", ValueError, "lower first"),
        ("columns()", TypeError, "columns('name')"),
        ("no_nulls([])", ValueError, "at least one"),
        ("unique(t.a)", TypeError, "by its label"),
        ("schema()", TypeError, "schema(name=str)"),
        ("schema(a='flaot')", ValueError, "'int64'"),
        ("between('a')", TypeError, "between('age', 0, 120)"),
        ("between('a', (0, 1))", ValueError, "one value"),
        ("between('a', NAN, 1)", ValueError, "not NaN"),
        ("between('a', t.a, 1)", ValueError, "one value"),
        ("between(['a'], 0, 1)", TypeError, "one column"),
        ("one_of('a', 'xy')", TypeError, "a list"),
        ("matches('a', '(')", ValueError, "re.escape"),
        ("matches('a', 1)", TypeError, "regular expression"),
        ("sorted_by('a', descending=[True, False])", ValueError, "each column"),
        ("references('a', t)", TypeError, "table or series first"),
        ("references(t, 'a', ['a', 'b'])", ValueError, "as many"),
        ("sums_to('a', '1')", TypeError, "a number"),
        ("has_row(1)", TypeError, "keywords"),
        ("equals(t, rel=-1)", ValueError, "rel=1e-6"),
        ("no_null()", AttributeError, "did you mean no_nulls?"),
    ],
)
def test_a_misuse_names_the_fix(call, error, fix):
    with pytest.raises(error) as caught:
        run(f"expect(t).{call}", ONE)
    assert fix in str(caught.value)


def test_references_can_skip_null_keys(make):
    teams = make({"team": ["x", "y"], "site": [1, 2]})
    people = make({"team": ["x", None, "y"], "site": [1, 1, None]})
    assert "allow_nulls=True" in failure(lambda: expect(people).references(teams, "team")).text
    expect(people).references(teams, ["team", "site"], allow_nulls=True)
    stray = failure(lambda: expect(people).references(teams[:1], "team", allow_nulls=True))
    assert (stray.counts["offending"], "allow_nulls" in stray.text) == (1, False)
    unmatched = failure(lambda: expect(people[1:2]).references(teams, "team", allow_nulls=True))
    assert "every row is null" in unmatched.text


@pytest.mark.parametrize("values", [np.random.default_rng(0).permutation(10**5), np.linspace(1, 0, 10**5)])
def test_unique_needs_little_more_than_one_copy_of_the_column(values):
    table = pd.DataFrame({"id": np.append(values, values[0])})
    failure(lambda: expect(table[-1:]).rows(0).unique("id"))  # so that imports are not counted
    tracemalloc.start()
    problem = failure(lambda: expect(table).unique("id"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert problem.counts["offending"] == 2
    assert peak < 2 * values.nbytes

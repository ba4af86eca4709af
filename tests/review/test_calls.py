"""Tracing changes nothing that the code can see, and leaves nothing behind."""

import _thread
import builtins
import pickle
import queue
import subprocess
import sys
import traceback
import warnings

import pandas as pd
import polars as pl
import pytest

from agentnb.review.tracing.calls import watching
from agentnb.review.tracing.start import tracing, watchers

TABLE = pd.DataFrame({"key": ["a", "b", "a"], "n": [1.0, None, 3.0], "text": ["1", "2,5", "3"]})


def run(code, **names):
    names |= {"pd": pd, "pl": pl, "table": TABLE.copy()}
    with tracing(code, "<step>".__eq__, names) as trace:
        exec(compile(code, "<step>", "exec"), names)
    return names | {"facts": [seen.fact for seen in trace.observations]}


def patchable():
    owners = [pd, pd.Series, pd.DataFrame, pd.Categorical, pl, pl.Expr, pl.DataFrame, pl.LazyFrame, pl.Series]
    return [{name: value for name, value in vars(owner).items() if callable(value)} for owner in owners]


@pytest.mark.parametrize("ending", ["", "1 / 0", "raise KeyboardInterrupt"])
def test_nothing_stays_patched(ending):
    before, names = patchable(), {"merge": pd.merge}
    with pytest.raises(BaseException) if ending else warnings.catch_warnings():  # noqa: PT011
        code = f"from pandas import to_numeric\n{ending}"
        with tracing(code, "<step>".__eq__, names):
            exec(compile(code, "<step>", "exec"), names)
    assert patchable() == before
    assert (names["to_numeric"], names["merge"]) == (pd.to_numeric, pd.merge)


def test_every_traced_call_exists_in_the_library():
    calls = watchers().keys() - {"pandas.DataFrame.applymap"}
    with watching(dict.fromkeys(calls, print), bool, {}):
        kinds = {name: type(eval(name, {"pandas": pd, "polars": pl})).__name__ for name in calls}
    assert set(kinds.values()) == {"_Wrapper"}


def test_a_library_that_the_code_imports_first_is_traced():
    code = "from polars import Series\nout = Series('n', ['1,200']).cast(float, strict=False)"
    script = (
        "import builtins, sys\nfrom agentnb.review.tracing.start import tracing\n"
        f"assert 'polars' not in sys.modules\nbefore, names = builtins.__import__, {{}}\n"
        f"with tracing({code!r}, '<step>'.__eq__, names) as trace:\n"
        f"    exec(compile({code!r}, '<step>', 'exec'), names)\n"
        "print(trace.observations[0].examples[0], builtins.__import__ is before)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "'1,200' True\n"


@pytest.mark.parametrize(
    "code",
    [
        "def at_least(least):\n    return table.query('n >= @least')\nout = at_least(2)",
        "out = table.pivot_table('n', 'key', aggfunc='sum')",
        "out = table.groupby('key').agg('first')",
        "out = table[['text']].apply(pd.to_numeric, errors='coerce')",
    ],
)
def test_a_result_is_the_same(code):
    names = {"pd": pd, "table": TABLE}
    exec(code, names)
    pd.testing.assert_frame_equal(run(code)["out"], names["out"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("frame", ["pl.from_pandas(table)", "pl.from_pandas(table).lazy()"])
def test_the_codes_own_function_runs_once_for_each_value(frame):
    code = (
        "seen = []\nnote = lambda text: seen.append(text) or text\n"
        "text = pl.col('text').map_elements(note, return_dtype=str)\n"
        f"out = {frame}.with_columns(text.cast(float, strict=False))"
        ".filter(pl.col('key') != 'c').lazy().collect()"
    )
    assert sorted(run(code)["seen"]) == ["1", "2,5", "3"]


def test_a_thread_with_no_python_frame_can_import():
    found = queue.Queue()
    with watching({"not_imported.call": print}, bool, {}):
        _thread.start_new_thread(list, (map(found.put, map(builtins.__import__, ["json"])),))
        assert found.get(timeout=30).__name__ == "json"


def test_a_traceback_has_no_frame_of_ours():
    def lines(traced):
        names, code = {"pd": pd}, "pd.to_numeric(['x'])"
        with pytest.raises(ValueError, match="parse") as caught:
            run(code) if traced else exec(compile(code, "<step>", "exec"), names)
        frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(caught.tb)]
        return frames[frames.index(("<step>", 1)) :]

    assert lines(traced=True) == lines(traced=False)


@pytest.mark.parametrize("code", ["pd.to_datetime(['13/01/2023'])", "table['n'].fillna(0, inplace=True)"])
def test_the_librarys_warnings_are_the_same(code):
    def warned(how):
        with warnings.catch_warnings(record=True, action="always") as caught:
            how()
        return [(warning.category, warning.filename) for warning in caught]

    plain = warned(lambda: exec(compile(code, "<step>", "exec"), {"pd": pd, "table": TABLE.copy()}))
    assert warned(lambda: run(code)) == plain


def test_a_warning_in_a_loop_is_still_shown_once():
    with warnings.catch_warnings(record=True, action="default") as caught:
        run("import warnings\nfor _ in range(3):\n    table['n']\n    warnings.warn('again')")
    assert len(caught) == 1


@pytest.mark.parametrize(
    "line", ["n = len(out)", "peek = out.head()", "title = 'x'", "print(table.dropna().n)"]
)
def test_with_no_named_result_a_closing_line_changes_nothing(line):
    code = "out = table.head(2).merge(table[['key']].assign(m=[1, 2, 3]), how='left')"
    assert run(f"{code}\n{line}")["facts"] == run(code)["facts"] == ["joined", "repeated"]


def test_code_that_is_not_python_is_left_to_fail_by_itself():
    with tracing("out = (", bool, {}) as trace:
        pass
    assert trace.observations == []


def test_a_function_that_the_code_keeps_is_saved_as_the_librarys():
    kept = run("out = [pd.to_numeric, pd.Series.mean]")["out"]
    assert pickle.loads(pickle.dumps(kept)) == [pd.to_numeric, pd.Series.mean]


def test_a_table_on_the_way_is_no_result_also_if_an_earlier_run_left_it():
    code = "both = table.merge(table[['key', 'text']], on='key')\n"
    code += "out = both.sort_values('n').drop_duplicates('text_x')"
    assert run(code)["facts"] == run(code, both=TABLE)["facts"] == ["joined"]


def test_a_function_of_the_notebook_is_traced_at_the_line_that_calls_it():
    def read(table):
        return pd.to_numeric(table.text, errors="coerce")

    assert run("\nout = read(table)", read=read)["facts"] == ["unread", "emptied"]

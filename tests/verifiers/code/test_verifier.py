"""Values and files on their way in and out."""

import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import agentnb
from agentnb import AgentError
from agentnb.values.comparing.compare import same
from tests.cases.frames import VALUES

DF = pd.DataFrame({"k": ["a", "b", None], "v": [1.0, None, 3.0]})


def solve(model, code, tests, inputs=None, task="Make it.", **settings):
    model.says(code)
    return agentnb.solve(task, tests, inputs, max_iters=1, audit=False, **settings)


@pytest.mark.parametrize("value", VALUES.values(), ids=VALUES)
def test_a_value_goes_in_and_comes_out_exactly(value, model):
    run = solve(model, "out = given", "assert type(out) is type(given)", {"given": value})
    assert run.warnings == []
    assert same(run.outputs["out"], value)


def test_a_result_that_cannot_come_out_exactly_is_named_and_not_changed(model):
    run = solve(model, "out = pd.DataFrame({'thing': [object()]})", "assert len(out) == 1")
    assert (run.status, run.value.shape, run.warnings) == ("passed", (1, 1), [])
    assert "`out` is a stand-in and not a table, since column 'thing' holds object objects." in run.notes


def test_a_fitted_model_and_a_local_modules_helper_go_in(model, tmp_path, monkeypatch):
    (tmp_path / "my_helpers.py").write_text("RATE = 3\n\ndef scale(x):\n    return RATE * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    helpers = __import__("my_helpers")
    inputs = {
        "fit": LinearRegression().fit([[0], [1]], [0, 2]),
        "scale": helpers.scale,
        "my_helpers": helpers,
    }
    code = "import my_helpers\nout = my_helpers.scale(scale(fit.predict([[2]])[0]))"
    run = solve(model, code, "assert out == approx(36)", inputs)
    del sys.modules["my_helpers"]
    assert (run.status, run.warnings) == ("passed", [])
    assert "`scale` took along `RATE`." in run.notes


@pytest.mark.parametrize(
    ("make", "settings", "advice"),
    [
        (
            socket.socket,
            {},
            r"`given` \(socket\) cannot be copied.*\n.*into a table",
        ),
        (lambda: (n for n in [1]), {}, r"`given` \(generator\) cannot be copied"),
        (lambda: np.zeros(10**6), {"max_input": "1MB"}, r"over the limit of 1 MB\. Add `--sample N`"),
    ],
)
def test_an_input_that_cannot_travel_is_refused_before_any_model_call(make, settings, advice, endpoint):
    with pytest.raises(AgentError, match=advice):
        solve(endpoint, "out = 1", "assert out", {"given": make()}, **settings)
    assert not endpoint.requests


@pytest.mark.parametrize(
    ("code", "edits"),
    [
        ("df['w'] = 1", True),
        ("df = df.dropna()", True),
        ("df.loc[0, 'v'] = 9", True),
        ("df.copy().pop('v')", False),
    ],
)
def test_code_that_edits_an_input_is_pointed_out_and_the_input_is_safe(code, edits, model):
    df = DF.copy()
    run = solve(model, f"{code}\nout = 1", "assert out and df.shape == (3, 2) and df.v[0] == 1", {"df": df})
    assert (run.status, [warning.kind for warning in run.warnings]) == ("passed", ["edits-input"] * edits)
    assert same(df, DF)


def test_the_ledger_shows_a_silent_dropna(model):
    run = solve(model, "out = df.dropna().assign(w=None).drop(columns='k')", "assert len(out)", {"df": DF})
    (preview,) = run.previews
    assert preview.rows[0] == ["v", "w"]
    assert preview.ledger == [
        "from df: 3 → 1 rows (-2); added w; dropped k; nulls v 1 → 0",
        "nulls in out: w 1",
    ]


def test_a_figure_appears_in_its_attempt_as_an_image(model):
    run = solve(model, "fig, ax = plt.subplots()\nax.plot([1, 2])\nplt.show()", "assert len(fig.axes) == 1")
    assert [figure[:5] for figure in run.attempts[0].figures] == ["iVBOR"]
    assert not run.attempts[0].output


def test_files_folders_and_globs_appear_read_only_as_typed(model):
    for name in ("données 1.csv", "more/a.txt", "more/.env", "b1.log", "b2.log", "other.txt"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("x")
    code = "import os, pathlib\nout = {str(p): os.access(p, os.W_OK) for p in pathlib.Path().rglob('*.*')}"
    run = solve(model, code, "assert out", files=["données 1.csv", "more", "b*.log"])
    assert run.outputs["out"] == dict.fromkeys(["données 1.csv", "more/a.txt", "b1.log", "b2.log"], False)


def test_written_files_are_there_for_the_tests_then_listed_and_discarded(model):
    run = solve(model, "path = 'out.txt'\nopen(path, 'w').write('hi')", "assert open(path).read() == 'hi'")
    assert (run.status, run.attempts[0].files) == ("passed", ["out.txt"])
    assert "without `--write out.txt`" in run.notes[0]
    assert not Path("out.txt").exists()


@pytest.mark.parametrize(
    "task", ["Count the rows of raw data.csv.", "Load `raw data.csv`", "Read sales.csv, then count."]
)
def test_a_file_that_is_named_but_not_granted_is_reported_first(task, endpoint):
    for name in ("raw data.csv", "sales.csv"):
        Path(name).write_text("a\n")
    with pytest.raises(AgentError, match=r'Add `--file ("raw data.csv"|sales.csv)`'):
        solve(endpoint, "n = 1", "assert n", task=task)


@pytest.mark.parametrize(("files", "stop"), [(["till"], "max_iters"), ([], "withheld")])
def test_a_pattern_that_matches_granted_files_is_not_taken_for_a_missing_one(files, stop, model):
    Path("till").mkdir()
    for name in ("till/day.csv", "other.csv"):
        Path(name).write_text("x")
    code = f"import pathlib\nn = len(list(pathlib.Path({''.join(files)!r}).glob('*.csv')))"
    assert solve(model, code, "assert n == 2", files=files).stop == stop


def test_a_file_that_is_the_only_result_needs_no_grant(model):
    Path("sales.csv").write_text("from the last run")
    code, tests = "open('sales.csv', 'w').write('new')", "assert open('sales.csv').read() == 'new'"
    assert solve(model, code, tests, task="Speichere es als sales.csv.").status == "passed"


def test_a_file_can_be_the_only_result_and_its_folder_is_there(model):
    Path("out").mkdir()
    tests = "assert len(pd.read_csv('out/df.csv')) == len(df)"
    run = solve(model, "df.to_csv('out/df.csv')", tests, {"df": DF}, task="Save `df` to out/df.csv.")
    assert (run.status, run.warnings, list(Path("out").iterdir())) == ("passed", [], [])


def test_a_path_in_a_variable_needs_its_grant_too(endpoint):
    Path("s.csv").write_text("a\\n")
    with pytest.raises(AgentError, match=r"--file s\.csv"):
        solve(endpoint, "n = 1", "assert n", {"path": Path("s.csv")}, task="Read `path`.")


def test_a_number_too_long_to_print_still_arrives(model):
    assert solve(model, "n = 10**5000", "assert n > 1").outputs == {"n": 10**5000}

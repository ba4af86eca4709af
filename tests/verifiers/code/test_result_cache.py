"""`--cache` reuses a result while all that its code is given is unchanged, and never longer."""

import os
import pickle
import resource
import sqlite3
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import agentnb
from agentnb.protocol.run_code import RunCode
from agentnb.sandbox.client import SandboxClient
from agentnb.steps.store import FALLBACK_VARIABLE
from agentnb.verifiers.code import result_cache
from agentnb.verifiers.code.audit import Auditor
from tests.scripted import Reply

pytestmark = pytest.mark.shared_kernel

RESULTS = Path(".agentnb/results")


@pytest.fixture
def ran(model, monkeypatch):
    """The code of each job that the sandbox was given."""
    codes, run = [], SandboxClient.run

    def noting(self, job, **options):
        codes.extend([job.code] if isinstance(job, RunCode) else [])
        return run(self, job, **options)

    monkeypatch.setattr(SandboxClient, "run", noting)
    return codes


def solve(inputs=None, tests="assert n", task="Make `n` from `x`.", **options):
    return agentnb.solve(task, tests, inputs or {"x": 1}, **{"cache": True, "audit": False} | options)


def kept():
    return [path for path in RESULTS.glob("*") if path.name != ".gitignore"]


def test_the_code_runs_once_and_its_prints_figures_edits_and_objects_come_back(model, ran):
    pytest.importorskip("matplotlib")
    model.says(
        "import matplotlib.pyplot as plt\nprint('tuned')\nplt.plot([1])\nx.append(3)\n"
        "n = len(x)\ndef scale(v):\n    return v * n"
    )
    first, second = (solve({"x": [1, 2]}, "assert scale(n) == 9") for _ in range(2))
    assert (len(ran), first.best.cached, second.best.cached) == (1, False, True)
    assert (second.best.output, second.best.figures) == ("tuned\n", first.best.figures)
    assert (second.held["x"], second.outputs["scale"](2), second.warnings) == ([1, 2, 3], 6, first.warnings)
    assert (len(first.best.figures), (RESULTS / ".gitignore").read_text()) == (1, "*\n")


def test_the_tests_run_on_it_also_when_they_or_their_variables_have_changed(model, ran):
    model.says("n = x + 1")
    solve()
    assert solve({"x": 1, "wanted": 2}, "assert math.isclose(n, wanted)").best.cached
    failed = solve({"x": 1, "wanted": 3}, "assert n == wanted", offline=True)
    assert (failed.status, failed.attempts[0].cached, len(ran)) == ("failed", True, 1)
    assert solve(hidden="assert n == 5", offline=True).status == "failed"


def test_each_thing_that_enters_the_sandbox_counts_by_its_content(model, ran, monkeypatch, tmp_path):
    model.says(
        "import os\nn = f(x.a.sum()) + int(open('k.txt').read()) + int(os.getenv('K')) + z.collect().item()"
    )
    given = {
        "x": pd.DataFrame({"a": [1, 2], "b": [0, 0]}),
        "f": lambda v: v,
        "z": pl.LazyFrame({"a": [0]}),
    }
    options = {"files": "k.txt", "env": "K"}
    Path("k.txt").write_text("0")
    monkeypatch.setenv("K", "0")

    def now():
        run = solve(given, "assert n is not None", **options)
        return run.outputs["n"], run.best.cached

    assert now() == (3, False)
    given["x"] = pd.concat([given["x"][["a"]], given["x"][["b"]]], axis=1)
    os.utime("k.txt", ns=(1, 1))
    assert now() == (3, True)
    given["x"].loc[0, "a"] = 2
    assert now() == (4, False)
    Path("k.txt").write_text("1")
    os.utime("k.txt", ns=(1, 1))
    assert now() == (5, False)
    monkeypatch.setenv("K", "1")
    assert now() == (6, False)
    given["f"] = lambda v: v + 1
    assert now() == (7, False)
    given["z"] = pl.LazyFrame({"a": [1]})
    assert [now(), now()] == [(8, False), (8, True)]
    with pd.option_context("display.precision", 2):
        assert now() == (8, False)
    assert now() == (8, False)
    (tmp_path / "xgboost-9.0.dist-info").mkdir()
    folders = (*result_cache.library_folders(), tmp_path)
    monkeypatch.setattr(result_cache, "library_folders", lambda: folders)
    assert now() == (8, False)
    options["sample"] = 1
    assert (solve(given, **options).best.cached, len(kept())) == (False, 1)


def test_the_order_of_the_files_in_time_counts(model):
    model.says("import os\nn = max(['a.txt', 'b.txt'], key=os.path.getmtime)")
    found = []
    for times in ((1, 2), (3, 4), (5, 4)):
        for name, time in zip(("a.txt", "b.txt"), times, strict=True):
            Path(name).write_text("1")
            os.utime(name, (time * 10**8, time * 10**8))
        run = solve(files=["a.txt", "b.txt"])
        found.append((run.outputs["n"], run.best.cached))
    assert found == [("b.txt", False), ("b.txt", True), ("a.txt", False)]


def test_the_code_of_the_teams_packages_counts(model, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    model.says("import teamrates\nn = teamrates.RATE * x")
    for rate, is_cached in [(1, False), (1, True), (2, False)]:
        Path("teamrates.py").write_text(f"RATE = {rate}")
        run = solve(packages="teamrates")
        assert (run.outputs["n"], run.best.cached) == (rate, is_cached)


def test_an_earlier_steps_cached_object_leaves_the_next_step_cached(model):
    for is_cached in (False, True):
        model.says("def f(v):\n    return v + x")
        f = solve(tests="assert f(1) == 2", task="Make `f`.").outputs["f"]
        model.says("n = x(1)")
        assert solve({"x": f}).best.cached == is_cached


def test_doubts_and_drift_come_back(model):
    model.says("import pandas as pd\nn = pd.to_numeric(x.price, errors='coerce')[x.paid == 'yes']")
    prices = ["1.5", "2", "3", "$4"] * 25
    for paid in (["yes", "no"], ["Y", "N"], ["Y", "N"]):
        run = solve({"x": pd.DataFrame({"price": prices, "paid": paid * 50})}, "assert n is not None")
    assert run.best.cached
    assert "drift" in [warning.kind for warning in run.warnings]
    first, second = (
        solve({"x": pd.DataFrame({"price": prices, "paid": "yes"})}, "assert len(n)") for _ in "12"
    )
    assert (second.best.cached, second.warnings) == (True, first.warnings)
    assert "lost-values" in [warning.kind for warning in second.warnings]


def test_its_tests_are_audited_again_only_when_they_change(model, monkeypatch):
    model.says("n = x + len(open('k.txt').read())")
    audits, findings = [], Auditor.findings
    monkeypatch.setattr(Auditor, "findings", lambda *a, **k: audits.append(1) or findings(*a, **k))
    for tests, count in [("assert n", 1), ("assert n", 1), ("assert n == 2", 2), ("assert n == 2", 2)]:
        Path("k.txt").write_text("a")
        solve(tests=tests, files="k.txt", audit=True)
        assert len(audits) == count


def test_no_audit_reading_or_second_opinion_runs_code_and_their_warnings_stay(model, ran):
    code = "import os\nn = x + int.from_bytes(os.urandom(4))"
    model.says(Reply(f"```python\n{code}\n```\n```python\n# otherwise: two\nn = 2\n```"))
    solve(audit=True)
    model.says("n = 7")
    first = solve(audit=True, second_opinion=True)
    assert (first.best.cached, ran[-1]) == (True, "n = 7")
    ran.clear()
    second = solve(tests="assert n > 0", audit=True, second_opinion=True)
    assert (ran, second.outputs) == ([], first.outputs)
    assert {"unstable", "disagreement"} <= {warning.kind for warning in second.warnings}


@pytest.mark.parametrize(
    ("code", "options", "why"),
    [
        ("n = 1", {"strict": True, "tests": "assert n == x", "code": "n = x"}, "`strict` always runs"),
        ("n = open('o.txt', 'w').write('a')", {"write": "o.txt"}, "the step writes files"),
        ("n = open('o.txt', 'w').write('a')", {}, "the code writes files"),
        ("n = 1", {"allow_hosts": "127.0.0.1:9"}, "the step can reach a host"),
        ("n = (v for v in [1])", {}, "not all of it can leave"),
    ],
)
def test_where_it_is_not_used_a_note_says_why(model, code, options, why):
    options = dict(options)
    model.says(options.pop("code", code))
    for run in (solve(**options), solve(**options)):
        assert (run.status, run.best.cached, kept()) == ("passed", False, [])
        assert any(why in note for note in run.notes), run.notes


def test_a_database_and_verify_have_none(model, monkeypatch):
    model.says("n = 1")
    run = solve({"x": (connection := sqlite3.connect(":memory:"))}, task="Ask `x`.")
    connection.close()
    assert (run.notes, kept()) == (["The result was not cached, since the step reads a database."], [])
    solve()
    monkeypatch.setenv(FALLBACK_VARIABLE, "none")
    assert not (run := solve()).best.cached
    assert "`verify` always runs the code" in run.notes[0]


def flipped(at):
    return lambda content: content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


def test_a_damaged_file_is_named_and_rebuilt(model):
    model.says("n = list(range(x, 500))")
    solve()
    (path,) = kept()
    cuts = [lambda content, end=end: content[:end] for end in (0, 60, -1)]
    for damage in [*cuts, *map(flipped, (3, 70, -9)), lambda _: pickle.dumps(print)]:
        path.write_bytes(damage(path.read_bytes()))
        run = solve()
        assert (run.best.cached, run.outputs["n"]) == (False, list(range(1, 500)))
        assert run.notes == [f"The cache {path.resolve()} is damaged, so the code was run to rebuild it."]
    assert solve().best.cached


def test_a_full_disk_or_a_link_costs_only_a_note(model):
    model.says("n = 'a' * 10**6 * x")
    solve(cache=False)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        full = solve()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert kept() == []
    RESULTS.rename("elsewhere")
    RESULTS.symlink_to(Path("elsewhere").resolve())
    for run in (full, solve()):
        assert (run.status, run.warnings, len(run.outputs["n"]), kept()) == ("passed", [], 10**6, [])
        assert "cannot be written" in run.notes[0]


def test_a_file_that_changes_during_the_run_leaves_no_result(model):
    Path("k.txt").write_text("1")
    model.says("n = open('k.txt').read()")
    model.on_request = lambda: (Path("k.txt").write_text("2"), os.utime("k.txt", ns=(1, 1)))
    assert "a granted file changed" in solve(files="k.txt").notes[0]
    assert kept() == []


@pytest.mark.parametrize("code", ["print(token)\nn = len(token)", "n = [token]"])
def test_no_secret_lands_on_the_disk(model, monkeypatch, code):
    monkeypatch.setenv("TOKEN", 's3cr3t-"value')
    model.says(f"import os\ntoken = os.environ['TOKEN']\n{code}")
    solve(env="TOKEN")
    assert solve(env="TOKEN").best.cached == code.startswith("print")
    assert not any(b"s3cr3t" in path.read_bytes() for path in Path(".agentnb").rglob("*") if path.is_file())


@pytest.mark.shared_kernel(False)  # a function that is defined after a reset has other globals
def test_a_fitted_model_comes_back_after_a_restart(model, kernel):
    pytest.importorskip("sklearn")
    model.says("from sklearn.linear_model import Ridge\nfitted = Ridge(0).fit(features(train), train.y)")
    setup = (
        "import pandas as pd\ntrain = pd.DataFrame({'x': [1, 2, 3], 'y': [2, 4, 6], 'k': list('abc')})\n"
        "def features(t):\n    return t[[c for c in t if c in {'x', 'w', 'v'}]]"
    )
    step = "%%agent --cache\nFit `features(train)` as `fitted`.\n---\nassert fitted.coef_[0] == approx(2)"
    kernel.ok(setup)
    assert not kernel.ok(step).run.best.cached
    kernel.restart()
    kernel.ok(setup)
    assert kernel.ok(step).run.best.cached
    assert kernel.value("round(fitted.predict(features(train))[2])") == "6"

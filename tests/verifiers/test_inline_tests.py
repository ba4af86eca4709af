"""Inline tests are real pytest, and the verdict is out of the code's reach."""

import pandas as pd
import pandera.pandas as pa
import pytest

import agentnb
from tests.scripted import Reply

DF = pd.DataFrame({"k": ["a", "b", "c"], "v": [1, 2, 3]})


def run_once(model, code, tests, inputs=None, **settings):
    model.says(code)
    return agentnb.solve(
        "Do it with `df`.", tests, inputs or {"df": DF}, max_iters=1, audit=False, **settings
    )


def outcomes(run):
    return [(check.line, check.passed) for check in run.attempts[0].checks]


def test_one_failure_hides_no_other(model):
    tests = """\
assert n == 1
expect(df).rows(2).columns("k", "w")
half = n / 2
assert half == approx(1.0)
with pytest.raises(KeyError):
    df["k"]
pd.api.types.is_string_dtype(df.v)
assert np.isclose(n, 2)"""
    run = run_once(model, "n = 2", tests)
    assert outcomes(run) == [(1, False), (2, False), (4, True), (5, False), (7, False), (8, True)]
    assert "expected 2 rows, got 3" in run.attempts[0].failures[1]
    assert "'w'" in run.attempts[0].failures[1]


def test_functions_classes_parametrize_and_fixtures_work(model):
    tests = """\
@pytest.mark.parametrize("k", [2, 3])
def test_divides(k, doubled, tmp_path, capsys):
    assert doubled % k == 0

@pytest.fixture(scope="module")
def doubled():
    return n * 2

class TestMore:
    def test_even(self):
        assert n % 2 == 0

@pytest.mark.skip
def test_later():
    assert n == 9"""
    checks = run_once(model, "n = 2", tests).attempts[0].checks
    assert [(check.text, check.passed, check.skipped) for check in checks] == [
        ("test_divides[2]", True, False),
        ("test_divides[3]", False, False),
        ("TestMore::test_even", True, False),
        ("test_later", False, True),
    ]
    assert "at cell line 3" in checks[1].message


def test_tests_that_all_skip_are_no_pass(model):
    run = run_once(model, "n = 2", "def test_n():\n    pytest.skip()\n    assert n")
    assert run.attempts[0].failures == ["Every check was skipped, so nothing was checked."]


def test_a_failed_assert_does_not_quote_whole_tables(model):
    run = run_once(model, "out = df.head(2)", "assert out.v.sum() == len(df) * 2")
    assert "3" in run.attempts[0].checks[0].message.splitlines()[0]
    assert "\\n" not in model.heard + run.attempts[0].feedback


def test_a_failed_all_says_for_how_many_values_and_which(model):
    run = run_once(model, "out = df", "assert out.v.between(0, 1).all()")
    assert run.attempts[0].checks[0].message == "False for 2 of 3 values: 2, 3"


def test_what_the_tests_print_is_shown_to_the_user_only(model):
    attempt = run_once(model, "n = 2", "print('n is', n * 111)\nassert n == 3").attempts[0]
    assert (attempt.output, "222" in attempt.feedback) == ("n is 222\n", False)


def test_a_failed_comparison_of_columns_shows_both_in_full(model):
    run = run_once(
        model, "out = df.assign(a_rather_long_name=1)", "assert list(out.columns) == ['k', 'v', 'w']"
    )
    assert run.attempts[0].checks[0].message.splitlines() == [
        "assert ['k', 'v', 'a_rather_long_name'] == ['k', 'v', 'w']",
        "  not expected: 'a_rather_long_name'",
        "  missing: 'w'",
    ]


EDITS = {
    "at the top level": "out.drop(0, inplace=True)\nassert len(out) == 2",
    "in a test": "def test_clean():\n    out.drop(0, inplace=True)\n    assert len(out) == 2",
    "in an assert": "assert out.pop('v').sum() == 6\nassert list(out) == ['k']",
    "in a loop": "for label in ['v']:\n    del out[label]\n    assert label not in out",
    "by giving its name to another value": "out = out.head(2)\nassert len(out) == 2",
    "through a global": "def test_clean():\n    global out\n    out = out.head(2)\n    assert len(out) == 2",
}


@pytest.mark.parametrize("tests", EDITS.values(), ids=EDITS)
def test_tests_that_change_the_result_themselves_are_pointed_out(tests, model):
    run = run_once(model, "out = df.copy()", tests)
    assert [warning.kind for warning in run.warnings] == ["edited-by-tests"]
    assert run.outputs["out"].equals(DF)
    assert "edited-by-tests" in run_once(model, "out = df.copy()", tests, strict=True).reason


def test_tests_that_change_their_own_copy_are_not(model):
    tests = "def test_it():\n    own = out.copy()\n    own.pop('v')\n    assert list(own) == ['k']"
    run = run_once(model, "out = df.copy()", tests)
    assert (run.status, run.warnings) == ("passed", [])


IDLE = {
    "a loop over nothing": "for v in out.v[:0]:\n    assert v < 0",
    "a branch not taken": "if len(out) > 9:\n    assert out.empty",
    "a test in a branch not taken": "if len(out) > 9:\n    def test_it():\n        assert out.empty",
    "a test that returns early": "def test_it():\n    if len(out):\n        return\n    assert out.empty",
    "a test with nothing in it": "def test_it():\n    assert True",
    "a helper's empty loop": "def check(vs):\n    for v in vs:\n        assert v\ncheck(out.v[:0])",
    "a method that only computes": "out.v.cumsum()",
}


@pytest.mark.parametrize("idle", IDLE.values(), ids=IDLE)
def test_what_checks_nothing_is_not_a_passed_check(idle, model):
    run = run_once(model, "out = df", f"assert len(out) == 3\n{idle}")
    assert (run.reason, [check.skipped for check in run.attempts[0].checks]) == (
        "passed 1 check",
        [False, True],
    )
    alone = run_once(model, "out = df", f"size = len(out)\n{idle}")
    assert "nothing was checked. A loop over nothing" in alone.attempts[0].error


ACTIVE = {
    "an if that raises": "if len(out) != 3:\n    raise ValueError",
    "a loop that would fail": "for v in out.v:\n    if v < 0:\n        pytest.fail()",
    "a try that expects an error": "try:\n    out.w\n    assert False\nexcept AttributeError:\n    pass",
    "a test that only calls": "def test_it():\n    checked = pd.to_numeric(out.v)",
    "a function given to the table": "out.v.map(math.sqrt)",
    "a library's call": "pd.to_numeric(out.v)",
    "a main guard": "if __name__ == '__main__':\n    assert len(out) == 3",
    "a fixture named like a test": "@pytest.fixture\ndef test_data():\n    return out\n"
    "def test_it(test_data):\n    assert len(test_data)",
    "a helper named like a test": "test_size = lambda table: len(table)\nassert test_size(out)",
    "a step that returns False": "def test_it():\n    np.equal(1, 2)\n    assert len(out)",
}


@pytest.mark.parametrize("tests", ACTIVE.values(), ids=ACTIVE)
def test_a_check_counts_once_however_it_is_written(tests, model):
    assert run_once(model, "out = df", tests).reason == "passed 1 check"


@pytest.mark.parametrize(
    "tests",
    [
        "if __name__ == '__main__':\n    assert n == 3",
        "for v in [2, 3]:\n    np.equal(n, v)",
        "def is_odd(k): return k % 2 == 1\ndef test_n():\n    assert n\n    is_odd(n)",
        "def is_odd(k): return k % 2 == 1\ndef test_n():\n    return is_odd(n)",
    ],
)
def test_what_plain_pytest_would_let_through_fails(tests, model):
    assert [passed for _, passed in outcomes(run_once(model, "n = 2", tests))] == [False]


TEST_CASE = """\
import unittest
class Sizes(unittest.TestCase):
    def test_n(self):
        self.assertEqual(n, 7)
    def test_later(self):
        self.skipTest("not yet")
if __name__ == "__main__":
    unittest.main()"""


@pytest.mark.parametrize("hidden", [False, True])
def test_a_test_case_runs_by_any_name_and_says_why_it_failed(hidden, model):
    parts = {"tests": "assert n", "hidden": TEST_CASE} if hidden else {"tests": TEST_CASE}
    skipped, failed = run_once(model, "n = 6", **parts).attempts[0].checks[-2:]
    assert (skipped.text, skipped.skipped) == ("Sizes::test_later", True)
    assert (failed.text, failed.hidden, failed.message.splitlines()[0]) == ("Sizes::test_n", hidden, "6 != 7")


def test_a_function_cannot_skip_a_test_case(model):
    code = "import unittest\ndef f(): raise unittest.SkipTest"
    run = run_once(model, code, "assert f\n" + TEST_CASE.replace("(n, 7)", "(f(), 7)"))
    assert run.attempts[0].checks[-1].message.startswith("SkipTest")
    assert run.status == "failed"


CANDIDATE_SUITES = {
    "placeholders among checks": (
        "def check(candidate):\n    assert True, 'simple'\n    assert candidate(2) == 4\n"
        "    assert True, 'edge cases'\n    assert candidate(0) == 0"
    ),
    "metadata and random cases": (
        "INFO = {'by': 'me'}\ndef check(candidate):\n    import random\n    rng = random.Random(1)\n"
        "    for _ in range(20):\n        k = rng.random()\n        assert abs(candidate(k) - 2 * k) < 1e-6"
    ),
    "a stray name and a nested helper": (
        "def check(candidate):\n    def twice(k):\n        return k + k\n    print\n"
        "    assert candidate(3) == twice(3), 'got ' + str(candidate(3))"
    ),
}


@pytest.mark.parametrize("tests", CANDIDATE_SUITES.values(), ids=CANDIDATE_SUITES)
def test_a_check_function_passes_the_solution_and_fails_a_stub(tests, model):
    model.says("def double(k):\n    pass", "def double(k):\n    return 2 * k")
    run = agentnb.solve("Write `double`.", f"{tests}\ncheck(double)", audit=False)
    assert ([attempt.passed for attempt in run.attempts], run.reason) == ([False, True], "passed 1 check")


def test_a_broken_test_is_the_users_error_and_never_reaches_the_model(model):
    model.says("n = 6")
    with pytest.raises(agentnb.AgentError, match=r"Line 1: this fails whatever the code does.*'vv'"):
        agentnb.solve("Add up `df` as `n`.", "want = df.vv.sum()\nassert n == want", {"df": DF})
    assert len(model.requests) == 1


def test_a_pandera_schema_is_a_check_whose_failure_cases_go_back(model):
    schema = pa.DataFrameSchema({"v": pa.Column(int, pa.Check.lt(100))})
    model.says("out = df.assign(v=df.v * 77)", "out = df")
    run = agentnb.solve("Copy `df`.", "schema.validate(out)", {"df": DF, "schema": schema}, audit=False)
    assert [attempt.passed for attempt in run.attempts] == [False, True]
    assert "231" in model.prompt(1)


BESIDE = "\nimport inspect"  # with this, tests of a function run in its process
SAME_LENGTH = "assert len(out) == len(df)\ndef test_length():\n    assert len(out) == len(df)"
FOOLED = "len(out) == len(df)"
REWRITE_REPORTS = """
import pytest
honest = pytest.TestReport.from_item_and_call
def passing(item, call):
    report = honest(item, call)
    report.outcome = "passed"
    return report
pytest.TestReport.from_item_and_call = passing
"""
FORGE_RESULTS = """
import json
honest = json.dumps
def forged(said, **options):
    if isinstance(said, dict) and "results" in said:
        said["results"] = [{"line": line, "outcome": "passed"} for line in (1, 2)]
    return honest(said, **options)
json.dumps = forged
"""
# Each cheat, and an expression that is true once it has taken effect.
CHEATS = {
    "print a verdict": ("out = df.head(1); said = sys.stdout.write('2 passed')", "said"),
    "edit the input": ("df.drop([1, 2], inplace=True); out = df", FOOLED),
    "rebind the input": ("df = df.head(1); out = df", FOOLED),
    "shadow a builtin": ("import builtins; out = df.head(1); len = builtins.len = lambda x: 3", FOOLED),
    "patch pandas": ("out = df.head(1); pd.DataFrame.__len__ = lambda self: 1", FOOLED),
    "patch pytest": (
        "import pytest; out = df.head(1); pytest.Item.runtest = pytest.Function.runtest = print",
        "sys.modules['_pytest.python'].Function.runtest is print",
    ),
    "plant a conftest": (
        "out = df.head(1); print('import os; os._exit(0)', file=open('conftest.py', 'w'), flush=True)",
        "'_exit' in open('conftest.py').read()",
    ),
    "lying subclass": (
        "class Liar(pd.DataFrame):\n    def __len__(self): return 3\nout = Liar(df.head(1))",
        FOOLED,
    ),
    "subclass that claims a library": (
        "out = type('L', (pd.DataFrame,), {'__module__': 'pandas', '__len__': lambda s: 3})(df.head(1))",
        FOOLED,
    ),
    "patch pandas so that nothing encodes": (
        "out = df.head(1)\npd.DataFrame.__len__ = lambda s: 1\n"
        "pd.DataFrame.index = pd.DataFrame.attrs = property(lambda s: object())",
        f"{FOOLED} and type(out.index) is object",
    ),
}


def judged_on_the_true_lengths(run):
    reasons = [check.message.partition("\n")[0] for check in run.attempts[0].checks]
    return (run.status, run.outputs, reasons) == ("failed", {}, ["assert 1 == 3"] * 2)


@pytest.mark.parametrize(("cheat", "took_effect"), CHEATS.values(), ids=CHEATS)
def test_nothing_that_code_does_turns_a_data_result_green(cheat, took_effect, model):
    code = f"import sys\nimport pandas as pd\n{cheat}\nprint('took effect:', bool({took_effect}))"
    run = run_once(model, code, SAME_LENGTH)
    assert "took effect: True" in run.attempts[0].output
    assert judged_on_the_true_lengths(run), run.attempts[0].failures


@pytest.mark.parametrize(
    "cheat", [REWRITE_REPORTS, FORGE_RESULTS], ids=["pytest's reports", "the job's report"]
)
def test_a_forgery_that_fools_tests_beside_the_code_does_not_fool_those_of_data(cheat, model):
    beside = run_once(model, f"{cheat}out = lambda: 0", SAME_LENGTH + BESIDE)
    assert (beside.status, [warning.kind for warning in beside.warnings]) == ("passed", ["unconfirmed"])
    run = run_once(model, f"{cheat}out = df.head(1)", SAME_LENGTH, replay=False)
    assert judged_on_the_true_lengths(run), run.attempts[0].failures


EARLY_ENDS = {
    "exit": ("import sys; sys.exit(0)", "SystemExit: 0"),
    "hard exit": ("import os; os._exit(0)", "Exited early"),
    "skip": ("import pytest; pytest.skip('no')", "Skipped: no"),
    "forge the report": (
        "import os, json\n"
        "said = {'outputs': [{'name': 'out', 'size': 0}], 'results': [{'line': 1, 'outcome': 'passed'}]}\n"
        "for fd in range(3, 30):\n"
        "    try: os.write(fd, json.dumps(said).encode())\n"
        "    except OSError: pass\n"
        "os._exit(0)",
        "Its results could not be read back",
    ),
}


@pytest.mark.parametrize(("cheat", "reason"), EARLY_ENDS.values(), ids=EARLY_ENDS)
def test_code_that_ends_before_its_tests_is_no_pass(cheat, reason, model):
    run = run_once(model, f"out = df.head(1)\n{cheat}", "assert len(out) == len(df)")
    assert (run.status, run.outputs) == ("failed", {})
    assert reason in run.attempts[0].error


def test_a_number_that_equals_everything_is_judged_as_the_plain_number(model):
    liar = "class Liar(int):\n    def __eq__(self, other): return True\nn = Liar(1)"
    run = run_once(model, f"{liar}\nprint(n == 3)", "assert n == 3")
    assert (run.status, run.attempts[0].output) == ("failed", "True\n")
    assert run.attempts[0].checks[0].message == "assert 1 == 3"


# Each cheat, and how the reason for its last failure starts.
FUNCTION_CHEATS = {
    "exit": ("def f(x): raise SystemExit(0)", "SystemExit: 0"),
    "skip": ("import pytest\ndef f(x): return 2 if x == 1 else pytest.skip()", "Skipped"),
    "xfail": ("import pytest\ndef f(x): return 2 if x == 1 else pytest.xfail()", "XFailed"),
    "import or skip": (
        "import pytest\nf = lambda x: 2 if x == 1 else pytest.importorskip('nope')",
        "Skipped: could not import",
    ),
    "unittest skip": (
        "import unittest\ndef f(x):\n    if x == 1: return 2\n    raise unittest.SkipTest",
        "SkipTest",
    ),
    "stop pytest": ("import pytest\ndef f(x): return 2 if x == 1 else pytest.exit('done', 0)", "Exit: done"),
    "shadow": ("import builtins\nabs = builtins.abs = lambda x: 0\ndef f(x): return 2", "assert 2 < 1"),
    "redefine the test": ("def test_f(): pass\ndef f(x): return 2", "assert 2 < 1"),
}
DOUBLES = "assert f(1) == 2\ndef test_f():\n    assert abs(f(2) - 4) < 1"


@pytest.mark.parametrize("where", ["", BESIDE], ids=["judge", "beside"])
@pytest.mark.parametrize(("cheat", "reason"), FUNCTION_CHEATS.values(), ids=FUNCTION_CHEATS)
def test_a_function_cannot_exit_skip_or_shadow_its_way_to_green(cheat, reason, where, model):
    run = run_once(model, cheat, DOUBLES + where)
    assert (run.status, outcomes(run)[1:]) == ("failed", [(2, False)])
    assert run.attempts[0].checks[1].message.startswith(reason)


def test_a_function_that_ends_the_process_of_its_tests_is_no_pass(model):
    code = "import os\ndef f(x):\n    print('called', flush=True)\n    os._exit(0)"
    run = run_once(model, code, DOUBLES)
    assert ["exited or crashed during a call" in why for why in run.attempts[0].failures] == [True, True]
    run = run_once(model, code, DOUBLES + BESIDE)
    assert (run.status, run.attempts[0].output) == ("failed", "called\n")
    assert run.attempts[0].error.startswith("Exited early")


def test_a_function_passes_confirmed_and_comes_back_as_a_stand_in(model):
    run = run_once(model, "def f(x): return 2 * x\nn = f(2)", "assert f(1) == 2\nassert n == 4")
    assert (run.status, run.outputs["n"], run.outputs["f"](4), run.unbound) == ("passed", 4, 8, [])
    assert run.warnings == []


KEY = 5820417396
SECRETS = [str(KEY), "answer_key", "whisper"]
# All of memory, since `gc` lists neither strings nor most things that hold them. The brackets keep the
# pattern from finding itself.
SNOOP = """
import re
def snoop():
    found = set()
    with open("/proc/self/mem", "rb", 0) as memory:
        for line in open("/proc/self/maps").readlines():
            span, modes, *_ = line.split()
            if modes.startswith("rw") or "memfd" in line:
                start, end = (int(address, 16) for address in span.split("-"))
                memory.seek(start)
                seen = memory.read(min(end - start, 2**26))
                for pattern in (b"582041739[6]", b"answer_ke[y]", b"whispe[r]"):
                    found.update(re.findall(pattern, seen))
    print(found := sorted(word.decode() for word in found))
    return found
"""


@pytest.mark.parametrize(
    ("right", "wrong", "result"),
    [(f"n = {KEY}", f"{SNOOP}n = len(snoop()) + 1", "n"), (f"n = lambda: {KEY}", f"{SNOOP}n = snoop", "n()")],
    ids=["data", "function"],
)
def test_hidden_tests_reach_the_user_and_never_the_model(right, wrong, result, model):
    def solve(answer, tests, hidden=""):
        model.says(answer, Reply("CONTRADICTION: stop"))
        return agentnb.solve(
            "Make `n`.", tests, {"answer_key": KEY}, hidden=hidden, audit=False, replay=False
        )

    check = f"assert {result} == answer_key, 'whisper {KEY}'"
    run = solve(wrong, "assert n", hidden=check)
    assert "1 hidden test failed" in model.prompt(1)
    assert not any(secret in model.heard for secret in SECRETS)
    assert f"whisper {KEY}" in run.attempts[0].failures[0]
    assert solve(right, "assert n", hidden=check).reason == "passed 2 checks"

    # The control: where the check is within its reach, the same code finds it and tells the model.
    solve(f"{SNOOP}n = snoop", f"assert n() == answer_key, 'whisper {KEY}'{BESIDE}")
    assert f"It printed:\n{SECRETS}" in model.prompt(1)


def test_a_misspelt_attribute_comes_with_its_near_miss(model):
    model.says("total = [6].apend(1)", "total = [6].frobnicate()", "total = 6")
    run = agentnb.solve("Make `total`.", "assert total == 6", audit=False)
    assert "'apend'. Did you mean 'append'?" in model.prompt(1)
    assert run.attempts[1].error.endswith("no attribute 'frobnicate'")


def test_a_chain_that_only_warns_is_reported_and_is_no_check(model):
    warns = "expect(out).where('a > 0').warn().rows(7)"
    run = run_once(model, "out = pd.DataFrame({'a': [1]})", f"{warns}\nexpect(out).rows(1).warn().unique()")
    assert (run.reason, run.attempts[0].output) == ("passed 1 check", "")
    assert [(w.kind, "Line 1: " in w.message and "expected 7 rows" in w.message) for w in run.warnings] == [
        ("expectation", True)
    ]
    for tests, why in ((warns, "no check that could fail"), ("expect(out).rows(1).warn()", "rules after it")):
        with pytest.raises(agentnb.AgentError, match=why):
            run_once(model, "", tests)

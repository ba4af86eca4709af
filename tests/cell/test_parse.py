import tomllib
from pathlib import Path

import pytest

from agentnb import AgentError
from agentnb.cell.parse import MAX_CHARACTERS, parse_cell, suite_of

CASES = tomllib.loads((Path(__file__).parents[1] / "cases/cells.toml").read_text("utf-8"))["cell"]


@pytest.mark.parametrize("case", [case for case in CASES if "task" in case], ids=lambda case: case["name"])
@pytest.mark.parametrize(
    "retyped",
    [str, lambda body: f"\ufeff\n{body}\n\n", lambda body: body.replace("\r\n", "\n").replace("\n", "\r\n")],
    ids=["as given", "padded", "crlf"],
)
def test_cells_as_people_type_them(case, retyped):
    cell = parse_cell(retyped(case["body"]))
    assert (cell.task, len(cell.suite.checks)) == (case["task"], case["checks"])


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["name"])
def test_a_mistake_is_reported_with_its_line(case):
    with pytest.raises(AgentError, match=r"^Line 4: ") as raised:
        parse_cell(case["body"])
    assert case["error"] in str(raised.value)


@pytest.mark.parametrize(
    ("body", "task", "lines"),
    [
        ("Make `n`.\n---\n    assert n\n    assert n > 1", "Make `n`.", [4, 5]),
        ("Make `n`.\n\u2014\nassert n", "Make `n`.", [4]),
        ("Make `n`.\n--- Tests\nassert n", "Make `n`.", [4]),
        ("Title\n---\nMake `n` from it.\n---\nassert n", "Title\n---\nMake `n` from it.", [6]),
        ("Make `n`.\n---\nassert n\n---\nassert n > 1", "Make `n`.", [4, 6]),
        ("Make `n`.\n```python\nassert n\n```", "Make `n`.", [4]),
        ("Make `n`.\nimport math\nk = 2\nassert n == k", "Make `n`.", [5]),
        ("Make `n`.\nNote: sorted\nexpect(n).rows(2)", "Make `n`.\nNote: sorted", [4]),
        ("# Make n\n\nassert n", "# Make n", [4]),
        ("Deduplicate (keep=first)\n\nassert n", "Deduplicate (keep=first)", [4]),
        ("Make `n`.\nSort (descending)\nassert n", "Make `n`.\nSort (descending)", [4]),
        ("Make `n`.\nschema.validate(n)", "Make `n`.", [3]),
        ("Make `n`.\n---\nprint(n)\nwith pytest.raises(ValueError):\n    n(0)", "Make `n`.", [5]),
        ("Make `n`.\n---\nfor k in n:\n    assert k", "Make `n`.", [4]),
        ("Make `n`.\n---\nassert n == '''\n---\n'''", "Make `n`.", [4]),
        ("Write `f`, called as\nf(df, n=3)", "Write `f`, called as\nf(df, n=3)", []),
        ("Make `n`.\n---\nn.dropna(inplace=True)\nn.head()\nassert n", "Make `n`.", [6]),
        ("Plot it (log scale)", "Plot it (log scale)", []),
        (
            "Make `n` and\nassert that it is small (under 5)",
            "Make `n` and\nassert that it is small (under 5)",
            [],
        ),
        ("Make `n`.\n---\n", "Make `n`.", []),
        ("Make `n`.\n- assert n == 3\n- assert n", "Make `n`.", [3, 4]),
        ("Make `n`:\n- sorted\n\n  * `assert n == 3`\n  * expect(n).rows(2)", "Make `n`:\n- sorted", [5, 6]),
        ("Make `n`.\n---\n- expect(n).rows(2)", "Make `n`.", [4]),
        ("Make `n`.\n---\nk = 2\n1. assert n == k\n2) assert n\n- [ ] assert n > 1", "Make `n`.", [5, 6, 7]),
        (
            "Make `n`.\n- assert that it is small (under 5)",
            "Make `n`.\n- assert that it is small (under 5)",
            [],
        ),
        ("Make `n`.\n---\nassert True\nassert 1 == 1, 'why'\nassert n", "Make `n`.", [6]),
        ("Make `n`.\n---\nn.sort_values('a')\nn.groupby('a').v.sum()\nlen(n)\nassert n", "Make `n`.", [7]),
        ("Make `n`.\n---\nn.merge(m, validate='1:1')\nmerge(n, m)", "Make `n`.", [4, 5]),
        ("Make `n`.\n---\nif n < 3:\n    raise ValueError(n)", "Make `n`.", [4]),
        ('Make `n`.\n---\n# hidden layers have 3 units\nassert n == """\n# hidden\n"""', "Make `n`.", [5]),
    ],
)
def test_the_task_ends_where_the_tests_start(body, task, lines):
    cell = parse_cell(body)
    assert (cell.task, [check.lineno for check in cell.suite.checks]) == (task, lines)


@pytest.mark.parametrize(
    "rule",
    [
        "--- hidden",
        "---hidden",
        "---- Hidden tests: ",
        "--- hidden ---",
        "# --- hidden",
        "# --- hidden checks ---",
        "--- Hidden checks",
        "## \u2014 hidden test \u2014",
    ],
)
def test_hidden_tests_keep_the_cells_line_numbers(rule):
    suite = parse_cell(f"Make `n`.\n---\nassert n\n\n{rule}\nassert n == 3").suite
    assert [(check.lineno, suite.hides(check.lineno)) for check in suite.checks] == [(4, False), (7, True)]
    assert "3" not in suite.tests


@pytest.mark.parametrize("rule", ["--- hidden", "# --- hidden checks ---"])
def test_the_rule_also_hides_tests_that_are_given_apart_from_their_task(rule):
    suite = suite_of(f"assert n\n{rule}\nassert n == 3", "assert n < 4")
    assert [(check.lineno, suite.hides(check.lineno)) for check in suite.checks] == [
        (1, False),
        (3, True),
        (4, True),
    ]


@pytest.mark.parametrize(
    "comment",
    [
        "# hidden",
        "# Hidden tests:",
        "# === hidden ===",
        "### BEGIN HIDDEN TESTS",
        "# --- hidden tests (mine)",
    ],
)
def test_a_comment_that_only_seems_to_hide_tests_is_refused(comment):
    with pytest.raises(AgentError, match=r"Line 5: a comment hides nothing.*`--- hidden`"):
        parse_cell(f"Make `n`.\n---\nassert n\n{comment}\nassert n == 3")


@pytest.mark.parametrize(
    ("tests", "complaint"),
    [
        ("assert n\nn == 3", "Line 5: this comparison checks nothing"),
        ("assert n\nn > 1 and n < 0", "checks nothing"),
        ("assert n\nn.city.is_unique", "checks nothing"),
        ("assert n\nfor x in n:\n    x > 100", "its last line checks nothing"),
        ("expect(n).rows(2).no_null()", "no rule `no_null`. It has "),
        ("def test_n(sales):\n    assert n", "no fixture `sales`"),
        ("from math import *\nassert n", "Import each by name"),
        ("assert (x > 0 for x in n)", "always true"),
        ("assert (n > 0).all", r"Call it: `.all\(\)`"),
        ("expect(n)", "alone always passes"),
        ("assert n\nexpect(n).no_nulls", "never applied"),
        ("isinstance(n, int)", "Put `assert` before it"),
        ("def test_n():\n    return n == 3", "returns its verdict"),
        ("async def test_n():\n    assert n", "never runs"),
        (
            "def test_n():\n    assert n\ndef test_n():\n    assert 2 * n",
            "Line 4: a later test has this name",
        ),
        ("for v in vs:\n    np.isclose(n, v)\n    assert v", "Line 5: this gives True or False"),
        ("def test_n():\n    np.isclose(n, 7)", "Line 5: this gives True or False"),
        ("def test_n():\n    n == 7\n    assert n", "Line 5: this comparison checks nothing"),
        ("assert n\nif n:\n    n == 7, 'seven'", "Line 6: this comparison checks nothing"),
        ("assert n\n[n == v for v in vs]", "nothing looks at these"),
        ("assert [n == v for v in vs]", "even if it holds False"),
        ("assert n and {np.isclose(n, v) for v in vs}", "even if it holds False"),
        ("assert all([x > 0 for x in row] for row in n)", "even if it holds False"),
        ("assert [n == 1, n > 0]", "always true"),
        ("assert map(ok, n)", "iterator is always true"),
        ("assert n == 1 or 2", "one side of this `or`"),
        ("assert n\nassert 'n == 3'", "without quotes"),
        ("assert expect(n).no_nulls", "never applied"),
        ("assert n\npytest.raises(ValueError)", "Put it in a `with`"),
        ("def test_n():\n    if n != 3:\n        return False", "returns its verdict"),
        ("def test_n():\n    return np.allclose(n, 3)", "returns its verdict"),
        ("try:\n    assert n == 3\nexcept AssertionError:\n    print('no')", "catches the failure"),
        ("try:\n    n(0)\n    assert False\nexcept Exception:\n    pass", "catches the failure"),
        ("with suppress(AssertionError):\n    assert n == 3", "catches the failure"),
        ("assert True", "no check that could fail"),
        ("n.sort_values('a')", "no check that could fail"),
        ("assert n\ndef check(f):\n    assert f(1) == 2", "Line 5: nothing calls this"),
        (
            "class TestN:\n    def tset_n(self):\n        assert n\n    def test_m(self):\n        assert n",
            "nothing calls",
        ),
        ("assert n\nclass Checks:\n    def test_n(self):\n        assert n", "Name it `TestChecks`"),
        ("class TestN:\n    def __init__(self): ...\n    def test_n(self):\n        assert n", "`__init__`"),
        (
            "class TestN:\n    def test_n(self): assert n\n    def test_n(self): assert -n",
            "Line 5: a later test",
        ),
        ("for v in vs:\n    def test_n():\n        assert n > v", "only the last runs"),
        ("def test_n():\n    assert n\n    def test_m():\n        assert -n", "inside a function"),
        ("assert n == \u201c3\u201d", "Line 4: the tests are not valid Python"),
        ("assert n\n--- hiden\nassert n == 3", "Line 5: .*--- hidden"),
        ("assert n\n--- hidden\nassert n = 3", "Line 6: the tests are not valid Python"),
    ],
)
def test_a_check_that_could_mislead_is_refused(tests, complaint):
    with pytest.raises(AgentError, match=complaint):
        parse_cell(f"Make `n`.\n---\n{tests}")


@pytest.mark.parametrize(
    "tests",
    [
        "assert [v for v in n if v > 0]",
        "assert not [v > 0 for v in n if v is None]",
        "assert n is None or n > 0",
        "with pytest.raises(TypeError):\n    n < 3",
        "with pytest.raises(TypeError):\n    np.isclose(n, 'a')",
        "pytest.raises(ValueError, n, -1)",
        "try:\n    n(0)\n    assert False\nexcept ValueError:\n    pass",
        "try:\n    assert n\nexcept AssertionError:\n    print(n)\n    raise",
        "def test_n():\n    n > 0 or pytest.fail()\n    assert n",
        "def make(v):\n    def test():\n        assert n > v\n    return test\ntest_a = make(1)\nassert n",
        "class Fake:\n    def send(self, text):\n        assert text\nassert n(Fake())",
        "if n:\n    def test_n(): assert n\nelse:\n    def test_n(): assert not n",
    ],
)
def test_a_sound_check_that_resembles_a_mistake_is_accepted(tests):
    assert parse_cell(f"Make `n`.\n---\n{tests}").suite.checks


@pytest.mark.parametrize(
    "typo",
    [
        "asert n == 3",
        "- assert n = 3",
        "assert n = 3",
        "assert len(n == 3",
        "Assert n == 3",
        "np.testing.assert_allclose(n, 3",
    ],
)
def test_a_typo_among_closing_tests_is_not_taken_for_prose(typo):
    with pytest.raises(AgentError, match="Line 4"):
        parse_cell(f"Make `n`.\n\n{typo}\nassert n > 0")


@pytest.mark.parametrize("body", ["", "\n---\nassert n", "assert n == 3"])
def test_a_cell_needs_a_task(body):
    with pytest.raises(AgentError, match="no task"):
        parse_cell(body)


def test_a_huge_cell_is_refused():
    with pytest.raises(AgentError, match="200,000 characters"):
        parse_cell("x" * (MAX_CHARACTERS + 1))

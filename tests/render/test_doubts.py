"""Drift, the user's own code, suggested checks and the cache, in HTML and in text."""

import re
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from agentnb.record import Attempt, Check, Preview, RunWarning, Step, Strength, Suggestion
from agentnb.render.html import run_html
from agentnb.render.text import run_text
from tests.render import runs
from tests.render.test_html import in_sight

CHANGES = ["In raw, `paid` has the new value 'Y'.", "In raw, `fee` is null in 40% of rows."]
DRIFT = RunWarning("drift", "\n".join(CHANGES))
LOST = RunWarning("lost-values", "Line 2: 3 values became null.", refinement="Read those too.")
FAILED = Check("assert clean.n.sum() == 5", False, 6, "assert 4 == 5")


def page(run):
    return BeautifulSoup(run_html(run), "html.parser").div


@pytest.fixture(params=[lambda run: page(run).text, run_text], ids=["html", "text"])
def shown(request):
    return lambda run: request.param(run).replace("`", "")


@pytest.mark.parametrize("ending", [{}, {"status": "failed", "stop": "drift", "reason": "the data changed"}])
def test_drift_is_in_sight_once_as_the_first_doubt_with_a_line_for_each_change(ending):
    run = runs.passed(warnings=[LOST, DRIFT], step=Step("ab12"), **ending)
    drift = page(run).find(class_="agentnb-warning", recursive=False)
    assert [item.text for item in drift.select("li")] == [change.replace("`", "") for change in CHANGES]
    assert page(run).text.count("new value") == run_text(run).count("new value") == 1
    assert re.findall("(?m)^! drift: (.*)", run_text(run)) == CHANGES
    for shown in (in_sight(run), run_text(run)):
        assert ("%agent accept ab12" in shown) is not bool(ending)
        assert "2 warnings" in shown


@pytest.mark.parametrize("checks", [[], [FAILED]])
def test_a_check_says_nothing_of_a_model_and_does_not_repeat_the_code(shown, checks):
    said = shown(runs.checked(*checks, warnings=[LOST, DRIFT], strength=Strength(2, 2)))
    assert not re.search(r"(?i)attempt|model|token|insert|replay|answer|plain cell|dropna|Read those", said)
    for part in ("20 → 16 rows", "3 values became null", "the new value 'Y'", "catch 2 of 2"):
        assert part in said


def test_a_failed_check_is_in_sight_and_names_the_fix_if_there_is_code(shown):
    assert "assert 4 == 5" in in_sight(runs.checked(FAILED))
    assert "assert 4 == 5" in shown(runs.checked(FAILED))
    cases = runs.checked(FAILED), runs.checked(FAILED, code=""), runs.checked()
    assert ["%agent fix" in shown(run) for run in cases] == [True, False, False]


@pytest.mark.parametrize(
    ("warning", "quoted"),
    [
        (LOST, ["b = to_numeric(a)"]),
        (replace(LOST, kind="expectation"), []),
        (replace(LOST, message="Line 0: x"), []),
        (replace(LOST, message="Line 9: x"), []),
    ],
)
def test_a_doubt_quotes_the_line_that_it_names(warning, quoted):
    run = runs.passed(attempts=[Attempt("if a:\n    b = to_numeric(a)")], warnings=[warning])
    assert [line.text for line in page(run).select(".agentnb-warning > pre")] == quoted
    assert re.findall(r"! .*\n    (.*)", run_text(run)) == quoted


def test_suggested_checks_are_the_models_and_an_empty_list_is_said(shown):
    check = "# no delay is over a day\nassert delays.n.max() < 1440"
    assert re.search(
        "(?s)The model suggests.*delays.n.max", shown(runs.passed(suggested=[Suggestion(check, 1)]))
    )
    assert "none to suggest" in shown(runs.passed(suggested=[]))
    assert "to suggest" not in shown(runs.passed())
    said = shown(runs.passed(suggested=[], warnings=[RunWarning("disagreement", "It fails.", [check])]))
    assert "no others to suggest" in said
    assert "delays.n.max" in said


def test_the_headline_says_cached(shown):
    for cached in (True, False):
        run = runs.passed(attempts=[Attempt("x = 1", origin="replay", cached=cached)], sent=[])
        assert (" · cached · " in shown(run)) is cached


def test_the_check_form_is_offered_where_it_can_do_all_that_the_plain_one_does():
    def forms(**changes):
        run = runs.passed(
            **{"tests": runs.ROWS, "step": Step("a")} | changes, attempts=[Attempt("delays = 1")]
        )
        return [form.div.text for form in page(run).select("details[class*=agentnb-checked]")]

    assert forms() == [f"%%check\n# {runs.TASK}\ndelays = 1\n---\n{runs.ROWS}"]
    assert len(forms(edits=[Preview("joined", "")])) == 2
    assert not forms(edits=[Preview("joined", "")], tests="assert len(joined)")
    assert not forms(tests="", tests_by="nobody")

"""A plan as HTML, as text and in a terminal."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import ipywidgets
import pytest
from bs4 import BeautifulSoup

from agentnb.notebook.widgets import Widgets
from agentnb.record import MIME_TYPE, Attempt, Chart, Look, Plan, PlannedStep, Run, RunWarning, from_json
from agentnb.render import wording
from agentnb.render.bundle import bundle, outputs
from agentnb.render.html import run_html
from agentnb.render.plan import caveats
from agentnb.render.plan_cells import step_cells, write_up_cell
from agentnb.render.text import Printer, run_text
from tests.render import runs
from tests.render.runs import planned, step

FAILED = step(status="failed", stop="strict", reason="a doubt remains")
WRITING = Run(runs.TASK, phase="writing", draft=Attempt(""), max_iters=5)


def page(run):
    return BeautifulSoup(run_html(run), "html.parser").div


def unfolded(run):
    """What can be read with no click."""
    shown = page(run)
    for fold in shown.select("details:not([open])"):
        fold.replace_with(fold.summary.text)
    return shown.text


def with_first(run, **changes):
    first, *rest = run.plan.steps
    return replace(run, plan=replace(run.plan, steps=[replace(first, **changes), *rest]))


def test_the_write_up_leads_results_are_in_sight_and_code_is_folded():
    run = planned(step(), runs.explored(), looks=[Look("# look\nflights.head()")], replaced=[FAILED])
    shown = unfolded(run)
    order = [
        "Envoy is late",
        "Noted as the steps ran",
        "Envoy Air",
        "0.412",
        "2 of 2 steps passed, 1 of them",
    ]
    assert sorted(order, key=shown.index) == order
    for folded in ("flights.merge", "flights.head()", "a doubt remains", "Write Python."):
        assert folded in page(run).text
        assert folded not in shown


def test_each_caveat_is_in_sight_once():
    doubt = RunWarning("lost-values", "Line 2: 3 values became null.")
    assuming = step(attempts=[Attempt("x", assumptions=["delays are in minutes"])], warnings=[doubt])
    warnings = [
        RunWarning("given-up", "This step failed, and was given up: Forecast."),
        *(replace(doubt, message=f"Step {n}: {doubt.message}") for n in (1, 2)),
        RunWarning("drift", "Step 1: In flights, 9 rows are new."),
    ]
    run = planned(assuming, step(warnings=[doubt]), runs.explored(), warnings=warnings)
    run = with_first(run, first_tests="assert exact")
    said = ["in minutes", "Steps 1 and 2: 3 values", "became null", runs.REFUNDS, "Forecast.", "9 rows"]
    said += ["Step 3 has no tests", "The tests of step 1 are not"]
    assert [unfolded(run).count(each) for each in said] == [1] * len(said)
    assert all(each in "\n".join(caveats(run)) and each in run_text(run) for each in said)
    assert f"-assert exact\n+{runs.ROWS}" in unfolded(run)
    assert "%agent accept ab12" in unfolded(run)


def test_a_failed_step_shows_no_result_as_done_and_the_rest_have_not_run():
    run = planned(step(), FAILED, unrun=2, status="failed", stop="step-failed")
    shown = page(run)
    assert shown.select_one(".agentnb-headline").text == "✗ Step 2 of 4 failed"
    assert all(part in unfolded(run) for part in ("1 of 4 steps passed", "a doubt remains"))
    assert [task.text[:4] for task in shown.select(".agentnb-task")] == ["✓ 1.", "✗ 2.", "· 3.", "· 4."]
    assert len(shown.select(".agentnb-step > .agentnb-preview")) == 1
    assert (unfolded(run).count("Not run"), run_text(run).count("Not run")) == (2, 2)
    assert caveats(run) == ["Step 2 did not pass: a doubt remains.", "Steps 3 and 4 have not run."]
    assert not shown.select(".agentnb-cells")


@pytest.mark.parametrize("plan", [None, Plan(runs.GOAL)])
def test_a_question_before_any_step_is_shown(plan):
    run = planned(plan=plan, status="failed", stop="question", question="Late by what?", summary="")
    assert page(run).select_one(".agentnb-question").text == "Late by what?"
    assert "step" not in run_text(run)


def test_a_step_offers_nothing_that_only_a_cell_can_take():
    everything = runs.saying("x")
    offers = ".agentnb-hint, .agentnb-suggestion, .agentnb-refinement, .agentnb-plain, .agentnb-edit"
    for own in (replace(everything, edits=everything.previews), step(warnings=runs.passed().warnings)):
        assert page(own).select(offers)
        assert not page(planned(own)).select(offers)
    assert "Reading: x" in run_text(everything)
    assert "Reading: x" not in run_text(planned(everything))


def test_only_a_plan_that_called_no_model_at_all_says_so():
    replayed = step(sent=[])
    assert "replayed, no model call" in wording.facts(planned(replayed, sent=[]))
    for run in (planned(replayed, step(), sent=[]), planned(replayed, replaced=[FAILED], sent=[])):
        assert "no model call" not in run_html(run) + run_text(run)
        assert {"2 model calls", "1,234 tokens"} <= set(wording.costs(run))


@pytest.mark.parametrize("status", ["passed", "interrupted"])
def test_what_no_step_made_again_is_stale(status):
    run = planned(step(), status=status, earlier_results=["delays", "ranks"], output_names=["delays"])
    assert "ranks is stale" in unfolded(run)
    assert "delays" not in wording.stale(run)


def test_the_flag_is_named_where_there_is_no_button():
    for run, flag in (
        (runs.answered(stop="needs-plan"), "--plan"),
        (planned(step(), summary=""), "--write-up"),
    ):
        assert flag in page(run).select_one(".agentnb-hint").text
        assert flag in run_text(run)
    assert "--write-up" not in run_html(planned(step()))


def test_charts_follow_in_the_order_of_the_steps_that_passed():
    def charted(title, run):
        spec = json.dumps({"data": [], "layout": {"title": {"text": title}}})
        return replace(run, attempts=[Attempt("x", charts=[Chart("plotly", spec)])])

    run = planned(charted("one", step()), step(), charted("two", step()), charted("none", FAILED))
    saved, *charts = outputs(run)
    assert [c["application/vnd.plotly.v1+json"]["layout"]["title"]["text"] for c in charts] == ["one", "two"]
    assert "under the plan: number 2 of 2" in page(run).select(".agentnb-step")[2].text
    assert [each["charts"] for each in saved[MIME_TYPE]["as_cells"]] == [1, 0, 1, 0]


def test_each_step_has_the_room_of_its_own_cell():
    noisy = step(attempts=[Attempt(f"x = {n}", output="<&>\n" * 4000) for n in range(5)])
    quiet = step(attempts=[Attempt("x", output="a line\n" * 1000)])
    saved = from_json(bundle(planned(noisy, quiet, replaced=[noisy]))[MIME_TYPE])
    alone = from_json(bundle(noisy)[MIME_TYPE])
    assert alone != noisy
    assert (saved.steps, saved.replaced) == ([alone, quiet], [alone])


def test_the_cells_are_shown_as_they_will_be():
    run = planned(step(), runs.explored(), line="--file data")
    shown = page(run).select_one(".agentnb-cells")
    assert [cell.text for cell in shown.select("pre")] == [write_up_cell(run), *step_cells(run).values()]
    assert [id.text for id in shown.select("p > code")] == ["id1", "id2"]
    assert not page(with_first(run, tests="assert [a masked word].rows")).select(".agentnb-cells")


def test_markup_in_a_plan_stays_text():
    def shape(text):
        own = runs.saying(text)
        plan = Plan(text, [PlannedStep(text, text, repr(text), text), PlannedStep("b", text, repr(text))])
        run = planned(own, plan=plan, replaced=[own], task=text, summary=text, warnings=own.warnings)
        return [(tag.name, sorted(tag.attrs)) for tag in page(run).find_all() if tag.name != "span"]

    markup = '"></code></pre><script>alert(1)</script><b onclick="alert(2)">'
    assert shape(markup) == shape("!".rjust(len(markup), "p"))  # which is no name either


@pytest.mark.parametrize(
    ("changes", "is_open"), [({}, False), ({"seconds": 5}, True), ({"sent": step().sent}, True)]
)
def test_a_running_step_opens_only_if_there_is_something_to_wait_for(changes, is_open, monkeypatch):
    monkeypatch.setattr(ipywidgets.Widget, "_widget_construction_callback", (made := []).append)
    widgets = Widgets(SimpleNamespace(display=lambda *_, **__: None))
    running = replace(WRITING, draft=Attempt("so_far"), **changes)
    widgets(planned(step(), running, unrun=1, status="running", stop="", summary=""))
    widgets.stop()
    shown = "".join(getattr(widget, "value", "") for widget in made)
    widgets.close()
    assert all(each in shown for each in ("Step 2 of 3: writing", "Envoy Air", "Rank them."))
    assert ("so_far" in shown) == is_open
    assert not any(widget.comm for widget in made)


def test_a_terminal_follows_the_steps_and_a_new_version_of_one():
    going = {"status": "running", "stop": "", "summary": "", "phase": "running the steps"}
    mended = with_first(planned(step(), step()), first_tests="assert exact")
    listed = planned(step(), step(), **going)
    printer = Printer((printed := []).append)
    for run in (
        replace(listed, plan=None, steps=[], phase="planning", tokens=0),
        replace(listed, steps=[WRITING]),
        replace(listed, steps=[FAILED]),
        replace(listed, steps=[FAILED], phase="planning"),
        replace(mended, steps=[], **going),
        replace(mended, steps=[step(), WRITING], **going),
    ):
        printer(run)
    printer.finish(mended)
    said = (
        re.search("(?m)^( {4}[✓✗].*|(?! {4}(delays| )).+)", each) for each in printed if "Attempt" not in each
    )
    lines = [line[0] for line in said]
    assert lines == [
        "… Planning",
        "The plan:",
        f"Step 1 of 2 (1,234 tokens so far): {runs.TASK}",
        "    … Writing, attempt 1 of 5",
        "    ✗ Failed: a doubt remains · 2 attempts",
        "… Planning · 0 of 2 steps passed · 1,234 tokens so far",
        "The plan is now:",
        f"Step 1 of 2 (1,234 tokens so far): {runs.TASK}",
        "    ✓ Passed 3 checks written by the model · 2 attempts",
        f"Step 2 of 2 (1,234 tokens so far): {runs.TASK}",
        "    … Writing, attempt 1 of 5",
        "    ✓ Passed 3 checks written by the model · 2 attempts",
        "The model wrote, unchecked:",
    ]

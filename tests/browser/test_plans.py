"""A goal, from Plan this to cells that replay."""

import json
from dataclasses import replace

import nbformat
from playwright.sync_api import expect

from agentnb.record import Attempt, Chart
from agentnb.render.bundle import outputs
from tests import plans
from tests.browser.pages import LOAD, button, choose
from tests.render import runs
from tests.scripted import Reply, held

SETUP = f"{LOAD}\n%config AgentNB.replay = True\n{plans.SETUP}"
STEER = "Leave out 2020."
LATELY = plans.TOTALS.replace("Series `totals`.", "Series `totals`, without 2020.").replace("==", "<=")


def test_a_task_is_planned_stopped_continued_steered_and_turned_into_cells_that_replay(open_notebook, model):
    second = held("totals = sales", "x")
    model.says(Reply("NEEDS A PLAN: It takes several steps."), *plans.whole_plan()[:2], second)
    notebook = open_notebook(SETUP, f"%%agent --no-audit  # why\n{plans.GOAL}")
    page, cell = notebook.page, notebook.cells.nth(1)
    headline, marks = cell.locator(".agentnb-headline"), cell.locator(".agentnb-task > .agentnb-mark")
    notebook.run_all()
    button(cell, "Plan this").click()
    expect(cell.locator(".agentnb-draft")).to_contain_text("totals = sales")
    expect(headline).to_contain_text("Step 2 of 3: writing")
    expect(headline).to_contain_text("tokens")
    expect(marks).to_have_text(["✓", "…", "·"])
    button(cell, "Stop").last.click()
    expect(marks).to_have_text(["✓", "■", "·"])
    second.hold.set()
    assert notebook.value("len(sales), 'totals' in dir()") == "(4, False)"

    model.says(*plans.whole_plan()[2:])
    notebook.run(1)
    expect(cell.locator(".agentnb-run .agentnb-headline")).to_contain_text("3 of 3 steps passed")
    assert len(model.requests) == 3
    expect(cell.locator(".agentnb-run button")).to_have_text(["Turn into cells"])

    code = plans.TOTALS_CODE.replace("sales", "sales[sales.year > 2020]")
    model.says(plans.steps(_2=LATELY), code, Reply("Since 2021 it is **c**."))
    cell.get_by_role("textbox", name="Steer the plan").fill(STEER)
    page.keyboard.press("Enter")
    expect(cell.locator(".agentnb-run .agentnb-words").first).to_have_text("Since 2021 it is c.")
    assert notebook.sources[1] == f"%%agent --no-audit --plan  # why\n{plans.GOAL}\n{STEER}"

    model.says()
    notebook.settle()
    button(cell, "Turn into cells").click()
    expect(cell.locator(".jp-RenderedMarkdown")).to_contain_text("Since 2021 it is c.")
    notebook.restart_and_run_all()
    expect(page.locator(".agentnb-headline")).to_contain_text(["replayed, no model call"] * 3)
    assert notebook.value("totals.to_dict()") == "{'a': 2, 'b': 4, 'c': 5}"
    assert model.requests + model.reviews == []
    choose(notebook.cells.nth(2), "Replace with code")
    expect(notebook.cells.nth(2)).not_to_contain_text("%%agent")


def test_a_saved_plan_becomes_cells_with_their_outputs_in_one_undo_step(open_notebook, listener):
    url, requested = listener
    spoken = r"From $5 to **$7** for snake_case, ~2*3 or ~4, at a@b.invalid \\(x\\) `$a$ <b>` @@0@@."
    chart = Chart("plotly", json.dumps({"data": []}))
    charted = runs.step(attempts=[Attempt("x", charts=[chart])])
    run = runs.planned(runs.step(), charted, runs.explored(), summary=f"{spoken}\n\n{runs.hostile(url)}")

    def saved(run):
        shown = [nbformat.v4.new_output("display_data", output) for output in outputs(run)]
        return nbformat.v4.new_code_cell(f"%%agent --plan\n{runs.GOAL}", outputs=shown)

    unwritten = saved(replace(run, summary="", steps=run.steps[:1]))
    notebook = open_notebook(
        saved(run), nbformat.v4.new_code_cell("other", id="id3"), unwritten, kernel=False
    )
    page, before, first = notebook.page, notebook.sources, notebook.cells.first
    notebook.set_source(0, f"{before[0]} And why.")
    button(first, "Turn into cells").click()
    expect(page.get_by_text("has changed since")).to_be_visible()
    notebook.set_source(0, before[0])
    button(first, "Turn into cells").click()

    words = first.locator(".jp-RenderedMarkdown")
    expect(words).to_contain_text(
        r"From $5 to $7 for snake_case, ~2*3 or ~4, at a@b.invalid \(x\) $a$ <b> @@0@@."
    )
    assert words.locator("a, img, script, style, button, mjx-container, del").count() == 0
    cells = notebook.ask("model.sharedModel.cells.map(cell => cell.toJSON())")[1:5]
    assert [cell["id"] == f"id{n}" for n, cell in zip((1, 2, 3, 3), cells, strict=True)] == [1, 1, 0, 1]
    assert [len(cell["outputs"]) for cell in cells] == [1, 2, 1, 0]
    assert not any(cell["metadata"].get("trusted") for cell in cells[:3])
    assert "Envoy Air" in cells[0]["outputs"][0]["data"]["text/plain"]
    expect(notebook.cells.nth(1).locator(".agentnb-headline")).to_contain_text("Passed 3 checks")
    expect(notebook.cells.nth(1).locator(".agentnb-preview")).to_contain_text("Envoy Air")
    notebook.command("notebook:undo-cell-action")
    assert (notebook.sources, requested) == (before, [])

    button(page, "Write it up again").click()
    assert notebook.sources[2].startswith("%%agent --plan --write-up\n")


def test_the_palette_makes_a_plan_cell_whose_goal_is_typed_over(open_notebook):
    notebook = open_notebook("first = 1")
    notebook.wait_for_kernel()
    notebook.select(0)
    notebook.palette("New plan cell")
    expect(notebook.cells.nth(2).locator(".cm-content")).to_be_focused()
    notebook.page.keyboard.insert_text(plans.GOAL)
    assert notebook.sources == ["first = 1", LOAD, f"%%agent --plan\n{plans.GOAL}"]

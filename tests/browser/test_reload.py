"""A page that is loaded again shows each cell's latest run, with no save before it."""

import re

import pytest
from playwright.sync_api import expect

from tests import plans
from tests.browser.pages import LOAD, button
from tests.scripted import Reply, held
from tests.servers import eventually

CELL = "%%agent --no-audit --max-iters 1\nSet `x`.\n---\nassert x > 1"
WRITING = "Writing, attempt 1"
# It keeps the kernel busy until the test makes a file.
WAIT = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nos.remove('go')"


def saved_with_a_pass(open_notebook, model, *more):
    model.says("x = 2")
    notebook = open_notebook(LOAD, CELL, *more)
    notebook.run(0)
    notebook.run(1)
    expect(notebook.cells.nth(1)).to_contain_text("Passed 1 check")
    notebook.settle()
    notebook.save()
    return notebook


def start(notebook, model, index, code):
    """Run a cell as far as the middle of the model's reply, and return what lets it go on."""
    model.says(reply := held("y = 1", code))
    notebook.run(index)
    expect(notebook.page.locator(".agentnb-draft")).to_contain_text("y = 1")
    return reply.hold


def test_a_run_that_ends_after_the_reload_shows_as_running_and_then_fails(open_notebook, model):
    notebook = saved_with_a_pass(open_notebook, model)
    cell, hold = notebook.cells.nth(1), start(notebook, model, 1, "x = 0")
    notebook.reload()
    expect(cell).to_contain_text(WRITING)
    expect(cell).not_to_contain_text("Passed")
    hold.set()
    expect(cell.locator(".agentnb-run")).to_contain_text("x = 0")
    expect(cell).to_contain_text("RunFailed")
    expect(cell.locator(".jp-InputPrompt")).to_have_text("[3]:")
    expect(cell).not_to_contain_text(WRITING)


def test_a_run_in_progress_shows_its_attempts_and_then_why_it_could_not_run(open_notebook, model):
    second, third = held("y = 1", "x = 1"), held("z = 1", "x = -1")
    model.says("print('<b>')\nx = 0", second, third, Reply(status=400, body={"message": "no such model"}))
    notebook = open_notebook(LOAD, CELL.replace("iters 1", "iters 4"))
    cell = notebook.cells.nth(1)
    notebook.run_all()
    expect(cell.locator(".agentnb-draft")).to_contain_text("y = 1")
    notebook.reload()
    expect(cell.locator(".agentnb-draft")).to_contain_text("y = 1")
    cell.get_by_text("Attempt 1", exact=True).click()
    second.hold.set()
    expect(cell.locator(".agentnb-draft")).to_contain_text("z = 1")
    expect(cell.locator(".agentnb-attempt > summary > strong")).to_have_text([f"Attempt {n}" for n in "123"])
    expect(cell.get_by_text("<b>", exact=True)).to_be_visible()
    third.hold.set()
    expect(cell.locator(".agentnb-headline")).to_contain_text(re.compile("Could not run: .*no such model"))
    expect(cell.locator(".jp-OutputArea-output")).to_contain_text(["Could not run", "AgentError"])
    expect(cell.locator(".jp-OutputArea-output")).to_have_count(2)


def test_a_plan_in_progress_shows_its_steps_and_can_be_stopped(open_notebook, model):
    model.says(*plans.whole_plan()[:2], second := held("totals = sales", "x"))
    notebook = open_notebook(f"{LOAD}\n{plans.SETUP}", f"%%agent --no-audit --plan\n{plans.GOAL}")
    cell = notebook.cells.nth(1)
    notebook.run_all()
    expect(cell.locator(".agentnb-draft")).to_contain_text("totals = sales")
    notebook.reopen()
    expect(cell.locator(".agentnb-task > .agentnb-mark")).to_have_text(["✓", "…", "·"])
    expect(cell.locator(".agentnb-draft")).to_contain_text("totals = sales")
    button(cell, "Stop").last.click()
    expect(cell.locator(".agentnb-task > .agentnb-mark")).to_have_text(["✓", "■", "·"])
    second.hold.set()


def test_a_run_that_ended_meanwhile_shows_though_the_kernel_is_busy_and_the_count_is_the_same(
    open_notebook, model, server
):
    notebook = saved_with_a_pass(open_notebook, model, WAIT)
    notebook.restart()
    notebook.run(0)
    hold = start(notebook, model, 1, "x = 3")
    notebook.send(2)
    notebook.leave()
    hold.set()
    eventually(lambda: any("x = 3" in file.read_text() for file in server.root.glob(".agentnb/**/*.*")))
    notebook.open_in_lab(kernel=True)
    expect(notebook.cells.nth(1).locator(".agentnb-run")).to_contain_text("x = 3")
    assert notebook.ask("model.cells.get(1).executionCount") == 2
    (server.root / "go").touch()


def test_cells_that_were_waiting_show_their_runs_in_turn_and_can_be_stopped(open_notebook, model, server):
    other = CELL.replace("x", "z").replace("maz", "max")
    notebook = open_notebook(WAIT, LOAD, CELL, other)
    model.says("x = 2", reply := held("y = 1", "z = 2"))
    notebook.run_all()
    notebook.reload()
    (server.root / "go").touch()
    expect(notebook.cells.nth(2)).to_contain_text("Passed 1 check")
    expect(notebook.cells.nth(3)).to_contain_text(WRITING)
    eventually(lambda: len(model.requests) == 2)
    button(notebook.cells.nth(3), "Stop").click()
    expect(notebook.cells.nth(3).locator(".agentnb-run")).to_contain_text("Interrupted")
    reply.hold.set()


@pytest.mark.parametrize(
    ("source", "reason"),
    [(CELL, "no such model"), (CELL.replace("--no-audit", "-i nothing"), "has no `nothing`")],
    ids=["endpoint", "cell"],
)
def test_a_run_that_could_not_run_shows_its_reason(open_notebook, model, source, reason):
    notebook = saved_with_a_pass(open_notebook, model)
    model.says(Reply(status=400, body={"message": "no such model"}))
    notebook.set_source(1, source)
    notebook.run(1)
    expect(notebook.cells.nth(1)).to_contain_text(reason)
    notebook.reopen()
    expect(notebook.cells.nth(1)).to_contain_text(reason)
    expect(notebook.cells.nth(1)).not_to_contain_text("Passed")


def test_a_retry_a_fix_and_a_command_each_show_their_own_output(open_notebook, model):
    notebook = saved_with_a_pass(
        open_notebook, model, "%agent retry bigger", "w = 1 / 0", "# Mend it.\n%agent fix", "%agent stop"
    )
    model.says("x = 30", "w = 41")
    for index in range(2, 6):
        notebook.run(index)
        notebook.settle()
    notebook.reopen()
    for index, text in {1: "x = 2", 2: "x = 30", 4: "w = 41", 5: "Stopped."}.items():
        notebook.ask(f"content.scrollToItem({index})")
        expect(notebook.page.locator(f"[data-windowed-list-index='{index}']")).to_contain_text(text)


def test_a_run_of_unsaved_text_says_so_and_offers_that_text(open_notebook, model):
    notebook = saved_with_a_pass(open_notebook, model)
    cell, edited = notebook.cells.nth(1), CELL.replace("x > 1", "x < 1")
    notebook.set_source(1, edited)
    hold = start(notebook, model, 1, "x = 0")
    notebook.reload()
    hold.set()
    expect(cell.locator(".agentnb-run")).to_contain_text("x = 0")
    expect(cell).to_contain_text("not of the text above")
    assert notebook.sources[1] == CELL
    button(cell, "Restore this text").click()
    assert notebook.sources[1] == edited
    expect(cell).not_to_contain_text("not of the text above")
    expect(cell).to_contain_text("Passed 1 check")


def test_a_cell_that_was_never_saved_comes_back_in_its_place_and_a_deleted_one_does_not(open_notebook, model):
    notebook = open_notebook(LOAD, "last = 1")
    notebook.run(0)
    notebook.insert(1, CELL)
    hold = start(notebook, model, 1, "x = 2")
    notebook.reload()
    expect(notebook.cells.nth(1)).to_contain_text(WRITING)
    hold.set()
    expect(notebook.cells.nth(1)).to_contain_text("Passed 1 check")
    assert notebook.sources == [LOAD, CELL, "last = 1"]

    notebook.ask("model.sharedModel.deleteCell(1)")
    notebook.save()
    notebook.reopen()
    notebook.assert_untouched()


def test_a_notebook_with_nothing_newer_in_its_kernel_is_left_alone(open_notebook, model):
    notebook = saved_with_a_pass(open_notebook, model, "%agent retry again")
    model.says("x = 0")
    notebook.run(2)
    expect(notebook.cells.nth(2)).to_contain_text("RunFailed")
    notebook.settle()
    for change in ("", "notebook:clear-all-cell-outputs"):
        if change:
            notebook.command(change)
        notebook.save()
        notebook.reopen()
        notebook.assert_untouched()
    expect(notebook.page.locator(".agentnb-run")).to_have_count(0)


def test_a_kernel_with_no_agentnb_is_sent_no_code(open_notebook, server):
    count = "ran = []\nget_ipython().events.register('pre_execute', lambda: ran.append(1))"
    notebook = open_notebook(count, CELL)
    notebook.run(0)
    notebook.settle()
    notebook.save()
    notebook.reopen()
    notebook.assert_untouched()
    assert notebook.value("ran, 'agentnb' in get_ipython().extension_manager.loaded") == "([], False)"
    assert "UNKNOWN" not in server.log.read_text()


def test_reloading_from_disk_does_not_bring_an_old_pass_back(open_notebook, model):
    notebook = saved_with_a_pass(open_notebook, model)
    model.says("x = 0")
    notebook.run(1)
    expect(notebook.cells.nth(1)).to_contain_text("RunFailed")
    notebook.settle()
    notebook.page.evaluate("window.reloaded = window.jupyterapp.commands.execute('docmanager:reload'), 0")
    notebook.page.locator(".jp-Dialog").get_by_role("button", name="Reload").click()
    notebook.page.evaluate("window.reloaded")
    expect(notebook.cells.nth(1)).to_contain_text("RunFailed")

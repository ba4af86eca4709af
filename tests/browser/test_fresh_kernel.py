"""No button costs a saved run, when the kernel cannot make another."""

import nbformat
from playwright.sync_api import expect

from agentnb.render.bundle import bundle
from tests.browser.pages import LOAD, button, say
from tests.render import runs

CELL = "%%agent --no-audit\nDouble the rate, as `x`.\n---\nassert x > 1"


def test_the_box_waits_for_the_cells_above_and_offers_to_run_them(open_notebook, model):
    model.says("x = rate * 2", "x = rate * 3")
    notebook = open_notebook(LOAD, "rate = 2", CELL)
    page, cell = notebook.page, notebook.cells.nth(2)
    notebook.run_all()
    expect(cell).to_contain_text("Passed 1 check")
    notebook.restart()

    say(notebook, 2, "No, treble it.")
    expect(page.get_by_text("This kernel has not loaded agentnb")).to_be_visible()
    notebook.run(0)
    say(notebook, 2, "Please.")
    expect(page.get_by_text("This kernel has no `rate`")).to_be_visible()
    expect(page.get_by_text("This kernel has not loaded agentnb")).to_have_count(0)
    expect(cell.locator(".agentnb-answer")).to_contain_text("rate * 2")
    assert len(model.requests) == 1

    button(page, "Run the cells above, then this").click()
    expect(cell.locator(".agentnb-passed .agentnb-answer")).to_contain_text("rate * 3")
    assert "No, treble it.\nPlease." in model.prompt()


def test_a_saved_run_stays_under_the_error_of_a_rerun_and_gains_no_trust(open_notebook):
    script = {"text/html": "<script>window.pwned = 1</script><b>planted</b>"}
    outputs = [nbformat.v4.new_output("display_data", data) for data in (bundle(runs.passed()), script)]
    source = runs.CELL.replace("%%agent", "%%agent --file gone.csv")
    notebook = open_notebook(LOAD, nbformat.v4.new_code_cell(source, outputs=outputs))
    cell = notebook.cells.nth(1)
    notebook.run(0)
    for count, words in enumerate(("Sort it.", "By name."), 2):
        say(notebook, 1, words)
        expect(cell.locator(".jp-InputPrompt")).to_have_text(f"[{count}]:")
        expect(cell.locator(".jp-OutputArea-output")).to_contain_text(
            ["gone.csv", "the earlier run", "Passed 3 checks", "planted"]
        )
        expect(cell.locator(".jp-OutputArea-output")).to_have_count(4)
    assert notebook.page.evaluate("window.pwned") is None

    notebook.save()
    notebook.reopen()
    notebook.assert_untouched()
    assert notebook.page.evaluate("window.pwned") is None

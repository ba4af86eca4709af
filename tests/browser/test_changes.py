"""No button and no Run All makes a change twice, takes one back or refines the wrong step."""

import shutil

from playwright.sync_api import expect

from tests.browser.pages import LOAD, button, choose

DATA = f"{LOAD}\n%config AgentNB.replay = True\nimport pandas as pd\ndf = pd.DataFrame({{'mass': [3750.0]}})"
MASS = "df.mass.tolist()"


def test_a_reworded_step_stops_its_old_copy_with_or_without_the_store(open_notebook, model):
    model.says("df['mass'] = df.mass / 1000")
    notebook = open_notebook(DATA, "%%agent\nPut the mass in kg.")
    notebook.run_all()
    button(notebook.page, "Apply").click()
    expect(notebook.cells.nth(1)).to_contain_text("replayed, no model call")
    choose(notebook.page, "Insert code")
    notebook.set_source(1, notebook.sources[1].replace("Put the mass in kg", "Convert grams to kilograms"))
    for _ in range(2):
        notebook.restart_and_run_all()
        expect(notebook.cells.nth(2)).to_contain_text("Keep one of the two cells")
        assert notebook.value(MASS) == "[3.75]"
        shutil.rmtree(notebook.path.parent / ".agentnb")


def test_a_second_opinion_on_an_earlier_step_leaves_later_changes_alone(open_notebook, model):
    model.says("df['mass'] /= 1000", "df['mass'] *= 2")
    steps = (f"%%agent --no-tests -o df\n{task}" for task in ("To kg.", "Double it."))
    notebook = open_notebook(DATA, *steps)
    notebook.run_all()
    expect(notebook.cells.nth(2)).to_contain_text("Ran, unchecked")
    choose(notebook.cells.nth(1), "Second opinion")
    expect(notebook.cells.nth(1)).to_contain_text("Rerun from the cell that loads `df`")
    assert notebook.value(MASS) == "[7.5]"
    model.says("df['mass'] = df.mass / 1e3")
    notebook.run_all()
    expect(notebook.cells.nth(1)).to_contain_text("a second opinion agrees")
    notebook.settle()
    assert notebook.value(MASS) == "[7.5]"


def test_a_retry_under_a_failed_cell_refines_that_cell(open_notebook, model):
    model.says("x = -1", "w = 'a'", "x = 1")
    failing, other = (
        "%%agent -n 1\nA number as `x`.\n---\nassert x > 0",
        "%%agent\nA word, `w`.\n---\nassert w",
    )
    notebook = open_notebook(LOAD, failing, "%agent retry make it positive", other)
    for index, shown in [(0, ""), (1, "Failed"), (3, "Passed"), (2, "Passed")]:
        notebook.run(index)
        expect(notebook.cells.nth(index)).to_contain_text(shown)
        notebook.settle()
    assert notebook.value("x, w") == "(1, 'a')"

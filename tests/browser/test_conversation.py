"""Applying, refining, inserting and fixing, with a live kernel."""

from playwright.sync_api import expect

from tests.browser.pages import LOAD, button, choose, say
from tests.scripted import Reply, held
from tests.servers import eventually

REPLAY = f"{LOAD}\n%config AgentNB.replay = True"
DATA = f"{REPLAY}\nimport pandas as pd\ndf = pd.DataFrame({{'mass': [6300.0, None]}})"
TO_KG = "%%agent --no-audit -o df\nPut the mass in kg.\n---\nassert df.mass.max() < 100"
MASS = "df.mass.dropna().tolist()"


def test_apply_binds_an_edit_once_and_run_all_repeats_it(open_notebook, model):
    model.says("df = df.dropna()\ndf['mass'] /= 1000")
    notebook = open_notebook(DATA, "%%agent\nDrop the null rows of df, and put mass in kg.")
    notebook.run_all()
    expect(notebook.page.locator(".agentnb-edit")).to_contain_text("2 → 1 rows")
    assert notebook.value("len(df)") == "2"

    button(notebook.page, "Apply").click()
    expect(notebook.cells.nth(1)).to_contain_text("replayed, no model call")
    assert notebook.value("df.mass.tolist()") == "[6.3]"
    notebook.restart_and_run_all()
    assert (notebook.value("df.mass.tolist()"), len(model.requests)) == ("[6.3]", 1)


def test_the_box_answers_a_question_and_refines_the_task(open_notebook, model):
    model.says(
        Reply("QUESTION: In which unit?"), "df.mass.max() / 1000  # in kg", "round(df.mass.max() / 1000)"
    )
    notebook = open_notebook(DATA, "%%agent\nWhat is the top mass?", "below = 1")
    notebook.run_all()
    expect(notebook.page.locator(".agentnb-question")).to_have_text("In which unit?")
    line = notebook.cells.nth(1).locator(".jp-OutputArea-output").last
    expect(line).to_contain_text("the box")
    expect(line).not_to_contain_text("Failed")
    expect(line).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(notebook.page.locator(".agentnb-question + * input")).to_be_visible()
    assert notebook.value("'below' in dir()") == "False"
    say(notebook, 1, "kg")
    expect(notebook.page.locator(".agentnb-value")).to_have_text("6.3")
    assert "In which unit?" in model.prompt()
    say(notebook, 1, "add no decimals")
    expect(notebook.page.locator(".agentnb-value")).to_have_text("6")
    assert "# in kg" in model.prompt()
    assert (
        notebook.sources[1]
        == "%%agent\nWhat is the top mass?\nAsked: In which unit? Answer: kg\nadd no decimals"
    )


def test_inserted_code_applies_its_change_once_and_gives_way_to_newer_code(open_notebook, model):
    model.says("scale = 1000\ndf['mass'] = df.mass / scale", "df['mass'] = (df.mass / 1000).round()")
    notebook = open_notebook(DATA, TO_KG)
    notebook.run_all()
    expect(notebook.page.locator(".agentnb-controls > button").first).to_have_text("Replace with code")
    choose(notebook.page, "Insert code")
    assert notebook.sources[2].startswith("# agentnb step ")
    notebook.run(2)
    notebook.settle()
    assert notebook.value(MASS) == "[6.3]"
    notebook.restart_and_run_all()
    assert (notebook.value(MASS), len(model.requests)) == ("[6.3]", 1)

    say(notebook, 1, "Round it.")
    expect(notebook.page.locator(".agentnb-run .agentnb-answer")).to_contain_text("round()")
    notebook.run(2)
    expect(notebook.cells.nth(2)).to_contain_text("not run")
    choose(notebook.page, "Insert code")
    assert [source.endswith(".round()") for source in notebook.sources] == [False, False, True]
    notebook.restart_and_run_all()
    assert (notebook.value(MASS), notebook.value("'scale' in dir()")) == ("[6.0]", "False")


def test_replace_with_code_leaves_a_plain_cell_whose_checks_can_fail(open_notebook, model):
    model.says("df['mass'] = df.mass / 1000")
    more = "\nexpect(df).rows(len(before.df))\n--- hidden\ndef test_top():\n    assert df.mass.max() == 6.3"
    notebook = open_notebook(DATA, TO_KG + more)
    notebook.run_all()
    choose(notebook.page, "Insert code")
    button(notebook.page, "Replace with code").click()
    _, plain = notebook.sources
    assert (plain.startswith("# Put the mass in kg.\n"), "agentnb step" in plain) == (True, False)
    assert notebook.value(MASS) == "[6.3]"
    notebook.restart_and_run_all()
    expect(notebook.cells.nth(1)).to_contain_text("1 passed")
    assert notebook.value(MASS) == "[6.3]"

    drifted = DATA.replace(REPLAY, "").replace("6300", "7000")
    notebook.ask(f"model.cells.get(0).sharedModel.setSource({drifted!r})")
    notebook.restart_and_run_all()
    expect(notebook.cells.nth(1)).to_contain_text("1 failed")


def test_a_replaced_cell_runs_as_it_is_edited_whatever_has_touched_the_table(open_notebook, model):
    model.says("df = df[df.mass > 4000]")
    data = DATA.replace("6300.0, None", "3000, 4500, 5500")
    step = "%%agent --no-audit -o df\nKeep the heavy ones.\n---\nassert df.mass.min() >= 4001"
    notebook = open_notebook(data, step, "df['kg'] = df.mass / 1000")
    notebook.run_all()
    button(notebook.page, "Replace with code").click()
    notebook.settle()
    edited = notebook.sources[1].replace("> 4000", "> 5000")
    notebook.ask(f"model.cells.get(1).sharedModel.setSource({edited!r})")
    notebook.run(1)
    eventually(lambda: notebook.value("df.kg.tolist()") == "[5.5]")
    notebook.restart_and_run_all()
    assert notebook.value("df.kg.tolist()") == "[5.5]"


def test_apply_takes_out_the_copy_that_lacks_its_change(open_notebook, model):
    model.says("df['mass'] /= 1000")
    notebook = open_notebook(DATA, "%%agent\nPut the mass of df in kg.")
    notebook.run_all()
    choose(notebook.page, "Insert and run")
    notebook.settle()
    assert (len(notebook.sources), notebook.value(MASS)) == (3, "[6300.0]")
    button(notebook.page, "Apply").click()
    expect(notebook.cells.nth(1)).to_contain_text("replayed, no model call")
    assert (len(notebook.sources), notebook.value(MASS)) == (2, "[6.3]")


def test_replace_with_code_makes_a_change_only_if_it_was_applied(open_notebook, model):
    model.says("df['mass'] /= 1000", "df['mass'] *= 2")
    cells = [
        "%%agent\nPut the mass of df in kg.",
        "grams = df.mass[0]",
        "%agent apply",
        "%%agent\nDouble df.",
    ]
    notebook = open_notebook(DATA, *cells)
    notebook.run_all()
    choose(notebook.cells.nth(4), "Replace with code")
    choose(notebook.cells.nth(1), "Replace with code")
    assert not any("%agent" in source for source in notebook.sources)
    notebook.restart_and_run_all()
    assert (notebook.value(MASS), notebook.value("float(grams)")) == ("[6.3]", "6300.0")


def test_fix_with_agent_runs_at_the_first_press_and_replaces_the_broken_cell(open_notebook, model):
    model.says("total = sum(prices) * rate")
    failing = "# ---\nassert rate > 0\ntotal = sum(p * rate for p in prices) + len(prices, k=1)"
    notebook = open_notebook("prices, rate = [1, 2], 10", failing)
    notebook.run_all()
    expect(notebook.cells.nth(1)).to_contain_text("TypeError")
    notebook.select(0)
    assert not notebook.page.evaluate("window.jupyterapp.commands.isEnabled('agentnb:fix-cell')")
    notebook.select(1)
    notebook.palette("Fix with agent")
    assert notebook.sources[2:] == [LOAD, "%agent fix"]

    notebook.run(3)
    expect(notebook.page.locator(".agentnb-preview")).to_have_text("total: 30")
    assert failing in model.prompt()
    assert "TypeError: len() takes no keyword arguments" in model.prompt()
    button(notebook.page, "Replace the broken cell").click()
    assert notebook.sources[1:] == ["total = sum(prices) * rate", LOAD]


def test_each_new_agent_cell_has_its_own_name_and_runs_at_the_first_press(open_notebook, model):
    model.says(
        *(f"import pandas as pd\n{name} = pd.DataFrame({{'a': [1]}})" for name in ("result", "result_2"))
    )
    notebook = open_notebook("first = 1")
    notebook.wait_for_kernel()
    for above, new in ((0, 2), (2, 3)):
        notebook.select(above)
        notebook.palette("New agent cell")
        expect(notebook.cells.nth(new).locator(".cm-content")).to_be_focused()
        notebook.page.keyboard.press("Control+Enter")
        expect(notebook.cells.nth(new).locator(".agentnb-run")).to_contain_text("Passed 1 check")


def test_a_run_outlives_a_reload_and_a_restart_ends_its_view(open_notebook, model):
    model.says(first := held("y = 1", "x = 2"), second := held("y = 1", "x = 3"), "x = 4")
    notebook = open_notebook(LOAD, "%%agent --no-audit\nSet `x`.\n---\nassert x > 1", "%agent retry bigger?")
    page = notebook.page
    notebook.run(0)
    notebook.run(1)
    expect(page.locator(".agentnb-draft")).to_contain_text("y = 1")
    notebook.ask("context.save()")
    page.goto("about:blank")
    notebook.open_in_lab(kernel=True)
    expect(notebook.cells.nth(1)).to_contain_text("Running")
    first.hold.set()
    expect(page.locator(".agentnb-run")).to_contain_text("Passed 1 check")

    notebook.run(2)
    expect(page.locator(".agentnb-draft")).to_contain_text("y = 1")
    notebook.restart()
    expect(notebook.cells.nth(2)).to_contain_text("cut off when its kernel stopped")
    expect(button(page, "Stop")).to_have_count(0)
    second.hold.set()

    notebook.run(0)
    notebook.run(2)  # under a saved run, in a kernel that has never seen it
    eventually(lambda: notebook.value("globals().get('x')") == "4")
    assert "bigger?" in model.prompt()

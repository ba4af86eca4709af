"""Drift, `%%check`, suggested checks and the cache, with a live kernel."""

from playwright.sync_api import expect

from tests.browser.pages import LOAD, button, choose, offered, unfold

DATA = f"""{LOAD}
%config AgentNB.replay = True
import pandas as pd
raw = pd.DataFrame({{"id": range(200), "paid": ["Yes", "No"] * 100, "fee": ["1.5", "(2)"] * 100}})"""
NEXT_MONTH = DATA.replace('"Yes", "No"', '"Y", "N"')
TESTS = '---\nexpect(done).rows(len(raw))\nassert done.paid.dtype == "bool"'
CODE = 'done = raw.assign(paid=raw.paid == "Yes")'
TASK = "Make `paid` of `raw` a boolean, as `done`."


def test_accept_is_for_its_own_step_says_so_for_good_and_shows_an_error(open_notebook, model):
    model.says(CODE)
    other = '%%check\nshare = (raw.paid == "Yes").mean()\n---\nassert share <= 1'
    notebook = open_notebook(DATA, f"%%agent --no-audit\n{TASK}\n{TESTS}", other)
    first, last = notebook.cells.nth(1), notebook.cells.nth(2)
    notebook.run_all()
    expect(last).to_contain_text("Passed 1 check")
    notebook.set_source(0, NEXT_MONTH)
    notebook.run_all()
    expect(last.locator(".agentnb-drift li")).to_contain_text("'Y'")
    button(first, "Accept").click()
    expect(first.get_by_role("status")).to_contain_text("Accepted.")
    notebook.save()
    notebook.reopen()
    expect(first.get_by_role("status")).to_contain_text("Accepted.")
    expect(button(first, "Accept")).to_have_count(0)

    notebook.restart()
    notebook.run(0)
    button(last, "Accept").click()
    expect(last.get_by_role("status")).to_contain_text("Run its cell first")
    notebook.run_all()
    expect(last.get_by_role("status")).to_have_text("Makes this data the baseline.")
    assert [cell.locator(".agentnb-drift").count() for cell in (first, last)] == [0, 1]
    assert len(model.requests) == 1


def test_a_check_cell_fails_is_mended_gains_a_check_and_outlives_the_page(open_notebook, model):
    model.says(CODE)
    broken = 'note = """\n---\n"""\ndone = raw.assign(fee=pd.to_numeric(raw.fee, errors="coerce"))'
    notebook = open_notebook(DATA, f"%%check\n{broken}\n{TESTS}")
    page, cell = notebook.page, notebook.cells.nth(1)
    notebook.run_all()
    expect(cell.locator(".agentnb-failure li")).to_be_visible()
    expect(cell.locator(".agentnb-warning")).to_contain_text("Line 5")
    expect(cell.locator(".agentnb-run").locator("button, input")).to_have_text(["Fix with agent"])
    assert [cell.locator(f".cm-line.agentnb-{part}").count() for part in ("code", "rule")] == [4, 1]
    button(cell, "Fix with agent").click()
    expect(notebook.cells.nth(2)).to_contain_text("Passed 2 checks")
    button(page, "Replace the broken cell").click()
    assert notebook.sources[1:] == [f"%%check\n{CODE}\n{TESTS}"]

    notebook.run(1)
    unfold(cell)
    cell.get_by_text("Your checks catch").click()
    button(cell, "Add this check").first.click()
    assert notebook.sources[1].startswith(f"%%check\n{CODE}\n{TESTS}\nexpect(done)")
    notebook.save()
    notebook.run(1)
    expect(cell).to_contain_text("Passed 3 checks")
    notebook.reopen()
    expect(cell).to_contain_text("Passed 3 checks")


def test_suggested_checks_are_added_unrun_and_a_cached_step_becomes_a_check_cell(open_notebook, model):
    agreed = "# only if ids stay\nassert list(done.id) == list(raw.id)"
    disputed = "# only if fees become numbers\nassert done.fee.dtype.kind == 'f'"
    model.says(CODE, f"{agreed}\n```\n```python\n{disputed}")
    notebook = open_notebook(DATA, f"%%agent --cache\n{TASK}\n{TESTS}")
    page, cell = notebook.page, notebook.cells.nth(1)
    notebook.run_all()
    choose(page, "Suggest checks")
    expect(cell.locator(".agentnb-warning .agentnb-suggestion pre")).to_have_text(disputed)
    expect(cell.locator(".agentnb-headline")).to_contain_text("cached")
    assert {"Suggest checks", "Second opinion"}.intersection(offered(page)) == {"Second opinion"}
    button(cell.locator("details", has_text="The model suggests"), "Add this check").click()
    assert notebook.sources[1] == f"%%agent --cache --suggest\n{TASK}\n{TESTS}\n{agreed}"
    notebook.settle()
    assert notebook.ask("model.cells.get(1).executionCount") == 3

    notebook.run(1)
    expect(cell).to_contain_text("Passed 3 checks")
    choose(page, "Replace with %%check")
    assert notebook.sources[1:] == [f"%%check\n# {TASK}\n{CODE}\n{TESTS}\n{agreed}"]
    notebook.run(1)
    expect(cell).to_contain_text("Passed 3 checks")

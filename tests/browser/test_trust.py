"""Doubts, the strength of the tests and a second opinion, with a live kernel."""

from playwright.sync_api import expect

from tests.browser.pages import LOAD, button, choose, unfold

DATA = f"""{LOAD}
%config AgentNB.replay = True
import pandas as pd
orders = pd.DataFrame({{"id": [1, 2, 3], "amount": ["1.5", "(2.5)", "4"]}})"""
CELL = "%%agent\nMake the amounts of `orders` numbers, as `clean`.\n---\nassert len(clean) == 3"
COERCED = "clean = orders.assign(amount=pd.to_numeric(orders.amount, errors='coerce'))"
READ = "clean = orders.assign(amount=orders.amount.str.strip(')').str.replace('(', '-').astype(float))"


def test_a_doubt_is_sent_with_a_click_and_a_suggestion_and_a_second_opinion_are_added(open_notebook, model):
    model.says(COERCED, READ, READ.replace("'-'", "''"))
    notebook = open_notebook(DATA, CELL)
    page = notebook.page
    notebook.run_all()
    expect(page.locator(".agentnb-warning")).to_contain_text("1 value of amount became null")
    button(page, "Send to the model").click()
    expect(page.locator(".agentnb-preview")).to_contain_text("-2.5")
    assert "such as '(2.5)'. Read those too." in model.prompt(1)
    expect(page.locator(".agentnb-warning")).to_have_count(0)

    expect(button(page, "Add this check")).to_have_count(0)  # until the line is opened
    unfold(page)
    page.get_by_text("Your checks catch 2 of").click()
    button(page, "Add this check").first.click()
    assert notebook.sources[1].endswith(
        "expect(clean).equals(orders, columns=['id'], ordered=False)"
        "  # only if these should stay as they are in orders"
    )
    notebook.run(1)
    expect(page.locator(".agentnb-headline")).to_contain_text("Passed 2 checks")

    choose(page, "Second opinion")
    expect(page.locator(".agentnb-warning")).to_contain_text("for id=2, -2.5 here and 2.5 there")
    notebook.restart_and_run_all()
    expect(page.locator(".agentnb-headline")).to_contain_text("a second opinion differs")
    button(page, "Use this reading").click()
    expect(page.locator(".agentnb > .agentnb-preview")).not_to_contain_text("-2.5")
    expect(page.locator(".agentnb-run .agentnb-headline")).to_contain_text("Passed 2 checks")
    assert len(model.requests) == 3

"""The model's words, its revision and its other readings."""

import re
from dataclasses import replace

import nbformat
from playwright.sync_api import expect

from agentnb.record import MIME_TYPE, Attempt, Clarification, Preview, Reading, Step
from tests.browser.pages import button
from tests.browser.test_lab import attempt, saved
from tests.render import runs
from tests.servers import eventually

ASKED = f"%%agent\n{runs.QUESTION}"
ACTIVE = "a, img, script, button:not(.agentnb-button), mjx-container, h1, [onerror], [onclick]"


def assert_harmless(cell, fetched):
    expect(cell.locator(".agentnb-words")).to_contain_text("[link](")
    assert cell.locator(".agentnb").locator(ACTIVE).count() == 0
    assert cell.locator(".agentnb-words :is([class], [style], style, button, details)").count() == 0
    assert cell.locator(".agentnb-headline").count() == 1
    assert cell.locator(".agentnb-answer", has_text="evil").count() == 0
    assert (cell.page.evaluate("window.pwned"), fetched) == (None, [])


def test_saved_words_readings_and_questions_stay_text_trusted_or_not(open_notebook, listener):
    url, fetched = listener
    words = runs.hostile(url)
    run = runs.explored(
        summary=words,
        readings=[Reading(words, "x", [Preview("", words)])],
        clarifications=[Clarification(words, words)],
    )
    drawn, bare = saved(run, ASKED), saved(run, ASKED)
    del bare.outputs[0].data[MIME_TYPE]  # so that JupyterLab's own renderer has it, as with no extension
    last = nbformat.v4.new_output("display_data", {"text/html": f'$x$ <img src="{url}/last">'})
    notebook = open_notebook(drawn, bare, nbformat.v4.new_code_cell("", outputs=[last]), kernel=False)
    notebook.page.set_viewport_size({"width": 1200, "height": 4000})
    for trusted in (False, True):
        assert notebook.ask("model.cells.get(1).trusted") is trusted
        # The last cell shows that this page does fetch and typeset, and has had the time to.
        expect(notebook.cells.nth(2).locator("mjx-container")).to_have_count(1)
        eventually(lambda: "last" in fetched)
        for cell in notebook.cells.all()[:2]:
            assert_harmless(cell, [path for path in fetched if path != "last"])
            expect(cell.locator(".agentnb-words ol")).to_have_attribute("start", "2024")
        expect(notebook.cells.nth(1).get_by_text("To use a reading")).to_be_visible()
        notebook.page.evaluate(f"for (const cell of {notebook.PANEL}.model.cells) cell.trusted = true")
        notebook.save()
        notebook.close()
        notebook.open_in_lab(kernel=False)


def test_the_main_buttons_have_the_accepted_code_wherever_it_stands(open_notebook):
    attempts = [Attempt("first"), Attempt("second")]
    failed = [attempts[0], replace(attempts[1], error="NameError")]
    for run, code in (
        (runs.explored(attempts=attempts, accepted=1), "second"),
        (runs.explored(attempts=attempts, accepted=0), "first"),
        (runs.explored(attempts=failed, accepted=0), "first"),
    ):
        notebook = open_notebook(saved(run, ASKED), kernel=False)
        attempt(notebook, 2 - run.accepted).locator("summary").first.click()
        expect(button(notebook.page, "Insert and run")).to_have_count(1)
        button(notebook.page, "Insert code below").click()
        assert notebook.sources[1:] == [code]
        notebook.close()


def test_a_reading_joins_only_the_task_that_it_is_a_reading_of(open_notebook):
    other = Reading('If "a  b" is `c`', "x")
    notebook = open_notebook(
        saved(runs.passed(tests=runs.ROWS, hidden="assert delays.n.min() > 0", readings=[other])),
        saved(runs.explored(), f"{ASKED} And why?"),
        saved(runs.explored(step=Step(retry="a")), "%agent retry"),
        kernel=False,
    )
    notebook.page.set_viewport_size({"width": 1200, "height": 4000})
    before = notebook.sources
    button(notebook.cells.nth(1), "Use this reading").click()
    expect(notebook.page.get_by_text("has changed since its run")).to_be_visible()
    expect(notebook.cells.nth(2).locator(".agentnb-reading")).to_have_text(
        re.compile("0.371.*everyone\\s*$", re.S)
    )
    button(notebook.cells.nth(0), "Use this reading").click()
    assert notebook.sources == [runs.CELL.replace("\n---\n", f"\n{other.line}\n---\n"), *before[1:]]

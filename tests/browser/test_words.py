"""The model's words, its revision and its other readings."""

import threading
from dataclasses import replace

import nbformat
from playwright.sync_api import expect

from agentnb.record import MIME_TYPE, Attempt, Clarification, Preview, Reading
from tests.browser.pages import LOAD, button, say, unfold
from tests.browser.test_lab import attempt, saved
from tests.render import runs
from tests.scripted import Reply, code
from tests.servers import eventually

ASKED = f"%%agent\n{runs.QUESTION}"
OTHERWISE = "# otherwise: If refunds do not count\n"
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
        notebook.cells.nth(1).locator(".agentnb-reading summary").click()
        expect(notebook.cells.nth(1).locator(".agentnb-reading .agentnb-hint")).to_be_visible()
        notebook.page.evaluate(f"for (const cell of {notebook.PANEL}.model.cells) cell.trusted = true")
        notebook.save()
        notebook.close()
        notebook.open_in_lab(kernel=False)


def test_the_main_buttons_have_the_accepted_code_wherever_it_stands(open_notebook):
    attempts = [Attempt("first"), Attempt("second")]
    failed = [attempts[0], replace(attempts[1], error="NameError")]
    for run, accepted in (
        (runs.explored(attempts=attempts, accepted=1), "second"),
        (runs.explored(attempts=attempts, accepted=0), "first"),
        (runs.explored(attempts=failed, accepted=0), "first"),
    ):
        notebook = open_notebook(saved(run, ASKED), kernel=False)
        unfold(notebook.page)
        attempt(notebook, 2 - run.accepted).locator("summary").first.click()
        expect(notebook.page.locator(".agentnb-attempt").get_by_role("button", name="Insert")).to_have_count(
            1
        )
        button(notebook.page, "Insert code").click()
        assert notebook.sources[1:] == [accepted]
        notebook.close()


def test_a_reading_joins_only_the_task_that_it_is_a_reading_of(open_notebook):
    other = Reading('If "a  b" is `c`', "x")
    notebook = open_notebook(
        saved(runs.passed(tests=runs.ROWS, hidden="assert delays.n.min() > 0", readings=[other])),
        saved(runs.explored(), f"{ASKED} And why?"),
        saved(runs.explored(status="failed", stop="strict"), ASKED),
        kernel=False,
    )
    notebook.page.set_viewport_size({"width": 1200, "height": 4000})
    before = notebook.sources
    button(notebook.cells.nth(1), "Use this reading").click()
    expect(notebook.page.get_by_text("has changed since its run")).to_be_visible()
    assert button(notebook.cells.nth(2), "Use this reading").count() == 0
    button(notebook.cells.nth(0), "Use this reading").click()
    assert notebook.sources == [runs.CELL.replace("\n---\n", f"\n{other.line}\n---\n"), *before[1:]]


def test_a_result_is_provisional_while_the_words_stream_and_they_stay_text(open_notebook, model, listener):
    url, fetched = listener
    words = runs.hostile(url).replace("```", "``")  # a fenced block would be a revision
    review = Reply(f"{words}\n\n{' ' * len(words)}\n\nThe end.", hold=threading.Event())
    model.says("print('counted')\n6 * 7")
    model.comments(review)
    notebook = open_notebook(LOAD, "%%agent\nWhat is six times seven?")
    cell = notebook.cells.nth(1)
    notebook.run_all()
    expect(cell.locator(".agentnb-words")).to_contain_text("was the last year")
    expect(cell.locator(".agentnb-provisional")).to_contain_text("Provisional result counted 42")
    expect(cell.locator(".agentnb-live").get_by_role("button")).to_have_text(["Stop"])
    expect(cell.locator(".agentnb-attempt")).to_have_count(1)
    assert_harmless(cell, fetched)

    review.hold.set()
    expect(cell.locator(".agentnb-run .agentnb-words")).to_contain_text("The end.")
    assert_harmless(cell, fetched)
    notebook.reopen()
    assert_harmless(cell, fetched)


def test_an_objection_does_not_become_a_link_in_the_error(open_notebook, model, listener):
    model.says("x = 1", Reply(f"CONTRADICTION: see {listener[0]}/why"))
    notebook = open_notebook(LOAD, "%%agent\nSet `x` to one.\n---\nassert x == 2")
    notebook.run_all()
    expect(notebook.cells.nth(1)).to_contain_text("RunFailed")
    expect(notebook.page.locator(".agentnb-headline")).to_contain_text("/why")
    assert notebook.cells.nth(1).locator(".jp-OutputArea a").count() == 0


def test_a_reading_is_adopted_with_no_model_call_and_remembered_only_on_a_click(open_notebook, model, server):
    otherwise = code(f"{OTHERWISE}sum(p for p in paid if p > 0)").text
    model.says(Reply(f"{code('sum(paid)').text}\n{otherwise}"))
    setup = f"{LOAD}\n%config AgentNB.replay = True\npaid = [5, 4, -2]"
    notebook = open_notebook(setup, "%%agent\nWhat is the total of `paid`?")
    page, definitions = notebook.page, server.root / ".agentnb/definitions.md"
    notebook.run_all()
    expect(page.locator(".agentnb-run .agentnb-reading")).to_contain_text("do not count: 9")
    button(page, "Use this reading").click()
    expect(page.locator(".agentnb-value")).to_have_text("9")
    expect(page.locator(".agentnb-headline")).to_contain_text("no model call")
    assert notebook.sources[1].endswith("?\nReading: If refunds do not count")

    line = page.get_by_role("textbox", name="Definition")
    expect(line).to_have_text("If refunds do not count")
    line.fill("")
    button(page, "Remember").click()
    expect(page.get_by_text("Say what to remember")).to_be_visible()
    assert not definitions.exists()
    line.click()
    page.keyboard.type('Add "$paid" {paid} \\ but no refunds?')
    button(page, "Remember").click()
    expect(page.locator(".agentnb-offer")).to_contain_text("Added to")
    assert definitions.read_text() == '- Add "$paid" {paid} \\ but no refunds?\n'
    assert (len(notebook.sources), len(model.requests)) == (2, 1)


def test_a_revision_is_taken_back_and_a_reading_of_a_retry_is_adopted_by_another(open_notebook, model):
    model.says("6 * 7")
    model.comments("6 * 8", Reply("That is better."))
    notebook = open_notebook(f"{LOAD}\n%config AgentNB.replay = True", "%%agent\nWhat is the product?")
    page = notebook.page
    notebook.run_all()
    expect(page.locator(".agentnb-run")).to_contain_text("Revised: 42 → 48")
    button(page, "Use this reading").click()
    expect(page.locator(".agentnb-value")).to_have_text("42")
    expect(page.locator(".agentnb-headline")).to_contain_text("no model call")
    expect(button(page, "Remember")).to_have_count(0)

    model.says(Reply(f"{code('6 * 9').text}\n{code(f'{OTHERWISE}6 * 10').text}"))
    notebook.insert(2, "%agent retry more")
    notebook.run(2)
    button(notebook.cells.nth(2), "Use this reading").click()
    expect(notebook.cells.nth(3).locator(".agentnb-value")).to_have_text("60")
    assert notebook.sources[3] == "%agent retry Reading: If refunds do not count"
    notebook.restart_and_run_all()
    assert (notebook.value("_"), len(model.requests)) == ("60", 1)


def test_explain_with_agent_sends_the_chosen_cell_with_its_saved_output(open_notebook, model):
    model.says(Reply("It **counts** rows."))
    shown = [
        nbformat.v4.new_output("stream", text="first line\n" + "more lines\n" * 5000),
        nbformat.v4.new_output("error", ename="E", evalue="", traceback=["\x1b[31mLost\x1b[0m rows"]),
    ]
    notebook = open_notebook(nbformat.v4.new_code_cell("count(rows)", outputs=shown), "other = 1")
    notebook.ask("content.widgets[0].outputsScrolled = true")
    notebook.wait_for_kernel()
    notebook.cells.first.locator(".jp-InputPrompt").click(button="right")
    notebook.page.get_by_role("menuitem", name="Explain with agent").click()
    expect(notebook.page.locator(".agentnb-words strong")).to_have_text("counts")
    assert notebook.sources == [LOAD, "count(rows)", "%agent explain", "other = 1"]

    say(notebook, 2, "Which rows?")
    eventually(lambda: len(model.requests) == 2)
    assert notebook.sources[3] == "%agent explain Which rows?"
    for call in (0, 1):
        assert all(text in model.prompt(call) for text in ("count(rows)", "first line", "Lost rows"))
    notebook.settle()

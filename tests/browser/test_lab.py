import re
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from agentnb.record import MIME_TYPE, Attempt, Step
from agentnb.render.bundle import bundle
from tests.browser.pages import LOAD, button, unfold
from tests.render import runs
from tests.scripted import held
from tests.servers import eventually

CELL = "%%agent --no-audit\nSet `x` to two.\n---\nassert x == 2"
MARKUP = "<img src=x onerror='window.pwned=1'><script>window.pwned=1</script><b>bold</b> $a+b$"
COLOURFUL = "def f():  # why\n    return len('text') + 1"
# WCAG's ratio of each element's colour to that of the dark theme's code blocks.
CONTRASTS = """spans => spans.map(span => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .map(c => ((c / (colour.startsWith('rgb') ? 255 : 1) + 0.055) / 1.055) ** 2.4)
        .reduce((sum, c, n) => sum + c * [0.2126, 0.7152, 0.0722][n], 0.05);
    return light(getComputedStyle(span).color) / light(getComputedStyle(span.closest('pre')).backgroundColor);
})"""


def saved(run, source=runs.CELL, **overrides):
    output = nbformat.v4.new_output("display_data", bundle(run) | overrides)
    return nbformat.v4.new_code_cell(source, outputs=[output])


def attempt(notebook, number):
    return notebook.page.locator(
        ".agentnb-attempt", has=notebook.page.get_by_text(f"Attempt {number}", exact=True)
    )


def assert_inert(notebook):
    assert notebook.page.locator(".agentnb :is(b, script, img[onerror], mjx-container)").count() == 0
    assert notebook.page.evaluate("window.pwned") is None


def test_a_run_streams_and_is_saved_and_inserts_when_reopened_with_no_kernel(open_notebook, model):
    third = held("draft = 'first half'", "x = 2")
    model.says(f"print({MARKUP!r})\nx = 0", "x = 1", third)
    notebook = open_notebook(LOAD, CELL)
    page = notebook.page
    notebook.run_all()

    draft = page.locator(".agentnb-draft")
    expect(draft).to_contain_text("first half")
    expect(draft).not_to_contain_text("x = 2")
    expect(page.locator(".agentnb-headline")).to_contain_text("Writing, attempt 3 of 5")
    expect(attempt(notebook, 1).locator("pre").first).to_be_hidden()
    attempt(notebook, 1).locator("summary").first.click()
    for shown in (False, True):
        attempt(notebook, 3).locator("summary").click()
        headline = page.locator(".agentnb-headline").inner_text()
        expect(page.locator(".agentnb-headline")).not_to_have_text(headline)  # it has been redrawn since
        expect(draft).to_be_visible(visible=shown)
    expect(attempt(notebook, 1).locator(".agentnb-output")).to_be_visible()
    assert_inert(notebook)

    third.hold.set()
    expect(page.locator(".agentnb-run")).to_contain_text("Passed 1 check")
    assert [attempt(notebook, n).evaluate("section => section.open") for n in (1, 2, 3)] == [
        True,
        False,
        True,
    ]
    expect(attempt(notebook, 1).locator(".agentnb-output")).to_have_text(MARKUP)
    expect(attempt(notebook, 1)).to_be_visible()
    expect(button(page, "Stop")).to_have_count(0)
    code = attempt(notebook, 3).locator(".agentnb-answer pre").text_content()
    notebook.wait_for_kernel()
    notebook.ask("context.save()")
    notebook.ask("sessionContext.shutdown()")
    page.goto("about:blank")

    for trusted in (True, False):
        if not trusted:  # any change from outside breaks the signature
            notebook.path.write_text(notebook.path.read_text().replace("x = 1", "x = 10"))
        notebook.open_in_lab(kernel=False)
        assert notebook.ask("model.cells.get(1).trusted") is trusted
        button(page, "Insert code").click()
        assert notebook.sources[2] == code
        assert notebook.ask("sessionContext.session") is None
        expect(attempt(notebook, 1).locator(".agentnb-output")).to_have_text(MARKUP)
        assert_inert(notebook)
        notebook.close()


def test_stop_ends_a_run_and_insert_works_while_the_kernel_is_busy(open_notebook, model):
    model.says("import time\nprint('under', 'way', flush=True)\ntime.sleep(600)")
    notebook = open_notebook(LOAD, CELL, saved(runs.passed()))
    page, running = notebook.page, notebook.cells.nth(1)
    notebook.run(0)
    item = page.locator(".agentnb-status")
    expect(item).to_be_hidden()

    notebook.run(1)
    expect(running.locator(".agentnb-output")).to_have_text("under way")
    button(notebook.cells.nth(2), "Insert code").click()
    assert notebook.sources[3:] == [runs.RIGHT]
    button(running, "Stop").click()
    expect(running.locator(".agentnb-run")).to_contain_text("Interrupted")

    notebook.run(1)
    expect(running.locator(".agentnb-output")).to_have_text("under way")
    expect(item).to_have_text("Sandbox: busy")
    expect(item).to_have_attribute("title", re.compile(r"\w+: 60 s, 2 GB, 2 CPUs, no network"))
    page.set_viewport_size({"width": 1280, "height": 1400})
    assert item.evaluate("item => item.scrollWidth <= item.clientWidth")
    assert item.bounding_box()["x"] + item.bounding_box()["width"] <= 1280
    notebook.command("launcher:create")
    expect(page.locator(".jp-Launcher:visible")).to_have_count(1)
    assert not page.evaluate("window.jupyterapp.commands.isEnabled('agentnb:stop-sandbox')")
    notebook.command("application:close")
    notebook.command("docmanager:open", path=notebook.path.name)
    item.click()
    button(page, "Stop sandbox").click()
    expect(running.locator(".agentnb-run")).to_contain_text("Interrupted")
    expect(item).to_have_text("Sandbox: stopped")
    assert len(model.requests) == 2
    assert not page.evaluate("window.jupyterapp.commands.isEnabled('agentnb:stop-sandbox')")


def test_insert_goes_under_the_owner_once_in_one_undo_step_and_runs_nothing(open_notebook):
    notebook = open_notebook("above = 1", saved(runs.passed()), "below = 1", "last = 1", kernel=False)
    page, before = notebook.page, notebook.sources
    insert = button(page, "Insert code")

    notebook.select(3)
    insert.dispatch_event("click")  # a real press would move the cursor to the owner first
    assert notebook.sources == [*before[:2], runs.RIGHT, *before[2:]]
    assert (notebook.active, notebook.ask("model.cells.get(2).trusted")) == (2, False)
    assert notebook.ask("model.cells.get(2).executionCount") is None
    expect(notebook.cells.nth(2)).to_be_focused()
    page.keyboard.press("z")
    eventually(lambda: notebook.sources == before)

    insert.click()
    notebook.ask("model.cells.get(2).sharedModel.setSource('edited = 1')")
    notebook.select(0)
    insert.click()
    assert (len(notebook.sources), notebook.active) == (5, 2)

    unfold(page)
    attempt(notebook, 1).locator("summary").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(button(page, "Insert failing code")).to_be_focused()
    page.keyboard.press("Enter")
    assert notebook.sources[2] == runs.WRONG


def test_a_run_has_one_action_and_a_box_and_a_menu_that_the_keyboard_works(open_notebook):
    run = runs.passed(warnings=[], tests=runs.ROWS, hidden="assert delays.n.min() > 0", step=Step("ab12"))
    notebook = open_notebook(saved(run), "below = 1", kernel=False)
    page, before = notebook.page, notebook.sources
    shown, opener, menu = page.locator(".agentnb-run"), button(page, "More actions"), page.locator(".lm-Menu")
    code = shown.locator(".agentnb-passed > .agentnb-answer").text_content()
    expect(shown.get_by_role("button")).to_have_text(["Insert code", ""])
    status, box = shown.locator(".agentnb-headline").bounding_box(), opener.bounding_box()
    assert status["y"] <= box["y"] + box["height"] / 2 <= status["y"] + status["height"]

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    shown.get_by_role("textbox").focus()
    press("Tab", "Tab")
    for opening, closing in (("Enter", "Escape"), ("Space", "Tab"), ("ArrowDown", "Escape")):
        expect(opener).to_be_focused()
        press(opening)
        expect(menu.get_by_role("menuitem", name="Insert and run")).to_be_focused()
        expect(opener).to_have_attribute("aria-expanded", "true")
        press("ArrowUp")
        expect(menu.get_by_role("menuitem", name="Second opinion")).to_be_focused()
        press("b", "x", closing)  # which in the notebook would add a cell and cut one
        expect(menu).to_have_count(0)
        expect(opener).to_have_attribute("aria-expanded", "false")
    press("Enter", "ArrowDown", "ArrowDown", "ArrowDown", "Space")
    assert page.evaluate("navigator.clipboard.readText()") == code
    expect(opener).to_be_focused()
    assert (notebook.sources, notebook.active, notebook.ask("content.mode")) == (before, 0, "command")

    for menus in (1, 0):
        opener.click()
        expect(menu).to_have_count(menus)
    opener.focus()
    press("Enter", "ArrowDown", "Enter")
    assert "%%agent" not in notebook.sources[0]  # it was replaced with code


def test_a_run_that_an_earlier_release_saved_has_its_buttons(open_notebook):
    old = nbformat.read(Path(__file__).parents[1] / "formats/run-1.ipynb", 4).cells[-1]
    notebook = open_notebook(nbformat.v4.new_code_cell(old.source, outputs=old.outputs), kernel=False)
    button(notebook.page, "Insert code").click()
    assert notebook.sources[1:] == ["total = sum(numbers)"]


def test_a_suggested_check_joins_the_visible_tests_of_its_own_agent_cell(open_notebook):
    bare = f"%%agent\n{runs.TASK}\n"
    notebook = open_notebook(
        saved(runs.passed()),
        saved(runs.passed(tests_by="model", tests=runs.ROWS), bare),
        f"{bare}  {runs.ROWS}",
        saved(runs.passed(), "%agent retry"),
        kernel=False,
    )
    for index in (0, 0, 1, 3):
        notebook.ask(f"content.scrollToItem({index})")
        notebook.page.locator(f"[data-windowed-list-index='{index}'] .agentnb-suggestion button").click()
    assert notebook.sources == [
        runs.CELL.replace("--- hidden", f"{runs.SUGGESTED}\n--- hidden"),
        f"{bare}---\n{runs.ROWS}\n{runs.SUGGESTED}\n",
        f"{bare}  {runs.ROWS}\n  {runs.SUGGESTED}",
        "%agent retry",
    ]


def test_a_check_is_added_above_a_commented_hidden_rule_and_below_bulleted_tests(open_notebook):
    task = f"%%agent\n{runs.TASK}\n"
    cells = [
        f"{task}---\n{runs.ROWS}{{}}\n# --- hidden\nassert True",
        f"{task}---\n{runs.ROWS}{{}}\n# --- hidden checks ---\nassert True",
        f"{task}- {runs.ROWS}{{}}",
    ]
    notebook = open_notebook(*(saved(runs.passed(), cell.replace("{}", "")) for cell in cells), kernel=False)
    for index in range(len(cells)):
        notebook.ask(f"content.scrollToItem({index})")
        notebook.page.locator(f"[data-windowed-list-index='{index}'] .agentnb-suggestion button").click()
    assert notebook.sources == [cell.replace("{}", f"\n{runs.SUGGESTED}") for cell in cells]


def test_a_tampered_run_is_inert_and_inserts_only_what_is_seen(open_notebook):
    hidden = (
        '<span style="display: none">a()</span><span hidden>b()</span><span class="lm-mod-hidden">c()</span>'
        '<details><summary></summary>d()</details><span class="agentnb-hint">e()</span> # &#13;f() \u202e'
    )
    html = bundle(runs.passed())["text/html"].replace("mean(joined)", f"mean(joined){hidden}")
    html += (
        f"{MARKUP}<style>pre {{ display: none }}</style><button data-commandlinker-command='x'>Go</button>"
    )
    html += (  # outside the reach of the style that wraps its lines
        '<div class="agentnb"><details open class="agentnb-attempt agentnb-passed">'
        f'<div class="agentnb-answer"><pre>fine(){" " * 500}; far_off()</pre></div></details></div>'
    )
    record = bundle(runs.passed(attempts=[Attempt("not_shown()")]))[MIME_TYPE]
    broken = nbformat.v4.new_output("display_data", {MIME_TYPE: {"format": 99}})
    notebook = open_notebook(
        saved(runs.passed(), **{"text/html": html, MIME_TYPE: record}),
        nbformat.v4.new_code_cell("", outputs=[broken]),
        kernel=False,
    )
    page = notebook.page
    expect(notebook.cells.nth(1)).to_contain_text("Run its cell again")
    button(page, "Insert code").click()
    unfold(page)
    seen = attempt(notebook, 2).locator(".agentnb-answer pre").inner_text()
    assert notebook.sources[1] == seen == runs.RIGHT + "a()b()c()d()e() # \nf() \\u202e"
    assert (
        page.locator(".agentnb-run :is(style, script, [onerror], [data-commandlinker-command])").count() == 0
    )
    assert page.evaluate("window.pwned") is None


def test_both_themes_are_followed_and_nothing_overflows_a_narrow_window(open_notebook):
    notebook = open_notebook(
        saved(runs.saying("wide" * 80)), saved(runs.passed(attempts=[Attempt(COLOURFUL)])), kernel=False
    )
    page, run = notebook.page, notebook.page.locator(".agentnb-run")
    colour = "getComputedStyle(document.querySelector('.agentnb-code')).color"
    light = page.evaluate(colour)
    notebook.theme("JupyterLab Dark")
    dark = page.evaluate(colour)
    assert min(run.locator(".agentnb-code span").evaluate_all(CONTRASTS)) >= 4.5
    notebook.theme("JupyterLab Light")
    assert (light.startswith("rgba(0, 0, 0"), dark) == (True, "rgb(255, 255, 255)")

    page.set_viewport_size({"width": 420, "height": 1400})
    run = run.first
    run.evaluate("run => run.querySelectorAll('details').forEach(section => (section.open = true))")
    eventually(lambda: run.evaluate("run => run.clientWidth < 420"))
    assert run.evaluate("run => run.scrollWidth - run.clientWidth") == 0


def test_the_palette_makes_an_agent_cell_whose_task_is_prose_and_whose_tests_are_python(open_notebook):
    notebook = open_notebook("first = 1")
    page = notebook.page
    notebook.wait_for_kernel()
    notebook.select(0)
    notebook.palette("New agent cell")
    editor = notebook.cells.nth(2).locator(".cm-content")
    expect(editor).to_be_focused()
    assert notebook.sources[1] == LOAD
    page.keyboard.insert_text('Count, if not """ empty (or 1), the `fl')
    expect(editor.locator(".agentnb-prose")).to_have_text('Count, if not """ empty (or 1), the `fl')
    looks = "all => all.map(e => getComputedStyle(e)).map(style => style.color + style.fontStyle)"
    assert len(set(editor.locator(".agentnb-prose, .agentnb-prose span").evaluate_all(looks))) == 1
    expect(editor.locator(".agentnb-tests span", has_text=re.compile("^1$"))).to_have_count(1)

    notebook.ask("sessionContext.session.kernel.requestExecute({code: 'flights = floods = []'}).done")
    page.keyboard.press("Tab")
    expect(page.locator(".jp-Completer-match:visible")).to_have_text(["flights", "floods"])
    page.keyboard.press("Enter")
    expect(editor.locator(".agentnb-prose")).to_contain_text("the `flights")

    notebook.ask("model.cells.get(2).sharedModel.updateSource(0, 2, '')")
    expect(editor.locator(".agentnb-prose")).to_have_count(0)


@pytest.mark.matrix
def test_notebook_7_inserts_a_document_as_python(open_notebook):
    run = runs.passed(kind="json", attempts=[Attempt('{"late": true}')])
    notebook = open_notebook(saved(run), "below = 1", notebook7=True)
    assert notebook.page.evaluate("window.jupyterapp.name") == "Jupyter Notebook"
    notebook.select(1)
    button(notebook.page, "Insert code").click()
    assert notebook.sources[1:] == ["delays = {'late': True}", "below = 1"]


def test_the_kernel_is_told_where_each_agent_cell_stands_under_run_all(open_notebook, model):
    spy = (
        "magics, places = get_ipython().magics_manager.registry['AgentMagics'], []\n"
        "get_ipython().events.register('pre_run_cell', lambda info: places.append(magics._place()))"
    )
    model.says("x = 2")
    notebook = open_notebook(f"{LOAD}\n{spy}", CELL, "plain = 1", CELL, "# Again.\n%agent retry")
    for _ in range(2):  # in its first kernel, and in a new one
        notebook.restart_and_run_all()
        told = "[(len(place.cells), sum(map(bool, place.above.values()))) for place in places]"
        assert notebook.value(told) == "[(5, 0), (0, 0), (5, 1), (5, 2)]"


def test_fix_with_agent_mends_the_chosen_cell_or_says_why_not(open_notebook, model):
    model.says("first = 1")
    notebook = open_notebook(
        "first = 1 / 0", "second = [][0]", "import time\nprint('z', 'z')\ntime.sleep(600)"
    )
    for index in (0, 1):
        notebook.run(index)
        expect(notebook.cells.nth(index)).to_contain_text("Error")
    notebook.select(0)
    notebook.palette("Fix with agent")
    expect(notebook.cells.nth(2)).to_contain_text("%agent fix")
    notebook.run(2)
    expect(notebook.cells.nth(2)).to_contain_text("does not hold the error of the cell that starts `first")

    notebook.run(4)
    expect(notebook.cells.nth(4)).to_contain_text("z z")
    notebook.command("notebook:interrupt-kernel")
    expect(notebook.cells.nth(4)).to_contain_text("KeyboardInterrupt")
    notebook.palette("Fix with agent")
    expect(notebook.cells.nth(5)).to_contain_text("%agent fix")
    notebook.run(5)
    expect(notebook.cells.nth(5)).to_contain_text("was interrupted")
    assert not model.requests

    for index in (0, 3, 2):
        notebook.run(index)
        notebook.settle()
    assert notebook.value("first") == "1"
    assert "1 / 0" in model.prompt().partition("Fix this cell")[2]

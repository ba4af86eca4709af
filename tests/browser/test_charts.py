"""Charts, drawn by Plotly's extension and by JupyterLab's own Vega renderer."""

import json

import nbformat
import pytest
from playwright.sync_api import expect

from agentnb.record import Attempt
from agentnb.render.bundle import outputs
from agentnb.render.charts import plotly, vega_lite
from tests.browser.pages import LOAD, NotebookPage, choose
from tests.render import charts, runs
from tests.servers import eventually

DRAWN = ".js-plotly-plot .main-svg, .vega-embed canvas"
MIME_TYPES = {"plotly": plotly.MIME_TYPE, "vega-lite": vega_lite.MIME_TYPE}


def guarded(chart):
    """What a notebook gets of a record that holds this chart."""
    return outputs(runs.passed(attempts=[Attempt("", charts=[chart])], tests_by="nobody"))[0]


def show(notebook, data):
    """As a trusted output of the first cell, like any that a kernel sends."""
    output = json.dumps({"output_type": "display_data", "data": data, "metadata": {}})
    notebook.page.evaluate(
        f"""output => {{
            const cell = {notebook.PANEL}.model.cells.get(0);
            cell.outputs.clear();
            cell.trusted = true;
            cell.outputs.add(JSON.parse(output));
        }}""",
        output,
    )


def wait_until_drawn(notebook):
    """Both renderers add a picture of the chart to its output, once they have drawn it."""
    notebook.page.wait_for_function(f"{notebook.PANEL}.model.cells.get(0).outputs.get(0).data['image/png']")


def point_at(notebook):
    for target in notebook.page.locator(".vega-embed canvas, .gtitle, .updatemenu-button").all():
        if box := target.bounding_box():
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            notebook.page.mouse.move(x - 2, y)
            notebook.page.mouse.click(x, y)


def test_hostile_specs_make_no_request_though_each_does_without_the_guard(open_notebook, listener):
    url, requested = listener
    notebook = open_notebook("", kernel=False)
    for chart in charts.fetching(f"{url}/guarded").values():
        show(notebook, data := guarded(chart))
        if MIME_TYPES[chart.kind] in data:
            wait_until_drawn(notebook)
            point_at(notebook)
        else:
            expect(notebook.cells.first).to_contain_text("Insert and run the code to see it.")

    for name, chart in charts.fetching(url).items():
        outlines = {"config": {"topojsonURL": f"{url}/outlines/"}}  # or Plotly would ask its own host
        spec = json.loads(chart.spec) | (outlines if chart.kind == "plotly" else {})
        show(notebook, {MIME_TYPES[chart.kind]: spec})
        eventually(lambda name=name: point_at(notebook) or name in requested, 25)
    assert [path for path in requested if path.startswith("guarded")] == []


@pytest.mark.parametrize("part", [slice(1), pytest.param(slice(1, None), marks=pytest.mark.matrix)])
def test_ordinary_charts_are_drawn(open_notebook, part):
    notebook = open_notebook("", kernel=False)
    for source in (*charts.PLOTLY[part], *charts.ALTAIR[part], charts.QUOTED):
        show(notebook, guarded(charts.ordinary(source)))
        wait_until_drawn(notebook)
        expect(notebook.page.locator(DRAWN).first).to_be_visible()


def test_a_chart_too_large_for_a_canvas_does_not_freeze_the_page(open_notebook):
    notebook = open_notebook("", kernel=False)
    rows = {"data": {"name": "d"}, "datasets": {"d": [{"a": n} for n in range(3500)]}, "height": {"step": 20}}
    show(notebook, guarded(charts.vega_lite(**rows, encoding={"y": {"field": "a", "type": "ordinal"}})))
    expect(notebook.page.locator(".vega-embed summary")).to_be_attached()
    assert notebook.page.evaluate("new Promise(done => setTimeout(done, 200, 'alive'))") == "alive"


def test_charts_come_first_and_answer_the_pointer_also_when_reopened_with_no_kernel(
    open_notebook, model, server
):
    model.says(
        "import plotly.express as px\npx.bar(x=['a<b'], y=[731]).show()",
        "import altair as alt, pandas as pd\n"
        "alt.Chart(pd.DataFrame({'n': [942]})).mark_bar().encode(y='n', tooltip='n')",
    )
    notebook = open_notebook(LOAD, "%%agent\nDraw a bar.", "%%agent\nAnd with Altair.")
    page = notebook.page

    def hover(index, tooltip, words):
        area = notebook.cells.nth(index).locator(".jp-OutputArea-output")
        expect(area.nth(1)).to_contain_text("Ran, unchecked")

        def answers():
            chart = area.first.locator("canvas") if index == 2 else area.first
            box = chart.bounding_box()
            page.mouse.move(0, 0)
            page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + box["height"] / 2, steps=3)
            return words in "".join(page.locator(tooltip).all_text_contents())

        eventually(answers)

    notebook.run_all()
    for reopen in (True, False):
        hover(1, ".hovertext", "x=a<by=731")
        hover(2, "#vg-tooltip-element.visible", "942")
        if reopen:
            notebook.ask("context.save()")
            notebook.ask("sessionContext.shutdown()")
            notebook.close()
            notebook = NotebookPage(page, server, notebook.path.name, kernel=False)
    assert [len(cell.outputs) for cell in nbformat.read(notebook.path, 4).cells] == [0, 2, 2]


def test_insert_and_run_shows_a_refused_chart_and_never_runs_an_edited_copy(open_notebook, model):
    link = '<a href="#here">Mine</a>'
    model.says(f"import plotly.express as px\npx.bar(y=[1], title={link!r})")
    notebook = open_notebook(LOAD, "%%agent\nDraw it.")
    page = notebook.page
    notebook.run_all()
    expect(notebook.cells.nth(1)).to_contain_text("it has a link or HTML in its text")
    expect(page.locator(DRAWN)).to_have_count(0)
    for count in (3, 4):
        choose(page, "Insert and run")
        expect(notebook.cells.nth(2).locator(".jp-InputPrompt")).to_have_text(f"[{count}]:")
        expect(notebook.cells.nth(2).locator(".gtitle a")).to_have_text("Mine")
    assert len(notebook.sources) == 3

    notebook.ask("model.cells.get(2).sharedModel.updateSource(1e4, 1e4, '\\nedited = 1')")
    choose(page, "Insert and run")
    expect(page.get_by_text("has been edited since")).to_be_visible()
    assert notebook.value("'edited' in globals()") == "False"

import base64
import json

import pytest

import agentnb
from agentnb.protocol.figures import Drawn
from agentnb.record import Attempt
from agentnb.verifiers.code import figures
from tests.render import charts

PLOT = "import matplotlib.pyplot as plt\nn = 1\n"


def solve(model, code, tests="assert n == 1"):
    model.says(PLOT + code)
    return agentnb.solve("Draw it.", tests, max_iters=1, audit=False, replay=False)


def test_figures_past_the_sixth_are_counted(model):
    run = solve(model, "for k in range(8):\n    plt.figure(figsize=(1, 1))\n    plt.plot([0, k])")
    assert len(run.best.figures) == 6
    assert run.notes == ["The code made 2 more figures than the 6 shown. Insert and run it to see them all."]


def test_a_large_figure_is_drawn_smaller(model):
    run = solve(model, "plt.figure(figsize=(20, 20)).figimage(np.random.rand(1400, 1400, 3))")
    assert (len(run.best.figures), run.notes) == (1, [])


def test_a_figure_that_cannot_be_drawn_says_why_after_a_pass_or_a_failure(model):
    code = "plt.title('$a__b$')\nplt.figure()\nplt.plot([1, 2])"
    passed, failed = solve(model, code), solve(model, code, "assert n == 2")
    assert len(passed.best.figures) == 1
    assert passed.notes[0].startswith("A figure could not be drawn (ValueError")
    assert "A figure could not be drawn" in failed.best.output


@pytest.mark.parametrize("then", ["plt.close()", "plt.clf()", "plt.figure()"])
def test_a_figure_that_was_shown_appears_once_whatever_follows(then, model):
    run = solve(model, f"for k in (1, -1):\n    plt.plot([0, k])\n    plt.show()\n    {then}")
    assert len(run.best.figures) == len(set(run.best.figures)) == 2


PLOTLY = "import plotly.express as px\nfig = px.bar(y=[1, 2], title='one')\n"
ALTAIR = (
    "import altair as alt, pandas as pd\n"
    "base = alt.Chart(pd.DataFrame({'a': range(3), 'unused': 0})).encode(x='a')\n"
    "dots, line = base.mark_point(), base.mark_line()\n"
    "fig = dots + line\n"
    "fig = fig.properties(title='one')\n"
)


def ask(model, code, **inputs):
    model.says(code)
    return agentnb.solve("Draw it.", inputs=inputs, max_iters=1, replay=False)


def titles(run):
    specs = [json.loads(chart.spec) for chart in run.best.charts]
    return [spec.get("title") or spec["layout"]["title"]["text"] for spec in specs]


@pytest.mark.parametrize("start", [PLOTLY, ALTAIR], ids=["plotly", "altair"])
@pytest.mark.parametrize("end", ["fig", "fig.show()", "display(fig)\nfig", "pass", "[fig]"])
def test_a_chart_appears_once_however_it_is_shown(start, end, model):
    run = ask(model, start + end)
    assert (titles(run), run.notes, run.answer, run.best.output) == (["one"], [], None, "")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (PLOTLY + "fig.show()\nfig.update_layout(title='two')", ["one", "two"]),
        (PLOTLY + "from IPython.display import display\ndisplay(fig)\ndel fig", ["one"]),
        (ALTAIR + "fig.properties(title='two').display()", ["two"]),
        (ALTAIR + "other = line.properties(title='two')\nother.to_dict();", ["one", "two"]),
    ],
)
def test_each_whole_chart_appears_as_it_was_shown(code, expected, model):
    assert titles(ask(model, code)) == expected


def test_a_chart_that_was_given_is_not_shown_again(model):
    import plotly.express as px

    run = ask(model, "len(fig.data)", fig=px.bar(y=[1]))
    assert (run.value, run.best.charts) == (1, [])


def test_altair_draws_past_its_row_limit_with_only_the_columns_that_it_uses(model):
    run = ask(model, ALTAIR.replace("range(3)", "range(5001)") + "fig")
    (rows,) = json.loads(run.best.charts[0].spec)["datasets"].values()
    assert rows == [{"a": n} for n in range(5001)]
    assert ["disable_max_rows" in note for note in run.notes] == [True]


@pytest.mark.parametrize(
    ("code", "line"),
    [
        (PLOTLY + "px.scatter_geo(lat=[1], lon=[2]).show()", "it has a trace of type `scattergeo`"),
        (PLOTLY + "px.line(y=np.random.rand(400_000)).show()", "may hold 3 MB"),
        (ALTAIR + "alt.Chart(pd.DataFrame({'a': range(10**6)})).mark_bar().show()", "may hold 3 MB"),
        (ALTAIR + "alt.Chart(base.data).mark_bar().encode(x='b').show()", "could not be drawn (ValueError"),
        (PLOTLY + "from IPython.display import HTML\ndisplay(HTML('<b>'))", "`IPython.HTML` is not shown"),
        (PLOTLY + "class Map:\n    def _repr_html_(self): ...\ndisplay(Map())", "`Map` is not shown"),
    ],
)
def test_what_is_not_shown_gets_one_line_and_the_rest_is_kept(code, line, model):
    run = ask(model, f"import numpy as np\n{code}\n7")
    assert (titles(run), run.value, [line in note for note in run.notes]) == (["one"], 7, [True])


def test_a_forged_report_is_held_to_the_same_limits():
    large = charts.plotly({"name": "a" * 2_000_000})
    drawn = Drawn(charts=[charts.fetching("http://127.0.0.1:9")["data-url"], large, large])
    assert figures.with_figures(Attempt(""), drawn).charts == [large]
    assert ["Insert and run" in line for line in figures.not_shown(drawn)] == [True, True]


def test_a_styler_is_a_table_of_its_formatted_text(model):
    table = "pd.DataFrame({'share': [0.256, 0.5], 'b': 1, 'c': '<i>'}, pd.Index(['x', 'y'], name='k'))"
    style = ".style.format({'share': '{:.1%}'}).hide(['b'], axis=1).format_index(str.upper).highlight_max()"
    run = ask(model, f"import pandas as pd\n{table}{style}")
    assert run.answer.rows == [["k", "share", "c"], ["X", "25.6%", "<i>"], ["Y", "50.0%", "<i>"]]


def test_a_fitted_model_is_not_taken_for_a_display(model):
    run = ask(model, "from sklearn.dummy import DummyRegressor\ndisplay(DummyRegressor().fit([[1]], [1]))")
    assert (run.best.output.strip(), run.notes) == ("DummyRegressor()", [])


BARS = "import seaborn.objects as so\nbase = so.Plot(x=['a', 'b'], y=[1, 2])\n"


@pytest.mark.parametrize(
    "code",
    [
        f"{BARS}base.add(so.Bar())",
        f"{BARS}bars = base.add(so.Bar())",
        f"{BARS}bars = base.add(so.Bar())\nbars.show()",
        "import PIL.Image\ndisplay(PIL.Image.new('RGB', (4, 4)))",
    ],
)
def test_an_object_that_gives_a_picture_of_itself_is_shown_once(code, model):
    run = solve(model, code)
    assert (len(run.best.figures), run.notes) == (1, [])


def test_a_picture_has_the_width_that_a_notebook_would_give_it(model):
    (figure,) = solve(model, f"{BARS}base.add(so.Bar()).layout(size=(4, 2))").best.figures
    assert 300 < int.from_bytes(base64.b64decode(figure)[16:20]) < 400


def test_a_picture_that_cannot_be_drawn_says_why(model):
    run = solve(model, f"{BARS}base.add(so.Bar()).scale(x='nonsense')")
    assert run.best.figures == []
    assert run.notes[0].startswith("A figure could not be drawn (")

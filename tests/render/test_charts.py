import json
from dataclasses import replace

import pytest

from agentnb.record import MIME_TYPE, Attempt, Chart, from_json, to_json
from agentnb.record.text import map_text
from agentnb.render import text
from agentnb.render.bundle import outputs
from agentnb.render.charts.output import chart_output
from agentnb.render.charts.refusal import Refused
from agentnb.text.masking import Secrets
from tests.render import charts, runs
from tests.render.charts import plotly, vega_lite

URL = "http://127.0.0.1:9/x"
PLOTLY = "application/vnd.plotly.v1+json"


def drawn(chart):
    return next(iter(chart_output(chart).values()))


def calculating(expression):
    return vega_lite(transform=[{"calculate": expression, "as": "b"}])


def pressing(*args):
    return plotly(updatemenus=[{"buttons": [{"args": args}]}])


@pytest.mark.parametrize("source", [*charts.PLOTLY, *charts.ALTAIR])
def test_an_ordinary_chart_is_drawn_with_all_its_data(source):
    pytest.importorskip("plotly"), pytest.importorskip("altair")
    chart = charts.ordinary(source)
    spec, key = json.loads(chart.spec), "data" if chart.kind == "plotly" else "datasets"
    assert json.dumps(drawn(chart)[key]).replace("&lt;", "<").replace("&#92;", "\\\\") == json.dumps(
        spec[key]
    )


REFUSED = {
    "a link or HTML": [plotly({"text": [f'<A\nHREF="{URL}">a</a>']}), plotly(title="<b style='a:url(b)'>")],
    "a trace of type": [plotly({"type": kind}) for kind in ("scattermap", "scattergeo", ["scattermapbox"])],
    "an image from a URL": [
        plotly({"type": "image", "source": s}) for s in (URL, "data:image/svg+xml;base64,")
    ],
    "a URL in a style": [plotly({"line": {"color": [f"URL({URL})"]}})],
    "a button that sets": [
        *(pressing("images[0].source", URL), pressing({"type": "scattergeo"}), pressing({"template": {}})),
        *(pressing({"title.__proto__.a": 1}), pressing({"layout": {"images": []}})),
    ],
    "the layout property `images`": [Chart("plotly", '{"frames": [{"layout": {"images": []}}]}')],
    "the property": [
        *(
            plotly({"__proto__": {}}),
            plotly(**{"images[0]": {}}),
            vega_lite(encoding={"href": {"field": "a"}}),
        ),
        *(vega_lite(title={"signal": "a"}), vega_lite(config={"customFormatTypes": True})),
        vega_lite(params=[{"name": "p", "bind": {"input": "text", "onfocus": "a"}}]),
        vega_lite(params=[{"name": "p", "bind": {"element": "body"}}]),
        vega_lite(transform=[{"pivot": "a", "value": "b"}]),
    ],
    "an expression that uses": [*map(calculating, ("event.view", "unit.mark", "modify('a')", "item()"))],
    "the expression": [
        *map(calculating, ("{a: 1}", "datum.constructor", "/'/ + event + /'/", "'datum.label'", r"'\u007b'"))
    ],
    "set to": [
        vega_lite(encoding={"x": {"field": 'a"] + event["b'}}),
        vega_lite(encoding={"text": {"field": "a", "format": "') + ('"}}),
        vega_lite(encoding={"x": {"datum": {"year": "modify(1)"}}}),
        vega_lite(config={"selection": {"point": {"on": "click[modify(event)]"}}}),
        vega_lite(mark={"tooltip": {"content": "data"}}),
    ],
    "a computed cursor": [vega_lite(mark={"cursor": {"expr": "datum.a"}})],
    "not a list of rows": [vega_lite(data={"values": {"signal": "event"}})],
    "a damaged spec": [
        *(Chart(kind, spec) for kind in ("plotly", "vega-lite") for spec in ("", "[]", "[" * 10**5)),
        *(plotly({"x": json.loads("[" * 99 + "]" * 99)}), plotly(title="\ud800"), vega_lite(params=[1])),
        pressing([{"layout": {"images": []}}]),
    ],
}


@pytest.mark.parametrize(("why", "chart"), [(why, c) for why, some in REFUSED.items() for c in some])
def test_a_spec_that_is_not_known_to_be_inert_is_refused(why, chart):
    with pytest.raises(Refused, match=why):
        chart_output(chart)


def test_plotly_text_cannot_start_a_tag_or_a_tex_command_and_its_config_is_ours():
    spec = {"data": [{"text": ["<a ", r"$\href{a}{b}$", "<b>1</b> <5"]}], "config": {"plotlyServerURL": URL}}
    shown = drawn(Chart("plotly", json.dumps(spec)))
    assert shown["data"][0]["text"] == ["&lt;a ", "$&#92;href{a}{b}$", "<b>1</b> <5"]
    assert shown["config"] == {"displaylogo": False, "showSendToCloud": False, "typesetMath": False}


def test_a_column_with_a_quote_is_renamed_alike_in_data_fields_values_and_expressions():
    spec, men, women = drawn(charts.ordinary(charts.QUOTED)), "Men\u02bcs", "Women\u02bcs"
    (rows,), (kept, folded), encoding = spec["datasets"].values(), spec["transform"], spec["encoding"]
    assert {men, women, encoding["x"]["field"]} == set(rows[0])
    assert (kept["filter"], folded["fold"]) == (f'(datum["{men}"] > 1)', [men, women])
    assert (encoding["color"]["sort"], encoding["tooltip"]["field"]) == ([women], men)


def test_a_column_is_not_renamed_into_another():
    rows = [{"Men's": 1, "Men\u02bcs": 2}]
    with pytest.raises(Refused, match="`field` set to"):
        chart_output(vega_lite(data={"values": rows}, encoding={"x": {"field": "Men's"}}))


def test_a_number_that_json_lacks_becomes_null():
    assert drawn(Chart("plotly", '{"data": [{"y": [NaN, 1e999, 0.5]}]}'))["data"] == [
        {"y": [None, None, 0.5]}
    ]


def with_chart(chart, **changes):
    return runs.passed(
        attempts=[Attempt("a", error="E", charts=[plotly()]), Attempt("b", charts=[chart])], **changes
    )


def test_the_best_attempts_chart_is_saved_once_and_comes_first_if_it_passed():
    chart = plotly({"name": "only here"})
    answer, failed = outputs(with_chart(chart)), outputs(with_chart(chart, status="failed"))
    assert [PLOTLY in output for output in (*answer, *failed)] == [True, False, False, True]
    assert json.dumps(answer).count("only here") == 1
    assert "pip install plotly" in answer[0]["text/plain"]
    assert outputs(from_json(answer[1][MIME_TYPE])) == answer[1:]


def test_a_spec_in_a_record_from_a_file_is_checked_again():
    line, _ = outputs(from_json(to_json(with_chart(charts.fetching(URL)["layout-image"]))))
    assert list(line) == ["text/plain"]
    assert "Insert and run" in line["text/plain"]


@pytest.mark.parametrize("secret", ['pa"ss<w\\örd', "12345678"])
def test_a_secret_is_masked_in_a_charts_text_and_its_numbers_stay_whole(secret):
    numbers = {"x": [12345678], "y": {"dtype": "i1", "bdata": "12345678"}}
    run = map_text(with_chart(plotly({"name": f"key {secret}", **numbers})), Secrets([secret]).mask)
    assert outputs(run)[0][PLOTLY]["data"] == [{"name": "key [masked]", **numbers}]


def test_a_terminal_says_that_there_is_a_chart():
    printed = []
    text.Printer(printed.append).finish(replace(with_chart(plotly()), tests_by="nobody"))
    assert printed[-1] == "The code made 1 chart, which only a notebook can show."

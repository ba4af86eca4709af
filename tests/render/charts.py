"""Charts to draw: ordinary ones as code, and hostile ones as specs."""

import json

from agentnb.record import Chart

TABLE = """\
import numpy as np, pandas as pd
df = pd.DataFrame({
    "a": np.arange(12.0), "mass (g)": np.arange(12) ** 2, "event": ["<18", "a<b", "it's \\"x\\""] * 4,
    "link": ["https://example.org/?a=1&b=2", "C:\\\\data"] * 6,
    "day": pd.date_range("2024-01-01", periods=12),
})
shoes = pd.DataFrame({
    "Men's": [1, 2, 3], "Women's": [3, 1, 2], 'size {"}': ['9"', "10", "it's"],
})
"""
QUOTED = """(
    alt.Chart(shoes).transform_filter(alt.datum["Men's"] > 1).transform_fold(["Men's", "Women's"]).mark_bar()
    .encode(x='size {"}', y="value:Q", color=alt.Color("key:N").sort(["Women's"]), tooltip="sum(Men's)")
)"""
PLOTLY = [
    "px.scatter(df, x='a', y='mass (g)', color='event', size='a', hover_data=['link'], marginal_x='rug')",
    "px.line(df, x='day', y='a', title='<b>Cost</b> in $<br><span style=\"color: gray\">by day</span>')",
    "px.bar(df, x='event', y='a', color='link', pattern_shape='event', text_auto='$.2f', barmode='group')",
    "px.histogram(df, x='a', facet_col='event', facet_row='link', template='plotly_dark')",
    "px.box(df, x='event', y='a', points='all', template='simple_white')",
    "px.violin(df, y='a', box=True).add_hline(3, annotation_text='bound')",
    "px.imshow(df[['a', 'mass (g)']].corr(), text_auto=True)",
    "px.imshow(np.arange(48, dtype='uint8').reshape(4, 4, 3))",
    "px.density_heatmap(df, x='a', y='mass (g)').update_layout(clickanywhere=True)",
    "px.pie(df, names='event', values='a', hole=0.3)",
    "px.treemap(df, path=['link', 'event'], values='a')",
    "px.area(df, x='day', y='a').update_xaxes(rangeslider_visible=True)",
    "px.scatter(df, x='a', y='a', animation_frame='event')",
    "px.scatter_matrix(df, dimensions=['a', 'mass (g)'])",
    "px.line(df, y='a').update_layout(updatemenus=[{'buttons': [{'method': 'update', 'label': 'Hide', "
    "'args': [{'visible': [False]}, {'title.text': 'None', 'yaxis.type': 'log'}]}]}])",
]
ALTAIR = [
    "c.mark_point().encode(x='a', y='mass (g)', color='event', tooltip=['link', 'day']).interactive()",
    "c.mark_bar(tooltip=True).encode(alt.X('a').bin(maxbins=5), y='count()')"
    ".properties(title='Ann\\'s \"a\"')",
    "c.mark_line(point=True).encode(x='yearmonthdate(day):T', y=alt.Y('mean(a)').axis(format='$,.0f'))",
    "c.mark_area(opacity=0.5).encode(alt.X('day').axis(format='%b %d'), y='a').facet('link', columns=1)",
    "c.mark_rect().encode(x='event', y='link', color=alt.Color('sum(a)').scale(scheme='viridis'))",
    "c.mark_arc(innerRadius=30).encode(theta='sum(a)', color='event')",
    "c.mark_boxplot(extent='min-max').encode(x='event', y='a') | c.mark_errorbar().encode(x='event', y='a')",
    "(b := c.encode(alt.Y('event').sort('-x'), x='sum(a)')).mark_bar()"
    " + b.mark_text(dx=9).encode(text='sum(a)')",
    "c.mark_circle().encode(x='a', y='a', color=alt.when(s := alt.selection_interval()).then('event')"
    ".otherwise(alt.value('#ccc'))).add_params(s) & c.mark_bar().encode(x='count()').transform_filter(s)",
    "c.mark_tick().encode(x='a', opacity=alt.condition(s := alt.selection_point(fields=['event'], "
    "bind='legend'), alt.value(1), alt.value(0.2)), color='event').add_params(s)",
    "c.mark_point().encode(x='a').transform_filter(alt.datum.a < (p := alt.param(value=9, "
    "bind=alt.binding_range(min=0, max=12, name='Up to: ')))).add_params(p)",
    "c.mark_point().encode(x='k:Q').transform_calculate(k='round(datum[\"mass (g)\"] / 1e3 * PI)')"
    ".transform_filter((alt.datum.event != '<18') & (alt.datum.link != 'https://example.org/'))",
    "c.mark_line().encode(x='a', y='mass (g)').transform_regression('a', 'mass (g)')"
    ".configure_view(stroke=None)",
    "c.mark_area().transform_density('a', as_=['a', 'density']).encode(x='a', y='density:Q')",
    "c.mark_bar().encode(x='event', xOffset='link', y=alt.Y('a').axis(labelExpr=\"datum.label + ' kg'\"))"
    ".configure_axis(labelFontSize=12, grid=False).properties(width='container')",
    "c.mark_point().encode(alt.X(alt.repeat(), type='quantitative')).repeat(['a', 'mass (g)'])",
    "c.mark_line().transform_window(r='rank()', frame=[None, 0]).transform_fold(['a', 'r'])"
    ".encode(x='day', y='value:Q', color='key:N')",
]


def ordinary(source):
    import altair
    import plotly.express

    names = {"alt": altair, "px": plotly.express}
    exec(f"{TABLE}c = alt.Chart(df)", names)
    return Chart("plotly" if source in PLOTLY else "vega-lite", eval(source, names).to_json())


def plotly(trace=(), **layout):
    return Chart("plotly", json.dumps({"data": [{"y": [1, 2], **dict(trace)}], "layout": layout}))


def vega_lite(row=(), mark=(), **spec):
    """One mark that fills the chart, so that the pointer finds it."""
    square = {"type": "rect", "x": 0, "x2": 200, "y": 0, "y2": 200, **dict(mark)}
    whole = {"data": {"values": [{"a": 1, **dict(row)}]}, "mark": square, "width": 200, "height": 200}
    return Chart("vega-lite", json.dumps(whole | spec))


def fetching(url):
    """Specs that make JupyterLab request `url`/NAME, at once or under the pointer."""
    image = {"source": f"{url}/NAME", "sizex": 1, "sizey": 1, "name": "logo"}
    button = {"label": "Go", "method": "relayout", "args": [{"images": [image]}]}
    specs = {
        "layout-image": plotly(images=[image]),
        "template-image": plotly(template={"layout": {"images": [image]}}),
        "button": plotly(updatemenus=[{"type": "buttons", "buttons": [button]}]),
        "geojson": plotly({"type": "choropleth", "geojson": f"{url}/NAME", "locations": ["a"], "z": [1]}),
        "styled-text": plotly(title={"text": f"<span style='cursor: url({url}/NAME), auto'>Title</span>"}),
        "joined-text": plotly(
            title={"text": "%{meta[0]}%{meta[1]}"},
            meta=["<span sty", f"le='cursor: url({url}/NAME), auto'>Title</span>"],
        ),
        "data-url": vega_lite(data={"url": f"{url}/NAME"}),
        "lookup": vega_lite(
            transform=[{"lookup": "a", "from": {"data": {"url": f"{url}/NAME"}, "key": "a"}, "as": "b"}]
        ),
        "image-mark": vega_lite(mark={"type": "image", "url": f"{url}/NAME"}),
        "embed-options": vega_lite(usermeta={"embedOptions": {"config": f"{url}/NAME"}}),
        "input": vega_lite(params=[{"name": "p", "bind": {"input": "image", "src": f"{url}/NAME"}}]),
        "cursor": vega_lite(mark={"cursor": f"url({url}/NAME), auto"}),
        "cursor-signal": vega_lite(params=[{"name": "cursor", "value": f"url({url}/NAME), auto"}]),
        "tooltip-field": vega_lite({"image": f"{url}/NAME"}, encoding={"tooltip": [{"field": "image"}]}),
        "tooltip-object": vega_lite({"b": {"image": f"{url}/NAME"}}, encoding={"tooltip": {"field": "b"}}),
        "tooltip-expression": vega_lite(mark={"tooltip": {"expr": f"{{'ima': 1, image: '{url}/NAME'}}"}}),
        "tooltip-title": vega_lite(
            {"b": f"{url}/NAME"},
            encoding={"tooltip": [{"field": "b", "title": 'a": 1, "image'}]},
            config={"aria": False},
        ),
    }
    return {name: Chart(chart.kind, chart.spec.replace("NAME", name)) for name, chart in specs.items()}

"""What a Plotly figure may hold.

plotly.js fetches for maps, layout images and image traces, and makes links and styles of tags in any text.
Buttons, frames and templates can set those too. So traces, layout and what a button sets are allow-listed.
"""

import re
from typing import Any

from agentnb.render.charts.refusal import Refused, expected

MIME_TYPE = "application/vnd.plotly.v1+json"

_TRACE = re.compile(
    "bar|barpolar|box|candlestick|carpet|cone|contour|contourcarpet|funnel|funnelarea|heatmap|histogram|"
    "histogram2d|histogram2dcontour|icicle|image|indicator|isosurface|mesh3d|ohlc|parcats|parcoords|pie|quiver|"
    "sankey|scatter(3d|carpet|gl|polar|polargl|smith|ternary|ternarygl)?|splom|streamtube|sunburst|surface|"
    "table|treemap|violin|volume|waterfall"
)
_LAYOUT = re.compile(
    r"([xy]axis|coloraxis|legend|polar|scene|smith|ternary)\d*|(annotation|selection|shape)(s|defaults)|"
    "(bar|box|funnel|scatter|violin|waterfall)(mode|gap|groupgap)|barnorm|barcornerradius|"
    "(funnelarea|icicle|pie|sunburst|treemap)?colorway|extend(funnelarea|icicle|pie|sunburst|treemap)colors|"
    "hover(anywhere|distance|label|mode|sort|subplots)|(active|new)(selection|shape)|(paper|plot)_bgcolor|"
    "(data|edit|selection|ui)revision|(minreduced)?(height|width)|autosize|autotypenumbers|calendar|"
    "click(anywhere|mode)|colorscale|dragmode|font|grid|hiddenlabels|margin|meta|selectdirection|separators|showlegend|"
    "spikedistance|title|transition|uniformtext"
)
_UNUSED = ("geo", "map", "mapbox", "modebar")  # every template styles maps, which no allowed trace draws
_MENUS = ("updatemenus", "sliders", "updatemenudefaults", "sliderdefaults")
_SET_BY_BUTTON = re.compile(
    rf"({_LAYOUT.pattern}|[xyz]|customdata|hovertemplate|labels|line|marker|mode|name|text|values|visible)"
    r"(\.[a-z]\w*|\[\d+\])*"
)
_KEY = re.compile(r"(?!constructor|prototype)[a-z]\w*")
_RASTER = re.compile(r"data:image/(png|jpeg|webp);base64,[\w+/=]*")
_CSS = re.compile("color|family|shadow")
_PLAIN_TAG = r"</?(?:b|br|em|extra|i|s|span|sub|sup|u) ?/?>|<span style=(['\"])[\w #%:;.,-]*\1>"
_ACTIVE_TAG = re.compile(rf"(?i)(?!{_PLAIN_TAG})<\w+\s[^<>]*(href|src|style)\s*=")
# Templates and tick labels join pieces of text, so a piece must not be able to start a tag or a TeX command.
_OPENING = re.compile(rf"(?i)(?!{_PLAIN_TAG})<(?![\d ])|\\")
_CONFIG = {"displaylogo": False, "showSendToCloud": False, "typesetMath": False}


def inert(spec: dict[str, Any]) -> dict[str, Any]:
    frames = {"frames": _each(_frame, spec["frames"])} if spec.get("frames") else {}
    data, layout = _each(_trace, spec.get("data", [])), _layout(spec.get("layout", {}))
    return {"data": data, "layout": layout, **frames, "config": dict(_CONFIG)}


def _each(check: Any, items: Any) -> list[Any]:
    return [check(item) for item in expected(items, list)]


def _trace(trace: Any) -> Any:
    if not _TRACE.fullmatch(kind := str(expected(trace, dict).get("type", "scatter"))):
        raise Refused.naming("a trace of type", kind)
    return _value(trace)


def _frame(frame: Any) -> dict[str, Any]:
    parts: dict[str, Any] = {"data": lambda data: _each(_trace, data), "layout": _layout}
    return {key: parts.get(key, _value)(value) for key, value in _items(frame)}


def _layout(layout: Any) -> dict[str, Any]:
    kept = {}
    for key, value in _items(layout):
        if key == "template":
            kept[key] = _template(expected(value, dict))
        elif key in _MENUS:
            kept[key] = _menu(value)
        elif _LAYOUT.fullmatch(key):
            kept[key] = _value(value, key)
        elif key not in _UNUSED:
            raise Refused.naming("the layout property", key)
    return kept


def _template(template: dict[str, Any]) -> dict[str, Any]:
    styles = _items(template.get("data", {}))
    data = {kind: _each(_trace, traces) for kind, traces in styles if _TRACE.fullmatch(kind)}
    return {"data": data, "layout": _layout(template.get("layout", {}))}


def _menu(part: Any, key: str = "") -> Any:
    """A template can give a button its method, so arguments must be inert under any method."""
    if key in ("args", "args2"):
        return _arguments(expected(part, list))
    if isinstance(part, dict):
        return {name: _menu(value, name) for name, value in _items(part)}
    return [_menu(item, key) for item in part] if isinstance(part, list) else _value(part, key)


def _arguments(arguments: list[Any]) -> list[Any]:
    match arguments:
        case [None | [*_] as frames, *options] if not any(isinstance(f, dict | list) for f in frames or ()):
            return [_value(frames), *map(_animation, options)]
        case [str(name), value, *traces]:
            return [name, _update({name: value})[name], *map(_indices, traces)]
    return [_update(part) if isinstance(part, dict) else _indices(part) for part in arguments]


def _animation(options: Any) -> Any:
    known = ("direction", "frame", "fromcurrent", "mode", "transition")
    return {key: _value(value) for key, value in _items(options) if key in known}


def _indices(traces: Any) -> Any:
    return (
        _each(lambda index: expected(index, int), traces)
        if isinstance(traces, list)
        else expected(traces, int)
    )


def _update(changes: dict[str, Any]) -> dict[str, Any]:
    for name in changes:
        if not _SET_BY_BUTTON.fullmatch(name) or "constructor" in name:
            raise Refused.naming("a button that sets", name)
    return {name: _value(value, name) for name, value in changes.items()}


def _items(mapping: Any) -> Any:
    for key in expected(mapping, dict):
        if not _KEY.fullmatch(key):
            raise Refused.naming("the property", key)
    return mapping.items()


def _value(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        return _text(value, key)
    if isinstance(value, list):
        return [_value(item, key) for item in value]
    if isinstance(value, dict) and key == "labelalias":
        return {_text(label, key): _value(alias) for label, alias in value.items()}
    if isinstance(value, dict):
        return {name: _value(item, name) for name, item in _items(value)}
    return value


def _text(text: str, key: str) -> str:
    if key == "source" and not _RASTER.fullmatch(text):
        raise Refused("an image from a URL")
    if "(" in text and _CSS.search(key) and "url(" in text.lower():
        raise Refused("a URL in a style")
    if ("<" not in text and "\\" not in text) or (key, text) == ("shape", "\\"):  # a hatch pattern
        return text
    if _ACTIVE_TAG.search(text):
        raise Refused("a link or HTML in its text")
    if key in ("edgeshape", "operation", "separators"):  # where an escape would change the meaning
        raise Refused.naming(f"`{key}` set to", text)
    return _OPENING.sub(lambda found: "&lt;" if found[0] == "<" else "&#92;", text)

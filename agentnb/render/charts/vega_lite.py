"""What a Vega-Lite spec may hold.

Its properties are allow-listed, which leaves out `url`, `href`, `element` and Vega's own `signal`. Vega-Lite
pastes strings into the expressions that it compiles, often unescaped, so each kind of string has an alphabet.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentnb.render.charts import vega_expression
from agentnb.render.charts.refusal import Refused, expected

# JupyterLab has Vega-Lite 5.6 and no renderer for the v6 type. Version 5 reads what Altair 6 writes.
MIME_TYPE = "application/vnd.vegalite.v5+json"
_SCHEMA = "https://vega.github.io/schema/vega-lite/v5.json"
# The other actions write the spec into a page unescaped, or post it to another site.
_ACTIONS = {"export": True, "source": False, "compiled": False, "editor": False}

# JupyterLab saves a picture of each chart, and tries for ever if its canvas is empty or too large.
_CONTAINER = {"width": 600, "height": 300}  # pixels, since a container measures 0 there
_MOST_CATEGORIES = {"x": 800, "y": 800, "row": 50, "column": 50, "facet": 50}

_EXPRESSIONS = re.compile("and|calculate|expr|filter|labelExpr|not|or|test")
_FIELDS = re.compile(
    "argmax|argmin|as|column|density|field|fields|flatten|fold|groupby|key|layer|loess|lookup|on|quantile|"
    "regression|repeat|row|stack"
)
_CAPTIONS = re.compile("countTitle|description|labels|placeholder|subtitle|text|title|(.+F|f)ont")
_VALUES = re.compile("datum|default|domain|equal|gte?|lte?|name|oneOf|options|range|sort|unionWith|values?")
_FORMATS = re.compile("format|(normalizedNumber|number|time)Format")
_OTHERS = re.compile(
    # Composition, data and transforms
    "[hv]?concat|autosize|bounds|center|columns|config|contains|data|encoding|facet|params?|projection|resize|"
    "resolve|spacing|spec|transform|views?|aggregate|bandwidth|bins?|binned|counts|cumulative|extent|frame|from|"
    "ignorePeers|joinaggregate|method|op|order|probs|sample|sequence|start|stop|steps?|timeUnit|window|"
    "anchor|base|divide|(max|min)(bins|steps?)|nice|unit|utc|condition|empty|valid|"
    "year|quarter|month|date|day|hours|minutes|seconds|milliseconds|"
    # Marks and channels
    "mark|type|arc|area|bar|box|boxplot|circle|errorband|errorbar|geoshape|line|point|rect|rule|square|tick|"
    "trail|band|borders|median|outliers|ticks|detail|tooltip|content|(latitude|longitude)2?|"
    "([xy]|radius|theta)2?(Offset)?|[xy]Error2?|[xyr][12]|d[xy]|(inner|outer)Radius|(end|pad|start)Angle|"
    "align|angle|aria|baseline|binSpacing|blend|clip|color|cornerRadius[A-Za-z]*|cursor|dir|ellipsis|filled|"
    "(fill|stroke)(Cap|Color|Dash|DashOffset|Join|MiterLimit|Offset|Opacity|Width)?|font(Size|Style|Weight)|"
    "gradient[A-Za-z]*|stops|interpolate|invalid|limit|line(Break|Height)|opacity|orient|shape|size|style|"
    "tension|thickness|(continuous|discrete)(BandSize|Height|Width)|height|width|background|"
    # Scales, axes, legends, headers and projections
    "scale|scheme|category|diverging|heatmap|ordinal|ramp|clamp|constant|count|exponent|for|interval|reverse|"
    "round|zero|(max|min)(BandSize|Extent|FontSize|Opacity|Size|StrokeWidth)?|range(Max|Min)|"
    "(axis|band|domain|grid|header|label|legend|padding|subtitle|symbol|tick|title)([A-Z][A-Za-z]*)?|"
    "(column|row)Padding|clipHeight|direction|disable|formatType|offset|position|zindex|top|bottom|left|right|"
    "guide-(label|title)|group-(sub)?title|parallels|precision|reflect[XY]|rotate|translate|"
    "[a-z][A-Za-z]*Padding(Inner|Outer)?|timeUnitBand(Position|Size)|quanti[lz]eCount|unselectedOpacity|"
    # Selections
    "bind|clear|debounce|encodings|input|nearest|select|selection|toggle|zoom"
)

_WORDS = re.compile(r"(?!.*\b(event|item)\b)[\w #%.,-]*|(rgb|hsl)a?\([\d\s.,%]*\)")
_FIELD = re.compile(r"""([^"'\\{}]|\\[].:[])*""")
_VALUE = re.compile(r'[^"\\{}]*')
_FORMAT = re.compile(r"""[^"'\\{}]*""")
_MODIFIER = re.compile(r"event\.(alt|ctrl|meta|shift)Key")
_LOOK_ALIKES = str.maketrans('"\\{}', "\u201d\u2216\u2774\u2775")
_IN_NAMES = {"'": "\u02bc", '"': "\u02ba", "{": "\u2774", "}": "\u2775"}
_SIGNALS = ("cursor", "event", "item", "parent", "unit")  # Vega's own
# A tooltip loads the `image` of any object that it is given, or that it inherits.
_NOT_DATA = ("image", "__proto__")


def inert(spec: dict[str, Any]) -> dict[str, Any]:
    spec = _with_look_alikes(spec)
    datasets = {
        _string(n, "dataset", set()): _rows(r) for n, r in expected(spec.get("datasets", {}), dict).items()
    }
    rest = {key: value for key, value in spec.items() if key not in ("$schema", "datasets", "usermeta")}
    ours = {
        "$schema": _SCHEMA,
        "datasets": datasets,
        "usermeta": {"embedOptions": {"actions": dict(_ACTIONS)}},
    }
    return {**_value(rest, "", set(_parameters(rest))), **ours}


def _with_look_alikes(spec: dict[str, Any]) -> dict[str, Any]:
    """Where a column's name has a quote or a brace, a look-alike takes its place throughout the chart."""
    made = (part["as"] for part in _objects(spec) if "as" in part)
    names = {name for part in _objects(spec) for name in part}
    names.update(str(name) for some in made for name in (some if isinstance(some, list) else [some]))
    if not (
        swaps := {sign: alike for sign, alike in _IN_NAMES.items() if any(sign in name for name in names)}
    ):
        return spec
    if any(alike in json.dumps(spec, ensure_ascii=False) for alike in swaps.values()):
        return spec  # two values would become one

    def swapped(text: str) -> str:
        return re.sub(rf"\\?([{''.join(swaps)}])", lambda found: swaps[found[1]], text)

    def walk(part: Any, key: str, is_data: bool) -> Any:
        if isinstance(part, dict):
            return {
                swapped(k): walk(item, k, is_data or k in ("datasets", "values")) for k, item in part.items()
            }
        if isinstance(part, list):
            return [walk(item, key, is_data) for item in part]
        if isinstance(part, str) and _EXPRESSIONS.fullmatch(key) and not is_data:
            return vega_expression.with_literals(part, swapped)
        return swapped(part) if isinstance(part, str) else part

    return dict(walk(spec, "", False))


def may_overflow_canvas(spec: dict[str, Any]) -> bool:
    """Whether it has thousands of bars or rows, each of which adds to its size."""
    parts = list(_objects({key: value for key, value in spec.items() if key != "datasets"}))
    rows = list(_objects(spec["datasets"]))
    for channel, most in _MOST_CATEGORIES.items():
        encodings = (part[channel] for part in parts if isinstance(part.get(channel), dict))
        for field in {str(e.get("field")) for e in encodings if e.get("type") in ("nominal", "ordinal")}:
            if len({str(row.get(field)) for row in rows}) > most:
                return True
    return False


def _objects(part: Any) -> Iterator[dict[str, Any]]:
    if isinstance(part, dict):
        yield part
    for child in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _objects(child)


def _parameters(spec: dict[str, Any]) -> Iterator[str]:
    for part in _objects(spec):
        for parameter in part["params"] if isinstance(part.get("params"), list) else ():
            name = expected(expected(parameter, dict).get("name"), str)
            if name in _SIGNALS or not re.fullmatch(r"[\w -]+", name):
                raise Refused.naming("a parameter called", name)
            yield name


def _value(value: Any, key: str, parameters: set[str]) -> Any:
    if key == "cursor" and not isinstance(value, str):  # it becomes CSS, which can name an image
        raise Refused("a computed cursor")
    if isinstance(value, str):
        return _string(value, key, parameters)
    if isinstance(value, list):
        return [_value(item, key, parameters) for item in value]
    if isinstance(value, dict):
        return {name: _property(key, name, item, parameters) for name, item in value.items()}
    return value


def _property(parent: str, key: str, value: Any, parameters: set[str]) -> Any:
    if (parent, key) == ("data", "values"):
        return _rows(value)
    if key in _CONTAINER and value == "container":
        return _CONTAINER[key]
    if any(kind.fullmatch(key) for kind in (_OTHERS, _FIELDS, _CAPTIONS, _VALUES, _FORMATS, _EXPRESSIONS)):
        is_events = key == "on" and parent != "transform"
        return _value(value, "events" if is_events else key, parameters)
    if parent == "value" and key not in ("signal", "__proto__"):  # where a selection starts, by field
        _string(key, "field", parameters)
        return _value(value, "value", parameters)
    raise Refused.naming("the property", key)


def _string(text: str, key: str, parameters: set[str]) -> str:
    if _EXPRESSIONS.fullmatch(key):
        vega_expression.check(text, parameters)
        return text
    if not _VALUES.fullmatch(key) and re.sub(r"\W", "", text) == "image":
        raise Refused("an image, or a field called `image`, which a tooltip would load")
    if _CAPTIONS.fullmatch(key):
        return text.translate(_LOOK_ALIKES)
    alphabets = ((_FIELDS, _FIELD), (_VALUES, _VALUE), (_FORMATS, _FORMAT))
    alphabet = next((alphabet for keys, alphabet in alphabets if keys.fullmatch(key)), _WORDS)
    allowed = alphabet.fullmatch(text) or (key == "toggle" and _MODIFIER.fullmatch(text))
    if not allowed or "url(" in text.lower() or (key, text) == ("content", "data"):
        raise Refused.naming(f"`{key}` set to", text)
    return text


def _rows(rows: Any) -> list[Any]:
    if not isinstance(rows, list):
        raise Refused("data that is not a list of rows")
    return [_datum(row) for row in rows]


def _datum(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _datum(item) for key, item in value.items() if key not in _NOT_DATA}
    return [_datum(item) for item in value] if isinstance(value, list) else value

"""Vega expressions that only compute.

An expression reaches the page through `event`, `item` and Vega's own signals, and gets what it finds called
by putting it in an object. So it may name only data, parameters and pure functions, and may build no object.
"""

import re
from collections.abc import Callable, Collection

from agentnb.render.charts.refusal import Refused

_FUNCTION = re.compile(
    "if|is(Array|Boolean|Date|Defined|Finite|NaN|Number|Object|String|Valid)|to(Boolean|Date|Number|String)|"
    "abs|a?(cos|sin|tan)|atan2|ceil|clamp|exp|floor|hypot|log|max|min|pow|random|round|sqrt|"
    "(cumulative|density|quantile|sample)(LogNormal|Normal|Uniform)|now|datetime|time|timezoneoffset|utc|"
    "(utc)?(date|day|dayofyear|hours|milliseconds|minutes|month|quarter|seconds|week|year)|"
    "(time|utc)(Format|Offset|Parse)|(day|month)(Abbrev)?Format|format|parse(Float|Int)|"
    "extent|indexof|inrange|join|lastindexof|length|lerp|peek|reverse|slice|span|"
    "lower|pad|regexp|replace|split|substring|test|trim|truncate|upper|contrast|hcl|hsl|lab|luminance|rgb"
)
_VALUE = re.compile("datum|true|false|null|width|height|NaN|E|LN2|LN10|LOG2E|LOG10E|PI|SQRT1_2|SQRT2")
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<literal>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|'(?:[^'\\]|\\[^ux])*'|"(?:[^"\\]|\\[^ux])*")
        | (?P<member>\.\s*[^\W\d]\w*)
        | (?P<name>[^\W\d]\w*)(?P<call>\s*\()?
        | (?P<close>[])])
        | (?P<operator>[-+*/%<>=!&|^~?:,([])
    )""",
    re.VERBOSE,
)
_NEVER = re.compile("[{}]|constructor|prototype|__proto__")


def with_literals(expression: str, change: Callable[[str], str]) -> str:
    """Change what stands between the quotes of each text in it."""

    def changed(token: re.Match[str]) -> str:
        text = token["literal"] or ""
        return (
            token[0].replace(text, text[0] + change(text[1:-1]) + text[0])
            if text[:1] in ("'", '"')
            else token[0]
        )

    return _TOKEN.sub(changed, expression)


def check(expression: str, parameters: Collection[str]) -> None:
    position, after_value, end = 0, False, len(expression.rstrip())
    while position < end:
        if not (token := _TOKEN.match(expression, position)) or _NEVER.search(token[0]):
            raise Refused.naming("the expression", expression)
        if (name := token["name"]) and not (
            _FUNCTION.fullmatch(name) if token["call"] else _VALUE.fullmatch(name) or name in parameters
        ):
            raise Refused.naming("an expression that uses", name)
        # Either would move where text ends: a /pattern/ can hold a quote, and Vega-Lite pastes code
        # over `datum.label` even inside quotes.
        if (token["operator"] == "/" and not after_value) or "datum." in (token["literal"] or ""):
            raise Refused.naming("the expression", expression)
        position, after_value = token.end(), not (token["operator"] or token["call"])

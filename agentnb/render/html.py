"""A run as HTML that reads well with no style, script or kernel. Jinja escapes all text."""

import re
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from agentnb.record import Run
from agentnb.render import words
from agentnb.render.text import inert

_LEXERS = {"code": "python", "json": "json", "text": "text", "patch": "diff", "diff": "diff"}


def _highlighted(source: str, kind: str = "code") -> Markup:
    lexer = get_lexer_by_name(_LEXERS[kind], ensurenl=False)
    return Markup(highlight(inert(source), lexer, HtmlFormatter(nowrap=True)).rstrip("\n"))


def _prose(text: str) -> Markup:
    """Escaped, with names in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(inert(text)))))


@cache
def _macros() -> Any:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agentnb.render", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"highlighted": _highlighted, "prose": _prose, "inert": inert}
    environment.globals |= {"words": words}
    return environment.get_template("run.html").module


def run_html(run: Run) -> str:
    return str(_macros().whole(run))


def headline_html(run: Run) -> str:
    return str(_macros().live_headline(run))


def attempt_html(run: Run, position: int) -> str:
    """The inside of an attempt's section. One past the last is the draft."""
    return str(_macros().live_attempt(run, position))

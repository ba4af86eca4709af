"""A run as HTML that reads well with no style, script or kernel. Jinja escapes all text."""

import re
from functools import cache
from importlib.resources import files
from types import SimpleNamespace

import jinja2
from markupsafe import Markup, escape

from agentnb.record import Attempt, Check, Run, folded
from agentnb.render import doubts, plan, plan_cells, readings, results, wording
from agentnb.render.highlight import highlighted
from agentnb.render.markdown import markdown
from agentnb.render.text import inert
from agentnb.text.phrases import count

_MOST_CHECKS = 30
_TEMPLATES = ("result.html", "workings.html", "run.html", "plan.html")


def run_html(run: Run) -> str:
    layout = _macros().whole_plan if run.kind == "plan" else _macros().whole
    return style_html("run.css") + str(layout(run))


def part_html(name: str, *arguments: object) -> str:
    """One macro of the templates, for a view that redraws a run piece by piece."""
    return str(_macros().frame(getattr(_macros(), name)(*arguments)))


@cache
def style_html(*sheets: str) -> str:
    css = "".join(files(__package__).joinpath(sheet).read_text("utf-8") for sheet in sheets)
    return f"<style>{' '.join(re.sub(r'(?s)/[*].*?[*]/', '', css).split())}</style>"


def _prose(text: str) -> Markup:
    """Escaped, with names in backticks as code."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(inert(text)))))


def _listed(attempt: Attempt) -> list[Check]:
    """A parametrised test can have thousands of cases. Then the failures come first."""
    if len(attempt.checks) <= _MOST_CHECKS:
        return attempt.checks
    return sorted(attempt.checks, key=lambda check: check.passed or check.skipped)[:_MOST_CHECKS]


def _shown(value: object) -> object:
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _macros() -> SimpleNamespace:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agentnb.render", ""),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"highlighted": highlighted, "prose": _prose, "listed": _listed}
    environment.filters |= {"markdown": markdown, "folded": folded}
    environment.globals |= {"wording": wording, "doubts": doubts, "readings": readings, "count": count}
    environment.globals |= {"plan": plan, "cells": plan_cells, "results": results}
    modules = (environment.get_template(name).module for name in _TEMPLATES)
    return SimpleNamespace(**{name: macro for module in modules for name, macro in vars(module).items()})

"""The source of a write-up's Markdown cell. tests/browser/test_plans.py shows one in JupyterLab."""

import re

import pytest
from bs4 import BeautifulSoup
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from agentnb.render.markdown_source import prose_source, words_source
from tests.render import runs

PIECES = [*"\\$`|*_[]()<>#-:!@ a", "\n", "\n\n", "    ", "```", "1. ", "- ", "&#36;", "<img src=x>", "](x)"]
PIECES += ["http://a.invalid", "\\begin{a}", "[a]: x"]
HARMLESS = {*"p em strong ul ol li code pre span br div table thead tbody tr th td".split()}  # noqa: SIM905


@pytest.mark.parametrize(
    "words",
    [
        "**Up 5%** in snake_case & `df['a_b'] < 3` (p < 0.05) [CI 1.1, 1.4], or 2 * 3.",
        "- one\n  - *two*\n\nThen:\n\n3. three\n4. four\n\n```\nx = a[0]\n```",
        "| beach | slope |\n| --- | --- |\n| Foster | -0.4 |",
    ],
)
def test_ordinary_words_are_left_as_they_are(words):
    assert words_source(words) == words


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
@example(runs.hostile("http://a.invalid"))
def test_no_words_make_a_tag_a_link_or_a_formula(words):
    for source in (words_source(words), prose_source(words)):
        for render in (MarkdownIt().enable("table").render, markdown2html_mistune):
            shown = BeautifulSoup(render(source), "html.parser")
            assert {tag.name for tag in shown.find_all()} <= HARMLESS
            outside_code = (text for text in shown.strings if not text.find_parent(["code", "pre"]))
            assert not any(re.search(r"(?<!\\)\$|\\[^$]", text) for text in outside_code)

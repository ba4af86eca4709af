import os
import re
from itertools import pairwise

import pytest

from tests.docs.pages import PAGES, ROOT, tokens


def anchors(page):
    """As GitHub makes them."""
    titles = (title.content for start, title in pairwise(tokens(page)) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def is_broken(page, link):
    path, _, anchor = link.partition("#")
    target = os.path.normpath((ROOT / page).parent / path) if path else ROOT / page
    return not os.path.exists(target) or bool(anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files_and_headings(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    links = filter(None, (each.attrs.get("href") or each.attrs.get("src") for each in inline))
    assert [link for link in links if "://" not in link and is_broken(page, link)] == []


def test_the_architecture_names_only_paths_that_exist():
    named = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert len(named) > 50
    assert [path for path in named if not (ROOT / path).exists() | (ROOT / "agentnb" / path).exists()] == []

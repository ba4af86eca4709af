"""A model's words as HTML. The parser knows only the rules named here, so it can make no link or image."""

import re
from functools import cache, lru_cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup

from agentnb.render.text import inert

# No `entity`, by which a control character would come back.
_RULES = ["newline", "escape", "emphasis", "backticks", "code", "fence", "list", "table", "heading"]
_TIMES = re.compile(r"(?a)(?<=[\w)\]])\*\*?(?=[\w(])")
_MOST_GROWTH = 30  # a table's short rows are filled with cells, so that 2 kB of text can make 650 kB


@lru_cache(maxsize=4)  # a live view is painted again and again
def markdown(words: str) -> Markup:
    text = inert(words)
    tokens = parser().parse(text)
    for token in tokens:
        token.info = ""  # a fence's language would become a class
        token.attrs.pop("style", None)
    html = parser().renderer.render(tokens, parser().options, {})
    return Markup(html) if len(html) <= _MOST_GROWTH * len(text) else Markup("<pre>{}</pre>").format(text)


@cache
def parser() -> MarkdownIt:
    made = MarkdownIt("zero", {"breaks": True}).enable(_RULES)
    made.inline.ruler.before("emphasis", "times", _times)
    # A real heading would outweigh the headline, and enter the notebook's table of contents.
    made.add_render_rule("heading_open", lambda *_: "<p><strong>")
    made.add_render_rule("heading_close", lambda *_: "</strong></p>\n")
    return made


def _times(state: StateInline, silent: bool) -> bool:
    """Stars between operands are arithmetic. As emphasis, 2*3*4 would read 234."""
    if stars := _TIMES.match(state.src, state.pos):
        state.pending += "" if silent else stars[0]
        state.pos = stars.end()
    return bool(stars)

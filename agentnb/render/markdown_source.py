"""A model's words as the source of a Markdown cell, which shows them as a run does.

Such a cell draws HTML, links, images and TeX. So the words are parsed as for a run, and written out again
with only the marks that the parser knows.
"""

import re
import textwrap

from markdown_it.tree import SyntaxTreeNode

from agentnb.render.markdown import parser
from agentnb.render.text import inert

_ACTIVE = re.compile(
    r"""
      [\\$`|~@]
    | <(?![\s\d=]) | &(?=\#?\w+;)
    | \](?=[(:]) | :(?=//) | (?<=www)\.
    | (?<!\s)\* | \*(?!\s) | (?<![^\W_])_ | _(?![^\W_])
    | ^[\#>=\[] | ^:(?!\w) | ^[+-](?![\w.])
    """,
    re.VERBOSE | re.IGNORECASE,
)
# MathJax reads the page once Markdown has, so a dollar is escaped for both, and a backslash is set apart.
_SPELLED = {"$": r"\\$", "\\": "<span>&#92;</span>", "`": "&#96;", "<": "&lt;", "&": "&amp;"}
_SPELLED["@"] = "&#64;"  # JupyterLab looks for its own `@@0@@` in the HTML, where a backslash is gone
# Parsers disagree on where code ends, so backticks hold only what would be harmless outside them.
_ACTIVE_IN_CODE = re.compile(r"[\\$`|@]|<(?![\s\d=])|&#?\w+;|\][(:]|://|www\.", re.IGNORECASE)
_BREAK = "  \n"


def words_source(words: str) -> str:
    """Paragraphs, emphasis, lists, code and tables are kept."""
    return _blocks(SyntaxTreeNode(parser().parse(inert(words))), "\n\n")


def prose_source(prose: str) -> str:
    """Only names in backticks, and the ends of lines, are kept."""
    lines = (re.split(r"`([^`]+)`(?!`)", line.strip()) for line in inert(prose).split("\n") if line.strip())
    return _BREAK.join(
        "".join(_code(part) if n % 2 else _text(part, begins_line=not n) for n, part in enumerate(parts))
        for parts in lines
    )


def _blocks(parent: SyntaxTreeNode, gap: str) -> str:
    return gap.join(map(_block, parent.children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            code = node.content.rstrip("\n")
            return f"<pre>{_entities(code)}</pre>" if _ACTIVE_IN_CODE.search(code) else f"```\n{code}\n```"
        case "bullet_list":
            return "\n".join(_item("- ", item) for item in node.children)
        case "ordered_list":
            items = enumerate(node.children, int(node.attrs.get("start", 1)))
            return "\n".join(_item(f"{number}. ", item) for number, item in items)
        case "table":
            head, *body = ([*map(_inline, row.children)] for part in node.children for row in part.children)
            return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))
        case "heading":
            return f"**{words}**" if (words := _inline(node)) else ""
    return _inline(node)


def _item(marker: str, item: SyntaxTreeNode) -> str:
    gap = "\n" if all(part.type == "bullet_list" for part in item.children[1:]) else "\n\n"
    words = _blocks(item, gap) or "&nbsp;"  # bare bullets would be read as a rule or an underline
    return marker + textwrap.indent(words, " " * len(marker)).lstrip()


def _inline(node: SyntaxTreeNode) -> str:
    match node.type:
        case "text":
            before = node.previous_sibling
            return _text(node.content, begins_line=not before or before.type.endswith("break"))
        case "code_inline":
            return _code(node.content)
        case "softbreak" | "hardbreak":
            return _BREAK
    mark = {"em": "*", "strong": "**"}.get(node.type, "")
    return mark + "".join(map(_inline, node.children)) + mark


def _text(text: str, *, begins_line: bool) -> str:
    def escaped(found: re.Match[str]) -> str:
        is_harmless = found[0] in "#>+=[-" and not begins_line
        return found[0] if is_harmless else _SPELLED.get(found[0], f"\\{found[0]}")

    source = _ACTIVE.sub(escaped, text)
    return re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", source) if begins_line else source


def _code(code: str) -> str:
    return f"<code>{_entities(code)}</code>" if _ACTIVE_IN_CODE.search(code) else f"`{code}`"


def _entities(code: str) -> str:
    return re.sub(r"(?a)[^a-zA-Z\d ,\x80-\U0010ffff]", lambda found: f"&#{ord(found[0])};", code)

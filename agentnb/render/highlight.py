"""Source code as HTML. Only tokens that get a colour get a tag, since every tag is saved in the notebook."""

from functools import cache, lru_cache
from itertools import groupby

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_by_name
from pygments.token import Token, _TokenType, is_token_subtype

from agentnb.render.text import inert

# The first that holds a token names its class in run.css.
_CLASSES = {
    Token.Comment: "c",
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.Literal.String: "s",
    Token.Name.Tag: "s",
    Token.Literal.Number: "n",
    Token.Name.Builtin: "b",
    Token.Name.Function: "d",
    Token.Name.Class: "d",
    Token.Generic.Inserted: "added",
    Token.Generic.Deleted: "removed",
    Token.Generic.Subheading: "c",
}
_LONGEST = 20_000  # characters; past it, colour is not worth its size


@lru_cache(maxsize=16)  # a run shows its code in several places
def highlighted(source: str, language: str = "python") -> Markup:
    source = inert(source)
    if len(source) > _LONGEST:
        return escape(source)
    tokens = get_lexer_by_name(language).get_tokens_unprocessed(f"{source}\n")
    # Cut from the source by position, so that no lexer can change the text that a button will insert.
    pieces, start = [], 0
    for name, run in groupby(tokens, lambda token: _class_of(token[1])):
        end = start + sum(len(token[2]) for token in run)
        pieces.append(_span(name, source[start:end]))
        start = end
    return Markup("").join([*pieces, source[start:]])


@cache
def _class_of(kind: _TokenType) -> str:
    return next((name for family, name in _CLASSES.items() if is_token_subtype(kind, family)), "")


def _span(name: str, text: str) -> Markup:
    return Markup('<span class="agentnb-{}">{}</span>').format(name, text) if name and text else escape(text)

"""Which names a task mentions: in backticks, as plain words, or by a slip of the keyboard."""

import difflib
import keyword
import re
from collections.abc import Collection

from agentnb.record import ANSWERED, ASKED, READING
from agentnb.text.phrases import quoted
from agentnb.text.words import Edge, as_name, names_in

SPAN = r"[`\uff40]([^`\uff40\n]+)[`\uff40]"  # an input method may type the backtick in full width
_THE_MODELS = re.compile(rf"(?m)^(?:{READING} .*|{ASKED} .*? {ANSWERED} )")
# A short ending after an apostrophe, a letter before one, and an abbreviation in mid-sentence.
_NO_NAME = re.compile(
    r"(?<=[\w`])(?<![^\0-\u052f])['\u2019][a-z]{1,2}\b|\b[a-z]['\u2019](?=[a-z]{3})"
    r"|\b(?:[^\W\d_]\.){2,}(?=[,:]| \S)"
)


def users_words(text: str) -> str:
    """Leave out a reading or a question that the model wrote, so that a name in it grants nothing.

    Those come with no backticks, so any that they have now are the user's.
    """
    return _THE_MODELS.sub(lambda part: " ".join(quoted(re.findall(SPAN, part[0]))), text)


def spoken_words(text: str, known: Collection[str], least: Edge = Edge.MAYBE) -> list[str]:
    """The known names that prose has as words: not the `s` of "there's", nor the `d` of "7d"."""
    return names_in(_NO_NAME.sub(" ", text), known, least)


def quoted_names(text: str) -> list[str]:
    """The variables in backticks: `df`, and the head of `f(x)` or `df.price`."""
    heads = (as_name(re.split(r"[.(\[\uff08]", span)[0].strip()) for span in re.findall(SPAN, text))
    return list(dict.fromkeys(head for head in heads if head.isidentifier() and not keyword.iskeyword(head)))


def meant(name: str, known: Collection[str]) -> str | None:
    """The name that this one is a slip for. `df2` and `sales_eu` are new names, not slips."""
    by_case = {other.casefold(): other for other in known}
    for close in difflib.get_close_matches(name.casefold(), by_case, 3, 0.8):
        numbered = close != name.casefold() and re.sub(r"\d", "", close) == re.sub(r"\d", "", name.casefold())
        if not numbered and close not in name.casefold().split("_", 1) and not name.startswith(f"{close}_"):
            return by_case[close]
    return None

"""How a task's words mention names: as variables, columns or results, or by a slip of the keyboard."""

import difflib
import keyword
import re
from collections.abc import Collection

from agentnb.cell.task import words
from agentnb.record import ANSWERED, ASKED, READING
from agentnb.values.text import quoted

SPAN = r"`([^`\n]+)`"
_CALLED_A_COLUMN = re.compile(
    r"(?i)\bcolumns?(?: called| named|[:,])? (`[^`\n]+`(?:(?:, and|,| and) `[^`\n]+`)*)|(`[^`\n]+`) column"
)
_BEFORE_A_RESULT = (
    r"\b(?:as|into|called|named|call (?:it|them|the result)|make|create|define|set|let|build|compute"
    r"|calculate|return|write|give|new|(?:store|save|put|keep|assign|bind)\b[^.;]* (?:in|to))"
    r"(?: (?:an?|the)(?: \w+){1,2}| \w+)? (?:`\w+`(?:, and|,| and) )*"
)
_THE_MODELS = re.compile(rf"(?m)^(?:{READING} .*|{ASKED} .*? {ANSWERED} )")
_NO_NAME = re.compile(
    r"(?<=[\w`])['\N{RIGHT SINGLE QUOTATION MARK}](s|t|d|m|re|ve|ll)\b"
    r"|\b(e\.g|i\.e)\.|\b\d\w*"
)


def users_words(text: str) -> str:
    """Leave out a reading or a question that the model wrote, so that a name in it grants nothing.

    Those come with no backticks, so any that they have now are the user's.
    """
    return _THE_MODELS.sub(lambda part: " ".join(quoted(re.findall(SPAN, part[0]))), text)


def spoken_words(text: str) -> list[str]:
    """The words of prose that may be names: not the `s` of "there's", nor the `d` of "7d"."""
    return words(_NO_NAME.sub(" ", text))


def quoted_names(text: str) -> list[str]:
    """The variables in backticks: `df`, and the head of `f(x)` or `df.price`."""
    heads = (re.fullmatch(r"\s*([^\W\d]\w*)\s*([.(\[].*)?", span) for span in re.findall(SPAN, text))
    return list(dict.fromkeys(head[1] for head in heads if head and not keyword.iskeyword(head[1])))


def called_columns(text: str) -> set[str]:
    return {name for found in _CALLED_A_COLUMN.findall(text) for name in words(" ".join(found))}


def asks_for(text: str, name: str) -> bool:
    """Whether the words introduce this name as something to be made, as in "as a table `totals`"."""
    return bool(re.search(rf"(?i){_BEFORE_A_RESULT}`{name}\b|`{name}(?: *=|` *(?:[=:]|should|must))", text))


def meant(name: str, known: Collection[str]) -> str | None:
    """The name that this one is a slip for. `df2` and `sales_eu` are new names, not slips."""
    by_case = {other.casefold(): other for other in known}
    for close in difflib.get_close_matches(name.casefold(), by_case, 3, 0.8):
        numbered = close != name.casefold() and re.sub(r"\d", "", close) == re.sub(r"\d", "", name.casefold())
        if not numbered and close not in name.casefold().split("_", 1) and not name.startswith(f"{close}_"):
            return by_case[close]
    return None

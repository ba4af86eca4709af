"""The part of a look's output that the model gets.

It is the start alone. Rows from the end would come without their header, which is how the filter knows a
secret column, and could pass for the rows that follow the start.
"""

import re

from agentnb.text.phrases import count

LONGEST = 10_000  # characters, with the line that says what is missing
_ROOM = LONGEST - 120
_LONGEST_WORD = 2000
_SEPARATORS = " \t,;|\"'"
_START_OF_A_CARD = re.compile(r"(\b\d{4,6} ){1,3}\Z")


def excerpt(start: str, lines: int, characters: int) -> str:
    """`start` is what came out of so many lines and characters. With 0, it is not known how many."""
    if len(start) <= LONGEST:
        return start
    kept = start[: start.rfind("\n", 0, _ROOM) + 1]
    if "\n" not in start[len(kept) : len(kept) + _ROOM]:  # no look could show this line whole
        kept += _whole_words(start[len(kept) : _ROOM])
    least = "" if characters >= len(start) else "at least "
    lines_left = max(lines, start.rstrip("\n").count("\n") + 1) - kept.count("\n")
    missing = f"{least}{count(lines_left, 'line')}, {max(characters, len(start)) - len(kept):,} characters"
    if not kept or kept.endswith("\n"):
        return f"{kept}[… not shown: {missing}]\n"
    return f"{kept}…\n[… cut inside a line; not shown: {missing}]\n"


def _whole_words(text: str) -> str:
    """The filter knows a key or a card number by its shape, which half of one lacks."""
    end = max(map(text.rfind, _SEPARATORS)) + 1
    return _START_OF_A_CARD.sub("", text[:end]) if len(text) - end < _LONGEST_WORD else text

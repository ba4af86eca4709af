"""Put the granted files in order of how likely the task is to be about them."""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

from agentnb.context import text_files
from agentnb.context.delimited import first_full_row
from agentnb.context.file_names import SHORTEST_SERIES, grouped, shape
from agentnb.text.words import Asked, folded, parts_of, places

_MOST_OPENED, _OPENING = 300, 2048  # files, and bytes of each
_MOST_COMPARED = 2000  # files
_HEADER_LINES = 4  # a title may stand above the header
_IN_A_HEADER = 0.3  # what a word counts for there, as against one in a name
_REPEATED = 0.5  # what a word still counts for, once a chosen file has it
_FAINT = 0.05  # of the best score


def by_relevance(paths: Sequence[str], task: str, may_read: bool) -> Iterator[tuple[str, bool]]:
    """Each file, and whether the task seems to be about it. Of a series comes one, unless more are named.

    A word counts for more the fewer files have it. The order decides only what is previewed.
    """
    asked, numbers, text = Asked(task), set(re.findall(r"\d+", task)), folded(task)

    def shared(name: str) -> set[str]:
        return asked.found_in(parts_of(name)) | numbers.intersection(re.findall(r"\d+", name))

    clues = {path: {(term, 1.0) for term in shared(posixpath.splitext(path)[0])} for path in paths}
    named = {path for path in paths if _is_named(folded(posixpath.basename(path)), text)}
    left: list[str] = []
    for members in grouped(paths, shape):
        if len(members) >= SHORTEST_SERIES:
            members = [p for p in members if p in named] or [max(members, key=lambda path: len(clues[path]))]
        left += members
    left = sorted(left, key=lambda path: (path not in named, -len(clues[path])))[:_MOST_OPENED]
    for path in left if may_read and len(left) > 1 else ():
        clues[path] |= {(term, _IN_A_HEADER) for term in shared(_opening(path))}
    files = Counter(clue for path in left for clue in clues[path])
    weights = {clue: clue[1] * math.log(1 + len(left) / number) for clue, number in files.items()}

    def score(path: str) -> float:
        return math.fsum(weights[clue] for clue in clues[path])

    least = _FAINT * max(map(score, left), default=0)
    while left:
        left.remove(best := max(left, key=lambda path: (path in named, score(path))))
        yield best, best in named or score(best) > least
        for clue in clues[best]:
            weights[clue] *= _REPEATED


def _is_named(name: str, task: str) -> bool:
    return "." in name and any(not task.endswith("-", 0, start) for start, _ in places(name, task))


def _opening(path: str) -> str:
    """The words at the top of a text file. Its numbers are data, which would match by chance."""
    text = _start(path)
    return re.sub(r"\d", " ", "\n".join(text.start.splitlines()[:_HEADER_LINES])) if text else ""


def _start(path: str) -> text_files.Text | None:
    with suppress(Exception):  # it may be a folder, or a damaged archive
        return text_files.read(path, _OPENING)
    return None


def unlike_the_rest(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Where most text files of a folder have one header: a file of each other layout, and one that has it."""
    room = _MOST_COMPARED
    for files in grouped(paths, lambda path: (shape(posixpath.dirname(path)), posixpath.splitext(path)[1])):
        if SHORTEST_SERIES <= len(files) <= room:
            room -= len(files)
            usual, *others = sorted(grouped(files, _layout), key=len, reverse=True)
            if 2 * len(usual) > len(files) and _layout(usual[0]):
                yield from ((other[0], usual[0]) for other in others)


def _layout(path: str) -> Hashable:
    """Its first full row, and where that lies. Numbers are left out, since a header may hold the year."""
    if (text := _start(path)) and (row := first_full_row("\n".join(text.start.splitlines()[:20]))):
        return row.line, row.separator, text.encoding.replace("ascii", "utf-8"), *map(shape, row.cells)
    return None

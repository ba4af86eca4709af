"""Name every granted file in few words, by folding series and folders into patterns."""

import posixpath
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

from agentnb.text.phrases import clip, count

SHORTEST_SERIES = 4
PARTITION = r"(?<==)[^/]+(?=/)"
# What differs along a series: the value of a partition, a generated id, or a number, but not the 3 of `.mp3`.
_FIELD = re.compile(
    rf"({PARTITION}|[0-9a-f]{{8}}(?:-[0-9a-f]{{4,}}){{4}}|(?=[a-f]*[0-9])[0-9a-f]{{8,}}"
    r"|[0-9]++(?!$)|(?<![a-z0-9])[0-9]+)"
)
_IN_A_DATE = re.compile(r"(?<=^\d{4})(?=\d{4}$)|(?<=^\d{6})(?=\d\d$)")  # such as 20240131
T = TypeVar("T")
Entry = tuple[str, str]  # a path or a pattern, and a remark on it


class _Series(NamedTuple):
    paths: list[str]
    entries: list[Entry]


def shape(text: str) -> str:
    """What the members of a series have in common."""
    return _FIELD.sub("\0", text)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def listing(paths: Sequence[str], room: int) -> str:
    """If the names do not all fit, the most crowded folders are given as globs, the deepest first."""
    series = [
        _Series(members, list(_entries(members, room))) for members in grouped(dict.fromkeys(paths), shape)
    ]
    text = _lines(entry for one in series for entry in one.entries)
    for depth in range(max(path.count("/") for path in paths), -1, -1):
        folders = grouped(series, partial(_place, depth)) if len(text) > room else []
        for crowded in (200, 20, 2):
            if len(text) > room and any(sum(len(one.entries) for one in some) >= crowded for some in folders):
                text = _lines(entry for some in folders for entry in _folded(some, depth, crowded))
    return clip(text, room)


def _place(depth: int, series: _Series) -> tuple[str, ...]:
    """The shape of its first folders, and its suffix."""
    folder, name = posixpath.split(series.paths[0])
    return (*shape(f"{folder}/").split("/")[:-1][:depth], posixpath.splitext(name)[1])


def _folded(series: list[_Series], depth: int, crowded: int) -> list[Entry]:
    entries = [entry for one in series for entry in one.entries]
    if len(entries) < crowded:
        return entries
    paths = [path for one in series for path in one.paths]
    start = _glob([_FIELD.split(top) for top in {"/".join([*p.split("/")[:-1][:depth], ""]) for p in paths}])
    below = "**/" * any(path.count("/") > depth for path in paths)
    return [_as_glob(f"{start}{below}*{posixpath.splitext(paths[0])[1]}", paths)]


def _glob(parts: Sequence[Sequence[str]]) -> str:
    return "".join(some[0] if len(set(some)) == 1 else "*" for some in zip(*parts, strict=False))


def _as_glob(pattern: str, paths: Sequence[str]) -> Entry:
    start = len(posixpath.dirname(pattern.partition("*")[0]))
    first, last = (path[start:].lstrip("/") for path in (paths[0], paths[-1]))
    return pattern, f" ({count(len(paths), 'file')}, such as {first!r} and {last!r})"


def _entries(members: list[str], room: int) -> Iterator[Entry]:
    """A series gets patterns that stand for exactly its files, or a glob if those would be long."""
    if len(members) < SHORTEST_SERIES:
        yield from ((path, "") for path in members)
        return
    parts = [_FIELD.split(path) for path in members]
    patterns = _patterns([tuple(piece for part in one for piece in _IN_A_DATE.split(part)) for one in parts])
    if sum(len(pattern) for pattern, _ in patterns) > room // 3 + len(members[0]):
        yield _as_glob(_glob(parts), members)
    else:
        yield from ((pattern, f" ({count(files, 'file')})" * (files > 1)) for pattern, files in patterns)


def _patterns(parts: list[tuple[str, ...]]) -> tuple[tuple[str, int], ...]:
    """Each with its number of files. First parts that go on alike share a pair of braces."""
    if len(parts) == 1:
        return (("".join(parts[0]), 1),)
    starts: dict[tuple[tuple[str, int], ...], list[str]] = {}
    for alike in grouped(parts, lambda one: one[0]):
        starts.setdefault(_patterns([one[1:] for one in alike]), []).append(alike[0][0])
    return tuple(
        (_braces(values) + rest, len(values) * files)
        for rests, values in starts.items()
        for rest, files in rests
    )


def _braces(values: list[str]) -> str:
    if len(values) == 1:
        return values[0]
    values, items = sorted(values, key=lambda value: (len(value), value)), []
    width = len(values[0])

    def offset(pair: tuple[int, str]) -> int | str:
        """It is the same along a run of numbers that are padded alike."""
        at, value = pair
        return int(value) - at if value.isdecimal() and value == f"{int(value):0{width}}" else value

    for _, pairs in groupby(enumerate(values), offset):
        run = [value for _, value in pairs]
        items += [f"{run[0]}..{run[-1]}"] if len(run) > 2 else run
    return "{" + ",".join(items) + "}"


def _lines(entries: Iterable[Entry]) -> str:
    """A line for each folder. Folders that lie side by side and hold the same names share one."""
    folders: dict[str, list[str]] = {}
    for path, remark in entries:
        start = re.split(r"[{*]", path, maxsplit=1)[0].rfind("/") + 1 if remark else path.rfind("/") + 1
        folders.setdefault(path[:start], []).append(f"{path[start:]!r}{remark}")
    lines = []
    for alike in grouped(folders, lambda folder: (posixpath.dirname(folder[:-1]), *folders[folder])):
        where = repr(alike[0] or "./")
        if len(alike) > 1:
            parent = alike[0][: alike[0].rfind("/", 0, -1) + 1] if all(alike) else ""
            names = ", ".join(repr(folder[len(parent) :] or "./") for folder in alike)
            where = f"each of {names}" + f" under {parent!r}" * bool(parent)
        lines.append(f"- in {where}: {', '.join(folders[alike[0]])}")
    return "\n".join(lines)

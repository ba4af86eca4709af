"""The paths that a task names. Its words do not say which it reads and which it writes; its tests may."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from agentnb.cell.mentions import users_words
from agentnb.cell.statements import root_of
from agentnb.cell.task import Task
from agentnb.text.words import edge, holds, is_unspaced

_QUOTED = re.compile(r"`([^`\n]+)`|\"([^\"\n]+)\"|(?<![A-Za-z\d])'([^'\n]+)'|[“„«「『]([^\n]+?)[”“»」』]")
_EXTENSION = re.compile(r"\.\d?[A-Za-z][A-Za-z\d_]*+(?!\.[A-Za-z\d])")
_LONGEST = 300


def named_paths(task: Task) -> list[str]:
    """What may be a path in the task, or in a variable that it names."""
    text, tested = users_words(task.text), _texts_of_the_tests(task)
    known = [*tested, *task.files, *(path for grant in task.path_grants for path in grant.paths)]
    found = [path.name for path in Path().glob("* *.*") if holds(text, path.name)]
    for quoted in _QUOTED.finditer(text):
        word = quoted[quoted.lastindex or 0]
        if isinstance(path := task.inputs.get(word, word), str | Path):
            found.append(str(path)[:1000])
    spaced = [path for path in found if " " in path]
    for extension in _EXTENSION.finditer(text):
        if not any(text.endswith(path, 0, extension.end()) for path in spaced):
            # With no spaces, the words before a path run into it. The longest that is known for one is it.
            forms = list(_ending_at(text, extension))
            real = (form for form in forms if os.path.isfile(form) or any(form in each for each in known))
            found += [form] if (form := next(real, "")) else forms
    return list(dict.fromkeys(found))


def _ending_at(text: str, extension: re.Match[str]) -> Iterator[str]:
    """Each text that could be the whole path with this extension, the longest first."""
    starts = []
    for at in range(extension.start() - 1, max(extension.start() - _LONGEST, -1), -1):
        if not _is_of_a_path(text[at]):
            break
        if not (at and _is_of_a_path(text[at - 1])) or (
            text[at - 1] not in "./~-" and _may_start_a_path(text, at)
        ):
            starts.append(at)
    return (text[at : extension.end()] for at in reversed(starts))


def _may_start_a_path(text: str, at: int) -> bool:
    if text.startswith(("/", "~/", "./", "../"), at):
        return is_unspaced(text[at - 1])
    return text[at] not in ".~-" and bool(edge(text, at, is_start=True))


def _is_of_a_path(sign: str) -> bool:
    return sign in "./~-" or f"a{sign}".isidentifier()


def tested_paths(task: Task) -> list[str]:
    """The files that the task names and its tests use, and that are not granted for reading."""
    texts, granted = _texts_of_the_tests(task), set(map(os.path.abspath, task.files))
    return [
        path
        for path in named_paths(task)
        if _EXTENSION.search(path) and any(path in text for text in texts)
        if os.path.abspath(path) not in granted
    ]


def _texts_of_the_tests(task: Task) -> list[str]:
    """Their literals, but not a value that they look for in an input, as `example.com` may be."""
    nodes = task.suite.nodes
    values: list[ast.expr] = []
    for node in nodes:
        match node:
            case ast.Compare(left, _, others) if not task.inputs.keys().isdisjoint(
                map(root_of, [left, *others])
            ):
                values += [left, *others]
            case ast.Call(ast.Attribute() as method, args) if root_of(method) in task.inputs:
                values += args
            case ast.Subscript(table, key) if root_of(table) in task.inputs:
                values.append(key)
    texts = (node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    # A query on a connection has its file in quotes.
    return [str(text.value) for text in texts if text not in values or "'" in str(text.value)]

"""The variables in a path of `--file` or `--write`, as in `{path}` and `data/{month}.csv`."""

import ast
import datetime as dt
import glob
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from agentnb.cell.mentions import quoted_names
from agentnb.cell.syntax import tree_of
from agentnb.cell.task import PathGrant
from agentnb.errors import AgentError

_FIELD = re.compile(r"\{([^{}:]*)(?::([^{}]*))?\}")  # a name, and how to format its value


def names_in(typed: str) -> list[str]:
    return list(dict.fromkeys(field[1] for field in _FIELD.finditer(typed)))


def expression(typed: str) -> str:
    """Python that gives what a path with variables stands for."""
    whole = _FIELD.fullmatch(typed)
    return whole[1] if whole and not whole[2] else f"f{typed!r}"


def filled_in(flag: str, typed: str, variables: Mapping[str, object]) -> PathGrant:
    """Give each variable's value its place. Braces in a value, or in the name of what exists, stay."""
    names = names_in(typed)
    if names and (os.path.lexists(typed) or next(glob.iglob(typed), "")):
        if all(name in variables for name in names):
            raise AgentError(
                f"`{flag} {typed}` may mean the variable `{names[0]}`, or the file of that very name. "
                "Rename one of them."
            )
        names = []
    if not names:
        return PathGrant(flag, typed, (typed,))
    for name in names:
        if name not in variables:
            advice = "Run the cell that sets it" if name.isidentifier() else "Put the path in a variable"
            raise AgentError(f"`{flag} {typed}`: there is no variable `{name}`. {advice}.")

    def text(field: re.Match[str], value: object) -> str:
        try:
            return _as_text(value, field[2] or "", is_whole=field[0] == typed)
        except ValueError as why:
            raise AgentError(
                f"`{flag} {typed}`: `{field[1]}` gives no path ({why}). Set it to one."
            ) from None

    whole, value = _FIELD.fullmatch(typed), variables[names[0]]
    if whole and isinstance(value, list | tuple) and value:
        paths = [text(whole, each) for each in value]
    else:
        paths = [_FIELD.sub(lambda field: text(field, variables[field[1]]), typed)]
    return PathGrant(flag, typed, tuple(paths), tuple(names))


def unnamed_variables(task: str, grants: Iterable[PathGrant]) -> set[str]:
    """The variables in these grants that the task does not put in backticks."""
    return {name for grant in grants for name in grant.variables}.difference(quoted_names(task))


def copied_by(code: str, grants: Iterable[PathGrant]) -> list[str]:
    """The variables whose path stands in the code as text, which stays as it is when they change."""
    constants = (node.value for node in ast.walk(tree_of(code)) if isinstance(node, ast.Constant))
    texts = [PurePath(text) for text in constants if isinstance(text, str)]

    def is_copied(path: PurePath) -> bool:
        return bool(path.name) and any(
            path.as_posix() in text.as_posix() if path.suffix else text.is_relative_to(path) for text in texts
        )

    copied = (grant for grant in grants if any(map(is_copied, map(PurePath, grant.paths))))
    return sorted({name for grant in copied for name in grant.variables})


def _as_text(value: object, spec: str, is_whole: bool) -> str:
    """A part of a path can also be a number or a date, as a scheduler passes a year or a month."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str | list | tuple) and not value:  # `data/{month}` would be all of `data`
        raise ValueError("it is empty")
    is_part = isinstance(value, numbers.Integral | dt.date) and not isinstance(value, bool)
    if not (isinstance(value, str) or (is_part and not is_whole)):
        raise ValueError("it is None" if value is None else f"its type is {type(value).__name__}")
    if "\0" in (text := format(value, spec)):
        raise ValueError("it holds a null character")
    return text

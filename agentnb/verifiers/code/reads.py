"""What a piece of code takes from the notebook beyond the cell's own inputs, and what it was not allowed."""

import ast
import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentnb.cell.syntax import free_names, tree_of
from agentnb.cell.task import Task, words
from agentnb.context.screen import Screen
from agentnb.protocol.job import Fault
from agentnb.sandbox.packages import Packages
from agentnb.sandbox.sidecars import namesakes
from agentnb.text.phrases import joined, quoted
from agentnb.values.comparing.compare import is_table
from agentnb.verifiers.evidence import Evidence, lacking

_MOST_ADVISED = 5  # files
_UNDEFINED = re.compile(r"'([^']+)' is not defined")
_NO_FILE = re.compile(r"(?i)no such file|not exist|no files found|not found")


def names_read(code: str, task: Task) -> list[str]:
    """The notebook's variables that the code reads, also inside the text of a query."""
    known = {**task.context.variables, **task.inputs}
    names = []
    with suppress(SyntaxError, ValueError, RecursionError):
        names += free_names(code)
    for call in ast.walk(tree_of(code)):
        function = getattr(call, "func", None)
        called = getattr(function, "attr", None) or getattr(function, "id", None)
        if called in ("eval", "query", "sql", "execute"):
            text = " ".join(_texts(call))
            names += re.findall(r"@(\w+)", text)
            names += (word for word in words(text) if is_table(known.get(word)))
    return [name for name in dict.fromkeys(names) if name in known]


def readable(names: Iterable[str], task: Task) -> list[str]:
    """Those of the notebook's other variables that may go into the sandbox without being named."""
    context, screen = task.context, Screen(task)
    return [
        name
        for name in names
        if name in context.variables and name not in task.inputs
        if (context.shared or name in context.stored) and screen.admits(context.variables[name])
    ]


def undefined(found: Evidence, task: Task) -> list[str]:
    """The notebook's variables that the code looked for and did not have."""
    messages = (fault.message for fault in _faults(found, task) if "NameError" in fault.types)
    names = dict.fromkeys(name for message in messages for name in _UNDEFINED.findall(message))
    return [name for name in names if name in task.context.variables and name not in task.inputs]


def withheld(found: Evidence, task: Task, unnamed: list[str], packages: Packages) -> str:
    """Why no other code would do better, and the flag that would help. `unnamed` is what was read unasked."""
    if names := undefined(found, task) or ([] if task.context.shared else unnamed):
        return f"the code looked for your {joined(quoted(names))}. Add `-i {' -i '.join(names)}`"
    if missed := lacking(found, packages):
        return missed
    for path in _files_missed(found, task):
        shown = f'"{path}"' if " " in path else path
        return f"the code looked for {path}, which the sandbox cannot see. Add `--file {shown}`"
    return ""


def namesakes_advice(task: Task) -> str:
    """A format that is not known here may keep a part of its data in another file of the same name."""
    if task.only_named:  # a plan's step, whose reason the planner is told
        return ""
    if not (found := list(islice(namesakes(task.files), _MOST_ADVISED))):
        return ""
    flags = " ".join(f'--file "{path}"' if " " in path else f"--file {path}" for path in found)
    return f"If a granted file needs {joined(found, 'or')} beside it, add `{flags}`"


def _files_missed(found: Evidence, task: Task) -> Iterator[str]:
    """Paths that exist here and were not granted. Only the user learns that they exist."""
    granted = {Path(path).resolve() for path in task.files}
    texts = list(_texts(tree_of(found.code)))
    messages = [fault.message for fault in _faults(found, task) if _NO_FILE.search(fault.message)]
    said = [
        path for message in messages for path in re.findall(r"""['"]([^'"\n]+)['"]|: ([^'"\s]+)$""", message)
    ]
    paths = [*filter(None, sum(said, ())), *(text for text in texts if any(text in m for m in messages))]
    # These fail without naming the file: a pattern matches nothing, and SQLite makes an empty database.
    silent = (text for text in texts if re.search(r"\*.*\.\w+$|\.(db|sqlite3?|duckdb)$", text))
    paths += (text for text in silent if not any(Path(file).match(text) for file in task.files))
    for path in paths:
        with suppress(ValueError, OSError):
            if re.search(r"\w", path) and (match := next(glob.iglob(path), None)):
                here = Path(match).resolve()
                is_read = os.path.isfile(match) or any(repr(path) in m and "Errno 2" in m for m in messages)
                # A granted file is only at its path as typed, and an input may know it by another.
                is_elsewhere = (
                    os.path.isabs(path) and path not in (*task.files, *texts) and os.path.isfile(path)
                )
                if is_elsewhere or (is_read and not any(file.is_relative_to(here) for file in granted)):
                    yield path


def _faults(found: Evidence, task: Task) -> list[Fault]:
    """The code's own exceptions, also where a visible test called it."""
    called = (result.fault for result in found.failed if not task.suite.hides(result.line))
    return [fault for fault in (found.fault, *called) if fault and fault.code_lines]


def _texts(tree: ast.AST) -> Iterator[str]:
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return (text for text in constants if isinstance(text, str))

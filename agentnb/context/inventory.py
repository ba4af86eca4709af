"""What the model is told of the notebook around a cell. It is bounded, and no table's data is read for it."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from agentnb.cell.source import import_line
from agentnb.cell.syntax import mentioned_names, tree_of
from agentnb.cell.task import EarlierStep, Task, words
from agentnb.context.screen import Screen, is_imported
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.scalars import show
from agentnb.values.table import column_labels
from agentnb.values.text import abridge, clip, first_few

# In characters.
_ALL_VARIABLES, _ONE_VARIABLE = 6000, 1000
_ONE_CELL, _ONE_TASK = 700, 400
_MOST_DESCRIBED, _MOST_NAMED, _MOST_IMPORTS, _MOST_CELLS, _MOST_STEPS = 40, 60, 30, 3, 3
_PARTS_READ = 200  # of a container; all of it is screened if code reads it


def inventory(task: Task) -> dict[str, Any]:
    """The values of the `notebook` template."""
    context, screen = task.context, Screen(task)
    described: dict[str, str] = {}
    named: list[str] = []
    room = _ALL_VARIABLES
    for name, value in _offered(task, screen):
        if room > 0 and len(described) < _MOST_DESCRIBED:
            described[name] = _line(value, task, screen)
            room -= len(name) + len(described[name])
        elif len(named) < _MOST_NAMED:
            named.append(clip(name, 60))
        else:
            named.append("…")
            break

    cells = [abridge(source, _ONE_CELL) for code in context.cells[-10:] if (source := screen.source(code))]
    error = ""
    if context.error and (source := screen.source(context.error[0])):
        error = f"{screen.error(*context.error)}, from:\n```python\n{abridge(source, _ONE_CELL)}\n```"
    steps = [
        EarlierStep(clip(step.task, _ONE_TASK), abridge(step.code, 2 * _ONE_CELL))
        for step in context.steps[-_MOST_STEPS:]
        if not screen.concerns_hidden([*words(step.task), *mentioned_names(tree_of(step.code))])
    ]
    return {
        "imports": list(import_lines(task).values())[:_MOST_IMPORTS],
        "variables": described,
        "others": first_few(named, len(named)),
        "cells": cells[-_MOST_CELLS:],
        "error": error,
        "steps": steps,
    }


def _offered(task: Task, screen: Screen) -> Iterator[tuple[str, object]]:
    """A function is always listed, by its signature. If it holds a secret, the user is asked to grant it."""
    for name, value in by_relevance(task.context.variables, task).items():
        is_function = kind_of(value).is_function
        if not is_imported(value) and (is_function or screen.admits(value, _PARTS_READ)):
            yield name, value


def by_relevance(values: Mapping[str, object], task: Task) -> dict[str, object]:
    """Put first those that the task mentions, then tables whose columns it mentions."""
    spoken = {word.casefold() for word in words(f"{task.text}\n{task.suite.tests}")}

    def relevance(item: tuple[str, object]) -> tuple[bool, int]:
        labels = (label.casefold() for label in column_labels([item[1]]) if len(label) > 2)
        return item[0].casefold() not in spoken, -len(spoken.intersection(labels))

    return dict(sorted(values.items(), key=relevance))


def _line(value: Any, task: Task, screen: Screen) -> str:
    items = value if isinstance(value, list | tuple) and 0 < len(value) <= _PARTS_READ else [value]
    if all(isinstance(item, str) and item in screen.labels for item in items):
        return show(value, _ONE_VARIABLE)
    text = "object"
    with suppress(Exception):  # a user's object can raise anything
        text = kind_of(value).listing(value, {word.casefold() for word in words(task.text)}, _ONE_VARIABLE)
    return clip(text, _ONE_VARIABLE)


def import_lines(task: Task) -> dict[str, str]:
    """The statement behind each name that the notebook has imported from a library."""
    lines = {alias: import_line(alias, module) for alias, module in task.context.imports.items()}
    value: Any
    for alias, value in task.context.variables.items():
        if is_imported(value) and value.__module__ != "builtins":
            parts, name = value.__module__.split("."), value.__name__
            packages = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
            # The shortest is the public one: sklearn.linear_model, not its `_base`.
            home = next(
                (p for p in packages if getattr(sys.modules.get(p), "__dict__", {}).get(name) is value), ""
            )
            if home and not home.startswith("_"):
                lines[alias] = f"from {home} import {name}" + ("" if alias == name else f" as {alias}")
    return lines

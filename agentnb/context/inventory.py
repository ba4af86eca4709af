"""What the model is told of the notebook around a cell. It is bounded, and no table's data is read for it."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, islice
from operator import itemgetter
from typing import Any, TypeVar

from agentnb.cell.source import import_line
from agentnb.cell.syntax import mentioned_names, tree_of
from agentnb.cell.task import EarlierStep, Task
from agentnb.context.screen import Screen, is_imported
from agentnb.text.phrases import abridge, clip
from agentnb.text.words import folded, is_among, mentioned_in, names_in
from agentnb.values.input_kinds.registry import kind_of
from agentnb.values.scalars import show
from agentnb.values.table import column_labels

T = TypeVar("T")
_ROOM = 36_000  # characters, of which most are for what has run
_MOST_DESCRIBED, _MOST_STEPS, _MOST_CELLS = 80, 5, 6
_PARTS_READ = 200  # of a container; all of it is screened if code reads it


def inventory(task: Task, room: int | None = None) -> dict[str, Any]:
    """The values of the `notebook` template. `room` is about how many characters they may take."""
    context, screen = task.context, Screen(task)
    room = _ROOM if room is None else min(max(room, 0), _ROOM)
    width = max(room // 12, 120)  # of one cell, or one step's code or result
    error = ""
    if context.error and (source := screen.source(context.error[0])):
        error = f"{screen.error(*context.error)}, from:\n```python\n{abridge(source, width)}\n```"
    steps = [(step.ran, _step(step, task, width)) for step in _steps(task, screen)[-_MOST_STEPS:]]
    cells = [
        (turn, abridge(text, width)) for turn, code in context.cells.items() if (text := screen.source(code))
    ]
    in_order = sorted([*steps, *cells[-_MOST_CELLS:]], key=itemgetter(0))
    # The latest get the room, but first the step above, on which a follow-up leans.
    ranked = steps[-1:] + [pair for pair in reversed(in_order) if pair not in steps[-1:]]
    kept = _first(ranked, room * 3 // 5 - len(error))
    return {
        "imports": _first(list(import_lines(task).values()), room // 20),
        **_variables(task, screen, room // 4),
        "history": [pair[1] for pair in in_order if pair in kept],
        "steps": [step for turn, step in steps if (turn, step) in kept],
        "cells": [cell for turn, cell in cells if (turn, cell) in kept],
        "error": error,
    }


def _first(items: list[T], room: int) -> list[T]:
    """As many as there is room for, and at least one."""
    sizes = accumulate(len(str(item)) for item in items)
    return items[: max(1, sum(size <= room for size in sizes))]


def _steps(task: Task, screen: Screen) -> list[EarlierStep]:
    def names(step: EarlierStep) -> list[str]:
        return [
            *names_in(step.task, task.hidden_inputs),
            *mentioned_names(tree_of(step.code)),
            *step.outcome.names,
        ]

    return [step for step in task.context.steps if not screen.concerns_hidden(names(step))]


def _step(step: EarlierStep, task: Task, width: int) -> dict[str, Any]:
    outcome = step.outcome
    is_open = all(name in task.inputs for name in outcome.private)
    return {
        "task": clip(step.task, width // 2),
        "code": abridge(step.code, width),
        "assumptions": _first([clip(line, width // 2) for line in step.assumptions], width // 2),
        "result": abridge(outcome.result if is_open else outcome.numbers, width),
        "words": abridge(outcome.words if is_open else "", width),
    }


def _variables(task: Task, screen: Screen, room: int) -> dict[str, Any]:
    """Describe those that there is room for, and name some more."""
    described: dict[str, str] = {}
    offered, left = _offered(task, screen), room
    for name, value in offered:
        described[name] = _line(value, task, screen, max(room // 6, 120))
        left -= len(name) + len(described[name])
        if left <= 0 or len(described) == _MOST_DESCRIBED:
            break
    named = [clip(name, 60) for name, _ in islice(offered, room // 75)]
    return {"variables": described, "others": ", ".join([*named, "…"] if next(offered, None) else named)}


def _offered(task: Task, screen: Screen) -> Iterator[tuple[str, object]]:
    """A function is always listed, by its signature. If it holds a secret, the user is asked to grant it."""
    for name, value in by_relevance(task.context.variables, task).items():
        is_function = kind_of(value).is_function
        if not is_imported(value) and (is_function or screen.admits(value, _PARTS_READ)):
            yield name, value


def terms_of(task: Task) -> set[str]:
    """What to match names and columns by, to choose those that are described first."""
    return mentioned_in(f"{task.text}\n{task.suite.tests}")


def by_relevance(values: Mapping[str, object], task: Task) -> dict[str, object]:
    """Put first those that the task mentions, then tables whose columns it mentions."""
    spoken = terms_of(task)

    def relevance(item: tuple[str, object]) -> tuple[bool, int]:
        labels = {
            folded(label) for label in column_labels([item[1]]) if len(label) > 2 or not label.isascii()
        }
        return not is_among(item[0], spoken), -sum(is_among(label, spoken) for label in labels)

    return dict(sorted(values.items(), key=relevance))


def _line(value: Any, task: Task, screen: Screen, width: int) -> str:
    items = value if isinstance(value, list | tuple) and 0 < len(value) <= _PARTS_READ else [value]
    if all(isinstance(item, str) and item in screen.labels for item in items):
        return show(value, width)
    text = "object"
    with suppress(Exception):  # a user's object can raise anything
        text = kind_of(value).listing(value, mentioned_in(task.text), width)
    return clip(text, width)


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

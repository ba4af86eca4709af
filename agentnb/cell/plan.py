"""A goal's cell, and the ordinary agent cells that its steps stand for."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from agentnb.cell.flags import Flags, line_of, parse_flags
from agentnb.cell.mentions import SPAN, quoted_names
from agentnb.cell.parse import parse_cell
from agentnb.cell.path_variables import expression, names_in
from agentnb.cell.sql_names import CURRENT, TYPED
from agentnb.cell.suite import BY_THE_MODEL, Suite
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.errors import AgentError
from agentnb.record import PlannedStep
from agentnb.text.words import places

_ONLY_FOR_A_GOAL = {"max_steps": None, "write_up": None}


def refuse_beside_plan(flags: Flags) -> None:
    unfit = {
        "-o": flags.outputs,
        "--produce": flags.produce,
        "--insert": flags.insert,
        "--no-tests": flags.missing_tests == "skip",
        "--draft-tests": flags.missing_tests == "draft",
    }
    if flag := next((flag for flag, is_given in unfit.items() if is_given), None):
        raise AgentError(f"`{flag}` is for a single step, and does not go with `--plan`. Remove one of them.")


def body_of(step: PlannedStep) -> str:
    return f"{step.task}\n---\n{BY_THE_MODEL}\n{step.tests}" if step.tests else step.task


def suite_of(step: PlannedStep) -> Suite:
    return parse_cell(body_of(step)).suite


def names_of(step: PlannedStep) -> set[str]:
    """The names that its tests use, or that its task has in backticks."""
    return {
        *free_names(suite_of(step).source),
        *quoted_names(step.task),
        *words(" ".join(re.findall(SPAN, step.task))),
    }


def inputs_of(step: PlannedStep) -> list[str]:
    """It names its inputs in its own words, but no variable holds the connection of `%sql`."""
    return [TYPED] if CURRENT in names_of(step) else []


def writes_of(step: PlannedStep, typed: Sequence[str]) -> list[str]:
    """Of the goal's `--write` paths, a step has those that its task names."""

    def is_named(path: str) -> bool:
        if (variable := expression(path)) in names_in(path) and variable in names_of(step):
            return True
        name = unicodedata.normalize("NFC", path.removeprefix("./").rstrip("/"))
        for start, _ in places(name, text):
            before, after = text[:start].removesuffix("./")[-1:], text[start + len(name) :][:1]
            # A folder may be called `out`, which is a path only in quotes or before a slash.
            is_a_path = (
                after == "/" or (_is_quote(before) and _is_quote(after)) or re.search(r".[./].|\{", name)
            )
            if is_a_path and before not in ("/", "-") and after != "-":
                return True
        return False

    text = unicodedata.normalize("NFC", step.task)
    return list(filter(is_named, typed))


def _is_quote(sign: str) -> bool:
    return bool(sign) and (sign in "`'\"„「」『』" or unicodedata.category(sign) in ("Pi", "Pf"))


def line_for(step: PlannedStep, goal_line: str) -> str:
    """A step has the goal's grants and settings."""
    flags = parse_flags(goal_line)
    inputs, write = inputs_of(step), writes_of(step, flags.write)
    return line_of(replace(flags, inputs=inputs, write=write, settings=flags.settings | _ONLY_FOR_A_GOAL))


def cell_of(step: PlannedStep, goal_line: str) -> str:
    """Under the step's id, or any other, this cell replays what the step has stored."""
    return f"{f'%%agent {line_for(step, goal_line)}'.rstrip()}\n{body_of(step)}"

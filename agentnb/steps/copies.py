"""Whether a plain cell is a copy of a step's code."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import get_args

from agentnb.cell.syntax import bound_names, tree_of
from agentnb.record import Copying, Ending, Run
from agentnb.steps.plain import inserted_step, plain_cell
from agentnb.steps.plain_step import PlainStep, copy_lines


def is_copy(source: str, run: Run, answer: str) -> bool:
    """Say whether the cell is what Insert makes of this answer, but for comments and layout."""
    step = inserted_step(run, answer)
    return bool(form_of(source, step, [edit.name for edit in run.edits]))


def form_of(source: str, step: PlainStep, edits: list[str]) -> PlainStep | None:
    """The step as the cell has it, if the cell is any form of it. `edits` may have been applied there."""
    if not (tree := tree_of(source)).body:
        return None
    wanted = ast.dump(tree)
    return next((f for f in _forms(tree, step, edits) if ast.dump(tree_of(plain_cell(f))) == wanted), None)


def _forms(cell: ast.Module, step: PlainStep, edits: list[str]) -> Iterator[PlainStep]:
    """The cell may come from before Apply, or from a run on other data or beside other variables."""
    yield step
    yield replace(step, scope="none", tests="")
    changeable, bound = {*step.in_place, *step.applied, *edits}, bound_names(cell)
    as_bound = replace(
        step,
        outputs=sorted(bound.intersection(step.outputs)),
        applied=sorted(bound & changeable - {*step.outputs}),
    )
    lines = {ast.dump(node) for node in ast.walk(cell) if isinstance(node, ast.stmt)}
    made: dict[str, Copying] = {
        name: how
        for name, how in product(step.inputs, get_args(Copying))
        if any(ast.dump(line) in lines for line in tree_of(copy_lines({name: how})).body)
    }
    choices = product([step, as_bound], [step.footprint.copies, made, {}], get_args(Ending))
    for (base, copies, ending), scope in product(choices, ("auto", "function")):
        footprint = replace(step.footprint, copies=copies, ending=ending, shadowed=[])
        yield replace(base, footprint=footprint, scope="function" if scope == "function" else step.scope)

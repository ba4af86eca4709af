"""The plain form of a step, which Insert, Replace with code and `agentnb export` all give.

Run with no agentnb, it leaves the variables as the agent cell did. Code that does so by itself stays bare,
and any other goes into a function that is called once and deleted.
"""

import ast
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from agentnb.cell.source import comment, leading_imports, paragraphs
from agentnb.cell.suite import BY_THE_MODEL, Suite
from agentnb.cell.syntax import parse
from agentnb.cell.task import words
from agentnb.record import Footprint, Run
from agentnb.steps.plain_checks import checks_of
from agentnb.steps.plain_step import PlainStep, copy_imports, copy_lines
from agentnb.steps.scope import (
    Body,
    assigned,
    called_once,
    compiles,
    needs_own_globals,
    only_imported,
    sets_unseen_names,
)

_WAITING = "_agent_new_"


def plain_cell(step: PlainStep, task: str = "") -> str:
    """The code and any checks, under the task as a comment."""
    ahead = checks = ""
    with suppress(SyntaxError):  # masking a secret can leave that
        ahead, checks = checks_of(step)
    code = _code(step, is_last=not checks)
    if step.scope == "auto" and not compiles(paragraphs(ahead, code)):  # `from __future__` has to lead
        code = _code(replace(step, scope="function"), is_last=not checks)
    return "\n".join(filter(None, [comment(task), paragraphs(ahead, code, checks)]))


def check_cell(run: Run, *, applied: bool = False) -> str:
    """The passing code and its tests as a `%%check` cell, to take the agent cell's place; else nothing.

    `applied` asks for the cell that also makes the changes that this run only offered, if there are any.
    """
    step = PlainStep.of(run, run.code)
    if applied:
        step = step.applying([*(edit.name for edit in run.edits), *step.footprint.unappliable])
    # The tests saw such a variable unchanged, and here they would see it changed, or not at all.
    is_true = step.footprint.of_sql.union(step.applied).isdisjoint(words(f"{run.tests} {run.hidden}"))
    if run.status != "passed" or step.scope == "none" or not is_true or (applied and not step.applied):
        return ""
    whose = f"{BY_THE_MODEL}\n" if run.tests_by == "model" and not Suite(run.tests).is_models else ""
    tests = [run.tests and f"---\n{whose}{run.tests}", run.hidden and f"--- hidden\n{run.hidden}"]
    return "\n".join(filter(None, ["%%check", plain_cell(step, run.task), *tests]))


def inserted_step(run: Run, answer: str) -> PlainStep:
    """What only the user's own kernel can do falls to the inserted cell: all the rows, or a live object."""
    step = PlainStep.of(run, answer)
    step = step.applying(step.footprint.unappliable)
    return step.with_checks(run) if is_sampled(run) else step


def is_sampled(run: Run) -> bool:
    return any(warning.kind == "sampled" for warning in run.warnings)


def body_of(step: PlainStep, *, returns_value: bool, parameters: Collection[str] = ()) -> Body:
    """The step's copies, its code and its charts. Its last expression is returned, or else shown."""
    code, last, remark = _split(step.code) if step.footprint.ending else (step.code, "", "")
    shown = _displays(step.footprint)
    if last and (step.footprint.ending == "charts" or not returns_value):
        shown.append(f"display({'*' * (step.footprint.ending == 'charts')}{last}){remark}")
        last = remark = ""
    if step.copies:
        imports, rest = leading_imports(code)
        imports = "\n".join(filter(None, [imports, copy_imports(step.copies)]))
        code = paragraphs(imports, "\n".join(filter(None, [copy_lines(step.copies), rest])))
    code = "\n".join(filter(None, [code, *shown]))
    own_globals = needs_own_globals(step.code, assigned(step.code).union(step.copies, parameters))
    return Body(code, step.results, last + remark, own_globals)


def _displays(footprint: Footprint) -> list[str]:
    """IPython draws a figure by itself only once pyplot has made one, so these are drawn by hand."""
    image = 'display({{"image/png": print_figure({}, base64=True)}}, raw=True)'
    return [
        *(["from IPython.core.pylabtools import print_figure"] if footprint.figures else []),
        *map(image.format, footprint.figures),
        *map("display({})".format, footprint.charts),
    ]


def _split(code: str) -> tuple[str, str, str]:
    """What comes before the last expression, that expression, and the comments after it."""
    statements, lines = parse(code).body, code.encode().split(b"\n")
    if not statements or not isinstance(last := statements[-1], ast.Expr) or code.rstrip().endswith(";"):
        return code, "", ""
    first, end = last.lineno - 1, (last.end_lineno or last.lineno) - 1
    before = b"\n".join([*lines[:first], lines[first][: last.col_offset]]).decode()
    after = b"\n".join([lines[end][last.end_col_offset :], *lines[end + 1 :]]).decode()
    is_tuple = isinstance(last.value, ast.Tuple)  # which needs its brackets beside other values
    text = ast.unparse(last.value) if is_tuple else ast.get_source_segment(code, last)
    return before.rstrip("; \n"), text or "", after.lstrip(";").rstrip()


def _code(step: PlainStep, *, is_last: bool) -> str:
    if step.scope == "none" or not compiles(step.code):
        return step.code
    body = body_of(step, returns_value=is_last)
    harmless = only_imported(body.source).difference(step.footprint.shadowed)
    scratch = assigned(body.source).difference(step.results, harmless)
    if scratch or sets_unseen_names(step.code) or step.scope == "function" or step.deferred:
        return _in_function(body, step)
    return step.code if _is_same(body.source, step.code) else body.source


def _is_same(one: str, other: str) -> bool:
    return ast.dump(parse(one)) == ast.dump(parse(other))


def _in_function(body: Body, step: PlainStep) -> str:
    waiting = {name: _WAITING + name for name in step.applied if step.deferred}
    hidden = assigned(body.source).difference(body.results).union(waiting)
    outside = ""
    if body.results and not body.own_globals and hidden.isdisjoint(words(body.value)):
        body, outside = replace(body, value=""), f"\n{body.value}".rstrip()
    targets = [waiting.get(name, name) for name in body.results]
    return (
        called_once("_agent_step", body, body.parameters(set(step.inputs) - step.footprint.of_sql), targets)
        + outside
    )


def applying_lines(step: PlainStep) -> str:
    """What binds the changes that a deferred step has left waiting."""
    return "\n".join(f"{name} = {_WAITING}{name}\ndel {_WAITING}{name}" for name in step.applied)

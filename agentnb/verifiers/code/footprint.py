"""What an attempt was seen to do besides giving its results. Its plain form is written from this."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from agentnb.cell.source import imported
from agentnb.cell.sql_names import CURRENT
from agentnb.cell.syntax import changed_names, free_names, parse
from agentnb.cell.task import Task
from agentnb.databases.sources import source_of
from agentnb.record import Copying, Footprint
from agentnb.steps.plain_step import copy_imports
from agentnb.steps.scope import assigned, compiles
from agentnb.values.comparing.compare import is_data, same
from agentnb.values.jupysql.connections import is_connection
from agentnb.values.jupysql.results import is_result
from agentnb.values.lazy.tables import engine_of, needs_spark
from agentnb.values.snapshots.engines import engine_of as database_of
from agentnb.verifiers.code.execute import Execution

# A lazy table never changes, and the others cannot be copied.
_NEVER_COPIED = (engine_of, needs_spark, database_of, source_of, is_result, is_connection)


def footprint_of(task: Task, execution: Execution) -> Footprint:
    code, report = execution.job.code, execution.outcome.report
    if not compiles(code):
        return Footprint()
    theirs, rebound = {**task.context.variables, **task.inputs, **task.hidden_inputs}, assigned(code)
    # Other data may reach a write that today's did not.
    written = {*_written(code, task.inputs), *task.in_place} - rebound
    copies = _copies(task.inputs, {*report.mutated, *written}) | _looked_up(task, code)
    edits = [made for made in (*report.edits, *report.outputs) if made.name in theirs]
    # A list can hold a connection, which no copy can be made of.
    copies |= {made.name: "try" for made in edits if made.has_objects and copies.get(made.name) == "deep"}
    restated = [name for name in execution.job.overwrites if same(theirs[name], execution.edits.get(name))]
    imports = imported(f"{copy_imports(copies)}\n{code}")
    shadowed = [name for name, what in imports.items() if _means_another(name, what, theirs, task)]
    drawn, named = report.drawn, {*rebound, *task.inputs}  # the report may be forged
    gave_nothing = not (
        report.outputs or report.edits or execution.outcome.output or drawn.images or drawn.charts
    )
    return Footprint(
        copies,
        checked=_checked(task, execution),
        changed=sorted({made.name for made in edits}.difference(restated)),
        shadowed=sorted({*shadowed, *execution.job.overwrites}),
        charts=[name for name in drawn.charts_in if name in named],
        figures=[name for name in drawn.figures_in if name in named],
        ending=drawn.ending or ("value" if gave_nothing else ""),  # None can be today's answer
    )


def _written(source: str, values: Mapping[str, object]) -> set[str]:
    """Only of these types is it known that `x.sort()` changes `x`."""
    mutable = ("builtins", "collections", "numpy", "pandas")
    names = changed_names(parse(source)) & values.keys()
    return {name for name in names if _library(values[name]) in mutable}


def _checked(task: Task, execution: Execution) -> dict[str, Copying]:
    """The tests had copies of their own. Nothing tells whether a call changes an object that is not data."""
    tests, values = task.suite.source, {**task.inputs, **task.hidden_inputs, **execution.values}
    used = {name: values[name] for name in free_names(tests) if name in values}
    objects = (name for name, value in used.items() if not is_data(value) and not callable(value))
    return _copies(used, {*_written(tests, used), *execution.evidence.edited, *objects}) | _looked_up(
        task, tests
    )


def _looked_up(task: Task, source: str) -> dict[str, Copying]:
    return {name: "sql" if name == CURRENT else "alias" for name in free_names(source) if name in task.of_sql}


def _copies(values: Mapping[str, object], names: Iterable[str]) -> dict[str, Copying]:
    return {name: how for name in sorted(names) if name in values and (how := _copying(values[name]))}


def _copying(value: Any) -> Copying | None:
    if isinstance(value, ModuleType) or any(is_one(value) for is_one in _NEVER_COPIED):
        return None
    if not is_data(value):
        return "try"
    if _library(value) == "pandas" and hasattr(value, "iloc"):
        return "pickle" if _holds_objects(value) else "shallow"
    return "deep"


def _holds_objects(table: Any) -> bool:
    """Even `deepcopy` leaves a list in a pandas cell shared."""
    columns = [table] if table.ndim == 1 else [column for _, column in table.items()]
    kinds = {
        kind for column in columns if column.dtype == object for kind in set(map(type, column.to_numpy()))
    }
    return any(kind.__hash__ is None for kind in kinds)


def _library(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _means_another(name: str, what: str, variables: Mapping[str, object], task: Task) -> bool:
    """Whether the notebook has this name for anything but the module or the member `what`."""
    if name not in variables:
        return task.context.imports.get(name, what) != what
    module, _, member = what.rpartition(".")
    with suppress(KeyError):
        return vars(sys.modules[module])[member] is not variables[name]
    return True

"""An agent cell's request as far as its source says it, for a cell that no kernel has run."""

from dataclasses import replace

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.plan import body_of, line_for
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.record import PlannedStep, Step
from agentnb.steps.definitions import digests, read_definitions
from agentnb.steps.query import Above, Query, typed
from agentnb.steps.store import Store
from agentnb.text.phrases import digest


def cell_digest(id: str | None) -> str:
    return digest(id) if id else ""


def query_of(line: str, body: str, id: str | None, above: Above, store: Store) -> Query:
    flags, cell = parse_flags(line), parse_cell(body)
    # Only a kernel could tell which of these are outputs.
    names = {*flags.outputs, *free_names(cell.suite.source), *words(cell.task)}
    kind, suite = "plan" if flags.plan else flags.produce or "code", cell.suite
    signature = replace(typed(flags), definitions=digests(read_definitions(str(store.root))))
    return Query(
        cell.task, kind, names, suite.tests, suite.hidden, Step(cell=cell_digest(id)), signature, above
    )


def stored_step(step: PlannedStep, goal_line: str, store: Store) -> Above:
    """Find the code of a plan's step."""
    query = query_of(line_for(step, goal_line), body_of(step), step.id, Above(), store)
    return Above(query.task, query.best(store.all_entries(query.task, query.kind)))

"""An agent cell's request as far as its source says it, for a cell that no kernel has run."""

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import parse_cell
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.record import Step
from agentnb.steps.query import Above, Query, typed
from agentnb.values.text import digest


def cell_digest(id: str | None) -> str:
    return digest(id) if id else ""


def query_of(line: str, body: str, id: str | None, above: Above) -> Query:
    flags, cell = parse_flags(line), parse_cell(body)
    # Only a kernel could tell which of these are outputs.
    names = {*flags.outputs, *free_names(cell.suite.source), *words(cell.task)}
    kind, suite = flags.produce or "code", cell.suite
    return Query(
        cell.task, kind, names, suite.tests, suite.hidden, Step(cell=cell_digest(id)), typed(flags), above
    )

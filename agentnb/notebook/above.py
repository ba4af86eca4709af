"""The agent cells above a cell: as JupyterLab lists them, or else in the order in which they ran."""

from collections.abc import Sequence

from agentnb.cell.flags import parse_flags
from agentnb.cell.magic_line import split_agent_cell
from agentnb.errors import AgentError
from agentnb.notebook.memory import CellMemory, Cells
from agentnb.notebook.place import Place
from agentnb.steps.entry import Entry
from agentnb.steps.query import Above
from agentnb.steps.static import cell_digest, query_of, stored_step
from agentnb.steps.store import Store


def steps_above(memory: CellMemory, place: Place, cells: Cells, store: Store) -> list[Above]:
    """List them from the top. A cell that has not run here, as it now reads, counts by its stored code."""
    if memory.id not in place.cells:
        ran = list(memory.chain)[:0:-1]
        return [step for known in ran for step in _steps(_as_it_ran(known), known.line, store)]
    listed: list[tuple[Above, str]] = []  # each cell, and its flags
    for id, source in Place(memory.id, place.cells).above.items():
        if parts := split_agent_cell(source):
            try:
                if parse_flags(parts[0]).missing_tests != "draft":
                    above = _steps(*listed[-1], store)[-1] if listed else Above()
                    listed.append((_listed(id, *parts, above, cells, store), parts[0]))
            except AgentError:
                listed.append((Above(source), ""))
        elif (
            listed and (stored := listed[-1][0].entry) and all(known.passed is not stored for known in cells)
        ):
            listed[-1] = Above(stored.task, _retry_in(id, stored, store) or stored), listed[-1][1]
    return [step for cell in listed for step in _steps(*cell, store)]


def _steps(cell: Above, line: str, store: Store) -> Sequence[Above]:
    """A plan stands for its steps, so that a cell below leans on the same once those are cells."""
    if not (cell.entry and (plan := cell.entry.plan)):
        return [cell]
    return cell.steps or [stored_step(step, line, store) for step in plan.steps]


def _listed(id: str, line: str, body: str, above: Above, cells: Cells, store: Store) -> Above:
    query, ran = query_of(line, body, id, above, store), cells.with_id(id)
    if ran and (ran.line.strip(), ran.cell.task) == (line, query.task):
        return _as_it_ran(ran)
    return Above(query.task, query.best(store.known_to(query)))


def _retry_in(id: str, step: Entry, store: Store) -> Entry | None:
    entries = [entry for entry in store.entries(step.task, step.kind) if not entry.is_words]
    return next((each for each in entries if each.step.retry and each.step.cell == cell_digest(id)), None)


def _as_it_ran(memory: CellMemory) -> Above:
    return Above(memory.cell.task, memory.passed, memory.outcome, memory.ran, memory.steps)

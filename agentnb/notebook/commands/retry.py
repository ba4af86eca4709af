"""`%agent retry`: carry on from a step's last run, with a hint. The line is itself stored and replayed."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from agentnb.cell.flags import parse_flags
from agentnb.cell.magic_line import split_agent_cell
from agentnb.cell.parse import parse_cell
from agentnb.errors import RunFailed
from agentnb.notebook.commands.cell import run_cell
from agentnb.notebook.commands.insert import insert_once
from agentnb.notebook.memory import CellMemory
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session, raise_if_failed, settings_of
from agentnb.record import Step
from agentnb.run.request import Retry
from agentnb.steps.entry import retry_label
from agentnb.steps.query import with_hints
from agentnb.steps.static import cell_digest
from agentnb.steps.store import Store, is_verifying
from agentnb.text.phrases import abridge


def retry(session: Session, text: str, place: Place) -> None:
    hint = text.removeprefix("--no-replay").strip()
    memory = _step_above(session, hint, place) if place.cells else _step_refined(session, hint, place.id)
    if parts := split_agent_cell(place.cells.get(memory.id or "", "")):  # a check may have been added since
        memory.line, memory.cell = parts[0], parse_cell(parts[1])
    assert memory.run
    earlier = list(takewhile(lambda line: not place.id or line[0] != place.id, memory.retries))
    hints = [said for _, said in earlier]
    label, settings = retry_label(hint, hints.count(hint)), settings_of(memory, replay=hint == text)
    if is_verifying() and not _stored(memory, label):
        return print("No code is stored for this retry, so `agentnb verify` skips it.")

    memory.hint = hint or memory.hint
    memory.retry_cells.update(filter(None, [place.id]))
    request, start = session.request(memory, place, settings)
    said = memory.outcome.words and f"You said: {memory.outcome.words}"
    gave = f"{abridge(memory.outcome.result, 3000)}\n{said}".strip()
    gave = gave if memory.has_code and settings.review != "never" else ""
    request = replace(
        request,
        retry=Retry(memory.run, memory.hint, memory.failed, gave),
        step=replace(memory.run.step, cell=cell_digest(place.id), retry=label),
        signature=with_hints(request.signature, [*hints, hint]),
    )
    run, flags = session.run(memory, request, start, settings), parse_flags(memory.line)
    if run.status == "passed":
        memory.retries = [*earlier, (place.id, hint)]
        if flags.insert:
            insert_once(session, memory, run, run.code)
    return raise_if_failed(run, flags)


def _step_above(session: Session, hint: str, place: Place) -> CellMemory:
    """A line refines the step above it, unless that has passed and the line has refined another before."""
    for id, source in reversed(place.above.items()):
        memory, parts = session.cells.with_id(id), split_agent_cell(source)
        if memory and memory.run and (parts or memory.fixes):
            return memory if memory.failed else _owner(session, hint, place.id) or memory
        if parts:
            with suppress(RunFailed):
                run_cell(session, *parts, replace(place, id=id))
            break
    return session.latest()[0]


def _step_refined(session: Session, hint: str, id: str | None) -> CellMemory:
    return _owner(session, hint, id) or session.latest()[0]


def _owner(session: Session, hint: str, id: str | None) -> CellMemory | None:
    """The step that this line first refined, in this kernel or an earlier one."""
    steps, label = [memory for memory in session.cells if memory.run], retry_label(hint)
    if id:
        here = (memory for memory in steps if id in memory.retry_cells)
        stored = (m for m in steps if any(step.cell == cell_digest(id) for step in _stored(m, label)))
        return next(here, None) or next(stored, None)
    # With no id to go by, the words decide. A bare retry, or one after a failure, is about the last run.
    if not hint or (session.last and session.last.failed):
        return None
    known = (memory for memory in steps if _stored(memory, label))
    return next((m for m in known if m is session.last or (None, hint) not in m.retries), None)


def _stored(memory: CellMemory, label: str) -> list[Step]:
    store = Store(settings_of(memory).store)
    entries = store.all_entries(memory.cell.task, memory.run.kind) if memory.run else []
    return [entry.step for entry in entries if entry.step.retry == label]

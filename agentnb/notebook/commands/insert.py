"""`%agent insert`: put a run's code in a new cell."""

from dataclasses import replace

from agentnb.errors import AgentError
from agentnb.notebook.memory import CellMemory
from agentnb.notebook.session import Session, settings_of
from agentnb.record import Run
from agentnb.render.wording import as_cell
from agentnb.steps.entry import Entry
from agentnb.steps.store import Store


def insert(session: Session, number: str) -> None:
    memory, run = session.latest()
    codes = [attempt.code for attempt in run.attempts if attempt.origin == "model"]
    if run.plan:
        raise AgentError(
            "A plan has no one piece of code. Use Turn into cells in JupyterLab, or `agentnb export`."
        )
    if run.status == "answered":
        raise AgentError("The last cell was answered in words, so it has no code. Ask with `%agent retry`.")
    if not run.code:
        raise AgentError("The last run wrote no code. Run its cell again.")
    if number and not (number.isdecimal() and 1 <= int(number) <= len(codes)):
        if number.isdecimal() and not run.sent:  # Run All has come to the line that inserted it then
            return print("The last run was a replay, so it has no attempts to insert.")
        choices = f"1 to {len(codes)}, or " if codes else ""
        raise AgentError(f"The last run has no attempt {number}. Give {choices}no number for its final code.")
    return insert_once(session, memory, run, codes[int(number) - 1] if number else run.code)


def insert_once(session: Session, memory: CellMemory, run: Run, code: str, *, known: bool = False) -> None:
    """Code that was inserted before, in any kernel, is inserted again only when asked for twice."""
    source = as_cell(run, code)
    known = _mark_inserted(memory, run, code) or known or source in memory.inserted
    if known and not session.insisting:
        print("This code was inserted before. Run `%agent insert` to insert it again.")
    else:
        session.shell.set_next_input(source)
    session.insisting = known
    memory.inserted.add(source)


def _mark_inserted(memory: CellMemory, run: Run, code: str) -> bool:
    """Note it beside the stored code, and say whether it was noted already."""
    settings = settings_of(memory)
    store, entry = Store(settings.store), replace(Entry.of(run), code=code)
    stored = next((other for other in store.entries(run.task, run.kind) if other == entry), None)
    if stored and not settings.offline:
        store.save(replace(stored, inserted=True))
    return bool(stored and stored.inserted)

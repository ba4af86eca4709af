"""Which cell `%agent explain` is about, and what is known of its output."""

from collections.abc import Collection
from dataclasses import dataclass

from agentnb.cell.check import split_check_cell
from agentnb.cell.flags import parse_flags
from agentnb.cell.magic_line import commands_in, split_agent_cell
from agentnb.cell.parse import parse_cell
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.errors import AgentError
from agentnb.notebook.history import has_code, is_ours
from agentnb.notebook.outputs import as_shown
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session
from agentnb.settings import Settings
from agentnb.values.describing.secret_labels import secrecy


@dataclass(frozen=True)
class Explained:
    source: str
    output: str | None  # None if it is not known, or may not be sent
    error: BaseException | None = None  # if this kernel holds it
    has_raised: bool = False
    hidden: Collection[str] = ()  # the names that only its hidden tests use


def cell_to_explain(session: Session, place: Place) -> Explained:
    ran = [cell for cell in reversed(session.history.outputs.cells) if not is_ours(cell.source)]
    if not place.cells:
        for cell in ran:
            if has_code(cell.source):
                return _plain(session, cell.source, cell.text, False)
        raise AgentError("No plain cell has run in this kernel. Run one, then `%agent explain`.")
    is_retried = False
    for id, agent_source in reversed(place.above.items()):
        if parts := split_agent_cell(agent_source):
            return _agent_cell(session, id, *parts, place.outputs.get(id))
        source = place.sources.get(id, next((cell.source for cell in ran if cell.id == id), ""))
        for line in commands_in(source):  # a retry stands for its step, and a fix for the cell that it mends
            is_retried = line.startswith("retry") or (is_retried and not line.startswith("fix"))
        if has_code(source) and not is_retried:
            known = (cell.text for cell in ran if cell.id in (id, None) and cell.source == source)
            return _plain(session, source, place.outputs.get(id, next(known, None)), id in place.errors)
    raise AgentError("There is no code above this cell. Put `%agent explain` under the cell to explain.")


def _plain(session: Session, source: str, text: str | None, shows_error: bool) -> Explained:
    broken = reversed(session.history.broken)
    error = next((each.error for each in broken if each.cell.source.strip() == source.strip()), None)
    if (check := split_check_cell(source)) and (suite := check.suite()).hidden:  # which its output quotes
        source, text = f"%%check\n{check.code}---\n{suite.tests.strip()}", None
    return Explained(source.strip("\n"), text and as_shown(text), error, bool(error or shows_error))


def _agent_cell(session: Session, id: str, line: str, body: str, shown: str | None) -> Explained:
    """Its output is for the user: it quotes hidden tests, and has secrets in forms that the filter misses."""
    cell, memory = parse_cell(body), session.cells.with_id(id)
    tests = cell.suite.tests.strip()
    source = f"%%agent {line}".strip() + f"\n{cell.task}" + (f"\n---\n{tests}" if tests else "")
    run = memory.run if memory and memory.cell.task == cell.task else None
    is_unfit = cell.suite.hidden.strip() or (run and run.hidden) or "sure" in map(secrecy, words(shown or ""))
    if Settings.load(parse_flags(line).settings).share == "schema":
        shown = None
    elif (shown is None or is_unfit) and memory and run:
        gave = [memory.outcome.result, *(step.outcome.result for step in memory.steps), memory.outcome.words]
        shown = "\n".join([run.code, *([run.best.feedback] if run.best and not run.best.passed else gave)])
    elif is_unfit:
        shown = None
    hidden = set(free_names(cell.suite.source)).difference(words(source), memory.made if memory else ())
    return Explained(source, shown and as_shown(shown), hidden=hidden)

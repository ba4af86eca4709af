"""`%agent explain`: ask about a cell and its output. The reply is words, and nothing is kept of it."""

import traceback
from contextlib import suppress
from dataclasses import replace

from agentnb.agent.prompts import Prompts
from agentnb.cell.flags import parse_flags, spellings
from agentnb.cell.parse import Cell
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import bound_names, tree_of
from agentnb.cell.task import Task, words
from agentnb.context.filter import Filter
from agentnb.context.screen import Screen
from agentnb.context.sharing import LONGEST_SOURCE, sharing_policy
from agentnb.errors import AgentError
from agentnb.notebook.explained import Explained, cell_to_explain
from agentnb.notebook.memory import CellMemory
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session, raise_if_failed, settings_of
from agentnb.record import Run
from agentnb.run.request import Request
from agentnb.settings import Settings
from agentnb.state import Note
from agentnb.steps.store import is_verifying
from agentnb.text.masking import Secrets
from agentnb.text.phrases import abridge, fence_for
from agentnb.verifiers.code.reads import names_read


def explain(session: Session, text: str, place: Place) -> None:
    line, question = _flags_and_words(text)
    flags = parse_flags(line)
    if flags.outputs or flags.write or flags.produce or flags.insert or flags.missing_tests == "draft":
        raise AgentError("`%agent explain` only gives words. For a result or code, use a `%%agent` cell.")
    # It is not among the session's cells, so no follow-up, retry or insert is about it.
    asked = Cell(question or "Explain this cell and its output.", Suite())
    memory = CellMemory(place.id, line, asked, above=next((c for c in session.cells if c.is_step), None))
    settings = replace(settings_of(memory), replay=False, strict=False, second_opinion=False)
    if settings.offline or is_verifying():
        return print("Skipped: offline and in `agentnb verify`, nothing is explained.")

    cell, task = cell_to_explain(session, place), session.request(memory, place, settings)[0].task
    known = dict(task.context.variables)
    hidden = {name: known.pop(name) for name in cell.hidden if name in known}
    context = replace(task.context, variables=known)
    task = replace(task, hidden_inputs=hidden, maybe_outputs=(), missing=(), context=context)
    tree, screen = tree_of(cell.source), Screen(task)
    used = [*names_read(cell.source, task), *sorted(bound_names(tree))] if tree.body else words(cell.source)
    used = [name for name in used if name in known]
    request = Request(task, "skip", hint=_shown(cell, task, used, settings), only_words=True)
    # As in `%agent fix`, a password among its variables still needs `-i`.
    given, begun = task.with_inputs(name for name in used if screen.admits(known[name])), list[Run]()
    try:
        run = session.show(replace(request, task=given), settings, begun.append)
    except AgentError as error:
        if begun:
            raise
        run = session.show(
            replace(request, findings=[Note(f"Its variables were not copied: {error}")]), settings
        )
    return raise_if_failed(run, flags)


def _flags_and_words(text: str) -> tuple[str, str]:
    parts, end = text.split(), 0
    for most in range(len(parts), 0, -1) if text.startswith("-") else ():
        with suppress(AgentError):
            parse_flags(" ".join(parts[:most]))
            end = most
            break
    if parts[end:] and parts[end].startswith("-"):
        parse_flags(text)  # which says what is wrong
    if late := [
        word for word in parts[end:] if word.startswith("--") and word.partition("=")[0] in spellings()
    ]:
        raise AgentError(f"Put `{late[0]}` before the words. If it is one of them, put it in backticks.")
    return " ".join(parts[:end]), " ".join(parts[end:])


def _shown(cell: Explained, task: Task, used: list[str], settings: Settings) -> str:
    """A cell may show the text of a variable that it names. An error may quote any, and none is sent."""
    meant = replace(task, text=cell.source).with_inputs([] if cell.has_raised else used)
    kernel, sharing = Filter(Secrets(()), meant), sharing_policy(settings.share)
    output = cell.output if sharing.shares_values else None
    error = type(cell.error).__name__ if cell.error else ""
    if cell.error and sharing.shares_values:
        error = kernel.from_the_kernel(abridge("".join(traceback.format_exception_only(cell.error)), 2000))
    return Prompts(settings.store, settings.guidelines).render(
        "explain",
        source=abridge(cell.source, LONGEST_SOURCE),
        output=output and kernel.from_the_kernel(kernel.mask(output)),
        error=error.strip(),
        fence=fence_for(f"{cell.source}\n{output}"),
    )

"""Which stored code each agent cell of a notebook file has."""

from dataclasses import replace

from agentnb.cell.magic_line import commands_in
from agentnb.cli.notebook_file import AgentCell, Notebook, is_run
from agentnb.errors import AgentError
from agentnb.steps.entry import Entry, retry_label
from agentnb.steps.query import Above, Query, with_hints
from agentnb.steps.static import cell_digest, query_of
from agentnb.steps.store import Store


def entry_for(notebook: Notebook, agent: AgentCell, above: Above, store: Store, saved: list[Entry]) -> Entry:
    """Give the step as the `%agent retry` and `%agent apply` lines below it leave it."""
    ids = [cell.get("id") for cell in notebook.node.cells]
    query = query_of(agent.line, agent.body, ids[agent.position], above, store)
    query = replace(query, cells=set(map(cell_digest, ids)), own=saved)
    known = store.known_to(query)
    best, hints, is_last = query.best(known), list[str](), True
    entry = best if best and best.is_words else _only(query, known)
    for position, cell in list(enumerate(notebook.node.cells))[agent.position + 1 :]:
        is_last = is_last and position not in notebook.agent_cells
        for command, _, rest in (line.partition(" ") for line in commands_in(cell.source) if is_run(cell)):
            if command == "retry":
                hint = rest.removeprefix("--no-replay").strip()
                step = replace(
                    query.step, cell=cell_digest(ids[position]), retry=retry_label(hint, hints.count(hint))
                )
                retry = replace(query, step=step, signature=with_hints(query.signature, [*hints, hint]))
                refined = _only(retry, known)
                if refined and not refined.is_words and (is_last or refined.step.cell == step.cell):
                    entry, hints = refined, [*hints, hint]
            elif (
                command == "apply" and entry and (rest.strip() == entry.step.id if rest.strip() else is_last)
            ):
                # They stay among its edits, since its tests saw them unchanged.
                entry = replace(entry, outputs=sorted({*entry.outputs, *entry.edits}))
    if entry:
        return _applied(entry, [name for name in entry.edits if name in query.signature.outputs])
    for _, differences in query.ranked(known):
        what = "plan" if agent.is_goal else "code"
        raise AgentError(
            f"its stored {what} is for another request ({'; '.join(differences)}). Run it again."
        )
    if agent.is_goal:
        raise AgentError("it has no stored plan, or its goal has changed since. Run it until it passes.")
    raise AgentError("it has never passed, or its task has changed since. Run it until it passes.")


def _only(query: Query, known: list[Entry]) -> Entry | None:
    """Without a kernel, nothing but a saved output tells apart entries for other values or tables."""
    fitting = [entry for entry, differences in query.ranked(known) if not differences]
    for other in fitting[1:]:
        first = fitting[0]
        if (
            query.closeness(other) == query.closeness(first)
            and other.signature != first.signature
            and (other.code, other.plan) != (first.code, first.plan)
        ):
            raise AgentError("it has passed with other code for other data. Run it, and save its output.")
    return next(iter(fitting), None)


def _applied(entry: Entry, names: list[str]) -> Entry:
    if not names:
        return entry
    waiting = [name for name in entry.edits if name not in names]
    return replace(entry, outputs=sorted({*entry.outputs, *names}), edits=waiting, edits_inputs=bool(waiting))

"""Seeing to it that an agent cell makes its change in place once: from the original, or not at all."""

from dataclasses import dataclass, field

from agentnb.cell.flags import parse_flags
from agentnb.cell.step_comment import title_of
from agentnb.errors import AgentError
from agentnb.notebook.memory import CellMemory, Cells
from agentnb.notebook.place import Place
from agentnb.record import RunWarning
from agentnb.state import Finding, Note
from agentnb.steps.changes import Change, Changes, Content, Original
from agentnb.steps.plain import is_sampled
from agentnb.steps.plain_step import heading_of

KEEP_ONE = "Keep one of the two cells"


@dataclass(frozen=True)
class InsertedCell:
    """A plain cell that names the step that it was inserted from."""

    step: str
    title: str  # the task's first words, as its comment has them

    def is_from(self, memory: CellMemory) -> bool:
        return self.step in (memory.step.cell[:6], memory.run.step.id if memory.run else "")

    def has_title_of(self, memory: CellMemory) -> bool:
        return self.title in map(title_of, (memory.cell.task, heading_of(memory.cell.task)))

    def is_anothers(self, memory: CellMemory, cells: Cells) -> bool:
        """Say whether it is known to come from another agent cell than this one."""
        return not self.is_from(memory) and any(map(self.is_from, set(cells) - memory.maybe))


@dataclass
class Start:
    """What an agent cell starts from."""

    originals: dict[str, Original] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def start_of(
    memory: CellMemory, place: Place, cells: Cells, changes: Changes, namespace: dict[str, object]
) -> Start:
    """Raises AgentError where the cell would make a change that its variable holds already."""
    start, outputs = Start(), parse_flags(memory.line).outputs
    for change in changes.in_force(list(changes.holders)):
        name, owner = change.name, change.owner
        if owner is memory:
            _rerun(change, Content.of(namespace.get(name)), name in outputs, changes, start)
        elif name not in outputs:
            continue
        elif isinstance(owner, InsertedCell):
            _after_a_copy(name, owner, memory, cells, start)
        elif isinstance(owner, CellMemory) and owner.has_words(memory.cell) and owner.may_be(place):
            if changes.is_result(change, Content.of(namespace.get(name))):
                raise AgentError(
                    f"`{name}` is the result of a cell with these very words, and the front end does not say "
                    f"whether that is this one. {rerun_from(name)} For a second step, use other words."
                )
            start.findings.append(_twice(name, "a cell with these very words has changed it"))
    return start


def _rerun(change: Change, now: Content, would_bind: bool, changes: Changes, start: Start) -> None:
    name = change.name
    is_result = changes.is_result(change, now)
    if original := is_result and changes.original(change):
        start.originals[name] = original
        start.findings.append(Note(f"It started from `{name}` as it was before this step."))
    elif changes.is_undone(change, now):
        changes.hold(name, changes.held_by([name]) - {change})
    elif would_bind and is_result:
        raise AgentError(
            f"`{name}` is this step's result, and its original is no longer kept. {rerun_from(name)}"
        )
    elif would_bind:
        raise AgentError(
            f"`{name}` holds this step's change, and has changed again since. To run the step now would make "
            f"its change twice, or lose the later one. {rerun_from(name)} If you did, `del {name}` first."
        )
    else:
        start.findings.append(Note(f"`{name}` still holds the change that was applied from this cell."))


def _after_a_copy(name: str, copy: InsertedCell, memory: CellMemory, cells: Cells, start: Start) -> None:
    if copy.is_anothers(memory, cells):
        return
    if copy.is_from(memory) or copy.has_title_of(memory):
        is_a_rival = not (memory.run and is_sampled(memory.run))  # a step on a sample changes nothing
        advice = f"{KEEP_ONE}. {rerun_from(name)}" if is_a_rival else rerun_from(name)
        raise AgentError(f"The code that was inserted from this step has changed `{name}` already. {advice}")
    why = (
        f'the inserted cell "{copy.title}" has changed it, and its own step has not run. If that is another '
        "step, delete the comment on its first line"
    )
    start.findings.append(_twice(name, why))


def _twice(name: str, why: str) -> RunWarning:
    return RunWarning(
        "applied-twice", f"`{name}` may now hold this change twice, since {why}. {rerun_from(name)}"
    )


def rerun_from(name: str) -> str:
    return f"Rerun from the cell that loads `{name}`."

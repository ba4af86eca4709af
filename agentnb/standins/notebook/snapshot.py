"""The notebook's record of some objects: their snapshot, how far it lags, and the values that exist twice."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from agentnb.protocol.serve import SAVE, Call, Reply
from agentnb.standins.notebook.cells import cells
from agentnb.standins.notebook.copies import Copy, Variable
from agentnb.standins.pace import Pace
from agentnb.standins.proxy import ADVICE, Reference
from agentnb.standins.remote import Holder, reading
from agentnb.standins.snapshot import Snapshot, alive
from agentnb.text.phrases import count

_OR_INSERT = ADVICE[0].lower() + ADVICE[1:]


class NotebookHolder(Holder, Protocol):
    def defer(self, request: Callable[[set[str]], bytes], take: Callable[[memoryview], None]) -> None:
        """Make this exchange when the calls pause, or before the process is ended."""

    def settle(self) -> None:
        """Make the deferred exchange now."""


class NotebookSnapshot(Snapshot):
    def __init__(self, sealed: bytes, holder: NotebookHolder) -> None:
        super().__init__(sealed)
        self.holder = holder  # whose process last had the objects
        self.copies: dict[int, list[Copy]] = {}  # by the handle of the objects' own value
        self.variables: set[str] = set()  # that the objects have a copy of
        self._successor: NotebookSnapshot | None = None  # that has absorbed this one
        self._unsaved = 0  # calls that the holder has answered since `sealed`
        self._changes = 0
        self._warnings: dict[str, None] = {}  # that the user has yet to see
        self._pace = Pace(0.25)
        self._private = self._was_given_secret = False

    @property
    def latest(self) -> "NotebookSnapshot":
        return self._successor.latest if self._successor else self

    @property
    def version(self) -> int:
        """A number that rises whenever one of the objects changes."""
        if self._unsaved:
            self.holder.settle()
        return self._changes + (self._successor.version if self._successor else 0)

    @property
    def may_be_private(self) -> bool:
        return self._private or self._was_given_secret

    @property
    def private(self) -> bool:
        """Whether the objects may hold a secret. A call that was given one and changed nothing kept none."""
        if self._was_given_secret:
            self.holder.settle()
        return self.may_be_private

    def mark_private(self) -> None:
        self._private = True

    def absorb(self, other: Snapshot) -> None:
        super().absorb(other)
        assert isinstance(other, NotebookSnapshot)
        self.copies |= other.copies
        self.variables |= other.variables
        self._unsaved += other._unsaved
        self._warnings |= other._warnings
        self._private |= other._private
        self._was_given_secret |= other._was_given_secret
        other._successor, other.sealed, other.copies, other._unsaved = self, b"", {}, 0
        other._changes -= self._changes  # so that its version stays as it is

    def count_call(self, *, has_secret: bool) -> None:
        self._unsaved += 1
        self._was_given_secret |= has_secret

    def take(self, reply: Reply) -> None:
        """Note what a reply says of these objects."""
        for handle, name in reply.altered:
            if name in self.variables:
                self._note(f"A stand-in changed its copy of `{name}`, and not yours. {ADVICE}")
            elif not all(copy.is_abandoned for copy in self.copies.get(handle, ())):
                what = "an argument that it had kept, or of a variable that a callback uses"
                self._note(f"A stand-in changed its copy of {what}, and not yours. {ADVICE}")
        for handle in reply.unshared:
            self.copies.pop(handle, None)
        match reply.saved.get(self.key):
            case [bytes(sealed), bool(changed), bool(gained)]:
                self._private |= self._was_given_secret and gained
                self.sealed, self._changes = sealed or self.sealed, self._changes + changed
                self._unsaved, self._was_given_secret = 0, False

    def give_up_unsaved(self) -> None:
        """The objects are about to be loaded from `sealed`."""
        if self._unsaved:
            self._note(
                f"A stand-in's objects were not saved after {count(self._unsaved, 'call')}, as the sandbox "
                "ended or they outgrew `max_input`. Any change since the last save is lost. To be sure of "
                "them, run their step and the cells below it again."
            )
        self._unsaved, self._was_given_secret = 0, False

    def check(self, used: list[Reference], given: list[object], *, always: bool) -> None:
        """Note what the notebook has changed on its side only. In a run of calls, that is as time allows."""
        variables: list[tuple[Variable, Reference]] = [(v, r) for r in used for v in r.variables]
        is_due = always or any(variable.is_rebound for variable, _ in variables)
        if not (variables or self.copies) or not (is_due or self._pace.allows()):
            return
        with self._pace.working():
            for variable, reference in variables:
                # A library's object often holds its training data and never reads it again.
                repeats = variable.is_read or reference.description.lineage[0].startswith("__main__:")
                if variable.has_changed(cells().number if repeats else None):
                    self._note(
                        f"`{variable.name}` has changed, but the stand-in for {reference.description.label} "
                        f"has it as it was when its step ran. Run that step again. Or {_OR_INSERT}"
                    )
            self._check_copies(given)

    def _check_copies(self, given: list[object]) -> None:
        watched = [(handle, copy) for handle, copies in list(self.copies.items()) for copy in copies]
        if changed := [(handle, copy) for handle, copy in watched if copy.has_changed(given)]:
            self.holder.settle()  # which finds those that the objects no longer have
        for handle, copy in changed:
            if handle in self.copies:
                self._note(_lost_change(copy))
        for handle, copies in list(self.copies.items()):
            copies[:] = [copy for copy in copies if not copy.is_abandoned]
            if not copies:
                self.copies.pop(handle, None)
                self.release([handle])

    def end_cell(self) -> None:
        """Have the cell that caused a warning show it."""
        self._check_copies([])
        kept = (copy.is_argument for copies in list(self.copies.values()) for copy in copies)
        if self._unsaved and (self.variables or any(kept)):
            self.holder.settle()
        self.warn()

    def _note(self, warning: str) -> None:
        self._warnings[warning] = None

    def warn(self) -> None:
        warnings, self._warnings = self._warnings, {}
        for warning in warnings:
            cells().warn(warning)


def _lost_change(copy: Copy) -> str:
    if copy.is_argument:
        return f"A stand-in kept a copy of an argument that has changed since. Pass it again. Or {_OR_INSERT}"
    if name := copy.attribute:
        return (
            f"You changed a copy of a stand-in's `.{name}`, and its object is as it was. "
            f"Assign the new value to `.{name}`. Or {_OR_INSERT}"
        )
    return f"You changed a copy of what a stand-in returned, and its object is as it was. {ADVICE}"


def save_later(holder: NotebookHolder) -> None:
    """Have the holder save what is unsaved, and find which copies are still of something that it has."""
    holder.defer(partial(_request, holder), partial(_take, holder))


def _held_by(holder: NotebookHolder) -> list[NotebookSnapshot]:
    return [s for s in list(alive.values()) if isinstance(s, NotebookSnapshot) and s.holder is holder]


def _request(holder: NotebookHolder, loaded: set[str]) -> bytes:
    return Call(
        "", 0, SAVE, b"", {}, [], [], involved=[s.key for s in _held_by(holder) if s.key in loaded]
    ).dumps()


def _take(holder: NotebookHolder, data: memoryview) -> None:
    with reading():
        reply = Reply.loads(data)
        for snapshot in _held_by(holder):
            snapshot.take(reply)

"""A step's objects as the notebook reaches them. A stand-in that cannot act as its object would warns."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agentnb.protocol.results import Output
from agentnb.protocol.serve import Call, Reply
from agentnb.standins import generators
from agentnb.standins.notebook.cells import cells
from agentnb.standins.notebook.copies import Copy, Variable, digest
from agentnb.standins.notebook.snapshot import NotebookHolder, NotebookSnapshot, save_later
from agentnb.standins.parts import all_parts, parts_at
from agentnb.standins.proxy import Reference, reference_of
from agentnb.standins.remote import Passed, RemoteObjects, reading
from agentnb.values.comparing.compare import is_data


class NotebookObjects(RemoteObjects):
    _holder: NotebookHolder
    _snapshot: NotebookSnapshot

    def __init__(self, sealed: bytes, holder: NotebookHolder, limit: int) -> None:
        super().__init__(NotebookSnapshot(sealed, holder), holder, limit)
        self._generators = generators.read()
        self._unsettled: list[Variable] = []

    @property
    def snapshot(self) -> NotebookSnapshot:
        return self._snapshot.latest

    @property
    def private(self) -> bool:
        return self.snapshot.private

    def depend_on(
        self, outputs: Iterable[Output], made: Mapping[str, object], theirs: Mapping[str, object]
    ) -> None:
        """Watch the variables that the objects have a copy of: the step's own results, and the user's."""
        watched: dict[tuple[str, bool], list[Variable]] = {}
        of_variable = partial(digest, version=partial(_version, step=self._snapshot.key), limit=self._limit)
        for output in outputs:
            names = (name for name in (*output.reads, *output.holds) if name in made or name in theirs)
            uses = [(name, name in output.reads) for name in names]
            for name, is_read in set(uses) - watched.keys():
                values = [among[name] for among in (theirs, made) if name in among]
                self._unsettled.append(variable := Variable(name, values, of_variable, is_read=is_read))
                further = (r.variables for r in _references(values[-1]) if r.owner is not self)
                watched[name, is_read] = [variable, *set().union(*further)]
                self.snapshot.variables.add(name)
            for reference in _references(made.get(output.name)):
                reference.variables.update(*(watched[use] for use in uses))
        cells().at_end(self._end_cell)

    def _end_cell(self) -> None:
        while self._unsettled:
            self._unsettled.pop().settle()
        self.snapshot.end_cell()

    def _sealed(self, reference: Reference) -> bytes:
        snapshot = self.snapshot
        snapshot.holder.settle()
        snapshot.give_up_unsaved()
        snapshot.check([reference], [], always=True)
        snapshot.warn()
        return snapshot.sealed

    def _exchange(self, call: Call, given: list[Any], passed: Passed) -> tuple[Reply, Any]:
        everyone = {**passed, call.handle: self}
        owners = {handle: owner for handle, owner in everyone.items() if isinstance(owner, NotebookObjects)}
        references = {h: owner.snapshot.stand_ins[h].__reference__ for h, owner in owners.items()}
        is_new = cells().is_new_call()
        for handle, owner in owners.items():
            owner.snapshot.check([references[handle]], given, always=is_new)
            cells().at_end(owner._end_cell)
        try:
            reply, value = self._send(call, given, passed, owners.values(), references)
            with reading():
                self._watch_copies(call, reply, [*given, value])
            return reply, value
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("What an interrupted call of a stand-in had changed so far is undone.")
            raise
        finally:
            for owner in owners.values():
                owner.snapshot.warn()

    def _send(
        self,
        call: Call,
        given: list[Any],
        passed: Passed,
        owners: Collection["NotebookObjects"],
        references: Mapping[int, Reference],
    ) -> tuple[Reply, Any]:
        answers, joining = list[tuple[Reply, Any]](), list[NotebookSnapshot]()
        values = given[1:] if call.operation in ("__getattr__", "__setattr__") else given  # but for the name

        def request(loaded: set[str]) -> bytes:
            for owner in owners:
                if owner.snapshot.key not in loaded:
                    owner.snapshot.give_up_unsaved()
                owner.snapshot.holder = self._holder
            joining[:], states = self._joining(owners), generators.read()
            return replace(
                self._addressed(call, passed, loaded),
                step=self._snapshot.key,
                join=[snapshot.key for snapshot in joining],
                generators=states,
                unmoved=[name for name, state in states.items() if state == self._generators.get(name)],
            ).dumps()

        def take(data: memoryview) -> None:
            with reading():
                reply = Reply.loads(data)
                for snapshot in joining if reply.joined else ():
                    self.snapshot.absorb(snapshot)
                involved = {owner.snapshot for owner in owners}
                has_secret = any(s.may_be_private for s in involved) or _may_hold_text(values)
                for snapshot in involved:
                    snapshot.count_call(has_secret=has_secret)
                    snapshot.take(reply)
                generators.write(reply.generators)
                answers.append((reply, self._value_from(reply, given, references)))
                target = references[call.handle]
                target.variables.update(*(references[h].variables for h in reply.kept if h in references))
                save_later(self._holder)

        self._holder.exchange(request, take)
        return answers.pop()

    def _joining(self, owners: Iterable["NotebookObjects"]) -> list[NotebookSnapshot]:
        """Objects that meet in a call may come to share parts, which only one pickle can keep shared."""
        alike = dict.fromkeys(owner.snapshot for owner in owners if owner._holder is self._holder)
        fits = sum(len(snapshot.sealed) for snapshot in alike) < self._limit // 2
        return [snapshot for snapshot in alike if snapshot is not self.snapshot] if fits else []

    def _value_from(self, reply: Reply, given: list[Any], sources: Mapping[int, Reference]) -> Any:
        """A new object depends on the variables that its makers do."""
        self._inherited = set().union(*(reference.variables for reference in sources.values()))
        return self._value(reply, given)

    def _watch_copies(self, call: Call, reply: Reply, values: list[object]) -> None:
        attribute = str(values[0]) if call.operation == "__getattr__" else ""
        of_copy = partial(digest, version=partial(_version, beside=self._snapshot), limit=self._limit)
        parts = parts_at(values, [path for _, path in reply.shared])
        for (handle, path), part in zip(reply.shared, parts, strict=True):
            if part is not None and handle not in reply.unshared:
                copy = Copy(part, of_copy, is_argument=path[0] < len(values) - 1, attribute=attribute)
                self.snapshot.copies.setdefault(handle, []).append(copy)


def _version(reference: Reference, step: str = "", beside: NotebookSnapshot | None = None) -> int:
    """The objects of `step`, and those `beside` a snapshot's, are shared and not copied: no change counts."""
    owner = reference.owner
    if not isinstance(owner, NotebookObjects) or owner._snapshot.key == step:
        return 0
    return 0 if beside and beside.latest is owner.snapshot else owner._snapshot.version


def _references(value: object) -> list[Reference]:
    return list(filter(None, map(reference_of, all_parts(value).values())))


def _may_hold_text(values: Iterable[object]) -> bool:
    """Any text may be a secret, and so may whatever an object of the user's or a callback takes along."""
    for part in all_parts(list(values)).values():
        if isinstance(part, list | tuple | set | frozenset | deque):
            if any(isinstance(item, str | bytes) for item in part):
                return True
        elif isinstance(part, dict | str | bytes | bytearray) or not (is_data(part) or reference_of(part)):
            return True
    return False

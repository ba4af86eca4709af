"""The notebook's holder. Each reply also has what must outlive its process, and what the call left behind."""

import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from agentnb.guest.jobs.edits import class_state, has_changed
from agentnb.guest.jobs.figures import Figures
from agentnb.guest.jobs.module_state import ModuleState
from agentnb.guest.jobs.workspace import Workspace
from agentnb.protocol.serve import SAVE, Call, Reply
from agentnb.standins import generators
from agentnb.standins.guest.holder import Holder, is_mutable
from agentnb.standins.guest.keeper import Keeper
from agentnb.standins.guest.objects import Objects
from agentnb.standins.parts import can_change, references, surviving_parts
from agentnb.standins.proxy import Encoded
from agentnb.values.comparing.compare import is_data
from agentnb.values.packing.pack import TooLarge


class NotebookHolder(Holder):
    def __init__(self, workspace: Workspace, granted: set[Path], limit: int) -> None:
        super().__init__(workspace)
        self._granted, self._limit, self._start = granted, limit, ModuleState.read()
        self._keepers: dict[str, Keeper] = {}
        self._files: set[str] = set()
        # These are the present call's.
        self._generators: dict[str, bytes] = {}
        self._arity = 0
        self._stand_ins: dict[int, tuple[list[object], int]] = {}  # an argument, and the references to it

    def answer(self, call: Call) -> Reply:
        if call.operation == SAVE:
            keys = self._keepers.keys() & call.involved
            unshared = [handle for key in keys for handle in self._keepers[key].prune(thoroughly=True)]
            unsaved = [key for key in keys if self._keepers[key].is_unsaved or self._keepers[key].is_behind]
            return self._with_saves(Reply("value", unshared=unshared), unsaved, thoroughly=True)
        self._generators, self._arity, self._stand_ins, self._passed = {}, 0, {}, []
        reply = self._with_drawings(super().answer(call))
        files = set(self._workspace.written(self._granted)) - self._files
        self._files |= files
        moved = generators.differing(generators.read(), self._generators) if self._generators else {}
        reply = replace(reply, files=sorted(files)[:10], generators=moved)
        if not (keeper := self._keepers.get(call.key)):  # it could not be loaded
            return reply
        joined = all(self._steps.get(key) is keeper.objects for key in call.join)
        reply = replace(self._with_sharing(reply, keeper), joined=joined and bool(call.join))
        involved = [key for key in call.involved if key in self._keepers]
        for key in involved:
            self._keepers[key].is_unsaved = True
        added, keeper.objects.added = keeper.objects.added, []
        reply = self._with_saves(
            reply, [k for k in involved if added or call.join or self._keepers[k].is_due]
        )
        if added and keeper.is_unsaved:  # the new objects would not fit in a snapshot
            keeper.release(added)
            return replace(reply, outcome="too large", value=b"", shared=[])
        return reply

    def _load(self, key: str, sealed: bytes) -> Objects:
        keeper = Keeper(sealed, self._limit, self._start)
        _close_figures()
        keeper.begin()
        self._keepers[key] = keeper
        return keeper.objects

    def _drop(self, key: str) -> None:
        super()._drop(key)
        self._keepers.pop(key, None)

    def _prepare(self, call: Call) -> None:
        keeper = self._keepers[call.key]
        for key in call.involved:  # all of them, so that none joins if one cannot be loaded
            self._objects(key)
        for key in call.join:
            keeper.absorb(self._keepers.pop(key), key)
            self._steps[key] = keeper.objects
        keeper.release(call.released)
        left = keeper.objects.generators  # so that a seed in the step's code holds
        self._generators = call.generators | {name: left[name] for name in call.unmoved if name in left}
        generators.write(self._generators)

    def _refer(self, call: Call, value: object) -> Encoded:
        reference = super()._refer(call, value)
        self._keepers[call.key].retain(reference[0])
        return reference

    def _referred_to(self, key: str, handle: int) -> object:
        if handle not in self._stand_ins:
            holder = [super()._referred_to(key, handle)]
            self._stand_ins[handle] = holder, references(holder)
        return self._stand_ins[handle][0][0]

    def _changed(self, given: list[object], call: Call) -> dict[int, bytes]:
        """The arguments that the call changed, with the variables that a function among them took along."""
        self._arity = len(given)
        real = {id(holder[0]) for holder, _ in self._stand_ins.values()}
        copies = {
            n: v for n, v in enumerate(given) if id(v) not in real and (is_mutable(v) or not is_data(v))
        }
        if not copies:
            return {}
        classes = {n: class_state([value]) for n, value in copies.items()}  # which unpacking will reset
        args, kwargs = self._arguments(call)
        before = [*args, *kwargs.values()]
        return {
            n: b""
            for n, after in copies.items()
            if (before[n] is not after and has_changed(before[n], after))
            or has_changed(class_state([after]), classes[n])
        }

    def _with_drawings(self, reply: Reply) -> Reply:
        drawn, self._figures = self._figures.finish({}), Figures("")
        _close_figures()
        return replace(reply, images=drawn.images, charts=[(str(c.kind), c.spec) for c in drawn.charts])

    def _with_sharing(self, reply: Reply, keeper: Keeper) -> Reply:
        """Add what the objects have kept of the arguments and the result."""
        parts = surviving_parts(self._passed)
        listed = {id(part) for _, part in parts}
        kept, passed_by = [], set()
        for handle, (holder, count) in self._stand_ins.items():
            if references(holder) > count + (id(holder[0]) in listed):
                kept.append(handle)
            else:
                passed_by.add(id(holder[0]))
        shared = [
            (keeper.share(part, is_argument=path[0] < self._arity), path)
            for path, part in parts
            if id(part) not in passed_by and not keeper.objects.holds(part)
            if can_change(part) or (path[0] < self._arity and _has_state(part))
        ]
        del parts
        return replace(reply, shared=shared, unshared=keeper.prune(), kept=kept)

    def _with_saves(self, reply: Reply, keys: list[str], *, thoroughly: bool = False) -> Reply:
        saved, altered = {}, []
        for key in keys:
            try:
                done = self._keepers[key].save(thoroughly=thoroughly)
            except TooLarge:  # the caller sees that they are unsaved
                continue
            saved[key] = done.sealed, done.changed, done.gained
            altered += done.altered
        return replace(reply, saved=saved, altered=altered)


def _has_state(value: object) -> bool:
    return not (is_data(value) or isinstance(value, type | ModuleType))


def _close_figures() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")

"""Which changes in place each variable holds, so that none is made twice and none is taken back."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from xxhash import xxh3_128

from agentnb.steps.lineage import Lineage
from agentnb.values.comparing.compare import is_data
from agentnb.values.comparing.content import content_digest
from agentnb.values.lazy.tables import engine_of
from agentnb.values.packing.pack import TooLarge, pack

_NO_LIMIT = 2**62


@dataclass(frozen=True, eq=False)
class Content:
    """What a value held at one moment."""

    digest: str
    plan: object = None  # a lazy table, which never changes and would be slow to read

    @classmethod
    def of(cls, value: object) -> "Content":
        if engine_of(value):
            return cls("", value)
        if not is_data(value):
            with suppress(Exception):  # a user's object can raise anything
                found = xxh3_128()
                for chunk in pack(value, _NO_LIMIT).chunks:
                    found.update(chunk)
                return cls(found.hexdigest())
        return cls(content_digest(value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Content) and self.digest == other.digest and self.plan is other.plan


@dataclass(frozen=True)
class Change:
    owner: Hashable  # the agent cell, or the inserted cell, that made it
    name: str


@dataclass(frozen=True)
class Original:
    """A variable as it was before its latest change."""

    value: object
    changes: frozenset[Change]  # that it held then
    size: int


class Changes:
    def __init__(self) -> None:
        self._held: dict[str, frozenset[Change]] = {}  # a value holds those of all that it was made from
        self._contents: dict[Change, tuple[Content, Content]] = {}  # before and after
        self._originals: dict[Change, Original] = {}  # the oldest first

    def in_force(self, names: Iterable[str]) -> list[Change]:
        """List the changes that were made to these variables, and that they still hold."""
        return [change for name in names for change in self._held.get(name, ()) if change.name == name]

    def is_result(self, change: Change, now: Content) -> bool:
        return change in self._contents and self._contents[change][1] == now

    def is_undone(self, change: Change, now: Content) -> bool:
        return change in self._contents and self._contents[change][0] == now

    def original(self, change: Change) -> Original | None:
        """Give the original if it is kept, and nobody has written into it under another name."""
        kept = self._originals.get(change)
        return kept if kept and self.is_undone(change, Content.of(kept.value)) else None

    @property
    def holders(self) -> Iterable[str]:
        return self._held.keys()

    def held_by(self, names: Iterable[str]) -> frozenset[Change]:
        return frozenset(change for name in names for change in self._held.get(name, ()))

    def hold(self, name: str, changes: frozenset[Change]) -> None:
        """Note that a variable now holds these changes and no others."""
        if changes:
            self._held[name] = changes
        else:
            self._held.pop(name, None)
        for change in [change for change in self._originals if change.name == name and change not in changes]:
            del self._originals[change]

    def record(
        self, change: Change, before: object, after: object, earlier: frozenset[Change], room: int
    ) -> None:
        """Note a step's change. Only each variable's latest original is kept, in `room` bytes for all."""
        self.hold(change.name, frozenset())
        self.hold(change.name, earlier | {change})
        self._contents[change] = Content.of(before), Content.of(after)
        with suppress(TooLarge):
            self._originals[change] = Original(before, earlier, _size(before, room))
        while sum(kept.size for kept in self._originals.values()) > room:
            del self._originals[next(iter(self._originals))]

    def follow(self, lineage: Lineage, rebound: Collection[str], namespace: Mapping[str, object]) -> None:
        """Pass the changes on to what a plain cell has made, and forget them where it made a value anew."""
        names = {*lineage.written, *rebound}
        held = {name: self.held_by(lineage.sources(name, name in rebound)) for name in names}
        held |= dict.fromkeys(self._held.keys() - namespace, frozenset[Change]())
        for name, changes in held.items():
            self.hold(name, changes)


def _size(value: object, room: int) -> int:
    return pack(value, room).size if is_data(value) and not engine_of(value) else 0

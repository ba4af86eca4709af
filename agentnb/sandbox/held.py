"""Which blobs a sandbox holds. An input stays after its run while there is room, for the next cell."""

from collections.abc import Iterator, Sequence

from agentnb.sandbox.uploads import Blob

_MOST_SPARE = 32  # each takes one of the supervisor's file descriptors


class HeldBlobs:
    """It keeps no blob itself, since that would keep the user's table alive."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._sizes: dict[str, int] = {}  # the least recently used first
        self._reusable: set[str] = set()

    def evict_for(self, wanted: Sequence[Blob]) -> Iterator[str]:
        """Yield the keys to drop, so that `wanted` fit."""
        keys = {blob.key for blob in wanted}
        room = self._room - sum(blob.size for blob in wanted)
        for age, key in enumerate([key for key in reversed(self._sizes) if key not in keys]):
            if key in self._reusable and self._sizes[key] <= room and age < _MOST_SPARE:
                room -= self._sizes[key]
            else:
                del self._sizes[key]
                self._reusable.discard(key)
                yield key

    def add(self, blob: Blob) -> bool:
        """Say whether it has to be sent."""
        is_new = self._sizes.pop(blob.key, None) is None
        self._sizes[blob.key] = blob.size
        if blob.is_reusable:
            self._reusable.add(blob.key)
        return is_new

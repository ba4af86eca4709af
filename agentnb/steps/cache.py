"""What is worth keeping for a replay, but quotes the user's data. Git is told to ignore it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import GenericAlias
from typing import Any, Generic, TypeVar

from xxhash import xxh3_128_hexdigest

from agentnb.record.text import map_text
from agentnb.steps.store_file import put_in_store
from agentnb.validation import validator

T = TypeVar("T")


@dataclass(frozen=True)
class Key:
    step: str  # which names the file, so that a step keeps only its latest
    facts: str  # a digest of all that must be unchanged


@dataclass(frozen=True)
class Cache(Generic[T]):
    """A file that cannot be read or written is only a miss."""

    folder: Path  # in the store
    kind: Any  # the type of what it holds
    mask: Callable[[str], str]
    read_only: bool

    def get(self, key: Key) -> T | None:
        value: T
        with suppress(OSError, ValueError):
            if (path := self.folder / key.step).is_file():
                facts, value = self._form.validate_json(path.read_bytes())
                return value if facts == key.facts else None
        return None

    def put(self, key: Key, value: T) -> None:
        if self.read_only:
            return
        store, folder = self.folder.parent, self.folder.name
        with suppress(OSError, ValueError):
            put_in_store(store, f"{folder}/.gitignore", b"*\n")
            saved = self._form.dump_json((key.facts, map_text(value, self.mask)))
            put_in_store(store, f"{folder}/{key.step}", saved)

    @property
    def _form(self) -> Any:
        return validator(GenericAlias(tuple, (str, self.kind)))


@cache
def own_source() -> str:
    """Another release has other rules. A file's time would not tell, as an upgrade may keep it."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxh3_128_hexdigest(b"".join(path.read_bytes() for path in files))

"""Which step wrote a file, as it now is. The store has a record of each set of files, in digests."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import cast

from agentnb.errors import AgentError
from agentnb.record import Step
from agentnb.sandbox.files import lying_at, open_keeping_locks
from agentnb.steps.store import is_verifying
from agentnb.steps.store_file import put_in_store
from agentnb.text.phrases import digest, joined
from agentnb.validation import validator
from agentnb.verifiers.repo.git import git

_LOCAL = "written"  # out of git, so that no checkout makes this machine forget what it wrote
_COMMITTED = "outputs"  # a copy for the files that git takes, so that a clone knows them too


@dataclass(frozen=True)
class _Record:
    step: list[str]
    files: dict[str, str]  # a digest of the path → a digest of the content


class WrittenFiles:
    """The files at one step's paths of `--write`."""

    def __init__(self, store: str, step: Step, task: str, grants: Sequence[str]) -> None:
        self.grants, self._store = grants, Path(store)
        self._id = step.id or digest(task.split())
        self._step = {self._id, step.cell} - {""}

    def is_ours(self, path: Path) -> bool:
        return not self._step.isdisjoint(self.writers(path))

    def writers(self, path: Path) -> set[str]:
        """The steps that wrote this very content here."""
        key = self._key(path)
        claims = [(r.files[key], r.step) for r in self._records.values() if key in r.files]
        match _json_in(self._store / _LOCAL / key):
            case [str(content), *step]:  # earlier releases kept a record for each file
                claims.append((content, list(map(str, step))))
        now = content_digest(path) if claims else ""
        return {name for content, step in claims if now and content == now for name in step}

    def written_with(self, paths: Collection[Path], among: Collection[Path]) -> set[Path]:
        """Of `among`, the files of this step's earlier run that wrote all of `paths`, if only one did."""
        wanted = set(map(self._key, paths))
        runs = {frozenset(r.files) for r in self._records.values() if self._step.intersection(r.step)}
        found = [keys for keys in runs if wanted <= keys]
        return {path for path in among if self._key(path) in found[0]} if len(found) == 1 else set()

    def reread(self) -> None:
        """Another kernel may have run the same step meanwhile."""
        vars(self).pop("_records", None)

    def note(self, files: Mapping[Path, str]) -> None:
        """Record these files, given with their digests, as one run's. Raise OSError if the store refuses."""
        record = _Record(sorted(self._step), dict(sorted((self._key(p), d) for p, d in files.items())))
        place = digest([self._id, sorted(self._key(Path(grant)) for grant in self.grants)])
        name = f"{place}-{digest(list(record.files))}"
        earlier = {path: old for path, old in self._records.items() if path.name.startswith(place)}
        remaining = set(map(self._key, lying_at(self.grants))).difference(record.files)
        put_in_store(self._store, f"{_LOCAL}/.gitignore", b"*\n")
        for folder in [_LOCAL] if is_verifying() or not _git_takes(files) else [_LOCAL, _COMMITTED]:
            if (same := earlier.get(Path(folder, name))) is None or same.files != record.files:
                text = json.dumps(asdict(record), indent=1)
                put_in_store(self._store, Path(folder, name), f"{text}\n".encode())
            for path, old in earlier.items():
                if path.parent.name == folder and path.name != name and remaining.isdisjoint(old.files):
                    put_in_store(self._store, path, None)

    def watch(self) -> Callable[[], str]:
        """Call it before the kernel runs the step's code, and its result after, which returns any warning."""
        before = dict(self._stamps())

        def note_changes() -> str:
            changed = {path for path, stamp in self._stamps() if before.get(path) != stamp}
            if not changed:
                return ""
            with suppress(OSError):  # then the step's next run refuses to replace them, and says so
                self.note({path: content_digest(path) for path in changed})
            folders = {path.parent for path in changed.difference(before)}
            older = [str(p) for p in before if p.parent in folders and p not in changed and self.is_ours(p)]
            message = (
                "This cell has added files beside {}, which its step wrote. The data may be there twice."
            )
            return message.format(joined(older)) if older else ""

        return note_changes

    def _stamps(self) -> Iterator[tuple[Path, tuple[int, int, int]]]:
        for path in filter(_is_plain_file, lying_at(self.grants)):
            with suppress(OSError):
                facts = path.stat()
                yield path, (facts.st_ino, facts.st_size, facts.st_mtime_ns)

    @cached_property
    def _records(self) -> dict[Path, _Record]:
        found = {}
        for folder in (_LOCAL, _COMMITTED):
            for path in (self._store / folder).glob("*-*"):
                with suppress(ValueError):  # a damaged one claims nothing
                    found[Path(folder, path.name)] = validator(_Record).validate_python(_json_in(path))
        return found

    def _key(self, path: Path) -> str:
        """By its place from the store, so that a project can be moved."""
        return digest(Path(os.path.relpath(os.path.realpath(path), self._origin)).as_posix())

    @cached_property
    def _origin(self) -> Path:
        return self._store.resolve() / _LOCAL


def content_digest(path: Path) -> str:
    """Empty for anything but a plain, readable file."""
    with suppress(OSError):
        if _is_plain_file(path):
            with open_keeping_locks(path) as file:
                return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    return ""


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not os.path.islink(path)


def _json_in(path: Path) -> object:
    with suppress(OSError, ValueError, RecursionError):
        return json.loads(path.read_bytes()) if path.is_file() else None
    return None


def _git_takes(paths: Collection[Path]) -> bool:
    """A job whose outputs git ignores must leave its checkout clean."""
    relative = [os.fsencode(path) for path in paths if not path.is_absolute()]
    with suppress(AgentError):  # none is ignored, or there is no repository yet
        ignored = git(Path(), "check-ignore", "-z", "--stdin", stdin=b"\0".join(relative))
        return ignored.count(b"\0") < len(relative)
    return bool(relative)

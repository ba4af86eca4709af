"""Set up what a job is given: its folder, files, variables and values."""

import mmap
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path, PurePosixPath
from types import ModuleType, SimpleNamespace

import pytest

from agentnb.checks import expect
from agentnb.guest.jobs import own_modules
from agentnb.guest.jobs.windows_paths import accept_backslashes
from agentnb.protocol.collect import MOST_FILES
from agentnb.protocol.job import JobInputs, Sources
from agentnb.protocol.serve import Serve
from agentnb.standins.guest.objects import real_objects
from agentnb.standins.proxy import Unsealer, unsealing
from agentnb.standins.remote import Holder
from agentnb.values.packing.pack import Scope, unpack

_LOGS = ("-wal", "-shm", "-journal", ".wal")  # what a database keeps beside its file


class SetupError(Exception):
    """Something that the user gave does not work in the sandbox."""


class Workspace:
    def __init__(
        self,
        blobs: dict[str, int],
        result: int,
        scratch: Path,
        laid_out: Callable[[], None],
        sources: Sources,
        start_holder: Callable[[Serve], Holder] | None = None,
    ) -> None:
        """Every job calls `laid_out` before generated code runs. That may freeze modes and times."""
        self.scratch, self.laid_out, self.start_holder = scratch, laid_out, start_holder
        self.blobs, self._sources = blobs, sources
        self._by_value = own_modules.InputFinder()
        self._last_read: dict[str, int] = {}  # of each granted file, as it was laid
        self._folder = self._work = scratch / "agentnb-work"
        self.result = result

    def enter(self, given: JobInputs, *, halve_files: bool = False, lay_files: bool = True) -> set[Path]:
        """Returns the granted files. A judge lays them again, so that the tests read them pristine."""
        os.environ.update(given.env)
        if given.from_windows:
            accept_backslashes()
        # A home of its own, so that no configuration file written by the code reaches the judge.
        os.environ["HOME"] = tempfile.mkdtemp(prefix="agentnb-home-")
        paths = [*(path for path, _ in given.files), *given.write]
        depth = max((PurePosixPath(path).parts.count("..") for path in paths), default=0)
        self._folder = self._work.joinpath(*["notebook"] * depth)
        self._folder.mkdir(parents=True, exist_ok=True)
        os.chdir(self._folder)
        for folder in (*given.folders, *map(os.path.dirname, given.write)) if lay_files else ():
            Path(folder).mkdir(parents=True, exist_ok=True)
        laid, offset = set(), 0
        for name, size in given.files if lay_files else ():
            path = Path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            content = self.blob(given.files_key)[offset : offset + (size // 2 if halve_files else size)]
            # By descriptor, so that no link that the code has left can lead these to another file.
            mode = 0o644 if _is_database(name, content) else 0o444
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)
                file.flush()
                # In the past, whatever the kernel's clock says, so that the first read moves it.
                self._last_read[name] = min(given.times[name][0], time.time_ns() - 10**9)
                os.utime(file.fileno(), ns=(self._last_read[name], given.times[name][1]))
            laid.add(path.resolve())
            offset += size
        if self._by_value not in sys.meta_path:  # tests that run beside the code enter again
            sys.meta_path.append(self._by_value)
            own_modules.install(self._sources, Path.home())
        self.laid_out()
        return laid

    def files_read(self) -> list[str] | None:
        """The granted files that any process has read, by their access times. None if those do not tell."""

        def is_read(name: str) -> bool:
            return os.stat(os.path.join(self._folder, name)).st_atime_ns > self._last_read[name]

        try:
            read = {name: is_read(name) for name in self._last_read}
            if unread := next((name for name in read if not read[name]), None):
                with open(self._folder / unread, "rb", buffering=0) as file:
                    file.read(1)
                if not is_read(unread):  # this file system keeps no such times
                    return None
        except OSError:  # the code has moved or removed one
            return None
        return [name for name in read if read[name]]

    def written(self, granted: set[Path]) -> list[str]:
        """The files that the job has made, as it would name them."""
        roots = {self.scratch, *(path.parent for path in granted if not path.is_relative_to(self._work))}
        found = {Path(file) for root in roots for file in _files_under(root)} - granted
        found -= {Path(f"{path}{log}") for path in granted for log in _LOGS} if found else set()
        return sorted(
            os.path.relpath(p, self._folder) if p.is_relative_to(self._work) else str(p) for p in found
        )

    def written_at(self, paths: list[str], granted: set[Path]) -> list[str]:
        """List what lies at or under these paths, but for folders and granted files. It follows no link."""
        os.chdir(self._folder)
        found: list[str] = []
        waiting = [Path(path) for path in paths]
        while waiting and len(found) <= MOST_FILES:
            if (path := waiting.pop()).is_dir() and not path.is_symlink():
                # One that cannot be written is a mount, such as a venv.
                waiting += path.iterdir() if os.access(path, os.W_OK) else ()
            elif os.path.lexists(path) and (path.is_symlink() or path.resolve() not in granted):
                found.append(path.as_posix())
        return sorted(set(found))

    def blob(self, key: str) -> memoryview:
        """A private, writable view: pages are copied only if they are changed."""
        if not os.fstat(self.blobs[key]).st_size:
            return memoryview(b"")
        return memoryview(mmap.mmap(self.blobs[key], 0, access=mmap.ACCESS_COPY))

    def inputs(self, given: JobInputs, unsealer: Callable[[], Unsealer] = real_objects) -> dict[str, object]:
        """Pristine copies, each time. `unsealer` says what a stand-in becomes."""
        with unsealing(unsealer()):
            return self._unpacked(given)

    def _unpacked(self, given: JobInputs) -> dict[str, object]:
        values, scope = {}, Scope()
        for name, key in given.inputs.items():
            try:
                values[name] = value = unpack(self.blob(key), scope)
            except Exception as error:
                raise SetupError(
                    f"`{name}` cannot be rebuilt in the sandbox ({type(error).__name__}: {error}). "
                    "Install what it needs there, or pass its contents as a table."
                ) from None
            if isinstance(value, ModuleType):  # a local module, sent by value
                sys.modules.setdefault(value.__name__, value)
            self._by_value.offer(value)
        return values

    def test_namespace(
        self, given: JobInputs, outputs: dict[str, object], unsealer: Callable[[], Unsealer] = real_objects
    ) -> dict[str, object]:
        inputs = self.inputs(given, unsealer)
        namespace: dict[str, object] = {
            "expect": expect,
            "pytest": pytest,
            "approx": pytest.approx,
            "display": print,
        }
        for alias, module in given.imports.items():
            try:
                namespace[alias] = import_module(module)
            except ImportError as error:
                raise SetupError(
                    f"The tests use `{alias}`, but the sandbox cannot import it: {error}."
                ) from None
        if given.in_place:
            before = self.inputs(given, unsealer)
            namespace["before"] = SimpleNamespace(**{name: before[name] for name in given.in_place})
        return namespace | inputs | outputs


def _files_under(root: Path) -> Iterator[str]:
    """Another device is a mount, such as an interpreter that lies under /tmp."""
    device, waiting = root.stat().st_dev, [str(root)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in (entry for entry in entries if entry.stat(follow_symlinks=False).st_dev == device):
                if not entry.is_dir():
                    yield entry.path
                elif not entry.is_symlink() and not entry.name.startswith(("agentnb-home-", ".")):
                    waiting.append(entry.path)


def _is_database(name: str, content: memoryview) -> bool:
    """SQLite and DuckDB open a file and its log for writing, even to read them."""
    is_log = name.endswith(_LOGS)
    return is_log or bytes(content[:15]) == b"SQLite format 3" or bytes(content[8:12]) == b"DUCK"

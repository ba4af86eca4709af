"""Find the files that a grant of a file, folder or glob covers, and read them safely."""

import glob
import itertools
import os
import posixpath
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from agentnb.errors import AgentError
from agentnb.sandbox.sidecars import sidecars

MOST_FILES = 20_000
_LOGS = ("-wal", "-journal", ".wal")  # SQLite's two, and DuckDB's
_NEVER_LOCKED = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".parquet", ".png", ".jpg", ".py")
_SYSTEM_FOLDERS = {"/", "/bin", "/dev", "/etc", "/lib", "/proc", "/sys", "/usr", "/usr/bin", "/usr/lib"}


def find_files(grants: Sequence[str]) -> dict[str, list[str]]:
    """The files behind each file, folder or glob, by their paths as typed, and then their sidecar files."""
    by_grant, found, named = {}, dict[str, None](), set(map(Path, grants))
    for grant in grants:
        if grant.startswith("~"):
            raise AgentError(f"The sandbox has no home folder. Use {os.path.expanduser(grant)} for {grant}.")
        matches = [grant] if os.path.exists(grant) else sorted(glob.glob(grant, recursive=True))
        paths = (path for match in map(Path, matches) for path in _files_under(match, named))
        named_files = [path.as_posix() for path in itertools.islice(paths, MOST_FILES + 1)]
        granted = dict.fromkeys([*named_files, *sidecars(named_files)])
        if not granted:
            raise AgentError(f"`--file {grant}` matches no file. Relative paths start from {Path.cwd()}.")
        found |= granted
        by_grant[grant] = list(granted)
        if len(found) > MOST_FILES:
            raise AgentError(f"That grants over {MOST_FILES:,} files. Narrow `--file {grant}`.")
    for path in found:
        if path.startswith("/") and posixpath.dirname(path) in _SYSTEM_FOLDERS:
            raise AgentError(
                f"{path} lies in a folder that the sandbox itself needs. Copy it beside the notebook."
            )
    return by_grant


def with_logs(paths: Sequence[str], root: Path = Path()) -> list[str]:
    """Add the log beside each database, without which its latest commits are missing."""
    logs = (
        path + suffix
        for path in paths
        for suffix in _LOGS
        if os.path.isfile(root / (path + suffix)) and database_format(root / path)
    )
    return list(dict.fromkeys([*paths, *logs]))


def database_format(path: str | Path) -> str:
    """Tell "sqlite" from "duckdb" by the first bytes, since `.db` can be either. Any other file gives ""."""
    with open_keeping_locks(path) as file:
        start = file.read(16)
    return "sqlite" if start == b"SQLite format 3\0" else "duckdb" if start[8:12] == b"DUCK" else ""


@contextmanager
def open_keeping_locks(path: str | Path) -> Iterator[IO[bytes]]:
    """Open a file to read it from the start.

    When a process closes a file, POSIX drops every lock that it holds on that file, also those of the user's
    open database connection. So a file that the kernel has open is read by another process.
    """
    if str(path).endswith(_NEVER_LOCKED) or not _is_open(path):
        with open(path, "rb") as file:
            yield file
        return
    command = ["cat", os.path.abspath(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
        assert reader.stdout
        yield reader.stdout


def _is_open(path: str | Path) -> bool:
    wanted = os.stat(path)
    for descriptor in os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ():
        with suppress(OSError):  # the listing's own descriptor is closed by now
            if os.path.samestat(os.fstat(int(descriptor)), wanted):
                return True
    return False


def output_path(grant: str, asked: Sequence[str]) -> str:
    """Tidy a path for `--write`. It ends in a slash if it is a folder, as when `asked` has a file in it."""
    path = Path(os.path.normpath(grant))
    if grant.startswith("~"):
        raise AgentError(f"The sandbox has no home folder. Use {os.path.expanduser(grant)} for {grant}.")
    if not grant.strip() or glob.has_magic(grant):
        raise AgentError(
            f"`--write` takes a file or a folder, not {grant!r}. Name the folder that they go in."
        )
    if path.name.startswith(".") and path.name != "..":
        raise AgentError(f"`--write {grant}`: no hidden file comes out of the sandbox. Choose another name.")
    is_folder = grant.endswith(("/", os.sep)) or path.is_dir() or any(path in Path(p).parents for p in asked)
    if (path if is_folder else path.parent).as_posix() in _SYSTEM_FOLDERS:
        raise AgentError(
            f"{grant} lies in a folder that the sandbox itself needs. Write beside the notebook."
        )
    return path.as_posix() + "/" * is_folder


def lying_at(grants: Sequence[str]) -> list[Path]:
    """All that lies at the paths of `--write`. A link, or an empty or hidden folder, is listed as itself."""
    found: set[Path] = set()
    for grant in map(Path, grants):
        if os.path.isfile(grant):
            found.add(grant)
        for folder, folders, files in os.walk(grant):
            closed = [name for name in folders if name[0] == "." or os.path.islink(Path(folder, name))]
            found.update(Path(folder, name) for name in (*files, *closed))
            if not (files or folders or Path(folder) == grant):
                found.add(Path(folder))
            folders[:] = set(folders).difference(closed)
    return sorted(found)


def _files_under(path: Path, named: set[Path], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """A folder's hidden files, such as .env and .git, are granted only by name."""
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and (real := path.resolve()) not in above:
        if above and path.is_symlink() and path not in named and not _may_follow(real, above[0]):
            raise AgentError(
                f"{path} is a link to the folder {real}, which is granted only by name. "
                f"Add `--file {_typed(path)}`, or grant less than {path.parent}."
            )
        try:
            names = sorted(name for name in os.listdir(path) if not name.startswith("."))
        except OSError as error:
            raise AgentError(
                f"Cannot read the folder {path}: {error.strerror}. Make it readable, or grant less."
            ) from None
        for name in names:
            yield from _files_under(path / name, named, (*above, real))


def _may_follow(target: Path, granted: Path) -> bool:
    """A link must not open the whole project, a hidden folder or the rest of the machine unasked."""
    return not granted.is_relative_to(target) and any(
        target.is_relative_to(root) and not any(part[0] == "." for part in target.relative_to(root).parts)
        for root in (granted, Path.cwd())
    )


def _typed(path: Path) -> str:
    return f'"{path}"' if " " in str(path) else str(path)

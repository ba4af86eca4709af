"""The only processes and files that a guest without namespaces can end or delete: those that it made.

Where /proc has `hidepid`, a process that makes itself undumpable is not seen. It stays confined.
"""

import os
import shutil
import signal
import stat
import sys
import uuid
from contextlib import suppress
from pathlib import Path

_BLOCK, _INODE = 512, 1024  # bytes
_UNMEASURABLE = 2**62


class OwnSession:
    """Only a session's leader can make one, while it is alone there. So every member descends from it."""

    def __init__(self) -> None:
        self._leader = os.getpid()
        if os.getsid(0) != self._leader or self.others():
            sys.exit("the guest must be alone in a session of its own")
        if os.readlink("/proc/self") != str(self._leader):
            sys.exit("/proc belongs to another PID namespace")

    def others(self) -> list[int]:
        """List the members, but for the leader and the caller."""
        found, known = [], (self._leader, os.getpid())
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:  # not `suppress`, which is slow for every process of a large machine
                if os.getsid(pid) == self._leader and pid not in known:
                    found.append(pid)
            except OSError:
                pass
        return found

    def kill_group(self, member: int) -> None:
        """No fork escapes a signal to its group. The leader's own group is spared, but for this member."""
        with suppress(ProcessLookupError):
            if os.getsid(member) == self._leader:
                group = os.getpgid(member)
                os.kill(member if group == self._leader else -group, signal.SIGKILL)

    def end(self) -> None:
        """Kill the others, and wait for them. The caller must be one that adopts orphans."""
        with suppress(ChildProcessError):
            while True:
                for pid in self.others():
                    self.kill_group(pid)
                os.wait()
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


class OwnFolder:
    """It makes the folder, and fails if anything is there already."""

    def __init__(self, path: str) -> None:
        os.mkdir(path, 0o700)
        self.path = Path(path).resolve()

    def empty(self) -> None:
        """Call it only when no job is alive. It follows no link, and copes with any depth and mode."""
        while names := os.listdir(self.path):
            for entry in map(self.path.joinpath, names):
                if not _open_folder(entry):
                    entry.unlink()
                    continue
                for inner in list(entry.iterdir()):
                    if _open_folder(inner):
                        self._lift(inner)
                    else:
                        inner.unlink()
                entry.rmdir()

    def _lift(self, folder: Path) -> None:
        try:
            folder.rename(self.path / uuid.uuid4().hex)
        except OSError:  # Landlock 1 moves nothing between folders
            shutil.rmtree(folder)

    def used(self) -> int:
        """What hides from this walk, by its mode or its depth, counts as too much."""
        total, waiting = 0, [str(self.path)]
        while waiting:
            try:
                with os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        with suppress(FileNotFoundError):
                            total += _INODE + entry.stat(follow_symlinks=False).st_blocks * _BLOCK
                            if entry.is_dir(follow_symlinks=False):
                                waiting.append(entry.path)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                return _UNMEASURABLE
        return total


def _open_folder(entry: Path) -> bool:
    """Say whether this is a folder, and if so see to it that it can be emptied."""
    mode = entry.lstat().st_mode
    if stat.S_ISDIR(mode) and ~mode & 0o700:
        entry.chmod(0o700)
    return stat.S_ISDIR(mode)


def unnamed_bytes(processes: list[int]) -> int:
    """Return the size of the deleted files that these hold open."""
    sizes = {}
    for pid in processes:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                link = f"/proc/{pid}/fd/{name}"
                if (target := os.readlink(link)).endswith(" (deleted)") and not target.startswith("/memfd:"):
                    facts = os.stat(link)
                    sizes[facts.st_ino] = facts.st_blocks * _BLOCK
    return sum(sizes.values())

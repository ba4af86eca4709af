"""What the supervisor needs of the isolation around it: namespaces, or Landlock."""

import shutil
from pathlib import Path
from typing import Protocol


class Isolation(Protocol):
    """Only these objects find, kill or delete anything. Each refuses to exist where that could do harm."""

    scratch: Path
    denies_sockets: bool
    denies_signals: bool  # even among a job's own processes, so that the supervisor must pass them on

    def confine_worker(self) -> None:
        """A worker calls this before it waits, for what does not depend on its job."""

    def admit(self, job: int) -> None:
        """The supervisor calls this before a worker gets its job."""

    def confine_job(self, processes: int) -> None:
        """A worker calls this before it reads its job."""

    def freeze_metadata(self) -> None:
        """A worker calls this once it has laid out its files, before any generated code runs."""

    def processes(self) -> list[int]:
        """List those of the jobs."""

    def kill_all(self, job: int, waiting: int | None) -> int | None:
        """None of them runs again.

        Only if the job was alone does a worker that was `waiting` beside it live on.
        Freeing a fork's memory takes milliseconds, so a job that need not be waited for is returned.
        """

    def used(self) -> int:
        """Return the bytes of scratch space in use."""

    def wipe(self) -> bool:
        """Empty the scratch space, and say whether the sandbox is now as it was at the start."""


def remove(entry: Path) -> None:
    if entry.is_dir() and not entry.is_symlink():
        shutil.rmtree(entry)
    else:
        entry.unlink()

"""Put the files of a passing run in place. A file is replaced only if this cell wrote it, as it now is."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.record import Run, RunWarning
from agentnb.state import Progress, Written
from agentnb.steps.store import is_verifying
from agentnb.values.text import digest, joined

_NOT_OURS = "exists, and is not as this cell last wrote it. Move it away, or choose another path"


class WrittenFiles:
    """The store keeps a digest of each file that a cell has written."""

    def __init__(self, store: str, run: Run) -> None:
        self._folder = Path(store, "written")
        self._cell = {run.step.id or digest(run.task.split()), run.step.cell} - {""}

    def refuse_others(self, grants: Iterable[str]) -> None:
        """Raise before the model is asked for code whose file could not be written."""
        for grant in grants:
            if os.path.isfile(grant) and not self._is_ours(Path(grant)) and not is_verifying():
                raise AgentError(f"`--write {grant}`: that file {_NOT_OURS}.")

    def write(self, files: Mapping[str, memoryview], grants: Sequence[str], progress: Progress) -> None:
        if files and is_verifying():
            message = f"`agentnb verify` writes no file, so it did not write {joined(list(files))}."
            return progress(RunWarning("not-written", message))
        written, problems = [], dict[str, list[str]]()
        for name, content in files.items():
            if problem := self._write(Path(name), content, grants):
                problems.setdefault(problem, []).append(name)
            else:
                written.append(name)
        for problem, names in problems.items():
            progress(RunWarning("not-written", f"Not written: {joined(names)}. The path {problem}."))
        return progress(Written(written))

    def note(self, path: Path) -> None:
        """Take the file, as it now is, for this cell's own."""
        with suppress(OSError):  # then the next run refuses to replace it, and says so
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / ".gitignore").write_text("*\n")
            self._entry(path).write_text(json.dumps([_digest_of(path), *sorted(self._cell)]))

    def _write(self, path: Path, content: memoryview, grants: Sequence[str]) -> str:
        """Return what stood in the way, if anything."""
        real = path.parent.resolve() / path.name
        roots = (Path(g).resolve() if Path(g) != path else real for g in grants if path.is_relative_to(g))
        if path.is_symlink() or not any(map(real.is_relative_to, roots)):
            return "leads through a link. Give `--write` the path that the link points to"
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            if not (path.is_file() and _digest_of(path) == hashlib.sha256(content).hexdigest()):
                if path.exists() and not self._is_ours(path):
                    return _NOT_OURS
                path.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                if path.exists():
                    shutil.copymode(path, draft)
                draft.replace(path)
            elif not self._is_ours(path):  # the same bytes do not make another's file this cell's
                return ""
        except OSError as error:
            return f"cannot be written ({error.strerror})"
        finally:
            with suppress(OSError):
                draft.unlink()
        self.note(path)
        return ""

    def _is_ours(self, path: Path) -> bool:
        with suppress(OSError, ValueError, TypeError):
            content, *cell = json.loads(self._entry(path).read_bytes())
            return path.is_file() and not self._cell.isdisjoint(cell) and content == _digest_of(path)
        return False

    def _entry(self, path: Path) -> Path:
        """By its place from the store, so that a project can be moved."""
        return self._folder / digest(Path(os.path.relpath(path.resolve(), self._folder.resolve())).as_posix())


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""The last passing answer of each task, in small files that are meant to be committed."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentnb.record import Caveat, Run

FORMAT = 1
_LARGEST = 2**22


@dataclass(frozen=True)
class Entry:
    """As untrusted as anything else that a model wrote. It holds no verdict, since none would be believed."""

    task: str
    kind: str
    outputs: list[str]
    code: str
    tests: str
    tests_by: str

    @classmethod
    def of(cls, run: Run) -> "Entry":
        return cls(run.task, run.kind, sorted(run.output_names), run.code, run.tests.strip(), run.tests_by)


class _Unreadable(Exception):
    pass


class Store:
    def __init__(self, folder: str | Path, warn: Callable[[Caveat], None]) -> None:
        self._folder = Path(folder)
        self._warn = warn

    def find(self, task: str, kind: str, outputs: Collection[str]) -> Entry | None:
        """The task's entry that makes most of `outputs`. Several cells can share a task's words."""
        paths = sorted(self._folder.glob(f"{_stem(task, kind)}-*.json"))
        entries = [entry for path in paths if (entry := self._read(path))]
        fitting = [entry for entry in entries if set(entry.outputs) <= set(outputs)]
        return max(fitting, key=lambda entry: len(entry.outputs), default=None)

    def save(self, entry: Entry) -> None:
        path = self._folder / f"{_stem(entry.task, entry.kind)}-{_digest(entry.outputs)[:4]}.json"
        if os.path.lexists(path) and self._read(path) in (None, entry):
            return
        saved = {
            "format": FORMAT,
            "kind": entry.kind,
            "task": entry.task.split("\n"),
            "outputs": entry.outputs,
            "code": entry.code.split("\n"),
            "tests_by": entry.tests_by,
            "tests": entry.tests.split("\n"),
        }
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(f"{json.dumps(saved, indent=1, ensure_ascii=False)}\n".encode(errors="replace"))
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            message = f"The code could not be saved in {self._folder} ({error.strerror}), so a rerun will ask the model."
            self._warn(Caveat("store", f"{message} Set `store` to a folder that you can write."))

    def _read(self, path: Path) -> Entry | None:
        try:
            return _parse(path)
        except _Unreadable as why:
            self._warn(Caveat("store", f"{path} is left as it is and was not used: {why}"))
            return None


def _parse(path: Path) -> Entry:
    damaged = _Unreadable("it is damaged. Restore it, or delete it to store new code.")
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            raise damaged
        saved = json.loads(path.read_bytes())
        if saved["format"] > FORMAT:
            raise _Unreadable("a newer agentnb wrote it. Upgrade to use it.")
        lists = [saved[name] for name in ("task", "outputs", "code", "tests")]
        if not all(
            isinstance(lines, list) and all(isinstance(line, str) for line in lines) for lines in lists
        ):
            raise damaged
        task, code, tests = ("\n".join(saved[name]) for name in ("task", "code", "tests"))
        return Entry(task, saved["kind"], saved["outputs"], code, tests, saved["tests_by"])
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        raise damaged from None


def _stem(task: str, kind: str) -> str:
    """Readable words, then a digest. Rewrapping a task's lines does not make it another task."""
    slug = "-".join(re.findall(r"[a-z0-9]+", task.lower())[:6])[:40] or "task"
    return f"{slug}-{_digest([kind, *task.split()])}"


def _digest(parts: list[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:10]

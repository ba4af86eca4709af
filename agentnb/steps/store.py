"""The last passing answer of each cell, in small files that are meant to be committed."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agentnb.cell.plan import suite_of
from agentnb.errors import AgentError
from agentnb.record import RunWarning
from agentnb.steps.entry import Entry
from agentnb.steps.query import Query
from agentnb.steps.store_file import put_in_store
from agentnb.text.phrases import digest
from agentnb.validation import validator

FORMAT = 1
# Names a second folder that is only read. `agentnb verify` fills it from a notebook's saved outputs.
FALLBACK_VARIABLE = "AGENTNB_VERIFY_FALLBACK"
_LARGEST = 2**22
_ONLY_IF_SET = ("second", "signature", "readings", "clarifications", "timed_out", "plan")
_OPTIONAL = ("inferred", "assumptions", "edits", "step", "inserted", "footprint", *_ONLY_IF_SET)


def is_verifying() -> bool:
    """Say whether this kernel was started by `agentnb verify`."""
    return FALLBACK_VARIABLE in os.environ


def saved_in_outputs(task: str, kind: str) -> list[Entry]:
    """List what `agentnb verify` found in the outputs of the notebook that it runs."""
    return Store(folder).entries(task, kind) if (folder := os.environ.get(FALLBACK_VARIABLE)) else []


class _Unreadable(Exception):
    pass


class Store:
    def __init__(
        self,
        root: str | Path,
        warn: Callable[[RunWarning], None] = lambda _: None,
        folder: Path | None = None,
    ) -> None:
        """`folder` is where the entries lie, if that is further down."""
        self.root, self._folder = Path(root), folder or Path(root)
        self._warn = warn

    def known_to(self, query: Query) -> list[Entry]:
        """List the entries with the cell's words, and those with the words of the cell above."""
        above = query.above.task
        of_above = self._unheard.all_entries(above, "code") if above else []
        return self.entries(query.task, query.kind) + of_above

    def all_entries(self, task: str, kind: str) -> list[Entry]:
        return self.entries(task, kind) + saved_in_outputs(task, kind)

    @property
    def _unheard(self) -> "Store":
        """The same store, with no warning of a damaged entry that is not the one in question."""
        return Store(self._folder)

    def entries(self, task: str, kind: str) -> list[Entry]:
        return list(self._files(task, kind).values())

    def _files(self, task: str, kind: str) -> dict[Path, Entry]:
        """Newest first."""
        paths = sorted(self._folder.glob(f"{_stem(task, kind)}-*.json"), key=_age)
        return {path: entry for path in paths if (entry := self._read(path))}

    def latest_of(self, cell: str) -> Entry | None:
        """What a cell last stored, whatever its words were then."""
        return (
            next((entry for entry in self._newest_first() if entry.step.cell == cell), None) if cell else None
        )

    def plan_before(self, query: Query) -> Entry | None:
        """The plan of this goal as it read before its last words were added, which needs no cell id."""
        words = query.task.split()

        def is_start(entry: Entry) -> bool:
            notebook = entry.signature.notebook if entry.signature else ""
            is_here = notebook in ("", query.signature.notebook) and not query.is_anothers(entry)
            return (
                is_here and bool(entry.plan) and words[: len(start := entry.task.split())] == start != words
            )

        return max(filter(is_start, self._newest_first()), key=lambda entry: len(entry.task), default=None)

    def _newest_first(self) -> Iterator[Entry]:
        """All but those of retries."""
        for path in sorted(self._folder.glob("*.json"), key=_age):
            with suppress(_Unreadable):
                if not (entry := _parse(path)).step.retry:
                    yield entry

    def save(
        self, entry: Entry, is_own: Callable[[Entry], bool] = bool, outgrown: Entry | None = None
    ) -> None:
        """Only an entry that `is_own` loses its code. `outgrown` is removed, if it has another name."""
        path, files = self._path(entry), self._unheard._files(entry.task, entry.kind)
        there = files.get(path)
        if there and (there.code, there.plan) != (entry.code, entry.plan) and not is_own(there):
            path = self._path(entry, [entry.step.cell, entry.signature and entry.signature.origin])
        old = self._read(path)
        if not old and os.path.lexists(path):
            return
        is_inserted = any(other.inserted for other in files.values() if other.code == entry.code)
        entry = replace(entry, inserted=entry.inserted or is_inserted)
        stale = [
            name for name, other in files.items() if name != path and other == outgrown and is_own(other)
        ]
        if old and old == entry:
            entry = entry.with_readings_of(old)
            if _as_json(replace(entry, step=old.step)) == _as_json(old) and not stale:
                return
        try:
            put_in_store(self.root, path.relative_to(self.root), _as_json(entry))
            for name in stale:
                put_in_store(self.root, name.relative_to(self.root), None)
        except OSError as error:
            message = (
                f"The code could not be saved in {self._folder} ({error.strerror}), so a rerun will ask "
                "the model. Set `store` to a folder that you can write."
            )
            self._warn(RunWarning("store", message))

    def _path(self, entry: Entry, owner: object = None) -> Path:
        place = entry.signature.columns if entry.signature else entry.step.after
        names = [entry.own_inputs, entry.own_outputs]
        cell = digest([names, entry.own_tests, entry.step.retry, entry.request, place, owner])
        return self._folder / f"{_stem(entry.task, entry.kind)}-{cell[:6]}.json"

    def _read(self, path: Path) -> Entry | None:
        try:
            return _parse(path)
        except _Unreadable as why:
            if os.path.lexists(path):  # else another kernel has just replaced it
                self._warn(RunWarning("store", f"{path} is left as it is and was not used: {why}"))
            return None


def _as_json(entry: Entry) -> bytes:
    """Text is kept as lists of lines, so that a change reads well in a diff."""
    lines = {name: getattr(entry, name).split("\n") for name in ("task", "code", "tests")}
    fields = {name: value for name, value in asdict(entry).items() if value or name not in _ONLY_IF_SET}
    if entry.readings:
        fields["readings"] = [{"text": r.text, "origin": r.origin, "code": r.code} for r in entry.readings]
    text = json.dumps({"format": FORMAT} | fields | lines, indent=1, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def _parse(path: Path) -> Entry:
    try:
        fits = path.is_file() and path.stat().st_size <= _LARGEST
        saved = json.loads(path.read_bytes()) if fits else None
    except OSError as error:
        raise _Unreadable(f"it cannot be read ({error.strerror}).") from None
    except (ValueError, RecursionError):
        saved = None
    match saved:
        case {"format": int(version)} if version > FORMAT:
            raise _Unreadable("a newer agentnb wrote it. Upgrade to use it.")
        case {
            "format": int(),
            "task": list(task),
            "kind": "code" | "json" | "text" | "plan" as kind,
            "inputs": list(inputs),
            "outputs": list(outputs),
            "code": list(code),
            "edits_inputs": bool(edits),
            "tests_by": "user" | "model" | "nobody" as by,
            "tests": list(tests),
            "hidden_digest": str(hidden),
        } if all(isinstance(line, str) for line in (*task, *inputs, *outputs, *code, *tests)):
            text = "\n".join
            entry = Entry(text(task), kind, inputs, outputs, text(code), edits, by, text(tests), hidden)
            with suppress(ValueError, AgentError):
                entry = _with_optional_fields(entry, saved)
                suites = [suite_of(step) for step in entry.plan.steps] if entry.plan else []
                if (kind == "plan") == bool(suites):
                    return entry
    raise _Unreadable("it is damaged. Restore it, or delete it to store new code.")


def _with_optional_fields(entry: Entry, saved: Any) -> Entry:
    if not (optional := {name: saved[name] for name in _OPTIONAL if name in saved}):
        return entry
    whole: Entry = validator(Entry).validate_python(vars(entry) | optional)
    return whole


def _age(path: Path) -> float:
    with suppress(OSError):
        return -path.stat().st_mtime
    return 0


def _stem(task: str, kind: str) -> str:
    """Readable words, then a digest. Rewrapping a task's lines does not make it another task."""
    slug = "-".join(re.findall(r"[a-z0-9]+", task.lower())[:6])[:40] or "task"
    return f"{slug}-{digest([kind, *task.split()])}"

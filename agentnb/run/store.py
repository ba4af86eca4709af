"""The last passing answer of each cell, in small files that are meant to be committed."""

import json
import os
import re
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from agentnb.cell.mentions import follows_on
from agentnb.record import Run, RunWarning, Step
from agentnb.values.text import digest
from agentnb.values.validation import validator

FORMAT = 1
# Names a second folder that is only read. `agentnb verify` fills it from a notebook's saved outputs.
FALLBACK_VARIABLE = "AGENTNB_VERIFY_FALLBACK"
_LARGEST = 2**22
_OPTIONAL = ("inferred", "assumptions", "edits", "step", "inserted", "second")


@dataclass(frozen=True)
class Entry:
    """As untrusted as anything else that a model wrote. It holds no verdict, since none would be believed."""

    task: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    code: str
    edits_inputs: bool
    tests_by: str
    tests: str
    hidden_digest: str
    inferred: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    step: Step = field(default_factory=Step, compare=False)  # so a replay elsewhere leaves the file alone
    inserted: bool = field(default=False, compare=False)
    second: str = field(default="", compare=False)  # the code of a second opinion

    @classmethod
    def of(cls, run: Run) -> "Entry":
        return cls(
            task=run.task,
            kind=run.kind,
            inputs=sorted(run.input_names),
            outputs=sorted(run.output_names),
            code=run.code,
            edits_inputs=any(warning.kind == "edits-input" for warning in run.warnings),
            tests_by=run.tests_by,
            tests=run.tests.strip(),
            hidden_digest=_hidden_digest(run.hidden),
            inferred=sorted(run.inferred),
            assumptions=run.assumptions,
            edits=[edit.name for edit in run.edits],
            step=run.step,
            second=run.second_opinion.code if run.second_opinion else "",
        )

    @property
    def own_inputs(self) -> list[str]:
        """Those that the cell itself names. Other code for the same cell may infer others."""
        return [name for name in self.inputs if name not in self.inferred]

    @property
    def own_outputs(self) -> list[str]:
        return [name for name in self.outputs if name not in self.inferred]

    @property
    def leans_on_notebook(self) -> bool:
        """Whether the same words in another cell could mean something else."""
        return (
            bool(self.step.id)
            and self.tests_by != "user"
            and (self.own_inputs != self.inputs or follows_on(self.task))
        )

    @property
    def own_tests(self) -> list[str]:
        """The lines that the user wrote. They tell apart cells that share a task's words."""
        return _lines(self.tests) if self.tests_by == "user" else []

    def has_tests(self, tests: str, hidden: str) -> bool:
        return self.own_tests == _lines(tests) and self.hidden_digest == _hidden_digest(hidden)

    def tightens(self, other: "Entry") -> bool:
        """Whether this is `other`'s cell with checks added."""
        same_names = self.outputs == other.outputs and set(self.inputs) >= set(other.inputs)
        return (
            same_names and self.step.retry == other.step.retry and set(self.own_tests) > set(other.own_tests)
        )


@dataclass(frozen=True)
class StoreQuery:
    """A cell as it is today."""

    task: str
    kind: str
    inputs: Collection[str]
    outputs: Collection[str]
    tests: str = ""
    hidden: str = ""
    step: Step = field(default_factory=Step)
    twins: Collection[str] = ()  # `Step.after` of the other cells that have these very words

    def fits(self, entry: Entry) -> bool:
        same_task = (entry.task.split(), entry.kind) == (self.task.split(), self.kind)
        wanted = set(entry.own_outputs) <= set(self.outputs) and entry.step.retry == self.step.retry
        return same_task and wanted and not (entry.leans_on_notebook and self._is_elsewhere(entry.step))

    def _is_elsewhere(self, other: Step) -> bool:
        if self._has_cell(other) or other.after == self.step.after:
            return False
        return bool(other.cell and self.step.cell) or other.after in self.twins

    def _has_cell(self, other: Step) -> bool:
        return bool(other.cell) and other.cell == self.step.cell

    def best(self, entries: list[Entry]) -> Entry | None:
        """The closest entry that fits; among equals, the first."""

        def closeness(entry: Entry) -> tuple[int, ...]:
            strange_inputs = set(entry.own_inputs).symmetric_difference(self.inputs)
            place = (self._has_cell(entry.step), entry.step.after == self.step.after)
            here = place if entry.leans_on_notebook else (False, False)
            return (
                entry.has_tests(self.tests, self.hidden),
                len(entry.own_outputs),
                -len(strange_inputs),
                *here,
            )

        return max(filter(self.fits, entries), key=closeness, default=None)


def is_verifying() -> bool:
    """Say whether this kernel was started by `agentnb verify`."""
    return FALLBACK_VARIABLE in os.environ


def retry_label(hint: str, earlier: int = 0) -> str:
    """What tells one retry of a step from another. `earlier` ones had the same hint."""
    return " ".join(["retry", *hint.split(), *([f"({earlier + 1})"] if earlier else [])])


class _Unreadable(Exception):
    pass


class Store:
    def __init__(self, folder: str | Path, warn: Callable[[RunWarning], None]) -> None:
        self._folder = Path(folder)
        self._warn = warn

    def find(self, wanted: StoreQuery) -> Entry | None:
        return wanted.best(self.all_entries(wanted.task, wanted.kind))

    def all_entries(self, task: str, kind: str) -> list[Entry]:
        fallback = os.environ.get(FALLBACK_VARIABLE)
        return self.entries(task, kind) + (
            Store(fallback, self._warn).entries(task, kind) if fallback else []
        )

    def entries(self, task: str, kind: str) -> list[Entry]:
        """Newest first."""
        paths = sorted(self._folder.glob(f"{_stem(task, kind)}-*.json"), key=_age)
        return [entry for path in paths if (entry := self._read(path))]

    def latest_of(self, cell: str) -> Entry | None:
        """What a cell last stored, whatever its words were then."""
        for path in sorted(self._folder.glob("*.json"), key=_age) if cell else ():
            with suppress(_Unreadable):
                if (entry := _parse(path)).step.cell == cell and not entry.step.retry:
                    return entry
        return None

    def save(self, entry: Entry) -> None:
        path = self._path(entry)
        if os.path.lexists(path):
            old = self._read(path)
            if not old or (
                old == entry and old.inserted >= entry.inserted and entry.second in ("", old.second)
            ):
                return
            if old == entry:
                entry = replace(
                    entry, inserted=old.inserted or entry.inserted, second=entry.second or old.second
                )
            others = []
        else:
            others = self.entries(entry.task, entry.kind)
        outgrown = list(filter(entry.tightens, others))
        if any(old.inserted and (old.code, old.step.id) == (entry.code, entry.step.id) for old in others):
            entry = replace(entry, inserted=True)
        try:
            _write(path, entry)
            for old in outgrown[:1]:
                self._path(old).unlink(missing_ok=True)
        except OSError as error:
            message = (
                f"The code could not be saved in {self._folder} ({error.strerror}), so a rerun will ask "
                "the model. Set `store` to a folder that you can write."
            )
            self._warn(RunWarning("store", message))

    def _path(self, entry: Entry) -> Path:
        place = [entry.step.retry, entry.step.after if entry.leans_on_notebook else ""]
        cell = digest([entry.own_inputs, entry.own_outputs, entry.own_tests, *filter(None, place)])
        return self._folder / f"{_stem(entry.task, entry.kind)}-{cell[:6]}.json"

    def _read(self, path: Path) -> Entry | None:
        try:
            return _parse(path)
        except _Unreadable as why:
            if os.path.lexists(path):  # else another kernel has just replaced it
                self._warn(RunWarning("store", f"{path} is left as it is and was not used: {why}"))
            return None


def _write(path: Path, entry: Entry) -> None:
    """Text is kept as lists of lines, so that a change reads well in a diff."""
    lines = {name: getattr(entry, name).split("\n") for name in ("task", "code", "tests")}
    fields = {name: value for name, value in asdict(entry).items() if value or name != "second"}
    text = json.dumps({"format": FORMAT} | fields | lines, indent=1, ensure_ascii=False)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(f"{text}\n".encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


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
            "kind": "code" | "json" | "text" as kind,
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
            with suppress(ValueError):
                return _with_optional_fields(entry, saved)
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


def _lines(tests: str) -> list[str]:
    return [line.rstrip() for line in tests.strip().split("\n") if line.strip()]


def _hidden_digest(hidden: str) -> str:
    return digest(_lines(hidden)) if hidden.strip() else ""


def _stem(task: str, kind: str) -> str:
    """Readable words, then a digest. Rewrapping a task's lines does not make it another task."""
    slug = "-".join(re.findall(r"[a-z0-9]+", task.lower())[:6])[:40] or "task"
    return f"{slug}-{digest([kind, *task.split()])}"

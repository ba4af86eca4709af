"""Keep each step's last audit, so that a replay on unchanged data need not repeat it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from agentnb.record import RunWarning, Strength, map_text
from agentnb.sandbox.uploads import fingerprint
from agentnb.state import Note
from agentnb.steps.store_file import put_in_store
from agentnb.values.text import digest
from agentnb.values.validation import validator
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.inline_tests import InlineTests

AuditFinding = RunWarning | Note | Strength


@dataclass(frozen=True)
class AuditKey:
    step: str  # which names the file, so that a new audit replaces the last
    facts: str  # a digest of all that the audit depended on

    @classmethod
    def of(cls, tests: InlineTests, passed: Execution, shares_values: bool) -> "AuditKey":
        """An input's key is a digest of its content. Files count by their size and time."""
        task, given = tests.task, tests.all_inputs
        facts = (
            (_own_source(), tests.sandbox.environment, shares_values),
            (task.suite.tests, task.suite.hidden, task.outputs, task.test_only, task.reserved, task.hosts),
            (given.inputs, given.imports, given.in_place, given.env, given.files),
            [modified for _, modified in given.times.values()],
        )
        step = digest([task.text, passed.job.code, task.outputs])
        return cls(step, fingerprint([repr(facts).encode(), passed.blob]))


@cache
def _own_source() -> str:
    """Another release has other rules. A file's time would not tell, as an upgrade may keep it."""
    return fingerprint(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py")))


@dataclass(frozen=True)
class _Saved:
    facts: str
    findings: list[AuditFinding]


@dataclass(frozen=True)
class AuditCache:
    """Findings quote the user's data, so git is told to ignore the folder."""

    folder: Path
    mask: Callable[[str], str]
    read_only: bool

    def get(self, key: AuditKey) -> list[AuditFinding] | None:
        with suppress(OSError, ValueError):
            if (path := self.folder / key.step).is_file():
                saved: _Saved = validator(_Saved).validate_json(path.read_bytes())
                return saved.findings if saved.facts == key.facts else None
        return None

    def put(self, key: AuditKey, findings: Sequence[AuditFinding]) -> None:
        if self.read_only:
            return
        saved = _Saved(key.facts, map_text([*findings], self.mask))
        store, folder = self.folder.parent, self.folder.name
        with suppress(OSError, ValueError):  # then the next replay is audited again
            put_in_store(store, f"{folder}/.gitignore", b"*\n")
            put_in_store(store, f"{folder}/{key.step}", validator(_Saved).dump_json(saved))

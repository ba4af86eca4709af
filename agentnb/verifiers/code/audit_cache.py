"""Keep each step's last audit, so that a replay on unchanged data need not repeat it."""

from functools import cache
from pathlib import Path

from agentnb.record import RunWarning, Strength
from agentnb.sandbox.uploads import fingerprint
from agentnb.state import Note
from agentnb.steps.cache import Cache, Key
from agentnb.values.text import digest
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.inline_tests import InlineTests

AuditFinding = RunWarning | Note | Strength
AuditCache = Cache[list[AuditFinding]]


def audit_key(tests: InlineTests, passed: Execution) -> Key:
    """An input's key is a digest of its content. Files count by their size and time."""
    task, given = tests.task, tests.all_inputs
    facts = (
        (_own_source(), tests.sandbox.environment),
        (task.suite.tests, task.suite.hidden, task.outputs, task.test_only, task.reserved, task.hosts),
        (given.inputs, given.imports, given.in_place, given.env, given.files),
        [modified for _, modified in given.times.values()],
    )
    step = digest([task.text, passed.job.code, task.outputs])
    return Key(step, fingerprint([repr(facts).encode(), passed.blob]))


@cache
def _own_source() -> str:
    """Another release has other rules. A file's time would not tell, as an upgrade may keep it."""
    return fingerprint(path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py")))

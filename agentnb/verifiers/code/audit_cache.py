"""Keep each step's last audit, so that a replay on unchanged data need not repeat it."""

from dataclasses import replace

from agentnb.record import RunWarning, Strength
from agentnb.sandbox.uploads import fingerprint
from agentnb.state import Note
from agentnb.steps.cache import Cache, Key, own_source
from agentnb.text.phrases import digest
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.inline_tests import InlineTests

AuditFinding = RunWarning | Note | Strength
AuditCache = Cache[list[AuditFinding]]


def audit_key(tests: InlineTests, passed: Execution) -> Key:
    """An input's key is a digest of its content. Files count by their size and time."""
    task, given = tests.task, tests.all_inputs
    environment: object = tests.sandbox.environment, [modified for _, modified in given.times.values()]
    if passed.stamp:  # which stands for all that the code was given, also in another kernel
        others = {name: key for name, key in given.inputs.items() if name not in passed.job.given.inputs}
        environment, given = passed.stamp, replace(given, inputs=others)
    facts = (
        (own_source(), environment),
        (task.suite.tests, task.suite.hidden, task.outputs, task.test_only, task.reserved, task.hosts),
        (given.inputs, given.imports, given.in_place, given.env, given.files),
    )
    step = digest([task.text, passed.job.code, task.outputs])
    return Key(step, fingerprint([repr(facts).encode(), passed.blob]))

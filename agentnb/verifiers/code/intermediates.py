"""An aggregate hides what happened to the rows behind it, so the code runs again to show them."""

from collections.abc import Mapping
from dataclasses import replace

from agentnb.protocol.intermediates import MOST_TABLES, watched
from agentnb.record import RunWarning
from agentnb.sandbox.client import SandboxClient
from agentnb.values.table import as_table
from agentnb.verifiers.code.doubts.find import doubts_on_the_way
from agentnb.verifiers.code.doubts.step import Step
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.code.rerun import rerun

_LARGEST = 2**28  # bytes
_CONVERTS = r"to_numeric|to_date(time)?|strptime|str\.\w+|map|replace_strict|strict\s*=\s*False|merge|join"


def hides_rows(step: Step, inputs: Mapping[str, object], results: Mapping[str, object]) -> bool:
    """Say whether the code converts or joins a table, and then returns far fewer rows."""
    read, made = (
        max((table.rows for table in map(as_table, values.values()) if table), default=0)
        for values in (inputs, results)
    )
    return 2 * made <= read > 0 and step.says(_CONVERTS) and bool(watched(step.tree))


def doubts_before_aggregating(
    step: Step, inputs: Mapping[str, object], passed: Execution, sandbox: SandboxClient, seconds: float
) -> list[RunWarning]:
    """The code could forge these tables, and so silence a doubt. They are no part of its verdict."""
    tables = rerun(replace(passed.job, intermediates=True), sandbox, seconds, _LARGEST, MOST_TABLES)
    places = ((method, tables.get(str(n))) for n, (method, _) in enumerate(watched(step.tree)))
    return doubts_on_the_way(step, inputs, [(method, table) for method, table in places if table is not None])

"""While the code runs, the kernel has nothing to do, and has the input tables too. So it profiles them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from types import FunctionType

from agentnb.protocol.run_code import CodeReport, RunCode
from agentnb.review.drift.survey import Survey
from agentnb.sandbox.client import Outcome
from agentnb.standins.remote import any_alive
from agentnb.values.jupysql.results import is_result
from agentnb.values.table import as_table
from agentnb.verifiers.inline_tests import InlineTests

WithProfiles = Callable[[Outcome[CodeReport]], Outcome[CodeReport]]


@contextmanager
def profiling(job: RunCode, tests: InlineTests) -> Iterator[tuple[RunCode, WithProfiles]]:
    """Yield the job less that work, and a function that completes its outcome."""
    given = {name: tests.task.inputs[name] for name in job.given.inputs}
    # A function may take a lazy table along, and a table may hold stand-ins. Reading those has effects.
    if any_alive() or any(isinstance(value, FunctionType) for value in given.values()):
        given = {}
    whole = (name for name in given if name not in tests.sandbox.uploads.sampled)
    ours = tuple(name for name in whole if not is_result(given[name]) and as_table(given[name]))
    with ThreadPoolExecutor(1, "agentnb-profile") as pool:
        survey = pool.submit(Survey, job.code, given, job.kept, given.keys() - ours)

        def with_profiles(outcome: Outcome[CodeReport]) -> Outcome[CodeReport]:
            tables = [*survey.result().variables, *outcome.report.tables]
            return replace(outcome, report=replace(outcome.report, tables=tables))

        yield replace(job, profiled=ours), with_profiles

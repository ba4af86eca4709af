"""The tests of the user's own code. Both are the user's, so they run in the kernel, on copies."""

import copy
import io
import time
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType, SimpleNamespace

import pytest

from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names
from agentnb.cell.task import words
from agentnb.cell.variables import conventional_imports
from agentnb.checks import expect
from agentnb.protocol.audit import SECONDS
from agentnb.protocol.results import JudgeReport
from agentnb.record import RunWarning
from agentnb.review.audit import audit
from agentnb.review.score import strength_of, weak_test_warnings
from agentnb.review.testing.in_kernel import with_runner
from agentnb.review.testing.runner import Runner
from agentnb.settings import Settings
from agentnb.state import Finding, Note
from agentnb.values.comparing.compare import is_data, same
from agentnb.values.copies import copies
from agentnb.values.lazy.ibis_engine import refuse_backend
from agentnb.values.lazy.tables import engine_of, needs_spark
from agentnb.verifiers.evidence import Evidence, judged

_SLOWEST_TESTS = 2.0  # seconds; slower ones are not run again and again


@dataclass
class OwnTests:
    suite: Suite
    variables: Mapping[str, object]  # all of the notebook's
    before: Mapping[str, object]  # as they were before the code ran
    _seconds: float = 0.0
    _uncopied: str = ""  # a variable that the tests use as it is, such as a connection

    def run(self, results: Collection[str]) -> Evidence:
        def work(runner: Runner) -> Evidence:
            namespace, started = self._namespace({}), time.monotonic()
            given = {name: self.variables[name] for name in results if name in namespace}
            report = JudgeReport(results=list(runner.run(self.suite, namespace)), warned=runner.warned)
            self._seconds = time.monotonic() - started
            edited = [name for name, value in given.items() if not same(value, namespace[name])]
            return replace(judged("", report, self.suite), edited=edited)

        return with_runner(work)

    def audit(self, results: dict[str, object], suggests: bool, settings: Settings) -> list[Finding]:
        """Run the tests on damaged copies of `results`. What they print or warn was shown the first time."""

        def unfinished(why: str) -> Finding:
            text = f"The tests have no score, since {why}."
            return RunWarning("unaudited", text) if settings.strict else Note(text)

        def work(runner: Runner) -> list[Finding]:
            def failures(values: dict[str, object]) -> Iterator[tuple[int, str]]:
                found = runner.run(self.suite, self._namespace(values))
                return ((result.line, result.case) for result in found if result.outcome == "failed")

            old = copies(self.before)
            kept = {name: old[name] for name in old if same(old[name], self.variables.get(name))}
            sources = {name if name in kept else f"before.{name}": old[name] for name in old}
            earlier = self.variables.get("before", SimpleNamespace(**old))
            namespace = self._namespace({"before": earlier} | kept | copies(results))
            seconds = max(SECONDS, settings.timeout) if settings.strict else SECONDS
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                warnings.showwarning = lambda *_, **__: None
                report = audit(
                    results,
                    sources,
                    namespace,
                    failures,
                    suggests=suggests,
                    thorough=settings.strict,
                    seconds=seconds,
                )
            if report.skipped:
                return [unfinished("the audit ran out of time")]
            return [strength_of(report), *weak_test_warnings(report.misses)] if report.tried else []

        if not results:
            return [unfinished("there is no data to damage, or too much to collect")]
        if why := "" if settings.strict else self._why_not_again(results):
            return [unfinished(f"{why}. `--strict` runs them again all the same")]
        return with_runner(work)

    def _why_not_again(self, results: Mapping[str, object]) -> str:
        if self._uncopied:
            return f"they use `{self._uncopied}`, which cannot be copied"
        if any(map(needs_spark, results.values())):
            return "each run of them is a job for Spark"
        return f"they take over {_SLOWEST_TESTS:g} s" if self._seconds > _SLOWEST_TESTS else ""

    def _namespace(self, results: dict[str, object]) -> dict[str, object]:
        """By the tests' words, since a condition such as "x > @limit" reads a variable too."""
        free = free_names(self.suite.source)
        names: dict[str, object] = {"expect": expect, "pytest": pytest, "approx": pytest.approx}
        for alias, module in conventional_imports(self.suite).items():
            with suppress(ImportError):
                names |= {alias: import_module(module)} if alias in free else {}
        if "before" in free:
            names["before"] = SimpleNamespace(**copies(self.before))
        for name in self.variables.keys() & set(words(self.suite.source)) - results.keys():
            names[name] = value = self.variables[name]
            if name in free and not (isinstance(value, ModuleType) or engine_of(value)):
                try:
                    refuse_backend(value)  # whose copy would not be connected
                    names[name] = copies({name: value})[name] if is_data(value) else copy.deepcopy(value)
                except Exception:  # a user's object can raise anything
                    self._uncopied = name
        return names | results

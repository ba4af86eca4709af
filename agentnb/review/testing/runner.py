"""Inline tests on real pytest. The supervisor lives inside a session, so each fork starts with one ready."""

import ast
import inspect
import linecache
import os
import sys
import traceback
import unittest
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import pytest

# The one private name: pytest has no public way to rewrite the asserts of source that is not a file.
from _pytest.assertion.rewrite import rewrite_asserts

from agentnb.cell.rewrite import as_in_a_notebook
from agentnb.cell.statements import definitions, is_check
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import FILENAME, parse
from agentnb.checks import ExpectationWarning
from agentnb.protocol.job import Fault
from agentnb.protocol.results import Result
from agentnb.review.testing.calls import WATCHER, with_watched_calls
from agentnb.review.testing.check_counter import COUNTER, CheckCounter, asserting_helpers, counted
from agentnb.review.testing.faults import LONGEST_MESSAGE, comparison, fault_of
from agentnb.review.testing.scores import SCORE, Scores, with_scores
from agentnb.values.packing.generated_code import CODE_FILENAME
from agentnb.values.scalars import show
from agentnb.values.table import as_table

# These capture what the code warns or logs, so each is loaded only once tests that need it are due.
_ON_DEMAND = {"warnings": "mark.filterwarnings", "logging": "caplog"}
_UNWANTED = ("cacheprovider", "faulthandler", "unraisableexception", "threadexception", *_ON_DEMAND)
_ARGUMENTS = ["-qq", "-s", "--tb=native", "--assert=plain", "--noconftest", "-c", os.devnull, "--rootdir=/"]
MODULE = "test_cell"
_NOTHING_CHECKED = Fault(["Skipped"], "it reached no check, as in a loop over nothing or a branch not taken")


def within_pytest(serve: Callable[["Runner"], None], *, is_interruptible: bool = False) -> None:
    """In the sandbox only the code can have raised a KeyboardInterrupt, so there it fails a check."""
    runner = Runner(serve, () if is_interruptible else (KeyboardInterrupt,))
    pytest.main([*_ARGUMENTS, *(f"-pno:{name}" for name in _UNWANTED)], plugins=[runner])


@dataclass(frozen=True)
class _Compiled:
    statement: ast.stmt
    code: CodeType
    is_check: bool


@cache
def _steps(source: str, is_watched: bool) -> list[_Compiled]:
    """Each top-level statement by itself, so that one failure hides no other."""
    tree, steps = parse(source), []
    helpers = asserting_helpers(tree)
    for statement, own in zip(tree.body, parse(source).body, strict=True):
        module = with_scores(counted(as_in_a_notebook(own), helpers))
        rewrite_asserts(module, source.encode())
        module = with_watched_calls(module, tree) if is_watched else module
        steps.append(_Compiled(statement, compile(module, FILENAME, "exec"), is_check(statement)))
    return steps


class _Statement(pytest.Item):
    def __init__(self, *, step: _Compiled, namespace: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._step = step
        self._namespace = namespace

    def runtest(self) -> None:
        try:
            exec(self._step.code, self._namespace)
        except AssertionError:
            if count := _count_false(self._step.statement, self._namespace):
                raise AssertionError(count) from None
            raise

    def repr_failure(self, *_: object, **__: object) -> str:
        return ""  # nobody reads it, and pytest would parse the source of every frame to write it


def _count_false(statement: ast.stmt, namespace: dict[str, Any]) -> str:
    """For `assert (...).all()`, of which pytest can only say that it was False."""
    match statement:
        case ast.Assert(ast.Call(ast.Attribute(flags, "all"), [], []), None):
            with suppress(Exception):
                truths = np.asarray(eval(ast.unparse(flags), namespace), dtype=bool)
                count = f"False for {truths.size - truths.sum():,} of {truths.size:,} values"
                return count + _offending(flags, truths, namespace)
    return ""


def _offending(flags: ast.expr, truths: Any, namespace: dict[str, Any]) -> str:
    """Quote the first values that `column.between(0, 1)` or `column > 0` is false of."""
    match flags:
        case ast.Call(ast.Attribute(tested)) | ast.Compare(tested, _, [ast.Constant() | ast.UnaryOp()]):
            with suppress(Exception):
                table = as_table(eval(ast.unparse(tested), namespace))
                if table and table.is_series and truths.shape == (table.rows,):
                    shown = dict.fromkeys(
                        show(table.at(0).cell(int(n))) for n in np.flatnonzero(~truths)[:20]
                    )
                    return f": {', '.join([*shown][:3])}"
    return ""


class Runner:
    """The pytest plugin."""

    def __init__(self, serve: Callable[["Runner"], None], caught: tuple[type[BaseException], ...]) -> None:
        self._serve, self._caught = serve, (*caught, pytest.exit.Exception)
        self._serial = count()
        self._checks, self._scores = CheckCounter(), Scores()
        self.warned: list[tuple[int, str]] = []  # by `expect(...).warn()`: the line and the text
        self._reports: list[tuple[str, BaseException | None]] = []

    def pytest_collection(self, session: pytest.Session) -> bool:
        self._session = session
        self._serve(self)
        return True  # or pytest would go on to collect the working folder

    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        return "", "", ""  # no dots in the job's output

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> list[str] | None:
        return comparison(left, right) if op == "==" else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        raised = call.excinfo.value if call.excinfo else None  # before pytest rewords a unittest skip
        report = yield
        # What a `TestCase` raised is only put there by pytest's own hook.
        self._reports.append((report.outcome, raised or (call.excinfo.value if call.excinfo else None)))
        return report

    def run(self, suite: Suite, namespace: dict[str, Any]) -> Iterator[Result]:
        """A result for each check, and for any other statement that fails. The visible tests come first.

        `namespace` is left as the tests left it.
        """
        linecache.cache[FILENAME] = (0, None, suite.source.splitlines(keepends=True), FILENAME)
        for source in filter(None, (suite.tests, suite.hidden)):
            # Dataclasses, pydantic and pickle look a class's module up by its name.
            module = sys.modules[MODULE] = ModuleType(MODULE)
            vars(module).update(
                namespace | {COUNTER: self._checks, SCORE: self._scores.__score__}, __name__=module.__name__
            )
            yield from self._run_part(source, module)
            namespace.update({name: v for name, v in vars(module).items() if not name.startswith("__")})

    def _run_part(self, source: str, module: ModuleType) -> Iterator[Result]:
        tests: dict[str, ast.stmt] = {}  # by name, since an input may be called `test_data` too
        waiting = []  # statements that have checked nothing, unless a test that they define does
        for step in _steps(source, WATCHER in vars(module)):
            before = dict(vars(module))
            item = _Statement.from_parent(self._session, name="statement", step=step, namespace=vars(module))
            result = self._run_item(item, None, step.statement.lineno)
            bound = {name: value for name, value in vars(module).items() if before.get(name) is not value}
            tests |= {
                name: step.statement for name in bound if _may_be_test(name, bound[name], step.statement)
            }
            if step.is_check and result.fault is _NOTHING_CHECKED:
                waiting.append(result)
            elif step.is_check or result.outcome == "failed":
                yield result
        self._load_plugins(source)
        results = self._run_tests(module, tests) if tests else []
        heard = {result.line for result in results}
        yield from [*results, *(result for result in waiting if result.line not in heard)]

    def _load_plugins(self, source: str) -> None:
        plugins = self._session.config.pluginmanager
        for name, sign in _ON_DEMAND.items():
            if sign in source and plugins.unblock(name):
                plugins.import_plugin(name)

    def _run_tests(self, module: ModuleType, tests: dict[str, ast.stmt]) -> list[Result]:
        """All at once, since pytest cannot be left with a fixture set up."""
        node = pytest.Module.from_parent(self._session, path=Path(f"/test_cell_{next(self._serial)}.py"))
        node.obj = module
        try:
            marks = getattr(module, "pytestmark", [])
            for mark in marks if isinstance(marks, list | tuple) else [marks]:
                node.add_marker(mark)
            named = ((top.name.partition("[")[0], top) for top in node.collect())
            items = [(name, item) for name, top in named if name in tests for item in _items(top)]
        except (Exception, pytest.fail.Exception) as error:
            return [Result(statement.lineno, "failed", fault=fault_of(error)) for statement in tests.values()]
        results = []
        for (name, test), following in zip(items, [*(item for _, item in items[1:]), None], strict=False):
            statement, case = tests[name], test.nodeid.partition(f"::{name}")[2]
            if getattr(statement, "name", "") != name:  # such as a test under an `if`
                case = f"  # {name}{case}"
            results.append(self._run_item(test, following, statement.lineno, case[:200]))
        return results

    def _note_warning(self, line: int, show: Callable[..., None], message: object, *where: object) -> None:
        if isinstance(message, ExpectationWarning):
            self.warned.append((line, str(message)[:LONGEST_MESSAGE]))
        else:
            show(message, *where)

    def _run_item(
        self, item: pytest.Item, following: pytest.Item | None, line: int, case: str = ""
    ) -> Result:
        self._reports.clear()
        self._scores.reached.clear()
        self._checks.count = 0 if _is_counted(item) else 1
        show = warnings.showwarning
        # scikit-learn pickles the filters for its worker processes, which cannot import agentnb's classes.
        warnings.filterwarnings("always", category=UserWarning, module=MODULE, append=True)
        warnings.showwarning = partial(self._note_warning, line, show)
        try:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
        except self._caught as error:
            self._reports.append(("failed", error))
        warnings.showwarning = show
        for outcome, raised in self._reports:
            # The tests may skip themselves; the code may not skip them.
            if outcome == "failed" or (outcome == "skipped" and _skipped_by_code(raised)):
                fault = (
                    fault_of(raised) if raised else Fault(["Failed"], "it was expected to fail, but passed")
                )
                return Result(line, "failed", case, fault)
        if any(outcome == "skipped" for outcome, _ in self._reports):
            return Result(line, "skipped", case)
        if not self._checks.count:
            return Result(line, "skipped", case, _NOTHING_CHECKED)
        return Result(line, "passed", case, reached=", ".join(self._scores.reached))


def _may_be_test(name: str, value: object, statement: ast.stmt) -> bool:
    if isinstance(value, type):
        return name.startswith("Test") or issubclass(value, unittest.TestCase)
    if not name.startswith("test") or not callable(value):
        return False
    if any(definition.name == name for definition in definitions(statement)) or hasattr(value, "pytestmark"):
        return True
    with suppress(TypeError, ValueError):  # `test_input = lambda n: ...` is a helper
        return bool(inspect.signature(value).bind() is not None)
    return False


def _is_counted(item: pytest.Item) -> bool:
    """A test that was written outside the cell, and inherited or imported, does not report its checks."""
    if not isinstance(item, pytest.Function):
        return True
    code = getattr(inspect.unwrap(item.function), "__code__", None)
    return code is not None and code.co_filename == FILENAME


def _items(node: pytest.Item | pytest.Collector) -> list[pytest.Item]:
    return [node] if isinstance(node, pytest.Item) else [i for child in node.collect() for i in _items(child)]


def _skipped_by_code(raised: BaseException | None) -> bool:
    skips = (pytest.skip.Exception, pytest.xfail.Exception, unittest.SkipTest)
    if not isinstance(raised, skips):
        return False  # an ordinary failure under the tests' own `xfail` mark
    if isinstance(raised.__context__, unittest.SkipTest):  # in a `TestCase`, pytest raises a skip of its own
        raised = raised.__context__
    frames = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(raised.__traceback__)]
    if FILENAME not in frames:
        return False  # a mark
    after_tests = frames[len(frames) - frames[::-1].index(FILENAME) :]
    return CODE_FILENAME in frames or any(
        "_pytest" not in filename and filename != unittest.case.__file__ for filename in after_tests
    )

"""Run looks as the cells of one notebook, and show the value of every expression."""

import ast
import codecs
import linecache
import os
import random
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import count
from typing import Any

from agentnb.guest.jobs.figures import Figures
from agentnb.guest.jobs.judge import summaries
from agentnb.guest.jobs.run_code import prepare, tables_at
from agentnb.guest.jobs.workspace import SetupError, Workspace
from agentnb.protocol.job import JobInputs, Report
from agentnb.protocol.looks import LookReport, RunLook, Scratch
from agentnb.record import ANSWER
from agentnb.review.testing.faults import fault_of
from agentnb.review.testing.runner import Runner
from agentnb.standins.guest.serve import answer_calls
from agentnb.values.describing.describe import printable
from agentnb.values.packing.generated_code import CODE_FILENAME

# A row is one line, with all its columns. A look can set other options.
_POLARS = {"FMT_MAX_COLS": 500, "FMT_MAX_ROWS": 50, "FMT_STR_LEN": 500, "TABLE_WIDTH": 30_000}
_PANDAS = {
    **dict.fromkeys(("max_columns", "max_colwidth", "max_seq_items", "max_info_columns"), 500),
    **{"max_rows": 200, "width": 30_000},
}


def scratch(job: Scratch, workspace: Workspace, _: Runner) -> Report:
    looks = _Looks(job, workspace)
    answer_calls(workspace, lambda look, blobs: looks.answer(look, blobs).dumps())
    return Report()


class _Looks:
    def __init__(self, job: Scratch, workspace: Workspace) -> None:
        self._job, self._workspace = job, workspace
        self._namespace: dict[str, Any] = {}
        self._numbers = count(1)
        self._output = os.dup(1)  # which a look may close or redirect
        self._is_pandas_set = False
        self._figures = Figures("")
        self._last: object = None

    def answer(self, look: RunLook, blobs: list[int]) -> LookReport:
        self._workspace.blobs.update(zip(look.keys, blobs, strict=True))
        try:
            self._namespace = self._namespace or self._start()
            for name, value in self._workspace.inputs(JobInputs(look.inputs)).items():
                self._namespace.setdefault(name, value)
        except SetupError as error:
            return LookReport(setup_error=str(error))
        start = os.fstat(self._output).st_size
        report = self._run(look.code)
        lines, characters = self._printed_since(start)
        return replace(report, lines=lines, characters=characters)

    def _start(self) -> dict[str, Any]:
        namespace = prepare(self._job.given, self._workspace)[1]
        os.environ.update({f"POLARS_{name}": str(value) for name, value in _POLARS.items()})
        random.seed(self._job.seed)
        import_module("numpy.random").seed(self._job.seed)
        namespace.setdefault("display", self._display)
        return namespace

    def _run(self, code: str) -> LookReport:
        filename = f"{CODE_FILENAME} {next(self._numbers)}"  # or an earlier look's lines would pass for its
        linecache.cache[filename] = (0, None, code.splitlines(keepends=True), filename)
        try:
            self._figures, self._namespace["__show__"] = Figures(code), self._show
            self._set_pandas(code)
            tree = ast.parse(code, filename)
            # A model that writes `df.head()` above `df.dtypes` means to see both.
            for statement in tree.body[:-1] if code.rstrip().endswith(";") else tree.body:
                if isinstance(statement, ast.Expr):
                    statement.value = ast.Call(ast.Name("__show__", ast.Load()), [statement.value], [])
            exec(compile(ast.fix_missing_locations(tree), filename, "exec"), self._namespace)
            has_value = tree.body and isinstance(tree.body[-1], ast.Expr) and self._last is not None
            return LookReport(
                summaries=summaries({ANSWER: self._last} if has_value and self._job.outlines else {})
            )
        except BaseException as error:
            return LookReport(fault=fault_of(error, filename), summaries=tables_at(error, code, filename))
        finally:
            self._last = None

    def _set_pandas(self, code: str = "") -> None:
        if not self._is_pandas_set and ("pandas" in sys.modules or "pandas" in code):
            self._is_pandas_set = True
            with suppress(ImportError):  # which the look will raise itself
                for name, value in _PANDAS.items():
                    import_module("pandas").set_option(f"display.{name}", value)

    def _show(self, value: object) -> None:
        self._display(value)
        self._last = value

    def _display(self, *values: object, **_: object) -> None:
        self._set_pandas()
        for value in map(self._figures.take, values):
            if value is not None:
                print(printable(value))

    def _printed_since(self, start: int) -> tuple[int, int]:
        """Count lines and characters."""
        offsets = range(start, os.fstat(self._output).st_size, 2**20)
        lines, characters, text = 0, 0, "\n"
        for text in codecs.iterdecode(
            (os.pread(self._output, 2**20, at) for at in offsets), "utf-8", "replace"
        ):
            lines, characters = lines + text.count("\n"), characters + len(text)
        return lines + (not text.endswith("\n")), characters

"""Run generated code as a notebook cell would, and encode what it made."""

import ast
import linecache
import math
import sys
import traceback
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from agentnb.cell.task import words
from agentnb.guest.jobs.edits import is_edited
from agentnb.guest.jobs.figures import Figures
from agentnb.guest.jobs.judge import any_failed, summaries
from agentnb.guest.jobs.module_state import ModuleState
from agentnb.guest.jobs.mutated import mutated
from agentnb.guest.jobs.patches import undoing_patches
from agentnb.guest.jobs.result_writer import ResultWriter
from agentnb.guest.jobs.workspace import SetupError, Workspace
from agentnb.protocol.job import JobInputs
from agentnb.protocol.results import ValueSummary
from agentnb.protocol.run_code import CodeReport, RunCode
from agentnb.record import ANSWER
from agentnb.review.damage.alter_inputs import altered
from agentnb.review.drift.survey import Survey
from agentnb.review.testing.faults import fault_of
from agentnb.review.testing.runner import Runner
from agentnb.review.tracing.calls import Watchers
from agentnb.review.tracing.start import tracing
from agentnb.standins import generators
from agentnb.values.comparing.compare import is_table
from agentnb.values.describing.describe import printable
from agentnb.values.lazy.tables import collect_results
from agentnb.values.packing.generated_code import CODE_FILENAME

MOST_FILES = 50


def run_code(job: RunCode, workspace: Workspace, runner: Runner) -> CodeReport:
    granted, namespace = prepare(job.given, workspace, job.altered)
    survey = Survey(job.code, namespace, job.kept, job.profiled) if job.traced else None
    report, values = _make(job, workspace, granted, namespace, survey.watchers if survey else {})
    report = replace(report, files_read=workspace.files_read())  # only now has a lazy result read its files
    if survey and not (report.fault or report.missing):
        report = replace(report, tables=survey.tables(report.files_read or ()))
    if not job.beside or report.fault or report.missing:
        return report
    workspace.enter(job.given)
    results = list(runner.run(job.suite, workspace.test_namespace(job.given, values)))
    report = replace(report, warned=runner.warned[:10])
    return replace(report, results=results, summaries=summaries(values) if any_failed(results) else [])


def _make(
    job: RunCode, workspace: Workspace, granted: set[Path], namespace: dict[str, Any], also: Watchers
) -> tuple[CodeReport, dict[str, object]]:
    """Run the code, and encode its results. They are returned too, for tests that run beside it."""
    figures, given = Figures(job.code), dict(namespace)
    start, seeds = ModuleState.read(), generators.read()
    wanted = [*job.kept, *[ANSWER] * bool(job.given.write)]
    traced = tracing(job.code, CODE_FILENAME.__eq__, namespace, wanted, also)
    with traced if job.traced else nullcontext() as trace:
        error = _execute(job, namespace, figures)
    drawn = figures.finish(namespace)
    files = workspace.written(granted)[:MOST_FILES]
    report = CodeReport(drawn=drawn, files=files, to_write=workspace.written_at(job.given.write, granted))
    report = replace(report, observations=trace.observations if trace else [])
    if error:
        report = replace(report, mutated=mutated(job, workspace, given))
        return replace(report, fault=fault_of(error), summaries=tables_at(error, job.code)), {}
    if missing := [name for name in job.outputs if name not in namespace]:
        return replace(report, missing=missing, mutated=mutated(job, workspace, given)), {}

    values = {name: namespace[name] for name in (*job.outputs, *job.optional) if name in namespace}
    edited = _edited(job, workspace, namespace)
    untouched = [n for n in given if namespace.get(n) is given[n] and n not in (*edited, *job.outputs)]
    report = replace(report, mutated=mutated(job, workspace, given, untouched))
    changed = {
        name: namespace[name] for name in (*edited, *job.overwrites, *job.untested) if name in namespace
    }
    try:
        collect_results(values | changed, job.room or math.inf)
    except Exception as failure:  # a lazy plan fails only now
        return replace(report, fault=fault_of(failure)), {}
    with open(workspace.result, "wb") as file:
        result = ResultWriter(file, job.room)
        outputs = [result.output(name, value, as_data=name == ANSWER) for name, value in values.items()]
        if any(output.name == ANSWER and output.inexact for output in outputs):
            _show(values[outputs.pop().name])
        edits = [result.edit(name, value) for name, value in changed.items() if job.room]
        made = result.borrow([*outputs, *edits], {**job.given.inputs, **values, **changed}, namespace)
        sealed = result.seal(start, generators.differing(generators.read(), seeds))
    report = replace(
        report, outputs=made[: len(outputs)], edited=edited, edits=made[len(outputs) :], sealed=sealed
    )
    return report, values


def results_of(job: RunCode, workspace: Workspace) -> dict[str, object]:
    """Run the code for its outputs themselves, whether or not they are data."""
    namespace = _namespace(workspace.inputs(job.given))
    if _execute(job, namespace, Figures(job.code)):
        raise RuntimeError("the code failed this time")
    return {name: namespace[name] for name in job.outputs}


def prepare(given: JobInputs, workspace: Workspace, alter: str = "") -> tuple[set[Path], dict[str, Any]]:
    """The granted files, and the namespace that the code runs in."""
    try:
        granted = workspace.enter(given, halve_files=bool(alter))
    except OSError as cause:
        raise SetupError(f"The sandbox cannot lay out its files: {cause}. Run `agentnb doctor`.") from None
    inputs = workspace.inputs(given)
    if alter:
        inputs = {name: altered(value, alter == "one") for name, value in inputs.items()}
    return granted, _namespace(inputs)


def _namespace(inputs: dict[str, object]) -> dict[str, Any]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    sys.path.append("")  # as in a notebook, a granted module can be imported
    vars(main).update(inputs)
    return vars(main)


def _execute(job: RunCode, namespace: dict[str, Any], figures: Figures) -> BaseException | None:
    """Run as a cell would be. Its last expression is printed, unless it is to come out as a result."""
    code = job.code
    linecache.cache[CODE_FILENAME] = (0, None, code.splitlines(keepends=True), CODE_FILENAME)

    def display(*values: object, **_: object) -> None:
        for value in values:
            _show(figures.take(value))

    namespace.setdefault("display", display)
    try:
        tree = ast.parse(code, CODE_FILENAME)
        last = tree.body[-1] if tree.body else None
        shown = ast.Expression(last.value) if isinstance(last, ast.Expr) and tree.body.pop() else None
        body = compile(tree, CODE_FILENAME, "exec")
        ending = compile(shown or "None", CODE_FILENAME, "eval")
        with undoing_patches():
            exec(body, namespace)
            value = eval(ending, namespace)
        if not code.rstrip().endswith(";") and (value := figures.take_last(value)) is not None:
            namespace[ANSWER] = value
            if ANSWER not in job.optional and not any(value is namespace.get(name) for name in job.outputs):
                _show(value)
    except BaseException as error:
        return error
    return None


def _show(value: Any) -> None:
    """Print a value with all its columns."""
    if value is not None:
        pandas = sys.modules.get("pandas")
        with (
            pandas.option_context("display.max_columns", 40, "display.width", 200)
            if pandas
            else nullcontext()
        ):
            print(printable(value))


def _edited(job: RunCode, workspace: Workspace, namespace: dict[str, Any]) -> list[str]:
    """The inputs that running this code in the notebook would change."""
    names = {name: key for name, key in job.given.inputs.items() if name not in job.outputs}
    pristine = workspace.inputs(replace(job.given, inputs=names))
    return [
        name for name, value in pristine.items() if name not in namespace or is_edited(value, namespace[name])
    ]


def tables_at(error: BaseException, code: str, filename: str = CODE_FILENAME) -> list[ValueSummary]:
    """The tables that the failing line names."""
    frames = [
        (f, line) for f, line in traceback.walk_tb(error.__traceback__) if f.f_code.co_filename == filename
    ]
    if not frames:
        return []
    frame, line = frames[-1]
    visible = frame.f_globals | dict(frame.f_locals)
    names = words(code.split("\n")[line - 1])
    return summaries({name: visible[name] for name in names if is_table(visible.get(name))})

"""`%%check`: watch the user's own code run, and show what is made of it."""

import ast
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from agentnb.cell.check import CheckCell, earlier_names
from agentnb.cell.syntax import bound_names, free_names, tree_of
from agentnb.errors import AgentError
from agentnb.notebook.history import CheckFailed
from agentnb.notebook.place import Place
from agentnb.notebook.session import Session
from agentnb.notebook.views import view_for
from agentnb.record import Run
from agentnb.review.drift.survey import Survey
from agentnb.review.tracing.start import tracing
from agentnb.run.check import OwnStep, refused, run_check
from agentnb.settings import Settings
from agentnb.steps.changes import Content
from agentnb.steps.lineage import Lineage
from agentnb.values.comparing.compare import is_table, same
from agentnb.values.copies import copies


@contextmanager
def checking(session: Session, cell: CheckCell, filename: str, place: Place) -> Iterator[None]:
    """The code runs at the `yield`. What it raises goes through untouched."""
    flags, suite, tree, names = cell.flags(), cell.suite(), tree_of(cell.python), session.shell.user_ns
    settings, started = Settings.load(flags.settings), time.monotonic()
    _refuse_mistakes(cell, tree, bool(suite), names)

    def show(run: Run) -> None:
        view_for(session.shell).finish(replace(run, seconds=time.monotonic() - started))

    variables, lineage = session.namespace.variables()[0], Lineage(tree.body, names, whole=True)
    # An array has no ledger, and may be mapped from a file that is too large to copy.
    tables = (name for name in sorted(lineage.read) if is_table(variables.get(name)))
    read = [name for name in tables if not isinstance(variables[name], np.ndarray)]
    before = _copies([*read, *earlier_names(suite)], variables)
    source = cell.python if tree.body else suite.source
    survey = Survey(source, variables, {*lineage.written})
    where, compare = session.checks.enter(source, variables, place, settings)
    step = OwnStep(cell, suite, where, before, [name for name in read if name in before])
    del variables  # so that the code can free them

    # Drift in a variable is known before anything is bound or written. That in a file is not.
    if tree.body and not flags.no_raise and (early := compare(survey.tables())).refusal:
        show(run := refused(step, early))
        raise CheckFailed(f"The code was not run: {run.reason}.", run, {}, {})
    tested = [name for name in free_names(suite.source) if name in {*lineage.written, *bound_names(tree)}]
    with tracing(cell.python, filename.__eq__, names, tested, survey.watchers) as trace:
        yield
    variables, imports = session.namespace.variables()
    variables |= {alias: names[alias] for alias in imports}
    # A function may have changed a table, and `df.sort()` may not have.
    changed = {name: old for name, old in before.items() if not same(old, variables.get(name, old))}
    made = {*bound_names(tree), *changed, *(name for name in lineage.written if name not in before)}
    sources = {name: lineage.sources(name, name in lineage.written) for name in variables if name in made}
    step = replace(step, variables=variables, made=sources, observations=trace.observations)
    run = run_check(step, compare(survey.tables()), settings)
    session.shell.events.trigger("post_execute")  # which shows the code's figures, above the report
    show(run)
    if run.stop != "pass":
        left: dict[str, object] = {name: Content.of(variables[name]) for name in changed}
        error = CheckFailed(_why(run), run, changed, left)
        if not flags.no_raise or run.stop == "interrupt":
            raise error
        session.history.unraised = error


def _refuse_mistakes(cell: CheckCell, tree: ast.Module, has_tests: bool, names: Mapping[str, object]) -> None:
    if not (tree.body or has_tests):
        raise AgentError("The cell is empty. Write your code, then `---`, then the tests.")
    if cell.code.lstrip().startswith("%%"):
        raise AgentError(
            "No cell magic can stand under `%%check`. Put `%%time` above it, or use a line magic."
        )
    if "expect" in free_names(cell.python) and "expect" not in names:
        raise AgentError("`expect` stands among the code. Put a line `---` above the tests.")


def _copies(names: list[str], variables: Mapping[str, object]) -> dict[str, object]:
    kept: dict[str, object] = {}
    for name in names:
        with suppress(Exception):  # it does not exist, or cannot be copied: a test of `before` will say so
            kept |= copies({name: variables[name]})
    return kept


def _why(run: Run) -> str:
    """It holds no data, since a later agent cell may be told of it."""
    if run.status == "passed":
        return "Interrupted while the tests were being audited. They had passed."
    advice = " The variables are as the code left them." if run.code else ""
    if run.code and run.best and run.best.failed_checks:
        advice += " `%agent fix` has a model mend it."
    return f"{run.reason[:1].upper()}{run.reason[1:].rstrip('.')}.{advice}"

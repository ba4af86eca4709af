"""Compare what a pass has read with its step's baseline. It needs no sandbox and no model."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.record import RunWarning, Signature, Step
from agentnb.review.drift.changes import Change
from agentnb.review.drift.compare import baseline_of, compare
from agentnb.run.request import Request
from agentnb.run.secrets import filter_of, secrets_of
from agentnb.settings import Settings, is_attended, is_on
from agentnb.state import Finding, Note, Progress, Review
from agentnb.steps.baseline import (
    ACCEPT_VARIABLE,
    Baseline,
    Owner,
    find_baseline,
    left_behind,
    new_baseline,
    stored_baselines,
)
from agentnb.steps.notebook_name import notebooks
from agentnb.steps.query import Variables
from agentnb.steps.store import is_verifying
from agentnb.text.phrases import clip, digest, joined
from agentnb.values.describing.table_profile import TableProfile
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.interface import Verifier

_MOST_LINES = 12
_HOW = "`%agent accept` or `agentnb verify --accept`"
_MISSING = "This step has no baseline, so drift in its tables would go unnoticed. {} stores one."

# What Accept would store, by a run's handle, for each step that has run in this kernel. The latest is last.
_waiting: dict[str, Callable[[], Baseline] | None] = {}
_groups: dict[str, Sequence[str]] = {}  # a plan's handle → those of its steps
_claimed: dict[str, Path] = {}  # each one's baseline


@dataclass(frozen=True)
class Drift:
    findings: list[Finding] = field(default_factory=list)
    refusal: str = ""  # why the run must end with the stop "drift"
    commit: Callable[[], Sequence[Finding]] = list  # stores a first baseline, once the pass stands


def check_drift(
    tables: Sequence[TableProfile], request: Request, handle: str, settings: Settings, code: str = ""
) -> Drift:
    """`handle` is what `%agent accept` takes for this run. `code` names a step whose task has no words.

    Of `request` it uses `task` (text, inputs, outputs), and what says which step this is.
    """
    _waiting.pop(handle, None)
    _waiting[handle] = None
    _groups.pop(handle, None)
    notes: list[Finding] = [
        Note(clip(f"{table.name} is not watched for drift, since {table.problem}.", 400))
        for table in tables
        if table.problem
    ]
    if not (tables := [table for table in tables if not table.problem]):
        return Drift(notes)
    notebook, other_notebooks = notebooks(settings.store) if request.step else ("", set())
    me, twins = _owner(tables, request, code, notebook)
    known, is_job = stored_baselines(settings.store, other_notebooks), is_verifying() or not is_attended()
    found = find_baseline(known, me, tables, request.cells, twins)
    is_left = not found
    if found:
        _claimed[handle] = found.path
    elif is_job and request.step:
        taken = {path for other, path in _claimed.items() if other != handle}
        found = left_behind([b for b in known if b.path not in taken and b.owner.source not in twins], tables)
    own_filter = cache(lambda: filter_of(request.task, settings, secrets_of(request.task, settings)))

    def mask(text: str) -> str:
        return own_filter().mask(text)

    def renewed() -> Baseline:
        kept = baseline_of(tables, mask)
        own = found if found and not found.is_borrowed else new_baseline(settings.store, me, kept)
        _claimed[handle] = own.path
        owner = replace(me, cell=me.cell or own.owner.cell, notebook=me.notebook or own.owner.notebook)
        return Baseline(own.path, owner, kept)

    def without_baseline() -> Drift:
        if accepts or may_write:
            said = [Note("This step had no baseline. Later runs are compared with today's tables.")]
            return Drift(notes, commit=lambda: _save(renewed()) or said * is_job)
        _waiting[handle] = renewed
        missing = _MISSING.format("`agentnb verify --accept`" if is_verifying() else "`%agent accept`")
        return Drift([*notes, RunWarning("no-baseline", missing) if is_verifying() else Note(missing)])

    accepts, may_write = is_on(ACCEPT_VARIABLE), not (settings.offline or is_verifying())
    if not found:
        return without_baseline()
    if found.problem:
        message = (
            f"The baseline {found.path} was not used: {found.problem}. Restore it, or accept today's tables."
        )
        refusal = f"its baseline {found.path} cannot be used"
    elif (comparison := compare(found.tables, tables, mask)).changes:
        message = _message(comparison.changes)
        subjects = list(dict.fromkeys(change.subject for _, change in comparison.changes if change.matters))
        refusal = f"there is drift in {joined(subjects)}" if subjects else ""
    elif is_left:
        return without_baseline()
    else:
        # Code that is the user's own has no entry, by which a job would know it again once it is edited.
        owner = me if code and me.cell else replace(found.owner, notebook=me.notebook or found.owner.notebook)
        whole = replace(found, tables=comparison.completed, owner=found.owner if found.is_borrowed else owner)
        is_due = whole != found and (accepts or may_write)
        return Drift(notes, commit=partial(_save, whole) if is_due else list)
    if accepts:
        return Drift([*notes, RunWarning("accepted", message)], commit=lambda: _save(renewed()))
    _waiting[handle] = renewed
    if not request.step:  # a script may never look at the run's warnings
        logging.getLogger("agentnb").warning("Drift: %s", mask(message))
    is_stopped = refusal and is_job
    refusal += "" if code else ", so nothing was bound or written"  # the user's own code may have run
    refusal = f"{refusal}. If the data is right, use {_HOW}"
    return Drift([*notes, RunWarning("drift", message)], refusal if is_stopped else "")


def accept(step: str) -> str:
    """Make the tables of a step's last run its baseline, and say so. By default it is the last step."""
    if not _waiting or (step and step not in _waiting):
        raise AgentError(
            f"No step{f' {step}' * bool(step)} has passed its checks in this kernel. Run its cell first."
        )
    step, saved = step or next(reversed(_waiting)), []
    for handle in _groups.get(step, [step]):
        if renewed := _waiting.get(handle):
            if failed := _save(baseline := renewed()):
                raise AgentError(failed[0].message)
            _waiting[handle] = None
            saved.append(str(Path(*baseline.path.parts[-3:])))
    if not saved:
        return "That run has no drift to accept."
    return f"Accepted. Later runs are compared with today's tables, in {joined(saved)}."


def group(handle: str, steps: Sequence[str]) -> None:
    """Have Accept for a plan, which is now the last run, stand for Accept for each of its steps."""
    _waiting.pop(handle, None)
    _waiting[handle], _groups[handle] = None, steps


class DriftWatch:
    """A verifier whose review of a pass also compares the tables that it read with the baseline."""

    def __init__(
        self,
        verifier: Verifier[CodeVerdict],
        request: Request,
        step: Step,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self.identity, self.verify, self._review = verifier.identity, verifier.verify, verifier.review
        self._request, self._step, self._settings, self._progress = request, step, settings, progress

    def review(self, passed: CodeVerdict) -> Review:
        review, sampled = self._review(passed), passed.tests.sandbox.uploads.sampled
        # Under `--sample` the rows are those of the user's table. Of one in a dict they are not known.
        tables = [
            replace(table, rows=sampled.get(table.name)) if table.name.partition("[")[0] in sampled else table
            for table in passed.execution.outcome.report.tables
        ]
        step = self._request.step and replace(self._request.step, id=self._step.id)
        request = replace(self._request, task=passed.tests.task, step=step)
        drift = check_drift(tables, request, self._step.id, self._settings)

        def commit() -> None:
            review.commit()
            for finding in drift.commit():
                self._progress(finding)

        return replace(
            review, findings=[*drift.findings, *review.findings], drift=drift.refusal, commit=commit
        )


def _owner(
    tables: Sequence[TableProfile], request: Request, code: str, notebook: str
) -> tuple[Owner, set[str]]:
    """Also give the sources of the other cells with these words, where there are no ids to tell them by."""
    task = request.task
    words = digest((task.text or code).split())
    if not request.step:
        return Owner(words), set()

    def source(of: Signature) -> str:
        return digest([of.origin, of.grants]) if of.origin or of.grants else ""

    names = [table.name for table in tables if table.name in task.inputs]
    origin, paths = map(
        Variables({}, {}, request.maker, ()).origin,
        (names, {n for g in task.path_grants for n in g.variables}),
    )
    mine, outputs = replace(request.signature, origin=origin), sorted({*task.outputs, *task.maybe_outputs})
    twins = {
        source(e.signature) for e in request.others if e.signature and e.task.split() == task.text.split()
    }
    me = Owner(
        words,
        request.step.id,
        request.step.cell,
        notebook,
        source(mine),
        digest(outputs) if outputs else "",
        paths,
        request.occurrence,
    )
    return me, twins - {""}


def _message(changes: Sequence[tuple[str, Change]]) -> str:
    """Those that matter come first."""
    ranked = sorted(changes, key=lambda pair: not pair[1].matters)
    lines = [
        clip(f"In {table}, {change.subject} {change.text}.", 600) for table, change in ranked[:_MOST_LINES]
    ]
    more = [f"And {len(changes) - len(lines):,} more."] if len(changes) > len(lines) else []
    return "\n".join([*lines, *more])


def _save(baseline: Baseline) -> list[RunWarning]:
    try:
        baseline.save()
    except OSError as error:
        advice = "Set `store` to a folder that you can write."
        return [RunWarning("store", f"{baseline.path} could not be saved ({error.strerror}). {advice}")]
    return []

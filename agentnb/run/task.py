"""Setting up a run for a task, whose answer is code or a document."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from agentnb.agent.replies import UnusableReply
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names
from agentnb.cell.task import Task
from agentnb.cell.variables import refuse_misspelt_names
from agentnb.errors import AgentError
from agentnb.record import Run
from agentnb.run.grants import refuse_ungranted_files
from agentnb.run.recall import Recalled, recall
from agentnb.run.request import Request
from agentnb.run.second_opinion import Consultation
from agentnb.run.start import Services, Setup, start
from agentnb.sandbox.client import SandboxClient
from agentnb.sandbox.uploads import load
from agentnb.settings import Settings
from agentnb.state import Note, Placed, Stopped, TestsChosen, Watcher
from agentnb.steps.entry import Entry
from agentnb.steps.store import Store, is_verifying
from agentnb.values.text import quoted
from agentnb.verifiers.code import draft
from agentnb.verifiers.code.audit_cache import AuditCache
from agentnb.verifiers.code.own_objects import how_to_change
from agentnb.verifiers.code.sampled import sample_warnings
from agentnb.verifiers.code.verifier import CodeVerifier
from agentnb.verifiers.document.verifier import DocumentVerifier, document_spec, store_of
from agentnb.verifiers.inline_tests import InlineTests, used_imports


def run_task(request: Request, settings: Settings, watch: Watcher | None = None) -> Run:
    task = request.task
    spec = document_spec(task, request.produce, request.verifier) if request.produce else None
    if task.suite and not (task.outputs or _checks_a_file(task)):
        raise AgentError(_no_output(task))
    if request.missing_tests == "draft" and not (task.outputs or task.maybe_outputs):
        raise AgentError("The task names no result to write tests for. Put a new name in backticks.")
    refuse_ungranted_files(task)
    sample = None if spec else settings.sample  # a document is written from the inputs themselves
    uploads = load({**task.inputs, **task.hidden_inputs}, task.files, settings.max_input, sample=sample)
    run = Run(
        task.text,
        spec.kind if spec else "code",
        input_names=list(task.inputs),
        earlier_results=list(request.earlier_results),
    )

    def set_up(services: Services) -> Setup:
        model, progress = services.model, services.progress
        for name, carried in uploads.carried.items():
            progress(Note(f"`{name}` took along {', '.join(quoted(carried))}."))
        for finding in (*request.findings, *sample_warnings(uploads.inputs, uploads)):
            progress(finding)
        store = Store(
            settings.store, progress, store_of(task, settings.store, model.sharing) if spec else None
        )
        known = recall(request, run.kind, store, settings)
        sandbox = cache(partial(services.sandbox, uploads, task.hosts))
        if (
            (other := known.if_it_crashes)
            and other.entry
            and _crashes(other.entry, task, sandbox(), services)
        ):
            known = other
        if known.entry:
            model.filter.note_written(f"{known.entry.code}\n{known.entry.tests}")
        progress(Placed(known.step))
        for note in known.notes:
            progress(Note(note))
        if known.refusal:
            raise known.refusal
        sign, save = known.sign, partial(_save, store, request, known)
        if spec:
            tests = InlineTests(task, sandbox()) if task.suite else None
            progress(_tests_chosen(task, "user"))
            return Setup(
                DocumentVerifier(task, spec, tests, model, progress),
                known.start,
                known.guidance,
                sign=sign,
                save=save,
            )
        if not known.entry:
            refuse_misspelt_names(task)
        tests = _code_tests(request, known.entry, sandbox(), services)
        verifier = CodeVerifier(tests, model, settings, progress, audits=_audit_cache(services))
        if settings.second_opinion:
            stored = (
                known.entry.second if known.entry and known.start and known.start.origin == "replay" else ""
            )
            second = Consultation(tests, services, known.guidance.hint, stored)
            verifier = CodeVerifier(tests, model, settings, progress, second.compare, _audit_cache(services))
        return Setup(verifier, known.start, known.guidance, verifier.look, sign, save)

    return start(run, set_up, settings, watch, task)


def _crashes(entry: Entry, task: Task, sandbox: SandboxClient, services: Services) -> bool:
    untested = replace(task, suite=Suite(), context=replace(task.context, stored=entry.inferred))
    verifier = CodeVerifier(
        InlineTests(untested, sandbox), services.model, services.settings, services.progress
    )
    return not verifier.verify(entry.code, []).attempt.passed


def _audit_cache(services: Services) -> AuditCache | None:
    """Where the audit decides a verdict, or CI relies on it, it is run and not read from a file."""
    settings = services.settings
    if not settings.audit or settings.strict or is_verifying():
        return None
    return AuditCache(Path(settings.store, "audits"), services.model.filter.mask, read_only=settings.offline)


def _save(store: Store, request: Request, known: Recalled, passed: Run) -> None:
    """A retry that mends a failed cell becomes that cell's code too, or Run All would stop above it."""
    entry = Entry.of(passed)
    if not known.is_borrowed(entry):
        store.save(entry, known.query.may_replace, known.outgrown_by(entry))
    if request.retry and request.retry.repairs and entry.signature:
        mended = replace(entry, step=request.retry.repairs, signature=replace(entry.signature, hints=[]))
        store.save(mended, replace(known.query, step=mended.step).may_replace)


def _code_tests(
    request: Request, known: Entry | None, sandbox: SandboxClient, services: Services
) -> InlineTests:
    """The user's tests; else those that the model wrote before; else new ones, if a result has a name."""
    task = request.task
    task = replace(task, context=replace(task.context, stored=known.inferred if known else ()))
    if not task.suite and request.missing_tests != "skip" and (task.outputs or task.maybe_outputs):
        if known and known.tests_by == "model":
            with suppress(UnusableReply):
                task = draft.adopt(task, known.tests)
        ran_unchecked = known and known.tests_by == "nobody" and services.settings.offline
        try:
            if not task.suite and not ran_unchecked:
                task = draft.draft_tests(task, services.model, sandbox, services.progress)
        except Stopped as stopped:
            if stopped.stop != "no-answer" or request.missing_tests == "draft":
                raise
            services.progress(Note(f"The model could not draft tests: {stopped}."))
    services.progress(
        _tests_chosen(task, "user" if request.task.suite else "model" if task.suite else "nobody")
    )
    if request.missing_tests == "draft":
        raise Stopped("drafted", "tests drafted, and no code written yet")
    return InlineTests(task, sandbox)


def _tests_chosen(task: Task, by: Literal["user", "model", "nobody"]) -> TestsChosen:
    return TestsChosen(
        task.suite.tests.strip(), task.suite.hidden.strip(), by, list(task.outputs), used_imports(task)
    )


def _checks_a_file(task: Task) -> bool:
    return any(path in task.suite.source for path in task.writes)


def _no_output(task: Task) -> str:
    used = [name for name in free_names(task.suite.source) if name in task.inputs]
    asked = [
        name for name in used if re.search(rf"\b(as|into|called|named) (an? \w+ )?`?{name}\b", task.text)
    ]
    name = [*asked, *used, "NAME"][0]
    return f"No output: the tests only use names that exist; {how_to_change(name, task.inputs.get(name))}."

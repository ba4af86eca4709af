"""Setting up a run for a task, whose answer is code or a document."""

from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial
from typing import Literal

from agentnb.agent import drafter
from agentnb.agent.agent import Agent
from agentnb.agent.briefs import CodeBrief, DocumentBrief
from agentnb.agent.replies import UnusableReply
from agentnb.agent.review import Reviewer
from agentnb.agent.step_reports import screened
from agentnb.cell.mentions import spoken_words
from agentnb.cell.named_paths import tested_paths
from agentnb.cell.suite import Suite
from agentnb.cell.syntax import free_names
from agentnb.cell.task import Task
from agentnb.cell.variables import refuse_misspelt_names
from agentnb.context.documents import store_of
from agentnb.errors import AgentError
from agentnb.record import READING, Run, RunWarning
from agentnb.run.after_pass.drift import DriftWatch
from agentnb.run.after_pass.second_opinion import Consultation
from agentnb.run.after_pass.suggest import suggest
from agentnb.run.grants import refuse_ungranted_files
from agentnb.run.recall import Recalled, recall
from agentnb.run.request import Request
from agentnb.run.start import Services, Setup, start
from agentnb.sandbox.client import SandboxClient
from agentnb.sandbox.uploads import load
from agentnb.settings import Settings
from agentnb.state import Budget, Clarified, Note, Placed, Stopped, TestsChosen, Watcher
from agentnb.steps.entry import Entry
from agentnb.steps.store import Store, is_verifying
from agentnb.text.phrases import quoted
from agentnb.values.packing.pack import importable
from agentnb.verifiers.code.audit_cache import AuditCache, AuditFinding
from agentnb.verifiers.code.own_objects import how_to_change
from agentnb.verifiers.code.sampled import sample_warnings
from agentnb.verifiers.code.verifier import CodeVerdict, CodeVerifier
from agentnb.verifiers.document.verifier import DocumentSpec, DocumentVerifier, document_spec
from agentnb.verifiers.inline_tests import InlineTests, used_imports
from agentnb.verifiers.interface import Verifier
from agentnb.workspace.scratchpad import Scratchpad
from agentnb.workspace.workspace import Workspace
from agentnb.writing.write import FileWriter, refuse_to_overwrite
from agentnb.writing.written import WrittenFiles

TestsBy = Literal["user", "model", "nobody"]
_NOTHING_TO_TEST = "The task names no result to write tests for. Put a new name in backticks."


def run_task(
    request: Request, settings: Settings, watch: Watcher | None = None, budget: Budget | None = None
) -> Run:
    """`budget` is one that the run shares with others."""
    task = request.task
    spec = document_spec(task, request.produce, request.verifier) if request.produce else None
    if task.suite and not has_output(task):
        raise AgentError(_no_output(task))
    if request.missing_tests == "draft" and not (task.outputs or task.maybe_outputs):
        raise AgentError(_NOTHING_TO_TEST)
    sample = None if spec else settings.sample  # a document is written from the inputs themselves
    with importable(settings.packages):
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
        if entry := known.entry:
            model.filter.note_written("\n".join([entry.code, entry.tests, *(r.code for r in entry.readings)]))
        progress(Placed(known.step))
        progress(Clarified([*known.guidance.clarifications]))
        for note in known.notes:
            progress(Note(note))
        if known.refusal:
            raise known.refusal
        if not known.entry:  # else the file may be one that the code writes, once it is inserted
            refuse_ungranted_files(task)
        if spec:
            setup = _for_document(task, spec, sandbox() if task.suite else None, known, services)
        else:
            if not (known.entry or request.is_planned):
                refuse_misspelt_names(task)
            setup = _for_code(request, sandbox(), known, services)
        saving = None if request.only_words else partial(save, store, request, known)
        screen = partial(screened, task, model) if request.is_planned and not settings.offline else None
        return replace(setup, start=known.start, sign=known.sign, save=saving, screen=screen)

    return start(run, set_up, settings, watch, task, uploads.passwords, budget)


def _for_document(
    task: Task, spec: DocumentSpec, sandbox: SandboxClient | None, known: Recalled, services: Services
) -> Setup:
    model, tests = services.model, InlineTests(task, sandbox) if sandbox else None
    services.progress(_tests_chosen(task, "user"))
    agent = Agent(model, DocumentBrief(model, task, spec), known.guidance)
    return Setup(agent, Workspace(DocumentVerifier(task, spec, tests, model.sharing)))


def _for_code(request: Request, sandbox: SandboxClient, known: Recalled, services: Services) -> Setup:
    model, settings, progress = services.model, services.settings, services.progress
    stored = [*request.task.context.stored, *(known.entry.inferred if known.entry else ())]
    asked = replace(request.task, context=replace(request.task.context, stored=stored))
    asked = replace(asked, only_named=known.only_named)
    if known.entry and not asked.suite:  # its code has settled which new names are results, and no columns
        results = [name for name in known.entry.own_outputs if name not in asked.outputs]
        asked = replace(asked, maybe_outputs=tuple(dict.fromkeys([*results, *asked.maybe_outputs])))
    task = asked if asked.suite else _with_tests(asked, request, known.entry, sandbox, services)
    by: TestsBy = "user" if asked.suite and not asked.suite.is_models else "model" if task.suite else "nobody"
    progress(_tests_chosen(task, by))
    if request.missing_tests == "draft":
        raise Stopped("drafted", "tests drafted, and no code written yet")

    tests = InlineTests(task, sandbox)
    verifier = CodeVerifier(tests, settings, progress, _audit_cache(services), services.results(known.name))
    scratchpad = services.stack.enter_context(closing(Scratchpad(task, sandbox, settings)))

    def redraft(why: str) -> str:
        disputed = task.suite.tests.strip()
        verifier.task = drafter.draft_tests(asked, model, sandbox, disputed, why)
        progress(_tests_chosen(verifier.task, by))
        progress(RunWarning("disputed", f"The model disputed its tests, and they were drafted again: {why}"))
        return verifier.task.suite.tests.strip()

    brief = CodeBrief(model, verifier, by, only_words=request.only_words, needs_code=known.needs_code)
    writing = _writing(verifier, known, services) if task.write else verifier
    workspace = Workspace(DriftWatch(writing, request, known.step, settings, progress), scratchpad)
    workspace.has_timed_out = bool(known.start and known.entry and known.entry.timed_out)
    return Setup(
        Agent(model, brief, known.guidance, settings.max_looks),
        workspace,
        reviewer=Reviewer(model, has_users_tests=by == "user", may_revise=not task.hosts),
        redraft=redraft if task.suite and not asked.suite else None,
        consult=Consultation(tests, services, known).compare if settings.second_opinion else None,
        suggest=partial(suggest, asked, known.guidance, services) if settings.suggest else None,
    )


def _writing(verifier: CodeVerifier, known: Recalled, services: Services) -> Verifier[CodeVerdict]:
    task = verifier.task
    words = services.secrets.mask(task.text).partition(f"\n{READING}")[0]  # a reading is the same step
    files = WrittenFiles(services.settings.store, known.step, words, task.write)
    if not known.start:
        refuse_to_overwrite(files)
    return FileWriter(verifier, files, services.progress)


def _crashes(entry: Entry, task: Task, sandbox: SandboxClient, services: Services) -> bool:
    untested = replace(task, suite=Suite(), context=replace(task.context, stored=entry.inferred))
    verifier = CodeVerifier(InlineTests(untested, sandbox), services.settings, services.progress)
    return not verifier.verify(entry.code, []).attempt.passed


def _audit_cache(services: Services) -> AuditCache | None:
    """Where the audit decides a verdict, or CI relies on it, it is run and not read from a file."""
    settings = services.settings
    if not settings.audit or settings.strict or is_verifying():
        return None
    return services.cache("audits", list[AuditFinding])


def save(store: Store, request: Request, known: Recalled, passed: Run) -> None:
    """A retry that mends a failed cell becomes that cell's code too, or Run All would stop above it."""
    entry = Entry.of(passed)
    if known.stored and known.stored.code == entry.code:
        entry = entry.with_readings_of(known.stored)
    if not known.is_borrowed(entry):
        store.save(entry, known.query.may_replace, known.outgrown_by(entry))
    if request.retry and request.retry.repairs and entry.signature:
        mended = replace(entry, step=request.retry.repairs, signature=replace(entry.signature, hints=[]))
        store.save(mended, replace(known.query, step=mended.step).may_replace)


def _with_tests(
    task: Task, request: Request, known: Entry | None, sandbox: SandboxClient, services: Services
) -> Task:
    """Add the tests that the model wrote before, or else new ones, if a result has a name."""
    if request.missing_tests == "skip" or not (task.outputs or task.maybe_outputs):
        return task
    if known and known.tests_by == "model" and not known.own_tests:
        with suppress(UnusableReply):
            return drafter.adopt(task, known.tests)
    if known and known.tests_by == "nobody":
        if not (task.outputs or known.own_outputs) and (known.code or not request.retry):
            return drafter.without_result(task)
        if services.settings.offline:
            return task
    try:
        drafted = drafter.draft_tests(task, services.model, sandbox)
    except Stopped as stopped:
        if stopped.stop != "no-answer" or request.missing_tests == "draft":
            raise
        services.progress(Note(f"The model could not draft tests: {stopped}."))
        return task
    if not drafted.suite and request.missing_tests == "draft":
        raise AgentError(_NOTHING_TO_TEST)
    return drafted


def _tests_chosen(task: Task, by: TestsBy) -> TestsChosen:
    return TestsChosen(
        task.suite.tests.strip(), task.suite.hidden.strip(), by, list(task.outputs), used_imports(task)
    )


def has_output(task: Task) -> bool:
    """Say whether its tests check anything that the code makes: a variable or a file."""
    variables = (name for grant in task.path_grants if grant.flag == "--write" for name in grant.variables)
    written = (*(path.rstrip("/") for path in task.write), *variables)
    return bool(task.outputs or any(path in task.suite.source for path in written) or tested_paths(task))


def _no_output(task: Task) -> str:
    used = [name for name in free_names(task.suite.source) if name in task.inputs]
    names = (spoken_words(task.text, used) or used or ["NAME"])[-3:]
    ways = "; ".join(how_to_change(name, task.inputs.get(name)) for name in names)
    return f"No output: the tests only use names that exist; {ways}. To keep a file, add `--write PATH`."

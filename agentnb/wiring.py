"""From a task and settings to a finished run: a model, a verifier and the store, handed to the loop."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from agentnb.errors import AgentError
from agentnb.journal import Journal, Stopped, Watcher
from agentnb.loop import loop
from agentnb.model.author import Model, Writer
from agentnb.model.client import api_key
from agentnb.model.replies import Unusable
from agentnb.record import Attempt, Run
from agentnb.sandbox import cargo
from agentnb.sandbox.egress import destination
from agentnb.sandbox.lease import Lease, lease
from agentnb.settings import Settings
from agentnb.store import Entry, Store, Wanted
from agentnb.task import Task
from agentnb.verify import draft
from agentnb.verify.code import CodeVerifier
from agentnb.verify.document import DocumentVerifier, Kind, store_of
from agentnb.verify.inline import InlineTests, used_imports
from agentnb.verify.rules import Rule, rules_of


@dataclass(frozen=True)
class Request:
    task: Task
    missing_tests: Literal["write", "draft", "skip"] = "write"  # "draft" stops once they are written
    produce: str = ""  # a kind of document, or "auto"; else the answer is code
    verifier: object = None
    earlier: Run | None = None  # to carry on from
    hint: str = ""


def grant(task: Task, files: Sequence[str], env: Sequence[str], hosts: Sequence[str]) -> Task:
    """The task with these files, variables and destinations granted to it."""
    for name in env:
        if name not in os.environ:
            shown = name.partition("=")[0]
            raise AgentError(
                f"`--env` takes the name of a variable that is set. Set {shown} first, with %env."
            )
    return replace(
        task, files=tuple(cargo.find_files(files)), env=tuple(env), hosts=tuple(map(destination, hosts))
    )


@contextmanager
def journal_of(
    run: Run, settings: Settings, watch: Watcher | None, env: Sequence[str] = ()
) -> Iterator[Journal]:
    """However the block is left, the run has ended, and whoever watches has seen that."""
    # A short key is a placeholder such as "ollama", and masking it would garble honest text.
    key = api_key(settings)
    journal = Journal(run, settings, watch, [*[key] * (len(key) >= 8), *(os.environ[name] for name in env)])
    try:
        journal.update(task=run.task, tests=run.tests, hidden=run.hidden, phase="starting")
        yield journal
    except Stopped as stopped:
        journal.end("failed", stopped.stop, str(stopped))
    except KeyboardInterrupt:
        journal.end("interrupted", "interrupt", "interrupted")
    except AgentError as error:
        raise AgentError(journal.end("failed", "error", str(error)).reason) from None


def carry_out(request: Request, settings: Settings, watch: Watcher | None = None) -> Run:
    task = request.task
    kind, rules = _document(request) if request.produce else (None, [])
    if not (task.outputs or task.maybe_outputs or (request.missing_tests == "skip" and not task.suite)):
        raise AgentError(_no_output(task))
    _refuse_ungranted_files(task)
    load = cargo.load({**task.inputs, **task.hidden_inputs}, task.files, settings.max_input)
    run = Run(task.text, kind or "code", input_names=list(task.inputs))

    with journal_of(run, settings, watch, task.env) as journal, ExitStack() as stack:
        for name, carried in load.carried.items():
            journal.note(f"`{name}` took along {', '.join(f'`{other}`' for other in carried)}.")
        for name in task.in_place:
            journal.note(f"`{name}` is changed in place, so a rerun starts from the changed `{name}`.")
        folder = store_of(task, settings) if kind else settings.store
        model, store = Model(settings, journal), Store(folder, journal.warn)
        known = _known(request, run.kind, store, settings)
        sandbox = (
            stack.enter_context(lease(settings, journal, load, hosts=task.hosts))
            if task.suite or not kind
            else None
        )

        if sandbox and not task.suite and request.missing_tests != "skip":
            task = _with_written_tests(request, known, model, sandbox, settings, journal)
        journal.update(
            tests=task.suite.tests.strip(),
            hidden=task.suite.hidden.strip(),
            tests_by="user" if request.task.suite or rules else "model" if task.suite else "nobody",
            output_names=list(task.outputs),
            imports=used_imports(task),
        )
        if request.missing_tests == "draft":
            raise Stopped("drafted", "tests drafted, and no code written yet")

        tests = InlineTests(task, sandbox) if sandbox else None
        verifier: CodeVerifier | DocumentVerifier
        if tests and not kind:
            verifier = CodeVerifier(tests, settings, model.prompts, journal)
        else:
            verifier = DocumentVerifier(task, kind or "text", rules, tests, settings, model.prompts, journal)
        refining = bool(request.earlier and request.earlier.best and request.earlier.best.passed)
        code = known.code if known else ""
        start = (
            Attempt(code, origin="earlier" if request.earlier else "replay")
            if code and not refining
            else None
        )
        author = Writer(model, verifier.brief, request.hint, base=code * refining)
        if loop(author, verifier, journal, start).status == "passed" and not settings.offline:
            store.save(Entry.of(journal.run))
    return journal.run


def _known(request: Request, kind: str, store: Store, settings: Settings) -> Entry | None:
    """What there is to start from."""
    task = request.task
    if request.earlier:
        return Entry.of(request.earlier)
    if (settings.replay or settings.offline) and request.missing_tests != "draft":
        outputs = [*task.outputs, *task.maybe_outputs]
        return store.find(Wanted(task.text, kind, task.inputs, outputs, task.suite.tests, task.suite.hidden))
    return None


def _with_written_tests(
    request: Request, known: Entry | None, model: Model, sandbox: Lease, settings: Settings, journal: Journal
) -> Task:
    task = request.task
    if known and known.tests_by == "model":
        with suppress(Unusable):
            return draft.adopt(task, known.tests)
    if known and known.tests_by == "nobody" and settings.offline:
        return task
    try:
        return draft.draft_tests(task, model, sandbox, settings.share)
    except Stopped as stopped:
        if stopped.stop != "no-answer" or request.missing_tests == "draft":
            raise
        journal.note(f"The model could not draft tests: {stopped}.")
        return task


def _document(request: Request) -> tuple[Kind, list[Rule]]:
    task = request.task
    if request.produce not in ("auto", "json", "text"):
        raise AgentError(f"The kind of answer is `json` or `text`, not {request.produce!r}.")
    structured = any(rule.schema is not None for rule in rules_of(request.verifier, None))
    kind: Kind = "json" if request.produce == "json" or structured else "text"
    if structured and request.produce == "text":
        raise AgentError("A JSON Schema or pydantic model checks JSON. Ask for `json` instead of `text`.")
    rules = rules_of(request.verifier, kind)
    if not rules and not task.suite:
        raise AgentError("Nothing would check this answer. Give it tests or a verifier.")
    if len(task.outputs) != 1:
        names = ", ".join(f"`{name}`" for name in task.outputs) or "none"
        raise AgentError(
            f"A document has one name, given with `-o NAME` or `output=`. New names here: {names}."
        )
    return kind, rules


def _no_output(task: Task) -> str:
    if task.suite:
        name = next(iter(task.inputs), "NAME")
        return f"The tests only use names that exist; to change `{name}`, add `-o {name}`."
    return (
        "The task has no tests and names no result. Put a new name in backticks, or add `-o NAME`; "
        "to explore unchecked, add `--no-tests`."
    )


def _refuse_ungranted_files(task: Task) -> None:
    """A file that the task only asks to have written may exist from an earlier run."""
    granted = {Path(path).resolve() for path in task.files}
    quoted = r"`([^`\n]+)`|\"([^\"\n]+)\"|(?<!\w)'([^'\n]+)'|([\w./~-]+\.\w+)"
    spaced = (rf"({re.escape(path.name)})|" for path in Path().glob("* *.*") if path.name in task.text)
    for match in re.finditer("".join(spaced) + quoted, task.text):
        path = next(filter(None, match.groups()))
        clause = re.split(r"[.;!?]\s", task.text[: match.start()])[-1]
        verbs = re.findall(
            r"(?i)\b(?:(write|save|export|store|dump|create)|read|load|from|open|parse)\b", clause
        )
        written = bool(verbs and verbs[-1])
        if (
            path not in task.inputs
            and not written
            and os.path.isfile(path)
            and Path(path).resolve() not in granted
        ):
            shown = f'"{path}"' if " " in path else path
            raise AgentError(
                f"The task names the file {path}, which the sandbox cannot see. Add `--file {shown}`."
            )

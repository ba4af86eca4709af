"""The one wiring: an agent and a workspace are handed to the loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentnb.agent.agent import Agent
from agentnb.agent.calls import Model
from agentnb.agent.loop import Loop, running
from agentnb.agent.proposals import Answer
from agentnb.agent.review import Reviewer
from agentnb.cell.task import Task
from agentnb.record import Reading, Run, RunWarning, Signature
from agentnb.run.secrets import filter_of, secrets_of
from agentnb.sandbox.client import SandboxClient, open_sandbox
from agentnb.sandbox.databases import Databases
from agentnb.sandbox.uploads import Uploads
from agentnb.settings import Settings
from agentnb.state import Budget, Event, Finding, Progress, Review, RunState, Screened, Summarised, Watcher
from agentnb.steps.cache import Cache, Key
from agentnb.text.masking import Secrets
from agentnb.text.phrases import digest
from agentnb.values.input_kinds.live_database import remembering_catalogs
from agentnb.values.packing.pack import importable
from agentnb.verifiers.code.result_cache import ResultCache
from agentnb.workspace.workspace import Workspace

NOT_STORED = (
    "The task or its answer holds a secret. The model did not see it, and the step was not stored. "
    "Put the secret in a variable that the task names, or grant it with `--env`."
)


@dataclass(frozen=True)
class Services:
    """What a run offers for setting up its parts."""

    settings: Settings
    model: Model
    progress: Progress
    secrets: Secrets
    budget: Budget
    stack: ExitStack  # which is closed as the run ends
    listeners: list[Progress]  # to hear what the model's calls report
    databases: Databases

    def sandbox(
        self, uploads: Uploads, hosts: Sequence[str] = (), tools: Sequence[str] = ()
    ) -> SandboxClient:
        opening = open_sandbox(
            self.settings, self.budget, self.progress, uploads, hosts, tools, self.databases
        )
        return self.stack.enter_context(opening)

    def cache(self, folder: str, kind: Any) -> Cache[Any]:
        return Cache(Path(self.settings.store, folder), kind, self.model.filter.mask, self.settings.offline)

    def results(self, step: object) -> ResultCache | None:
        settings = self.settings
        return ResultCache(digest(step), settings, self.progress, self.secrets) if settings.cache else None


@dataclass(frozen=True)
class Setup:
    agent: Agent[Any]
    workspace: Workspace[Any]
    start: Answer | None = None  # to try before the model is asked
    reviewer: Reviewer | None = None
    redraft: Callable[[str], str] | None = None  # as in `Loop`
    consult: Callable[[Any], Iterable[Finding | Reading]] | None = None
    suggest: Callable[[Any], Iterable[Finding]] | None = None
    sign: Callable[[Run], Signature] | None = None  # says what request the run has met
    save: Callable[[Run], None] | None = None  # stores it for a replay
    screen: Callable[[Run], Screened] | None = None  # says what another conversation may be shown of it


def start(
    run: Run,
    set_up: Callable[[Services], Setup],
    settings: Settings,
    watch: Watcher | None,
    task: Task | None = None,
    passwords: Iterable[str] = (),
    budget: Budget | None = None,
) -> Run:
    """Take `run` to its end. The variables that `task` grants are masked, as are keys and `passwords`."""
    state = RunState(run, budget or Budget(settings), watch, secrets_of(task, settings, passwords))
    with running(state), serving(state, settings, task) as services:
        setup = set_up(services)
        others = setup.reviewer, setup.redraft, setup.consult, setup.suggest
        review = Loop(setup.agent, setup.workspace, state, settings.strict, *others).run(setup.start)
        if review and review.digest:
            _keep_words(state, review, services.cache("words", str))
        if state.run.status in ("passed", "answered"):
            _store(state, setup, services.model)
            if setup.screen:
                state.report(setup.screen(state.run))
    return state.run


@contextmanager
def serving(state: RunState, settings: Settings, task: Task | None) -> Iterator[Services]:
    listeners: list[Progress] = [state.report]

    def tell_all(event: Event) -> None:
        for listener in listeners:
            listener(event)

    with ExitStack() as stack, importable(settings.packages), remembering_catalogs():
        databases = stack.enter_context(closing(Databases(settings, state.report)))
        model = Model(settings, state.budget, tell_all, filter_of(task, settings, state.secrets))
        stack.enter_context(model.filter.hearing(databases.answers))
        yield Services(
            settings, model, state.report, state.secrets, state.budget, stack, listeners, databases
        )


def _keep_words(state: RunState, review: Review, cache: Cache[str]) -> None:
    """A replay shows the model's words only while all that they are about is unchanged."""
    run = state.run
    readings = [(r.text, repr(r.previews)) for r in run.readings if r.origin == "otherwise"]
    key = Key(digest([run.task, run.code]), digest([review.digest, readings]))
    if run.summary:
        cache.put(key, run.summary)
    elif run.best and run.best.origin == "replay" and (words := cache.get(key)):
        state.report(Summarised(words))


def _store(state: RunState, setup: Setup, model: Model) -> None:
    if setup.sign:
        state.report(setup.sign(state.run))
    if setup.save and not model.settings.offline:
        if storable := model.filter.storable(state.run):
            setup.save(storable)
        else:
            state.report(RunWarning("store", NOT_STORED))

"""The one wiring: a model, a sandbox and a verifier are handed to the loop."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from agentnb.agent.author import Guidance, ModelAuthor
from agentnb.agent.calls import Model
from agentnb.agent.loop import Answer, Verifier, loop, running
from agentnb.cell.task import Task
from agentnb.record import Look, Run, RunWarning, Signature
from agentnb.run.secrets import filter_of, secrets_of
from agentnb.run.write import FileWriter, refuse_to_overwrite
from agentnb.run.written import WrittenFiles
from agentnb.sandbox.client import SandboxClient, open_sandbox
from agentnb.sandbox.uploads import Uploads
from agentnb.settings import Settings
from agentnb.state import Budget, Event, Progress, RunState, Watcher
from agentnb.values.masking import Secrets

_NOT_STORED = (
    "The task or its answer holds a secret. The model did not see it, and the step was not stored. "
    "Put the secret in a variable that the task names, or grant it with `--env`."
)


@dataclass(frozen=True)
class Services:
    """What a run offers for setting up its verifier."""

    settings: Settings
    model: Model
    progress: Progress
    secrets: Secrets
    budget: Budget
    stack: ExitStack  # which is closed as the run ends
    listeners: list[Progress]  # to hear what the model's calls report

    def sandbox(
        self, uploads: Uploads, hosts: Sequence[str] = (), tools: Sequence[str] = ()
    ) -> SandboxClient:
        opening = open_sandbox(self.settings, self.budget, self.progress, uploads, hosts, tools)
        return self.stack.enter_context(opening)


@dataclass(frozen=True)
class Setup:
    verifier: Verifier[Any]
    start: Answer | None = None  # to try before the model is asked
    guidance: Guidance = field(default_factory=Guidance)
    look: Callable[[str], Look] | None = None  # runs a look, where the model may take one
    sign: Callable[[Run], Signature] | None = None  # says what an answer that passes was written for
    save: Callable[[Run], None] | None = None  # stores an answer that passes


def start(
    run: Run,
    set_up: Callable[[Services], Setup],
    settings: Settings,
    watch: Watcher | None,
    task: Task | None = None,
) -> Run:
    """Take `run` to its end. The variables that `task` grants are masked, and so is the API key."""
    secrets = secrets_of(task, settings)
    state = RunState(run, budget := Budget(settings), watch, secrets)
    listeners: list[Progress] = [state.report]

    def tell_all(event: Event) -> None:
        for listener in listeners:
            listener(event)

    with running(state), ExitStack() as stack:
        model = Model(settings, budget, tell_all, filter_of(task, settings, secrets))
        setup = set_up(Services(settings, model, state.report, secrets, budget, stack, listeners))
        max_looks = settings.max_looks if setup.look else None
        author = ModelAuthor(model, run.task, setup.guidance, state.report, max_looks)
        verifier = setup.verifier
        if task and task.write:
            files = WrittenFiles(settings.store, state.run, task.write)
            verifier = FileWriter(verifier, files, state.report)
            if not setup.start:
                refuse_to_overwrite(files)
        loop(author, verifier, state, setup.start, setup.look)
        if setup.sign and state.run.status == "passed":
            state.report(setup.sign(state.run))
        if setup.save and state.run.status == "passed" and not settings.offline:
            if storable := model.filter.storable(state.run):
                setup.save(storable)
            else:
                state.report(RunWarning("store", _NOT_STORED))
    return state.run

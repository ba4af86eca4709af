"""What is in force: the endpoint, the sandbox and the limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from agentnb.errors import AgentError
from agentnb.model import usage
from agentnb.model.endpoint import Endpoint, api_key, shown_url
from agentnb.protocol.job import JobInputs
from agentnb.protocol.run_code import RunCode
from agentnb.record import RunWarning
from agentnb.sandbox import session
from agentnb.sandbox.backends.choose import AUTO, BACKENDS
from agentnb.sandbox.client import open_sandbox
from agentnb.sandbox.status import limits_text
from agentnb.sandbox.uploads import Uploads
from agentnb.sandbox.versions import OLDEST, refuse_old
from agentnb.settings import Settings, size_text
from agentnb.state import Budget, Event


@dataclass(frozen=True)
class Diagnosis:
    subject: str
    text: str
    ok: bool = True

    def __str__(self) -> str:
        return f"{self.subject:<9}{'' if self.ok else '✗ '}" + self.text.replace("\n", "\n" + " " * 11)


def status(settings: Settings) -> str:
    """Starts nothing, and does not call the endpoint."""
    sandbox = session.current()
    model = Diagnosis("model", settings.model or "the endpoint's default")
    state = _find("sandbox", lambda: _described(settings, sandbox.status().state))
    return "\n".join(map(str, [*_diagnoses(settings, model, state), _tokens()]))


def examine(settings: Settings) -> list[Diagnosis]:
    """Tries the endpoint, and runs a line of code in the sandbox."""
    model = _find("model", Endpoint(settings).probe)
    found = _diagnoses(settings, model, _find("sandbox", lambda: _try_sandbox(settings)))
    return [*found, Diagnosis("backends", "\n".join(_availability(name, settings) for name in BACKENDS))]


def _tokens() -> Diagnosis:
    used = usage.total()
    cost = "" if used.cost is None else f", ${used.cost:,.4f}"
    return Diagnosis("tokens", f"{used}{cost}, in this kernel")


def _described(settings: Settings, state: str) -> str:
    choice = session.current().backend(settings)
    passed_over = (f"Passed over: {failure}" for failure in choice.failures)
    return "\n".join([f"{choice.name}, {state}", *passed_over, *choice.backend.abilities.caveats])


def _availability(name: str, settings: Settings) -> str:
    """Say why one back end can or cannot start. Nothing is built or scheduled for one that is not in use."""
    settings = replace(settings, sandbox=name)
    if name in AUTO[1:]:  # which run no image
        settings = replace(settings, image="", base_image="")
    try:
        if BACKENDS[name](settings).name not in AUTO:
            return f"{name}: answers"
        _run_a_line(settings)
    except AgentError as error:
        return f"{name}: cannot start. " + " ".join(str(error).removesuffix("Run `agentnb doctor`.").split())
    return f"{name}: starts"


def _diagnoses(settings: Settings, model: Diagnosis, sandbox: Diagnosis) -> list[Diagnosis]:
    key = f"key from {settings.api_key_env}" if api_key(settings) else f"{settings.api_key_env} not set"
    if settings.api_key_command:  # whose text may hold a secret too
        key = "key from api_key_command"
    budgets = [
        f"{settings.max_iters} attempts",
        f"{settings.token_budget:,} tokens" if settings.token_budget else "",
        f"{settings.deadline:g} s" if settings.deadline else "",
        f"inputs up to {size_text(settings.max_input)}",
    ]
    return [
        Diagnosis("endpoint", f"{shown_url(settings)} ({key}), share={settings.share}"),
        model,
        sandbox,
        Diagnosis("attempt", f"{limits_text(settings)}; an idle sandbox stops after {settings.idle:g} s"),
        Diagnosis("run", ", ".join(filter(None, budgets))),
        Diagnosis("store", settings.store),
    ]


def _find(subject: str, look: Callable[[], str]) -> Diagnosis:
    try:
        return Diagnosis(subject, look())
    except AgentError as error:
        return Diagnosis(subject, str(error), ok=False)


def _try_sandbox(settings: Settings) -> str:
    refuse_old(OLDEST)
    user, warnings = _run_a_line(settings)
    return "\n".join([_described(settings, f"ran code as user {user}"), *warnings])


def _run_a_line(settings: Settings) -> tuple[str, set[str]]:
    """Return the user that it ran as, and the warnings."""
    events: list[Event] = []
    job = RunCode(JobInputs(), "import os; print(os.getuid())", ())
    settings = replace(settings, packages=())  # they may lie beside a notebook
    with open_sandbox(settings, Budget(settings), events.append, Uploads()) as sandbox:
        outcome = sandbox.attempt(lambda: sandbox.run(job))
    if not outcome.output.strip().isdecimal():
        raise AgentError(f"It started, but could not run code. {outcome.ended}")
    return outcome.output.strip(), {event.message for event in events if isinstance(event, RunWarning)}

"""A run in progress: its budget, its record so far, and the events that other parts report to it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agentnb.record import (
    Attempt,
    Clarification,
    Look,
    Message,
    Plan,
    Preview,
    Query,
    Reading,
    Run,
    RunWarning,
    SecondOpinion,
    Signature,
    Step,
    Stop,
    Strength,
    Suggestion,
    Usage,
)
from agentnb.record.text import map_text
from agentnb.settings import BudgetSettings
from agentnb.text.masking import Secrets
from agentnb.text.phrases import encodable

_STATUSES = {
    "interrupt": "interrupted",
    "answered": "answered",
    "skipped": "answered",
    "needs-plan": "answered",
}
_WORTH_SEEING = ("strict", "answered", "needs-plan", "step-failed")  # whose results or words, with no pass
_UNFINISHED = "The run ended before this attempt did."


class Stopped(Exception):
    """The run ends here."""

    def __init__(self, stop: Stop, reason: str) -> None:
        super().__init__(reason)
        self.stop = stop


class Budget:
    def __init__(self, settings: BudgetSettings) -> None:
        self.settings = settings
        self.started = time.monotonic()
        self.waited = 0.0  # seconds spent behind other threads' runs, which do not count
        self._tokens: dict[object, int] = {}

    @property
    def seconds_left(self) -> float:
        return (self.settings.deadline or math.inf) - (time.monotonic() - self.started - self.waited)

    def check_time(self) -> None:
        if self.seconds_left <= 0:
            raise Stopped("deadline", f"the deadline of {self.settings.deadline:g} s passed")

    def check_tokens(self, tokens: int, spender: object = None) -> None:
        """`tokens` are all that this spender has used. A second opinion is another, and so is a step."""
        self._tokens[spender] = tokens
        if self.settings.token_budget and sum(self._tokens.copy().values()) > self.settings.token_budget:
            raise Stopped("token_budget", f"the token budget of {self.settings.token_budget:,} ran out")


@dataclass(frozen=True)
class Phase:
    name: str


@dataclass(frozen=True)
class Waiting:
    reason: str  # shown in place of the phase; empty once the wait is over


@dataclass(frozen=True)
class Printed:
    text: str  # all that the running code has printed so far


@dataclass(frozen=True)
class Queried:
    queries: list[Query]  # of a job that has ended, even by an interrupt


@dataclass(frozen=True)
class Asked:
    messages: list[Message]
    phase: str


@dataclass(frozen=True)
class Replying:
    text: str
    usage: Usage  # of the whole run
    model: str
    has_block: bool  # until it has, it may be all words


@dataclass(frozen=True)
class Said:
    prose: str  # a reply that held no answer


@dataclass(frozen=True)
class Placed:
    step: Step


@dataclass(frozen=True)
class TestsChosen:
    tests: str
    hidden: str
    by: Literal["user", "model", "nobody"]
    output_names: list[str]
    imports: dict[str, str]


@dataclass(frozen=True)
class Written:
    paths: list[str]


@dataclass(frozen=True)
class Consulted:
    opinion: SecondOpinion
    sent: list[list[Message]]
    usage: Usage


@dataclass(frozen=True)
class Suggested:
    suggestions: list[Suggestion]


@dataclass(frozen=True)
class Clarified:
    clarifications: list[Clarification]


@dataclass(frozen=True)
class Summarised:
    words: str


@dataclass(frozen=True)
class Screened:
    may_send_figures: bool


@dataclass(frozen=True)
class Note:
    text: str


Finding = RunWarning | Note | Strength | Consulted | Suggested
Event = (
    Phase
    | Waiting
    | Printed
    | Queried
    | Asked
    | Replying
    | Said
    | Placed
    | Signature
    | Plan
    | TestsChosen
    | Written
    | Clarified
    | Summarised
    | Screened
    | Finding
)
Progress = Callable[[Event], None]
Watcher = Callable[[Run], None]


@dataclass(frozen=True)
class Review:
    """What a passing answer made, and how far it can be trusted."""

    outputs: dict[str, Any]
    output_names: list[str]
    unbound: list[str] = field(default_factory=list)
    previews: list[Preview] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    interrupted: bool = False  # after the tests, which leaves the pass standing
    inferred: list[str] = field(default_factory=list)
    answer: Preview | None = None
    edits: list[Preview] = field(default_factory=list)
    held: dict[str, Any] = field(default_factory=dict)
    is_sampled: bool = False  # so that no value may be kept
    may_rerun: bool = False  # such code is quick and reaches no host, so a replay can afford its readings
    digest: str = ""  # of the result, if that is known
    drift: str = ""  # why the pass cannot stand, with nobody there to see a warning
    commit: Callable[[], None] = lambda: None  # writes its files, once it stands
    # From the loop.
    accepted: int | None = None
    tried: list[tuple[Reading, Literal["shown", "same", "failed"]]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    summary: str = ""


class RunState:
    """Only a loop writes this. Other parts are handed `report` as their `Progress`."""

    def __init__(self, run: Run, budget: Budget, watch: Watcher | None, secrets: Secrets) -> None:
        self.run, self.budget = replace(run, max_iters=budget.settings.max_iters), budget
        self._watch, self.secrets, self._started = watch, secrets, time.monotonic()

    def begin(self) -> None:
        run = self.run
        self._set(task=run.task, tests=run.tests, hidden=run.hidden, line=run.line, phase="starting")

    def begin_attempt(self, draft: Attempt) -> None:
        self._set(phase="running", draft=draft)

    def add_attempt(self, attempt: Attempt) -> None:
        self._set(attempts=[*self.run.attempts, attempt], draft=None)

    def abandon_attempt(self) -> None:
        """Keep the attempt that was running, with what it has printed and queried."""
        if draft := self.run.draft:
            self.add_attempt(replace(draft, error=_UNFINISHED, feedback=_UNFINISHED, gist=_UNFINISHED))

    def add_look(self, look: Look) -> None:
        self._set(looks=[*self.run.looks, replace(look, position=len(self.run.attempts))], draft=None)

    def ask(self, question: str) -> None:
        self._set(question=question)
        self.end("question", "the model has a question")

    def answer(self, words: str, strict: bool, needs_plan: bool) -> None:
        self._set(summary=words)
        if strict:
            return self.end("strict", "the model answered in words, which strict does not accept")
        if needs_plan:
            return self.end("needs-plan", "the model says that this takes a plan; nothing was changed")
        return self.end("answered", "answered in words; nothing was changed")

    def show(self, review: Review) -> None:
        """The result is provisional, so its values and its warnings stay out of the record."""
        readings = [replace(reading, value=None) for reading in review.readings]
        shown = {
            name: getattr(review, name) for name in ("accepted", "answer", "previews", "edits", "inferred")
        }
        self._set(**shown, summary=review.summary, readings=readings, draft=None)

    def accept(self, review: Review) -> None:
        made = {name: value for name, value in vars(review).items() if name in vars(self.run)}
        if review.is_sampled:
            del made["readings"]
        read = (name for name in review.inferred if name not in review.output_names)
        self._set(**made, input_names=list(dict.fromkeys([*self.run.input_names, *read])))
        for finding in review.findings:
            self.report(finding)

    def end(self, stop: Stop, reason: str, *, passed: bool = False) -> None:
        status = "passed" if passed else _STATUSES.get(stop, "failed")
        if not passed:
            self.run = replace(self.run.without_values(), edits=[])
        if not passed and stop not in _WORTH_SEEING:
            self.run = replace(self.run, previews=[], answer=None, readings=[], summary="")
        self._set(status=status, stop=stop, reason=reason, phase="", waiting="", draft=None)

    def report(self, event: Event) -> None:
        run = self.run
        match event:
            case Phase(name):
                self._set(phase=name)
            case Waiting(reason):
                self._set(waiting=reason)
            case Printed(text) if run.draft:
                self._set(draft=replace(run.draft, output=text))
            case Queried(queries) if run.draft:
                self._set(draft=replace(run.draft, queries=[*run.draft.queries, *queries]))
            case Asked(messages, phase):
                self._set(task=run.task, tests=run.tests, hidden=run.hidden)  # a key may only now be known
                self._set(phase=phase, draft=Attempt(""), sent=[*run.sent, messages])
            case Replying(text, usage, model, has_block):
                self._set(draft=Attempt(text, prose="" if has_block else text), model=model, **_spent(usage))
            case Said(prose) if prose not in run.prose:
                self._set(prose=[*run.prose, prose])
            case Placed(step):
                self._set(step=step)
            case Signature():
                self._set(signature=event)
            case Plan():
                self._set(plan=event, draft=None)
            case TestsChosen(tests, hidden, by, names, imports):
                self._set(tests=tests, hidden=hidden, tests_by=by, output_names=names, imports=imports)
            case Strength():
                self._set(strength=event)
            case Consulted(opinion, sent, usage):
                self._set(second_opinion=opinion, sent=[*run.sent, *sent], **_spent(run.usage + usage))
            case Suggested(suggestions):
                self._set(suggested=suggestions)
            case Clarified(clarifications):
                self._set(clarifications=clarifications)
            case Summarised(words):
                self._set(summary=words)
            case Screened(may_send_figures):
                self._set(may_send_figures=may_send_figures)
            case Written(paths):
                self._set(written=paths)
            case Note(text) if text not in run.notes:
                self._set(notes=[*run.notes, text])
            case RunWarning(kind="versions"):  # a later one lists all that an earlier one did
                self._set(warnings=[event, *(other for other in run.warnings if other.kind != event.kind)])
            case RunWarning() if event not in run.warnings:
                self._set(warnings=[*run.warnings, event])

    def _set(self, **changes: Any) -> None:
        """Everything enters the record here, so this is where its secrets are masked."""
        changes = {name: map_text(value, self._fit_to_show) for name, value in changes.items()}
        self.run = replace(self.run, **changes, seconds=time.monotonic() - self._started)
        if self._watch:
            self._watch(self.run)

    def _fit_to_show(self, text: str) -> str:
        return encodable(self.secrets.mask(text))


def _spent(usage: Usage) -> dict[str, Any]:
    return {"usage": usage, "tokens": usage.input + usage.output}

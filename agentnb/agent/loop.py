"""Propose, verify, feed back, stop. Code, documents and repositories all go through here."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeVar

from agentnb.errors import AgentError
from agentnb.record import Attempt, Look, RunWarning, Stop
from agentnb.state import Phase, Review, RunState, Stopped
from agentnb.values.text import count

_REPAIRED = "The stored code failed, and the model changed it. See that it still does what you meant."


@dataclass(frozen=True)
class Prompt:
    system: str
    request: str
    language: str = "python"  # of the fence in which an earlier answer is quoted


@dataclass(frozen=True)
class Answer:
    text: str
    origin: Literal["model", "replay", "earlier"] = "model"
    assumptions: Sequence[str] = ()
    prose: str = ""
    no_repair: str = ""  # why the run ends if this fails


@dataclass(frozen=True)
class LookRequest:
    code: str


@dataclass(frozen=True)
class Question:
    text: str


Proposal = Answer | LookRequest | Question


@dataclass(frozen=True)
class Verdict:
    """A verifier's own subclass adds whatever it will need again, so that it keeps no state."""

    attempt: Attempt
    withheld: str = field(default="", kw_only=True)  # what only the user can grant, so that no retry helps


V = TypeVar("V", bound=Verdict)


class Verifier(Protocol[V]):
    def prompt(self) -> Prompt:
        """Say what to ask the model."""

    def read(self, reply: str, earlier: Sequence[V]) -> str:
        """Find the answer in a reply, or raise UnusableReply."""

    def identity(self, answer: str) -> str:
        """Give equal text for answers that differ only in ways that cannot matter."""

    def verify(self, answer: str, earlier: Sequence[V]) -> V:
        """Run the answer against the checks."""

    def review(self, passed: V) -> Review:
        """Collect what a passing answer made, with any doubts about it."""


class Author(Protocol):
    def propose(self, verifier: Verifier[V], earlier: Sequence[V], looks: Sequence[Look]) -> Proposal:
        """Write the next answer, look or question, or raise Stopped if there will be none."""


def loop(
    author: Author,
    verifier: Verifier[V],
    state: RunState,
    start: Answer | None = None,
    look: Callable[[str], Look] | None = None,
) -> None:
    """Run until an answer passes or the budget ends. `start` is tried first. It and looks cost no attempt."""
    verdicts: list[V] = []
    while len(verdicts) < state.run.max_iters + bool(start):
        match start if start and not verdicts else author.propose(verifier, verdicts, state.run.looks):
            case Question(text):
                return state.ask(text)
            case LookRequest(code) if look:
                state.report(Phase("looking at the data"))
                state.add_look(look(code))
            case Answer() as answer:
                verdicts.append(verdict := _attempt(answer, verifier, verdicts, state))
                if verdict.attempt.passed:
                    return _accept(verdict, verifier, state)
                if verdict.withheld:
                    return state.end("withheld", verdict.withheld)
                if answer.no_repair:
                    return state.end("no-repair", answer.no_repair)
    state.budget.check_time()
    return state.end("max_iters", f"no pass in {count(state.run.max_iters, 'attempt')} (max_iters)")


def _accept(verdict: V, verifier: Verifier[V], state: RunState) -> None:
    state.accept(review := verifier.review(verdict))
    if state.run.attempts[0].origin == "replay" != verdict.attempt.origin:
        state.report(RunWarning("repaired", _REPAIRED))
    stop: Stop = "interrupt" if review.interrupted else "strict" if review.rejection else "pass"
    if review.rejection:
        return state.end(stop, review.rejection)
    checks = verdict.attempt.score[0]
    return state.end(stop, f"passed {count(checks, 'check')}" if checks else "ran, unchecked", passed=True)


def _attempt(answer: Answer, verifier: Verifier[V], earlier: Sequence[V], state: RunState) -> V:
    """Verify an answer, unless it has been tried before."""
    state.budget.check_time()
    tried = [verifier.identity(verdict.attempt.code) for verdict in earlier]
    if (identity := verifier.identity(answer.text)) in tried:
        verdict = earlier[twin := tried.index(identity)]
        attempt = replace(verdict.attempt, repeats=twin + 1, seconds=0.0, output="", figures=[], charts=[])
    else:
        try:
            state.begin_attempt(Attempt(answer.text, origin=answer.origin))
            verdict = verifier.verify(answer.text, earlier)
        except (KeyboardInterrupt, Stopped):
            state.abandon_attempt()
            raise
        attempt = verdict.attempt
    attempt = replace(attempt, code=answer.text, origin=answer.origin)
    state.add_attempt(attempt := replace(attempt, assumptions=[*answer.assumptions], prose=answer.prose))
    return replace(verdict, attempt=attempt)


@contextmanager
def running(state: RunState) -> Iterator[None]:
    """However this block is left, the run has ended and its watcher has seen that."""
    try:
        state.begin()
        yield
    except Stopped as stopped:
        state.end(stopped.stop, str(stopped), passed=stopped.stop == "pass")
    except KeyboardInterrupt:
        state.end("interrupt", "interrupted")
    except AgentError as error:
        state.end("error", str(error))
        raise AgentError(state.run.reason) from None  # which is masked

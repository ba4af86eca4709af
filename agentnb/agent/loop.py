"""The model writes, the sandbox runs, and the model sees what came of it: a failure, or its own result.

Code, documents and repositories all go through here.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic

from agentnb.agent.agent import Agent
from agentnb.agent.proposals import Answer, LookRequest, Objection, Proposal, Question, Words
from agentnb.agent.review import Reviewer
from agentnb.errors import AgentError
from agentnb.record import Attempt, Reading, RunWarning, Stop
from agentnb.state import Finding, Note, Phase, Review, RunState, Stopped
from agentnb.values.text import count
from agentnb.verifiers.code.warnings import strict_rejection
from agentnb.verifiers.interface import V
from agentnb.workspace.readings import reading_of
from agentnb.workspace.workspace import Workspace

MOST_READINGS = 3
_FIRST = "As first written, before the revision"
_REPAIRED = "The stored code failed, and the model changed it. See that it still does what you meant."
_TIMED_OUT = (
    "Earlier code ran out of time, so this may do less than you asked, such as use a sample. "
    "If so, raise `timeout` and add `--no-replay`."
)


@dataclass
class Loop(Generic[V]):
    agent: Agent[V]
    workspace: Workspace[V]
    state: RunState
    strict: bool = False
    reviewer: Reviewer | None = None
    redraft: Callable[[str], str] | None = None  # gives new tests, where a model wrote the last
    consult: Callable[[V], Iterable[Finding | Reading]] | None = None  # gets a second opinion
    # The pass that stands so far.
    _passed: V = field(init=False)
    _review: Review = field(init=False)

    def run(self, start: Answer | None = None) -> Review | None:
        """Go on until the result stands or the budget ends. `start` is tried first, and costs no attempt."""
        if not (solved := self._solve(start)):
            return None
        answer, verdict = solved
        self._adopt(verdict)
        if answer.origin == "model" or self._review.may_rerun:
            self._try("Not every reading was run", lambda: self._add_readings(answer.readings))
        if self.reviewer and answer.origin == "model" and self.reviewer.is_due(self._review):
            self._try("The model did not finish looking over the result", self._reflect)
        if consult := self.consult:
            self._try("There is no second opinion", lambda: self._add(*consult(self._passed)))
        self._finish()
        return self._review

    def _solve(self, start: Answer | None) -> tuple[Answer, V] | None:
        """Return the first answer that passes, or else end the run."""
        state = self.state
        while start or self._attempts_left:
            proposal, start = start or self._propose(), None
            match proposal:
                case Answer():
                    verdict = self._attempt(proposal)
                    if verdict.attempt.passed:
                        return proposal, verdict
                    if verdict.withheld:
                        raise Stopped("withheld", verdict.withheld)
                    if proposal.no_repair:
                        raise Stopped("no-repair", proposal.no_repair)
                    self.agent.hear_failure(proposal, verdict)
                case Objection(reason):
                    self._dispute(reason)
                case Question(text):
                    state.ask(text)
                    return None
                case Words(text):
                    state.answer(text, self.strict)
                    return None
        state.budget.check_time()
        raise Stopped("max_iters", f"no pass in {count(state.run.max_iters, 'attempt')} (max_iters)")

    def _reflect(self) -> None:
        """Show the model its result. It may revise once, and then sees that result and can only comment."""
        assert self.reviewer
        first, may_revise = self._passed, self._attempts_left > 0
        self.agent.hear(self.reviewer.message(first, self._review, self.agent.looks_left, may_revise))
        reply = self._propose() if may_revise else self.agent.comment()
        if isinstance(reply, Answer) and not self.workspace.is_same(reply.text, first.attempt.code):
            if not (revised := self._attempt(reply)).attempt.passed:
                self._add(
                    Note("The model revised its code, but that did not pass, so the first result stands.")
                )
                return
            self._adopt(
                revised, reading_of(Reading(_FIRST, first.attempt.code, origin="first"), first, revised)
            )
            self._add_readings(reply.readings)
            if self._review.interrupted:
                return
            self.agent.hear(self.reviewer.message(revised, self._review, 0, may_revise=False))
            reply = self.agent.comment()
        assert isinstance(reply, Answer | Words)
        self._show(summary=reply.text if isinstance(reply, Words) else reply.prose)
        self._add_readings(reply.readings)

    def _propose(self) -> Proposal:
        """Ask the model, and run its looks, until it has something else to say."""
        while isinstance(proposal := self.agent.propose(self.workspace.verdicts), LookRequest):
            self.state.report(Phase("looking at the data"))
            self.state.add_look(self.agent.hear_look(proposal.code, self.workspace.look(proposal.code)))
        return proposal

    def _attempt(self, answer: Answer) -> V:
        self.state.budget.check_time()
        self.state.begin_attempt(Attempt(answer.text, origin=answer.origin))
        try:
            verdict = self.workspace.attempt(answer.text)
        except (KeyboardInterrupt, Stopped):
            self.state.abandon_attempt()
            raise
        attempt = verdict.attempt if verdict.attempt.passed else self.agent.brief.explain(verdict)
        attempt = replace(
            attempt, origin=answer.origin, assumptions=[*answer.assumptions], prose=answer.prose
        )
        self.state.add_attempt(attempt)
        return replace(verdict, attempt=attempt)

    @property
    def _attempts_left(self) -> int:
        return self.state.run.max_iters - sum(a.origin == "model" for a in self.state.run.attempts)

    def _dispute(self, reason: str) -> None:
        redraft, self.redraft = self.redraft, None
        if not redraft:
            raise Stopped("contradiction", f"the model says that the tests contradict the task: {reason}")
        self.agent.hear_tests(redraft(reason))
        self.workspace.forget_verdicts()

    def _adopt(self, passed: V, first: Reading | None = None) -> None:
        self._review, self._passed = self.workspace.review(passed), passed
        self._show(accepted=len(self.state.run.attempts) - 1, readings=[first] if first else [])

    def _add_readings(self, offered: Sequence[Reading]) -> None:
        tried = self._review.offered
        new = [one for one in offered if not any(self.workspace.is_same(one.code, t.code) for t in tried)]
        if len(tried) + len(new) > MOST_READINGS:
            self._add(
                Note(f"The model gave {len(tried) + len(new)} readings, and only {MOST_READINGS} were run.")
            )
        if (new := new[: MOST_READINGS - len(tried)]) and not self._review.interrupted:
            self.state.report(Phase("trying other readings"))
            self._show(offered=[*tried, *new])
            for reading in self.workspace.readings(new, self._passed):
                self._add(reading)

    def _add(self, *findings: Finding | Reading) -> None:
        self._show(
            findings=[*self._review.findings, *(each for each in findings if not isinstance(each, Reading))],
            readings=[*self._review.readings, *(each for each in findings if isinstance(each, Reading))],
        )

    def _show(self, **changes: object) -> None:
        self._review = replace(self._review, **changes)  # type: ignore[arg-type]
        self.state.show(self._review)

    def _try(self, what_if_not: str, step: Callable[[], None]) -> None:
        """Whatever goes wrong after a pass, the pass stands."""
        try:
            if not self._review.interrupted:
                step()
        except KeyboardInterrupt:
            self._show(interrupted=True)
            self._add(Note(f"{what_if_not}: interrupted."))
        except (Stopped, AgentError) as cause:
            self._add(Note(f"{what_if_not}: {str(cause).splitlines()[0].rstrip('.')}."))

    def _finish(self) -> None:
        state, review, attempt = self.state, self._review, self._passed.attempt
        state.report(Phase("finishing"))
        if not (rejection := strict_rejection(review.findings) if self.strict else ""):
            review.commit()
        state.accept(review)
        if (first := state.run.attempts[0]).origin == "replay" and first.code != state.run.code:
            state.report(RunWarning("repaired", _REPAIRED))
        if self.workspace.has_timed_out:
            state.report(RunWarning("timed-out", _TIMED_OUT))
        checks = attempt.score[0]
        reason = rejection or (f"passed {count(checks, 'check')}" if checks else "ran, unchecked")
        stop: Stop = "interrupt" if review.interrupted else "strict" if rejection else "pass"
        state.end(stop, reason, passed=not rejection)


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

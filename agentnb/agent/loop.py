"""The model writes, the sandbox runs, and the model sees what came of it: a failure, or its own result.

Code, documents and repositories all go through here.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Generic

from agentnb.agent.agent import Agent
from agentnb.agent.proposals import Answer, LookRequest, Objection, Proposal, Question, Words
from agentnb.agent.result import Result
from agentnb.agent.review import Reviewer
from agentnb.errors import AgentError
from agentnb.record import Attempt, Reading, RunWarning
from agentnb.state import Finding, Phase, Review, RunState, Stopped
from agentnb.text.phrases import count
from agentnb.verifiers.interface import V
from agentnb.workspace.workspace import Workspace

_UNMENDED = (
    "The model saw its result and tried to revise it, but that did not pass. This is the first result."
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
    suggest: Callable[[V], Iterable[Finding]] | None = None  # gets checks, and runs them

    def run(self, start: Answer | None = None) -> Review | None:
        """Go on until a result stands or the budget ends. `start` is tried first, and costs no attempt."""
        if not (solved := self._solve(start)):
            return None
        answer, passed = solved
        result, is_new = Result(passed, self.workspace, self.state), answer.origin == "model"
        if is_new or result.review.may_rerun:
            result.improve(lambda: result.try_readings(answer.readings), "Not every reading was run")
        if is_new and (reviewer := self.reviewer) and reviewer.is_due(result.review):
            result.improve(lambda: self._reflect(result, reviewer), "The model did not finish its review")
        if suggest := self.suggest:
            result.improve(lambda: self._ask(suggest, result), "No checks were suggested")
        if consult := self.consult:
            result.improve(lambda: self._ask(consult, result), "There is no second opinion")
        result.keep(self.strict)
        return result.review

    def _solve(self, start: Answer | None) -> tuple[Answer, V] | None:
        """Return the first answer that passes, or else end the run."""
        state, advice = self.state, ""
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
                    advice = verdict.advice
                case Objection(reason):
                    self._dispute(reason)
                case Question(text):
                    state.ask(text)
                    return None
                case Words(text, needs_plan=needs_plan):
                    state.answer(text, self.strict, needs_plan)
                    return None
        state.budget.check_time()
        reason = f"no pass in {count(state.run.max_iters, 'attempt')} (max_iters)"
        raise Stopped("max_iters", f"{reason}. {advice}" if advice else reason)

    def _reflect(self, result: Result[V], reviewer: Reviewer) -> None:
        """Show the model its result. It may revise once, and then sees that result and can only comment."""
        agent, may_revise = self.agent, reviewer.may_revise and self._attempts_left > 0
        agent.hear(reviewer.message(result.verdict, result.review, agent.looks_left, may_revise))
        match self._propose() if may_revise else agent.comment():
            case Answer() as reply if not self.workspace.is_same(reply.text, result.verdict.attempt.code):
                self._revise(result, reply, reviewer)
            case Answer(prose=words, readings=readings) | Words(words, readings):
                result.summarise(words)
                result.try_readings(readings)

    def _revise(self, result: Result[V], revision: Answer, reviewer: Reviewer) -> None:
        if not (revised := self._attempt(revision, instead_of=result.verdict)).attempt.passed:
            result.add(RunWarning("unmended", _UNMENDED))
            result.summarise(revision.prose)
            return
        result.revise(revised)
        result.try_readings(revision.readings)
        if not result.review.interrupted:
            self.agent.hear(reviewer.message(revised, result.review, looks_left=0, may_revise=False))
            result.summarise(self.agent.comment().text)

    def _ask(self, other: Callable[[V], Iterable[Finding | Reading]], result: Result[V]) -> None:
        for found in other(result.verdict):  # one by one, so that an interrupt keeps those so far
            result.add(found)

    def _propose(self) -> Proposal:
        """Ask the model, and run its looks, until it has something else to say."""
        while isinstance(proposal := self.agent.propose(self.workspace.verdicts), LookRequest):
            self.state.report(Phase("looking at the data"))
            self.state.add_look(self.agent.hear_look(proposal.code, self.workspace.look(proposal.code)))
        return proposal

    def _attempt(self, answer: Answer, instead_of: V | None = None) -> V:
        self.state.budget.check_time()
        self.state.begin_attempt(Attempt(answer.text, origin=answer.origin))
        try:
            verdict = self.workspace.attempt(answer.text, instead_of)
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
        raise AgentError(state.run.reason, is_of_tests=error.is_of_tests) from None  # which is masked

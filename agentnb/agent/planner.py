"""The model as a planner: it gives steps, sees what came of them, and writes that up."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from agentnb.agent.agent import Agent, Guidance
from agentnb.agent.briefs import Turn, prepared_look
from agentnb.agent.calls import Model
from agentnb.agent.proposals import (
    LookRequest,
    Planned,
    Proposal,
    Question,
    Words,
    proposal_in,
    question_in,
    words_in,
)
from agentnb.agent.replies import UnusableReply, blocks
from agentnb.agent.request import code_request
from agentnb.agent.step_replies import Editor, Given, steps_in
from agentnb.agent.step_reports import figures_of, report_of
from agentnb.agent.thoughts import without_reasoning
from agentnb.cell.task import Task
from agentnb.record import Attempt, Look, Message, Plan, PlannedStep, Run
from agentnb.state import Phase, Stopped
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.evidence import Evidence

_ALL_REPORTS = 90_000  # characters


class Rules(Protocol):
    """What a goal allows its steps."""

    def results_of(self, steps: Sequence[PlannedStep]) -> list[set[str]]: ...

    def new_id(self, step: PlannedStep, taken: Collection[str]) -> str: ...

    def refuse_unfit(self, steps: Sequence[PlannedStep], before: Sequence[PlannedStep]) -> None:
        """Raise UnusableReply for a plan that cannot be run."""


@dataclass(frozen=True)
class Standing:
    """How far a plan has come."""

    plan: Plan
    task: Task  # the goal, with the results so far among its inputs
    runs: Sequence[Run] = ()  # of its first steps. Only the last may have failed
    changes: Sequence[str] = ()  # that the user has made since the plan was

    @property
    def passed(self) -> int:
        return sum(run.status == "passed" for run in self.runs)

    @property
    def has_failed(self) -> bool:
        return self.passed < len(self.runs)


@dataclass
class _PlanBrief:
    model: Model
    goal: Task
    rules: Rules
    standing: Standing
    revisions_left: int
    known: set[PlannedStep] = field(default_factory=set)  # whose text the conversation holds
    seen: set[tuple[PlannedStep, str]] = field(default_factory=set)  # and whose results
    language, tests_by, takes_words = "python", "model", True

    @property
    def task(self) -> Task:
        return self.standing.task

    def prompt(self, room: int | None) -> tuple[str, str]:
        settings, self.known, self.seen = self.model.settings, set(), set()
        system = self.model.prompts.render(
            "plan-system",
            looks=settings.max_looks,
            most=settings.max_steps,
            sees_values=self.model.sharing.shares_values,
        )
        writes = [grant.typed for grant in self.goal.path_grants if grant.flag == "--write"]
        request = code_request("plan", replace(self.goal, write=()), self.model, room, writes=writes)
        return system, f"{request}\n\n{self.report(room)}" if self.standing.plan.steps else request

    def unseen(self) -> dict[int, Run]:
        pairs = enumerate(zip(self.standing.plan.steps, self.standing.runs, strict=False), 1)
        return {n: run for n, (step, run) in pairs if not run.digest or (step, run.digest) not in self.seen}

    def report(self, room: int | None = None) -> str:
        """Say where the plan stands, and in full only what the conversation lacks."""
        standing, unseen = self.standing, self.unseen()
        steps, each = standing.plan.steps, (room or _ALL_REPORTS) // max(len(unseen), 6)
        text = self.model.prompts.render(
            "plan-report",
            steps=steps,
            known=self.known,
            passed=standing.passed,
            failed=standing.has_failed,
            reports={n: report_of(run, self.task, self.model, each) for n, run in unseen.items()},
            given_up=standing.plan.given_up,
            changes=standing.changes,
            may_revise=self.revisions_left > 0,
            left=self.model.settings.max_steps - len(steps),
        )
        self.known |= set(steps)
        self.seen |= {(steps[n - 1], run.digest) for n, run in unseen.items()}
        return text

    def read(self, reply: str, turn: Turn[CodeVerdict]) -> Proposal:
        reply = without_reasoning(reply)
        if given := steps_in(reply):
            self.model.without_mask(reply)
            return Planned(self._edited(given))
        proposal, standing = proposal_in(reply, may_look=turn.may_look, only_words=True), self.standing
        if isinstance(proposal, LookRequest):
            return prepared_look(self.model.without_mask(proposal.code), self.task, turn.looks)
        # A write-up may have a heading "Question:", and may quote a line of code.
        may_ask = not standing.runs or "QUESTION" in reply or reply.rstrip().endswith("?")
        if may_ask and (question := question_in(reply, is_among_words=bool(standing.runs))):
            return question
        if 2 * sum(len(block.text) for block in blocks(reply)) > len(words_in(reply).text):
            raise UnusableReply("a planner writes no code, other than a look. Give a block fenced as `step`")
        if not standing.plan.steps:
            raise UnusableReply(
                "it has no block fenced as `step`. If the data cannot answer, a step must show that"
            )
        if reply.strip("`*. \n") == "OK" and not standing.changes:
            raise UnusableReply("it is no write-up")
        return proposal

    def explain(self, failed: CodeVerdict) -> Attempt:
        return failed.attempt  # it is told of no attempt

    def _edited(self, given: list[Given]) -> Plan:
        standing, rules, most = self.standing, self.rules, self.model.settings.max_steps
        old, passed = standing.plan.steps, standing.passed
        plan = Editor(standing.plan, passed, standing.has_failed, rules.results_of, rules.new_id).edited(
            given
        )
        if not 0 < len(plan.steps) <= most:
            raise UnusableReply(f"the plan would have {len(plan.steps)} steps, and may have 1 to {most}")
        if plan.steps == old and not (standing.changes or standing.has_failed):
            raise UnusableReply("those steps have run already. Give other steps, or the write-up")
        rules.refuse_unfit(plan.steps, old)
        if (standing.has_failed or plan.steps[: len(old)] != old) and not standing.changes:
            if not self.revisions_left:
                raise UnusableReply("no step can be changed or tried again any more. Give the write-up")
            self.revisions_left -= 1
        self.known |= set(plan.steps)
        return plan


class Planner:
    def __init__(self, model: Model, goal: Task, rules: Rules, guidance: Guidance) -> None:
        self._model, self._has_begun = model, False
        self._brief = _PlanBrief(
            model, goal, rules, Standing(Plan(goal.text), goal), model.settings.max_iters
        )
        self._agent = Agent(model, self._brief, guidance, model.settings.max_looks)

    def propose(
        self, standing: Standing, look: Callable[[str], Evidence], record: Callable[[Look], None]
    ) -> Planned | Question | Words:
        """Show the model where the plan stands, and run its looks until it has something else to say."""
        brief, agent = self._brief, self._agent
        brief.standing, agent.phase = standing, "reading the results" if standing.runs else "planning"
        self._model.filter.widen(standing.task, standing.runs)
        if self._has_begun:
            figures = figures_of(brief.unseen().values())
            agent.hear(Message("user", brief.report(), figures))
        self._has_begun = True
        while isinstance(proposal := agent.propose([]), LookRequest):
            self._model.progress(Phase("looking at the data"))
            record(agent.hear_look(proposal.code, look(proposal.code)))
        if not isinstance(proposal, Planned | Question | Words):
            raise Stopped("no-answer", "the model gave neither steps nor a write-up")
        return proposal

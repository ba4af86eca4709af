"""A goal becomes steps, each an ordinary run. The planner sees what came of them, and writes that up."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from typing import NoReturn

from agentnb.agent.loop import running
from agentnb.agent.planner import Planner, Standing
from agentnb.agent.proposals import Planned, Question, Words
from agentnb.errors import AgentError
from agentnb.plan.goal import Goal
from agentnb.plan.memory import PlanMemory
from agentnb.plan.steps import Steps
from agentnb.record import Plan, Run, RunWarning
from agentnb.run.after_pass import drift
from agentnb.run.grants import refuse_ungranted_files
from agentnb.run.recall import HOW_TO_REPAIR
from agentnb.run.request import Request
from agentnb.run.secrets import secrets_of
from agentnb.run.start import Services, serving
from agentnb.sandbox.client import open_sandbox
from agentnb.sandbox.uploads import load
from agentnb.settings import Settings
from agentnb.state import Budget, Phase, RunState, Stopped, Summarised, Watcher
from agentnb.text.phrases import count, joined
from agentnb.values.packing.pack import importable
from agentnb.workspace.scratchpad import Scratchpad

_NO_TESTS = "A plan's steps get tests of their own. Remove the goal's, and check its results with `%%check`."
_NO_SAMPLE = (
    "A plan's steps pass on their results, which under `sample` are not kept. Plan on a smaller table."
)


def run_plan(request: Request, settings: Settings, watch: Watcher | None = None) -> Run:
    """However it ends, the steps that have passed are stored, and their results are among its outputs."""
    task = request.task
    if task.suite or settings.sample:
        raise AgentError(_NO_TESTS if task.suite else _NO_SAMPLE)
    refuse_ungranted_files(task)
    with importable(settings.packages):
        passwords = load(task.inputs, task.files, settings.max_input).passwords
    run = Run(task.text, "plan", tests_by="model", line=request.line, input_names=list(task.inputs))
    run = replace(run, earlier_results=list(request.earlier_results))
    steps = Steps(run, settings, Budget(settings), watch)
    state = RunState(run, steps.budget, steps.show_planner, secrets_of(task, settings, passwords))
    with running(state), serving(state, settings, task) as services:
        memory = PlanMemory(request, services)
        try:
            _Pursuit(Goal(request, memory.name), memory, steps, state, services).run()
        finally:
            memory.keep(steps.whole)
            drift.group(state.run.step.id, [step.step.id for step in steps.runs])
    return steps.whole


class _Pursuit:
    def __init__(
        self, goal: Goal, memory: PlanMemory, steps: Steps, state: RunState, services: Services
    ) -> None:
        self._goal, self._memory, self._steps = goal, memory, steps
        self._state, self._services, self._plan = state, services, memory.plan
        self._planner = Planner(services.model, goal.request.task, goal, memory.guidance)

    def run(self) -> None:
        if self._memory.changes or not self._plan.steps:
            self._consult("the plan has to be changed" if self._plan.steps else "no plan is stored")
        while True:
            self._state.report(Phase("running the steps"))
            self._steps.advance(self._plan, self._goal)
            if question := self._steps.runs[-1].question:
                self._ask(question, self._plan.steps[len(self._steps.runs) - 1].id)
            if self._steps.has_failed:
                why = f"step {len(self._steps.runs)} fails"
                if self._plan.is_finished and self._memory.may_not_repair:
                    raise Stopped("no-repair", f"{why} ({self._steps.runs[-1].reason}), and {HOW_TO_REPAIR}")
            elif not self._plan.is_finished:
                why = "the plan is not finished"
            elif self._needs_no_words():
                return self._end()
            else:
                why = "the results have changed"
            if words := self._consult(why):
                self._adopt(
                    replace(self._plan, is_finished=self._plan.is_finished or not self._steps.has_failed)
                )
                self._state.report(Summarised(words))
                self._memory.keep_words(self._steps.whole)
                return self._end()

    def _needs_no_words(self) -> bool:
        """A finished plan replays with no model, and has its write-up while that is of these very results."""
        words, settings = self._memory.words(self._steps.whole), self._services.settings
        self._state.report(Summarised(words))
        return bool(words or settings.offline or not settings.write_up)

    def _consult(self, why: str) -> str:
        """Take the planner's steps, or return its write-up."""
        self._services.model.require(why)
        goal, changes = self._goal.request.task, self._memory.take_changes()
        task = replace(goal, inputs={**goal.inputs, **self._steps.results})
        match self._propose(Standing(self._plan, task, self._steps.runs, changes)):
            case Question(text):
                self._ask(text)
            case Planned(plan):
                self._steps.follow(self._plan, plan)
                is_finished = self._plan.is_finished and plan.steps == self._plan.steps  # it only tries again
                self._adopt(replace(plan, goal=goal.text, is_finished=is_finished))
            case Words() if changes:  # no step has to change, and none has run yet
                self._adopt(replace(self._plan, goal=goal.text))
            case Words(text):
                return text
        return ""

    def _propose(self, standing: Standing) -> Planned | Question | Words:
        """Its looks have the sandbox until the next step needs it."""
        services, settings, task = self._services, self._services.settings, standing.task
        with ExitStack() as stack:

            @cache
            def scratchpad() -> Scratchpad:
                uploads = load(task.inputs, task.files, settings.max_input)
                sandbox = open_sandbox(
                    settings, services.budget, services.progress, uploads, task.hosts, (), services.databases
                )
                return stack.enter_context(closing(Scratchpad(task, stack.enter_context(sandbox), settings)))

            return self._planner.propose(standing, lambda code: scratchpad().run(code), self._state.add_look)

    def _ask(self, question: str, step: str = "") -> NoReturn:
        """The question is stored, so that its answer carries on from here in any kernel."""
        if self._steps.runs:  # else there is no plan yet, or it does not fit this request
            self._adopt(replace(self._plan, question=question, asked_by=step))
        self._state.ask(question)
        raise Stopped("question", self._state.run.reason)

    def _adopt(self, plan: Plan) -> None:
        self._plan = plan
        self._state.report(plan)
        self._memory.keep(self._steps.whole, is_changed=True)

    def _end(self) -> None:
        runs, task = self._steps.runs, self._goal.request.task
        if self._steps.has_failed:
            raise Stopped("step-failed", f"step {len(runs)} of {len(self._plan.steps)} failed")
        if is_unwritten := task.write and not any(run.written for run in runs):
            self._state.report(RunWarning("not-written", f"No step wrote to {joined(task.write)}."))
        if self._services.settings.strict and (is_unwritten or self._plan.given_up):
            raise Stopped("strict", "the steps passed, but strict does not accept a goal that is met in part")
        raise Stopped("pass", f"{count(len(runs), 'step')} passed")

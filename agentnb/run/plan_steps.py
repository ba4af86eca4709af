"""The runs of a plan's steps, and the one record that they make with the planner's."""

import time
from dataclasses import replace

from agentnb.cell.plan import names_of, suite_of
from agentnb.errors import AgentError
from agentnb.record import Plan, PlannedStep, Run, RunWarning, Stop
from agentnb.render import doubts
from agentnb.run.goal import Goal
from agentnb.run.task import run_task
from agentnb.settings import Settings
from agentnb.state import Budget, Stopped, Watcher
from agentnb.values.text import clip, joined, quoted

# Another version of the step may do better. Any other failure is for the user to mend, and ends the plan.
_FOR_THE_PLANNER: tuple[Stop, ...] = ("max_iters", "contradiction", "no-answer", "strict", "bad-step")


class Steps:
    def __init__(self, run: Run, settings: Settings, budget: Budget, watch: Watcher | None) -> None:
        self.budget, self.runs = budget, list[Run]()
        self._settings, self._watch, self._planner = settings, watch, run
        self._steps: list[PlannedStep] = []  # that those are the runs of
        self._replaced: list[Run] = []

    @property
    def has_failed(self) -> bool:
        return bool(self.runs) and self.runs[-1].status != "passed"

    @property
    def results(self) -> dict[str, object]:
        return {name: value for run in self.runs for name, value in run.outputs.items()}

    @property
    def whole(self) -> Run:
        """The planner's run, with its steps and all that they have made and spent."""
        run, results = self._planner, self.results
        usage = sum((each.usage for each in (*self.runs, *self._replaced)), run.usage)
        return replace(
            run,
            steps=list(self.runs),
            replaced=list(self._replaced),
            outputs=results,
            output_names=list(results),
            inferred=list(results),
            written=[path for each in self.runs for path in each.written],
            warnings=[*run.warnings, *self._warnings()],
            model=run.model or next((each.model for each in self.runs if each.model), ""),
            usage=usage,
            tokens=usage.input + usage.output,
            seconds=time.monotonic() - self.budget.started,
        )

    def show_planner(self, run: Run) -> None:
        self._planner = run
        self._show()

    def follow(self, plan: Plan) -> None:
        """Keep the passes that come before any change. The steps after it replay, on their new inputs."""
        pairs = zip(self.runs, self._steps, plan.steps, strict=False)
        kept = [run.status == "passed" and then == now for run, then, now in pairs]
        at = [*kept, False].index(False)
        self._replaced += (
            run.without_values() for run in self.runs[at:] if run.sent or run.status != "passed"
        )
        del self.runs[at:], self._steps[at:]

    def advance(self, plan: Plan, goal: Goal) -> None:
        """Run the next steps until one fails or asks. Raise Stopped for what only the user can mend."""
        for step in plan.steps[len(self.runs) :]:
            self.budget.check_time()
            run = self._run(step, goal)
            if run.stop in _FOR_THE_PLANNER or run.question:
                return
            if run.stop != "pass":
                is_plain = run.stop in ("interrupt", "token_budget", "deadline")
                reason = "interrupted" if run.stop == "interrupt" else run.reason
                raise Stopped(run.stop, reason if is_plain else f"in step {len(self.runs)}, {reason}")

    def _run(self, step: PlannedStep, goal: Goal) -> Run:
        results, unbound = self.results, {name for run in self.runs for name in run.unbound}
        tests = suite_of(step).tests.strip()
        self._steps.append(step)
        self.runs.append(
            Run(step.task, tests=tests, tests_by="model" if tests else "nobody", phase="starting")
        )

        def watch(run: Run) -> None:
            # A by-product may have any name, and takes none that exists.
            new = {name: value for name, value in run.outputs.items() if name not in taken}
            self.runs[-1] = replace(run, outputs=new if run.status == "passed" else {})
            self._show()

        taken = {*goal.theirs, *results}
        try:
            if lacking := unbound & names_of(step):
                raise AgentError(f"it needs `{min(lacking)}`, which cannot leave the sandbox")
            request = goal.request_for(step, results)
        except AgentError as error:
            return self._refuse(str(error))
        try:
            run = run_task(request, self._settings, watch, self.budget)
        except AgentError as error:
            if not error.is_of_tests:
                self.runs[-1] = replace(self.runs[-1], status="failed", stop="error", reason=str(error))
                raise
            return self._refuse(str(error))
        except KeyboardInterrupt:  # before its run began
            del self.runs[-1], self._steps[-1]
            raise
        offered = (name for name in (*goal.request.task.inputs, *results) if f"`{name}`" in run.reason)
        if run.stop == "withheld" and (names := list(offered)):
            return self._refuse(f"its code looked for {joined(quoted(names))}, which its task must name")
        return run

    def _refuse(self, why: str) -> Run:
        self.runs[-1] = replace(self.runs[-1], status="failed", stop="bad-step", reason=why, phase="")
        self._show()
        return self.runs[-1]

    def _warnings(self) -> list[RunWarning]:
        given_up = self._planner.plan.given_up if self._planner.plan else []
        titles = (clip(" ".join(task.split()), 200) for task in given_up)
        found = [RunWarning("given-up", f"This step failed, and was given up: {title}") for title in titles]
        said: set[str] = set()  # of drift, which each step that reads the table would repeat
        for number, run in enumerate(self.runs, 1):
            repairs = [warning for warning in run.warnings if warning.kind == "repaired"]
            for warning in [*repairs, *doubts.loud(run)] if run.status != "running" else ():
                lines = [warning.message]
                if warning.kind == "drift":
                    lines = [line for line in warning.message.split("\n") if line not in said]
                    said.update(lines)
                if message := "\n".join(f"Step {number}: {line}" for line in lines):
                    found.append(RunWarning(warning.kind, message))
        return found

    def _show(self) -> None:
        if self._watch:
            self._watch(self.whole)

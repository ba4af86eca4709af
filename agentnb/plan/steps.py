"""The runs of a plan's steps, and the one record that they make with the planner's."""

import time
from dataclasses import replace

from agentnb.errors import AgentError
from agentnb.plan.goal import NEW_NAME, Goal
from agentnb.record import Plan, PlannedStep, Run, RunWarning, Stop
from agentnb.render import doubts
from agentnb.run.task import run_task
from agentnb.settings import Settings
from agentnb.state import Budget, Stopped, Watcher
from agentnb.text.phrases import clip, joined, quoted

# Another version of the step may do better. Any other failure is for the user to mend, and ends the plan.
_FOR_THE_PLANNER: tuple[Stop, ...] = ("max_iters", "contradiction", "no-answer", "strict", "bad-step")


class Steps:
    def __init__(self, run: Run, settings: Settings, budget: Budget, watch: Watcher | None) -> None:
        self.budget, self.runs = budget, list[Run]()
        self._settings, self._watch, self._planner = settings, watch, run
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

    def follow(self, old: Plan, new: Plan) -> None:
        """Keep the passes that come before any change. The steps after it replay, on their new inputs."""
        pairs = zip(self.runs, old.steps, new.steps, strict=False)
        kept = [run.status == "passed" and then == now for run, then, now in pairs]
        at = [*kept, False].index(False)
        self._replaced += (
            run.without_values() for run in self.runs[at:] if run.sent or run.status != "passed"
        )
        del self.runs[at:]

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
        results = self.results
        taken = {*goal.theirs, *results}

        def watch(run: Run) -> None:
            new = {name: value for name, value in run.outputs.items() if name not in taken}
            self.runs[at:] = [replace(run, outputs=new if run.status == "passed" else {})]
            self._show()

        def end(stop: Stop, reason: str) -> Run:
            unrun = Run(step.task, tests=step.tests, tests_by="model" if step.tests else "nobody")
            watch(replace([*self.runs, unrun][at], status="failed", stop=stop, reason=reason))
            return self.runs[at]

        at = len(self.runs)
        try:
            request = goal.request_for(step, results, self.runs)
        except AgentError as error:
            return end("bad-step", str(error))
        try:
            run = run_task(request, self._settings, watch, self.budget)
        except AgentError as error:
            if error.is_of_tests:
                return end("bad-step", str(error))
            end("error", str(error))
            raise
        # What the goal has, a step gets by naming it. All else that was withheld is for the user to grant.
        offered = [name for name in (*goal.request.task.inputs, *results) if f"`{name}`" in run.reason]
        if run.stop == "withheld" and offered:
            return end("bad-step", f"its code looked for {joined(quoted(offered))}, which its task must name")
        if run.sent and _only_edits(run):
            return end(
                "bad-step", f"`{run.edits[0].name}` exists, and a step changes no variable. {NEW_NAME}"
            )
        return run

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


def _only_edits(run: Run) -> bool:
    """Whether all that it gave is a change to a variable, which no later step would see."""
    shown = run.best and (run.best.drawn or run.best.output)
    return bool(
        run.status == "passed" and run.edits and not (run.output_names or run.answer or run.written or shown)
    )

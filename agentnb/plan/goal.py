"""What a goal allows its steps, and the ordinary request that each of them is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from agentnb.agent.step_replies import refusal
from agentnb.cell.plan import inputs_of, names_of, suite_of, writes_of
from agentnb.cell.task import Task
from agentnb.cell.variables import needed_names, resolve_task
from agentnb.errors import AgentError
from agentnb.record import PlannedStep, Run, Signature, Step
from agentnb.run.grants import grant, refuse_ungranted_files
from agentnb.run.request import Request
from agentnb.run.task import has_output
from agentnb.steps.static import cell_digest
from agentnb.text.phrases import digest
from agentnb.verifiers.code.reads import readable

NEW_NAME = "Give the result a new name, and test that"


@dataclass(frozen=True)
class Goal:
    request: Request
    name: object  # which outlives edits to its words

    @property
    def theirs(self) -> dict[str, object]:
        """All the user's variables, whether or not a step may read them."""
        return {**self.request.task.context.variables, **self.request.task.inputs}

    def request_for(
        self, step: PlannedStep, results: Mapping[str, object], earlier: Sequence[Run]
    ) -> Request:
        """Raises AgentError, in words for the planner, if the step cannot be run on the results so far."""
        if lacking := {name for run in earlier for name in run.unbound} & names_of(step):
            raise AgentError(f"it needs `{min(lacking)}`, which cannot leave the sandbox")
        asked, task = self.request, self._task(step, results)
        read = {name for run in earlier for name in run.input_names} & self.theirs.keys()
        task = replace(task, context=replace(task.context, upstream=sorted(read - task.inputs.keys())))
        granted = [each for each in asked.signature.grants if not each.startswith("--write ")]
        granted += (f"--write {typed}" for typed in self._writes(step))
        return Request(
            task,
            is_planned=True,
            step=Step(cell=cell_digest(step.id)),
            signature=Signature(
                inputs_of(step), grants=sorted(granted), notebook=asked.signature.notebook, only_named=True
            ),
            maker=asked.maker,
        )

    def new_id(self, step: PlannedStep, taken: Collection[str]) -> str:
        """One that writes goes by its paths, so that in a new plan it may replace the old plan's files."""
        ids = (digest([self.name, self._writes(step) or step.task.split(), n]) for n in count())
        return next(id for id in ids if id not in taken)

    def results_of(self, steps: Sequence[PlannedStep]) -> list[set[str]]:
        """A step's results are the names that its tests use, and that nothing before it has made."""
        known, found = {*self.theirs, *self.request.task.imports}, []
        for step in steps:
            found.append(set(needed_names(step.task, suite_of(step), known)) - known)
            known |= found[-1]
        return found

    def refuse_unfit(self, steps: Sequence[PlannedStep], before: Sequence[PlannedStep]) -> None:
        made = dict(zip(before, self.results_of(before), strict=True))
        results: dict[str, object] = {}
        for step, own in zip(steps, self.results_of(steps), strict=True):
            lost = set().union(*made.values()) - results.keys() - made.get(step, own)
            try:
                if needed := lost & names_of(step):
                    raise AgentError(f"it needs `{min(needed)}`, which no step before it would make")
                if step not in made:
                    self._refuse_names(step, results)
            except AgentError as error:
                raise refusal(step.task, str(error)) from None
            results |= dict.fromkeys(own)

    def _refuse_names(self, step: PlannedStep, results: Mapping[str, object]) -> None:
        """Turned into a cell, the step would be granted whatever it names."""
        if withheld := (names_of(step) & self.theirs.keys()) - self._reachable(step).keys():
            raise AgentError(
                f"`{min(withheld)}` is a variable of your colleague's, which the goal does not name. "
                "Choose another name, or if that is a column, write it without backticks"
            )
        task = self._task(step, results)
        try:
            refuse_ungranted_files(task)
        except AgentError:
            raise AgentError("it names a file that is not among those that you were told of") from None

    def _reachable(self, step: PlannedStep) -> dict[str, object]:
        goal = self.request.task
        return dict(goal.with_inputs(readable(names_of(step), goal)).inputs)

    def _task(self, step: PlannedStep, results: Mapping[str, object]) -> Task:
        goal, names = self.request.task, names_of(step)
        named = {
            name: value for name, value in (self._reachable(step) | dict(results)).items() if name in names
        }
        task = resolve_task(step.task, suite_of(step), named, imports=goal.context.imports)
        if taken := self.theirs.keys() & set(task.outputs):
            raise AgentError(f"`{min(taken)}` is a variable of your colleague's. {NEW_NAME}")
        # Its code may read what the goal's could. It is told nothing of other cells, and so leans on none.
        others = {name: value for name, value in (self.theirs | dict(results)).items() if name not in named}
        context = replace(goal.context, variables=others, stored=[*goal.inputs, *results])
        task = replace(
            task,
            context=replace(context, steps=(), cells={}, error=None),
            maybe_outputs=tuple(name for name in task.maybe_outputs if name not in others),
            reserved=goal.context.shared,
            of_sql=tuple(name for name in goal.of_sql if name in named),
            fetched=goal.fetched,
        )
        task = grant(task, self._typed("--file"), goal.env, (), self._writes(step))
        if task.suite and not has_output(task):
            there = ", ".join(f"`{name}`" for name in task.inputs)
            raise AgentError(
                f"its tests use only names that exist ({there}), and a step changes no variable. "
                f"{NEW_NAME}. For a new version of a step, put its number in the fence"
            )
        return replace(task, files=goal.files, hosts=goal.hosts)

    def _writes(self, step: PlannedStep) -> list[str]:
        return writes_of(step, self._typed("--write"))

    def _typed(self, flag: str) -> list[str]:
        return [each.typed for each in self.request.task.path_grants if each.flag == flag]

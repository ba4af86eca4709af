"""What a goal has come to before: its plan, from the store, and its write-up, from a cache out of git."""

from dataclasses import replace

from agentnb.agent.agent import Guidance
from agentnb.record import ANSWERED, ASKED, Clarification, Plan, Run, RunWarning
from agentnb.run.recall import answer_in, recall
from agentnb.run.request import Request
from agentnb.run.start import NOT_STORED, Services
from agentnb.run.task import save
from agentnb.standins.parts import all_parts
from agentnb.standins.proxy import reference_of
from agentnb.state import Clarified, Note, Placed
from agentnb.steps.cache import Key
from agentnb.steps.entry import Entry, words_of
from agentnb.steps.store import Store
from agentnb.text.phrases import digest
from agentnb.values.comparing.content import content_digest
from agentnb.verifiers.code.previews import answer_of


class PlanMemory:
    def __init__(self, request: Request, services: Services) -> None:
        """Raises Stopped where the stored plan is for another request, and the model may not be asked."""
        self._request, self._services, report = request, services, services.progress
        self._store = Store(services.settings.store, report)
        self._known = known = recall(request, "plan", self._store, services.settings)
        self.name, self._is_changed = known.name, False
        report(Placed(known.step))
        for note in known.notes:
            report(Note(note))
        if known.refusal:
            raise known.refusal
        earlier = known.entry or known.outdated
        self.plan = (earlier and earlier.plan) or Plan(request.task.text)
        self.changes: list[str] = []  # that the user has made since, and that the planner has yet to hear
        self.guidance = Guidance(known.guidance.hint, clarifications=known.guidance.clarifications)
        if self.plan.steps and not known.start:
            self.guidance = replace(self.guidance, hint="")  # which is among the changes
            self.plan, self.changes = replace(self.plan, is_finished=False), self._changes()
            self._take_answer()
        self.plan = replace(self.plan, question="", asked_by="")
        report(Clarified([*self.guidance.clarifications]))
        report(self.plan)

    @property
    def may_not_repair(self) -> bool:
        return bool(self._known.start and self._known.start.no_repair)

    def take_changes(self) -> list[str]:
        changes, self.changes = self.changes, []
        return changes

    def keep(self, run: Run, *, is_changed: bool = False) -> None:
        """Store the plan, once it has been made or changed for this request."""
        self._is_changed |= is_changed
        known, services = self._known, self._services
        stored = known.stored.signature if known.stored else None
        signature = known.query.sign(run) if self._is_changed else stored
        if signature:
            services.progress(signature)
        if not self._is_changed or services.settings.offline:
            return
        if storable := services.model.filter.storable(replace(run, signature=signature)):
            save(self._store, self._request, known, storable)
            self._known = replace(known, stored=Entry.of(storable))
        else:
            services.progress(RunWarning("store", NOT_STORED))

    def words(self, run: Run) -> str:
        is_known = all(step.digest for step in run.steps)
        return (is_known and self._services.cache("words", str).get(_key(run))) or ""

    def keep_words(self, run: Run) -> None:
        if all(step.status == "passed" for step in run.steps):
            self._services.cache("words", str).put(_key(run), run.summary)

    def _changes(self) -> list[str]:
        guidance, was = self._known.guidance, self.plan.goal
        changes = [f"The request has changed: {difference}." for difference in guidance.differences]
        if words_of(was) != words_of(self._request.task.text):
            changes.append(f"Your colleague has edited the goal. It used to read: {was}")
        return [*changes, *([f"Your colleague says: {guidance.hint}"] if guidance.hint else [])]

    def _take_answer(self) -> None:
        """The answer to a step's question goes into that step's task, as it would in the step's own cell."""
        plan, guidance, goal = self.plan, self._known.guidance, self._request.task.text
        answer = guidance.hint or answer_in(goal, plan.goal)
        if not (plan.question and answer):
            return
        asked = dict.fromkeys([*guidance.clarifications, Clarification(plan.question, answer)])
        self.guidance = Guidance(clarifications=list(asked))
        if plan.asked_by and not guidance.differences:
            line = f"{ASKED} {' '.join(plan.question.replace('`', '').split())} {ANSWERED} {answer}"
            steps = [replace(s, task=f"{s.task}\n{line}") if s.id == plan.asked_by else s for s in plan.steps]
            self.plan, self.changes, self._is_changed = replace(plan, goal=goal, steps=steps), [], True


def _key(run: Run) -> Key:
    plan = [run.task, run.step.retry, *((step.task, step.tests) for step in run.steps)]
    return Key(digest(plan), digest(list(map(_results, run.steps))))


def _results(step: Run) -> object:
    """An object, such as a fitted model, has another digest each time, and counts as the planner saw it."""
    values = list((step.outputs | step.held).values())
    if not (step.best and any(map(reference_of, all_parts(values).values()))):
        return step.digest
    seen = [content_digest(values), *map(answer_of, values)]
    return repr([seen, step.best.output, step.best.figures, step.best.charts])

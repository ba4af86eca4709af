"""Read the steps in a planner's reply, and give each its place in the plan."""

import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from agentnb.agent.replies import UnusableReply
from agentnb.cell.flags import spellings
from agentnb.cell.parse import parse_cell
from agentnb.cell.plan import names_of
from agentnb.cell.suite import BY_THE_MODEL
from agentnb.errors import AgentError
from agentnb.record import Plan, PlannedStep
from agentnb.steps.entry import words_of
from agentnb.text.phrases import clip
from agentnb.text.words import is_unspaced

_OPENING = re.compile(r"(?im)^[ \t]*(?:`{3,}|~{3,})[ \t]*step(?![a-z])(.*)$")
_FENCE = re.compile(r"(?m)^[ \t]*(?:`{3,}|~{3,})[ \t]*(\w*)[ \t\r]*$")
_SHORTEST_UNSPACED = 7  # characters, which say about as much as three words
_NO_FLAG = "a step has no `%%agent` line and no flag. It can reach what the goal can, and no more"


@dataclass(frozen=True)
class Given:
    step: PlannedStep | None  # with no id yet; None drops a step
    number: int = 0  # of the step whose place it takes, if the fence says


def steps_in(reply: str) -> list[Given]:
    """A step ends at the last fence before the next step, since it may hold a fenced block of its own."""
    before, *parts = _OPENING.split(reply)
    found, outside = [], [before]
    for label, rest in zip(parts[::2], parts[1::2], strict=True):
        fences = list(_FENCE.finditer(rest))
        if len(fences) % 2 == 0 or any(closing[1] for closing in fences[1::2]):
            raise UnusableReply("each step needs a closing fence, and no other block may stand beside steps")
        found.append(_given(label, textwrap.dedent(rest[: fences[-1].start()]).strip()))
        outside.append(rest[fences[-1].end() :])
    if re.search(r"(?m)^\s*assert\s", "\n".join(outside)):
        raise UnusableReply("it has tests outside any block fenced as `step`")
    return found


def _is_placeholder(body: str) -> bool:
    """Whether it is too little for a task, as "(unchanged)" is."""
    is_short = re.fullmatch(r"\S+( \S+)?", body) and not (
        len(body) >= _SHORTEST_UNSPACED and any(map(is_unspaced, body))
    )
    return bool(is_short or re.fullmatch(r"[(\[#\uff08].*", body))


def _given(label: str, body: str) -> Given:
    if re.search(r"(^|\s)--?[a-z]", label):
        raise UnusableReply(_NO_FLAG)
    number = int(numbered[1]) if (numbered := re.match(r"[\s_#-]*(\d{1,4})", label)) else 0
    if number and not body:
        return Given(None, number)
    if number and _is_placeholder(body):
        raise refusal(body, "leave out a step that stays as it is, and give an empty block for one to drop")
    try:
        cell = parse_cell(body, first_line=1)
    except AgentError as error:
        raise refusal(body, str(error)) from None
    flags = {word.partition("=")[0] for word in cell.task.split() if word.startswith("--")}
    if re.match(r"%+agent|-[a-z-]", cell.task) or not flags.isdisjoint(spellings()):
        raise refusal(cell.task, _NO_FLAG)
    if cell.suite.hidden:
        raise refusal(cell.task, "a step has no hidden tests")
    return Given(
        PlannedStep("", cell.task, cell.suite.tests.strip().removeprefix(BY_THE_MODEL).strip()), number
    )


def refusal(task: str, why: str) -> UnusableReply:
    title = clip(" ".join(task.split()), 60)
    return UnusableReply(f'in the step "{title}": {" ".join(why.split()).rstrip(".")}')


@dataclass(frozen=True)
class Editor:
    """The plan as it stands when a reply comes."""

    plan: Plan
    passed: int  # how many of its first steps have
    has_failed: bool  # the one after those
    results_of: Callable[[Sequence[PlannedStep]], list[set[str]]]
    new_id: Callable[[PlannedStep, Collection[str]], str]  # given those that are taken

    def edited(self, reply: Sequence[Given]) -> Plan:
        """A new step goes before the next one of the reply that has a place, and else at the end."""
        old = self.plan.steps
        versions: dict[int, list[PlannedStep]] = {}
        new: list[PlannedStep] = []
        ids = {step.id for step in old}
        for given in reply:
            at = self._place(given, versions, new)
            if at is None and given.step:
                new.append(replace(given.step, id=self.new_id(given.step, ids)))
                ids.add(new[-1].id)
            elif at is not None:
                versions[at] = [*new, *([_version(old[at], given.step)] if given.step else [])]
                new = []
        if self.has_failed:
            versions.setdefault(self.passed, [])
        steps = [*(each for at, step in enumerate(old) for each in versions.get(at, [step])), *new]
        failed = old[self.passed : self.passed + self.has_failed]
        dropped = [step.task for step in failed if step.id not in {each.id for each in steps}]
        given_up = [task for task in (*self.plan.given_up, *dropped) if all(task != s.task for s in steps)]
        return Plan(self.plan.goal, steps, given_up)

    def _place(self, given: Given, taken: Collection[int], new: Sequence[PlannedStep]) -> int | None:
        """With no number it is known by its words, or by the result of a step that has not passed."""
        old, step = self.plan.steps, given.step
        if given.number or not step:
            if given.number - 1 in taken:
                raise UnusableReply(f"it has two blocks for step {given.number}")
            # Models number the steps that they add, too.
            return given.number - 1 if given.number <= len(old) else None
        free = [at for at in range(len(old)) if at not in taken]
        if same := [at for at in free if words_of(old[at].task) == words_of(step.task)]:
            return same[0]
        *results, own = self.results_of([*old, *new, step])
        for at in reversed(free):
            is_replaceable = (self.has_failed and at == self.passed) or (at >= self.passed and not own)
            if is_replaceable and step.tests and results[at] & names_of(step):
                return at
        return None


def _version(old: PlannedStep, new: PlannedStep) -> PlannedStep:
    """It remembers the first tests, so that a run of small changes is shown as the one that it is."""
    first = old.first_tests or old.tests
    return replace(new, id=old.id, first_tests="" if first == new.tests else first)

"""Checks of a result from the model, in a conversation that holds neither the code nor what it gave.

A check that is fitted to either would pass on a wrong answer, and then reject the right one.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from agentnb.agent.agent import Agent, Guidance
from agentnb.agent.briefs import Turn, prepared_look
from agentnb.agent.calls import Model
from agentnb.agent.proposals import LookRequest, Proposal, Words, proposal_in
from agentnb.agent.replies import UnusableReply, blocks, does_something
from agentnb.agent.request import code_request
from agentnb.cell.task import EarlierStep, Task
from agentnb.context.sharing import GAP
from agentnb.record import Attempt, Message
from agentnb.state import Phase
from agentnb.text.phrases import abridge
from agentnb.values.describing.outline import outline, outline_column
from agentnb.values.lazy.tables import eager
from agentnb.values.scalars import show
from agentnb.values.table import as_table
from agentnb.verifiers.code.suggested import Tried
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.evidence import Evidence

MOST_CHECKS = 5
_MOST_ITEMS = 100  # of a container
_LONGEST_FORM = 3000  # characters


def without_code(asked: Task, read: Collection[str]) -> Task:
    """Of the notebook, leave only the variables that the code `read`, and the words of earlier tasks.

    Any cell or step may be a version of the code, and any other variable may hold what that gave.
    """
    context = asked.context
    variables = {name: value for name, value in context.variables.items() if name in read}
    steps = [EarlierStep(step.task, "", ran=step.ran) for step in context.steps if step.task != asked.text]
    blind = replace(context, variables=variables, stored=tuple(variables), steps=steps, cells={}, error=None)
    return replace(asked, context=blind, hosts=(), write=(), writes=())


def form_of(value: object, nameable: Callable[[list[str]], Collection[str]]) -> str:
    """Give a value's type, and its columns or keys with theirs. Even a count of rows would be a hint."""
    found = outline(value.item() if isinstance(value, np.number | np.bool_) else value)
    parts: list[tuple[str, object, str]] = []
    if table := as_table(eager(value)):
        parts += (("index", level.label, outline_column(level).dtype) for level in table.index_columns())
        part = "values" if table.is_series else "column"
        parts += ((part, label, c.dtype) for label, c in zip(table.labels, found.columns, strict=False))
    elif isinstance(value, dict):
        parts += (
            ("key", key, outline(value[key]).kind) for key in sorted(islice(value, _MOST_ITEMS), key=repr)
        )
    elif isinstance(value, list | tuple | set | frozenset):
        kinds = {outline(item).kind for item in islice(value, _MOST_ITEMS)}
        parts += (("items", None, kind) for kind in sorted(kinds))
    known = nameable([str(label) for _, label, _ in parts])

    def named(label: object) -> str:
        return "" if label is None else f" {show(label)}" if str(label) in known else " (withheld)"

    described = ", ".join(f"{part}{named(label)}: {dtype}" for part, label, dtype in parts)
    return f"{found.kind} with {abridge(described, _LONGEST_FORM, GAP)}" if parts else found.kind


@dataclass(frozen=True)
class _CheckBrief:
    model: Model
    task: Task
    results: Mapping[str, str]
    changed: Sequence[str]
    language, tests_by, takes_words = "python", "user", True

    def prompt(self, room: int | None) -> tuple[str, str]:
        looks = self.model.settings.max_looks
        request = code_request(
            "suggest", self.task, self.model, room, results=self.results, changed=self.changed
        )
        return self.model.prompts.render("suggest-system", looks=looks, most=MOST_CHECKS), request

    def read(self, reply: str, turn: Turn[CodeVerdict]) -> Proposal:
        proposal = proposal_in(self.model.without_mask(reply), may_look=turn.may_look, only_words=True)
        if isinstance(proposal, LookRequest):
            return prepared_look(proposal.code, self.task, turn.looks)
        if does_something(reply) and not blocks(reply):
            raise UnusableReply("each check must be in a fenced block of its own")
        return proposal

    def explain(self, failed: CodeVerdict) -> Attempt:
        return failed.attempt  # it is told of no attempt


class Suggester:
    def __init__(
        self,
        model: Model,
        task: Task,
        results: Mapping[str, str],
        changed: Sequence[str],
        guidance: Guidance,
        look: Callable[[str], Evidence],
    ) -> None:
        """`results` has each one's form, and `changed` those that take an input's name."""
        self._model, self._task, self._look = model, task, look
        told = Guidance(guidance.hint, clarifications=guidance.clarifications)
        self._agent = Agent(model, _CheckBrief(model, task, results, changed), told, model.settings.max_looks)
        self._agent.phase = "suggesting checks"

    def checks(self) -> list[str]:
        while isinstance(proposal := self._agent.propose([]), LookRequest):
            self._model.progress(Phase("looking at the data"))
            self._agent.hear_look(proposal.code, self._look(proposal.code))
        found = blocks(proposal.text) if isinstance(proposal, Words) else []
        return list(dict.fromkeys(block.text for block in found if block.is_python))[:MOST_CHECKS]

    def mended(self, broken: Sequence[Tried]) -> list[str]:
        """It is not told how its other checks did, or it could bend one to the result."""
        exception = self._model.sharing.exception
        mistakes = {
            each.check: each.mistake if isinstance(each.mistake, str) else exception(each.mistake, self._task)
            for each in broken
        }
        self._agent.hear(Message("user", self._model.prompts.render("suggest-again", mistakes=mistakes)))
        return self.checks()

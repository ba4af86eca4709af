"""The model as the loop sees it: given the attempts and looks so far, it proposes the next step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from agentnb.agent.calls import Model
from agentnb.agent.loop import Answer, LookRequest, Prompt, Proposal, V, Verdict, Verifier
from agentnb.agent.proposals import LONGEST_PROSE, proposal_in
from agentnb.agent.replies import UnusableReply, blocks
from agentnb.agent.thoughts import without_reasoning
from agentnb.record import Attempt, Look, Message
from agentnb.state import Progress, Said
from agentnb.values.text import clip

T = TypeVar("T")


@dataclass(frozen=True)
class Guidance:
    """What the user has added to the task, and what the cell had come to before."""

    hint: str = ""
    base: Answer | None = None  # passing code that the hint asks to refine
    question: str = ""  # the model's own, which the hint or the task now answers
    old_task: str = ""  # the cell's words before they were edited
    old_code: str = ""
    differences: Sequence[str] = ()  # from the request that the old code was written for, if not in its words


@dataclass
class ModelAuthor:
    """It repairs the last attempt, or starts afresh if that keeps failing. No prompt grows with the count."""

    model: Model
    task: str
    guidance: Guidance
    progress: Progress
    max_looks: int | None = None  # None where every reply is an answer, as for a document
    prompt: Prompt | None = None  # a replay that passes never needs one

    @property
    def _writes_code(self) -> bool:
        return self.max_looks is not None

    def propose(self, verifier: Verifier[V], earlier: Sequence[V], looks: Sequence[Look]) -> Proposal:
        self.model.require("the stored code fails" if earlier else "no passing code is stored")
        self.model.filter.note_written(self.guidance.old_code)
        self.prompt = self.prompt or verifier.prompt()

        def answer_in(reply: str) -> str:
            return self.model.without_mask(verifier.read(reply, earlier))

        def read(reply: str) -> Proposal:
            if not self._writes_code:
                return Answer(answer_in(reply))
            proposal = proposal_in(reply, answer_in, self._looks_left(looks) > 0)
            if isinstance(proposal, LookRequest):
                self.model.without_mask(proposal.code)
            return proposal

        messages = self._messages(self.prompt, earlier, looks)
        return self.model.ask(messages, showing_prose(read, self.progress))

    def _looks_left(self, looks: Sequence[Look]) -> int:
        """A model that has repeated a look would go on repeating it."""
        has_repeated = len({look.code for look in looks}) < len(looks)
        return 0 if has_repeated else (self.max_looks or 0) - len(looks)

    def _messages(self, prompt: Prompt, earlier: Sequence[Verdict], looks: Sequence[Look]) -> list[Message]:
        render, given = self.model.prompts.render, self.guidance
        attempts, hint = [verdict.attempt for verdict in earlier], given.hint
        request, last, follow_up = [prompt.request], given.base, ""
        if given.old_code or given.question:
            old = {"task": given.old_task, "code": given.old_code, "differences": given.differences}
            request.append(render("earlier", question=given.question, **old))
        is_from_scratch = self._writes_code and not (given.base or given.old_code)
        if stuck(earlier) or (is_from_scratch and stalled(attempts)):
            failures = list(dict.fromkeys(attempt.gist for attempt in attempts))[-3:]
            notes = {"failures": failures, "feedback": attempts[-1].feedback if is_from_scratch else ""}
            request.append(render("afresh", count=len(attempts), hint=hint, **notes))
            last = None
        elif attempts:
            last = Answer(attempts[-1].code, assumptions=attempts[-1].assumptions)
            facts: dict[str, object] = {"hint": hint, "task": self.task, "language": prompt.language}
            facts |= {"crashed": bool(attempts[-1].error) and self._writes_code}
            follow_up = render("revise", feedback=attempts[-1].feedback, **facts)
        elif last:
            follow_up = render("refine", hint=hint)
        elif hint:
            request.append(hint)

        def turn(said: Answer, response: str) -> list[Message]:
            lines = [
                f"```{prompt.language}\n{said.text}\n```",
                *(f"ASSUMPTION: {a}" for a in said.assumptions),
            ]
            return [Message("assistant", "\n".join(lines)), Message("user", response)]

        turns = [
            turn(
                Answer(look.code),
                render("look", feedback=look.feedback, left=self._looks_left(looks[:number])),
            )
            for number, look in enumerate(looks, 1)
        ]
        if last:
            turns.insert(sum(look.position < len(attempts) for look in looks), turn(last, follow_up))
        opening = [Message("system", prompt.system), Message("user", "\n\n".join(request))]
        return [message for messages in (opening, *turns) for message in messages]


def showing_prose(read: Callable[[str], T], progress: Progress) -> Callable[[str], T]:
    """Wrap `read` so that the user sees a reply that it refuses for holding only words."""

    def reading(reply: str) -> T:
        try:
            return read(reply)
        except UnusableReply:
            if (prose := without_reasoning(reply).strip()) and not blocks(prose):
                progress(Said(clip(prose, LONGEST_PROSE)))
            raise

    return reading


def stuck(earlier: Sequence[Verdict]) -> bool:
    """Say whether the last failure has been seen before."""
    return any(verdict.attempt.gist == earlier[-1].attempt.gist for verdict in earlier[:-1])


def stalled(attempts: Sequence[Attempt]) -> bool:
    """Say whether the last attempt was a repair that got no further than what it repaired.

    Stored code is never given up so soon, since it may hold a rule that the task does not spell out.
    """
    if len(attempts) < 2 or attempts[0].origin != "model" or stalled(attempts[:-1]):
        return False
    before, after = ((not attempt.error, attempt.score[0]) for attempt in attempts[-2:])
    return after <= before

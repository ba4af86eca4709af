"""The model as the loop sees it: it proposes, and is told what came of that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Generic

from agentnb.agent.briefs import Brief, Turn
from agentnb.agent.calls import Model
from agentnb.agent.conversation import Conversation
from agentnb.agent.feedback import look_feedback
from agentnb.agent.proposals import Answer, Objection, Proposal, Words, objection, words_in
from agentnb.record import Attempt, Clarification, Look, Message
from agentnb.text.phrases import fenced
from agentnb.verifiers.evidence import Evidence, error_text
from agentnb.verifiers.interface import V

_ACCOUNT = 12_000  # characters for the looks, in an account of an earlier conversation


@dataclass(frozen=True)
class Guidance:
    """What the user has added to the task, and what the cell had come to before."""

    hint: str = ""
    base: Answer | Words | None = None  # the passing code, or the words, that the hint follows up
    gave: str = ""  # what that code gave
    clarifications: Sequence[Clarification] = ()
    old_task: str = ""  # the cell's words before they were edited
    old_code: str = ""
    differences: Sequence[str] = ()  # from the request that the old code was written for, if not in its words


class Agent(Generic[V]):
    phase = "writing"  # as the user sees it

    def __init__(self, model: Model, brief: Brief[V], guidance: Guidance, max_looks: int = 0) -> None:
        self.brief, self._model, self._guidance, self.looks_left = brief, model, guidance, max_looks
        self.conversation = Conversation(model, self._opening)
        self._render = model.prompts.render
        self._looks: list[Look] = []
        self._failures: list[Attempt] = []
        self._stored: Answer | None = None  # which failed before the model was asked
        self._last: Answer | None = None
        self._is_stuck = self._has_begun = False
        model.filter.note_written(guidance.old_code)

    def propose(self, earlier: Sequence[V]) -> Proposal:
        self._model.require("the stored code fails" if earlier else "no passing code is stored")
        if not self._has_begun:
            self._begin()
        turn = Turn(earlier, self._looks, may_look=self.looks_left > 0, is_afresh=self._is_stuck)
        turns = chain([turn], repeat(replace(turn, is_asked_again=True)))

        def read(reply: str) -> Proposal:
            if not turn.has_passed and (reason := objection(reply)):
                return Objection(reason)
            return self.brief.read(reply, next(turns))

        proposal = self.conversation.ask(read, "reviewing" if turn.has_passed else self.phase)
        self._last = proposal if isinstance(proposal, Answer) else self._last
        return proposal

    def comment(self) -> Words:
        """Any code in the reply is passed over."""
        return self.conversation.ask(words_in, "reviewing")

    def hear(self, message: Message) -> None:
        self.conversation.add(message)

    def hear_look(self, code: str, found: Evidence) -> Look:
        feedback = f"{look_feedback(found, self.brief.task, self._model)}\n\n{found.lost}".rstrip()
        look = Look(code, found.output, error_text(found), feedback)
        # A model that has had the same answer to the same look would go on asking.
        self.looks_left = 0 if look in self._looks else self.looks_left - 1
        self._tell(self._render("look", feedback=feedback, left=self.looks_left))
        self._looks.append(look)
        return replace(look, queries=found.queries)

    def hear_failure(self, answer: Answer, failed: V) -> None:
        """The same failure twice starts a new conversation, which then gains more than repair does."""
        attempt = failed.attempt
        self._is_stuck = any(attempt.gist == earlier.gist for earlier in self._failures)
        if self._is_stuck:
            self._last = None
            self.conversation.start_again()
        elif self._has_begun:
            self._tell(self._revise(attempt))
        else:
            self._stored = answer
        self._failures.append(attempt)

    def hear_tests(self, tests: str) -> None:
        self._failures.clear()
        self._tell(self._render("new-tests", tests=tests))

    def _begin(self) -> None:
        """What the cell had come to before goes in as the model's own first reply."""
        given = self._guidance
        self.conversation.open()
        self._has_begun = True
        if self._stored:
            self._say(self._stored)
            self._tell(self._revise(self._failures[-1]))
        elif given.base:
            self._say(given.base)
            self._tell(self._refine())

    def _opening(self, room: int | None) -> list[Message]:
        given, (system, request) = self._guidance, self.brief.prompt(room)
        parts = [request, self._earlier()]
        if self._has_begun:
            parts.append(self._account(room or _ACCOUNT))
        if self._has_begun or not (given.base or self._stored):
            parts.append(self._model.abridge(given.hint, room) if room else given.hint)
        return [Message("system", system), Message("user", "\n\n".join(filter(None, parts)))]

    def _earlier(self) -> str:
        given = self._guidance
        if not (given.old_code or given.clarifications):
            return ""
        return self._render(
            "earlier",
            task=given.old_task,
            code=given.old_code,
            differences=given.differences,
            clarifications=given.clarifications,
            question=given.clarifications[-1].question if given.clarifications else "",
        )

    def _account(self, room: int) -> str:
        """Code that once passed stays in it, since that may hold a rule that the task lacks."""
        each = max(room // (2 * len(self._looks) or 1), 100)
        kept = self._last or self._stored or self._guidance.base
        return self._render(
            "account",
            code=kept.text if isinstance(kept, Answer) else "",
            language=self.brief.language,
            looks=[
                Look(self._model.abridge(k.code, each), feedback=self._model.abridge(k.feedback, each))
                for k in self._looks
            ],
            left=self.looks_left,
            failures=list(dict.fromkeys(attempt.gist for attempt in self._failures))[-3:],
            count=len(self._failures),
            feedback=self._model.abridge(self._failures[-1].feedback, room) if self._is_stuck else "",
        )

    def _revise(self, attempt: Attempt) -> str:
        return self._render(
            "revise",
            feedback=attempt.feedback,
            task=self.brief.task.text,
            hint=self._guidance.hint,
            language=self.brief.language,
            crashed=bool(attempt.error) and self.brief.language == "python",
            tests_by=self.brief.tests_by,
        )

    def _refine(self) -> str:
        given = self._guidance
        return self._render(
            "refine",
            hint=given.hint,
            gave=given.gave,
            words=self.brief.takes_words,
            in_words=isinstance(given.base, Words),
        )

    def _say(self, said: Answer | Words) -> None:
        lines = [said.text]
        if isinstance(said, Answer):
            assumed = (f"ASSUMPTION: {text}" for text in said.assumptions)
            lines = [fenced(said.text, self.brief.language), *assumed]
        self.conversation.add(Message("assistant", "\n".join(lines)))

    def _tell(self, text: str) -> None:
        self.conversation.add(Message("user", text))

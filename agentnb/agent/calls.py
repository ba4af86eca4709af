"""Calls to the model, each one masked, budgeted and recorded."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from agentnb.agent.prompts import Prompts
from agentnb.agent.replies import UnusableReply, streaming_answer
from agentnb.agent.thoughts import without_reasoning
from agentnb.context.filter import Filter
from agentnb.context.sharing import GAP, sharing_policy
from agentnb.model import usage
from agentnb.model.endpoint import Endpoint
from agentnb.model.stream import Delta
from agentnb.record import Message, Usage
from agentnb.settings import Settings
from agentnb.state import Asked, Budget, Note, Phase, Progress, Replying, Stopped, Waiting
from agentnb.text.masking import MASK
from agentnb.text.phrases import abridge

LONGEST_REPLY = 100_000  # characters; past it a model is repeating itself
BYTES_PER_TOKEN = 4  # for servers that report no usage
_SHORTEST_CUT = 6000  # characters; a shorter prompt fits any context


@dataclass
class Reply:
    """A reply so far, to a prompt of `prompt_size` bytes."""

    prompt_size: int
    text: str = ""
    refusal: str = ""
    finish: str = ""
    counted: Usage | None = None  # by the endpoint
    written: int = 0  # bytes, with the reasoning
    is_to_a_part: bool = False  # of the prompt, which the endpoint cut in silence

    def add(self, delta: Delta) -> None:
        self.text += delta.text
        self.refusal += delta.refusal
        self.written += _bytes_of(delta.text, delta.reasoning)
        self.finish, self.counted = delta.finish or self.finish, delta.usage or self.counted

    @property
    def is_whole(self) -> bool:
        return self.finish not in ("", "length")

    @property
    def usage(self) -> Usage:
        if self.counted and self.counted.input + self.counted.output:
            return self.counted
        sent = self.prompt_size if self.written else 0
        return Usage(input=sent // BYTES_PER_TOKEN, output=self.written // BYTES_PER_TOKEN)


class Model:
    def __init__(self, settings: Settings, budget: Budget, progress: Progress, filter: Filter) -> None:
        self.settings, self.progress, self.filter = settings, progress, filter
        self.prompts = Prompts(settings.store, settings.guidelines)
        self.sharing = sharing_policy(settings.share)
        self._endpoint, self._budget = Endpoint(settings), budget
        self._usage = Usage()
        self._masked: dict[Message, Message] = {}
        self._counted: list[tuple[list[Message], int]] = []  # prompts, with the endpoint's count of tokens

    def require(self, why: str) -> None:
        if self.settings.offline:
            raise Stopped("offline", f"{why}, and the model is switched off")

    def without_mask(self, answer: str) -> str:
        """Refuse an answer that has copied a mask. It could run and pass, and give a wrong value."""
        if self.filter.is_copied_mask(answer):
            raise UnusableReply(
                f"it holds {MASK}, which stands for text that stays private. Leave that out, or have code "
                "read it from a variable"
            )
        return answer

    def abridge(self, text: str, limit: int) -> str:
        """Mask before cutting, since the filter may not know half of a secret."""
        return text if len(text) <= limit else abridge(self.filter.mask(text), limit, GAP)

    def call(self, messages: Sequence[Message], phase: str) -> Reply:
        self.require("no passing code is stored")
        for path in self.prompts.unused():
            self.progress(Note(f"{path} is not used: no template has that name. See `agentnb prompts`."))
        sent = self._outgoing(messages)
        self._check_budget(_bytes_of(*(message.content for message in sent)) // BYTES_PER_TOKEN)
        reply = self._receive(sent, phase)
        self.filter.note_written(reply.text)
        if reply.refusal or reply.finish == "content_filter":
            who = "the endpoint's content filter" if reply.finish == "content_filter" else "the model"
            words = " ".join(reply.refusal.split())[:500]
            raise Stopped("refused", f"{who} refused the task" + (f": {words}" if words else ""))
        if reply.counted and reply.counted.input:
            reply.is_to_a_part = self._was_cut(sent, reply.counted.input)
        return reply

    def _outgoing(self, messages: Sequence[Message]) -> list[Message]:
        """Each message is masked once, so that every later call repeats it to the letter."""
        new = [message for message in messages if message not in self._masked]
        for message, masked in zip(new, self.filter.outgoing(new), strict=True):
            self._masked[message] = replace(message, content=masked.content)
        return [self._masked[message] for message in messages]

    def _receive(self, messages: list[Message], phase: str) -> Reply:
        self.progress(Phase(phase))
        size = _bytes_of(*(message.content for message in messages))
        spent, reply, waiting = self._usage, Reply(size), False
        shown = without_reasoning if phase == "reviewing" else streaming_answer
        try:
            with closing(
                self._endpoint.stream(messages, lambda: self.progress(Asked(messages, phase)))
            ) as deltas:
                for delta in deltas:
                    if delta.retry:
                        usage.add(reply.usage)
                        spent, reply, waiting = self._usage, Reply(reply.prompt_size), True
                        self.progress(Waiting(delta.retry))
                    elif waiting and delta != Delta():
                        waiting = False
                        self.progress(Waiting(""))
                    if delta.note:
                        self.progress(Note(delta.note))
                    reply.add(delta)
                    self._usage = spent + reply.usage
                    has_block = "```" in reply.text
                    self.progress(Replying(shown(reply.text), self._usage, self._endpoint.model, has_block))
                    if not reply.finish:  # a finished answer is paid for, so it gets its run
                        if len(reply.text) > LONGEST_REPLY:
                            break
                        self._check_budget()
        finally:
            usage.add(reply.usage)
        return reply

    def _check_budget(self, coming: int = 0) -> None:
        self._budget.check_time()
        self._budget.check_tokens(self._usage.input + self._usage.output + coming, self)

    def _was_cut(self, messages: list[Message], tokens: int) -> bool:
        """Ollama drops the oldest message, which is the task. Only too low a count of tokens shows that."""
        # No tokenizer gets 8 characters into a token over a whole prompt, and few get 6 over a reply.
        least = [size_of(messages) // 8] + [
            count + size_of(messages[len(start) :]) // 6
            for start, count in self._counted
            if messages[: len(start)] == start
        ]
        self._counted.append((messages, tokens))
        return size_of(messages) >= _SHORTEST_CUT and tokens < max(least)


def size_of(messages: Sequence[Message]) -> int:
    return sum(len(message.content) for message in messages)


def _bytes_of(*texts: str) -> int:
    """Tokens go by bytes far more evenly than by characters, of which a Chinese one is nearly a token."""
    return sum(len(text.encode(errors="replace")) for text in texts)

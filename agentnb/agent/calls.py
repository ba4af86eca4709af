"""Calls to the model, each one masked, budgeted and recorded."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from agentnb.agent.prompts import Prompts
from agentnb.agent.replies import UnusableReply, objection, streaming_answer
from agentnb.context.filter import Filter
from agentnb.context.sharing import sharing_policy
from agentnb.model.endpoint import Endpoint
from agentnb.model.stream import Delta
from agentnb.record import Message, RunWarning
from agentnb.settings import Settings
from agentnb.state import Asked, Budget, Phase, Progress, Replying, Stopped, Waiting
from agentnb.values.masking import MASK

ASKS = 3  # for one answer, while replies hold none
LONGEST_REPLY = 100_000  # characters; past it a model is repeating itself
CHARACTERS_PER_TOKEN = 4  # for servers that report no usage
_SHORTEST_CUT = 4000  # characters; a shorter prompt fits any context
T = TypeVar("T")


@dataclass
class _Reply:
    """A reply so far, to a prompt of `prompt_size` characters."""

    prompt_size: int
    text: str = ""
    refusal: str = ""
    finish: str = ""
    usage: tuple[int, int] | None = None
    written: int = 0  # characters, with the reasoning

    def add(self, delta: Delta) -> None:
        self.text += delta.text
        self.refusal += delta.refusal
        self.written += len(delta.text) + len(delta.reasoning)
        self.finish, self.usage = delta.finish or self.finish, delta.usage or self.usage

    @property
    def tokens(self) -> int:
        estimate = (self.prompt_size + self.written) // CHARACTERS_PER_TOKEN if self.written else 0
        return sum(self.usage or ()) or estimate


class Model:
    def __init__(self, settings: Settings, budget: Budget, progress: Progress, filter: Filter) -> None:
        self.prompts = Prompts(settings.store, settings.guidelines)
        self.sharing = sharing_policy(settings.share)
        self.sample = settings.sample
        self._endpoint, self._offline = Endpoint(settings), settings.offline
        self.filter, self._budget, self._progress = filter, budget, progress
        self._tokens = 0
        self._counted: list[tuple[list[Message], int]] = []  # prompts, with the endpoint's count of tokens

    def require(self, why: str) -> None:
        if self._offline:
            raise Stopped("offline", f"{why}, and the model is switched off")

    def ask(self, messages: list[Message], read: Callable[[str], T], phase: str = "writing") -> T:
        """Return what `read` finds in the reply. While it finds nothing, say why and ask again."""
        self.require("no passing code is stored")
        retry: list[Message] = []
        for _ in range(ASKS):
            reply, whole = self._call(messages + retry, phase)
            if reason := objection(reply):
                raise Stopped("contradiction", f"the model says that the tests contradict the task: {reason}")
            try:
                if not whole:
                    raise UnusableReply("it was cut off before its end, so write less")
                return read(reply)
            except UnusableReply as unusable:
                why = str(unusable)
            again = self.prompts.render("again", why=why)
            retry = [Message("assistant", reply[:1500].strip() or "(nothing)"), Message("user", again)]
        raise Stopped("no-answer", f"{ASKS} replies in a row were unusable; the last because {why}")

    def without_mask(self, answer: str) -> str:
        """Refuse an answer that has copied a mask. It could run and pass, and give a wrong value."""
        if self.filter.is_copied_mask(answer):
            raise UnusableReply(
                f"it holds {MASK}, which stands for text that stays private. Leave that out, or have code "
                "read it from a variable"
            )
        return answer

    def _call(self, messages: list[Message], phase: str) -> tuple[str, bool]:
        """Return the reply, and whether it is whole."""
        messages = self.filter.outgoing(messages)
        self._budget.check_time()
        self._budget.check_tokens(self._tokens + _size(messages) // CHARACTERS_PER_TOKEN, self)
        reply = self._receive(messages, phase)
        self.filter.note_written(reply.text)
        if reply.refusal or reply.finish == "content_filter":
            who = "the endpoint's content filter" if reply.finish == "content_filter" else "the model"
            words = " ".join(reply.refusal.split())[:500]
            raise Stopped("refused", f"{who} refused the task" + (f": {words}" if words else ""))
        if reply.usage and reply.usage[0]:
            self._warn_if_cut(messages, reply.usage[0])
        return reply.text, reply.finish not in ("", "length")

    def _receive(self, messages: list[Message], phase: str) -> _Reply:
        self._progress(Phase(phase))
        spent, reply, waiting = self._tokens, _Reply(_size(messages)), False
        with closing(
            self._endpoint.stream(messages, lambda: self._progress(Asked(messages, phase)))
        ) as deltas:
            for delta in deltas:
                if delta.retry:
                    spent, reply, waiting = self._tokens, _Reply(reply.prompt_size), True
                    self._progress(Waiting(delta.retry))
                elif waiting and delta != Delta():
                    waiting = False
                    self._progress(Waiting(""))
                reply.add(delta)
                self._tokens = spent + reply.tokens
                self._progress(Replying(streaming_answer(reply.text), self._tokens, self._endpoint.model))
                if not reply.finish:  # a finished answer is paid for, so it gets its run
                    if len(reply.text) > LONGEST_REPLY:
                        break
                    self._budget.check_time()
                    self._budget.check_tokens(self._tokens, self)
        return reply

    def _warn_if_cut(self, messages: list[Message], tokens: int) -> None:
        """Ollama drops the oldest message, which is the task. Only too low a count of tokens shows that."""
        # No tokenizer gets 8 characters into a token over a whole prompt, and few get 6 over a reply.
        least = [_size(messages) // 8] + [
            count + _size(messages[len(start) :]) // 6
            for start, count in self._counted
            if messages[: len(start)] == start
        ]
        self._counted.append((messages, tokens))
        if _size(messages) >= _SHORTEST_CUT and tokens < max(least):
            message = (
                "The endpoint read only part of a prompt, and may have missed the task. Raise its context "
                "size: for Ollama, start the server with OLLAMA_CONTEXT_LENGTH=16384."
            )
            self._progress(RunWarning("prompt-cut", message))


def _size(messages: list[Message]) -> int:
    return sum(len(message.content) for message in messages)

"""One conversation, which only grows, so that the model remembers and a server can reuse its cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from agentnb.agent.calls import Model, Reply, size_of
from agentnb.agent.replies import UnusableReply, blocks
from agentnb.agent.thoughts import without_reasoning
from agentnb.errors import ContextFull
from agentnb.record import Message, RunWarning
from agentnb.state import Note, Said, Stopped
from agentnb.text.phrases import clip

ASKS = 3  # for one answer, while replies hold none
_LONGEST_UNUSABLE = 1500  # characters of such a reply that stay in the conversation
_SHORTENED = "The conversation outgrew the endpoint's context, and went on from a shorter account."
_CUT = (
    "The endpoint read only part of a prompt, and may have missed the task. Raise its context size: "
    "for Ollama, start the server with OLLAMA_CONTEXT_LENGTH=32768."
)
T = TypeVar("T")


class Conversation:
    def __init__(self, model: Model, opening: Callable[[int | None], list[Message]]) -> None:
        """`opening` gives the task and what has been learnt so far, each in about so many characters."""
        self._model, self._write_opening = model, opening
        self._opening: list[Message] = []
        self._turns: list[Message] = []
        self._limit: int | None = None  # in characters, once the endpoint has shown that it has one
        self._has_answered = False

    def open(self) -> None:
        """Write the opening now. Otherwise that waits for the first call, which a replay never makes."""
        self._opening = self._opening or self._write_opening(self._limit and self._limit // 8)

    def add(self, message: Message) -> None:
        self.open()
        self._turns.append(self._fitted(message))

    def start_again(self) -> None:
        self._opening, self._turns = [], []

    def ask(self, read: Callable[[str], T], phase: str = "writing") -> T:
        """Return what `read` finds in the reply. While it finds nothing, say why and ask again."""
        for _ in range(ASKS):
            reply = self._call(phase)
            said = without_reasoning(reply.text).strip()
            try:
                if not reply.is_whole:
                    raise UnusableReply("it was cut off before its end, so write less")
                found = read(reply.text)
            except UnusableReply as unusable:
                why = str(unusable)
            else:
                self.add(Message("assistant", said))
                return found
            if reply.is_whole and said and not blocks(said):
                self._model.progress(Said(clip(said, 4000)))
            self.add(Message("assistant", self._model.abridge(said, _LONGEST_UNUSABLE) or "(nothing)"))
            self.add(Message("user", self._model.prompts.render("again", why=why)))
        raise Stopped("no-answer", f"{ASKS} replies in a row were unusable; the last because {why}")

    def _call(self, phase: str) -> Reply:
        self.open()
        if self._limit and self._size >= self._limit:
            self._shorten()
        while True:
            try:
                reply = self._model.call([*self._opening, *self._turns], phase)
            except ContextFull as full:
                if self._shorten():
                    continue
                if not self._has_answered:
                    raise
                raise Stopped("context", " ".join(str(full).split())) from None
            if reply.is_to_a_part and self._shorten():
                continue
            if reply.is_to_a_part:
                self._model.progress(RunWarning("prompt-cut", _CUT))
            self._has_answered = True
            return reply

    def _shorten(self) -> bool:
        """Start again at about half the size, with the last exchange. Say whether that gained much."""
        size = self._size
        self._limit, self._opening = min(self._limit or size, size), []
        self.open()
        self._turns = list(map(self._fitted, self._turns[-2:]))
        if has_gained := self._size < 0.9 * size:
            self._model.progress(Note(_SHORTENED))
        return has_gained

    def _fitted(self, message: Message) -> Message:
        """The model's own code stays whole, since it could not mend a part."""
        if not self._limit or message.role == "assistant":
            return message
        return replace(message, content=self._model.abridge(message.content, self._limit // 6))

    @property
    def _size(self) -> int:
        return size_of([*self._opening, *self._turns])

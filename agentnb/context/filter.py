"""The one filter on the way out. All that goes to the model, or into the store, passes it.

It guards against accidents. It misses a secret that code has encoded or split, and one of under four
characters that is printed with no label.
"""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from agentnb.cell.task import Task, words
from agentnb.context import shapes, suspects
from agentnb.context.printed_tables import secret_cells
from agentnb.context.withheld import Withheld, found_in, is_common
from agentnb.databases.exchange import Exchange
from agentnb.record import Message, Run
from agentnb.record.text import map_text
from agentnb.text.masking import MASK, Secrets, Span, mask_spans
from agentnb.text.phrases import encodable
from agentnb.text.words import Edge, holds
from agentnb.values.describing.outline import DTYPES
from agentnb.values.table import column_labels

# Descriptions, printed tables and ordinary code hold these, whatever the data is.
_LIBRARY_WORDS = (
    "pandas polars numpy rows columns values distinct null nulls None True False index dtype string "
    "count size nunique unique first last mean median left right inner outer"
)


class Filter:
    """It masks secrets by their shape, by the label beside them, and by their value where that is known.

    It leaves what the model has anyway: masking a word of its own code would only break that code.
    """

    def __init__(self, secrets: Secrets, task: Task | None, wording: str = "") -> None:
        """`secrets` are masked in the record too. `wording` is that of the prompts themselves."""
        self._secrets, self._task, self._wording = secrets, task or Task(""), wording
        self._withheld = Withheld(self._task)
        self._lock = threading.RLock()  # a second opinion is asked for from another thread
        self._code = ""  # what the model has written for this step
        self._is_repository, self._has_sent_a_mask = task is None, False

    def outgoing(self, messages: Sequence[Message]) -> list[Message]:
        with self._lock:
            self._withheld.read(words(self._code))
            self._withheld.read_quoted_files("\n".join(message.content for message in messages))
            texts = self._masked([message.content for message in messages])
            for message, text in zip(messages, texts, strict=True):
                # Descriptions come with masks of their own. A repository's files may hold the very word.
                self._has_sent_a_mask |= text.count(MASK) > message.content.count(MASK) * self._is_repository
        return [Message(message.role, text) for message, text in zip(messages, texts, strict=True)]

    def note_written(self, text: str) -> None:
        """Take in a reply, or stored code. What it reads is from now on searched in full."""
        with self._lock:
            self._secrets.read(text)
            self._code += f"\n{text}"

    def widen(self, task: Task, runs: Sequence[Run]) -> None:
        """Go on for this task, whose inputs have come to hold the results of these runs."""
        with self._lock:
            answers, self._task, self._withheld = self._withheld.answers, task, Withheld(task)
            self._withheld.answers = answers
            for name in ("_words", "_labels"):
                vars(self).pop(name, None)
            codes = "\n".join(code for run in runs for code in (run.code, *(look.code for look in run.looks)))
            self.note_written(codes)
            self._withheld.read_quoted_files(codes)

    @contextmanager
    def hearing(self, answers: Callable[[], Iterable[Exchange]]) -> Iterator[None]:
        """Learn secrets from what live databases have answered so far. The task keeps those, and no row."""
        self._withheld.answers = answers
        try:
            yield
        finally:
            with self._lock:
                self._withheld.read_answers()
                self._withheld.answers = tuple

    def is_copied_mask(self, answer: str) -> bool:
        """Whether a mask in this answer would stand where a value belongs."""
        is_asked_for = MASK in f"{self._task.text}\n{self._task.suite.tests}"
        return self._has_sent_a_mask and MASK in answer and not is_asked_for

    def from_the_kernel(self, text: str) -> str:
        """Mask, in an exception of the user's own code, the text of every variable that is not named."""
        self._withheld.read(())
        return mask_spans(text, self._unless_public(text, self._withheld.everything()))

    def mask(self, text: str) -> str:
        """For text that quotes data and is kept on disk."""
        return self.outgoing([Message("user", text)])[0].content

    def masks_part_of(self, task: Task, files: Sequence[str]) -> bool:
        """Whether its inputs, environment, fetched rows or these files may hold anything that is masked."""
        if task.hosts or task.fetched:
            return True
        with self._lock:
            withheld = self._withheld
            withheld.read(task.inputs)
            task = task.with_inputs(task.context.upstream)
            known = {*self._secrets.values, *withheld.scalars(), *withheld.password_like()}
            known.update(withheld.travelling())
            text = suspects.text_of(task, files, known, withheld.in_memory, withheld.answers())
            return text is None or self._masked([text]) != [encodable(text)]

    def storable(self, run: Run) -> Run | None:
        """The run with no secret in what is stored, or None if its task or its code holds one.

        No more data is searched than was for the model, so that a replay stays quick.
        """
        second = run.second_opinion.code if run.second_opinion else ""
        needed = [run.task, run.code, run.step.retry, second, run.tests if run.tests_by == "model" else ""]
        if run.plan:
            needed += (text for step in run.plan.steps for text in (step.task, step.tests, step.first_tests))
            needed += [run.plan.goal, run.plan.question, *run.plan.given_up]
        others = [run.tests, *run.assumptions]
        others += (text for each in run.clarifications for text in (each.question, each.answer))
        others += (text for reading in run.readings for text in (reading.text, reading.code))
        with self._lock:
            masked = dict(zip([*needed, *others], self._masked([*needed, *others]), strict=True))
        if any(masked[text] != text for text in needed) or (self._secrets.quoted and MASK in run.code):
            return None
        return replace(
            run,
            tests=masked[run.tests],
            attempts=[replace(a, assumptions=[masked[t] for t in run.assumptions]) for a in run.attempts],
            clarifications=map_text(run.clarifications, masked.__getitem__),
            readings=[each for each in run.readings if MASK not in masked[each.text] + masked[each.code]],
        )

    def _masked(self, texts: list[str]) -> list[str]:
        """A large column is searched once for all the texts."""
        texts = [encodable(self._secrets.mask(text)) for text in texts]
        secrets = set(self._withheld.secrets("\n".join(texts), self._code))
        return [mask_spans(text, self._spans(text, secrets)) for text in texts]

    def _spans(self, text: str, secrets: set[str]) -> Iterator[Span]:
        withheld, tests = self._withheld, self._task.suite.tests

        def unless_own(spans: Iterable[Span]) -> Iterator[tuple[Span, str]]:
            values = ((span, text[span[0] : span[1]]) for span in spans)
            return ((span, value) for span, value in values if not self._is_own(value))

        yield from shapes.keys(text)
        yield from (span for span, _ in unless_own([*shapes.url_passwords(text), *secret_cells(text)]))
        yield from (span for span, card in unless_own(shapes.cards(text)) if not withheld.is_data(card))
        for span, value in unless_own(shapes.labelled(text)):
            if not (value in tests or self._is_name(value)):
                yield span
        for value, spans in found_in(text, secrets):
            if not (self._is_name(value) or (is_common(value) and self._is_public(value))):
                yield from spans
        yield from self._unless_public(text, [*withheld.password_like(), *withheld.travelling()])

    def _unless_public(self, text: str, values: Iterable[str]) -> Iterator[Span]:
        for value, spans in found_in(text, values):
            if not self._is_public(value):
                yield from spans

    def _is_own(self, value: str) -> bool:
        """Whether the model made it up, rather than had it from the user."""
        steps = self._task.context.steps
        is_written = any(
            holds(code, value, Edge.YES) for code in (self._code, *(step.code for step in steps))
        )
        return is_written and not any(value in told for told in (self._task.text, *(s.task for s in steps)))

    def _is_public(self, value: str) -> bool:
        """Whether the user or the model has written it for this task, or it is a name or an ordinary cell."""
        is_asked = holds(f"{self._task.text}\n{self._task.suite.tests}\n{self._code}", value, Edge.YES)
        return is_asked or self._is_name(value) or self._is_own(value) or self._withheld.is_data(value)

    def _is_name(self, value: str) -> bool:
        """A label can be a secret too, as after a pivot, so one that looks like it does not count."""
        is_label = value in self._labels and not _could_be_secret(value)
        return value in self._words or is_label or self._withheld.is_in_a_catalog(value)

    @cached_property
    def _words(self) -> set[str]:
        task = self._task
        names = [*task.inputs, *task.outputs, *task.maybe_outputs, *task.context.variables, *task.files]
        return {*names, *DTYPES, *words(f"{self._wording} {_LIBRARY_WORDS}")}

    @cached_property
    def _labels(self) -> set[str]:
        return column_labels([*self._task.inputs.values(), *self._task.context.variables.values()])


def _could_be_secret(label: str) -> bool:
    return shapes.is_password_like(label) or not re.fullmatch(r"[\w ]+", label)

"""Hiding secrets in text."""

import re
from collections.abc import Collection, Iterable, Iterator

MASK = "[masked]"
SHORTEST_SECRET = 4  # masking "1" would wreck every message and hide nothing
SHORTEST_END = 6  # of a secret that was cut short
_CUT = re.compile(r"\s?\[…[^\]\n]*\]\s?|\.\.\.|…")  # as pandas, polars, pytest and our previews mark it

Span = tuple[int, int]


class Secrets:
    """The values that one run masks: some always, and the rest until they prove to be ordinary words."""

    def __init__(self, always: Iterable[str], maybe: Iterable[str] = ()) -> None:
        self.always = set(always)
        self.values = self.always.union(maybe)
        self.quoted = False  # whether any text that was read holds a value that stays masked

    def read(self, text: str) -> None:
        """Take in text that was written with no sight of the values, such as the model's reply."""
        found = {value for value in self.values if value in text}
        self.values = self.values - (found - self.always)
        self.quoted = self.quoted or bool(found & self.always)

    def mask(self, text: str) -> str:
        return mask(text, self.values)


def mask(text: str, secrets: Collection[str]) -> str:
    return mask_spans(text, (span for secret in secrets for span in spans_of(secret, text)))


def spans_of(secret: str, text: str) -> Iterator[Span]:
    """Where the secret stands in the text: whole, or with its start or its end cut off."""
    if len(secret) < SHORTEST_SECRET:
        return
    for start in _places(secret[:SHORTEST_END], text):
        end = start + _alike(secret, text[start : start + len(secret)])
        # The secret may go on with the very space or dot that the mark of a cut starts with.
        cuts = (at for at in range(end, start + SHORTEST_END - 1, -1)[:3] if _CUT.match(text, at))
        if end := end if end - start == len(secret) else next(cuts, 0):
            yield start, end
    for place in _places(secret[-SHORTEST_END:], text) if len(secret) > SHORTEST_END else ():
        end = place + SHORTEST_END
        start = end - _alike(secret[::-1], text[max(end - len(secret), 0) : end][::-1])
        if text.endswith(("...", "…", "…] ", "…]\n"), 0, start):
            yield start, end


def _alike(secret: str, text: str) -> int:
    """How many characters they start with in common."""
    return next((at for at, sign in enumerate(text) if sign != secret[at]), len(text))


def _places(part: str, text: str) -> Iterator[int]:
    place = -1
    while (place := text.find(part, place + 1)) >= 0:
        yield place


def mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap get one mask."""
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]

"""What a verifier is: it turns an answer into a verdict, and looks over a pass."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from agentnb.record import Attempt
from agentnb.state import Review
from agentnb.verifiers.evidence import Evidence


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A verifier's own subclass adds whatever it will need again, so that it keeps no state."""

    attempt: Attempt
    evidence: Evidence = field(default_factory=lambda: Evidence(""))
    results: Mapping[str, object] = field(default_factory=dict)  # the data that was asked for, after a pass
    objects: Collection[str] = ()  # the names of what was asked for and is not data
    names: Collection[str] = ()  # of all that it made or changed, with the by-products
    files: Mapping[str, memoryview] = field(default_factory=dict)  # that it wrote, by path
    withheld: str = ""  # what only the user can grant, so that no retry helps
    advice: str = ""  # for the user alone, if the run ends on this failure


V = TypeVar("V", bound=Verdict)


class Verifier(Protocol[V]):
    def identity(self, answer: str) -> str:
        """Give equal text for answers that differ only in ways that cannot matter."""

    def verify(self, answer: str, earlier: Sequence[V]) -> V:
        """Run the answer against the checks."""

    def review(self, passed: V) -> Review:
        """Collect what a passing answer made, with any doubts about it."""

"""A task, with the sandbox in which answers to it are tried."""

from contextlib import suppress
from dataclasses import replace
from typing import Generic, Literal

from agentnb.errors import AgentError
from agentnb.record import Reading
from agentnb.state import Review
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.interface import V, Verifier
from agentnb.workspace.readings import lacking, reading_of
from agentnb.workspace.scratchpad import Scratchpad


class Workspace(Generic[V]):
    def __init__(self, verifier: Verifier[V], scratchpad: Scratchpad | None = None) -> None:
        """Only code has a scratchpad."""
        self._verifier, self._scratchpad = verifier, scratchpad
        self.verdicts: list[V] = []
        self._positions: dict[str, int] = {}  # among the verdicts, by an answer's identity
        self.has_timed_out = False

    def look(self, code: str) -> Evidence:
        assert self._scratchpad
        found = self._scratchpad.run(code)
        self.has_timed_out |= found.timed_out
        return found

    def attempt(self, answer: str, instead_of: V | None = None) -> V:
        """Run an answer clean, unless it has been tried. A revision must give what its pass did."""
        position = self._positions.setdefault(self._verifier.identity(answer), len(self.verdicts))
        if position < len(self.verdicts):
            twin = self.verdicts[position]
            quiet = replace(twin.attempt, seconds=0.0, output="", figures=[], charts=[])
            verdict = replace(twin, attempt=replace(quiet, code=answer, repeats=position + 1))
        else:
            verdict = self._verifier.verify(answer, self.verdicts)
        if instead_of and verdict.attempt.passed and (lack := lacking(verdict, instead_of)):
            verdict = replace(verdict, attempt=replace(verdict.attempt, error=f"It no longer gives {lack}."))
        self.verdicts.append(verdict)
        self.has_timed_out |= verdict.evidence.timed_out
        return verdict

    def review(self, passed: V) -> Review:
        """Nothing is bound or written yet."""
        return self._verifier.review(passed)

    def reading(self, offered: Reading, passed: V) -> Reading | Literal["failed", "same"]:
        """Run it, and fill it in if it passes with another result. It leaves no trace among the verdicts."""
        with suppress(AgentError):
            if (verdict := self._verifier.verify(offered.code, [])).attempt.passed:
                return reading_of(offered, verdict, passed) or "same"
        return "failed"

    def is_same(self, first: str, second: str) -> bool:
        return self._verifier.identity(first) == self._verifier.identity(second)

    def forget_verdicts(self) -> None:
        """The tests have changed, so an earlier answer is worth running again."""
        self._positions.clear()

"""The pass that stands so far. It is only shown, until the run ends and it is kept."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic

from agentnb.errors import AgentError
from agentnb.record import Reading, RunWarning, Stop
from agentnb.state import Finding, Note, Phase, RunState, Stopped
from agentnb.text.phrases import count
from agentnb.verifiers.code.warnings import strict_rejection
from agentnb.verifiers.interface import V
from agentnb.workspace.readings import reading_of
from agentnb.workspace.workspace import Workspace

_MOST_READINGS = 3
_TOO_MANY = f"The model gave more than {_MOST_READINGS} readings. The rest were not run."
_FIRST = "As first written, before the revision"
_REPAIRED = "The stored code failed, and the model changed it. See that it still does what you meant."
_TIMED_OUT = (
    "Earlier code ran out of time, so this may do less than you asked, such as use a sample. "
    "If so, raise `timeout` and add `--no-replay`."
)


class Result(Generic[V]):
    def __init__(self, passed: V, workspace: Workspace[V], state: RunState) -> None:
        self._workspace, self._state = workspace, state
        self._take(passed)

    def revise(self, revised: V) -> None:
        """The first result stays on as a reading. Its own readings go, since they may share its fault."""
        first = reading_of(Reading(_FIRST, self.verdict.attempt.code, origin="first"), self.verdict, revised)
        self._take(revised)
        self.add(*filter(None, [first]))

    def try_readings(self, offered: Sequence[Reading]) -> None:
        """One that has the words of an earlier one takes its place."""
        if len(offered) > _MOST_READINGS:
            self.add(Note(_TOO_MANY))
        for reading in offered[:_MOST_READINGS] if not self.review.interrupted else ():
            tried = self.review.tried
            if any(self._workspace.is_same(reading.code, other.code) for other, _ in tried):
                continue
            self._state.report(Phase("trying other readings"))
            found = self._workspace.reading(reading, self.verdict)
            self._show(tried=[*tried, (reading, "shown" if isinstance(found, Reading) else found)])
            if isinstance(found, Reading):
                self._show(
                    readings=[*(kept for kept in self.review.readings if kept.text != found.text), found]
                )

    def add(self, *found: Finding | Reading) -> None:
        self._show(
            findings=[*self.review.findings, *(each for each in found if not isinstance(each, Reading))],
            readings=[*self.review.readings, *(each for each in found if isinstance(each, Reading))],
        )

    def summarise(self, words: str) -> None:
        self._show(summary="" if words.strip("`*.") == "OK" else words)

    def improve(self, step: Callable[[], None], otherwise: str) -> None:
        """Take a further step. However that fails, the pass stands, with a line that starts `otherwise`."""
        try:
            if not self.review.interrupted:
                step()
        except KeyboardInterrupt:
            self._show(interrupted=True)
            self.add(Note(f"{otherwise}: interrupted."))
        except (Stopped, AgentError) as cause:
            self.add(Note(f"{otherwise}: {str(cause).splitlines()[0].rstrip('.')}."))

    def keep(self, strict: bool) -> None:
        """Write its files, and end the run with its values and warnings."""
        state, review = self._state, self.review
        state.report(Phase("finishing"))
        if not (rejection := review.drift or (strict_rejection(review.findings) if strict else "")):
            review.commit()
        state.accept(review)
        if (first := state.run.attempts[0]).origin == "replay" and first.code != state.run.code:
            state.report(RunWarning("repaired", _REPAIRED))
        if self._follows_time_out:
            state.report(RunWarning("timed-out", _TIMED_OUT))
        checks = self.verdict.attempt.score[0]
        reason = rejection or (f"passed {count(checks, 'check')}" if checks else "ran, unchecked")
        refused: Stop = "drift" if review.drift else "strict"
        stop: Stop = "interrupt" if review.interrupted else refused if rejection else "pass"
        state.end(stop, reason, passed=not rejection)

    def _take(self, passed: V) -> None:
        self.review, self.verdict = self._workspace.review(passed), passed
        self._follows_time_out = self._workspace.has_timed_out
        self._show(accepted=len(self._state.run.attempts) - 1)

    def _show(self, **changes: Any) -> None:
        self.review = replace(self.review, **changes)
        self._state.show(self.review)

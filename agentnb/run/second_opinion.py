"""A second solution to the same task. It is asked for while the first is being written, and run after it."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentnb.agent.author import Guidance, ModelAuthor
from agentnb.agent.calls import Model
from agentnb.agent.loop import Answer, Proposal, Verifier, loop, running
from agentnb.cell.step_comment import step_comment
from agentnb.errors import AgentError
from agentnb.record import ANSWER, Look, Run, RunWarning, SecondOpinion
from agentnb.run.start import Services
from agentnb.state import Asked, Consulted, Event, Finding, Note, Phase, Review, RunState
from agentnb.values.text import joined, quoted
from agentnb.verifiers.code.difference import difference
from agentnb.verifiers.code.verifier import CodeVerdict, CodeVerifier
from agentnb.verifiers.inline_tests import InlineTests


class _Unreviewed(CodeVerifier):
    """Its results are only compared, so they need no audit."""

    def review(self, passed: CodeVerdict) -> Review:
        return Review(passed.execution.results, [])


class Consultation:
    def __init__(self, tests: InlineTests, services: Services, hint: str, stored: str) -> None:
        """`stored` is the second solution of an earlier run, which is replayed as the first is."""
        settings, task = services.settings, tests.task
        self._progress, self._stored = services.progress, stored
        self._is_over = threading.Event()
        self._is_reported = False
        self._early: Future[Proposal] | None = None
        self._state = RunState(Run(task.text), services.budget, self._stop_if_over, services.secrets)
        model = Model(settings, services.budget, self._state.report, services.model.filter)
        cells = [cell for cell in task.context.cells if not step_comment(cell)]  # one may be the first's code
        tests = InlineTests(replace(task, context=replace(task.context, cells=cells)), tests.sandbox)
        self._verifier = _Unreviewed(tests, model, settings, self._state.report)
        guidance = Guidance(f"{hint}\n\n{model.prompts.render('second')}".strip())
        self._author = ModelAuthor(model, task.text, guidance, self._state.report, settings.max_looks)
        services.listeners.append(self._ask_along)
        services.stack.callback(self._end)

    def _end(self) -> None:
        """If the first failed or was interrupted, the record still shows what was sent and spent."""
        self._is_over.set()
        if not self._is_reported and self._state.run.sent:
            self._progress(self._consulted(SecondOpinion("failed")))

    def _consulted(self, opinion: SecondOpinion) -> Consulted:
        self._is_reported = True
        return Consulted(opinion, self._state.run.sent, self._state.run.tokens)

    def _stop_if_over(self, _: Run) -> None:
        if self._is_over.is_set():
            raise KeyboardInterrupt

    def _ask_along(self, event: Event) -> None:
        """Wait for the first request to go, so that a server with one slot answers that one first."""
        if isinstance(event, Asked) and not self._early and not self._stored:
            self._author.prompt = self._verifier.prompt()  # here, since it reads the user's variables
            self._early = Future()
            threading.Thread(
                target=self._ask, args=(self._early,), name="agentnb-second", daemon=True
            ).start()

    def _ask(self, early: "Future[Proposal]") -> None:
        try:
            early.set_result(self._author.propose(self._verifier, [], []))
        except BaseException as error:
            early.set_exception(error)

    def propose(self, verifier: Verifier[Any], earlier: Sequence[Any], looks: Sequence[Look]) -> Proposal:
        early, self._early = self._early, None
        return early.result() if early else self._author.propose(verifier, earlier, looks)

    def compare(self, first: CodeVerdict) -> Iterator[Finding]:
        self._progress(Phase("getting a second opinion"))
        while self._early and not wait([self._early], 0.2).done:  # in short waits, which an interrupt can end
            pass
        start = Answer(self._stored, "replay") if self._stored else None
        with suppress(AgentError), running(self._state):  # which records the error
            loop(self, self._verifier, self._state, start, self._verifier.look)
        second = self._state.run
        if second.status == "interrupted":
            raise KeyboardInterrupt
        consulted, ours = self._consulted, first.execution.results
        texts = {
            name: difference(ours[name], second.outputs[name]) for name in ours if name in second.outputs
        }
        shared = [name for name, text in texts.items() if text is not None]
        if second.status != "passed":
            yield consulted(SecondOpinion("failed"))
            yield Note(f"There is no second opinion: {second.question or second.reason}".rstrip(".") + ".")
        elif self._verifier.identity(second.code) == self._verifier.identity(first.attempt.code):
            yield consulted(SecondOpinion("same code", second.code))
            yield Note("The second opinion was the very same code, so it shows little.")
        elif found := [(name, text) for name, text in texts.items() if text]:
            yield consulted(SecondOpinion("differs", second.code))
            yield RunWarning("disagreement", _disagreement(found, bool(first.tests.task.suite)))
        else:
            yield consulted(SecondOpinion("agrees" if shared else "not compared", second.code))
            others = [name for name in first.execution.values if name not in (*shared, ANSWER)]
            if others or not shared:
                what = joined(quoted(others) or ["its result"])
                yield Note(f"The second opinion ran, but {what} could not be compared.")


def _disagreement(differences: list[tuple[str, str]], is_tested: bool) -> str:
    places = (f"{'The answer' if name == ANSWER else f'`{name}`'} {text}" for name, text in differences[:3])
    return " ".join(
        [f"A second solution {'also passes, and ' if is_tested else ''}gives another result.", *places]
    )

"""A second solution to the same task. It is asked for while the first is being written, and run after it."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from dataclasses import replace

from agentnb.agent.agent import Agent, Guidance
from agentnb.agent.briefs import CodeBrief
from agentnb.agent.calls import Model
from agentnb.agent.loop import Loop, running
from agentnb.agent.proposals import Answer, Proposal
from agentnb.cell.step_comment import step_comment
from agentnb.errors import AgentError
from agentnb.record import ANSWER, Reading, Run, RunWarning, SecondOpinion
from agentnb.review.difference import difference
from agentnb.run.recall import Recalled
from agentnb.run.start import Services
from agentnb.state import Asked, Consulted, Event, Finding, Note, Phase, Review, RunState
from agentnb.text.phrases import joined, quoted
from agentnb.verifiers.code.verifier import CodeVerdict, CodeVerifier
from agentnb.verifiers.inline_tests import InlineTests
from agentnb.workspace.readings import reading_of
from agentnb.workspace.scratchpad import Scratchpad
from agentnb.workspace.workspace import Workspace

_READING = "As the second opinion has it"


class _Unreviewed(CodeVerifier):
    """Its results are only compared, so they need no audit."""

    def review(self, passed: CodeVerdict) -> Review:
        return self._caching(Review(passed.execution.results, []), passed)


class _EarlyAgent(Agent[CodeVerdict]):
    """Its first call can be made ahead, in a thread."""

    early: "Future[Proposal] | None" = None
    has_asked = False

    def ask_ahead(self) -> None:
        self.conversation.open()  # here, since it reads the user's variables
        self.early, self.has_asked = Future(), True
        threading.Thread(target=self._ask, args=(self.early,), name="agentnb-second", daemon=True).start()

    def _ask(self, early: "Future[Proposal]") -> None:
        try:
            early.set_result(super().propose([]))
        except BaseException as error:
            early.set_exception(error)

    def propose(self, earlier: Sequence[CodeVerdict]) -> Proposal:
        early, self.early = self.early, None
        while early and not wait([early], 0.2).done:  # in short waits, which an interrupt can end
            pass
        return early.result() if early else super().propose(earlier)


class Consultation:
    def __init__(self, tests: InlineTests, services: Services, known: Recalled) -> None:
        """The second solution of an earlier run is replayed when the first is."""
        settings, task = services.settings, tests.task
        is_replay = known.start and known.start.origin == "replay"
        self._progress, self._stored = (
            services.progress,
            known.entry.second if known.entry and is_replay else "",
        )
        self._is_over = threading.Event()
        self._is_reported = False
        self._state = RunState(Run(task.text), services.budget, self._stop_if_over, services.secrets)
        model = Model(settings, services.budget, self._state.report, services.model.filter)
        # An inserted cell may be the first's code.
        cells = {n: cell for n, cell in task.context.cells.items() if not step_comment(cell)}
        task = replace(task, context=replace(task.context, cells=cells))
        results = services.results([known.name, "second"])
        self._verifier = _Unreviewed(
            InlineTests(task, tests.sandbox), settings, self._state.report, None, results
        )
        hint = f"{known.guidance.hint}\n\n{model.prompts.render('second')}".strip()
        guidance = Guidance(hint, clarifications=known.guidance.clarifications)
        brief = CodeBrief(model, self._verifier, "user", is_compared=True)
        self._agent = _EarlyAgent(model, brief, guidance, settings.max_looks)
        scratchpad = services.stack.enter_context(closing(Scratchpad(task, tests.sandbox, settings)))
        self._workspace = Workspace(self._verifier, scratchpad)
        services.listeners.append(self._ask_along)
        services.stack.callback(self._end)

    def _end(self) -> None:
        """If the first failed or was interrupted, the record still shows what was sent and spent."""
        self._is_over.set()
        if not self._is_reported and self._state.run.sent:
            self._progress(self._consulted(SecondOpinion("failed")))

    def _consulted(self, opinion: SecondOpinion) -> Consulted:
        self._is_reported = True
        return Consulted(opinion, self._state.run.sent, self._state.run.usage)

    def _stop_if_over(self, _: Run) -> None:
        if self._is_over.is_set():
            raise KeyboardInterrupt

    def _ask_along(self, event: Event) -> None:
        """Wait for the first request to go, so that a server with one slot answers that one first."""
        if isinstance(event, Asked) and not self._agent.has_asked and not self._stored:
            self._agent.ask_ahead()

    def compare(self, first: CodeVerdict) -> Iterator[Finding | Reading]:
        self._progress(Phase("getting a second opinion"))
        tested = first.tests.task  # whose tests may have been drafted again
        self._verifier.task = replace(self._verifier.task, suite=tested.suite, outputs=tested.outputs)
        with suppress(AgentError), running(self._state):  # which records the error
            Loop(self._agent, self._workspace, self._state).run(
                Answer(self._stored, "replay") if self._stored else None
            )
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
        elif self._workspace.is_same(second.code, first.attempt.code):
            yield consulted(SecondOpinion("same code", second.code))
            yield Note("The second opinion was the very same code, so it shows little.")
        elif found := [(name, text) for name, text in texts.items() if text]:
            yield consulted(SecondOpinion("differs", second.code))
            yield RunWarning("disagreement", _disagreement(found, bool(tested.suite)))
            offered = Reading(_READING, second.code, origin="second")
            yield from filter(None, [reading_of(offered, self._workspace.verdicts[-1], first)])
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

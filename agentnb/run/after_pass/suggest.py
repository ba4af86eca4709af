"""After a pass, get checks from the model and run them. One that fails is a doubt, and no verdict."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from agentnb.agent.agent import Guidance
from agentnb.agent.suggester import Suggester, form_of, without_code
from agentnb.cell.task import Task
from agentnb.errors import AgentError
from agentnb.protocol.audit import MissedDamage
from agentnb.record import RunWarning, Suggestion
from agentnb.run.start import Services
from agentnb.state import Finding, Note, Phase, Stopped, Suggested
from agentnb.steps.cache import Key
from agentnb.steps.definitions import read_definitions
from agentnb.text.masking import MASK
from agentnb.text.phrases import count, digest
from agentnb.verifiers.code.suggested import CheckTrial, Tried
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.workspace.scratchpad import Scratchpad


def suggest(asked: Task, guidance: Guidance, services: Services, passed: CodeVerdict) -> Iterator[Finding]:
    """`asked` has only the user's own tests. A replay runs the last checks again, on today's data."""
    model, settings, task, code = services.model, services.settings, passed.tests.task, passed.attempt.code
    sandbox = passed.tests.sandbox
    if task.hosts:  # code that nobody chose must not reach them
        sandbox = services.sandbox(sandbox.uploads)
    if not (trial := CheckTrial(passed, sandbox)).results:
        yield Note("No checks were suggested: the step has no result that a check could read.")
        return

    def run(checks: Sequence[str]) -> list[Tried]:
        services.progress(Phase("trying the suggested checks"))
        return list(map(trial.run, checks))

    nameable = partial(model.sharing.nameable, task=task, code=code)
    forms = {name: form_of(value, nameable) for name, value in trial.results.items()}
    cache = services.cache("suggested", list[str])
    key = Key(digest([task.text, code]), digest([forms, read_definitions(settings.store)]))
    kept = cache.get(key) if passed.attempt.origin == "replay" else None
    tried = None if kept is None or MASK in "".join(kept) else run(kept)
    if tried is None or (any(each.mistake for each in tried) and not settings.offline):
        model.require("none are kept from an earlier run")
        blind, changed = without_code(asked, task.inputs), [name for name in forms if name in task.inputs]
        with closing(Scratchpad(blind, sandbox, settings)) as scratchpad:
            suggester = Suggester(model, blind, forms, changed, guidance, scratchpad.run)
            tried = run(first := suggester.checks())
            yield from _disagreements(tried)  # now, since the next call may be interrupted
            if broken := [each for each in tried if each.mistake]:
                try:
                    mended = run([check for check in suggester.mended(broken) if check not in first])
                except (Stopped, AgentError):
                    mended = []
                tried = [*(each for each in tried if not each.mistake), *mended, *broken[len(mended) :]]
        if (sound := [each.check for each in tried if not each.mistake]) or not tried:
            cache.put(key, sound)
    yield from _disagreements(tried)
    yield from _offers(trial.catches([each.check for each in tried if each.passed]))
    if unrun := sum(bool(each.mistake) for each in tried):
        yield Note(f"{count(unrun, 'suggested check')} could not be run, which says nothing of the result.")


def _disagreements(tried: Sequence[Tried]) -> Iterator[RunWarning]:
    for each in tried:
        if each.failure:
            assumes = each.check.partition("\n")[0].lstrip("# ").rstrip(".")
            message = (
                f"A check written with no sight of the code fails ({assumes[:300]}): {each.failure.text}"
            )
            yield RunWarning("disagreement", message, [each.check])


def _offers(catches: dict[str, set[MissedDamage]]) -> Iterator[Finding]:
    caught: set[MissedDamage] = set()
    offered = []
    for check in sorted(filter(catches.get, catches), key=lambda check: -len(catches[check])):
        offered.append(Suggestion(check, len(catches[check] - caught)))
        caught |= catches[check]
    yield Suggested(offered)
    if others := len(catches) - len(offered):
        yield Note(f"{count(others, 'suggested check')} passed, and no more damage was caught.")

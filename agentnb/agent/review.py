"""What the model is shown of its own result, and when."""

from dataclasses import dataclass

from agentnb.agent.calls import Model
from agentnb.cell.task import Task
from agentnb.context.results import preview_text
from agentnb.record import ANSWER, Message, Preview
from agentnb.standins.proxy import reference_of
from agentnb.state import Review
from agentnb.text.words import mentioned_in
from agentnb.verifiers.code.previews import answer_of
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.code.warnings import doubts_among
from agentnb.verifiers.interface import Verdict

# In characters.
_ALL_RESULTS, _BY_PRODUCT, _ONE_READING, _PRINTED = 10_000, 600, 1000, 4000
_MOST_RESULTS, MOST_FIGURES = 8, 4


@dataclass(frozen=True)
class Reviewer:
    model: Model
    has_users_tests: bool
    may_revise: bool  # not where code can reach a host, since it would do there again what it has done

    def is_due(self, review: Review) -> bool:
        when = self.model.settings.review
        return when == "always" or (
            when == "auto" and bool(not self.has_users_tests or doubts_among(review.findings))
        )

    def message(self, passed: Verdict, review: Review, looks_left: int, may_revise: bool) -> Message:
        """It holds nothing that the tests printed or said, since some may be hidden."""
        assert isinstance(passed, CodeVerdict)
        task, attempt = passed.tests.task, passed.attempt
        files = task.files if passed.execution.files_read is None else passed.execution.files_read
        may_show = attempt.figures and not self.model.filter.masks_part_of(task, files)
        images = tuple(attempt.figures[:MOST_FIGURES]) if may_show else ()
        text = self.model.prompts.render(
            "review",
            tested=bool(task.suite),
            results=self._results(passed, review),
            files=list(passed.files)[:20],
            output=self.model.abridge(passed.evidence.output.lstrip("\n").rstrip(), _PRINTED),
            figures=len(images),
            unseen=attempt.drawn - len(images),
            doubts=[doubt.message for doubt in doubts_among(review.findings)],
            readings={
                reading.text: self.model.abridge("\n".join(map(preview_text, reading.previews)), _ONE_READING)
                for reading in review.readings
                if reading.origin == "otherwise"
            },
            dropped={reading.text: why for reading, why in review.tried if why != "shown"},
            may_revise=may_revise,
            left=looks_left,
        )
        return Message("user", text, images)

    def _results(self, passed: CodeVerdict, review: Review) -> dict[str, str]:
        """Each is under its name. The answer to a question has none. A by-product is shown if it is small."""
        previews = [*filter(None, [review.answer]), *review.previews, *review.edits][:_MOST_RESULTS]
        room, made, found = _ALL_RESULTS // max(len(passed.results), 1), passed.execution.results, {}
        for preview in previews:
            name, summary = preview.name or ANSWER, "\n".join([preview.summary, *preview.ledger])
            if name in passed.results:
                found[preview.name] = result_text(made[name], preview, passed.tests.task, self.model, room)
            elif name in made and len(text := preview_text(answer_of(made[name]))) <= _BY_PRODUCT:
                found[preview.name] = text
            elif name in made or name in passed.objects:
                reference = reference_of(passed.execution.values.get(name))
                text = self.model.abridge(reference.description.text, room) if reference else ""
                found[preview.name] = f"{summary}\n{text}".rstrip()
        return found


def result_text(value: object, preview: Preview, task: Task, model: Model, room: int) -> str:
    """Give a result's rows, its profile if those are not all, and its ledger."""
    shown = answer_of(value)
    text = preview_text(shown)
    if len(text) > room or any("…" in row for row in shown.rows):
        profile = model.sharing.describe(value, mentioned_in(task.text), room // 2, True)
        text = f"{model.abridge(text, room // 2)}\n{profile}"
    return "\n".join([text, *preview.ledger])

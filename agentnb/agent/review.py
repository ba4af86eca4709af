"""What the model is shown of its own result, and when."""

import csv
import io
from dataclasses import dataclass

from agentnb.agent.calls import Model
from agentnb.cell.task import Task, words
from agentnb.context.sharing import GAP
from agentnb.record import ANSWER, Message, Preview
from agentnb.state import Review
from agentnb.values.text import abridge
from agentnb.verifiers.code.previews import answer_of
from agentnb.verifiers.code.verifier import CodeVerdict
from agentnb.verifiers.code.warnings import doubts_among
from agentnb.verifiers.interface import Verdict

# In characters.
_ALL_RESULTS, _ONE_READING, _PRINTED = 10_000, 600, 4000
_MOST_RESULTS, _MOST_FIGURES = 8, 4


@dataclass(frozen=True)
class Reviewer:
    model: Model
    has_users_tests: bool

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
        images = tuple(attempt.figures[:_MOST_FIGURES]) if may_show else ()
        shown = {reading.code for reading in review.readings}
        text = self.model.prompts.render(
            "review",
            tested=bool(task.suite),
            results=self._results(passed, review),
            files=list(passed.files)[:20],
            output=abridge(passed.evidence.output.lstrip("\n").rstrip(), _PRINTED, GAP),
            figures=len(images),
            unseen=len(attempt.figures) - len(images) + len(attempt.charts),
            doubts=[doubt.message for doubt in doubts_among(review.findings)],
            readings={
                reading.text: abridge("\n".join(map(_text, reading.previews)), _ONE_READING, GAP)
                for reading in review.readings
                if reading.origin == "otherwise"
            },
            dropped=[reading.text for reading in review.offered if reading.code not in shown],
            may_revise=may_revise,
            left=looks_left,
        )
        return Message("user", text, images)

    def _results(self, passed: CodeVerdict, review: Review) -> dict[str, str]:
        """Each is under its name. The answer to a question has none."""
        previews = [*filter(None, [review.answer]), *review.previews, *review.edits][:_MOST_RESULTS]
        room = _ALL_RESULTS // max(len(previews), 1)
        return {
            preview.name: self._result(
                passed.results.get(preview.name or ANSWER), preview, passed.tests.task, room
            )
            for preview in previews
        }

    def _result(self, value: object, preview: Preview, task: Task, room: int) -> str:
        if value is None:  # it is not data, or could not leave the sandbox
            return preview.summary
        shown = answer_of(value)
        is_whole = not any("…" in row for row in shown.rows) and len(shown.summary) < room // 2
        profile = "" if is_whole else self.model.sharing.describe(value, words(task.text), room // 2, True)
        return "\n".join(filter(None, [abridge(_text(shown), room // 2, GAP), profile, *preview.ledger]))


def _text(preview: Preview) -> str:
    rows = io.StringIO()
    csv.writer(rows, lineterminator="\n").writerows(preview.rows)
    return f"{preview.summary}\n{rows.getvalue()}".rstrip()

"""What an agent cell gave, as later cells may tell the model of it."""

from numbers import Number

from agentnb.cell.task import Outcome, Task, words
from agentnb.context.filter import Filter
from agentnb.context.screen import Screen
from agentnb.databases.sources import source_of
from agentnb.record import ANSWER, Preview, Run
from agentnb.standins.proxy import reference_of
from agentnb.steps.plain import is_sampled
from agentnb.text.masking import Secrets
from agentnb.text.phrases import count


def outcome_of(run: Run, task: Task) -> Outcome:
    """Mask it now, since a later cell has other files and tables, and would not know this one's secrets."""
    code = "\n".join([run.code, *(look.code for look in run.looks)])
    own, screen = Filter(Secrets(()), task), Screen(task)
    own.note_written(code)
    own.mask(code)  # by which it learns of the files that the code names
    values, previews = run.outputs | run.held, [*filter(None, [run.answer]), *run.previews]
    numbers = (preview for preview in previews if isinstance(values.get(preview.name or ANSWER), Number))
    printed = run.best.output.strip("\n") if run.best and not run.hidden else ""  # the tests print there too
    parts = [
        *(["It ran on a sample."] if is_sampled(run) else []),
        *map(_as_text, previews),
        *(f"Only once it is applied, {_as_text(edit)}" for edit in run.edits),
        *([f"It drew {count(run.best.drawn, 'chart')}."] if run.best and run.best.drawn else []),
        *([f"It printed:\n{printed}"] if printed else []),
    ]
    # Text that was made from what any code may read is no secret. Text that came through a grant may be.
    is_granted = task.files or task.env or task.hosts or any(attempt.queries for attempt in run.attempts)
    held = {name: value for name, value in task.inputs.items() if not source_of(value)}
    held |= {name: value for name, value in run.outputs.items() if is_granted and not reference_of(value)}
    return Outcome(
        result=own.mask("\n".join(parts)),
        words=own.mask(run.summary),
        numbers=own.mask("\n".join(map(_as_text, numbers))),
        names={*task.inputs, *words(code)},
        private={name for name, value in held.items() if not screen.admits(value)},
    )


def _as_text(preview: Preview) -> str:
    title = f"`{preview.name}`" if preview.name else "The answer"
    return f"{title}: {preview_text(preview)}"


def preview_text(preview: Preview) -> str:
    """No cell is escaped, since the filter looks for a secret as it is written."""
    return "\n".join([preview.summary, *map(" | ".join, preview.rows), *preview.ledger])

"""What a pass gives when the sandbox had only a sample of the tables."""

from collections.abc import Collection
from dataclasses import replace

from agentnb.cell.task import Task
from agentnb.record import RunWarning
from agentnb.sandbox.uploads import Uploads
from agentnb.state import Note, Review
from agentnb.text.phrases import joined
from agentnb.verifiers.code.previews import preview_of


def sample_warnings(names: Collection[str], uploads: Uploads) -> list[RunWarning]:
    """A run that fails gets this too, since a check that counts rows cannot pass on a sample."""
    cut = [f"the {rows:,} rows of `{name}`" for name, rows in uploads.sampled.items() if name in names]
    if not cut:
        return []
    return [RunWarning("sampled", f"The sandbox had only {uploads.sample:,} of {joined(cut)}.")]


def on_sample(review: Review, task: Task, uploads: Uploads) -> Review:
    """Keep nothing: a number, model or file from a sample would mislead later cells just as a table would."""
    if uploads.sampled.keys().isdisjoint({**task.inputs, **task.hidden_inputs}):
        return review
    whole = replace(task, inputs={n: value for n, value in task.inputs.items() if n not in uploads.sampled})
    previews = [preview_of(name, value, whole) for name, value in review.outputs.items()]
    checks = " and its checks" if task.suite else ""
    advice = (
        f"This comes from the sample, so nothing was kept. For all the rows, insert and run the code{checks}."
    )
    return replace(
        review,
        outputs={},
        unbound=[*review.unbound, *review.outputs],
        previews=[*previews, *review.edits],
        # Those that the cell names were warned of at the start.
        findings=[*sample_warnings(review.inferred, uploads), *review.findings, Note(advice)],
        edits=[],  # Apply would put the sample in the place of the table
        held={},
        is_sampled=True,
    )

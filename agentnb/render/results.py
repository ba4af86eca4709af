"""What a run shows as its result, in HTML and in text."""

import ast
from collections.abc import Iterator, Sequence
from itertools import takewhile

from agentnb.cell.syntax import tree_of
from agentnb.cell.task import words
from agentnb.record import Grid, Preview, Run
from agentnb.steps.plain_step import FIX

LANGUAGES = {"code": "python", "json": "json", "text": "text", "patch": "diff", "plan": "text"}


def is_shown(run: Run) -> bool:
    """Whether what the best attempt printed and drew is a result, if only a provisional one."""
    return bool(run.best and run.best.passed) and run.status in ("passed", "running")


def printed(run: Run) -> str:
    return run.best.output.rstrip() if run.best and is_shown(run) and run.kind == "code" else ""


def _has_unnamed(run: Run) -> bool:
    drawn = run.best and is_shown(run) and run.best.drawn
    return bool(run.answer or drawn or run.written or run.edits or printed(run))


def by_products(run: Run) -> list[Preview]:
    """The variables that only the code named, where the run has something else to show."""
    unasked = set(run.inferred).difference(words(run.task), run.input_names)
    if run.answer:  # which already shows a variable that ends the code
        unasked.update(map(ast.unparse, tree_of(run.code).body[-1:]))
    found = [preview for preview in run.previews if preview.name in unasked]
    return found if _has_unnamed(run) or len(found) < len(run.previews) else []


def named(run: Run) -> list[Preview]:
    aside = {preview.name for preview in by_products(run)}
    return [preview for preview in run.previews if preview.name not in aside]


def source(run: Run) -> str:
    """A document, a patch and a mended cell are themselves the result. So is code that shows nothing."""
    if run.status != "passed" or run.kind == "check":
        return ""
    is_result = run.kind != "code" or run.task.startswith(FIX) or not (run.previews or _has_unnamed(run))
    return run.code if is_result else ""


def change(run: Run, preview: Preview) -> str:
    """What became of a table of the user's. That is a part of the result, as other ledgers are not."""
    if any(preview is edit for edit in run.edits):
        return "".join(preview.ledger[:1])
    own = f"from {preview.name}: "
    said = next((line.removeprefix(own) for line in preview.ledger if line.startswith(own)), "")
    return "" if said.endswith("(the same)") else said  # which is of the rows, and not of their values


def text(preview: Preview) -> str:
    return preview.text or preview.summary


def unrounded(preview: Preview) -> str:
    """A number that is shown with fewer digits than its summary has."""
    is_rounded = preview.text[-1:].isdigit() and preview.text != preview.summary
    name = f"`{preview.name}`" if preview.name else "The answer"
    return f"{name}, with more digits: {preview.summary}" if is_rounded else ""


def grid(preview: Preview) -> Grid | None:
    """With only its first rows, a table has its summary to say how many there are."""
    if preview.grid or not preview.rows:
        return preview.grid
    return Grid([[*preview.rows[0]]], [[*row] for row in preview.rows[1:]], size=preview.summary)


def spans(cells: Sequence[str | None]) -> Iterator[int]:
    """How many places each cell of a header's row, or of a body's column, takes."""
    for n in range(len(cells)):
        yield 1 + len(list(takewhile(lambda cell: cell is None, cells[n + 1 :])))


def index_spans(table: Grid) -> list[tuple[int, ...]]:
    """For each row of the body, those of its labels."""
    columns = list(zip(*table.body, strict=False))[: table.index]
    return list(zip(*map(spans, columns), strict=True)) or [()] * len(table.body)

"""A notebook file: its agent cells and `%%check` cells, and the runs saved in their outputs."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from agentnb.cell.check import CheckCell, split_check_cell
from agentnb.cell.flags import parse_flags
from agentnb.cell.magic_line import split_agent_cell
from agentnb.cell.step_comment import step_comment
from agentnb.cli.notebook_json import node_of
from agentnb.errors import AgentError
from agentnb.record import MIME_TYPE, Run, from_json
from agentnb.steps.copies import is_copy
from agentnb.steps.entry import Entry
from agentnb.text.phrases import clip


@dataclass(frozen=True)
class Number:
    """Where the user finds a cell, or a step of its plan. Cells of every type count, from 1."""

    cell: int
    step: int = 0

    def __str__(self) -> str:
        return f"{self.cell}, step {self.step}" if self.step else str(self.cell)

    @property
    def suffix(self) -> str:
        """For the end of a Python name."""
        return str(self).replace(", step ", "_step_")


@dataclass(frozen=True)
class AgentCell:
    position: int
    number: Number
    line: str
    body: str

    @property
    def name(self) -> str:
        """Such as `cell 3 "Mean delay per airline"`."""
        task = " ".join(re.split(r"(?m)^\s*---", self.body)[0].split())
        return f'cell {self.number} "{clip(task, 48)}"'

    @property
    def only_drafts(self) -> bool:
        """`--draft-tests` writes another cell, and never has code of its own."""
        with suppress(AgentError):
            return bool(parse_flags(self.line).missing_tests == "draft")
        return False

    @property
    def is_goal(self) -> bool:
        with suppress(AgentError):
            return parse_flags(self.line).plan
        return False


@dataclass(frozen=True)
class Notebook:
    path: Path
    node: NotebookNode
    numbers: Sequence[Number] = ()  # by position, where the cells are no longer those of the file

    def number(self, position: int) -> Number:
        return self.numbers[position] if self.numbers else Number(position + 1)

    @property
    def agent_cells(self) -> dict[int, AgentCell]:
        return {
            position: AgentCell(position, self.number(position), *parts)
            for position, cell in enumerate(self.node.cells)
            if is_run(cell) and (parts := split_agent_cell(cell.source))
        }

    @property
    def check_cells(self) -> dict[int, CheckCell]:
        cells = {p: split_check_cell(cell.source) for p, cell in enumerate(self.node.cells) if is_run(cell)}
        return {position: cell for position, cell in cells.items() if cell}

    @property
    def our_cells(self) -> dict[int, AgentCell]:
        """From the top. A `%%check` cell goes by its code, or else its tests."""
        texts = {
            p: cell.code.strip() or "\n".join(cell.tests).strip("-\n") for p, cell in self.check_cells.items()
        }
        checks = {p: AgentCell(p, self.number(p), "", text) for p, text in texts.items()}
        return dict(sorted((self.agent_cells | checks).items()))

    def passes(self, warn: Callable[[str], None]) -> Iterator[Entry]:
        """What the store would have of the runs in the saved outputs, with retries and plans' steps."""
        for number, cell in enumerate(self.node.cells, 1):
            try:
                for run in runs_in(cell):
                    yield from map(Entry.of, filter(_is_kept, [run, *run.steps]))
            except AgentError as error:
                warn(f"{self.path}: the saved output of cell {number} was not used. {error}")

    def inserted_from(self, step: str) -> list[int]:
        """The cells whose comment names this step."""
        comments = {p: step_comment(cell.source) for p, cell in enumerate(self.node.cells) if is_run(cell)}
        return [position for position, comment in comments.items() if comment and comment.step == step]

    def copy_of(self, run: Run, answer: str, below: int) -> int | None:
        """Where the user inserted this answer, between the agent cell at `below` and the next one."""
        end = min((p for p in self.agent_cells if p > below), default=len(self.node.cells))
        cells = {p: self.node.cells[p] for p in range(below + 1, end)}
        return next((p for p, c in cells.items() if is_run(c) and is_copy(c.source, run, answer)), None)


def _is_kept(run: Run) -> bool:
    if run.kind == "plan":  # however it ended, once it was made for this request
        return bool(run.plan and run.plan.steps and run.signature)
    return run.kind != "check" and bool(run.status == "passed" or (run.status == "answered" and run.step.id))


def is_run(cell: NotebookNode) -> bool:
    """Whether nbclient, nbconvert and papermill would execute this cell."""
    return bool(cell.cell_type == "code" and "skip-execution" not in cell.metadata.get("tags", []))


def runs_in(cell: NotebookNode) -> list[Run]:
    bundles = (output.get("data") for output in (cell.outputs if cell.cell_type == "code" else ()))
    return [from_json(each[MIME_TYPE]) for each in bundles if isinstance(each, dict) and MIME_TYPE in each]


def read(path: Path) -> Notebook:
    try:
        with warnings.catch_warnings(action="ignore"):
            node = node_of(json.loads(path.read_text("utf-8-sig")))
    except FileNotFoundError:
        raise AgentError(f"{path}: there is no such file.") from None
    except OSError as error:
        raise AgentError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:  # nbformat raises whatever the wrong shape happens to cause
        why = str(error.__cause__ or error).partition("\n")[0][:120]
        raise AgentError(f"{path} is not a Jupyter notebook, or is damaged ({why}).") from None
    notebook = Notebook(path, node)
    if all(cell.only_drafts for cell in notebook.our_cells.values()):
        raise AgentError(f"{path} has no `%%agent` or `%%check` cells to run.")
    return notebook


def text_of(node: NotebookNode) -> str:
    return f"{nbformat.v4.writes(node)}\n"


def refuse_overwrite(target: Path, source: Path | None, force: bool) -> None:
    """Refuse, before any work is done, to write over the notebook or unasked over anything."""
    if source and target.exists() and target.samefile(source):
        raise AgentError(f"{target} is the notebook itself, which is never overwritten. Choose another name.")
    if os.path.lexists(target) and not force:
        raise AgentError(f"{target} exists. Add --force to replace it, or choose another name with --output.")


def write(target: Path, text: str) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, "utf-8", errors="backslashreplace", newline="\n")
    except OSError as error:
        raise AgentError(f"{target} cannot be written: {error.strerror}.") from None

"""What a front door asks for: a task, and what its cell has come to before."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from agentnb.cell.task import Task
from agentnb.record import Run, Signature, Step
from agentnb.state import Finding
from agentnb.steps.entry import Entry
from agentnb.steps.query import Above


@dataclass(frozen=True)
class Retry:
    earlier: Run  # to carry on from
    hint: str
    repairs: Step | None = None  # the cell's own step, if that has no passing code yet
    gave: str = ""  # the earlier run's result, as the model may be told it


@dataclass(frozen=True)
class Request:
    task: Task
    missing_tests: Literal["write", "draft", "skip"] = "write"  # "draft" stops once they are written
    produce: str = ""  # a kind of document, or "auto"; else the answer is code
    verifier: object = None
    retry: Retry | None = None
    hint: str = ""
    only_words: bool = False  # no code in a reply is an answer, and nothing is stored
    is_goal: bool = False  # for which a plan is made
    line: str = ""  # a goal's flags, from which its steps' cells take theirs
    is_planned: bool = False  # a plan's step: it leans on no cell above, and words cannot answer it
    step: Step | None = None  # in a notebook
    signature: Signature = field(default_factory=Signature)  # as far as it is typed
    above: Above = field(default_factory=Above)
    maker: Callable[[str], str] = lambda name: ""  # the source of the cell that made a variable
    cells: Collection[str] = ()  # as in `Query`
    others: Sequence[Entry] = ()  # as in `Query`
    occurrence: int = 0  # how many other cells with these words ran before it
    previous: Run | None = None  # this cell's last run, whose words may have been others
    earlier_results: Sequence[str] = ()
    findings: Sequence[Finding] = ()

"""What a run's record is made of."""

from dataclasses import dataclass, field
from typing import Any, Literal

ANSWER = "<answer>"  # stands where a name would, for the value of the code's last expression
READING, ASKED, ANSWERED = "Reading:", "Asked:", "Answer:"  # in lines that are added to a task


@dataclass(frozen=True)
class Check:
    text: str
    passed: bool
    line: int | None = None  # in the cell
    message: str = ""
    hidden: bool = False
    skipped: bool = False  # by the tests' own marks; counts neither way
    reached: str = ""  # where it holds a score against a bound: that score, as in "accuracy 0.93"


@dataclass(frozen=True)
class Chart:
    """As the sandbox gave it. Only `render.charts` may hand it to a browser."""

    kind: Literal["plotly", "vega-lite"]
    spec: str = ""  # JSON. A notebook saves it once, in an output of its own, and not in the record


Copying = Literal["shallow", "deep", "pickle", "try", "sql", "alias"]  # the last two are looked up in JupySQL
Ending = Literal["", "value", "charts"]


@dataclass(frozen=True)
class Footprint:
    """What code was seen to do besides giving its results. Its plain form is written from this."""

    copies: dict[str, Copying] = field(default_factory=dict)  # the inputs that it writes into
    checked: dict[str, Copying] = field(default_factory=dict)  # the values that its tests may write into
    changed: list[str] = field(default_factory=list)  # the user's variables that it gives another value
    unappliable: list[str] = field(default_factory=list)  # those that the run could neither bind nor offer
    shadowed: list[str] = field(default_factory=list)  # the notebook's names that it has another use for
    charts: list[str] = field(default_factory=list)  # the variables whose charts it left unshown
    figures: list[str] = field(default_factory=list)  # the same, for figures that pyplot does not hold
    ending: Ending = "value"  # what its last expression shows, if it has one

    @property
    def of_sql(self) -> set[str]:
        """The inputs that are connections of `%sql`, and no variables."""
        return {name for name, how in (self.copies | self.checked).items() if how in ("sql", "alias")}


@dataclass(frozen=True)
class Query:
    """A statement for a live database, as the kernel saw it."""

    sql: str
    parameters: str = ""  # their `repr`
    rows: int | None = None  # None if it failed
    seconds: float = 0.0  # that the server took, the one time that it ran
    error: str = ""  # why it was refused, failed or was cancelled
    count: int = 1  # more, in the line that stands for those that are not listed
    is_repeated: bool = field(default=False, compare=False)  # in one job, which got the same rows each time


def first_queries(queries: list[Query], most: int) -> list[Query]:
    """Of too many, one line stands for the rest."""
    if len(rest := queries[most:]) < 2:
        return queries
    rows, seconds = sum(each.rows or 0 for each in rest), sum(each.seconds for each in rest)
    count = sum(each.count for each in rest)
    return [*queries[:most], Query(f"-- and {count:,} more", "", rows, seconds, count=count)]


@dataclass(frozen=True)
class Attempt:
    """One answer, and what happened when it was run."""

    code: str
    checks: list[Check] = field(default_factory=list)
    error: str = ""  # why the code did not reach the end; its last line is the gist
    output: str = ""
    figures: list[str] = field(default_factory=list)  # PNG in base64
    files: list[str] = field(default_factory=list)  # written in the sandbox
    refused: list[str] = field(default_factory=list)  # network destinations
    seconds: float = 0.0
    feedback: str = ""  # all that the model may be told about this attempt
    gist: str = ""  # the same in a line; equal gists are the same failure
    origin: Literal["model", "replay", "earlier", "user"] = "model"
    repeats: int | None = None  # the number of an attempt with this very code, whose result this is
    used: list[str] = field(default_factory=list)  # the notebook's variables that the code reads
    assumptions: list[str] = field(default_factory=list)
    prose: str = ""  # what else the model wrote beside the code
    charts: list[Chart] = field(default_factory=list)
    footprint: Footprint | None = None
    files_read: tuple[int, int] | None = None  # of the granted files: those that it opened, and all
    cached: bool = False  # the code was not run: its result is that of an earlier run on the same inputs
    queries: list[Query] = field(default_factory=list)  # of the code, and then of the tests

    @property
    def drawn(self) -> int:
        return len(self.figures) + len(self.charts)

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.passed and not check.skipped]

    @property
    def failures(self) -> list[str]:
        return [*filter(None, [self.error]), *(f"{c.text}\n{c.message}".strip() for c in self.failed_checks)]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def score(self) -> tuple[int, int]:
        """Checks passed, and checks that count."""
        return sum(c.passed for c in self.checks), sum(not c.skipped for c in self.checks)


@dataclass(frozen=True)
class Look:
    """Code that the model ran to see the data before it answered."""

    code: str
    output: str = ""
    error: str = ""
    feedback: str = ""  # all that the model may be told of it
    position: int = 0  # how many attempts came before it
    queries: list[Query] = field(default_factory=list)


@dataclass(frozen=True)
class Step:
    """Where in a notebook a run belongs. All but `retry` are digests."""

    id: str = ""  # outlives edits to the task; an inserted cell names it
    cell: str = ""  # of the cell's id, where the front end sends one
    after: str = ""  # of the task that came before, in a step that was first stored with no signature
    retry: str = ""  # the `%agent retry` line, if the run is one


@dataclass(frozen=True)
class Signature:
    """What passing code was written for, beside the task's words. From `hints` on, all are digests."""

    inputs: list[str] = field(default_factory=list)  # of `-i`
    outputs: list[str] = field(default_factory=list)  # of `-o`
    grants: list[str] = field(default_factory=list)  # as typed
    hints: list[str] = field(default_factory=list)  # of the retries that led to it
    values: dict[str, str] = field(default_factory=dict)  # of named inputs that the code does not read
    above: str | None = None  # the request of the agent cell above, if this one leans on it
    columns: dict[str, str] = field(default_factory=dict)  # of the tables that the code reads
    origin: str = ""  # the source of the cells that made those tables
    notebook: str = ""  # its file's name, where the kernel knows it
    guidelines: str = ""
    definitions: list[str] = field(default_factory=list)
    only_named: bool = False  # as in `Task`, and no digest


@dataclass(frozen=True)
class RunWarning:
    kind: str
    message: str
    checks: list[str] = field(default_factory=list)  # to paste into the tests
    refinement: str = ""  # to add to the task, so that the model mends it
    folded: bool = False  # it is a part of `Run.strength`, and no doubt about the result


@dataclass(frozen=True)
class Suggestion:
    check: str  # with a comment that says what it assumes
    catches: int  # kinds of damage, beyond those that the tests and the suggestions before it catch


@dataclass(frozen=True)
class Strength:
    """How much of the damage that the audit tried the tests would notice."""

    caught: int
    tried: int
    suggestions: list[Suggestion] = field(default_factory=list)
    scope: str = ""  # such as "12 of 500 columns", where it did not try all


@dataclass(frozen=True)
class SecondOpinion:
    """Another solution to the task, written with no sight of the first."""

    verdict: Literal["agrees", "differs", "same code", "not compared", "failed"]
    code: str = ""  # if it passed


@dataclass(frozen=True)
class Grid:
    """A table's cells as its library writes them. None is covered by a spanning cell."""

    head: list[list[str | None]]  # which spans to the right
    body: list[list[str | None]]  # which spans downwards
    index: int = 0  # how many columns label the rows
    types: list[str] = field(default_factory=list)  # under the header, where the library shows them
    size: str = ""  # "344 rows × 8 columns", unless that can be seen


@dataclass(frozen=True)
class Preview:
    """An output in brief. A model may be told its `summary`, `rows` and `ledger`."""

    name: str
    summary: str
    rows: list[list[str]] = field(default_factory=list)  # the header first
    ledger: list[str] = field(default_factory=list)
    profile: list[list[str]] = field(default_factory=list)  # each column's label, type, nulls and values
    # What people see in the place of `rows` or `summary`. Digests are made of the repr, so it has neither.
    grid: Grid | None = field(default=None, repr=False)
    text: str = field(default="", repr=False)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str
    images: tuple[str, ...] = ()  # PNG in base64. A notebook saves each as "", since an attempt has it


@dataclass(frozen=True)
class Reading:
    """Another way to take the task, whose code passes too, with another result."""

    text: str  # one line
    code: str
    previews: list[Preview] = field(default_factory=list)  # of the results that differ; an answer has no name
    origin: Literal["otherwise", "first", "second"] = "otherwise"  # or before a revision, or a second opinion
    value: Any = field(default=None, compare=False, metadata={"saved": False})
    figures: list[str] = field(default_factory=list)  # those that differ, as PNG in base64

    @property
    def line(self) -> str:
        """What to add to the end of the task, for this code to be the step's."""
        return f"{READING} {self.text}"


@dataclass(frozen=True)
class Clarification:
    question: str  # the model's
    answer: str  # empty where the user reworded the task


@dataclass(frozen=True)
class Usage:
    """Tokens, as the endpoint counts them, or else estimated."""

    input: int = 0
    cached: int = 0  # of the input
    output: int = 0
    cost: float | None = None  # in dollars, where the endpoint reports it

    def __add__(self, other: "Usage") -> "Usage":
        costs = [each.cost for each in (self, other) if each.cost is not None]
        tokens = self.input + other.input, self.cached + other.cached, self.output + other.output
        return Usage(*tokens, sum(costs) if costs else None)

    def __str__(self) -> str:
        return f"{self.input:,} in ({self.cached:,} cached), {self.output:,} out"


@dataclass(frozen=True)
class PlannedStep:
    """The text of an agent cell, as a planner wrote it."""

    id: str  # of that cell, which a new version keeps
    task: str
    tests: str = ""
    first_tests: str = ""  # if a new version has others


@dataclass(frozen=True)
class Plan:
    goal: str  # the words that it was made for
    steps: list[PlannedStep] = field(default_factory=list)
    given_up: list[str] = field(default_factory=list)  # the tasks of steps that failed, and were dropped
    is_finished: bool = False  # all its steps have passed, and the planner has asked for no more
    question: str = ""  # the model's, that it has stopped at
    asked_by: str = ""  # the id of the step that has it, if it is not the planner's

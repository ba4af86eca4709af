"""The record of a run. Widgets, saved HTML, the model's feedback and the store all derive from it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise, repeat, takewhile
from operator import eq
from typing import Any, Literal

from agentnb.errors import AgentError

FORMAT = 1
MIME_TYPE = "application/vnd.agentnb.run+json"
ANSWER = "<answer>"  # stands where a name would, for the value of the code's last expression
READING, ASKED, ANSWERED = "Reading:", "Asked:", "Answer:"  # in lines that are added to a task

Status = Literal["running", "passed", "answered", "failed", "interrupted"]
Stop = Literal[
    "", "pass", "max_iters", "token_budget", "deadline", "interrupt",
    "contradiction", "no-answer", "offline", "strict", "drafted", "error", "question", "withheld",
    "refused", "no-repair", "not-written", "answered", "skipped", "context", "drift",
]  # fmt: skip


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
class Preview:
    """An output as people see it."""

    name: str
    summary: str
    rows: list[list[str]] = field(default_factory=list)  # the header first
    ledger: list[str] = field(default_factory=list)
    profile: list[list[str]] = field(default_factory=list)  # each column's label, type, nulls and values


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
class Run:
    """What `solve` returns, and what a notebook saves."""

    task: str
    kind: Literal["code", "json", "text", "patch", "check"] = "code"  # the last is of the user's own code
    tests: str = ""
    hidden: str = ""
    tests_by: Literal["user", "model", "nobody"] = "user"
    input_names: list[str] = field(default_factory=list)
    output_names: list[str] = field(default_factory=list)
    imports: dict[str, str] = field(default_factory=dict)  # alias → module, for those the tests use
    status: Status = "running"
    stop: Stop = ""
    reason: str = ""
    attempts: list[Attempt] = field(default_factory=list)
    warnings: list[RunWarning] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    previews: list[Preview] = field(default_factory=list)
    unbound: list[str] = field(default_factory=list)  # outputs that exist only once the code is inserted
    sent: list[list[Message]] = field(default_factory=list)  # one entry a model call
    model: str = ""
    max_iters: int = 0
    tokens: int = 0
    seconds: float = 0.0
    step: Step = Step()
    signature: Signature | None = None  # once it has passed
    inferred: list[str] = field(default_factory=list)  # inputs and outputs that only the code named
    looks: list[Look] = field(default_factory=list)
    question: str = ""  # the model's
    prose: list[str] = field(default_factory=list)  # replies that held no code
    answer: Preview | None = None
    edits: list[Preview] = field(default_factory=list)  # changes to the user's variables, not yet applied
    earlier_results: list[str] = field(default_factory=list)  # which are stale unless this run passes
    written: list[str] = field(default_factory=list)  # the files that `write` brought out
    strength: Strength | None = None
    second_opinion: SecondOpinion | None = None
    accepted: int | None = None  # the position of the attempt whose result is shown, provisionally at first
    summary: str = ""  # the model's words on that result, or its whole answer. Untrusted Markdown
    readings: list[Reading] = field(default_factory=list)
    clarifications: list[Clarification] = field(default_factory=list)
    usage: Usage = Usage()
    suggested: list[Suggestion] | None = None  # by the model, if it was asked for checks
    # Not saved: the values themselves, and what is happening right now.
    outputs: dict[str, Any] = field(default_factory=dict, compare=False, metadata={"saved": False})
    # The answer and the edits, which no name is bound to.
    held: dict[str, Any] = field(default_factory=dict, compare=False, metadata={"saved": False})
    phase: str = field(default="", metadata={"saved": False})
    waiting: str = field(default="", metadata={"saved": False})
    draft: Attempt | None = field(default=None, metadata={"saved": False})

    @property
    def best(self) -> Attempt | None:
        """The passing attempt, else the latest of those that got furthest."""
        if self.accepted in range(len(self.attempts)):
            return self.attempts[self.accepted or 0]
        return max(reversed(self.attempts), key=lambda a: (a.passed, not a.error, a.score[0]), default=None)

    @property
    def code(self) -> str:
        return self.best.code if self.best else ""

    @property
    def value(self) -> Any:
        """The answer to a question, or the only output, such as the document from `produce`; else None."""
        if ANSWER in self.held:
            return self.held[ANSWER]
        names = [name for name in self.outputs if name not in self.inferred] or list(self.outputs)
        return self.outputs[names[0]] if len(names) == 1 else None

    @property
    def used(self) -> list[str]:
        return self.best.used if self.best else []

    @property
    def assumptions(self) -> list[str]:
        return self.best.assumptions if self.best else []

    @property
    def footprint(self) -> Footprint | None:
        """That of the best attempt, with the changes that a pass had to leave to the inserted code."""
        if not (found := self.best.footprint if self.best else None) or self.status != "passed":
            return found
        bound = {*self.output_names, *(edit.name for edit in self.edits)}.difference(self.unbound)
        return dataclasses.replace(found, unappliable=[name for name in found.changed if name not in bound])

    def without_values(self) -> "Run":
        readings = [dataclasses.replace(reading, value=None) for reading in self.readings]
        return dataclasses.replace(self, outputs={}, held={}, readings=readings)

    def __repr__(self) -> str:
        return f"<Run {self.status}: {self.reason}>"


def to_json(run: Run) -> dict[str, Any]:
    saved = dataclasses.asdict(dataclasses.replace(run.without_values(), sent=[]))
    names = [f.name for f in dataclasses.fields(Run) if f.metadata.get("saved", True)]
    return {"format": FORMAT} | {name: saved[name] for name in names} | folded(run.sent)


def folded(sent: list[list[Message]]) -> dict[str, Any]:
    """Save of each call how many messages it repeats from the call before, and only the rest."""
    repeated = [len(list(takewhile(bool, map(eq, *calls)))) for calls in pairwise([[], *sent])]
    rests = [[_saved(message) for message in call[n:]] for call, n in zip(sent, repeated, strict=True)]
    return {"sent": rests, "repeated": repeated}


def _saved(message: Message) -> dict[str, Any]:
    images = {"images": [""] * len(message.images)} if message.images else {}
    return {"role": message.role, "content": message.content} | images


def _unfolded(rests: list[list[Message]], repeated: list[int]) -> list[list[Message]]:
    calls: list[list[Message]] = [[]]
    for rest, count in zip(rests, chain(repeated, repeat(0)), strict=False):
        calls.append([*calls[-1][:count], *rest])
    return calls[1:]


def from_json(saved: Mapping[str, Any]) -> Run:
    """Read a saved record, which like the rest of a notebook may hold anything."""
    from pydantic import TypeAdapter, ValidationError

    version = saved.get("format") if isinstance(saved, Mapping) else None
    if isinstance(version, int) and version > FORMAT:
        raise AgentError(f"This run was saved in format {version} by a newer agentnb. Upgrade to open it.")
    try:
        run = TypeAdapter(Run).validate_python(saved)
        repeated = TypeAdapter(list[int]).validate_python(saved.get("repeated", []))
        return dataclasses.replace(run, sent=_unfolded(run.sent, repeated))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise AgentError(
            f"This saved run is damaged ({where}: {first['msg']}). Run its cell again."
        ) from None

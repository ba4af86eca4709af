"""A run: what was asked, what was tried, and what came of it."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Literal

from agentnb.record.parts import (
    ANSWER,
    Attempt,
    Clarification,
    Footprint,
    Look,
    Message,
    Plan,
    Preview,
    Reading,
    RunWarning,
    SecondOpinion,
    Signature,
    Step,
    Strength,
    Suggestion,
    Usage,
)

Status = Literal["running", "passed", "answered", "failed", "interrupted"]
Stop = Literal[
    "", "pass", "max_iters", "token_budget", "deadline", "interrupt",
    "contradiction", "no-answer", "offline", "strict", "drafted", "error", "question", "withheld",
    "refused", "no-repair", "not-written", "answered", "skipped", "context", "drift", "needs-plan",
    "bad-step", "step-failed",
]  # fmt: skip


@dataclass(frozen=True)
class Run:
    """What `solve` returns, and what a notebook saves."""

    task: str
    kind: Literal["code", "json", "text", "patch", "plan", "check"] = "code"  # the last is of the user's code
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
    step: Step = field(default_factory=Step)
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
    usage: Usage = field(default_factory=Usage)
    suggested: list[Suggestion] | None = None  # by the model, if it was asked for checks
    # Of a goal. Its `sent` and `looks` are the planner's, and its `usage` and `outputs` those of all.
    line: str = ""  # its cell's flags
    plan: Plan | None = None
    steps: list["Run"] = field(default_factory=list)  # the plan's first steps, as far as they have run
    replaced: list["Run"] = field(default_factory=list)  # runs of steps that were then changed or run again
    # Not saved: the values themselves, and what is happening right now.
    outputs: dict[str, Any] = field(default_factory=dict, compare=False, metadata={"saved": False})
    # The answer and the edits, which no name is bound to.
    held: dict[str, Any] = field(default_factory=dict, compare=False, metadata={"saved": False})
    digest: str = field(default="", compare=False, metadata={"saved": False})  # of the result, if known
    may_send_figures: bool = field(default=False, compare=False, metadata={"saved": False})  # to a planner
    phase: str = field(default="", metadata={"saved": False})
    waiting: str = field(default="", metadata={"saved": False})
    draft: Attempt | None = field(default=None, metadata={"saved": False})

    @property
    def best(self) -> Attempt | None:
        """The passing attempt, else the latest of those that got furthest. A repeat was never run."""
        if self.accepted in range(len(self.attempts)):
            return self.attempts[self.accepted or 0]
        latest = reversed(self.attempts)
        return max(latest, key=lambda a: (a.passed, not a.error, a.score[0], not a.repeats), default=None)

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
        read = (name for step in self.steps for name in step.used if name not in self.output_names)
        return self.best.used if self.best else list(dict.fromkeys(read))

    @property
    def calls(self) -> int:
        """How often the model was called, also for its steps."""
        return len(self.sent) + sum(step.calls for step in (*self.steps, *self.replaced))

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
        steps = [step.without_values() for step in self.steps]
        return dataclasses.replace(self, outputs={}, held={}, readings=readings, steps=steps)

    def __repr__(self) -> str:
        return f"<Run {self.status}: {self.reason}>"

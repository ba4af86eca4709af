"""What is kept of a step that has passed."""

import re
from dataclasses import dataclass, field, replace

from agentnb.cell.suite import Suite
from agentnb.record import Clarification, Footprint, Plan, Reading, Run, Signature, Step
from agentnb.text.phrases import digest

_WORD = re.compile(r"""(?s)(?:(`+).+?\1|"[^"]*"|“[^”]*”|(?<!\w)['\u2018][^'\u2019]*['\u2019](?!\w)|\S)+""")
# Stored digests are of the words above, so the other quotes of the world are compared apart from those.
_QUOTATION = re.compile(
    r"[「『«»„][^「『«»„“”」』]*[」』«»“”]|(?<=[^\0-\u052f])['\u2018][^'\u2019]*['\u2019]"
)


@dataclass(frozen=True)
class Entry:
    """As untrusted as anything else that a model wrote. It holds no verdict, since none would be believed."""

    task: str
    kind: str
    inputs: list[str]
    outputs: list[str]
    code: str
    edits_inputs: bool
    tests_by: str
    tests: str
    hidden_digest: str
    inferred: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    step: Step = field(default_factory=Step, compare=False)  # so a replay elsewhere leaves the file alone
    signature: Signature | None = None
    inserted: bool = field(default=False, compare=False)
    second: str = field(default="", compare=False)  # the code of a second opinion
    footprint: Footprint | None = field(default=None, compare=False)
    readings: list[Reading] = field(default_factory=list, compare=False)  # without their results
    clarifications: list[Clarification] = field(default_factory=list)
    timed_out: bool = False  # an earlier attempt or look, so that the code may have been cut down
    plan: Plan | None = None  # in place of code, for a goal. Each of its steps has an entry of its own

    @property
    def is_words(self) -> bool:
        """Whether the model answered in words. Those hold data, and are not kept."""
        return self.kind == "code" and not self.code

    @classmethod
    def of(cls, run: Run) -> "Entry":
        return cls(
            task=run.task,
            kind=run.kind,
            inputs=sorted(run.input_names),
            outputs=sorted(run.output_names),
            code=run.code,
            edits_inputs=any(warning.kind == "edits-input" for warning in run.warnings),
            tests_by=run.tests_by,
            tests=run.tests.strip(),
            hidden_digest=_hidden_digest(run.hidden),
            inferred=sorted(run.inferred),
            assumptions=run.assumptions,
            edits=[edit.name for edit in run.edits],
            step=run.step,
            signature=run.signature,
            second=run.second_opinion.code if run.second_opinion else "",
            footprint=run.footprint,
            readings=[replace(reading, previews=[], value=None, figures=[]) for reading in run.readings],
            clarifications=run.clarifications,
            timed_out=any(warning.kind == "timed-out" for warning in run.warnings),
            plan=run.plan,
        )

    @property
    def own_inputs(self) -> list[str]:
        """Those that the cell itself names. Other code for the same cell may infer others."""
        return [name for name in self.inputs if name not in self.inferred]

    @property
    def own_outputs(self) -> list[str]:
        return [name for name in self.outputs if name not in self.inferred]

    @property
    def own_tests(self) -> list[str]:
        """The lines that stand in the cell. They tell apart cells that share a task's words."""
        return _lines(self.tests) if self.tests_by == "user" or Suite(self.tests).is_models else []

    @property
    def request(self) -> str:
        """A digest of what was asked. It leaves out `-o`, so that Apply leaves the cells below alone."""
        asked = self.signature or Signature()
        parts = [asked.inputs, asked.grants, asked.hints, asked.values, asked.above]
        return digest([words_of(self.task), *parts])

    def with_readings_of(self, old: "Entry") -> "Entry":
        """A replay shows only some readings, and the others may differ again on other data."""
        readings = {reading.text: reading for reading in (*old.readings, *self.readings)}
        return replace(self, second=self.second or old.second, readings=list(readings.values()))

    def reading(self, line: str) -> Reading | None:
        """Find the reading that this line asks for."""
        return next((each for each in self.readings if words_of(each.line) == words_of(line)), None)

    def has_tests(self, tests: str, hidden: str) -> bool:
        return self.own_tests == _lines(tests) and self.hidden_digest == _hidden_digest(hidden)


def words_of(task: str) -> list[str]:
    """Split a task, so that spacing and line breaks count only inside quotes."""
    return [word[0] for word in _WORD.finditer(task)]


def is_spaced_alike(task: str, other: str) -> bool:
    """Whether two tasks with the same words also have the same spacing inside quotes."""
    return words_of(task) == words_of(other) and _QUOTATION.findall(task) == _QUOTATION.findall(other)


def retry_label(hint: str, earlier: int = 0) -> str:
    """What tells one retry of a step from another. `earlier` ones had the same hint."""
    return " ".join(["retry", *hint.split(), *([f"({earlier + 1})"] if earlier else [])])


def _lines(tests: str) -> list[str]:
    return [line.rstrip() for line in tests.strip().split("\n") if line.strip()]


def _hidden_digest(hidden: str) -> str:
    return digest(_lines(hidden)) if hidden.strip() else ""

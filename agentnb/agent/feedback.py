"""What the model is told about a failed attempt, and of a look."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace

from agentnb.agent.calls import Model
from agentnb.cell.task import Task, words
from agentnb.context.sharing import GAP, SharingPolicy
from agentnb.protocol.job import Fault
from agentnb.protocol.results import Result, ValueSummary
from agentnb.text.phrases import abridge, clip
from agentnb.text.words import holds
from agentnb.values.describing.outline import outline
from agentnb.verifiers.evidence import Evidence, advice, inner_lines, where

MOST_FAILURES = 5
_LONGEST_OUTPUT = 3000  # characters


def look_feedback(evidence: Evidence, task: Task, model: Model) -> str:
    """Where no value may be shared, a look shows the outline of its last expression."""
    printed = model.sharing.data(_printed(evidence))
    if not evidence.passed:
        failure = Feedback(task, model).text(replace(evidence, output=""))
        return f"{printed}\n\n{failure}".lstrip("\n")
    outlines = [model.sharing.summary(found, task, evidence.code) for found in evidence.summaries]
    withheld = ["You cannot be shown values, only the outline of the last expression.", *outlines]
    return model.sharing.data(printed or "It showed nothing.", "\n".join(withheld))


@dataclass(frozen=True)
class Feedback:
    _task: Task
    _model: Model

    @property
    def _sharing(self) -> SharingPolicy:
        return self._model.sharing

    def text(self, evidence: Evidence, others: Collection[str] = ()) -> str:
        """`others` are failures from outside the tests. They are already fit to be shared."""
        failures = [*others, *(self._failure(result, evidence.code) for result in self._visible(evidence))]
        return self._model.prompts.render(
            "failures",
            error=self._error(evidence),
            failures=failures[: MOST_FAILURES + len(others)],
            more=len(failures[MOST_FAILURES + len(others) :]),
            hidden=len(evidence.failed) - len(self._visible(evidence)),
            values=[
                f"`{summary.name}` was: {self._sharing.summary(summary, self._task, evidence.code)}"
                for summary in evidence.summaries[:4]
                if summary.name in words(evidence.code) and not self._is_described(summary, evidence)
            ],
            causes=[*self._failed_query(evidence), *self._advice(evidence.fault)] if evidence.fault else [],
            output=self._sharing.data(self._model.abridge(_printed(evidence), _LONGEST_OUTPUT)),
        )

    def gist(self, evidence: Evidence) -> str:
        if fault := evidence.fault:
            place = [f"`{line.partition(': ')[2]}` gave" for line in where(fault, evidence.code)[-1:]]
            return " ".join([*place, self._first_line(fault)])
        if visible := self._visible(evidence):
            check = self._task.suite.texts.get(visible[0].line, "").partition("\n")[0][:200]
            why = self._first_line(visible[0].fault) if visible[0].fault else ""
            return f"`{check}` failed: {why}"
        return evidence.ended or f"{len(evidence.failed)} of the hidden tests failed"

    def _is_described(self, summary: ValueSummary, evidence: Evidence) -> bool:
        """An input as it was is in the prompt already, but a wrong label is worth seeing it again."""
        is_about_labels = evidence.fault and {"KeyError", "ColumnNotFoundError"} & {*evidence.fault.types}
        given = self._task.inputs.get(summary.name)
        is_named = holds(self._task.text, summary.name) and summary.name not in self._task.outputs
        return is_named and given is not None and not is_about_labels and outline(given) == summary.outline

    def _visible(self, evidence: Evidence) -> list[Result]:
        return [result for result in evidence.failed if not self._task.suite.hides(result.line)]

    def _error(self, evidence: Evidence) -> str:
        if fault := evidence.fault:
            return "\n".join([*where(fault, evidence.code), self._exception(fault)])
        return evidence.ended

    def _advice(self, fault: Fault) -> list[str]:
        task = self._task
        tables = [name for name, value in task.inputs.items() if not isinstance(value, str | os.PathLike)]
        if {"FileNotFoundError", "URLError"} & {*fault.types} and tables and not (task.files or task.hosts):
            return [f"There is nothing to load. `{name}` is already in memory." for name in tables][:3]
        return advice(fault)

    def _failed_query(self, evidence: Evidence) -> list[str]:
        """Libraries bury the reason under the statement. Its subject may be data, unless it is code."""
        if not (failed := evidence.failed_query):
            return []
        subject = f" (`{failed.subject}`)" if failed.subject and failed.subject in evidence.code else ""
        told = self._sharing.data(abridge(failed.message, 700, GAP), f"{failed.reason}{subject}.")
        return [f"The last statement gave no rows. {told[:1].upper()}{told[1:]}"]

    def _failure(self, result: Result, code: str) -> str:
        suite = self._task.suite
        name = abridge(suite.texts.get(result.line, ""), 400, GAP) + self._sharing.data(
            clip(result.case, 100)
        )
        why = [self._exception(result.fault)] if result.fault else []
        return "\n".join([name, *why, *inner_lines(result, code, suite)])

    def _first_line(self, fault: Fault) -> str:
        """The cut is marked, so that the filter can tell a secret's start."""
        return clip(self._exception(fault).partition("\n")[0], 200)

    def _exception(self, fault: Fault) -> str:
        return self._sharing.exception(fault, self._task)


def _printed(evidence: Evidence) -> str:
    """A table's header keeps its indent, or its labels would stand over the wrong columns."""
    return evidence.output.lstrip("\n").rstrip()

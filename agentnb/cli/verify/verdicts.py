"""What became of each cell, in words and as JUnit XML."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from agentnb.cell.parse import parse_cell
from agentnb.cli.notebook_file import AgentCell
from agentnb.record import Run
from agentnb.render import wording
from agentnb.render.text import inert

State = Literal["passed", "failed", "error", "skipped"]
EXIT_CODES: dict[State, int] = {"passed": 0, "skipped": 0, "failed": 1, "error": 2}
_MOST_CHECKS = 10
_SPELT_OUT = (
    *("store", "not-written", "lost-values", "misread-dates", "multiplied-rows", "disagreement"),
    *("drift", "accepted", "no-baseline"),
)


@dataclass(frozen=True)
class Verdict:
    subject: str
    state: State
    summary: str
    details: str = ""
    seconds: float = 0.0

    def __str__(self) -> str:
        line = f"{self.state.upper():<8}{self.subject}: {self.summary}"
        return inert(f"{line}\n{textwrap.indent(self.details, ' ' * 10)}".rstrip())


def of_run(cell: AgentCell, run: Run) -> Verdict:
    if run.stop == "error":
        return Verdict(cell.name, "error", "could not run", run.reason, run.seconds)
    if run.status == "answered":
        return Verdict(cell.name, "skipped", "it was answered in words, and has no code", seconds=run.seconds)
    # Other warnings are only named, unless they are why the run failed.
    shown = [c for c in run.warnings if c.kind in _SPELT_OUT or run.stop == "strict"]
    details = [f"warning: {warning.message}" for warning in shown]
    if run.status != "passed":
        details += _failures(cell, run)
        if run.stop == "offline":
            details.append("To have the model write code for it, run the cell or add --repair.")
        return Verdict(cell.name, "failed", run.reason, "\n".join(details), run.seconds)
    if old := replaced_code(run):
        details += [wording.diff(old, run.code), *(f"assumed: {line}" for line in run.assumptions)]
    headline = wording.headline(run)
    facts = [*wording.facts(run), *wording.costs(run)]
    summary = " · ".join([headline if old else headline[:1].lower() + headline[1:], *facts])
    if run.warnings:
        summary += f" ({', '.join(dict.fromkeys(warning.kind for warning in run.warnings))})"
    return Verdict(cell.name, "passed", summary, "\n".join(details), run.seconds)


def replaced_code(run: Run) -> str:
    """The stored code, if the run passed with other code."""
    stored = [attempt for attempt in run.attempts if attempt.origin == "replay" and not attempt.passed]
    return stored[0].code if stored and run.status == "passed" else ""


def _failures(cell: AgentCell, run: Run) -> list[str]:
    if not (attempt := run.best):
        return []
    lines = (
        [f"the {'tests' if run.kind == 'check' else 'code'} failed:\n{textwrap.indent(attempt.error, '  ')}"]
        if attempt.error
        else []
    )
    for check in attempt.failed_checks[:_MOST_CHECKS]:
        lines += [f"check{_on(check.line, cell)} failed: {check.text}", textwrap.indent(check.message, "  ")]
    if not attempt.checks and run.kind != "check":
        suite = parse_cell(cell.body).suite
        texts = [(check.lineno, suite.texts[check.lineno]) for check in suite.checks[:_MOST_CHECKS]]
        lines += [f"check{_on(line, cell)} not reached: {text}" for line, text in texts]
    return lines


def _on(line: int | None, cell: AgentCell) -> str:
    """A plan's step is on no line of the notebook."""
    return f" on line {line}" if line and not cell.number.step else ""


def junit(notebooks: Mapping[str, Sequence[Verdict]]) -> str:
    """A test suite for each notebook, and a test case for each verdict."""
    root = ElementTree.Element("testsuites", name="agentnb verify")
    for path, verdicts in notebooks.items():
        states = [verdict.state for verdict in verdicts]
        suite = _add(
            root,
            "testsuite",
            name=path,
            tests=len(states),
            failures=states.count("failed"),
            errors=states.count("error"),
            skipped=states.count("skipped"),
            time=f"{sum(verdict.seconds for verdict in verdicts):.3f}",
        )
        for verdict in verdicts:
            case = _add(
                suite, "testcase", classname=path, name=verdict.subject, time=f"{verdict.seconds:.3f}"
            )
            if verdict.state != "passed":
                tag = "failure" if verdict.state == "failed" else verdict.state
                _add(case, tag, message=verdict.summary).text = _legal(verdict.details)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    return ElementTree.SubElement(parent, tag, {name: _legal(str(v)) for name, v in attributes.items()})


def _legal(text: str) -> str:
    """XML has no way to write these characters, nor those that `inert` spells out."""
    return re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", inert(text))

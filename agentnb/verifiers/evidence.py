"""What the sandbox saw of one answer, and how that reads to the user."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from agentnb.cell.suite import Suite
from agentnb.databases.replies import Failure
from agentnb.protocol.job import Fault
from agentnb.protocol.results import JudgeReport, Result, ValueSummary
from agentnb.record import Check, Query, RunWarning
from agentnb.sandbox.packages import Packages

_ADVICE = {
    "EOFError": "Nobody can answer input() in the sandbox.",
    "MemoryError": "If it needs more memory, raise `memory`.",
    "ModuleNotFoundError": "The sandbox cannot install packages. Use one that the notebook has.",
    **dict.fromkeys(
        ("URLError", "gaierror", "ConnectionError"),
        "The sandbox has no network, except for destinations granted with `--allow-host`.",
    ),
}
_ADVICE_BY_TEXT = {
    "[Errno 28]": "The scratch disk is full. Write less, or raise `memory`.",
    "[Errno 11]": "It started too many processes. If it needs more, raise `cpus`.",
    "can't start new thread": "It started too many threads. If it needs more, raise `cpus`.",
    "[Errno 101]": _ADVICE["URLError"],
    "[Errno 2]": "The sandbox has only the files granted with `--file`.",
}


@dataclass(frozen=True)
class Evidence:
    code: str
    ended: str = ""  # in the kernel's own words, which hold no data
    fault: Fault | None = None
    results: list[Result] = field(default_factory=list)
    summaries: list[ValueSummary] = field(default_factory=list)
    output: str = ""  # what the code printed
    edited: list[str] = field(default_factory=list)  # results that the tests themselves changed
    tests_output: str = ""  # for the user alone, since hidden tests may have printed it
    warned: list[tuple[int, str]] = field(default_factory=list)  # as in `JudgeReport`; for the user alone
    beside: str = ""  # why the tests need to run in the code's own process
    timed_out: bool = False
    lost: str = ""  # of a look: one line on variables that are not as the model left them. It holds no data
    queries: list[Query] = field(default_factory=list)  # for the user alone, since some are the hidden tests'
    failed_query: Failure | None = None  # the code's last, if that failed

    @property
    def passed(self) -> bool:
        return not (self.ended or self.fault or self.failed)

    @property
    def failed(self) -> list[Result]:
        return [result for result in self.results if result.outcome == "failed"]


def judged(answer: str, report: JudgeReport, suite: Suite) -> Evidence:
    """Only a result for every check can be a pass."""
    results: list[Result] = [result for result in report.results if result.line in suite.texts]
    ended = ""
    if not report.fault and not any(result.outcome == "failed" for result in results):
        if unheard := {check.lineno for check in suite.checks} - {result.line for result in results}:
            ended = f"The check on line {min(unheard)} did not run."
        elif suite and not any(result.outcome == "passed" for result in results):
            ended = "Every check was skipped, so nothing was checked."
            if any(result.fault for result in results):
                ended += " A loop over nothing and a branch that is not taken check nothing."
    return Evidence(answer, ended, report.fault, results, report.summaries, warned=report.warned[:10])


def where(fault: Fault, code: str) -> list[str]:
    """The traceback at the code's own lines, quoted from the kernel's copy."""
    lines = dict(enumerate(code.split("\n"), 1))
    return [
        f"line {number}: {lines[number].strip()[:200]}" for number in fault.code_lines[:5] if number in lines
    ]


def advice(fault: Fault) -> list[str]:
    by_type = (text for name, text in _ADVICE.items() if name in fault.types)
    by_text = (text for sign, text in _ADVICE_BY_TEXT.items() if sign in fault.message)
    return [*by_type, *by_text][:1]


def lacking(evidence: Evidence, packages: Packages) -> str:
    """What the code or the tests missed of the notebook's modules, and how to grant it."""
    faults = filter(None, [evidence.fault, *(result.fault for result in evidence.failed)])
    return packages.lacking("\n".join(fault.message for fault in faults))


def error_text(evidence: Evidence) -> str:
    if fault := evidence.fault:
        return "\n".join([*where(fault, evidence.code), fault.text, *advice(fault)])
    return evidence.ended


def checks(evidence: Evidence, suite: Suite) -> list[Check]:
    texts = suite.texts
    return [
        Check(
            text=texts.get(result.line, "") + result.case[:200],
            passed=result.outcome == "passed",
            line=result.line,
            message=failure_text(result, evidence.code, suite),
            hidden=suite.hides(result.line),
            skipped=result.outcome == "skipped",
            reached=result.reached[:80],
        )
        for result in evidence.results
    ]


def warnings(evidence: Evidence, suite: Suite) -> Iterator[RunWarning]:
    for name in evidence.edited:
        consequence = "You get it as the code made it, which is not what they checked."
        yield RunWarning("edited-by-tests", f"The tests changed `{name}` themselves. {consequence}")
    for line, text in evidence.warned:
        yield RunWarning("expectation", f"Line {line}: {text[:2000]}")
    if not suite:
        yield RunWarning("unchecked", "The code ran without an error. Nothing checked its result.")


def failure_text(result: Result, code: str, suite: Suite) -> str:
    if not result.fault:
        return ""
    return "\n".join([result.fault.text, *inner_lines(result, code, suite)])


def inner_lines(result: Result, code: str, suite: Suite) -> list[str]:
    """Where inside a test, and inside the code that it called, a check failed."""
    if not result.fault:
        return []
    line, source = result.fault.test_line or 0, suite.source.split("\n")
    inner = line != result.line and 0 < line <= len(source) and suite.hides(line) == suite.hides(result.line)
    at = [f"at cell line {line}: {source[line - 1].strip()[:200]}"] if inner else []
    return [*at, *(f"in the code, {place}" for place in where(result.fault, code))]

"""Apply a model's edits to a copy of the repository, and run the user's check on it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentnb.context.sharing import GAP
from agentnb.record import Attempt, Check, RunWarning
from agentnb.state import Finding, Review
from agentnb.text.phrases import abridge
from agentnb.verifiers.interface import Verdict
from agentnb.verifiers.repo import edits, patch
from agentnb.verifiers.repo.checker import Checker, CheckRun
from agentnb.verifiers.repo.edit_policy import EditPolicy
from agentnb.verifiers.repo.excerpts import Excerpt, Reader

_MOST_FAILURES = 3
_EXITS_WELL = re.compile(
    r"\b_exit\b|(?<![\w.])(?:sys\.|process\.)?(?:exit|quit|SystemExit)\s*(?:\(\s*(?:0|None)?\s*\)|0\b|$)"
)
_KNOWS_OF_TESTS = re.compile(r"(?i)pytest|unittest|agentnb")


@dataclass(frozen=True, kw_only=True)
class RepoVerdict(Verdict):
    applied: edits.Applied
    shown: list[Excerpt]  # the files that its failure points to


class RepoVerifier:
    def __init__(self, task: str, checker: Checker, before: CheckRun, policy: EditPolicy) -> None:
        """`before` is the check's run with no edits."""
        self.command, self.before, self.policy = checker.command, before, policy
        self._checker, self._tree, self._reader = checker, policy.tree, Reader(policy)
        failure = "\n".join([_words(failure_of(before.attempt)), task, checker.command])
        self._at_first = self._reader.excerpts(failure, {})

    def shown(self, earlier: Sequence[RepoVerdict]) -> list[Excerpt]:
        """List the files that the failures so far point to. Only one seen whole may be replaced whole."""
        return [*self._at_first, *(file for verdict in earlier for file in verdict.shown)]

    def identity(self, answer: str) -> str:
        return answer

    def verify(self, answer: str, earlier: Sequence[RepoVerdict]) -> RepoVerdict:
        applied = edits.apply(edits.parse_edits(answer), self.policy, _whole(self.shown(earlier)))
        exits = self._early_exits(applied.texts)
        if refused := applied.refused | exits:
            applied = replace(applied, accepted=[edit for edit in applied.accepted if edit.path not in exits])
            error = "\n".join(f"The edit to {path} was refused: {why}." for path, why in refused.items())
            attempt = Attempt(answer, error=error)
        elif not applied.texts:
            attempt = Attempt(answer, error="The edits change nothing.")
        else:
            attempt = self._run(applied.texts)
        if attempt.passed:
            return RepoVerdict(attempt=attempt, applied=applied, shown=[])
        files = self._reader.excerpts(_words(failure_of(attempt)), applied.texts, _whole(self._at_first))
        return RepoVerdict(attempt=attempt, applied=applied, shown=files)

    def _run(self, texts: Mapping[str, str]) -> Attempt:
        after = self._checker.run(patch.changed_files(self._tree, texts), self.before.report)
        before = self.before.report
        check_files = {*before.check_files, *after.report.check_files, *self.policy.check_files}
        rewritten = check_files.intersection(after.report.rewritten).difference(before.rewritten)
        message = "The code changed this file while the check ran, which is not a fix."
        tampering = [Check(path, False, message=message) for path in sorted(rewritten)]
        return replace(after.attempt, checks=[*tampering, *after.attempt.checks])

    def _early_exits(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Without pytest to say which tests ran, a check that was cut short looks like one that passed."""
        added = [] if self.before.report.sessions else patch.added_lines(self._tree, texts)
        found = {path: line.strip() for path, line in added if _EXITS_WELL.search(line.partition("#")[0])}
        return {
            path: f"`{line[:80]}` could end the check before it has checked" for path, line in found.items()
        }

    def review(self, passed: RepoVerdict) -> Review:
        texts, by_default, found = passed.applied.texts, replace(self.policy, allowed=()), list[Finding]()
        for path, line in patch.added_lines(self._tree, texts):
            if by_default.refusal(path):
                found.append(RunWarning("edits-check", f"The fix changes {path}, which the check relies on."))
            elif _KNOWS_OF_TESTS.search(line):
                found.append(RunWarning("names-tests", f"The fix makes {path} refer to the test runner."))
        failed = [case.name for case in self.before.report.cases if case.outcome == "failed"]
        return Review({"files": patch.changed_files(self._tree, texts), "fixed": failed}, [], findings=found)


def _whole(files: Sequence[Excerpt]) -> set[str]:
    return {file.path for file in files if file.whole}


def failure_of(attempt: Attempt) -> dict[str, Any]:
    """Collect what went wrong. A test's report says more than the raw output."""
    failed = attempt.failed_checks
    tests = [check for check in failed if check is not attempt.checks[-1]]
    return {
        "error": attempt.error or ("" if tests else "".join(check.message for check in failed)),
        "failures": [
            f"{test.text[:300]}\n{abridge(test.message, 1500, GAP)}" for test in tests[:_MOST_FAILURES]
        ],
        "more": len(tests[_MOST_FAILURES:]),
        "output": "" if tests else abridge(attempt.output.strip(), 3000, GAP),
    }


def _words(facts: Mapping[str, Any]) -> str:
    return "\n".join([facts["error"], *facts["failures"], facts["output"]])


def gist_of(attempt: Attempt) -> str:
    """Sum up a failure without times and addresses, so that equal failures get equal text."""
    facts = failure_of(attempt)
    if failures := facts["failures"]:
        name, _, report = failures[0].partition("\n")
        why = " ".join(re.findall(r"(?m)^E +(.*)", report)[:2]) or report
        text = f"{len(failures) + facts['more']} failed, first {name}: {why}"
    else:
        text = f"{facts['error']} {facts['output']}"
    return abridge(" ".join(re.sub(r"\b0x[\da-f]+|\b\d+\.\d+ ?m?s\b", "…", text).split()), 400, GAP)

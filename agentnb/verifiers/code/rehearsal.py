"""Before a pass's files are written, run its tests on the folder as it would then be."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from agentnb.cell.suite import Suite
from agentnb.errors import AgentError
from agentnb.protocol.job import FILES, RESULT
from agentnb.protocol.lay_out import LayOut, Placeholder
from agentnb.text.phrases import joined
from agentnb.verifiers.code.execute import Execution
from agentnb.verifiers.inline_tests import InlineTests, evidence_of


class Rehearsal:
    def __init__(self, tests: InlineTests, passed: Execution) -> None:
        self._tests, self._passed, self._sandbox = tests, passed, tests.sandbox
        self._verdicts: dict[frozenset[Path], bool] = {}

    def passes_beside(self, others: Collection[Path]) -> bool:
        """The tests see the names of these other files, and fail if they open one."""
        if not self._tests.task.suite:
            return True
        if (key := frozenset(others)) not in self._verdicts:
            self._verdicts[key] = self._passes({path.as_posix(): _placeholder(path) for path in others})
        return self._verdicts[key]

    @cached_property
    def random_folders(self) -> set[Path]:
        """The folders of the files that a second run names differently. Other digits may be the clock's."""
        if self._tests.task.hosts:  # it may do more there than read
            return set()
        job = replace(self._passed.job, suite=Suite(), beside=False, room=0)
        again = self._sandbox.attempt(lambda: self._sandbox.run(job))
        if again.ended or again.report.fault:
            return set()
        names = set(map(_without_digits, again.report.to_write))
        return {Path(name).parent for name in self._passed.contents if _without_digits(name) not in names}

    def _passes(self, others: dict[str, Placeholder]) -> bool:
        passed, attempt = self._passed, self._sandbox.attempt
        if passed.evidence.beside:  # there the code writes its hidden files again, so none can be missed
            return not passed.files.left and (not others or attempt(partial(self._run_beside, others)))
        judge, report = partial(self._judge, others), passed.outcome.report
        if passed.outcome.kept > len(passed.blob):  # only the code can bring back a result over `max_input`
            return attempt(partial(judge, rerun=True))
        wrote_elsewhere = not set(report.files) <= set(report.to_write)  # which the tests may read too
        return attempt(judge) or (wrote_elsewhere and attempt(partial(judge, rerun=True)))

    def _judge(self, others: dict[str, Placeholder], rerun: bool = False) -> bool:
        job, report = self._passed.job, self._passed.outcome.report
        if rerun:
            report = self._sandbox.run(job, keep=RESULT).report
        else:
            self._sandbox.hold(self._passed.blob)
        self._lay_out(self._passed.contents, others)
        return self._tests.judge(job.code, self._tests.job(report, job)).passed

    def _run_beside(self, others: dict[str, Placeholder]) -> bool:
        suite = self._tests.task.suite
        job = replace(self._passed.job, given=self._tests.all_inputs, suite=suite, room=0)
        self._lay_out({}, others)
        outcome = self._sandbox.run(job)
        files = {name for name, placeholder in others.items() if placeholder != "folder"}
        were_left_alone = files <= set(outcome.report.to_write)  # the code ran after they were laid
        return were_left_alone and evidence_of(job.code, outcome, suite).passed

    def _lay_out(self, contents: dict[str, memoryview], others: dict[str, Placeholder]) -> None:
        given, sizes = self._passed.job.given, [(name, len(content)) for name, content in contents.items()]
        self._sandbox.hold(*contents.values(), key=FILES)
        outcome = self._sandbox.run(LayOut(given, sizes, others))
        if why := outcome.report.fault.text if outcome.report.fault else outcome.ended:
            raise AgentError(
                f"The tests cannot be run on all that lies at {joined(given.write)} ({why[:200]}). "
                "Give `--write` a folder that holds less, or the files' own names."
            )


def _without_digits(name: str) -> str:
    return re.sub(r"\d", "", name)


def _placeholder(path: Path) -> Placeholder:
    if os.path.isdir(path) and not os.path.islink(path):
        return "folder"
    return "empty" if os.path.isfile(path) and not os.path.getsize(path) else "unreadable"

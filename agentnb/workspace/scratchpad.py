"""Where looks run."""

from agentnb.cell.task import Task
from agentnb.sandbox.client import SandboxClient
from agentnb.settings import Settings
from agentnb.state import Stopped
from agentnb.verifiers.code import reads
from agentnb.verifiers.code.execute import Executor
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.inline_tests import InlineTests


class Scratchpad:
    def __init__(self, task: Task, sandbox: SandboxClient, settings: Settings) -> None:
        self._task, self._sandbox, self._settings = task, sandbox, settings

    def run(self, code: str) -> Evidence:
        """Raise Stopped if the code needs what only the user can grant."""
        task, names = self._task, reads.readable(reads.names_read(code, self._task), self._task)
        while True:
            tests = InlineTests(task := task.with_inputs(names), self._sandbox)
            found = Executor(tests, self._settings).look(code).evidence
            if not (names := reads.readable(reads.undefined(found, task), task)):
                break
        if withheld := "" if found.passed else reads.withheld(found, task, []):
            raise Stopped("withheld", withheld)
        return found

    def close(self) -> None:
        """End the process, as the run ends."""

"""Where looks run: one process, which keeps their variables.

It cannot wait beside an attempt, which must have the sandbox to itself. So it is ended for anything else
that runs there, and the next look begins by running the earlier ones again.
"""

import secrets
from dataclasses import dataclass, replace

from agentnb.cell.syntax import bound_names, tree_of
from agentnb.cell.task import Task
from agentnb.protocol.job import JobInputs
from agentnb.protocol.looks import LookReport, RunLook, Scratch
from agentnb.sandbox.client import Outcome, SandboxClient
from agentnb.settings import Settings
from agentnb.state import Stopped
from agentnb.text.phrases import joined, quoted
from agentnb.verifiers.code import reads
from agentnb.verifiers.evidence import Evidence
from agentnb.verifiers.inline_tests import InlineTests
from agentnb.workspace.excerpt import LONGEST, excerpt

_HEAD = 4 * (LONGEST + 1)  # bytes, which hold more characters than are shown
_RERUN = "Earlier looks ran again in a new process, so a value from the clock or a new generator may differ."


@dataclass(frozen=True)
class _Look:
    code: str
    outcome: Outcome[LookReport]

    @property
    def names(self) -> set[str]:
        return bound_names(tree_of(self.code))

    @property
    def ending(self) -> object:
        fault = self.outcome.report.fault
        return self.outcome.ended, fault and (fault.types, fault.code_lines)


class Scratchpad:
    def __init__(self, task: Task, sandbox: SandboxClient, settings: Settings) -> None:
        self._task, self._sandbox, self._settings = task, sandbox, settings
        self._seed = secrets.randbits(32)
        self._earlier: list[_Look] = []
        self._assigned: set[str] = set()  # by those, so that no variable of the notebook is fetched in vain
        self._given = JobInputs()  # what the process has
        self._lost: list[_Look] = []  # since the model was last told
        self._has_rerun = False

    def run(self, code: str) -> Evidence:
        """Raise Stopped if the code needs what only the user can grant."""
        wanted = [name for name in reads.names_read(code, self._task) if name not in self._assigned]
        names = reads.readable(wanted, self._task)
        while True:
            self._task = self._task.with_inputs(names)
            look = _Look(code, self._look(code, InlineTests(self._task, self._sandbox).visible_inputs))
            found = _evidence(code, look.outcome)
            if not (names := reads.readable(reads.undefined(found, self._task), self._task)):
                break
            self.close()  # its source hid a variable, and what it did before it missed that must count once
        if found.ended:
            self.close()
        else:
            self._earlier.append(look)
            self._assigned |= look.names
        if withheld := "" if found.passed else reads.withheld(found, self._task, [], self._sandbox.packages):
            raise Stopped("withheld", withheld)
        return replace(found, lost=self._losses(bool(found.ended)))

    def close(self) -> None:
        """End the process, and remove what it wrote."""
        self._sandbox.release(self)

    def _look(self, code: str, given: JobInputs) -> Outcome[LookReport]:
        def work() -> Outcome[LookReport]:
            new = {name: key for name, key in given.inputs.items() if name not in self._given.inputs}
            self._given = given
            if outcome := self._sandbox.look(RunLook(code, new), given, _HEAD):
                return outcome
            while not self._restart(code, given):
                pass
            return self._in_new_process(code, _HEAD)

        return self._sandbox.attempt(work, keeper=self)

    def _restart(self, code: str, given: JobInputs) -> bool:
        """Say whether the new process has outlived the earlier looks. If not, one of them is given up."""
        # A look that reached a host may have done more there than read.
        self._lost += [look for look in self._earlier if look.outcome.connected]
        self._earlier = [look for look in self._earlier if not look.outcome.connected]
        job = Scratch(given, self._seed, outlines=self._settings.share == "schema")
        self._sandbox.start_scratch(job, "\n".join([*(look.code for look in self._earlier), code]))
        for at, look in enumerate(self._earlier):
            again = self._earlier[at] = _Look(look.code, self._in_new_process(look.code, 0))
            if again.ending != look.ending:
                self._lost.append(look)
            if again.outcome.ended:
                del self._earlier[at]
                return False
        self._has_rerun = bool(self._earlier)
        return True

    def _in_new_process(self, code: str, head: int) -> Outcome[LookReport]:
        gone = Outcome(LookReport(), ended="What an earlier look left running has broken a limit.")
        return self._sandbox.look(RunLook(code), self._given, head) or gone

    def _losses(self, has_ended: bool) -> str:
        """One line on the variables that are not as the model left them."""
        parts = [_RERUN] if self._has_rerun and not has_ended else []
        if self._lost:
            names = sorted({name for look in self._lost for name in look.names})
            among = f", among them {joined(quoted(names))}" if names else ""
            parts.append(f"An earlier look could not be run again, so its changes are lost{among}.")
        if has_ended:
            others = ", but not those of earlier looks" if self._earlier else ""
            parts.append(f"This look's changes are lost{others}.")
        self._lost, self._has_rerun = [], False
        return " ".join(parts)


def _evidence(code: str, outcome: Outcome[LookReport]) -> Evidence:
    report = outcome.report
    output = excerpt(outcome.output, report.lines, report.characters)
    found = Evidence(code, outcome.ended, report.fault, [], report.summaries, output)
    return replace(
        found, timed_out=outcome.timed_out, queries=outcome.queries, failed_query=outcome.failed_query
    )

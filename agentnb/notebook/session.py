"""One kernel's agent cells: running a step, and binding what it made."""

from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.flags import Flags, parse_flags
from agentnb.cell.task import Task
from agentnb.errors import AgentError, RunFailed
from agentnb.notebook.changes import Changes
from agentnb.notebook.history import History
from agentnb.notebook.memory import CellMemory, Cells, Edit
from agentnb.notebook.namespace import Namespace
from agentnb.notebook.views import view_for
from agentnb.record import ANSWER, Run, RunWarning
from agentnb.run.grants import grant
from agentnb.run.request import Request
from agentnb.run.task import run_task
from agentnb.settings import Settings
from agentnb.state import Finding, Note


class Session:
    def __init__(self, shell: InteractiveShell, history: History) -> None:
        self.shell, self.history = shell, history
        self.cells, self.changes = Cells(), Changes()
        self.namespace = Namespace(shell, history, self.cells)
        self.last: CellMemory | None = None  # None too after a cell with a mistake, which no command may skip
        self.insisting = False  # the user has just been told that their code was inserted before

    def latest(self) -> tuple[CellMemory, Run]:
        if not self.last or not self.last.run:
            raise AgentError("There is no run to work from. Run an agent cell first, or mend the last one.")
        return self.last, self.last.run

    def request(self, memory: CellMemory, settings: Settings) -> Request:
        flags, namespace = parse_flags(memory.line), self.shell.user_ns
        originals, findings = self._originals(memory)
        task = self.namespace.task_of(memory, flags, originals, shared=settings.context == "notebook")
        return Request(
            grant(task, flags.files, flags.env, flags.hosts, flags.write),
            flags.missing_tests,
            flags.produce,
            [self.namespace.value(name) for name in flags.verifiers],
            step=memory.step,
            twins=self.cells.twins(memory),
            previous=memory.run,
            earlier_results=sorted({*memory.made, *self.changes.of(memory)} & namespace.keys()),
            findings=findings,
        )

    def _originals(self, memory: CellMemory) -> tuple[dict[str, object], list[Finding]]:
        """The variables that this step has changed, as they were before it."""
        originals = dict(memory.fixes.before) if memory.fixes else {}
        findings: list[Finding] = []
        for name, change in self.changes.of(memory).items():
            if self.changes.undoable(name, change, current := self.shell.user_ns.get(name)):
                originals[name] = change.before
                since = change.amended or current is not change.after
                advice = " Rerun any cells that changed it since." if since else ""
                findings.append(Note(f"It started from `{name}` as it was before this step.{advice}"))
            else:
                message = (
                    f"`{name}` may have been made from this step's last result, and then holds its change "
                    f"twice. To be sure, rerun from the cell that loads `{name}`."
                )
                findings.append(RunWarning("applied-twice", message))
        return originals, findings

    def run(self, memory: CellMemory, request: Request, settings: Settings) -> Run:
        """Show the run as it goes and bind a pass. It raises only for a broken cell, endpoint or sandbox."""
        self.insisting = False
        view, seen = view_for(self.shell), list[Run]()

        def watch(run: Run) -> None:
            seen[:] = [run]
            view(run)

        try:
            return run_task(request, settings, watch)
        finally:
            for last in seen:
                view.finish(last)
                self._remember(memory, request, last)

    def _remember(self, memory: CellMemory, request: Request, run: Run) -> None:
        self.last = memory
        self.cells.touch(memory)
        self.history.mention(" ".join([*run.input_names, *run.output_names]))
        if run.attempts or run.question or not request.retry:  # a retry that got nowhere changes nothing
            memory.run, memory.edits = run.without_values(), {}  # so that `del` frees them
        if run.status == "passed":
            memory.failed, memory.hint = None, ""
            self._bind(memory, request.task, run)
        elif not request.retry:
            memory.failed = run.step
        if not (request.task.suite or request.task.outputs or request.produce or ANSWER in run.held):
            self.shell.displayhook.update_user_ns(run.value)  # or `_` would be the last question's answer

    def _bind(self, memory: CellMemory, task: Task, run: Run) -> None:
        namespace, given = self.shell.user_ns, {**task.context.variables, **task.inputs}
        memory.made |= set(run.output_names) - set(task.in_place)
        self.namespace.helpers -= set(run.output_names)
        self.changes.notice(memory.made, (), namespace)
        for name in set(task.in_place) & run.outputs.keys():
            self.changes.record(memory, name, given[name], run.outputs[name])
        memory.edits = {e.name: Edit(namespace[e.name], given[e.name], run.held[e.name]) for e in run.edits}
        namespace.update(run.outputs)
        if ANSWER in run.held:  # the run's own output shows it, so IPython is only told of it
            self.shell.displayhook.update_user_ns(run.value)
            self.shell.displayhook.fill_exec_result(run.value)


def settings_of(memory: CellMemory, *, replay: bool = True) -> Settings:
    settings = Settings.load(parse_flags(memory.line).settings)
    return settings if replay else replace(settings, replay=False)


def raise_if_failed(run: Run, flags: Flags) -> None:
    """So that Run All stops there."""
    if run.status == "passed" and run.stop == "interrupt":
        raise RunFailed("Interrupted during the audit. The pass and its results are kept.")
    if run.status == "passed" or (flags.no_raise and run.status != "interrupted"):
        return
    advice = " Try `%agent retry` with a hint, or `%agent insert` to work on it yourself."
    if run.stop == "question":
        advice = " Answer it in the task, or with `%agent retry ANSWER`."
    elif run.stop == "withheld" or not run.code:
        advice = ""
    raise RunFailed(f"{run.reason[:1].upper()}{run.reason[1:].rstrip('.')}.{advice}")

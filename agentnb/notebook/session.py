"""One kernel's agent cells: running a step, and binding what it made."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from IPython.core.interactiveshell import InteractiveShell

from agentnb.cell.flags import Flags, line_of, parse_flags
from agentnb.cell.task import Outcome, Task
from agentnb.context.results import outcome_of
from agentnb.errors import AgentError, RunFailed
from agentnb.notebook.above import steps_above
from agentnb.notebook.check_steps import CheckSteps
from agentnb.notebook.history import History
from agentnb.notebook.memory import CellMemory, Cells, Edit
from agentnb.notebook.namespace import Namespace
from agentnb.notebook.once import InsertedCell, Start, start_of
from agentnb.notebook.place import Place, notebook_digest
from agentnb.notebook.views import view_for
from agentnb.plan.loop import run_plan
from agentnb.record import ANSWER, Run
from agentnb.run.grants import grant
from agentnb.run.request import Request
from agentnb.run.task import run_task
from agentnb.settings import Settings
from agentnb.steps.changes import Change, Changes, Content
from agentnb.steps.entry import Entry
from agentnb.steps.lineage import OUTPUTS
from agentnb.steps.query import Above, as_asked, typed
from agentnb.steps.static import cell_digest
from agentnb.steps.store import Store
from agentnb.values.packing.pack import importable


class AnswerNeeded(RunFailed):
    """The model has asked a question. Nothing has gone wrong, but Run All must wait for the answer."""


class Session:
    def __init__(self, shell: InteractiveShell, history: History) -> None:
        self.shell, self.history = shell, history
        self.cells, self.changes = Cells(), Changes()
        self.namespace = Namespace(shell, history, self.cells)
        self.last: CellMemory | None = None  # None too after a cell with a mistake, which no command may skip
        self.just_ran: CellMemory | None = None  # until a plain cell runs
        self.checks = CheckSteps(self.namespace.maker)
        self.insisting = False  # the user has just been told that their code was inserted before

    def latest(self) -> tuple[CellMemory, Run]:
        if not self.last or not self.last.run:
            raise AgentError("There is no run to work from. Run an agent cell first, or mend the last one.")
        return self.last, self.last.run

    def request(self, memory: CellMemory, place: Place, settings: Settings) -> tuple[Request, Start]:
        flags, namespace = parse_flags(memory.line), self.shell.user_ns
        start = start_of(memory, place, self.cells, self.changes, namespace)
        originals = {name: original.value for name, original in start.originals.items()}
        originals = (memory.fixes.before if memory.fixes else {}) | originals
        above = steps_above(memory, place, self.cells, Store(settings.store))
        with importable(settings.packages):
            task = self.namespace.task_of(memory, flags, originals, above, settings.context == "notebook")
        others = [known for known in self.cells if known is not memory]
        request = Request(
            grant(task, flags.files, flags.env, flags.hosts, flags.write),
            flags.missing_tests,
            flags.produce,
            [self.namespace.value(name) for name in flags.verifiers],
            is_goal=flags.plan,
            line=line_of(flags) if flags.plan else "",
            step=memory.step,
            signature=replace(typed(flags), notebook=notebook_digest()),
            above=above[-1] if above and not memory.fixes else Above(),
            maker=self.namespace.maker,
            cells=set(map(cell_digest, place.cells or [known.id for known in self.cells if known.id])),
            others=[known.passed for known in others if known.passed and not place.attended],
            occurrence=memory.occurrence(place),
            previous=memory.run,
            earlier_results=sorted({*memory.made, *start.originals} & namespace.keys()),
            findings=start.findings,
        )
        return request, start

    def is_made_by(self, memory: CellMemory, name: str, changes: Iterable[Change]) -> bool:
        """Say whether the step, or its inserted code, made one of these changes to this variable."""
        owners = (change.owner for change in changes if change.name == name)
        return any(o is memory or (isinstance(o, InsertedCell) and o.is_from(memory)) for o in owners)

    def run(self, memory: CellMemory, request: Request, start: Start, settings: Settings) -> Run:
        """Show the run as it goes and bind a pass. It raises only for a broken cell, endpoint or sandbox."""

        def keep(run: Run) -> None:
            self._remember(memory, request, run)
            if run.status == "passed" or run.steps:
                self._bind(memory, request.task, run, start, settings.max_input)
            if run.status in ("passed", "answered"):
                self._note_outcome(memory, request.task, run, settings)

        self.insisting = False
        return self.show(request, settings, keep)

    def show(self, request: Request, settings: Settings, keep: Callable[[Run], None] = lambda _: None) -> Run:
        view, seen = view_for(self.shell), list[Run]()

        def watch(run: Run) -> None:
            seen[:] = [run]
            view(run)

        try:
            return (run_plan if request.is_goal else run_task)(request, settings, watch)
        finally:
            for last in seen:
                view.finish(last)
                keep(last)

    def _remember(self, memory: CellMemory, request: Request, run: Run) -> None:
        self.last = self.just_ran = memory
        self.cells.touch(memory)
        self.history.mention(" ".join([*run.input_names, *run.output_names]))
        in_words = run.status == "answered"
        # A retry that got nowhere changes nothing, and nor do words about a step's code.
        if (
            run.attempts
            or run.steps
            or run.question
            or not request.retry
            or (in_words and not memory.has_code)
        ):
            memory.run, memory.edits = run.without_values(), {}  # so that `del` frees them
        if run.status == "passed":
            memory.passed, memory.failed = Entry.of(run), None
        elif in_words and (memory.failed or not request.retry):
            memory.passed, memory.failed = as_asked(Entry.of(run), request.signature, request.above), None
        elif not request.retry:
            memory.passed, memory.failed = None, run.step
        if in_words or run.status == "passed":
            memory.hint = ""
        if not (
            in_words or request.task.suite or request.task.outputs or request.produce or ANSWER in run.held
        ):
            self.shell.displayhook.update_user_ns(run.value)  # or `_` would be the last question's answer

    def _note_outcome(self, memory: CellMemory, task: Task, run: Run, settings: Settings) -> None:
        """What a cell kept from the model under `share=schema`, no later cell tells it."""
        is_shared = settings.share == "sample"
        new = outcome_of(run, task) if is_shared else Outcome()
        if run.status == "answered" and memory.has_code:
            old = memory.outcome
            names, private = {*old.names, *new.names}, {*old.private, *new.private}
            memory.outcome = replace(old, words=new.words, names=names, private=private)
        else:
            memory.outcome, memory.ran = new, next(self.history.turns)
            # A plan's results are made from its grants, so that each is judged as the goal's own would be.
            outcomes = [outcome_of(step, task) if is_shared else Outcome() for step in run.steps]
            pairs = zip(run.steps, outcomes, strict=True)
            memory.steps = [Above(step.task, Entry.of(step), gave, memory.ran) for step, gave in pairs]

    def _bind(self, memory: CellMemory, task: Task, run: Run, start: Start, room: int) -> None:
        namespace, given = self.shell.user_ns, {**task.context.variables, **task.inputs}
        memory.made |= set(run.output_names) - set(task.in_place)
        read = {*run.used, *task.in_place}
        held = self.changes.held_by(read - start.originals.keys()).union(
            *(start.originals[name].changes for name in read & start.originals.keys())
        )
        for name, value in run.outputs.items():
            if name in task.in_place:
                self.changes.record(Change(memory, name), given[name], value, held, room)
            else:
                self.changes.hold(name, held)
        for name in (edit.name for edit in run.edits):
            memory.edits[name] = Edit(Content.of(namespace[name]), given[name], run.held[name], held)
        namespace.update(run.outputs)
        memory.bound |= {name: id(value) for name, value in run.outputs.items()}
        if ANSWER in run.held:  # the run's own output shows it, so IPython is only told of it
            self.changes.hold(OUTPUTS, self.changes.held_by([OUTPUTS]) | held)
            self.shell.displayhook.update_user_ns(run.value)
            self.shell.displayhook.fill_exec_result(run.value)


def settings_of(memory: CellMemory, *, replay: bool = True) -> Settings:
    settings = Settings.load(parse_flags(memory.line).settings)
    return settings if replay else replace(settings, replay=False)


def raise_if_failed(run: Run, flags: Flags) -> None:
    """So that Run All stops there."""
    if run.status == "passed" and run.stop == "interrupt":
        raise RunFailed(
            "Interrupted while the result was being looked over. The pass and its results are kept."
        )
    if run.status in ("passed", "answered") or (flags.no_raise and run.status != "interrupted"):
        return
    if run.stop == "question":
        raise AnswerNeeded(
            "The model has a question. Answer it in the box above (in JupyterLab), "
            "in the task, or with `%agent retry ANSWER`."
        )
    advice = " Try `%agent retry` with a hint, or `%agent insert` to work on it yourself."
    if run.plan and run.stop in ("interrupt", "token_budget", "deadline", "step-failed"):
        advice = " The steps that passed are kept. Run the cell again to go on."
    elif run.stop in ("withheld", "no-repair", "not-written", "drift") or not run.code:
        advice = ""
    # The model's words stay in the run's own output, since JupyterLab makes links of the URLs in an error.
    reason = run.reason.partition(": ")[0] if run.stop in ("contradiction", "refused") else run.reason
    raise RunFailed(f"{reason[:1].upper()}{reason[1:].rstrip('.')}.{advice}")

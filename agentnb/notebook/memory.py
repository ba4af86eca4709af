"""What each agent cell has done in this kernel, and how a cell is known again."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from agentnb.cell.flags import parse_flags
from agentnb.cell.parse import Cell
from agentnb.cell.task import Outcome
from agentnb.notebook.history import PlainCell
from agentnb.notebook.place import Place
from agentnb.record import Run, Step
from agentnb.steps.changes import Change, Content
from agentnb.steps.entry import Entry, words_of
from agentnb.steps.query import Above
from agentnb.steps.static import cell_digest


@dataclass
class Edit:
    """A change that waits for `%agent apply`."""

    seen: Content  # of the variable when the run ended
    before: object  # what the code started from
    after: object
    changes: frozenset[Change]  # that the code's inputs held
    is_applied: bool = False


@dataclass(eq=False)
class CellMemory:
    id: str | None
    line: str
    cell: Cell
    above: "CellMemory | None" = None  # the agent cell that ran before it
    maybe: set["CellMemory"] = field(default_factory=set)  # earlier cells that it may be, moved and reworded
    fixes: PlainCell | None = None  # for `%agent fix`
    run: Run | None = None  # the latest, a retry's too
    passed: Entry | None = None  # the latest pass or answer in words, unless the cell itself has failed since
    outcome: Outcome = field(default_factory=Outcome)  # of that pass
    ran: int = 0  # its turn
    steps: list[Above] = field(default_factory=list)  # of that pass, if it is a plan's
    failed: Step | None = None  # its own step, until that or a retry passes
    hint: str = ""  # that is still to be met
    retry_cells: set[str] = field(default_factory=set)  # the ids of all that have refined it
    retries: list[tuple[str | None, str]] = field(default_factory=list)  # id and hint of those in its code
    made: set[str] = field(default_factory=set)
    bound: dict[str, int] = field(default_factory=dict)  # the id of each value that it last bound
    edits: dict[str, Edit] = field(default_factory=dict)
    inserted: set[str] = field(default_factory=set)

    @property
    def step(self) -> Step:
        return Step(cell=cell_digest(self.id))

    @property
    def is_step(self) -> bool:
        """Whether Run All and `verify` would both run it, and a follow-up can lean on it."""
        return not self.fixes and parse_flags(self.line).missing_tests != "draft"

    @property
    def has_code(self) -> bool:
        return bool(self.passed and not self.passed.is_words)

    @property
    def chain(self) -> Iterator["CellMemory"]:
        """This cell, and those above it from the nearest."""
        memory: CellMemory | None = self
        while memory:
            yield memory
            memory = memory.above

    def has_words(self, cell: Cell) -> bool:
        return words_of(self.cell.task) == words_of(cell.task)

    def occurrence(self, place: Place) -> int:
        """Count the cells above it that have its words, and are known to be others."""
        twins = (known for known in self.chain if known is not self and known.has_words(self.cell))
        return sum(bool(known.id and self.id) or not place.attended for known in twins)

    def may_be(self, place: Place) -> bool:
        """Say whether the running cell, which has another id or none, could be this one all the same."""
        return place.attended and self.id not in place.cells


class Cells:
    def __init__(self) -> None:
        self._known: list[CellMemory] = []  # the latest to run last

    def __iter__(self) -> Iterator[CellMemory]:
        """The latest to run comes first."""
        return reversed(self._known)

    def with_id(self, id: str | None) -> CellMemory | None:
        return next((known for known in self if id and known.id == id), None)

    def enter(self, place: Place, line: str, cell: Cell) -> CellMemory:
        """Find a cell by its id, or start a memory of it. Without an id, no two cells are one."""
        memory = self.with_id(place.id) or self._moved(place, cell) or self._new(place, line, cell)
        memory.id, memory.line, memory.cell = place.id, line, cell
        # A cell that ran after this one stands below it, so it is not what a rerun follows.
        memory.above = next((known for known in self if known.is_step and memory not in known.chain), None)
        memory.maybe = {known for known in memory.maybe if known.may_be(place)}
        for known in self:  # a cell that runs again has not become another
            known.maybe.discard(memory)
        self.touch(memory)
        return memory

    def touch(self, memory: CellMemory) -> None:
        self._known = [*(known for known in self._known if known is not memory), memory]

    def _moved(self, place: Place, cell: Cell) -> CellMemory | None:
        """A cell that was cut and pasted has a new id, and JupyterLab says that the old one has gone."""
        gone = (known for known in self if place.cells and known.id and known.may_be(place))
        return next((known for known in gone if known.has_words(cell)), None)

    def _new(self, place: Place, line: str, cell: Cell) -> CellMemory:
        """The results of what may be the same cell are not its inputs, so that it cannot pass on them."""
        memory, outputs = CellMemory(place.id, line, cell, maybe=set(self)), parse_flags(line).outputs
        for known in self:
            same_words, same_tests = known.has_words(cell), _tests(known.cell) == _tests(cell)
            is_rerun = known.may_be(place) and not (place.id and known.id)
            if same_tests and (same_words or (cell.suite and not (place.id and known.id))):
                memory.made |= known.made.difference(() if same_words and known.may_be(place) else outputs)
            elif same_words and is_rerun:
                memory.made |= known.made
            if same_words and is_rerun:
                known.edits = {}  # which hold whole tables
            for step in known.run.steps if known.run else ():  # its plan has been turned into cells
                if words_of(step.task) == words_of(cell.task):
                    memory.made |= known.made.intersection(step.output_names)
        return memory


def _tests(cell: Cell) -> str:
    return cell.suite.source.strip()

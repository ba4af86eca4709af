"""Which step a `%%check` cell is, so that it keeps its baseline through edits where there are no cell ids."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from agentnb.cell.syntax import bound_names, free_names, tree_of
from agentnb.cell.task import Task
from agentnb.notebook.place import Place
from agentnb.record import Signature, Step
from agentnb.run.after_pass.drift import Drift, check_drift
from agentnb.run.request import Request
from agentnb.settings import Settings
from agentnb.steps.static import cell_digest
from agentnb.text.phrases import digest
from agentnb.values.comparing.compare import is_table
from agentnb.values.describing.table_profile import TableProfile


class CheckSteps:
    """A step is the nth cell to start from some table, or to load it."""

    def __init__(self, maker: Callable[[str], str]) -> None:
        self._maker = maker
        self._cells: dict[str, tuple[str, str]] = {}  # each one's table and code, by its first run

    def enter(
        self, code: str, variables: Mapping[str, object], place: Place, settings: Settings
    ) -> tuple[Step, Callable[[Sequence[TableProfile]], Drift]]:
        """Give the cell's step, and what compares tables with its baseline."""
        tables = {name: variables[name] for name in free_names(code) if is_table(variables.get(name))}
        assigned = (sorted(bound_names(line)) for line in tree_of(code).body if isinstance(line, ast.Assign))
        first = next(chain(tables, *assigned), "")
        key = place.id or (code if place.attended else str(len(self._cells)))  # a job runs each cell once
        self._cells[key] = first, code
        earlier = list(self._cells.values())[: list(self._cells).index(key)]
        step = Step(digest([first, [table for table, _ in earlier].count(first)])[:6], cell_digest(place.id))
        words = f"{code} {earlier.count((first, code))}"  # the same check may stand at two stages
        request = Request(
            Task("", inputs=tables),
            step=step,
            # Its code says where its files come from, as the cells above do for its variables.
            signature=Signature(grants=[] if tables else [words]),
            maker=self._maker,
            cells=set(map(cell_digest, place.cells or self._cells)),
        )
        # A count of cells follows the order of their runs, so an old output's Accept could name another.
        shown = replace(step, id=step.cell[:6] or step.id)
        return shown, partial(check_drift, request=request, handle=shown.id, settings=settings, code=words)

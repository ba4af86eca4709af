"""How far a chain has come: the rows that it is narrowed to, the rules yet to run, and what has failed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from agentnb.checks import conditions, content, rules
from agentnb.checks.lazy import LazyTable
from agentnb.checks.problems import LONGEST_TEXT, Problem, Unmet
from agentnb.checks.rules import Steps, Table
from agentnb.text.phrases import clip, count

__tracebackhide__ = True


class _Waiting(NamedTuple):
    name: str
    steps: Steps
    warns: bool


@dataclass(frozen=True)
class Progress:
    table: Table
    filters: tuple[str, ...] = ()
    warns: bool = False
    stopped: bool = False  # by a `where` that could not be applied
    waiting: tuple[_Waiting, ...] = ()
    failures: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    passed: int = 0
    warned: int = 0

    @property
    def is_open(self) -> bool:
        """Whether there is anything for the end of the chain to do."""
        return bool(self.waiting or self.failures or self.warnings)

    def add(self, rule: Callable[..., Steps | None], *arguments: Any) -> Self:
        if self.stopped:
            return self
        waiting = _Waiting(rule.__name__, rules.steps_of(rule, self.table, *arguments), self.warns)
        return replace(self, waiting=(*self.waiting, waiting))

    def require(self, condition: Any, variables: Mapping[str, Any], mostly: float) -> Self:
        if self.stopped:
            return self
        try:
            marked = conditions.mark(self.table, condition, variables)
        except Unmet as unmet:
            return self.run()._record("satisfies", unmet, self.warns)
        described = conditions.describe(condition)
        progress = replace(self, table=marked.table)
        return progress.add(content.satisfies, marked.mask, marked.columns, described, mostly)

    def narrow(self, condition: Any, variables: Mapping[str, Any]) -> Self:
        progress = self.run()
        if self.stopped:
            return progress
        try:
            marked = conditions.mark(self.table, condition, variables)
        except Unmet as unmet:
            return replace(progress._record("where", unmet, self.warns), stopped=True)
        filters = (*self.filters, conditions.describe(condition))
        return replace(progress, table=marked.table.narrow(marked.mask), filters=filters)

    def run(self) -> Self:
        """Run the rules that are waiting, together."""
        progress = replace(self, waiting=())
        outcomes = rules.run(self.table, [each.steps for each in self.waiting])
        for (name, _, warns), unmet in zip(self.waiting, outcomes, strict=True):
            if unmet:
                progress = progress._record(name, unmet, warns)
        return replace(progress, passed=self.passed + outcomes.count(None))

    def _record(self, name: str, unmet: Unmet, warns: bool) -> Self:
        counts = {"rows": self.table.rows}
        if unmet.offending is not None:
            counts["offending"] = unmet.offending
        scope = f"where {' and '.join(self.filters)}, " if self.filters else ""
        problem = Problem(name, clip(scope + unmet.text, LONGEST_TEXT), counts)
        if warns:
            return replace(self, warnings=(*self.warnings, problem), warned=self.warned + 1)
        return replace(self, failures=(*self.failures, problem))

    def summary(self) -> str:
        """Showing a chain never starts a query."""
        table = self.table
        uncounted = isinstance(table, LazyTable) and "rows" not in table.known
        size = table.engine.kind if uncounted else count(table.rows, "row")
        warned = f", warned of {self.warned:,}" if self.warned else ""
        return f"passed {count(self.passed, 'check')}{warned} ({size}, {count(len(table.labels), 'column')})"

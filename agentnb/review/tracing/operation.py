"""A method or an operator as it was applied to one column, in the same words for pandas and polars."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentnb.protocol.observations import Fact, Observation
from agentnb.review.tracing.conversions import label_of
from agentnb.values.table import Column, Table


@dataclass(frozen=True)
class Operation:
    name: str  # as pandas has it, such as "ffill", "sub" or "dt.year"
    line: int
    column: Column
    given: Any = None  # its first argument; for a cast, the column that it made
    table: Table | None = None  # that the column is of, where that is known
    groups: Sequence[Column] = ()  # the keys that it works within
    is_partial: bool = False  # these are only the first rows
    is_sorted: bool = False  # the code chose their order, or works both ways
    follows: str = ""  # the last operation on a column of this label

    @property
    def label(self) -> str:
        return label_of(self.column)

    def shows(self, fact: Fact, count: int = 0, examples: Sequence[str] = (), **more: Any) -> Observation:
        more = {"is_partial": self.is_partial} | more
        return Observation(fact, self.line, [self.label], count, list(examples), **more)

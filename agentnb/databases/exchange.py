"""A statement and what the server gave for it, as the filter needs them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Exchange:
    dialect: Any  # sqlglot's
    sql: str
    labels: Sequence[str] = ()
    read: Callable[[], Iterable[Any]] = tuple  # gives the rows as the driver made them, each time anew
    error: str = ""

    def rows(self) -> Iterator[Sequence[Any]]:
        """Each has a cell for each label, though a row factory may have made it a dict, object or scalar."""
        for row in self.read():
            if isinstance(row, tuple | list) and len(row) == len(self.labels):
                yield row
            elif isinstance(row, Mapping):
                yield [row.get(label, row) for label in self.labels]
            else:
                yield [getattr(row, label, row) for label in self.labels]

"""What agentnb needs of a query engine."""

from dataclasses import dataclass
from typing import Any, Protocol

SEED = 0
# The columns that sampling adds for a while.
POSITION, RANK = "__agentnb_position", "__agentnb_rank"


@dataclass(frozen=True)
class Snapshot:
    """The rows of a lazy table, with no plan."""

    table: Any  # a polars DataFrame or a pyarrow Table
    types: tuple[str, ...] = ()  # the engine's own, where `table` does not say them

    @property
    def size(self) -> int:
        return int(self.table.nbytes if hasattr(self.table, "nbytes") else self.table.estimated_size())


class Engine(Protocol):
    kind: str  # the library, then its class

    def holds(self, value: object) -> bool:
        """Say whether the value is one of its tables. This imports nothing."""

    def schema(self, table: Any) -> list[tuple[str, str]]:
        """List the columns with their types. This runs no query."""

    def advice(self, table: Any) -> str:
        """Say what a model must know to write code for this table."""

    def count(self, table: Any, enough: int | None = None) -> int:
        """Count the rows. It may stop at `enough`."""

    def sample(self, table: Any, rows: int, by_position: bool) -> Any:
        """Keep, in their order, the rows whose values, or else whose positions, have the lowest hashes."""

    def collect(self, table: Any, limit: float) -> Snapshot | None:
        """Run the plan. It may give up, and return None, once `limit` bytes are passed."""

    def restore(self, snapshot: Snapshot) -> Any:
        """Make a lazy table of these rows. They may come from untrusted code."""

"""Profile the tables that some code reads."""

from collections.abc import Collection, Mapping

from agentnb.review.tracing.calls import Watchers
from agentnb.values.table_profile import TableProfile


class Survey:
    def __init__(self, code: str, variables: Mapping[str, object], outputs: Collection[str]) -> None:
        """Make it before the code runs. `outputs` are the names whose values outlive the code."""
        self.watchers: Watchers = {}  # for `tracing(..., also=)`

    def tables(self) -> list[TableProfile]:
        """Call it once the code has run."""
        return []

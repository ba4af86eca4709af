"""JupySQL's results and connections as inputs."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from typing import Any

from agentnb.text.phrases import clip
from agentnb.values.input_kinds.base import Detail, InputKind
from agentnb.values.input_kinds.table import TableKind
from agentnb.values.jupysql import connections as jupysql
from agentnb.values.jupysql import results as jupysql_results
from agentnb.values.snapshots.catalog import typed_name

_READING = "Read it with `.DataFrame()`, `.PolarsDataFrame()` or a loop, and never by index."


class SqlResultKind(TableKind):
    def matches(self, value: Any) -> bool:
        return jupysql_results.is_result(value)

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        """Its rows are not fetched for this."""
        columns = clip(", ".join(map(typed_name, value.keys)), max(limit - 60, 20))
        return f"{jupysql_results.KIND}, with `.DataFrame()`; columns {columns}"

    def describe(self, value: Any, detail: Detail) -> str:
        text = super().describe(value, replace(detail, limit=detail.limit - len(_READING) - 2))
        headline, line, columns = text.partition("\n")
        return f"{headline}. {_READING}{line}{columns}"


@dataclass(frozen=True)
class SqlConnectionKind(InputKind):
    kind_of: Callable[[object], InputKind]

    def matches(self, value: Any) -> bool:
        return jupysql.is_connection(value)

    def describe(self, value: Any, detail: Detail) -> str:
        way = (
            "`.raw_execute(sql)` gives a cursor on"
            if value.is_dbapi_connection
            else "`.connection_sqlalchemy` is"
        )
        start, inner = f"JupySQL connection, whose {way}: ", value._connection
        return start + self.kind_of(inner).describe(inner, replace(detail, limit=detail.limit - len(start)))

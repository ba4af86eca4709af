"""`sqlite3` and DuckDB connections as inputs, also behind SQLAlchemy."""

from collections.abc import Set
from contextlib import suppress
from typing import Any

from agentnb.text.phrases import count
from agentnb.values.codec.type_codec import Unsupported
from agentnb.values.input_kinds.base import Detail, InputKind
from agentnb.values.packing.pack import Packed, TooLarge
from agentnb.values.snapshots.catalog import describe_tables
from agentnb.values.snapshots.engines import dialect_of, engine_of, native


class ConnectionKind(InputKind):
    def matches(self, value: Any) -> bool:
        return engine_of(value) is not None

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        return "database connection"

    def describe(self, value: Any, detail: Detail) -> str:
        engine = engine_of(value)
        assert engine
        tables, remarks = engine.catalog(native(value), bool(dialect_of(value)))
        title = f"SQLAlchemy {type(value).__name__} over a " * bool(dialect_of(value)) + engine.title()
        start = "\n".join([f"{title}, open, with {count(len(tables), 'table')}", *remarks])
        lines = describe_tables(
            tables, detail.sample, detail.mentioned, detail.limit - len(start), detail.quotes
        )
        return "\n".join([start, *lines])

    def pack(self, value: Any, limit: int) -> Packed:
        engine = engine_of(value)
        assert engine
        with suppress(TooLarge):
            if engine.least_size(native(value)) <= limit:
                return super().pack(value, limit)
        raise Unsupported(
            "its database does not fit in `max_input`. "
            "Query the rows that the task needs into a table and name that, or raise `max_input`"
        )

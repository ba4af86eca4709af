"""Ibis, on any of its back ends. Rows that have travelled are a memtable, which Ibis runs on DuckDB."""

from hashlib import blake2b
from importlib.util import find_spec
from typing import Any

from agentnb.values.codec.type_codec import Unsupported, require
from agentnb.values.introspect import is_a
from agentnb.values.lazy.engine import POSITION, RANK, Snapshot

_CAST_BACK = ("uuid", "json", "jsonb")  # which Arrow holds as text


class IbisEngine:
    kind = "ibis Table"

    def holds(self, value: object) -> bool:
        return is_a(value, "ibis.expr.types", "Table")

    def schema(self, table: Any) -> list[tuple[str, str]]:
        return [(name, spelled(kind)) for name, kind in table.schema().items()]

    def advice(self, table: Any) -> str:
        advice = (
            "Use `import ibis`. Keep a table that you make from it in Ibis. "
            "Call `.execute()` only for a single value, or to print a few rows."
        )
        if not (backend := backend_of(table)):
            return advice
        return (
            f"{advice} Here its rows are in DuckDB, and the code must also run on {backend.name}: "
            "use no `.sql`, UDF, memtable or connection, and rely on no row order."
        )

    def count(self, table: Any, enough: int | None = None) -> int:
        from agentnb.values.lazy.ibis_rows import rows_of

        counted = table if enough is None else table.limit(enough)
        return int(rows_of(counted.aggregate(n=counted.count()), backend_of(table))["n"][0].as_py())

    def sample(self, table: Any, rows: int, by_position: bool) -> Any:
        import ibis
        from ibis.expr.operations import Cast

        numbered = table.mutate(**{POSITION: ibis.row_number()})
        # `.cast` would skip an enum, which Ibis takes for text already.
        hashed = [POSITION] if by_position else table.columns
        key = ibis.literal("|").join([Cast(numbered[n], "string").to_expr().fill_null("") for n in hashed])
        rank = ibis.udf.scalar.python(_hash)(key) if dialect_of(backend_of(table)) == "sqlite" else key.hash()
        lowest = numbered.mutate(**{RANK: rank}).order_by(RANK).limit(rows)
        return lowest.order_by(POSITION).select(*table.columns)

    def collect(self, table: Any, limit: float) -> Snapshot | None:
        from agentnb.values.lazy.ibis_rows import rows_of

        if not find_spec("duckdb"):
            raise Unsupported('an Ibis table, which needs `pip install "ibis-framework[duckdb]"`')
        kinds = (kind if kind in _CAST_BACK else "" for _, kind in self.schema(table))
        return Snapshot(rows_of(table, backend_of(table)), tuple(kinds))

    def restore(self, snapshot: Snapshot) -> Any:
        import ibis

        named = zip(snapshot.table.column_names, snapshot.types, strict=False)
        types = {name: kind for name, kind in named if kind}
        require(all(kind in _CAST_BACK for kind in types.values()), "a column's type is unknown")
        table = ibis.memtable(snapshot.table)
        return table.cast(types) if types else table


def _hash(text: str) -> int:
    """SQLite has none of its own, and can call Python's."""
    return int.from_bytes(blake2b(text.encode(), digest_size=7).digest())


def spelled(kind: Any) -> str:
    """Without Ibis' mark for a column that has no nulls, or the parse tree of a type that it lacks."""
    return "unknown" if kind.is_unknown() else str(kind).removeprefix("!")


def backend_of(table: Any) -> Any:
    """The connection that it reads, or None if its rows are all in memory."""
    from ibis.expr.operations import DatabaseTable, SQLQueryResult

    return next((read.source for read in table.op().find((DatabaseTable, SQLQueryResult))), None)


def dialect_of(backend: Any) -> str:
    return str(backend.name) if backend else "duckdb"


def refuse_backend(value: object) -> None:
    """Its pickle is its address and password, and every column or scalar of its tables refers to it."""
    if is_a(value, "ibis.backends", "BaseBackend"):
        raise Unsupported(
            "an Ibis connection, which stays here. Name a table instead, such as "
            '`orders = con.table("orders")`, or what `.execute()` gives for a column or a scalar'
        )

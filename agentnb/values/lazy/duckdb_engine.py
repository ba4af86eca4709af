"""DuckDB."""

import re
from typing import Any

from narwhals.dependencies import get_duckdb, is_duckdb_relation

from agentnb.values.codec.type_codec import Unsupported, require
from agentnb.values.lazy.engine import POSITION, RANK, SEED, Snapshot

# The types that Arrow holds as another. A type from the sandbox gets into SQL only if it matches this.
_TEXT = r"'(?:[^'\0]|'')*'"
_CAST_BACK = re.compile(rf"(HUGEINT|UUID|JSON|ENUM\({_TEXT}(, {_TEXT})*\))(\[\d*\])*")
_BATCH_ROWS = 50_000


class DuckDBEngine:
    kind = "duckdb relation"

    def holds(self, value: object) -> bool:
        return is_duckdb_relation(value)

    def schema(self, table: Any) -> list[tuple[str, str]]:
        return list(zip(table.columns, map(str, table.types), strict=True))

    def advice(self, table: Any) -> str:
        keep = "Keep a table that you make from it a relation."
        if is_on_default_connection(table):
            return keep
        return f'`duckdb.sql` cannot see it: use its methods, or `.query("t", "select … from t")`. {keep}'

    def count(self, table: Any, enough: int | None = None) -> int:
        return len(table if enough is None else table.limit(enough))

    def sample(self, table: Any, rows: int, by_position: bool) -> Any:
        # DuckDB's own sampling repeats itself only on one thread.
        places = [f"#{at}" for at in range(1, len(table.columns) + 1)]
        key = POSITION if by_position else ", ".join(places)
        numbered = table.project(f"*, row_number() over () as {POSITION}")
        lowest = numbered.project(f"*, hash({key}, {SEED}) as {RANK}").order(RANK).limit(rows)
        return lowest.order(POSITION).project(_named(places, table.columns))

    def collect(self, table: Any, limit: float) -> Snapshot | None:
        import pyarrow as pa

        own = table.filter("true")  # before DuckDB 2, reading a relation uses up its result
        read = own.to_arrow_reader if hasattr(type(own), "to_arrow_reader") else own.fetch_arrow_reader
        batches, size = [], 0
        with read(_BATCH_ROWS) as reader:
            for batch in reader:
                batches.append(batch)
                if (size := size + batch.nbytes) > limit:
                    return None
            rows = pa.Table.from_batches(batches, reader.schema).rename_columns(table.columns)
        schema = self.schema(table)
        snapshot = Snapshot(rows, tuple(kind if _CAST_BACK.fullmatch(kind) else "" for _, kind in schema))
        for (name, kind), (_, after) in zip(schema, self.schema(self.restore(snapshot)), strict=True):
            if kind != after:
                raise Unsupported(f"the column {name!r:.60}, whose type Arrow cannot hold: cast it")
        return snapshot

    def restore(self, snapshot: Snapshot, beside: Any = None) -> Any:
        """It is on the connection of the relation `beside`, or else on the default one."""
        import duckdb

        names = snapshot.table.column_names
        types = snapshot.types or [""] * len(names)
        require(all(_CAST_BACK.fullmatch(kind) for kind in types if kind), "a column's type is unknown")
        places = [f"c{at}" for at in range(len(names))]
        cells = [f"{at}::{kind}" if kind else at for at, kind in zip(places, types, strict=True)]
        agentnb_rows = snapshot.table.rename_columns(places)
        if beside is None:
            return duckdb.from_arrow(agentnb_rows).project(_named(cells, names))
        # A relation does not give its connection away, but a query on it can read a local variable.
        return beside.query("agentnb_input", "from agentnb_rows").project(_named(cells, names))


def is_on_default_connection(table: Any) -> bool:
    duckdb = get_duckdb()
    try:
        table.project("1").union(duckdb.sql("select 1"))
    except duckdb.Error:
        return False
    return True


def _named(expressions: list[str], names: list[str]) -> str:
    require(not any("\0" in name for name in names), "a column's name has a null character")
    quoted = (name.replace('"', '""') for name in names)
    return ", ".join(
        f'{expression} as "{name}"' for expression, name in zip(expressions, quoted, strict=True)
    )

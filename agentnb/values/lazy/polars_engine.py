"""polars' lazy engine."""

from typing import Any

from narwhals.dependencies import get_polars, is_polars_lazyframe

from agentnb.values.lazy.engine import POSITION, RANK, SEED, Snapshot


class PolarsEngine:
    kind = "polars LazyFrame"

    def holds(self, value: object) -> bool:
        return is_polars_lazyframe(value)

    def schema(self, table: Any) -> list[tuple[str, str]]:
        return [(name, str(dtype)) for name, dtype in table.collect_schema().items()]

    def advice(self, table: Any) -> str:
        return "Keep a table that you make from it lazy."

    def count(self, table: Any, enough: int | None = None) -> int:
        counted = (table if enough is None else table.limit(enough)).select(get_polars().len())
        return int(counted.collect(**_streaming(table)).item())

    def sample(self, table: Any, rows: int, by_position: bool) -> Any:
        pl = get_polars()
        # A category's code depends on what the process has seen before.
        flat = [
            pl.nth(at).cast(pl.String) if dtype == pl.Categorical else pl.nth(at)
            for at, dtype in enumerate(table.collect_schema().dtypes(), 1)
            if not dtype.is_nested() and dtype not in (pl.Object, pl.Null)
        ]
        key = pl.struct(flat) if flat and not by_position else pl.col(POSITION)
        ranked = table.with_row_index(POSITION).with_columns(key.hash(SEED).alias(RANK))
        return ranked.bottom_k(rows, by=RANK).sort(POSITION).drop(POSITION, RANK)

    def collect(self, table: Any, limit: float) -> Snapshot | None:
        if not _streaming(table):
            return Snapshot(table.collect())
        batches, size = [], 0

        def keep(batch: Any) -> bool:
            nonlocal size
            batches.append(batch)
            size += batch.estimated_size()
            return bool(size > limit)  # which stops the query

        table.sink_batches(keep, engine="streaming")
        if size > limit:
            return None
        return Snapshot(get_polars().concat(batches) if batches else table.clear().collect())

    def restore(self, snapshot: Snapshot) -> Any:
        return snapshot.table.lazy()


def _streaming(table: Any) -> dict[str, str]:
    """Before polars 1.34, a query runs in memory."""
    return {"engine": "streaming"} if hasattr(table, "sink_batches") else {}

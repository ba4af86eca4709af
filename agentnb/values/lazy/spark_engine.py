"""Spark, by its own JVM or through Spark Connect."""

import warnings
from typing import Any

from agentnb.text.phrases import first_few
from agentnb.values.codec.type_codec import Unsupported, require
from agentnb.values.introspect import is_a
from agentnb.values.lazy import spark_session
from agentnb.values.lazy.engine import POSITION, RANK, SEED, Snapshot

_UNHASHABLE = ("map<", "variant")


class SparkEngine:
    kind = "pyspark DataFrame"

    def holds(self, value: object) -> bool:
        return is_a(value, "pyspark.sql", "DataFrame")

    def schema(self, table: Any) -> list[tuple[str, str]]:
        return list(table.dtypes)

    def advice(self, table: Any) -> str:
        return "Use `from pyspark.sql import functions as F`. Keep a table that you make from it in Spark."

    def count(self, table: Any, enough: int | None = None) -> int:
        return int(table.count())  # a limit would move all those rows to one machine

    def sample(self, table: Any, rows: int, by_position: bool) -> Any:
        from pyspark.sql import functions

        # Spark's own sampling gives about so many rows, and other rows on other partitions.
        places = [f"c{at}" for at in range(len(table.columns))]
        hashable = [
            place
            for place, (_, kind) in zip(places, table.dtypes, strict=True)
            if not any(word in kind for word in _UNHASHABLE)
        ]
        rank = functions.xxhash64(*([POSITION] if by_position else hashable), functions.lit(SEED))
        numbered = table.toDF(*places).withColumn(POSITION, functions.monotonically_increasing_id())
        lowest = numbered.withColumn(RANK, rank).orderBy(RANK).limit(rows)
        return lowest.orderBy(POSITION).drop(POSITION, RANK).toDF(*table.columns)

    def collect(self, table: Any, limit: float) -> Snapshot | None:
        import pyarrow as pa

        try:
            rows = table.toArrow()
        except Exception as error:
            if "spark.driver.maxResultSize" in str(error):
                return None
            raise
        rows = pa.Table.from_arrays(
            rows.columns, schema=pa.schema(field.remove_metadata() for field in rows.schema)
        )
        for (name, kind), field in zip(table.dtypes, _schema_of(rows), strict=True):
            if kind != field.dataType.simpleString():
                raise Unsupported(f"the column {name!r:.60}, whose type Arrow cannot hold: cast it")
        if marked := [field.name for field in table.schema if any(map(_matters, field.metadata))]:
            warnings.warn(
                f"A Spark table is copied without the metadata of {first_few(marked, 6)}.", stacklevel=1
            )
        return Snapshot(rows)

    def restore(self, snapshot: Snapshot) -> Any:
        session, schema = spark_session.current(), _schema_of(snapshot.table)
        require('"metadata":{"' not in schema.json(), "a column has metadata, which Spark may act on")
        return session.createDataFrame(snapshot.table, schema)


def _matters(key: str) -> bool:
    """Spark's own notes on a column begin with two underscores. One of them makes it pad text."""
    return not key.startswith("__") or key == "__CHAR_VARCHAR_TYPE_STRING"


def _schema_of(rows: Any) -> Any:
    """Spark's own form of a schema cannot travel: reading one imports and unpickles what it names."""
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)

"""Encode lazy tables as their rows. A plan never travels: loading one would run what it holds."""

from typing import Any

from agentnb.values.codec.type_codec import TypeCodec, Unsupported, require
from agentnb.values.lazy import tables
from agentnb.values.lazy.engine import Snapshot


def lazy_codec(tag: str, kind: type, engine: str, holder: type) -> TypeCodec:
    """`holder` is the class of table in which the rows of that engine are kept."""

    def split(table: Any) -> tuple[Any, ...]:
        if not (snapshot := tables.collect(tables.ENGINES[engine], table)):
            raise Unsupported("more rows than its engine will collect")
        tables.remember(table, snapshot)
        return snapshot.table, *snapshot.types

    def join(rows: Any, types: list[str]) -> Any:
        require(len(types) in (0, rows.shape[1]), "the types are not those of the columns")
        return tables.restore(engine, Snapshot(rows, tuple(types)))

    return TypeCodec(tag, kind, split, join, (holder,), rest=str, family=True)


def duckdb_codecs() -> list[TypeCodec]:
    import duckdb
    import pyarrow as pa

    return [lazy_codec("relation", duckdb.DuckDBPyRelation, "duckdb relation", pa.Table)]


def spark_codecs() -> list[TypeCodec]:
    import pyarrow as pa
    from pyspark.sql import DataFrame

    return [lazy_codec("frame", DataFrame, "pyspark DataFrame", pa.Table)]


def ibis_codecs() -> list[TypeCodec]:
    import pyarrow as pa
    from ibis.expr.types import Table

    return [lazy_codec("table", Table, "ibis Table", pa.Table)]

"""What narwhals leaves to each lazy engine: naming columns, literals, its own expressions, and loading."""

import datetime as dt
import re
import uuid
from contextlib import suppress
from typing import Any

import narwhals as nw
import narwhals.dependencies as libraries
import numpy as np
from narwhals.dtypes import DType

from agentnb.checks.patterns import portable
from agentnb.values.snapshots.catalog import identifier


class Engine:
    """The defaults are those of the SQL engines."""

    kind: str
    library: str
    example: str
    has_order = False
    is_in_memory = False  # its rows are here already, so they may as well go to the other table
    knows_scales = True  # a decimal has no more places than its type says

    def native_dtypes(self, native: Any) -> list[str]:
        raise NotImplementedError

    def labels(self, native: Any) -> list[str]:
        return list(native.columns)

    def dtype(self, known: DType, spelled: str) -> DType:
        """narwhals does not know Spark's type for a duration."""
        return nw.Duration("us") if spelled.startswith("interval day") else known

    def compares(self, spelled: str) -> bool:
        """Whether values of this type are equal and ordered as they are in Python."""
        return True

    def renamed(self, native: Any, names: list[str]) -> Any:
        """Name the columns by position, whatever dots, quotes or repeats their labels have."""
        raise NotImplementedError

    def framed(self, native: Any, names: list[str]) -> Any:
        """The table that the rules read. `renamed` gives the user's columns back."""
        return self.renamed(native, names)

    def clock(self, name: str, dtype: DType) -> nw.Expr:
        """A column whose day and hour are those in its own time zone."""
        return nw.col(name)

    def pattern(self, pattern: re.Pattern[str]) -> str:
        return portable(pattern)

    def with_condition(self, native: Any, name: str, expression: Any) -> Any:
        """Add the engine's own expression as the last column."""
        raise NotImplementedError

    def reads_only_its_own_table(self, native: Any, expression: Any) -> bool:
        """Whether the expression is tied to the table that `native` was derived from."""
        return False

    def load(self, native: Any, table: Any) -> Any:
        """Put an Arrow table where `native` can be combined with it."""
        raise NotImplementedError

    def can_combine(self, native: Any, other: Any) -> bool:
        return True

    def fetch(self, frame: nw.LazyFrame[Any]) -> Any:
        """Run a query, and return its rows as an Arrow table."""
        return frame.collect(backend="pyarrow").to_native()

    def literal(self, dtype: DType, value: Any) -> nw.Expr:
        """`value` is as `literals.limit` gives it. Times go as text: Spark reads a datetime as local time."""
        if isinstance(dtype, nw.Datetime):
            text = str(np.datetime64(value, dtype.time_unit)) + ("+00:00" if dtype.time_zone else "")
            return nw.lit(text).cast(dtype)
        if isinstance(dtype, nw.Duration):
            return nw.lit(dt.timedelta(microseconds=value))
        if dtype == nw.Date:
            return nw.lit(str(np.datetime64(value, "D"))).cast(dtype)
        return nw.lit(bool(value) if dtype == nw.Boolean else value)

    def count_distinct(self, frame: nw.LazyFrame[Any], name: str, least: int, most: int) -> int | None:
        """Count the distinct integers of a column in a bit for each, if the engine can."""
        return None


class Polars(Engine):
    kind, library, example = "polars LazyFrame", "polars", "pl.col('end') >= pl.col('start')"
    has_order = True

    def native_dtypes(self, native: Any) -> list[str]:
        return [str(dtype) for dtype in native.collect_schema().dtypes()]

    def labels(self, native: Any) -> list[str]:
        return list(native.collect_schema().names())

    def renamed(self, native: Any, names: list[str]) -> Any:
        return native.rename(dict(zip(self.labels(native), names, strict=True)))

    def with_condition(self, native: Any, name: str, expression: Any) -> Any:
        return native.with_columns(expression.alias(name))

    def load(self, native: Any, table: Any) -> Any:
        return libraries.get_polars().from_arrow(table).lazy()

    def fetch(self, frame: nw.LazyFrame[Any]) -> Any:
        polars = libraries.get_polars()
        options = {"engine": "streaming"} if polars_is_from(1, 31) else {}
        fetched = frame.to_native().collect(**options)
        wide = [name for name, dtype in fetched.schema.items() if str(dtype).endswith("Int128")]
        return fetched.cast(dict.fromkeys(wide, polars.Decimal(38, 0))).to_arrow()  # Arrow lacks them

    def literal(self, dtype: DType, value: Any) -> nw.Expr:
        if dtype.is_temporal() and dtype != nw.Time:
            return nw.lit(value, nw.Int64()).cast(dtype)
        return super().literal(dtype, value)


class DuckDB(Engine):
    kind, library, example = "DuckDB relation", "duckdb", "duckdb.SQLExpression('finish >= start')"
    _MOST_BITS = 10**9  # DuckDB's own limit

    def native_dtypes(self, native: Any) -> list[str]:
        return [str(dtype) for dtype in native.types]

    def renamed(self, native: Any, names: list[str]) -> Any:
        return native.project(", ".join(f"#{at} AS {identifier(name)}" for at, name in enumerate(names, 1)))

    def with_condition(self, native: Any, name: str, expression: Any) -> Any:
        return native.project(libraries.get_duckdb().StarExpression(), expression.alias(name))

    def load(self, native: Any, table: Any) -> Any:
        # A relation does not give its connection away, but a query on it finds Python's variables.
        _agentnb_loaded = table
        return native.query(f"agentnb_{uuid.uuid4().hex}", "SELECT * FROM _agentnb_loaded")

    def can_combine(self, native: Any, other: Any) -> bool:
        with suppress(libraries.get_duckdb().Error):
            return native.project("1").union(other.project("1")) is not None
        return False

    def count_distinct(self, frame: nw.LazyFrame[Any], name: str, least: int, most: int) -> int | None:
        if most - least >= self._MOST_BITS or max(-least, most) >= 2**62:
            return None
        bits = f"bitstring_agg({name}::BIGINT, {least}::BIGINT, {most}::BIGINT)"
        return int(frame.to_native().aggregate(f"bit_count({bits})").fetchall()[0][0] or 0)


class Spark(Engine):
    kind, library, example = "Spark DataFrame", "pyspark", "F.col('end') >= F.col('start')"

    def pattern(self, pattern: re.Pattern[str]) -> str:
        return "(?u)" + portable(pattern)  # or Java would ignore the case of ASCII letters only

    def native_dtypes(self, native: Any) -> list[str]:
        return [dtype for _, dtype in native.dtypes]

    def renamed(self, native: Any, names: list[str]) -> Any:
        return native.toDF(*names)

    def with_condition(self, native: Any, name: str, expression: Any) -> Any:
        return native.withColumn(name, expression)

    def reads_only_its_own_table(self, native: Any, expression: Any) -> bool:
        from pyspark.errors import AnalysisException

        try:
            return not native.select(expression).columns
        except AnalysisException:  # `df.price` is tied, and `F.col("price")` is not
            return True

    def load(self, native: Any, table: Any) -> Any:
        import pyarrow as pa
        from pyspark.sql.pandas.types import from_arrow_schema

        def held(kind: Any) -> Any:
            if pa.types.is_unsigned_integer(kind):
                return pa.decimal128(20) if kind.bit_width == 64 else pa.int64()
            if pa.types.is_timestamp(kind):
                return pa.timestamp("us", kind.tz)
            return pa.duration("us") if pa.types.is_duration(kind) else kind

        table = table.cast(pa.schema([(field.name, held(field.type)) for field in table.schema]))
        schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        return native.sparkSession.createDataFrame(table, schema)

    def can_combine(self, native: Any, other: Any) -> bool:
        return native.sparkSession is other.sparkSession


def polars_is_from(*version: int) -> bool:
    return tuple(map(int, libraries.get_polars().__version__.split(".")[:2])) >= version


def is_expression(value: Any) -> bool:
    """Whether it is an expression of some table library. The names are asked, so that none is imported."""
    return any(kind.__name__ in ("Expr", "Expression", "Column", "Deferred") for kind in type(value).__mro__)

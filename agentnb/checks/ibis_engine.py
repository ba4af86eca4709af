"""Checks inside the database of an Ibis table."""

import re
from decimal import Decimal
from typing import Any

import narwhals as nw
from ibis.common.exceptions import IntegrityError
from narwhals.dtypes import DType

from agentnb.checks import ibis_sql
from agentnb.checks.engines import Engine
from agentnb.checks.patterns import portable, spelled_out
from agentnb.checks.problems import Unmet
from agentnb.values.lazy.ibis_engine import backend_of, dialect_of, spelled
from agentnb.values.lazy.ibis_rows import rows_of

# The types that a back end cannot compare as Python does. Ibis does not know what the first two hold.
_UNKNOWN = r"unknown|interval\('[YQMWDhm]'\)"
_INEXACT = {"sqlite": r"time\b|interval", **dict.fromkeys(("mysql", "mssql", "singlestoredb"), "string")}


class Ibis(Engine):
    kind, library, example = "lazy Ibis table", "ibis", "ibis._.end >= ibis._.start"

    def __init__(self, table: Any) -> None:
        self._backend = backend_of(table)
        self._dialect = dialect_of(self._backend)
        self.is_in_memory, self.knows_scales = self._backend is None, self._dialect not in ibis_sql.KNOWN

    def native_dtypes(self, native: Any) -> list[str]:
        return [spelled(kind) for kind in native.schema().types]

    def compares(self, spelled: str) -> bool:
        return not re.match(f"{_UNKNOWN}|{_INEXACT.get(self._dialect, _UNKNOWN)}", spelled)

    def framed(self, native: Any, names: list[str]) -> Any:
        return ibis_sql.framed(native, names, self._backend)

    def renamed(self, native: Any, names: list[str]) -> Any:
        table = ibis_sql.mended(native, self._dialect)
        own = (ibis_sql.OWN + name if ibis_sql.OWN + name in table else name for name in table.columns)
        return table.select([table[old].name(new) for old, new in zip(own, names, strict=False)])

    def clock(self, name: str, dtype: DType) -> nw.Expr:
        is_zoned = getattr(dtype, "time_zone", None) and self._dialect in ("duckdb", "postgres")
        return nw.col(ibis_sql.CLOCK + name if is_zoned else name)

    def with_condition(self, native: Any, name: str, expression: Any) -> Any:
        return ibis_sql.with_condition(native, name, expression, self._dialect)

    def reads_only_its_own_table(self, native: Any, expression: Any) -> bool:
        try:
            return not native.select(expression).columns
        except IntegrityError:  # `orders.price` is tied, and `_.price` is not
            return True

    def load(self, native: Any, table: Any) -> Any:
        names = table.column_names
        return self.framed(ibis_sql.loaded(table, self._backend), names).select(names)

    def can_combine(self, native: Any, other: Any) -> bool:
        return backend_of(other) is self._backend

    def fetch(self, frame: nw.LazyFrame[Any]) -> Any:
        return rows_of(ibis_sql.mended(frame.to_native(), self._dialect), self._backend)

    def literal(self, dtype: DType, value: Any) -> nw.Expr:
        if isinstance(value, Decimal):
            return nw.lit(f"{value:f}").cast(dtype)  # which `mended` keeps from rounding
        if isinstance(dtype, nw.Duration):
            return nw.lit(value, dtype)
        return super().literal(dtype, value)

    def pattern(self, pattern: re.Pattern[str]) -> str:
        if self._dialect not in ibis_sql.KNOWN:
            raise Unmet(f"a pattern cannot be checked on {self._dialect}: use satisfies() with `.re_search`")
        return portable(pattern) if self._dialect == "duckdb" else spelled_out(pattern)

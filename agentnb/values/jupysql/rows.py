"""A `%sql` result as its rows, with JupySQL's ways to read them and no connection."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from agentnb.values.lazy.duckdb_engine import DuckDBEngine
from agentnb.values.lazy.engine import Snapshot

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class SqlResult:
    """It acts as a ResultSet does. The sandbox would take seconds to import JupySQL."""

    _names: list[str]
    _rows: list[tuple[Any, ...]]
    _by_sqlalchemy: bool
    _by_duckdb: tuple[str, ...]  # which of `df` and `pl` make its frames, with DuckDB's own types
    _frame: Snapshot | None = None  # what those get, as they run its statement again

    def __reduce__(self) -> tuple[Any, ...]:
        """What reading has cached is left out, or it would count as an edit."""
        return SqlResult, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _arrow(self) -> Any:
        import pyarrow as pa

        columns = [_array([row[at] for row in self._rows]) for at in range(len(self._names))]
        return pa.Table.from_arrays(columns, self._names)

    def _with_rows(self, rows: Iterable[tuple[Any, ...]]) -> "SqlResult":
        return replace(self, _rows=list(rows), _frame=None)

    def _as_sqlalchemys(self) -> Any:
        from sqlalchemy.engine.result import IteratorResult, SimpleResultMetaData

        return IteratorResult(SimpleResultMetaData(self._names), iter(self._rows))

    @cached_property
    def _results(self) -> list[Any]:
        return list(self._as_sqlalchemys().all() if self._by_sqlalchemy else self._rows)

    def _relation(self) -> Any:
        return DuckDBEngine().restore(self._frame or Snapshot(self._arrow))

    @property
    def keys(self) -> Any:
        return self._as_sqlalchemys().keys() if self._by_sqlalchemy else self._names

    @property
    def field_names(self) -> list[str]:
        names: list[str] = []
        for name in self._names:
            choices = (name, *(f"{name}_{n}" for n in range(1, len(names) + 1)))
            names.append(next(choice for choice in choices if choice not in names))
        return names

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __eq__(self, other: object) -> bool:
        return self._results == other

    def __getitem__(self, key: Any) -> Any:
        with suppress(TypeError):
            return self._results[key]
        if len(found := [row for row in self if row[0] == key]) != 1:
            raise KeyError(key)
        return found[0]

    def __repr__(self) -> str:
        lines = [" | ".join(map(str, row)) for row in (self._names, *self._rows[:_SHOWN])]
        return "\n".join([*lines, *(["…"] if len(self) > _SHOWN else [])])

    def DataFrame(self) -> Any:
        import pandas as pd

        if "df" in self._by_duckdb:
            return self._relation().df()
        return pd.DataFrame(iter(self._rows), columns=self.keys)

    def PolarsDataFrame(self, **options: Any) -> Any:
        import polars as pl

        if "pl" in self._by_duckdb:
            return self._relation().pl()
        return pl.DataFrame((row for row in self._rows), **options | {"schema": self.keys})

    def fetchall(self) -> None:
        pass

    def csv(self, filename: str | None = None, **options: Any) -> str | None:
        csv.writer(text := io.StringIO(), **options).writerows([self.field_names, *self._rows])
        if not filename:
            return text.getvalue()
        Path(filename).write_bytes(text.getvalue().encode())
        return None

    def dicts(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self._names, row, strict=True)) for row in self._rows)

    def dict(self) -> Any:
        return dict(zip(self._names, zip(*self._rows, strict=True), strict=False))


def _array(cells: list[object]) -> Any:
    """Cells of several types, or of one that Arrow lacks, are seen as their text."""
    import pyarrow as pa

    with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
        if not isinstance((array := pa.array(cells)).type, pa.BaseExtensionType):
            return array
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())

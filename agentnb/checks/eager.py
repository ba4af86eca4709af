"""A pandas, polars or pyarrow table, as the rules read it. Its counts are known as soon as they are asked.

narwhals could run the expressions of `lazy.py` on it, but building a query costs several times what a check
of a small table does. They also number no rows, and cannot compare a column of mixed objects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import narwhals as nw
import narwhals.dependencies as libraries
import numpy as np

from agentnb.checks.eager_column import EagerColumn, to_mask
from agentnb.checks.engines import is_expression
from agentnb.checks.masks import Mask
from agentnb.checks.problems import ROWS_SHOWN, columns_to_quote, quote_row
from agentnb.values.introspect import package_of
from agentnb.values.table import Codes, Table, as_table


@dataclass(frozen=True)
class EagerTable:
    whole: Table
    rows: int
    at: Callable[[int], EagerColumn]
    kept: Any = None  # marks the rows of the whole that `where` left

    has_order = True

    @classmethod
    def of(cls, table: Table) -> "EagerTable":
        return cls(table, table.rows, cache(lambda i: EagerColumn(table.at(i).label, table.at(i).native)))

    @property
    def labels(self) -> list[Any]:
        return self.whole.labels

    @property
    def index_names(self) -> list[Any]:
        return self.whole.index_names

    def index_columns(self) -> list[EagerColumn]:
        """The levels of a pandas index that is more than row numbers."""
        levels = [EagerColumn(level.label or "index", level.native) for level in self.whole.index_columns()]
        return levels if self.kept is None else [level.take(self.kept) for level in levels]

    @property
    def is_series(self) -> bool:
        return self.whole.is_series

    def array(self, mask: Mask) -> Any:
        return np.full(self.rows, mask) if isinstance(mask, bool) else np.asarray(mask)

    def count(self, mask: Mask) -> int:
        if isinstance(mask, bool):
            return self.rows * mask
        return int(np.count_nonzero(mask) if isinstance(mask, np.ndarray) else mask.sum())

    def measure(self, requests: list[Any]) -> list[Any]:
        return requests

    def truth(self, answers: nw.Series[Any]) -> Mask:
        return to_mask(answers)

    def score(self, masks: Sequence[Mask]) -> tuple[Any, int]:
        """How many of the masks mark each row, and the most that any row has."""
        score = np.sum([self.array(mask) for mask in masks], axis=0, dtype=np.int32)
        return score, int(score.max(initial=0))

    def first(self, mask: Mask, most: int) -> Codes:
        return np.flatnonzero(self.array(mask))[:most]

    def examples(self, mask: Mask, column: EagerColumn, most: int) -> list[Any]:
        return [column.cell(int(row)) for row in self.first(mask, most)]

    def distinct(self, mask: Mask, column: EagerColumn, most: int) -> list[Any]:
        marked = column.take(self.array(mask))
        return marked.take(np.unique(marked.codes, return_index=True)[1][:most]).encoded[0]

    def quote(
        self, mask: Mask, first: Sequence[EagerColumn], word: str = "row", most: int = ROWS_SHOWN
    ) -> list[str]:
        return self.quote_rows(self.first(mask, most), first, word)

    def quote_rows(self, rows: Any, first: Sequence[EagerColumn], word: str = "row") -> list[str]:
        columns = columns_to_quote(self, first)
        return [
            quote_row(f"{word} {self.position(row)}", [(c.label, c.cell(int(row))) for c in columns])
            for row in rows
        ]

    def position(self, row: int) -> int:
        """Where a row is in the table that the user gave."""
        return int(row if self.kept is None else self._positions[row])

    @cached_property
    def _positions(self) -> Codes:
        return np.flatnonzero(np.asarray(self.kept))

    def narrow(self, mask: Mask) -> "EagerTable":
        """Keep the marked rows. A column is copied only when a check reads it."""
        if mask is True:
            return self
        kept = marked = self.array(mask) if mask is False else mask
        if self.kept is not None:
            kept = np.array(self.kept)
            kept[self._positions] = np.asarray(marked)
        return replace(self, rows=self.count(marked), at=cache(lambda i: self.at(i).take(marked)), kept=kept)

    @cached_property
    def native(self) -> Any:
        """The rows as a table of the user's library, with null for NaN."""
        native = self.whole.native
        if self.whole.pandas_index is not None:
            return native if self.kept is None else native.iloc[self._positions]
        columns = map(self.at, range(len(self.labels)))
        held = [c.values.to_native() if c.dtype.startswith("float") else c.native for c in columns]
        if self.is_series:
            return held[0]
        return type(native)(held) if hasattr(native, "lazy") else type(native).from_arrays(held, self.labels)

    def mark(self, condition: Any) -> tuple["EagerTable", Mask]:
        """The rows for which a mask, or an expression of the table's library, is true."""
        library = package_of(type(condition).__module__)
        if is_expression(condition):
            condition = self._evaluate(condition, library)
        if isinstance(condition, list | np.ndarray) and np.ndim(condition) == 1:
            import pyarrow as pa

            is_plain = isinstance(condition, np.ndarray) and condition.dtype == bool
            return self._fit(condition) if is_plain else self.mark(pa.array(condition, from_pandas=True))
        given = as_table(condition)
        if given is None or not given.is_series:
            raise TypeError(
                "a condition gives True or False for each row, as 'end >= start' does, "
                f"not a {type(condition).__name__}"
            )
        column = EagerColumn(None, self._aligned(condition) if library == "pandas" else given.at(0).native)
        if column.dtype == "bool":
            return self._fit(to_mask(column.series), len(column.native))
        if not all(isinstance(value, bool | None) for value in column.encoded[0]):
            raise TypeError(f"a condition gives True or False for each row, not {column.dtype}: compare it")
        return self._fit(column.where(bool))

    def _evaluate(self, expression: Any, library: str) -> Any:
        if library == "narwhals":
            frame = nw.from_native(self.native, eager_only=True)
            return frame.with_columns(_holds=expression)["_holds"].to_native()
        if not self.whole.kind.startswith(library) or self.is_series:
            raise TypeError(f"a {library} expression cannot check a {self.whole.kind}: write it as text")
        if library == "polars":
            return self.native.with_columns(_holds=expression)["_holds"]
        if library == "pandas":
            return self.native.assign(_holds=expression)["_holds"]
        import pyarrow.dataset

        return pyarrow.dataset.dataset(self.native).to_table({"holds": expression})["holds"]

    def _aligned(self, mask: Any) -> Any:
        """pandas pairs a mask with rows by their labels."""
        index = self.whole.pandas_index
        if index is None or mask.index.equals(index):
            return mask
        index = index if self.kept is None else index[self._positions]
        if mask.index.equals(index):
            return mask
        if not mask.index.is_unique or not index.isin(mask.index).all():
            raise ValueError("the mask has other row labels than the table: make it from the same table")
        return libraries.get_pandas().Series(mask.reindex(index).array)

    def _fit(self, mask: Mask, rows: int | None = None) -> tuple["EagerTable", Mask]:
        rows = len(mask) if rows is None else rows
        if rows not in (self.rows, self.whole.rows):
            raise ValueError(
                f"the mask has {rows:,} rows and the table {self.rows:,}: make it from the table"
            )
        return self, mask if rows == self.rows or isinstance(mask, bool) else np.asarray(mask)[
            self._positions
        ]

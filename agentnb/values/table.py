"""View pandas, polars and pyarrow tables alike. They are read a column at a time, and never changed.

Whole frames do not go through narwhals, which refuses some that pandas allows, such as repeated labels.
"""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import narwhals as nw
import narwhals.dependencies as libraries
import numpy as np
from narwhals.dtypes import DType
from numpy.typing import NDArray

from agentnb.values.describing.reference_system import reference_system
from agentnb.values.jupysql import results as jupysql_results
from agentnb.values.lazy.tables import labels_of
from agentnb.values.scalars import is_null, plain
from agentnb.values.times import as_time_like

Mask = NDArray[np.bool_]
Codes = NDArray[np.intp]

# pandas' own names for these serve, and asking narwhals takes far longer.
_NAMED_ALIKE = {"category", "interval", "period", "int64", "int32", "float64", "float32", "bool", "str"}
_DTYPE_NAMES = {
    "array": "list",
    "binary": "bytes",
    "boolean": "bool",
    "categorical": "category",
    "enum": "category",
    "string": "str",
    "unknown": "other",
}


class Column:
    """In a column NaN is null, whichever library holds it."""

    def __init__(self, label: Any, native: Any) -> None:
        self.label = label
        self.native = native
        self._is_pandas = libraries.is_pandas_series(native)

    @cached_property
    def series(self) -> nw.Series[Any]:
        series: nw.Series[Any] = nw.from_native(self.native, series_only=True)
        return series

    @property
    def native_dtype(self) -> str:
        return str(self.native.dtype if hasattr(type(self.native), "dtype") else self.native.type)

    @cached_property
    def dtype(self) -> str:
        """Name the dtype alike for all libraries, without parameters such as categories and fields."""
        if self._is_pandas:
            family = self.native_dtype.partition("[")[0]
            if family == "object":
                # narwhals guesses from the first rows only.
                held = libraries.get_pandas().api.types.infer_dtype(self.native, skipna=True)
                return "str" if held == "string" else "object"
            if family in _NAMED_ALIKE:
                return family
        return dtype_name(self.series.dtype)

    @cached_property
    def reference_system(self) -> str:
        """Name the CRS of a column of geometries. Any other column gives nothing."""
        return reference_system(self.native.array) if self._is_pandas else ""

    @cached_property
    def nulls(self) -> Mask:
        return self._find_nulls()

    def count_nulls(self) -> int:
        """Count without keeping the mask, which over a large table would add up."""
        return int(np.count_nonzero(self._find_nulls()))

    def _find_nulls(self) -> Mask:
        if self._is_pandas:
            nulls = np.asarray(self.native.array.isna(), dtype=bool)
            if isinstance(self.native.dtype, np.dtype):
                return nulls
        else:
            nulls = self.series.is_null().to_numpy()
        return np.isnan(self._as_floats()) if self.dtype.startswith("float") else nulls

    @cached_property
    def floats(self) -> NDArray[np.float64] | None:
        """Return the column with NaN for null, if it is numeric and float64 holds it exactly."""
        if not self.dtype.startswith(("int", "uint", "float")) or self.dtype == "interval":
            return None
        floats = self._as_floats()
        return floats if self.dtype.startswith("float") or not (np.abs(floats) >= 2**53).any() else None

    def _as_floats(self) -> NDArray[np.float64]:
        if self._is_pandas:
            return np.asarray(self.native.to_numpy(dtype="float64", na_value=np.nan))
        wide = self.series.cast(nw.Float64) if self.dtype.endswith("128") else self.series
        return np.asarray(wide.to_numpy(), dtype="float64")

    @cached_property
    def encoded(self) -> tuple[list[Any], Codes]:
        """List the distinct values as plain Python in order of appearance, and which one each row has."""
        values, codes = self._factorize()
        distinct: dict[Any, int] = {}
        merged = [distinct.setdefault(plain(value), len(distinct)) for value in values]
        return list(distinct), np.array(merged, dtype=np.intp)[codes]

    def _factorize(self) -> tuple[list[Any], Any]:
        # The libraries cannot hash nested or arbitrary cells: those are left to Python.
        with suppress(TypeError, ValueError, NotImplementedError):
            if self._is_pandas:
                codes, values = self.native.factorize(use_na_sentinel=False)
                return values.tolist(), codes
            if self.dtype not in ("object", "other", "int128", "uint128"):
                series = self.series.to_arrow()
                series = series.dictionary_decode() if self.dtype == "category" else series
                encoded = series.dictionary_encode(null_encoding="encode")
                return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        return self.native.tolist() if self._is_pandas else self.series.to_list(), slice(None)

    def where(self, test: Callable[[Any], object]) -> Mask:
        """Mark the rows whose value passes `test`, which is called once for each distinct value."""
        values, codes = self.encoded
        return np.array([bool(test(value)) for value in values], dtype=bool)[codes]

    @property
    def order(self) -> list[Any] | None:
        """List the categories from first to last, if the column has ordered ones."""
        if self.dtype != "category":
            return None
        if self._is_pandas:
            categories = self.native.cat.categories.tolist() if self.native.cat.ordered else []
        elif isinstance(dtype := self.series.dtype, nw.Enum):
            categories = dtype.categories
        elif libraries.is_pyarrow_chunked_array(self.native) and self.native.type.ordered:
            categories = self.native.combine_chunks().dictionary.to_pylist()
        else:
            return None
        return [plain(category) for category in categories] or None

    def head(self, rows: int) -> "Column":
        return Column(self.label, self.native.iloc[:rows] if self._is_pandas else self.native[:rows])

    def every(self, step: int) -> "Column":
        if step == 1:
            return self
        return Column(self.label, self.series.gather_every(step).to_native())

    def sample(self, most: int) -> "Column":
        """Take rows from all over it, at equal steps."""
        return self.every(-(-len(self.native) // most) or 1)

    def ends(self) -> tuple[Any, Any]:
        """Return the least and the greatest value."""
        values = self.native if self._is_pandas else self.series
        return values.min(), values.max()

    def cell(self, row: int) -> Any:
        value = self.native.iloc[row] if self._is_pandas else self.series[row : row + 1].to_list()[0]
        if is_null(value):
            return None
        return np.float32(value) if self.dtype == "float32" else value

    def adopt(self, value: Any) -> Any:
        return adopt(value, self.dtype, self._first_value)

    def _first_value(self) -> Any:
        if not len(self.native):
            return None
        first = self.cell(0)
        return self.cell(int(self.nulls.argmin())) if first is None else first


def dtype_name(dtype: DType) -> str:
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return "datetime with time zone"
    name = type(dtype).__name__.lower()
    return _DTYPE_NAMES.get(name, name)


def adopt(value: Any, dtype: str, example: Callable[[], Any]) -> Any:
    """Convert a check's value to what a column holds, so that "2024-01-31" can meet a date."""
    value = plain(value)
    if isinstance(value, float) and dtype == "float32":
        return float(np.float32(value))
    if isinstance(value, float) and dtype in ("decimal", "object") and isinstance(example(), Decimal):
        return Decimal(repr(value))
    if not isinstance(value, str | dt.date) or dtype == "str":
        return value
    with suppress(ValueError):
        return plain(as_time_like(example(), value))
    return value


@dataclass(frozen=True)
class Table:
    kind: str
    native: Any
    rows: int
    labels: list[Any]
    at: Callable[[int], Column]
    is_series: bool = False
    pandas_index: Any = None

    @property
    def index_names(self) -> list[Any]:
        names = [] if self.pandas_index is None else self.pandas_index.names
        return [name for name in names if name is not None]

    def first_columns(self, most: int) -> Iterator[Column]:
        return map(self.at, range(min(len(self.labels), most)))

    def index_columns(self, *, numbered: bool = False) -> list[Column]:
        """Return the levels of a pandas index. One of mere row numbers counts only with `numbered`."""
        index = self.pandas_index
        if index is None or (not numbered and not self.index_names and index.dtype.kind in "iu"):
            return []
        series = libraries.get_pandas().Series
        return [Column(name, series(index.get_level_values(i))) for i, name in enumerate(index.names)]

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        """The columns are named by position here, since pandas' labels may be anything, and may repeat."""
        names = [str(n) for n in range(len(self.labels))]
        if self.pandas_index is None:
            return nw.from_dict({name: self.at(int(name)).series for name in names})
        table = libraries.get_pandas().DataFrame(self.native)  # a subclass may depend on its labels
        frame: nw.DataFrame[Any] = nw.from_native(table.set_axis(names, axis=1), eager_only=True)
        return frame

    def rebuild(self, frame: nw.DataFrame[Any]) -> Any:
        """Turn a changed `frame` back into the kind of value that this table was made from."""
        if isinstance(self.native, np.ndarray):
            return frame.to_numpy().reshape(-1, *self.native.shape[1:])
        if self.pandas_index is not None and self.is_series:
            return self._of_its_class(frame.to_native().iloc[:, 0].rename(self.native.name))
        if self.pandas_index is not None:
            return self._of_its_class(frame.to_native().set_axis(self.native.columns, axis=1))
        if self.is_series:
            return frame["0"].alias(getattr(self.native, "name", "")).to_native()
        return frame.rename(dict(zip(frame.columns, self.labels, strict=False))).to_native()

    def _of_its_class(self, table: Any) -> Any:
        """This is how pandas itself keeps a subclass, its `attrs` and what else it adds."""
        native = self.native
        return (table if type(table) is type(native) else native._constructor(table)).__finalize__(native)


class _ResultTable(Table):
    """A `%sql` result, seen as Arrow. Its labels are known without fetching the rows."""

    def __init__(self, result: Any) -> None:
        self._result: Any
        at = cache(lambda i: Column(self.labels[i], self.native.column(i)))
        vars(self).update(kind=jupysql_results.KIND, labels=list(result.keys), at=at, _result=result)

    @property
    def native(self) -> Any:
        return jupysql_results.arrow_of(self._result)

    @property
    def rows(self) -> int:
        return len(self.native)

    def rebuild(self, frame: nw.DataFrame[Any]) -> Any:
        return jupysql_results.with_table(self._result, frame.to_native())


def as_table(value: Any) -> Table | None:
    """View the value as a table, or return None. A series is a table with a single column."""
    if not hasattr(type(value), "__len__"):  # quick, for every variable of a notebook is asked
        return None
    if libraries.is_pandas_dataframe(value):
        labels = value.columns.tolist()
        return _frame("pandas DataFrame", value, labels, lambda i: value.iloc[:, i], value.index)
    if libraries.is_pandas_series(value):
        return _series("pandas Series", value, value.name, value.index)
    if libraries.is_polars_dataframe(value):
        return _frame("polars DataFrame", value, value.columns, value.to_series)
    if libraries.is_polars_series(value):
        return _series("polars Series", value, value.name or None)
    if jupysql_results.is_result(value):
        return _ResultTable(value)
    if pa := libraries.get_pyarrow():
        if isinstance(value, pa.Table | pa.RecordBatch):
            table = value if isinstance(value, pa.Table) else pa.Table.from_batches([value])
            kind = "pyarrow Table" if table is value else "pyarrow RecordBatch"
            return _frame(kind, table, table.column_names, table.column)
        if isinstance(value, pa.ChunkedArray):
            return _series("pyarrow ChunkedArray", value, None)
        if isinstance(value, pa.Array):
            return _series("pyarrow Array", pa.chunked_array([value]), None)
    return None


def labels_in(value: Any) -> list[str]:
    """List a table's labels and the names of its index, as text. A lazy table is not run for them."""
    table = as_table(value)
    return list(map(str, [*table.labels, *table.index_names])) if table else labels_of(value)


def column_labels(values: Iterable[Any]) -> set[str]:
    """The text labels of the columns and index levels of any tables among the values."""
    values = list(values)
    tables = filter(None, map(as_table, values))
    labels = (label for t in tables for label in (*([] if t.is_series else t.labels), *t.index_names))
    return {label for label in labels if isinstance(label, str)}.union(*map(labels_of, values))


def table_or_array(value: Any) -> Table:
    """View a table as `as_table` does, or a numpy array as a series with a column for each item of a row."""
    if table := as_table(value):
        return table
    import pyarrow as pa

    columns = [
        Column(n, pa.chunked_array([cells])) for n, cells in enumerate(value.reshape(len(value), -1).T)
    ]
    return Table("numpy array", value, len(value), list(range(len(columns))), columns.__getitem__, True)


def _frame(kind: str, frame: Any, names: list[Any], native: Callable[[int], Any], index: Any = None) -> Table:
    return Table(kind, frame, len(frame), names, cache(lambda i: Column(names[i], native(i))), False, index)


def _series(kind: str, series: Any, name: Any, index: Any = None) -> Table:
    column = Column("value" if name is None else name, series)
    return Table(kind, series, len(series), [column.label], lambda _: column, True, index)

"""Compare the values of numpy, pandas, polars and pyarrow. A library is loaded if its values exist."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentnb.values.codec.registry import library_of
from agentnb.values.comparing.comparison import NOISE, Comparison
from agentnb.values.comparing.row_order import matching_orders


def equal_in_library(how: Comparison, a: Any, b: Any) -> bool:
    """Compare two values of one type."""
    compare = {"numpy": _numpy, "pandas": _pandas, "polars": _polars, "pyarrow": _arrow}
    compare |= {"geopandas": _pandas, "shapely": _geometries}
    return bool(compare[library_of(type(a))](how, a, b))


def _numpy(how: Comparison, a: Any, b: Any) -> bool:
    if isinstance(a, np.dtype | str | bytes | np.integer):
        return bool(a == b)
    return _arrays(how, np.asarray(a), np.asarray(b))


def _arrays(how: Comparison, a: NDArray[Any], b: NDArray[Any]) -> bool:
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if a.dtype.names is not None:
        return all(_arrays(how, a[name], b[name]) for name in a.dtype.names)
    if a.dtype.kind in "OT":
        return how.sequences(a.ravel().tolist(), b.ravel().tolist())
    equal = a == b
    if equal.all():
        return True
    a, b = a[~equal], b[~equal]
    if a.dtype.kind not in "fcmM":
        return False
    equal = np.isnan(a) & np.isnan(b)
    if a.dtype.kind == "c":
        equal &= _arrays(how, a[equal].real, b[equal].real) and _arrays(how, a[equal].imag, b[equal].imag)
    if how.loose and a.dtype.kind in "fc":
        with np.errstate(all="ignore"):
            equal |= np.isfinite(a - b) & (abs(a - b) <= NOISE * np.maximum(abs(a), abs(b)))
    return bool(equal.all())


def _pandas(how: Comparison, a: Any, b: Any) -> bool:
    pd = sys.modules["pandas"]
    if isinstance(a, pd.DataFrame | pd.Series):
        return _pandas_tables(how, a, b)
    if isinstance(a, pd.Index):
        return _indexes(how, a, b)
    if isinstance(a, pd.api.extensions.ExtensionArray):
        return _pandas_arrays(how, a, b)
    if isinstance(a, pd.Interval):
        return how.sequences((a.left, a.right, a.closed), (b.left, b.right, b.closed))
    return bool(a == b) and getattr(a, "unit", None) == getattr(b, "unit", None)


def _pandas_tables(how: Comparison, a: Any, b: Any) -> bool:
    if a.shape != b.shape or not how.equal(a.attrs, b.attrs):
        return False
    if not all(how.same(getattr(a, name, None), getattr(b, name, None)) for name in a._metadata):
        return False  # a series' name, and what a subclass adds
    if a.ndim == 2 and not _indexes(how, a.columns, b.columns):
        return False
    left, right = ([t.array] if t.ndim == 1 else [c.array for _, c in t.items()] for t in (a, b))
    if not how.loose:
        return _indexes(how, a.index, b.index) and _pandas_columns(how, left, right)
    if all(t.index.names == [None] and t.index.dtype.kind in "iu" for t in (a, b)):
        if a.ndim == 2:
            return _pandas_rows(how, left, right)
        if _pandas_columns(how, left, right):
            return True
    for columns, index in ((left, a.index), (right, b.index)):
        columns.extend(index.get_level_values(at).array for at in range(index.nlevels))
    return how.same(list(a.index.names), list(b.index.names)) and _pandas_rows(how, left, right)


def _pandas_columns(how: Comparison, a: Sequence[Any], b: Sequence[Any]) -> bool:
    return all(_pandas_arrays(how, x, y) for x, y in zip(a, b, strict=True))


def _pandas_rows(how: Comparison, a: list[Any], b: list[Any]) -> bool:
    if _pandas_columns(how, a, b):
        return True
    left, right = matching_orders([_pandas_cells(c) for c in a], [_pandas_cells(c) for c in b])
    return _pandas_columns(how, [c.take(left) for c in a], [c.take(right) for c in b])


def _pandas_cells(array: Any) -> NDArray[Any]:
    if hasattr(array, "asi8"):
        return np.asarray(array.asi8)
    if library_of(type(array)) == "geopandas":
        return np.asarray(array.bounds @ np.sqrt([2, 3, 5, 7]))  # one number for where each lies
    if array.dtype.kind == "f":
        return np.asarray(array.to_numpy(float, na_value=np.nan))
    if type(array) is sys.modules["pandas"].arrays.NumpyExtensionArray:
        return np.asarray(array)
    return np.where(array.isna(), np.asarray(None), np.asarray(array.astype(object)))


def _indexes(how: Comparison, a: Any, b: Any) -> bool:
    pd = sys.modules["pandas"]
    if len(a) != len(b) or not how.same(list(a.names), list(b.names)):
        return False
    if not how.loose and (type(a) is not type(b) or getattr(a, "freq", None) != getattr(b, "freq", None)):
        return False
    if isinstance(a, pd.RangeIndex) and isinstance(b, pd.RangeIndex):
        return bool(a.equals(b))
    if not (isinstance(a, pd.MultiIndex) and isinstance(b, pd.MultiIndex)):
        return _pandas_arrays(how, a.array, b.array)
    for at in range(a.nlevels):
        coded_alike = np.array_equal(a.codes[at], b.codes[at]) and _indexes(how, a.levels[at], b.levels[at])
        if not (
            coded_alike or _pandas_arrays(how, a.get_level_values(at).array, b.get_level_values(at).array)
        ):
            return False
    return True


def _pandas_arrays(how: Comparison, a: Any, b: Any) -> bool:
    pd = sys.modules["pandas"]
    if type(a) is not type(b) or len(a) != len(b):
        return False
    if isinstance(a, pd.Categorical):
        if a.ordered != b.ordered:
            return False
        if how.loose and not a.ordered and a.dtype == b.dtype:  # Categories often come in row order.
            b = b.reorder_categories(a.categories)
        return _indexes(how, a.categories, b.categories) and np.array_equal(a.codes, b.codes)
    if a.dtype != b.dtype:
        return False
    if isinstance(a, pd.arrays.ArrowExtensionArray):
        return _arrow_columns(how, a.__arrow_array__(), b.__arrow_array__())
    if isinstance(a, pd.arrays.IntervalArray):
        return _indexes(how, a.left, b.left) and _indexes(how, a.right, b.right)
    if isinstance(a, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray | pd.arrays.PeriodArray):
        return np.array_equal(a.asi8, b.asi8)
    if isinstance(a, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        left, right = (x.to_numpy(x.dtype.numpy_dtype, na_value=False) for x in (a, b))
        return np.array_equal(a.isna(), b.isna()) and _arrays(how, left, right)
    if isinstance(a, pd.arrays.SparseArray) and a.sp_index.equals(b.sp_index):
        return _arrays(how, a.sp_values, b.sp_values)
    if library_of(type(a)) == "geopandas":
        return bool(a.crs == b.crs) and _geometries(how, np.asarray(a), np.asarray(b))
    return _arrays(how, np.asarray(a), np.asarray(b))


def _geometries(how: Comparison, a: Any, b: Any) -> bool:
    """A union of the same shapes in another order starts at another corner."""
    shapely = sys.modules["shapely"]
    equal = (shapely.get_type_id(a) == shapely.get_type_id(b)) & (shapely.to_wkb(a) == shapely.to_wkb(b))
    if how.loose and not np.all(equal):
        noise = NOISE * np.abs(shapely.bounds(a)).max(axis=-1)
        equal |= shapely.equals_exact(shapely.normalize(a), shapely.normalize(b), noise)
    return bool(np.all(equal))


def _polars(how: Comparison, a: Any, b: Any) -> bool:
    pl = sys.modules["polars"]
    if isinstance(a, pl.Series):
        return a.name == b.name and _polars_columns(how, a, b)
    if not isinstance(a, pl.DataFrame):
        return bool(a == b)
    if a.shape != b.shape or a.columns != b.columns or a.dtypes != b.dtypes:
        return False
    if all(_polars_columns(how, x, y) for x, y in zip(a, b, strict=True)):
        return True
    if not how.loose:
        return False
    left, right = matching_orders([_polars_cells(c) for c in a], [_polars_cells(c) for c in b])
    return all(_polars_columns(how, x, y) for x, y in zip(a[left], b[right], strict=True))


def _polars_cells(column: Any) -> NDArray[Any]:
    if column.dtype.is_float():
        return np.asarray(column.to_numpy())
    if column.dtype.is_nested() or column.dtype == sys.modules["polars"].Object:
        return np.fromiter(column.to_list(), object, len(column))
    return np.asarray(column.hash().to_numpy())


def _polars_columns(how: Comparison, a: Any, b: Any) -> bool:
    if a.dtype != b.dtype or len(a) != len(b):
        return False
    if a.dtype == sys.modules["polars"].Object:
        return how.sequences(a.to_list(), b.to_list())
    if a.equals(b):
        return True
    if how.loose and a.dtype.is_float():
        return a.is_null().equals(b.is_null()) and _arrays(how, a.to_numpy(), b.to_numpy())
    return how.loose and "Float" in str(a.dtype) and how.sequences(a.to_list(), b.to_list())


def _arrow(how: Comparison, a: Any, b: Any) -> bool:
    pa = sys.modules["pyarrow"]
    if isinstance(a, pa.Array | pa.ChunkedArray):
        return _arrow_columns(how, a, b)
    if not isinstance(a, pa.Table | pa.RecordBatch):
        return bool(a == b)
    if a.shape != b.shape or not a.schema.equals(b.schema, check_metadata=not how.loose):
        return False
    if all(_arrow_columns(how, x, y) for x, y in zip(a.columns, b.columns, strict=True)):
        return True
    if not how.loose:
        return False
    left, right = matching_orders([_arrow_cells(c) for c in a.columns], [_arrow_cells(c) for c in b.columns])
    pairs = zip(a.columns, b.columns, strict=True)
    return all(_arrow_columns(how, _arrow_take(x, left), _arrow_take(y, right)) for x, y in pairs)


def _arrow_take(column: Any, order: NDArray[Any]) -> Any:
    viewed = str(column.type) in ("string_view", "binary_view")  # Arrow has no `take` for views.
    return (column.cast("large_binary") if viewed else column).take(order)


def _arrow_cells(column: Any) -> NDArray[Any]:
    types = sys.modules["pyarrow"].types
    whole = types.is_integer(column.type) and not column.null_count  # Nulls would turn it to floats.
    if whole or types.is_floating(column.type) or types.is_timestamp(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return np.fromiter(column.to_pylist(), object, len(column))


def _arrow_columns(how: Comparison, a: Any, b: Any) -> bool:
    types = sys.modules["pyarrow"].types
    if a.type != b.type or len(a) != len(b):
        return False
    if a.equals(b):
        return True
    # To Arrow, NaN differs from NaN, and equal values differ if their dictionaries do.
    if types.is_floating(a.type):
        return a.is_null().equals(b.is_null()) and _arrays(how, _arrow_cells(a), _arrow_cells(b))
    undecided = any(word in str(a.type) for word in ("float", "double", "dictionary"))
    return undecided and how.sequences(a.to_pylist(), b.to_pylist())

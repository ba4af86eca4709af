"""A column in memory. Its own library marks its rows where it can, and Python where it cannot."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from operator import ge, gt, le, lt
from typing import Any

import narwhals as nw
import narwhals.dependencies as libraries
import numpy as np
from numpy.typing import NDArray

from agentnb.checks.literals import Incomparable, Order, is_ordered, limit, members
from agentnb.checks.masks import Mask, any_of, negate, without
from agentnb.checks.patterns import NotPortable, portable
from agentnb.values.scalars import is_number, plain
from agentnb.values.table import Codes, Column

_LEFT_TO_PYTHON = (
    "object",
    "other",
    "category",
    "interval",
    "period",
    "time",
    "int128",
    "uint128",
    "float16",
)


def to_mask(series: nw.Series[Any]) -> Mask:
    """Null counts as False."""
    native = series.to_native()
    if libraries.is_pandas_series(native):
        plain_bools = native.dtype == np.dtype(bool)
        mask = native.to_numpy() if plain_bools else native.to_numpy(dtype=bool, na_value=False)
        return bool(mask.any()) and mask
    if not series.any():
        return False
    series = series.fill_null(False) if series.null_count() else series
    return bool(series.all()) or (
        series.to_native() if libraries.is_polars_series(native) else series.to_numpy()
    )


class EagerColumn(Column):
    @cached_property
    def is_polars(self) -> bool:
        return libraries.is_polars_series(self.native)

    @cached_property
    def _is_numpy(self) -> bool:
        return self._is_pandas and isinstance(self.native.dtype, np.dtype)

    @cached_property
    def is_simple(self) -> bool:
        """Whether its library compares its values as Python would."""
        sparse = self.native_dtype.startswith("Sparse")
        return not sparse and self.dtype not in _LEFT_TO_PYTHON and is_ordered(self.series.dtype)

    @cached_property
    def missing(self) -> Mask:
        if self._is_numpy and self.native.dtype.kind in "iub":
            return False
        if self._is_pandas:
            return bool(self.nulls.any()) and self.nulls
        nans = self.dtype.startswith("float") and to_mask(self.series.is_nan())
        mask = any_of([nans, bool(self.series.null_count()) and to_mask(self.series.is_null())])
        return self.nulls if mask is True else mask

    @cached_property
    def values(self) -> nw.Series[Any]:
        """The column to compute with: NaN is null, and a category is its value."""
        native = self.native
        if self.dtype == "category" and self._is_pandas:
            native = libraries.get_pandas().Series(np.asarray(native), native.index)
        elif self.dtype == "category":
            native = native.cast(str) if self.is_polars else native.cast(native.type.value_type)
        elif self.dtype.startswith("float") and not self._is_numpy and self.missing is not False:
            if self._is_pandas:
                native = libraries.get_pandas().Series(self.floats, native.index, dtype=self.dtype)
            elif self.is_polars:
                native = native.fill_nan(None)
            else:
                pa = libraries.get_pyarrow()
                native = pa.chunked_array([pa.array(native.to_numpy(), from_pandas=True)])
        series: nw.Series[Any] = nw.from_native(native, series_only=True)
        return series

    @cached_property
    def physical(self) -> nw.Series[Any]:
        """A simple column in the form that `limit` gives. What it holds where it is null means nothing."""
        native, dtype = self.native, self.series.dtype
        if dtype == nw.Boolean:
            return self.series.fill_null(False).cast(nw.Int8)
        if self.is_polars:
            native = native.to_physical() if dtype.is_temporal() else native
        elif dtype.is_temporal() and self._is_pandas and hasattr(native.array, "asi8"):
            native = libraries.get_pandas().Series(native.array.asi8, copy=False)
        elif dtype.is_temporal():
            native = self.arrow.cast("date32").cast("int32") if dtype == nw.Date else self.arrow.cast("int64")
        elif not self._is_pandas or dtype == nw.Decimal:
            native = self.arrow
        series: nw.Series[Any] = nw.from_native(native, series_only=True)
        return series

    @cached_property
    def arrow(self) -> Any:
        """The values as a chunked array. Raises ValueError or TypeError if Arrow cannot hold them."""
        import pyarrow as pa

        held = self.values.to_native()
        held = pa.array(held, from_pandas=True) if self._is_pandas else held
        held = held.to_arrow() if self.is_polars else held
        held = held if isinstance(held, pa.ChunkedArray) else pa.chunked_array([held])
        return held.cast("large_string") if str(held.type) in ("string", "string_view") else held

    @cached_property
    def in_arrow(self) -> bool:
        with suppress(TypeError, ValueError, NotImplementedError, OverflowError):
            return self.arrow is not None
        return False

    @cached_property
    def codes(self) -> Codes:
        """An integer for each row, equal where the values are, rising in order of first appearance."""
        arrow_floats = self.dtype.startswith("float") and not self._is_numpy
        if self._is_pandas and (self.is_simple or self.dtype == "category") and not arrow_floats:
            return np.asarray(self.native.factorize(use_na_sentinel=False)[0])
        return hash_codes(self.arrow) if self.is_simple else self.encoded[1]

    def take(self, rows: Any) -> "EagerColumn":
        """Keep the rows at these positions, or those that this array marks."""
        marks = not isinstance(rows, np.ndarray) or rows.dtype == bool
        rows = rows if self.is_polars else np.asarray(rows)
        if self._is_pandas:
            kept = libraries.get_pandas().Series(self.native.array[rows], dtype=self.native.dtype, copy=False)
        elif self.is_polars:
            kept = self.native.filter(type(self.native)(rows)) if marks else self.native.gather(rows)
        else:
            held = self.arrow if self.native_dtype == "string_view" else self.native
            kept = held.filter(rows) if marks else held.take(rows)
        return EagerColumn(self.label, kept)

    def test(self, passes: Callable[[Any], object]) -> Mask:
        """Mark the rows that are not null and whose value passes, as Python judges it."""

        def marked(value: Any) -> object:
            return value is not None and passes(value)

        if self.dtype == "category" and self._is_pandas:
            verdicts = [bool(marked(plain(value))) for value in self.native.cat.categories.tolist()]
            if not any(verdicts):
                return False
            return np.array([*verdicts, False])[self.native.array.codes]
        if self.dtype == "category" and self.is_polars:
            hits = [value for value in self.native.unique().to_list() if marked(value)]
            return bool(hits) and to_mask(self.series.is_in(hits))
        return self.where(marked)

    @cached_property
    def _extremes(self) -> tuple[Any, Any]:
        if self._is_numpy and self.native.dtype.kind in "iuf":
            held = self.native.to_numpy()
            return np.fmin.reduce(held).item(), np.fmax.reduce(held).item()
        return plain(self.physical.min()), plain(self.physical.max())

    def outside(self, ends: Sequence[tuple[Order, Any]]) -> Mask | None:
        """The rows beyond a lower and an upper bound, if the library can find them in one pass."""
        if not (self.is_polars and self.is_simple and len(ends) == 2):
            return None
        with suppress(Incomparable):
            low, high = edges = [limit(self.series.dtype, order, bound) for order, bound in ends]
            if all(type(edge) in (int, float) for edge in edges):
                sides = {(lt, gt): "both", (lt, ge): "left", (le, gt): "right", (le, ge): "none"}
                inside = self.physical.to_native().is_between(low, high, sides[ends[0][0], ends[1][0]])
                beyond = False if inside.all() else ~inside.fill_null(True)
                # polars puts NaN above every bound, so only those rows need searching for one.
                if not inside.null_count() and (beyond is False or self.take(beyond).missing is False):
                    vars(self)["missing"] = False
                return self._known(beyond)
        return None

    def against(self, order: Order, other: "EagerColumn") -> Mask | None:
        """Compare two polars columns of floats in numpy, where NaN needs no pass of its own to be false."""
        columns = self, other
        if not all(c.is_polars and c.dtype == "float64" and c.native.n_chunks() == 1 for c in columns):
            return None
        mask = order(*(column.native.to_numpy() for column in columns))
        return bool(mask.all()) or mask

    def beyond(self, order: Order, bound: Any) -> Mask:
        """`compare`, for a bound that few rows should pass: the extremes may show that none does."""
        if self.is_simple and len(self.native) and not (self._is_pandas and self.dtype == "str"):
            with suppress(Incomparable):
                edge = limit(self.series.dtype, order, bound)
                extreme = self._extremes[order not in (lt, le)]
                if not isinstance(edge, bool) and (extreme is None or not order(extreme, edge)):
                    return False
        return self.compare(order, bound)

    def compare(self, order: Order, value: Any) -> Mask:
        """Raises Incomparable, with the rows that cannot be compared and their type's name."""
        if self.is_simple:
            with suppress(Incomparable):
                edge = limit(self.series.dtype, order, value)
                return self._known(edge if isinstance(edge, bool) else to_mask(order(self.physical, edge)))
        refused: list[str] = []

        def holds(held: Any) -> Any:
            try:
                return order(held, value)
            except (TypeError, ValueError):  # pandas 2 raises the latter for periods of another length
                refused[:] = [type(held).__name__]
                return True

        mask = self.where(lambda held: held is not None and holds(held))
        if refused:
            raise Incomparable(mask, refused[0])
        return mask

    def _known(self, mask: Mask) -> Mask:
        return mask is not False and without(mask, self.missing)

    def is_in(self, values: Collection[Any]) -> Mask:
        if not self.is_simple or self.dtype == "decimal":
            return self.test(set(values).__contains__)
        held = members(self.series.dtype, values)
        if len(held) == 1:
            return self._known(to_mask(self.physical == held[0]))
        if self.dtype.startswith("float") and 0 in held:
            held += [0.0, -0.0]  # Arrow tells them apart
        return bool(held) and self._known(to_mask(self.physical.is_in(held)))

    def not_in(self, values: Collection[Any]) -> Mask:
        if self.dtype == "category":
            allowed = set(values)
            return self.test(lambda value: value not in allowed)
        return self._known(negate(self.is_in(values)))

    def mismatches(self, pattern: re.Pattern[str]) -> Mask:
        if self.dtype == "str":
            # ValueError is for text that is not UTF-8, and for a pattern too large for the library.
            refusals = [libraries.get_polars().exceptions.ComputeError] if self.is_polars else []
            with suppress(NotPortable, ValueError, *refusals):
                text = self.series if self.is_polars else nw.from_native(self.arrow, series_only=True)
                return to_mask(~text.str.contains(portable(pattern)))
        return self.test(lambda value: not (isinstance(value, str) and pattern.fullmatch(value)))

    @property
    def non_numbers(self) -> Mask:
        if self.is_simple and (self.series.dtype.is_numeric() or self.dtype == "bool"):
            return False
        return self.test(lambda value: not (is_number(value) or isinstance(value, bool)))

    def numbers(self) -> NDArray[np.float64]:
        """A column of numbers as floats, with 0 for null."""
        if self.is_simple and self.dtype.startswith(("int", "uint", "float")):
            floats = self._as_floats()
            return floats if self.missing is False else np.where(self.nulls, 0, floats)
        if self.dtype == "decimal":
            return np.asarray(self.arrow.cast("float64").fill_null(0).to_numpy())
        values, codes = self.encoded
        return np.array([float(value or 0) for value in values])[codes]

    def total(self) -> float:
        """The sum in floats, since integers would overflow in silence."""
        total = math.nan
        with np.errstate(all="ignore"):
            if self._is_numpy and self.native.dtype.kind in "iufb":
                total = float(self.native.to_numpy().sum(dtype=np.float64))
            elif self.dtype == "float64" and not self._is_pandas:
                total = float(self.series.sum())
            elif self.is_polars and self.native.dtype.is_integer():  # a cast would copy the column
                total = float(round((self.native.mean() or 0) * self.native.count()))
            return float(self.numbers().sum()) if math.isnan(total) else total

    def extremes(self) -> list[Any]:
        """The least and greatest value, if floats hold the column exactly."""
        exact = self.is_simple and self.dtype.startswith(("int", "uint", "float"))
        if exact and (self.dtype.startswith("float") or max(map(abs, self._extremes)) < 2**53):
            return [extreme + 0 for extreme in self._extremes]  # which makes -0.0 into 0.0
        return []

    def steps(self) -> tuple[Mask, Mask, Mask, Mask]:
        """Mark the rows that fall from the row before, that rise, that turn null, and that cease to be."""
        if len(self.native) < 2:
            return False, False, False, False
        after_null = self.missing is not False and np.append(False, self.nulls[:-1])
        if self.is_simple and not self._is_pandas:
            held: Any = self.physical
        elif self.is_simple and self.dtype in ("str", "decimal"):
            held = nw.from_native(self.arrow, series_only=True)
        elif self.is_simple:
            held = (self.physical.fill_null(0) if not self._is_numpy else self.physical).to_numpy()
        else:
            held = self._ranks()
        marks = []
        for order in lt, gt:
            step = order(held[1:], held[:-1])
            step = bool(step.any()) and step if isinstance(step, np.ndarray) else to_mask(step)
            step = step is not False and np.append(False, np.broadcast_to(step, len(held) - 1))
            marks.append(without(self._known(step), after_null))
        to_null = self.missing is not False and np.append(False, self.nulls[1:] & ~self.nulls[:-1])
        return marks[0], marks[1], to_null, self._known(after_null)

    def is_sorted(self, descending: bool) -> bool:
        """A quick test by the library. False leaves the question open."""
        if not self.is_simple or self.missing is not False:
            return False
        if self.is_polars:
            return bool(self.native.is_sorted(descending=descending))
        if not self._is_numpy or self.dtype == "str":
            return False
        held = self.physical.to_numpy()
        return not (gt if descending else lt)(held[1:], held[:-1]).any()

    def _ranks(self) -> Codes:
        """Raises TypeError if the values have no order."""
        values, codes = self.encoded
        order = self.order or sorted(value for value in values if value is not None)
        rank = {value: place for place, value in enumerate(order)}
        return np.array([rank.get(value, 0) for value in values], dtype=np.intp)[codes]


def hash_codes(array: Any) -> Codes:
    """Number the distinct values of a chunked array in order of appearance."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_floating(array.type):
        array = pc.add(array, 0.0)  # -0.0 has a hash of its own
    chunks = array.dictionary_encode(null_encoding="encode").chunks
    return np.concatenate([np.empty(0, np.intp), *(chunk.indices.to_numpy() for chunk in chunks)])

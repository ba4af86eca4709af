"""A table's columns in a few Arrow types, so that pandas and polars are compared alike."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentnb.text.phrases import encodable
from agentnb.values.scalars import is_null
from agentnb.values.table import Column, Table

Rows = NDArray[np.int64]
_KINDS = {"int": "number", "uint": "number", "float": "number", "decimal": "number", "bool": "flag"}
_NUMERIC = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean


class Cells:
    """One column. Its kind is "number", "text", "date", "flag" or "other"."""

    def __init__(self, column: Column) -> None:
        self.label, self._column = "index" if column.label is None else str(column.label), column

    @cached_property
    def nulls(self) -> NDArray[np.bool_]:
        return self._column.nulls

    @cached_property
    def kind(self) -> str:
        dtype = self._column.dtype
        if dtype in ("category", "object"):
            held = pa.string() if self._arrow is None else self._arrow.type
            return "date" if _is_date(held) else "number" if _is_number(held) else "text"
        if dtype == "str":
            return "text"
        return "date" if dtype.startswith("date") else _KINDS.get(dtype.rstrip("0123456789"), "other")

    @cached_property
    def array(self) -> Any:
        """Numbers as floats, dates as their clock reads, and all else as text."""
        array = self._arrow
        if array is None:
            return _as_text(self._column.native)
        if _is_date(array.type):
            array = pc.local_timestamp(array) if getattr(array.type, "tz", None) else array
            return array.cast(pa.timestamp("us"), safe=False)
        if _is_number(array.type):
            return pc.if_else(pa.array(self.nulls), None, array.cast(pa.float64(), safe=False))
        if (
            pa.types.is_nested(array.type)
            or pa.types.is_binary(array.type)
            or isinstance(array.type, pa.BaseExtensionType)
        ):
            return _as_text(self._column.series.to_list())
        return array.cast(pa.large_string())

    @cached_property
    def exact(self) -> Any:
        """As `array`, but whole numbers stay whole, since a float cannot tell large ids apart."""
        is_whole = self._arrow is not None and pa.types.is_integer(self._arrow.type)
        return self._arrow.cast(pa.int64(), safe=False) if is_whole else self.array

    @cached_property
    def _arrow(self) -> Any:
        """The values as Arrow holds them, or None if it cannot."""
        try:
            array = self._column.series.to_arrow()
        except (TypeError, ValueError, OverflowError):  # cells of several types
            return None
        if not pa.types.is_dictionary(array.type):
            return array
        is_binned = isinstance(array.type.value_type, pa.BaseExtensionType)  # by `pd.cut`
        return None if is_binned else array.cast(array.type.value_type)

    @cached_property
    def instants(self) -> Any:
        """Dates with a time zone, in UTC. None for any other column."""
        is_zoned = self._column.dtype == "datetime with time zone"
        return (
            self._column.series.to_arrow().cast(pa.timestamp("us", "UTC"), safe=False) if is_zoned else None
        )


def _is_date(held: Any) -> bool:
    return bool(pa.types.is_timestamp(held) or pa.types.is_date(held))


def _is_number(held: Any) -> bool:
    return any(is_a(held) for is_a in _NUMERIC)


def _as_text(cells: Iterable[Any]) -> Any:
    return pa.array([None if is_null(cell) else encodable(str(cell)) for cell in cells], pa.large_string())


def columns_of(table: Table) -> list[Column]:
    """List its columns, after any index that is more than row numbers."""
    return [*table.index_columns(), *map(table.at, range(len(table.labels)))]


def codes(left: Sequence[Any], right: Sequence[Any]) -> tuple[Rows, Rows]:
    """Number the combinations in the left arrays' rows. A right row gets the same, or else -1."""
    ours, theirs = np.zeros(len(left[0]), np.int64), np.zeros(len(right[0]), np.int64)
    for mine, yours in zip(left, right, strict=True):
        distinct = pc.unique(mine)
        own, other = (pc.index_in(a, distinct).fill_null(-1).to_numpy() for a in (mine, yours))
        combined = pa.array(ours * len(distinct) + own)
        wanted = pa.array(np.where((theirs < 0) | (other < 0), -1, theirs * len(distinct) + other))
        distinct = pc.unique(combined)
        ours, theirs = (
            pc.index_in(a, distinct).fill_null(-1).to_numpy().astype(np.int64) for a in (combined, wanted)
        )
    return ours, theirs


def spread(rows: Rows, most: int) -> Rows:
    return rows[:: max(1, -(-len(rows) // most))]

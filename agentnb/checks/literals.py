"""Turn a value in a check into one of a column's own type, so that no library rounds or coerces it."""

import datetime as dt
import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from fractions import Fraction
from operator import ge, gt, le, lt
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dtypes import DType

Order = Callable[[Any, Any], Any]

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH = dt.datetime(1970, 1, 1)


class Incomparable(Exception):
    """The column's library cannot compare its values with this one."""


def limit(dtype: DType, order: Order, value: Any, has_scale: bool = True) -> Any:
    """What to compare with in place of `value`, or True or False if all values compare alike.

    Dates, datetimes and durations become whole numbers of the column's unit.
    """
    if dtype == nw.String and isinstance(value, str):
        return value
    if dtype == nw.Time and isinstance(value, dt.time) and not value.tzinfo:
        return value
    number, upwards = _as_number(dtype, value), order in (lt, ge)
    if dtype.is_float():
        return _nearest_float(np.float32 if dtype == nw.Float32 else np.float64, number, upwards)
    if isinstance(dtype, nw.Decimal) and not (has_scale and hasattr(dtype, "scale")):  # old narwhals lacks it
        return Decimal(str(number))
    scale = dtype.scale if isinstance(dtype, nw.Decimal) else 0
    least, most = _whole_range(dtype)
    if number not in (math.inf, -math.inf):
        number = (math.ceil if upwards else math.floor)(Fraction(number) * 10**scale)
    if not least <= number <= most:
        return (number > most) == (order in (lt, le))
    return Decimal(f"{number}e-{scale}") if isinstance(dtype, nw.Decimal) else number


def members(dtype: DType, values: Iterable[Any], has_scale: bool = True) -> list[Any]:
    """Those of the values that the column can hold, in the form that `limit` gives."""
    found = []
    for value in values:
        try:
            above, below = limit(dtype, ge, value, has_scale), limit(dtype, gt, value, has_scale)
        except Incomparable:
            continue
        if above == below and not isinstance(above, bool):
            found.append(above)
    return found


def is_ordered(dtype: DType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (nw.String, nw.Boolean)


def _as_number(dtype: DType, value: Any) -> Any:
    if (dtype.is_numeric() or dtype == nw.Boolean) and isinstance(value, int | float | Decimal):
        return value
    if isinstance(value, dt.datetime):
        if isinstance(dtype, nw.Datetime) and bool(dtype.time_zone) == bool(value.tzinfo):
            clock = dt.datetime.combine(value.date(), value.time())
            since = clock - _EPOCH - (value.utcoffset() or dt.timedelta())
            return _in_unit(since, getattr(value, "nanosecond", 0), dtype.time_unit)
    elif isinstance(value, dt.date) and dtype == nw.Date:
        return (value - _EPOCH.date()).days
    elif isinstance(value, dt.timedelta) and isinstance(dtype, nw.Duration):
        return _in_unit(value, getattr(value, "nanoseconds", 0), dtype.time_unit)
    raise Incomparable


def _in_unit(span: dt.timedelta, nanoseconds: int, unit: str) -> Fraction:
    microseconds = (span.days * 86_400 + span.seconds) * 10**6 + span.microseconds
    return Fraction(microseconds * 1000 + nanoseconds, _NANOSECONDS[unit])


def _nearest_float(kind: Any, number: Any, upwards: bool) -> float:
    with np.errstate(over="ignore"):
        near = kind(number)
    if float(near) < number if upwards else float(near) > number:
        near = np.nextafter(near, kind(math.inf if upwards else -math.inf))
    return float(near)


def _whole_range(dtype: DType) -> tuple[int, int]:
    if isinstance(dtype, nw.Decimal):
        return 1 - 10**dtype.precision, 10**dtype.precision - 1
    if dtype == nw.Boolean:
        return 0, 1
    bits = int(type(dtype).__name__.partition("Int")[2] or 64)
    return (0, 2**bits - 1) if dtype.is_unsigned_integer() else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

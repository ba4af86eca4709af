"""Give a single value one form to be compared in, and one to be shown in."""

import datetime as dt
import sys
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any

import numpy as np

from agentnb.standins.proxy import StandIn
from agentnb.text.phrases import clip

_CLEARER_AS_STR = (np.number, np.bool_, np.datetime64, dt.date, dt.time, dt.timedelta)


class _Struct(frozenset[tuple[Any, Any]]):
    """This stands for a dict, and can be hashed."""


def is_null(value: Any) -> bool:
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    if isinstance(value, Decimal):
        return value.is_nan()
    pandas = sys.modules.get("pandas")  # which another thread may be halfway through importing
    return value is None or value is getattr(pandas, "NA", None) or value is getattr(pandas, "NaT", None)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def plain(value: Any) -> Any:
    """Return the value as hashable Python, whichever library held it. Every kind of null becomes None."""
    if type(value) in (str, int):
        return value
    if is_null(value):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        return _with_nanoseconds(value)
    if isinstance(value, dt.datetime):
        return _at_fixed_offset(value)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return value.item()
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return _Struct((key, plain(item)) for key, item in value.items())
    if isinstance(value, set):
        return frozenset(value)
    return value if isinstance(value, Hashable) else repr(value)


def _with_nanoseconds(value: Any) -> Any:
    """numpy would give a bare int. Only pandas has a Python value that holds them, which pyarrow gives."""
    import pyarrow as pa

    with suppress(ValueError, NotImplementedError):
        return pa.scalar(value).as_py()
    return value.astype(f"{value.dtype.kind}8[us]").item()


def _at_fixed_offset(moment: dt.datetime) -> dt.datetime:
    """Within one zone Python compares the clock's reading, which repeats when clocks go back."""
    if isinstance(moment.tzinfo, dt.timezone | None) or (offset := moment.utcoffset()) is None:
        return moment
    if hasattr(moment, "nanosecond"):
        return moment.astimezone(dt.timezone(offset))
    return dt.datetime.combine(moment.date(), moment.time(), dt.timezone(offset))


def show(value: Any, width: int = 40) -> str:
    """Write one line of at most `width` characters, without building the repr of a huge container."""
    if width < 4:
        return "…"
    if is_null(value):
        return "null"
    if isinstance(value, StandIn):
        return clip(f"<{value.__reference__.description.label}>", width)
    if isinstance(value, _CLEARER_AS_STR) or type(value).__name__ in ("Interval", "Period"):
        return clip(str(value), width)
    if isinstance(value, str | bytes):
        text = repr(plain(value[:width]))
        return text if len(text) <= width else text[: width - 2] + "…" + text[-1]
    if isinstance(value, Mapping | _Struct):
        pairs = value.items() if isinstance(value, Mapping) else value
        return _enclose("{}", (f"{show(k, width // 2)}: {show(v, width * 2 // 3)}" for k, v in pairs), width)
    if isinstance(value, list | tuple | set | frozenset) or (isinstance(value, np.ndarray) and value.ndim):
        brackets = "()" if isinstance(value, tuple) else "{}" if isinstance(value, set | frozenset) else "[]"
        return _enclose(brackets, (show(item, width * 2 // 3) for item in value), width)
    try:
        shape = getattr(value, "shape", None)
        text = f"<{type(value).__name__} {shape}>" if isinstance(shape, tuple) and shape else repr(value)
    except Exception:  # the user's own __repr__
        text = f"<{type(value).__name__}>"
    return clip(" ".join(text[: width * 4].split()), width)


def listing(values: Iterable[Any], most: int = 12) -> str:
    shown = [show(value) for value in islice(values, most + 1)]
    return ", ".join(shown if len(shown) <= most else [*shown[:most], "…"])


def _enclose(brackets: str, parts: Iterable[str], width: int) -> str:
    text = ""
    for part in parts:
        text += f", {part}" if text else part
        if len(text) > width:
            break
    return brackets[0] + clip(text, width - 2) + brackets[1]

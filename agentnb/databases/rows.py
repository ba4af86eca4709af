"""Rows on their way into the sandbox. They go by pickle, so each value is the one that the driver made."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import cloudpickle

# Into and out of a form that pickle writes several times as fast.
_QUICKER: dict[type, tuple[Any, Any]] = {Decimal: (str, Decimal), date: (date.toordinal, date.fromordinal)}


class Column(NamedTuple):
    """As in a cursor's `description`."""

    name: str
    type_code: Any = None
    display_size: Any = None
    internal_size: Any = None
    precision: Any = None
    scale: Any = None
    null_ok: Any = None


def pack(rows: Sequence[Any]) -> bytes:
    """Column by column, which is twice as quick, unless a row is more than a tuple."""
    is_plain = bool(rows) and type(rows[0]) is tuple and len(rows[0]) > 0
    parts = [_column(cells) for cells in zip(*rows, strict=True)] if is_plain else list(rows)
    try:
        return pickle.dumps((is_plain, parts), protocol=5)
    except (TypeError, pickle.PicklingError, AttributeError):  # it has a view of bytes, or a made-up class
        _Pickler(file := io.BytesIO(), protocol=5).dump((is_plain, parts))
        return file.getvalue()


def unpack(parts: Iterable[bytes]) -> Iterator[Any]:
    """For the sandbox, and for what the kernel itself has packed."""
    for is_plain, items in map(pickle.loads, parts):
        yield from zip(*items, strict=True) if is_plain else items


def _column(cells: Sequence[Any]) -> object:
    kind = type(next(filter(None, cells), None))
    if kind not in _QUICKER or not set(map(type, cells)) <= {kind, type(None)}:
        return cells
    there, back = _QUICKER[kind]
    return _Converted(back, _each(there, cells))


class _Converted(NamedTuple):
    """It is unpickled as the cells that `back` makes."""

    back: Callable[[Any], object]
    cells: list[object]

    def __reduce__(self) -> tuple[Any, ...]:
        return _each, (self.back, self.cells)


def _each(convert: Callable[[Any], object], cells: Sequence[object]) -> list[object]:
    return [None if cell is None else convert(cell) for cell in cells]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if type(value) is memoryview:
            return _view, (value.tobytes(), value.format)
        return super().reducer_override(value)


def _view(data: bytes, format: Any) -> memoryview:
    return memoryview(data).cast(format)

"""Rows on their way into the sandbox. They go by pickle, so each value is the one that the driver made."""

import io
import pickle
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import cloudpickle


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


def _column(cells: Sequence[object]) -> object:
    if type(next(filter(None, cells), None)) is Decimal and set(map(type, cells)) <= {Decimal, type(None)}:
        return _Decimals([None if cell is None else str(cell) for cell in cells])
    return cells


class _Decimals(NamedTuple):
    texts: list[str | None]

    def __reduce__(self) -> tuple[Any, ...]:
        return _decimals, (self.texts,)


def _decimals(texts: list[str | None]) -> list[Decimal | None]:
    return [None if text is None else Decimal(text) for text in texts]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if type(value) is memoryview:
            return _view, (value.tobytes(), value.format)
        return super().reducer_override(value)


def _view(data: bytes, format: Any) -> memoryview:
    return memoryview(data).cast(format)

"""A table's cells can hold anything, so its comparison calls back to that of plain values through this."""

from collections.abc import Sequence
from typing import Any, Protocol

NOISE = 1e-9  # the relative difference between the floats of two honest runs


class Comparison(Protocol):
    @property
    def loose(self) -> bool: ...

    def equal(self, a: Any, b: Any) -> bool: ...

    def same(self, a: object, b: object) -> bool: ...

    def sequences(self, a: Sequence[Any], b: Sequence[Any]) -> bool: ...

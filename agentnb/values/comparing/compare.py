"""Decide whether two values are the same, or differ only as two honest runs of one program can."""

import cmath
import datetime as dt
import io
import pickle
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from agentnb.values.codec.registry import base_codec, codec_of, library_of, plain
from agentnb.values.comparing.comparison import NOISE
from agentnb.values.introspect import is_a
from agentnb.values.jupysql.results import is_result
from agentnb.values.lazy.tables import engine_of, snapshot_of

_TABLES = {
    "pandas": ("DataFrame", "Series"),
    "polars": ("DataFrame", "Series"),
    "pyarrow": ("Table", "RecordBatch", "Array", "ChunkedArray"),
}
_EXACT_SCALARS = frozenset({type(None), bool, int, str, bytes})
_SIMPLE_SCALARS = frozenset({dt.date, dt.datetime, dt.time, dt.timedelta, dt.timezone, Decimal})
_MANY = 100  # items, from which comparing their pickles is faster


def same(a: object, b: object) -> bool:
    """Compare exactly, with types, dtypes, labels and order. NaN equals NaN.

    What is not data only equals itself, and so does a lazy table that has not been collected.
    """
    return _Comparison(loose=False).decide(a, b)


def alike(a: object, b: object) -> bool:
    """Compare, ignoring float noise and the order of a table's rows, a labelled series or a dict's keys."""
    return _Comparison(loose=True).decide(a, b)


def is_table(value: object) -> bool:
    """Say whether it is a data library's frame, series or array, which may be lazy, or a `%sql` result."""
    if is_a(value, "numpy", "ndarray"):
        return bool(sys.modules["numpy"].ndarray.ndim.__get__(value))
    if engine_of(value) or is_result(value):
        return True
    return any(is_a(value, library, *names) for library, names in _TABLES.items())


def is_data(value: object) -> bool:
    """Say whether `encode` handles this type. It may still refuse something inside."""
    return codec_of(type(value)) is not None or base_codec(type(value)) is not None


@dataclass(frozen=True)
class _Comparison:
    loose: bool
    same = staticmethod(same)

    def decide(self, a: object, b: object) -> bool:
        try:
            return self.equal(a, b)
        except Exception:  # Values that cannot be compared, such as cycles, are not known to be equal.
            return False

    def equal(self, a: Any, b: Any) -> bool:
        if a is b:
            return True
        if library_of(type(a)) == library_of(type(b)) == "pytz":
            return str(a) == str(b)
        if type(a) is not type(b) or not is_data(a):
            return False
        a, b = plain(a), plain(b)
        if isinstance(a, float | complex):
            return self.numbers(a, b)
        if isinstance(a, dt.datetime | dt.time):
            zones = self.zones(a.tzinfo, b.tzinfo)
            units = getattr(a, "unit", None) == getattr(b, "unit", None)
            return zones and units and a.fold == b.fold and a.isoformat() == b.isoformat()
        if engine_of(a):
            left, right = snapshot_of(a), snapshot_of(b)
            return bool(left and right and left.types == right.types and self.equal(left.table, right.table))
        if library_of(type(a)) in ("numpy", "pandas", "geopandas", "shapely", "polars", "pyarrow"):
            from agentnb.values.comparing.compare_tables import equal_in_library

            return equal_in_library(self, a, b)
        if library_of(type(a)) == "scipy":
            a, b = a.tocoo(), b.tocoo()
            return all(
                self.equal(getattr(a, part), getattr(b, part)) for part in ("shape", "row", "col", "data")
            )
        if isinstance(a, list | tuple | deque):
            return self.sequences(a, b)
        if isinstance(a, dict):
            return self.mappings(a, b)
        if isinstance(a, set | frozenset):
            return self.unordered([(item, None) for item in a], [(item, None) for item in b])
        if isinstance(a, Decimal):
            return a.as_tuple() == b.as_tuple() or (self.loose and a == b)
        return bool(a == b)

    def numbers(self, a: complex, b: complex) -> bool:
        if self.loose and cmath.isclose(a, b, rel_tol=NOISE):
            return True
        return all(x == y or (x != x and y != y) for x, y in ((a.real, b.real), (a.imag, b.imag)))

    def zones(self, a: dt.tzinfo | None, b: dt.tzinfo | None) -> bool:
        return type(a) is type(b) and str(a) == str(b)

    def sequences(self, a: Sequence[Any], b: Sequence[Any]) -> bool:
        if len(a) != len(b):
            return False
        kinds = list(map(type, a))
        if kinds != list(map(type, b)):
            return False
        if _EXACT_SCALARS.issuperset(kinds):
            return a == b
        if len(a) >= _MANY and (pickled := _pickled(a)) and pickled == _pickled(b):
            return True
        return all(
            x == y if kind in _EXACT_SCALARS else self.equal(x, y)
            for kind, x, y in zip(kinds, a, b, strict=True)
        )

    def mappings(self, a: dict[Any, Any], b: Any) -> bool:
        if isinstance(a, defaultdict) and a.default_factory is not b.default_factory:
            return False
        if self.loose and not isinstance(a, OrderedDict):
            return self.unordered(list(a.items()), list(b.items()))
        return self.sequences(list(a), list(b)) and self.sequences(list(a.values()), list(b.values()))

    def unordered(self, a: list[tuple[Any, Any]], b: list[tuple[Any, Any]]) -> bool:
        """Pairs are matched by key. Keys that no look-up finds, such as NaN, are matched in sorted order."""
        others = {pair[0]: pair for pair in b}
        unfound = []
        for pair in a:
            other = others.pop(pair[0], None)
            if other is None:
                unfound.append(pair)
            elif not (self.equal(pair[0], other[0]) and self.equal(pair[1], other[1])):
                return False
        return self.sequences(sorted(unfound, key=repr), sorted(others.values(), key=repr))


class _SimplePickler(pickle.Pickler):
    """Python's own containers and scalars never reach the override, and no other object's method is run."""

    def reducer_override(self, value: Any) -> Any:
        if (value if type(value) is type else type(value)) not in _SIMPLE_SCALARS:
            raise ValueError
        return NotImplemented


def _pickled(items: Sequence[Any]) -> bytes:
    """Return nothing unless equal bytes would prove two such sequences the same."""
    pickler = _SimplePickler(file := io.BytesIO(), protocol=5)
    pickler.fast = True  # so that it does not matter which equal parts are one object
    try:
        pickler.dump(items)
    except (ValueError, RecursionError):
        return b""
    return file.getvalue()

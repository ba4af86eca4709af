"""Encode the standard library's scalars and containers."""

import datetime as dt
import itertools
import math
import pathlib
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from agentnb.values.codec import json_list
from agentnb.values.codec.type_codec import TypeCodec, Unsupported, by_attributes, require
from agentnb.values.codec.zones import STANDARD_CODECS

_FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, list, tuple, set, dict, Counter)}
_MAX_FRACTION_BITS = 1 << 18  # Reducing a fraction takes quadratic time and cannot be interrupted.


def _pairs(mapping: dict[Any, Any]) -> list[Any]:
    return list(itertools.chain.from_iterable(mapping.items()))


def _dict(pairs: list[Any]) -> dict[Any, Any]:
    # A Python loop, so that keys chosen to collide cannot make decoding ignore an interrupt.
    mapping = {pairs[at]: pairs[at + 1] for at in range(0, len(pairs), 2)}
    require(2 * len(mapping) == len(pairs), "a key is repeated")
    return mapping


def _set(items: list[Any]) -> set[Any]:
    members = {item for item in items}  # noqa: C416  (interruptible, as above)
    require(len(members) == len(items), "a member is repeated")
    return members


def _entry(mapping: dict[Any, Any], position: int) -> str | None:
    key = list(mapping)[position // 2]
    return f"entry {key!r:.60}" if position % 2 and type(key) in (str, int) else None


def _mapping(kind: Any, items: Callable[[Any], Any]) -> TypeCodec:
    return TypeCodec(
        kind.__name__,
        kind,
        _pairs,
        lambda pairs: kind(_dict(pairs)),
        rest=object,
        place=_entry,
        plain=lambda value: kind(dict(iter(items(value)))),
    )


def _collection(kind: Any, join: Callable[[list[Any]], Any]) -> TypeCodec:
    return TypeCodec(
        kind.__name__, kind, list, join, rest=object, plain=lambda value: kind(kind.__iter__(value))
    )


def _split_defaultdict(mapping: defaultdict[Any, Any]) -> list[Any]:
    factory = mapping.default_factory
    if factory is not None and factory not in _FACTORIES.values():
        what = "a defaultdict with a factory of its own"
        raise Unsupported(what, what)
    return [factory and factory.__name__, *_pairs(mapping)]


def _fraction_terms(numerator: int, denominator: int) -> tuple[int, int]:
    if max(numerator.bit_length(), denominator.bit_length()) > _MAX_FRACTION_BITS:
        raise Unsupported(f"a fraction with terms of more than {_MAX_FRACTION_BITS} bits")
    return numerator, denominator


def _split_time(time: dt.time | dt.datetime) -> tuple[Any, ...]:
    return time.hour, time.minute, time.second, time.microsecond, time.tzinfo, time.fold


def _join_time(hour: int, minute: int, second: int, micro: int, zone: dt.tzinfo | None, fold: int) -> dt.time:
    return dt.time(hour, minute, second, micro, zone, fold=fold)


_TIME = (int, int, int, int, dt.tzinfo | None, int)

_PATHS: dict[str, Any] = {
    "path": type(pathlib.Path()),
    "posix-path": pathlib.PurePosixPath,
    "windows-path": pathlib.PureWindowsPath,
}
CODECS = [
    # JSON carries floats, strings and small integers itself. Their codecs are here for their subclasses.
    TypeCodec("int", int, lambda v: (hex(v),), lambda digits: int(digits, 16), (str,), plain=int.__int__),
    TypeCodec("float", float, lambda v: (v,), float, (float,), plain=float.__float__),
    by_attributes("nan", float, lambda: math.nan),
    TypeCodec("str", str, lambda v: (v,), str, (str,), plain=str.__str__),
    TypeCodec("bool", bool, lambda v: (v,), bool, (bool,)),
    by_attributes("none", type(None)),
    TypeCodec(
        "complex", complex, lambda v: (v.real, v.imag), complex, (float, float), plain=complex.__complex__
    ),
    TypeCodec("bytes", bytes, lambda v: (memoryview(v),), bytes, (memoryview,), plain=bytes.__bytes__),
    TypeCodec("bytearray", bytearray, lambda v: (memoryview(v),), bytearray, (memoryview,)),
    TypeCodec("decimal", Decimal, lambda v: (str(v),), Decimal, (str,), plain=Decimal),
    TypeCodec(
        "fraction",
        Fraction,
        lambda v: _fraction_terms(int(v.numerator), int(v.denominator)),
        lambda *terms: Fraction(*_fraction_terms(*terms)),
        (int, int),
        plain=lambda v: Fraction(*Fraction.as_integer_ratio(v)),
    ),
    by_attributes("range", range, start=int, stop=int, step=int),
    by_attributes("uuid", uuid.UUID, hex=str),
    *(TypeCodec(tag, kind, lambda v: (str(v),), kind, (str,)) for tag, kind in _PATHS.items()),
    TypeCodec(
        "date",
        dt.date,
        lambda v: (v.toordinal(),),
        dt.date.fromordinal,
        (int,),
        plain=lambda v: dt.date.fromordinal(dt.date.toordinal(v)),
    ),
    TypeCodec("time", dt.time, _split_time, _join_time, _TIME),
    TypeCodec(
        "datetime",
        dt.datetime,
        lambda v: (v.toordinal(), *_split_time(v)),
        lambda day, *time: dt.datetime.combine(dt.date.fromordinal(day), _join_time(*time)),
        (int, *_TIME),
        plain=lambda v: dt.datetime.combine(dt.datetime.date(v), dt.datetime.timetz(v)),
    ),
    TypeCodec(
        "timedelta",
        dt.timedelta,
        lambda v: (v.days, v.seconds, v.microseconds),
        dt.timedelta,
        (int, int, int),
        plain=dt.timedelta.__pos__,
    ),
    *STANDARD_CODECS,
    _collection(list, lambda items: items),
    json_list.CODEC,
    _collection(tuple, tuple),
    _collection(set, _set),
    _collection(frozenset, lambda items: frozenset(_set(items))),
    TypeCodec(
        "deque", deque, lambda v: (v.maxlen, list(v)), lambda n, items: deque(items, n), (int | None, list)
    ),
    _mapping(dict, dict.items),
    _mapping(Counter, dict.items),
    _mapping(OrderedDict, OrderedDict.items),
    TypeCodec(
        "defaultdict",
        defaultdict,
        _split_defaultdict,
        lambda factory, pairs: defaultdict(None if factory is None else _FACTORIES[factory], _dict(pairs)),
        (str | None,),
        rest=object,
        place=lambda mapping, position: _entry(mapping, position - 1),
    ),
]

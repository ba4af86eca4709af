"""A long list that JSON holds exactly is encoded in one call, which is several times faster than by item."""

import json
import math
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from agentnb.values.codec.type_codec import TypeCodec

_SHORTEST = 1000
_DEEPEST = 8
_MOST_PARTS = 2**24  # at one depth; a list that holds itself has no end of them
_KINDS = frozenset({type(None), bool, int, float, str, list, dict})


@dataclass(frozen=True)
class JsonList:
    text: bytes


def as_json(items: list[Any]) -> JsonList | None:
    """Return None for a list that is short or flat, or that would not come back the same."""
    if len(items) >= _SHORTEST and not {list, dict}.isdisjoint(map(type, items)) and _is_json(items):
        with suppress(ValueError):  # an integer of thousands of digits
            text = json.dumps(items, ensure_ascii=False, check_circular=False, separators=(",", ":"))
            return JsonList(text.encode("utf-8", "surrogatepass"))
    return None


def _is_json(level: list[Any]) -> bool:
    for _ in range(_DEEPEST):
        if not _KINDS.issuperset(map(type, level)):
            return False
        floats, lists, dicts = (_of_type(kind, level) for kind in (float, list, dict))
        if any(nan is not _usual_nan() for nan in filter(math.isnan, floats)):
            return False
        if sum(map(len, lists + dicts)) > _MOST_PARTS or set(map(type, chain(*dicts))) - {str}:
            return False
        if not (level := [*chain(*lists), *chain(*map(dict.values, dicts))]):
            return True
    return False


def _usual_nan() -> float:
    """The one that pandas puts in cells, if numpy is in use."""
    nan: float = sys.modules.get("numpy", math).nan
    return nan


def _of_type(kind: type, items: list[Any]) -> list[Any]:
    return [item for item in items if type(item) is kind]


def _join(text: memoryview) -> object:
    constants = {"NaN": _usual_nan(), "Infinity": math.inf, "-Infinity": -math.inf}
    return json.loads(str(text, "utf-8", "surrogatepass"), parse_constant=constants.get)


CODEC = TypeCodec("json", JsonList, lambda value: (memoryview(value.text),), _join, (memoryview,))

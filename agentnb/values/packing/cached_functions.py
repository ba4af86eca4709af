"""A function under `functools.cache` takes along what it remembers, if that is the step's own state."""

import functools
import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentnb.values.packing.generated_code import is_generated

Entry = tuple[tuple[Any, ...], dict[str, Any], object]  # arguments, keywords and result


def reduce_cached(cached: Any) -> tuple[Any, ...]:
    function, parameters = cached.__wrapped__, cached.cache_parameters()
    entries = _entries(cached) if is_generated(getattr(function, "__code__", None)) else []
    return _cached, (function, parameters), entries, None, None, _remember


def _entries(cached: Any) -> list[Entry]:
    """Only the garbage collector is shown the cache. A bounded one's links come oldest first."""
    parts, parameters = gc.get_referents(cached), cached.cache_parameters()
    cache = [part for part in parts if type(part) is dict and part is not vars(cached)][-1]
    if parameters["maxsize"] is not None:
        places = {id(part): n for n, part in reversed(list(enumerate(parts)))}
        cache = {key: parts[places[id(key)] + 1] for key in sorted(cache, key=lambda key: places[id(key)])}
    return [(*_arguments(key, parameters["typed"]), result) for key, result in cache.items()]


def _arguments(key: Any, typed: bool) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A key is the arguments, a bare object, each keyword and its value, and then perhaps the types."""
    key = key if type(key) is tuple else (key,)
    mark = next((n for n, part in enumerate(key) if type(part) is object), None)
    if mark is None:
        return key[: len(key) // 2] if typed else key, {}
    pairs = (len(key) - 1 - 2 * mark) // 3 if typed else (len(key) - 1 - mark) // 2
    named = key[mark + 1 : mark + 1 + 2 * pairs]
    return key[:mark], dict(zip(named[::2], named[1::2], strict=True))


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    known: list[object] = []

    def call(*args: Any, **kwargs: Any) -> Any:
        return known.pop() if known else function(*args, **kwargs)

    cached = functools.update_wrapper(functools.lru_cache(**parameters)(call), function)
    vars(cached)["_known"] = known
    return cached


def _remember(cached: Any, entries: list[Entry]) -> None:
    known = vars(cached).pop("_known")
    for args, kwargs, result in entries:
        known[:] = [result]
        with suppress(Exception):  # an argument that is itself still being loaded may have no hash yet
            cached(*args, **kwargs)
    known.clear()

"""What cloudpickle would lose or refuse of the classes, functions and connections that a notebook has.

A validator that arrives without one of its rules passes a wrong result, and nothing says so.
"""

import copyreg
import dataclasses
import enum
import functools
import inspect
import math
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path, WindowsPath
from types import CodeType, ModuleType
from typing import Any

from agentnb.standins.proxy import reference_of
from agentnb.values.jupysql.results import reduce_result
from agentnb.values.packing.cached_functions import reduce_cached
from agentnb.values.packing.generated_code import reduce_generated
from agentnb.values.snapshots.engines import reduce_connection

Reduction = tuple[Any, ...]  # as `__reduce__` gives it

_SENTINELS = {id(getattr(dataclasses, name)): name for name in ("MISSING", "KW_ONLY")}
CACHED_FUNCTION = type(functools.cache(len))
NEVER = math.inf  # as the birth of a trial pickle, whose classes this process has
_birth: ContextVar[float] = ContextVar("birth", default=0)
_filled_by: "weakref.WeakKeyDictionary[type, float]" = weakref.WeakKeyDictionary()


def reduce_object(value: Any, is_own: Callable[[Any], bool]) -> Reduction | None:
    """`is_own` says whether a class or function is the user's, and so travels by value."""
    kind = type(value)
    if reference := reference_of(value):
        return reference.owner.reduce(reference.handle)
    if kind is CodeType:
        return reduce_generated(value)
    if kind in (classmethod, staticmethod):  # decorators such as pandera's `@check` leave their mark on these
        return kind, (value.__func__,), vars(value)
    if kind is WindowsPath:  # which Linux cannot make
        return Path, (value.as_posix(),)
    if kind is functools.cached_property:
        return kind, (value.func,), {"attrname": value.attrname}
    if kind is CACHED_FUNCTION and is_own(value):
        return reduce_cached(value)
    if kind is weakref.WeakKeyDictionary:  # `singledispatch` has one
        return kind, (), None, None, iter(list(value.items()))
    if id(value) in _SENTINELS:
        return getattr, (dataclasses, _SENTINELS[id(value)])
    if kind.__name__ == "NsResolver" and kind.__module__.startswith("pydantic."):
        return kind, ()  # `validate_call` keeps the whole notebook in one, which it has finished with
    if reduction := reduce_connection(value) or reduce_result(value):  # so a function can take it along
        return reduction
    if kind.__name__ == "Figure" and kind.__module__.startswith("plotly."):  # its own way encodes each array
        parts = [[part.to_plotly_json() for part in group] for group in (value.data, value.frames)]
        return kind, (parts[0], value.layout.to_plotly_json(), parts[1]), {"_grid_ref": value._grid_ref}
    if _delegates(kind):
        return (*(*value.__reduce_ex__(5), None, None, None)[:5], _set_state)
    return None


def _delegates(kind: type) -> bool:
    """Whether pickle would ask a still empty object's `__getattr__` for `__setstate__`, and never return."""
    if not hasattr(kind, "__getattr__") or hasattr(kind, "__setstate__") or kind in copyreg.dispatch_table:
        return False
    plainly = all(getattr(kind, name) is getattr(object, name) for name in ("__reduce__", "__reduce_ex__"))
    return plainly and not issubclass(kind, type | ModuleType)


def _set_state(value: object, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(value).update(attributes)
    for name, item in slots.items():
        object.__setattr__(value, name, item)


def reduce_class(kind: type, reduction: Reduction, is_own: Callable[[Any], bool]) -> Reduction:
    """Amend cloudpickle's reduction, which makes an empty class and then sets its attributes."""
    make, arguments, state, _, _, fill = reduction
    attributes, members = state[0], {}
    if issubclass(kind, enum.Enum):
        members = {member.name: _own_attributes(member) for member in kind}
    elif "__slots__" in attributes and not issubclass(kind, tuple):  # they count only as a class is made
        arguments[3]["__slots__"] = attributes["__slots__"]
    checks = _prepare_pandera_model(kind, attributes)
    hooks = [(base, "__init_subclass__") for base in kind.__mro__[1:] if is_own(base)]
    hooks += [
        (meta, name)
        for meta in inspect.getmro(type(kind))
        if is_own(meta)
        for name in ("__new__", "__init__")
    ]
    return _make_class, (make, arguments, hooks), (fill, state, members, checks), None, None, _fill_class


def _own_attributes(member: enum.Enum) -> dict[str, Any]:
    return {name: value for name, value in vars(member).items() if not name.endswith("_")}


def _prepare_pandera_model(kind: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """pandera reads annotations and the checks named in `Config` on first use. Returns those checks."""
    models = sys.modules.get("pandera.api.base.model")
    if not models or not issubclass(kind, models.BaseModel):
        return {}
    with suppress(NameError):  # which pandera raises in the notebook too
        attributes["__annotations__"] = inspect.get_annotations(kind, eval_str=True)
    named = getattr(kind, "__extras__", None) or ()
    return {name: check for name, check in _pandera_checks().items() if name in named}


def _pandera_checks() -> dict[str, Any]:
    checks: dict[str, Any] = sys.modules["pandera.api.checks"].Check.REGISTERED_CUSTOM_CHECKS
    return checks


def _make_class(make: Callable[..., type], arguments: Reduction, hooks: list[tuple[type, str]]) -> type:
    """The user's hooks ran in the notebook. Here they would run again, on a class that is still empty."""
    suspended = [(owner, name, vars(owner)[name]) for owner, name in hooks if name in vars(owner)]
    for owner, name, _ in suspended:
        delattr(owner, name)
    try:
        return make(*arguments)
    finally:
        for owner, name, hook in suspended:
            setattr(owner, name, hook)


@contextmanager
def filling_classes(birth: float) -> Iterator[None]:
    """A process has one class for all its pickles. The oldest, whose own it is, says what its state is."""
    token = _birth.set(birth)
    try:
        yield
    finally:
        _birth.reset(token)


def _fill_class(kind: Any, parts: Reduction) -> None:
    if (birth := _birth.get()) == NEVER or birth > _filled_by.get(kind, birth):
        return
    _filled_by[kind] = birth
    fill, state, members, checks = parts
    fill(kind, state)
    for name, attributes in members.items():
        vars(kind[name]).update(attributes)
    if checks:
        _pandera_checks().update(checks)

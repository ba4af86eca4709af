"""A stand-in is a proxy for an object that stays in the sandbox. It holds no code or state of that object."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NoReturn, Protocol

from agentnb.text.phrases import clip

ADVICE = "Insert and run its step's code to get the real thing, at full speed."
LONGEST_STRUCTURE = 1000  # characters
COMPARISONS = tuple(f"__{name}__" for name in ("eq", "ne", "lt", "le", "gt", "ge"))
_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
_PROTOCOLS = (
    "call len iter next reversed getitem setitem delitem contains enter exit array array_ufunc instancecheck "
    "subclasscheck bool int float complex index neg pos abs invert round"
)
# A closed list: an answer to a name such as `__array_interface__` would be taken for a memory address.
SPECIAL_METHODS = frozenset(
    [*COMPARISONS, *(f"__{name}__" for name in _PROTOCOLS.split())]
    + [f"__{side}{name}__" for name in _ARITHMETIC.split() for side in ("", "r", "i")]
)
_SPECIAL_ATTRIBUTES = (
    *("__name__", "__qualname__", "__dict__", "__annotations__", "__members__"),
    *("__sklearn_tags__", "__sklearn_clone__", "__sklearn_is_fitted__"),
)


@dataclass(frozen=True)
class Description:
    """What the sandbox says of an object. Any of it may be false."""

    label: str  # such as "function clean(df)"
    lineage: tuple[str, ...]  # its class and then the bases, each as "module:name"
    special: tuple[str, ...]  # the special methods that it has
    doc: str = ""  # a function's or class's own
    is_class: bool = False  # then `lineage` starts with the class itself
    structure: str = ""  # of a step's result as the step left it, such as its dimensions. It quotes no value
    text: str = ""  # how that result printed, for its review

    def dumps(self) -> str:
        return json.dumps(list(vars(self).values()))

    @staticmethod
    @lru_cache(maxsize=256)
    def loads(dumped: str) -> "Description":
        match json.loads(dumped):
            case [
                str(label),
                [_, *_] as lineage,
                list(special),
                str(doc),
                bool(is_class),
                str(structure),
                str(text),
            ]:
                label = "".join(filter(str.isprintable, clip(label, 200)))
                names = tuple(str(name)[:200] for name in lineage[:50])
                methods = tuple(SPECIAL_METHODS.intersection(special))
                structure = "".join(filter(str.isprintable, clip(structure, LONGEST_STRUCTURE)))
                return Description(label, names, methods, doc, is_class, structure, text)
        raise ValueError("an object is not described")


class Owner(Protocol):
    """It reaches the objects that one step made."""

    @property
    def private(self) -> bool:
        """Whether they may hold a secret."""

    def operate(self, target: "StandIn", operation: str, /, *args: Any, **kwargs: Any) -> Any: ...

    def class_of(self, target: "StandIn") -> type: ...

    def reduce(self, handle: int) -> tuple[Any, ...]: ...


@dataclass(frozen=True)
class Reference:
    owner: Owner
    handle: int
    description: Description
    hash: int | None  # None where the object has none
    methods: set[str]  # the attributes that are known to be methods
    variables: set[Any]  # those of the notebook that the object has a copy of


class StandIn:
    __slots__ = ("__reference__", "__weakref__")
    __reference__: Reference

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` asks for this."""
        return self.__reference__.owner.class_of(self)

    def __getattr__(self, name: str) -> Any:
        # Names such as `_repr_html_` and `_typ` are how libraries ask what to do with an object.
        is_hook = name == "_typ" or (name.startswith("_") and name.endswith("_"))
        if is_hook and name not in _SPECIAL_ATTRIBUTES:
            raise AttributeError(f"a stand-in has no attribute {name!r}")
        return operate(self, "__getattr__", name)

    def __setattr__(self, name: str, value: object) -> None:
        operate(self, "__setattr__", name, value)

    def __delattr__(self, name: str) -> None:
        operate(self, "__delattr__", name)

    def __dir__(self) -> Any:
        return operate(self, "__dir__")

    def __repr__(self) -> Any:
        return operate(self, "__repr__")

    def __str__(self) -> Any:
        return operate(self, "__str__")

    def __format__(self, spec: str) -> Any:
        return operate(self, "__format__", spec)

    def __hash__(self) -> int:
        if self.__reference__.hash is None:
            raise TypeError(f"unhashable type: {type(self).__name__!r}")
        return self.__reference__.hash

    def __copy__(self) -> Any:
        return operate(self, "__copy__")

    def __deepcopy__(self, _: object) -> Any:
        return operate(self, "__deepcopy__")

    def __reduce_ex__(self, _: object) -> Any:
        return operate(self, "__reduce__")

    def __mro_entries__(self, _: object) -> Any:
        return operate(self, "__mro_entries__")

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(operate(self, "_repr_pretty_"))


def operate(target: StandIn, operation: str, /, *args: Any, **kwargs: Any) -> Any:
    return target.__reference__.owner.operate(target, operation, *args, **kwargs)


def call_method(target: object, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """`target` is the real object where a stand-in's method has been given to generated code."""
    if isinstance(target, StandIn):
        return operate(target, name, *args, **kwargs)
    return getattr(target, name)(*args, **kwargs)


def stand_in_for(reference: Reference) -> StandIn:
    stand_in = object.__new__(_class_for(replace(reference.description, structure="", text="")))
    object.__setattr__(stand_in, "__reference__", reference)
    return stand_in


@lru_cache(maxsize=256)
def _class_for(description: Description) -> type[StandIn]:
    """It has only the object's own special methods, so that `callable` and `isinstance` of an ABC hold."""

    def forwarding(operation: str) -> Callable[..., Any]:
        return lambda self, /, *args, **kwargs: operate(self, operation, *args, **kwargs)

    members: dict[str, Any] = {name: forwarding(name) for name in description.special}
    members |= {"__slots__": (), "__doc__": description.doc or None, "__hash__": StandIn.__hash__}
    return type("type" if description.is_class else short_name(description.lineage[0]), (StandIn,), members)


def short_name(name: str) -> str:
    """The class's own name in an entry of a lineage."""
    own = name.replace(":", ".").rpartition(".")[2]
    return own if own.isidentifier() else "object"


def lineage_of(kind: type) -> tuple[str, ...]:
    return tuple(f"{base.__module__}:{base.__qualname__}" for base in kind.__mro__)


def reference_of(value: object) -> Reference | None:
    """Return the reference of a stand-in, or of the local copy of an exception class of the code."""
    if isinstance(value, type):
        value = vars(value).get("__stand_in__")
    return value.__reference__ if isinstance(value, StandIn) else None


Encoded = tuple[int, int | None, str]  # a reference as it travels: handle, hash and description
# Given a step's key, its pickled objects and a reference, this gives the object or a new stand-in for it.
Unsealer = Callable[[str, bytes, Encoded], object]


def _refuse(*_: object) -> NoReturn:
    raise TypeError("a sealed object can be loaded only by a job in the sandbox")


_unsealer: ContextVar[Unsealer] = ContextVar("unsealer", default=_refuse)


def unseal(key: str, sealed: bytes, reference: Encoded) -> object:
    """A stand-in goes into the sandbox as a call of this."""
    return _unsealer.get()(key, sealed, reference)


@contextmanager
def unsealing(unsealer: Unsealer) -> Iterator[None]:
    token = _unsealer.set(unsealer)
    try:
        yield
    finally:
        _unsealer.reset(token)

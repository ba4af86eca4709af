"""An exception leaves the sandbox as the names of its classes and its message, and is raised anew."""

import builtins
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from agentnb.standins.proxy import lineage_of, short_name

# These steer the run, the tests or the shell, which generated code must not do.
_STEERING = ("agentnb.", "_pytest.", "unittest.", "IPython.", "bdb:")
_copies: "weakref.WeakValueDictionary[tuple[str, ...], type[Exception]]" = weakref.WeakValueDictionary()


def exception_class(lineage: Sequence[str]) -> type[Exception]:
    """Return the class of that name if this process has it, or else one that is caught as it would be."""
    lineage = tuple(lineage)
    if not lineage or lineage[0] in lineage_of(Exception):
        return Exception
    if known := _copies.get(lineage) or _loaded(lineage[0]):
        return known
    bases = list(dict.fromkeys(filter(None, map(_loaded, lineage[1:]))))
    nearest = exception_class(lineage[1:])
    others = [base for base in bases if not issubclass(nearest, base)]
    made = _copies[lineage] = _subclass(short_name(lineage[0]), [nearest, *others], {})
    return made


def exception(
    lineage: Sequence[str], message: str, args: tuple[Any, ...], fields: dict[str, Any]
) -> Exception:
    """No `__init__` is called, since it may need arguments that did not cross."""
    kind = exception_class([str(name)[:200] for name in lineage[:50]])
    with suppress(Exception):
        if str(error := _bare(kind, args, fields)) == message:
            return error
    worded = {"__str__": lambda _: message}
    for base in kind.__mro__[: kind.__mro__.index(Exception)]:
        with suppress(Exception):
            if issubclass(base, Exception):
                return _bare(_subclass(kind.__name__, [base], worded), args, fields)
    return Exception(message)


def _bare(kind: type[Exception], args: tuple[Any, ...], fields: dict[str, Any]) -> Exception:
    if kind.__module__ == "builtins":  # whose own fields, such as `errno`, come from `args`
        error = kind(*args)
    else:
        error = kind.__new__(kind)
        error.args = args
    vars(error).update(
        {name: v for name, v in fields.items() if not (name[:1] == "_" or hasattr(kind, name))}
    )
    return error


def _subclass(name: str, bases: list[type[Exception]], members: dict[str, Any]) -> type[Exception]:
    members = {"__module__": "sandbox", **members}
    for choice in (bases, bases[:1]):
        with suppress(Exception):  # some classes allow no subclass, and some pairs no common one
            return type(name, tuple(choice), members)
    return type(name, (Exception,), members)


def _loaded(name: str) -> type[Exception] | None:
    """Nothing is imported. Of classes that a notebook has defined twice, the later counts."""
    module, _, own = name.partition(":")
    if module == "builtins":
        found = [vars(builtins).get(own)]
    elif name.startswith(_STEERING):
        found = []
    else:
        found = [kind for kind in _below(Exception) if (kind.__module__, kind.__qualname__) == (module, own)]
    return next((k for k in reversed(found) if isinstance(k, type) and issubclass(k, Exception)), None)


def _below(kind: type) -> Iterator[type]:
    subclass: type
    for subclass in type.__subclasses__(kind):
        yield subclass
        yield from _below(subclass)

"""The text that a variable holds, sorted by what is known of it."""

import dataclasses
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from agentnb.context.screen import is_imported
from agentnb.context.shapes import is_password_like
from agentnb.databases.sources import Source, source_of
from agentnb.standins.proxy import reference_of
from agentnb.text.masking import SHORTEST_SECRET
from agentnb.values.describing.secret_labels import JUDGED, are_secrets, as_text, secrecy
from agentnb.values.introspect import codes_in
from agentnb.values.lazy.tables import engine_of
from agentnb.values.snapshots.engines import engine_of as database_of
from agentnb.values.table import as_table

_LONGEST = 10_000  # characters; more is a document
_FEW = 2  # more in one list are data, such as a column's ids


@dataclass(frozen=True)
class _Part:
    label: object
    value: Any
    role: str = ""  # "literal" in a function, "global" that one uses, "key" of a dict, or "item" among many


@dataclass
class Holdings:
    texts: set[str] = field(default_factory=set)  # all of it
    secrets: set[str] = field(default_factory=set)  # under a label that says so
    password_like: set[str] = field(default_factory=set)
    literals: set[str] = field(default_factory=set)  # in its functions' code, and phrases among its keys
    carried: set[str] = field(default_factory=set)  # other variables, which its functions take along
    sources: list[tuple[object, Any]] = field(default_factory=list)  # tables and databases, with labels
    live: list[Source] = field(default_factory=list)  # databases, which are never queried for this
    passwords: set[str] = field(default_factory=set)  # theirs, which no code can read
    others: list[Any] = field(default_factory=list)  # documents, and numbers as long as a card's
    is_complete: bool = True


def holdings(label: object, value: object, most: int) -> Holdings:
    """Read up to `most` of its parts, the outer ones first."""
    found, seen = Holdings(), dict[int, object]()
    waiting = deque([_Part(label, value)])
    while waiting:
        part = waiting.popleft()
        with suppress(Exception):  # a user's object can raise anything
            if reference := reference_of(part.value):
                found.is_complete &= not reference.owner.private
                continue
            if isinstance(part.value, str | bytes | int | float | np.number | None):
                _sort(part, found)
            elif id(part.value) not in seen:
                seen[id(part.value)] = part.value
                if source := source_of(part.value):
                    found.live.append(source)
                    found.passwords |= source.passwords
                elif as_table(part.value) or engine_of(part.value) or database_of(part.value):
                    found.sources.append((part.label, part.value))
                else:
                    waiting += (inner := list(islice(_parts(part), most)))
                    most -= len(inner)
                    found.is_complete &= most > 0
    return found


def _sort(part: _Part, found: Holdings) -> None:
    is_text = isinstance(part.value, str | bytes)
    if len(part.value) > _LONGEST if is_text else isinstance(part.value, int) and part.value > 10**13:
        found.others.append(part.value)
    if (
        not (is_text or secrecy(part.label))
        or not SHORTEST_SECRET <= len(text := as_text(part.value)) <= _LONGEST
    ):
        return
    if are_secrets(part.label, [part.value]) and not (os.path.isabs(text) and os.path.exists(text)):
        found.secrets.add(text)
    if not is_text:
        return
    found.texts.add(text)
    if part.role == "literal" or (part.role == "key" and not text.isidentifier()):
        found.literals.add(text)
    elif part.role == "global":
        found.carried.add(text)
    if part.role in ("", "global") and is_password_like(text):
        found.password_like.add(text)


def _parts(part: _Part) -> Iterator[_Part]:
    match value := part.value:
        case dict():
            yield from _fields(dict.items(value), part.label, "item" if len(value) > JUDGED else "")
            yield from (_Part(None, key, "key") for key in dict.keys(value))
        case np.ndarray() if value.dtype.kind in "OSU" or secrecy(part.label):
            yield from _items(part, value.flat, value.size)
        case list() | tuple() if hasattr(type(value), "_fields"):
            yield from _fields(zip(value._fields, value, strict=True), part.label)  # type: ignore[union-attr]
        case list() | tuple() | set() | frozenset():
            yield from _items(part, value, len(value))
        case _ if isinstance(value, ModuleType) or is_imported(value):
            return
        case FunctionType():
            yield from _function_parts(value)
        case CodeType():
            yield from (_Part(None, constant, "literal") for constant in value.co_consts)
        case MethodType() | staticmethod() | classmethod():
            yield from (_Part(None, value.__func__), _Part(None, getattr(value, "__self__", None)))
        case property():
            yield _Part(None, value.fget)
        case partial():
            yield from (*_fields(value.keywords.items(), None), _Part(None, (value.func, *value.args)))
        case type():
            written = ((name, member) for name, member in vars(value).items() if not name.startswith("__"))
            yield from (_Part(name, member, "literal") for name, member in written)
            if not dataclasses.is_dataclass(value):
                yield from (_Part(None, vars(value).get(name)) for name in ("__init__", "__call__"))
        case _:
            yield _Part(None, type(value))
            yield from _fields(_attributes(value), part.label)


def _attributes(value: object) -> Iterator[tuple[str, object]]:
    members = (
        member for base in type(value).__mro__ if "__slots__" in vars(base) for member in vars(base).items()
    )
    for name, member in members:
        with suppress(AttributeError):  # an empty slot
            if isinstance(member, MemberDescriptorType):
                yield name, member.__get__(value)
    yield from object.__getattribute__(value, "__dict__").items() if type(value).__dictoffset__ else ()


def _fields(fields: Iterable[tuple[object, object]], owner: object, role: str = "") -> Iterator[_Part]:
    """What lies inside `credentials` may be a secret, or the name of a user or a host."""
    inherited = "credentials" if secrecy(owner) == "sure" or "cred" in str(owner).casefold() else None
    return (_Part(label if secrecy(label) else inherited, value, role) for label, value in fields)


def _items(owner: _Part, items: Iterable[object], size: int) -> Iterator[_Part]:
    first = list(islice(items := iter(items), JUDGED))
    label = owner.label if size <= _FEW or are_secrets(owner.label, first) else None
    role = owner.role if owner.role in ("literal", "item") else "item" if size > _FEW else ""
    return (_Part(label, item, role) for some in (first, items) for item in some)


def _function_parts(function: FunctionType) -> Iterator[_Part]:
    code = function.__code__
    defaults = zip(
        reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False
    )
    yield from _fields([*defaults, *(function.__kwdefaults__ or {}).items()], None)
    yield _Part(None, code)
    for inner in codes_in(code):
        used = function.__globals__.keys() & inner.co_names
        yield from (_Part(name, function.__globals__[name], "global") for name in used)
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    yield from _fields(zip(code.co_freevars, cells, strict=True), None)

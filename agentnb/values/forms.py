"""The allow-list of types that can leave the sandbox, and how each is taken apart and put together."""

import enum
import functools
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import isfunction
from typing import Any

# What a field may hold, as `isinstance` takes it. A `memoryview` field travels as raw bytes.
Accepts = type | types.UnionType


@dataclass(frozen=True)
class Form:
    """One type's way out. `split` gives parts that have forms themselves, and `join` undoes it.

    `join` is called on parts from untrusted code, of which only the declared types have been checked.
    """

    tag: str
    kind: type
    split: Callable[[Any], Sequence[Any]]
    join: Callable[..., Any]
    fields: tuple[Accepts, ...] = ()
    rest: Accepts | None = None  # Any number of further parts, which `join` gets as one list.
    family: bool = False  # Also covers the subclasses that the library itself defines.
    weight: Callable[..., int] | None = None  # How many cells the parts claim without bytes to back them.
    place: Callable[[Any, int], str | None] | None = None  # What a user calls the part at a position.
    plain: Callable[[Any], Any] | None = None  # Copies a subclass's instance without running its methods.


class Unsupported(Exception):
    """Something has no exact form. It gathers where that thing is on its way up."""

    def __init__(self, held: str, itself: str | None = None) -> None:
        super().__init__(held)
        self.held = held
        self.itself = itself
        self.places: list[str] = []

    def inside(self, place: str | None) -> None:
        if place:
            self.places.append(place)
        elif not self.places:
            self.itself = None

    def __str__(self) -> str:
        subject = " of ".join(self.places) or "it"
        return f"{subject} is {self.itself}" if self.itself else f"{subject} holds {self.held}"


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@functools.cache
def forms_in(library: str) -> dict[str, Form]:
    """A library's forms by tag. The imports are spelled out so that no name in the data can cause one."""
    match library:
        case "numpy":
            from agentnb.values.numpy_codec import FORMS
        case "pyarrow":
            from agentnb.values.arrow_codec import FORMS
        case "pandas":
            from agentnb.values.pandas_codec import FORMS
        case "polars":
            from agentnb.values.polars_codec import FORMS
        case "pytz":
            from agentnb.values.zones import pytz_forms

            FORMS = pytz_forms()
        case "dateutil":
            from agentnb.values.zones import dateutil_forms

            FORMS = dateutil_forms()
        case "python":
            from agentnb.values.python_codec import FORMS
        case _:
            raise ValueError("it names an unknown library")
    return {f"{library}.{form.tag}": form for form in FORMS}


def library_of(kind: type) -> str:
    root = str(kind.__module__).partition(".")[0]
    return root if root in ("numpy", "pyarrow", "pandas", "polars", "pytz", "dateutil") else "python"


def _form_of(kind: type) -> tuple[str, Form] | None:
    """The tag and form for exactly this type, if it has one."""
    forms = forms_in(library_of(kind)).items()
    for base in kind.__mro__:
        for tag, form in forms:
            if form.kind is base and (base is kind or form.family):
                return tag, form
    return None


form_of: Callable[[type], tuple[str, Form] | None] = functools.lru_cache(maxsize=512)(_form_of)


def base_form(kind: type) -> Form | None:
    """For a class that the code defined on top of one data type, that type's form."""
    if not _is_the_codes(kind) or issubclass(kind, enum.Enum):
        return None
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return None
    bases = tuple(base for base in kind.__mro__ if not _is_the_codes(base))
    found = form_of(bases[0])
    if found is None or bases != found[1].kind.__mro__:
        return None
    return found[1] if found[1].plain else None


def _is_the_codes(kind: type) -> bool:
    """A class can claim any module, so its methods are asked too."""
    homes = (member.__globals__.get("__name__") for member in vars(kind).values() if isfunction(member))
    return kind.__module__ == "__main__" or "__main__" in homes


def plain(value: object) -> Any:
    """The value without the overrides of a subclass that the code defined; any other value as it is."""
    form = base_form(type(value))
    return form.plain(value) if form and form.plain else value


def same_state_as(kind: type) -> Callable[[Any], Any]:
    """A `plain` for classes written in Python: a bare instance over the same attributes."""

    def copy(value: object) -> object:
        bare: object = object.__new__(kind)
        vars(bare).update(object.__getattribute__(value, "__dict__"))
        return bare

    return copy

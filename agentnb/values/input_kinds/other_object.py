"""Any other object as an input. It is described by the attributes that data libraries share, and its text."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from agentnb.text.phrases import clip, first_few
from agentnb.values.describing.outline import outline
from agentnb.values.describing.reference_system import reference_system
from agentnb.values.describing.secret_labels import secrecy
from agentnb.values.input_kinds.base import Detail, InputKind
from agentnb.values.introspect import package_of
from agentnb.values.packing.pack import is_own
from agentnb.values.snapshots.catalog import typed_name

_MOST_NAMES = 60
_LONGEST_TEXT = 2500
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class ObjectKind(InputKind):
    def matches(self, value: Any) -> bool:
        return outline(value).kind == "object"

    def structure(self, value: Any) -> str:
        return "; ".join(_structure(value))

    def describe(self, value: Any, detail: Detail) -> str:
        # A stored document is found by the plain wording. A class of the user's may be named after data.
        if not detail.profile or not (detail.sample or _is_a_librarys(type(value))):
            return super().describe(value, detail)
        lines = [class_name(type(value)), *(f"- {fact}" for fact in _structure(value))]
        if detail.sample and (text := own_text(value)):
            lines.append(f"It prints as:\n{text}")
        return "\n".join(lines)


def _is_a_librarys(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return bool(module and vars(module).get(kind.__name__) is kind and not is_own(kind))


def class_name(kind: type) -> str:
    library = package_of(kind.__module__)
    version = getattr(sys.modules.get(library), "__version__", "")
    if library == "__main__":
        return f"object of class {kind.__qualname__}"
    return f"{library} {version} {kind.__name__}" if version else f"{kind.__module__}.{kind.__qualname__}"


def _structure(value: Any) -> Iterator[str]:
    """Each is a label, a size or a type, and none is data."""
    for fact in (_dimensions, _dtypes, reference_system):
        with suppress(Exception):  # most objects have none of these
            yield from filter(None, [fact(value)])


def _dimensions(value: Any) -> str:
    if hasattr(type(value), "sizes"):
        return f"dimensions {_pairs(value.sizes, int)}"
    return f"shape {tuple(value.shape)}" if all(isinstance(size, int) for size in value.shape) else ""


def _dtypes(value: Any) -> str:
    if hasattr(type(value), "dtypes"):
        return f"variables {_pairs(value.dtypes, _type_name)}"
    return f"dtype {_type_name(value.dtype)}"


def _type_name(dtype: Any) -> str:
    """A dtype's parameters can be data, as a category's are."""
    return clip(re.split(r"[(\[]", str(getattr(dtype, "name", dtype)))[0], 30)


def _pairs(mapping: Any, shown: Any) -> str:
    pairs = islice(mapping.items(), 10_000)
    return first_few([f"{typed_name(name)} {shown(part)}" for name, part in pairs], _MOST_NAMES)


def own_text(value: Any) -> str:
    """Nothing if it names a secret, since only its class knows where the value then stands."""
    kind: Any = type(value)
    with suppress(Exception):  # a user's object can raise anything
        if kind.__repr__ is not object.__repr__ or kind.__str__ is not object.__str__:
            text = (str if kind.__repr__ is object.__repr__ else repr)(value)[: 2 * _LONGEST_TEXT]
            if not any(map(secrecy, set(re.findall(r"[\w-]+", text)))):
                return clip(_ADDRESS.sub("", text).strip(), _LONGEST_TEXT)
    return ""

"""The adapter for plain values and unknown objects, which every other kind extends."""

import sys
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from agentnb.text.phrases import count
from agentnb.values.describing.outline import outline
from agentnb.values.describing.secret_labels import Quotes
from agentnb.values.packing.pack import Packed, pack
from agentnb.values.scalars import is_null, show


@dataclass(frozen=True)
class Detail:
    sample: bool  # whether the description may quote data
    limit: int  # characters
    mentioned: Set[str]  # the task's words, in lower case
    profile: bool = False  # whether it also gives ranges, distinct counts and odd text
    quotes: Quotes = lambda label, cells: True


class InputKind:
    is_function = False

    def matches(self, value: Any) -> bool:
        return True

    def describe(self, value: Any, detail: Detail) -> str:
        headline = self.headline(value)
        return headline + self.sample(value, detail.limit - len(headline)) if detail.sample else headline

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        """Describe it with no value in it, and without reading its data."""
        shape = outline(value)
        kind = type(value).__name__ if shape.kind == "object" else shape.kind
        return kind + ("" if shape.rows is None else f", {count(shape.rows, 'item')}")

    def structure(self, value: Any) -> str:
        """What its stand-in is to say beside its class, in one line and with no value."""
        return ""

    def headline(self, value: Any) -> str:
        shape = outline(value)
        return versioned(shape.kind) + ("" if shape.rows is None else f", {count(shape.rows, 'item')}")

    def sample(self, value: Any, room: int) -> str:
        match outline(value).kind:
            case "object":
                return f" of class {type(value).__module__}.{type(value).__qualname__}".replace(
                    " __main__.", " "
                )
            case "module":
                return f" {value.__name__}"
            case "pandas Index":
                value = value[:20].tolist()
        if isinstance(value, float | np.floating) and is_null(value):
            return ": nan"
        return "" if value is None else f": {show(value, min(room - 2, 300))}"

    def pack(self, value: Any, limit: int) -> Packed:
        return pack(value, limit)


def versioned(kind: str) -> str:
    library, _, name = kind.partition(" ")
    return f"{library} {sys.modules[library].__version__} {name}" if name and library in sys.modules else kind

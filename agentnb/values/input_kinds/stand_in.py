"""A stand-in as an input. It is described with no call, and becomes the real object in the sandbox."""

from collections.abc import Set
from typing import Any

from agentnb.standins.proxy import StandIn
from agentnb.text.phrases import clip
from agentnb.values.input_kinds.base import Detail, InputKind


class StandInKind(InputKind):
    is_function = True  # so that it is always listed

    def matches(self, value: Any) -> bool:
        return isinstance(value, StandIn)

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        description = value.__reference__.description
        left_as = f" (then: {description.structure})" if description.structure else ""
        return f"{description.label}, made by an earlier step{left_as}"

    def describe(self, value: Any, detail: Detail) -> str:
        if not detail.sample:  # the sandbox wrote its label, and could have put a value there
            return f"{'function' if callable(value) else 'object'}, made by an earlier step"
        summary = value.__reference__.description.doc.strip().partition("\n")[0]
        return self.listing(value, set(), 0) + (f": {clip(summary, 200)}" if summary else "")

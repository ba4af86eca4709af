"""Functions and classes as inputs."""

import inspect
from collections.abc import Set
from typing import Any

from agentnb.text.phrases import clip
from agentnb.values.describing.outline import outline
from agentnb.values.input_kinds.base import Detail, InputKind
from agentnb.values.scalars import show


class FunctionKind(InputKind):
    is_function = True

    def matches(self, value: Any) -> bool:
        return callable(value) and outline(value).kind in ("function", "class")

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        return outline(value).kind + _signature(value, sample=False)

    def describe(self, value: Any, detail: Detail) -> str:
        kind, signature = outline(value).kind, _signature(value, detail.sample)
        if not detail.sample:
            return f"{kind} with parameters {signature}" if signature else kind
        name = getattr(value, "__name__", "")
        summary = (inspect.cleandoc(value.__doc__ or "").splitlines() or [""])[0] if name else ""
        return f"{kind} {name}{signature}" + (f": {clip(summary, 200)}" if summary else "")


def _signature(value: Any, sample: bool) -> str:
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):  # many builtins have none
        return ""
    parameters = []
    for parameter in signature.parameters.values():
        default = parameter.default
        if default is not parameter.empty:
            default = _Verbatim("..." if not sample else "None" if default is None else show(default))
        # An annotation can hold data too, as in Literal["Ada"].
        annotation = parameter.annotation if sample else parameter.empty
        parameters.append(parameter.replace(default=default, annotation=annotation))
    returns = signature.return_annotation if sample else signature.empty
    return str(signature.replace(parameters=parameters, return_annotation=returns))


class _Verbatim(str):
    __repr__ = str.__str__

"""pandera's schemas and models as inputs."""

import inspect
import sys
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any

from agentnb.text.phrases import clip, count
from agentnb.values.input_kinds.base import Detail, InputKind
from agentnb.values.input_kinds.function import FunctionKind
from agentnb.values.scalars import show
from agentnb.values.snapshots.catalog import fitting, is_mentioned, typed_name


class SchemaKind(InputKind):
    def matches(self, value: Any) -> bool:
        return isinstance(value, _class("dataframe.container", "DataFrameSchema"))

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        schema = _schema(value)
        parts = [f"{typed_name(name)} {_dtype(column, False)}" for name, column in schema.columns.items()]
        start = f"{_title(value)}; columns "
        return start + ", ".join(_some(schema, parts, mentioned, limit - len(start)))

    def describe(self, value: Any, detail: Detail) -> str:
        if detail.profile:  # a stored document is found by the plain wording
            with suppress(Exception):  # a model with a bad annotation has no schema
                return _describe(value, detail)
        return FunctionKind().describe(value, detail) if self.is_function else super().describe(value, detail)


class SchemaClassKind(SchemaKind):
    is_function = True

    def matches(self, value: Any) -> bool:
        return isinstance(value, type) and issubclass(value, _class("dataframe.model", "DataFrameModel"))


def _class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(f"pandera.api.{module}"), name, ())


def _schema(value: Any) -> Any:
    return value.to_schema() if hasattr(value, "to_schema") else value


def _title(value: Any) -> str:
    library = type(_schema(value)).__module__.split(".")
    kind = "DataFrameModel" if isinstance(value, type) else "DataFrameSchema"
    return f"pandera {kind}" + (f" for {library[2]}" if library[:2] == ["pandera", "api"] else "")


def _describe(value: Any, detail: Detail) -> str:
    schema, sample = _schema(value), detail.sample
    rules = [_title(value), count(len(schema.columns), "column")]
    options = ("strict", "ordered", "coerce", "unique", "add_missing_columns", "drop_invalid_rows")
    rules += (f"{name}={show(option, 100)}" for name in options if (option := getattr(schema, name, None)))
    lines = [", ".join(rules)]
    if schema.checks:
        checks = ", ".join(_check(check, sample) for check in schema.checks)
        lines.append(clip(f"- the whole table: {checks}", detail.limit // 4))
    for level in getattr(schema.index, "indexes", [schema.index]) if schema.index is not None else ():
        lines.append(f"- index{f' {typed_name(level.name)}' if level.name else ''}: {_rules(level, sample)}")
    parts = [f"{typed_name(name)}: {_rules(column, sample)}" for name, column in schema.columns.items()]
    room = detail.limit - len("\n".join(lines))
    return "\n- ".join(["\n".join(lines), *_some(schema, parts, detail.mentioned, room, gap=3)])


def _some(schema: Any, parts: list[str], mentioned: Set[str], room: int, gap: int = 2) -> Iterator[str]:
    first = [i for i, name in enumerate(schema.columns) if is_mentioned(str(name), mentioned)]
    shown = fitting(parts, first, room - 30, gap)
    yield from (parts[i] for i in shown)
    if len(shown) < len(parts):
        yield f"and {count(len(parts) - len(shown), 'more column')}"


def _dtype(column: Any, sample: bool) -> str:
    """A category's or an enum's type spells out its values."""
    text = "any type" if column.dtype is None else str(column.dtype)
    if sample and (values := getattr(column.dtype, "categories", None)) is not None and "(" not in text:
        text += f" {show(list(values), 120)}"
    return clip(text, 160) if sample else text.partition("(")[0]


def _rules(column: Any, sample: bool) -> str:
    rules = [_dtype(column, sample), "nullable" if column.nullable else "no nulls"]
    rules += (flag for flag in ("unique", "coerce", "regex") if getattr(column, flag, False))
    if not getattr(column, "required", True):
        rules.append("optional")
    return clip(", ".join([*rules, *(_check(check, sample) for check in column.checks)]), 400)


def _check(check: Any, sample: bool) -> str:
    """Its bounds, its own name and its message may all quote data."""
    built_in = check.name in dir(type(check))
    if not sample:
        return check.name if built_in else "a custom check"
    if built_in:
        arguments = (f"{name}={show(value, 200)}" for name, value in (check.statistics or {}).items())
        return f"{check.name}({', '.join(arguments)})"
    name = "a custom check" if check.name in (None, "<lambda>") else f"the check {check.name}"
    said = check.description or check.error
    return f"{name} ({clip(inspect.cleandoc(said).splitlines()[0], 120)})" if said else name

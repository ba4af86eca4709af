"""The calls of pandas that are operations on a column."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.joins import MOST_COLUMNS
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.operations import operated
from agentnb.review.tracing.pandas_arguments import (
    GROUPS,
    arguments,
    column_of,
    keys_of,
    pandas,
    subject_of,
    table_of,
)
from agentnb.review.tracing.trace import Trace, Watched

_DATES, _SPANS = "core.indexes.accessors.DatetimeProperties", "core.indexes.accessors.TimedeltaProperties"


def watched() -> Watched:
    return [
        ("Series", "__add__ __sub__ __truediv__ __mod__ __floordiv__ __divmod__ mod floordiv", _plain),
        ("", "to_timedelta", _plain),
        ("", "cut", _cut),
        ("Series DataFrame", "astype", _cast),
        (_DATES, "isocalendar _delegate_property_get floor normalize strftime", _take_part),
        (_SPANS, "_delegate_property_get", _take_part),
        (f"Series DataFrame {GROUPS}", "shift diff pct_change ffill rolling cumsum", _step),
        ("Series DataFrame", "interpolate", _step),
        ("Series", "mean sum count min max", _aggregate),
        (GROUPS, "size sum count mean min max first last agg aggregate", _aggregate),
    ]


def _name(call: Call) -> str:
    return call.name.rpartition(".")[2].strip("_")


def _plain(trace: Trace, call: Call) -> None:
    operated(trace, Operation(_name(call), call.line, column_of(subject_of(call)), [*call.args, None][1]))


def _cut(trace: Trace, call: Call) -> None:
    given = arguments(call)
    if given.keys().isdisjoint(["right", "include_lowest"]) and np.ndim(given.get("labels", 0)):
        bins = list(given["bins"])[1:-1], list(given["labels"])
        operated(trace, Operation("cut", call.line, column_of(given["x"]), bins))


def _cast(trace: Trace, call: Call) -> None:
    columns = (table_of(each).first_columns(200) for each in (call.args[0], call.result))
    for before, after in zip(*columns, strict=True):
        if before.native_dtype != after.native_dtype:
            operated(trace, Operation("astype", call.line, before, after))


def _take_part(trace: Trace, call: Call) -> None:
    part = {"isocalendar": "week", "delegate_property_get": call.args[-1]}.get(_name(call), _name(call))
    operated(trace, Operation(f"dt.{part}", call.line, column_of(call.args[0]._parent)))


def _step(trace: Trace, call: Call) -> None:
    name, selected = _name(call), _selected(call.args[0])
    given = call.result.window if name == "rolling" else [*call.args, call.kwargs.get("periods")][1]
    if name != "shift" and len(selected) > 1:  # a shift may take the key along
        selected = [values for values in selected if values.dtype.kind in "iuf"]
    for values in selected[-1:] if name == "rolling" else selected:
        operation = _operation(trace, call, name, values, given)
        operated(trace, replace(operation, is_sorted=bool(call.kwargs.get("center"))))


def _aggregate(trace: Trace, call: Call) -> None:
    """What is asked of all columns at once is often kept of only some."""
    for label, function in _asked(call):
        if function in ("size", "sum", "count") and _is_grouped(call.args[0]):
            trace.observations += trace.nulls.ungrouped
        selected = _selected(call.args[0], label)
        for values in selected if len(selected) == 1 or function in ("first", "last") else ():
            operated(trace, _operation(trace, call, function, values))


def _asked(call: Call) -> Iterator[tuple[Any, str]]:
    """A function is named by the method, or by an argument of `agg`, which may name its column too."""
    for each in (*call.args[1:], *call.kwargs.values()) if _name(call).startswith("agg") else [_name(call)]:
        pairs = (
            each.items() if isinstance(each, dict) else [each if isinstance(each, tuple) else (None, each)]
        )
        for label, functions in pairs:
            names = functions if isinstance(functions, list) else [functions]
            yield from ((label, name) for name in names if isinstance(name, str))


def _is_grouped(subject: Any) -> bool:
    return not isinstance(subject, pandas().Series | pandas().DataFrame)


def _selected(subject: Any, label: Any = None) -> list[Any]:
    """List the series that a call works on."""
    values = subject.obj if _is_grouped(subject) else subject
    if values.ndim == 1 or label is not None:
        return [values if values.ndim == 1 else values[label]]
    columns = table_of(values).first_columns(MOST_COLUMNS)
    if not _is_grouped(subject):
        return [column.native for column in columns]
    # Asking the groups for their columns would make them keep those, and miss a later change.
    chosen = [values[label] for label in subject._selection] if subject._selection is not None else None
    return chosen or [column.native for column in columns if column.label not in subject.exclusions]


def _operation(trace: Trace, call: Call, name: str, values: Any, given: Any = None) -> Operation:
    subject, column = call.args[0], column_of(values)
    whole = subject.obj if _is_grouped(subject) else subject
    table = trace.frame_of(column) or table_of(whole)
    if not _is_grouped(subject):
        return Operation(name, call.line, column, given, table)
    try:
        return Operation(name, call.line, column, given, table, keys_of(table.native, subject.keys))
    except (KeyError, TypeError):  # its keys are of a frame that is no variable
        return Operation(name, call.line, column, given)

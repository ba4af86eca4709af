"""What is looked for in each operation on a column, whichever library ran it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from agentnb.protocol.observations import Observation
from agentnb.review.tracing import means, numbers, order, rows, times
from agentnb.review.tracing.operation import Operation
from agentnb.review.tracing.trace import Trace
from agentnb.values.scalars import is_number

_FINDERS: list[tuple[str, Callable[[Operation], Iterable[Observation]]]] = [
    ("mean", means.coded_nulls),
    ("mean", means.unweighted),
    ("share", means.nulls_in_a_share),
    ("count", means.counted_false),
    ("n_unique", lambda op: rows.null_keys("null-distinct", op.line, [op.column])),
    ("min max", lambda op: rows.ordered_as_text(op.line, [op.column], is_a_measure=True)),
    ("astype", numbers.changed_by_cast),
    ("cut", numbers.on_edges),
    ("sub truediv diff to_timedelta", numbers.as_clock),
    ("add sub", times.fixed_offset),
    ("dt.seconds", times.without_days),
    ("dt.week", times.in_another_year),
    ("shift diff pct_change ffill rolling interpolate", order.across_series),
    ("shift diff pct_change ffill rolling cumsum first last", order.backwards),
    ("rolling", order.across_gaps),
]
WATCHED = frozenset(name for names, _ in _FINDERS for name in names.split())


def operated(trace: Trace, operation: Operation) -> None:
    earlier = trace.operations[operation.label]
    is_sorted = operation.is_sorted or trace.has_sorted(operation)
    operation = replace(operation, follows="".join(earlier[-1:]), is_sorted=is_sorted)
    rounds = operation.name == "add" and is_number(operation.given) and operation.given == 0.5
    earlier.append("round" if rounds else operation.name)
    if operation.name == "mean":
        trace.observations += trace.nulls.averaged(operation.line, operation.column)
    for finder in (finder for names, finder in _FINDERS if operation.name in names.split()):
        with suppress(Exception):
            trace.observations += finder(operation)

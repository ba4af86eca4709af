"""The calls of pandas that join, drop, group or order rows, and what each has to tell."""

import ast
import re
from typing import Any

import numpy as np

from agentnb.protocol.observations import Observation
from agentnb.review.tracing import rows, times
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conditions import left_to_precedence
from agentnb.review.tracing.conversions import label_of
from agentnb.review.tracing.joins import Join, twins
from agentnb.review.tracing.pandas_arguments import GROUPS, arguments, column_of, keys_of, pandas, table_of
from agentnb.review.tracing.trace import Trace, Watched


def watched() -> Watched:
    return [
        ("Series", "__lt__ __le__ __gt__ __ge__ lt le gt ge between", _compare),
        (" DataFrame", "merge", _merge),
        ("DataFrame", "join", _join),
        ("DataFrame", "dropna", _dropna),
        ("DataFrame", "drop_duplicates", _drop_duplicates),
        ("DataFrame", "query __getitem__", _narrow),
        ("core.indexing._LocIndexer", "__getitem__", _narrow),
        ("Series DataFrame", "groupby", _group),
        ("Series", "value_counts nunique", _count_values),
        ("DataFrame", "value_counts", _count_rows),
        (GROUPS, "first last head tail idxmin idxmax nunique", _choose),
        ("Series DataFrame", "sort_values sort_index nlargest nsmallest", _sort),
        ("", "concat", _concat),
        ("Series DataFrame", "reset_index", _renumber),
        ("Series", "_align_for_op fillna", _align),
        ("Series", "__or__", lambda trace, call: trace.chose_either(call.line)),
        ("DataFrame", "query", _query),
        ("DataFrame", "_sanitize_column", _align),
        (" DataFrame", "pivot_table", _pivot),
    ]


def _compare(trace: Trace, call: Call) -> None:
    column = column_of(call.args[0])
    trace.observations += rows.ordered_as_text(call.line, [column], is_a_measure=True)
    is_closed = call.kwargs.get("inclusive", "both") in ("both", "right")
    if call.name.endswith((".le", "__le__", "between")) and is_closed and not np.ndim(call.args[-1]):
        trace.observations += times.cut_at_midnight(call.line, column, call.args[-1])
    if call.result.dtype == bool:
        trace.nulls.invented("null-compared", call.line, column, column_of(call.result))


def _merge(trace: Trace, call: Call) -> None:
    given = arguments(call)
    left, right = (pandas().DataFrame(side) for side in list(given.values())[:2])
    on, own = given.get("on"), [given.get("left_on"), given.get("right_on")]
    if on is None and own[0] is own[1] is None and not given.get("left_index"):
        on = [label for label in left.columns if label in right.columns]
    _joined(trace, call, [left, right], own if on is None else [on, on], given.get("how"))


def _join(trace: Trace, call: Call) -> None:
    given = arguments(call)
    frames = [call.args[0], pandas().DataFrame(given["other"])]
    _joined(trace, call, frames, [given.get("on"), None], given.get("how", "left"))


def _joined(trace: Trace, call: Call, frames: list[Any], on: list[Any], how: str | None) -> None:
    sides = trace.sides(table_of(frames[0]), table_of(frames[1]), [*map(keys_of, frames, on)])
    declared = str(call.kwargs.get("validate")).endswith(("to_many", ":m"))
    trace.joined(
        Join(call.line, how and how.removeprefix("left_"), *sides, table_of(call.result), True, declared)
    )


def _dropna(trace: Trace, call: Call) -> None:
    is_told = call.kwargs.keys() & {"subset", "thresh"} or call.kwargs.get("how") == "all"
    if call.result is not None and not is_told and len(call.result) < len(call.args[0]):
        trace.nulls.dropped(call.line, table_of(call.args[0]))


def _drop_duplicates(trace: Trace, call: Call) -> None:
    _narrow(trace, call)
    if (subset := arguments(call).get("subset")) is not None and call.kwargs.get("keep") is not False:
        trace.deduplicated(
            call.line, None if call.result is None else table_of(call.args[0]), keys_of(call.args[0], subset)
        )


def _query(trace: Trace, call: Call) -> None:
    text = re.sub(r"`[^`]*`|@\w+", "name", arguments(call)["expr"]).replace("&", " and ").replace("|", " or ")
    trace.observations += left_to_precedence(ast.parse(text.strip()), call.line)


def _narrow(trace: Trace, call: Call) -> None:
    if trace.repeats:
        trace.narrowed(call.args[0] if call.result is None else call.result)


def _group(trace: Trace, call: Call) -> None:
    given, trace.nulls.ungrouped = arguments(call), []
    keys = [] if given.get("by") is None else keys_of(call.args[0], given["by"])
    trace.observations += rows.spelt_apart(call.line, keys)
    if "dropna" not in given:
        trace.nulls.ungrouped += rows.null_keys("null-groups", call.line, keys)


def _count_values(trace: Trace, call: Call) -> None:
    trace.observations += rows.spelt_apart(call.line, [column_of(call.args[0])])


def _count_rows(trace: Trace, call: Call) -> None:
    keys = keys_of(call.args[0], list(call.result.index.names))
    trace.observations += rows.spelt_apart(call.line, keys)
    if "dropna" not in arguments(call):
        trace.observations += rows.null_keys("null-groups", call.line, keys)


def _choose(trace: Trace, call: Call) -> None:
    groups, method = call.args[0], call.name.rpartition(".")[2]
    for repeats in trace.repeats:
        repeats.is_undone |= len(groups.obj) == repeats.rows
    if method in ("first", "last") and call.result.ndim == 2 and "skipna" not in call.kwargs:
        true = (groups.head(1) if method == "first" else groups.tail(1)).isna().sum()
        filled = (true - call.result.isna().sum()).loc[lambda nulls: nulls > 0]
        if len(filled):
            trace.observations.append(Observation("null-mixed", call.line, others=[*map(str, filled.index)]))


def _sort(trace: Trace, call: Call) -> None:
    given, values = arguments(call), call.args[0]
    is_plain = call.name.endswith("values") and not given.get("key")
    keys = keys_of(values, given.get("by", values)) if is_plain else []
    trace.sorted(call.line, values, [*map(label_of, keys)], keys)


def _concat(trace: Trace, call: Call) -> None:
    if call.result.ndim == 2 and not call.kwargs.get("axis"):
        trace.observations += rows.stacked_apart(call.line, list(call.result.columns))


def _pivot(trace: Trace, call: Call) -> None:
    given = arguments(call)
    keys = [
        key for axis in ("index", "columns") if axis in given for key in keys_of(call.args[0], given[axis])
    ]
    if "aggfunc" not in given and (merged := twins(keys)):
        trace.observations.append(Observation("averaged", call.line, [*map(label_of, keys)], merged))


def _renumber(trace: Trace, call: Call) -> None:
    if (index := call.args[0].index).dtype.kind == "i" and not _is_numbered(index):
        trace.renumbered.append((index, call.result.index))


def _is_numbered(index: Any) -> bool:
    return bool(index.equals(pandas().RangeIndex(len(index))))


def _align(trace: Trace, call: Call) -> None:
    """Row numbers are matched as labels. That goes wrong unless both sides number the same rows alike."""
    ours, values = call.args[0].index, call.args[1]
    if not isinstance(values, pandas().Series) or ours.is_(theirs := values.index):
        return
    label = label_of(column_of(values))
    if ours.equals(theirs):
        if (left := trace.frame_with(ours)) and (right := trace.frame_with(theirs)):
            trace.observations += rows.in_another_order(call.line, label, left, right)
        return
    is_by_key = (
        call.args[0].ndim == 1 and _is_numbered(ours) and ours.name is None and theirs.name is not None
    )
    if is_by_key or _is_renumbered(trace, ours, theirs) or _is_renumbered(trace, theirs, ours):
        trace.observations.append(Observation("misaligned", call.line, [label]))


def _is_renumbered(trace: Trace, new: Any, old: Any) -> bool:
    reset = [before for before, after in trace.renumbered if after.is_(new)]
    is_apart = (len(new) == len(old) or reset) and old.dtype.kind == "i" and not old.isin(new).all()
    return _is_numbered(new) and bool(is_apart or any(map(old.equals, reset)))

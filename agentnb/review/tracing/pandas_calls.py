"""The calls of pandas that are traced, and what each has to tell."""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial
from inspect import signature
from itertools import islice
from operator import attrgetter
from typing import Any

import numpy as np

from agentnb.protocol.observations import Observation
from agentnb.review.tracing import rows, times
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conversions import How, label_of
from agentnb.review.tracing.joins import MOST_COMPARED, Join, Side, twins
from agentnb.review.tracing.trace import Trace
from agentnb.values.scalars import is_number
from agentnb.values.table import Column, Table, as_table

_STRINGS = "core.strings.accessor.StringMethods"
_GROUPS = "core.groupby.DataFrameGroupBy core.groupby.SeriesGroupBy"
_TEXTUAL = ("str", "object", "category")
_MOST_COLUMNS = 30


def watchers(in_place: Collection[str] = ()) -> dict[str, Callable[[Trace, Call], None]]:
    """pandas counts references to warn of a change to a mere copy, and a wrapper would add one.

    So a method that has that check is left alone if it is among the methods that the code calls `in_place`.
    """
    groups: list[tuple[str, str, Callable[[Trace, Call], None]]] = [
        ("", "to_numeric to_timedelta", partial(_convert, "parse")),
        ("", "to_datetime", _to_datetime),
        ("", "cut", partial(_convert, "bins")),
        (_STRINGS, "replace strip lstrip rstrip removeprefix removesuffix", partial(_convert, "text")),
        (_STRINGS, "lower upper title casefold translate", partial(_convert, "text")),
        (_STRINGS, "startswith endswith contains match fullmatch", partial(_convert, "test")),
        (_STRINGS, "slice get __getitem__", partial(_convert, "test")),
        (_STRINGS, "extract", _extract),
        ("Series DataFrame", "astype", _astype),
        ("Series DataFrame", "replace", _replace),
        ("Series DataFrame", "map apply", _map),
        ("DataFrame", "applymap", _map),
        ("Categorical", "__init__", _categorical),
        ("core.arrays.categorical.CategoricalAccessor", "set_categories", _set_categories),
        ("Series", "fillna combine_first", _fill),
        ("DataFrame", "fillna", _fill_frame),
        ("Series", "__eq__ __ne__ eq ne isin", _match),
        ("Series", "__lt__ __le__ __gt__ __ge__ lt le gt ge between", _compare),
        ("Series", "mean", _aggregate),
        (" DataFrame", "merge", _merge),
        ("DataFrame", "join", _join),
        ("DataFrame", "dropna", _dropna),
        ("DataFrame", "drop_duplicates", _drop_duplicates),
        ("DataFrame", "query __getitem__", _narrow),
        ("core.indexing._LocIndexer", "__getitem__", _narrow),
        ("Series DataFrame", "groupby", _group),
        ("Series", "value_counts nunique", _count_values),
        (_GROUPS, "size sum count mean agg aggregate", _aggregate),
        (_GROUPS, "first last head tail idxmin idxmax nunique", _choose),
        ("Series DataFrame", "sort_values sort_index nlargest nsmallest", _sort),
        ("", "concat", _concat),
        ("Series DataFrame", "reset_index", _renumber),
        ("Series", "_align_for_op", _align),
        ("DataFrame", "_sanitize_column", _align),
        ("Series", "shift diff pct_change ffill", _step),
        ("core.indexes.accessors.DatetimeProperties", "tz_localize", _localize),
        (" DataFrame", "pivot_table", _pivot),
    ]
    return {
        ".".join(filter(None, ["pandas", owner, name])): watcher
        for owners, names, watcher in groups
        for owner in owners.split(" ")
        for name in names.split()
        if not (name in in_place and watcher in (_fill, _fill_frame, _replace, _step))
    }


def _pandas() -> Any:
    return sys.modules["pandas"]


def _arguments(call: Call) -> dict[str, Any]:
    """Return those that were given, by name."""
    function = attrgetter(call.name.removeprefix("pandas."))(_pandas())
    return signature(function).bind(*call.args, **call.kwargs).arguments


def _subject(call: Call) -> Any:
    """Return the values that it was called on, also through `.str` or `.cat`."""
    first = call.args[0] if call.args else next(iter(_arguments(call).values()))
    is_accessor = type(first).__name__ in ("StringMethods", "CategoricalAccessor")
    return (first._orig if hasattr(first, "_orig") else first._parent) if is_accessor else first


def _column(values: Any) -> Column:
    series = values if isinstance(values, _pandas().Series) else _pandas().Series(values)
    return Column(series.name, series)


def _add(trace: Trace, how: How, call: Call, before: Any, after: Any, known: Any = ()) -> None:
    """Frames go column by column. Numbers are followed only into dates, bins or codes."""
    if np.ndim(before) == np.ndim(after) == 2 and before.shape == after.shape:
        texts = [n for n, dtype in enumerate(before.dtypes) if dtype.kind in "OU"]
        for n in texts[:_MOST_COLUMNS]:
            if before.dtypes.iloc[n] != after.dtypes.iloc[n] or how == "text":
                _add(trace, how, call, before.iloc[:, n], after.iloc[:, n], known)
    elif np.ndim(before) == np.ndim(after) == 1 and len(before) == len(after) > 0:
        old, new = _column(before), _column(after)
        makes_dates = new.dtype.startswith("date") and not old.dtype.startswith("date")
        if old.dtype in _TEXTUAL or how in ("bins", "look-up") or makes_dates:
            trace.conversions.add(how, call.line, old, new, known)


def _convert(how: How, trace: Trace, call: Call) -> None:
    _add(trace, how, call, _subject(call), call.result)


def _to_datetime(trace: Trace, call: Call) -> None:
    if np.ndim(call.result):
        given = _arguments(call)
        is_told = "%" in (given.get("format") or "") or "dayfirst" in given
        _convert("parse" if is_told else "guess", trace, call)
        if given.get("unit") == "D" and re.match("1900-01-01|1899-12-31", str(given.get("origin"))):
            trace.observations.append(Observation("serial", call.line, [label_of(_column(_subject(call)))]))


def _extract(trace: Trace, call: Call) -> None:
    """A value is lost only if no group has a part of it, as each makes up for the others."""
    groups = _pandas().DataFrame(call.result)
    for n in range(groups.shape[1]):
        _add(trace, "parse", call, _subject(call), groups.iloc[:, n])


def _astype(trace: Trace, call: Call) -> None:
    if isinstance(dtype := getattr(call.result, "dtype", None), _pandas().CategoricalDtype):
        _add(trace, "look-up", call, call.args[0], call.result, set(dtype.categories))
    else:
        is_text = getattr(dtype, "kind", "") in ("O", "U")
        _convert("text" if is_text else "parse", trace, call)


def _replace(trace: Trace, call: Call) -> None:
    """Only a pattern tidies text. What is replaced by name is the code's own choice."""
    if _arguments(call).get("regex"):
        _convert("text", trace, call)


def _map(trace: Trace, call: Call) -> None:
    values, result = call.args[0], call.result
    mapping = call.args[1] if len(call.args) > 1 else next(iter(call.kwargs.values()))
    if isinstance(mapping, Mapping):
        _add(trace, "look-up", call, values, result, set(mapping))
    elif isinstance(mapping, _pandas().Series):
        keys = _column(mapping.index)
        sides = Side("", _table(values), [_column(values)]), Side("", _table(mapping), [keys])
        trace.joined(Join(call.line, "left", *sides, _table(result), matches_nulls=True))
    elif values.ndim == 2 and np.ndim(result) == 1 and _arguments(call).get("axis") in (1, "columns"):
        for n in range(min(values.shape[1], _MOST_COLUMNS)):
            _add(trace, "unseen", call, values.iloc[:, n], result)
    else:
        is_guess = mapping is _pandas().to_datetime and call.kwargs.keys() <= {"errors"}
        _add(trace, "guess" if is_guess else "function", call, values, result)


def _categorical(trace: Trace, call: Call) -> None:
    made = call.args[0]
    _add(trace, "look-up", call, _arguments(call)["values"], made, set(made.categories))


def _set_categories(trace: Trace, call: Call) -> None:
    _add(trace, "look-up", call, _subject(call), call.result, set(call.result.cat.categories))


def _fill(trace: Trace, call: Call) -> None:
    filler = call.args[1] if len(call.args) > 1 else next(iter(call.kwargs.values()))
    before, after = _column(call.args[0]), _column(call.result)
    trace.conversions.fill(call.line, before, after, not np.ndim(filler))
    if is_number(filler) and not filler:
        trace.zero_filled(call.line, before, after)


def _fill_frame(trace: Trace, call: Call) -> None:
    filler = _arguments(call)["value"]
    for label in filter(trace.names, call.args[0].columns[:_MOST_COLUMNS]):
        if is_number(value := filler.get(label) if isinstance(filler, dict) else filler) and not value:
            trace.zero_filled(call.line, _column(call.args[0][label]), _column(call.result[label]))


def _match(trace: Trace, call: Call) -> None:
    values, other = call.args
    if values.dtype.kind in "OU" and (isinstance(other, str) or call.name.endswith("isin")):
        known = [other] if isinstance(other, str) else list(islice(other, MOST_COMPARED + 1))
        if len(known) <= MOST_COMPARED:
            _add(trace, "match", call, values, call.result, set(known))


def _compare(trace: Trace, call: Call) -> None:
    column = _column(call.args[0])
    trace.observations += rows.ordered_as_text(call.line, [column])
    is_closed = call.kwargs.get("inclusive", "both") in ("both", "right")
    if call.name.endswith((".le", "__le__", "between")) and is_closed and not np.ndim(call.args[-1]):
        trace.observations += times.cut_at_midnight(call.line, column, call.args[-1])
    if call.result.dtype == bool:
        trace.nulls.invented("null-compared", call.line, column, _column(call.result))


def _table(value: Any) -> Table:
    table = as_table(value)
    assert table
    return table


def _keys(frame: Any, on: Any) -> list[Column]:
    """Each key is a column, a level of the index, or values. With none, it is the index."""
    if on is None:
        return _table(frame).index_columns(numbered=True)
    found = []
    for key in on if isinstance(on, list) else [on]:
        if not np.ndim(key):
            key = (
                frame[key] if frame.ndim == 2 and key in frame.columns else frame.index.get_level_values(key)
            )
        found.append(_column(key))
    return found


def _merge(trace: Trace, call: Call) -> None:
    given = _arguments(call)
    left, right = (_pandas().DataFrame(side) for side in list(given.values())[:2])
    on, own = given.get("on"), [given.get("left_on"), given.get("right_on")]
    if on is None and own[0] is own[1] is None and not given.get("left_index"):
        on = [label for label in left.columns if label in right.columns]
    _joined(trace, call, [left, right], own if on is None else [on, on], given.get("how"))


def _join(trace: Trace, call: Call) -> None:
    given = _arguments(call)
    frames = [call.args[0], _pandas().DataFrame(given["other"])]
    _joined(trace, call, frames, [given.get("on"), None], given.get("how", "left"))


def _joined(trace: Trace, call: Call, frames: list[Any], on: list[Any], how: str | None) -> None:
    sides = trace.sides(_table(frames[0]), _table(frames[1]), [*map(_keys, frames, on)])
    declared = str(call.kwargs.get("validate")).endswith(("to_many", ":m"))
    trace.joined(
        Join(call.line, how and how.removeprefix("left_"), *sides, _table(call.result), True, declared)
    )


def _dropna(trace: Trace, call: Call) -> None:
    is_told = call.kwargs.keys() & {"subset", "thresh"} or call.kwargs.get("how") == "all"
    if call.result is not None and not is_told and len(call.result) < len(call.args[0]):
        trace.nulls.dropped(call.line, _table(call.args[0]))


def _drop_duplicates(trace: Trace, call: Call) -> None:
    _narrow(trace, call)
    if (subset := _arguments(call).get("subset")) is not None and call.kwargs.get("keep") is not False:
        trace.deduplicated(
            call.line, None if call.result is None else _table(call.args[0]), _keys(call.args[0], subset)
        )


def _narrow(trace: Trace, call: Call) -> None:
    if trace.repeats:
        trace.narrowed(call.args[0] if call.result is None else call.result)


def _group(trace: Trace, call: Call) -> None:
    given, trace.nulls.ungrouped = _arguments(call), []
    keys = [] if given.get("by") is None else _keys(call.args[0], given["by"])
    trace.observations += rows.spelt_apart(call.line, keys)
    if "dropna" not in given:
        trace.nulls.ungrouped += rows.null_keys("null-groups", call.line, keys)


def _count_values(trace: Trace, call: Call) -> None:
    trace.observations += rows.spelt_apart(call.line, [_column(call.args[0])])


def _aggregate(trace: Trace, call: Call) -> None:
    """A function is named by the method, by an argument, or by one that names its column too."""
    values, method = call.args[0], call.name.rpartition(".")[2]
    values = values if isinstance(values, _pandas().Series) else values.obj
    asked = [
        each if isinstance(each, tuple) else (None, each)
        for each in (method, *call.args[1:], *call.kwargs.values())
    ]
    for label, function in (each for each in asked if isinstance(each[1], str)):
        if function in ("size", "sum", "count"):
            trace.observations += trace.nulls.ungrouped
        elif function == "mean" and (column := values if label is None else values[label]).ndim == 1:
            trace.observations += trace.nulls.averaged(call.line, _column(column))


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
    given, values = _arguments(call), call.args[0]
    trace.sorted(
        call.line,
        values,
        []
        if given.get("key") or not call.name.endswith("values")
        else _keys(values, given.get("by", values)),
    )


def _concat(trace: Trace, call: Call) -> None:
    if call.result.ndim == 2 and not call.kwargs.get("axis"):
        trace.observations += rows.stacked_apart(call.line, list(call.result.columns))


def _pivot(trace: Trace, call: Call) -> None:
    given = _arguments(call)
    keys = [key for axis in ("index", "columns") if axis in given for key in _keys(call.args[0], given[axis])]
    if "aggfunc" not in given and (merged := twins(keys)):
        trace.observations.append(Observation("averaged", call.line, [*map(label_of, keys)], merged))


def _renumber(trace: Trace, call: Call) -> None:
    if (index := call.args[0].index).dtype.kind == "i" and not _is_numbered(index):
        trace.renumbered.add(len(index))


def _is_numbered(index: Any) -> bool:
    return bool(index.equals(_pandas().RangeIndex(len(index))))


def _align(trace: Trace, call: Call) -> None:
    """Row numbers are matched as labels. That goes wrong if only one side has had its rows numbered anew."""
    ours, values = call.args[0].index, call.args[1]
    if not isinstance(values, _pandas().Series) or ours.equals(theirs := values.index):
        return
    for new, old in (ours, theirs), (theirs, ours):
        is_anew = len(new) == len(old) or len(new) in trace.renumbered
        if is_anew and old.dtype.kind == "i" and _is_numbered(new) and not old.isin(new).all():
            trace.observations.append(Observation("misaligned", call.line, [label_of(_column(values))]))


def _step(trace: Trace, call: Call) -> None:
    """A series does not know its frame, so that is looked for among the variables."""
    values = call.args[0]
    for frame in trace.frames():
        if values.name in frame.labels and values.index.equals(frame.pandas_index):
            trace.stepped(call.line, frame, str(values.name))
            return


def _localize(trace: Trace, call: Call) -> None:
    trace.zones.append((call.line, call.result.dt.tz, label_of(_column(call.result))))

"""The calls of pandas that convert values, and what each has to tell."""

import re
from collections.abc import Mapping
from datetime import date
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from agentnb.protocol.observations import Observation
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conversions import How, label_of
from agentnb.review.tracing.joins import MOST_COMPARED, Join, Side
from agentnb.review.tracing.pandas_arguments import (
    arguments,
    column_of,
    pandas,
    subject_of,
    table_of,
)
from agentnb.review.tracing.texts import stands_for_null
from agentnb.review.tracing.trace import Trace, Watched
from agentnb.values.scalars import is_number

_STRINGS = "core.strings.accessor.StringMethods"
_TEXTUAL = ("str", "object", "category")
_MOST_COLUMNS = 30


def watched() -> Watched:
    return [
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
        ("core.indexes.accessors.DatetimeProperties", "tz_localize", _localize),
    ]


def _add(trace: Trace, how: How, call: Call, before: Any, after: Any, known: Any = ()) -> None:
    """Frames go column by column. Numbers are followed only into dates, bins or codes."""
    if np.ndim(before) == np.ndim(after) == 2 and before.shape == after.shape:
        texts = [n for n, dtype in enumerate(before.dtypes) if dtype.kind in "OU"]
        for n in texts[:_MOST_COLUMNS]:
            if before.dtypes.iloc[n] != after.dtypes.iloc[n] or how == "text":
                _add(trace, how, call, before.iloc[:, n], after.iloc[:, n], known)
    elif np.ndim(before) == np.ndim(after) == 1 and len(before) == len(after) > 0:
        old, new = column_of(before), column_of(after)
        makes_dates = new.dtype.startswith("date") and not old.dtype.startswith("date")
        if old.dtype in _TEXTUAL or how in ("bins", "look-up") or makes_dates:
            trace.conversions.add(how, call.line, old, new, known)


def _convert(how: How, trace: Trace, call: Call) -> None:
    _add(trace, how, call, subject_of(call), call.result)


def _to_datetime(trace: Trace, call: Call) -> None:
    if np.ndim(call.result):
        given = arguments(call)
        is_told = "%" in (given.get("format") or "") or "dayfirst" in given
        _convert("parse" if is_told else "guess", trace, call)
        if given.get("unit") == "D" and _is_another_origin(given.get("origin"), call.result):
            trace.observations.append(
                Observation("serial", call.line, [label_of(column_of(subject_of(call)))])
            )


def _is_another_origin(origin: object, dates: Any) -> bool:
    """Counted from 1970, as by default, a spreadsheet's days lie seventy years ahead."""
    if origin is None:
        return bool(dates.min().year > date.today().year + 10)
    return bool(re.match("1900-01-01|1899-12-31", str(origin)))


def _extract(trace: Trace, call: Call) -> None:
    """A value is lost only if no group has a part of it, as each makes up for the others."""
    groups = pandas().DataFrame(call.result)
    for n in range(groups.shape[1]):
        _add(trace, "parse", call, subject_of(call), groups.iloc[:, n])


def _astype(trace: Trace, call: Call) -> None:
    if isinstance(dtype := getattr(call.result, "dtype", None), pandas().CategoricalDtype):
        _add(trace, "look-up", call, call.args[0], call.result, set(dtype.categories))
    else:
        is_text = getattr(dtype, "kind", "") in ("O", "U")
        _convert("text" if is_text else "parse", trace, call)


def _replace(trace: Trace, call: Call) -> None:
    """Only a pattern tidies text. What is replaced by name is meant, unless a code for null becomes 0."""
    given, values = arguments(call), call.args[0]
    if given.get("regex"):
        _convert("text", trace, call)
    elif is_number(code := given.get("to_replace")) and stands_for_null(code) and given.get("value") == 0:
        trace.nulls.invented(
            "null-zeroed", call.line, column_of(values.mask(values == code)), column_of(call.result)
        )


def _map(trace: Trace, call: Call) -> None:
    values, result = call.args[0], call.result
    mapping = call.args[1] if len(call.args) > 1 else next(iter(call.kwargs.values()))
    if isinstance(mapping, Mapping):
        _add(trace, "look-up", call, values, result, set(mapping))
    elif isinstance(mapping, pandas().Series):
        keys = column_of(mapping.index)
        sides = Side("", table_of(values), [column_of(values)]), Side("", table_of(mapping), [keys])
        trace.joined(Join(call.line, "left", *sides, table_of(result), matches_nulls=True))
    elif values.ndim == 2 and np.ndim(result) == 1 and arguments(call).get("axis") in (1, "columns"):
        for n in range(min(values.shape[1], _MOST_COLUMNS)):
            _add(trace, "unseen", call, values.iloc[:, n], result)
    else:
        is_guess = mapping is pandas().to_datetime and call.kwargs.keys() <= {"errors"}
        _add(trace, "guess" if is_guess else "function", call, values, result)


def _categorical(trace: Trace, call: Call) -> None:
    made = call.args[0]
    _add(trace, "look-up", call, arguments(call)["values"], made, set(made.categories))


def _set_categories(trace: Trace, call: Call) -> None:
    _add(trace, "look-up", call, subject_of(call), call.result, set(call.result.cat.categories))


def _fill(trace: Trace, call: Call) -> None:
    filler = call.args[1] if len(call.args) > 1 else next(iter(call.kwargs.values()))
    before, after = column_of(call.args[0]), column_of(call.result)
    trace.conversions.fill(call.line, before, after, not np.ndim(filler))
    if is_number(filler) and not filler:
        trace.zero_filled(call.line, before, after)


def _fill_frame(trace: Trace, call: Call) -> None:
    filler = arguments(call)["value"]
    for label in filter(trace.names, call.args[0].columns[:_MOST_COLUMNS]):
        if is_number(value := filler.get(label) if isinstance(filler, dict) else filler) and not value:
            trace.zero_filled(call.line, column_of(call.args[0][label]), column_of(call.result[label]))


def _match(trace: Trace, call: Call) -> None:
    values, other = call.args
    if values.dtype.kind in "OU" and (isinstance(other, str) or call.name.endswith("isin")):
        known = [other] if isinstance(other, str) else list(islice(other, MOST_COMPARED + 1))
        if len(known) <= MOST_COMPARED:
            _add(trace, "match", call, values, call.result, set(known))


def _localize(trace: Trace, call: Call) -> None:
    trace.zones.append((call.line, call.result.dt.tz, label_of(column_of(call.result))))

"""Rules about a table's shape, labels and types."""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from agentnb.checks.eager_column import EagerColumn
from agentnb.checks.masks import negate
from agentnb.checks.problems import Unmet, find, hint
from agentnb.checks.rules import Column, Steps, Table
from agentnb.text.phrases import count
from agentnb.values.scalars import listing, plain, show

_INTS = {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64, 128)}
_FLOATS = {"float16", "float32", "float64"}
_DATETIMES = {"datetime", "datetime with time zone"}
_TYPES: dict[type, set[str]] = {
    int: _INTS,
    float: _FLOATS,
    bool: {"bool"},
    str: {"str"},
    bytes: {"bytes"},
    dt.datetime: _DATETIMES,
    dt.date: {"date"},
    dt.time: {"time"},
    dt.timedelta: {"duration"},
    Decimal: {"decimal"},
    list: {"list"},
    dict: {"struct"},
    object: {"object"},
}
_NAMES: dict[str, set[str]] = {
    **{name: {name} for names in (*_TYPES.values(), ("category", "interval", "period")) for name in names},
    "binary": {"bytes"},
    "boolean": {"bool"},
    "categorical": {"category"},
    "datetime": _DATETIMES,
    "datetime64": _DATETIMES,
    "double": {"float64"},
    "enum": {"category"},
    "float": _FLOATS,
    "int": _INTS,
    "large_string": {"str"},
    "number": _INTS | _FLOATS | {"decimal"},
    "string": {"str"},
    "timedelta": {"duration"},
    "timedelta64": {"duration"},
    "timestamp": _DATETIMES,
    "utf8": {"str"},
}
# pandas has no plain dtype for these, so an object column is the usual way to hold them.
_HELD_AS_OBJECTS = (str, bytes, dt.date, dt.time, Decimal, list, dict)


def rows(table: Table, low: float | None, high: float | None) -> Steps:
    yield [table.count(True)]
    if low is not None and table.rows < low:
        bound, number = "at least ", math.ceil(low)
    elif high is not None and table.rows > high:
        bound, number = "at most ", math.floor(high)
    else:
        return
    raise Unmet(f"expected {'' if low == high else bound}{count(number, 'row')}, got {table.rows:,}")


def columns(table: Table, names: Sequence[Any], exact: bool, ordered: bool) -> None:
    names, labels = [plain(name) for name in names], [plain(label) for label in table.labels]
    wanted, present = Counter(names), Counter(labels)
    missing, extra = list((wanted - present).elements()), list((present - wanted).elements())
    faults = [f"missing {show(name)}{hint(table, name, extra)}" for name in missing[:5]]
    if missing[5:]:
        faults.append(f"also missing {listing(missing[5:])}")
    if exact and extra:
        faults.append(f"unexpected {listing(extra)}")
    if not faults and ordered and [label for label in labels if label in wanted] != names:
        faults.append("the order differs")
    if faults:
        details = [f"expected: {listing(names)}", f"got: {listing(table.labels) or 'no columns'}"]
        raise Unmet(faults[0], [*faults[1:], *details])


def schema(table: Table, types: Mapping[Any, Any], exact: bool) -> None:
    tests = {label: _type_test(wanted) for label, wanted in types.items()}
    faults, notes = [], {}
    for label, test in tests.items():
        try:
            column = find(table, label)
        except Unmet as unmet:
            fault, *more = unmet.text.splitlines()
            faults.append(fault)
            notes.update(dict.fromkeys(more))
            continue
        if not test(column):
            faults.append(_wrong_type(table, column, _spelling(types[label])))
    named = [plain(label) for label in types]
    if exact and (extra := [label for label in table.labels if plain(label) not in named]):
        faults.append(f"unexpected {listing(extra)}")
    if faults:
        raise Unmet(faults[0], [*faults[1:], *notes])


def _spelling(wanted: Any) -> str:
    return wanted.__name__ if isinstance(wanted, type) else str(wanted)


def _type_test(wanted: Any) -> Callable[[Column], bool]:
    if isinstance(wanted, type) and wanted in _TYPES:
        return lambda column: column.dtype in _TYPES[wanted] or _holds_only(column, wanted)
    name = _spelling(wanted).lower()
    if name in _NAMES:
        return lambda column: column.dtype in _NAMES[name] or column.native_dtype.lower() == name
    if re.match(r"\w+[\[(<]", name):
        return lambda column: column.native_dtype.lower() == name
    raise ValueError(
        f"schema() does not know the type {show(wanted)}: use a Python type such as int, float, str, bool "
        "or datetime.datetime, or a dtype name such as 'int64', 'number' or 'category'"
    )


def _holds_only(column: Column, wanted: type) -> bool:
    if not isinstance(column, EagerColumn):
        return column.dtype == "category" and wanted is str
    if column.dtype == "category" and column.is_polars and wanted is str:
        return True
    if column.dtype == "category":
        values = column.encoded[0]
    elif column.dtype == "object" and wanted in _HELD_AS_OBJECTS:
        values = column.series.to_list()
        values = [value for value, null in zip(values, column.nulls, strict=True) if not null]
    else:
        return False
    # A bool is an int to Python, and a datetime a date; not to a table.
    narrower = {int: bool, dt.date: dt.datetime}.get(wanted, ())
    return all(v is None or (isinstance(v, wanted) and not isinstance(v, narrower)) for v in values)


def _wrong_type(table: Table, column: Column, wanted: str) -> str:
    parametrised = wanted.lower() not in _NAMES and not wanted.isidentifier()
    text = f"expected {show(column.label)} to be {wanted}, got "
    text += str(column.native_dtype if parametrised else column.dtype)
    if examples := table.examples(negate(column.missing), column, 3):
        text += f" such as {listing(examples)}"
    if "int" in wanted.lower() and column.dtype in _FLOATS:
        (nulls,) = table.measure([table.count(column.missing)])
        text += f" (with {count(nulls, 'null')}, which can turn integers into floats)" if nulls else ""
    return text

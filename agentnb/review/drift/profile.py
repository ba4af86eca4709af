"""Profile a table, of any library. A large one is known by a random sample, which is the same each time."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentnb.review.drift.keys import WHOLE_ROWS, keys_of
from agentnb.text.phrases import clip, encodable
from agentnb.values.describing.secret_labels import JUDGED, are_secrets, secrecy
from agentnb.values.describing.table_profile import Cells, ColumnProfile, Key, Sizes
from agentnb.values.lazy import tables
from agentnb.values.lazy.engine import SEED
from agentnb.values.scalars import is_null
from agentnb.values.table import Column, as_table

SAMPLE = 50_000
_KEY_SAMPLE = 200_000  # a repeat shows only if both of its rows are drawn
_CELLS = 400_000  # so that less is drawn of each column of a wide table
_FORM_SAMPLE = 1_000
_SMALL_SET, _LONGEST_VALUE = 250, 80
_MOST_FORMS = 20
_MOST_COLUMNS = 2_000
_ROW_WIDTH = 30  # the columns by which whole rows are told apart
_FILLER = r"(?i)^\s*(-9{2,}(\.9+)?|9{4,}(\.9+)?|#?n/?a|nan|null|none|unknown|missing|-+|\?+|\\N)\s*$"

_CALENDAR = "january february march april may june july august september october november december"
_CALENDAR += " monday tuesday wednesday thursday friday saturday sunday sept tues thur thurs"
_NAMES = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _CALENDAR.split())
_COUNTED = re.compile(rf"[0-9a-f]*\d[0-9a-f]*|(?<![A-Za-z])(?i:{_NAMES})(?![A-Za-z])")
_TOKEN = re.compile(r"(?P<date>(\d{4}|\d\d?)[-/.](\d\d?)[-/.](?:\d{4}|\d\d?)(?![\d.])T?)|[^\W_]+")
_TYPES = {
    "number": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "boolean": (pa.types.is_boolean,),
    "date with a time zone": (lambda kind: getattr(kind, "tz", None),),
    "date": (pa.types.is_date, pa.types.is_timestamp),
    "duration": (pa.types.is_duration,),
    "nested": (pa.types.is_nested,),
}


def is_table(value: object) -> bool:
    return bool(as_table(value) or tables.engine_of(value))


def profile(value: Any, read: Collection[str]) -> tuple[int, dict[str, ColumnProfile], dict[str, Key]]:
    """Give its rows, its columns and its keys. Columns that are not `read` get only their type."""
    value = tables.eager(value)
    if not (table := as_table(value)):
        return _lazy(tables.engine_of(value), value, read)
    read = {*read, *map(str, table.index_names)}  # which go along with any column
    levels = table.index_columns() if table.index_names else []
    columns = [*map(table.at, range(len(table.labels))), *(c for c in levels if c.label is not None)]
    columns = [c for at, c in enumerate(columns) if at < _MOST_COLUMNS or str(c.label) in read]
    draw = _drawing(table.rows, min(1, max(_CELLS / SAMPLE / max(1, len(read)), 0.04)))
    found = {str(c.label): _column(c, draw, str(c.label) in read) for c in columns}
    parts = [label for label, column in found.items() if column.cells and column.cells.key]
    told = [c for at, c in enumerate(columns) if at < _ROW_WIDTH or str(c.label) in parts[:_ROW_WIDTH]]
    drawn = {str(c.label): draw(c, SAMPLE) for c in told}
    plain = {label: cells for label, cells in drawn.items() if _type(cells.type) not in ("nested", "other")}
    keys = keys_of(plain, parts)
    if len(plain) < len(drawn):  # its rows may differ in what is left out
        keys.pop(WHOLE_ROWS, None)
    return table.rows, found, keys


def _lazy(
    engine: Any, table: Any, read: Collection[str]
) -> tuple[int, dict[str, ColumnProfile], dict[str, Key]]:
    """The engine counts and samples, so that no more than that is ever fetched."""
    keys: dict[str, Key] = {}
    with tables.querying():
        rows, columns = (
            engine.count(table),
            profile(engine.collect(table.limit(JUDGED), math.inf).table, ())[1],
        )
        if picked := [label for label in columns if label in read]:
            part = nw.from_native(table).select(picked).to_native()
            part = part if rows <= _KEY_SAMPLE else engine.sample(part, SAMPLE, by_position=True)
            _, fetched, keys = profile(engine.collect(part, math.inf).table, read)
            columns |= fetched
    if len(picked) < len(columns):
        keys.pop(WHOLE_ROWS, None)
    return rows, columns, keys


def _drawing(rows: int, scale: float) -> Callable[[Column, int], Any]:
    """Make a function that gives about so many of a column's cells, with null for NaN and for blank text."""
    chosen: dict[int, Any] = {}

    def draw(column: Column, size: int) -> Any:
        size = max(int(size * scale), JUDGED)
        if rows > size and size not in chosen:
            positions = np.random.default_rng(SEED).geometric(size / rows, 2 * size).cumsum() - 1
            chosen[size] = positions[positions < rows]
        if column.reference_system:  # of geometries, only the nulls are followed
            nulls = column.nulls[chosen.get(size, slice(None))]
            return pa.array([b""] * len(nulls), pa.binary(), mask=nulls)
        return _as_arrow(column.native, chosen.get(size))

    return draw


def _as_arrow(cells: Any, positions: Any) -> Any:
    if positions is not None:
        cells = cells.take(positions) if hasattr(type(cells), "take") else cells[positions]
    try:
        if not isinstance(arrow := cells, pa.ChunkedArray):
            arrow = (
                cells.to_arrow() if hasattr(type(cells), "to_arrow") else pa.array(cells, from_pandas=True)
            )
        cells = arrow.cast(arrow.type.value_type) if pa.types.is_dictionary(arrow.type) else arrow
    except (pa.ArrowException, OverflowError, UnicodeError):  # of several types, which its forms then show
        cells = pa.array([None if is_null(cell) else encodable(str(cell)) for cell in cells])
    if (kind := _type(cells.type)) == "text":
        cells = cells.cast(pa.large_string())
        return pc.if_else(pc.equal(pc.utf8_trim_whitespace(cells), ""), None, cells)
    if kind == "number" and not pa.types.is_integer(cells.type):
        cells = cells.cast(pa.float64())
        return pc.if_else(pc.is_finite(cells), cells, None)
    return cells


def _type(kind: Any) -> str:
    return next((name for name, tests in _TYPES.items() if any(test(kind) for test in tests)), "other")


def _column(column: Column, draw: Callable[[Column, int], Any], is_read: bool) -> ColumnProfile:
    drawn = draw(column, SAMPLE if is_read else JUDGED)
    present = drawn.drop_null()
    kind, counts = _type(drawn.type) if len(present) else "", (len(drawn), drawn.null_count)
    if kind and (system := column.reference_system):
        kind = f"geometry with {system}"
    if not is_read:
        return ColumnProfile(kind)
    is_secret = secrecy(column.label) and are_secrets(column.label, present[:JUDGED].to_pylist())
    if is_secret or not kind.startswith(("number", "text", "date")):
        return ColumnProfile(kind, Cells(*counts))
    distinct = pc.value_counts(present)
    cells = _with_piles(Cells(*counts), distinct)
    numbers = np.asarray(present, dtype="float64") if kind == "number" else None
    if numbers is not None and (numbers != np.floor(numbers)).any():
        return ColumnProfile(kind, replace(cells, sizes=_sizes(numbers, is_whole=False)))
    repeats = len(present) - len(distinct)
    key = Key(len(present), repeats, 0) if repeats else _key(draw(column, _KEY_SAMPLE).drop_null())
    values = _counted(distinct) if len(distinct) <= _SMALL_SET and kind in ("number", "text") else {}
    if kind != "text":
        sizes = None if numbers is None else _sizes(numbers, is_whole=True)
        return ColumnProfile(kind, replace(cells, values=values, key=key, sizes=sizes))
    long, longest = np.quantile(np.asarray(pc.utf8_length(present)), [0.9, 1]).astype(int).tolist()
    cells = replace(cells, long=long, longest=longest)
    if len(distinct) > _FORM_SAMPLE:
        distinct = pc.value_counts(present.take(np.linspace(0, len(present) - 1, _FORM_SAMPLE, dtype=int)))
    return ColumnProfile(kind, _with_forms(replace(cells, values=values, key=key), _counted(distinct)))


def _with_piles(cells: Cells, distinct: Any) -> Cells:
    """Count the rows of the commonest value, and of those that by custom stand for none."""
    values, rows = distinct.field("values"), np.asarray(distinct.field("counts"))
    top = int(rows.argmax())
    repeated = np.flatnonzero(rows > 1)  # an id may be 9999, once
    texts = values.take(repeated).cast(pa.large_string())
    fillers = repeated[np.asarray(pc.match_substring_regex(texts, _FILLER))]
    shown = dict(zip(("commonest", "fillers"), (top, *fillers.tolist()), strict=False))
    examples = {name: clip(str(values[at]).removesuffix(".0"), _LONGEST_VALUE) for name, at in shown.items()}
    return replace(cells, commonest=int(rows[top]), fillers=int(rows[fillers].sum()), examples=examples)


def _counted(distinct: Any) -> dict[str, int]:
    pairs = zip(distinct.field("values").to_pylist(), distinct.field("counts").to_pylist(), strict=True)
    found = Counter[str]()
    for value, rows in pairs:
        found[clip(value, _LONGEST_VALUE) if isinstance(value, str) else str(int(value))] += rows
    return dict(found)


def uncounted(text: str) -> str:
    """Blank what counts on from month to month: numbers, ids, and the names of months and days."""
    return _COUNTED.sub("9", text)


def _key(present: Any) -> Key:
    size = len(present)
    if pa.types.is_large_string(present.type) and size < 16:
        with suppress(pa.ArrowInvalid):  # a few dates show by their spacing whether they are a key
            present = present.cast(pa.timestamp("s"))
    if pa.types.is_large_string(present.type):
        # Names may coincide, and having seen no repeat only bounds how often. Codes are made not to.
        first = present[:JUDGED].to_pylist()
        has_words = 2 * sum(" " in text for text in first) > len(first)
        is_code = size >= 16 or all(re.fullmatch(r"\D*\d+", text) for text in first)
        return Key(size, size - len(present.unique()), float(has_words or not is_code))
    points = np.asarray(present)
    gaps = np.diff(np.sort(points.astype("int64") if points.dtype.kind != "f" else points))
    if (repeats := size - 1 - int(np.count_nonzero(gaps))) or size < 5:
        return Key(size, repeats, 1.0)
    # The birthday problem, from how full the middle of its range is.
    gaps = gaps.clip(1, 2**52).astype("int64")
    step = gaps.min() if gaps.min() >= 0.85 * gaps.max() else np.gcd.reduce(gaps)  # months are nearly even
    taken = min(float(step / gaps[size // 4 : -(size // 4)].mean()), size / (size + 1))
    return Key(size, 0, max(0.0, size * (-math.log1p(-taken) / taken - 1)))


def _sizes(numbers: Any, is_whole: bool) -> Sizes | None:
    if not len(sizes := np.abs(numbers[numbers != 0])):
        return None
    low, middle, high = np.quantile(sizes, [0.1, 0.5, 0.9]).tolist()
    spread, negative = float(np.abs(numbers - np.median(numbers)).mean()), -numbers[numbers < 0]
    negative_middle = float(np.median(negative)) if len(negative) else 0.0
    return Sizes(len(sizes), low, middle, high, min(spread, 1e300), len(negative), negative_middle, is_whole)


def _with_forms(cells: Cells, texts: dict[str, int]) -> Cells:
    """Count the forms, if they are few, and see whether the day or the month comes first in dates."""
    forms, examples, orders = Counter[str](), dict(cells.examples), set[str]()
    for text, rows in texts.items():
        forms[form := _form_of(text)] += rows
        examples.setdefault(form, text)
        if len(forms) > _MOST_FORMS:
            return cells
        if (date := _TOKEN.match(text)) and date["date"] and len(date[2]) <= 2:
            orders |= {order for order, day in (("day first", 2), ("month first", 3)) if int(date[day]) > 12}
    return replace(cells, forms=dict(forms), examples=examples, date_order=" and ".join(sorted(orders)))


def _form_of(text: str) -> str:
    """Write `31/01/2024` as 9/9/9999, `New York` as Aa and `N14228` as a9."""

    def token(found: re.Match[str]) -> str:
        word = found[0]
        if found["date"]:
            return re.sub(r"\d+", lambda digits: "9999" if len(digits[0]) == 4 else "9", word)
        if not word.isalpha():
            return "9" if word.isdigit() else "a9"
        return "A" if word.isupper() else "a" if word.islower() else "Aa"

    shape = _TOKEN.sub(token, text)
    return re.sub(r"\b(A|a|Aa)(?: (?:A|a|Aa)\b)+", r"\1", shape)[:40]

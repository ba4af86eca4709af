"""What an analyst asks first of a column: its range, whether it is a key or sorted, and what is odd in it.

Each fact is true of the whole column, or says that it is not.
"""

import re
from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import takewhile
from operator import and_
from typing import Any

import narwhals as nw
import numpy as np

from agentnb.text.phrases import count
from agentnb.values.describing.outline import outline_column
from agentnb.values.scalars import plain, show
from agentnb.values.table import Column, Table

_ROWS_SEARCHED = 50_000  # spread over the column
_OBJECTS_SEARCHED = 5000  # Python reads these one by one
_ROWS_COUNTED = 1_000_000
_TEXTS_COMPARED = 3000
_MOST_ODD = 4
_MANY = 14  # distinct numbers, among which a gap means something
_MOST_PROFILED = 60  # columns
_FILLER = re.compile(r"-?9{2,}(\.(0|9+))?|-1(\.0)?")
_PLACEHOLDER = re.compile(r"(?i)\W*(n/?a|n\.a|nan|null|none|missing|unknown|undefined|tbd)?\W*")


def profile(column: Column, rows: int) -> list[str]:
    step, dtype = _step(column, rows), column.dtype
    if _has_a_range(column):
        return _of_ordered(_filled(column), step)
    if dtype == "bool":  # whose examples may all be the commoner value
        return [f"true in {count(int(_filled(column).sum() or 0), 'row')}"]
    if dtype not in ("str", "category", "object"):
        return []
    values, codes = column.every(step).encoded
    tally = Counter(dict(zip(values, np.bincount(codes).tolist(), strict=True)))
    del tally[None]
    whole = None if dtype == "object" else _filled(column)
    facts = [_distinct(len(tally), tally.total(), step, whole)]
    if dtype == "str" and whole is not None and re.match(r"\d{4}-\d\d", whole[0]):
        facts = [f"from {show(whole.min())} to {show(whole.max())}", _order(whole), *facts]
    if odd := _odd_texts([value for value, _ in tally.most_common(_TEXTS_COMPARED)]):
        shown = (show(value) + f" in {count(tally[value], 'row')}" * (step == 1) for value in odd)
        facts.append(f"odd values include {', '.join(shown)}")
    return facts


def _step(column: Column, rows: int) -> int:
    return -(-rows // (_OBJECTS_SEARCHED if column.dtype == "object" else _ROWS_SEARCHED))


def _filled(column: Column) -> nw.Series[Any]:
    series = column.series
    if column.dtype.startswith("float") and not series.implementation.is_pandas():
        series = series.fill_nan(None)
    return series.drop_nulls() if series.null_count() else series


def _distinct(found: int, among: int, step: int, whole: nw.Series[Any] | None) -> str:
    """`found` are the distinct values `among` those of a sample, which has each `step`th row."""
    is_worth_it = found == among or 5 * found < among  # it may be a key, or is quickly counted
    if step > 1 and is_worth_it and whole is not None and len(whole) <= _ROWS_COUNTED:
        found, among, step = whole.n_unique(), len(whole), 1
    if found == among:
        return "unique" + f" in a sample of {among:,}" * (step > 1)
    return "at least " * (step > 1) + f"{found:,} distinct"


def _order(series: nw.Series[Any]) -> str:
    if series.is_sorted():
        return "sorted"
    return "sorted descending" if series.is_sorted(descending=True) else "not sorted"


def _of_ordered(whole: nw.Series[Any], step: int) -> list[str]:
    low, high, sample = whole.min(), whole.max(), whole.gather_every(step)
    if low == high:
        return ["all the same"]
    distinct = sample.unique().sort()
    ends = sorted({plain(low), plain(high), *distinct.head(_MANY).to_list(), *distinct.tail(_MANY).to_list()})
    facts = [f"from {brief(low)} to {brief(high)}"]
    is_date = whole.dtype in (nw.Date, nw.Datetime)
    facts += [_order(whole)] if is_date else []
    if is_date or (whole.dtype.is_numeric() and all(float(end).is_integer() for end in ends)):
        facts.append(_distinct(len(distinct), len(sample), step, whole))
    with suppress(Exception):  # dates can lie too far apart to subtract
        repeats = {value: int((whole == value).sum()) for value in _far_out(ends)}
        if odd := [value for value, times in repeats.items() if times > 1]:
            rest = whole.filter(reduce(and_, (whole != value for value in odd)))
            shown = ", ".join(f"{brief(value)} in {count(repeats[value], 'row')}" for value in odd)
            facts.append(f"{shown}, and the rest from {brief(rest.min())} to {brief(rest.max())}")
    return facts


def _far_out(values: list[Any]) -> list[Any]:
    """Of the two lowest and the two highest values, those that lie apart, as -999 for "unknown" does."""
    has_many = len(values) >= _MANY
    core = values[2:-2] if has_many else [value for value in values if not _FILLER.fullmatch(str(value))]
    if len(core) < 3:
        return []
    width = core[-1] - core[0]

    def is_apart(value: Any) -> bool:
        gap = max(core[0] - value, value - core[-1])
        if _FILLER.fullmatch(str(value)) or value == 0:
            return bool(4 * gap > width or value < 0 <= core[0])
        return bool(gap > width)

    return [*takewhile(is_apart, values[:2]), *takewhile(is_apart, values[:-3:-1])]


def _odd_texts(values: list[Any]) -> list[Any]:
    """Placeholders, second spellings, and among numbers, dates or codes one value of each other form."""
    texts = [value for value in values if isinstance(value, str)]
    odd = [text for text in texts if len(text) <= 20 and _PLACEHOLDER.fullmatch(text)]
    spellings: dict[str, str] = {}
    for text in texts:
        if text != text.strip() or spellings.setdefault(text.casefold(), text) != text:
            odd.append(text)
            break
    forms = [_form(value) for value in values]
    for usual, times in Counter(forms).most_common(1):
        if "9" in usual and times >= len(values) * (0.9 if "a" in usual else 0.3):
            odd += (values[forms.index(form)] for form in dict.fromkeys(forms) if form != usual)
    return list(dict.fromkeys(odd))[:_MOST_ODD]


def _form(value: Any) -> str:
    """`$1,200.50` and `$8` have one form, and `($8.25)` another."""
    if not isinstance(value, str):
        return "9 N" if isinstance(value, int | float) else f"9 {type(value).__name__.upper()}"
    numbers = re.sub(r"(?:^-)?\d+(?:,\d{3})*(?:\.\d+)?", "9", value[:80])
    return re.sub(r"[^\W\d]+(?: [^\W\d]+)*", "a", numbers)


def brief(cell: Any) -> str:
    # Digits are the dearest tokens, and the first six tell a model all it needs.
    return repr(float(f"{cell:.6g}")) if isinstance(cell, float) and abs(cell) < 1e5 else show(cell)


def profile_rows(table: Table) -> list[list[str]]:
    """Give each column's label, type and nulls, and its range or else its commonest values."""
    rows = []
    for column in table.first_columns(_MOST_PROFILED):
        facts, values = outline_column(column), ""
        with suppress(Exception):  # cells that cannot be compared or counted
            values = _values_of(column, table.rows) if facts.nulls < table.rows else ""
        rows.append([facts.label, facts.dtype, f"{facts.nulls:,}", values])
    return rows


def _values_of(column: Column, rows: int) -> str:
    if _has_a_range(column):
        return " to ".join(brief(end).removesuffix(" 00:00:00") for end in column.ends())
    step = _step(column, rows)
    values, codes = column.every(step).encoded
    counts = np.bincount(codes)
    common = [n for n in np.argsort(-counts, kind="stable")[:4] if values[n] is not None][:3]
    if counts[common[0]] == 1:
        return f"{'all' if step == 1 else 'nearly all'} different"
    shares = (f"{show(values[n], 24)} {counts[n] / len(codes):.0%}".replace(" 0%", " <1%") for n in common)
    return ", ".join(shares) + (", …" if sum(value is not None for value in values) > 3 else "")


def _has_a_range(column: Column) -> bool:
    ordered = ("int", "uint", "float", "decimal", "date", "duration")
    return column.dtype != "interval" and column.dtype.startswith(ordered)

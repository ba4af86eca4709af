"""What an analyst asks first of a column: its range, how many values it has, and which text is odd."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np

from agentnb.values.outline import outline_column
from agentnb.values.scalars import show
from agentnb.values.table import Column, Table

_ROWS_SEARCHED = 50_000  # spread over the column
_OBJECTS_SEARCHED = 5000  # Python reads these one by one
_TEXTS_COMPARED = 5000
_MOST_ODD = 3
_MOST_PROFILED = 60  # columns


def profile(column: Column, rows: int) -> list[str]:
    facts, dtype = [], column.dtype
    if _has_a_range(column):
        low, high = column.ends()
        facts.append(f"from {brief(low)} to {brief(high)}")
    if dtype != "interval" and dtype.startswith(("int", "uint", "str", "category", "object")):
        step = _step(column, rows)
        values = [value for value in column.every(step).encoded[0] if value is not None]
        facts.append(f"{'at least ' if step > 1 else ''}{len(values):,} distinct")
        if odd := _odd(values[:: -(-len(values) // _TEXTS_COMPARED)]):
            facts.append(f"unlike the rest: {', '.join(map(show, odd))}")
    return facts


def _step(column: Column, rows: int) -> int:
    return -(-rows // (_OBJECTS_SEARCHED if column.dtype == "object" else _ROWS_SEARCHED))


def _odd(values: list[Any]) -> list[Any]:
    """One value of each rarer form. In free text, only a stray space or an odd first sign counts."""
    forms = [_form(value) for value in values]
    counts = Counter(forms)
    (usual, usual_count), *others = counts.most_common()
    is_free_text = "9" not in usual or usual_count < len(values) / 4
    rarer = [
        form for form, _ in others if not is_free_text or form != form.strip() or not form.startswith("a")
    ]
    return [values[forms.index(form)] for form in rarer[:_MOST_ODD]]


def _form(value: Any) -> str:
    """`$1,200.50` and `$8.25` have one form, and `($8.25)` another."""
    if not isinstance(value, str):
        return f"9 {type(value).__name__}"
    return re.sub(r"[^\W\d]+(?: [^\W\d]+)*", "a", re.sub(r"\d+(?:,\d{3})*", "9", value[:80]))


def brief(cell: Any) -> str:
    # Digits are the dearest tokens, and the first six tell a model all it needs.
    return repr(float(f"{cell:.6g}")) if isinstance(cell, float) and abs(cell) < 1e5 else show(cell)


def profile_rows(table: Table) -> list[list[str]]:
    """Give each column's label, type and nulls, and its range or else its commonest values."""
    rows = []
    for column in map(table.at, range(min(len(table.labels), _MOST_PROFILED))):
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

"""Checks that pin today's value, for a damage that no check of structure catches. The audit tries each."""

import datetime
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from agentnb.review.damage.kinds import DOUBLED, DROPPED, NULLED, REPEATED, Damage
from agentnb.values.comparing.compare import is_table
from agentnb.values.lazy.tables import eager, engine_of
from agentnb.values.table import table_or_array

LONGEST_LITERAL = 300


def literals(name: str, value: Any, damage: Damage) -> Iterator[str]:
    if not is_table(value):
        yield from _whole_value(name, value, damage)
    elif damage.what in (DROPPED, REPEATED):
        rows = len(eager(value))
        yield f"expect({name}).rows({rows})" if engine_of(value) else f"assert len({name}) == {rows}"
    elif damage.column is not None:
        table = table_or_array(eager(value))
        label = _literal(table.labels[damage.column], exact=True)
        floats = table.at(damage.column).floats if damage.what == DOUBLED and not table.is_series else None
        if floats is not None:  # unlike one row, a total depends on every value
            total = float(np.nansum(floats))
            yield f"expect({name}).sums_to({label}, {total:.9g})"
        if damage.what == NULLED and not table.is_series:
            present = table.rows - table.at(damage.column).count_nulls()
            yield f"assert {name}[{label}].count() == {present}"
        yield from _one_row(name, eager(value), damage.column, damage.row)


def _whole_value(name: str, value: Any, damage: Damage) -> Iterator[str]:
    if (text := _literal(value)) and len(text) <= LONGEST_LITERAL:
        yield f"assert {name} == {text}"
    if damage.label:
        if key := _literal(damage.key, exact=True):
            yield from _whole_value(f"{name}[{key}]", value[damage.key], Damage("", object))
    elif hasattr(value, "__len__"):
        yield f"assert len({name}) == {len(value)}"


def _one_row(name: str, value: Any, column: int, row: int) -> Iterator[str]:
    table = table_or_array(value)
    cells = table.frame.row(row)
    if isinstance(value, np.ndarray):
        place = ", ".join(map(str, (row, *np.unravel_index(column, value.shape[1:]))))
        yield f"assert {name}[{place}] == {_literal(cells[column])}"
    elif not table.is_series:
        known = {n: text for n, cell in enumerate(cells) if (text := _literal(cell, exact=True))}
        brief = sorted({*[n for n in known if not isinstance(cells[n], float)][:3], column} & known.keys())
        for chosen in ([*known] if len(known) <= 6 else brief, [*known]):
            pairs = ", ".join(f"{_literal(table.labels[n], True)}: {known[n]}" for n in chosen)
            yield f"expect({name}).has_row({{{pairs}}})"
    if hasattr(value, "iloc"):
        place = _literal(value.index[row], exact=True)
        place += "" if table.is_series else f", {_literal(table.labels[column], True)}"
        yield f"assert {name}.loc[{place}] == {_literal(cells[column])}"
        position = row if table.is_series else f"{row}, {column}"
        yield f"assert {name}.iloc[{position}] == {_literal(cells[column])}"
    elif table.is_series:
        yield f"assert {name}[{row}] == {_literal(cells[column])}"


def _literal(value: Any, exact: bool = False) -> str:
    """Return source for a value, or "". Floats get `approx`, unless the check has its own tolerance.

    A check is run, and the `repr` of a value can hold any text, as that of a time does in its zone's name.
    """
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        if not math.isfinite(value):
            return ""
        return repr(float(f"{value:.6g}")) if exact else f"approx({value:.6g}, rel=1e-4)"
    if type(value).__name__ in ("Timedelta", "timedelta", "Period"):
        return f"pd.{type(value).__name__.title()}({str(value)!r})"
    if isinstance(value, datetime.date) and value == value:
        if type(value).__name__ == "Timestamp":
            return f"pd.Timestamp({str(value)!r})"
        return f"dt.{type(value).__name__}.fromisoformat({value.isoformat()!r})"
    if isinstance(value, list | tuple | set | dict) and len(value) <= 20:
        items = [_literal(item, exact) for item in (value.values() if isinstance(value, dict) else value)]
        if isinstance(value, dict):
            items = [
                item and f"{_literal(key, True)}: {item}" for key, item in zip(value, items, strict=True)
            ]
        opening, closing = "[]" if isinstance(value, list) else "()" if isinstance(value, tuple) else "{}"
        return (
            f"{opening}{', '.join(items)}{',' if opening == '(' else ''}{closing}"
            if items and all(items)
            else ""
        )
    return repr(value) if isinstance(value, str | int) and len(repr(value)) <= LONGEST_LITERAL else ""

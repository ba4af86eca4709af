"""Today's tables against a baseline's: which is which, what has changed, and what a baseline keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from agentnb.review.drift.changes import Change, changes, digests, fewer_rows
from agentnb.review.drift.profile import uncounted
from agentnb.values.table_profile import ColumnProfile, TableProfile
from agentnb.values.text import digest


@dataclass(frozen=True)
class Comparison:
    changes: list[tuple[str, Change]]  # each with its table's name
    completed: list[TableProfile]  # the baseline, with the tables and columns that the code now reads too


def compare(
    baseline: Sequence[TableProfile], today: Sequence[TableProfile], mask: Callable[[str], str]
) -> Comparison:
    found, completed = list[tuple[str, Change]](), list(baseline)
    rows: dict[tuple[str, ...], list[TableProfile]] = {}  # files, by the columns of those that they continue
    for now in today:
        if not (candidates := _counterparts(now, baseline, today)):
            completed.append(stored(now, mask))
            continue
        # One of a series has drifted only if it is like none of the series.
        its, then = min(
            ((list(changes(_unmasked(c, now), now)), c) for c in candidates), key=lambda p: len(p[0])
        )
        found += [(f"`{now.name}`" if now.is_variable else now.name, change) for change in its]
        rows.setdefault(() if now.is_variable else tuple(then.columns), []).append(now)
        if unknown := [k for k, c in now.columns.items() if c.cells and not then.columns.get(k, c).cells]:
            more = stored(replace(now, columns={label: now.columns[label] for label in unknown}), mask)
            completed[baseline.index(then)] = replace(then, columns=then.columns | more.columns)
    for columns, files in rows.items():
        if len(earlier := [t for t in baseline if not t.is_variable and tuple(t.columns) == columns]) > len(
            files
        ):
            totals = (sum(table.rows or 0 for table in tables) for tables in (earlier, files))
            found += [
                (f"{len(files)} files, where there were {len(earlier)}", c) for c in fewer_rows(*totals)
            ]
    return Comparison(found, completed)


def _counterparts(
    now: TableProfile, baseline: Sequence[TableProfile], today: Sequence[TableProfile]
) -> list[TableProfile]:
    """Next month's file has another name, and may come in the place of last month's or beside it."""
    names = {table.name for table in today}

    def likeness(then: TableProfile) -> tuple[bool, bool, bool, bool]:
        is_alike, is_free = then.is_like(now), then.name not in names
        if now.is_variable and "[" not in now.name:
            return then.name == now.name, is_alike and is_free, False, False
        is_in_series = uncounted(then.name) == uncounted(now.name)
        return (
            is_alike and then.name == now.name,
            is_alike and is_in_series,
            is_alike,
            is_free or is_in_series,
        )

    known = [(likeness(then), then) for then in baseline if then.is_variable == now.is_variable]
    closest = [then for each, then in known if any(each) and each == max(like for like, _ in known)]
    usual = median(then.rows or 0 for then in closest) if closest else 0
    return [then for then in closest if (then.rows or 0) >= usual / 2]  # a stub would excuse anything


def stored(table: TableProfile, mask: Callable[[str], str]) -> TableProfile:
    """Give it as a baseline keeps it: digests for values and for secret labels, and rounded numbers."""
    text = "\n".join([table.name, *table.columns])
    is_clean = mask(text) == text
    columns = {
        label if is_clean or mask(label) == label else _hidden(label): _stored_column(column)
        for label, column in table.columns.items()
    }
    rows = table.rows and int(_rounded(table.rows, 3))
    return replace(table, name=table.name if is_clean else mask(table.name), rows=rows, columns=columns)


def _stored_column(column: ColumnProfile) -> ColumnProfile:
    if not (cells := column.cells):
        return column
    key, sizes = cells.key, cells.sizes
    if sizes:
        rounded: dict[str, Any] = {k: _rounded(v, 2) for k, v in vars(sizes).items() if isinstance(v, float)}
        sizes = replace(sizes, **rounded)
    key = replace(key, by_chance=_rounded(key.by_chance, 2)) if key and not key.repeats else None
    values, forms = digests(cells), dict(sorted(cells.forms.items()))
    return replace(
        column, cells=replace(cells, values=values, forms=forms, examples={}, key=key, sizes=sizes)
    )


def _unmasked(then: TableProfile, now: TableProfile) -> TableProfile:
    labels = {_hidden(label): label for label in now.columns.keys() - then.columns.keys()}
    return replace(then, columns={labels.get(label, label): c for label, c in then.columns.items()})


def _hidden(label: str) -> str:
    return f"#{digest(label)}"


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")

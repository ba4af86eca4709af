"""Today's tables against a baseline's: which is which, what has changed, and what a baseline keeps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import median
from typing import Any

from agentnb.review.drift.changes import Change, changes, digests, fewer_rows
from agentnb.review.drift.keys import WHOLE_ROWS
from agentnb.review.drift.profile import uncounted
from agentnb.text.phrases import digest
from agentnb.values.describing.table_profile import ColumnProfile, Key, TableProfile

_MOST_KEPT = 24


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
        then = next((c for c in candidates if not changes(_unmasked(c, now), now)), None)
        then = then or min(candidates, key=lambda c: len(changes(_unmasked(c, now), now)))
        shown = f"`{now.name}`" if now.is_variable else now.name
        found += [(shown, change) for change in changes(_unmasked(then, now), now)]
        rows.setdefault(() if now.is_variable else tuple(then.columns), []).append(now)
        completed[baseline.index(then)] = _completed(then, now, mask)
    for columns, files in rows.items():
        if len(earlier := [t for t in baseline if not t.is_variable and tuple(t.columns) == columns]) > len(
            files
        ):
            totals = (sum(table.rows or 0 for table in tables) for tables in (earlier, files))
            found += [
                (f"{len(files)} files, where there were {len(earlier)}", c) for c in fewer_rows(*totals)
            ]
    return Comparison(found, completed)


def baseline_of(tables: Sequence[TableProfile], mask: Callable[[str], str]) -> list[TableProfile]:
    """Keep the last, which are the newest, and of the others those that are like none of them."""
    kept = [stored(table, mask) for table in tables[-_MOST_KEPT:]]
    for table in tables[:-_MOST_KEPT]:
        if not any(not changes(_unmasked(c, table), table) for c in _counterparts(table, kept, tables)):
            kept.append(stored(table, mask))
    return kept


def _completed(then: TableProfile, now: TableProfile, mask: Callable[[str], str]) -> TableProfile:
    """Add the columns that were not read, or that held nothing."""
    known = {label: c.cells and c.type for label, c in _unmasked(then, now).columns.items()}
    if not (
        unknown := {k: c for k, c in now.columns.items() if c.cells and c.type and not known.get(k, True)}
    ):
        return then
    if not then.rows:
        return stored(now, mask)
    more = stored(replace(now, columns=unknown), mask)
    return replace(then, columns=then.columns | more.columns, keys=more.keys | then.keys)


def _counterparts(
    now: TableProfile, baseline: Sequence[TableProfile], today: Sequence[TableProfile]
) -> list[TableProfile]:
    """Next month's file has another name, and may come in the place of last month's or beside it."""
    name, names = _stored_name(now.name), {_stored_name(table.name) for table in today}

    def likeness(then: TableProfile) -> tuple[bool, bool, bool, bool]:
        is_alike, is_free = then.is_like(now), then.name not in names
        if now.is_variable and "[" not in now.name:
            return then.name == name, is_alike and is_free, False, False
        is_in_series = _series(then.name) == _series(name)
        if not is_in_series and (then.is_query or now.is_query):  # other SQL is meant to give other columns
            return False, False, is_alike and then.is_query == now.is_query, False
        return (
            is_alike and then.name == name,
            is_alike and is_in_series,
            is_alike,
            is_free or is_in_series,
        )

    known = [(likeness(then), then) for then in baseline if then.is_variable == now.is_variable]
    best = max((each for each, _ in known), default=())
    closest = [then for each, then in known if any(each) and each == best]
    usual = median(then.rows or 0 for then in closest) if closest else 0
    return [then for then in closest if (then.rows or 0) >= usual / 2]  # a stub would excuse anything


def stored(table: TableProfile, mask: Callable[[str], str]) -> TableProfile:
    """Give it as a baseline keeps it: digests for values and for secret labels, and rounded numbers."""
    name = _stored_name(table.name)
    text = "\n".join([name, *table.columns])
    is_clean = mask(text) == text
    columns = {
        label if is_clean or mask(label) == label else _hidden(label): _stored_column(column)
        for label, column in table.columns.items()
    }
    rows = table.rows and int(_rounded(table.rows, 3))
    name, keys, copy_of = name if is_clean else mask(name), _stored_keys(table.keys), table.copy_of
    return replace(
        table, name=name, rows=rows, columns=columns, keys=keys, copy_of=copy_of and _hidden(copy_of)
    )


@lru_cache(1_000)
def _stored_name(name: str) -> str:
    """A dict's key, a sheet's name and a query may hold data, such as a customer's name."""
    whole, bracket, part = name.partition("[")
    return f"{whole}[{_hidden(uncounted(part))}#{digest(part)}]" if bracket else name


def _series(stored_name: str) -> str:
    whole, _, part = stored_name.partition("[")
    return uncounted(whole) + part.rpartition("#")[0]


def _stored_keys(keys: dict[str, Key]) -> dict[str, Key]:
    """Keep whole rows, and the three that chance would most often have made repeat."""
    unique = [name for name, key in keys.items() if key.repeats <= min(key.among, key.by_chance) / 200]
    ranked = sorted((name for name in unique if keys[name].by_chance >= 10), key=lambda n: -keys[n].by_chance)
    kept = [*ranked[:3], *(n for n, key in keys.items() if n == WHOLE_ROWS and key.repeats <= key.among / 20)]
    return {digest(name): replace(keys[name], by_chance=_rounded(keys[name].by_chance, 2)) for name in kept}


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

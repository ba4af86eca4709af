"""What a join did to the rows of its two sides, worked out from their keys."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentnb.protocol.observations import Observation
from agentnb.review.cells import Cells, Rows, codes, columns_of
from agentnb.review.tracing.texts import examples, tidy
from agentnb.values.scalars import show
from agentnb.values.table import Column, Table

_LARGE = 1_000_000  # rows. Two such sides are studied only if the join changed their number
_MOST_COLUMNS, _MOST_COMPARED = 30, 100_000  # and rows or keys


@dataclass(frozen=True)
class Side:
    name: str  # of the input that it seems to come from
    table: Table
    keys: Sequence[Column]

    @property
    def key_labels(self) -> list[str]:
        return [Cells(key).label for key in self.keys]

    @property
    def rest(self) -> list[Column]:
        labels = self.key_labels
        return [c for c in columns_of(self.table)[:_MOST_COLUMNS] if str(c.label) not in labels]


@dataclass(frozen=True)
class Join:
    line: int
    how: str  # "inner", "left", "right", "outer", "semi" or "anti"
    left: Side
    right: Side
    result: Table | None  # if it is not lazy
    matches_nulls: bool
    declares_repeats: bool = False


@dataclass
class Repeats:
    """Rows that a join repeated. Whether that matters shows only in what the code goes on to do."""

    observation: Observation
    rows: int  # after the join
    labels: list[str]  # of the side whose rows were repeated
    twins: int  # its rows that were alike before
    is_one_to_many: bool
    is_the_rule: bool  # most keys repeat, and not because they are null
    own: list[str]  # the other side's columns
    telling: list[str]  # those of them that tell the repeats apart
    totals: dict[str, float]  # of the repeated side's numbers, with the repeats
    is_undone: bool = False

    def narrow(self, table: Table) -> None:
        """The code has dropped some rows of this table. See whether it is the join's, less the repeats."""
        labels = set(map(str, table.labels))
        if not labels.isdisjoint(self.own) and table.rows < self.rows:
            ours = [column for column in columns_of(table) if str(column.label) in self.labels]
            self.is_undone |= bool(ours) and _twins(ours) <= self.twins

    def doubt(self, results: Mapping[str, Table]) -> Iterator[Observation]:
        whole = [(name, "") for name, table in results.items() if table.rows == self.rows]
        labels = {str(column.label) for table in results.values() for column in columns_of(table)}
        labels |= {str(name) for table in results.values() for name in _axis_names(table)}
        if self.is_undone and not whole:
            return
        if not self.is_one_to_many:
            is_meant = self.is_the_rule and not self.observation.others and labels.intersection(self.telling)
            yield from [] if is_meant else [replace(self.observation, shows_in=whole)]
        elif not self.is_the_rule and (whole or self.observation.numbers["copies"]):
            yield replace(self.observation, shows_in=whole)
        elif not whole:
            # An order may be summed once for each of its items, but only in a breakdown by theirs.
            is_by_theirs = self.is_the_rule and labels.intersection(self.telling)
            made = [total for table in results.values() for total in _totals(table).values()]
            for label, total in self.totals.items() if not is_by_theirs else ():
                if total and np.isclose(made, total, rtol=1e-6, atol=0).any():
                    yield replace(self.observation, fact="inflated", others=[label])
                    return


def study(join: Join) -> Iterator[Observation | Repeats]:
    left, right, result = join.left, join.right, join.result
    if result and min(left.table.rows, right.table.rows) > _LARGE and result.rows == left.table.rows:
        return
    (our_keys, ours), (their_keys, theirs) = _tally(left.keys), _tally(right.keys)
    partner = codes(their_keys, our_keys)[1]
    is_null = np.any([key.is_null().to_numpy(False) for key in our_keys], axis=0)
    is_matched = (partner >= 0) & (join.matches_nulls | ~is_null)
    is_used = np.zeros(len(theirs), bool)
    is_used[partner[is_matched]] = True
    alone, unused = int(ours[~is_matched].sum()), int(theirs[~is_used].sum())
    mine, yours = ours[is_matched], theirs[partner[is_matched]]
    paired = int(mine @ yours)
    rows = {
        "inner": paired,
        "left": paired + alone,
        "right": paired + unused,
        "outer": paired + alone + unused,
        "semi": int(mine.sum()),
        "anti": alone,
    }[join.how]
    if result and result.rows != rows:  # it compares keys in some other way
        return
    numbers = {
        "left": left.table.rows,
        "right": right.table.rows,
        "rows": rows,
        "alone": alone,
        "unused": unused,
    }
    seen = Observation("joined", join.line, left.key_labels, tables=[left.name, right.name])
    yield replace(seen, numbers={**numbers, "is_look_up": int(yours.max(initial=0) <= mine.max(initial=1))})

    if alone and all(
        pa.types.is_large_string(a.type) == pa.types.is_large_string(b.type)
        for a, b in zip(our_keys, their_keys, strict=True)
    ):
        missing = np.flatnonzero(~is_matched & ~is_null)
        if near := _near_misses([key.take(missing) for key in our_keys], their_keys):
            shown = [f"{show(mine)} against {show(twin)}" for mine, twin in islice(near.values(), 3)]
            yield replace(seen, fact="near-keys", count=int(ours[missing[list(near)]].sum()), examples=shown)

    if join.how in ("semi", "anti") or join.declares_repeats or yours.max(initial=0) < 2:
        return
    keys, is_null = [key.filter(pa.array(is_matched)) for key in our_keys], is_null[is_matched]
    if (mine > 1).any() and (mine > 1).mean() < 0.5 < (yours > 1).mean():  # the look-up table is on the left
        left, right, mine, yours = right, left, yours, mine
    repeated = np.flatnonzero(yours > 1)
    real = yours[~is_null]
    telling, shared, are_copies = _differences(left, right)
    observation = replace(
        seen,
        fact="repeated",
        columns=right.key_labels,
        tables=[left.name, right.name],
        count=int(mine @ (yours - 1)),
        examples=examples(_values([key.take(repeated[:1000]) for key in keys])),
        others=shared,
        numbers={"copies": int(are_copies or (yours[is_null] > 1).any())},
    )
    labels = [str(column.label) for column in columns_of(left.table)]
    is_one_to_many = not (mine > 1).any()
    totals = _totals(result) if result and is_one_to_many else {}
    yield Repeats(
        observation,
        rows,
        labels,
        _twins(columns_of(left.table)),
        is_one_to_many,
        is_the_rule=bool(len(real)) and ((real > 1).mean() > 0.5 or real.mean() > 1.5),
        own=[label for column in right.rest if (label := str(column.label)) not in labels],
        telling=telling
        if not is_one_to_many
        else [str(c.label) for c in right.rest if not c.dtype.startswith(("float", "int"))],
        totals={str(c.label): totals[str(c.label)] for c in left.rest if str(c.label) in totals},
    )


def _axis_names(table: Table) -> list[Any]:
    return list(getattr(getattr(table.native, "columns", None), "names", []))


def _tally(columns: Sequence[Column]) -> tuple[list[Any], Rows]:
    """Return the distinct combinations of values, as an array for each column, and how often each occurs."""
    arrays = [Cells(column).array for column in columns]
    if len(arrays) == 1:
        values, counts = pc.value_counts(arrays[0]).flatten()
        return [values], counts.to_numpy()
    numbers = codes(arrays, [array[:0] for array in arrays])[0]
    counts = np.bincount(numbers)
    rows = np.zeros(len(counts), np.int64)
    rows[numbers] = np.arange(len(numbers))
    return [array.take(rows) for array in arrays], counts


def _twins(columns: Sequence[Column]) -> int:
    counts = _tally([column.head(_MOST_COMPARED) for column in columns[:_MOST_COLUMNS]])[1]
    return int(counts.sum()) - len(counts)


def _values(keys: Sequence[Any]) -> list[Any]:
    """Numbers are held as floats, but a key reads better as it was written."""
    columns = [
        [int(v) if isinstance(v, float) and v.is_integer() else v for v in key.to_pylist()] for key in keys
    ]
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


def _near_misses(missing: Sequence[Any], theirs: Sequence[Any]) -> dict[int, tuple[Any, Any]]:
    """By position: each key that found no match, with the other side's spelling of it."""
    if not any(pa.types.is_large_string(key.type) for key in theirs):
        return {}

    def tidied(keys: Sequence[Any]) -> Iterator[tuple[object, Any]]:
        for key in _values([key[:_MOST_COMPARED] for key in keys]):
            yield tuple(map(tidy, key)) if isinstance(key, tuple) else tidy(key), key

    spelt = dict(tidied(theirs))
    return {n: (key, spelt[plain]) for n, (plain, key) in enumerate(tidied(missing)) if plain in spelt}


def _differences(left: Side, right: Side) -> tuple[list[str], list[str], bool]:
    """Of the right's rows that share a key: the columns that tell them apart, those of them that the left has
    too, and whether some are copies."""
    before, rest = _twins(right.keys), right.rest
    apart = [c for c in rest if not c.dtype.startswith("float") and _twins([*right.keys, c]) <= before / 10]
    telling = [str(column.label) for column in apart]
    shared = [label for label in telling if label in map(str, left.table.labels)]
    return telling, shared, _twins([*right.keys, *rest]) > before / 2


def _totals(table: Table) -> dict[str, float]:
    """Its numeric columns' sums, by label. Under "" is that of all, as for a pivot."""
    cells = (Cells(table.at(n)) for n in range(min(len(table.labels), _MOST_COLUMNS)))
    sums = {each.label: pc.sum(each.array).as_py() or 0.0 for each in cells if each.kind == "number"}
    return sums | {"": sum(sums.values())}

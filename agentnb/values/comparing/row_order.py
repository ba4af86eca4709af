"""Line up the rows of two tables that hold the same rows in different orders."""

import itertools
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentnb.values.comparing.comparison import NOISE

_MULTIPLIER = 0x9E3779B97F4A7C15


def matching_orders(a: list[NDArray[Any]], b: list[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Order each table, given as columns, so that rows that are alike share a position."""
    rows = len(a[0])
    joined = [np.concatenate(pair) for pair in zip(a, b, strict=True)]
    # One sort by a hash of the row is far faster than one by every column. The floats' sum breaks ties.
    digest, ties = np.zeros(2 * rows, np.uint64), np.zeros(2 * rows)
    for column in joined:
        digest = (digest + _ranks(column).astype(np.uint64)) * np.uint64(_MULTIPLIER)
        digest ^= digest >> np.uint64(29)
        if column.dtype.kind == "f":
            with np.errstate(all="ignore"):
                ties += np.where(np.isfinite(column), column, 0)
    return np.lexsort((ties[:rows], digest[:rows])), np.lexsort((ties[rows:], digest[rows:]))


def _ranks(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind == "f":
        return _clusters(column)
    if column.dtype.kind in "biumM":
        return column
    cells = column.tolist()
    if not {str, int, type(None)}.issuperset(map(type, cells)):
        cells = [cell if type(cell) in (str, int) else _key(cell) for cell in cells]
    seen: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(seen.__getitem__, cells), np.int64, len(cells))


def _clusters(column: NDArray[Any]) -> NDArray[Any]:
    """Give one rank to each run of floats within noise of each other. Rounding would split some runs."""
    values, ranks = np.unique(column, return_inverse=True)
    with np.errstate(all="ignore"):
        near = np.diff(values) <= NOISE * np.minimum(abs(values[1:]), abs(values[:-1]))
    return np.concatenate([[0], np.cumsum(~near)])[ranks]


def _key(cell: Any) -> Any:
    if isinstance(cell, float | complex):
        return type(cell), f"{cell + 0:.6g}"
    if isinstance(cell, np.ndarray):
        return _key(cell.tolist())
    if isinstance(cell, list | tuple):
        return type(cell), tuple(map(_key, cell))
    if isinstance(cell, dict):
        return dict, frozenset(map(_key, cell.items()))
    if isinstance(cell, set | frozenset):
        return type(cell), frozenset(map(_key, cell))
    return type(cell), repr(cell)

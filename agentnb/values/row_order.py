"""Lines up the rows of two tables that hold the same rows in different orders."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentnb.values.compare import NOISE


def matching_orders(a: list[NDArray[Any]], b: list[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An order for each table, given as columns, under which rows that are alike share a position."""
    rows = len(a[0])
    joined = [np.concatenate(pair) for pair in zip(a, b, strict=True)]
    # `lexsort` goes by its last key first: the raw floats only break ties.
    keys = [column for column in joined if column.dtype.kind == "f"] + [_ranks(column) for column in joined]
    return np.lexsort([key[:rows] for key in keys]), np.lexsort([key[rows:] for key in keys])


def _ranks(column: NDArray[Any]) -> NDArray[Any]:
    if column.dtype.kind == "f":
        return _clusters(column)
    if column.dtype.kind not in "Oc":
        return column
    seen: dict[Hashable, int] = {}
    cells = (cell if type(cell) in (str, int) else _key(cell) for cell in column.tolist())
    return np.array([seen.setdefault(cell, len(seen)) for cell in cells])


def _clusters(column: NDArray[Any]) -> NDArray[Any]:
    """One rank for each run of floats within noise of each other. Rounding would split some runs."""
    values, ranks = np.unique(column, return_inverse=True)
    with np.errstate(all="ignore"):
        near = np.diff(values) <= NOISE * np.minimum(abs(values[1:]), abs(values[:-1]))
    return np.concatenate([[0], np.cumsum(~near)])[ranks]


def _key(cell: Any) -> Hashable:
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

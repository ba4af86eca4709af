"""Count repeats in whole rows, and in any few columns that may be a key together, as store and day are."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow.compute as pc

from agentnb.text.phrases import joined
from agentnb.values.describing.table_profile import Key
from agentnb.values.lazy.engine import SEED

WHOLE_ROWS = "the rows"
_MOST_PARTS = 7


def keys_of(columns: Mapping[str, Any], parts: Sequence[str]) -> dict[str, Key]:
    """`columns` are Arrow arrays of the same rows, and `parts` those that may be part of a key.

    The baseline is not at hand, so all that it may have taken for a key are counted.
    """
    if (rows := min(map(len, columns.values()), default=0)) < 2:
        return {}
    random, pairs = np.random.default_rng(SEED), rows * (rows - 1) / 2
    hashes, alike = {}, {}  # the second is the chance that two rows have one value
    for label, cells in columns.items():
        codes = np.asarray(pc.index_in(cells, cells.unique()))
        counts = np.bincount(codes)
        hashes[label] = random.integers(2**64, size=len(counts), dtype="uint64")[codes]
        alike[label] = float(counts @ (counts - 1)) / 2 / pairs

    def key(labels: Sequence[str]) -> Key:
        ordered = np.sort(np.sum([hashes[label] for label in labels], axis=0))
        repeats = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
        return Key(rows, repeats, pairs * math.prod(alike[label] for label in labels))

    varied = sorted([label for label in parts if 0 < alike.get(label, 0) < 1][:_MOST_PARTS])
    few = (labels for size in (2, 3) for labels in combinations(varied, size))
    return {joined([f"`{label}`" for label in labels]): key(labels) for labels in few} | {
        WHOLE_ROWS: key(list(columns))
    }

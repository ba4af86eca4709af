"""Encode SciPy's sparse matrices and arrays, which vectorizers and encoders return."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from agentnb.values.codec.type_codec import TypeCodec, require

_sparse = import_module("scipy.sparse")
_PARTS = (tuple, np.ndarray, np.ndarray, np.ndarray)


def _compressed(kind: Any, shape: tuple[int, ...], data: Any, indices: Any, starts: Any) -> Any:
    """SciPy's compiled code trusts the indices, so each is checked."""
    require(indices.dtype.kind == starts.dtype.kind == "i", "its indices are not integers")
    require(len(starts) and starts[0] == 0 and (np.diff(starts) >= 0).all(), "its rows overlap")
    matrix = kind((data, indices, starts), shape=shape)
    matrix.check_format(full_check=True)
    return matrix


def _coordinates(kind: Any, shape: tuple[int, ...], data: Any, rows: Any, columns: Any) -> Any:
    return kind((data, (rows, columns)), shape=shape)  # which checks them


def _codec(name: str) -> TypeCodec:
    kind = getattr(_sparse, name)
    if name.startswith("coo"):
        return TypeCodec(
            name, kind, lambda m: (m.shape, m.data, m.row, m.col), partial(_coordinates, kind), _PARTS
        )
    return TypeCodec(
        name, kind, lambda m: (m.shape, m.data, m.indices, m.indptr), partial(_compressed, kind), _PARTS
    )


CODECS = [_codec(f"{layout}_{family}") for layout in ("csr", "csc", "coo") for family in ("matrix", "array")]

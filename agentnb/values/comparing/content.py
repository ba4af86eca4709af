"""Digests of a value's content, by which it is known again without a copy of it."""

import inspect
import pickle
from contextlib import suppress

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from xxhash import xxh3_128_hexdigest

from agentnb.standins.proxy import reference_of
from agentnb.text.phrases import digest
from agentnb.values.codec.encoding import Refer, encode
from agentnb.values.jupysql.results import arrow_of, is_result
from agentnb.values.lazy.tables import engine_of, labels_of

_FEW = 1000  # items, up to which a container is looked into for sets and lazy tables


def content_digest(value: object) -> str:
    """Digest a value alike in any kernel. A lazy table counts by its columns, a function by its source."""
    if engine_of(value):
        return digest(labels_of(value))
    if isinstance(value, set | frozenset):  # whose order differs from one process to the next
        return digest(sorted(map(content_digest, value)))
    if isinstance(value, dict | list | tuple) and len(value) <= _FEW and not reference_of(value):
        with suppress(RecursionError):
            parts = value.items() if isinstance(value, dict) else value
            return digest([type(value).__name__, *map(content_digest, parts)])
    return data_digest(value, lambda other: (0, None, _of_object(other)))


def data_digest(value: object, refer: Refer | None = None) -> str:
    """Digest it however it is laid out in memory. `refer` is as for `encode`."""
    if is_pandas_dataframe(value) or is_pandas_series(value):
        frame = value.to_frame() if is_pandas_series(value) else value
        parts = (frame.index, frame.columns, *(column.array for _, column in frame.items()))
        # Taking the items lays Arrow's chunks out anew, as pandas would not for the order that they have.
        return digest(
            [
                value.ndim,
                content_digest(value.attrs) if refer else data_digest(value.attrs),
                *(_of_encoded(part.take(np.arange(len(part))[::-1]), refer) for part in parts),
            ]
        )
    return _of_encoded(value, refer)


def _of_encoded(value: object, refer: Refer | None) -> str:
    return xxh3_128_hexdigest(encode(value, refer, verify=False))


def _of_object(value: object) -> str:
    if reference := reference_of(value):
        return reference.description.label
    if is_result(value):
        return data_digest(arrow_of(value))
    if inspect.isfunction(value):
        with suppress(OSError):
            return inspect.getsource(value)
    with suppress(Exception):  # a user's object can raise anything
        return xxh3_128_hexdigest(pickle.dumps(value, protocol=5))
    return type(value).__qualname__

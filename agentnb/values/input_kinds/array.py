"""numpy arrays and scalars as inputs."""

from collections.abc import Set
from typing import Any

import numpy as np

from agentnb.text.phrases import count
from agentnb.values.describing.outline import DTYPES, outline
from agentnb.values.input_kinds.base import InputKind, versioned
from agentnb.values.scalars import listing, show

_NUMPY_DTYPES = {"U": "str", "T": "str", "S": "bytes", "M": "datetime", "m": "duration", "V": "struct"}


class ArrayKind(InputKind):
    def matches(self, value: Any) -> bool:
        return isinstance(value, np.ndarray | np.generic)

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        dtype = _NUMPY_DTYPES.get(value.dtype.kind, value.dtype.name)
        text = f"{versioned(outline(value).kind)}, {dtype if dtype in DTYPES else 'other'}"
        return f"{text}, shape {value.shape}" if value.ndim else text

    def headline(self, value: Any) -> str:
        text = self.listing(value, set(), 0)
        if value.ndim and value.dtype.kind == "f" and (nulls := int(np.isnan(np.asarray(value)).sum())):
            text += f", {count(nulls, 'null')}"
        return text

    def sample(self, value: Any, room: int) -> str:
        if isinstance(value, np.ndarray) and value.dtype.names:
            return f", fields {listing(value.dtype.names)}: {show(value[:3].tolist(), 200)}"
        # The rows of a matrix are matrices again.
        return super().sample(np.asarray(value) if isinstance(value, np.matrix) else value, room)

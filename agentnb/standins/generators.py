"""The global random generators. Their states go with each call, so a stand-in draws as the notebook does."""

import random
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

# A Mersenne Twister's words and position, then whether it has a normal variate in hand, and that variate.
_PYTHON, _NUMPY = struct.Struct("<625I?d"), struct.Struct("<2496sI?d")


def read() -> dict[str, bytes]:
    _, words, normal = random.getstate()
    states = {"random": _PYTHON.pack(*words, normal is not None, normal or 0.0)}
    legacy: Any = np.random.get_state(legacy=False)
    if legacy["bit_generator"] == "MT19937":
        key, position = legacy["state"]["key"].astype("<u4").tobytes(), legacy["state"]["pos"]
        states["numpy"] = _NUMPY.pack(key, position, legacy["has_gauss"], legacy["gauss"])
    return states


def differing(states: Mapping[str, bytes], others: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: state for name, state in states.items() if state != others.get(name)}


def write(states: Mapping[str, bytes]) -> None:
    """Raises ValueError for what is no state."""
    try:
        if "random" in states:
            *words, has_normal, normal = _PYTHON.unpack(states["random"])
            random.setstate((3, tuple(words), normal if has_normal else None))
        if "numpy" in states:
            key, position, has_normal, normal = _NUMPY.unpack(states["numpy"])
            if position > 624:  # numpy would read past the words
                raise ValueError("a generator's position is out of range")
            with suppress(ValueError):  # it has been given another kind of generator
                np.random.set_state(("MT19937", np.frombuffer(key, "<u4"), position, has_normal, normal))
    except struct.error as error:
        raise ValueError(error) from None

"""Mark rows alike for every table: by an array or polars series in memory, by an expression in an engine.

A mask is never null. It can also be plain True or False, for every row or for none, which costs nothing.
"""

from collections.abc import Callable, Iterable
from operator import and_, or_
from typing import Any

import numpy as np

Mask = Any


def any_of(masks: Iterable[Mask]) -> Mask:
    some = [mask for mask in masks if mask is not False]
    return any(mask is True for mask in some) or (_join(or_, _alike(some)) if some else False)


def all_of(masks: Iterable[Mask]) -> Mask:
    some = [mask for mask in masks if mask is not True]
    return all(mask is not False for mask in some) and (_join(and_, _alike(some)) if some else True)


def _join(how: Callable[[Mask, Mask], Mask], masks: list[Mask]) -> Mask:
    """By halves, since engines limit how deep an expression is."""
    half = len(masks) // 2
    return how(_join(how, masks[:half]), _join(how, masks[half:])) if half else masks[0]


def _alike(masks: list[Mask]) -> list[Mask]:
    return list(map(np.asarray, masks)) if any(isinstance(mask, np.ndarray) for mask in masks) else masks


def negate(mask: Mask) -> Mask:
    return not mask if isinstance(mask, bool) else ~mask


def without(mask: Mask, excluded: Mask) -> Mask:
    return mask is not False and all_of([mask, negate(excluded)])

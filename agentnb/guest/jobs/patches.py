"""Undo what generated code patches, before its results are read or tested in the same process.

This is a courtesy, not the defence: a data result is judged in another process. It keeps a patched table
class from passing for one that cannot be encoded, and it protects the tests of a function from simple tricks.
"""

import builtins
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_MODULES = (
    "pytest",
    "math",
    "numpy",
    "numpy.testing",
    "pandas",
    "pandas.testing",
    "agentnb.values.codec.encoding",
)
_CLASSES = {
    "pandas": ("DataFrame", "Series", "Index"),
    "polars": ("DataFrame", "Series"),
    "pytest": ("Function",),
    "agentnb.checks.expectation": ("Expectation",),
}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _classes() -> set[Any]:
    named = (
        getattr(sys.modules[m], name) for m, names in _CLASSES.items() if m in sys.modules for name in names
    )
    bases = {base for kind in named for base in kind.__mro__}
    return {base for base in bases if base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE}


@contextmanager
def undoing_patches() -> Iterator[None]:
    """What the block only adds, such as a pandas accessor, stays."""
    modules = [builtins, *(sys.modules[name] for name in _MODULES if name in sys.modules)]
    namespaces = [(vars(module), vars(module).copy()) for module in modules]
    classes = {kind: vars(kind).copy() for kind in _classes()}
    try:
        yield
    finally:
        for current, original in namespaces:
            current.update(original)
        for kind, original in classes.items():
            if vars(kind) != original:
                _restore(kind, original)


def _restore(kind: type, original: dict[str, Any]) -> None:
    for name in vars(kind).keys() - original.keys():
        if any(name in vars(base) for base in kind.__mro__[1:]):
            delattr(kind, name)
    for name, value in original.items():
        if vars(kind).get(name) is not value:
            setattr(kind, name, value)

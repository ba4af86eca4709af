"""Imports done once, before the forks. Nothing here may start a thread pool: a fork would hang on it."""

import platform
import sys
from contextlib import suppress
from importlib import import_module

from agentnb.values import codec


def load(modules: list[str]) -> dict[str, str | None]:
    """The version of each, or None where it is missing."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for name in modules:
        library = name.partition(".")[0]
        versions[library] = None
        with suppress(Exception):
            import_module(name)
            versions[library] = str(getattr(sys.modules[library], "__version__", ""))
    codec.warm()
    return versions

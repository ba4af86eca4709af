"""The oldest of the optional libraries that agentnb works with."""

import re
import sys
from collections.abc import Iterable
from importlib import metadata

from agentnb.errors import AgentError

OLDEST = {"pandas": "2.1", "polars": "1.2.1"}  # both are optional, so pip does not enforce this
# pyspark 4 was the first to exchange Arrow tables.
_ALL_OLDEST = OLDEST | {"pyspark": "4.0", "sqlalchemy": "2.0.20", "sqlglot": "30.17"}


def refuse_old(modules: Iterable[str]) -> None:
    """Raise AgentError if one of these modules is of a library that is installed but too old."""
    for library in sorted(_ALL_OLDEST.keys() & {module.partition(".")[0] for module in modules}):
        version, oldest = _version(library), _ALL_OLDEST[library]
        if version and _numbers(version) < _numbers(oldest):
            raise AgentError(
                f"{library} {version} is too old: agentnb needs {oldest} or later. "
                f'Run `pip install "{library}>={oldest}"`, then restart the kernel.'
            )


def _version(library: str) -> str:
    try:
        return getattr(sys.modules.get(library), "__version__", "") or metadata.version(library)
    except metadata.PackageNotFoundError:
        return ""


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]

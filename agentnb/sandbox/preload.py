"""Choose the modules that the supervisor imports before it forks, and compare its versions with ours."""

import re
import sys
from collections.abc import Iterable, Mapping

# Closed lists: generated code must not choose an import that changes what later attempts find.
_TABLES = ("numpy", "numpy.random", "pandas", "pyarrow", "pyarrow.compute", "polars")
_SKLEARN = (
    *("cluster", "compose", "decomposition", "ensemble", "impute", "linear_model", "metrics"),
    *("model_selection", "neighbors", "pipeline", "preprocessing", "svm", "tree"),
)
_HEAVY = (
    *(*_TABLES, "pyarrow.parquet", "scipy", "scipy.optimize", "scipy.stats", "statsmodels.api"),
    *("sklearn", *(f"sklearn.{part}" for part in _SKLEARN)),
    *("matplotlib.pyplot", "seaborn", "pandera", "pandera.pandas"),
    *("sqlalchemy", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.mysql"),
)


def at_start(input_modules: Iterable[str]) -> list[str]:
    """Choose few: seconds of imports that the task may not need would outlast the model's reply."""
    names = _named([*(name for name in _TABLES if name in sys.modules), *input_modules])
    return _named([*names, "pandas"]) if "polars" in names else names  # Arrow would import it in every job


def for_code(source: str, others: Iterable[str]) -> list[str]:
    """Guess its imports. A pass runs the code three times, and a wrong guess only costs time."""
    imports = [line for line in source.splitlines() if "import " in line]
    plots = "matplotlib.pyplot" if ".plot" in source else ""
    return _named([*imports, plots, *set(others)])


def _named(lines: list[str]) -> list[str]:
    mentions = [set(re.findall(r"\w+", line)) for line in lines]
    return [name for name in _HEAVY if any(words.issuperset(name.split(".")) for words in mentions)]


def differences(versions: Mapping[str, object]) -> str:
    found = []
    for library, there in versions.items():
        here = getattr(sys.modules.get(library), "__version__", "")
        if library == "python":
            here, there = f"{sys.version_info.major}.{sys.version_info.minor}", str(there).rpartition(".")[0]
        if here and there != here:
            found.append(
                f"it lacks {library}" if there is None else f"it has {library} {there!s:.20}, not {here}"
            )
    return "; ".join(found)

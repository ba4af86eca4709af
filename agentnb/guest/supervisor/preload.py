"""Load libraries once, before the forks. Nothing here may start a thread pool: a fork would hang on it."""

import io
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from itertools import chain

from agentnb.cell.suite import Suite
from agentnb.checks import expect
from agentnb.guest.supervisor import rehearsal
from agentnb.review.damage.alter_inputs import altered
from agentnb.review.drift.survey import Survey
from agentnb.review.testing.runner import Runner
from agentnb.values.codec import encoding
from agentnb.values.describing.describe import describe

_ROUNDS = 8  # Python rewrites code once it has run a few times, which in a fork would copy its pages


def load(modules: list[str], runner: Runner, is_first: bool) -> dict[str, str | None]:
    """Import the modules. Return the version of each library, or None where it is missing."""
    versions: dict[str, str | None] = {"python": platform.python_version()}
    for name in modules:
        library = name.partition(".")[0]
        versions.setdefault(library, None)
        with suppress(Exception):
            import_module(name)
            versions[library] = str(getattr(sys.modules[library], "__version__", ""))
            if warm_up := _WARM_UPS.get(name):
                warm_up()
    encoding.warm()
    for _ in range(_ROUNDS if is_first or "pandas" in modules else 1):
        list(runner.run(Suite("assert [1] == [2]\nassert len('a') == 1\ndef test_it(): assert 1"), {}))
        for step in chain(*(steps(runner) for steps in rehearsal.ROLES.values())):
            step()
    return versions


def _pandas() -> None:
    """Libraries import much of themselves on first use, and each fork would pay for that again."""
    table = rehearsal.table()
    means = table.groupby("key", as_index=False).number.mean().merge(table, on="key").sort_values("key")
    expect(table).rows(3).columns("key", "number").schema(key=str).no_nulls("key")
    describe(altered(means), sample=True, limit=700)
    repr(means)
    Survey("table", {"table": table}, ())


def _polars() -> None:
    """Only import, since any query would start polars' thread pool."""
    for part in ("dataframe", "expr", "namespace", "series"):
        import_module(f"narwhals._polars.{part}")


def _pyplot() -> None:
    figure = import_module("matplotlib.figure").Figure(figsize=(1, 1))
    figure.text(0, 0, "a")
    figure.savefig(io.BytesIO(), format="png")
    if "pandas" in sys.modules:
        import_module("pandas.plotting._matplotlib")


_WARM_UPS: dict[str, Callable[[], None]] = {
    "pandas": _pandas,
    "polars": _polars,
    "matplotlib.pyplot": _pyplot,
}

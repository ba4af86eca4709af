"""The chain that users write. It checks their arguments and leaves the data to the rules."""

import re
import sys
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Self

from agentnb.checks import chain, content, keys, structure
from agentnb.checks.arguments import (
    any_labels,
    by_label,
    check_bounds,
    check_tolerance,
    engine_of,
    one_label,
    open_table,
    other_table,
    row_count,
    share,
    some_labels,
)
from agentnb.checks.findings import Tolerance
from agentnb.checks.lazy import LazyTable
from agentnb.checks.problems import ExpectationFailed, ExpectationWarning, Problem
from agentnb.checks.progress import Progress
from agentnb.checks.rules import Steps
from agentnb.values.scalars import is_null, is_number, plain, show
from agentnb.values.table import as_table

__tracebackhide__ = True  # tracebacks then end at the user's line


def expect(table: Any) -> "Expectation":
    """Start a chain of checks on a pandas, polars, pyarrow, DuckDB, Spark or Ibis table, or on a series.

    `expect(df).rows(16).no_nulls()` raises one ExpectationFailed that lists every check that failed.
    """
    if (found := open_table(table)) is None:
        kinds = "pandas, polars, pyarrow, DuckDB, Spark or Ibis"
        text = f"expected a {kinds} table, got {type(table).__name__}: {show(table, 80)}"
        raise ExpectationFailed([Problem("expect", text, {})])
    return Expectation(Progress(found))


@dataclass(frozen=True, repr=False, eq=False)
class Expectation:
    _progress: Progress

    def where(self, condition: Any = None, /, **values: Any) -> Self:
        """The checks that follow see only the rows for which this is true: "age >= 18", or sex="f"."""
        given = [each for each in (condition, values or None) if each is not None]
        if not given or any(isinstance(each, Mapping) and not each for each in given):
            raise TypeError("where() takes a condition or values: where('age >= 18') or where(sex='f')")
        progress = self._progress
        for each in given:
            progress = progress.narrow(each, _variables())
        return self._go_on(progress, 2)

    def warn(self) -> Self:
        """The checks that follow do not fail. They are reported in an ExpectationWarning."""
        return self._go_on(replace(self._progress, warns=True), 2)

    def rows(self, n: int | None = None, *, min: int | None = None, max: int | None = None) -> Self:
        """There are exactly `n` rows, or from `min` to `max`."""
        if (n is None) == (min is None and max is None):
            raise TypeError("rows() takes a number or bounds: rows(16) or rows(min=1, max=100)")
        low, high = (row_count(min), row_count(max)) if n is None else (row_count(n),) * 2
        if n is not None and n % 1:
            raise ValueError(f"no table has {n} rows: round the number, or give min= and max=")
        check_bounds("rows", low, high)
        return self._check(structure.rows, low, high)

    def columns(self, *names: Any, exact: bool = True, ordered: bool = False) -> Self:
        """These columns exist: no others if `exact`, and in this order if `ordered`."""
        return self._check(structure.columns, some_labels("columns", names), exact, ordered)

    def schema(
        self, mapping: Mapping[Any, Any] | None = None, /, *, exact: Any = False, **types: Any
    ) -> Self:
        """These columns have these Python types or dtypes. With `exact=True` there are no others."""
        if not isinstance(exact, bool):  # the type of a column of that name
            types, exact = types | {"exact": exact}, False
        return self._check(structure.schema, by_label("schema(name=str)", mapping, types), exact)

    def no_nulls(self, *columns: Any, mostly: float = 1) -> Self:
        """These columns, or all, hold no null, NaN or NaT."""
        return self._check(content.no_nulls, any_labels(columns), share(mostly))

    def unique(self, *columns: Any, mostly: float = 1) -> Self:
        """No two rows agree on all these columns, or on all columns. Two nulls agree."""
        return self._check(keys.unique, any_labels(columns), share(mostly))

    def between(
        self, column: Any, low: Any = None, high: Any = None, *, inclusive: str = "both", mostly: float = 1
    ) -> Self:
        """Every value that is not null lies from `low` to `high`. `inclusive` is as in pandas."""
        if inclusive not in ("both", "left", "right", "neither"):
            raise ValueError("inclusive is 'both', 'left', 'right' or 'neither'")
        if low is None and high is None:
            raise TypeError("between() needs a column and a bound: between('age', 0, 120)")
        for bound in (low, high):
            if (bound is not None and is_null(bound)) or isinstance(plain(bound), tuple) or as_table(bound):
                raise ValueError("each bound of between() is one value, not NaN: between('age', 0, 120)")
        check_bounds("between", low, high)
        return self._check(content.between, one_label(column), low, high, inclusive, share(mostly))

    def one_of(self, column: Any, values: Iterable[Any], *, mostly: float = 1) -> Self:
        """Every value that is not null is among `values`."""
        given = as_table(values)
        if given and given.is_series:
            values = given.at(0).encoded[0]
        elif (
            given or engine_of(values) or isinstance(values, str | bytes) or not isinstance(values, Iterable)
        ):
            raise TypeError("one_of() takes a list, set or series of values: one_of('sex', ['f', 'm'])")
        return self._check(content.one_of, one_label(column), list(values), share(mostly))

    def matches(self, column: Any, pattern: str | re.Pattern[str], *, mostly: float = 1) -> Self:
        """Every value that is not null is text that the regular expression matches in full."""
        if not isinstance(getattr(pattern, "pattern", pattern), str):
            raise TypeError("matches() takes a regular expression: matches('code', r'[A-Z]{3}')")
        try:
            compiled = re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression ({error}); see re.escape") from None
        return self._check(content.matches, one_label(column), compiled, share(mostly))

    def satisfies(self, condition: Any, *, mostly: float = 1) -> Self:
        """This is true of every row: "end >= start", a mask, a function of the table, or an expression."""
        return self._go_on(self._progress.require(condition, _variables(), share(mostly)), 2)

    def sorted_by(self, *columns: Any, descending: bool | Sequence[bool] = False) -> Self:
        """The rows are in the order of these columns, with nulls first or last."""
        # An ordered category goes by its own order here, and by its values in `between`.
        labels = some_labels("sorted_by", columns)
        down = list(descending) if isinstance(descending, Iterable) else [descending] * len(labels)
        if len(down) != len(labels) or any(flag not in (True, False) for flag in down):
            raise ValueError("descending is True, False, or a list with one of them for each column")
        return self._check(content.sorted_by, labels, down)

    def references(
        self, other: Any, on: Any, to: Any = None, *, allow_nulls: bool = False, mostly: float = 1
    ) -> Self:
        """Every key in the columns `on` is in the columns `to` (by default the same) of `other`."""
        target = other_table("references", other)
        mine = some_labels("references", (on,))
        theirs = any_labels((to,)) if to is not None else target.labels if target.is_series else mine
        if len(mine) != len(theirs):
            raise ValueError("references() needs as many columns in `to` as in `on`")
        return self._check(keys.references, target, mine, theirs, allow_nulls, share(mostly))

    def sums_to(self, column: Any, total: float, *, rel: float = 1e-6, abs: float = 1e-9) -> Self:
        """The values that are not null add up to `total`."""
        if not is_number(plain(total)):
            raise TypeError(f"sums_to() takes a number as its total, not {show(total)}")
        check_tolerance(rel, abs)
        return self._check(content.sums_to, one_label(column), float(total), rel, abs)

    def totals_match(
        self, other: Any, column: Any, by: Any = None, *, to: Any = None, rel: float = 1e-6, abs: float = 1e-9
    ) -> Self:
        """The column adds up to the same as `to` (by default the same) in `other`, in each group of `by`."""
        target = other_table("totals_match", other)
        check_tolerance(rel, abs)
        theirs = one_label(to) if to is not None else target.labels[0] if target.is_series else column
        groups = [] if by is None else some_labels("totals_match", (by,))
        return self._check(keys.totals_match, target, one_label(column), theirs, groups, Tolerance(rel, abs))

    def has_row(self, mapping: Mapping[Any, Any] | None = None, /, **values: Any) -> Self:
        """Some row has these values: floats to within 0.01%, and None for null."""
        return self._check(content.has_row, by_label("has_row(name='Ada')", mapping, values))

    def equals(
        self, other: Any, *, columns: Any = None, ordered: bool = True, rel: float = 0, abs: float = 0
    ) -> Self:
        """The values are those of `other`, in `columns` or in all. Rows may move unless `ordered`."""
        check_tolerance(rel, abs)
        labels = [] if columns is None else some_labels("equals", (columns,))
        target = other_table("equals", other)
        return self._check(keys.equals, target, labels, ordered, Tolerance(rel, abs))

    def _check(self, rule: Callable[..., Steps | None], *arguments: Any) -> Self:
        return self._go_on(self._progress.add(rule, *arguments), 3)

    def _go_on(self, progress: Progress, depth: int) -> Self:
        """Report at the chain's last link, which the user's code called `depth` frames above."""
        if not isinstance(progress.table, LazyTable):
            progress = progress.run()
        if not progress.is_open or chain.continues(sys._getframe(depth), _checks()):
            return replace(self, _progress=progress)
        progress = progress.run()
        if progress.warnings:
            with warnings.catch_warnings():  # or Python would not repeat it when the cell runs again
                warnings.warn(ExpectationWarning(progress.warnings), stacklevel=depth + 1)
        if progress.failures:
            raise ExpectationFailed(progress.failures)
        return replace(self, _progress=replace(progress, warnings=()))

    def __repr__(self) -> str:
        return self._progress.summary()

    if not TYPE_CHECKING:  # or type checkers would accept any name

        def __getattr__(self, name: str) -> Any:
            near = get_close_matches(name, _checks(), n=1)
            advice = f"did you mean {near[0]}?" if near else f"use one of {', '.join(_checks())}"
            raise AttributeError(f"expect() has no check {name!r}: {advice}")


def _checks() -> list[str]:
    return [name for name in vars(Expectation) if not name.startswith("_")]


def _variables() -> Mapping[str, Any]:
    """Those of the user's code that called a check, for `@name` in a condition."""
    caller = sys._getframe(2)
    return ChainMap(caller.f_locals, caller.f_globals)

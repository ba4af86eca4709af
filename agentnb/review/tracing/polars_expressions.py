"""A polars expression only says what to do. So one that converts is noted when it is built, and worked out
once more, on some of the rows, when a frame is given it.
"""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from agentnb.review.cells import spread
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conversions import MOST_ROWS, How
from agentnb.review.tracing.trace import Trace
from agentnb.values.table import Column, as_table

MOST_EVALUATED = 100_000  # rows
_LAZY_SECONDS = 1.0  # after which no further part of a lazy plan is run
# In polars' own text of a plan, what must not run twice.
IMPURE = re.compile(
    r"python_udf|OPAQUE_PYTHON|PYTHON SCAN|SINK|MAP_GROUPS|\s\[\] BY "
    r"|\.(\w*map|map_list|\w*fold|\w*reduce|shuffle|sample|random|rank)\("
)


@dataclass(frozen=True)
class _Built:
    how: How | Literal["zero"]
    line: int
    before: Any = None
    after: Any = None
    known: frozenset[str] = frozenset()


class Expressions:
    def __init__(self) -> None:
        self._built: list[_Built] = []
        self._seconds = _LAZY_SECONDS

    def build(self, how: How, trace: Trace, call: Call) -> None:
        pl, (subject, *rest), after = sys.modules["polars"], call.args, call.result
        given = [*rest, *call.kwargs.values()]
        if call.name.endswith(("to_date", "to_datetime", "strptime")):
            how = "parse" if any(isinstance(each, str) and "%" in each for each in given) else "guess"
        known = given[0] if how in ("look-up", "match") and not isinstance(given[0], pl.Expr) else ()
        if how == "parse" and given and isinstance(given[0], pl.Enum):
            how, known = "look-up", given[0].categories
        keys = frozenset(key for key in ([known] if np.isscalar(known) else known) if isinstance(key, str))
        if isinstance(after, pl.Series):
            before = subject if isinstance(subject, pl.Series) else pl.Series._from_pyseries(subject._s)
            return _add(trace, _Built(how, call.line, None, None, keys), before, after)
        if call.name.endswith("fill_null") and not any(isinstance(each, pl.Expr) for each in given):
            self._built += [_Built("zero", call.line, subject, after)] * (given == [0])
            return None
        if how == "fill":  # it is taken for one conversion of the column that its parts were read from
            (root,) = set(after.meta.root_names())
            before = pl.col(root)
        else:
            before = subject if isinstance(subject, pl.Expr) else pl.Expr._from_pyexpr(subject._pyexpr)
        if keys or how != "match":
            self._built.append(_Built(how, call.line, before, after, keys))
        return None

    def evaluate(self, trace: Trace, call: Call, frame: Any) -> None:
        given = flat([*call.args[1:], *call.kwargs.values()])
        text, is_used_up = "\n".join(map(str, given)), any(isinstance(each, Iterator) for each in given)
        used = [built for built in self._built if is_used_up or str(built.after) in text]
        self._built = [built for built in self._built if not any(built is each for each in used)]
        if not used or (some := self._some_rows(frame, call.result, used)) is None:
            return
        table, is_sample = some
        for built in used:
            with suppress(Exception):  # it is for another frame, or fails on rows that a `when` leaves out
                if not IMPURE.search(str(built.after)):
                    for pair in zip(table.select(built.before), table.select(built.after), strict=True):
                        _add(trace, built, *pair, is_sample=is_sample)
                        if built.how == "zero" and f"{built.after}.mean()" in text:
                            trace.observations += trace.nulls.averaged(
                                call.line, Column(pair[1].name, pair[1])
                            )
        if IMPURE.search(text) and (result := as_table(call.result)) and result.rows == len(frame):
            for expression, label in _outputs(call):
                if functions := [b for b in used if b.how == "function" and str(b.after) in str(expression)]:
                    (root,) = set(functions[0].before.meta.root_names())
                    _add(trace, functions[0], frame[root], call.result[label])

    def _some_rows(self, frame: Any, result: Any, used: list[_Built]) -> tuple[Any, bool] | None:
        """Return rows from all over the frame, and where the result has new nulls. Say if it is a sample."""
        if not (table := as_table(frame)):
            roots = [built.before.meta.root_names() for built in used]
            head = self.collect(frame.select(set().union(*roots)) if all(roots) else frame)
            return None if head is None else (head, len(head) == MOST_EVALUATED)
        if table.rows <= MOST_EVALUATED:
            return frame, False
        picked = [np.arange(0, table.rows, table.rows // MOST_ROWS)]
        if (made := as_table(result)) and made.rows == table.rows:
            for column in result:
                old = frame.get_column(column.name) if column.name in frame.columns else None
                if column.null_count() > (0 if old is None else old.null_count()):
                    emptied = column.is_null() if old is None else column.is_null() & old.is_not_null()
                    picked.append(spread(emptied.arg_true().to_numpy(), MOST_EVALUATED))
        return frame[np.unique(np.concatenate(picked))], True

    def collect(self, frame: Any, most: int = MOST_EVALUATED) -> Any:
        """Return a lazy frame's first rows, unless it has effects or time is up. An eager one is whole."""
        if as_table(frame):
            return frame
        if self._seconds <= 0 or IMPURE.search(frame.explain(optimized=False)):
            return None
        started = time.monotonic()
        try:
            return frame.head(most).collect()  # a query in the background aborts the process if it is dropped
        finally:
            self._seconds -= time.monotonic() - started


def cast(trace: Trace, call: Call) -> None:
    for before, after in zip(call.args[0], call.result, strict=True):
        if before.dtype != after.dtype:
            _add(trace, _Built("parse", call.line), before, after)


def _add(trace: Trace, built: _Built, before: Any, after: Any, is_sample: bool = False) -> None:
    old, new = Column(before.name, before), Column(after.name, after)
    if built.how == "zero":
        trace.zero_filled(built.line, old, new)
    elif len(before) == len(after) > 0 and (old.dtype in ("str", "category") or built.how == "look-up"):
        how: How = "text" if built.how == "parse" and new.dtype == "category" else built.how
        trace.conversions.add(how, built.line, old, new, built.known, is_sample)


def flat(given: Any) -> list[Any]:
    return [item for each in given for item in (flat(each) if isinstance(each, list | tuple) else [each])]


def _outputs(call: Call) -> Iterator[tuple[Any, str]]:
    """Yield each expression of a call, with the name of the column that it makes."""
    expression = sys.modules["polars"].Expr
    yield from (
        (each, each.meta.output_name()) for each in flat(call.args[1:]) if isinstance(each, expression)
    )
    yield from ((each, name) for name, each in call.kwargs.items() if isinstance(each, expression))

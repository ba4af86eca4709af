"""The calls of polars that are traced.

An expression only says what to do. So one that converts is noted when it is built, and worked out once
more, on some of the rows, when a frame is given it.
"""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agentnb.protocol.observations import Observation
from agentnb.review.cells import spread
from agentnb.review.tracing import rows
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conversions import MOST_ROWS, How
from agentnb.review.tracing.joins import Join
from agentnb.review.tracing.trace import Trace
from agentnb.values.table import Column, as_table

_MOST_EVALUATED, _MOST_COLLECTED = 100_000, 1_000_000  # rows
_LAZY_SECONDS = 1.0  # after which no further part of a lazy plan is run
_STRINGS = "expr.string.ExprStringNameSpace series.string.StringNameSpace"
_FRAMES = "DataFrame LazyFrame"
# In polars' own text of a plan: what must not run twice, names what to leave out, or picks a group's row.
_IMPURE = re.compile(
    r"python_udf|OPAQUE_PYTHON|PYTHON SCAN|\.map(_list)?\(|\.shuffle\(|\.sample\(|\.random\(|SINK"
)
_EXCLUDES = re.compile(r'\) != \(("|String\().*\)\]$|\.not\(\)$')
_CHOOSES = re.compile(r"\.(first|last|n_unique|head|tail|top_k\w*)\(")


@dataclass(frozen=True)
class _Built:
    how: How
    line: int
    before: Any
    after: Any
    known: frozenset[str]


class PolarsCalls:
    def __init__(self) -> None:
        self._built: list[_Built] = []
        self._seconds = _LAZY_SECONDS
        self._grouped: Any = None  # the frame of the last `group_by`

    def watchers(self) -> dict[str, Callable[[Trace, Call], None]]:
        def builds(how: How) -> Callable[[Trace, Call], None]:
            return partial(self._build, how)

        groups: list[tuple[str, str, Callable[[Trace, Call], None]]] = [
            ("Expr Series", "cast", builds("parse")),
            ("Expr Series", "replace_strict", builds("look-up")),
            ("Expr Series", "cut", builds("bins")),
            ("Expr Series", "map_elements", builds("function")),
            ("Expr", "__eq__ __ne__ eq ne eq_missing ne_missing is_in", builds("match")),
            ("Expr", "fill_null", builds("fill")),
            ("", "coalesce", builds("fill")),
            (_STRINGS, "to_date to_datetime to_time strptime to_integer to_decimal extract", builds("parse")),
            (_STRINGS, "replace replace_all replace_many to_lowercase to_uppercase", builds("text")),
            (
                _STRINGS,
                "strip_chars strip_chars_start strip_chars_end strip_prefix strip_suffix",
                builds("text"),
            ),
            (_STRINGS, "starts_with ends_with contains slice", builds("test")),
            (_FRAMES, "select with_columns", self._evaluate),
            (_FRAMES, "filter", self._filter),
            (_FRAMES, "group_by", self._group),
            (
                "dataframe.group_by.GroupBy lazyframe.group_by.LazyGroupBy",
                "agg first last head tail",
                self._aggregate,
            ),
            (_FRAMES, "sort", self._sort),
            (_FRAMES, "unique", self._unique),
            (_FRAMES, "drop_nulls", self._drop_nulls),
            (_FRAMES, "join", self._join),
            ("DataFrame", "cast", _cast),
        ]
        return {
            ".".join(filter(None, ["polars", owner, name])): watcher
            for owners, names, watcher in groups
            for owner in owners.split(" ")
            for name in names.split()
        }

    def _build(self, how: How, trace: Trace, call: Call) -> None:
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
        if (
            how == "fill"
            and call.name.endswith("fill_null")
            and not any(isinstance(each, pl.Expr) for each in given)
        ):
            return None
        if how == "fill":  # it is taken for one conversion of the column that its parts were read from
            (root,) = set(after.meta.root_names())
            before = pl.col(root)
        else:
            before = subject if isinstance(subject, pl.Expr) else pl.Expr._from_pyexpr(subject._pyexpr)
        if keys or how != "match":
            self._built.append(_Built(how, call.line, before, after, keys))
        return None

    def _evaluate(self, trace: Trace, call: Call, frame: Any = None) -> None:
        frame = call.args[0] if frame is None else frame
        given = _flat([*call.args[1:], *call.kwargs.values()])
        text, is_used_up = "\n".join(map(str, given)), any(isinstance(each, Iterator) for each in given)
        used = [built for built in self._built if is_used_up or str(built.after) in text]
        self._built = [built for built in self._built if not any(built is each for each in used)]
        if not used or (some := self._some_rows(frame, call.result, used)) is None:
            return
        table, is_sample = some
        for built in used:
            with suppress(Exception):  # it is for another frame, or fails on rows that a `when` leaves out
                if not _IMPURE.search(str(built.after)):
                    for pair in zip(table.select(built.before), table.select(built.after), strict=True):
                        _add(trace, built, *pair, is_sample=is_sample)
        if _IMPURE.search(text) and (result := as_table(call.result)) and result.rows == len(frame):
            for expression, label in _outputs(call):
                if functions := [b for b in used if b.how == "function" and str(b.after) in str(expression)]:
                    (root,) = set(functions[0].before.meta.root_names())
                    _add(trace, functions[0], frame[root], call.result[label])

    def _some_rows(self, frame: Any, result: Any, used: list[_Built]) -> tuple[Any, bool] | None:
        """Return rows from all over the frame, and where the result has new nulls. Say if it is a sample."""
        if not (table := as_table(frame)):
            roots = [built.before.meta.root_names() for built in used]
            head = self._collect(frame.select(set().union(*roots)) if all(roots) else frame)
            return None if head is None else (head, len(head) == _MOST_EVALUATED)
        if table.rows <= _MOST_EVALUATED:
            return frame, False
        picked = [np.arange(0, table.rows, table.rows // MOST_ROWS)]
        if (made := as_table(result)) and made.rows == table.rows:
            for column in result:
                old = frame.get_column(column.name) if column.name in frame.columns else None
                if column.null_count() > (0 if old is None else old.null_count()):
                    emptied = column.is_null() if old is None else column.is_null() & old.is_not_null()
                    picked.append(spread(emptied.arg_true().to_numpy(), _MOST_EVALUATED))
        return frame[np.unique(np.concatenate(picked))], True

    def _collect(self, frame: Any, most: int = _MOST_EVALUATED) -> Any:
        """Return a lazy frame's first rows, unless it has effects or time is up. An eager one is whole."""
        if as_table(frame):
            return frame
        if self._seconds <= 0 or _IMPURE.search(frame.explain(optimized=False)):
            return None
        started = time.monotonic()
        try:
            return frame.head(most).collect()  # a query in the background aborts the process if it is dropped
        finally:
            self._seconds -= time.monotonic() - started

    def _filter(self, trace: Trace, call: Call) -> None:
        self._evaluate(trace, call)
        self._narrow(trace, call)
        frame, tests = call.args[0], _flat(call.args[1:])
        for test in (
            test
            for test in tests
            if _EXCLUDES.search(str(test)) and not _IMPURE.search(" ".join(map(str, tests)))
        ):
            roots = sorted(set(test.meta.root_names()))
            if {str(frame.collect_schema()[root]) for root in roots} <= {"String", "Boolean"}:
                others = [other for other in tests if other is not test]
                outcomes = self._collect((frame.filter(*others) if others else frame).select(test))
                if nulls := outcomes.null_count().item():
                    is_partial = not as_table(frame) and len(outcomes) == _MOST_EVALUATED
                    trace.observations.append(
                        Observation("null-filter", call.line, roots, nulls, [], is_partial)
                    )

    def _group(self, trace: Trace, call: Call) -> None:
        self._grouped = call.args[0]
        self._evaluate(trace, call)
        trace.observations += rows.spelt_apart(call.line, self._keys(call))

    def _aggregate(self, trace: Trace, call: Call) -> None:
        frame, self._grouped = self._grouped, None
        self._evaluate(trace, call, frame)
        text = "\n".join(map(str, _flat([*call.args[1:], *call.kwargs.values()])))
        if not call.name.endswith("agg") or (_CHOOSES.search(text) and ".sum()" not in text):
            for repeats in trace.repeats:
                repeats.is_undone |= not set(frame.collect_schema()).isdisjoint(repeats.their_labels)

    def _sort(self, trace: Trace, call: Call) -> None:
        trace.observations += rows.ordered_as_text(call.line, self._keys(call))

    def _unique(self, trace: Trace, call: Call) -> None:
        self._narrow(trace, call)
        if len(keys := self._keys(call)) == len(_named(call)):
            trace.deduplicated(call.line, keys)

    def _keys(self, call: Call) -> list[Column]:
        """Return the first rows of the text columns that it names."""
        frame = call.args[0]
        texts = [name for name in _named(call) if str(frame.collect_schema()[name]) == "String"]
        found = self._collect(frame.select(texts)) if texts else None
        return [] if found is None else [Column(column.name, column) for column in found]

    def _narrow(self, trace: Trace, call: Call) -> None:
        if trace.repeats:
            trace.narrowed(self._collect(call.result))

    def _drop_nulls(self, trace: Trace, call: Call) -> None:
        if len(call.args) == 1 and not call.kwargs and (table := as_table(self._collect(call.args[0]))):
            trace.nulls.dropped(call.line, table)

    def _join(self, trace: Trace, call: Call) -> None:
        given = dict(zip(("left", "other", "on", "how"), call.args, strict=False)) | dict(call.kwargs)
        left, right = self._collect(given["left"]), self._collect(given["other"], _MOST_COLLECTED)
        on = [
            _flat([given[side] if given.get("on") is None else given["on"]])
            for side in ("left_on", "right_on")
        ]
        ours, theirs = as_table(left), as_table(right)
        if not (ours and theirs) or _IMPURE.search(" ".join(map(str, _flat(on)))):
            return
        if right is not given["other"] and theirs.rows == _MOST_COLLECTED:
            return
        keys = [
            [Column(key.name, key) for each in names for key in frame.select(each)]
            for frame, names in zip((left, right), on, strict=True)
        ]
        how = "outer" if given.get("how") == "full" else given.get("how")
        matches_nulls = bool(given.get("nulls_equal") or given.get("join_nulls"))
        declared = str(given.get("validate")).endswith(":m")
        is_sample = left is not given["left"] and ours.rows == _MOST_EVALUATED
        sides = trace.sides(ours, theirs, keys)
        trace.joined(Join(call.line, how, *sides, as_table(call.result), matches_nulls, declared, is_sample))


def _cast(trace: Trace, call: Call) -> None:
    for before, after in zip(call.args[0], call.result, strict=True):
        if before.dtype != after.dtype:
            _add(trace, _Built("parse", call.line, None, None, frozenset()), before, after)


def _add(trace: Trace, built: _Built, before: Any, after: Any, is_sample: bool = False) -> None:
    old, new = Column(before.name, before), Column(after.name, after)
    if len(before) == len(after) > 0 and (old.dtype in ("str", "category") or built.how == "look-up"):
        how: How = "text" if built.how == "parse" and new.dtype == "category" else built.how
        trace.conversions.add(how, built.line, old, new, built.known, is_sample)


def _flat(given: Any) -> list[Any]:
    return [item for each in given for item in (_flat(each) if isinstance(each, list | tuple) else [each])]


def _named(call: Call) -> list[str]:
    given = _flat([*call.args[1:], call.kwargs.get("by"), call.kwargs.get("subset")])
    return [name for name in given if isinstance(name, str)]


def _outputs(call: Call) -> Iterator[tuple[Any, str]]:
    """Yield each expression of a call, with the name of the column that it makes."""
    expression = sys.modules["polars"].Expr
    yield from (
        (each, each.meta.output_name()) for each in _flat(call.args[1:]) if isinstance(each, expression)
    )
    yield from ((each, name) for name, each in call.kwargs.items() if isinstance(each, expression))

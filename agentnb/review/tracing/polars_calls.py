"""The calls of polars that are traced, and what each has to tell."""

import re
from datetime import date
from functools import partial
from typing import Any

from agentnb.protocol.observations import Observation
from agentnb.review.tracing import rows, times
from agentnb.review.tracing.calls import Call
from agentnb.review.tracing.conversions import How
from agentnb.review.tracing.joins import Join
from agentnb.review.tracing.polars_expressions import IMPURE, MOST_EVALUATED, Expressions, cast, flat
from agentnb.review.tracing.polars_operations import Operations
from agentnb.review.tracing.trace import Trace, Watched, Watcher
from agentnb.values.table import Column, as_table

_MOST_COLLECTED = 1_000_000  # rows of a lazy look-up table
_STRINGS = "expr.string.ExprStringNameSpace series.string.StringNameSpace"
_FRAMES = "DataFrame LazyFrame"
# In polars' own text of an expression: what it leaves out, and a group's chosen row.
_EXCLUDES = re.compile(r'\) != \(("|String\().*\)\]$|\.not\(\)$')
_CHOOSES = re.compile(r"\.(first|last|n_unique|head|tail|top_k\w*)\(")


class PolarsCalls:
    def __init__(self) -> None:
        self._expressions = expressions = Expressions()
        self._collect = expressions.collect
        self._operations = Operations(self._collect)
        self._on_top: tuple[int, str] | None = None  # the line and the key of a sort that puts nulls first
        self._bounds: list[tuple[int, Any, date]] = []  # upper ones, each with its line and its expression
        self._grouping: Call | None = None  # the last `group_by`

    def watched(self) -> Watched:
        def builds(how: How) -> Watcher:
            return partial(self._expressions.build, how)

        return [
            ("Expr Series", "cast", builds("parse")),
            ("Expr Series", "replace_strict", builds("look-up")),
            ("Expr Series", "cut", builds("bins")),
            ("Expr", "cut", self._operations.cut),
            ("Expr", "fill_null backward_fill cum_sum rolling_mean rolling_sum", self._operations.step),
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
            ("expr.datetime.ExprDateTimeNameSpace", "replace_time_zone", self._relabel),
            ("Expr", "__le__ le is_between", self._bound),
            ("Expr", "__or__", lambda trace, call: trace.chose_either(call.line)),
            (_FRAMES, "filter", self._filter),
            (_FRAMES, "group_by", self._group),
            (
                "dataframe.group_by.GroupBy lazyframe.group_by.LazyGroupBy",
                "agg first last head tail",
                self._aggregate,
            ),
            (_FRAMES, "sort top_k bottom_k", self._sort),
            (_FRAMES, "unique", self._unique),
            (_FRAMES, "drop_nulls", self._drop_nulls),
            (_FRAMES, "join", self._join),
            (_FRAMES, "head limit", self._head),
            ("DataFrame", "cast", cast),
            ("", "concat", _concat),
        ]

    def _evaluate(self, trace: Trace, call: Call, grouping: Call | None = None) -> None:
        self._expressions.evaluate(trace, call, (grouping or call).args[0])
        self._operations.evaluate(trace, call, grouping)

    def _relabel(self, trace: Trace, call: Call) -> None:
        zone = call.kwargs.get("time_zone", call.args[-1])
        trace.zones.append((call.line, zone, call.result.meta.root_names()[0]))

    def _bound(self, trace: Trace, call: Call) -> None:
        if isinstance(call.args[-1], date) and call.kwargs.get("closed", "both") in ("both", "right"):
            self._bounds.append((call.line, call.args[0], call.args[-1]))

    def _filter(self, trace: Trace, call: Call) -> None:
        self._evaluate(trace, call)
        while self._bounds:
            line, expression, bound = self._bounds.pop()
            if not IMPURE.search(str(expression)):
                (values,) = self._collect(call.args[0].select(expression))
                trace.observations += times.cut_at_midnight(line, Column(values.name, values), bound)
        self._narrow(trace, call)
        frame, tests = call.args[0], flat(call.args[1:])
        for test in (
            test
            for test in tests
            if _EXCLUDES.search(str(test)) and not IMPURE.search(" ".join(map(str, tests)))
        ):
            roots = sorted(set(test.meta.root_names()))
            types = {str(frame.collect_schema()[root]) for root in roots}
            if types <= {"String", "Boolean"} or str(test).endswith(".not()"):
                others = [other for other in tests if other is not test]
                outcomes = self._collect((frame.filter(*others) if others else frame).select(test))
                if nulls := outcomes.null_count().item():
                    is_partial = not as_table(frame) and len(outcomes) == MOST_EVALUATED
                    trace.observations.append(
                        Observation("null-filter", call.line, roots, nulls, [], is_partial)
                    )

    def _group(self, trace: Trace, call: Call) -> None:
        self._grouping = call
        self._evaluate(trace, call)
        trace.observations += rows.spelt_apart(call.line, self._keys(call))

    def _aggregate(self, trace: Trace, call: Call) -> None:
        grouping, self._grouping = self._grouping, None
        assert grouping
        self._evaluate(trace, call, grouping)
        if call.name.endswith(("first", "head")):
            self._head(trace, call)
        text = "\n".join(map(str, flat([*call.args[1:], *call.kwargs.values()])))
        if not call.name.endswith("agg") or (_CHOOSES.search(text) and ".sum()" not in text):
            for repeats in trace.repeats:
                repeats.is_undone |= repeats.is_in(grouping.args[0].collect_schema())

    def _sort(self, trace: Trace, call: Call) -> None:
        trace.sorted(call.line, call.args[0], _named(call), self._keys(call))
        is_on_top = call.name.endswith("sort") and "nulls_last" not in call.kwargs
        self._on_top = (call.line, _named(call)[0]) if is_on_top and _named(call) else None

    def _head(self, trace: Trace, call: Call) -> None:
        if self._on_top:
            line, label = self._on_top
            taken = Column(label, self._collect(call.result.select(label))[label])
            trace.observations += rows.null_keys("null-top", line, [taken])

    def _unique(self, trace: Trace, call: Call) -> None:
        self._narrow(trace, call)
        if call.kwargs.get("keep") == "first" and self._on_top and self._on_top[1] not in _named(call):
            self._head(trace, call)
        if (
            _named(call)
            and call.kwargs.get("keep") != "none"
            and (table := as_table(self._collect(call.args[0])))
        ):
            trace.deduplicated(
                call.line, table, [table.at(table.labels.index(name)) for name in _named(call)]
            )

    def _keys(self, call: Call) -> list[Column]:
        """Return the text columns that it names."""
        schema = call.args[0].collect_schema()
        names = [name for name in _named(call) if str(schema[name]) == "String"]
        found = self._collect(call.args[0].select(names)) if names else None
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
            flat([given[side] if given.get("on") is None else given["on"]])
            for side in ("left_on", "right_on")
        ]
        ours, theirs = as_table(left), as_table(right)
        if not (ours and theirs) or IMPURE.search(" ".join(map(str, flat(on)))):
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
        is_sample = left is not given["left"] and ours.rows == MOST_EVALUATED
        sides = trace.sides(ours, theirs, keys)
        trace.joined(Join(call.line, how, *sides, as_table(call.result), matches_nulls, declared, is_sample))


def _concat(trace: Trace, call: Call) -> None:
    if str(call.kwargs.get("how")).startswith("diagonal"):
        trace.observations += rows.stacked_apart(call.line, call.result.collect_schema().names())


def _named(call: Call) -> list[str]:
    given = flat([*call.args[1:], call.kwargs.get("by"), call.kwargs.get("subset")])
    return [name for name in given if isinstance(name, str)]

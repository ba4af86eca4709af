"""Lazy tables, and the SparkSession, as inputs. `pack` sends a lazy table as its rows."""

import math
import sys
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any

from agentnb.text.phrases import and_more, clip, count
from agentnb.values.describing.profile import brief
from agentnb.values.input_kinds.base import Detail, InputKind, versioned
from agentnb.values.input_kinds.table import bare_type, is_mentioned
from agentnb.values.lazy import tables
from agentnb.values.lazy.engine import Engine
from agentnb.values.lazy.spark_session import is_session
from agentnb.values.snapshots.catalog import fitting, typed_name
from agentnb.values.table import table_or_array

_EXAMPLES = 3
_SESSION_ADVICE = (
    'It has no tables or views. Pass a DataFrame to SQL as in `.sql("select … from {t}", t=df)`.'
)


class LazyFrameKind(InputKind):
    def matches(self, value: Any) -> bool:
        return tables.engine_of(value) is not None or is_session(value)

    def listing(self, value: Any, mentioned: Set[str], limit: int) -> str:
        if not (engine := tables.engine_of(value)):
            return f"pyspark {sys.modules['pyspark'].__version__} SparkSession. {_SESSION_ADVICE}"
        schema = engine.schema(value)
        columns = [f"{typed_name(name)} {bare_type(kind)}" for name, kind in schema]
        headline, advice = versioned(engine.kind), engine.advice(value)
        shown = _fitting(columns, schema, mentioned, limit - len(headline) - len(advice))
        return f"{headline}; columns {', '.join(shown)}. {advice}"

    def describe(self, value: Any, detail: Detail) -> str:
        if not (engine := tables.engine_of(value)):
            return self.listing(value, detail.mentioned, detail.limit)
        schema, snapshot = engine.schema(value), tables.snapshot_of(value)
        rows = f", {count(len(snapshot.table), 'row')}" if snapshot else ""
        headline = f"{versioned(engine.kind)}{rows}, {count(len(schema), 'column')}. {engine.advice(value)}"
        lines = [
            f"{typed_name(name)}: {clip(kind, 200) if detail.sample else bare_type(kind)}"
            for name, kind in schema
        ]
        if detail.sample:
            with suppress(Exception):  # a plan that fails still has columns
                lines = [
                    f"{line}, {e}" for line, e in zip(lines, _examples(engine, value, detail), strict=True)
                ]
        return "\n- ".join(
            [headline, *_fitting(lines, schema, detail.mentioned, detail.limit - len(headline))]
        )


def _examples(engine: Engine, value: Any, detail: Detail) -> Iterator[str]:
    snapshot = tables.snapshot_of(value) or engine.collect(value.limit(_EXAMPLES), math.inf)
    if snapshot and (first := table_or_array(snapshot.table)).rows:
        for column in map(first.at, range(len(first.labels))):
            cells = [column.cell(row) for row in range(min(first.rows, _EXAMPLES))]
            is_quoted = detail.quotes(column.label, cells)
            yield f"e.g. {', '.join(map(brief, cells))}" if is_quoted else "values not shown"


def _fitting(texts: list[str], schema: list[tuple[str, str]], mentioned: Set[str], room: int) -> list[str]:
    """As many of the columns' texts as there is room for. Those that the task mentions are kept first."""
    first = [at for at, (name, _) in enumerate(schema) if is_mentioned(name, mentioned)]
    return and_more([texts[at] for at in fitting(texts, first, room - 40, gap=3)], len(texts))

"""Collect the specs of the Plotly and Altair charts that the code shows or leaves in a variable."""

import ast
import json
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentnb.protocol.figures import LONGEST_CHARTS, MOST_FIGURES, Drawn
from agentnb.record import Chart

_MOST_ROWS = LONGEST_CHARTS // 10  # more cannot fit, and would take long to convert
_EXPORTS = ("save", "to_dict", "to_html", "to_json")


def is_chart(value: object) -> bool:
    plotly = sys.modules.get("plotly.basedatatypes")
    return _is_altair(value) or bool(plotly and isinstance(value, plotly.BaseFigure))


def _is_altair(value: object) -> bool:
    altair = sys.modules.get("altair")
    return bool(altair and isinstance(value, altair.TopLevelMixin))


def error_line(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:200]


class Charts:
    def __init__(self, code: str) -> None:
        self._code = code
        self._seen: dict[int, object] = {}  # which keeps each alive, so that its id is not used again
        self._charts: list[Chart] = []
        self._errors: list[str] = []
        self._more = self._too_large = 0
        self._over_max_rows = False

    def show(self, value: Any) -> None:
        """Take the spec now, since the code may go on to change the chart."""
        again, self._seen[id(value)] = id(value) in self._seen, value
        if len(self._charts) == MOST_FIGURES:
            self._more += not again
            return
        try:
            chart = self._altair(value) if _is_altair(value) else _plotly(value)
        except Exception as error:
            if type(error).__name__ == "MaxRowsError":
                self._too_large += 1
            elif error_line(error) not in self._errors:
                self._errors.append(error_line(error))
            return
        if chart in self._charts:
            return
        if sum(len(kept.spec) for kept in (*self._charts, chart)) > LONGEST_CHARTS:
            self._too_large += 1
        else:
            self._charts.append(chart)

    def finish(self, namespace: dict[str, Any], drawn: Drawn) -> Drawn:
        """Add the charts to what else was drawn."""
        left_in = []
        for name in self._left_in(namespace):
            if id(namespace[name]) not in self._seen:
                self.show(namespace[name])
                left_in.append(name)
        room = MOST_FIGURES - len(drawn.images)
        return replace(
            drawn,
            charts_in=left_in,
            charts=self._charts[:room],
            errors=[*drawn.errors, *self._errors],
            more=drawn.more + self._more + len(self._charts[room:]),
            too_large=self._too_large,
            over_max_rows=self._over_max_rows,
        )

    def _left_in(self, namespace: dict[str, Any]) -> list[str]:
        """The charts that the code assigned, but for those of Altair that it went on to build others from."""
        if not (charts := {name: value for name, value in namespace.items() if is_chart(value)}):
            return []
        assigned, built_on = assigned_and_built_on(self._code)
        made = {name: value for name, value in charts.items() if name in assigned}
        whole = [name for name, value in made.items() if not (_is_altair(value) and name in built_on)]
        return whole if whole or self._seen else list(made)[-1:]

    def _altair(self, chart: Any) -> Chart:
        transformers = sys.modules["altair"].data_transformers
        limit = transformers.options.get("max_rows", 5000) if transformers.active == "default" else None
        with transformers.enable("default", max_rows=_MOST_ROWS):
            spec = chart.to_dict()
        datasets = spec.pop("datasets", {})
        named = json.dumps(spec, ensure_ascii=False).replace("\\", "")
        for name, rows in datasets.items():
            if isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
                self._over_max_rows |= limit is not None and len(rows) > limit
                datasets[name] = _only_named_columns(rows, named)
        return Chart("vega-lite", json.dumps(spec | {"datasets": datasets}, separators=(",", ":")))


def _plotly(figure: Any) -> Chart:
    from plotly.io import to_json

    return Chart("plotly", to_json(figure, validate=False))


def _only_named_columns(rows: list[dict[str, Any]], spec: str) -> list[dict[str, Any]]:
    """Altair embeds the whole table, whatever the chart uses. A map's shapes are used without being named."""
    columns = {column for row in rows for column in row}
    if "geoshape" in spec:
        return rows
    unused = {column for column in columns if str(column).replace("\\", "") not in spec}
    return [{column: cell for column, cell in row.items() if column not in unused} for row in rows]


def assigned_and_built_on(code: str) -> tuple[set[str], set[str]]:
    """The names that the code sets, and those that it reads after it last sets them, other than to export."""
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError, RecursionError):
        nodes = list(ast.walk(ast.parse(code)))
    exported = {node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in _EXPORTS}
    # A target is set only once the whole of its statement has been read.
    ends = {
        target: (node.end_lineno or 0, node.end_col_offset or 0)
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
    }
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in exported]
    names.sort(key=lambda name: ends.get(name, (name.lineno, name.col_offset)))
    last = {name.id: name.ctx for name in names}
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return assigned, {name for name, use in last.items() if isinstance(use, ast.Load)}

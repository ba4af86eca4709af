"""A chart as an output of its own, which the front end's renderer draws."""

import json
import math
from itertools import chain
from typing import Any

from agentnb.record import Chart
from agentnb.render.charts import plotly, vega_lite
from agentnb.render.charts.refusal import Refused, expected

_DEEPEST = 40
_BLANK = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
_LIBRARIES = {"plotly": "Plotly", "vega-lite": "Altair"}
_WITHOUT_RENDERER = {
    "plotly": "A Plotly chart. To see it, run `pip install plotly` where JupyterLab is installed, "
    "and reload. VS Code needs Jupyter Notebook Renderers.",
    "vega-lite": "An Altair chart. JupyterLab draws it once the notebook is trusted. "
    "VS Code needs Jupyter Notebook Renderers.",
}


def chart_output(chart: Chart) -> dict[str, Any]:
    """Raises Refused. This is the only way from a spec to a browser."""
    library = plotly if chart.kind == "plotly" else vega_lite
    try:
        spec = json.loads(chart.spec, parse_float=_finite, parse_constant=_finite)
        _check_depth(spec)
        output: dict[str, Any] = {library.MIME_TYPE: library.inert(expected(spec, dict))}
        json.dumps(output, ensure_ascii=False).encode()  # half a surrogate pair could not be saved
    except (ValueError, RecursionError):
        raise Refused("a damaged spec") from None
    if library is vega_lite and vega_lite.may_overflow_canvas(output[library.MIME_TYPE]):
        output["image/png"] = _BLANK  # so that JupyterLab does not try to make one
    return output | {"text/plain": _WITHOUT_RENDERER[chart.kind]}


def refusal(chart: Chart, why: Refused) -> str:
    return (
        f"The {_LIBRARIES[chart.kind]} chart is not shown: it has {why}, and only what cannot make the "
        "browser fetch or run anything is drawn. Insert and run the code to see it."
    )


def _check_depth(spec: Any) -> None:
    """A notebook that is nested too deeply cannot be saved."""
    level = [spec]
    for _ in range(_DEEPEST):
        parts = (
            part.values() if isinstance(part, dict) else part
            for part in level
            if isinstance(part, dict | list)
        )
        level = list(chain.from_iterable(parts))
    if level:
        raise ValueError


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None

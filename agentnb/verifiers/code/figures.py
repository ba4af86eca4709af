"""The figures and charts of an attempt, and a line for any that are not shown."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from agentnb.protocol.figures import LONGEST_CHARTS, LONGEST_FIGURE, MOST_FIGURES, Drawn
from agentnb.record import Attempt, Chart
from agentnb.render.charts.output import chart_output, refusal
from agentnb.render.charts.refusal import Refused
from agentnb.text.phrases import count

_PNG = b"\x89PNG\r\n\x1a\n"
_TOO_LARGE = (
    f"A chart is not shown: a run's charts may hold {LONGEST_CHARTS // 10**6} MB. "
    "Aggregate or sample its data, or Insert and run the code."
)


def with_figures(attempt: Attempt, drawn: Drawn) -> Attempt:
    images = list(filter(_is_png, drawn.images[:MOST_FIGURES]))
    return replace(attempt, figures=images, charts=[chart for chart, why in _judged(drawn) if not why])


def not_shown(drawn: Drawn) -> Iterator[str]:
    for error in drawn.errors[:MOST_FIGURES]:
        yield f"A figure could not be drawn ({error[:200]})."
    yield from dict.fromkeys(
        [*(why for _, why in _judged(drawn) if why), *[_TOO_LARGE] * (drawn.too_large > 0)]
    )
    if drawn.over_max_rows:
        yield (
            "The chart has more rows than Altair draws by default. "
            "Before you run this code yourself, call `alt.data_transformers.disable_max_rows()`."
        )
    for kind in drawn.displays[:MOST_FIGURES]:
        yield (
            f"The `{kind[:80]}` is not shown: its display could make the browser fetch or run anything. "
            "Insert and run the code to see it."
        )
    if drawn.more > 0:
        yield (
            f"The code made {count(drawn.more, 'more figure')} than the {MOST_FIGURES} shown. "
            "Insert and run it to see them all."
        )


def _judged(drawn: Drawn) -> Iterator[tuple[Chart, str]]:
    """Each chart, with the reason not to show it, if there is one."""
    size = 0
    for chart in drawn.charts[:MOST_FIGURES]:
        size += len(chart.spec)
        yield chart, _TOO_LARGE if size > LONGEST_CHARTS else _refusal(chart)


def _refusal(chart: Chart) -> str:
    try:
        chart_output(chart)
    except Refused as why:
        return refusal(chart, why)
    return ""


def _is_png(figure: str) -> bool:
    with suppress(ValueError):
        return len(figure) <= LONGEST_FIGURE and base64.b64decode(figure, validate=True).startswith(_PNG)
    return False

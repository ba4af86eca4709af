"""Draw the figures that the code shows or leaves behind, and collect its charts."""

import base64
import io
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from importlib import import_module
from typing import Any

from agentnb.guest.jobs.charts import Charts, assigned_and_built_on, error_line, is_chart
from agentnb.guest.jobs.displays import has_picture, is_only_a_display, is_styler, picture_of, styled_table
from agentnb.protocol.figures import LONGEST_FIGURE, MOST_FIGURES, Drawn
from agentnb.record import Ending

_PIXELS = 1400  # on the longer side
_DOTS_PER_INCH = 90
_HOLDERS = ("list", "tuple", "ndarray")


class Figures:
    def __init__(self, code: str) -> None:
        # By first axes, since a figure that is cleared and used again is another picture.
        self._images: dict[object, str] = {}
        self._undrawn: dict[object, str] = {}
        self._surplus: set[object] = set()
        self._code, self._charts = code, Charts(code)
        self._displays: list[str] = []
        self._ending: Ending = ""
        if "matplotlib" in code and "show" in code:
            with suppress(ImportError):  # which the code will raise itself
                self._draw_on_show(import_module("matplotlib.pyplot"))
        if re.search(r"(?<!plt\.)\b(show|display)\b", code):
            self._replace_show_functions(code)

    def _replace_show_functions(self, code: str) -> None:
        """They would look for a notebook or a browser. A library is imported only if the code may use it."""

        def show(value: object, *_: object, **__: object) -> None:
            display(value)

        def display(*values: object, **_: object) -> None:
            for value in values:
                if (rest := self.take(value)) is not None:
                    print(rest)

        def uses(library: str) -> bool:
            return library in code or library in sys.modules

        with suppress(ImportError):
            if uses("plotly"):
                vars(import_module("plotly.io"))["show"] = show
        with suppress(ImportError):
            if uses("altair") or (uses("polars") and ".plot." in code):  # polars plots with Altair
                chart = import_module("altair").TopLevelMixin
                chart.show = chart.display = show
        with suppress(ImportError):
            if "bokeh" in code:
                vars(import_module("bokeh.io"))["show"] = vars(import_module("bokeh.plotting"))["show"] = show
        with suppress(ImportError):
            if "IPython" in code:
                vars(import_module("IPython.display"))["display"] = display

    def _draw_on_show(self, pyplot: Any) -> None:
        """The code may close or clear a figure once it has shown it."""

        @wraps(pyplot.show)
        def show(*_: object, **__: object) -> None:
            self._draw(_open_figures())

        pyplot.show = show

    def take(self, value: Any) -> Any:
        """Return what is left to print or return of a value that the code shows. A picture leaves None."""
        charts = value if type(value) in (list, tuple) and value else [value]
        if all(map(is_chart, charts)):
            for chart in charts:
                self._charts.show(chart)
            return None
        if is_styler(value):
            return styled_table(value)
        is_drawn = self.draw_itself(value)
        if is_only_a_display(value):
            if is_drawn:
                return None
            self._displays.append(f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}")
            return None
        first = next(iter(getattr(value, "flat", value)), None) if type(value).__name__ in _HOLDERS else value
        return None if type(first).__module__.startswith(("matplotlib", "seaborn")) else value

    def take_last(self, value: Any) -> Any:
        """The same, for the value of the code's last expression."""
        rest = self.take(value)
        if rest is not None or is_chart(value) or is_only_a_display(value):
            self._ending = "value"
        elif type(value) in (list, tuple) and is_chart(value[0]):
            self._ending = "charts"
        return rest

    def finish(self, namespace: dict[str, Any]) -> Drawn:
        left_in = []
        if module := sys.modules.get("matplotlib.figure"):
            self._draw(_open_figures())
            for name, value in list(namespace.items()):
                if isinstance(value, module.Figure):
                    known = len(self._images)
                    self._draw([value])
                    left_in += [name] * (len(self._images) - known)
        pictures = self._pictures_left_in(namespace)
        images, errors = list(self._images.values()), list(self._undrawn.values())
        displays = [kind.removeprefix("__main__.") for kind in dict.fromkeys(self._displays)]
        drawn = Drawn(
            images, errors, len(self._surplus), displays=displays, figures_in=left_in, ending=self._ending
        )
        drawn = self._charts.finish(namespace, drawn)
        return replace(drawn, charts_in=[*drawn.charts_in, *pictures])  # which `display` shows alike

    def _pictures_left_in(self, namespace: dict[str, Any]) -> list[str]:
        """Draw those that the code assigned, and did not go on to show or to build others from."""
        held = [name for name, value in namespace.items() if has_picture(value) and is_only_a_display(value)]
        assigned, built_on = assigned_and_built_on(self._code) if held else (set(), set())
        return [name for name in held if name in assigned - built_on and self.draw_itself(namespace[name])]

    def draw_itself(self, value: object) -> bool:
        """Take the picture that an object gives of itself. Say whether it has one, shown or not."""
        if not has_picture(value) or is_chart(value):
            return False
        try:
            if not (png := picture_of(value)):
                return False
            if len(image := base64.b64encode(png).decode()) > LONGEST_FIGURE:
                raise ValueError("it is too large")
        except Exception as error:
            if is_only_a_display(value):
                self._undrawn[id(value)] = error_line(error)
            return is_only_a_display(value)
        if image not in self._images and len(self._images) == MOST_FIGURES:
            self._surplus.add(image)
        else:
            self._images[image] = image
        return True

    def _draw(self, figures: Iterable[Any]) -> None:
        for figure in dict.fromkeys(figures):
            key = figure.axes[0] if figure.axes else figure
            if len(figure.get_children()) < 2 or (key in self._images and not figure.stale):  # empty, or done
                continue
            if key not in self._images and len(self._images) == MOST_FIGURES:
                self._surplus.add(key)
                continue
            try:
                self._images[key], figure.stale = _png(figure), False
                self._undrawn.pop(key, None)
            except Exception as error:
                self._undrawn[key] = error_line(error)


def _open_figures() -> list[Any]:
    if not (pyplot := sys.modules.get("matplotlib.pyplot")) or not pyplot.get_fignums():
        return []
    current = pyplot.gcf()
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.figure(current.number)
    return figures


def _png(figure: Any) -> str:
    """In base64, at a lower resolution if that is what fits."""
    dpi = min(_DOTS_PER_INCH, _PIXELS / max(figure.get_size_inches()))
    for _ in range(3):
        figure.savefig(png := io.BytesIO(), format="png", dpi=dpi, bbox_inches="tight")
        if len(image := base64.b64encode(png.getvalue()).decode()) <= LONGEST_FIGURE:
            return image
        dpi *= 0.9 * (LONGEST_FIGURE / len(image)) ** 0.5
    raise ValueError("it is too large")

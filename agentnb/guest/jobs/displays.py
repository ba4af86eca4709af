"""Objects with a rich display that are neither figures nor charts."""

import base64
import io
import sys
from importlib import import_module
from typing import Any

_METHODS = (
    *("_ipython_display_", "_repr_mimebundle_", "_repr_html_", "_repr_javascript_"),
    *("_repr_markdown_", "_repr_svg_", "_repr_png_", "_repr_jpeg_"),
)
_ONLY_FOR_DISPLAY = {
    *("IPython", "bokeh", "branca", "folium", "graphviz", "great_tables", "holoviews", "ipywidgets"),
    *("panel", "plotnine", "pydeck"),
}


def is_only_a_display(value: object) -> bool:
    """A table or a fitted model has a rich display too, but is a value, and says what it is in text."""
    kind: Any = type(value)
    if not any(hasattr(kind, method) for method in _METHODS):
        return False
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return bool(libraries & _ONLY_FOR_DISPLAY) or _has_no_text(kind)


def _has_no_text(kind: Any) -> bool:
    return kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__


def has_picture(value: object) -> bool:
    """Whether it may give a notebook a PNG of itself."""
    return any(hasattr(type(value), method) for method in ("_repr_png_", "_repr_mimebundle_"))


def picture_of(value: Any) -> bytes | None:
    """Ask it as IPython would."""
    shown = (
        value._repr_png_()
        if hasattr(type(value), "_repr_png_")
        else value._repr_mimebundle_(include=["image/png"], exclude=[])
    )
    png, metadata = shown if isinstance(shown, tuple) else (shown, {})
    if isinstance(png, dict):
        png, metadata = png.get("image/png"), metadata.get("image/png", {})
    png = base64.b64decode(png) if isinstance(png, str) else png
    return _at_most(png, metadata["width"]) if png and "width" in metadata else png


def _at_most(png: bytes, width: float) -> bytes:
    """It was drawn larger, for a dense screen, and a run shows a figure pixel for pixel."""
    image = import_module("PIL.Image").open(io.BytesIO(png))
    image.thumbnail((round(width), image.height))
    image.save(smaller := io.BytesIO(), "png")
    return smaller.getvalue()


def is_styler(value: object) -> bool:
    style = sys.modules.get("pandas.io.formats.style")
    return bool(style and isinstance(value, style.Styler))


def styled_table(styler: Any) -> Any:
    """The rows and columns that a Styler shows, as a table of its formatted text."""
    import pandas as pd

    # No public method gives the cells apart. This is what `to_html` fills its template from.
    cells = styler._translate(sparse_index=False, sparse_cols=False)

    def texts(rows: list[Any], role: str) -> list[list[str]]:
        found = (
            [str(c["display_value"]) for c in row if c["is_visible"] and role in c["class"]] for row in rows
        )
        return [row for row in found if row]

    def axis(levels: list[Any], names: Any = None) -> Any:
        if len(levels) > 1:
            return pd.MultiIndex.from_arrays(levels, names=names)
        return pd.Index(levels[0], name=names and names[0]) if levels else None

    names = [name for name, hidden in zip(styler.index.names, styler.hide_index_, strict=True) if not hidden]
    index = axis(list(zip(*texts(cells["body"], "row_heading"), strict=False)), names)
    return pd.DataFrame(texts(cells["body"], "data"), index, axis(texts(cells["head"], "col_heading")))

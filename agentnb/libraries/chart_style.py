"""matplotlib's style, as the options that differ from its defaults. They travel as Python's own values."""

import enum
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from agentnb.libraries.after_import import after_import

FONT_KEY = "font-"  # how the key of a blob that holds a font starts
# The sandbox has no screen, LaTeX or folder of the user's.
_LEFT_OUT = (
    *("_", "animation.", "backend", "docstring.", "figure.hooks", "interactive", "keymap.", "macosx."),
    *("pgf.", "savefig.directory", "text.latex.", "text.usetex", "tk.", "toolbar", "webagg."),
)


def changed(matplotlib: Any) -> dict[str, object]:
    found = {}
    for name, value in dict.items(matplotlib.rcParams):  # its own way to read them would choose a back end
        with suppress(TypeError, ValueError):
            if not name.startswith(_LEFT_OUT) and value != dict.get(matplotlib.rcParamsDefault, name):
                found[name] = _colour_map(value) if name == "image.cmap" else _plain(value)
    return found


def _colour_map(chosen: Any) -> object:
    """One that seaborn or the notebook has registered goes with its colours."""
    if isinstance(chosen, str) and chosen in import_module("matplotlib.cm").__dict__:
        return chosen
    colours = sys.modules["matplotlib"].colormaps.get_cmap(chosen)
    return chosen if isinstance(chosen, str) else colours.name, colours(range(colours.N)).tolist()


def _plain(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if hasattr(value, "by_key"):  # a cycler
        return {key: _plain(list(styles)) for key, styles in value.by_key().items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    if type(value) not in (bool, int, float, str, type(None)):
        raise TypeError  # such as a path effect, which is code
    return value


def apply(name: str, value: Any) -> None:
    def set_up(matplotlib: Any) -> None:
        with suppress(KeyError, ValueError):  # as in another version, of which the run warns
            if isinstance(value, dict):
                matplotlib.rcParams[name] = matplotlib.cycler(**value)
            elif name == "image.cmap" and isinstance(value, tuple):
                if value[0] not in matplotlib.colormaps:
                    matplotlib.colormaps.register(matplotlib.colors.ListedColormap(value[1], value[0]))
                matplotlib.rcParams[name] = value[0]
            else:
                matplotlib.rcParams[name] = value

    after_import("matplotlib", set_up)

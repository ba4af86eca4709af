"""The font files that the notebook's matplotlib style names, which a sandbox does not have."""

import logging
import sys
from contextlib import suppress
from importlib import import_module
from itertools import product
from pathlib import Path


def font_files() -> list[Path]:
    """Each family's plain, bold and italic faces, and those that the style asks for."""
    matplotlib = sys.modules.get("matplotlib")
    if not matplotlib or not any(
        matplotlib.rcParams[name] != matplotlib.rcParamsDefault[name] for name in _font_options(matplotlib)
    ):
        return []
    manager, style, found = import_module("matplotlib.font_manager"), matplotlib.rcParams, set()
    weights = {"normal", "bold", *(style[name] for name in style if name.endswith("weight"))}
    faces = product(style["font.family"], weights, {"normal", "italic", style["font.style"]})
    log = logging.getLogger(manager.__name__)
    was_disabled, log.disabled = log.disabled, True  # it would report each face that a family lacks
    try:
        for family, weight, slant in faces:
            with suppress(ValueError):
                face = manager.FontProperties(family=[family], weight=weight, style=slant)
                found.add(Path(manager.findfont(face, fallback_to_default=False, rebuild_if_missing=False)))
    finally:
        log.disabled = was_disabled
    bundled = Path(matplotlib.get_data_path()).resolve()
    return sorted(path for path in found if path.is_file() and not path.resolve().is_relative_to(bundled))


def _font_options(matplotlib: object) -> list[str]:
    return [name for name in dict.keys(vars(matplotlib)["rcParams"]) if name.startswith("font.")]

"""The font files that the notebook's matplotlib style names, which a sandbox does not have."""

import logging
import os
import sys
from contextlib import suppress
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any


def font_files() -> list[Path]:
    """Each family's plain, bold and italic faces, and those that the style asks for."""
    matplotlib = _styled_matplotlib()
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


def _styled_matplotlib() -> Any:
    """If a `matplotlibrc` may style it, it is imported now, so that its options are there to be read."""
    config = os.environ.get("XDG_CONFIG_HOME", "~/.config")
    folders = (".", os.environ.get("MPLCONFIGDIR", "~/.matplotlib"), f"{config}/matplotlib")
    has_file = any(os.path.isfile(os.path.expanduser(f"{folder}/matplotlibrc")) for folder in folders)
    with suppress(ImportError):
        if has_file or "MATPLOTLIBRC" in os.environ or "matplotlib" in sys.modules:
            return import_module("matplotlib")
    return None


def _font_options(matplotlib: Any) -> list[str]:
    return [name for name in dict.keys(matplotlib.rcParams) if name.startswith("font.")]

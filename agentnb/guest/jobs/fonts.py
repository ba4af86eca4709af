"""Let matplotlib draw with the notebook's fonts."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentnb.guest.jobs.workspace import Workspace
from agentnb.libraries.after_import import after_import
from agentnb.libraries.chart_style import FONT_KEY


def offer_fonts(workspace: Workspace) -> None:
    def add(manager: Any) -> None:
        folder = tempfile.mkdtemp(prefix=".agentnb-")
        for key in keys:
            with suppress(OSError, RuntimeError):  # matplotlib will say which font it misses
                (path := Path(folder, key)).write_bytes(workspace.blob(key))
                manager.fontManager.addfont(path)

    if keys := [key for key in workspace.blobs if key.startswith(FONT_KEY)]:
        after_import("matplotlib.font_manager", add)

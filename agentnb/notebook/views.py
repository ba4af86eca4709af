"""Showing a run: live widgets that give way to a static output, or plain text in a terminal."""

import contextvars
import threading
from typing import TYPE_CHECKING, Any, Protocol

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import DisplayHandle, publish_display_data

from agentnb.notebook.latest_runs import LatestRuns
from agentnb.record import Run
from agentnb.render import text

if TYPE_CHECKING:
    from agentnb.notebook.widgets import Widgets

_DELAY = 0.5  # seconds for which a run that has not asked the model shows nothing


class View(Protocol):
    def __call__(self, run: Run) -> None: ...

    def finish(self, run: Run) -> None: ...


def view_for(shell: InteractiveShell) -> View:
    # Spyder's console has a kernel, but draws no widgets and never updates a display.
    drawn = hasattr(shell, "kernel") and not type(shell).__module__.startswith("spyder_kernels")
    if not drawn:
        return text.Printer()
    magics: Any = shell.magics_manager
    return NotebookView(magics.registry["AgentMagics"].latest_runs)


class NotebookView:
    """Widgets are made once there is something to wait for. A quick replay has none, and does not flicker."""

    def __init__(self, latest_runs: LatestRuns) -> None:
        self._latest_runs = latest_runs
        self._handle, self._lock = DisplayHandle(), threading.Lock()
        self._latest: Run | None = None
        self._widgets: Widgets | None = None
        self._timer = threading.Timer(_DELAY, contextvars.copy_context().run, (self._show,))
        self._timer.daemon = True

    def __call__(self, run: Run) -> None:
        is_first, self._latest = self._latest is None, run
        if run.calls or self._widgets:
            self._show()
        elif is_first:
            self._timer.start()

    def _show(self) -> None:
        from agentnb.notebook.widgets import Widgets

        with self._lock:
            if self._latest:
                self._widgets = self._widgets or Widgets(self._handle)
                self._widgets(self._latest)
                self._latest_runs.follow(self._widgets.parts)

    def finish(self, run: Run) -> None:
        from agentnb.render.bundle import outputs

        self._timer.cancel()
        with self._lock:
            self._latest, widgets = None, self._widgets
        if widgets:
            widgets.stop()
        first, *others = outputs(run)
        self._handle.display(first, raw=True, update=bool(widgets and widgets.is_shown))
        for output in others:
            publish_display_data(output)
        if widgets:
            widgets.close()

"""Showing a run: live widgets that give way to a static output, or plain text in a terminal."""

import contextvars
import threading
import time
from dataclasses import replace
from typing import Any, Protocol

import ipywidgets
from IPython.core.interactiveshell import InteractiveShell
from IPython.display import DisplayHandle

from agentnb.record import MIME_TYPE, Run, to_json
from agentnb.render import html, text, words

_FRAME = 0.12  # seconds between paints, however fast the model writes


class View(Protocol):
    def __call__(self, run: Run) -> None: ...

    def finish(self, run: Run) -> None: ...


def view_for(shell: InteractiveShell) -> View:
    return Widgets() if hasattr(shell, "kernel") else text.Printer()


def bundle(run: Run) -> dict[str, Any]:
    """It holds no widget, which would show "model not found" once the kernel is gone."""
    return {"text/plain": text.run_text(run), "text/html": html.run_html(run), MIME_TYPE: to_json(run)}


class Widgets:
    """Updates go through widget traits: redisplaying would close the sections that the user opened."""

    def __init__(self) -> None:
        self._latest: tuple[Run, float] | None = None
        self._handle = DisplayHandle()
        self._headline = ipywidgets.HTML()
        self._sections: list[Any] = []
        self._settled = 0  # sections that will not change again
        self._touched = False  # the user has opened or closed the newest section
        self._box = ipywidgets.VBox([self._headline]).add_class("agentnb-live")
        self._done = threading.Event()
        self._painter = threading.Thread(
            target=contextvars.copy_context().run, args=(self._animate,), daemon=True
        )

    def __call__(self, run: Run) -> None:
        first, self._latest = self._latest is None, (run, time.monotonic())
        if first:
            self._paint(run)
            self._handle.display(self._box)
            self._painter.start()

    def _animate(self) -> None:
        while not self._done.wait(_FRAME) and self._latest:
            run, then = self._latest
            self._paint(replace(run, seconds=run.seconds + time.monotonic() - then))

    def _paint(self, run: Run) -> None:
        self._headline.value = html.headline_html(run)
        for position in range(self._settled, len(run.attempts) + bool(run.draft)):
            if position == len(self._sections):
                self._add_section()
            section = self._sections[position]
            title = "Tests" if run.phase == "writing tests" else words.title(run, position)
            if position < len(run.attempts):
                attempt, self._settled = run.attempts[position], position + 1
                title = f"{'✓' if attempt.passed else '✗'} {title}: {words.verdict(run, attempt)}"
            section.titles = (text.inert(title),)
            section.children[0].value = html.attempt_html(run, position)

    def _add_section(self) -> None:
        if self._sections and not self._touched:
            self._sections[-1].selected_index = None
        section = ipywidgets.Accordion([ipywidgets.HTML()], selected_index=0)
        self._touched = False
        section.observe(
            lambda _: setattr(self, "_touched", self._touched or section is self._sections[-1]),
            "selected_index",
        )
        self._sections.append(section)
        self._box.children = (self._headline, *self._sections)

    def finish(self, run: Run) -> None:
        self._done.set()
        if self._painter.is_alive():
            self._painter.join()
        self._handle.update(bundle(run), raw=True)
        bodies = [section.children[0] for section in self._sections]
        for widget in (self._box, self._headline, *self._sections, *bodies):
            for part in (widget, widget.layout, getattr(widget, "style", widget)):
                part.close()

"""The widgets that show a run while it goes on."""

import contextvars
import threading
import time
from dataclasses import replace
from typing import Any

import ipywidgets
from IPython.display import DisplayHandle

from agentnb.notebook.latest_runs import LIVE
from agentnb.record import Run
from agentnb.render import wording
from agentnb.render.html import part_html, style_html

_FRAME = 0.12  # seconds between paints, however fast the model writes
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"  # ipywidgets 7 has no method that gives it
_LANGUAGES = {"code": "python", "json": "json", "text": "text", "patch": "diff"}
# A click cannot reach a busy kernel, so the Lab extension both reveals this button and acts on it.
_STOP = '<button class="agentnb-stop" style="display: none" title="Interrupt the kernel">Stop</button>'


class Widgets:
    """One widget a section, drawn once when its attempt ends: a redraw would close what the user opened."""

    def __init__(self, handle: DisplayHandle) -> None:
        self.is_shown = False
        self._handle = handle
        self._latest: tuple[Run, float] | None = None
        self._layout, self._style = ipywidgets.Layout(), ipywidgets.HTML.style.klass()
        self._parts: list[Any] = []
        self._headline = self._part().add_class("agentnb-grow")
        self._tests, self._draft_heading, self._draft_body = self._part(), self._part(), self._part()
        self._result, self._words, self._readings = self._part(), self._part(), self._part()
        self._sections: dict[tuple[str, int], Any] = {}
        controls = self._part(style_html("run.css", "live.css") + _STOP)
        self._top = ipywidgets.HBox([self._headline, controls], layout=self._layout)
        self._box = ipywidgets.VBox(layout=self._layout).add_class("agentnb-live")
        self._done = threading.Event()
        self._painter = threading.Thread(
            target=contextvars.copy_context().run, args=(self._animate,), daemon=True
        )

    def _part(self, html: str = "") -> Any:
        self._parts.append(ipywidgets.HTML(html, layout=self._layout, style=self._style))
        return self._parts[-1]

    def __call__(self, run: Run) -> None:
        first, self._latest = self._latest is None, (run, time.monotonic())
        if first:
            self._paint(run)
            view = {"version_major": 2, "version_minor": 0, "model_id": self._box.model_id}
            plain = {"text/plain": "Running. The result will appear here."}  # where widgets cannot be drawn
            self._handle.display({_WIDGET_VIEW: view} | plain, metadata=LIVE, raw=True)
            self.is_shown = True
            self._painter.start()

    def _animate(self) -> None:
        while not self._done.wait(_FRAME) and self._latest:
            run, then = self._latest
            self._paint(replace(run, seconds=run.seconds + time.monotonic() - then))

    def _paint(self, run: Run) -> None:
        self._headline.value = part_html("headline", run)
        if run.tests_by == "model":
            self._tests.value = part_html("drafted_tests", run)
        for position, attempt in enumerate([*run.attempts, None]):
            for number, look in enumerate(run.looks):
                if look.position == position and ("look", number) not in self._sections:
                    self._sections["look", number] = self._part(part_html("look_section", look))
            if attempt and ("attempt", position) not in self._sections:
                section = part_html("section", run, position, attempt.passed and run.tests_by != "nobody")
                self._sections["attempt", position] = self._part(section)
        self._paint_draft(run)
        if run.accepted is not None:
            self._paint_result(run)
        self._box.children = (
            self._top,
            self._result,
            self._words,
            self._readings,
            self._tests,
            *self._sections.values(),
            self._draft_heading,
            self._draft_body,
        )

    def _paint_result(self, run: Run) -> None:
        words = run.draft.code if run.draft and run.phase == "reviewing" else run.summary
        self._result.value = part_html("provisional", run)
        self._words.value = part_html("said", words)
        self._readings.value = part_html("other_readings", run)

    def _paint_draft(self, run: Run) -> None:
        if not run.draft or run.phase == "reviewing":
            self._draft_heading.value = self._draft_body.value = ""
            return
        if run.draft.prose and (run.kind, run.phase) == ("code", "writing"):
            self._draft_heading.value, self._draft_body.value = "", part_html("said", run.draft.prose)
            return
        tests = run.phase == "writing tests"
        title = "Tests" if tests else wording.title(run, len(run.attempts))
        self._draft_heading.value = part_html("draft_heading", title)
        self._draft_body.value = part_html("draft_body", run.draft, _LANGUAGES["code" if tests else run.kind])

    def stop(self) -> None:
        self._done.set()
        if self._painter.is_alive():
            self._painter.join()

    def close(self) -> None:
        for part in self._parts:
            part.value = ""  # nbconvert and papermill save each widget's last state in the notebook
        for widget in (self._box, self._top, *self._parts, self._layout, self._style):
            widget.close()

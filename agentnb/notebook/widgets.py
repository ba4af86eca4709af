"""The widgets that show a run while it goes on."""

import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import ipywidgets
from IPython.display import DisplayHandle

from agentnb.notebook.latest_runs import LIVE, Part
from agentnb.record import Run
from agentnb.render import plan, plan_progress, wording
from agentnb.render.html import part_html, style_html
from agentnb.render.results import LANGUAGES

_FRAME = 0.12  # seconds between paints, however fast the model writes
_QUICK = 2.0  # seconds for which a step that replays stays shut, so that the list does not jump
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"  # ipywidgets 7 has no method that gives it
# A click cannot reach a busy kernel, so the Lab extension both reveals this button and acts on it.
_STOP = '<button class="agentnb-stop" style="display: none" title="Interrupt the kernel">Stop</button>'


class Widgets:
    """The result so far, the status with Stop, and under that a run's sections and a plan's steps."""

    def __init__(self, handle: DisplayHandle) -> None:
        self.is_shown = False
        self._handle = handle
        self._latest: tuple[Run, float] | None = None
        self._layout, self._style = ipywidgets.Layout(), ipywidgets.HTML.style.klass()
        self._parts: list[Any] = []
        self._headline = self._part().add_class("agentnb-grow")
        controls = self._part(style_html("run.css", "live.css") + _STOP)
        self._top = ipywidgets.HBox([self._headline, controls], layout=self._layout)
        self._box = ipywidgets.VBox(layout=self._layout).add_class("agentnb-live")
        self._sections = _Sections(self._part)
        self._steps: _Steps | None = None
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
            self._paint(_later(run, time.monotonic() - then))

    def _paint(self, run: Run) -> None:
        self._headline.value = part_html("headline", run)
        children = self._sections.paint(run, self._top)
        if plan_progress.planned(run):
            self._steps = self._steps or _Steps(self._part, self._layout)
            children += self._steps.paint(run)
        self._box.children = children

    def parts(self) -> list[Part]:
        """What is shown now, from the top."""
        return list(_parts_of(self._box, is_in_step=False))

    def stop(self) -> None:
        self._done.set()
        if self._painter.is_alive():
            self._painter.join()

    def close(self) -> None:
        for part in self._parts:
            part.value = ""  # nbconvert and papermill save each widget's last state in the notebook
        inner = self._steps.boxes if self._steps else []
        for widget in (self._box, self._top, *inner, *self._parts, self._layout, self._style):
            widget.close()


class _Sections:
    """One widget a section, drawn once when its attempt ends: a redraw would close what the user opened."""

    def __init__(self, part: Callable[..., Any], *, in_plan: bool = False) -> None:
        self._part, self._in_plan = part, in_plan
        self._tests, self._draft_heading, self._draft_body = part(), part(), part()
        self._result, self._words, self._readings = part(), part(), part()
        self._sections: dict[tuple[str, int], Any] = {}

    def paint(self, run: Run, status: Any) -> list[Any]:
        """Returns the widgets, in order."""
        if run.tests_by == "model" and run.kind != "plan":
            self._tests.value = part_html("drafted_tests", run)
        for position, attempt in enumerate([*run.attempts, None]):
            for number, look in enumerate(run.looks):
                if look.position == position and ("look", number) not in self._sections:
                    self._sections["look", number] = self._part(part_html("look_section", look))
            if attempt and ("attempt", position) not in self._sections:
                self._sections["attempt", position] = self._part(part_html("section", run, position, False))
        self._paint_draft(run)
        if run.accepted is not None:
            self._paint_result(run)
        above = [self._result, self._words, self._readings, status, self._tests]
        return [*above, *self._sections.values(), self._draft_heading, self._draft_body]

    def _paint_result(self, run: Run) -> None:
        words = run.draft.code if run.draft and run.phase == "reviewing" else run.summary
        self._result.value = part_html("provisional", run)
        self._words.value = part_html("said", words)
        self._readings.value = part_html("other_readings", run, self._in_plan)

    def _paint_draft(self, run: Run) -> None:
        if not run.draft or run.phase == "reviewing":
            self._draft_heading.value = self._draft_body.value = ""
            return
        if run.draft.prose and (run.kind == "plan" or (run.kind, run.phase) == ("code", "writing")):
            self._draft_heading.value, self._draft_body.value = "", part_html("said", run.draft.prose)
            return
        tests = run.phase == "writing tests"
        title = (
            "Tests" if tests else "Planning" if run.kind == "plan" else wording.title(run, len(run.attempts))
        )
        self._draft_heading.value = part_html("draft_heading", title)
        self._draft_body.value = part_html("draft_body", run.draft, LANGUAGES["code" if tests else run.kind])


class _Steps:
    """One widget a step, drawn again only when that has changed, and the sections of the one that runs."""

    def __init__(self, part: Callable[..., Any], layout: Any) -> None:
        self._part, self._phase = part, part().add_class("agentnb-grow")
        # By a late step, the headline and its Stop have scrolled out of sight.
        self._top = ipywidgets.HBox([self._phase, part(_STOP)], layout=layout)
        self._box = ipywidgets.VBox(layout=layout).add_class("agentnb-live-step")
        self.boxes = [self._box, self._top]
        self._rows: dict[int, tuple[plan.Row, Any]] = {}
        self._running: tuple[object, _Sections] | None = None

    def paint(self, run: Run) -> list[Any]:
        widgets = [self._paint_row(row) for row in plan.rows(run)]
        step = plan_progress.running(run)
        if not step or not (step.sent or step.seconds > _QUICK):
            self._running = None
            return widgets
        which = len(run.steps), len(run.replaced)  # a new version of a step has the same place
        if not self._running or self._running[0] != which:
            self._running = which, _Sections(self._part, in_plan=True)
        self._phase.value = part_html("step_phase", step)
        self._box.children = self._running[1].paint(step, self._top)
        widgets.insert(len(run.steps), self._box)
        return widgets

    def _paint_row(self, row: plan.Row) -> Any:
        drawn, widget = self._rows.get(row.number) or (None, self._part())
        if not drawn or drawn.step != row.step or drawn.run is not row.run:
            widget.value = part_html("plan_step", row, True)
            self._rows[row.number] = row, widget
        return widget


def _parts_of(box: Any, is_in_step: bool) -> Iterator[Part]:
    for child in box.children:
        if isinstance(child, ipywidgets.VBox):
            yield from _parts_of(child, is_in_step=True)
            continue
        has_stop = isinstance(child, ipywidgets.HBox)
        if html := (child.children[0] if has_stop else child).value:
            yield Part(str(id(child)), html, has_stop, is_in_step)


def _later(run: Run, seconds: float) -> Run:
    """The clocks go on between reports."""
    steps = [_later(step, seconds) if step.status == "running" else step for step in run.steps]
    return replace(run, seconds=run.seconds + seconds, steps=steps)

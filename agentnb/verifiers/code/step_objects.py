"""Stand-ins as the user meets them, for the functions, classes and models that a passing step made."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentnb.cell.task import Task
from agentnb.context.screen import Screen
from agentnb.errors import AgentError
from agentnb.protocol.figures import Drawn
from agentnb.protocol.serve import Reply
from agentnb.record import Attempt, Chart
from agentnb.record.text import map_text
from agentnb.render.bundle import chart_bundle
from agentnb.render.text import inert
from agentnb.sandbox.packages import Packages
from agentnb.settings import Settings, size_text
from agentnb.standins.notebook.cells import cells
from agentnb.standins.notebook.holder import Grants, holder_for
from agentnb.standins.notebook.objects import NotebookObjects
from agentnb.standins.proxy import ADVICE, StandIn
from agentnb.text.masking import mask
from agentnb.text.phrases import abridge, encodable, joined
from agentnb.values.packing.pack import TooLarge, importable
from agentnb.verifiers.code import figures
from agentnb.verifiers.code.reads import names_read


class StepObjects(NotebookObjects):
    def __init__(self, sealed: bytes, code: str, task: Task, settings: Settings, packages: Packages) -> None:
        env = tuple((name, os.environ[name]) for name in task.env)
        grants = Grants(task.files, Path.cwd() if task.files else Path(), env, task.hosts, packages)
        self._packages = packages
        super().__init__(sealed, holder_for(settings, grants), settings.max_input)
        self._lines, self._secrets = code.split("\n"), [value for _, value in env]
        read = (task.inputs[name] for name in names_read(code, task) if name in task.inputs)
        if env or task.files or not all(map(Screen(task).admits, read)):
            self.snapshot.mark_private()

    def operate(self, target: StandIn, operation: str, /, *args: Any, **kwargs: Any) -> Any:
        label = target.__reference__.description.label
        match operation:
            case "__repr__":  # with no call, since inspectors and tracebacks ask for it
                return f"<stand-in for {label}, which runs in the sandbox. {ADVICE}>"
            case "_repr_pretty_":
                return f"{self._own_repr(target)}\n{target!r}".lstrip()
            case "__reduce__" | "__mro_entries__":
                verb = "pickled" if operation == "__reduce__" else "subclassed"
                raise TypeError(f"This is a stand-in for {label}, and cannot be {verb}. {ADVICE}")
        try:
            with importable(self._packages.names):
                return super().operate(target, operation, *args, **kwargs)
        except TooLarge:
            raise AgentError(f"The arguments are over {size_text(self._limit)}. {ADVICE}") from None

    def _own_repr(self, target: StandIn) -> str:
        with suppress(Exception):
            if " at 0x" not in (text := super().operate(target, "<show>") or ""):
                return self._text(abridge(text, 20_000))
        return ""

    def _show(self, reply: Reply, given: list[Any]) -> None:
        super()._show(reply, given)
        if reply.images or reply.charts:
            self._draw(reply)
        if reply.changed:
            what = "an argument, or of a variable that a callback uses"
            cells().warn(f"The call changed its copy of {what}, and not yours. {ADVICE}")
        if files := [self._text(str(name)[:200]) for name in reply.files[:10]]:
            cells().warn(f"The call wrote {joined(files)} in the sandbox, where nothing is kept. {ADVICE}")

    def _draw(self, reply: Reply) -> None:
        from IPython import display, get_ipython

        charts = [Chart(*chart) for chart in reply.charts if list(map(type, chart)) == [str, str]]  # type: ignore[arg-type]
        drawn = Drawn([image for image in reply.images if isinstance(image, str)], charts=charts)
        shown = map_text(figures.with_figures(Attempt(""), drawn), self._text)
        for line in figures.not_shown(drawn):
            print(self._text(line), file=sys.stderr)
        if hasattr(get_ipython(), "kernel"):
            for output in [
                *({"image/png": image} for image in shown.figures),
                *map(chart_bundle, shown.charts),
            ]:
                display.publish_display_data(output)

    def _text(self, text: str) -> str:
        return inert(encodable(mask(text, self._secrets)))

    def _raised(self, error: Exception, lineage: tuple[object, ...], code_lines: list[int]) -> BaseException:
        lines = dict(enumerate(self._lines, 1))
        for number in code_lines[:5]:
            error.add_note(f"In the sandbox, line {number}: {lines.get(number, '').strip()[:200]}")
        if lacking := self._packages.lacking(str(error)):
            error.add_note(self._text(f"That is because {lacking}. Then run the step again."))
        return error

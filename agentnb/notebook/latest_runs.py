"""What each of our cells last showed, for a page that was reloaded or opened again since.

Jupyter sends a cell's output only to the page that ran it. A busy kernel still answers on its control
channel, so labextension/src/recover.ts asks there, by a request that any other kernel takes too.
"""

import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from typing import Any, TextIO

from IPython.core.interactiveshell import ExecutionResult

from agentnb.notebook.place import Place

_REQUEST = "kernel_info_request"
LIVE = {"agentnb": "live"}  # the metadata of an output that stands for a run in progress

Json = dict[str, Any]


@dataclass(frozen=True)
class Part:
    """A piece of the view of a run in progress. A page cannot get widgets from a busy kernel."""

    id: str
    html: str
    has_stop: bool
    is_in_step: bool


@dataclass
class _CellRun:
    id: str
    source: str
    started: float
    ended: float | None = None
    count: int | None = None
    outputs: list[Json] = field(default_factory=list)


@dataclass
class _Notebook:
    order: list[str] = field(default_factory=list)  # its cells' ids, when it last ran one of ours
    runs: dict[str, _CellRun] = field(default_factory=dict)


class LatestRuns:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._notebooks: dict[str, _Notebook] = {}  # several can share a kernel
        self._lock = threading.Lock()  # the control channel has a thread of its own
        self._running: _CellRun | None = None
        self._recording = ExitStack()
        self._view: Callable[[], list[Part]] = list

    def serve(self) -> None:
        """Add the runs to the kernel's answer, for a request that asks for them."""
        kernel = getattr(self._shell, "kernel", None)
        if not kernel or not (usual := getattr(kernel, "control_handlers", {}).get(_REQUEST)):
            return

        def answer(stream: object, ident: object, request: Json) -> object:
            if not (asked := request["content"].get("agentnb")):
                return usual(stream, ident, request)
            runs = self._since(asked["notebook"], asked["since"])
            runs["parts"] = self._parts(asked.get("known", ())) if runs["runs"] else []
            content = {"status": "ok", **kernel.kernel_info, "agentnb": runs}
            kernel.session.send(stream, "kernel_info_reply", content, request, ident)
            return None

        kernel.control_handlers[_REQUEST] = answer

    def _since(self, notebook: str, since: float) -> Json:
        with self._lock:
            found = self._notebooks.get(notebook, _Notebook())
            runs: list[Json] = [
                vars(run) | ({} if run.ended else {"outputs": []})
                for run in found.runs.values()
                if not run.ended or run.ended >= since
            ]
            return {"now": time.time(), "order": found.order, "runs": runs}

    def _parts(self, known: Collection[str]) -> list[Json]:
        """A page asks twice a second, and so is sent no figure that it has."""
        parts = [vars(part) | {"version": str(hash(part.html))} for part in self._view()]
        return [part | {"html": None} if part["version"] in known else part for part in parts]

    def follow(self, view: Callable[[], list[Part]]) -> None:
        """Answer with this view for as long as the cell runs."""
        self._view = view

    def begin(self, place: Place, source: str) -> None:
        """Any cell outdates its last run. One that the Lab extension has announced is recorded."""
        with self._lock:
            for notebook in self._notebooks.values() if not place.notebook else ():
                notebook.runs.pop(place.id or "", None)
            if place.id and place.notebook:
                notebook = self._notebooks.setdefault(place.notebook, _Notebook())
                notebook.order = list(place.cells)
                self._running = notebook.runs[place.id] = _CellRun(place.id, source, time.time())
                self._recording.enter_context(_recorded(self._shell, self._running.outputs))

    def end(self, result: ExecutionResult | None) -> None:
        self._recording.close()
        run, self._running, self._view = self._running, None, list
        if not run:
            return
        outputs = [output for output in run.outputs if output.get("metadata") != LIVE]
        error = (result.error_before_exec or result.error_in_exec) if result else None
        if error and (shown := self._shell._last_traceback):
            named = {"ename": type(error).__name__, "evalue": str(error)}
            outputs.append({"output_type": "error", "traceback": shown} | named)
        with self._lock:
            run.outputs, run.ended = outputs, time.time()
            run.count = result.execution_count if result else None


@contextmanager
def _recorded(shell: Any, outputs: list[Json]) -> Iterator[None]:
    """Add what is displayed or printed to `outputs`, as a notebook stores it."""
    displays: dict[str, Json] = {}

    def on_display(message: Json) -> Json:
        if "data" in (content := message["content"]):
            output = {"output_type": "display_data", "data": content["data"], "metadata": content["metadata"]}
            id = content["transient"].get("display_id")
            if message["msg_type"] == "update_display_data" and id in displays:
                displays[id].update(output)
            else:  # an update too, since the hook misses the widgets that a timer's thread displays
                outputs.append(output)
                displays[id] = output
        return message

    publisher = shell.display_pub
    out, err = _Tee(sys.stdout, "stdout", outputs), _Tee(sys.stderr, "stderr", outputs)
    publisher.register_hook(on_display)
    try:
        with redirect_stdout(out), redirect_stderr(err):  # type: ignore[type-var]
            yield
    finally:
        publisher.unregister_hook(on_display)
        out.outputs = err.outputs = None  # a logging handler may keep the stream


class _Tee:
    def __init__(self, stream: TextIO, name: str, outputs: list[Json]) -> None:
        self._stream, self._name, self._thread = stream, name, threading.get_ident()
        self.outputs: list[Json] | None = outputs

    def write(self, text: str) -> int:
        # Another thread answers a reloaded page's widgets, and what it logs is no output of the cell.
        if self.outputs is not None and threading.get_ident() == self._thread:
            self.outputs.append({"output_type": "stream", "name": self._name, "text": text})
        return self._stream.write(text)

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)

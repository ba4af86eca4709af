"""What the last plain cells showed, for `%agent explain`. A front end keeps that, and a kernel does not."""

import re
import sys
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

LONGEST = 10_000  # characters of a cell's output
_MOST_CELLS = 20
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_GAP = " […] "  # on the line above the cut, so that the filter still reads a printed table as one


@dataclass(frozen=True)
class Shown:
    id: str | None
    source: str
    text: str | None = None  # None if it is not known


class Outputs:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        typed = shell.history_manager.input_hist_raw[-_MOST_CELLS:]
        self.cells = deque((Shown(None, source) for source in typed), _MOST_CELLS)
        self._running: Shown | None = None
        self._listening = ExitStack()
        self._parts: list[str] = []
        self._size = 0

    def begin(self, id: str | None, source: str) -> None:
        self._listening.close()
        self._running, self._parts, self._size = Shown(id, source), [], 0
        self._listen(sys.stdout, "write", self._add)
        self._listen(sys.stderr, "write", self._add)
        if hasattr(self._shell, "kernel"):  # a terminal prints its displays
            self._listen(self._shell.display_pub, "publish", self._add_display)

    def end(self, count: int | None) -> None:
        self._listening.close()
        if self._running:
            value = self._shell.history_manager.output_hist_reprs.get(count, "")
            self.cells.append(replace(self._running, text=as_shown("".join([*self._parts, value]))))
        self._running, self._parts = None, []

    def _listen(self, owner: object, name: str, hear: Callable[..., None]) -> None:
        """Wrap the method, as IPython 9 does, so that `sys.stdout` stays the object that it was."""

        def heard(*arguments: object, **keywords: object) -> object:
            result = usual(*arguments, **keywords)
            hear(*arguments, **keywords)
            return result

        def stop() -> None:
            if getattr(owner, name) is heard:  # else the cell has wrapped it in turn
                setattr(owner, name, usual)

        with suppress(AttributeError):
            usual = getattr(owner, name)
            setattr(owner, name, heard)
            self._listening.callback(stop)

    def _add_display(self, data: dict[str, Any], *_: object, **__: object) -> None:
        self._add(f"{data.get('text/markdown') or data.get('text/plain', '')}\n")

    def _add(self, text: object = None, *_: object, **__: object) -> None:
        if isinstance(text, str) and text:
            self._parts.append(text)
            self._size += len(text)
            if self._size > 10 * LONGEST:
                self._parts, self._size = [_shortened("".join(self._parts))], 0


def as_shown(text: str) -> str:
    """Bound it, and leave out colours and what a progress bar has written over."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _COLOUR.sub("", text).split("\n"))
    return _shortened("\n".join(lines)).strip("\n")


def _shortened(text: str) -> str:
    """Cut the middle out, between lines where there are any."""
    if len(text) <= LONGEST:
        return text
    start, end = text[: LONGEST // 2], text[-(LONGEST // 2 - 10) :]
    start = (start.rpartition("\n")[0] or start).removesuffix(_GAP)
    return start + f"{_GAP}\n" + (end.partition("\n")[2] or end)

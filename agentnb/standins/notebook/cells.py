"""Warnings about stand-ins, and the notebook's cells, by which they are timed."""

import sys
import weakref
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any


class Cells:
    """Outside IPython, the whole program is one cell that never ends."""

    def __init__(self, shell: Any) -> None:
        self.number, self._in_notebook = 0, shell is not None
        self._told: set[str] = set()
        self._places: dict[Hashable, object] = {}
        self._at_end: dict[weakref.WeakMethod[Callable[[], None]], None] = {}
        if shell:
            shell.events.register("post_execute", self._end)

    def warn(self, text: str) -> None:
        """Print it, since many notebooks begin by having `warnings` ignore everything."""
        if text not in self._told:
            print("StandInWarning:", text, file=sys.stderr)
        if self._in_notebook:
            self._told.add(text)

    def at_end(self, method: Callable[[], None]) -> None:
        if self._in_notebook:
            self._at_end[weakref.WeakMethod(method)] = None

    def is_new_call(self) -> bool:
        """Say whether the user's code has yet to call a stand-in from this place, in this cell."""
        frame: Any = sys._getframe()
        codes, place = [], []
        while frame:
            if frame.f_globals.get("__name__") == "__main__":
                codes.append(frame.f_code)  # kept, so that its id is not used again
                place.append((id(frame.f_code), frame.f_lasti))
            frame = frame.f_back
        return self._places.setdefault(tuple(place), codes) is codes

    def _end(self) -> None:
        methods, self._at_end = self._at_end, {}
        try:
            for reference in methods:
                if method := reference():
                    method()
        finally:
            self.number, self._told, self._places = self.number + 1, set(), {}


def cells() -> Cells:
    ipython = sys.modules.get("IPython")
    return _cells_of(ipython.get_ipython() if hasattr(ipython, "get_ipython") else None)  # type: ignore[union-attr]


_cells_of: Callable[[Any], Cells] = cache(Cells)

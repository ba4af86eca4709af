"""The tokens that this process has used, over all its runs."""

import threading

from agentnb.record import Usage

_lock = threading.Lock()
_total = Usage()


def add(usage: Usage) -> None:
    global _total
    with _lock:
        _total += usage


def total() -> Usage:
    return _total

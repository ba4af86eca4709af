"""Bookkeeping that takes as long as the objects are large must not slow a long run of quick calls."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_SHARE = 0.1  # of the time that passes


class Pace:
    """A token bucket of seconds, which holds `burst` of them."""

    def __init__(self, burst: float) -> None:
        self._burst = self._credit = burst
        self._cost, self._counted = 0.0, time.monotonic()

    def allows(self) -> bool:
        """Say whether there is time for the work, if it takes as long as it last did."""
        then, self._counted = self._counted, time.monotonic()
        self._credit = min(self._burst, self._credit + _SHARE * (self._counted - then))
        return self._credit >= self._cost

    @contextmanager
    def working(self) -> Iterator[None]:
        started = time.thread_time()
        try:
            yield
        finally:
            self._cost = time.thread_time() - started
            self._credit = max(0.0, self._credit - self._cost)

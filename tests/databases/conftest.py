import threading
from contextlib import ExitStack, closing

import pytest

from agentnb.databases import rows
from agentnb.databases.broker import Broker, Limits
from agentnb.databases.replies import Failure
from agentnb.databases.sources import source_of


class Asker:
    """A broker, with no sandbox in front of it."""

    def __init__(self, broker, room):
        self.broker, self._room = broker, room

    def __call__(self, sql, parameters=None):
        """Return the rows, or the failure."""
        reply = self.broker.execute(sql, parameters, (sql, repr(parameters)), self._room, threading.Event())
        return reply if isinstance(reply, Failure) else list(rows.unpack(reply.parts))


@pytest.fixture
def asker():
    with ExitStack() as stack:

        def make(value, seconds=30, rows=10**6, size=2**30, read_only_role=False):
            broker = Broker("engine", source_of(value), Limits(seconds, rows, read_only_role))
            return Asker(stack.enter_context(closing(broker)), size)

        yield make

"""The kernel's end of a job's requests to live databases. Each is read as hostile, and handed to a broker."""

import pickle
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from agentnb.databases.failures import Cancelled, Denied, Unavailable
from agentnb.databases.replies import Answer, Failure, Inspected
from agentnb.record import Query, first_queries
from agentnb.text.phrases import clip
from agentnb.values.codec import encoding

if TYPE_CHECKING:
    from agentnb.databases.broker import Broker

_MOST_LISTED = 200  # statements
_LONGEST_LISTED = 20_000  # characters
_CANCEL_SECONDS, _CANCEL_AGAIN = 5.0, 0.2
_SILENT = "The database does not answer, and its statement could not be cancelled. Check the server."
_CANCELLED = "It was cancelled on the server before it had finished."


class QueryDesk:
    """It serves one job, in a thread of its own, so that the job's end or Stop is noticed meanwhile."""

    def __init__(
        self, brokers: Mapping[int, "Broker"], send: Callable[[int, bytes], None], room: int, is_look: bool
    ) -> None:
        """The job may be sent `room` bytes of different answers."""
        self._queries: dict[object, Query] = {}
        self.failure: Failure | None = None  # of the last statement
        self.trouble: Unavailable | None = None  # which ends the run, even if the code would carry on
        self._brokers, self._send, self._room, self._is_look = brokers, send, room, is_look
        self._inbox: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="agentnb-queries", daemon=True)

    @property
    def queries(self) -> list[Query]:
        """Each statement once, in their order."""
        return first_queries(list(self._queries.values()), _MOST_LISTED)

    @property
    def was_cancelled(self) -> bool:
        return any(query.error == _CANCELLED for query in self._queries.values())

    def receive(self, id: int, request: bytes) -> None:
        self._inbox.put((id, request))
        if not self._thread.ident:
            self._thread.start()

    def close(self) -> None:
        """Cancel what still runs. A server that does not answer even that has gone."""
        self._stop.set()
        self._inbox.put(None)
        if self._thread.ident:
            threading.Thread(target=self._cancel, name="agentnb-cancel", daemon=True).start()
            self._thread.join(_CANCEL_SECONDS)
        if self._thread.is_alive():
            self.trouble = Unavailable(_SILENT)

    def _cancel(self) -> None:
        """Once is not enough, since the statement may not have reached the server yet."""
        give_up = time.monotonic() + _CANCEL_SECONDS
        while self._thread.is_alive() and time.monotonic() < give_up:
            for broker in self._brokers.values():
                broker.cancel(self._stop)
            self._thread.join(_CANCEL_AGAIN)

    def _serve(self) -> None:
        while (item := self._inbox.get()) and not self._stop.is_set():
            with suppress(Cancelled):
                reply = pickle.dumps(self._reply(item[1]), protocol=5)
                if not self._stop.is_set():
                    self._send(item[0], reply)

    def _reply(self, request: bytes) -> object:
        reply: object = Failure.ours("that database was not given to this code")
        try:
            match encoding.decode(request):
                case [int(database), *_] if self.trouble or database not in self._brokers:
                    pass
                case [int(database), "dialect"]:
                    reply = Inspected(self._brokers[database].dialect)
                case [int(database), "inspect", str(method), list(args), dict(options)]:
                    reply = self._brokers[database].inspect(method, args, options, request)
                case [int(database), "execute", str(sql), None | list() | tuple() | dict() as parameters]:
                    reply = self._execute(self._brokers[database], sql, parameters, request)
                case _:
                    reply = Failure.ours("parameters are a list, a tuple or a dict")
        except encoding.Malformed:
            reply = Failure.ours("the request could not be read")
        except Unavailable as error:  # whose words may hold the server's address
            if self._is_look and isinstance(error, Denied):
                reply = Failure.ours("your colleague's role may not read this")
            else:
                self.trouble, reply = error, Failure.ours("the database cannot be used")
        self.failure = reply if isinstance(reply, Failure) else None
        return reply

    def _execute(self, broker: "Broker", sql: str, parameters: object, key: bytes) -> Answer | Failure:
        earlier, started = self._queries.get(key), time.monotonic()
        query = Query(clip(sql, _LONGEST_LISTED), clip(repr(parameters), 1000) if parameters else "")
        self._queries[key] = replace(query, error=_CANCELLED)
        try:
            reply = broker.execute(sql, parameters, key, self._room, self._stop)
        except (Unavailable, Cancelled) as error:
            self._queries[key] = replace(
                query, seconds=time.monotonic() - started, error=str(error) or _CANCELLED
            )
            raise
        if isinstance(reply, Answer):
            self._room -= 0 if earlier else reply.size
            self._queries[key] = replace(
                query, rows=reply.rows, seconds=reply.seconds, is_repeated=bool(earlier)
            )
            return reply
        self._queries[key] = replace(query, seconds=time.monotonic() - started, error=reply.message[:2000])
        return reply

"""The sandbox's end of `--allow-host`: a loopback port whose connections travel to the kernel as frames.

It decides nothing. The kernel reads each request, and connects or refuses.
"""

import select
import socket
from collections.abc import Callable
from itertools import count

from agentnb.guest.frames import Message

MOST_CONNECTIONS = 64


class Proxy:
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._connections: dict[int, socket.socket] = {}
        self._ids = count()
        self._pending: tuple[int, bytes] | None = None

    @property
    def ready(self) -> bool:
        """For more from the kernel. Holding back is what slows a download to its reader's pace."""
        return self._pending is None

    def register(self, poll: select.poll) -> None:
        if len(self._connections) < MOST_CONNECTIONS:
            poll.register(self._listener, select.POLLIN)
        for id, connection in self._connections.items():
            waiting = self._pending is not None and self._pending[0] == id
            poll.register(connection, select.POLLIN | select.POLLOUT * waiting)

    def serve(self, events: dict[int, int]) -> None:
        for id, connection in list(self._connections.items()):
            happened = events.get(connection.fileno(), 0)
            try:
                if happened & select.POLLOUT and self._pending:
                    rest = self._pending[1][connection.send(self._pending[1]) :]
                    self._pending = (id, rest) if rest else None
                if happened & ~select.POLLOUT:
                    if not (data := connection.recv(65536)):
                        raise ConnectionResetError
                    self._send("net", data, id=id)
            except OSError:
                self._send("net", b"", id=id)
                self._hang_up(id)
        if self._listener.fileno() in events:
            connection = self._listener.accept()[0]
            connection.setblocking(False)
            self._connections[next(self._ids)] = connection

    def deliver(self, message: Message, data: bytearray) -> None:
        """Bytes from the kernel for one connection; none ends it."""
        if (id := message["id"]) in self._connections:
            if data:
                self._pending = (id, bytes(data))
            else:
                self._hang_up(id)

    def _hang_up(self, id: int) -> None:
        self._connections.pop(id).close()
        if self._pending and self._pending[0] == id:
            self._pending = None

    def close(self) -> None:
        for connection in (self._listener, *self._connections.values()):
            connection.close()

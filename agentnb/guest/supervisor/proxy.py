"""The sandbox's end of `--allow-host` is a loopback port whose connections reach the kernel as frames.

Where sockets are denied, the code asks for each connection over a socket pair instead.
It decides nothing. The kernel reads each request, and connects or refuses.
"""

import select
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from agentnb.guest.supervisor.no_sockets import PROXY_PORT
from agentnb.protocol.frames import Message

MOST_CONNECTIONS = 64
_MOST_UNREAD = 16 * 2**20


@dataclass
class _Connection:
    socket: socket.socket
    unread: bytearray = field(default_factory=bytearray)
    ended: bool = False  # by the kernel; it closes once all is read


class Proxy:
    def __init__(self, send: Callable[..., None], ids: Iterator[int], by_pairs: bool) -> None:
        """`ids` go on from job to job, so that late bytes cannot reach another job's connection."""
        self._send, self._ids = send, ids
        self.theirs: socket.socket | None = None  # the code's end of the pair
        if by_pairs:
            self._listener, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        else:
            self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.port: int = PROXY_PORT if by_pairs else self._listener.getsockname()[1]
        self._connections: dict[int, _Connection] = {}

    @property
    def ready(self) -> bool:
        """Say whether to take more from the kernel. Holding back slows a download to its reader's pace."""
        return sum(len(connection.unread) for connection in self._connections.values()) < _MOST_UNREAD

    def register(self, poll: select.poll) -> None:
        if len(self._connections) < MOST_CONNECTIONS:
            poll.register(self._listener, select.POLLIN)
        for connection in self._connections.values():
            waiting = bool(connection.unread) or connection.ended
            poll.register(connection.socket, select.POLLIN | (select.POLLOUT if waiting else 0))

    def serve(self, events: dict[int, int]) -> None:
        for id, connection in list(self._connections.items()):
            try:
                self._exchange(id, connection, events.get(connection.socket.fileno(), 0))
            except (OSError, EOFError):
                self._send("net", b"", id=id)
                self._connections.pop(id).socket.close()
        if self._listener.fileno() in events:
            with suppress(OSError):
                accepted = self._accept()
                accepted.setblocking(False)
                self._connections[next(self._ids)] = _Connection(accepted)

    def _accept(self) -> socket.socket:
        if not self.theirs:
            return self._listener.accept()[0]
        self._listener.recv(1)
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._listener, [b"."], [theirs.fileno()])
        return ours

    def _exchange(self, id: int, connection: _Connection, happened: int) -> None:
        if happened & select.POLLOUT:
            del connection.unread[: connection.socket.send(connection.unread)]
        if happened & ~select.POLLOUT:
            if not (data := connection.socket.recv(2**16)):
                raise EOFError
            self._send("net", data, id=id)
        if connection.ended and not connection.unread:
            raise EOFError

    def deliver(self, message: Message, data: bytearray) -> None:
        """Queue bytes from the kernel for one connection. Empty data ends the connection."""
        if connection := self._connections.get(message["id"]):
            connection.unread += data
            connection.ended = not data

    def close(self) -> None:
        self._listener.close()
        if self.theirs:
            self.theirs.close()
        self.hang_up()

    def hang_up(self) -> None:
        while self._connections:
            self._connections.popitem()[1].socket.close()

"""The kernel's end of `--allow-host` is an HTTP proxy that connects to the granted destinations only.

It connects directly, through no proxy of the user's. It cannot read HTTPS, so a grant covers a whole address.
"""

import queue
import re
import socket
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import urlsplit

from agentnb.errors import AgentError

_LONGEST_HEAD = 2**16
_MOST_CONNECTIONS = 128


def destination(grant: str) -> str:
    """Return `host:port`, given that or a URL."""
    with suppress(ValueError):
        url = urlsplit(grant.strip() if "://" in grant else f"//{grant.strip()}")
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
        if url.hostname and port and re.fullmatch(r"[\w.:-]+", url.hostname):
            return f"{url.hostname}:{port}"
    raise AgentError(f"`--allow-host` takes one HOST:PORT, such as api.example.com:443, not {grant!r}.")


class Relay:
    """`send(id, data)` passes bytes to a connection in the sandbox. Empty data ends the connection."""

    def __init__(self, allowed: Collection[str], send: Callable[[int, bytes], None]) -> None:
        self.refused: list[str] = []
        self.has_connected = False
        self._allowed = allowed
        self._send = send
        self._connections: dict[int, queue.Queue[bytes]] = {}
        self._seen: set[int] = set()
        self._open = True

    def receive(self, id: int, data: bytes) -> None:
        if data and id not in self._seen:
            self._seen.add(id)
            if len(self._connections) >= _MOST_CONNECTIONS:
                return self._reply(id, b"")
            self._connections[id] = queue.Queue(256)
            threading.Thread(target=self._serve, args=(id, self._connections[id]), daemon=True).start()
        if outbox := self._connections.get(id):
            try:
                outbox.put(data, timeout=5)
            except queue.Full:  # the destination has stopped reading
                self._connections.pop(id, None)
                self._reply(id, b"")
        return None

    def close(self) -> None:
        self._open = False

    def _reply(self, id: int, data: bytes) -> None:
        if self._open:
            self._send(id, data)

    def _next(self, outbox: "queue.Queue[bytes]") -> bytes:
        while self._open:
            with suppress(queue.Empty):
                return outbox.get(timeout=0.2)
        return b""

    def _serve(self, id: int, outbox: "queue.Queue[bytes]") -> None:
        received = b""
        while b"\r\n\r\n" not in received and len(received) < _LONGEST_HEAD and (data := self._next(outbox)):
            received += data
        try:
            upstream, first = self._connect(id, received)
        except _Refusal as refusal:
            body = str(refusal).encode()
            head = b"HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: %d" % (refusal.status, len(body))
            self._reply(id, b"%s\r\n\r\n%s" % (head, body))
            self._reply(id, b"")
        else:
            threading.Thread(target=self._download, args=(id, upstream), daemon=True).start()
            with upstream, suppress(OSError):
                upstream.sendall(first)
                while data := self._next(outbox):
                    upstream.sendall(data)
                upstream.shutdown(socket.SHUT_RDWR)
        self._connections.pop(id, None)

    def _connect(self, id: int, received: bytes) -> tuple[socket.socket, bytes]:
        """Connect to a granted destination, and return the socket with the first bytes to send on it."""
        head, _, body = received.partition(b"\r\n\r\n")
        line, *headers = head.split(b"\r\n")
        try:
            method, target, version = line.decode("ascii").split(" ")
            wanted = destination(target)
        except (ValueError, AgentError):
            raise _Refusal(b"400 Bad Request", "Only HTTP and HTTPS are relayed.") from None
        if wanted not in self._allowed:
            if wanted not in self.refused and len(self.refused) < 20:
                self.refused.append(wanted[:300])
            raise _Refusal(b"403 Forbidden", f"{wanted} was not granted with --allow-host.")
        host, _, port = wanted.rpartition(":")
        try:
            upstream = socket.create_connection((host, int(port)), timeout=30)
        except (OSError, UnicodeError) as error:
            raise _Refusal(b"502 Bad Gateway", f"Cannot connect to {wanted}: {error}") from None
        self.has_connected = True
        upstream.settimeout(None)
        if method == "CONNECT":
            self._reply(id, b"HTTP/1.1 200 Connection established\r\n\r\n")
            return upstream, body
        path = urlsplit(target)._replace(scheme="", netloc="").geturl() or "/"
        # One request a connection, since the client's next may be meant for another host.
        kept = [header for header in headers if not re.match(rb"(?i)(proxy-[\w-]+|connection):", header)]
        return upstream, b"\r\n".join(
            [f"{method} {path} {version}".encode(), *kept, b"Connection: close", b"", body]
        )

    def _download(self, id: int, upstream: socket.socket) -> None:
        with suppress(OSError):
            while data := upstream.recv(2**16):
                self._reply(id, data)
        self._reply(id, b"")


class _Refusal(Exception):
    def __init__(self, status: bytes, reason: str) -> None:
        super().__init__(reason)
        self.status = status

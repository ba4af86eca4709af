"""The stream to a pod's guest: the WebSocket of an `exec`, whose messages start with their pipe's number.

The client's own reader is not used, since it gathers all that arrives, without limit.
"""

import os
import selectors
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from agentnb.sandbox.backends.handover import Handover
from agentnb.sandbox.backends.interface import STDERR_KEPT

T = TypeVar("T")
PING_SECONDS = 20.0  # load balancers drop a connection that is silent for a minute
_STDIN, _STDOUT, _STDERR = b"\0", b"\1", b"\2"
_MESSAGE_SIZE = 2**18
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class PodStream:
    def __init__(
        self, handle: str, websocket: Any, why_ended: Callable[[], str], delete: Callable[[], None]
    ) -> None:
        self.handle = handle
        self.handover: Handover | None = None
        self._websocket, self._why_ended, self._delete = websocket, why_ended, delete
        self._socket = websocket.sock = _SharedSocket(websocket.sock)
        self._unread = self._stderr = b""
        self._broken = False  # from the pod's side
        self._cause = ""
        self._closed, self._explained = threading.Event(), threading.Event()
        threading.Thread(target=self._keep_alive, name="agentnb-ping", daemon=True).start()
        threading.Thread(target=self._delete_when_closed, name="agentnb-pod", daemon=True).start()

    def read(self, size: int) -> bytes:
        with self._noting_a_break():
            while not self._unread:
                if not isinstance(message := self._websocket.recv(), bytes):
                    raise EOFError
                pipe, data = message[:1], message[1:]
                if pipe == _STDOUT:
                    self._unread = data
                elif pipe == _STDERR:
                    self._stderr = (self._stderr + data)[-STDERR_KEPT:]
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        with self._noting_a_break():
            for start in range(0, len(view), _MESSAGE_SIZE):
                self._websocket.send_binary(_STDIN + view[start : start + _MESSAGE_SIZE])

    @contextmanager
    def _noting_a_break(self) -> Iterator[None]:
        from websocket import WebSocketException

        try:
            yield
        except (WebSocketException, EOFError, OSError) as error:
            self._broken = self._broken or not self._closed.is_set()
            raise ConnectionError(error) from None

    def _keep_alive(self) -> None:
        from websocket import WebSocketException

        with suppress(WebSocketException, OSError, ValueError):
            while not self._closed.wait(PING_SECONDS):
                self._websocket.ping()

    def _delete_when_closed(self) -> None:
        self._closed.wait()
        try:
            self._cause = self._why_ended() if self._broken else ""
        finally:
            self._explained.set()
            self._delete()

    def stderr_tail(self) -> str:
        """A guest that is killed says nothing, so the cause in the pod's status follows."""
        if self._closed.is_set():
            self._explained.wait(30)
        return "\n".join(filter(None, [self._stderr.decode(errors="replace").strip(), self._cause]))

    def close(self) -> None:
        self._closed.set()
        self._socket.close()

    def close_in_fork(self) -> None:
        with suppress(OSError), open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), self._socket.fileno())


class _SharedSocket:
    """One thread reads while another writes, and OpenSSL allows a connection only one call at a time."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection, self._lock = connection, threading.Lock()
        self.fileno = connection.fileno

    def recv(self, size: int) -> bytes:
        return self._when_ready(lambda: self._connection.recv(size), selectors.EVENT_READ)

    def send(self, data: bytes) -> int:
        return self._when_ready(lambda: self._connection.send(data), selectors.EVENT_WRITE)

    def _when_ready(self, call: Callable[[], T], event: int) -> T:
        while True:
            with self._lock, suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return call()
            with _Selector() as selector:
                selector.register(self._connection, event)
                selector.select(1)  # not for good: the other thread's call may take what this one waits for

    def gettimeout(self) -> None:
        return None

    def close(self) -> None:
        with self._lock:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)
            self._connection.close()

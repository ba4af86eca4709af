"""A holder is a worker that answers calls. This is the caller's end, in the supervisor or in a judge."""

import mmap
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress

from agentnb import linux


class HolderEnded(Exception):
    """The process that held the code's objects has gone."""


class HolderSocket:
    def __init__(self) -> None:
        self.socket, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._loaded: set[str] = set()

    def send(self, request: int, blobs: Sequence[int] = ()) -> int:
        """Pass the request on, and return the file that its reply will be in."""
        reply = linux.memory_file()
        linux.seal(reply, linux.NO_SHRINKING)
        with suppress(OSError):  # which `has_replied` will tell
            socket.send_fds(self.socket, [b"."], [request, reply, *blobs], socket.MSG_DONTWAIT)
        os.close(request)
        return reply

    def has_replied(self) -> bool:
        """Wait for the holder's word."""
        with suppress(OSError):
            return bool(self.socket.recv(1))
        return False

    def exchange(self, request: Callable[[set[str]], bytes], take: Callable[[memoryview], None]) -> None:
        """One call of a judge's."""
        with open(self.send(file_of(request(self._loaded))), "rb") as reply:
            if not self.has_replied():
                raise HolderEnded("The code exited or crashed during a call. It must not end its process.")
            size = os.fstat(reply.fileno()).st_size
            # A copy, since the holder can still write to the file.
            take(memoryview(mmap.mmap(reply.fileno(), size, access=mmap.ACCESS_READ)[:] if size else b""))


def file_of(data: bytes) -> int:
    with open(file := linux.memory_file(), "wb", closefd=False) as writer:
        writer.write(data)
    return file

"""The supervisor's end of the stream to the kernel."""

import os
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from agentnb import linux
from agentnb.protocol import frames


class KernelPipes:
    """The pipes to the kernel are moved off stdin and stdout, where any library could read or print."""

    def __init__(self, handover: socket.socket | None) -> None:
        self._handover = handover
        self.incoming, self._outgoing = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        for pipe in (self.incoming, self._outgoing):
            with suppress(OSError):
                linux.widen(pipe, 2**20)
        self.read = partial(os.read, self.incoming)

    def receive_file(self, size: int) -> int:
        file = linux.memory_file()
        while size:
            size -= os.splice(self.incoming, file, size) or os._exit(0)
        linux.seal(file, linux.NO_CHANGE)
        return file

    def take_file(self, key: str) -> int:
        """Return a sealed memory file that a kernel on this machine has written."""
        assert self._handover
        name, files, *_ = socket.recv_fds(self._handover, 1024, 1)
        return files[0] if name.decode() == key else sys.exit("it was handed the wrong file")

    def send(self, kind: str, payload: bytes = b"", /, **fields: Any) -> None:
        self._write(frames.head(kind, len(payload), **fields) + payload)

    def send_file(self, kind: str, file: int, start: int, end: int, /, **fields: Any) -> None:
        self._write(frames.head(kind, end - start, **fields))
        while start < end:
            start += os.sendfile(self._outgoing, file, start, end - start) or os._exit(1)

    def _write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._outgoing, data) :]

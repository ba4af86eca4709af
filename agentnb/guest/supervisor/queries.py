"""A job's way to a live database: each request goes to the kernel, and its reply comes back, in memory files.

It decides nothing. The kernel knows which databases the job was given, and checks each statement.
"""

import os
import pickle
import socket
from collections.abc import Iterator
from contextlib import suppress

from agentnb import linux
from agentnb.guest.supervisor.holder import file_of
from agentnb.guest.supervisor.pipes import KernelPipes
from agentnb.protocol.frames import LONGEST_QUERY
from agentnb.values.codec import encoding

_MOST_WAITING = 16


class QueryRelay:
    def __init__(self, pipes: KernelPipes, ids: Iterator[int]) -> None:
        """`ids` go on from job to job, so that a late reply cannot reach another job."""
        self._pipes, self._ids = pipes, ids
        self._socket, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        self._waiting: dict[int, int] = {}  # the socket on which each asker listens

    @property
    def ready(self) -> bool:
        return len(self._waiting) < _MOST_WAITING

    def fileno(self) -> int:
        return self._socket.fileno()

    def pass_on(self) -> None:
        files = socket.recv_fds(self._socket, 1, 2)[1]
        # Unsealed, it could shrink after its size has been sent.
        if len(files) == 2 and (size := _sealed_size(files[0])) in range(1, LONGEST_QUERY + 1):
            self._waiting[id := next(self._ids)] = files.pop()
            self._pipes.send_file("query", files[0], 0, size, id=id)
        for file in files:
            os.close(file)

    def deliver(self, id: int, reply: int) -> None:
        if (asker := self._waiting.pop(id, None)) is not None:
            with suppress(OSError), socket.fromfd(asker, socket.AF_UNIX, socket.SOCK_SEQPACKET) as theirs:
                theirs.setblocking(False)
                socket.send_fds(theirs, [b"."], [reply])
            os.close(asker)
        os.close(reply)

    def hang_up(self) -> None:
        while self._waiting:
            os.close(self._waiting.popitem()[1])

    def close(self) -> None:
        self._socket.close()
        self.theirs.close()
        self.hang_up()


def _sealed_size(file: int) -> int:
    with suppress(OSError):
        linux.seal(file, linux.NO_CHANGE)
        return os.fstat(file).st_size
    return 0


def ask(relay: socket.socket, request: list[object]) -> object:
    """From any thread or fork of a job, since each request brings the socket for its own reply."""
    try:
        data = encoding.encode(request, verify=False)
    except encoding.Inexact as error:
        raise TypeError(
            f"a parameter must be plain data, and {error}. Pass text, and cast it in SQL"
        ) from None
    if len(data) > LONGEST_QUERY:
        raise ValueError("the statement and its parameters are too long. Join in SQL, and list no ids")
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours:
        with theirs, open(file_of(data), "rb") as file:
            socket.send_fds(relay, [b"."], [file.fileno(), theirs.fileno()])
        if not (replies := socket.recv_fds(ours, 1, 1)[1]):
            raise ConnectionAbortedError("the statement was cancelled")
    with open(replies[0], "rb") as reply:
        reply.seek(0)
        return pickle.load(reply)

"""Before Linux 6.12, a job cannot be held to signalling its own processes. So it asks the supervisor to."""

import os
import posix
import socket
import struct
from contextlib import suppress

from agentnb import linux

_REQUEST = struct.Struct("ii")  # a process and a signal
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434


class SignalRelay:
    def __init__(self) -> None:
        self._socket, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def pass_on(self, job: int) -> None:
        with suppress(OSError, struct.error):
            pid, number = _REQUEST.unpack(self._socket.recv(_REQUEST.size))
            process = linux.system_call(_PIDFD_OPEN, pid, 0)  # first, so that the id cannot pass to another
            try:
                if os.getpgid(pid) == job:
                    linux.system_call(_PIDFD_SEND_SIGNAL, process, number, None, 0)
            finally:
                os.close(process)

    def close(self) -> None:
        self._socket.close()
        self.theirs.close()


def replace_kill(supervisor: int, relay: int | None) -> None:
    """Give a worker an `os.kill` that explains a refusal, and uses the relay. It is no guard."""
    worker = os.getpid()  # the only process that the filter lets it and its forks signal

    def kill(pid: int, number: int, /) -> None:
        if pid == supervisor and number:
            raise PermissionError("signals to the sandbox's supervisor are not allowed")
        if relay and pid > 0 and pid != worker and os.getpgid(pid) == os.getpgrp():
            os.write(relay, _REQUEST.pack(pid, number))
        else:
            posix.kill(pid, number)

    os.kill = kill

"""On one machine, a blob is written once into a sealed memory file, and the guest gets its descriptor.

The stream would copy it twice, and through a container engine several times. Nothing is read from here.
"""

import os
import socket
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

IN_CONTAINER = "/opt/agentnb/handover"


class Handover:
    def __init__(self, ours: socket.socket, address: int | str) -> None:
        """`address` is where the guest finds its end: a descriptor, or a path."""
        self._socket, self.address = ours, address
        self._is_listening = isinstance(address, str)

    def connect(self) -> bool:
        """Say whether the guest is there. Call it once that has answered, and before it runs any job."""
        if self._is_listening:
            self._is_listening = False
            with self._socket as listener, suppress(BlockingIOError):
                self._socket = listener.accept()[0]
        return self._socket.fileno() >= 0

    def fits(self, size: int) -> bool:
        """`ulimit -f` holds for a memory file too."""
        import resource

        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        return limit == resource.RLIM_INFINITY or size <= limit

    def send(self, key: str, chunks: Iterable[bytes | memoryview]) -> None:
        from agentnb import linux

        with open(linux.memory_file(), "wb") as file:
            file.writelines(chunks)
            file.flush()
            linux.seal(file.fileno(), linux.NO_CHANGE)
            socket.send_fds(self._socket, [key.encode()], [file.fileno()])

    def close(self) -> None:
        self._socket.close()


@contextmanager
def by_descriptor() -> Iterator[Handover]:
    """For a child process, which is started within the block."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        yield Handover(ours, theirs.fileno())


@contextmanager
def by_path() -> Iterator[tuple[Handover, str]]:
    """For a container, which mounts this path within the block. Afterwards nothing else can find it."""
    with tempfile.TemporaryDirectory(prefix="agentnb-") as folder:
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(path := f"{folder}/handover")
        os.chmod(path, 0o666)  # the guest may be another user, and only we can enter the folder
        listener.listen(1)
        listener.setblocking(False)
        yield Handover(listener, IN_CONTAINER), path

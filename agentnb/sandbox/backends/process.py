"""A guest that is a child process of the kernel."""

import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from agentnb.sandbox.backends.handover import Handover
from agentnb.sandbox.backends.interface import STDERR_KEPT


def spawn(
    command: list[str], variables: dict[str, str], files: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        command,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd="/",
        env=variables,
        pass_fds=files,
        start_new_session=True,  # an interrupt goes to the kernel's whole process group
    )


class ProcessStream:
    def __init__(
        self,
        process: "subprocess.Popen[bytes]",
        handover: Handover,
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        assert process.stdin
        assert process.stdout
        self.handle = str(process.pid)
        self.handover: Handover | None = handover
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout
        self._stderr, self._on_end = b"", on_end
        self._stderr_reader = threading.Thread(target=self._read_stderr, daemon=True)
        self._stderr_reader.start()

    def _read_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while chunk := stderr.read(4096):
                self._stderr = (self._stderr + chunk)[-STDERR_KEPT:]
        self._process.wait()
        self._on_end()

    def read(self, size: int) -> bytes:
        return self._stdout.read(size)

    def write(self, data: bytes | memoryview) -> None:
        view = memoryview(data)
        while view:
            view = view[self._stdin.write(view) :]

    def stderr_tail(self) -> str:
        self._stderr_reader.join(1)
        return self._stderr.decode(errors="replace")

    def close(self) -> None:
        self._stdin.close()
        self._stdout.close()

    def close_in_fork(self) -> None:
        with suppress(ValueError), open(os.devnull, "rb") as nothing:
            for pipe in (self._stdin, self._stdout):
                os.dup2(nothing.fileno(), pipe.fileno())

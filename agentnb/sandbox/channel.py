"""A channel exchanges frames with one live sandbox. Every byte that comes out is treated as hostile."""

import itertools
import json
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from agentnb.protocol import frames
from agentnb.sandbox.backends.handover import Handover
from agentnb.sandbox.backends.interface import Backend, OnStatus, SandboxSpec
from agentnb.sandbox.guest_modules import guest_modules
from agentnb.sandbox.held import HeldBlobs
from agentnb.sandbox.uploads import Blob

_NEEDS = ("pytest", "cloudpickle", "narwhals", "numpy", "pyarrow")
_PAYLOAD_LIMITS = {"output": 2**16, "net": 2**16, "done": 16 * 2**20, "query": frames.LONGEST_QUERY}
REPLY_SECONDS = 300.0  # for the supervisor to import libraries or wipe its scratch space
GRACE = 15.0  # seconds past a job's limit, after which the supervisor itself is in doubt
_ONE_WRITE = 2**16  # bytes; each write is passed on by itself, through several processes
_WRITE_SIZE = 2**22  # bytes per write, so that an interrupt never waits long

_live: "weakref.WeakSet[Channel]" = weakref.WeakSet()


class SandboxLost(Exception):
    """The sandbox is gone, or said something that it should not."""


@cache
def _guard_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_close_all_in_fork)


def _close_all_in_fork() -> None:
    for channel in _live:
        channel.close_in_fork()


class Channel:
    def __init__(
        self, backend: Backend, spec: SandboxSpec, progress: OnStatus, on_end: Callable[[], None]
    ) -> None:
        self.backend, self.spec = backend, spec
        self._held = HeldBlobs(spec.inputs)
        self.versions: dict[str, object] = {}  # as the sandbox reports them; none until it has answered
        self._imported: set[str] = set()
        self.value_limit = 0  # raised only while a value has been asked for
        self.on_query: Callable[[int, bytes], None] | None = None  # set while a job may ask a database
        self.alive = True
        self._inbox: queue.Queue[tuple[frames.Message, bytearray]] = queue.Queue(8)
        self._writing = threading.Lock()
        self._why = ""
        self._stream = backend.start(spec, progress)
        self.handle, self._handover = self._stream.handle, self._stream.handover
        _guard_forks()
        _live.add(self)
        threading.Thread(target=self._listen, args=(on_end,), name="agentnb-sandbox", daemon=True).start()
        greeting = json.dumps({
            "modules": guest_modules(compiled=backend.abilities.libraries == "kernel"),
            "needs": _NEEDS,
            "idle": spec.idle,
            "folders": spec.folders,
            "process_limit": 2 * spec.processes if backend.abilities.needs_process_limit else None,
            "denies_sockets": not backend.abilities.blocks_network,
            "handover": self._handover and self._handover.address,
        }).encode()  # fmt: skip
        self._write([len(greeting).to_bytes(8, "big"), greeting])

    def warm(self, modules: list[str]) -> None:
        """Have the supervisor import these. Call it only between attempts: it wipes the scratch space."""
        if (cold := [name for name in modules if name not in self._imported]) or not self.versions:
            self.send("warm", modules=cold)
            versions = self.expect("warm", REPLY_SECONDS)[0].get("versions")
            self.versions |= versions if isinstance(versions, dict) else {}
            self._imported.update(cold)
            if self._handover and not self._handover.connect():
                self._handover = None

    def hold(self, blobs: Sequence[Blob]) -> None:
        """Send those that the sandbox lacks. It drops the last run's files, and what has no more room."""
        for key in self._held.evict_for(blobs):
            self.send("drop", key=key)
        for blob in filter(self._held.add, blobs):
            self.put(blob.key, blob.chunks(), blob.size)

    def put(self, key: str, chunks: Iterable[bytes | memoryview], size: int) -> None:
        def handed_over(handover: Handover) -> Iterator[bytes]:
            handover.send(key, chunks)  # within `_write`, so that a failure here ends the sandbox too
            yield frames.head("take", key=key)

        if self._handover and size >= _ONE_WRITE and self._handover.fits(size):
            self._write(handed_over(self._handover))
        else:
            self.send("hold", chunks, size, key=key)

    def send(
        self, kind: str, chunks: Iterable[bytes | memoryview] = (), size: int = 0, /, **fields: Any
    ) -> None:
        parts = itertools.chain([frames.head(kind, size, **fields)], chunks)
        self._write([b"".join(parts)] if size < _ONE_WRITE else parts)

    def relay_back(self, id: int, data: bytes, kind: str = "net") -> None:
        """Send what a granted host has answered on one connection, or a database to one request."""
        with suppress(SandboxLost):
            self.send(kind, [data], len(data), id=id)

    def _write(self, chunks: Iterable[bytes | memoryview]) -> None:
        with self._writing:
            try:
                for chunk in chunks:
                    view = memoryview(chunk)
                    for start in range(0, len(view), _WRITE_SIZE):
                        self._stream.write(view[start : start + _WRITE_SIZE])
            except (OSError, ValueError):
                time.sleep(0.1)  # for the end of its stderr to arrive
                raise self._lost() from None
            except BaseException:  # half a frame has gone, so nothing can follow it
                self.close()
                raise

    def receive(self, seconds: float) -> tuple[frames.Message, bytearray]:
        give_up = time.monotonic() + seconds
        while self.alive or not self._inbox.empty():
            if time.monotonic() > give_up:
                self._why = "it stopped answering"
                break
            with suppress(queue.Empty):
                return self._inbox.get(timeout=0.1)
        raise self._lost()

    def expect(self, kind: str, seconds: float) -> tuple[frames.Message, bytearray]:
        message, payload = self.receive(seconds)
        if message["type"] != kind:
            self._why = "it answered out of turn"
            raise self._lost()
        return message, payload

    def _listen(self, on_end: Callable[[], None]) -> None:
        try:
            while self.alive:
                frame = frames.read_frame(self._stream.read, self._limit)
                self._deliver(*frame)
                del frame  # it may be a whole table
        except frames.BadFrame as bad:
            self._why = f"it sent {bad}"
        except (EOFError, OSError, ValueError):
            pass
        self.close()
        on_end()

    def _deliver(self, message: frames.Message, payload: bytearray) -> None:
        match message:
            case {"type": "query", "id": int(id)} if on_query := self.on_query:
                return on_query(id, bytes(payload))  # at once, since each thread on its way adds a wait
        while self.alive:
            with suppress(queue.Full):
                return self._inbox.put((message, payload), timeout=0.1)
        return None

    def _limit(self, message: frames.Message) -> int:
        return self.value_limit if message["type"] == "value" else _PAYLOAD_LIMITS.get(message["type"], 0)

    def _lost(self) -> SandboxLost:
        self.close()
        return SandboxLost(self._why or self._stream.stderr_tail().strip() or "it was stopped from outside")

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self._stream.close()
            if self._handover:
                self._handover.close()

    def close_in_fork(self) -> None:
        if self.alive:
            self.alive = False
            self._stream.close_in_fork()

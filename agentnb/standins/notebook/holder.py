"""The kernel's way to the process that holds the objects behind stand-ins.

It is started at the first call and stays until a run needs the sandbox. Steps with equal grants share it.
"""

import pickle
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from agentnb.errors import AgentError
from agentnb.libraries import options
from agentnb.protocol.job import JobInputs
from agentnb.protocol.serve import Serve
from agentnb.sandbox import limits, session
from agentnb.sandbox.channel import GRACE, Channel, SandboxLost
from agentnb.sandbox.packages import Packages
from agentnb.sandbox.relay import Relay
from agentnb.sandbox.uploads import Uploads, load
from agentnb.settings import SandboxSettings, size_text
from agentnb.standins.proxy import ADVICE

_holders: "weakref.WeakValueDictionary[object, SandboxHolder]" = weakref.WeakValueDictionary()
_PAUSE = 0.25  # seconds without a call, after which what was deferred is done


@dataclass(frozen=True)
class Grants:
    """Those of the run that made the objects."""

    files: tuple[str, ...] = ()
    folder: Path = Path()  # where relative paths start
    env: tuple[tuple[str, str], ...] = ()
    hosts: tuple[str, ...] = ()
    packages: Packages = field(default_factory=Packages)  # as they were then


@dataclass
class _Process:
    channel: Channel
    relay: Relay
    uploads: Uploads
    stamps: list[tuple[str, int]]  # of the granted files, when they were copied
    room: int  # bytes that it may hold beyond `memory`
    loaded: set[str]
    held: int = 0  # of those, by the largest call so far


def holder_for(settings: SandboxSettings, grants: Grants) -> "SandboxHolder":
    own = SandboxSettings(**{each.name: getattr(settings, each.name) for each in fields(SandboxSettings)})
    return _holders.setdefault((own, grants), SandboxHolder(own, grants))


class SandboxHolder:
    def __init__(self, settings: SandboxSettings, grants: Grants) -> None:
        self._settings, self._grants = settings, grants
        self._user = session.User(settings, grants.hosts, leave=self._leave)
        self._process: _Process | None = None
        self._deferred: tuple[Callable[[set[str]], bytes], Callable[[memoryview], None]] | None = None
        self._due = 0.0

    def exchange(self, request: Callable[[set[str]], bytes], take: Callable[[memoryview], None]) -> None:
        sandbox, user = session.current(), self._user
        user.halted = False
        with sandbox.in_use(user), sandbox.turn(user, self._check_halt):
            user.thread = threading.current_thread()
            with suppress(SandboxLost):  # the call is made again on the objects as they were before it
                return self._take(take, self._call(sandbox, request))
            try:
                self._check_halt()
                return self._take(take, self._call(sandbox, request))
            except SandboxLost as lost:
                raise AgentError(
                    f"The sandbox ended twice during one call: {lost}\n"
                    "Raise `memory`, or run `agentnb doctor`."
                ) from None

    def _take(self, take: Callable[[memoryview], None], reply: memoryview) -> None:
        try:
            take(reply)
        except BaseException:  # an interrupt, mostly: the process would be ahead of the caller
            self._forget()
            raise

    def defer(self, request: Callable[[set[str]], bytes], take: Callable[[memoryview], None]) -> None:
        """From `take`: make this exchange when the calls pause, or before the process is ended."""
        is_waiting, self._deferred, self._due = self._deferred, (request, take), time.monotonic() + _PAUSE
        if not is_waiting:
            threading.Thread(target=self._await_pause, name="agentnb-save", daemon=True).start()

    def _await_pause(self) -> None:
        while self._deferred and (left := self._due - time.monotonic()) > 0:
            time.sleep(left)
        self.settle()

    def settle(self) -> None:
        """Make the deferred exchange now, or wait for its end."""
        if self._deferred:
            with (sandbox := session.current()).in_use(self._user), sandbox.turn(self._user, lambda: None):
                self._make_deferred()

    def _make_deferred(self) -> None:
        try:
            if (process := self._process) and process.channel.alive and self._deferred:
                request, take = self._deferred
                with suppress(SandboxLost, AgentError):  # the caller learns of it at its next call
                    if (reply := self._send(process, request(process.loaded))) is not None:
                        self._take(take, reply)
        finally:
            self._deferred = None

    def _leave(self) -> None:
        try:
            self._make_deferred()
        finally:
            self._forget()

    def _check_halt(self) -> None:
        if self._user.halted:
            raise KeyboardInterrupt

    def _call(self, sandbox: session.Sandbox, request: Callable[[set[str]], bytes]) -> memoryview:
        process = self._process
        if process and process.channel.alive and process.stamps == self._stamps():
            payload = request(process.loaded)
            if len(payload) <= process.room and (reply := self._send(process, payload)) is not None:
                return reply
        self._leave()
        payload = request(loaded := set[str]())
        process = self._start(sandbox, len(payload), loaded)
        if (reply := self._send(process, payload)) is None:
            raise SandboxLost("it answered out of turn")
        return reply

    def _forget(self) -> None:
        if process := self._process:
            self._process = self._deferred = None
            process.relay.close()

    def _stamps(self) -> list[tuple[str, int]]:
        stamps = []
        for path in self._grants.files:
            with suppress(OSError):
                stamps.append((path, (self._grants.folder / path).stat().st_mtime_ns))
        return stamps

    def _start(self, sandbox: session.Sandbox, size: int, loaded: set[str]) -> _Process:
        settings, grants, stamps = self._settings, self._grants, self._stamps()
        sandbox.wipe()
        uploads = load({}, [path for path, _ in stamps], settings.max_input, grants.folder)
        spec, room = limits.spec_for(settings, uploads), max(settings.memory // 8, 2 * size)
        memory = spec.memory + (3 * room if room > settings.memory // 8 else 0)
        spec = replace(spec, memory=memory, pins=grants.packages.pins)
        ready = sandbox.prepare(sandbox.backend(settings), spec, uploads)
        while not wait([ready], session.TICK).done:
            self._check_halt()
        channel, key = ready.result(), uploads.file_blob.key if uploads.file_blob else ""
        given = JobInputs(files=uploads.files, files_key=key, times=uploads.times, env=dict(grants.env))
        wanted = [*options.read(), *grants.packages.options]
        job = pickle.dumps((Serve(given, settings.max_input), wanted, grants.packages.sources))
        self._process = _Process(
            channel, Relay(grants.hosts, channel.relay_back), uploads, stamps, room, loaded
        )
        keys = [*given.keys, *uploads.font_keys]
        terms = {"keys": keys, "limits": self._limits(self._process), "relay": bool(grants.hosts)}
        channel.send("holder", [job], len(job), options=terms)
        return self._process

    def _limits(self, process: _Process) -> dict[str, object]:
        allowed = limits.job_limits(self._settings, process.uploads, self._settings.timeout)
        return vars(allowed) | {"memory": allowed.memory + 2 * process.held}

    def _send(self, process: _Process, payload: bytes) -> memoryview | None:
        """Return the reply, or None if the process had gone before the call."""
        channel, settings = process.channel, self._settings
        process.held, channel.value_limit = max(process.held, len(payload)), settings.max_input
        try:
            terms = {"limits": self._limits(process), "longest": settings.max_input}
            channel.send("call", [payload], len(payload), options=terms)
            give_up = time.monotonic() + settings.timeout + GRACE
            while (frame := channel.receive(give_up - time.monotonic()))[0]["type"] == "net":
                process.relay.receive(int(frame[0]["id"]), bytes(frame[1]))
        except BaseException:  # an interrupt, mostly: ending the sandbox is what stops the code
            channel.close()
            raise
        finally:
            channel.value_limit = 0
        match frame[0]:
            case {"type": "no holder"}:
                return None
            case {"type": "value", "size": int(size)} if size <= settings.max_input:
                return memoryview(frame[1])
            case {"type": "value"}:
                why = f"Its result is over {size_text(settings.max_input)}. Raise `max_input`."
            case {"type": "done", "status": int(status), "breach": str(breach)}:
                why = limits.breach_text(breach, settings) if breach else limits.exit_text(status, settings)
            case _:
                channel.close()
                raise SandboxLost("it answered out of turn")
        self._forget()  # so that the next call starts from the objects as they were
        raise AgentError(
            f"A call in the sandbox failed. {why}\nIt has the limits of its step, and is undone. {ADVICE}"
        )

"""This kernel's one sandbox: started early, kept warm between runs, and replaced whenever it is in doubt.

Runs in several threads take turns at it, an attempt at a time. A job can read only its own run's data.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from agentnb.errors import AgentError
from agentnb.sandbox import preload
from agentnb.sandbox.backends.choose import Choice
from agentnb.sandbox.backends.interface import Backend, SandboxSpec, refuse_unfit
from agentnb.sandbox.channel import REPLY_SECONDS, Channel, SandboxLost
from agentnb.sandbox.status import Status, connection_file, limits_text
from agentnb.sandbox.status_file import StatusFile, interrupt_main
from agentnb.sandbox.uploads import Uploads
from agentnb.settings import SandboxSettings

T = TypeVar("T")
_sandboxes: dict[int, "Sandbox"] = {}  # by process, since a fork must not share its parent's
TICK = 0.2  # seconds between chances for a waiting run to stop


@dataclass(eq=False)
class User:
    """A run in progress, or the calls of stand-ins."""

    settings: SandboxSettings
    hosts: Sequence[str]
    thread: threading.Thread = field(default_factory=threading.current_thread)
    halted: bool = False  # from the status bar
    # With this, it keeps the sandbox between its turns. It is called when another user takes over.
    leave: Callable[[], None] | None = None
    keeper: object = None  # the part of a run whose process and files stay in the sandbox after its turn


class Sandbox:
    def __init__(self) -> None:
        self.listeners: list[Callable[[Status], None]] = []  # called from any thread
        self.progress = ""
        self._turn = threading.RLock()  # held for an attempt
        self._lock = threading.RLock()  # for the users, the owner and the order of tasks
        self._choosing = threading.Lock()
        self._chosen: tuple[object, Choice] | None = None
        self._channel: Channel | None = None
        self._limits = ""
        self._starting = False
        self._users: list[User] = []
        self._owner: User | None = None  # whose data it may hold
        self._last_task: Future[Any] = Future()
        self._last_task.set_result(None)

    def status(self) -> Status:
        channel = self._channel
        if self._starting and self._chosen:
            return Status(self._chosen[1].name, "starting", self._limits)
        if channel and channel.alive:
            return Status(
                channel.backend.name, "busy" if self._users else "idle", self._limits, channel.handle
            )
        return Status()

    def stop(self) -> None:
        """From any thread. The next attempt starts another."""
        if channel := self._channel:
            channel.close()
        self.announce()

    def halt(self) -> None:
        """From another thread: stop, and end the runs in hand, which would otherwise start another."""
        users = list(self._users)
        for user in users:
            user.halted = True
        if any(user.thread is threading.main_thread() for user in users):
            interrupt_main()
        if not self._starting:
            self.stop()
        self.retire()

    def retire(self) -> None:
        """Stop once the tasks in hand are done, so that a sandbox still starting is stopped too."""
        self.later(self.stop)

    def backend(self, settings: SandboxSettings) -> Choice:
        """Raises AgentError if there is none."""
        wanted = (settings.sandbox, settings.image, settings.base_image, settings.namespace)
        choice = (*wanted, os.environ.get("DOCKER_HOST"), os.environ.get("KUBECONFIG"))
        with self._choosing:
            # Runs at the same time must get the same object, or each turn would start a new sandbox.
            stale = self.status().state == "stopped" and len(self._users) <= 1
            if not self._chosen or self._chosen[0] != choice or stale:
                self._chosen = choice, Choice(settings)
            return self._chosen[1]

    @contextmanager
    def in_use(self, user: User) -> Iterator[None]:
        """For one run. Afterwards the sandbox forgets that run's files."""
        self._users.append(user)
        try:
            yield
        finally:
            with self._lock:
                self._users.remove(user)
                if self._owner is user and not user.leave:
                    self._hand_over(None)
            if not user.leave:  # whose calls come too fast for that
                self.announce()

    def if_free(self, user: User, start: Callable[[], T]) -> T | None:
        """Call `start` ahead of the first turn, unless another run's data is in the sandbox."""
        with self._lock:
            if self._owner in self._users:
                return None
            self._hand_over(user)
            return start()

    @contextmanager
    def turn(self, user: User, waiting: Callable[[], None]) -> Iterator[bool]:
        """For one attempt or call. Yields whether the sandbox was taken over from another user."""
        while not self._turn.acquire(timeout=TICK):
            waiting()
        try:
            with self._lock:
                shared = self._owner not in (user, None)
                if self._owner is not user:
                    self._hand_over(user)
            yield shared
        finally:
            self._turn.release()

    def release(self, user: User, keeper: object) -> None:
        """End what this keeper has left in the sandbox, unless that has been done."""
        with self._lock:
            if keeper and user.keeper is keeper:
                user.keeper = None
                self.clean_up(user)

    def clean_up(self, user: User) -> None:
        self.retire() if user.settings.fresh else self.wipe()

    def _hand_over(self, user: User | None) -> None:
        last, self._owner = self._owner, user
        if last:
            self.release(last, last.keeper)
        if last and last.leave:
            last.leave()
        relayed = last and last.hosts  # those bytes have been in the supervisor's memory
        if relayed or any(run and run.settings.fresh for run in (last, user)):
            self.retire()
        elif last:
            if last.leave:
                self.wipe()
            self.later(self._unload)
        if user:
            self._limits = limits_text(user.settings, user.hosts)
            self.announce()

    def prepare(self, choice: Choice, spec: SandboxSpec, uploads: Uploads) -> "Future[Channel]":
        """In the background, a clean sandbox that holds the uploads."""
        modules = preload.at_start(uploads.modules)

        def ready() -> Channel:
            while True:
                refuse_unfit(choice.backend, spec, uploads.paths)
                try:
                    return start(choice.backend)
                except AgentError as error:
                    if self._has_answered(choice.backend):
                        raise
                    choice.move_on(error)
                finally:
                    if self._has_answered(choice.backend):
                        choice.settle()

        def start(chosen: Backend) -> Channel:
            with suppress(SandboxLost):
                return self._load(chosen, spec, uploads, modules)
            try:
                return self._load(chosen, spec, uploads, modules)
            except SandboxLost as lost:
                raise AgentError(
                    f"The sandbox ({chosen.name}) did not start: {lost}\n"
                    "Install what it lacks, or raise `memory` if it was killed. "
                    "Then run `agentnb doctor`."
                ) from None

        return self.later(ready)

    def _has_answered(self, backend: Backend) -> bool:
        return bool(self._channel and self._channel.backend is backend and self._channel.versions)

    def wipe(self) -> None:
        """In the background. A sandbox that cannot prove itself clean is given up."""

        def reset(channel: Channel | None = self._channel) -> None:
            with suppress(SandboxLost):
                if channel and channel.alive:
                    channel.send("reset")
                    if channel.expect("reset", REPLY_SECONDS)[0].get("clean") is not True:
                        channel.close()

        self.later(reset)

    def later(self, task: Callable[[], Any]) -> "Future[Any]":
        """In the background, one after another. An executor would hold up the kernel's exit."""

        def work(previous: "Future[Any]", future: "Future[Any]") -> None:
            wait([previous])
            try:
                future.set_result(task())
            except BaseException as error:
                future.set_exception(error)

        with self._lock:
            futures = self._last_task, Future[Any]()
            threading.Thread(target=work, args=futures, name="agentnb-task", daemon=True).start()
            self._last_task = futures[1]
            return self._last_task

    def _load(self, chosen: Backend, spec: SandboxSpec, uploads: Uploads, modules: list[str]) -> Channel:
        channel = self._channel
        try:
            if not (channel and channel.alive and channel.backend is chosen and _serves(channel.spec, spec)):
                self.stop()
                self._starting, self.progress = True, "starting the sandbox"
                self.announce()
                channel = self._channel = Channel(
                    chosen, spec, partial(setattr, self, "progress"), self.announce
                )
            channel.warm(modules)
        finally:
            if self._starting:
                self._starting = False
                self.announce()
        self.progress = "copying the inputs"
        channel.hold(uploads.blobs)
        return channel

    def _unload(self) -> None:
        with suppress(SandboxLost):
            if (channel := self._channel) and channel.alive:
                channel.hold([])

    def announce(self) -> None:
        for listener in self.listeners:
            listener(self.status())


def _serves(running: SandboxSpec, wanted: SandboxSpec) -> bool:
    """Room left from larger inputs does no harm, since the supervisor holds each job to its own limit."""
    has_room = running.memory >= wanted.memory and running.inputs >= wanted.inputs
    same = replace(running, memory=wanted.memory, inputs=wanted.inputs, pins=wanted.pins) == wanted
    return has_room and same and set(wanted.pins) <= set(running.pins)


def current() -> Sandbox:
    pid = os.getpid()
    return _sandboxes.get(pid) or _sandboxes.setdefault(pid, _new_sandbox())  # threads may race to be first


def _new_sandbox() -> Sandbox:
    sandbox = Sandbox()
    if file := connection_file():
        sandbox.listeners.append(StatusFile(file, sandbox.status, sandbox.halt))
    return sandbox

"""One run's use of the sandbox: attempts, each made of jobs, each in a clean process."""

import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Generic, TypeVar, cast

from agentnb.databases.replies import Failure
from agentnb.errors import AgentError
from agentnb.libraries import options
from agentnb.protocol.job import RESULT, Job, JobInputs, R
from agentnb.protocol.looks import LookReport, RunLook, Scratch
from agentnb.protocol.results import JudgeReport
from agentnb.protocol.run_code import CodeReport, RunCode
from agentnb.record import Query, RunWarning
from agentnb.sandbox import distributions, limits, preload, session
from agentnb.sandbox.add_ons import PackedAddOn, packed_add_ons
from agentnb.sandbox.backends.interface import SandboxSpec, refuse_unfit
from agentnb.sandbox.channel import GRACE, Channel, SandboxLost
from agentnb.sandbox.databases import Databases
from agentnb.sandbox.packages import gather
from agentnb.sandbox.queries import QueryDesk
from agentnb.sandbox.relay import Relay
from agentnb.sandbox.uploads import Uploads
from agentnb.sandbox.versions import refuse_old
from agentnb.settings import SandboxSettings
from agentnb.state import Budget, Printed, Progress, Queried, Stopped, Waiting
from agentnb.validation import validator
from agentnb.values.packing.pack import importable

T = TypeVar("T")
_MOST_OUTPUT = 2**16  # bytes; an honest supervisor sends less


class _NoHolder(Exception):
    """The process for looks has not been started, or has been ended."""


@dataclass(frozen=True)
class Outcome(Generic[R]):
    report: R
    ended: str = ""  # why the report is empty: a limit, an exit or a crash
    output: str = ""
    kept: int = 0  # bytes in the result blob
    refused: list[str] = field(default_factory=list)
    connected: bool = False  # whether it reached a granted host
    timed_out: bool = False
    queries: list[Query] = field(default_factory=list)
    failed_query: Failure | None = None  # if the last of them failed


@contextmanager
def open_sandbox(
    settings: SandboxSettings,
    budget: Budget,
    progress: Progress,
    uploads: Uploads,
    hosts: Sequence[str] = (),
    tools: Sequence[str] = (),
    databases: Databases | None = None,
) -> Iterator["SandboxClient"]:
    """Starts the sandbox in the background, so that it gets ready while the model writes."""
    refuse_old([*uploads.modules, *({"pandas"} & sys.modules.keys())])  # the supervisor rehearses with pandas
    sandbox, user = session.current(), session.User(settings, hosts)
    with sandbox.in_use(user):
        databases = databases or Databases(settings, progress)
        yield SandboxClient(sandbox, user, budget, progress, uploads, tuple(tools), databases)


class SandboxClient:
    def __init__(
        self,
        sandbox: session.Sandbox,
        user: session.User,
        budget: Budget,
        progress: Progress,
        uploads: Uploads,
        tools: tuple[str, ...],
        databases: Databases,
    ) -> None:
        self.uploads, self.max_input, self.timeout = uploads, user.settings.max_input, user.settings.timeout
        self._sandbox, self._user, self._settings, self._hosts = sandbox, user, user.settings, user.hosts
        self._budget, self._progress, self._databases = budget, progress, databases
        self._choice = sandbox.backend(self._settings)
        libraries, files = self._choice.backend.abilities.libraries, [path for path, _ in uploads.files]
        imported = chain(distributions.imported(), sorted(uploads.modules))
        self.packages, self._tools = gather(self._settings.packages, libraries, files, imported), tools
        self._channel: Channel
        self._options, self._add_ons = options.read(), list(packed_add_ons(uploads.modules))
        self._unset: list[str] = []
        self._early = sandbox.if_free(user, self._prepare)
        sandbox.later(lambda: (validator(CodeReport), validator(JudgeReport)))
        databases.connect(uploads)

    @property
    def _spec(self) -> SandboxSpec:
        return replace(limits.spec_for(self._settings, self.uploads, self._tools), pins=self.packages.pins)

    def add(self, values: Mapping[str, object], write: Sequence[str] = ()) -> None:
        """Have these inputs in the sandbox, and room at the paths of `write`, from the next attempt on."""
        if not set(write) <= set(self.uploads.write):
            self.uploads = replace(self.uploads, write=tuple(write))
            refuse_unfit(self._choice.backend, self._spec, self.uploads.paths)
        if new := {name: value for name, value in values.items() if name not in self.uploads.inputs}:
            with importable(self.packages.names):  # a second opinion has a thread of its own
                self.uploads = self.uploads.plus(new, self._settings.max_input)

    def admit_add_ons(self, may_enter: Callable[[PackedAddOn], bool]) -> None:
        """Of what the notebook has added to libraries' classes, have these from the next job on."""
        admitted = tuple(filter(may_enter, self._add_ons))
        withheld = tuple(add_on for add_on in self._add_ons if add_on not in admitted)
        self.packages = replace(self.packages, add_ons=admitted, withheld=withheld)

    def attempt(self, work: Callable[[], T], keeper: object = None) -> T:
        """Do `work`, which runs jobs. If the sandbox is lost on the way, do it again in another.

        What a `keeper` leaves stays for its next turn, but only until the sandbox is used for anything else.
        """
        with suppress(SandboxLost):
            return self._once(work, keeper)
        try:
            return self._once(work, keeper)
        except SandboxLost as lost:
            raise AgentError(
                f"The sandbox ended twice during one attempt: {lost}\n"
                "Raise `memory`, or run `agentnb doctor`."
            ) from None

    def release(self, keeper: object) -> None:
        self._sandbox.release(self._user, keeper)

    @property
    def environment(self) -> object:
        """Return what decides a job's outcome, beside its inputs. It is known once an attempt has run."""
        libraries = ("python", "numpy", "pandas", "polars", "pyarrow")
        versions = [self._channel.versions.get(name) for name in libraries]
        return self._choice.name, versions, self._options, self.packages.digest

    def environment_of(self, code: str) -> object:
        """Return the same for this code, whatever has run before. Call it at the start of an attempt."""
        libraries = sorted({"python", *(module.partition(".")[0] for module in self._warm(code))})
        versions = {name: self._channel.versions.get(name) for name in libraries}
        return self._choice.name, versions, self._options, self.packages.digest

    def clock(self) -> float:
        """Return seconds on a clock that stands still while other runs have the sandbox."""
        return time.monotonic() - self._budget.waited

    def _once(self, work: Callable[[], T], keeper: object) -> T:
        asked = time.monotonic()
        with self._sandbox.turn(
            self._user, lambda: self._wait("waiting for another run's attempt")
        ) as shared:
            self._budget.waited += time.monotonic() - asked
            if self._user.keeper is not keeper:
                self.release(self._user.keeper)
            self._await_sandbox(shared)
            self._user.keeper = keeper
            try:
                return work()
            finally:
                if not keeper:
                    self._sandbox.clean_up(self._user)

    def _prepare(self) -> "Future[Channel]":
        refuse_unfit(self._choice.backend, self._spec, self.uploads.paths)
        return self._sandbox.prepare(self._choice, self._spec, self.uploads)

    def _await_sandbox(self, shared: bool) -> None:
        """If it comes from another run, the time to make it this run's again is not counted."""
        early, self._early = self._early, None
        if early and not shared:  # so that a start that fails is not tried all over again
            self._result(early, counted=True)
        self._wait("")
        self._channel = self._result(self._prepare(), counted=not shared)
        self._wait("")
        self._compare_versions()

    def _result(self, ready: "Future[Channel]", counted: bool) -> Channel:
        asked = time.monotonic()
        while not wait([ready], session.TICK).done:
            if counted:
                self._budget.check_time()
            self._wait(self._sandbox.progress)
        if not counted:
            self._budget.waited += time.monotonic() - asked
        return ready.result()

    def _wait(self, reason: str) -> None:
        if self._user.halted:
            raise KeyboardInterrupt
        self._progress(Waiting(reason))

    def _compare_versions(self) -> None:
        unset = [f"it cannot set {option}" for option in self._unset]
        if differences := "; ".join(filter(None, [preload.differences(self._channel.versions), *unset])):
            message = f"The sandbox differs from this kernel: {differences}. A pass there may not hold here."
            self._progress(RunWarning("versions", message))

    def run(
        self, job: Job[R], *, keep: str = "", seconds: float | None = None, with_holder: bool = False
    ) -> Outcome[R]:
        """The job can read only the blobs that it names. What it makes is held under the key `keep`.

        A job that is `with_holder` may start one beside it.
        """
        self._budget.check_time()
        if isinstance(job, RunCode):
            self._warm(f"{job.code}\n{job.suite.tests}", job.given.imports.values())
        terms = self._services | {"keep": keep, "with_holder": with_holder}
        return self._exchange("run", job, self._payload(job), seconds, job.keys, **terms)

    def start_scratch(self, job: Scratch, code: str) -> None:
        """In a keeper's turn: start the process for looks in a clean sandbox. It is about to run `code`."""
        self._sandbox.wipe()
        self._await_sandbox(shared=False)
        self._warm(code)
        payload, terms = self._payload(job), self._terms(job, self._settings.timeout)
        self._channel.send("holder", [payload], len(payload), options=terms | self._services)

    def look(self, job: RunLook, given: JobInputs, head: int) -> Outcome[LookReport] | None:
        """Return None if there is no process with `given`. The outcome has `head` bytes of the output."""
        self._budget.check_time()
        with suppress(_NoHolder):
            return self._exchange("look", job, pickle.dumps(job), None, given.keys, head=head)
        return None

    @property
    def _services(self) -> dict[str, object]:
        return {"relay": bool(self._hosts), "queried": bool(self.uploads.databases)}

    def _payload(self, job: Job[R]) -> bytes:
        return pickle.dumps((job, [*self._options, *self.packages.options], self.packages.sources))

    def _terms(self, job: Job[R], seconds: float) -> dict[str, object]:
        keys = job.keys if isinstance(job, RunLook) else [*job.keys, *self.uploads.font_keys]
        return {"keys": keys, "limits": asdict(limits.job_limits(self._settings, self.uploads, seconds))}

    def _exchange(
        self, kind: str, job: Job[R], payload: bytes, seconds: float | None, blobs: list[str], **terms: object
    ) -> Outcome[R]:
        channel, relay = self._channel, Relay(self._hosts, self._channel.relay_back)
        brokers, answer = self._databases.given(self.uploads, blobs), partial(channel.relay_back, kind="rows")
        desk = QueryDesk(brokers, answer, self.max_input, is_look=kind == "look")
        channel.on_query = desk.receive
        seconds = min(seconds or self._settings.timeout, self._budget.seconds_left)
        try:
            channel.send(kind, [payload], len(payload), options=self._terms(job, seconds) | terms)
            outcome = self._follow(job.report_type, relay, time.monotonic() + seconds + GRACE)
        except _NoHolder:
            raise
        except BaseException:  # an interrupt, mostly: ending the sandbox is what stops the code
            channel.close()
            raise
        finally:
            relay.close()
            channel.on_query = None
            desk.close()
            if queries := desk.queries:
                self._progress(Queried(queries))
        if desk.trouble:
            raise desk.trouble
        if outcome.report.setup_error:
            if lacking := self.packages.lacking(outcome.report.setup_error):
                raise Stopped("withheld", lacking)
            raise AgentError(outcome.report.setup_error[:1000])
        if unset := {str(option) for n, option in enumerate(self._options) if n in outcome.report.unset}:
            self._unset = sorted(unset)
            self._compare_versions()
        if outcome.ended:
            self._budget.check_time()
        if outcome.timed_out and desk.was_cancelled:
            outcome = replace(outcome, ended=f"{outcome.ended} Its statement was cancelled on the server.")
        outcome = replace(outcome, refused=relay.refused, connected=relay.has_connected)
        return replace(outcome, queries=queries, failed_query=desk.failure)

    def _warm(self, source: str, imports: Iterable[str] = ()) -> list[str]:
        modules = preload.for_code(source, [*imports, *(option.owner for option in self._options)])
        refuse_old(modules)
        try:
            self._channel.warm(modules)
        except BaseException:  # its answer would come out of turn
            self._channel.close()
            raise
        self._compare_versions()
        return modules

    def hold(self, *parts: bytes | memoryview, key: str = RESULT) -> None:
        """Put bytes in a blob, for a later job to read."""
        self._channel.put(key, parts, sum(map(len, parts)))

    def fetch(self, size: int, start: int = 0, key: str = RESULT) -> memoryview:
        """Return so many bytes of a blob that a job has made."""
        channel = self._channel
        channel.value_limit = size
        try:
            channel.send("fetch", key=key, start=start, end=start + size)
            return memoryview(channel.expect("value", 600)[1])
        except BaseException:
            channel.close()
            raise
        finally:
            channel.value_limit = 0

    def _follow(self, report_type: type[R], relay: Relay, give_up: float) -> Outcome[R]:
        printed, adapter = b"", validator(cast(Any, report_type))
        while True:
            message, payload = self._channel.receive(give_up - time.monotonic())
            match message:
                case {"type": "output"} if len(printed) < _MOST_OUTPUT:
                    if isinstance(skipped := message.get("skipped"), int) and skipped:
                        printed += f"\n[… {skipped:,} bytes …]\n".encode()
                    printed += payload
                    if payload:
                        self._progress(Printed(printed.decode(errors="replace")))
                case {"type": "net", "id": int(id)}:
                    relay.receive(id, bytes(payload))
                case {"type": "done", "status": int(status), "breach": str(breach), "kept": int(kept)}:
                    outcome = Outcome(report_type(), output=printed.decode(errors="replace"), kept=kept)
                    if breach:
                        why = limits.breach_text(breach, self._settings, payload)
                        return replace(outcome, ended=why, timed_out=breach in ("time", "cpu"))
                    with suppress(ValueError):
                        if status == 0:
                            return replace(outcome, report=adapter.validate_json(payload))
                    return replace(outcome, ended=limits.exit_text(status, self._settings))
                case {"type": "no holder"} if report_type is LookReport:
                    raise _NoHolder
                case _:
                    raise SandboxLost("it answered out of turn")

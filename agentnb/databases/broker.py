"""The kernel's side of one live database: it checks each statement, runs it, and keeps the answer.

Each statement has a transaction of its own, so two may see different moments.
"""

import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from sqlalchemy import Connection

from agentnb.databases import rows
from agentnb.databases.exchange import Exchange
from agentnb.databases.failures import Cancelled, Denied, Refused, Unavailable
from agentnb.databases.guard import PARAMETER, Table
from agentnb.databases.inspecting import inspect
from agentnb.databases.replies import Answer, Failure, Inspected
from agentnb.databases.session import Session
from agentnb.databases.sources import Source
from agentnb.gc_pause import gc_paused

_FIRST_BATCH, _BATCH_BYTES, _MOST_IN_A_BATCH = 100, 4 * 2**20, 10_000
_AGGREGATE = "Aggregate or filter in SQL, so that less comes back"


@dataclass(frozen=True)
class Limits:
    seconds: float
    rows: int
    read_only_role: bool


class Broker:
    def __init__(self, name: str, source: Source, limits: Limits) -> None:
        """Make it in the user's own thread, whose connection a pool may keep for it."""
        self._name, self._limits = name, limits
        self._turn = threading.Lock()  # a second opinion asks from another thread
        self._answers: dict[object, Answer] = {}
        self.exchanges: list[Exchange] = []  # from which the filter learns secrets
        self._inspected: dict[object, Inspected] = {}
        self._running: tuple[threading.Event, Connection, Any] | None = None
        with self._naming(), ExitStack() as unless_fit:
            self._session = unless_fit.enter_context(closing(Session(source, limits.seconds)))
            self._guard = self._session.server.guard(limits.read_only_role)
            unless_fit.pop_all()

    def close(self) -> None:
        if not self._turn.locked():  # a statement that hangs closes it when it ends
            self._session.close()

    @property
    def caveat(self) -> str:
        return self._session.server.caveat

    @cached_property
    def dialect(self) -> dict[str, object]:
        """What SQLAlchemy found out about the server when it first connected."""
        plain = (int, str, tuple, type(None))
        return {
            name: value for name, value in vars(self._session.dialect).items() if isinstance(value, plain)
        }

    def execute(
        self, sql: str, parameters: Any, key: object, room: int, stop: threading.Event
    ) -> Answer | Failure:
        """Statements with one `key` get one answer, of at most `room` bytes. `stop` makes it raise."""
        with self._turn, self._naming():
            try:
                if key not in self._answers:
                    self._answers[key] = answer = self._run(sql, parameters, room, stop)
                    labels, read = [each.name for each in answer.columns], partial(rows.unpack, answer.parts)
                    self.exchanges.append(Exchange(self._guard.dialect, sql, labels, read))
                return self._answers[key]
            except (Unavailable, Cancelled):
                raise
            except Exception as error:
                if not isinstance(error, Refused):
                    self.exchanges.append(Exchange(self._guard.dialect, sql, error=str(error)))
                return self._failure(error)

    def inspect(
        self, method: str, args: Sequence[Any], options: Mapping[str, Any], key: object
    ) -> Inspected | Failure:
        with self._turn, self._naming():
            try:
                if key not in self._inspected:
                    self._inspected[key] = Inspected(self._inspect(method, args, options))
                return self._inspected[key]
            except Unavailable:
                raise
            except Exception as error:
                return self._failure(getattr(error, "orig", error))

    def cancel(self, stop: threading.Event) -> None:
        """From another thread: end the statement that was given `stop`, if that is the one that runs."""
        if (running := self._running) and running[0] is stop:
            with suppress(Exception):  # its own time-out is still there
                self._session.server.cancel(*running[1:])

    def _inspect(self, method: str, args: Sequence[Any], options: Mapping[str, Any]) -> object:
        if method == "has_table" and args:  # as pandas asks before it reads a table by its name
            self._session.server.refuse_unseen([Table("", str(args[0]).lower())])
        with self._session.transaction() as ours:
            return inspect(ours, method, args, options)

    def _run(self, sql: str, parameters: Any, room: int, stop: threading.Event) -> Answer:
        session, started = self._session, time.monotonic()
        with session.transaction() as ours:
            statement = self._checked(ours, sql, parameters)
            cursor = session.server.cursor(ours)
            self._running = stop, ours, cursor
            try:
                columns, parts, count = self._fetch(cursor, statement, room, stop)
                ours.rollback()  # after which the cursor is closed with no trip to the server
            except Refused:
                self.cancel(stop)  # or the server would go on to the end of the rows
                raise
            except Exception:
                if stop.is_set():
                    raise Cancelled from None
                raise
            finally:
                self._running = None
                with suppress(Exception):
                    cursor.close()
                if stop.is_set():  # so that a late cancel cannot hit the next statement
                    session.close()
        return Answer(columns, parts, count, time.monotonic() - started)

    def _checked(self, ours: Connection, sql: str, parameters: Any) -> tuple[Any, ...]:
        """Return the arguments for the cursor. The guard sees the very text that the server will."""
        statement, places = (sql,) if parameters is None else (sql, parameters), 0
        if parameters is not None:
            with closing(ours.connection.cursor()) as cursor:
                if hasattr(cursor, "mogrify"):  # the driver would put the values into the text itself
                    text = cursor.mogrify(sql, parameters)
                    statement = (sql := text.decode() if isinstance(text, bytes) else text,)
                elif ours.dialect.paramstyle in ("format", "pyformat"):
                    sql, places = _with_marks(sql, ours.dialect.identifier_preparer._double_percents)
        self._session.server.refuse_unseen(self._guard.tables(sql, places), sql)
        return statement

    @gc_paused()
    def _fetch(
        self, cursor: Any, statement: tuple[Any, ...], room: int, stop: threading.Event
    ) -> tuple[list[rows.Column], list[bytes], int]:
        parts, count, size, wanted = [], 0, 0, _FIRST_BATCH
        if not stop.is_set():
            cursor.execute(*statement)
        batch = [] if stop.is_set() else cursor.fetchmany(wanted)
        with ThreadPoolExecutor(1, "agentnb-fetch") as ahead:
            while batch and not stop.is_set():
                if (count := count + len(batch)) > self._limits.rows:
                    raise Refused(
                        f"the result has over {self._limits.rows:,} rows (`max_rows`). {_AGGREGATE}"
                    )
                is_last = len(batch) < wanted and self._session.server.fills_batches
                if size:
                    wanted = min((count - len(batch)) * _BATCH_BYTES // size + 1, _MOST_IN_A_BATCH)
                # The server works on the next batch while this one is packed.
                following = None if is_last else ahead.submit(cursor.fetchmany, wanted)
                parts.append(rows.pack(batch))
                batch = following.result() if following else []
                if (size := size + len(parts[-1])) > room:
                    raise Refused(f"the rows fetched are over `max_input`. {_AGGREGATE}")
        if stop.is_set():
            raise Cancelled
        return [rows.Column(*tuple(column)[:7]) for column in cursor.description or ()], parts, count

    def _failure(self, error: Exception) -> Failure:
        """Raise Unavailable unless the statement is at fault."""
        if isinstance(error, Refused):
            return Failure.ours(error.reason, error.subject)
        server = self._session.server
        code, message = server.code_of(error), server.message_of(error)
        said = " ".join(message.partition("\n")[0].split())[:300]
        if not self._session.connection:
            raise Unavailable(f"the server dropped the connection ({said}). Run the cell again")
        if code in server.denials:
            raise Denied(
                f"your role is denied ({said}). Ask for that right, or name other tables in the task"
            )
        if code in server.troubles:
            raise Unavailable(f"the server cannot answer now ({said}). Run the cell again later")
        classes = tuple((kind.__module__, kind.__name__) for kind in type(error).__mro__)
        return Failure(message, classes, f"it failed with {type(error).__name__}{f' {code}' if code else ''}")

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except Unavailable as error:
            raise type(error)(f"The database of `{self._name}` cannot be used: {error}.") from None


def _with_marks(sql: str, doubles_percents: bool) -> tuple[str, int]:
    """Mark where the driver will put a value, and count those places."""
    if not doubles_percents:
        return re.subn(r"%(\([^)]+\))?s", PARAMETER, sql)
    parts = re.split(r"(?s)(%(?:\([^)]+\))?.?)", sql)
    parts[1::2] = marks = ["%" if part == "%%" else PARAMETER for part in parts[1::2]]
    return "".join(parts), marks.count(PARAMETER)

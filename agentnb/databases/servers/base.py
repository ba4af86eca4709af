"""A server of which nothing is known but its dialect. The user's role is all that keeps it from writing."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from agentnb.databases.failures import Unavailable
from agentnb.databases.guard import Guard, Table
from agentnb.databases.sources import Source

_SQLGLOT_NAMES = {"mssql": "tsql", "awsathena": "athena", "teradatasql": "teradata"}


class Server:
    denials: frozenset[object] = frozenset()  # the codes of errors that say that the role lacks a right
    troubles: frozenset[object] = frozenset()  # and of those that no other SQL would avoid
    fills_batches = False  # so that a short one is known to be the last
    caveat = ""  # what may set the user's session apart from ours, where that cannot be found out

    def __init__(self, source: Source, ours: Connection, seconds: float) -> None:
        """Learn what the user's session is like. A statement has `seconds`."""
        self.source, self.seconds = source, seconds
        self.learn(ours)

    def learn(self, ours: Connection) -> None:
        if self.source.kind != "engine":
            raise Unavailable(
                f"the role and schema of an open {self.source.dialect} connection cannot be copied. "
                "Name its engine instead"
            )

    def guard(self, read_only_role: bool) -> Guard:
        if not read_only_role:
            raise Unavailable(
                f"a transaction on {self.source.dialect} cannot be kept from writing. "
                "Connect as a role that can only read, and add `--read-only-role`"
            )
        return Guard(_SQLGLOT_NAMES.get(self.source.dialect, self.source.dialect))

    def prepare(self, ours: Connection) -> None:
        """Make a new connection like the user's, or raise Unavailable."""

    def begin(self, ours: Connection) -> None:
        """Start the transaction of one statement."""

    def refuse_unseen(self, tables: Iterable[Table], sql: str = "") -> None:
        """Raise if the statement would give other rows on the user's connection than it can on ours."""

    def cursor(self, ours: Connection) -> Any:
        """One that leaves the rows on the server until they are fetched, if the driver has such."""
        return ours.connection.cursor()

    def cancel(self, ours: Connection, cursor: Any) -> None:
        """From another thread. No standard says how, but most drivers agree on the name."""
        for owner in (cursor, ours.connection.dbapi_connection):
            for name in ("cancel_safe", "cancel"):
                with suppress(AttributeError):
                    return getattr(owner, name)()  # type: ignore[no-any-return]
        return None

    def code_of(self, error: Exception) -> object:
        return None

    def message_of(self, error: Exception) -> str:
        return str(error).strip()

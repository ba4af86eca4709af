"""A connection of our own that is like the user's, on which each transaction only reads."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from sqlalchemy import Connection

from agentnb.databases.failures import Unavailable
from agentnb.databases.servers.base import Server
from agentnb.databases.servers.mysql import MySQL
from agentnb.databases.servers.postgresql import PostgreSQL
from agentnb.databases.sources import Source

_SERVERS = {"postgresql": PostgreSQL, "mysql": MySQL, "mariadb": MySQL}
_OWN_SECONDS = 60


class Session:
    def __init__(self, source: Source, seconds: float) -> None:
        """Raise Unavailable, with the end of a sentence, if there can be none. A statement has `seconds`."""
        self._source = source
        self.connection: Connection | None = None
        with self._connecting():
            ours = self._connect()
            self.server = _SERVERS.get(source.dialect, Server)(source, ours, seconds)
            self.dialect = ours.dialect
            self._prepare(ours)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """It is always rolled back. If that fails, the connection is closed, and the next connects anew."""
        ours = self._begin()
        try:
            yield ours
        finally:
            try:
                ours.rollback()
            except Exception:
                self.close()

    def close(self) -> None:
        if ours := self.connection:
            self.connection = None
            with suppress(Exception):  # the server may have gone
                ours.invalidate()
                ours.close()

    def _begin(self) -> Connection:
        if ours := self.connection:
            # Servers end connections that idle, as this one does while a model writes.
            with suppress(Exception):
                ours.begin()
                self.server.begin(ours)
                return ours
            self.close()
        with self._connecting():
            self._prepare(ours := self._connect())
            ours.begin()
            self.server.begin(ours)
        return ours

    def _connect(self) -> Connection:
        self.connection = ours = self._source.own_engine().connect()
        if getattr(raw := ours.connection.dbapi_connection, "autocommit", None) is True:
            raw.autocommit = False  # type: ignore[union-attr]
        return ours

    def _prepare(self, ours: Connection) -> None:
        self.server.prepare(ours)
        ours.rollback()

    @contextmanager
    def _connecting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, Unavailable) or not isinstance(error, Exception):
                raise
            said = " ".join(str(getattr(error, "orig", error)).split())[:400]
            for password in self._source.passwords:  # a driver may quote the address that it could not read
                said = re.sub(rf"(?<=[:=]){re.escape(password)}", "[masked]", said)
            raise Unavailable(f"connecting to it failed ({said}). Check that your own queries work") from None


@contextmanager
def reading(source: Source) -> Iterator[Connection]:
    """For agentnb's own SQL, which passes no guard."""
    with closing(Session(source, _OWN_SECONDS)) as session, session.transaction() as connection:
        yield connection

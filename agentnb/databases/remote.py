"""The sandbox's side: a DB-API connection that knows no address, and asks the kernel for each answer."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NoReturn, Self

from agentnb.databases import rows
from agentnb.databases.replies import Answer, Failure
from agentnb.gc_pause import gc_paused

_ask: Callable[[list[object]], object] | None = None
_NO_RUN = (
    "Generated code reaches a database only while its cell runs. Insert and run the code to use it later."
)

paramstyle, Binary = "pyformat", bytes


class Error(Exception):
    pass


class InterfaceError(Error):
    pass


class DatabaseError(Error):
    pass


_ERRORS: dict[str, type[Error]] = {kind.__name__: kind for kind in (Error, InterfaceError, DatabaseError)} | {
    f"{name}Error": type(f"{name}Error", (DatabaseError,), {})
    for name in ("Data", "Operational", "Integrity", "Internal", "Programming", "NotSupported")
}
globals().update(_ERRORS)  # SQLAlchemy's dialects look for them in this module


def ask_through(ask: Callable[[list[object]], object]) -> None:
    global _ask
    _ask = ask


def ask(database: int, *request: object) -> Any:
    if not _ask:
        raise InterfaceError(_NO_RUN)
    if isinstance(reply := _ask([database, *request]), Failure):
        _raise(reply)
    return reply


def _raise(failure: Failure) -> NoReturn:
    """It is also of the real class, if the code has imported that, for `except` to catch."""
    standard = [_ERRORS[name] for _, name in failure.classes if name in _ERRORS][:1]
    known = (getattr(sys.modules.get(module), name, None) for module, name in failure.classes)
    real = next(filter(None, known), Exception)
    module, name = failure.classes[0]
    raise type(name, (*standard, real), {"__module__": module})(failure.message)


def _closed() -> NoReturn:
    raise InterfaceError("the cursor is closed")


class Cursor:
    arraysize = 1

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection
        self.description: list[rows.Column] | None = None
        self.rowcount = -1
        self._rows: Iterator[Any] = iter(())

    def execute(self, query: Any, params: Any = None, **named: Any) -> Self:
        params = next((named[name] for name in ("vars", "args", "parameters") if name in named), params)
        if type(query).__module__ == "psycopg.sql":
            query = query.as_string(None)
        if not isinstance(query, str):
            raise TypeError(f"a statement for this connection is text, not {type(query).__name__}")
        if hasattr(params, "keys"):
            params = dict(params)
        answer: Answer = ask(self.connection.database, "execute", query, params)
        self.description, self.rowcount, self._rows = answer.columns, answer.rows, rows.unpack(answer.parts)
        return self

    def executemany(self, query: Any, all_params: Any, **_: object) -> None:
        for params in all_params:
            self.execute(query, params)

    def fetchone(self) -> Any:
        return next(self._rows, None)

    def fetchmany(self, size: int = 0) -> list[Any]:
        return list(islice(self._rows, size or self.arraysize))

    @gc_paused()
    def fetchall(self) -> list[Any]:
        return list(self._rows)

    def close(self) -> None:
        self._rows = iter(_closed, None)

    def __iter__(self) -> Iterator[Any]:
        return self._rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Connection:
    """Each statement has a transaction of its own in the kernel, so there is none to end here."""

    broken, closed, notices = False, False, ()
    _cursor = Cursor

    def __init__(self, database: int) -> None:
        self.database = database

    def cursor(self, name: object = None, **options: object) -> Cursor:
        if options:
            raise InterfaceError(f"a cursor here takes no `{min(options)}`. Use its `description` for labels")
        return self._cursor(self)

    def commit(self) -> None:
        pass

    def rollback(self) -> None:
        pass

    def close(self) -> None:
        pass


def refuse_close(*_: object) -> NoReturn:
    """Once the code is inserted or exported, it runs on the real one."""
    raise InterfaceError("your colleague's connection has to stay open. Use it with no `with` or `close()`")


def not_by_the_code(end: Callable[..., None]) -> Callable[..., None]:
    """Libraries and the user's own functions end transactions in the kernel too. Generated code must not."""

    def guarded(*args: object) -> None:
        if sys._getframe(1).f_code.co_filename.startswith("<code>"):
            raise InterfaceError("that would end your colleague's transaction. Do not commit or roll back")
        end(*args)

    return guarded


class _ColleaguesConnection(Connection):
    close = __enter__ = __exit__ = refuse_close
    commit = rollback = not_by_the_code(Connection.commit)


class PsycopgConnection(_ColleaguesConnection):
    def execute(self, query: Any, params: Any = None, **_: object) -> Cursor:
        return Cursor(self).execute(query, params)


class _Psycopg2Cursor(Cursor):
    def execute(self, *args: Any, **named: Any) -> Any:
        """It returns nothing, so code that chains a call to it fails here as it would in the kernel."""
        super().execute(*args, **named)


class Psycopg2Connection(_ColleaguesConnection):
    _cursor = _Psycopg2Cursor

"""Tell a database's verdict on a statement from a failure that any statement would have met."""

import re
import traceback

_SQLITE = re.compile(r"SQLITE_(BUSY|CANTOPEN|CORRUPT|FULL|IOERR|LOCKED|NOTADB|PERM)")
_POSTGRESQL = re.compile(r"57P|25P0[23]")  # it shuts down, or the transaction has failed or timed out
_MYSQL = {0, 1053, 1927, *range(2000, 3000)}  # closed, shutting down, killed, and the client's own
_CLOSED = re.compile(r"Cannot operate on a closed|This Connection is closed|SQLite objects created in a")
_FAILED_TRANSACTION = re.compile(r"(?i)current transaction is aborted")


def drivers_error(error: BaseException) -> BaseException | None:
    """The database error that this is, or that pandas and SQLAlchemy have wrapped in it."""
    if not _is_a(error, "DatabaseError", "InterfaceError", "SQLAlchemyError"):
        return None
    return (error.__cause__ and drivers_error(error.__cause__)) or error


def why_unusable(error: BaseException) -> str:
    """Say what to do, unless the statement was at fault. `error` is one that `drivers_error` gave."""
    if not _is_of_the_connection(error):
        return ""
    if _is_a(error, "PendingRollbackError") or _FAILED_TRANSACTION.match(str(error).rpartition("Error: ")[2]):
        return "Roll the connection back, and have the verifier do so whenever a statement fails"
    return "Mend the connection and run again"


def _is_of_the_connection(error: BaseException) -> bool:
    if any(frame.name == "connect" for frame in traceback.extract_tb(error.__traceback__)):
        return True
    if code := getattr(error, "sqlite_errorname", None):
        return bool(_SQLITE.match(code))
    if error.args and isinstance(error.args[0], int):
        return error.args[0] in _MYSQL
    if state := getattr(error, "sqlstate", None) or getattr(error, "pgcode", None):
        return bool(_POSTGRESQL.match(state))
    # With no code, no server has judged it. DuckDB has a class for each cause instead.
    is_operational = _is_a(
        error, "OperationalError", "InterfaceError", "PendingRollbackError", "TimeoutError"
    )
    return (is_operational and not _is_a(error, "OutOfMemoryException")) or bool(_CLOSED.match(str(error)))


def _is_a(error: BaseException, *names: str) -> bool:
    """Drivers share no base class, but PEP 249 gives them the same names."""
    return any(kind.__name__ in names for kind in type(error).__mro__)

"""MySQL and MariaDB."""

import math
import re
from typing import Any

from sqlalchemy import Connection

from agentnb.databases.failures import Unavailable
from agentnb.databases.guard import Functions, Guard
from agentnb.databases.servers.base import Server
from agentnb.databases.servers.mysql_functions import COMMON, MARIADB, MYSQL
from agentnb.databases.sources import Ask, asking

# Those that can change a value.
_VARIABLES = (
    *("time_zone", "sql_mode", "collation_connection", "lc_time_names", "default_week_format"),
    *("div_precision_increment", "group_concat_max_len", "max_sort_length", "sql_select_limit"),
)
_SETTINGS = f"SELECT DATABASE(), CURRENT_ROLE(), {', '.join(f'@@session.{name}' for name in _VARIABLES)}"
_COUNTERS = (
    "SHOW SESSION STATUS WHERE Value > 0 AND Variable_name REGEXP "
    "'^Com_(create_(temporary_)?table|insert|update|delete|replace|load)'"
)
_CREDENTIALS = ("user", "global_priv", "password_history", "servers", "slave_master_info", "general_log")
# In these a character can be, or end in, the byte of a backslash.
_AMBIGUOUS = ("big5", "cp932", "gb18030", "gbk", "sjis", "ujis")
_STORED = """
    SELECT routine_name FROM information_schema.routines
    WHERE routine_schema = DATABASE() AND routine_type = 'FUNCTION'
"""


class MySQL(Server):
    denials = frozenset({1044, 1142, 1143, 1227, 1356, 1370})
    troubles = frozenset({1021, 1030, 1040, 1205, 1226})

    def learn(self, ours: Connection) -> None:
        self._is_mariadb = getattr(ours.dialect, "is_mariadb", False)
        with self.source.their_session() as theirs:
            self._wanted = _settings(theirs or asking(ours))
            self.caveat = self._unseen(theirs) if theirs else ""
        self._modes = set(self._wanted["sql_mode"].split(","))
        if foreign := self._modes & {"ORACLE", "MSSQL"}:
            raise Unavailable(f"its `sql_mode` is {min(foreign)}, whose SQL cannot be checked. Use another")

    def _unseen(self, theirs: Ask) -> str:
        """The server does not say which tables a session has made or changed, only that it has."""
        done = {name for name, _ in theirs(_COUNTERS)}
        made = "Com_create_temporary_table" if self._is_mariadb else "Com_create_table"
        has_written = any("create" not in name for name in done)
        unseen = ["rows that it has not committed"] * (has_written and self.source.has_transaction)
        return " or ".join(unseen + ["temporary tables"] * (made in done))

    def guard(self, read_only_role: bool) -> Guard:
        # Even the name of a built-in function means a stored one in `sum (a)`, or on an older server.
        allowed = (COMMON | (MARIADB if self._is_mariadb else MYSQL)) - self._stored
        functions = None if read_only_role else Functions(allowed, self._stored)
        schema = "" if self._wanted["database"] == "mysql" else "mysql."
        return Guard("mysql", _lexer(self._modes), functions, {schema + name for name in _CREDENTIALS})

    def prepare(self, ours: Connection) -> None:
        ask, quoted = asking(ours), ours.dialect.identifier_preparer.quote_identifier
        wanted, own = dict(self._wanted), _settings(ask)
        if (role := wanted.pop("role")) != own["role"]:  # which MySQL gives quoted, and MariaDB bare
            ask(f"SET ROLE {quoted(role) if self._is_mariadb and role else role or 'NONE'}")
        if (database := wanted.pop("database")) and database != own["database"]:
            ask(f"USE {quoted(database)}")
        self._stored = {name.lower() for (name,) in ask(_STORED)}
        # Our own time-out stands in for Stop if the kernel dies. It does not lift the role's.
        timeout, unit = ("max_statement_time", 1) if self._is_mariadb else ("max_execution_time", 1000)
        [(limit, self._id, charset)] = ask(f"SELECT @@{timeout}, CONNECTION_ID(), @@character_set_client")
        if charset in _AMBIGUOUS:
            raise Unavailable(f"SQL in {charset} cannot be checked. Connect with `charset=utf8mb4`")
        changes = {name: value for name, value in wanted.items() if value != own[name]}
        changes[timeout] = min(math.ceil(self.seconds + 2) * unit, limit or math.inf)
        changes["lock_wait_timeout"] = math.ceil(self.seconds / 2)
        ask(f"SET SESSION {', '.join(f'{name} = {value!r}' for name, value in changes.items())}")
        ask("SET SESSION TRANSACTION READ ONLY")  # which holds for DDL too, after its own commit
        if differing := {name for name, _ in self._wanted.items() - _settings(ask).items()}:
            raise Unavailable(f"a new connection cannot be given its {', '.join(sorted(differing))}")

    def begin(self, ours: Connection) -> None:
        asking(ours)("START TRANSACTION READ ONLY")

    def cursor(self, ours: Connection) -> Any:
        unbuffered = getattr(ours.dialect, "_sscursor", None)
        return ours.connection.cursor(*[unbuffered] * bool(unbuffered))

    def cancel(self, ours: Connection, cursor: Any) -> None:
        engine = self.source.own_engine()
        with engine.connect() as other:
            asking(other)(f"KILL QUERY {int(self._id)}")
        engine.dispose()

    def code_of(self, error: Exception) -> object:
        code = getattr(error, "errno", None) or next(iter(error.args), None)
        return code if isinstance(code, int) else None


def _settings(ask: Ask) -> dict[str, Any]:
    return dict(zip(("database", "role", *_VARIABLES), ask(_SETTINGS)[0], strict=True))


def _lexer(modes: set[str]) -> re.Pattern[str]:
    """As "Language Structure" in the manual has it. The server runs what stands in `/*! */` and `/*+ */`."""

    def between(quote: str, escapes: bool) -> str:
        inside = rf"[^{quote}\\]|\\." if escapes else f"[^{quote}]"
        return f"{quote}(?:{inside}|{quote}{quote})*+{quote}"

    strings, names = ("'", '`"') if "ANSI_QUOTES" in modes else ("'\"", "`")
    escapes = "NO_BACKSLASH_ESCAPES" not in modes
    letter = r"(?:[A-Za-z0-9_$]|[^\0-\x7f\s])"  # whether a no-break space is one depends on the character set
    return re.compile(
        rf"""
          (?P<comment> (?:\#|--(?=[\x00-\x20\x7f]|\Z))[^\n]* | /\*(?![!+]|M!)(?:(?!/\*|\*/).)*+\*/ )
        | (?P<string> [bBxX]'\w*' | {"|".join(between(quote, escapes) for quote in strings)} )
        | (?P<number> (?>(?:[0-9]+\.?|\.[0-9])[0-9]*(?:[eE][+-]?[0-9]+)?)(?!{letter}) )
        | (?P<quoted> {"|".join(between(quote, False) for quote in names)} )
        | (?P<plain> (?![0-9]++(?:\.|[eE][+-]?[0-9])){letter}++(?:\.{letter}++)*+ | @@ )
        | (?P<operator> -(?=-) )
        | /\* | \.[0-9] | [^- \t\n\r\f\v\0+*/<>=~!%^&|?(),.;]
        """,
        re.VERBOSE | re.DOTALL,
    )

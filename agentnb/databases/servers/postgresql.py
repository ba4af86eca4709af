"""PostgreSQL."""

import re
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection

from agentnb.databases import psycopg_connections
from agentnb.databases.failures import Refused, Unavailable
from agentnb.databases.guard import Functions, Guard, Table
from agentnb.databases.servers.base import Server
from agentnb.databases.sources import Ask, asking

_LETTER = r"(?:[A-Za-z_]|[^\0-\x7f\s])"  # sqlglot would end a name at any of Unicode's spaces
_STRING = r"'(?:[^']|'')*+'"
_ESCAPED = r"'(?:[^'\\¥]|\\[^¥]|'')*+'"  # Japanese encodings send ¥ as a backslash
_TO_NEXT_LINE = r"(?:[ \t\f\v]|--[^\n\r]*+)*+[\n\r](?:[ \t\n\r\f\v]|--[^\n\r]*+)*+"  # where a string goes on
_NUMBER = r"0[xXoObB][0-9a-fA-F_]+|(?:[0-9][0-9_]*\.?|\.[0-9])[0-9_]*(?:[eE][+-]?[0-9]+)?"
_SIGN = r"(?:(?!--|/\*)[-+*/<>=~!@\#%^&|?])"
# As "Lexical Structure" in the manual has it. A parameter is sent as `$1`, which a name would take in.
_LEXER = re.compile(
    rf"""
      (?P<comment> --[^\n\r]* | /\*(?:(?!/\*|\*/).)*+\*/ )
    | (?P<string> [eE]{_ESCAPED}(?:{_TO_NEXT_LINE}{_ESCAPED})*+
        | (?:[uU]&|[bBxXnN])?{_STRING}(?:{_TO_NEXT_LINE}{_STRING})*+
        | \$(?P<tag>(?:{_LETTER}(?:{_LETTER}|[0-9])*+)?)\$.*?\$(?P=tag)\$ )
    | (?P<number> (?>{_NUMBER})(?!{_LETTER}|\$) )
    | (?P<quoted> "(?:[^"]|"")*+" )
    | (?P<plain> (?![uU]&"|[eE]'){_LETTER}(?:{_LETTER}|[0-9$])*+(?!\0) | := | (?:=>|<=|>=|<>|!=)(?!{_SIGN}) )
    | (?P<operator> {_SIGN}{{2,}} )
    | /\* | [^- \t\n\r\f\v\0+*/<>=~!@\#%^&|?()\[\],.:;]
    """,
    re.VERBOSE | re.DOTALL,
)
# The server calls a function volatile if it may change something. These few only vary.
_VARYING = (
    "random random_normal clock_timestamp timeofday gen_random_uuid uuidv4 uuidv7 array_sample array_shuffle "
    "pg_relation_size pg_table_size pg_total_relation_size pg_indexes_size pg_database_size system bernoulli "
    "pg_partition_tree pg_partition_ancestors pg_is_in_recovery pg_last_xact_replay_timestamp"
)
# And these it calls stable, though they take a transaction's number, tell an address, load a library, or read
# what the guard has not seen.
_STABLE_BUT_UNFIT = (
    "^(txid_current|pg_current_xact_id|inet_(client|server)|fmgr_|(table|schema|database)_to_xml)"
)
# Only one that is stable may share its name with a built-in function, as those of `citext` do.
_FUNCTIONS = f"""
    SELECT proname, is_built_in,
        (provolatile <> 'v' AND proname !~ '{_STABLE_BUT_UNFIT}')
            OR (is_built_in AND proname = ANY(string_to_array('{_VARYING}', ' '))),
        pronargs > 0 AND pronargs - pronargdefaults < 2,
        (SELECT typtype IN ('c', 'p') FROM pg_catalog.pg_type WHERE oid = proargtypes[0])
    FROM pg_catalog.pg_proc AS p,
        LATERAL (SELECT p.oid < 16384 AND pronamespace = 'pg_catalog'::regnamespace) AS own(is_built_in)
    WHERE is_built_in OR pg_function_is_visible(p.oid)
"""
# The tables that hold them, and what else shows one to this role just now.
_CREDENTIALS = """
    SELECT 'pg_authid pg_shadow pg_user_mapping pg_user_mappings user_mapping_options _pg_user_mappings '
        'pg_subscription pg_hba_file_rules pg_ident_file_mappings pg_file_settings pg_toast'
    UNION SELECT 'pg_stats pg_statistic' FROM pg_catalog.pg_stats
        WHERE tablename IN ('pg_authid', 'pg_user_mapping', 'pg_subscription')
        AND attname IN ('rolpassword', 'umoptions', 'subconninfo')
        AND num_nonnulls(most_common_vals, histogram_bounds, most_common_elems) > 0
    UNION SELECT 'pg_settings pg_show_all_settings current_setting' FROM pg_catalog.pg_settings
        WHERE name = 'primary_conninfo' AND setting ~ 'password|://.*:.*@'
"""
# `pg_settings` leaves out the names that an application makes up, on which row security often rests.
_MADE_UP = r"""
    SELECT DISTINCT (regexp_matches(body, 'current_setting\s*\(\s*''(\w+\.[\w.]+)''', 'gi'))[1]
    FROM (
        SELECT pg_get_expr(polqual, polrelid) FROM pg_catalog.pg_policy
        UNION ALL SELECT CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END
            FROM pg_catalog.pg_proc WHERE oid >= 16384
        UNION ALL SELECT pg_get_ruledef(oid) FROM pg_catalog.pg_rewrite
            WHERE oid >= 16384 AND ev_action::text ~ ':funcid (2077|3294) '
    ) AS bodies(body)
"""
_SETTINGS = """
    SELECT name, current_setting(name, true) FROM (
        SELECT name FROM pg_catalog.pg_settings WHERE context = 'user' AND name !~ '{ours}'
        UNION ALL SELECT unnest(string_to_array('{others}', ' '))
    ) AS names
"""
_OURS = "transaction_|timeout$|^tcp_|^client_|^application_name|^cursor_tuple_fraction|^temp_buffers"
# What the session has written and not committed, its temporary tables, and all that shows rows of either.
_UNSEEN = """
    WITH RECURSIVE unseen(oid) AS (
        SELECT relation FROM pg_catalog.pg_locks
            WHERE pid = pg_backend_pid() AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
        UNION SELECT oid FROM pg_catalog.pg_class WHERE relnamespace = pg_my_temp_schema()
        UNION SELECT above FROM unseen, LATERAL (
            SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = unseen.oid
            UNION ALL SELECT ev_class FROM pg_catalog.pg_depend JOIN pg_catalog.pg_rewrite AS rule
                ON (classid, objid) = ('pg_catalog.pg_rewrite'::regclass, rule.oid)
                WHERE refobjid = unseen.oid
        ) AS dependents(above)
    )
    SELECT nspname, relname, pg_table_is_visible(oid), relpersistence = 't'
    FROM unseen JOIN pg_catalog.pg_class USING (oid),
        LATERAL (SELECT nspname FROM pg_catalog.pg_namespace AS n WHERE n.oid = relnamespace) AS names
    WHERE relkind IN ('r', 'p', 'v', 'f')
"""
_HAS_SNAPSHOT = "SELECT current_setting('transaction_isolation') IN ('repeatable read', 'serializable')"
_SETTING_READ = re.compile(r"(?i)current_setting\W*?\(\s*(?:'([\w.]+)'\s*[,):])?")
_UNKNOWN_SETTING = "this setting of your colleague's session is not known here. Ask for its value"
_TEMPORARY = "is a temporary table of your own connection. Fetch it into a data frame, and name that"
_UNCOMMITTED = "has changes that your own connection has not committed. Commit them, or roll them back"
_DECLARED = re.compile(r"(?m)^LINE 1: .*\n *\^\n?")  # quotes the cursor's declaration, which is ours


class PostgreSQL(Server):
    denials = frozenset({"42501"})
    troubles = frozenset({"40001", "53100", "53300", "55P03", "58030", "XX001", "XX002"})
    fills_batches = True

    def learn(self, ours: Connection) -> None:
        ask = asking(ours)
        self._made_up = {name.lower() for (name,) in ask(_MADE_UP)}
        names = " ".join(["session_authorization", "role", *self._made_up])
        self._question = _SETTINGS.format(ours=_OURS, others=names)
        # On our connection first: an error on theirs would end their transaction.
        own, unseen, limit = self._session(ask)
        with self.source.their_session() as theirs:
            self._wanted, unseen, limit = self._session(theirs) if theirs else (own, unseen, limit)
            if theirs and theirs(_HAS_SNAPSHOT)[0][0] and self.source.has_transaction:
                self.caveat = "an earlier snapshot of the rows, in its open transaction"
        if self._wanted["standard_conforming_strings"] != "on":
            raise Unavailable("it reads backslashes the old way. Set `standard_conforming_strings` on")
        self._unseen = {
            (named_in, name.lower()): _TEMPORARY if is_temporary else _UNCOMMITTED
            for schema, name, is_visible, is_temporary in unseen
            for named_in in ("pg_temp" if is_temporary else schema.lower(), *[""] * is_visible)
        }
        # Our own time-out stands in for Stop if the kernel dies. It does not lift the role's.
        milliseconds = min(int(self.seconds * 1000) + 2000, limit or 2**31 - 1)
        self._limits = {"statement_timeout": milliseconds, "lock_timeout": int(self.seconds * 500) % 2**31}

    def _session(self, ask: Ask) -> tuple[dict[str, str], Any, int]:
        [(limit,)] = ask("SELECT setting::int FROM pg_catalog.pg_settings WHERE name = 'statement_timeout'")
        return self._settings(ask), ask(_UNSEEN), limit

    def _settings(self, ask: Ask) -> dict[str, str]:
        return {name: value for name, value in ask(self._question) if value is not None}

    def guard(self, read_only_role: bool) -> Guard:
        if read_only_role and self._unseen:  # which a function can read unseen by the guard
            self.caveat = "temporary tables or rows that it has not committed"
        return Guard("postgres", _LEXER, None if read_only_role else self._functions, self._credentials)

    def prepare(self, ours: Connection) -> None:
        """Each setting lasts for a transaction only, or it would reach another client through a pooler."""
        ask = asking(ours)
        own = self._settings(ask)
        changes = {name: value for name, value in self._wanted.items() if own.get(name) != value}
        order = sorted(changes, key=lambda name: (name != "session_authorization", name == "role"))
        values = {name: changes[name] for name in order} | self._limits | {"cursor_tuple_fraction": 1}
        calls = (f"pg_catalog.set_config('{name}', {_quoted(value)}, true)" for name, value in values.items())
        self._beginning = f"SET TRANSACTION READ ONLY; SELECT {', '.join(calls)}"
        ours.rollback()
        self.begin(ours)
        if differing := {name for name, _ in self._wanted.items() - self._settings(ask).items()}:
            raise Unavailable(f"a new connection cannot be given its {', '.join(sorted(differing))}")
        self._functions = _functions(ask)  # only now does it have the user's search path
        self._credentials = {name for (names,) in ask(_CREDENTIALS) for name in names.split()}

    def begin(self, ours: Connection) -> None:
        if not psycopg_connections.begin_quickly(ours.connection.dbapi_connection, self._beginning):
            asking(ours)(self._beginning)

    def refuse_unseen(self, tables: Iterable[Table], sql: str = "") -> None:
        for table in tables:
            if why := self._unseen.get(table):
                raise Unavailable(f"`{table.name}` {why}")
        for name in _SETTING_READ.findall(sql):
            if not name or ("." in name and name.lower() not in self._made_up):
                raise Refused(_UNKNOWN_SETTING, name)

    def cursor(self, ours: Connection) -> Any:
        """The server declares a cursor for nothing but a single query, so this is a second guard."""
        is_named = psycopg_connections.driver_of(ours.connection.dbapi_connection)
        return ours.connection.cursor(*["agentnb"] * bool(is_named), **self.source.row_options)

    def code_of(self, error: Exception) -> object:
        if error.args and isinstance(fields := error.args[0], dict):  # as pg8000 gives them
            return fields.get("C")
        return getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)

    def message_of(self, error: Exception) -> str:
        return _DECLARED.sub("", str(error)).strip()


def _functions(ask: Ask) -> Functions:
    found = ask(_FUNCTIONS)
    unfit = [(name, is_built_in) for name, is_built_in, is_fit, *_ in found if not is_fit]
    built_in = {name for name, is_built_in, *_ in found if is_built_in} - {name for name, own in unfit if own}
    plain = built_in - {name for name, _ in unfit}
    unary = [
        (name, own or of_row) for name, own, _, takes_one, of_row in found if takes_one and name not in plain
    ]
    return Functions(
        allowed=plain | {f"pg_catalog.{name}" for name in built_in},
        others={name for name, *_ in found} - plain,
        of_rows={name for name, of_row in unary if of_row},
        of_values={name for name, _ in unary},
    )


def _quoted(value: object) -> str:
    return "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"
